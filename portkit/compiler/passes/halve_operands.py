"""Puts a matmul of OCP e4m3 on a chip's FNUZ instruction. The same bits mean half as much there, so nothing rounds."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.passes.widen_operands import convert_operands
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite
from portkit.ir.dtypes import e4m3, e4m3fnuz, f32


def halve_operands(program: ir.Program, options: Options) -> ir.Program:
    profile = options.profile
    if profile.instructions_for(e4m3) or not profile.instructions_for(e4m3fnuz):
        return program
    def_uses = [DefUse(grid) for grid in program.grids]
    matmuls = {value for def_use in def_uses for value, dot in def_use.dots.items() if dot.left.dtype == e4m3}
    # A sum that only such a matmul adds to is kept at a quarter for the whole loop.
    kept = {
        carry.updated
        for def_use in def_uses
        for loop in def_use.loops.values()
        for carry in loop.carries
        if carry.updated in matmuls
        and def_use.dots[carry.updated].accumulator is carry.inside
        and def_use.use_counts[carry.inside] == def_use.use_counts[carry.updated] == 1
    }

    def around_product(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not isinstance(statement, ir.Let) or statement.result not in matmuls - kept:
            return False
        dot, result = statement.expression, statement.result
        assert isinstance(dot, ir.Dot)
        quarter = writer.let(replace(dot, accumulator=_times(writer, dot.accumulator, 0.25)), f32, result.axes)
        _restore(writer, result, quarter)
        return True

    def around_loop(loop: ir.Loop, writer: Writer) -> None:
        quartered = {
            carry: replace(carry, initial=_times(writer, carry.initial, 0.25), result=ir.Value(f32, carry.result.axes))
            for carry in loop.carries
            if carry.updated in kept
        }
        writer.statements.append(replace(loop, carries=tuple(quartered.get(carry, carry) for carry in loop.carries)))
        for carry, quarter in quartered.items():
            _restore(writer, carry.result, quarter.result)

    def halved(tile: ir.Value, writer: Writer) -> ir.Value:
        return writer.let(ir.Cast(_times(writer, writer.let(ir.Cast(tile), f32, tile.axes), 0.5)), e4m3fnuz, tile.axes)

    return convert_operands(rewrite(program, around_product, around_loop), {e4m3}, halved)


def _times(writer: Writer, tile: ir.Value, factor: float) -> ir.Value:
    return writer.apply("mul", tile, writer.host(factor, f32))


def _restore(writer: Writer, result: ir.Value, quarter: ir.Value) -> None:
    writer.statements.append(ir.Let(result, ir.Elementwise("mul", (quarter, writer.host(4.0, f32))), writer.location))
