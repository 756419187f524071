"""Each elementwise operation on intervals, with the error that a target's version of it may have."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from portkit.checking.oracle.intervals import (
    Interval,
    format_of,
    hull,
    in_range,
    loosen,
    point,
    rounded,
    select,
    spanning,
)
from portkit.ir.dtypes import DType, f32
from portkit.ir.operations import OPERATIONS

# (relative, absolute) error in roundoffs, of which an ulp is up to two. They admit the fast instructions of GPUs and
# the limits of OpenCL. An exponential also inherits the rounding of its argument when that is scaled to base 2.
_ALLOWANCES: dict[str, Callable[..., tuple[Any, Any]]] = {
    "add": lambda x, y: (1, 0),
    "sub": lambda x, y: (1, 0),
    "mul": lambda x, y: (1, 0),
    "div": lambda x, y: (6, 0),
    "sqrt": lambda x: (6, 0),
    "rsqrt": lambda x: (8, 0),
    "exp": lambda x: (8 + 4 * np.minimum(x.magnitude, 1000), 0),
    "exp2": lambda x: (8, 0),
    "sigmoid": lambda x: (16 + 4 * np.clip(-np.nan_to_num(x.low), 0, 1000), 0),
    "log": lambda x: (8, 8),
    "log2": lambda x: (8, 8),
    "log1p": lambda x: (8, 0),
    "expm1": lambda x: (8, 0),
    "atan2": lambda y, x: (16, 0),
    "tanh": lambda x: (16, 8),
    "erf": lambda x: (32, 0),
    "sin": lambda x: (0, 16 + 2 * x.magnitude),
    "cos": lambda x: (0, 16 + 2 * x.magnitude),
    "pow": lambda x, y: (32 + 4 * np.minimum(y.magnitude * (1 + np.abs(np.log2(x.magnitude + 1e-300))), 2000), 0),
}
_CORRECTLY_ROUNDED = ("add", "sub", "mul")
# Their extremes over a box of operands lie at its corners.
_CORNERED_FLOATS = {*_ALLOWANCES, "neg", "abs", "minimum", "maximum", "floor", "ceil", "round"} - {"sin", "cos"}
_CORNERED_INTEGERS = ("add", "sub", "mul", "neg", "abs", "minimum", "maximum")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def apply(name: str, operands: Sequence[Interval], dtype: DType) -> Interval:
    """`dtype` is the result's."""
    if name == "where":
        condition, chosen, other = operands
        result = select(condition.low, chosen, other)
        return result if condition.is_exact else select(condition.varies, hull(chosen, other), result)
    if name in _COMPARISONS:
        return _compare(name, *operands)
    if not operands[0].is_float:
        return _on_integers(name, operands)
    if name in ("floordiv", "mod"):
        return _divide_whole(name, operands[0], operands[1], dtype)
    result = _unrounded(name, operands, dtype)
    if name in _ALLOWANCES:
        roundoff = format_of(dtype).roundoff
        relative, absolute = _ALLOWANCES[name](*operands)
        if name in _CORRECTLY_ROUNDED and dtype == f32:
            relative = result.varies | (result.low != result.low.astype(np.float32))
        result = in_range(loosen(result, relative * roundoff, absolute * roundoff), dtype, may_be_fused=name == "mul")
    x, y = operands[0], operands[-1]
    if x.low is x.high and y.low is y.high:
        return result
    # A certain NaN gives NaN whatever it meets, except in `1 ** NaN` and `NaN ** 0`.
    is_nan = np.isnan(x.low) | np.isnan(y.low)
    return result.forget((x.varies | y.varies) & is_nan if name == "pow" else False).forget(
        (x.unknown | y.unknown) & ~is_nan
    )


def _corners(function: Callable[..., Any], operands: Sequence[Interval]) -> Interval:
    ends = [(x.low,) if x.low is x.high else (x.low, x.high) for x in operands]
    values = [function(*corner) for corner in itertools.product(*ends)]
    return spanning(values) if len(values) > 1 else point(values[0])


def _from_zero(result: Interval, x: Interval) -> Interval:
    return Interval(np.where(x.has_zero, result.low.dtype.type(0), result.low), result.high)


def _unrounded(name: str, operands: Sequence[Interval], dtype: DType) -> Interval:
    meaning, x, y = OPERATIONS[name].meaning, operands[0], operands[-1]
    if name in ("sin", "cos"):
        # Their slope is at most 1.
        width = np.where(x.varies, x.high - x.low, 0.0)
        return loosen(point(meaning(x.low)), absolute=np.minimum(width, 2.0)).forget(np.isinf(width))
    if name not in _CORNERED_FLOATS:
        return point(meaning(*(operand.low for operand in operands))).forget(x.varies | y.varies)
    if name == "mul" and x is y:
        return _from_zero(_corners(np.square, [x]), x)
    result = _corners(meaning, operands)
    if name == "abs":
        return _from_zero(result, x)
    if name == "div":
        # A fast division multiplies by the reciprocal, which underflows for a huge divisor.
        underflows = y.magnitude > 1 / format_of(dtype).smallest_normal
        result = select(underflows, hull(result, x.map(lambda end: end * 0.0)), result) if underflows.any() else result
        return result.forget(y.has_zero & ~np.isnan(result.low))
    if name == "atan2":
        return result.forget(x.has_zero & (y.low <= 0) & (x.varies | y.has_zero) & (x.varies | y.varies))
    if name == "rsqrt":
        return result.forget(x.has_zero)
    if name == "pow":
        return result.forget((x.has_zero & (x.varies | (y.low < 0))) | ((x.low < 0) & y.varies))
    return result


def _divide_whole(name: str, x: Interval, y: Interval, dtype: DType) -> Interval:
    result = quotient = apply("div", [x, y], dtype).map(np.floor)
    roundoff = format_of(dtype).roundoff
    is_modest = np.abs(quotient.low) + np.abs(quotient.high) < 1 / (8 * roundoff)
    exact = point(OPERATIONS[name].meaning(x.low, y.low))
    if name == "mod":
        result = apply("sub", [x, apply("mul", [quotient, y], dtype)], dtype).forget(quotient.varies | ~is_modest)
        exact = in_range(hull(exact, rounded(exact, dtype)), dtype)
    result = select(is_modest & ~x.varies & ~y.varies, exact, result)
    return result.forget(~np.isfinite(x.low + x.high + y.low + y.high) | y.has_zero)


def _compare(name: str, x: Interval, y: Interval) -> Interval:
    meaning = OPERATIONS[name].meaning
    if x.is_exact and y.is_exact:
        return point(meaning(x.low, y.low))
    result = spanning([meaning(x.low, y.high), meaning(x.high, y.low)])
    doubtful = x.unknown | y.unknown if x.is_float else False
    if name in ("eq", "ne"):
        doubtful = doubtful | ((x.varies | y.varies) & (x.low <= y.high) & (y.low <= x.high))
    return result.forget(doubtful)


def _on_integers(name: str, operands: Sequence[Interval]) -> Interval:
    meaning, x, y = OPERATIONS[name].meaning, operands[0], operands[-1]
    exact = point(meaning(*(operand.low for operand in operands)))
    if x.is_exact and y.is_exact:
        return exact
    if x.low.dtype == bool:
        return _corners(meaning, operands)
    varies = x.varies | y.varies
    if name not in _CORNERED_INTEGERS:
        return exact.forget(varies)
    limits = np.iinfo(x.low.dtype)
    unwrapped = _corners(meaning, [operand.map(lambda end: end.astype(np.float64)) for operand in operands])
    wraps = (unwrapped.low < float(limits.min)) | (unwrapped.high >= float(limits.max))
    result = _corners(meaning, operands)
    return (_from_zero(result, x) if name == "abs" else result).forget(varies & wraps)
