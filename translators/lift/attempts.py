"""Tries each kernel of a translation unit, once for each instance that the unit uses."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import PortkitError
from portkit.support.text import printable
from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.optouts import OptOuts
from portkit.translators.lift import sites
from portkit.translators.lift.cpp.unit import Unit
from portkit.translators.lift.execution.kernel import Instance
from portkit.translators.lift.launches import check_launches
from portkit.translators.lift.lifting import Attempt, Lift, lift_instance
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import files
from portkit.translators.lift.writing.text import Names

_GUESSED = "if it is another size, launch the kernel in this file with that, or give it __launch_bounds__"


def kernels_of(unit: Unit) -> Iterator[Declaration]:
    for declared in unit.declarations:
        is_kernel = declared.shape == "function" and declared.is_kernel and not _has_stray_bracket(declared)
        if is_kernel and not _is_ignored(unit, declared.signature.token):
            yield declared


def _has_stray_bracket(declared: Declaration) -> bool:
    text = declared.text
    return not all(text.partner[i] for i in text.among(["("], range(declared.start, declared.brace)))


def overlooked(unit: Unit) -> Iterator[Diagnostic]:
    """The kernels that are in no declaration's head, as after a stray bracket."""
    for holder in unit.declarations:
        marks = unit.text.among(["__global__"], holder.tokens) if holder.shape != "class" else []
        for token in marks[holder.is_kernel and not _has_stray_bracket(holder) :]:
            if not _is_ignored(unit, token):
                message = "this kernel is not lifted: the brackets before it, or its own, do not pair up"
                help = "if an #if chooses between them, pass the -D options of the build"
                yield Diagnostic("error", "lift-unknown", message, unit.program.locate(token), help)


def _is_ignored(unit: Unit, token: int) -> bool:
    source, written = unit.program.site(token)
    return OptOuts(source).ignores(written)


class UnitLifter:
    def __init__(self, unit: Unit, destination: Path, target: str) -> None:
        self._unit, self._destination, self._target = unit, destination, target
        self._names = Names(["torch", "triton", "tl"])

    def attempts(self, declared: Declaration, only: str = "") -> Iterator[Attempt]:
        """`only` picks the instances whose C++ holds it."""
        location, name = self._unit.program.locate(declared.signature.token), declared.name
        uses = sites.by_instance(list(sites.find_sites(self._unit, declared)))
        for found in [each for spelled, each in uses.items() if only in spelled] if uses else [[]]:
            instance = found[0].instance if found else Instance(self._unit, declared)
            attempt = Attempt(instance, location, self._destination, name, tuple(found))
            try:
                if not found and declared.is_template:
                    instance = sites.default_instance(self._unit, declared)
                    message = f"nothing here uses `{name}`, so it is lifted as `{instance}`"
                    remark = Diagnostic("note", "lift-template", message, location)
                    attempt = replace(attempt, instance=instance, remarks=(remark,))
                lifts = lift_instance(instance, found, bools_are_constant=self._target == "spec")
                for lift in lifts:
                    parts = re.findall(r"\w+", str(instance)) if len(uses) > 1 else [name]
                    parts += [lift.plan.trace.geometry.formatted("x")] if len(lifts) > 1 else []
                    yield self._written(attempt, lift, "_".join(parts))
            except Refusal as refusal:
                place = self._unit.program.locate(refusal.token) if refusal.token >= self._unit.start else location
                yield _refused(attempt, Diagnostic("error", refusal.code, refusal.message, place, refusal.help))

    def _written(self, attempt: Attempt, lift: Lift, wanted: str) -> Attempt:
        remarks = [*attempt.remarks, *check_launches(lift)]
        if error := next((each for each in remarks if each.severity == "error"), None):
            return _refused(attempt, error)
        name, where = self._names.fresh(wanted), f"{Path(attempt.location.path).name}:{attempt.location.line}"
        text = lift.text.function(name, files.quotable(f"`{attempt.instance}` of {where}."))
        try:
            kernel = files.load(files.spec_text("", [text]))[name]
            files.compiled(kernel)
            text = files.triton_of(kernel) if self._target == "triton" else text
        except PortkitError as failure:
            raise Refusal("unsupported", f"its spec would not compile, since {failure.diagnostic.message}") from None
        if lift.is_block_guessed:
            shape = lift.plan.trace.geometry.formatted(" x ")
            message = f"no launch of `{attempt.name}` with a constant block was found, so it is taken to be {shape}"
            remarks.append(Diagnostic("warning", "lift-launch", message, attempt.location, _GUESSED))
        return replace(attempt, spec_name=name, lift=lift, text=text, remarks=tuple(remarks))


def _refused(attempt: Attempt, reason: Diagnostic) -> Attempt:
    message = printable(f"`{attempt.name}` is not lifted: {reason.message}")
    return replace(attempt, refusal=replace(reason, message=message))
