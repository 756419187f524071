"""Triton expressions as text, with what is known of their values."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from portkit.ir.dtypes import DType, boolean, f32, f64, i32, i64
from portkit.ir.formulas import Formula
from portkit.ir.ranges import exactly
from portkit.ir.variant import Range

_SMALLEST_NORMAL_F32 = 2.0**-126


class Binding(IntEnum):
    """How tightly an expression holds together, as in Python."""

    COMPARISON = 0
    OR = 1
    XOR = 2
    AND = 3
    SHIFT = 4
    SUM = 5
    PRODUCT = 6
    UNARY = 7
    ATOM = 8


@dataclass(frozen=True)
class Operand:
    text: str
    # Its type in the kernel, which is i32 for an i64 that is known to fit.
    dtype: DType
    binding: Binding = Binding.ATOM
    # For an integer, if more is known than its type says. They hold for padding too.
    known: Range | None = None
    # It may be a Python number: a literal, or an integer argument or loop variable, which Triton can make one.
    bare: bool = False
    # Cheap enough to repeat instead of giving it a variable.
    simple: bool = False
    # Formulas that its existing elements are less than.
    below: frozenset[Formula] = frozenset()
    # Its padding is zero.
    zero_padded: bool = False

    @property
    def bounds(self) -> Range:
        return self.known or Range(*self.dtype.limits)

    def within(self, binding: int) -> str:
        """The text, as a part of an expression that binds this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def respelled(self, text: str, dtype: DType | None = None) -> "Operand":
        """The same numbers, as the result of a call."""
        return replace(self, text=text, dtype=dtype or self.dtype, binding=Binding.ATOM, bare=False, simple=False)


def is_fp8(dtype: DType) -> bool:
    return dtype.is_float and dtype.bytes == 1


def type_name(dtype: DType) -> str:
    """fp8 is held as its bits, since no one encoding is native on every chip and in the interpreter."""
    return "tl.int1" if dtype == boolean else "tl.uint8" if is_fp8(dtype) else f"tl.{dtype.array_name}"


def fits(bounds: Range, dtype: DType) -> bool:
    return dtype.limits[0] <= bounds.low and bounds.high <= dtype.limits[1]


def typed(operand: Operand, dtype: DType) -> Operand:
    """As a Triton tensor of `dtype`, which must hold its values exactly."""
    known = operand.bounds if operand.dtype.is_integer and dtype.is_integer else None
    if operand.bare:
        return replace(operand.respelled(f"tl.full((), {operand.text}, {type_name(dtype)})", dtype), known=known)
    if operand.dtype == dtype:
        return operand
    return replace(operand.respelled(f"{operand.within(Binding.ATOM)}.to({type_name(dtype)})", dtype), known=known)


def reinterpreted(operand: Operand, dtype: DType) -> Operand:
    source = typed(operand, operand.dtype).within(Binding.ATOM)
    return Operand(f"{source}.to({type_name(dtype)}, bitcast=True)", dtype)


def repeatable(comparison: Operand) -> Operand:
    """A comparison of scalars, fit to meet a tile. Triton's interpreter would repeat it in its operands' type."""
    return Operand(f"tl.where({comparison.text}, True, False)", boolean)


def literal(number: int | float, dtype: DType) -> Operand:
    """`dtype` is bool, or 32 bits wide or more. The literal is bare where Triton would give it the right type."""
    if dtype == boolean:
        return Operand(f"tl.full((), {bool(number)}, tl.int1)", dtype, simple=True)
    if dtype.is_float:
        return _float_literal(float(number), dtype)
    low, high = dtype.limits
    value = (int(number) - low) % (high - low + 1) + low
    if dtype.kind == "int" and fits(exactly(value), i32):
        binding = Binding.UNARY if value < 0 else Binding.ATOM
        return Operand(str(value), i32, binding, exactly(value), bare=True, simple=True, below=frozenset({value + 1}))
    return Operand(f"tl.full((), {value}, {type_name(dtype)})", dtype, known=exactly(value), simple=True)


def _float_literal(number: float, dtype: DType) -> Operand:
    if number == 0 and math.copysign(1, number) < 0:  # Triton would make it +0.
        return reinterpreted(literal(-(1 << 8 * dtype.bytes - 1), i64 if dtype == f64 else i32), dtype)
    if dtype == f32:
        with np.errstate(over="ignore"):
            rounded = float(np.float32(number))
        if not _SMALLEST_NORMAL_F32 < abs(rounded) < np.finfo(np.float32).max:
            number = rounded
    text = repr(number) if math.isfinite(number) else f'float("{number}")'
    bare = Operand(text, dtype, Binding.UNARY if text[0] == "-" else Binding.ATOM, bare=True, simple=True)
    if dtype == f32 and not 0 < abs(number) < _SMALLEST_NORMAL_F32:
        return bare
    return replace(typed(bare, dtype), simple=True)


def integer_type(bounds: Range) -> DType:
    return i32 if fits(bounds, i32) else i64


def tuple_text(items: list[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"
