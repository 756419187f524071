"""What a loop over single indices makes of its variables: a reduction, a running sum, or else a recurrence."""

import functools
from collections.abc import Mapping, Sequence

from portkit.differentiation import terms
from portkit.differentiation.tensors import NotDerivable, Recurrence, computed, shifted, tensors_behind
from portkit.differentiation.terms import Term, op
from portkit.support.diagnostics import Location

_FOLDS = {"maximum": "max", "minimum": "min"}


class Carried:
    """The body reads it from a tensor, which is defined once the whole body is known."""

    def __init__(self, name: str, outer: Sequence[Term], step: Term, own: Sequence[Term], initial: Term) -> None:
        self.name, self.step, self.initial = name or "state", step, initial
        self.indices, self.place = (*outer, *own), len(outer)
        self.tensor = computed(self.name, (*outer, step, *own), initial)
        self.inside = terms.load(self.tensor, self.tensor.indices)


def close_loop(
    updates: Mapping[Carried, Term], stored: Sequence[Term], conditions: Sequence[Term], location: Location | None
) -> dict[Carried, Term]:
    """Each variable after the loop. `stored` is all that memory holds by then."""
    folds = {one: _as_fold(one, updated) for one, updated in updates.items()}
    reads = {one: tensors_behind(fold[1] if (fold := folds[one]) else updates[one]) for one in updates}

    def reached(start: Carried) -> list[Carried]:
        found = [one for one in updates if one.tensor in reads[start]]
        for reader in found:
            found += [one for one in updates if one.tensor in reads[reader] and one not in found]
        return found

    used = {*tensors_behind(*stored), *(tensor for found in reads.values() for tensor in found)}
    # Only a sum has a scan to give its value so far.
    cyclic = [
        one
        for one, fold in folds.items()
        if not fold or one in reached(one) or (fold[0] != "add" and one.tensor in used)
    ]
    recurrent = [one for one in updates if one in cyclic or any(one in reached(other) for other in cyclic)]
    results = _recurrence({one: updates[one] for one in recurrent}, conditions, location) if recurrent else {}
    for one, fold in folds.items():
        if fold and one not in recurrent:
            operation, term = fold
            results[one] = op(operation, one.initial, terms.reduce(_FOLDS.get(operation, "sum"), one.step, term))
            if operation == "add":
                earlier = shifted(one.step, term, op("sub", one.step, 1))
                one.tensor.body = op("add", one.initial, terms.cumsum(one.step, earlier))
    return results


def _as_fold(carried: Carried, updated: Term) -> tuple[str, Term] | None:
    """The operation that joins a term to the variable at each step, and that term."""
    inside = carried.inside
    if updated.kind in _FOLDS and inside in updated.operands:
        return updated.kind, updated.operands[updated.operands[0] is inside]

    @functools.cache
    def addend(term: Term) -> Term | None:
        if term is inside:
            return terms.literal(0, term.dtype)
        if term.kind == "where":
            options = [addend(one) for one in term.operands[1:]]
            return op("where", term.operands[0], options[0], options[1]) if options[0] and options[1] else None
        if term.kind in ("add", "sub"):
            first, second = term.operands
            if found := addend(first):
                return op(term.kind, found, second)
            if term.kind == "add" and (found := addend(second)):
                return op("add", first, found)
        return None

    term = addend(updated) if inside.dtype == inside.dtype.compute and inside.dtype.kind != "bool" else None
    return ("add", term) if term else None


def _recurrence(
    updates: Mapping[Carried, Term], conditions: Sequence[Term], location: Location | None
) -> dict[Carried, Term]:
    recurrence = Recurrence(next(iter(updates)).step, False, location)
    variables = {one: recurrence.add(one.name, one.indices, one.initial, one.place) for one in updates}
    histories = {one.tensor: variable.history for one, variable in variables.items()}
    done: dict[Term, Term] = {}

    def rule(term: Term) -> Term:
        is_carried = term.kind == "load" and term.detail in histories
        return terms.load(histories[term.detail], term.operands) if is_carried else term

    for one, variable in variables.items():
        # In a branch that is not taken, the steps may make infinities, which must not meet a gradient.
        updated = op("where", terms.all_of(conditions), updates[one], one.inside)
        variable.updated = terms.rewritten(updated, rule, done)
        if histories.keys() & set(tensors_behind(variable.updated)):
            message = f"`{one.name}` feeds back into itself through an inner loop or through memory"
            raise NotDerivable(message, location=location)
    for one, variable in variables.items():
        one.tensor.body = variable.history.element
    return {one: variable.last.element for one, variable in variables.items()}
