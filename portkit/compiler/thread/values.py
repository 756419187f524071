"""Works out scalars and elementwise tiles, and keeps the variables that loops carry and branches merge."""

import functools
from collections.abc import Sequence

from portkit.compiler.symbolic.elements import compute, read
from portkit.compiler.symbolic.expressions import FALSE, negated
from portkit.compiler.symbolic.interiors import holds_throughout
from portkit.compiler.thread import accesses
from portkit.compiler.thread.context import Context, Registers
from portkit.compiler.thread.pairs import in_pairs
from portkit.ir import nodes as ir
from portkit.ir.layouts import Layout


def define(ctx: Context, value: ir.Value) -> None:
    if value.axes:
        for layout in ctx.layouts.computed.get(value, ()):
            ctx.hold(value, registers := _in_layout(ctx, value, layout), layout)
            cast = ctx.def_use.definitions[value]
            source = ctx.registers.get((cast.source, layout.threads)) if isinstance(cast, ir.Cast) else None
            if source and source.array in ctx.zero_tails:
                ctx.zero_tails[registers.array] = ctx.zero_tails[source.array]
        return
    element, is_load = compute(ctx, value, ctx.everyone), isinstance(ctx.def_use.definitions[value], ir.Load)
    is_named = value.name or is_load or ctx.def_use.use_counts[value] > 1
    ctx.scalars[value] = ctx.let(ctx.def_use.name_of(value), element) if is_named else element


def _in_layout(ctx: Context, value: ir.Value, layout: Layout) -> Registers:
    name = ctx.def_use.name_of(value)
    match ctx.def_use.definitions[value]:
        case ir.Load():
            return accesses.load(ctx, value, layout)
        case ir.Elementwise("tanh", (argument,)) if ctx.can.small_tanh and value in ctx.def_use.soft_caps:
            registers = ctx.variable(name, value.dtype, layout, functools.partial(read, ctx, argument))
            ctx.code.do("tanh_of_all", registers.array.at(0), parameters=[layout.size])
            return registers
        case ir.Elementwise("where", (mask, chosen, other)) if mask.axes and holds_throughout(ctx, mask) != FALSE:
            registers = ctx.declare(name, value.dtype, layout)
            ctx.overwrite(registers, functools.partial(read, ctx, chosen))
            with ctx.code.when(negated(holds_throughout(ctx, mask))):
                is_uniform = isinstance(one := ctx.def_use.definitions[mask], ir.Broadcast) and not one.source.axes
                ctx.overwrite(registers, lambda at: read(ctx, other, at) if is_uniform else compute(ctx, value, at))
            return registers
    return in_pairs(ctx, value, layout) or ctx.fill(name, layout, functools.partial(compute, ctx, value))


def declare(ctx: Context, names: Sequence[ir.Value]) -> None:
    first = names[0]
    if first.axes:
        registers = ctx.declare(ctx.def_use.name_of(first), first.dtype, ctx.layouts.computed[first][0])
        for name in names:
            ctx.hold(name, registers, registers.layout)
    else:
        ctx.scalars |= dict.fromkeys(names, ctx.code.variable(ctx.def_use.name_of(first), first.dtype))


def assign(ctx: Context, pairs: Sequence[tuple[ir.Value, ir.Value]]) -> None:
    """A source that may still read one of the other variables is copied before any is changed."""
    sources = []
    for variable, source in pairs:
        # An MMA may have accumulated in another variable's registers.
        others = [ctx.home(other) for other, _ in pairs if other is not variable and other.axes]
        is_computed = source in ctx.def_use.definitions and source in ctx.layouts.computed
        is_settled = len(pairs) == 1 or (is_computed and ctx.home(source) not in others)
        sources.append(source if is_settled else _snapshot(ctx, variable, source))
    for (variable, _), source in zip(pairs, sources, strict=True):
        if not variable.axes:
            ctx.code.assign(ctx.scalars[variable], ctx.scalars[source])
        elif ctx.registers.get((source, (target := ctx.home(variable)).layout.threads)) != target:
            ctx.overwrite(target, functools.partial(read, ctx, source))


def _snapshot(ctx: Context, variable: ir.Value, source: ir.Value) -> ir.Value:
    saved, name = ir.Value(variable.dtype, variable.axes), f"next_{ctx.def_use.name_of(variable)}"
    if saved.axes:
        layout = ctx.home(variable).layout
        ctx.hold(saved, ctx.fill(name, layout, functools.partial(read, ctx, source)), layout)
    else:
        ctx.scalars[saved] = ctx.code.variable(name, saved.dtype, ctx.scalars[source])
    return saved
