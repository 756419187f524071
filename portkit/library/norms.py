"""Normalisations of each row, and their gradients."""

from typing import Any

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal

# A weight's gradient is summed over runs of rows, and then over the runs. Unlike atomic adds, that gives the same
# bits every time.
_MOST_RUNS, _SHORTEST_RUN = 256, 8


@pk.kernel("*rows cols, cols -> *rows cols")
def rmsnorm(x: Tensor, w: Tensor, out: Tensor, *, eps: float = 1e-6) -> None:
    """`x / sqrt(mean(x**2) + eps) * w`."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :]
        mean_square = pk.sum(row * row, axis=1, keepdims=True) / cols
        out[r, :] = row * pk.rsqrt(mean_square + eps) * w[:]


@pk.kernel("*rows cols, cols, cols -> *rows cols")
def layernorm(x: Tensor, w: Tensor, b: Tensor, out: Tensor, *, eps: float = 1e-5) -> None:
    """`(x - mean) / sqrt(variance + eps) * w + b`."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :]
        centred = row - pk.sum(row, axis=1, keepdims=True) / cols
        variance = pk.sum(centred * centred, axis=1, keepdims=True) / cols
        out[r, :] = centred * pk.rsqrt(variance + eps) * w[:] + b[:]


@pk.kernel("*rows cols, *rows cols, cols -> *rows cols, *rows cols")
def add_rmsnorm(x: Tensor, residual: Tensor, w: Tensor, out: Tensor, sum: Tensor, *, eps: float = 1e-6) -> None:
    """The rmsnorm of `x + residual`, and that sum."""
    rows, cols = x.shape
    for r in pk.grid(rows):
        row = x[r, :] + residual[r, :]
        sum[r, :] = row
        mean_square = pk.sum(row * row, axis=1, keepdims=True) / cols
        out[r, :] = row * pk.rsqrt(mean_square + eps) * w[:]


@pk.inline
def _split_rows(rows: int) -> tuple[int, int]:
    """How many runs, and their length."""
    length = max((rows + _MOST_RUNS - 1) // _MOST_RUNS, _SHORTEST_RUN)
    return (rows + length - 1) // length, length


@pk.inline
def _wide(dtype: Any) -> Any:
    return pk.f64 if dtype == pk.f64 else pk.f32


@pk.inline
def _sum_runs(sums: Tensor, c: Any) -> Any:
    total = pk.zeros(c, dtype=sums.dtype)
    for run in pk.tiles(sums.shape[0]):
        total += pk.sum(sums[run, c], axis=0)
    return total


@pk.inline
def _through_rms(dy: Any, row: Any, w: Tensor, eps: float) -> tuple[Any, Any]:
    """The gradient of some rows, and their share of the weight's."""
    cols = w.shape[0]
    scaled = dy * w[:]
    rstd = pk.rsqrt(pk.sum(row * row, axis=1, keepdims=True) / cols + eps)
    along = pk.sum(scaled * row, axis=1, keepdims=True) / cols * rstd
    normed = row * rstd
    return (scaled - normed * along) * rstd, pk.sum(dy * normed, axis=0)


@pk.kernel("*rows cols, *rows cols, cols -> *rows cols, cols")
def rmsnorm_backward(dy: Tensor, x: Tensor, w: Tensor, dx: Tensor, dw: Tensor, *, eps: float = 1e-6) -> None:
    """The gradients of rmsnorm's inputs, in one pass."""
    rows, cols = x.shape
    runs, length = _split_rows(rows)
    dw_sums = pk.scratch((runs, cols), _wide(dw.dtype))
    for run in pk.grid(pk.each(runs)):
        dw_sum = pk.zeros(cols)
        for r in pk.tiles(run * length, min(run * length + length, rows)):
            gradient, share = _through_rms(dy[r, :], x[r, :], w, eps)
            dx[r, :] = gradient
            dw_sum += share
        dw_sums[run, :] = dw_sum
    for c in pk.grid(cols):
        dw[c] = _sum_runs(dw_sums, c)


@pk.kernel("*rows cols, *rows cols, *rows cols, cols -> *rows cols, cols")
def add_rmsnorm_backward(
    dy: Tensor, dsum: Tensor, sum: Tensor, w: Tensor, dx: Tensor, dw: Tensor, *, eps: float = 1e-6
) -> None:
    """The gradients of add_rmsnorm's inputs, from its two outputs' and its `sum`. `dx` is also the residual's."""
    rows, cols = sum.shape
    runs, length = _split_rows(rows)
    dw_sums = pk.scratch((runs, cols), _wide(dw.dtype))
    for run in pk.grid(pk.each(runs)):
        dw_sum = pk.zeros(cols)
        for r in pk.tiles(run * length, min(run * length + length, rows)):
            gradient, share = _through_rms(dy[r, :], sum[r, :], w, eps)
            dx[r, :] = gradient + dsum[r, :]
            dw_sum += share
        dw_sums[run, :] = dw_sum
    for c in pk.grid(cols):
        dw[c] = _sum_runs(dw_sums, c)


@pk.kernel("*rows cols, *rows cols, cols -> *rows cols, cols, cols")
def layernorm_backward(
    dy: Tensor, x: Tensor, w: Tensor, dx: Tensor, dw: Tensor, db: Tensor, *, eps: float = 1e-5
) -> None:
    """The gradients of layernorm's inputs, in one pass."""
    rows, cols = x.shape
    runs, length = _split_rows(rows)
    dw_sums = pk.scratch((runs, cols), _wide(dw.dtype))
    db_sums = pk.scratch((runs, cols), _wide(db.dtype))
    for run in pk.grid(pk.each(runs)):
        dw_sum, db_sum = pk.zeros(cols), pk.zeros(cols)
        for r in pk.tiles(run * length, min(run * length + length, rows)):
            row, incoming = x[r, :], dy[r, :]
            centred = row - pk.sum(row, axis=1, keepdims=True) / cols
            gradient, share = _through_rms(incoming, centred, w, eps)
            dx[r, :] = gradient - pk.sum(gradient, axis=1, keepdims=True) / cols
            dw_sum += share
            db_sum += pk.sum(incoming, axis=0)
        dw_sums[run, :] = dw_sum
        db_sums[run, :] = db_sum
    for c in pk.grid(cols):
        dw[c] = _sum_runs(dw_sums, c)
        db[c] = _sum_runs(db_sums, c)


def _as_wide_as(w: Any, dy: Any) -> Any:
    """The gradients take the dtype of `dy`, which must not be coarser than the weight's."""
    return dy.to(w.dtype) if w.dtype.itemsize > dy.dtype.itemsize else dy


@rmsnorm.backward
def _rmsnorm_gradients(dy: Any, *, x: Any, w: Any, eps: float) -> Any:
    return rmsnorm_backward(_as_wide_as(w, dy), x, w, eps=eps)


@layernorm.backward
def _layernorm_gradients(dy: Any, *, x: Any, w: Any, eps: float) -> Any:
    return layernorm_backward(_as_wide_as(w, dy), x, w, eps=eps)


@add_rmsnorm.backward
def _add_rmsnorm_gradients(dy: Any, dsum: Any, *, sum: Any, w: Any, eps: float) -> Any:
    dx, dw = add_rmsnorm_backward(_as_wide_as(w, dy), dsum, sum, w, eps=eps)
    return dx, dx, dw


def _rmsnorm(x: Array, w: Array, eps: float = 1e-6) -> Array:
    return np.asarray(x / np.sqrt(np.linalg.norm(x, axis=1, keepdims=True) ** 2 / max(x.shape[1], 1) + eps) * w)


def _layernorm(x: Array, w: Array, b: Array, eps: float = 1e-5) -> Array:
    if not x.size:
        return x
    return np.asarray((x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + eps) * w + b)


def _add_rmsnorm(x: Array, residual: Array, w: Array, eps: float = 1e-6) -> tuple[Array, Array]:
    return _rmsnorm(x + residual, w, eps), x + residual


def _row_means(x: Array) -> Array:
    return np.asarray(x.sum(axis=1, keepdims=True) / max(x.shape[1], 1))


def _rmsnorm_backward(dy: Array, x: Array, w: Array, eps: float = 1e-6) -> tuple[Array, Array]:
    rms = np.sqrt(_row_means(x**2) + eps)
    return dy * w / rms - x * _row_means(dy * w * x) / rms**3, np.sum(dy * x / rms, axis=0)


def _layernorm_backward(dy: Array, x: Array, w: Array, eps: float = 1e-5) -> tuple[Array, Array, Array]:
    dx, dw = _rmsnorm_backward(dy, x - _row_means(x), w, eps)
    return dx - _row_means(dx), dw, dy.sum(axis=0)


def _add_rmsnorm_backward(dy: Array, dsum: Array, sum: Array, w: Array, eps: float = 1e-6) -> tuple[Array, Array]:
    dx, dw = _rmsnorm_backward(dy, sum, w, eps)
    return dx + dsum, dw


def _rmsnorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"x": normal(rng, dtype, rows, cols), "w": normal(rng, dtype, cols), "eps": 1e-3}


def _layernorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {**_rmsnorm_inputs(rng, rows, cols, dtype), "b": normal(rng, dtype, cols)}


def _add_rmsnorm_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {**_rmsnorm_inputs(rng, rows, cols, dtype), "residual": normal(rng, dtype, rows, cols)}


def _backward_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    return {"dy": normal(rng, dtype, rows, cols), **_rmsnorm_inputs(rng, rows, cols, dtype)}


def _add_backward_inputs(rng: np.random.Generator, rows: int = 37, cols: int = 301, dtype: str = "f32") -> Arguments:
    arguments = _backward_inputs(rng, rows, cols, dtype)
    arguments["sum"] = arguments.pop("x")
    return {**arguments, "dsum": normal(rng, dtype, rows, cols)}


rmsnorm.case(_rmsnorm_inputs, reference=_rmsnorm)
layernorm.case(_layernorm_inputs, reference=_layernorm)
add_rmsnorm.case(_add_rmsnorm_inputs, reference=_add_rmsnorm)
rmsnorm_backward.case(_backward_inputs, reference=_rmsnorm_backward)
layernorm_backward.case(_backward_inputs, reference=_layernorm_backward)
add_rmsnorm_backward.case(_add_backward_inputs, reference=_add_rmsnorm_backward)
