"""Every load and store, with what is known where it is made."""

from collections.abc import Iterator
from dataclasses import dataclass

from portkit.translators.lift.algebra.effects import Nest, Range, Store
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.indices import Monomial, add, collect, expand
from portkit.translators.lift.algebra.terms import Buffer, Term


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    indices: tuple[Term, ...]
    facts: Facts
    # Of the nests around it.
    ranges: tuple[Range, ...]
    version: int
    token: int
    store: Store | None = None


def accesses(nest: Nest, facts: Facts, outer: tuple[Range, ...] = ()) -> Iterator[Access]:
    inside, ranges = nest.inside(facts), outer + nest.ranges
    seen: set[tuple[Term, Facts]] = set()

    def loads(term: Term, known: Facts, token: int, around: tuple[Range, ...] = ranges) -> Iterator[Access]:
        if "load" in term.ops and (term, known) not in seen:
            seen.add((term, known))
            if term.op == "load":
                yield Access(term.data.buffer, term.args, known, around, term.data.version, token)
            for there, arg in zip(known.around(term), term.args, strict=True):
                yield from loads(arg, there, token, around)

    for _, extent in nest.ranges:
        yield from loads(extent, inside, nest.token)
    for carry in nest.carries:
        yield from loads(carry.initial, facts, nest.token, outer)
        yield from loads(carry.updated, inside, nest.token)
    for effect in nest.body:
        if isinstance(effect, Nest):
            yield from accesses(effect, inside, ranges)
            continue
        guarded = inside.given(effect.guard)
        yield from loads(effect.guard, inside, effect.token)
        for term in (*effect.indices, effect.value):
            yield from loads(term, guarded, effect.token)
        yield Access(effect.buffer, effect.indices, guarded, ranges, effect.version, effect.token, effect)


def strides(index: Term) -> dict[Monomial, Term]:
    """What each varying part of an index is multiplied by."""
    found: dict[Monomial, Term] = {}
    for atoms, count in expand(index).items():
        if varying := tuple(atom for atom in atoms if not atom.is_uniform):
            factor = collect({tuple(atom for atom in atoms if atom.is_uniform): count})
            found[varying] = add(found.get(varying, 0), factor)
    return found


def magnitude(term: Term) -> tuple[int, int]:
    """For putting strides in order."""
    return max(((len(atoms), abs(count)) for atoms, count in expand(term).items()), default=(0, 0))
