"""Turns a recurrence that came from a scan back into scans, if each of its variables is linear in itself."""

from portkit.differentiation import terms
from portkit.differentiation.tensors import Recurrence, Stepped, Variable, computed, shifted, tensors_behind
from portkit.differentiation.terms import Tensor, Term, op

_LINEAR = ("where", "add", "sub", "neg", "mul", "div")


def as_scans(recurrence: Recurrence) -> dict[Tensor, Tensor] | None:
    """What stands for each of its tensors. A gradient's recurrence is always linear, but its variables may mix."""
    parts = {one: _linear_in(one.updated, one.history.element) for one in recurrence.variables}
    ordered: list[Variable] = []
    for _ in parts:
        waiting = {one.history for one in parts if one not in ordered}
        ordered += [one for one, own in parts.items() if one.history in waiting and own and not _reads(own, waiting)]
    if len(ordered) < len(parts):
        return None
    step, found = recurrence.step, dict[Tensor, Tensor]()
    first, last = terms.host(0), op("sub", step.extent, 1)
    first, last, before = (
        (last, first, op("add", step, 1)) if recurrence.is_reversed else (first, last, op("sub", step, 1))
    )
    for one, own in parts.items():
        assert own
        factor, addend = (shifted(step, term, before) if term.number != 0 else term for term in own)
        addend = addend if one.initial.number == 0 else op("where", op("eq", step, first), one.initial, addend)
        history = terms.linear_scan(step, factor, addend, recurrence.is_reversed)
        found[one.history] = computed(one.history.name, one.history.indices, history)
        final = op("where", terms.is_not_empty(step.extent), shifted(step, one.updated, last), one.initial)
        found[one.last] = computed(one.last.name, one.indices, final)
    return found


def _reads(roots: tuple[Term, Term], histories: set[Stepped]) -> bool:
    loaded = [load.detail for load in terms.loads_in(*roots)]
    behind = tensors_behind(*(part for one in loaded if not isinstance(one, Stepped) for part in one.parts()))
    return not histories.isdisjoint((*loaded, *behind))


@terms.memoized
def _linear_in(term: Term, variable: Term) -> tuple[Term, Term] | None:
    """As `factor * variable + addend`."""
    zero = terms.literal(0, term.dtype)
    if term is variable:
        return (terms.literal(1, term.dtype), zero) if term.dtype.is_float else None
    if variable not in terms.parts_of(term):
        return zero, term
    found = [_linear_in(one, variable) for one in term.operands] if term.kind in _LINEAR else [None]
    factors, addends = ([one[place] for one in found if one] for place in (0, 1))
    if len(factors) < len(found):
        return None
    if term.kind == "where":
        return op("where", term.operands[0], *factors[1:]), op("where", term.operands[0], *addends[1:])
    if term.kind in ("add", "sub", "neg"):
        return op(term.kind, *factors), op(term.kind, *addends)
    if factors[1].number == 0:
        return op(term.kind, factors[0], term.operands[1]), op(term.kind, addends[0], term.operands[1])
    if term.kind == "mul" and factors[0].number == 0:
        return op("mul", term.operands[0], factors[1]), op("mul", term.operands[0], addends[1])
    return None
