"""Peers of the library's kinds of attention."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch._functorch.config
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention

from portkit.benchmarking.peers.kinds import EAGER, Call, Peers, Way, eager, torch_compile, uneven_starts, wide

FLASH, CUDNN, FLEX = "FlashAttention", "cuDNN", "FlexAttention"
_BACKENDS = {FLASH: SDPBackend.FLASH_ATTENTION, CUDNN: SDPBackend.CUDNN_ATTENTION}
_FLEX_BLOCK = 128


@dataclass(frozen=True)
class _Pattern:
    """In FlexAttention's terms: whether `(b, h, i, j)` is seen, and what becomes of `(score, b, h, i, j)`."""

    sees: Callable[..., Any] | None = None
    adjust: Callable[..., Any] | None = None


def _causal(causal: bool, adjust: Callable[..., Any] | None = None) -> _Pattern:
    return _Pattern((lambda b, h, i, j: j <= i) if causal else None, adjust)


def _window(window: int) -> _Pattern:
    return _Pattern(lambda b, h, i, j: (j <= i) & (i - j < window))


def _soft_cap(cap: float, causal: bool) -> _Pattern:
    return _causal(causal, lambda score, b, h, i, j: torch.tanh(score * (1 / cap)) * cap)


def _relative_bias(bias: Any, causal: bool) -> _Pattern:
    reach = bias.shape[1] // 2
    return _causal(causal, lambda score, b, h, i, j: score + bias[h, (j - i + reach).clamp(0, 2 * reach)])


def _weights(q: Any, k: Any, scale: float, pattern: _Pattern, b: int, h: int) -> Any:
    """Of one head, since all of them would not fit in memory."""
    i, j = torch.arange(q.shape[2], device=q.device)[:, None], torch.arange(k.shape[2], device=q.device)
    score = wide(q[b, h]) @ wide(k[b, h * k.shape[1] // q.shape[1]]).T * scale
    score = pattern.adjust(score, b, h, i, j) if pattern.adjust else score
    return (score.where(pattern.sees(b, h, i, j), -math.inf) if pattern.sees else score).softmax(1).nan_to_num()


def _by_heads(describe: Callable[..., _Pattern], q: Any, k: Any, v: Any, scale: float, **rest: Any) -> Any:
    out, pattern = torch.empty_like(q), describe(**rest)
    for b in range(q.shape[0]):
        for h in range(q.shape[1]):
            out[b, h] = _weights(q, k, scale, pattern, b, h) @ wide(v[b, h * k.shape[1] // q.shape[1]])
    return out


def _flex(describe: Callable[..., _Pattern], q: Any, k: Any, v: Any, scale: float, **rest: Any) -> Call:
    pattern = describe(**rest)
    mask = pattern.sees and create_block_mask(pattern.sees, None, None, q.shape[2], k.shape[2], q.device)
    return functools.partial(torch_compile(flex_attention), q, k, v, pattern.adjust, mask, scale, enable_gqa=True)


def _sdpa(backend: Any, q: Any, k: Any, v: Any, scale: float, causal: bool) -> Call:
    # The fused backends take only 16-bit floats.
    allowed = [backend] if q.element_size() == 2 else [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

    def call() -> Any:
        with sdpa_kernel(allowed):
            is_grouped = q.shape[1] != k.shape[1]
            return functional.scaled_dot_product_attention(
                q, k, v, scale=scale, is_causal=causal, enable_gqa=is_grouped
            )

    return call


def _flash(q: Any, k: Any, v: Any, starts: Any, longest: tuple[int, int], causal: bool, **options: Any) -> Any:
    """FlashAttention's own entry, which has windows and variable lengths. Positions come before heads."""
    return torch.ops.aten._flash_attention_forward(q, k, v, starts, starts, *longest, 0.0, causal, False, **options)[0]


def _flash_window(q: Any, k: Any, v: Any, scale: float, window: int) -> Call:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    options = {"scale": scale, "window_size_left": window - 1, "window_size_right": 0}
    return lambda: _flash(q, k, v, None, (q.shape[1], k.shape[1]), True, **options).transpose(1, 2)


def _heads_first(*tensors: Any) -> list[Any]:
    return [x.transpose(0, 1)[None] for x in tensors]


def _sequences(q: Any, k: Any, v: Any, starts: Any) -> list[tuple[Any, ...]]:
    return list(zip(*(x.split(starts.diff().tolist(), 2) for x in _heads_first(q, k, v)), strict=True))


def varlen_attention(q: Any, k: Any, v: Any, starts: Any, scale: float, causal: bool) -> Any:
    sequences = _sequences(q, k, v, starts)
    outs = [_by_heads(_causal, q, k, v, scale, causal=causal) for q, k, v in sequences]
    return torch.cat(outs, 2)[0].transpose(0, 1)


def _flash_varlen(q: Any, k: Any, v: Any, starts: Any, scale: float, causal: bool) -> Call:
    return functools.partial(_flash, q, k, v, starts, (int(starts.diff().max()),) * 2, causal, scale=scale)


def _cudnn_varlen(q: Any, k: Any, v: Any, starts: Any, scale: float, causal: bool) -> Call:
    """The host knows the lengths beforehand. torch's entry for packed sequences cannot be captured in a graph."""
    cudnn, sequences = _BACKENDS[CUDNN], _sequences(q, k, v, starts)
    calls = [_sdpa(cudnn, q, k, v, scale, causal) for q, k, v in sequences if q.numel()]
    return lambda: torch.cat([call()[0].transpose(0, 1) for call in calls])


def _flex_varlen(q: Any, k: Any, v: Any, starts: Any, scale: float, causal: bool) -> Call:
    of = torch.repeat_interleave(starts.diff())
    pattern = _Pattern(lambda b, h, i, j: (of[i] == of[j]) & (j <= i) if causal else of[i] == of[j])
    q, k, v = _heads_first(q, k, v)
    call = _flex(lambda: pattern, q, k, v, scale)
    return lambda: call()[0].transpose(0, 1)


def attention_backward(dout: Any, q: Any, k: Any, v: Any, out: Any, scale: float, causal: bool) -> Any:
    dq, dk, dv = (wide(torch.zeros_like(x)) for x in (q, k, v))
    for b in range(q.shape[0]):
        for h in range(q.shape[1]):
            g, weights, dresult = (
                h * k.shape[1] // q.shape[1],
                _weights(q, k, scale, _causal(causal), b, h),
                wide(dout[b, h]),
            )
            dscores = weights * (dresult @ wide(v[b, g]).T - (dresult * out[b, h]).sum(1, keepdim=True)) * scale
            dq[b, h] = dscores @ wide(k[b, g])
            dk[b, g] += dscores.T @ wide(q[b, h])
            dv[b, g] += weights.T @ dresult
    return dq, dk, dv


def _backward(forward: Way, dout: Any, q: Any, k: Any, v: Any, out: Any, scale: float, causal: bool) -> Call:
    leaves = {"q": q.detach().requires_grad_(), "k": k.detach().requires_grad_(), "v": v.detach().requires_grad_()}
    # A compiled backward pass that reuses its saved tensors' memory could run only once.
    with torch._functorch.config.patch(donated_buffer=False):
        result = forward(**leaves, scale=scale, causal=causal)()
        # The gradients depend on how the forward pass rounded, so every contender starts from the same result.
        result.data.copy_(out)
        call = functools.partial(torch.autograd.grad, result, [*leaves.values()], dout, retain_graph=True)
        call()
    return call


def paged_decode(q: Any, k: Any, v: Any, table: Any, lengths: Any, scale: float, span: int) -> Any:
    keys, values = (x[table].flatten(1, 2).transpose(1, 2) for x in (k, v))
    seen = torch.arange(keys.shape[2], device=q.device) < lengths[:, None, None, None]
    # A group's heads stand in for queries.
    queries = q.unflatten(1, (k.shape[2], -1))
    return functional.scaled_dot_product_attention(queries, keys, values, seen, scale=scale).flatten(1, 2)


def _flex_paged(q: Any, k: Any, v: Any, table: Any, lengths: Any, scale: float, span: int) -> Call:
    """The block mask is the page table, as in torch's own recipe. The cache has its heads first, as that one's does."""
    pages, page = k.shape[:2]
    keys, values = (x.contiguous() for x in _heads_first(k.flatten(0, 1), v.flatten(0, 1)))
    whole, tail = lengths // page, lengths % page
    table = functional.pad(table, (0, max(pages - table.shape[1], 1)))
    last = torch.zeros_like(table)
    last[:, :1] = table.gather(1, whole[:, None].long())
    blocks = (x[:, None, None] for x in ((tail > 0).int(), last, whole, table))
    mask = BlockMask.from_kv_blocks(
        *blocks, (_FLEX_BLOCK, page), lambda b, h, i, j: j % page < tail[b], (1, pages * page), compute_q_blocks=False
    )
    attend = torch_compile(flex_attention)
    return lambda: attend(q[:, :, None], keys, values, None, mask, scale, enable_gqa=True)[:, :, 0]


def _pages_in_use(k: Any, table: Any, lengths: Any, **_: Any) -> dict[str, Any]:
    """Pages in random order, and each sequence from half full to full."""
    generator, capacity = torch.Generator().manual_seed(0), table.shape[1] * k.shape[1]
    order = torch.randperm(max(table.numel(), len(k)), generator=generator)[: table.numel()] % len(k)
    filled = torch.randint((capacity + 1) // 2, capacity + 1, lengths.shape, generator=generator)
    return {"table": order.view_as(table).to(table), "lengths": filled.to(lengths)}


def _variant(describe: Callable[..., _Pattern], **ways: list[Way]) -> Peers:
    return Peers(functools.partial(_by_heads, describe), ways | {FLEX: [functools.partial(_flex, describe)]})


_SDPA: dict[str, list[Way]] = {name: [functools.partial(_sdpa, backend)] for name, backend in _BACKENDS.items()}
_GROUPED = _variant(_causal, **_SDPA)
PEERS = {
    "attention": Peers(_GROUPED.function, _SDPA),
    "grouped_query_attention": _GROUPED,
    "sliding_window_attention": _variant(_window, **{FLASH: [_flash_window]}),
    "soft_cap_attention": _variant(_soft_cap),
    "relative_bias_attention": _variant(_relative_bias),
    "varlen_attention": Peers(
        varlen_attention,
        {FLASH: [_flash_varlen], f"{CUDNN} for each sequence": [_cudnn_varlen], FLEX: [_flex_varlen]},
        lambda q, starts, **_: {"starts": uneven_starts(starts, len(q))},
    ),
    "attention_backward": Peers(
        attention_backward,
        {name: [functools.partial(_backward, way)] for name, (way,) in _GROUPED.ways.items()},
        lambda dout, out, **forward: {"out": _GROUPED.function(**forward)},
    ),
    "paged_decode": Peers(paged_decode, {EAGER: [eager(paged_decode)], FLEX: [_flex_paged]}, _pages_in_use),
}
