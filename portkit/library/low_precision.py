"""Matmuls of 8-bit and 4-bit operands, and the quantisation that makes them.

Weights are `n k`, as a linear layer keeps them, which is also the order that 8-bit matrix instructions read.
"""

from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.language.api import Tile
from portkit.library.inputs import Arguments, normal, positive

_LEAST_PEAK = 1e-12
# Only powers of two divide it.
_POWER_OF_TWO = 2**40
_E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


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


@pk.kernel(
    "m k, n k, m (k+block-1)//block:f32, (n+block-1)//block (k+block-1)//block:f32 -> m n:bf16", differentiable=False
)
def block_scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, out: Tensor, *, block: pk.Const[int] = 128
) -> None:
    """`a @ b.T` in fp8, with a scale for each `block` elements of a row of `a`, and for each square block of `b`."""
    pk.require(block > 0)
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(i, j)
        for g in range(a_scale.shape[1]):
            k = g * block + pk.arange(block)
            acc += pk.dot(a[i, k], b[j, k].T) * (a_scale[i, g, None] * b_scale[j.index // block, g])
        out[i, j] = acc


@pk.kernel("*m 32*groups, n 32*groups:e2m1, n groups:e8m0 -> *m n")
def mxfp4_matmul(x: Tensor, w: Tensor, scales: Tensor, out: Tensor) -> None:
    """`x @ w.T` for weights in OCP's MXFP4, where each 32 of a row share a power of two."""
    for i, j in pk.grid(*out.shape):
        acc = pk.zeros(j, i)
        if x.dtype != pk.bf16 and x.dtype != x.dtype.compute:
            # It has too few exponents for a scaled weight.
            for g in range(scales.shape[1]):
                columns = 32 * g + pk.arange(32)
                acc += pk.dot(w[j, columns].to(x.dtype), x[i, columns].T) * scales[j, g, None]
        else:
            for k in pk.tiles(x.shape[1]):
                acc = pk.dot((w[j, k] * scales[j, k.index // 32]).to(x.dtype), x[i, k].T, acc)
        out[i, j] = acc.T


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


@pk.kernel("*rows cols -> *rows cols:i8, *rows:f32")
def quantize_int8(x: Tensor, out: Tensor, scale: Tensor) -> None:
    """Each row over its own `scale`, which takes its greatest magnitude to 127."""
    _quantize(x, out, scale, 127.0)


@pk.kernel("*rows cols -> *rows cols:e4m3, *rows:f32")
def quantize_fp8(x: Tensor, out: Tensor, scale: Tensor) -> None:
    """Each row over its own `scale`, which takes its greatest magnitude to 448."""
    _quantize(x, out, scale, 448.0)


@pk.kernel("*rows n -> *rows n")
def hadamard(x: Tensor, out: Tensor, *, scale: float = 1.0) -> None:
    """Each row times Sylvester's Hadamard matrix, which spreads its outliers. Its length is a power of two."""
    n = x.shape[1]
    pk.require(_POWER_OF_TWO % max(n, 1) == 0)
    for r in pk.grid(x.shape[0]):
        row, places, span = x[r, :] * scale, pk.arange(n)[None, :], 1
        while span < n:
            row = pk.take_along_axis(row, places ^ span, axis=1) + pk.where((places & span) == 0, row, -row)
            span *= 2
        out[r, :] = row


@hadamard.backward
def _hadamard_gradient(dy: Any, *, scale: float) -> Any:
    return hadamard(dy, scale=scale)


def _int8_matmul(a: Array, b: Array) -> Array:
    return np.asarray(a.astype(np.int64) @ b.astype(np.int64).T)


def _scaled_matmul(a: Array, b: Array, a_scale: Array, b_scale: Array) -> Array:
    return np.asarray((a * a_scale[:, None]) @ (b * b_scale[:, None]).T)


def _w4a16_matmul(x: Array, packed: Array, scales: Array, zero_points: Array) -> Array:
    nibbles = np.concatenate([packed % 16, packed // 16], axis=2).astype(np.float64)
    weights = (nibbles - zero_points.T[:, :, None]) * scales.T[:, :, None]
    return np.asarray(x @ weights.reshape(len(packed), x.shape[1]).T)


def _block_scaled_matmul(a: Array, b: Array, a_scale: Array, b_scale: Array, block: int) -> Array:
    rows, columns = (np.arange(size) // block for size in b.shape)
    return np.asarray((a * a_scale[:, columns]) @ (b * b_scale[np.ix_(rows, columns)]).T)


def _mxfp4_matmul(x: Array, w: Array, scales: Array) -> Array:
    codes = np.stack([w % 16, w // 16], axis=2).reshape(len(w), x.shape[1])
    weights = np.where(codes < 8, 1, -1) * _E2M1[codes % 8] * np.exp2(scales - 127.0).repeat(32, axis=1)
    return np.asarray(x @ weights.T)


def _hadamard(x: Array, scale: float) -> Array:
    if x.shape[1] < 2:
        return x * scale
    low, high = np.split(x, 2, axis=1)
    halves = _hadamard(np.concatenate([low + high, low - high]), scale)
    return np.concatenate(np.split(halves, 2), axis=1)


def _quantized(x: Array, largest: float) -> tuple[Array, Array]:
    scale = np.abs(x).max(axis=1, initial=_LEAST_PEAK) / largest
    return x / scale[:, None], scale


def _scaled_inputs(rng: np.random.Generator, m: int = 67, k: int = 83, n: int = 45, dtype: str = "e4m3") -> Arguments:
    a, b = normal(rng, dtype, m, k, scale=30), normal(rng, dtype, n, k, scale=30)
    a_scale, b_scale = positive(rng, "f32", m, scale=0.03), positive(rng, "f32", n, scale=0.03)
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale}


def _block_scaled_inputs(
    rng: np.random.Generator, m: int = 37, k: int = 150, n: int = 75, dtype: str = "e4m3"
) -> Arguments:
    block = 64
    a, b = normal(rng, dtype, m, k, scale=30), normal(rng, dtype, n, k, scale=30)
    a_scale, b_scale = (positive(rng, "f32", rows, -(-k // block), scale=0.03) for rows in (m, -(-n // block)))
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale, "block": block}


def _mxfp4_inputs(
    rng: np.random.Generator, m: int = 19, n: int = 75, groups: int = 3, dtype: str = "bf16"
) -> Arguments:
    w, scales = rng.integers(256, size=(n, 16 * groups), dtype=np.uint8), rng.integers(121, 126, (n, groups), np.uint8)
    return {"x": normal(rng, dtype, m, 32 * groups), "w": w, "scales": scales}


def _hadamard_inputs(rng: np.random.Generator, rows: int = 37, n: int = 128, dtype: str = "f32") -> Arguments:
    n = n and 1 << n.bit_length() - 1
    return {"x": normal(rng, dtype, rows, n), "scale": max(n, 1) ** -0.5}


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
block_scaled_matmul.case(_block_scaled_inputs, reference=_block_scaled_matmul, ship=[{"dtype": "e4m3fnuz"}])
mxfp4_matmul.case(_mxfp4_inputs, reference=_mxfp4_matmul)
int8_matmul.case(_int8_inputs, reference=_int8_matmul)
w4a16_matmul.case(_w4a16_inputs, reference=_w4a16_matmul)
quantize_int8.case(_row_inputs, reference=lambda x: _quantized(x, 127))
quantize_fp8.case(_row_inputs, reference=lambda x: _quantized(x, 448))
hadamard.case(_hadamard_inputs, reference=_hadamard)
