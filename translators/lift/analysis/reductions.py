"""Makes one reduction of a reduction of reductions, such as a block's sum of each thread's strided sum."""

from collections.abc import Callable

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.operations import apply, identity, joined, negate, where
from portkit.translators.lift.algebra.terms import FALSE, ZERO, Term, subterms
from portkit.translators.lift.analysis.counters import Roles, bound, merge


def tidying(roles: Roles, facts: Facts, requirements: dict[Term, None]) -> Callable[[Term], Term]:
    """`requirements` gets what is taken for granted of the parameters."""

    def spread(kind: str, body: Term, ranges: list[Range]) -> Term:
        neutral, parts = identity(kind, body.dtype), joined(body)
        if kind != "add" and body.free.isdisjoint(dict(ranges)) and all(indices.span(n)[0] > 0 for _, n in ranges):
            return body
        if parts and parts[0] == kind and any(_is_reduction(part, kind) for part in parts[1:]):
            return apply(kind, spread(kind, parts[1], ranges), spread(kind, parts[2], ranges))
        if body.op == "where" and body.args[2] is neutral and _is_reduction(inner := body.args[1], kind):
            return spread(kind, where(body.args[0], inner.args[0], neutral), ranges + operations.ranges_of(inner))
        if _is_reduction(body, kind):
            return spread(kind, body.args[0], ranges + operations.ranges_of(body))
        while merged := merge(ranges, [body], roles):
            ranges, body = merged[0], merged[1](body)
        ranges = [(variable, tightened(variable, extent, body, neutral)) for variable, extent in ranges]
        return operations.reduce(kind, body, ranges)

    def tightened(variable: Term, extent: Term, body: Term, neutral: Term) -> Term:
        """Without the turns at the end that contribute nothing."""
        for test in subterms([body], "ge0"):
            for inside in (test, negate(test)):
                limit = bound(inside.args[0], variable)
                if (
                    limit
                    and limit.is_uniform
                    and facts.at_most(limit, extent)
                    and _assuming(negate(inside), body) is neutral
                ):
                    return limit
        return whole_tiles(extent, requirements)

    def rule(term: Term) -> Term:
        return spread(term.data.kind, term.args[0], operations.ranges_of(term)) if term.op == "reduce" else term

    return operations.rewrite(rule, lambda term: "reduce" not in term.ops)


def whole_tiles(extent: Term, requirements: dict[Term, None]) -> Term:
    """A loop over tiles that guards none of them counts on the size being a multiple of theirs."""
    for count in (atom for atom in extent.args if atom.op in ("steps", "floordiv") and extent.op == "poly"):
        size, tile = count.args
        size = size if count.op == "steps" else indices.sub(size, indices.add(tile, -1))
        if extent is indices.mul(count, tile) and size.is_uniform and indices.expand(size).get((), 0) == 0:
            if (rest := indices.mod(size, tile)) is not ZERO:
                requirements[operations.is_zero(rest)] = None
            return size
    return extent


def _is_reduction(term: Term, kind: str) -> bool:
    return term.op == "reduce" and term.data.kind == kind


def _assuming(condition: Term, term: Term) -> Term:
    known = {condition: negate(FALSE), negate(condition): FALSE}
    return operations.rewrite(lambda part: known.get(part, part), lambda part: "ge0" not in part.ops)(term)
