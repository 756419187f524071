"""Sparse and dense linear algebra, a stencil and a histogram."""

import numpy as np

import portkit as pk
from portkit import Tensor
from portkit.ir.operations import Array
from portkit.library.inputs import Arguments, normal, run_starts


@pk.kernel("entries, entries:i32, rows+1:i32, cols -> rows")
def spmv(values: Tensor, columns: Tensor, starts: Tensor, x: Tensor, out: Tensor) -> None:
    """A CSR matrix times `x`. Row r has the entries from `starts[r]` to before `starts[r + 1]`."""
    for r in pk.grid(out.shape[0]):
        first, end = starts[r], starts[r + 1]
        total = pk.zeros(r)
        for k in pk.tiles(pk.max(end - first)):
            step = k.index.to(pk.i32)
            inside = step < (end - first)[:, None]
            # Past a row's end the index is out of range, so nothing is read.
            entry = pk.where(inside, first[:, None] + step, -1)
            total += pk.sum(pk.where(inside, values[entry] * x[columns[entry]], 0), axis=1)
        out[r] = total


@pk.kernel("m n, m n -> m n")
def jacobi(u: Tensor, f: Tensor, out: Tensor, *, spacing: float = 1.0) -> None:
    """One sweep of the five-point stencil for `-laplacian(u) = f`, with u zero outside the grid."""
    for i, j in pk.grid(*out.shape):
        out[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + spacing**2 * f[i, j]) * 0.25


@pk.kernel("*n, *n!")
def axpy(x: Tensor, y: Tensor, *, alpha: float) -> None:
    """`y += alpha * x`, in place."""
    for i in pk.grid(x.shape[0]):
        y[i] += alpha * x[i]


@pk.kernel("m n, n -> m")
def gemv(a: Tensor, x: Tensor, out: Tensor) -> None:
    """`a @ x`."""
    for i in pk.grid(a.shape[0]):
        out[i] = pk.sum(a[i, :] * x[:], axis=1)


@pk.kernel("*n -> bins:i64")
def histogram(x: Tensor, counts: Tensor, *, bins: int, low: float, high: float) -> None:
    """Counts in equal bins from `low` to `high`, both included. Other values, and NaN, are not counted."""
    pk.require(low < high)
    for i in pk.grid(x.shape[0]):
        value = x[i]
        place = pk.minimum(pk.floor((value - low) * (bins / (high - low))).to(pk.i32), bins - 1)
        pk.atomic_add(counts, pk.where((value >= low) & (value <= high), place, -1), 1)


def _spmv(values: Array, columns: Array, starts: Array, x: Array) -> Array:
    rows = len(starts) - 1
    return np.bincount(np.repeat(np.arange(rows), np.diff(starts)), values * x[columns], rows).astype(np.float64)


def _jacobi(u: Array, f: Array, spacing: float) -> Array:
    around = np.pad(u, 1)
    neighbours = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]
    return np.asarray((neighbours + spacing**2 * f) / 4)


def _axpy(x: Array, y: Array, alpha: float) -> Array:
    return np.asarray(alpha * x + y)


def _gemv(a: Array, x: Array) -> Array:
    return np.asarray(a @ x)


def _histogram(x: Array, bins: int, low: float, high: float) -> Array:
    return np.histogram(x, bins, (low, high))[0] if bins else np.zeros(0, np.int64)


def _spmv_inputs(
    rng: np.random.Generator, entries: int = 701, rows: int = 37, cols: int = 53, dtype: str = "f32"
) -> Arguments:
    columns, starts = rng.integers(cols, size=entries, dtype=np.int32), run_starts(rng, rows, entries)
    return {"values": normal(rng, dtype, entries), "columns": columns, "starts": starts, "x": normal(rng, dtype, cols)}


def _jacobi_inputs(rng: np.random.Generator, m: int = 37, n: int = 301, dtype: str = "f32") -> Arguments:
    return {"u": normal(rng, dtype, m, n), "f": normal(rng, dtype, m, n), "spacing": 0.75}


def _axpy_inputs(rng: np.random.Generator, n: int = 5003, dtype: str = "f32") -> Arguments:
    return {"x": normal(rng, dtype, n), "y": normal(rng, dtype, n), "alpha": -1.25}


def _gemv_inputs(rng: np.random.Generator, m: int = 37, n: int = 301, dtype: str = "f32") -> Arguments:
    return {"a": normal(rng, dtype, m, n), "x": normal(rng, dtype, n)}


def _histogram_inputs(rng: np.random.Generator, n: int = 5003, bins: int = 37, dtype: str = "f32") -> Arguments:
    x = normal(rng, dtype, n)
    x[1::97], x[2::97] = -1.5, 2.25
    return {"x": x, "bins": bins, "low": -1.5, "high": 2.25}


spmv.case(_spmv_inputs, reference=_spmv)
jacobi.case(_jacobi_inputs, reference=_jacobi)
axpy.case(_axpy_inputs, reference=_axpy)
gemv.case(_gemv_inputs, reference=_gemv)
histogram.case(_histogram_inputs, reference=_histogram)
