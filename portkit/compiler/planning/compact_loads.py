"""Loads `x[i, k.index // 2]` as the slice of half the length that it is, and repeats its elements where they are used.

Packed weights and the scales of small blocks then come as vectors, and can go through a pipeline.
"""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.runs import Runs
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i64


def compact_loads(tiled: TiledProgram, options: Options) -> TiledProgram:
    if not options.capabilities.lowers_to_threads:
        return tiled
    return tiled.rewritten(lambda grid, tiling: _compacted(grid, tiling, options))


def _compacted(grid: ir.Grid, tiling: Tiling, options: Options) -> Replacement | None:
    runs, sizes = Runs(DefUse(grid), options.variant), dict(tiling.sizes)

    def rule(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(statement, ir.Let) and isinstance(load := statement.expression, ir.Load)):
            return False
        if not (found := runs.quotient(load)):
            return False
        value, axis = statement.result, statement.result.axes[found.dim]
        count, rest = divmod(sizes[axis], found.divisor)
        if rest or count < 2 or axis in tiling.shifted or sizes.setdefault(ir.WholeAxis(count), count) != count:
            return False
        first = writer.let(ir.TileEdge(axis, "start"), i64) if isinstance(axis, ir.LoopAxis) else writer.host(0)
        for shift in found.shifts:
            first = writer.apply("add", first, shift)
        axes = ir.with_axis(value.axes, found.dim, ir.WholeAxis(count))
        first = writer.apply("floordiv", first, writer.host(found.divisor))
        index = writer.apply("add", writer.positions(axes, found.dim), first)
        indices = (*load.indices[: found.axis], index, *load.indices[found.axis + 1 :])
        compact = writer.let(ir.Load(load.tensor, indices), value.dtype, axes)
        writer.statements.append(replace(statement, expression=ir.Repeat(compact, found.dim, found.divisor)))
        return True

    if (body := rewrite_grid(grid, rule).body) == grid.body:
        return None
    return [(replace(grid, body=without_dead_values(body)), replace(tiling, sizes=sizes))], []
