"""Moves loads up above the reduction before them, so that they arrive while the warps meet.

It pays in a cluster, whose barrier empties the first-level cache of the vectors that every row reads. In a loop of
matmuls, the loads of vectors, such as scales, move up above the matmuls in the same way.
"""

import functools
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dtypes import u32


def hoist_loads(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(_hoist)


def can_spread(def_use: DefUse, tiling: Tiling) -> bool:
    """Whether the warps could be spread over a cluster. An mbarrier serves once there, and only words can be sent."""
    across_threads = [let for let in def_use.lets if isinstance(let.expression, ir.Collective)]
    return (
        tiling.cluster > 1
        and bool(across_threads)
        and not def_use.moves_elements
        and all(
            isinstance(let.expression, ir.Reduce) and let in def_use.grid.body and let.result.dtype.bytes >= u32.bytes
            for let in across_threads
        )
    )


def _hoist(grid: ir.Grid, tiling: Tiling) -> Replacement | None:
    def_use, body = DefUse(grid), grid.body
    if def_use.dots:
        return [(rewrite_grid(grid, lambda *_: False, functools.partial(_hoist_vectors, def_use)), tiling)], []
    reductions = [
        place for place, let in enumerate(body) if isinstance(let, ir.Let) and isinstance(let.expression, ir.Reduce)
    ]
    if not can_spread(def_use, tiling) or not all(isinstance(statement, ir.Let | ir.Store) for statement in body):
        return None
    before, after = body[: reductions[-1]], body[reductions[-1] :]
    moved: set[ir.Value] = set()
    for let in after:
        if isinstance(let, ir.Let) and isinstance(let.expression, ir.Load):
            sources = def_use.sources(let.result)
            if all(_can_move(def_use, def_use.definitions.get(source)) for source in sources):
                moved |= sources
    early = [let for let in after if isinstance(let, ir.Let) and let.result in moved]
    body = (*before, *early, *(statement for statement in after if statement not in early))
    return [(replace(grid, body=body), tiling)], []


def _hoist_vectors(def_use: DefUse, loop: ir.Loop, writer: Writer) -> None:
    lets = [let for let in loop.body if isinstance(let, ir.Let)]
    own, moved = {let.result for let in lets}, set[ir.Value]()
    variables = {value for statement in loop.body for value in ir.variables(statement)}
    for let in lets if not own.isdisjoint(def_use.dots) else ():
        if isinstance(let.expression, ir.Load) and len(set(let.result.axes) - {ir.UNIT}) <= 1:
            sources = def_use.sources(let.result)
            if sources.isdisjoint(variables) and all(_can_move(def_use, def_use.definitions[x]) for x in sources & own):
                moved |= sources
    early = [let for let in lets if let.result in moved]
    writer.statements.append(replace(loop, body=(*early, *(one for one in loop.body if one not in early))))


def _can_move(def_use: DefUse, expression: ir.Expression | None) -> bool:
    is_changing = isinstance(expression, ir.Load) and expression.tensor in def_use.written
    return not is_changing and not isinstance(expression, ir.Collective)
