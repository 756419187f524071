"""Rewrites `argmax` as the least position that holds the maximum, so that it streams like any reduction."""

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.building import Writer, identity, rewrite
from portkit.ir.dtypes import i32, i64


def expand_argmax(program: ir.Program, options: Options) -> ir.Program:
    return rewrite(program, _expand)


def _expand(statement: ir.Let | ir.Store, writer: Writer) -> bool:
    if not (isinstance(statement, ir.Let) and isinstance(reduce := statement.expression, ir.Reduce)):
        return False
    if reduce.kind != "argmax":
        return False
    source, dim, axes = reduce.source, reduce.dim, statement.result.axes
    wins = writer.apply("eq", source, writer.let(ir.Reduce("max", source, dim), source.dtype, axes))
    if source.dtype.is_float:
        wins = writer.apply("or", wins, writer.apply("ne", source, source))
    positions = writer.positions(source.axes, dim, from_tile_start=True)
    if isinstance(source.axes[dim], ir.LoopAxis):
        # A tile is short, and these take half the registers.
        positions = writer.let(ir.Cast(positions), i32, positions.axes)
    nowhere = writer.host(identity("min", positions.dtype), positions.dtype)
    first = writer.let(ir.Reduce("min", writer.apply("where", wins, positions, nowhere), dim), positions.dtype, axes)
    wide = first if first.dtype == i64 else writer.let(ir.Cast(first), i64, axes)
    choice = ir.Elementwise("where", (writer.apply("eq", first, nowhere), writer.host(0), wide))
    writer.statements.append(ir.Let(statement.result, choice, statement.location))
    return True
