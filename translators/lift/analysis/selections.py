"""An index that travels with the largest or smallest value: it is the lowest index among those that have that value."""

from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.logic import all_of
from portkit.translators.lift.algebra.operations import (
    apply,
    as_index,
    compare,
    identity,
    joined,
    preference,
    rebuild,
    reduce,
    substitute,
    where,
    with_comparison_inside,
)
from portkit.translators.lift.algebra.terms import TRUE, Term, symbol
from portkit.translators.lift.refusal import Refusal


class _Unpaired(Exception):
    pass


def as_minimum(index: Term) -> tuple[Term, Term, Term] | None:
    """The value that it goes with, a symbol for that, and the index as a minimum in terms of the symbol."""
    found = preference(index.args[0]) if index.op == "where" and index.dtype.is_integer else None
    if found is None or "at" not in index.args[0].ops or joined(index):
        return None
    for keys in ((found.greater, found.lesser), (found.lesser, found.greater)):
        value, best = where(index.args[0], *keys), symbol("var", found.lesser.dtype)
        try:
            return value, best, _Pairing(value, best).lowest(index, value)
        except _Unpaired:
            continue
    return None


class _Pairing:
    def __init__(self, value: Term, best: Term) -> None:
        self._kind, self._best = (joined(value) or ("",))[0], best
        self._done: dict[tuple[Term, Term], Term] = {}

    def lowest(self, index: Term, value: Term) -> Term:
        if (index, value) not in self._done:
            self._done[index, value] = self._lowest(with_comparison_inside(index), with_comparison_inside(value))
        return self._done[index, value]

    def _lowest(self, index: Term, value: Term) -> Term:
        if index.op == "undefined":
            return index
        if "at" not in index.ops | value.ops:
            return self._of_loop(index, value) or self._if_best(value, index, TRUE)
        if index.op == value.op == "at" and index.args[1:] == value.args[1:]:
            return rebuild(index, [self.lowest(index.args[0], value.args[0]), *index.args[1:]])
        if index.op != "where" or value.op != "where" or index.args[0] is not value.args[0]:
            raise _Unpaired
        first, second = map(self.lowest, index.args[1:], value.args[1:])
        if not preference(index.args[0]):
            return where(index.args[0], first, second)
        if (joined(value) or ("",))[0] != self._kind:
            raise _Unpaired
        if not _breaks_ties(index):
            message = "of equal values, the index that this picks depends on the order of the threads"
            raise Refusal("exchange", message, "prefer the lower index: `v > best || (v == best && i < best_i)`")
        return apply("min", first, second)

    def _if_best(self, value: Term, index: Term, guard: Term) -> Term:
        return where(all_of(guard, compare("eq", value, self._best)), index, identity("min", index.dtype))

    def _of_loop(self, index: Term, value: Term) -> Term | None:
        """For a thread's own search, in which the first of the best stays."""
        fold = index.args[0] if index.op == "item" else None
        if fold is None or len(fold.args) != 5:
            return None
        (counter, *carried), own = fold.data.symbols, index.data
        start, first_index = fold.args[2 - own], fold.args[1 + own]
        picked, kept = fold.args[3 + own], fold.args[4 - own]
        if picked.op != "where" or picked.args[2] is not carried[own] or joined(kept) != (self._kind, *kept.args[1:]):
            return None
        test, position, candidate = *picked.args[:2], kept.args[1]
        is_plain = kept.args == (test, candidate, carried[1 - own]) and (position.free | candidate.free).isdisjoint(
            carried
        )
        slope = indices.linear(as_index(position), counter)
        is_first = test.op == "lt" and slope is not None and indices.span(slope[0])[0] > 0
        is_paired = value.op == "item" and value.args[0] is fold
        is_paired |= _is_same_search(value, self._kind, start, candidate, (counter, fold.args[0]))
        if not (is_plain and is_paired and (is_first or _breaks_ties(picked))):
            return None
        guard = compare("ne", start, self._best) if is_first else TRUE
        within = reduce("min", self._if_best(candidate, position, guard), [(counter, fold.args[0])])
        return apply("min", self._if_best(start, first_index, TRUE), within)


def _breaks_ties(index: Term) -> bool:
    found = preference(index.args[0])
    return found is not None and found.on_tie.op in ("lt", "le") and found.on_tie.args == index.args[1:]


def _is_same_search(value: Term, kind: str, start: Term, candidate: Term, counted: Range) -> bool:
    """Whether `value` is the best of `start` and all the candidates."""
    total = value.args[1] if value.op == kind and value.args[0] is start else value
    if total.op != "reduce" or total.data.kind != kind or (total is value) != (start is identity(kind, value.dtype)):
        return False
    return total.args == (substitute(candidate, {counted[0]: total.data.symbols[0]}), counted[1])
