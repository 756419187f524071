"""Tiles of intervals, and what rounding does to them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from portkit.ir.dtypes import DType, f32
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.runtime.arrays import numpy_dtype


@dataclass(frozen=True)
class Interval:
    """Each element lies from `low` to `high`. Floats are float64; integers and bools keep their dtype.

    A float that must be NaN has NaN at both ends. One from -inf to inf is unknown, and may be NaN too.
    """

    low: Array
    high: Array

    def map(self, function: Callable[[Array], Any]) -> "Interval":
        """For a function that moves elements, or that never decreases."""
        low = np.asarray(function(self.low))
        return Interval(low, low if self.high is self.low else np.asarray(function(self.high)))

    @property
    def is_float(self) -> bool:
        return self.low.dtype.kind == "f"

    @property
    def varies(self) -> Any:
        return self.low < self.high

    @property
    def is_exact(self) -> bool:
        return self.low is self.high or not self.varies.any()

    @property
    def unknown(self) -> Any:
        return (self.low == -np.inf) & (self.high == np.inf)

    @property
    def has_zero(self) -> Any:
        return (self.low <= 0) & (self.high >= 0)

    @property
    def magnitude(self) -> Array:
        """The greatest absolute value, but 0 for an end that is not finite."""
        return np.asarray(np.maximum(np.abs(finite(self.low)), np.abs(finite(self.high))))

    def forget(self, where: Any) -> "Interval":
        """With nothing known of the elements at `where`."""
        if not np.any(where):
            return self
        if self.is_float:
            least, greatest = -np.inf, np.inf
        else:
            limits = (0, 1) if self.low.dtype == bool else (np.iinfo(self.low.dtype).min, np.iinfo(self.low.dtype).max)
            least, greatest = (self.low.dtype.type(limit) for limit in limits)
        return Interval(np.where(where, least, self.low), np.where(where, greatest, self.high))

    def settled(self) -> "Interval":
        """NaN at one end alone means that the element may or may not be NaN."""
        return self.forget(np.isnan(self.low) != np.isnan(self.high))


@dataclass(frozen=True)
class Format:
    # The greatest relative error of rounding to nearest.
    roundoff: float
    greatest: float
    smallest_normal: float


@functools.cache
def format_of(dtype: DType) -> Format:
    facts = ml_dtypes.finfo(numpy_dtype(dtype))
    # These bounds are themselves worked out in float64, and their own rounding counts as much as the target's.
    roundoff = float(facts.eps) if dtype.bytes == 8 else float(facts.eps) / 2
    return Format(roundoff, float(facts.max), float(facts.smallest_normal))


def finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0.0)


def point(array: Any) -> Interval:
    array = np.asarray(array)
    array = array if array.dtype.kind in "iub" else array.astype(np.float64)
    return Interval(array, array)


def unknown(shape: Sequence[int], dtype: DType) -> Interval:
    zeros = np.zeros(shape, np.float64 if dtype.is_float else numpy_dtype(dtype))
    return Interval(zeros, zeros.copy()).forget(np.ones(shape, bool))


def spanning(values: Sequence[Any]) -> Interval:
    """The least interval that holds all of the values."""
    spanned = Interval(*(np.asarray(functools.reduce(pick, values)) for pick in (np.minimum, np.maximum)))
    if not spanned.is_float or not np.isnan(spanned.low).any():
        return spanned
    return spanned.forget(np.isnan(spanned.low) & ~np.isnan(functools.reduce(np.fmin, values)))


def hull(first: Interval, second: Interval) -> Interval:
    return spanning([first.low, first.high, second.low, second.high])


def select(condition: Any, chosen: Interval, other: Interval) -> Interval:
    low = np.where(condition, chosen.low, other.low)
    if chosen.low is chosen.high and other.low is other.high:
        return Interval(low, low)
    return Interval(low, np.where(condition, chosen.high, other.high))


def loosen(x: Interval, relative: Any = 0.0, absolute: Any = 0.0) -> Interval:
    """Moves each finite end outwards. A relative error alone never changes a sign."""
    return Interval(
        np.asarray(x.low - (np.abs(finite(x.low)) * relative + absolute)),
        np.asarray(x.high + (np.abs(finite(x.high)) * relative + absolute)),
    )


def in_range(x: Interval, dtype: DType, *, may_be_fused: bool = False) -> Interval:
    """Allows for overflow, and for underflow, which a GPU may flush to zero. A fused product does not overflow."""
    limits, low, high = format_of(dtype), x.low, x.high
    tiny, top = limits.smallest_normal, limits.greatest
    sizes = np.abs(np.stack([low, high]))
    if not ((sizes > top) | ((sizes < tiny) & (sizes > 0))).any():
        return x
    low = np.where(np.abs(low) < tiny, np.where(low < 0, -tiny, 0.0), np.where(low < -top, -np.inf, low))
    high = np.where(np.abs(high) < tiny, np.where(high > 0, tiny, 0.0), np.where(high > top, np.inf, high))
    if may_be_fused:
        return Interval(low, high)
    beyond = top * (1 + 2 * limits.roundoff)
    return Interval(np.where(low > beyond, np.inf, low), np.where(high < -beyond, -np.inf, high))


def rounded(x: Interval, dtype: DType) -> Interval:
    """The meaning of a cast, which never decreases."""
    if dtype.kind == "bool":
        return Interval(np.asarray(~x.has_zero), np.asarray((x.low != 0) | (x.high != 0)))
    if not dtype.is_float:
        return x.map(lambda end: convert(end, dtype))
    result = x.map(lambda end: convert(end, dtype).astype(np.float64))
    if dtype.bytes == 1:
        # Saturation would hide that the element may be NaN.
        return result.forget(x.unknown)
    return result


def cast(x: Interval, source: DType, dtype: DType) -> Interval:
    if source.is_float and dtype.is_float and dtype.bytes >= 4 and dtype.bytes >= source.bytes:
        return x
    if dtype.is_float and dtype.bytes < 4 and source != f32 and source.bytes >= 4:
        # Targets may go by way of f32, and so round twice.
        return hull(rounded(x, dtype), rounded(rounded(x, f32), dtype))
    return rounded(x, dtype)


def bitcast(x: Interval, source: DType, dtype: DType) -> Interval:
    low, high = (convert(end, source) for end in (x.low, x.high))
    result = point(low.view(numpy_dtype(dtype)))
    if not source.is_float:
        return result.forget(x.varies)
    # Targets differ in a NaN's payload, and in the sign of a computed zero.
    return result.forget((low != high) | ((low == 0) & (x.low is not x.high)))
