"""What a kernel does to global memory: guarded stores, within nests of loops."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.terms import Buffer, Term

# A counter and its extent.
Range = tuple[Term, Term]


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    # One offset in elements at first, and then one index for each axis.
    indices: tuple[Term, ...]
    value: Term
    guard: Term
    # Loads of a later version see it.
    version: int
    token: int
    is_atomic: bool = False


@dataclass(frozen=True)
class Carry:
    variable: Term
    initial: Term
    updated: Term


@dataclass(frozen=True)
class Nest:
    """With carries it has one range, which runs in order."""

    ranges: tuple[Range, ...]
    body: tuple["Store | Nest", ...]
    carries: tuple[Carry, ...] = ()
    token: int = 0

    @property
    def counters(self) -> list[Term]:
        return [variable for variable, _ in self.ranges]

    def inside(self, facts: Facts) -> Facts:
        for variable, extent in self.ranges:
            facts = facts.within(variable, extent)
        return facts


Effect = Store | Nest


def mapped(effect: Effect, change: Callable[[Term], Term]) -> Effect:
    if isinstance(effect, Nest):
        return mapped_nest(effect, change)
    positions = tuple(map(change, effect.indices))
    return replace(effect, indices=positions, value=change(effect.value), guard=change(effect.guard))


def mapped_nest(nest: Nest, change: Callable[[Term], Term]) -> Nest:
    return Nest(
        tuple((variable, change(extent)) for variable, extent in nest.ranges),
        tuple(mapped(effect, change) for effect in nest.body),
        tuple(Carry(carry.variable, change(carry.initial), change(carry.updated)) for carry in nest.carries),
        nest.token,
    )


def in_context(nest: Nest, facts: Facts, change: Callable[[Facts, Term], Term]) -> Nest:
    """Like `mapped_nest`, where `change` is also told what holds at each term."""
    carries_start, ranges = facts, []
    for variable, extent in nest.ranges:
        ranges.append((variable, change(facts, extent)))
        facts = facts.within(*ranges[-1])
    body: list[Effect] = []
    for effect in nest.body:
        if isinstance(effect, Nest):
            body.append(in_context(effect, facts, change))
            continue
        guard = change(facts, effect.guard)
        guarded = facts.given(guard)
        positions = tuple(change(guarded, index) for index in effect.indices)
        body.append(replace(effect, indices=positions, value=change(guarded, effect.value), guard=guard))
    carries = (
        Carry(each.variable, change(carries_start, each.initial), change(facts, each.updated)) for each in nest.carries
    )
    return Nest(tuple(ranges), tuple(body), tuple(carries), nest.token)


def terms_of(effects: Iterable[Effect]) -> Iterator[Term]:
    for effect in effects:
        if isinstance(effect, Store):
            yield from (effect.guard, *effect.indices, effect.value)
        else:
            yield from (extent for _, extent in effect.ranges)
            yield from (term for carry in effect.carries for term in (carry.initial, carry.updated))
            yield from terms_of(effect.body)


def free_in(effects: Iterable[Effect]) -> frozenset[Term]:
    return frozenset[Term]().union(*(term.free for term in terms_of(effects)))


def stores_of(effects: Iterable[Effect]) -> Iterator[Store]:
    for effect in effects:
        if isinstance(effect, Store):
            yield effect
        else:
            yield from stores_of(effect.body)
