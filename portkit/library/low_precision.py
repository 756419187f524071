"""Matmuls of 8-bit and 4-bit operands, and the quantisation that makes them.

Weights are `n k`, as a linear layer keeps them, which is also the order that 8-bit matrix instructions read.
"""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.language.api import Tile
from portkit.library.inputs import Arguments, normal, positive

_LEAST_PEAK = 1e-12


@pk.inline
def _product(a: Tensor, b: Tensor, i: Tile, j: Tile) -> Tile:
    acc = pk.zeros(i, j)
    for k in pk.tiles(a.shape[1]):
        acc = pk.dot(a[i, k], b[j, k].T, acc)
    return acc


@pk.kernel("m k, n k, m:f32, n:f32 -> m n:bf16")
def scaled_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor) -> None:
    """`a @ b.T` with a scale for each row of both. The operands are fp8 in either encoding, or i8."""
    for i, j in pk.grid(*out.shape):
        out[i, j] = _product(a, b, i, j) * a_scale[i, None] * b_scale[j]


@pk.kernel("m k:i8, n k:i8 -> m n:i32")
def int8_matmul(a: Tensor, b: Tensor, out: Tensor) -> None:
    """`a @ b.T`, exactly."""
    for i, j in pk.grid(*out.shape):
        out[i, j] = _product(a, b, i, j)


@pk.kernel("m 2*half*groups, n groups half:u8, groups n, groups n:u8 -> m n")
def w4a16_matmul(x: Tensor, packed: Tensor, scales: Tensor, zero_points: Tensor, out: Tensor) -> None:
    """`x @ w.T`, where each weight is `(nibble - zero_point) * scale` with those of its group of `2 * half` columns.

    A group's first half is in the low nibbles of its bytes, and its second half in the high ones.
    """
    groups, half = packed.shape[1], packed.shape[2]
    for i, j in pk.grid(*out.shape):
        # Transposed, so that the weights are the tall operand however few rows `x` has.
        acc = pk.zeros(j, i)
        for g in range(groups):
            byte, zero, columns = packed[j, g, :], zero_points[g, j, None], 2 * half * g + pk.arange(half)
            part = pk.dot(((byte & 15) - zero).to(x.dtype), x[i, columns].T)
            part = pk.dot(((byte >> 4) - zero).to(x.dtype), x[i, columns + half].T, part)
            acc += part * scales[g, j, None]
        out[i, j] = acc.T


@pk.inline
def _quantize(x: Tensor, out: Tensor, scale: Tensor, largest: float) -> None:
    for r in pk.grid(x.shape[0]):
        row = x[r, :]
        step = pk.maximum(pk.max(pk.abs(row), axis=1), _LEAST_PEAK) / largest
        out[r, :] = row / step[:, None]
        scale[r] = step


@pk.kernel("rows cols -> rows cols:i8, rows:f32")
def quantize_int8(x: Tensor, out: Tensor, scale: Tensor) -> None:
    """Each row over its own `scale`, which takes its greatest magnitude to 127."""
    _quantize(x, out, scale, 127.0)


@pk.kernel("rows cols -> rows cols:e4m3, rows:f32")
def quantize_fp8(x: Tensor, out: Tensor, scale: Tensor) -> None:
    """Each row over its own `scale`, which takes its greatest magnitude to 448."""
    _quantize(x, out, scale, 448.0)


def _int8_matmul(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.int64) @ b.astype(np.int64).T)


def _scaled_matmul(a: Array, b: Array, a_scale: Array, b_scale: Array) -> Array:
    return np.asarray((a * a_scale[:, None]) @ (b * b_scale[:, None]).T)


def _w4a16_matmul(x: Array, packed: Array, scales: Array, zero_points: Array) -> Array:
    nibbles = np.concatenate([packed % 16, packed // 16], axis=2).astype(np.float64)
    weights = (nibbles - zero_points.T[:, :, None]) * scales.T[:, :, None]
    return np.asarray(x @ weights.reshape(len(packed), x.shape[1]).T)


def _quantized(x: Array, largest: float) -> tuple[Array, Array]:
    scale = np.abs(x).max(axis=1, initial=_LEAST_PEAK) / largest
    return x / scale[:, None], scale


def _scaled_inputs(rng: np.random.Generator, m: int = 67, k: int = 83, n: int = 45, dtype: str = "e4m3") -> Arguments:
    a, b = normal(rng, dtype, m, k, scale=30), normal(rng, dtype, n, k, scale=30)
    a_scale, b_scale = positive(rng, "f32", m, scale=0.03), positive(rng, "f32", n, scale=0.03)
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale}


def _int8_inputs(rng: np.random.Generator, m: int = 67, k: int = 83, n: int = 45) -> Arguments:
    return {"a": rng.integers(-128, 128, (m, k), np.int8), "b": rng.integers(-128, 128, (n, k), np.int8)}


def _w4a16_inputs(
    rng: np.random.Generator, m: int = 19, n: int = 75, groups: int = 3, half: int = 16, dtype: str = "f16"
) -> Arguments:
    return {
        "x": normal(rng, dtype, m, 2 * half * groups),
        "packed": rng.integers(256, size=(n, groups, half), dtype=np.uint8),
        "scales": positive(rng, dtype, groups, n, scale=0.05),
        "zero_points": rng.integers(16, size=(groups, n), dtype=np.uint8),
    }


def _row_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    x = normal(rng, dtype, rows, cols, scale=3)
    x[4::5] = 0
    return {"x": x}


scaled_matmul.case(_scaled_inputs, reference=_scaled_matmul, ship=[{"dtype": "e4m3fnuz"}, {"dtype": "i8"}])
int8_matmul.case(_int8_inputs, reference=_int8_matmul)
w4a16_matmul.case(_w4a16_inputs, reference=_w4a16_matmul)
quantize_int8.case(_row_inputs, reference=lambda x: _quantized(x, 127))
quantize_fp8.case(_row_inputs, reference=lambda x: _quantized(x, 448))
