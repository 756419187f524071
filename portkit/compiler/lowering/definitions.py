"""Brings one value into being, in every form that its consumers asked for."""

import functools

from portkit.compiler.lowering import accesses, collectives, products, staging
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.conversions import convert, read_shared
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.elements import compute, read
from portkit.compiler.lowering.expressions import FALSE, negated
from portkit.compiler.lowering.interiors import holds_throughout
from portkit.compiler.lowering.pairs import in_pairs
from portkit.ir import nodes as ir
from portkit.ir.layouts import REPLICATED, Layout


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
    if (staged := ctx.layouts.staged.get(value)) and not staged.is_optional and value not in ctx.shared:
        ctx.shared[value] = staging.stage(ctx, value)


def _in_layout(ctx: Context, value: ir.Value, layout: Layout) -> Registers:
    match expression := ctx.survey.definitions[value]:
        case ir.Load() if value in ctx.shared and ctx.layouts.staged[value].is_optional:
            tile = ctx.shared[value]
            registers = ctx.declare(value.name or f"{expression.tensor.name}_tile", value.dtype, layout)
            ctx.touch(tile.buffer, "read")
            read_shared(ctx, registers, ctx.cursor(layout), tile.buffer, tile.inner, tile.offset)
            return registers
        case ir.Load():
            return accesses.load(ctx, value, expression, layout)
        case ir.Reduce():
            return collectives.reduce(ctx, value, expression)
        case ir.Scan():
            return collectives.scan(ctx, value, expression)
        case ir.Elementwise("tanh", (argument,)) if ctx.profile.vendor == "nvidia" and value in ctx.survey.soft_caps:
            registers = ctx.variable(value.name or "bent", value.dtype, layout, functools.partial(read, ctx, argument))
            ctx.code.do("tanh_of_all", registers.array.at(0), parameters=[layout.size])
            return registers
        case ir.Elementwise("where", (mask, chosen, _)) if mask.axes and holds_throughout(ctx, mask) != FALSE:
            registers = ctx.declare(value.name or "masked", value.dtype, layout)
            ctx.overwrite(registers, functools.partial(read, ctx, chosen))
            with ctx.code.when(negated(holds_throughout(ctx, mask))):
                ctx.overwrite(registers, functools.partial(compute, ctx, value))
            return registers
    return in_pairs(ctx, value, layout) or ctx.fill(
        value.name or "tile", layout, functools.partial(compute, ctx, value)
    )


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
