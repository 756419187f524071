"""The backward pass of attention."""

import math
from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.interpreter import convert
from portkit.ir.dtypes import DTYPES
from portkit.ir.operations import Array
from portkit.library.attentions import (
    dense_attention,
    dense_scores,
    dense_weights,
    for_each_head,
    grouped_inputs,
    grouped_query_attention,
)
from portkit.library.inputs import Arguments, normal
from portkit.library.parts import average, heads_per_group, hide_future, start_softmax, weigh
from portkit.library.products import attention


@pk.kernel("b h s d, b h s d, b g t d, b g t d, b h s d -> b h s d, b g t d, b g t d")
def attention_backward(
    dout: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    *,
    scale: float,
    causal: bool = False,
) -> None:
    """The gradients of `attention` and `grouped_query_attention`, whose result was `out`.

    It has no atomics, so it gives the same bits every time. The pass for `dq` finds the softmax's denominators again
    on its way, so the forward pass need save nothing.
    """
    batch, heads, queries, depth = q.shape
    groups, keys = k.shape[1], k.shape[2]
    share = heads_per_group(heads, groups)
    wide = pk.f64 if q.dtype == pk.f64 else pk.f32
    log_totals, mean_dweights = pk.scratch((batch, heads, queries), wide), pk.scratch((batch, heads, queries), wide)

    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query, dresult = q[b, h, i, :], dout[b, h, i, :]
        mean_dweight = pk.sum(dout[b, h, i, :] * out[b, h, i, :], axis=1)
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(min(i.stop, keys) if causal else keys):
            key = k[b, h // share, j, :]
            score = pk.dot(query, key.T) * scale
            dweight = pk.dot(dresult, v[b, h // share, j, :].T)
            if causal:
                score = hide_future(score, i, j)
            weight, fade, top, total = weigh(score, top, total)
            dscore = weight * (dweight - mean_dweight[:, None])
            acc = pk.dot(dscore.to(k.dtype), key, acc * fade)
        dq[b, h, i, :] = average(acc * scale, total)
        log_totals[b, h, i], mean_dweights[b, h, i] = top + pk.log(total), mean_dweight

    # Here the keys are the rows, and the queries the columns.
    for b, g, row in pk.grid(pk.each(batch), pk.each(groups), keys):
        key, value = k[b, g, row, :], v[b, g, row, :]
        dkey, dvalue = pk.zeros(row, depth), pk.zeros(row, depth)
        for h in range(g * share, (g + 1) * share):
            for col in pk.tiles(row.start if causal else 0, queries):
                query, dresult = q[b, h, col, :], dout[b, h, col, :]
                score = pk.dot(key, query.T) * scale
                dweight = pk.dot(value, dresult.T)
                if causal:
                    score = pk.where(row.index[:, None] <= col.index[None, :], score, -math.inf)
                weight = pk.exp(score - log_totals[b, h, col])
                dscore = weight * (dweight - mean_dweights[b, h, col])
                dvalue = pk.dot(weight.to(dout.dtype), dresult, dvalue)
                dkey = pk.dot(dscore.to(q.dtype), query, dkey)
        dk[b, g, row, :], dv[b, g, row, :] = dkey * scale, dvalue


def _gradients(dout: Any, *, q: Any, k: Any, v: Any, out: Any, scale: float, causal: bool) -> Any:
    return attention_backward(dout, q, k, v, out, scale=scale, causal=causal)


def _dense_gradients(
    dout: Array, q: Array, k: Array, v: Array, out: Array, scale: float, causal: bool = False
) -> tuple[Array, Array, Array]:
    (batch, heads), groups = q.shape[:2], k.shape[1]

    def summed(x: Array) -> Array:
        return np.asarray(x.reshape(batch, groups, heads // groups, *k.shape[2:]).sum(axis=2))

    weights = dense_weights(dense_scores(q, k) * scale, causal)
    dscores = weights * (dense_scores(dout, v) - np.sum(dout * out, axis=3, keepdims=True)) * scale
    return dscores @ for_each_head(k, heads), summed(dscores.swapaxes(2, 3) @ q), summed(weights.swapaxes(2, 3) @ dout)


def _inputs(
    rng: np.random.Generator,
    b: int = 2,
    h: int = 4,
    g: int = 2,
    s: int = 75,
    t: int = 83,
    d: int = 40,
    causal: bool = True,
    dtype: str = "f32",
) -> Arguments:
    forward = grouped_inputs(rng, b, h, g, s, t, d, dtype)
    q, k, v = (forward[name].astype(np.float64) for name in "qkv")
    out = convert(dense_attention(q, k, v, forward["scale"], causal), DTYPES[dtype])
    return forward | {"dout": normal(rng, dtype, b, h, s, d), "out": out, "causal": causal}


attention.backward(_gradients)
grouped_query_attention.backward(_gradients)
attention_backward.case(_inputs, reference=_dense_gradients)
