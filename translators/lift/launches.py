"""Holds what a spec assumes of the launch against the launches in the source."""

from collections.abc import Iterator

import numpy as np

from portkit.support.diagnostics import Diagnostic, Severity
from portkit.translators.lift.algebra.logic import at_least_zero
from portkit.translators.lift.algebra.operations import compare, substitute
from portkit.translators.lift.algebra.terms import Term, in_order
from portkit.translators.lift.execution.threads import tabulate
from portkit.translators.lift.execution.values import Pointer
from portkit.translators.lift.lifting import Lift
from portkit.translators.lift.sites import Site, passed, whole_numbers
from portkit.translators.lift.writing.spec import condition_text, describe

_SIZES = (1, 3, 64, 100, 1000, 1024, 4096, 30001)
_SAMPLES = 256


def check_launches(lift: Lift) -> Iterator[Diagnostic]:
    """An error where the spec cannot be what a launch computes, and a warning where it may not be."""
    plan, names, geometry = lift.plan, lift.text.names, lift.plan.trace.geometry
    for site in (each for each in lift.sites if each.grid or each.block):
        given = passed(plan.trace.parameters, site)
        known = whole_numbers(given)
        for ours, theirs in ((geometry.grid_sizes, site.grid), (geometry.block_sizes, site.block)):
            known |= {size: value for size, value in zip(ours, theirs or (), strict=False) if not size.is_const}
        claims = {each: condition_text(each, names) for each in plan.requirements if each.free <= names.keys()}
        claims |= {at_least_zero(size): f"{names[size]} >= 0" for size in in_order(plan.sizes) if size in names}
        for need in (each for each in plan.needs if each.extent.free | each.size.free <= known.keys()):
            # Unknowns that only one side has may be tied to the other's in ways that cannot be seen from here.
            if (free := substitute(need.extent, known).free) == substitute(need.size, known).free or not free:
                claims[compare("eq" if need.is_exact else "le", need.size, need.extent)] = describe(need, plan, names)
        for claim, text in claims.items():
            holds = _sampled(substitute(claim, known)) if claim.free <= known.keys() else None
            is_launch = not claim.free.isdisjoint((*geometry.grid_sizes, *geometry.block_sizes))
            if holds is not None and not holds.any():
                yield _at(site, "error", f"the spec would need {text}, which this launch does not have")
            elif holds is not None and not holds.all() and is_launch:
                yield _at(site, "warning", f"the spec needs {text}, which this launch has only for some sizes")
        tensors = [(each, value.space) for each in plan.tensors if isinstance(value := given.get(each.buffer), Pointer)]
        for tensor, space in tensors:
            twin = next((other for other, its in tensors if its is space and other is not tensor), None)
            if space is None:
                yield _at(site, "warning", f"this launch passes a null `{tensor.buffer.name}`, and the spec needs one")
            elif twin and tensor.role != "input":
                message = f"`{tensor.buffer.name}` and `{twin.buffer.name}` are one array here, and the spec takes two"
                yield _at(site, "warning", message)


def _sampled(claim: Term) -> np.ndarray | None:
    random = np.random.default_rng(0)
    return tabulate(claim, {part: random.choice(_SIZES, _SAMPLES) for part in in_order(claim.free)})


def _at(site: Site, severity: Severity, message: str) -> Diagnostic:
    return Diagnostic(severity, "lift-launch", message, site.instance.unit.program.locate(site.token))
