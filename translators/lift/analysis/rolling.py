"""Makes loops again of what was unrolled, such as the parts of a float4 or a thread's tile of sums."""

import re
from collections.abc import Sequence
from dataclasses import replace

from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Effect, Nest, Range, Store, stores_of, terms_of
from portkit.translators.lift.algebra.facts import Facts, below
from portkit.translators.lift.algebra.logic import all_of, any_of, conjuncts
from portkit.translators.lift.algebra.operations import rebuild, replacing, rewrite
from portkit.translators.lift.algebra.terms import FALSE, INDEX, TRUE, Binding, Read, Term, const, make, subterms

# A store, and the loops that have been put around it.
_Rolled = tuple[Store, tuple[Range, ...]]


class _Unlike(Exception):
    pass


def common_form(terms: Sequence[Term], iteration: Term) -> Term | None:
    """One term that is each of these in turn."""
    done: dict[tuple[Term, ...], Term] = {}

    def unify(*copies: Term) -> Term:
        if copies not in done:
            done[copies] = found = copies[0] if len(set(copies)) == 1 else _unified(copies)
            if iteration in found.free and found is not iteration:
                found.name = re.sub(r"_?\d+$|_[xyzw]$", "", copies[0].name)
        return done[copies]

    def _unified(copies: Sequence[Term]) -> Term:
        first = copies[0]
        if all(each.dtype == INDEX for each in copies) and (found := _progression(copies, iteration)):
            return found
        if not first.args or any(_form(each) != _form(first) for each in copies):
            raise _Unlike
        operands = [each.args for each in copies]
        if isinstance(first.data, Binding):
            renames = (dict(zip(each.data.symbols, first.data.symbols, strict=True)) for each in copies)
            operands = [tuple(map(replacing(rename), args)) for rename, args in zip(renames, operands, strict=True)]
        if first.op == "poly":
            return polynomial(copies)
        found = rebuild(first, [unify(*args) for args in zip(*operands, strict=True)])
        # An iteration may see the stores of earlier ones, which the check of dependences rules out for such a load.
        if first.op == "load" and iteration not in found.free and len({each.data for each in copies}) > 1:
            raise _Unlike
        return found

    def polynomial(copies: Sequence[Term]) -> Term:
        own = [[atom for atom in each.args if not all(atom in other.args for other in copies)] for each in copies]
        if len({len(each) for each in own}) > 1:
            raise _Unlike
        atoms = dict(zip(own[0], (unify(*group) for group in zip(*own, strict=True)), strict=True))
        twins = (dict(zip(each, own[0], strict=True)) for each in own)
        alike = [rebuild(each, [twin.get(a, a) for a in each.args]) for each, twin in zip(copies, twins, strict=True)]
        if (found := _progression(alike, iteration)) is None:
            raise _Unlike
        return rebuild(found, [atoms.get(each, each) for each in found.args])

    try:
        return unify(*terms)
    except _Unlike:
        return None


def _form(term: Term) -> tuple[object, ...]:
    if term.op == "poly":
        return (term.op,)
    data = term.data.buffer if term.op == "load" else term.data.kind if isinstance(term.data, Binding) else term.data
    return term.op, term.dtype, len(term.args), data


def _progression(terms: Sequence[Term], iteration: Term) -> Term | None:
    step = indices.sub(terms[1], terms[0])
    is_even = all(each is indices.add(terms[0], indices.mul(step, at)) for at, each in enumerate(terms))
    return indices.add(terms[0], indices.mul(step, iteration)) if step.is_uniform and is_even else None


class Roller:
    def __init__(self, nest: Nest) -> None:
        self._loads = set(subterms(terms_of([nest]), "load"))
        self._iterations: dict[tuple[int, int], Term] = {}
        # The counters of the loops that it has made.
        self.counters: set[Term] = set()
        self.nest = self._in_nest(nest)
        versions = {0, *(store.version for store in stores_of([self.nest]))}
        if any(load.data.version not in versions for load in subterms(terms_of([self.nest]), "load")):
            # Something looks at memory between two stores that are now one.
            self.nest, self.counters = nest, set()

    def _in_nest(self, nest: Nest) -> Nest:
        body: list[Effect] = []
        pending: list[Store] = []
        for effect in (*nest.body, None):
            if isinstance(effect, Store):
                pending.append(effect)
                continue
            body += self._rolled(pending) + ([self._in_nest(effect)] if effect else [])
            pending = []
            body[-2:] = _with_tail(*body[-2:]) if len(body) > 1 else body
        return replace(nest, body=tuple(body))

    def _rolled(self, stores: Sequence[Store]) -> list[Effect]:
        buffers, versions = [each.buffer for each in stores], {each.version for each in stores}
        if not any(load.data.version in versions for load in self._loads):
            stores = sorted(stores, key=lambda each: buffers.index(each.buffer))
        items: list[_Rolled] = [(each, ()) for each in stores]
        while len(fewer := self._once(items)) < len(items):
            items = fewer
        return [Nest(ranges, (store,), token=store.token) if ranges else store for store, ranges in items]

    def _once(self, items: Sequence[_Rolled]) -> list[_Rolled]:
        found: list[_Rolled] = []
        while items:
            count = 1
            while count < len(items) and _goes_on(items[: count + 1]):
                count += 1
            rolled = self._as_one(items[:count]) if count > 1 else None
            found, items = found + ([rolled] if rolled else list(items[:count])), items[count:]
        return found

    def _as_one(self, items: Sequence[_Rolled]) -> _Rolled | None:
        stores, ranges, extent = [store for store, _ in items], items[0][1], const(len(items))
        iteration = self._iterations.setdefault((len(ranges), len(items)), indices.counter(extent))
        guard, index, value = (
            common_form(each, iteration) for each in zip(*(terms_of([s]) for s in stores), strict=True)
        )
        if not (guard and index and value):
            return None
        self.counters.add(iteration)
        return replace(stores[-1], guard=guard, indices=(index,), value=value), ((iteration, extent), *ranges)


def _with_tail(whole: Effect, tail: Effect) -> list[Effect]:
    """One loop for `if (i + 3 < n) a whole vector; else what is left`."""
    nests = [each for each in (whole, tail) if isinstance(each, Nest) and len(each.ranges) == len(each.body) == 1]
    stores = [each.body[0] for each in nests if isinstance(each.body[0], Store) and not each.carries]
    if len(stores) < 2 or stores[0].buffer is not stores[1].buffer or stores[0].is_atomic or stores[1].is_atomic:
        return [whole, tail]
    (iteration, width), (counter, extent), first = nests[0].ranges[0], nests[1].ranges[0], stores[0]
    unseen = Read(first.buffer, first.version)

    def rule(term: Term) -> Term:
        return make("load", term.dtype, term.args, Read(first.buffer, 0)) if term.data == unseen else term

    guard, index, value = map(replacing({counter: iteration}), terms_of([stores[1]]))
    guard, value = all_of(guard, below(iteration, extent)), rewrite(rule, lambda term: "load" not in term.ops)(value)
    is_short = Facts().given(stores[1].guard).at_most(extent, width)
    if not is_short or (index, value) != (*first.indices, first.value) or all_of(guard, first.guard) is not FALSE:
        return [whole, tail]
    known = Facts().within(iteration, width).given(first.guard)
    shared = (part for part in conjuncts(guard) if known.simplify(part) is TRUE)
    store = replace(stores[1], guard=any_of(all_of(first.guard, *shared), guard), indices=(index,), value=value)
    return [replace(nests[0], body=(store,))]


def _goes_on(items: Sequence[_Rolled]) -> bool:
    (first, ranges), (last, its_ranges) = items[0], items[-1]
    is_alike = (first.buffer, first.is_atomic, ranges) == (last.buffer, last.is_atomic, its_ranges)
    offsets = [store.indices[0] for store, _ in items]
    return is_alike and offsets[0] is not offsets[1] and _progression(offsets, const(0)) is not None
