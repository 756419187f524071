"""Makes one reduction of a reduction of reductions, such as a block's sum of each thread's strided sum."""

from collections.abc import Callable

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.facts import Facts, below
from portkit.translators.lift.algebra.logic import at_least_zero, is_zero, negate
from portkit.translators.lift.algebra.operations import apply, identity, joined, substitute, where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, ZERO, Term, const, subterms
from portkit.translators.lift.analysis.counters import Role, Roles, bound, cut_short, merge
from portkit.translators.lift.analysis.rolling import common_form


def tidying(roles: Roles, facts: Facts, requirements: dict[Term, None]) -> Callable[[Term], Term]:
    """`requirements` gets what is taken for granted of the parameters."""
    joiner = _Joiner(roles, facts, requirements)

    def rule(term: Term) -> Term:
        return joiner.spread(term.data.kind, term.args[0], operations.ranges_of(term)) if term.op == "reduce" else term

    return operations.rewrite(rule, lambda term: "reduce" not in term.ops)


class _Joiner:
    def __init__(self, roles: Roles, facts: Facts, requirements: dict[Term, None]) -> None:
        self._roles, self._facts, self._requirements = roles, facts, requirements

    def spread(self, kind: str, body: Term, ranges: list[Range]) -> Term:
        neutral, parts = identity(kind, body.dtype), joined(body)
        if kind != "add" and body.free.isdisjoint(dict(ranges)) and all(indices.span(n)[0] > 0 for _, n in ranges):
            return body
        if rolled := self._rolled(kind, body, ranges):
            return rolled
        if parts and parts[0] == kind and any(_is_reduction(part, kind) for part in parts[1:]):
            return apply(kind, self.spread(kind, parts[1], ranges), self.spread(kind, parts[2], ranges))
        guard, inner = _unguarded(body, neutral)
        if _is_reduction(inner, kind):
            return self.spread(kind, where(guard, inner.args[0], neutral), ranges + operations.ranges_of(inner))
        for at, (variable, extent) in enumerate(ranges):
            if (whole := cut_short(variable, extent)) and whole[0].is_const:
                body, ranges = where(whole[1], body, neutral), [*ranges[:at], (variable, whole[0]), *ranges[at + 1 :]]
        while merged := merge(ranges, [body], self._roles):
            ranges, body = merged[0], merged[1](body)
        for at, (variable, extent) in enumerate(ranges):
            # Threads that could not be joined with their loops all take as many iterations as the first.
            lanes = {lane: ZERO for lane, n in ranges[:at] if n.is_const and self._roles[lane].spans_threads}
            first = substitute(extent, lanes)
            if (
                extent.op == "steps"
                and first is not extent
                and self._facts.at_most(extent.args[0], first.args[0] if first.op == "steps" else ZERO)
            ):
                body, ranges = (
                    where(below(variable, extent), body, neutral),
                    [*ranges[:at], (variable, first), *ranges[at + 1 :]],
                )
        ranges = [(variable, self._tightened(variable, extent, body, neutral)) for variable, extent in ranges]
        return operations.reduce(kind, self._within(ranges).simplify(body), ranges)

    def _within(self, ranges: list[Range]) -> Facts:
        facts = self._facts
        for counted in ranges:
            facts = facts.within(*counted)
        return facts

    def _rolled(self, kind: str, body: Term, ranges: list[Range]) -> Term | None:
        """If the body combines several elements, and one loop can take them all."""
        neutral = identity(kind, body.dtype)
        guard, total = _unguarded(body, neutral)
        parts = _operands(kind, total)
        if len(parts) < 2 or not all("load" in part.ops for part in parts):
            return None
        parts.sort(key=lambda part: indices.expand(_offset(part)).get((), 0))
        first = parts[0]
        if all(_is_reduction(part, kind) and part.args[1:] == first.args[1:] for part in parts):
            renames = (dict(zip(part.data.symbols, first.data.symbols, strict=True)) for part in parts)
            parts = [substitute(part.args[0], rename) for part, rename in zip(parts, renames, strict=True)]
            ranges = ranges + operations.ranges_of(first)
        # The first part's test is the loop's own, and has been left out.
        test = _unguarded(parts[1], neutral)[0]
        if test.op == "ge0" and _unguarded(parts[0], neutral)[0] is TRUE:
            margin = indices.add(test.args[0], indices.sub(_offset(parts[1]), _offset(parts[0])))
            if self._within(ranges).given(guard).is_natural(margin):
                parts[0] = where(at_least_zero(margin), parts[0], neutral)
        iteration = indices.counter(const(len(parts)))
        if (part := common_form(parts, iteration)) is None:
            return None
        *outer, (variable, extent) = ranges
        outer.append((iteration, const(len(parts))))
        test = _unguarded(part, neutral)[0]
        limit = bound(test.args[0], variable) if test.op == "ge0" and not extent.is_uniform else None
        if limit and self._within(outer).given(test).simplify(below(variable, extent)) is TRUE:
            extent, part = limit, part.args[1]
        found = self.spread(kind, where(guard, part, neutral), [*outer, (variable, extent)])
        return None if any(iteration in each.data.symbols for each in subterms([found], "reduce")) else found

    def _tightened(self, variable: Term, extent: Term, body: Term, neutral: Term) -> Term:
        """Without the iterations at the end that contribute nothing."""
        is_guarded = False
        for inside in (each for test in subterms([body], "ge0") for each in (test, negate(test))):
            limit = bound(inside.args[0], variable)
            if limit and limit.is_uniform:
                is_guarded = True
                if _assuming(negate(inside), body) is neutral and (
                    self._facts.at_most(limit, extent)
                    or is_covered(limit, extent, self._roles[variable], self._requirements)
                ):
                    return limit
        return extent if is_guarded else whole_tiles(extent, self._requirements)


def is_covered(size: Term, extent: Term, role: Role, requirements: dict[Term, None]) -> bool:
    """Where each thread of a block has one element of a row, the row must be no longer than that."""
    if size.op != "param" or not size.data or not extent.is_const or not role.spans_threads:
        return False
    requirements[operations.compare("le", size, extent)] = None
    return True


def whole_tiles(extent: Term, requirements: dict[Term, None]) -> Term:
    """A loop over tiles that guards none of them counts on the size being a multiple of theirs."""
    for count in (atom for atom in extent.args if atom.op in ("steps", "floordiv") and extent.op == "poly"):
        size, tile = count.args
        size = size if count.op == "steps" else indices.sub(size, indices.add(tile, -1))
        if extent is indices.mul(count, tile) and size.is_uniform and indices.expand(size).get((), 0) == 0:
            if (rest := indices.mod(size, tile)) is not ZERO:
                requirements[is_zero(rest)] = None
            return size
    return extent


def _unguarded(term: Term, neutral: Term) -> tuple[Term, Term]:
    return (term.args[0], term.args[1]) if term.op == "where" and term.args[2] is neutral else (TRUE, term)


def _operands(kind: str, term: Term) -> list[Term]:
    if term.op == "where" and (parts := joined(term.args[1])) and parts[:2] == (kind, term.args[2]):
        return [*_operands(kind, parts[1]), where(term.args[0], parts[2], identity(kind, term.dtype))]
    parts = joined(term)
    return [*_operands(kind, parts[1]), *_operands(kind, parts[2])] if parts and parts[0] == kind else [term]


def _offset(term: Term) -> Term:
    return next(subterms([term], "load")).args[0]


def _is_reduction(term: Term, kind: str) -> bool:
    return term.op == "reduce" and term.data.kind == kind


def _assuming(condition: Term, term: Term) -> Term:
    known = {condition: TRUE, negate(condition): FALSE}
    return operations.rewrite(lambda part: known.get(part, part), lambda part: "ge0" not in part.ops)(term)
