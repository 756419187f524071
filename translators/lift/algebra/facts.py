"""Proves inequalities between whole numbers, and simplifies terms by what is known where they stand."""

from collections.abc import Collection, Iterator
from functools import cached_property

from portkit.ir.dtypes import boolean, u32
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.indices import Monomial, Polynomial, add, expand, mul, sub
from portkit.translators.lift.algebra.logic import all_of, at_least_zero, conjuncts, negate
from portkit.translators.lift.algebra.operations import rebuild
from portkit.translators.lift.algebra.terms import FALSE, INDEX, ONE, TRUE, ZERO, Term, const, in_order

_DEPTH, _STEPS = 6, 120


class Facts:
    """`sizes` are the parameters that are taken not to be negative."""

    def __init__(self, sizes: Collection[Term] = (), conditions: tuple[Term, ...] = ()) -> None:
        self.sizes, self.conditions = sizes, conditions
        self._children: dict[Term, Facts] = {}
        self._proved: dict[Term, bool] = {}
        self._simplified: dict[Term, Term] = {}
        self._steps = 0

    def given(self, condition: Term) -> "Facts":
        if condition not in self._children:
            fresh = tuple(part for part in conjuncts(condition) if part not in self.conditions)
            self._children[condition] = Facts(self.sizes, self.conditions + fresh) if fresh else self
        return self._children[condition]

    def within(self, variable: Term, extent: Term) -> "Facts":
        return self.given(below(variable, extent))

    @cached_property
    def inequalities(self) -> list[Term]:
        """What is known not to be negative."""
        found = [condition.args[0] for condition in self.conditions if condition.op in ("ge0", "eq0")]
        found += [mul(condition.args[0], -1) for condition in self.conditions if condition.op == "eq0"]
        unequal = [each.args[0].args[0] for each in self.conditions if each.op == "not" and each.args[0].op == "eq0"]
        for margin in (each for term in unequal for each in (term, mul(term, -1))):
            found += [add(margin, -1)] if margin in found or indices.span(margin)[0] >= 0 else []
        return found

    def at_most(self, left: Term, right: Term) -> bool:
        return self.is_natural(sub(right, left))

    def is_inside(self, term: Term, size: Term) -> bool:
        return self.is_natural(term) and self.is_natural(sub(add(size, -1), term))

    def is_natural(self, term: Term) -> bool:
        """Whether it can be shown not to be negative."""
        if term not in self._proved:
            self._proved[term] = False
            outer, self._steps = self._steps, _STEPS
            self._proved[term] = self._prove(term, _DEPTH, frozenset()) or self._prove_by_cases(term)
            self._steps = outer
        return self._proved[term]

    def _is_plainly_natural(self, atom: Term) -> bool:
        if indices.span(atom)[0] >= 0 or atom in self.sizes:
            return True
        return atom.op in ("floordiv", "mod") and all(map(self.is_natural, atom.args[atom.op == "mod" :]))

    def _prove(self, term: Term, depth: int, used: frozenset[tuple[Term, Monomial]]) -> bool:
        """Takes multiples of known inequalities away until no summand can be negative."""
        if indices.span(term)[0] >= 0:
            return True
        polynomial = expand(term)
        doubtful = [
            atoms
            for atoms, count in polynomial.items()
            if atoms and (count < 0 or not all(map(self._is_plainly_natural, atoms)))
        ]
        if not doubtful and polynomial.get((), 0) >= 0:
            return True
        self._steps -= 1
        if depth == 0 or self._steps < 0:
            return False
        doubtful.sort(key=lambda atoms: (any("var" in atom.ops for atom in atoms), atoms[-1].serial))
        for target in doubtful[-1:] or filter(None, polynomial):
            for fact, rest in self._eliminations(polynomial, target):
                if (fact, target) not in used and self._prove(rest, depth - 1, used | {(fact, target)}):
                    return True
        return False

    def _eliminations(self, polynomial: Polynomial, target: Monomial) -> Iterator[tuple[Term, Term]]:
        wanted = polynomial[target]
        quotients = (atoms[0] for atoms in polynomial if len(atoms) == 1 and atoms[0].op in ("floordiv", "steps"))
        defined = dict.fromkeys([*target, *quotients])
        for fact in [*reversed(self.inequalities), *(fact for atom in defined for fact in self.definition(atom))]:
            for atoms, count in expand(fact).items():
                factor = indices.without(target, atoms) if atoms and count * wanted > 0 else None
                if factor is not None and all(map(self._is_plainly_natural, factor)):
                    scaled = add(mul(indices.collect(polynomial), abs(count)), abs(count) - 1)
                    yield fact, sub(scaled, mul(fact, abs(wanted), *factor))

    def definition(self, atom: Term) -> Iterator[Term]:
        """What is not negative, by the meaning of `atom`."""
        low, high = indices.span(atom)
        if atom.op in ("min", "max"):
            yield from (mul(sub(arg, atom), 1 if atom.op == "min" else -1) for arg in atom.args)
        elif atom.op in ("floordiv", "mod") and self.is_natural(atom.args[1]):
            dividend, divisor = atom.args
            remainder = atom if atom.op == "mod" else sub(dividend, mul(atom, divisor))
            yield from (remainder, sub(add(divisor, -1), remainder))
            if self.is_natural(dividend):
                yield sub(dividend, atom)
        elif atom.op == "steps":
            excess = sub(mul(atom, atom.args[1]), atom.args[0])
            yield from (excess, sub(add(atom.args[1], -1), excess))
        if high < float("inf"):
            yield sub(int(high), atom)
        if low > -float("inf") and low != 0:
            yield sub(atom, int(low))

    def _prove_by_cases(self, term: Term) -> bool:
        polynomial = expand(term)
        for atom in in_order({atom for atoms in polynomial for atom in atoms}):
            if atom.op in ("min", "max", "where"):
                first, second = atom.args[-2:]
                test = atom.args[0] if atom.op == "where" else operations.compare("le", first, second)
                test = negate(test) if atom.op == "max" else test
                cases = (
                    (
                        holds,
                        add(*(mul(n, *(branch if a is atom else a for a in atoms)) for atoms, n in polynomial.items())),
                    )
                    for holds, branch in ((test, first), (negate(test), second))
                )
                return all(self.given(holds).is_natural(case) for holds, case in cases)
        return False

    def around(self, term: Term) -> list["Facts"]:
        """What is known wherever each operand matters."""
        if term.op == "where":
            return [self, self.given(term.args[0]), self.given(negate(term.args[0]))]
        found = [self]
        if term.op in ("all", "any"):
            for arg in term.args[:-1]:
                found.append(found[-1].given(arg if term.op == "all" else negate(arg)))
            return found
        if term.op == "reduce":
            for variable, extent in operations.ranges_of(term):
                found.append(found[-1].within(variable, extent))
            return [found[-1], *found[:-1]]
        if term.op == "fold":
            counter, *carried = term.data.symbols
            return [self] * (1 + len(carried)) + [self.within(counter, term.args[0])] * len(carried)
        return found * len(term.args)

    def simplify(self, term: Term) -> Term:
        if not term.args:
            return self._decide(term)
        if term not in self._simplified:
            args = [facts.simplify(arg) for facts, arg in zip(self.around(term), term.args, strict=True)]
            result = self._decide(term)
            result = result if result.is_const else self._improve(rebuild(term, args))
            self._simplified[term] = operations.named_as(result, term)
        return self._simplified[term]

    def _decide(self, term: Term) -> Term:
        if term.dtype == boolean and (term in self.conditions or negate(term) in self.conditions):
            return const(term in self.conditions, boolean)
        return term

    def _improve(self, term: Term) -> Term:
        if term.op == "ge0" and (bounds := _as_two_bounds(term) or _as_two_bounds(negate(term))):
            return self.simplify(bounds if _as_two_bounds(term) else negate(bounds))
        if term.op in ("ge0", "eq0"):
            value = term.args[0]
            if self.is_natural(sub(-1, value)) or (term.op == "eq0" and self.is_natural(add(value, -1))):
                return FALSE
            if self.is_natural(value) and (term.op == "ge0" or self.is_natural(mul(value, -1))):
                return TRUE
        if term.dtype != INDEX:
            return self._decide(term)
        if term.op == "wrap":
            value = term.args[0]
            is_position = indices.is_modest(value) and "load" not in value.ops
            is_position &= all(part in self.sizes or not part.data for part in value.free)
            fits = term.data.bytes == 8 or (is_position and term.data.bytes == 4)
            fits = fits or self.at_most(value, const(term.data.limits[1]))
            return value if fits and self.is_natural(value) else term
        if term.op in ("min", "max"):
            for small, large in (term.args, term.args[::-1]):
                if self.at_most(small, large):
                    return small if term.op == "min" else large
        if term.op in ("tdiv", "tmod") and all(map(self.is_natural, term.args)):
            return self._divide("floordiv" if term.op == "tdiv" else "mod", *term.args)
        if term.op in ("floordiv", "mod") and self.is_natural(term.args[1]):
            return self._divide(term.op, *term.args)
        return _recombined(term) if term.op == "poly" else term

    def _divide(self, op: str, dividend: Term, divisor: Term) -> Term:
        quotient, rest = indices.divide(dividend, divisor)
        # A size keeps one form wherever it stands.
        if not self.is_natural(rest) or (dividend.is_uniform and rest is not ZERO):
            quotient, rest = ZERO, dividend
        if self.is_inside(rest, divisor):
            return quotient if op == "floordiv" else rest
        # (a * f + b) // (f * g) is a // g, if b is below f.
        for factor in _coefficients(rest):
            (left, inexact), (upper, lower) = indices.divide(divisor, factor), indices.divide(rest, factor)
            if inexact is ZERO and factor is not ONE and self.is_inside(lower, factor):
                inner = self._divide(op, upper, left)
                return add(quotient, inner) if op == "floordiv" else add(mul(inner, factor), lower)
        return add(quotient, indices.floordiv(rest, divisor)) if op == "floordiv" else indices.mod(rest, divisor)


def below(variable: Term, extent: Term) -> Term:
    distance, step = extent.args if extent.op == "steps" else (extent, ONE)
    return at_least_zero(sub(add(distance, -1), mul(variable, step)))


def _as_two_bounds(test: Term) -> Term | None:
    """`(unsigned)i < n` says that i is neither negative nor too large."""
    for atoms, count in expand(test.args[0]).items() if "wrap" in test.ops else ():
        if count == -1 and len(atoms) == 1 and atoms[0].op == "wrap" and not atoms[0].is_uniform:
            value, dtype, last = atoms[0].args[0], atoms[0].data, add(test.args[0], atoms[0])
            is_position = (
                dtype.kind == "uint" and dtype.bytes >= 4 and indices.is_modest(value) and "load" not in value.ops
            )
            is_size = last.is_uniform and "wrap" not in last.ops and expand(last).get((), 0) < 1 << 31
            if is_position and is_size and all(part.data != u32 for part in last.free | value.free):
                return all_of(at_least_zero(value), at_least_zero(sub(last, value)))
    return None


def _coefficients(term: Term) -> Iterator[Term]:
    for atoms, count in expand(term).items():
        if count > 0 and any("var" in atom.ops for atom in atoms):
            yield mul(count, *(atom for atom in atoms if "var" not in atom.ops))


def _recombined(term: Term) -> Term:
    """d * (a // d) + a % d is a."""
    for remainder in (atom for atom in term.args if atom.op == "mod"):
        dividend, divisor = remainder.args
        quotient = indices.floordiv(dividend, divisor)
        factor = indices.divide(term, remainder)[0]
        result = add(term, mul(factor, sub(dividend, add(remainder, mul(quotient, divisor)))))
        if quotient in term.args and quotient not in result.args:
            return result
    return term
