"""What a torch user would call in place of each kernel. Each function takes the kernel's arguments by name."""

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

EAGER, COMPILED, HANDWRITTEN = "torch eager", "torch.compile", "hand-written Triton"
BLAS, FLASH, CUDNN = "hipBLAS" if torch.version.hip else "cuBLAS", "FlashAttention", "cuDNN"
_MOST_SCORES = 1 << 27


@dataclass(frozen=True)
class Contender:
    name: str
    # Each returns the written tensors. If there are several, the fastest competes.
    calls: tuple[Callable[[], Any], ...]


def softmax(x: Any) -> Any:
    return torch.softmax(x, 1)


def rmsnorm(x: Any, w: Any, eps: float) -> Any:
    return functional.rms_norm(x, w.shape, w, eps)


def layernorm(x: Any, w: Any, b: Any, eps: float) -> Any:
    return functional.layer_norm(x, w.shape, w, b, eps)


def add_rmsnorm(x: Any, residual: Any, w: Any, eps: float) -> Any:
    total = x + residual
    return functional.rms_norm(total, w.shape, w, eps), total


def swiglu(gate: Any, up: Any) -> Any:
    return functional.silu(gate) * up


def cross_entropy(logits: Any, labels: Any) -> Any:
    return functional.cross_entropy(logits, labels, reduction="none")


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def attention(q: Any, k: Any, v: Any, scale: float, causal: bool) -> Any:
    return functional.scaled_dot_product_attention(q, k, v, scale=scale, is_causal=causal)


LIBRARY: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (softmax, rmsnorm, layernorm, add_rmsnorm, swiglu, cross_entropy, matmul, attention)
}


def reference(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The function in float64, on copies."""
    wide = {
        name: x.to(torch.float64 if x.is_floating_point() else x.dtype, copy=True) if torch.is_tensor(x) else x
        for name, x in arguments.items()
    }
    if function is not attention:
        return function(**wide)
    # A few heads at a time, since every score is in memory at once.
    q, k, v = (wide.pop(name).flatten(0, 1)[None] for name in "qkv")
    heads = max(_MOST_SCORES // max(q.shape[2] * k.shape[2], 1), 1)
    parts = zip(q.split(heads, 1), k.split(heads, 1), v.split(heads, 1), strict=True)
    return torch.cat([attention(*part, **wide) for part in parts], 1).view(arguments["q"].shape)


def peers_of(
    function: Callable[..., Any], arguments: Mapping[str, Any], *, on_gpu: bool, with_triton: bool
) -> list[Contender]:
    eager = functools.partial(function, **arguments)
    if not on_gpu:
        return [Contender(EAGER, (eager,))]
    if function is attention:
        backends = {FLASH: SDPBackend.FLASH_ATTENTION, CUDNN: SDPBackend.CUDNN_ATTENTION}
        if arguments["q"].element_size() != 2:
            return [Contender(EAGER, (eager,))]
        return [Contender(name, (functools.partial(_through, backend, eager),)) for name, backend in backends.items()]
    if function is matmul:
        peers = [Contender(BLAS, (eager,))]
    else:
        peers = [Contender(EAGER, (eager,)), Contender(COMPILED, (functools.partial(compiled(function), **arguments),))]
    if with_triton and function in (softmax, matmul):
        calls = importlib.import_module("portkit.benching.handwritten").KERNELS[function.__name__](**arguments)
        peers += [Contender(HANDWRITTEN, tuple(calls))] if calls else []
    return peers


def compiled(function: Callable[..., Any]) -> Any:
    # Dynamo gives up on a function that it has seen at a few shapes.
    torch.compiler.reset()
    # Inductor must not keep the choices that it timed while other processes were warming up on the same GPU.
    return torch.compile(function, dynamic=False, options={"autotune_local_cache": False})


def _through(backend: Any, call: Callable[[], Any]) -> Any:
    with sdpa_kernel(backend):
        return call()
