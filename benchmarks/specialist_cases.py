"""Library kernels at a model's shapes, each beside the library that specialises in its work.

A peer is a function of the kernel's arguments that gives a call with the kernel's results. It imports its library.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from side_by_side import distance

import portkit as pk
from portkit import library
from portkit.benchmarking.peers import attention, matmuls

WORKSPACE_BYTES = 128 << 20
# Of the norm of the difference from the peer's result, against the norm of that.
TOLERANCE = 2e-2


def agree(ours, theirs, arguments):
    ours, theirs = (x if isinstance(x, tuple) else (x,) for x in (ours, theirs))
    if not (error := distance(ours, theirs)) <= TOLERANCE:
        raise ValueError(f"differs from the peer by {error:.2g}")


@dataclass(frozen=True)
class Case:
    kernel: pk.Kernel
    # Of the device, and of any sizes that are to differ from the usual ones.
    arguments: Callable[..., dict]
    peer_name: str
    peer: Callable[..., Callable]
    compare: Callable = agree


def normal(device, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, device=device).to(dtype)


def pages_for(device, batch, keys, page):
    """Full sequences, whose pages lie in random order."""
    table = torch.randperm(batch * keys // page, device=device).int().view(batch, -1)
    return {"table": table, "lengths": torch.full((batch,), keys, dtype=torch.int32, device=device)}


def paged_arguments(device, batch=64, keys=4096, page=16, heads=32, groups=8, depth=128):
    k, v = (normal(device, batch * keys // page, page, groups, depth) for _ in range(2))
    q = normal(device, batch, heads, depth)
    return {"q": q, "k": k, "v": v, **pages_for(device, batch, keys, page), "scale": depth**-0.5}


def workspace(device):
    return torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device=device)


def starts_of(table):
    return torch.arange(len(table) + 1, device=table.device).int() * table.shape[1]


def flashinfer_paged(q, k, v, table, lengths, scale):
    import flashinfer

    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace(q.device), "NHD", use_tensor_cores=True)
    _, page, groups, depth = k.shape
    sizes, last = (q.shape[1], groups, depth, page), (lengths - 1) % page + 1
    wrapper.plan(starts_of(table), table.flatten(), last, *sizes, q_data_type=q.dtype, sm_scale=scale)
    return functools.partial(wrapper.run, q, (k, v))


def mla_arguments(device, batch=64, keys=4096, page=64, heads=128):
    pages = batch * keys // page
    return {
        "q": normal(device, batch, heads, 512),
        "q_rope": normal(device, batch, heads, 64),
        "latent": normal(device, pages, page, 512),
        "k_rope": normal(device, pages, page, 64),
        **pages_for(device, batch, keys, page),
        "scale": 192**-0.5,
    }


def flashinfer_mla(q, q_rope, latent, k_rope, table, lengths, scale):
    import flashinfer

    wrapper = flashinfer.BatchMLAPagedAttentionWrapper(workspace(q.device))
    queries, sizes = starts_of(table[:, :1]), (*q.shape[1:], q_rope.shape[2], latent.shape[1])
    wrapper.plan(queries, starts_of(table), table.flatten(), lengths, *sizes, False, scale, q.dtype, latent.dtype)
    return functools.partial(wrapper.run, q, q_rope, latent, k_rope)


def sampling_arguments(device, rows=128, vocab=128256, k=50):
    return {"logits": 3 * normal(device, rows, vocab, dtype=torch.float32), "seed": 7, "k": k, "p": 0.9}


def flashinfer_sampling(logits, seed, k, p):
    import flashinfer

    return functools.partial(flashinfer.sampling.top_k_top_p_sampling_from_logits, logits, k, p, seed=seed, offset=0)


def are_in_the_nucleus(ours, theirs, arguments):
    """The two draw with other random numbers."""
    best, tokens = arguments["logits"].topk(arguments["k"])
    weights = best.softmax(1)
    is_kept = weights.cumsum(1) - weights < arguments["p"]
    if not all(((tokens == drawn[:, None]) & is_kept).any(1).all() for drawn in (ours, theirs)):
        raise ValueError("a token is from outside the nucleus")


def fp8_arguments(device, m, n, k):
    return {name: normal(device, rows, k, dtype=torch.float8_e4m3fn) for name, rows in (("a", m), ("b", n))}


def block_arguments(device, m=4096, n=4096, k=7168):
    # Each block's scales of `a` lie together, as DeepGEMM wants them. It would otherwise transpose them in each call.
    a_scale, b_scale = torch.rand(k // 128, m, device=device).T, torch.rand(n // 128, k // 128, device=device)
    return fp8_arguments(device, m, n, k) | {"a_scale": a_scale + 0.5, "b_scale": b_scale + 0.5}


def deep_gemm_product(a, b, a_scale, b_scale):
    import deep_gemm

    out = a.new_empty((len(a), len(b)), dtype=torch.bfloat16)
    return lambda: deep_gemm.fp8_gemm_nt((a, a_scale), (b, b_scale), out) or out


def scaled_arguments(device, m=4096, n=14336, k=4096):
    scales = {name: torch.rand(rows, device=device) + 0.5 for name, rows in (("a_scale", m), ("b_scale", n))}
    return fp8_arguments(device, m, n, k) | scales


def delta_arguments(device, batch=8, time=2048, heads=16, depth=128):
    q, k, v = (normal(device, batch, time, heads, depth) for _ in range(3))
    g, beta = (torch.rand(batch, time, heads, device=device) for _ in range(2))
    unit = functools.partial(torch.nn.functional.normalize, dim=3)
    tensors = {"q": unit(q), "k": unit(k), "v": v, "g": -0.1 * g, "beta": beta.to(q.dtype), "initial": None}
    return tensors | {"scale": depth**-0.5}


def fla_delta(q, k, v, g, beta, initial, scale):
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    return functools.partial(chunk_gated_delta_rule, q, k, v, g, beta, scale, initial, output_final_state=True)


def backward_arguments(device, batch=2, heads=32, groups=8, time=4096, depth=128, causal=True):
    dout, q, k, v = (normal(device, batch, count, time, depth) for count in (heads, heads, groups, groups))
    settings = {"scale": depth**-0.5, "causal": causal}
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)
    return {"dout": dout, "q": q, "k": k, "v": v, "out": out, **settings}


CASES = {
    "MLA decode": Case(library.mla_decode, mla_arguments, "FlashInfer", flashinfer_mla),
    "paged decode": Case(library.paged_decode, paged_arguments, "FlashInfer", flashinfer_paged),
    "sampling": Case(
        library.top_k_top_p_sample, sampling_arguments, "FlashInfer", flashinfer_sampling, are_in_the_nucleus
    ),
    "block-scaled fp8": Case(library.block_scaled_matmul, block_arguments, "DeepGEMM", deep_gemm_product),
    "gated delta rule": Case(library.gated_delta_rule, delta_arguments, "FLA", fla_delta),
    "attention backward": Case(
        library.attention_backward,
        backward_arguments,
        attention.CUDNN,
        attention.PEERS["attention_backward"].ways[attention.CUDNN][0],
    ),
    "fp8 matmul": Case(
        library.scaled_matmul, scaled_arguments, "_scaled_mm", functools.partial(matmuls.scaled_mm, fast=False)
    ),
}
