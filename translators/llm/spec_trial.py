"""Tests a model's spec against the original kernel. This runs in a process of its own, under limits."""

import ast
import contextlib
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portkit.ir.operations import Array
from portkit.runtime.kernel import Kernel
from portkit.support.errors import PortkitError
from portkit.support.evidence import Evidence
from portkit.translators.hip.tables import tables
from portkit.translators.lift import sites
from portkit.translators.lift.check import check_candidate
from portkit.translators.lift.checking.agreement import difference, tolerance_of
from portkit.translators.lift.checking.candidates import trials_for_candidate
from portkit.translators.lift.checking.comparing import call_arguments
from portkit.translators.lift.checking.trials import Trial
from portkit.translators.lift.cpp.unit import read_units
from portkit.translators.lift.execution.kernel import Instance
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import files
from portkit.translators.llm.conversation import Rejected, Unproven
from portkit.translators.llm.coverage_gaps import check_nothing_is_dropped, spec_mutants
from portkit.translators.llm.outcomes import mark
from portkit.translators.porting.draft import Settings
from portkit.translators.project.compile_commands import absolute
from portkit.translators.project.loading import Request, load
from portkit.translators.reports.text import counted
from portkit.translators.result import Assist


class _OutOfTime(BaseException):
    """No `except Exception` in what it interrupts may take it."""


@dataclass(frozen=True)
class SpecTrial:
    request: Request
    settings: Settings
    target: str
    arch: str | None
    seconds: float
    # A lifted unit does not pickle, so the kernel is found again: by its unit, its place there and its instance.
    root: Path
    position: int
    instance: str

    def judge(self, asked: Assist) -> tuple[Assist, str]:
        """The verdict on `asked.code`, and its file for the target unless it failed."""
        try:
            try:
                assist = self._prove(asked)
            except Unproven as gap:
                assist = replace(asked, status="unverified", evidence=Evidence.COMPILED, reason=str(gap))
            spec = _marked(asked.code, mark(assist))
            module = files.triton_of(files.load(spec)[asked.function]) if self.target == "triton" else spec
        except Rejected as rejection:
            return replace(asked, reason=str(rejection)), ""
        except PortkitError as error:
            return replace(asked, reason=f"does not compile: {error.diagnostic.message}"), ""
        except _OutOfTime:
            return replace(asked, reason=f"makes a spec that ran for more than {self.seconds:g} s"), ""
        return assist, module

    def _prove(self, asked: Assist) -> Assist:
        attempt, kernel = self._attempt(asked), files.load(asked.code)[asked.function]
        files.compiled(kernel)
        try:
            trials = trials_for_candidate(attempt, kernel)
        except Refusal:  # The check says whose fault that is.
            trials = []
        try:
            results = self._results(kernel, trials)
        except PortkitError as error:
            raise Rejected(f"fails when it is run: {error.diagnostic.message}") from None
        verdict = check_candidate(attempt, kernel, self.arch)
        if verdict.evidence is Evidence.SKIPPED:
            raise Unproven(f"it cannot be compared with the original: {verdict.detail}")
        if not verdict.matches:
            raise Rejected(f"does not match the original: {verdict.detail}")
        check_nothing_is_dropped(attempt, asked.code)
        broken = list(spec_mutants(asked.code))
        for mutant in broken:
            try:
                others = self._results(files.load(mutant.text)[asked.function], trials)
            except (PortkitError, _OutOfTime):
                raise Unproven(f"it matches, but the test cannot be tried {mutant.description}") from None
            if not any(difference(*pair, tolerance_of(kernel)) for pair in zip(others, results, strict=True)):
                raise Unproven(f"it matches, but on these inputs it would also match {mutant.description}")
        reason = f"it matches in {verdict.detail}"
        reason += f", and its {counted(len(broken), 'broken version')} do not" if broken else ""
        return replace(asked, status="applied", evidence=verdict.evidence, reason=reason)

    def _attempt(self, asked: Assist) -> Attempt:
        project = load(self.request, lambda name: tables().header(name) is not None)
        root = project.sources[absolute(self.root)]
        (unit,) = read_units(project, {root: project.closure(root)}, self.settings.cuda_arch)
        declared = unit.declarations[self.position]
        found = sites.by_instance(list(sites.find_sites(unit, declared))).get(self.instance, [])
        instance = found[0].instance if found else Instance(unit, declared)
        return Attempt(instance, asked.location, Path(), asked.function, tuple(found))

    def _results(self, kernel: Kernel, trials: Sequence[Trial]) -> list[Array]:
        """Every array of every trial, after the interpreter has run the spec."""
        results = []
        for trial in trials:
            arrays = trial.arrays()
            with _deadline(self.seconds):
                kernel(**call_arguments(kernel, trial, arrays))
            results += arrays
        return results


@contextlib.contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _marked(spec: str, text: str) -> str:
    """With `text` as the docstring of the file and of each function, from where it also reaches Triton's launcher."""
    lines = spec.splitlines()
    for function in reversed([one for one in ast.parse(spec).body if isinstance(one, ast.FunctionDef)]):
        lines.insert(function.lineno, f'    """{text}"""')
    return "\n".join([f'"""{text}"""', "", *lines, ""])
