"""Whether a trial's arguments make two threads store to one element, so that either may win."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from portkit.ir.operations import Array
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.operations import substitute
from portkit.translators.lift.algebra.terms import INDEX, Term, const
from portkit.translators.lift.analysis.accesses import Access
from portkit.translators.lift.execution.threads import tabulate

_MOST_ITERATIONS = 1 << 20


@dataclass(frozen=True)
class _Reached:
    """A row for each time that a store is made."""

    places: Array
    counters: dict[Term, Array]

    def rows(self, counters: Sequence[Term]) -> Array:
        return np.column_stack([self.places, *(self.counters[each] for each in counters)])


def collide(accesses: Sequence[Access], values: Mapping[Term, float], ordered: Collection[Term]) -> bool:
    """For the accesses to one tensor. The loops of the `ordered` counters run in turn, so they may store again."""
    stores = {each: each.store.value for each in accesses if each.store and not each.store.is_atomic}
    reached = {access: known for access in stores if (known := _reached(access, values))}
    varying = [each for each in reached if stores[each].free - values.keys()]

    def places(group: Sequence[Access]) -> Array:
        """Each as often as there are programs that store to it."""
        counters = [each for each, _ in group[0].ranges if all(each in reached[other].counters for other in group)]
        rows = (reached[each].rows([counter for counter in counters if counter not in ordered]) for each in group)
        return _distinct(np.concatenate(list(rows)))[:, : len(group[0].indices)]

    found = [places([each]) for each in varying]
    # One program may store twice to an element, but then it reads it or writes its index alike.
    if found and all(each.store for each in accesses) and len({each.indices for each in varying}) == len(varying):
        found = [np.concatenate(found)]
    if len({stores[each] for each in reached}) > 1:
        found.append(places(list(reached)))
    return any(len(_distinct(each)) < len(each) for each in found)


def _distinct(rows: Array) -> Array:
    """NumPy's own `unique` is much slower on rows."""
    rows = rows[np.lexsort(rows.T)]
    return np.concatenate([rows[:1], rows[1:][(rows[1:] != rows[:-1]).any(1)]])


def _reached(access: Access, values: Mapping[Term, float]) -> _Reached | None:
    """None if the places depend on data, or are too many."""
    given = {each: value for each, value in values.items() if each.dtype == INDEX}
    bounded = {each: const(value) for each, value in given.items()}
    counts = []
    for counter, extent in access.ranges:
        counts.append(max(indices.span(substitute(extent, bounded))[1], 0))
        if not 0 < math.prod(counts) < _MOST_ITERATIONS:
            return None
        bounded[counter] = indices.counter(const(int(counts[-1])))
    iterations = (each.ravel() for each in np.indices([*map(int, counts)]))
    counters = dict(zip(dict(access.ranges), iterations, strict=True))
    kept, known = np.ones(int(math.prod(counts)), bool), {**given, **counters}
    for condition in access.facts.conditions:
        kept &= True if (holds := tabulate(condition, known)) is None else holds
    for counter, extent in access.ranges:
        kept &= True if (count := tabulate(extent, known)) is None else counters[counter] < count
    columns = [column for index in access.indices if (column := tabulate(index, known)) is not None]
    if len(columns) < len(access.indices):
        return None
    places = np.stack([np.broadcast_to(each, kept.shape) for each in columns], 1)
    return _Reached(places[kept], {counter: each[kept] for counter, each in counters.items()})
