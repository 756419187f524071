"""Peers of the library kernels that have no `dot`."""

from typing import Any

import torch
from torch.nn import functional

from portkit.benchmarking.peers.kinds import (
    BLAS,
    COMPILED,
    EAGER,
    Call,
    Peers,
    compiled,
    eager,
    plain,
    uneven_starts,
    wide,
)

# How far from the diagonal a sparse matrix's entries lie, as they do for a mesh that is numbered in order.
_HALF_BAND = 2048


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


def _scaled(x: Any, largest: float) -> tuple[Any, Any]:
    scale = wide(x.abs().amax(1)).clamp(min=1e-12) / largest
    return x / scale[:, None], scale


def quantize_int8(x: Any) -> Any:
    steps, scale = _scaled(x, 127)
    return steps.round().to(torch.int8), scale


def quantize_fp8(x: Any) -> Any:
    steps, scale = _scaled(x, 448)
    return steps.to(torch.float8_e4m3fn), scale


def rope(x: Any, positions: Any, cos: Any, sin: Any) -> Any:
    (first, second), along, across = x.chunk(2, 2), cos[positions, None], sin[positions, None]
    return torch.cat([(first * along - second * across).to(x.dtype), (second * along + first * across).to(x.dtype)], 2)


def adamw(
    param: Any,
    grad: Any,
    mean: Any,
    square: Any,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> Any:
    mean.lerp_(grad, 1 - beta1)
    square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
    spread = square.sqrt().div_((1 - beta2**step) ** 0.5).add_(eps)
    return param.mul_(1 - lr * weight_decay).addcdiv_(mean, spread, value=-lr / (1 - beta1**step)), mean, square


def _fused_adamw(param: Any, grad: Any, mean: Any, square: Any, step: int, **rates: float) -> Call:
    steps = [torch.tensor(float(step), device=param.device)]

    def call() -> Any:
        torch.ops.aten._fused_adamw_(
            [param], [grad], [mean], [square], [], steps, amsgrad=False, maximize=False, **rates
        )
        return param, mean, square

    return call


def dora_compose(base: Any, lora: Any, magnitude: Any, norm: Any, scale: float) -> Any:
    g = wide(magnitude) / norm
    return torch.addcmul((g - 1) * base, g * scale, lora).to(base.dtype)


def causal_conv1d(x: Any, w: Any, bias: Any, activate: bool) -> Any:
    padded = functional.pad(wide(x), (0, 0, len(w) - 1, 0))
    out = sum((padded[:, tap : tap + x.shape[1]] * w[tap] for tap in range(len(w))), bias)
    return (functional.silu(out) if activate else out).to(x.dtype)


def _conv1d(x: Any, w: Any, bias: Any, activate: bool) -> Call:
    """With time as the last axis, which torch's convolution prefers."""
    x, filters = x.transpose(1, 2).contiguous(), w.T[:, None].contiguous()

    def call() -> Any:
        out = functional.conv1d(x, filters, bias, padding=len(w) - 1, groups=len(bias))[..., : x.shape[2]]
        return (functional.silu(out) if activate else out).transpose(1, 2)

    return call


def _rows_of(starts: Any) -> Any:
    return torch.repeat_interleave(starts.diff().long())


def spmv(values: Any, columns: Any, starts: Any, x: Any) -> Any:
    return wide(x.new_zeros(len(starts) - 1)).index_add_(0, _rows_of(starts), wide(values) * x[columns]).to(x.dtype)


def _sparse_product(values: Any, columns: Any, starts: Any, x: Any) -> Call:
    matrix = torch.sparse_csr_tensor(starts, columns, values, (len(starts) - 1, len(x)))
    return lambda: torch.mv(matrix, x)


def _banded(values: Any, columns: Any, starts: Any, x: Any) -> dict[str, Any]:
    starts = uneven_starts(starts, len(values))
    rows, half_band = _rows_of(starts), min(_HALF_BAND, len(x) // 2)
    # Each entry falls somewhere in its own share of the band, so that a row's columns ascend.
    place = torch.arange(len(values), device=x.device) - starts[rows] + values.double().sigmoid()
    first = (rows * len(x) // (len(starts) - 1) - half_band).clamp(0, len(x) - 2 * half_band)
    return {"starts": starts, "columns": (first + place / starts.diff()[rows] * 2 * half_band).to(columns.dtype)}


def jacobi(u: Any, f: Any, spacing: float) -> Any:
    around = functional.pad(wide(u), (1, 1, 1, 1))
    neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    return (neighbours.add(f, alpha=spacing**2) * 0.25).to(u.dtype)


def axpy(x: Any, y: Any, alpha: float) -> Any:
    return y.add_(x, alpha=alpha)


def gemv(a: Any, x: Any) -> Any:
    return torch.mv(a, x)


def _gemv_as_a_sum(a: Any, x: Any) -> Any:
    return (wide(a) * x).sum(1).to(a.dtype)


def histogram(x: Any, bins: int, low: float, high: float) -> Any:
    return torch.histc(wide(x), bins, low, high)


_PLAIN = (softmax, rmsnorm, layernorm, add_rmsnorm, swiglu, cross_entropy)
_PLAIN_TOO = (quantize_int8, quantize_fp8, rope, dora_compose, jacobi, axpy)
PEERS = {function.__name__: Peers(function, plain(function)) for function in (*_PLAIN, *_PLAIN_TOO)} | {
    "adamw": Peers(adamw, plain(adamw) | {"fused AdamW": [_fused_adamw]}, lambda square, **_: {"square": square.abs()}),
    "causal_conv1d": Peers(causal_conv1d, {EAGER: [_conv1d], COMPILED: [compiled(causal_conv1d)]}),
    "spmv": Peers(spmv, {"hipSPARSE" if torch.version.hip else "cuSPARSE": [_sparse_product]}, _banded),
    "gemv": Peers(gemv, {BLAS: [eager(gemv)], COMPILED: [compiled(_gemv_as_a_sum)]}),
    "histogram": Peers(histogram, {EAGER: [eager(histogram)]}),
}
