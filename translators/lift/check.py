"""Checks specs against the kernels that they were lifted from, by running both on the same inputs."""

import functools
import itertools
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from portkit.backends.cuda.device import open_device
from portkit.diagnostics import Diagnostic, Location
from portkit.errors import CompileError, PortkitError, ToolchainError, UnsupportedError
from portkit.evidence import Evidence
from portkit.ir.operations import Array
from portkit.language.kernel import Kernel
from portkit.translators.lift.checking.candidates import CONVENTION, trials_for_candidate
from portkit.translators.lift.checking.comparing import compare, spec_runner
from portkit.translators.lift.checking.on_cpu import Originals
from portkit.translators.lift.checking.on_gpu import Original
from portkit.translators.lift.checking.planning import trials_for
from portkit.translators.lift.checking.trials import Trial
from portkit.translators.lift.cpp.excerpt import excerpt
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.port import LiftedPort
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import files
from portkit.translators.reports.text import counted
from portkit.translators.result import Port

__all__ = ["CONVENTION", "Verdict", "check_candidate", "check_port", "verdicts"]

_DYNAMIC_SHARED_BYTES = 32 << 10


@dataclass(frozen=True)
class Verdict:
    kernel: str
    location: Location
    matches: bool
    evidence: Evidence
    detail: str

    def __str__(self) -> str:
        if self.evidence is Evidence.SKIPPED:
            return f"`{self.kernel}` was not checked ({self.evidence}: {self.detail})"
        relation = "matches" if self.matches else "differs from"
        return f"`{self.kernel}` {relation} the original ({self.evidence}): {self.detail}"


@dataclass(frozen=True)
class _Subject:
    attempt: Attempt
    kernel: Kernel
    trials: list[Trial]


def verdicts(port: Port, arch: str | None = None) -> list[Verdict]:
    """The original runs on an NVIDIA GPU if there is one, unless `arch` names an AMD chip, and else as HIP."""
    assert isinstance(port, LiftedPort)
    found: list[Verdict] = []
    for _, attempts in itertools.groupby(port.kernels, lambda each: each.destination):
        subjects = [
            _Subject(each, files.load(spec_of(each))[each.spec_name], trials_for(each.lift))
            for each in attempts
            if each.lift
        ]
        found += _check(subjects, port.target, arch) if subjects else []
    return found


def spec_of(attempt: Attempt) -> str:
    """A file with its spec alone."""
    assert attempt.lift
    return files.spec_text("", [attempt.lift.text.function(attempt.spec_name, "")])


def check_port(port: Port, arch: str | None = None) -> list[Diagnostic]:
    return [
        Diagnostic("note", "checked", str(each), each.location)
        if each.matches
        else Diagnostic("error", "mismatch", str(each), each.location)
        if each.evidence
        else Diagnostic("warning", "unchecked", str(each), each.location)
        for each in verdicts(port, arch)
    ]


def check_candidate(attempt: Attempt, spec: Kernel, arch: str | None = None) -> Verdict:
    """For a spec that follows CONVENTION. The original is launched as its source launches it."""
    try:
        trials = trials_for_candidate(attempt, spec)
    except (Refusal, PortkitError) as error:
        message = error.message if isinstance(error, Refusal) else error.diagnostic.message
        is_wrong = not isinstance(error, Refusal) or error.code == "lift-candidate"
        return Verdict(
            attempt.spec_name, attempt.location, False, Evidence.COMPILED if is_wrong else Evidence.SKIPPED, message
        )
    return _check([_Subject(attempt, spec, trials)], "spec", arch)[0]


def _has_nvidia_gpu() -> bool:
    try:
        return bool(open_device())
    except ToolchainError:
        return False


def _check(subjects: Sequence[_Subject], target: str, arch: str | None) -> list[Verdict]:
    is_amd = (arch or "").startswith("gfx")
    try:
        if is_amd or not _has_nvidia_gpu():
            return _check_as_hip(subjects, target, arch if is_amd else None)
        originals = [Original(each.attempt.cuda, each.attempt.cpp_name) for each in subjects]
        return [_judge(each, target, original.run, True) for each, original in zip(subjects, originals, strict=True)]
    except (CompileError, UnsupportedError) as error:
        if len(subjects) == 1:
            return [_skipped(subjects[0], error.diagnostic.message)]
        # One kernel that does not build must not leave the others unchecked.
        halves = subjects[: len(subjects) // 2], subjects[len(subjects) // 2 :]
        return [verdict for half in halves for verdict in _check(half, target, arch)]


def _check_as_hip(subjects: Sequence[_Subject], target: str, arch: str | None) -> list[Verdict]:
    attempts = [each.attempt for each in subjects]
    names = list(dict.fromkeys(each.cpp_name for each in attempts))
    declared = list(dict.fromkeys(each.instance.declared for each in attempts))
    source = excerpt(declared[0].index, declared, re.findall(r"\w+", " ".join(names)))
    symbols = {operand.symbol for each in subjects for trial in each.trials for operand in trial.operands} - {""}
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder:
        program = Originals(source, names, sorted(symbols), arch, Path(folder))
        return [_judge(each, target, functools.partial(program.run, each.attempt.cpp_name), False) for each in subjects]


def _judge(subject: _Subject, target: str, original: Callable[[Trial, Sequence[Array]], None], on_gpu: bool) -> Verdict:
    attempt, backend = subject.attempt, "triton" if target == "triton" else "cuda" if on_gpu else None
    trials = [with_shared_memory(trial, attempt) for trial in subject.trials]
    outcome = compare(original, subject.kernel, spec_runner(subject.kernel, backend, on_gpu), trials)
    if not outcome.runs and not outcome.difference:
        lack = "no arguments were found that meet its assumptions" if attempt.lift else "no launch of it could be read"
        return _skipped(subject, outcome.fault or ("the original changed nothing" if trials else lack))
    ours, theirs = f"as {backend}" if backend else "interpreted", "as it is" if on_gpu else "as HIP"
    how = f"the spec {ours}, and the original {theirs}"
    detail = outcome.difference or f"{counted(outcome.runs, 'run')} of {how}"
    evidence = Evidence.DEVICE if on_gpu else Evidence.CPU
    return Verdict(attempt.spec_name, attempt.location, not outcome.difference, evidence, detail)


def with_shared_memory(trial: Trial, attempt: Attempt) -> Trial:
    return replace(trial, shared_bytes=_DYNAMIC_SHARED_BYTES) if "extern __shared__" in attempt.cuda else trial


def _skipped(subject: _Subject, reason: str) -> Verdict:
    return Verdict(subject.attempt.spec_name, subject.attempt.location, False, Evidence.SKIPPED, reason)
