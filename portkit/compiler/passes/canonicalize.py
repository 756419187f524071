"""Gives one form to what can be written in several ways, so that no later pass depends on a spec's spelling."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import f32


def canonicalize(program: ir.Program, options: Options) -> ir.Program:
    return replace(program, grids=tuple(map(_canonical, program.grids)))


def _canonical(grid: ir.Grid) -> ir.Grid:
    grid = replace(grid, body=_Deduplicator(DefUse(grid).written).body(grid.body))
    rules = _Rules(DefUse(grid))
    grid = rewrite_grid(grid, rules.apply, rules.hoist_operands)
    return replace(grid, body=without_dead_values(grid.body))


class _Deduplicator(Copier):
    """Common subexpression elimination, within each body."""

    def __init__(self, written: Collection[ir.Tensor]) -> None:
        super().__init__()
        self.written, self.known = written, dict[object, ir.Value]()

    def write(self, body: Iterable[ir.Statement]) -> None:
        outer, self.known = self.known, {}
        super().write(body)
        self.known = outer

    def let(self, let: ir.Let) -> None:
        value, expression = let.result, self.expression(let.expression)
        # 0.0 and -0.0 are equal, and are not the same.
        key = repr(expression) if isinstance(expression, ir.Host) else expression, value.dtype, value.axes
        # Each variable that starts from a constant needs its own registers anyway.
        is_unique = isinstance(expression, ir.Broadcast) or (
            isinstance(expression, ir.Load) and expression.tensor in self.written
        )
        if key in self.known and not is_unique:
            self.values[value] = self.known[key]
        else:
            super().let(let)
            self.known[key] = self(value)


class _Rules:
    def __init__(self, def_use: DefUse) -> None:
        self.def_use = def_use
        powers = (x for x in def_use.definitions.values() if isinstance(x, ir.Elementwise) and x.operation == "exp")
        self.in_exponents = def_use.sources(*(power.operands[0] for power in powers))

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
        scores, factor = self.def_use.unscaled(value)
        if factor == 1 or not (dot := self.def_use.dots.get(scores)) or dot.left.dtype.bytes >= f32.bytes:
            return None
        return ir.Elementwise("mul", (scores, writer.host(factor, f32)))

    def accumulating(self, let: ir.Let, before: Collection[ir.Statement]) -> ir.Expression | None:
        """`acc + dot(a, b)` becomes `dot(a, b, acc)`, which the tensor cores add up themselves."""
        if not (isinstance(sum_ := let.expression, ir.Elementwise) and sum_.operation == "add"):
            return None
        def_use = self.def_use
        for accumulator, term in (sum_.operands, sum_.operands[::-1]):
            dot, is_alone = def_use.dots.get(term), def_use.use_counts[term] == 1 and accumulator.axes == term.axes
            if dot and is_alone and def_use.is_zero(dot.accumulator) and ir.Let(term, dot) in before:
                return replace(dot, accumulator=accumulator)
        return None

    def hoist_operands(self, loop: ir.Loop, writer: Writer) -> None:
        """An operand of `dot` that is the same in every iteration is loaded before the loop."""
        def_use, lets = self.def_use, [let for let in loop.body if isinstance(let, ir.Let)]
        varying = {loop.index, *(value for one in (loop, *loop.body) for value in ir.variables(one))}
        for let in lets:
            match let.expression:
                case ir.TileEdge(axis) if axis == loop.index:
                    varying.add(let.result)
                case ir.Load(tensor) if tensor in def_use.written:
                    varying.add(let.result)
                case _ if not varying.isdisjoint((*let.result.axes, *ir.uses(let))):
                    varying.add(let.result)
        operands = (side for let in lets if isinstance(dot := let.expression, ir.Dot) for side in (dot.left, dot.right))
        needed = {side for side in operands if side not in varying}
        for let in reversed(lets):
            needed.update(ir.uses(let) if let.result in needed else ())
        writer.statements += [let for let in lets if let.result in needed]
        kept = (one for one in loop.body if not (isinstance(one, ir.Let) and one.result in needed))
        writer.statements.append(replace(loop, body=tuple(kept)))
