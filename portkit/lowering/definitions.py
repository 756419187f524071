"""Brings one value into being, in every form that its consumers asked for."""

import functools
import math

from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16, boolean, f16, f32
from portkit.ir.layouts import REPLICATED, Layout
from portkit.lowering import accesses, arithmetic, collectives, products, staging
from portkit.lowering import statements as st
from portkit.lowering.assign_layouts import spanned_dims
from portkit.lowering.context import Context, Registers
from portkit.lowering.conversions import convert
from portkit.lowering.cursors import Cursor
from portkit.lowering.elements import compute, read
from portkit.lowering.expressions import FALSE, TRUE, Expr, Op, all_of, compare, constant, lift, negated
from portkit.lowering.interiors import holds_throughout

_LARGEST_FOLDED_SHIFT = 128.0


def define(ctx: Context, let: ir.Let, waiting: products.Waiting | None = None, *, in_place: bool = False) -> None:
    value, expression = let.result, let.expression
    if not value.axes:
        _define_scalar(ctx, value, expression)
        return
    for layout in ctx.layouts.computed.get(value, ()):
        if isinstance(expression, ir.Dot):
            registers = products.multiply(ctx, value, expression, waiting or products.Waiting(), in_place=in_place)
        else:
            registers = _in_layout(ctx, value, layout)
        ctx.registers[value, layout.threads] = registers
    distribute(ctx, value)


def distribute(ctx: Context, value: ir.Value) -> None:
    """Converts a value that has just been computed, and stages it for products."""
    for layout in ctx.layouts.converted.get(value, ()):
        ctx.registers[value, layout.threads] = convert(ctx, ctx.home(value), layout, ctx.tiling.shape(value.axes))
    if value in ctx.layouts.staged and value not in ctx.shared:
        ctx.shared[value] = staging.stage(ctx, value)


def _in_layout(ctx: Context, value: ir.Value, layout: Layout) -> Registers:
    match expression := ctx.survey.definitions[value]:
        case ir.Load():
            return accesses.load(ctx, value, expression, layout)
        case ir.Reduce():
            return collectives.reduce(ctx, value, expression)
        case ir.Scan():
            return collectives.scan(ctx, value, expression)
        case ir.Cast(source) if value.dtype in (f16, bf16) and layout.registers and layout.registers[0].count == 2:
            return _narrow_in_pairs(ctx, value, source, layout)
        case ir.Elementwise("where", (mask, chosen, _)) if mask.axes and holds_throughout(ctx, mask) != FALSE:
            registers = ctx.declare(value.name or "masked", value.dtype, layout)
            ctx.overwrite(registers, functools.partial(read, ctx, chosen))
            with ctx.code.when(negated(holds_throughout(ctx, mask))):
                ctx.overwrite(registers, functools.partial(compute, ctx, value))
            return registers
        case ir.Elementwise("exp", (power,)) if value.dtype == f32 and ctx.layouts.uses_tensor_cores:
            match ctx.survey.definitions.get(power):
                case ir.Elementwise("sub", (a, b)) if b.axes != value.axes and power not in ctx.layouts.computed:
                    return _exp_of_difference(ctx, value, a, b, layout)
    return ctx.fill(value.name or "tile", layout, functools.partial(compute, ctx, value))


def _exp_of_difference(ctx: Context, value: ir.Value, a: ir.Value, b: ir.Value, layout: Layout) -> Registers:
    """`exp(a - b)` with one multiply-add, where `b` is small enough for the rounding of `b * log2(e)` not to matter."""
    result, log2_e = ctx.declare(value.name or "tile", f32, layout), constant(math.log2(math.e), f32)
    shared = layout.renamed(spanned_dims(b) if b.axes else [None] * len(value.axes))
    is_moderate = ctx.code.variable("is_moderate", boolean, TRUE)
    with ctx.code.each(ctx.cursor(layout), shared.registers) as cursor:
        small = compare("lt", Op(f32, "abs", (read(ctx, b, cursor),)), constant(_LARGEST_FOLDED_SHIFT, f32))
        ctx.code.assign(is_moderate, all_of([is_moderate, small]))

    def folded(cursor: Cursor) -> Expr:
        shift = Op(f32, "mul", (read(ctx, b, cursor), constant(-log2_e.value, f32)))
        return Op(f32, "exp2_flushing", (Op(f32, "fma", (read(ctx, a, cursor), log2_e, shift)),))

    with ctx.code.nested() as quick:
        ctx.overwrite(result, folded)
    with ctx.code.nested() as careful:
        ctx.overwrite(result, functools.partial(compute, ctx, value))
    ctx.code.emit(st.If(is_moderate, tuple(quick), tuple(careful)))
    return result


def _define_scalar(ctx: Context, value: ir.Value, expression: ir.Expression) -> None:
    everyone = Cursor((REPLICATED,) * (ctx.threads.bit_length() - 1), {})
    stem = value.name
    if isinstance(expression, ir.Load):
        ctx.touch(expression.tensor, "read")
        stem = stem or f"{expression.tensor.name}_value"
    elif ctx.survey.use_counts[value] > 1:
        stem = stem or (
            f"{expression.axis.name}_{expression.edge}" if isinstance(expression, ir.TileEdge) else "scalar"
        )
    element = compute(ctx, value, everyone)
    ctx.scalars[value] = ctx.code.let(stem, element) if stem else element


def _narrow_in_pairs(ctx: Context, value: ir.Value, source: ir.Value, layout: Layout) -> Registers:
    """GPUs round two values into one word with a single instruction."""
    result = ctx.declare(value.name or f"{source.name or 'tile'}_{value.dtype}", value.dtype, layout)
    with ctx.code.each(ctx.cursor(layout), layout.registers[1:]) as first:
        pair = (first, first.over(layout.registers[:1], lift(1)))
        ctx.code.do("narrow_pair", result.at(first), *(arithmetic.to_single(read(ctx, source, at)) for at in pair))
    return result
