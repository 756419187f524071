"""Kernels to inject faults into, beside the library's. None has a case, so the checker makes their inputs itself."""

import math

import portkit as pk
from portkit import Tensor


@pk.kernel("rows cols, cols -> rows cols")
def bias_gelu(x: Tensor, bias: Tensor, out: Tensor) -> None:
    for r, c in pk.grid(*x.shape):
        y = x[r, c] + bias[c][None, :]
        out[r, c] = 0.5 * y * (1 + pk.erf(y * 0.7071067811865476))


@pk.kernel("rows cols -> rows cols")
def running_sum(x: Tensor, out: Tensor) -> None:
    for r in pk.grid(x.shape[0]):
        before = pk.zeros(r)
        for c in pk.tiles(x.shape[1]):
            out[r, c] = before[:, None] + pk.cumsum(x[r, c], axis=1)
            before += pk.sum(x[r, c], axis=1)


@pk.kernel("rows cols -> cols:f32")
def column_energy(x: Tensor, out: Tensor) -> None:
    for r, c in pk.grid(*x.shape):
        tile = x[r, c]
        pk.atomic_add(out, (c,), pk.sum(tile * tile, axis=0))


@pk.kernel("words width, bags members:i64 -> bags width")
def embedding_bag(table: Tensor, ids: Tensor, out: Tensor) -> None:
    for i, j in pk.grid(*out.shape):
        total = pk.zeros(i, j)
        for member in range(ids.shape[1]):
            total += table[ids[i, member], j]
        out[i, j] = total / ids.shape[1]


@pk.kernel("channels length, channels 4 -> channels length")
def causal_convolution(x: Tensor, w: Tensor, out: Tensor) -> None:
    for c, t in pk.grid(*x.shape):
        total = pk.zeros(c, t)
        for tap in range(4):
            total += w[c, tap][:, None] * x[c, t - tap]
        out[c, t] = pk.maximum(total, 0.0)


@pk.kernel("m d, n d -> m, m:i64")
def nearest(points: Tensor, centres: Tensor, score: Tensor, choice: Tensor) -> None:
    for i in pk.grid(points.shape[0]):
        best, at = pk.full(i, value=-math.inf), pk.zeros(i, dtype=pk.i64)
        for j in pk.tiles(centres.shape[0]):
            scores = pk.dot(points[i, :], centres[j, :].T)
            top = pk.max(scores, axis=1)
            at = pk.where(top > best, pk.argmax(scores, axis=1) + j.start, at)
            best = pk.maximum(best, top)
        score[i], choice[i] = best, at


KERNELS = (bias_gelu, running_sum, column_energy, embedding_bag, causal_convolution, nearest)
