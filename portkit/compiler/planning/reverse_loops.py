"""Makes a reversed loop of tiles into a `range` that counts down, around a loop of one tile."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dtypes import i64


def reverse_loops(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(_reversed)


def _reversed(grid: ir.Grid, tiling: Tiling) -> Replacement:
    def write_loop(loop: ir.Loop, writer: Writer) -> None:
        if not loop.is_reversed:
            writer.statements.append(loop)
            return
        apply, size, turn = writer.apply, writer.host(tiling.step(loop.index)), ir.Value(i64, (), "tile")
        last = apply("floordiv", apply("sub", apply("sub", loop.stop, loop.start), writer.host(1)), size)
        outer = tuple(replace(x, inside=replace(x.inside), updated=replace(x.updated)) for x in loop.carries)
        inner = tuple(
            ir.Carry(around.inside, own.inside, own.updated, around.updated)
            for own, around in zip(loop.carries, outer, strict=True)
        )
        with writer.nested() as body:
            start = apply("add", loop.start, apply("mul", turn, size))
            stop = apply("minimum", apply("add", start, size), loop.stop)
            body.append(replace(loop, start=start, stop=stop, carries=inner, is_reversed=False))
        writer.statements.append(ir.Loop(turn, last, writer.host(-1), tuple(body), outer, -1, loop.location))

    return [(rewrite_grid(grid, lambda *_: False, write_loop), tiling)], []
