"""A real llama.cpp server on loopback, with a model small enough for one core. Both are installed on first use."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from portkit.backends.cache import cache_root
from portkit.backends.toolchains import conda
from portkit.backends.toolchains.installing import install_once

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
STARTUP_SECONDS = 300


def server_program():
    def fill(prefix):
        conda.create(prefix, ["llama.cpp >=6000 cpu*"], "llama.cpp", "check the network and the free disk space")

    return install_once(cache_root() / "downloads/llama.cpp", fill) / "bin/llama-server"


def model_file():
    def fill(folder):
        from huggingface_hub import hf_hub_download

        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for name in FILES:
                hf_hub_download(MODEL, name, local_dir=scratch)
            convert(Path(scratch), folder / "model.gguf")

    return install_once(cache_root() / "downloads" / MODEL.partition("/")[2], fill) / "model.gguf"


def convert(folder, output):
    """A Llama checkpoint in bfloat16 to GGUF, with 8-bit matrices."""
    import gguf
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
    from safetensors.numpy import load_file

    config, tokenizer, chat = (json.loads((folder / name).read_text()) for name in FILES[:3])
    writer = gguf.GGUFWriter(output, "llama")
    depth = config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(depth)

    vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names, eight_bits = (
        gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"]),
        gguf.GGMLQuantizationType.Q8_0,
    )
    for name, stored in load_file(folder / FILES[3]).items():
        weights = stored.astype("float32")
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # The checkpoint rotates element i of a head with i + depth/2, and llama.cpp with its neighbour.
            weights = weights.reshape(-1, 2, depth // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(new_name, weights)
        else:
            writer.add_tensor(new_name, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextlib.contextmanager
def llama_server(key):
    """Gives its URL once the model is loaded. The server picks its own port, so the URL is never another's."""
    command = [server_program(), "--model", model_file(), "--host", "127.0.0.1", "--port", "0", "--api-key", key]
    command += ["--ctx-size", "4096", "--parallel", "1", "--threads", "1", "--no-warmup"]
    with tempfile.TemporaryFile() as log, psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT) as server:
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while b"is listening on" not in (said := os.pread(log.fileno(), 1 << 20, 0)):
                assert server.poll() is None and time.monotonic() < deadline, said[-2000:].decode(errors="replace")
                time.sleep(0.1)
            [port] = [one.laddr.port for one in server.net_connections() if one.status == psutil.CONN_LISTEN]
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                server.kill()
