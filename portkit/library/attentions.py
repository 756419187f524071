"""Variants of attention. In each, `h // g` neighbouring query heads share one of the `g` heads of keys and values."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal, run_starts
from portkit.library.parts import attend, average, find_runs, heads_per_group, hide_future, start_softmax


@pk.kernel("b h s d, b g t d, b g t d -> b h s d", autocast=True)
def grouped_query_attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, scale: float, causal: bool = False
) -> None:
    """`softmax(q @ k.T * scale) @ v`. If `causal`, query i sees keys 0 to i."""
    batch, heads, queries, depth = q.shape
    share, keys = heads_per_group(heads, k.shape[1]), k.shape[2]
    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query = q[b, h, i, :]
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(min(i.stop, keys) if causal else keys):
            score = pk.dot(query, k[b, h // share, j, :].T) * scale
            if causal:
                score = hide_future(score, i, j)
            top, total, acc = attend(score, v[b, h // share, j, :], top, total, acc)
        out[b, h, i, :] = average(acc, total)


@pk.kernel("b h s d, b g t d, b g t d -> b h s d", autocast=True)
def sliding_window_attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, scale: float, window: pk.Const[int]
) -> None:
    """Query i sees the `window` keys that end with key i."""
    pk.require(window > 0)
    batch, heads, queries, depth = q.shape
    share, keys = heads_per_group(heads, k.shape[1]), k.shape[2]
    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query = q[b, h, i, :]
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(max(i.start - window, 0), min(i.stop, keys)):
            score = pk.dot(query, k[b, h // share, j, :].T) * scale
            behind = i.index[:, None] - j.index[None, :]
            score = pk.where((behind >= 0) & (behind < window), score, -math.inf)
            top, total, acc = attend(score, v[b, h // share, j, :], top, total, acc)
        out[b, h, i, :] = average(acc, total)


@pk.kernel("b h s d, b g t d, b g t d -> b h s d", autocast=True)
def soft_cap_attention(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, *, scale: float, cap: float, causal: bool = False
) -> None:
    """Each score is `cap * tanh(q @ k.T * scale / cap)`."""
    pk.require(cap > 0)
    batch, heads, queries, depth = q.shape
    share, keys = heads_per_group(heads, k.shape[1]), k.shape[2]
    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query = q[b, h, i, :]
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(min(i.stop, keys) if causal else keys):
            score = pk.tanh(pk.dot(query, k[b, h // share, j, :].T) * (scale / cap)) * cap
            if causal:
                score = hide_future(score, i, j)
            top, total, acc = attend(score, v[b, h // share, j, :], top, total, acc)
        out[b, h, i, :] = average(acc, total)


@pk.kernel("b h s d, b g t d, b g t d, h 2*reach+1 -> b h s d", autocast=True)
def relative_bias_attention(
    q: Tensor, k: Tensor, v: Tensor, bias: Tensor, out: Tensor, *, scale: float, causal: bool = False
) -> None:
    """Adds `bias[h, reach + j - i]` to the score of query i and key j. Keys further off take the nearest entry."""
    batch, heads, queries, depth = q.shape
    share, keys, reach = heads_per_group(heads, k.shape[1]), k.shape[2], bias.shape[1] // 2
    for b, h, i in pk.grid(pk.each(batch), pk.each(heads), queries):
        query = q[b, h, i, :]
        top, total, acc = start_softmax(i, depth)
        for j in pk.tiles(min(i.stop, keys) if causal else keys):
            score = pk.dot(query, k[b, h // share, j, :].T) * scale
            # Most tiles are out of reach, and so have one bias throughout.
            if j.stop + reach <= i.start:
                score += bias[h, 0]
            elif i.stop + reach <= j.start:
                score += bias[h, 2 * reach]
            else:
                entry = reach + j.index[None, :] - i.index[:, None]
                score += bias[h, pk.clip(entry, 0, 2 * reach)]
            if causal:
                score = hide_future(score, i, j)
            top, total, acc = attend(score, v[b, h // share, j, :], top, total, acc)
        out[b, h, i, :] = average(acc, total)


@pk.kernel("tokens h d, tokens g d, tokens g d, sequences+1:i32 -> tokens h d", autocast=True)
def varlen_attention(
    q: Tensor, k: Tensor, v: Tensor, starts: Tensor, out: Tensor, *, scale: float, causal: bool = False
) -> None:
    """Attention within each of the sequences that are packed end to end. `starts` ascends from 0 to `tokens`."""
    tokens, heads, depth = q.shape
    share, sequence_of = heads_per_group(heads, k.shape[1]), find_runs(starts, tokens)
    for h, block in pk.grid(pk.each(heads), tokens):
        for sequence in range(sequence_of[block.start], sequence_of[block.stop - 1] + 1):
            first, end = max(starts[sequence], 0), min(starts[sequence + 1], tokens)
            for i in pk.tiles(max(block.start, first), min(block.stop, end)):
                query = q[i, h, :]
                top, total, acc = start_softmax(i, depth)
                for j in pk.tiles(first, i.stop if causal else end):
                    score = pk.dot(query, k[j, h // share, :].T) * scale
                    if causal:
                        score = hide_future(score, i, j)
                    top, total, acc = attend(score, v[j, h // share, :], top, total, acc)
                out[i, h, :] = average(acc, total)


@pk.kernel("b h s d, b g t d, b g t d, b h (s+block-1)//block (t+block-1)//block:bool -> b h s d", autocast=True)
def block_sparse_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor,
    out: Tensor,
    *,
    scale: float,
    block: pk.Const[int] = 128,
    causal: bool = False,
) -> None:
    """Query i sees key j only if `mask[b, h, i // block, j // block]`. The other blocks are not read."""
    pk.require(block > 0)
    batch, heads, queries, depth = q.shape
    share, keys = heads_per_group(heads, k.shape[1]), k.shape[2]
    for b, h, row in pk.grid(pk.each(batch), pk.each(heads), pk.each(mask.shape[2])):
        for i in pk.tiles(row * block, min(row * block + block, queries)):
            query = q[b, h, i, :]
            top, total, acc = start_softmax(i, depth)
            for column in range(min(row + 1, mask.shape[3]) if causal else mask.shape[3]):
                if mask[b, h, row, column]:
                    for j in pk.tiles(column * block, min(column * block + block, keys)):
                        score = pk.dot(query, k[b, h // share, j, :].T) * scale
                        if causal:
                            score = hide_future(score, i, j)
                        top, total, acc = attend(score, v[b, h // share, j, :], top, total, acc)
            out[b, h, i, :] = average(acc, total)


def dense_scores(q: Array, k: Array) -> Array:
    """`q @ k.T` in NumPy, for tensors whose last three axes are heads, positions and depth."""
    return np.asarray(q @ for_each_head(k, q.shape[-3]).swapaxes(-1, -2))


def for_each_head(x: Array, heads: int) -> Array:
    return x.repeat(heads // x.shape[-3], axis=-3)


def dense_weights(scores: Array, causal: bool, seen: Array | bool = True) -> Array:
    """The softmax of each row over the keys that it sees, in NumPy."""
    seen = seen & (distances(scores) <= 0) if causal else seen
    log_total = np.logaddexp.reduce(np.where(seen, scores, -math.inf), axis=-1, keepdims=True)
    return np.exp(np.where(seen, scores - log_total, -math.inf))


def distances(scores: Array) -> Array:
    """Each key's position less each query's."""
    return np.asarray(np.arange(scores.shape[-1]) - np.arange(scores.shape[-2])[:, None])


def _dense(scores: Array, v: Array, causal: bool, seen: Array | bool = True) -> Array:
    return np.asarray(dense_weights(scores, causal, seen) @ for_each_head(v, scores.shape[-3]))


def dense_attention(q: Array, k: Array, v: Array, scale: float, causal: bool = False) -> Array:
    return _dense(dense_scores(q, k) * scale, v, causal)


def _sliding_window(q: Array, k: Array, v: Array, scale: float, window: int) -> Array:
    scores = dense_scores(q, k) * scale
    return _dense(scores, v, True, distances(scores) > -window)


def _soft_cap(q: Array, k: Array, v: Array, scale: float, cap: float, causal: bool = False) -> Array:
    return _dense(cap * np.tanh(dense_scores(q, k) * scale / cap), v, causal)


def _relative_bias(q: Array, k: Array, v: Array, bias: Array, scale: float, causal: bool = False) -> Array:
    scores = dense_scores(q, k) * scale
    return _dense(scores + bias.take(distances(scores) + bias.shape[1] // 2, axis=1, mode="clip"), v, causal)


def _varlen(q: Array, k: Array, v: Array, starts: Array, scale: float, causal: bool = False) -> Array:
    sequences = zip(*(np.split(x.swapaxes(0, 1), starts[1:-1], axis=1) for x in (q, k, v)), strict=True)
    return np.concatenate([dense_attention(q, k, v, scale, causal) for q, k, v in sequences], axis=1).swapaxes(0, 1)


def _block_sparse(q: Array, k: Array, v: Array, mask: Array, scale: float, block: int, causal: bool) -> Array:
    seen = mask.repeat(block, axis=2).repeat(block, axis=3)[:, :, : q.shape[2], : k.shape[2]]
    return _dense(dense_scores(q, k) * scale, v, causal, seen)


def _grouped_inputs(
    rng: np.random.Generator,
    b: int = 2,
    h: int = 4,
    g: int = 2,
    s: int = 75,
    t: int = 83,
    d: int = 40,
    dtype: str = "f32",
) -> Arguments:
    k, v = normal(rng, dtype, b, g, t, d), normal(rng, dtype, b, g, t, d)
    return {"q": normal(rng, dtype, b, h, s, d), "k": k, "v": v, "scale": max(d, 1) ** -0.5}


def _with(**scalars: object) -> Callable[..., Arguments]:
    @functools.wraps(_grouped_inputs)
    def inputs(rng: np.random.Generator, **options: Any) -> Arguments:
        return _grouped_inputs(rng, **options) | scalars

    return inputs


def _biased_inputs(
    rng: np.random.Generator,
    b: int = 2,
    h: int = 4,
    g: int = 2,
    s: int = 75,
    t: int = 83,
    d: int = 40,
    reach: int = 9,
    dtype: str = "f32",
) -> Arguments:
    return _grouped_inputs(rng, b, h, g, s, t, d, dtype) | {"bias": normal(rng, dtype, h, 2 * reach + 1)}


def _sparse_inputs(
    rng: np.random.Generator,
    b: int = 2,
    h: int = 4,
    g: int = 2,
    s: int = 75,
    t: int = 83,
    d: int = 40,
    dtype: str = "f32",
) -> Arguments:
    block = 32
    mask = rng.random((b, h, -(-s // block), -(-t // block))) < 0.6
    return _grouped_inputs(rng, b, h, g, s, t, d, dtype) | {"mask": mask, "block": block, "causal": True}


def _varlen_inputs(
    rng: np.random.Generator,
    tokens: int = 150,
    h: int = 4,
    g: int = 2,
    d: int = 40,
    sequences: int = 5,
    dtype: str = "f32",
) -> Arguments:
    q, k, v = (normal(rng, dtype, tokens, heads, d) for heads in (h, g, g))
    starts = run_starts(rng, sequences, tokens)
    return {"q": q, "k": k, "v": v, "starts": starts, "scale": max(d, 1) ** -0.5, "causal": True}


grouped_query_attention.case(_with(causal=True), reference=dense_attention)
sliding_window_attention.case(_with(window=24), reference=_sliding_window)
soft_cap_attention.case(_with(cap=1.5, causal=True), reference=_soft_cap)
relative_bias_attention.case(_biased_inputs, reference=_relative_bias)
varlen_attention.case(_varlen_inputs, reference=_varlen)
block_sparse_attention.case(_sparse_inputs, reference=_block_sparse)
