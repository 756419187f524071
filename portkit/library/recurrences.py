"""The linear recurrences of state-space models and of linear attention."""

import math

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.dtypes import DType
from portkit.ir.operations import Array
from portkit.language.api import Tile
from portkit.library.inputs import Arguments, normal, positive


@pk.inline
def _then_affine(first: Tile, then: Tile) -> tuple[Tile, Tile]:
    """Two steps of `state = gain * state + offset` as one."""
    return first[0] * then[0], first[1] * then[0] + then[1]


@pk.kernel(
    "rows d time, rows d time, d n, rows n time, rows n time, d? -> rows d time, rows d n:f32", differentiable=False
)
def selective_scan(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, skip: Tensor, out: Tensor, last: Tensor
) -> None:
    """Mamba's `state = exp(delta * a) * state + delta * b * x`, from zero, with `out = c @ state + skip * x`."""
    rows, channels, time = x.shape
    for row, channel in pk.grid(pk.each(rows), pk.each(channels)):
        before = pk.zeros(a.shape[1], 1)
        for t in pk.tiles(time):
            signal, step = x[row, channel, t], delta[row, channel, t]
            steps = pk.exp(a[channel, :, None] * step), b[row, :, t] * (step * signal)
            gain, offset = pk.scan(_then_affine, steps, axis=1)
            state = gain * before + offset
            result = pk.sum(c[row, :, t] * state, axis=0)
            out[row, channel, t] = result if skip is None else result + skip[channel] * signal
            before = pk.sum(pk.where(t.index == t.stop - 1, state, 0), axis=1, keepdims=True)
        last[row, channel, :] = before[:, 0]


@pk.inline
def _invert(lower: Tile, dtype: DType) -> Tile:
    """`1 / (1 + lower)` for a strictly lower triangle. Each level joins neighbouring blocks of the diagonal."""
    steps = pk.arange(lower.shape[0])
    apart, whole = steps[:, None] ^ steps, lower.to(dtype)
    inverse = pk.where(apart == 0, 1.0, pk.where(apart == 1, -lower, 0.0))
    for level in range(1, math.ceil(math.log2(lower.shape[0]))):
        blocks = inverse.to(dtype)
        inverse -= pk.where(apart >> level == 1, pk.dot(pk.dot(blocks, whole).to(dtype), blocks), 0.0)
    return inverse


@pk.kernel(
    "b time h d, b time h d, b time h e, b time h, b time h, b h d e:f32? -> b time h e, b h d e:f32",
    differentiable=False,
)
def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    initial: Tensor,
    out: Tensor,
    last: Tensor,
    *,
    scale: float,
    chunk: pk.Const[int] = 64,
) -> None:
    """A step does `state *= exp(g)` and `state += outer(k, beta * (v - k @ state))`, and gives `scale * q @ state`.

    The steps of each `chunk` are solved together, as a triangular system.
    """
    pk.require(chunk > 0)
    batch, time, heads, depth = k.shape
    chunks = (time + chunk - 1) // chunk
    # What a chunk needs that does not depend on the state is worked out for all chunks at once.
    solvers = pk.scratch((batch, heads, chunks, chunk, chunk), k.dtype)
    scores = pk.scratch((batch, heads, chunks, chunk, chunk), k.dtype)
    decays = pk.scratch((batch, heads, chunks, chunk), k.dtype.compute)

    for b, n, h in pk.grid(pk.each(batch), pk.each(chunks), pk.each(heads)):
        steps = pk.arange(chunk)
        t = n * chunk + steps
        keys, queries, rates = k[b, t, h, :], q[b, t, h, :], beta[b, t, h]
        decays[b, h, n, :] = decay = pk.cumsum(g[b, t, h])
        fades = pk.exp(pk.where(steps[:, None] >= steps, decay[:, None] - decay, -math.inf))
        scores[b, h, n, :, :] = pk.dot(queries, keys.T) * fades
        overlaps = pk.where(steps[:, None] > steps, pk.dot(keys, keys.T) * fades * rates[:, None], 0.0)
        solvers[b, h, n, :, :] = _invert(overlaps, k.dtype) * rates

    for b, h, j in pk.grid(pk.each(batch), pk.each(heads), v.shape[3]):
        state = pk.zeros(depth, j) if initial is None else initial[b, h, :, j]
        for n in range(chunks):
            t = n * chunk + pk.arange(chunk)
            decay, whole = decays[b, h, n, :, None], decays[b, h, n, chunk - 1]
            queries, keys, held, left = q[b, t, h, :], k[b, t, h, :], state.to(k.dtype), pk.exp(decay)
            misses = v[b, t, h, j] - left * pk.dot(keys, held)
            updates = pk.dot(solvers[b, h, n, :, :], misses.to(k.dtype))
            out[b, t, h, j] = pk.dot(scores[b, h, n, :, :], updates.to(k.dtype), left * pk.dot(queries, held)) * scale
            state = pk.dot(keys.T, (updates * pk.exp(whole - decay)).to(k.dtype), state * pk.exp(whole))
        last[b, h, :, j] = state


def _selective_scan(x: Array, delta: Array, a: Array, b: Array, c: Array, skip: Array | None) -> tuple[Array, Array]:
    out, state = np.zeros_like(x), np.zeros((*x.shape[:2], a.shape[1]))
    for t in range(x.shape[2]):
        step = delta[:, :, t, None]
        state = np.exp(step * a) * state + step * x[:, :, t, None] * b[:, None, :, t]
        out[:, :, t] = np.einsum("bcn,bn->bc", state, c[:, :, t])
    return out if skip is None else out + skip[:, None] * x, state


def _gated_delta_rule(
    q: Array, k: Array, v: Array, g: Array, beta: Array, initial: Array | None, scale: float
) -> tuple[Array, Array]:
    out, state = np.zeros_like(v), np.zeros((len(k), *k.shape[2:], v.shape[3])) if initial is None else initial
    for t in range(k.shape[1]):
        state = state * np.exp(g[:, t, :, None, None])
        miss = v[:, t] - np.einsum("bhd,bhde->bhe", k[:, t], state)
        state = state + np.einsum("bh,bhd,bhe->bhde", beta[:, t], k[:, t], miss)
        out[:, t] = np.einsum("bhd,bhde->bhe", q[:, t], state) * scale
    return out, state


def _scan_inputs(
    rng: np.random.Generator, rows: int = 2, d: int = 3, time: int = 75, n: int = 6, dtype: str = "f32"
) -> Arguments:
    return {
        "x": normal(rng, dtype, rows, d, time),
        "delta": positive(rng, dtype, rows, d, time, scale=0.1),
        "a": positive(rng, "f32", d, n, scale=-1),
        "b": normal(rng, dtype, rows, n, time),
        "c": normal(rng, dtype, rows, n, time),
        "skip": normal(rng, "f32", d),
    }


def _delta_inputs(
    rng: np.random.Generator, b: int = 2, time: int = 37, h: int = 2, d: int = 24, e: int = 20, dtype: str = "f32"
) -> Arguments:
    return {
        "q": normal(rng, dtype, b, time, h, d),
        # The recurrence is stable for keys of about unit length.
        "k": normal(rng, dtype, b, time, h, d, scale=(d + 4) ** -0.5),
        "v": normal(rng, dtype, b, time, h, e),
        "g": positive(rng, "f32", b, time, h, scale=-0.1),
        "beta": positive(rng, dtype, b, time, h, scale=0.5),
        "initial": normal(rng, "f32", b, h, d, e),
        "scale": max(d, 1) ** -0.5,
        "chunk": 16,
    }


selective_scan.case(_scan_inputs, reference=_selective_scan)
gated_delta_rule.case(_delta_inputs, reference=_gated_delta_rule)
