"""Elementwise operations and casts on single elements."""

import math
from collections.abc import Sequence

from portkit.compiler.symbolic.expressions import (
    Const,
    Expr,
    Op,
    carrier,
    coerce,
    compare,
    constant,
    integer,
    lift,
    select,
)
from portkit.ir.building import COMPARISONS
from portkit.ir.dtypes import DType, boolean, f32, f64, i32, i64
from portkit.ir.variant import Range

_EXACT_IN_F32 = 1 << 24
_LOGICAL = {"and": "both", "or": "either", "xor": "ne", "not": "not"}


def elementwise(operation: str, operands: Sequence[Expr], dtype: DType) -> Expr:
    """`dtype` is the spec's type of the result, which for i64 may be wider than the expression's."""
    if operation == "where":
        return select(*operands)
    if operation in COMPARISONS:
        return compare(operation, *operands)
    if operation == "uniform":
        return Op(f32, "uniform", tuple(coerce(operand, i64) for operand in operands))
    if dtype == boolean:
        return Op(boolean, _LOGICAL[operation], tuple(operands))
    if dtype.is_integer:
        return _integer_operation(operation, operands, dtype)
    if operation == "exp" and dtype == f32:
        return Op(f32, "exp2", (Op(f32, "mul", (operands[0], constant(math.log2(math.e), f32))),))
    return Op(dtype, f"float_{operation}" if operation in ("floordiv", "mod") else operation, tuple(operands))


def _integer_operation(operation: str, operands: Sequence[Expr], dtype: DType) -> Expr:
    first, zero = operands[0], constant(0, dtype)
    match operation:
        case "neg":
            return integer("sub", zero, first, dtype)
        case "abs":
            return (
                integer("maximum", first, integer("sub", zero, first, dtype), dtype) if first.range.low < 0 else first
            )
        case "not":
            return Op(dtype, "invert", (coerce(first, dtype),))
        case "shl" | "shr" if isinstance(count := operands[1], Const) and 0 <= count.value < 31:
            if operation == "shl" or first.range.low >= 0:
                scale = constant(1 << int(count.value), i32 if dtype == i64 else dtype)
                return integer("mul" if operation == "shl" else "floordiv", first, scale, dtype)
        case "floordiv" | "mod" if dtype in (i32, i64) and first.range.fits_i32:
            return _divided(operation, first, operands[1], dtype)
    return integer(operation, first, operands[1], dtype)


def _divided(operation: str, index: Expr, divisor: Expr, dtype: DType) -> Expr:
    """A divisor is seldom a constant, but often the same for many elements, which then share its reciprocal."""
    plain = integer(operation, index, divisor, dtype)
    if isinstance(divisor, Const) or not isinstance(plain, Op) or plain == index:
        return plain
    index = coerce(index, i32)
    if index.range.low >= 0 and divisor.range.low > 0 and divisor.range.fits_i32:
        name = {"floordiv": "fast_div", "mod": "fast_mod"}[operation]
        return Op(i32, name, (index, coerce(divisor, i32)), known=plain.range)
    if operation == "floordiv":
        most = max(index.range.high, -index.range.low)
        return Op(i32, "floordiv_index", (index, divisor), known=plain.known or Range(-most, most))
    return coerce(Op(divisor.dtype, "mod_index", (index, divisor), known=plain.known), plain.dtype)


def cast(value: Expr, dtype: DType) -> Expr:
    if value.dtype == dtype:
        return value
    if value.dtype.is_float and value.dtype.bytes < 4:
        value = Op(f32, "widen", (value,))
    if dtype == boolean:
        return compare("ne", value, constant(0, value.dtype))
    if dtype in (f32, f64):
        return coerce(value, dtype)
    if dtype.is_float:
        return Op(dtype, "narrow", (to_single(value),), (dtype,))
    low, high = dtype.limits
    if value.dtype.is_float:
        return Op(dtype, "saturate", (value, constant(low, dtype), constant(high, dtype)))
    wide = coerce(value, carrier(value.range))
    clamped = integer("minimum", integer("maximum", wide, lift(low)), lift(high))
    return clamped if dtype == i64 else coerce(clamped, dtype)


def to_single(value: Expr) -> Expr:
    """An f32 from which rounding to a narrower float gives what rounding `value` itself would."""
    is_long = value.dtype.is_integer and max(-value.range.low, value.range.high) > _EXACT_IN_F32
    return Op(f32, "round_to_odd", (coerce(value, f64),)) if is_long or value.dtype == f64 else cast(value, f32)


def zero(dtype: DType) -> Expr:
    return constant(0, dtype)
