"""The backward passes of attention.

They have no atomics, so they give the same bits every time. The pass for `dq` finds the softmax's denominators again
on its way, so the forward pass need save nothing but its result.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.dtypes import DTYPES
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.language.api import Tile
from portkit.library import attentions
from portkit.library.attentions import dense_scores, dense_weights, distances, for_each_head
from portkit.library.inputs import Arguments, normal
from portkit.library.parts import average, heads_per_group, start_softmax, weigh
from portkit.library.products import attention

_AXES = "b h s d, b h s d, b g t d, b g t d, b h s d -> b h s d, b g t d, b g t d"


@pk.inline
def _scores(product: Tile, behind: Tile, scale: float, causal: bool, window: int | None, cap: float | None) -> Tile:
    """The scores of keys that are `behind` their queries by so much, and the slope of the cap at each."""
    score, slope = product * scale, 1.0
    if cap is not None:
        bent = pk.tanh(product * (scale / cap))
        score, slope = bent * cap, 1 - bent * bent
    if window is not None:
        score = pk.where((behind >= 0) & (behind < window), score, -math.inf)
    elif causal:
        score = pk.where(behind >= 0, score, -math.inf)
    return score, slope


@pk.inline
def _backward(
    tensors: tuple[Tensor, ...], scale: float, causal: bool, window: int | None = None, cap: float | None = None
) -> None:
    dout, q, k, v, out, dq, dk, dv = tensors
    batch, heads, queries, depth = q.shape
    groups, keys = k.shape[1], k.shape[2]
    share = heads_per_group(heads, groups)
    log_totals = pk.scratch((batch, heads, queries), q.dtype.compute)
    mean_dweights = pk.scratch((batch, heads, queries), q.dtype.compute)

    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query, dresult = q[b, h, i, :], dout[b, h, i, :]
        mean_dweight = pk.sum(dout[b, h, i, :] * out[b, h, i, :], axis=1)
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(0 if window is None else max(i.start - window, 0), min(i.stop, keys) if causal else keys):
            key = k[b, h // share, j, :]
            product, dweight = pk.dot(query, key.T), pk.dot(dresult, v[b, h // share, j, :].T)
            score, slope = _scores(product, i.index[:, None] - j.index, scale, causal, window, cap)
            weight, fade, top, total = weigh(score, top, total)
            dscore = weight * (dweight - mean_dweight[:, None]) * slope
            acc = pk.dot(dscore.to(k.dtype), key, acc * fade)
        dq[b, h, i, :] = average(acc * scale, total)
        log_totals[b, h, i] = pk.where(total == 0, 0.0, top + pk.log(total))
        mean_dweights[b, h, i] = mean_dweight

    # Here the keys are the rows, and the queries the columns.
    for row, b, g in pk.grid(keys, pk.each(batch), pk.each(groups)):
        key, value = k[b, g, row, :], v[b, g, row, :]
        dkey, dvalue = pk.zeros(row, depth), pk.zeros(row, depth)
        end = queries if window is None else min(row.stop + window, queries)
        for h in range(g * share, (g + 1) * share):
            for col in pk.tiles(row.start if causal else 0, end):
                query, dresult = q[b, h, col, :], dout[b, h, col, :]
                product, dweight = pk.dot(key, query.T), pk.dot(value, dresult.T)
                log_total = log_totals[b, h, col]
                score, slope = _scores(product, col.index - row.index[:, None], scale, causal, window, cap)
                weight = pk.exp(score - log_total)
                dscore = weight * (dweight - mean_dweights[b, h, col]) * slope
                dvalue = pk.dot(weight.to(dout.dtype), dresult, dvalue)
                dkey = pk.dot(dscore.to(q.dtype), query, dkey)
        dk[b, g, row, :], dv[b, g, row, :] = dkey * scale, dvalue


# fmt: off
@pk.kernel(_AXES, differentiable=False)
def attention_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, dq: Tensor, dk: Tensor, dv: Tensor,
    *, scale: float, causal: bool = False,
) -> None:
    """The gradients of `attention` and `grouped_query_attention`, whose result was `out`."""
    _backward((dout, q, k, v, out, dq, dk, dv), scale, causal)


@pk.kernel(_AXES, differentiable=False)
def sliding_window_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, dq: Tensor, dk: Tensor, dv: Tensor,
    *, scale: float, window: pk.Const[int],
) -> None:
    """The gradients of `sliding_window_attention`."""
    pk.require(window > 0)
    _backward((dout, q, k, v, out, dq, dk, dv), scale, causal=True, window=window)


@pk.kernel(_AXES, differentiable=False)
def soft_cap_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, dq: Tensor, dk: Tensor, dv: Tensor,
    *, scale: float, cap: float, causal: bool = False,
) -> None:
    """The gradients of `soft_cap_attention`."""
    pk.require(cap > 0)
    _backward((dout, q, k, v, out, dq, dk, dv), scale, causal, cap=cap)
# fmt: on


@attention.backward
@attentions.grouped_query_attention.backward
def _plain_gradients(dout: Any, *, q: Any, k: Any, v: Any, out: Any, scale: float, causal: bool) -> Any:
    return attention_backward(dout, q, k, v, out, scale=scale, causal=causal)


@attentions.sliding_window_attention.backward
def _window_gradients(dout: Any, *, q: Any, k: Any, v: Any, out: Any, scale: float, window: int) -> Any:
    return sliding_window_backward(dout, q, k, v, out, scale=scale, window=window)


@attentions.soft_cap_attention.backward
def _capped_gradients(dout: Any, *, q: Any, k: Any, v: Any, out: Any, scale: float, cap: float, causal: bool) -> Any:
    return soft_cap_backward(dout, q, k, v, out, scale=scale, cap=cap, causal=causal)


def _dense_gradients(
    dout: Array,
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    scale: float,
    causal: bool = True,
    window: float = math.inf,
    cap: float | None = None,
) -> tuple[Array, Array, Array]:
    (batch, heads), groups = q.shape[:2], k.shape[1]

    def summed(x: Array) -> Array:
        return np.asarray(x.reshape(batch, groups, heads // groups, *k.shape[2:]).sum(axis=2))

    scores, slopes = dense_scores(q, k) * scale, scale
    if cap is not None:
        scores, slopes = cap * np.tanh(scores / cap), scale / np.cosh(scores / cap) ** 2
    weights = dense_weights(scores, causal, distances(scores) > -window)
    dscores = weights * (dense_scores(dout, v) - np.sum(dout * out, axis=3, keepdims=True)) * slopes
    return dscores @ for_each_head(k, heads), summed(dscores.swapaxes(2, 3) @ q), summed(weights.swapaxes(2, 3) @ dout)


def _inputs_after(forward: pk.Kernel) -> Callable[..., Arguments]:
    """The arguments of its case, its result, and a gradient of that."""
    (case,) = forward.cases

    @functools.wraps(case.inputs)
    def inputs(rng: np.random.Generator, dtype: str = "f32", **sizes: int) -> Arguments:
        made = dict(case.inputs(rng, dtype=dtype, **sizes))
        assert case.reference
        out = case.reference(**made | {name: made[name].astype(np.float64) for name in "qkv"})
        return made | {"dout": normal(rng, dtype, *out.shape), "out": convert(out, DTYPES[dtype])}

    return inputs


attention_backward.case(_inputs_after(attentions.grouped_query_attention), reference=_dense_gradients)
sliding_window_backward.case(_inputs_after(attentions.sliding_window_attention), reference=_dense_gradients)
soft_cap_backward.case(_inputs_after(attentions.soft_cap_attention), reference=_dense_gradients)
