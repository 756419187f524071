"""Solves a write to shared memory for the thread, and the iterations of its loops, that reached a given address."""

import math
from collections.abc import Sequence

import numpy as np

from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.indices import add, mul, sub
from portkit.translators.lift.algebra.logic import at_least_zero, is_zero
from portkit.translators.lift.algebra.operations import substitute
from portkit.translators.lift.algebra.terms import TRUE, ZERO, Term, const
from portkit.translators.lift.execution.threads import Geometry, tabulate
from portkit.translators.lift.refusal import Refusal

# Each thread index and counter in terms of unknowns, those unknowns, and the offset, which is linear in them.
_Linear = tuple[dict[Term, Term], list[Term], Term]


def writer_of(
    geometry: Geometry, name: str, offset: Term, guard: Term, counters: Sequence[Term], wanted: Term
) -> tuple[dict[Term, Term], list[Term]]:
    """The one value of each thread index and counter at which `offset` is `wanted`, and when there is one."""
    message = f"which thread writes each element of `{name}` cannot be worked out"
    reason = Refusal("shared", message, "its index must be linear in the thread's, with constant factors")
    for form in (_as_written, _by_rank, _by_digits):
        try:
            if (found := form(geometry, offset, guard, counters)) and (solved := _solve(name, *found[1:], wanted)):
                return {variable: substitute(term, solved[0]) for variable, term in found[0].items()}, solved[1]
        except Refusal as refusal:
            reason = refusal
    raise reason


def _as_written(geometry: Geometry, offset: Term, guard: Term, counters: Sequence[Term]) -> _Linear | None:
    values, unknowns = {each: each for each in counters}, list(counters)
    for variable, places in geometry.values(np.flatnonzero(geometry.passing(guard))).items():
        first, last = int(places.min()), int(places.max())
        unknowns += [indices.counter(const(last - first + 1))] * (last > first)
        values[variable] = add(first, unknowns[-1] if last > first else 0)
    return values, unknowns, substitute(offset, values)


def _by_rank(geometry: Geometry, offset: Term, guard: Term, counters: Sequence[Term]) -> _Linear | None:
    """For evenly spaced threads, such as the first of each warp."""
    ranks, table = np.flatnonzero(geometry.passing(guard)), geometry.table(offset)
    if table is None or len(ranks) < 2 or any(len(set(np.diff(each))) > 1 for each in (ranks, table[ranks])):
        return None
    iteration = indices.counter(const(len(ranks)))
    rank, offset = (add(int(each[0]), mul(iteration, int(each[1] - each[0]))) for each in (ranks, table[ranks]))
    values = {old: new for old, new in zip(geometry.threads, geometry.thread_at(rank), strict=True) if old is not ZERO}
    return values | {each: each for each in counters}, [*counters, iteration], offset


def _by_digits(geometry: Geometry, offset: Term, guard: Term, counters: Sequence[Term]) -> _Linear | None:
    """For `tile[e / 8][e % 8]`: each index is cut where its steps through the array change."""
    variables = [*(thread for thread, _ in geometry.thread_ranges), *counters]
    lengths = [indices.span(each)[1] + 1 for each in variables]
    if math.prod(lengths) > 1 << 16:
        return None
    places = np.indices([*map(int, lengths)])
    if (found := tabulate(offset, dict(zip(variables, places, strict=True)))) is None:
        return None
    table = np.broadcast_to(found, places[0].shape)
    offset, rest = const(int(table.flat[0])), table - table.flat[0]
    values, unknowns = dict.fromkeys(variables, ZERO), []
    for axis, variable in enumerate(variables):
        line, stride = np.moveaxis(table, axis, -1).reshape(-1, table.shape[axis])[0] - table.flat[0], 1
        while len(line) > 1:
            run = next((at for at, value in enumerate(line) if value != at * line[1]), len(line))
            if len(line) % run:
                return None
            unknowns.append(indices.counter(const(run)))
            values[variable] = add(values[variable], mul(unknowns[-1], stride))
            offset, rest = add(offset, mul(unknowns[-1], int(line[1]))), rest - places[axis] // stride % run * line[1]
            line, stride = line[::run], stride * run
    return None if rest.any() else (values, unknowns, offset)


def _solve(
    name: str, unknowns: Sequence[Term], offset: Term, wanted: Term
) -> tuple[dict[Term, Term], list[Term]] | None:
    digits = []
    for unknown in unknowns:
        parts, last = indices.linear(offset, unknown), indices.span(unknown)[1]
        if parts is None or not parts[0].is_const or (parts[0].data < 0 and last == math.inf):
            return None
        weight, offset = parts[0].data, parts[1]
        offset = add(offset, weight * int(last)) if weight < 0 else offset
        digits += [(abs(weight), last, weight < 0, unknown)] * (last > 0)
    digits.sort(key=lambda digit: -digit[0])
    rest, solution, conditions = sub(wanted, offset), dict.fromkeys(unknowns, ZERO), []
    for at, (weight, last, is_reversed, unknown) in enumerate(digits):
        if weight <= sum(lower * most for lower, most, *_ in digits[at + 1 :] if lower):
            raise Refusal("race", f"several threads may write one element of `{name}`")
        digit = indices.floordiv(rest, const(weight))
        rest = sub(rest, mul(digit, weight))
        conditions.append(at_least_zero(digit) if at == 0 else TRUE)
        conditions.append(at_least_zero(sub(int(last), digit)) if last < math.inf else TRUE)
        solution[unknown] = sub(int(last), digit) if is_reversed else digit
    return solution, [*conditions, is_zero(rest)]
