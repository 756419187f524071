"""Makes a grid axis of a long whole axis that nothing sums over, so that blocks share it as they would a tiled one.

A matmul whose accumulator is too wide for a block first gets a grid of its own, where nothing sums over its columns.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.exponentials import has_distinct_axes
from portkit.ir.analysis.loop_carries import stores_apart
from portkit.ir.building import FreshNames, Writer
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.ranges import formula_range
from portkit.ir.workspaces import Workspace

# Up to this length, and this size of tile, holding the axis wastes less than tiles whose sizes are powers of two.
_LONGEST_KEPT, _MOST_KEPT = 256, 2048
# The fewest rows that the tensor cores take at their full rate.
_FEWEST_ROWS = 64


def tile_whole_axes(program: ir.Program, options: Options) -> ir.Program:
    fresh, scratch = FreshNames(program), list[ir.Tensor]()
    grids = [
        _tiled(part, options, fresh)
        for grid in program.grids
        for part in _with_wide_loops_apart(_tiled(grid, options, fresh), options, fresh, scratch)
    ]
    return replace(program, grids=tuple(grids), tensors=(*program.tensors, *scratch))


def _tiled(grid: ir.Grid, options: Options, fresh: FreshNames) -> ir.Grid:
    def_use = DefUse(grid)
    longest = max(options.schedule.hold or 0, _LONGEST_KEPT)

    def bound(axis: ir.Axis) -> int:
        return formula_range(axis.size, options.variant).high if isinstance(axis, ir.WholeAxis) else 1

    large = [] if def_use.dots else [x.axes for x in def_use.definitions if math.prod(map(bound, x.axes)) > _MOST_KEPT]
    for axis in dict.fromkeys(axis for store in def_use.stores for axis in store.axes):
        is_long = bound(axis) > longest or (
            bound(axis) > 1 and not options.schedule.hold and any(axis in x for x in large)
        )
        if is_long and isinstance(axis, ir.WholeAxis) and is_parallel(def_use, axis):
            tiled = ir.LoopAxis(fresh(f"along_{axis.size}" if str(axis.size).isidentifier() else "along"))
            body = Copier({axis: tiled}).body(grid.body)
            return _tiled(
                ir.Grid((*grid.indices, tiled), (*grid.extents, axis.size), body, grid.location), options, fresh
            )
    return grid


def is_parallel(def_use: DefUse, axis: ir.Axis) -> bool:
    for value, expression in def_use.definitions.items():
        if axis in ir.crossed_axes(expression) or value.axes.count(axis) > 1:
            return False
    accesses = [access for access, _ in def_use.accesses()]
    return all(store.axes.count(axis) == 1 for store in def_use.stores) and stores_apart(def_use, axis, accesses)


def _with_wide_loops_apart(
    grid: ir.Grid, options: Options, fresh: FreshNames, scratch: list[ir.Tensor]
) -> Iterator[ir.Grid]:
    """Otherwise such an accumulator would go through global memory at every step."""
    def_use = DefUse(grid)
    place, loop = next(((n, one) for n, one in enumerate(grid.body) if not isinstance(one, ir.Let)), (0, None))
    rows, columns, _ = options.profile.defaults.dot_tile
    widest = max(options.schedule.hold or 0, rows * columns // _FEWEST_ROWS)
    wide = {
        axis
        for carry in (loop.carries if isinstance(loop, ir.Loop) else ())
        for axis in carry.inside.axes
        if isinstance(axis, ir.WholeAxis) and formula_range(axis.size, options.variant).high > widest
    }
    if not (isinstance(loop, ir.Loop) and wide and def_use.dots and _can_move(def_use, loop)):
        yield grid
        return
    names = [fresh(f"{carry.inside.name or 'sum'}_whole") for carry in loop.carries]
    workspaces = [Workspace(grid, carry.result, name) for carry, name in zip(loop.carries, names, strict=True)]
    producing, consuming = Writer(), Writer()
    producing.location = consuming.location = loop.location
    for workspace in workspaces:
        workspace.store(producing)
        consuming.alias(workspace.value, workspace.load(consuming))
    first = replace(grid, body=without_dead_values((*grid.body[: place + 1], *producing.statements)))
    if not all(is_parallel(DefUse(first), axis) for axis in wide):
        yield grid
        return
    scratch += [workspace.tensor for workspace in workspaces]
    yield first
    yield replace(grid, body=without_dead_values((*grid.body[:place], *consuming.statements, *grid.body[place + 1 :])))


def _can_move(def_use: DefUse, loop: ir.Loop) -> bool:
    expressions = def_use.definitions.values()
    asks_for_tiles = any(isinstance(x, ir.TileEdge) and x.axis in def_use.grid.indices for x in expressions)
    is_reread = any(isinstance(x, ir.Load) and x.tensor in def_use.written for x in expressions)
    stores = any(isinstance(statement, ir.Store) for statement in ir.walk(loop.body))
    return not (asks_for_tiles or is_reread or stores) and all(has_distinct_axes(x.result) for x in loop.carries)
