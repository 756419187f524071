"""Normalisations of each row."""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal


@pk.kernel("rows cols, cols -> rows cols")
def rmsnorm(x: Tensor, w: Tensor, out: Tensor, *, eps: float = 1e-6) -> None:
    """`x / sqrt(mean(x**2) + eps) * w`."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :]
        mean_square = pk.sum(row * row, axis=1, keepdims=True) / cols
        out[r, :] = row * pk.rsqrt(mean_square + eps) * w[:]


@pk.kernel("rows cols, cols, cols -> rows cols")
def layernorm(x: Tensor, w: Tensor, b: Tensor, out: Tensor, *, eps: float = 1e-5) -> None:
    """`(x - mean) / sqrt(variance + eps) * w + b`."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :]
        centred = row - pk.sum(row, axis=1, keepdims=True) / cols
        variance = pk.sum(centred * centred, axis=1, keepdims=True) / cols
        out[r, :] = centred * pk.rsqrt(variance + eps) * w[:] + b[:]


@pk.kernel("rows cols, rows cols, cols -> rows cols, rows cols")
def add_rmsnorm(x: Tensor, residual: Tensor, w: Tensor, out: Tensor, sum: Tensor, *, eps: float = 1e-6) -> None:
    """The rmsnorm of `x + residual`, and that sum."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :] + residual[r, :]
        sum[r, :] = row
        mean_square = pk.sum(row * row, axis=1, keepdims=True) / cols
        out[r, :] = row * pk.rsqrt(mean_square + eps) * w[:]


def _rmsnorm(x: Array, w: Array, eps: float = 1e-6) -> Array:
    return np.asarray(x / np.sqrt(np.linalg.norm(x, axis=1, keepdims=True) ** 2 / max(x.shape[1], 1) + eps) * w)


def _layernorm(x: Array, w: Array, b: Array, eps: float = 1e-5) -> Array:
    if not x.size:
        return x
    return np.asarray((x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + eps) * w + b)


def _add_rmsnorm(x: Array, residual: Array, w: Array, eps: float = 1e-6) -> tuple[Array, Array]:
    return _rmsnorm(x + residual, w, eps), x + residual


def _rmsnorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"x": normal(rng, dtype, rows, cols), "w": normal(rng, dtype, cols), "eps": 1e-3}


def _layernorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {**_rmsnorm_inputs(rng, rows, cols, dtype), "b": normal(rng, dtype, cols)}


def _add_rmsnorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {**_rmsnorm_inputs(rng, rows, cols, dtype), "residual": normal(rng, dtype, rows, cols)}


rmsnorm.case(_rmsnorm_inputs, reference=_rmsnorm)
layernorm.case(_layernorm_inputs, reference=_layernorm)
add_rmsnorm.case(_add_rmsnorm_inputs, reference=_add_rmsnorm)
