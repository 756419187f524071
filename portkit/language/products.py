"""`pk.dot` and `@`."""

from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import f32, i8, i32
from portkit.language import indexing
from portkit.language.arithmetic import compute
from portkit.language.builder import Builder
from portkit.language.promotion import clash, common_axes, common_dtype
from portkit.language.values import AxesClash, Operand, describe, format_axes, operand
from portkit.support.errors import SpecError


def _dot_operands(builder: Builder, a: Any, b: Any) -> tuple[ir.Value, ir.Value]:
    left, right = builder.value(operand(a)), builder.value(operand(b))
    for tile in (left, right):
        if not tile.axes:
            raise SpecError(f"pk.dot takes tiles, and got {describe(tile)}", "multiply scalars with `*`")
    if left.dtype != right.dtype:
        raise SpecError(
            f"pk.dot takes two operands of one dtype, and got {left.dtype} and {right.dtype}",
            "convert one, as in `a.to(b.dtype)`; arithmetic on a narrow type gives f32 or i32",
        )
    if not left.dtype.is_float and left.dtype != i8:
        left, right = builder.convert(left, f32), builder.convert(right, f32)
    if left.axes[-1] != (inner := right.axes[-2:][0]):
        raise AxesClash(
            f"pk.dot cannot contract {format_axes(left.axes)} with {format_axes(right.axes)}: "
            + clash(left.axes[-1], inner),
            "the first operand's columns must be the second's rows; swap axes with `.T` or `.transpose`",
        ).of(left.axes[-1], inner)
    return left, right


def dot(builder: Builder, a: Any, b: Any, acc: Any = None, precision: Any = "exact") -> Operand:
    left, right = _dot_operands(builder, a, b)
    if precision not in ("exact", "tf32"):
        raise SpecError(f"the precision is {describe(precision)}", 'give "exact" or "tf32"')
    batch = common_axes(left.axes[:-2], right.axes[:-2])
    dtype, axes = left.dtype.compute, batch + left.axes[-2:-1] + right.axes[1:][-1:]
    start = 0 if acc is None else operand(acc)
    if isinstance(start, ir.Value):
        fitted = indexing.fit(builder, start, axes, "the product")
        start = 0 if start in builder.untyped_zeros and start.dtype != dtype else fitted
    if common_dtype([start, ir.Value(dtype)], builder.default_float) != dtype:
        return compute(builder, "add", start, dot(builder, left, right, None, precision))
    # A vector is a matrix of one row on the left, and of one column on the right.
    kept = [*range(len(batch)), *(len(batch) + dim for dim, tile in enumerate((left, right)) if len(tile.axes) > 1)]
    left, right = (
        builder.to_rank(left, max(len(left.axes), 2)),
        right if right.axes[1:] else builder.rearrange(right, (0, None)),
    )
    if batch:
        left, right = (builder.broadcast(tile, tile.dtype, batch + tile.axes[-2:]) for tile in (left, right))
    if isinstance(start, ir.Value) and start.axes:
        start = builder.rearrange(start, [kept.index(dim) if dim in kept else None for dim in range(len(batch) + 2)])
    accumulator = builder.broadcast(start, dtype, (*left.axes[:-1], right.axes[-1]))
    if acc is None:
        builder.untyped_zeros.add(accumulator)
    node = ir.Dot(left, right, accumulator, precision if left.dtype == f32 else "exact")
    result = builder.rearrange(builder.let(node, dtype, accumulator.axes), kept)
    if dtype == i32:
        builder.integer_dots.add(result)
    return result
