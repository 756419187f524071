"""A row that is stored, read back and stored again, as in many a softmax, is stored once."""

from collections.abc import Sequence
from dataclasses import replace

from portkit.translators.lift.algebra.effects import Nest, Store, mapped_nest
from portkit.translators.lift.algebra.facts import Facts
from portkit.translators.lift.algebra.operations import rewrite, substitute
from portkit.translators.lift.algebra.terms import TRUE, Read, Term, subterms
from portkit.translators.lift.analysis.accesses import Access, accesses


def with_stores_forwarded(nest: Nest, facts: Facts) -> Nest:
    """No thread depends on another's stores."""
    for version in [each.version for each in accesses(nest, facts) if each.store]:
        found = list(accesses(nest, facts))
        write = next(each for each in found if each.store and each.version == version)
        later = [
            each for each in found if each.buffer is write.buffer and each.version >= version and each is not write
        ]
        reads = [each for each in later if not each.store and each.version == version]
        following = next((each for each in later if each.store), None)
        if reads and following and _is_forwardable(write, reads, found) and _overwrites(following, write):
            nest = _forwarded(nest, write, reads)
    return nest


def _own_counters(write: Access, other: Access) -> dict[Term, Term] | None:
    """Their values at which the write reaches the element of the other access, if it always does."""
    own = dict(each for each in write.ranges if each not in other.ranges)
    values = {ours: theirs for ours, theirs in zip(write.indices, other.indices, strict=True) if ours in own}
    is_same = tuple(substitute(index, values) for index in write.indices) == other.indices
    is_reached = values.keys() == own.keys() and all(other.facts.is_inside(values[each], own[each]) for each in own)
    return values if is_same and is_reached and all(each.free.isdisjoint(own) for each in own.values()) else None


def _is_forwardable(write: Access, reads: Sequence[Access], found: Sequence[Access]) -> bool:
    assert write.store
    value, written = write.store.value, {each.buffer for each in found if each.store}
    is_steady = all(load.data.buffer not in written for load in subterms([value, *write.indices], "load"))
    has_no_carry = all(each.op == "param" or each in dict(write.ranges) for each in value.free)
    is_plain = write.store.guard is TRUE and not write.store.is_atomic
    is_plain &= all("load" not in index.ops for each in reads for index in each.indices)
    maps = [_own_counters(write, each) for each in reads]
    return (
        is_plain and is_steady and has_no_carry and all(each and each.keys() == (maps[0] or {}).keys() for each in maps)
    )


def _overwrites(later: Access, write: Access) -> bool:
    is_whole = later.store and later.store.guard is TRUE and not later.store.is_atomic
    return bool(is_whole and _own_counters(later, write))


def _forwarded(nest: Nest, write: Access, reads: Sequence[Access]) -> Nest:
    assert write.store
    value = write.store.value
    values = {each.indices: substitute(value, _own_counters(write, each) or {}) for each in reads}

    def rule(term: Term) -> Term:
        is_read = term.op == "load" and term.data == Read(write.buffer, write.version)
        return values[term.args] if is_read else term

    def without(outer: Nest) -> Nest:
        body = (each if isinstance(each, Store) else without(each) for each in outer.body if each is not write.store)
        return replace(outer, body=tuple(each for each in body if isinstance(each, Store) or each.body))

    return mapped_nest(without(nest), rewrite(rule, lambda term: "load" not in term.ops))
