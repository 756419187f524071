"""What a variable holds after a loop that updates it: a reduction if the order does not matter, else a fold."""

from collections.abc import Collection, Sequence

from portkit.ir.dtypes import f32, f64
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Carry, Range
from portkit.translators.lift.algebra.operations import apply, cast, identity, replacing, where
from portkit.translators.lift.algebra.terms import Binding, Term, const, make, subterms, symbol
from portkit.translators.lift.execution.machine import Machine
from portkit.translators.lift.execution.threads import Geometry
from portkit.translators.lift.refusal import Refusal

NO_NANS = "No NaN is among the values of which a comparison picks the largest or smallest."


def carry(variable: Term, initial: Term, updated: Term) -> Carry:
    dtype = variable.dtype
    return Carry(variable, const(0, dtype) if initial.op == "unset" else cast(initial, dtype), cast(updated, dtype))


def needed(used: Collection[Term], carries: Sequence[Carry]) -> tuple[Carry, ...]:
    """Those among `used`, and those that they depend on."""
    while True:
        found = tuple(each for each in carries if each.variable in used)
        wider = {*used, *(part for each in found for part in each.updated.free)}
        if len(wider) == len(used):
            return found
        used = wider


def require_unshared(geometry: Geometry, carries: Sequence[Carry], variables: Collection[Term]) -> None:
    """One symbol stands for a variable in every thread, so threads may exchange it only if all hold the same."""
    for each in needed(geometry.borrowed.intersection(variables), carries):
        sources = each.initial.free | each.updated.free
        if not sources.isdisjoint(geometry.thread_symbols):
            raise exchanged()
        # An outer loop's variables may be among them.
        geometry.borrowed |= sources


def exchanged() -> Refusal:
    return Refusal(
        "loop", "threads exchange what this loop carries, and its iterations are not a small constant number"
    )


def result(machine: Machine, wanted: Carry, carries: Sequence[Carry], counted: Range) -> Term:
    group = needed({wanted.variable}, carries)
    variables = {each.variable for each in group}
    if any(not variables.isdisjoint(term.free) for term in subterms([wanted.updated], "at")):
        raise exchanged()
    counter, extent = counted
    # The loop's stores keep the original symbols.
    fresh = {counter: indices.counter(extent, counter.name)}
    rename = replacing(fresh)
    kinds = ("add", "fmax", "fmin") if wanted.variable.dtype.is_float else ("add", "max", "min")
    for kind in kinds if len(group) == 1 and wanted.variable.dtype.bytes >= 4 else ():
        if share := _share(wanted.updated, wanted.variable, kind):
            if kind[0] == "f" and kind not in wanted.updated.ops:
                machine.assumptions[NO_NANS] = None
            total = operations.reduce(kind, rename(share), [(fresh[counter], extent)])
            return total if wanted.initial is identity(kind, total.dtype) else apply(kind, wanted.initial, total)
    fresh |= {each.variable: symbol("var", each.variable.dtype, each.variable.name) for each in group}
    rename = replacing(fresh)
    key = (*(each.updated for each in group), counter)
    args = (extent, *(each.initial for each in group), *(rename(each.updated) for each in group))
    fold = machine.folds.setdefault(
        key, make("fold", wanted.variable.dtype, args, Binding("fold", tuple(fresh.values())))
    )
    return make("item", wanted.variable.dtype, (fold,), group.index(wanted))


def _share(term: Term, variable: Term, kind: str) -> Term | None:
    """What one iteration combines with `variable`, if `term` is such a combination."""
    if term is variable:
        return identity(kind, term.dtype)
    term = operations.with_comparison_inside(term)
    parts = ("add", term.args[0], apply("neg", term.args[1])) if term.op == "sub" else operations.joined(term)
    if parts and parts[0] == kind:
        inner, other = parts[1:] if variable in parts[1].free else parts[:0:-1]
        share = None if variable in other.free else _share(inner, variable, kind)
        return share and (other if share is identity(kind, term.dtype) else apply(kind, share, other))
    if term.op == "where" and variable not in term.args[0].free:
        first, second = (_share(branch, variable, kind) for branch in term.args[1:])
        return where(term.args[0], first, second) if first and second else None
    # A float that a double is added to.
    if term.op == "cast" and {term.dtype, term.args[0].dtype} == {f32, f64}:
        share = _share(term.args[0], variable, kind)
        return share and cast(share, term.dtype)
    return None
