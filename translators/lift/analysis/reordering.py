"""A loop that needs what a tensor held before an earlier loop updated it goes ahead of that loop."""

from dataclasses import replace

from portkit.translators.lift.algebra.effects import Effect, Nest, stores_of, terms_of
from portkit.translators.lift.algebra.terms import Term, subterms
from portkit.translators.lift.analysis.nests import all_ranges


def with_readers_first(nest: Nest) -> Nest:
    body: list[Effect] = []
    for effect in nest.body:
        place = len(body)
        if isinstance(effect, Nest):
            effect = with_readers_first(effect)
            for at in reversed(range(len(body))):
                if not _may_pass(effect, body[at]):
                    break
                place = at if _reads_what_was_there(effect, body[at]) else place
        body.insert(place, effect)
    return replace(nest, body=tuple(body))


def _loads(effect: Effect) -> list[Term]:
    return list(subterms(terms_of([effect]), "load"))


def _may_pass(later: Nest, earlier: Effect) -> bool:
    stores = list(stores_of([earlier]))
    used = {each.buffer for each in stores} | {each.data.buffer for each in _loads(earlier)}
    sees_a_store = any(
        load.data.buffer is store.buffer and load.data.version >= store.version
        for load in _loads(later)
        for store in stores
    )
    return not sees_a_store and all(each.buffer not in used for each in stores_of([later]))


def _reads_what_was_there(later: Nest, earlier: Effect) -> bool:
    """What does not vary with the loop's own counters is kept in a variable instead."""
    written, counters = {each.buffer for each in stores_of([earlier])}, dict(all_ranges(later))
    return any(load.data.buffer in written and not load.free.isdisjoint(counters) for load in _loads(later))
