"""Removes the values that come from other threads.

For each thread it counts whose contributions have reached it. If those make a regular group, each counted once, the
value is a reduction, whatever tree or butterfly computed it. Any other value is computed again by the thread itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from portkit.ir.operations import Array
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Carry, Effect, Store
from portkit.translators.lift.algebra.logic import all_of, conjuncts, negate
from portkit.translators.lift.algebra.operations import joined, named_as, rebuild, substitute, with_comparison_inside
from portkit.translators.lift.algebra.terms import TRUE, Term, const, subterms
from portkit.translators.lift.analysis.selections import as_minimum
from portkit.translators.lift.execution.carries import NO_NANS
from portkit.translators.lift.execution.shared import Unanimity
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.refusal import Refusal

# Through how many threads a value that is not a reduction is followed back.
_MOST_HOPS = 3
_LONGEST_SERIAL_SUM = 1024


@dataclass(frozen=True)
class _Tally:
    # For each term, whether the thread of each row has the contribution of the thread of each bit.
    sources: dict[Term, Array]
    # The threads whose value is not a plain combination of those.
    spoiled: Array


class Exchanges:
    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._resolved: dict[tuple[Term, bytes, Term], Term] = {}
        self._tallies: dict[tuple[Term, str], _Tally] = {}
        self._totals: dict[tuple[object, ...], Term] = {}
        self._hops = 0
        self.assumptions: dict[str, None] = {}
        # The counters that run over threads.
        self.lanes: set[Term] = set()

    def in_effect(self, effect: Effect) -> Effect:
        everyone = self._geometry.passing(TRUE)
        if isinstance(effect, Store):
            active = self._geometry.passing(effect.guard)
            try:
                value, index = (self._resolve(term, active, effect.guard) for term in (effect.value, *effect.indices))
                guard = all_of(*(self._resolve(part, active) for part in conjuncts(effect.guard)))
            except Refusal as refusal:
                cause = next(subterms([effect.value], "undefined"), None)
                raise (cause.data if cause else refusal).at(effect.token) from None
            return replace(effect, guard=guard, value=value, indices=(index,))
        return replace(
            effect,
            ranges=tuple((variable, self._resolve(extent, everyone)) for variable, extent in effect.ranges),
            body=tuple(map(self.in_effect, effect.body)),
            carries=tuple(
                Carry(each.variable, self._resolve(each.initial, everyone), self._resolve(each.updated, everyone))
                for each in effect.carries
            ),
        )

    def check(self, unanimity: Unanimity) -> None:
        geometry, write = self._geometry, unanimity.write
        assert write.value is not None
        value = self._resolve(write.value, geometry.passing(write.guard), write.guard)
        if not geometry.is_alike(value, unanimity.leader, write.guard):
            message = f"several threads write one element of `{write.space.name}`, and their values may differ"
            raise Refusal("race", message, token=write.token)

    def _resolve(self, term: Term, active: Array, guard: Term = TRUE) -> Term:
        """`term` as it is in the `active` threads, where `guard` holds."""
        if term.ops.isdisjoint(("at", "undefined")):
            return term
        guard = guard if "undefined" in term.ops else TRUE
        key = term, active.tobytes(), guard
        if key not in self._resolved:
            found = self._reduction(term, np.ones_like(active)) or self._reduction(term, active)
            found = found or self._selection(term, active) or self._by_parts(term, active, guard)
            found.name = term.name if term.name and found.op not in ("param", "var", "const") else found.name
            self._resolved[key] = found
        return self._resolved[key]

    def _by_parts(self, term: Term, active: Array, guard: Term) -> Term:
        geometry = self._geometry
        if term.op == "at":
            thread = [self._resolve(index, active, guard) for index in term.args[1:]]
            cases, sources = geometry.cases(geometry.rank_of(thread), guard), np.ones_like(active)
            if cases is not None:
                sources = np.isin(np.arange(geometry.count), cases[1][active[cases[0]]])
            self._hops += 1
            if self._hops > _MOST_HOPS:
                message = "the threads combine their values here in a way that is not a sum, a maximum or a minimum"
                raise Refusal("exchange", message, "each thread's value must be counted exactly once")
            value = self._resolve(term.args[0], sources)
            self._hops -= 1
            return geometry.in_thread(value, thread)
        term = with_comparison_inside(term)
        if term.op != "where":
            return rebuild(term, [self._resolve(arg, active, guard) for arg in term.args])
        condition, branches = self._resolve(term.args[0], active, guard), []
        for test, branch in zip((condition, negate(condition)), term.args[1:], strict=True):
            reached: Array = active & geometry.passing(test)
            if (cases := geometry.cases(test, guard)) is not None:
                reached &= np.isin(np.arange(geometry.count), cases[0][cases[1]])
            if reached.any():
                branches.append(
                    self._resolve(branch, reached, all_of(guard, test) if geometry.table(test) is None else guard)
                )
        return (
            rebuild(term, [condition, *branches]) if len(branches) == 2 else next(iter(branches), const(0, term.dtype))
        )

    def _selection(self, term: Term, active: Array) -> Term | None:
        if found := as_minimum(term):
            value, best, lowest = found
            extreme, index = self._reduction(value, active), self._reduction(lowest, active)
            return extreme and index and substitute(index, {best: extreme})
        return None

    def _reduction(self, term: Term, active: Array) -> Term | None:
        kind = _kind_of(term)
        if kind is None or "at" not in term.ops or not active.any():
            return None
        tally, ranks = self._tally(term, kind), np.flatnonzero(active)
        used = ((leaf, sources[active]) for leaf, sources in tally.sources.items() if sources[active].any())
        rows = {leaf: np.unpackbits(sources, 1, self._geometry.count).view(bool) for leaf, sources in used}
        if tally.spoiled[active].any() or term in rows or all(each[0].sum() < 2 for each in rows.values()):
            return None
        groups = {leaf: group for leaf, sources in rows.items() if (group := self._group(sources, ranks))}
        if len(groups) < len(rows):
            return None
        hops, self._hops, total = self._hops, 0, None
        for leaf, group in groups.items():
            part = self._over(kind, self._resolve(leaf, np.asarray(rows[leaf].any(0))), *group)
            total = operations.apply(kind, total, part) if total else part
        self._hops = hops
        if kind[0] == "f" and kind not in term.ops:
            self.assumptions[NO_NANS] = None
        return total

    def _over(self, kind: str, leaf: Term, first: Term, count: int, stride: int) -> Term:
        key = kind, leaf, first, count, stride
        if key not in self._totals:
            lane = indices.counter(const(count), "lane")
            self.lanes.add(lane)
            body = self._geometry.in_thread(
                leaf, self._geometry.thread_at(indices.add(first, indices.mul(lane, stride)))
            )
            self._totals[key] = named_as(operations.reduce(kind, body, [(lane, const(count))] * (count > 1)), leaf)
        return self._totals[key]

    def _group(self, sources: Array, ranks: Array) -> tuple[Term, int, int] | None:
        """The first rank, the count and the stride of each thread's sources, if one formula gives them for all."""
        counts = sources.sum(1)
        if counts.min() != counts.max():
            return None
        columns = np.nonzero(sources)[1].reshape(len(ranks), -1)
        strides = np.unique(np.diff(columns))
        if len(strides) > 1:
            return None
        count, stride, rank = int(counts[0]), int(strides[0]) if len(strides) else 0, self._geometry.rank
        sizes = dict.fromkeys([count * stride, self._geometry.shape[0], *(1 << bits for bits in range(1, 10))])
        forms = [indices.mul(indices.floordiv(rank, const(size)), size) for size in sizes if size]
        for form in (const(0), *forms, indices.mod(rank, const(stride or 1)), rank):
            table = self._geometry.table(form)
            if table is not None and len(offsets := np.unique(columns[:, 0] - table[ranks])) == 1:
                return indices.add(form, int(offsets[0])), count, stride
        return None

    def _tally(self, term: Term, kind: str) -> _Tally:
        if (term, kind) not in self._tallies:
            self._tallies[term, kind] = self._count(term, kind)
        return self._tallies[term, kind]

    def _count(self, term: Term, kind: str) -> _Tally:
        geometry, size = self._geometry, self._geometry.count
        nobody, own = np.uint8(0), term
        term = with_comparison_inside(term)
        if term.op == "undefined" or term is operations.identity(kind, term.dtype):
            return _Tally({}, np.full(size, term.op == "undefined"))
        if "at" in term.ops and (parts := _combined(term, kind)):
            total = self._tally(parts[0], kind)
            # The summands of a long loop are not worth keeping.
            for other in ((self._count if len(parts) > 2 else self._tally)(part, kind) for part in parts[1:]):
                sources, spoiled = dict(total.sources), total.spoiled | other.spoiled
                for leaf, matrix in other.sources.items():
                    spoiled = spoiled | (sources.get(leaf, nobody) & matrix).any(1) if kind == "add" else spoiled
                    sources[leaf] = sources.get(leaf, nobody) | matrix
                total = _Tally(sources, spoiled)
            return total
        is_plain = term.ops.isdisjoint(("at", "undefined"))
        if term.op == "where" and not is_plain and (holds := geometry.table(term.args[0])) is not None:
            first, second = (self._tally(branch, kind) for branch in term.args[1:])
            sources = {
                leaf: np.where(holds[:, None], first.sources.get(leaf, nobody), second.sources.get(leaf, nobody))
                for leaf in first.sources | second.sources
            }
            return _Tally(sources, np.where(holds, first.spoiled, second.spoiled))
        if term.op == "at" and (ranks := geometry.table(geometry.rank_of(term.args[1:]))) is not None:
            inner, rows = self._tally(term.args[0], kind), ranks % size
            return _Tally(
                {leaf: each[rows] for leaf, each in inner.sources.items()}, inner.spoiled[rows] | (rows != ranks)
            )
        return _Tally({own: np.packbits(np.eye(size, dtype=bool), 1)}, np.zeros(size, bool))


def _combined(term: Term, kind: str) -> Sequence[Term]:
    """Its operands, if it is such a combination or a loop that makes one of other threads' values."""
    if parts := joined(term):
        return parts[1:] if parts[0] == kind else ()
    if term.op != "reduce" or term.data.kind != kind or len(term.args) > 2 or not term.args[1].is_const:
        return ()
    counter, count = term.data.symbols[0], term.args[1].data
    picks_thread = any(counter in index.free for each in subterms([term], "at") for index in each.args[1:])
    if not picks_thread or term.args[0].op not in ("at", "where") or count > _LONGEST_SERIAL_SUM:
        return ()
    return [substitute(term.args[0], {counter: const(at)}) for at in range(count)]


def _kind_of(term: Term) -> str | None:
    """Of the first combination under the selections and exchanges at its top."""
    pending, seen = [term], set()
    while pending:
        term = with_comparison_inside(pending.pop())
        if "at" in term.ops and term not in seen:
            seen.add(term)
            if parts := joined(term):
                return parts[0]
            if term.op == "reduce":
                return str(term.data.kind)
            pending += term.args[:1] if term.op == "at" else term.args[:0:-1] if term.op == "where" else ()
    return None
