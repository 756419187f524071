"""Pairs neighbouring blocks in a cluster. Each copies half of a tile that both need, to both of them."""

from portkit.compiler.lowering.context import Context
from portkit.compiler.passes.ranges import formula_range
from portkit.ir import nodes as ir

PAIR = 2
# Each half must be whole groups of swizzled rows.
_FEWEST_ROWS = 16


def cells_are_alike(ctx: Context) -> bool:
    """Whether the loops of every cell turn equally often."""
    bounds = (bound for loop in ctx.survey.loops.values() for bound in (loop.start, loop.stop))
    return all(isinstance(ctx.survey.definitions.get(bound), ir.Host) for bound in bounds)


def is_multicast(ctx: Context, load: ir.Value, rows: int) -> bool:
    if rows % _FEWEST_ROWS or not (axis := _paired_axis(ctx)):
        return False
    sources = ctx.survey.sources(load)
    edges = (edge for edge in map(ctx.survey.definitions.get, sources) if isinstance(edge, ir.TileEdge))
    return not any(axis in source.axes for source in sources) and not any(edge.axis == axis for edge in edges)


def _paired_axis(ctx: Context) -> ir.LoopAxis | None:
    """The only one along which blocks 2n and 2n + 1 differ, in the order of `cells.enter_cell`."""
    grid, profile = ctx.survey.grid, ctx.profile
    if ctx.tiling.cluster < PAIR or profile.units % PAIR or profile.dies > 1 or not cells_are_alike(ctx):
        return None
    if not grid.indices or not isinstance(grid.indices[-1], ir.LoopAxis):
        return None
    place = -2 if len(grid.indices) > 1 and isinstance(grid.indices[-2], ir.LoopAxis) else -1
    axis = grid.indices[place]
    assert isinstance(axis, ir.LoopAxis)
    is_even = formula_range(grid.extents[place], ctx.variant).divisor % (PAIR * ctx.tiling.sizes[axis]) == 0
    return axis if is_even else None
