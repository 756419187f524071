"""Reductions, scans and dots on intervals. The bounds hold for every order of addition."""

from collections.abc import Callable
from typing import Any

import numpy as np

from portkit.checking.oracle import elementwise
from portkit.checking.oracle.intervals import Interval, finite, format_of, in_range, loosen, point, select
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.ir.operations import Array

# A tf32 matmul may truncate both operands to 10 bits.
_TF32_ERROR = 2.0**-9
# Hopper's fp8 instructions keep about 14 bits between the additions into f32.
_FP8_ERROR = 2.0**-9


def growth(roundings: Any, dtype: DType) -> Any:
    """The greatest relative error of that many roundings in a row."""
    return np.expm1(np.minimum(roundings * np.log1p(format_of(dtype).roundoff), 700))


def reduce(kind: str, x: Interval, dim: int, dtype: DType) -> Interval:
    """`dtype` is the source's."""
    length = x.low.shape[dim]
    if kind == "sum":
        return _added(x, lambda array: array.sum(dim, array.dtype, keepdims=True), length, dtype)
    if kind == "argmax":
        return _argmax(x, dim) if length else point(x.low.sum(dim, keepdims=True).astype(np.int64))
    least, greatest = (-np.inf, np.inf) if dtype.is_float else dtype.limits
    pick, initial = (np.maximum, least) if kind == "max" else (np.minimum, greatest)
    result = x.map(lambda end: pick.reduce(end, dim, keepdims=True, initial=initial))
    return result.forget(x.unknown.any(dim, keepdims=True) & ~np.isnan(result.low)) if dtype.is_float else result


def scan(x: Interval, dim: int, dtype: DType) -> Interval:
    return _added(x, lambda array: array.cumsum(dim, array.dtype), np.ones(x.low.shape).cumsum(dim), dtype)


def _added(x: Interval, add: Callable[[Array], Any], terms: Any, dtype: DType) -> Interval:
    sums = x.map(add)
    if not dtype.is_float:
        if x.is_exact:
            return sums
        may_wrap = add(x.map(lambda end: end.astype(np.float64)).magnitude) > dtype.limits[1]
        return sums.forget(may_wrap & (add(x.varies.astype(np.int64)) > 0))
    return with_summing_error(sums, x.map(lambda end: add(np.abs(finite(end)))), growth(terms, dtype), dtype)


def with_summing_error(sums: Interval, sizes: Interval, error: Any, dtype: DType) -> Interval:
    """`sizes` has the sums of the absolute values of the terms' lower and upper ends."""
    result = Interval(np.asarray(sums.low - error * sizes.low), np.asarray(sums.high + error * sizes.high)).settled()
    may_overflow = np.maximum(sizes.low, sizes.high) * (1 + error) > format_of(dtype).greatest
    return in_range(result, dtype).forget(may_overflow & ~np.isnan(result.low))


def _argmax(x: Interval, dim: int) -> Interval:
    if x.is_exact:
        return point(x.low.argmax(dim, keepdims=True))
    is_nan = x.low != x.low
    may_win = x.high >= x.low.max(dim, keepdims=True)
    may_win = np.where(is_nan.any(dim, keepdims=True), is_nan | x.unknown, may_win)
    first = may_win.argmax(dim, keepdims=True)
    last = may_win.shape[dim] - 1 - np.flip(may_win, dim).argmax(dim, keepdims=True)
    return Interval(first, np.where((may_win & x.varies).any(dim, keepdims=True), last, first))


def dot(node: ir.Dot, left: Interval, right: Interval, accumulator: Interval) -> Interval:
    dtype, length = node.accumulator.dtype, left.low.shape[-1]
    (a, a_radius), (b, b_radius) = _centred(left), _centred(right)
    centre, radius = a @ b, np.abs(a) @ b_radius + a_radius @ (np.abs(b) + b_radius)
    if not dtype.is_float:
        ends = (np.floor(centre - radius), np.ceil(centre + radius))
        product = Interval(*(end.astype(np.int64).astype(accumulator.low.dtype) for end in ends))
        return elementwise.apply("add", [accumulator, product], dtype)

    size = np.abs(a) @ np.abs(b) + radius
    # Matrix units truncate, which is twice the error of rounding.
    summing = growth(2 * (length + 2), dtype)
    error = summing + _TF32_ERROR * (node.precision == "tf32") + _FP8_ERROR * (node.left.dtype.bytes == 1)
    product = with_summing_error(Interval(centre - radius, centre + radius), point(size), error, dtype)
    product = loosen(product, absolute=(size > 0) * length * format_of(dtype).smallest_normal)
    product = _with_infinities(product, left, right)
    return elementwise.apply("add", [loosen(accumulator, summing), product], dtype)


def _centred(x: Interval) -> tuple[Array, Array]:
    low, high = finite(x.low.astype(np.float64)), finite(x.high.astype(np.float64))
    return (low + high) / 2, np.abs(high - low) / 2


def _with_infinities(product: Interval, left: Interval, right: Interval) -> Interval:
    def reached(test: Callable[[Interval], Any]) -> Any:
        return test(left).any(-1, keepdims=True) | test(right).any(-2, keepdims=True)

    special = reached(lambda x: ~np.isfinite(x.low + x.high))
    if not special.any():
        return product
    # BLAS may skip a zero, where zero times infinity must give NaN.
    exact = point(np.einsum("...mk,...kn->...mn", left.low, right.low))
    doubtful = reached(lambda x: x.varies) & ~reached(lambda x: np.isnan(x.low))
    return select(special, exact.forget(doubtful | product.unknown), product)
