"""Copies a tile that matmuls use in several roles, on chips that arrange an operand in memory by its role."""

from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite

# A tile, whether it is transposed, and whether it is the left operand.
_Role = tuple[ir.Value, bool, bool]


def separate_operands(program: ir.Program, options: Options) -> ir.Program:
    profile = options.profile
    roles: dict[ir.Value, list[_Role]] = {
        matmul: [(*def_use.untransposed(dot.left), True), (*def_use.untransposed(dot.right), False)]
        for def_use in map(DefUse, program.grids)
        for matmul, dot in def_use.dots.items()
        if any(one.loads_blocks for one in profile.instructions_for(dot.left.dtype))
    }
    first: dict[ir.Value, _Role] = {}
    further = dict.fromkeys(role for both in roles.values() for role in both if first.setdefault(role[0], role) != role)
    copies: dict[_Role, ir.Value] = {}

    def copied(role: _Role, writer: Writer) -> ir.Value:
        root, flipped, _ = role
        copy = writer.let(ir.Cast(root), root.dtype, root.axes)
        return writer.let(ir.Rearrange(copy, (1, 0)), root.dtype, root.axes[::-1]) if flipped else copy

    def separate(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not isinstance(statement, ir.Let):
            return False
        if isinstance(dot := statement.expression, ir.Dot) and statement.result in roles:
            left, right = (
                (copies.get(role) or copied(role, writer)) if role in further else side
                for side, role in zip((dot.left, dot.right), roles[statement.result], strict=True)
            )
            statement = replace(statement, expression=replace(dot, left=left, right=right))
        writer.statements.append(statement)
        # Here, and not beside the matmul, which may be in a further loop.
        copies.update({role: copied(role, writer) for role in further if role[0] is statement.result})
        return True

    return rewrite(program, separate) if further else program
