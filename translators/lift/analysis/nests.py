"""Turns the loops over blocks, threads and strides into loops over the problem's own indices.

Threads that do not depend on each other may run in any order, so their loops can be joined, split and moved.
analysis/dependences.py checks afterwards that they do not.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import (
    Effect,
    Nest,
    Range,
    free_in,
    in_context,
    mapped_nest,
    stores_of,
    terms_of,
)
from portkit.translators.lift.algebra.facts import Facts, below
from portkit.translators.lift.algebra.logic import all_of, at_least_zero, conjuncts
from portkit.translators.lift.algebra.operations import replacing
from portkit.translators.lift.algebra.terms import FALSE, ONE, ZERO, Term, subterms
from portkit.translators.lift.analysis import counters, reductions
from portkit.translators.lift.analysis.counters import Change, Roles, is_of_launch, mentions_launch


@dataclass(frozen=True)
class Need:
    """What the spec takes the launch to be: `extent`, from the grid's and the block's sizes, reaches `size`."""

    extent: Term
    size: Term
    is_exact: bool


class Arranger:
    def __init__(self, roles: Roles, requirements: dict[Term, None]) -> None:
        self.roles, self._requirements = roles, requirements
        self.needs: list[Need] = []

    def arrange(self, nest: Nest, facts: Facts) -> Nest:
        nest = self._settle(nest, facts, is_last=True)
        inside, body = nest.inside(facts), list[Effect]()
        for effect in nest.body:
            inner = self.arrange(effect, inside) if isinstance(effect, Nest) else effect
            body += inner.body if isinstance(inner, Nest) and not inner.ranges else [inner]
        return replace(nest, body=tuple(body))

    def _settle(self, nest: Nest, facts: Facts, is_last: bool) -> Nest:
        rules = [self._flatten, self._fill, self._pin, self._merge, self._split, self._sink]
        rules += [self._drop, self._tighten, self._cover] if is_last else []
        while True:
            nest = _pruned(in_context(nest, facts, Facts.simplify))
            usable = [] if not nest.body else [self._tighten] if nest.carries else rules
            changed = next(filter(None, (rule(nest, facts) for rule in usable)), None)
            if changed is None:
                return nest
            nest = changed

    def _flatten(self, nest: Nest, facts: Facts) -> Nest | None:
        inner = nest.body[0]
        if len(nest.body) > 1 or not isinstance(inner, Nest) or inner.carries:
            return None
        return replace(inner, ranges=nest.ranges + inner.ranges)

    def _fill(self, nest: Nest, facts: Facts) -> Nest | None:
        for at, (variable, extent) in enumerate(nest.ranges):
            if whole := counters.cut_short(variable, extent):
                self.roles[variable] = replace(self.roles[variable], is_chunk=True)
                ranges = (*nest.ranges[:at], (variable, whole[0]), *nest.ranges[at + 1 :])
                return _guarded(replace(nest, ranges=ranges), whole[1])
        return None

    def _pin(self, nest: Nest, facts: Facts) -> Nest | None:
        """Under `if (lane == 0)` there is no loop over lanes."""
        inner = {
            variable for each in _nests(nest.body) for variable in (*each.counters, *(c.variable for c in each.carries))
        }
        for variable, extent in nest.ranges:
            values = [ZERO] if extent is ONE else []
            for part in _common_guard(nest):
                slope, rest = (part.op == "eq0" and indices.linear(part.args[0], variable)) or (ZERO, ZERO)
                if slope.is_const and slope.data and indices.divide(rest, slope)[1] is ZERO:
                    values.append(indices.mul(indices.divide(rest, slope)[0], -1))
            is_needed = any(variable in other.free for _, other in nest.ranges)
            for value in (
                each for each in values if each.free.isdisjoint(inner) and (each.is_uniform or not is_needed)
            ):
                exists = all_of(at_least_zero(value), below(value, extent))
                rest_of_ranges = [each for each in nest.ranges if each[0] is not variable]
                return _guarded(_changed(nest, rest_of_ranges, replacing({variable: value})), exists)
        return None

    def _merge(self, nest: Nest, facts: Facts) -> Nest | None:
        merged = counters.merge(nest.ranges, list(terms_of(nest.body)), self.roles)
        return _changed(nest, *merged) if merged else None

    def _split(self, nest: Nest, facts: Facts) -> Nest | None:
        for at, (variable, _) in enumerate(nest.ranges):
            if not _limit(nest, variable) and (
                parts := counters.split(nest.ranges[at], terms_of(nest.body), self.roles)
            ):
                return _changed(nest, [*nest.ranges[:at], *parts[0], *nest.ranges[at + 1 :]], parts[1])
        return None

    def _sink(self, nest: Nest, facts: Facts) -> Nest | None:
        """Each statement gets its own loop over the threads, if that lets one of them absorb it."""
        groups = [
            tuple(group) for _, group in itertools.groupby(nest.body, lambda each: getattr(each, "guard", id(each)))
        ]
        for counted in reversed(nest.ranges) if len(groups) > 1 else ():
            variable, role = counted[0], self.roles[counted[0]]
            rest = replace(nest, ranges=tuple(each for each in nest.ranges if each is not counted))
            if role.is_serial or role.is_final or any(variable in extent.free for _, extent in rest.ranges):
                continue
            parts = [
                self._settle(Nest((counted,), group, token=group[0].token), rest.inside(facts), False)
                for group in groups
            ]
            absorbing = [
                part
                for part, group in zip(parts, groups, strict=True)
                if isinstance(group[0], Nest) or not role.spans_blocks
            ]
            if any(variable not in part.counters for part in absorbing):
                return replace(rest, body=tuple(parts))
        return None

    def _drop(self, nest: Nest, facts: Facts) -> Nest | None:
        """A counter that nothing sees repeats the same stores. If that matters, the launch is taken not to do it."""
        used = free_in(nest.body).union(*(extent.free for _, extent in nest.ranges))
        stores = list(stores_of(nest.body))
        loaded = {term.data.buffer for term in subterms(terms_of(nest.body), "load")}
        may_repeat = not any(store.is_atomic or store.buffer in loaded for store in stores)
        for variable, extent in (each for each in nest.ranges if each[0] not in used):
            rest = replace(nest, ranges=tuple(each for each in nest.ranges if each[0] is not variable))
            if may_repeat:
                return _guarded(rest, below(ZERO, extent))
            if extent.op == "param" and is_of_launch(extent):
                self.needs.append(Need(extent, ONE, True))
                return mapped_nest(rest, replacing({extent: ONE}))
        return None

    def _tighten(self, nest: Nest, facts: Facts) -> Nest | None:
        """`if (i < n)` around everything ends the loop at n."""
        for at, (variable, extent) in enumerate(nest.ranges):
            is_tested = any(variable in store.guard.free for store in stores_of(nest.body))
            whole = extent if is_tested else reductions.whole_tiles(extent, self._requirements)
            guard, limit = _limit(nest, variable) or (None, whole)
            if guard and mentions_launch(extent) and not (limit.free and is_of_launch(limit)):
                self.needs.append(Need(extent, limit, False))
            elif guard and not reductions.is_covered(limit, extent, self.roles[variable], self._requirements):
                limit = facts.simplify(indices.extreme("min", extent, limit))
            if guard or limit is not extent:
                self.roles[variable] = replace(self.roles[variable], is_final=True)
                ranges = (*nest.ranges[:at], (variable, limit), *nest.ranges[at + 1 :])
                return _with_guards(
                    replace(nest, ranges=ranges), lambda parts, gone=guard: [p for p in parts if p is not gone]
                )
        return None

    def _cover(self, nest: Nest, facts: Facts) -> Nest | None:
        """Under `if (block * 128 + thread < n)`, the blocks past n do nothing."""
        others = replacing({variable: ZERO for variable, _ in all_ranges(nest)})
        for at, (variable, extent) in enumerate(nest.ranges):
            for margin in (each.args[0] for each in _common_guard(nest) if each.op == "ge0" and extent.op == "param"):
                first = indices.add(others(margin), indices.mul(indices.divide(margin, variable)[0], variable))
                limit = counters.bound(first, variable)
                is_size = limit and limit.is_uniform and not is_of_launch(limit) and is_of_launch(extent)
                if limit and is_size and facts.at_most(margin, first):
                    self.needs.append(Need(extent, limit, False))
                    return replace(nest, ranges=(*nest.ranges[:at], (variable, limit), *nest.ranges[at + 1 :]))
        return None


def _limit(nest: Nest, variable: Term) -> tuple[Term, Term] | None:
    """A guard of every store that bounds the variable by a size, and that size."""
    found = ((part, counters.bound(part.args[0], variable)) for part in _common_guard(nest) if part.op == "ge0")
    return next(((part, limit) for part, limit in found if limit and limit.is_uniform), None)


def _nests(effects: Sequence[Effect]) -> list[Nest]:
    return [nest for each in effects if isinstance(each, Nest) for nest in (each, *_nests(each.body))]


def all_ranges(nest: Nest) -> list[Range]:
    return [counted for each in _nests([nest]) for counted in each.ranges]


def _common_guard(nest: Nest) -> list[Term]:
    first, *others = (conjuncts(store.guard) for store in stores_of(nest.body))
    return [part for part in first if all(part in other for other in others)]


def _changed(nest: Nest, ranges: Sequence[Range], change: Change) -> Nest:
    return mapped_nest(replace(nest, ranges=tuple(ranges)), change)


def _guarded(nest: Nest, condition: Term) -> Nest:
    return _with_guards(nest, lambda parts: [*parts, condition])


def _with_guards(nest: Nest, change: Callable[..., Sequence[Term]]) -> Nest:
    body = (
        _with_guards(each, change)
        if isinstance(each, Nest)
        else replace(each, guard=all_of(*change(conjuncts(each.guard))))
        for each in nest.body
    )
    return replace(nest, body=tuple(body))


def _pruned(nest: Nest) -> Nest:
    inner = (_pruned(each) if isinstance(each, Nest) else each for each in nest.body)
    return replace(
        nest, body=tuple(each for each in inner if (each.body if isinstance(each, Nest) else each.guard is not FALSE))
    )


def with_sums_as_loops(effect: Effect) -> Effect:
    """Adding a block's sum to a total is adding each term of it. So is adding a block's histogram to a histogram."""
    if isinstance(effect, Nest):
        return replace(effect, body=tuple(map(with_sums_as_loops, effect.body)))
    value, zero = effect.value, operations.identity("add", effect.value.dtype)
    if not effect.is_atomic or value.op != "reduce" or value.data.kind != "add":
        return effect
    ranges, body = tuple(operations.ranges_of(value)), value.args[0]
    is_picked = (
        body.op == "where" and body.args[2] is zero and any(each.op == "eq0" for each in conjuncts(body.args[0]))
    )
    if not (effect.indices[0].is_uniform or is_picked):
        return effect
    guard, body = (body.args[0], body.args[1]) if body.op == "where" and body.args[2] is zero else (all_of(), body)
    is_count = value.dtype.kind == "uint" or (body.is_const and body.data > 0)
    skips_zero = {operations.compare("ne", value, zero), operations.compare("lt", zero, value) if is_count else None}
    kept = [part for part in conjuncts(effect.guard) if part not in skips_zero]
    if any("reduce" in part.ops for part in kept):
        return effect
    return Nest(ranges, (replace(effect, value=body, guard=all_of(*kept, guard)),), token=effect.token)


def with_rows_outside(nest: Nest) -> Nest:
    """What is computed once a row must not be computed once an element."""
    nest = replace(nest, body=tuple(with_rows_outside(each) if isinstance(each, Nest) else each for each in nest.body))
    costly = [term for term in subterms(terms_of(nest.body)) if term.op in ("reduce", "fold")]
    needed = frozenset[Term]().union(*(term.free for term in costly))
    for variable, extent in reversed(nest.ranges):
        needed |= extent.free if variable in needed else set()
    outer = tuple(each for each in nest.ranges if each[0] in needed)
    if not outer or outer == nest.ranges:
        return nest
    inner = replace(nest, ranges=tuple(each for each in nest.ranges if each not in outer))
    return Nest(outer, (inner,), token=nest.token)
