"""Asks the cache for what a later cell or iteration will load, so that memory stays busy while the block computes."""

from portkit.compiler.lowering.cells import MOST_BLOCKS, cell_count, enter_cell
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.definitions import define
from portkit.compiler.lowering.elements import locate
from portkit.compiler.lowering.expressions import Expr, assume, compare
from portkit.compiler.lowering.pipelines import Bounds
from portkit.compiler.lowering.tensor_rings import producer_needs
from portkit.ir import nodes as ir
from portkit.ir.variant import Range


def prefetch_later_cell(ctx: Context, block: Expr) -> None:
    body = ctx.survey.grid.body
    if loads := _largest_loads(ctx, body):
        later, number = ctx.fork(), block + ctx.tiling.prefetch * ctx.profile.units
        with ctx.code.when(compare("lt", number, ctx.parameters.integer(cell_count(ctx)))):
            exists = enter_cell(later, ctx.code.let("later_block", assume(number, Range(0, MOST_BLOCKS - 1))))
            with ctx.code.when(exists):
                _prefetch(later, body, loads)


def prefetch_later_iteration(ctx: Context, bounds: Bounds, position: Expr) -> None:
    loop = bounds.loop
    if bounds.step > 0 and (loads := _largest_loads(ctx, loop.body)):
        later, position = ctx.fork(), position + ctx.tiling.prefetch * bounds.step
        with ctx.code.when(compare("lt", position, bounds.stop)):
            later.enter(loop.index, ctx.code.let("ahead", assume(position, bounds.positions)), bounds.stop)
            _prefetch(later, loop.body, loads)


def _largest_loads(ctx: Context, body: tuple[ir.Statement, ...]) -> list[ir.Value]:
    """Those of the highest rank whose indices need nothing but positions and scalars."""
    if not ctx.tiling.prefetch or "prefetch" not in ctx.profile.features:
        return []
    most = max((len(access.indices) for access, _ in ctx.survey.accesses()), default=0)
    return [
        let.result
        for let in body
        if isinstance(let, ir.Let)
        and isinstance(load := let.expression, ir.Load)
        and len(load.indices) == most
        and ctx.layouts.computed.get(let.result)
        and ctx.survey.contiguous_dim(load, ctx.variant.tensor(load.tensor).contiguous) is not None
        and producer_needs(ctx, load.indices) is not None
    ]


def _prefetch(ctx: Context, body: tuple[ir.Statement, ...], loads: list[ir.Value]) -> None:
    needed = {source for value in loads for source in ctx.survey.sources(value)} - set(loads)
    for let in body:
        if isinstance(let, ir.Let) and let.result in needed:
            define(ctx, let)
    for value in loads:
        load, layout = ctx.survey.definitions[value], ctx.layouts.computed[value][0]
        assert isinstance(load, ir.Load)
        run = layout.run(ctx.survey.contiguous_dim(load, ctx.variant.tensor(load.tensor).contiguous) or 0)
        with ctx.code.each(ctx.cursor(layout), layout.registers[run.bit_length() - 1 :]) as cursor:
            site = locate(ctx, load, value.axes, cursor)
            with ctx.code.when(site.is_valid):
                ctx.code.do("prefetch", ctx.parameters.pointer(load.tensor).at(site.offset))
