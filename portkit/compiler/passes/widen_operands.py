"""Turns a matmul of fp8 that the chip has no instruction for into one of bf16, which holds every fp8 value."""

from collections.abc import Callable, Collection
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite
from portkit.ir.dtypes import DTYPES, DType, bf16


def widen_operands(program: ir.Program, options: Options) -> ir.Program:
    profile = options.profile
    if not profile.instructions_for(bf16):
        return program
    lacking = [one for one in DTYPES.values() if one.is_float and one.bytes == 1 and not profile.instructions_for(one)]
    return convert_operands(program, lacking, lambda tile, writer: writer.let(ir.Cast(tile), bf16, tile.axes))


def convert_operands(
    program: ir.Program, dtypes: Collection[DType], convert: Callable[[ir.Value, Writer], ir.Value]
) -> ir.Program:
    """Has the matmuls of `dtypes` take what `convert` makes of their operands."""
    def_uses = [DefUse(grid) for grid in program.grids]
    behind = {
        side: def_use.untransposed(side)
        for def_use in def_uses
        for dot in def_use.dots.values()
        for side in (dot.left, dot.right)
        if side.dtype in dtypes
    }

    roots = {root for root, _ in behind.values()}
    casts: dict[ir.Value, ir.Value] = {}

    def converted(side: ir.Value, writer: Writer) -> ir.Value:
        # A transpose stays outermost, where it costs nothing.
        root, flipped = behind[side]
        tile = casts.get(root) or convert(root, writer)
        return writer.let(ir.Rearrange(tile, (1, 0)), tile.dtype, side.axes) if flipped else tile

    def rule(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        match statement:
            case ir.Let(result) if result in roots:
                # Here, and not beside the matmul, which may be in a further loop.
                writer.statements.append(statement)
                casts[result] = convert(result, writer)
            case ir.Let(_, ir.Dot(left, right) as dot) if left in behind:
                dot = replace(dot, left=converted(left, writer), right=converted(right, writer))
                writer.statements.append(replace(statement, expression=dot))
            case _:
                return False
        return True

    return rewrite(program, rule)
