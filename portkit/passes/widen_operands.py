"""Turns a product of fp8 that the chip has no instruction for into one of bf16, which holds every fp8 value."""

from dataclasses import replace

from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16
from portkit.passes.building import Writer, rewrite
from portkit.passes.survey import Survey
from portkit.profiles.model import Profile


def widen_operands(program: ir.Program, profile: Profile) -> ir.Program:
    if not profile.instructions_for(bf16):
        return program
    surveys = [Survey(grid) for grid in program.grids]
    behind = {
        side: survey.untransposed(side)
        for survey in surveys
        for dot in survey.dots.values()
        for side in (dot.left, dot.right)
        if side.dtype.is_float and side.dtype.bytes == 1 and not profile.instructions_for(side.dtype)
    }

    roots = {root for root, _ in behind.values()}
    casts: dict[ir.Value, ir.Value] = {}

    def widened(side: ir.Value, writer: Writer) -> ir.Value:
        # A transpose stays outermost, where it costs nothing.
        root, flipped = behind[side]
        wide = casts.get(root) or writer.let(ir.Cast(root), bf16, root.axes)
        return writer.let(ir.Rearrange(wide, (1, 0)), bf16, side.axes) if flipped else wide

    def widen(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        match statement:
            case ir.Let(result) if result in roots:
                # Here, and not beside the product, which may be in a further loop.
                writer.statements.append(statement)
                casts[result] = writer.let(ir.Cast(result), bf16, result.axes)
            case ir.Let(_, ir.Dot(left, right) as dot) if left in behind:
                dot = replace(dot, left=widened(left, writer), right=widened(right, writer))
                writer.statements.append(replace(statement, expression=dot))
            case _:
                return False
        return True

    return rewrite(program, widen)
