"""Which program of the grid a block runs: from a program id to the tile that it works on."""

import functools
import operator

from portkit.compiler.planning.multicast import PAIR, paired_axis
from portkit.compiler.planning.shift_origins import Anchor
from portkit.compiler.symbolic.expressions import TRUE, Expr, Op, assume, compare, integer, lift
from portkit.compiler.symbolic.scope import Scope, Span
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.formulas import Formula, apply, ceil_div, product
from portkit.ir.variant import Range

MOST_BLOCKS = (1 << 31) - 1
# Blocks that run together should cover about a square of the output, so that they share operands in the cache.
_BAND_ELEMENTS = 2048
# How many neighbouring programs go to one die before the next die's begin.
_PROGRAMS_PER_DIE = 32


def _counts(scope: Scope) -> list[Formula]:
    grid = scope.def_use.grid
    reaches = {axis: anchor.reach for axis, anchor in scope.tiling.shifted.items() if axis in grid.indices}
    counts = []
    for index, extent in zip(grid.indices, grid.extents, strict=True):
        reach, tile = reaches.get(index, 0) if isinstance(index, ir.LoopAxis) else 0, scope.tiling.step(index)
        group = PAIR if _may_repeat(scope, index, extent) else 1
        counts.append(apply("*", ceil_div(apply("+", extent, reach), tile * group), group))
    return counts


def _may_repeat(scope: Scope, index: ir.LoopAxis | ir.Value, extent: Formula) -> bool:
    """Whether blocks pair up along it, and its last tile may have no partner but itself."""
    is_paired = index == paired_axis(scope.def_use, scope.tiling.cluster, scope.profile)
    return is_paired and scope.parameters.integer(extent).range.divisor % (PAIR * scope.tiling.step(index)) != 0


def program_count(scope: Scope) -> Formula:
    return product(
        [
            count if scope.parameters.integer(count).range.low >= 0 else apply("max", count, 0)
            for count in _counts(scope)
        ]
    )


def at_least_one(count: Expr) -> Expr:
    """A count of programs: a grid that has none, or more than 32 bits can number, is never launched."""
    return assume(count, Range(1, max(min(count.range.high, MOST_BLOCKS), 1)))


def enter_program(scope: Scope, block: Expr) -> Expr:
    """Returns whether the program has any element: room for a shifted origin may add one that has none."""
    grid = scope.def_use.grid
    names = [index.name or "index" for index in grid.indices]
    counts = [
        scope.let(f"{name}_count", at_least_one(scope.parameters.integer(count)))
        for name, count in zip(names, _counts(scope), strict=True)
    ]
    numbers: list[Expr] = []
    if scope.def_use.dots and scope.profile.dies > 1:
        block = _by_die(scope, block)
    if scope.def_use.dots and [type(index) for index in grid.indices[-2:]] == [ir.LoopAxis] * 2:
        plane = scope.let("plane", at_least_one(counts[-2] * counts[-1]))
        height = lift(max(_BAND_ELEMENTS // scope.tiling.step(grid.indices[-2]), 1))
        numbers = _in_bands(scope, block % plane if len(counts) > 2 else block, counts[-2], counts[-1], height)
        block = block // plane
    elif len(counts) > 1 and scope.profile.dies == 1 and _lengthens_a_loop(scope, grid.indices[-1]):
        # The longest programs of a few rows start together, which leaves only short ones for the end.
        rows = scope.let("outer_count", at_least_one(functools.reduce(operator.mul, counts[:-1])))
        height = integer("maximum", lift(2 * scope.profile.units) // counts[-1], 1)
        row, *numbers = _in_bands(scope, block, rows, counts[-1], scope.let("band_height", height))
        block = scope.let("outer", assume(row, Range(0, rows.range.high - 1)))
    for place in reversed(range(len(counts) - len(numbers))):
        numbers.insert(0, block % counts[place] if place else block)
        block = block // counts[place]
    for index, name, extent, number, count in zip(grid.indices, names, grid.extents, numbers, counts, strict=True):
        stop, tile = scope.parameters.integer(extent), scope.tiling.step(index)
        if _lengthens_a_loop(scope, index):
            number = count - 1 - number
        if _may_repeat(scope, index, extent):
            number = integer("minimum", number, at_least_one(scope.parameters.integer(ceil_div(extent, tile))) - 1)
        start = assume(number, Range(0, count.range.high - 1)) * tile
        if index not in scope.tiling.shifted:
            start = assume(start, Range(0, max(min(start.range.high, stop.range.high - 1), 0), start.range.divisor))
        scope.enter(index, scope.let(name, start), stop)
    if not scope.tiling.shifted:
        return TRUE
    axis, anchor = next(iter(scope.tiling.shifted.items()))
    scope.origin = scope.let("origin", lift(0) - _misalignment(scope, anchor))
    if isinstance(axis, ir.WholeAxis):
        scope.spans[axis] = Span(scope.origin, scope.parameters.integer(axis.size), ragged=True, shifted=True)
    elif axis in grid.indices:
        span = scope.span(axis)
        scope.enter(axis, scope.let(f"{axis.name}_start", span.start + scope.origin), span.stop)
        return compare("lt", scope.span(axis).start, span.stop)
    return TRUE


def _misalignment(scope: Scope, anchor: Anchor) -> Expr:
    offset = lift(0)
    for axis, row in enumerate(anchor.row):
        if row is not None:
            at = scope.span(row).start if isinstance(row, ir.LoopAxis) else scope.scalars[row]
            offset = offset + at * scope.parameters.stride(anchor.tensor, axis)
    address = scope.parameters.pointer(anchor.tensor).at(offset)
    return Op(i32, "misalignment", (address,), known=Range(0, anchor.reach))


def _by_die(scope: Scope, block: Expr) -> Expr:
    """Blocks go to the dies in turn. This gives each die a run of neighbouring programs, which share operands."""
    dies = scope.profile.dies
    turn, programs = dies * _PROGRAMS_PER_DIE, at_least_one(scope.parameters.integer(program_count(scope)))
    first, die = scope.let("turn_start", block // turn * turn), scope.let("die", block % dies)
    dealt = scope.let("turn_programs", at_least_one(integer("minimum", programs - first, turn)))
    program = first + die * (dealt // dies) + integer("minimum", die, dealt % dies) + block % turn // dies
    return scope.let("program", assume(program, Range(0, block.range.high)))


def _in_bands(scope: Scope, program: Expr, rows: Expr, columns: Expr, height: Expr) -> list[Expr]:
    """Goes down a band of rows before moving to the next column."""
    band = scope.let("band_programs", at_least_one(integer("minimum", rows, height) * columns))
    top = scope.let("band_top", program // band * height)
    depth = scope.let("band_rows", at_least_one(integer("minimum", rows - top, height)))
    return [top + program % band % depth, program % band // depth]


def _lengthens_a_loop(scope: Scope, index: ir.LoopAxis | ir.Value) -> bool:
    """Then its last programs are the longest, and should start first."""
    stops = {source for loop in scope.def_use.loops.values() for source in scope.def_use.sources(loop.stop)}
    return isinstance(index, ir.LoopAxis) and ir.TileEdge(index, "stop") in map(scope.def_use.definitions.get, stops)
