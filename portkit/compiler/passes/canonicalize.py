"""Gives one form to what can be written in several ways, so that no later pass depends on a spec's spelling."""

from collections.abc import Collection
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import f32
from portkit.ir.formulas import Formula, apply


def canonicalize(program: ir.Program, options: Options) -> ir.Program:
    grids = (rewrite_grid(grid, _Rules(DefUse(grid)).apply) for grid in program.grids)
    return replace(program, grids=tuple(replace(grid, body=without_dead_values(grid.body)) for grid in grids))


class _Rules:
    def __init__(self, def_use: DefUse) -> None:
        self.def_use = def_use
        powers = (x for x in def_use.definitions.values() if isinstance(x, ir.Elementwise) and x.operation == "exp")
        self.in_exponents = {source for power in powers for source in def_use.sources(power.operands[0])}

    def apply(self, statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not isinstance(statement, ir.Let):
            return False
        if expression := self.scaled_scores(statement.result, writer) or self.accumulating(
            statement, writer.statements
        ):
            writer.statements.append(replace(statement, expression=expression))
        return expression is not None

    def scaled_scores(self, value: ir.Value, writer: Writer) -> ir.Expression | None:
        """`dot(...) / a * b` in an exponent becomes `dot(...) * c`, where the host works out c."""
        if value.dtype != f32 or value not in self.in_exponents:
            return None
        factor: Formula = 1
        while step := self.scaling(value):
            value, factor = step[0], apply("*", step[1], factor)
        if factor == 1 or not (dot := self.def_use.dots.get(value)) or dot.left.dtype.bytes >= f32.bytes:
            return None
        return ir.Elementwise("mul", (value, writer.host(factor, f32)))

    def scaling(self, value: ir.Value) -> tuple[ir.Value, Formula] | None:
        definitions = self.def_use.definitions
        match definitions.get(value):
            case ir.Elementwise("mul", (host, tile)) if isinstance(x := definitions.get(host), ir.Host):
                return tile, x.formula
            case ir.Elementwise("mul", (tile, host)) if isinstance(x := definitions.get(host), ir.Host):
                return tile, x.formula
            case ir.Elementwise("div", (tile, host)) if isinstance(x := definitions.get(host), ir.Host):
                return tile, apply("/", 1.0, x.formula)
        return None

    def accumulating(self, let: ir.Let, before: Collection[ir.Statement]) -> ir.Expression | None:
        """`acc + dot(a, b)` becomes `dot(a, b, acc)`, which the tensor cores add up themselves."""
        if not (isinstance(sum_ := let.expression, ir.Elementwise) and sum_.operation == "add"):
            return None
        def_use = self.def_use
        for accumulator, term in (sum_.operands, sum_.operands[::-1]):
            dot = def_use.dots.get(term)
            is_alone = def_use.use_counts[term] == 1 and any(isinstance(x, ir.Let) and x.result is term for x in before)
            if dot and is_alone and def_use.is_zero(dot.accumulator) and accumulator.axes == term.axes:
                return replace(dot, accumulator=accumulator)
        return None
