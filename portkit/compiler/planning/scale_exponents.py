"""Moves the scalar that scales a narrow matmul into the exponential of a softmax, where it costs nothing.

Differences, maxima and selections commute with a positive factor. So all that lies between the scalar and `exp` can go
without it, and `exp(a - b)` becomes one multiply-add and an `exp2`. Any other factor is applied where it was.
A literal on the way, such as a starting maximum of -1e30, is divided by the factor.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.dtypes import boolean, f32
from portkit.ir.formulas import Formula, apply

_UNCHANGED_BY_SCALING = (0, math.inf, -math.inf)
_LEAST_FACTOR, _GREATEST_FACTOR = 2.0**-20, 2.0
# A multiply-add leaves the rounding error of `b * factor` in the exponent, where it must not overflow. Past this size
# the scores' own rounding decides between them, and a larger factor with exact products serves as well.
_LARGEST_EXPONENT, _EXACT_FACTOR = 2.0**26, 4.0
# A literal past the first could overflow, and is held to the second. It still lies beyond all that are not.
_LARGEST_EXACT_LITERAL, _LARGEST_STAND_IN = 2.0**100, 2.0**125


def scale_exponents(tiled: TiledProgram, options: Options) -> TiledProgram:
    def rule(grid: ir.Grid, tiling: Tiling) -> Replacement | None:
        deferred = _Finder(DefUse(grid)).find()
        return ([(rewrite_grid(grid, deferred.rule), tiling)], []) if deferred else None

    return tiled.rewritten(rule)


@dataclass(frozen=True)
class _Deferred:
    def_use: DefUse
    factor: Formula
    # The values that go without it.
    unscaled: set[ir.Value]
    # The scalars that they are made from, but for zeros and infinities.
    literals: Mapping[ir.Value, float]

    def rule(self, statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if isinstance(statement, ir.Let) and statement.result in self.unscaled:
            return self._leave_out(statement, writer)
        if self.unscaled.isdisjoint(ir.uses(statement)):
            return False
        if isinstance(statement, ir.Let) and (exponent := _exponent(statement.expression)):
            power = ir.Elementwise("exp2", (self._in_base_two(exponent, writer),))
            writer.statements.append(replace(statement, expression=power))
            return True
        used = [self._scaled(value, writer) if value in self.unscaled else value for value in ir.uses(statement)]
        if isinstance(statement, ir.Let):
            writer.statements.append(replace(statement, expression=ir.with_operands(statement.expression, used)))
        else:
            writer.statements.append(replace(statement, value=used[-1]))
        return True

    def _scaled(self, value: ir.Value, writer: Writer) -> ir.Value:
        """A literal comes back to the bit, since a spec may test for it."""
        scaled = writer.apply("mul", value, self._owed(writer, 1))
        for number in dict.fromkeys(self.literals.values()):
            is_literal = writer.apply("eq", value, self._stand_in(number, writer))
            scaled = writer.apply("where", is_literal, writer.host(number, f32), scaled)
        return scaled

    def _stand_in(self, number: float, writer: Writer) -> ir.Value:
        if abs(number) > _LARGEST_EXACT_LITERAL:
            return writer.host(math.copysign(_LARGEST_STAND_IN, number), f32)
        choices = (writer.host(formula, f32) for formula in (apply("/", number, self.factor), number))
        return writer.apply("where", self._can_wait(writer), *choices)

    def _operands(self, expression: ir.Expression, writer: Writer) -> list[ir.Value]:
        return [self._stand_in(self.literals[x], writer) if x in self.literals else x for x in ir.operands(expression)]

    def _can_wait(self, writer: Writer) -> ir.Value:
        bounds = apply("<", _LEAST_FACTOR, self.factor), apply("<", self.factor, _GREATEST_FACTOR)
        return writer.host(apply("and", *bounds), boolean)

    def _owed(self, writer: Writer, times: float) -> ir.Value:
        factors = (writer.host(formula, f32) for formula in (apply("*", self.factor, times), times))
        return writer.apply("where", self._can_wait(writer), *factors, name="owed_scale")

    def _leave_out(self, let: ir.Let, writer: Writer) -> bool:
        if not (isinstance(let.expression, ir.Elementwise) and let.expression.operation == "mul"):
            expression = ir.with_operands(let.expression, self._operands(let.expression, writer))
            writer.statements.append(replace(let, expression=expression))
            return True
        axes, (matmul,) = let.result.axes, (one for one in let.expression.operands if one in self.def_use.dots)
        # A mask that is the same throughout the tile is lowered to a branch.
        everywhere = writer.let(ir.Broadcast(self._can_wait(writer)), boolean, axes)
        choice = ir.Elementwise("where", (everywhere, matmul, writer.let(let.expression, f32, axes)))
        writer.statements.append(replace(let, expression=choice))
        return True

    def _in_base_two(self, exponent: ir.Value, writer: Writer) -> ir.Value:
        factor = self._owed(writer, math.log2(math.e))
        match self.def_use.definitions.get(exponent):
            case ir.Elementwise("sub", (tile, shared)) as difference if shared.axes != tile.axes:
                tile, shared = self._operands(difference, writer)
                size = writer.apply("abs", writer.apply("mul", shared, factor))
                is_moderate = writer.apply("lt", size, writer.host(_LARGEST_EXPONENT, f32))
                factor = writer.apply("where", is_moderate, factor, writer.host(_EXACT_FACTOR, f32), name="row_scale")
                return writer.apply("sub", writer.apply("mul", tile, factor), writer.apply("mul", shared, factor))
        return writer.apply("mul", exponent, factor)


def _exponent(expression: ir.Expression) -> ir.Value | None:
    is_exp = isinstance(expression, ir.Elementwise) and expression.operation == "exp"
    return ir.operands(expression)[0] if is_exp else None


class _Finder:
    def __init__(self, def_use: DefUse) -> None:
        self.def_use = def_use
        carries = (carry for loop in def_use.loops.values() for carry in loop.carries)
        self.carries = {value: carry for carry in carries for value in (carry.inside, carry.result)}

    def find(self) -> _Deferred | None:
        def_use, definitions = self.def_use, self.def_use.definitions
        exponents = filter(None, map(_exponent, definitions.values()))
        unscaled = {value for exponent in exponents if exponent.dtype == f32 for value in self._behind(exponent)}
        factors = {
            host.formula
            for value in unscaled
            if isinstance(product := definitions.get(value), ir.Elementwise) and product.operation == "mul"
            for host in map(definitions.get, product.operands)
            if isinstance(host, ir.Host)
        }
        if len(factors) != 1 or not all(self._can_read(statement, unscaled) for statement in def_use.statements):
            return None
        terms = (term for value in definitions if value in unscaled for term in self._terms(value) or ())
        literals = {term: number for term in terms if (number := self._literal(term)) is not None}
        held = {number for number in literals.values() if abs(number) > _LARGEST_EXACT_LITERAL}
        if held and (len(held) > 1 or not all(map(self._is_indifferent_to_size, unscaled))):
            return None
        return _Deferred(def_use, factors.pop(), unscaled, literals)

    def _literal(self, value: ir.Value) -> float | None:
        match self.def_use.definitions.get(value):
            case ir.Host(int(number) | float(number)) if math.isfinite(number) and number:
                return number
        return None

    def _is_indifferent_to_size(self, value: ir.Value) -> bool:
        """The size of a huge literal shows only in a difference, and not even there if that goes straight to `exp`."""
        definitions = self.def_use.definitions
        if not (isinstance(expression := definitions.get(value), ir.Elementwise) and expression.operation == "sub"):
            return True
        return self.def_use.use_counts[value] == 1 and value in map(_exponent, definitions.values())

    def _behind(self, exponent: ir.Value) -> set[ir.Value]:
        found, pending = set(), [exponent]
        while pending:
            if (value := pending.pop()) in found or self._is_unchanged(value) or self._literal(value):
                continue
            if (terms := self._terms(value)) is None:
                return set()
            found.add(value)
            pending += terms
        is_scaled = any(self._terms(value) == () for value in found)
        return found if is_scaled else set()

    def _terms(self, value: ir.Value) -> tuple[ir.Value, ...] | None:
        """What must go without the factor for `value` to, or None if it cannot."""
        if carry := self.carries.get(value):
            terms = carry.initial, carry.inside, carry.updated, carry.result
            return None if any(map(self._literal, terms)) else terms
        definitions = self.def_use.definitions
        match definitions.get(value):
            case ir.Elementwise("sub" | "maximum" | "minimum" | "where", operands):
                return operands[-2:]
            case ir.Rearrange(source) | ir.Broadcast(source) | ir.Reduce("max" | "min", source):
                return (source,)
            case ir.Elementwise("mul", operands):
                dots = [self.def_use.dots[operand] for operand in operands if operand in self.def_use.dots]
                is_scaled = any(isinstance(definitions.get(operand), ir.Host) for operand in operands)
                return () if is_scaled and dots and dots[0].left.dtype.bytes < f32.bytes else None
        return None

    def _is_unchanged(self, value: ir.Value) -> bool:
        match self.def_use.definitions.get(value):
            case ir.Host(formula):
                return formula in _UNCHANGED_BY_SCALING
            case ir.Rearrange(source) | ir.Broadcast(source):
                return self._is_unchanged(source)
        return False

    def _can_read(self, statement: ir.Statement, unscaled: set[ir.Value]) -> bool:
        """Anything else that reads such a value applies the factor first, which is cheap only for a vector."""
        match statement:
            case ir.Loop(carries=carries):
                return all(c.inside in unscaled or unscaled.isdisjoint((c.initial, c.updated)) for c in carries)
            case ir.Branch():
                return unscaled.isdisjoint(ir.uses(statement))
            case ir.Let(result, expression) if result in unscaled or _exponent(expression):
                return True
        return all(len(set(value.axes) - {ir.UNIT}) < 2 for value in unscaled.intersection(ir.uses(statement)))
