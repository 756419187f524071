"""Peers of the library's matmuls."""

import functools
import itertools
from typing import Any

import torch
from torch.nn import functional

from portkit.benchmarking.peers.kinds import BLAS, Call, Peers, eager, plain, torch_compile, uneven_starts, wide

_WORD = 0xFFFFFFFF


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def scaled_matmul(a: Any, b: Any, a_scale: Any, b_scale: Any) -> Any:
    return a.to(a_scale.dtype) @ b.to(b_scale.dtype).T * a_scale[:, None] * b_scale


def scaled_mm(a: Any, b: Any, a_scale: Any, b_scale: Any, *, fast: bool) -> Call:
    if a.dtype == torch.int8:
        return functools.partial(torch_compile(lambda: (torch._int_mm(a, b.T) * a_scale[:, None] * b_scale).bfloat16()))
    scales = a_scale[:, None], b_scale[None]
    return lambda: torch._scaled_mm(a, b.T, *scales, out_dtype=torch.bfloat16, use_fast_accum=fast)


def int8_matmul(a: Any, b: Any) -> Any:
    return (a.double() @ b.double().T).int()


def _nibbles(packed: Any) -> Any:
    return torch.cat([packed & 15, packed >> 4], 2)


def _dequantised(packed: Any, scales: Any, zero_points: Any) -> Any:
    return ((_nibbles(packed).to(scales.dtype) - zero_points.T[:, :, None]) * scales.T[:, :, None]).flatten(1)


def w4a16_matmul(x: Any, packed: Any, scales: Any, zero_points: Any) -> Any:
    return x @ _dequantised(packed, scales, zero_points).T


def _on_dequantised_weights(x: Any, packed: Any, scales: Any, zero_points: Any) -> Call:
    return functools.partial(functional.linear, x, _dequantised(packed, scales, zero_points))


def _int4pack_mm(x: Any, packed: Any, scales: Any, zero_points: Any) -> Call:
    nibbles = _nibbles(packed).flatten(1)
    weights = torch._convert_weight_to_int4pack((nibbles[:, ::2] << 4 | nibbles[:, 1::2]).contiguous(), 8)
    # Its weights are `(nibble - 8) * scale + offset`.
    affine = torch.stack([scales, (8 - zero_points.to(scales.dtype)) * scales], 2)
    return lambda: torch._weight_int4pack_mm(x, weights, 2 * packed.shape[2], affine)


def _every_nibble(packed: Any, **_: Any) -> dict[str, Any]:
    generator = torch.Generator(packed.device).manual_seed(0)
    return {"packed": torch.empty_like(packed).random_(256, generator=generator)}


def grouped_swiglu(x: Any, gate: Any, up: Any, starts: Any, span: int) -> Any:
    runs = enumerate(x[first:end] for first, end in itertools.pairwise(starts.tolist()))
    return torch.cat([functional.silu(rows @ gate[e].T) * (rows @ up[e].T) for e, rows in runs])


def _swiglu_of_halves(both: Any) -> Any:
    gated, raised = both.chunk(2, 1)
    return functional.silu(gated) * raised


def _grouped_mm(x: Any, gate: Any, up: Any, starts: Any, span: int) -> Call:
    weights, ends, finish = torch.cat([gate, up], 1).mT, starts[1:].clone(), torch_compile(_swiglu_of_halves)
    return lambda: finish(torch._grouped_mm(x, weights, ends))


def _for_each_expert(x: Any, gate: Any, up: Any, starts: Any, span: int) -> Call:
    """The host knows the runs beforehand, which a real router would not allow."""
    weights, finish = torch.cat([gate, up], 1).mT, torch_compile(_swiglu_of_halves)
    runs, both = [slice(*run) for run in itertools.pairwise(starts.tolist())], x.new_empty(len(x), weights.shape[2])

    def call() -> Any:
        for weight, run in zip(weights, runs, strict=True):
            torch.mm(x[run], weight, out=both[run])
        return finish(both)

    return call


def _uniform(seed: int, counter: Any) -> Any:
    """`pk.uniform`. A product of two words wraps in int64, which keeps its bits."""
    key, words = (seed & _WORD, seed >> 32 & _WORD), [counter & _WORD, counter >> 32, counter * 0, counter * 0]
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            word & _WORD for word in (second >> 32 ^ words[1] ^ key[0], second, first >> 32 ^ words[3] ^ key[1], first)
        ]
        key = (key[0] + 0x9E3779B9, key[1] + 0xBB67AE85)
    return ((words[0] >> 9).double() + 0.5) / 2**23


def gumbel_sample(hidden: Any, weight: Any, seed: int, temperature: float, span: int) -> Any:
    logits = wide(hidden) @ wide(weight).T
    uniform = _uniform(seed, torch.arange(logits.numel(), device=logits.device).view_as(logits))
    return (logits - temperature * (-uniform.log()).log()).argmax(1)


def _sample(hidden: Any, weight: Any, seed: int, temperature: float, span: int) -> Any:
    logits = wide(hidden @ weight.T)
    return (logits - temperature * torch.empty_like(logits).exponential_().log()).argmax(1)


PEERS = {
    "matmul": Peers(matmul, {BLAS: [eager(matmul)]}),
    "scaled_matmul": Peers(
        scaled_matmul, {"_scaled_mm": [functools.partial(scaled_mm, fast=fast) for fast in (False, True)]}
    ),
    "int8_matmul": Peers(int8_matmul, {"_int_mm": [eager(lambda a, b: torch._int_mm(a, b.T))]}),
    "w4a16_matmul": Peers(
        w4a16_matmul,
        {"_weight_int4pack_mm": [_int4pack_mm], f"{BLAS} on 16-bit weights": [_on_dequantised_weights]},
        _every_nibble,
    ),
    "grouped_swiglu": Peers(
        grouped_swiglu,
        {"_grouped_mm": [_grouped_mm], f"{BLAS} for each expert": [_for_each_expert]},
        lambda x, starts, **_: {"starts": uneven_starts(starts, len(x))},
    ),
    # Logits of about unit size, so that the noise matters.
    "gumbel_sample": Peers(
        gumbel_sample, plain(_sample), lambda hidden, **_: {"hidden": hidden * hidden.shape[1] ** -0.5}, is_random=True
    ),
}
