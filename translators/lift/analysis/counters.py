"""Joins and splits counters. `blockIdx.x * blockDim.x + threadIdx.x` is one counter if nothing sees its parts."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.facts import below
from portkit.translators.lift.algebra.indices import add, expand, mul, sub
from portkit.translators.lift.algebra.operations import replacing, substitute
from portkit.translators.lift.algebra.terms import ONE, ZERO, Term, subterms

Change = Callable[[Term], Term]


@dataclass(frozen=True)
class Role:
    # Its value in terms of the source's own counters, by which the author's name for it is found.
    origin: Term
    spans_threads: bool = False
    spans_blocks: bool = False
    # Its extent is a size of the problem, and not of the launch.
    is_final: bool = False
    # It runs over one share of a longer axis.
    is_chunk: bool = False

    @property
    def is_serial(self) -> bool:
        """One thread went through its values in order."""
        return not (self.spans_threads or self.spans_blocks)


class Roles(dict[Term, Role]):
    def __missing__(self, variable: Term) -> Role:
        return Role(variable)


def is_of_launch(extent: Term) -> bool:
    """Whether it is a constant, or follows from the grid's and the block's sizes."""
    return extent.is_uniform and not any(part.data for part in extent.free)


def bound(margin: Term, variable: Term) -> Term | None:
    """The extent to which `margin >= 0` holds the variable, if it is such a bound."""
    slope, rest = indices.linear(margin, variable) or (ZERO, ZERO)
    if slope is ZERO or any(count > 0 for count in indices.expand(slope).values()) or not slope.is_uniform:
        return None
    return indices.steps(add(rest, 1), mul(slope, -1))


def mentions_launch(term: Term) -> bool:
    return term.is_uniform and not all(part.data for part in term.free)


def cut_short(variable: Term, extent: Term) -> tuple[Term, Term] | None:
    """The whole width of a loop that stops early in the last tile, as in `min(16, n - start)`, and its guard."""
    least = [atom for atom in (extent, *extent.args) if atom.op == "min" and expand(extent).get((atom,)) == 1]
    branches = (
        [add(sub(extent, least[0]), branch) for branch in least[0].args] if least and not extent.is_uniform else []
    )
    width, *others = sorted(branches, key=lambda branch: not branch.is_uniform) or [extent]
    is_whole = width.is_uniform and indices.span(width)[1] <= indices.span(variable)[1] + 1
    return (width, below(variable, others[0])) if others and is_whole and "load" not in extent.ops else None


def merge(ranges: Sequence[Range], terms: Sequence[Term], roles: Roles) -> tuple[list[Range], Change] | None:
    """Fewer ranges that give `terms` the same values, if two can be joined."""
    for (outer, count), (inner, width) in itertools.permutations(ranges[::-1], 2):
        others = [extent for variable, extent in ranges if variable not in (outer, inner)]
        users = [term for term in (*terms, *others) if not term.free.isdisjoint((outer, inner))]
        is_candidate = (is_of_launch(width) or roles[inner].is_chunk) and not roles[inner].is_final
        if not is_candidate or not users or any(outer not in term.free or inner not in term.free for term in users):
            continue
        probe = indices.counter()
        value = sub(probe, mul(outer, width))
        distance, step = count.args if count.op == "steps" else (count, ONE)
        margin = substitute(sub(add(distance, -1), mul(outer, step)), {inner: value})
        extent = (
            bound(margin, probe) if outer not in margin.free else None if inner in count.free else mul(count, width)
        )
        trial = replacing({inner: value})
        if extent is None or any(outer in trial(term).free for term in users):
            continue
        first, second = roles[outer], roles[inner]
        origin = add(mul(first.origin, width), second.origin)
        joined = indices.counter(extent, origin.name)
        roles[joined] = Role(
            origin,
            first.spans_threads or second.spans_threads,
            first.spans_blocks or second.spans_blocks,
            first.is_final,
            second.is_chunk,
        )
        change = replacing({inner: sub(joined, mul(outer, width))})
        last = [variable for variable, _ in ranges if variable in (outer, inner)][-1]
        kept = (each for each in ranges if each[0] is last or each[0] not in (outer, inner))
        return [(joined, extent) if variable is last else (variable, change(old)) for variable, old in kept], change
    return None


def split(counted: Range, terms: Iterable[Term], roles: Roles) -> tuple[list[Range], Change] | None:
    """Two counters for one that is divided by a factor of its extent, as in `i / cols` and `i % cols`."""
    variable, extent = counted
    quotients = (term for term in subterms(terms) if term.op in ("floordiv", "mod") and term.args[0] is variable)
    divisors = sorted(
        dict.fromkeys(term.args[1] for term in quotients if term.args[1].is_uniform),
        key=lambda divisor: [(len(atoms), count) for atoms, count in indices.expand(divisor).items()],
    )
    for divisor in divisors:
        count, rest = indices.divide(extent, divisor)
        if rest is ZERO and count is not ONE:
            role, (outer, inner) = roles[variable], map(indices.counter, (count, divisor))
            roles[outer] = replace(role, origin=indices.floordiv(role.origin, divisor))
            roles[inner] = replace(role, origin=indices.mod(role.origin, divisor))
            if divisor.is_const and not role.is_final:  # The lanes of a warp, or a part of one.
                roles[inner] = replace(roles[inner], spans_blocks=False)
            outer.name, inner.name = roles[outer].origin.name, roles[inner].origin.name
            return [(outer, count), (inner, divisor)], replacing({variable: add(mul(outer, divisor), inner)})
    return None
