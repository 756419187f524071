"""Which cell of the grid a block works on."""

import functools
import operator

from portkit.compiler.lowering.context import Context, Span
from portkit.compiler.lowering.expressions import TRUE, Expr, Op, assume, compare, integer, lift
from portkit.compiler.passes.shift_origins import Anchor
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.formulas import Formula, apply, ceil_div, product
from portkit.ir.variant import Range

MOST_BLOCKS = (1 << 31) - 1
# Blocks that run together should cover about a square of the output, so that they share operands in the cache.
_BAND_ELEMENTS = 2048
# How many neighbouring cells go to one die before the next die's begin.
_CELLS_PER_DIE = 32


def _tile(ctx: Context, index: ir.LoopAxis | ir.Value) -> int:
    return ctx.tiling.sizes[index] if isinstance(index, ir.LoopAxis) else 1


def _counts(ctx: Context) -> list[Formula]:
    grid = ctx.survey.grid
    reaches = {axis: anchor.reach for axis, anchor in ctx.tiling.shifted.items() if axis in grid.indices}
    return [
        ceil_div(apply("+", extent, reaches.get(index, 0) if isinstance(index, ir.LoopAxis) else 0), _tile(ctx, index))
        for index, extent in zip(grid.indices, grid.extents, strict=True)
    ]


def cell_count(ctx: Context) -> Formula:
    return product(
        [count if ctx.parameters.integer(count).range.low >= 0 else apply("max", count, 0) for count in _counts(ctx)]
    )


def at_least_one(count: Expr) -> Expr:
    """A count of cells: a grid that has none, or more than 32 bits can number, is never launched."""
    return assume(count, Range(1, max(min(count.range.high, MOST_BLOCKS), 1)))


def enter_cell(ctx: Context, block: Expr) -> Expr:
    """Returns whether the cell has any element: room for a shifted origin may add one that has none."""
    grid, code = ctx.survey.grid, ctx.code
    names = [index.name or "index" for index in grid.indices]
    counts = [
        code.let(f"{name}_count", at_least_one(ctx.parameters.integer(count)))
        for name, count in zip(names, _counts(ctx), strict=True)
    ]
    numbers: list[Expr] = []
    if ctx.survey.dots and ctx.profile.dies > 1:
        block = _by_die(ctx, block)
    if ctx.survey.dots and [type(index) for index in grid.indices[-2:]] == [ir.LoopAxis] * 2:
        plane = code.let("plane", at_least_one(counts[-2] * counts[-1]))
        height = lift(max(_BAND_ELEMENTS // _tile(ctx, grid.indices[-2]), 1))
        numbers = _in_bands(ctx, block % plane if len(counts) > 2 else block, counts[-2], counts[-1], height)
        block = block // plane
    elif len(counts) > 1 and ctx.profile.dies == 1 and _lengthens_a_loop(ctx, grid.indices[-1]):
        # The longest cells of a few rows start together, which leaves only short ones for the end.
        rows = code.let("outer_count", at_least_one(functools.reduce(operator.mul, counts[:-1])))
        height = integer("maximum", lift(2 * ctx.profile.units) // counts[-1], 1)
        row, *numbers = _in_bands(ctx, block, rows, counts[-1], code.let("band_height", height))
        block = code.let("outer", assume(row, Range(0, rows.range.high - 1)))
    for place in reversed(range(len(counts) - len(numbers))):
        numbers.insert(0, block % counts[place] if place else block)
        block = block // counts[place]
    for index, name, extent, number, count in zip(grid.indices, names, grid.extents, numbers, counts, strict=True):
        stop, tile = ctx.parameters.integer(extent), _tile(ctx, index)
        if _lengthens_a_loop(ctx, index):
            number = count - 1 - number
        start = assume(number, Range(0, count.range.high - 1)) * tile
        if index not in ctx.tiling.shifted:
            start = assume(start, Range(0, max(min(start.range.high, stop.range.high - 1), 0), start.range.divisor))
        ctx.enter(index, code.let(name, start), stop)
    if not ctx.tiling.shifted:
        return TRUE
    axis, anchor = next(iter(ctx.tiling.shifted.items()))
    ctx.origin = code.let("origin", lift(0) - _misalignment(ctx, anchor))
    if isinstance(axis, ir.WholeAxis):
        ctx.spans[axis] = Span(ctx.origin, ctx.parameters.integer(axis.size), ragged=True, shifted=True)
    elif axis in grid.indices:
        span = ctx.span(axis)
        ctx.enter(axis, code.let(f"{axis.name}_start", span.start + ctx.origin), span.stop)
        return compare("lt", ctx.span(axis).start, span.stop)
    return TRUE


def _misalignment(ctx: Context, anchor: Anchor) -> Expr:
    offset = lift(0)
    for axis, row in enumerate(anchor.row):
        if row is not None:
            at = ctx.span(row).start if isinstance(row, ir.LoopAxis) else ctx.scalars[row]
            offset = offset + at * ctx.parameters.stride(anchor.tensor, axis)
    address = ctx.parameters.pointer(anchor.tensor).at(offset)
    return Op(i32, "misalignment", (address,), known=Range(0, anchor.reach))


def _by_die(ctx: Context, block: Expr) -> Expr:
    """Blocks go to the dies in turn. This gives each die a run of neighbouring cells, which share operands."""
    code, dies = ctx.code, ctx.profile.dies
    turn, cells = dies * _CELLS_PER_DIE, at_least_one(ctx.parameters.integer(cell_count(ctx)))
    first, die = code.let("turn_start", block // turn * turn), code.let("die", block % dies)
    dealt = code.let("turn_cells", at_least_one(integer("minimum", cells - first, turn)))
    cell = first + die * (dealt // dies) + integer("minimum", die, dealt % dies) + block % turn // dies
    return code.let("cell", assume(cell, Range(0, block.range.high)))


def _in_bands(ctx: Context, cell: Expr, rows: Expr, columns: Expr, height: Expr) -> list[Expr]:
    """Goes down a band of rows before moving to the next column."""
    band = ctx.code.let("band_cells", at_least_one(integer("minimum", rows, height) * columns))
    top = ctx.code.let("band_top", cell // band * height)
    depth = ctx.code.let("band_rows", at_least_one(integer("minimum", rows - top, height)))
    return [top + cell % band % depth, cell % band // depth]


def _lengthens_a_loop(ctx: Context, index: ir.LoopAxis | ir.Value) -> bool:
    """Then its last cells are the longest, and should start first."""
    stops = {source for loop in ctx.survey.loops.values() for source in ctx.survey.sources(loop.stop)}
    return isinstance(index, ir.LoopAxis) and ir.TileEdge(index, "stop") in map(ctx.survey.definitions.get, stops)
