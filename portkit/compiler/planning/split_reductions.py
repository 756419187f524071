"""Split-K: shares a loop that only adds things up among several blocks, where a grid has too few to fill the chip.

One grid leaves each part's sums in a workspace. A second adds them, in a fixed order, and does the rest of the program.
"""

import functools
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.choose_tiles import tiling_for
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import FreshNames, Writer
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Formula, apply, ceil_div
from portkit.ir.ranges import formula_range

# Below these, the second launch costs more than the first gains.
_FEWEST_PARTS, _FEWEST_ITERATIONS, _ITERATIONS_IN_A_PART = 4, 64, 4
_MOST_PARTS = 256


def split_reductions(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(functools.partial(_split, options, FreshNames(tiled.program)))


def _split(options: Options, fresh: FreshNames, grid: ir.Grid, tiling: Tiling) -> Replacement | None:
    def_use = DefUse(grid)
    loop = next((statement for statement in grid.body if not isinstance(statement, ir.Let)), None)
    if not isinstance(loop, ir.Loop) or loop.step != 1 or not _only_adds(def_use, loop):
        return None
    start, stop = def_use.definitions.get(loop.start), def_use.definitions.get(loop.stop)
    if not isinstance(start, ir.Host) or not isinstance(stop, ir.Host):
        return None
    length = apply("-", stop.formula, start.formula)
    tile = tiling.step(loop.index)
    parts = min(options.schedule.split or _usual_parts(grid, tiling, options, length, tile), _MOST_PARTS)
    if parts < 2:
        return None
    scratch = [_workspace(grid, carry.inside, parts, fresh) for carry in loop.carries]
    step = apply("*", ceil_div(apply("max", length, 0), parts * tile), tile)
    totals = _totals(def_use, loop, parts, scratch)
    return [
        # A shifted origin needs a loop that starts at 0.
        (_partial_sums(def_use, loop, parts, step, scratch), replace(tiling, shifted={})),
        (totals, tiling_for(totals, replace(options, schedule=Schedule()))),
    ], scratch


def _usual_parts(grid: ir.Grid, tiling: Tiling, options: Options, length: Formula, tile: int) -> int:
    variant, profile, blocks = options.variant, options.profile, 1
    for index, extent in zip(grid.indices, grid.extents, strict=True):
        blocks *= -(-max(formula_range(extent, variant).high, 1) // tiling.step(index))
    iterations = formula_range(length, variant).high // tile
    parts = min(profile.units // blocks, iterations // _ITERATIONS_IN_A_PART)
    return parts if parts >= _FEWEST_PARTS and iterations >= _FEWEST_ITERATIONS else 1


def _only_adds(def_use: DefUse, loop: ir.Loop) -> bool:
    def is_sum(carry: ir.Carry) -> bool:
        match def_use.definitions.get(carry.updated):
            case ir.Dot(accumulator=accumulator):
                adds = accumulator is carry.inside
            case ir.Elementwise("add", operands):
                adds = carry.inside in operands
            case _:
                adds = False
        axes = [axis for axis in carry.inside.axes if isinstance(axis, ir.LoopAxis)]
        spans_cell = sorted(axis.name for axis in axes) == sorted(
            index.name for index in def_use.grid.indices if isinstance(index, ir.LoopAxis)
        )
        return adds and spans_cell and def_use.use_counts[carry.inside] == def_use.use_counts[carry.updated] == 1

    needed = [*_lets_for(def_use, loop, [_without_initials(loop)]), *ir.walk(loop.body)]
    is_pure = not any(
        isinstance(one, ir.Store)
        or (isinstance(one, ir.Let) and isinstance(load := one.expression, ir.Load) and load.tensor in def_use.written)
        for one in needed
    )
    return bool(loop.carries) and is_pure and all(map(is_sum, loop.carries))


def _without_initials(loop: ir.Loop) -> ir.Loop:
    return replace(loop, carries=tuple(replace(carry, initial=carry.inside) for carry in loop.carries))


def _lets_for(def_use: DefUse, loop: ir.Loop, statements: list[ir.Statement]) -> list[ir.Statement]:
    """Those before the loop that `statements` need."""
    used = {value for statement in ir.walk(tuple(statements)) for value in ir.uses(statement)}
    needed = {source for value in used for source in def_use.sources(value)}
    before = def_use.grid.body[: def_use.grid.body.index(loop)]
    return [let for let in before if isinstance(let, ir.Let) and let.result in needed]


def _workspace(grid: ir.Grid, total: ir.Value, parts: int, fresh: FreshNames) -> ir.Tensor:
    extents = dict(zip(grid.indices, grid.extents, strict=True))
    shape = [extent for index, extent in extents.items() if isinstance(index, ir.Value)]
    shape += [axis.size if isinstance(axis, ir.WholeAxis) else extents[axis] for axis in total.axes]
    name = fresh(f"{total.name or 'sum'}_parts")
    return ir.Tensor(name, total.dtype, (parts, *(apply("max", size, 0) for size in shape)), "scratch")


def _cell(grid: ir.Grid) -> list[ir.Value]:
    return [index for index in grid.indices if isinstance(index, ir.Value)]


def _partial_sums(def_use: DefUse, loop: ir.Loop, parts: int, step: Formula, scratch: list[ir.Tensor]) -> ir.Grid:
    grid, writer, part = def_use.grid, Writer(), ir.Value(i64, (), "part")
    writer.statements, writer.location = _lets_for(def_use, loop, [_without_initials(loop)]), loop.location
    length = writer.host(step)
    start = writer.apply("add", loop.start, writer.apply("mul", part, length))
    stop = writer.apply("minimum", writer.apply("add", start, length), loop.stop)
    carries = tuple(
        replace(carry, initial=writer.full(0, carry.inside.dtype, carry.inside.axes))
        if carry.inside.axes
        else replace(carry, initial=writer.host(0, carry.inside.dtype))
        for carry in loop.carries
    )
    writer.statements.append(replace(loop, start=start, stop=stop, carries=carries))
    for carry, tensor in zip(carries, scratch, strict=True):
        axes = carry.result.axes
        indices = (part, *_cell(grid), *(writer.positions(axes, dim) for dim in range(len(axes))))
        writer.statements.append(ir.Store(tensor, indices, carry.result, axes))
    return replace(grid, indices=(part, *grid.indices), extents=(parts, *grid.extents), body=tuple(writer.statements))


def _totals(def_use: DefUse, loop: ir.Loop, parts: int, scratch: list[ir.Tensor]) -> ir.Grid:
    grid, writer = def_use.grid, Writer()
    writer.location = loop.location
    for carry, tensor in zip(loop.carries, scratch, strict=True):
        dtype, axes = carry.result.dtype, (ir.WholeAxis(parts), *carry.result.axes)
        part, *within = (writer.positions(axes, dim) for dim in range(len(axes)))
        partials = writer.let(ir.Load(tensor, (part, *_cell(grid), *within)), dtype, axes)
        total = writer.let(ir.Reduce("sum", partials, 0), dtype, (ir.UNIT, *axes[1:]))
        total = writer.let(ir.Rearrange(total, tuple(range(1, len(axes)))), dtype, axes[1:])
        writer.statements.append(ir.Let(carry.result, ir.Elementwise("add", (carry.initial, total)), loop.location))
    rest = [*writer.statements, *grid.body[grid.body.index(loop) + 1 :]]
    return replace(grid, body=(*_lets_for(def_use, loop, rest), *rest))
