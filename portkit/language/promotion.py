"""The dtype and the axes that operands combine to."""

from collections.abc import Sequence

import ml_dtypes
import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, f64, i32, i64, u32
from portkit.language.values import AxesClash, Known, Operand, format_axes, format_axis, kind_of
from portkit.support.errors import SpecError


def common_dtype(operands: Sequence[Operand], default_float: DType) -> DType:
    """What arithmetic on the operands is done in; bool only if all of them are."""
    typed = {dtype for value in operands if (dtype := own_dtype(value))}
    if floats := {dtype.compute for dtype in typed if dtype.is_float}:
        return f64 if f64 in floats else floats.pop()
    if any(kind_of(value) is float for value in operands):
        return default_float
    literals = [value for value in operands if isinstance(value, int) and not isinstance(value, bool)]
    if typed == {boolean} and not literals:
        return boolean
    widest = i32
    if not typed or i64 in typed:
        widest = i64
    elif u32 in typed:
        widest = i64 if any(dtype.kind == "int" for dtype in typed) else u32
    for literal in literals:
        if not _holds(i64, literal):
            raise SpecError(
                f"{literal} does not fit 64 bits", "integers are at most i64; subtract 2**64 to keep its bits"
            )
        widest = widest if _holds(widest, literal) else i64
    return widest


def selection_dtype(operands: Sequence[Operand], default_float: DType) -> DType:
    """What holds any one of the operands. With no arithmetic to do, a narrow dtype can stay narrow."""
    typed = {dtype for value in operands if (dtype := own_dtype(value))}
    if len(typed) == 1:
        (dtype,) = typed
        if dtype != boolean and all(own_dtype(value) or _holds(dtype, value) for value in operands):
            return dtype
    return common_dtype(operands, default_float)


def own_dtype(value: Operand) -> DType | None:
    """None for what adapts: literal numbers, and floats from the host."""
    if isinstance(value, ir.Value):
        return value.dtype
    if kind_of(value) is bool:
        return boolean
    return i64 if isinstance(value, Known) and value.kind is int else None


def _holds(dtype: DType, literal: Operand) -> bool:
    if not isinstance(literal, int | float):
        return False
    if not dtype.is_float:
        return isinstance(literal, int) and dtype.limits[0] <= literal <= dtype.limits[1]
    with np.errstate(all="ignore"):
        return float(np.array(float(literal)).astype(getattr(ml_dtypes, dtype.array_name, dtype.array_name))) == literal


def common_axes(*shapes: tuple[ir.Axis, ...]) -> tuple[ir.Axis, ...]:
    """Broadcasts as NumPy does, from the right."""
    result: tuple[ir.Axis, ...] = ()
    for shape in shapes:
        rank = max(len(result), len(shape))
        pairs = list(zip(padded(result, rank), padded(shape, rank), strict=True))
        for first, second in pairs:
            if first != second and ir.UNIT not in (first, second):
                raise AxesClash(
                    f"tiles over {format_axes(result)} and {format_axes(shape)} do not combine: {clash(first, second)}",
                    "axes line up from the right; add one with `[:, None]`, swap with `.T`, or index both alike",
                ).of(first, second)
        result = tuple(second if first == ir.UNIT else first for first, second in pairs)
    return result


def clash(first: ir.Axis, second: ir.Axis) -> str:
    """Why two axes are not one."""
    names = f"`{format_axis(first)}` and `{format_axis(second)}`"
    if isinstance(first, ir.LoopAxis) and isinstance(second, ir.LoopAxis):
        return f"{names} are tiles of different loops"
    if isinstance(first, ir.WholeAxis) and isinstance(second, ir.WholeAxis):
        return f"the signature does not make the sizes {names} equal"
    return f"of {names}, one is a loop's tile and the other a whole axis"


def padded(axes: tuple[ir.Axis, ...], rank: int) -> tuple[ir.Axis, ...]:
    return (ir.UNIT,) * (rank - len(axes)) + axes
