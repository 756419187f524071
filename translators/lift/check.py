"""Checks specs against the kernels that they were lifted from, by running both on the same inputs."""

import functools
import importlib.util
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portkit.backends.toolchains import hip
from portkit.runtime.kernel import Kernel
from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import CompileError, PortkitError, ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence
from portkit.translators.lift.checking import on_gpu
from portkit.translators.lift.checking.candidates import CONVENTION, trials_for_candidate
from portkit.translators.lift.checking.comparing import Verdict, compare
from portkit.translators.lift.checking.on_cpu import Originals
from portkit.translators.lift.checking.planning import trials_for
from portkit.translators.lift.checking.trials import Trial
from portkit.translators.lift.cpp.excerpt import excerpt
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.port import LiftedPort
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing import files
from portkit.translators.result import Port

__all__ = ["CONVENTION", "Verdict", "check_candidate", "checked", "verdicts"]

_Subject = tuple[Attempt, Kernel, list[Trial]]
_NOTHING_RUNS = "there is neither an NVIDIA GPU nor the HIP toolchain to run the original on"


def checked(port: Port, arch: str | None = None, is_required: bool = True) -> LiftedPort:
    """Without the specs that differ from their originals. One that cannot be run is an error if `is_required`."""
    assert isinstance(port, LiftedPort)
    found, kernels, problems = verdicts(port, arch), [], list(port.problems)
    for attempt in port.kernels:
        verdict = found.get(attempt)
        if verdict and verdict.evidence and not verdict.matches:
            message = f"`{attempt.name}` is not lifted: its spec {verdict}"
            help = "if the original has no race and reads nothing undefined, the fault is portkit's"
            refusal = Diagnostic("error", "lift-mismatch", message, attempt.location, help)
            attempt = replace(attempt, lift=None, text="", refusal=refusal)
        elif verdict:
            help = "run `portkit setup hip`" * (verdict.detail == _NOTHING_RUNS)
            problem = Diagnostic("note", "lift-checked", f"`{attempt.spec_name}` {verdict}", attempt.location, help)
            lacking = replace(problem, severity="error" if is_required else "warning", code="lift-unchecked")
            problems.append(problem if verdict.matches else lacking)
        kernels.append(attempt)
    evidence = min((each.evidence for each in found.values()), default=Evidence.SKIPPED)
    port = replace(port, problems=tuple(problems), checked_for=(arch or "auto") if found else None, evidence=evidence)
    return port.with_kernels(kernels)


def verdicts(port: LiftedPort, arch: str | None = None) -> dict[Attempt, Verdict]:
    """The original runs on an NVIDIA GPU if there is one, unless `arch` names an AMD chip, and else as HIP."""
    found: dict[Attempt, Verdict] = {}
    for file in port.files:
        attempts = [each for each in port.kernels if each.lift and each.destination == file.destination]
        subjects = [(each, files.load(each.spec)[each.spec_name], trials_for(each)) for each in attempts]
        found |= zip(attempts, _check(subjects, port.target, arch), strict=True)
    return found


def check_candidate(attempt: Attempt, spec: Kernel, arch: str | None = None) -> Verdict:
    """For a spec that follows CONVENTION. The original is launched as its source launches it."""
    try:
        trials = trials_for_candidate(attempt, spec)
    except Refusal as refusal:
        is_wrong = refusal.code == "lift-candidate"
        return Verdict(False, Evidence.COMPILED if is_wrong else Evidence.SKIPPED, refusal.message)
    except PortkitError as error:
        return Verdict(False, Evidence.COMPILED, error.diagnostic.message)
    if not trials:
        return Verdict.skipped("no launch of it could be read")
    return _check([(attempt, spec, trials)], "spec", arch)[0]


def _check(subjects: Sequence[_Subject], target: str, arch: str | None) -> list[Verdict]:
    amd = arch if (arch or "").startswith("gfx") else None
    if subjects and not amd and on_gpu.is_present():
        return [on_gpu.check(each.cuda, each.cpp_name, kernel, trials, target) for each, kernel, trials in subjects]
    if not subjects or hip.find(for_cpu=True) is None:
        return [Verdict.skipped(_NOTHING_RUNS)] * len(subjects)
    try:
        return _check_as_hip(subjects, target, amd)
    except (CompileError, ToolchainError, UnsupportedError) as error:
        if len(subjects) == 1:
            return [Verdict.skipped(error.diagnostic.message)]
        # One kernel that does not build must not leave the others unchecked.
        halves = subjects[: len(subjects) // 2], subjects[len(subjects) // 2 :]
        return [verdict for half in halves for verdict in _check(half, target, arch)]


def _check_as_hip(subjects: Sequence[_Subject], target: str, arch: str | None) -> list[Verdict]:
    names = list(dict.fromkeys(attempt.cpp_name for attempt, _, _ in subjects))
    declared = list(dict.fromkeys(attempt.instance.declared for attempt, _, _ in subjects))
    source = excerpt(subjects[0][0].instance.unit, declared, re.findall(r"\w+", " ".join(names)))
    symbols = {operand.symbol for _, _, trials in subjects for trial in trials for operand in trial.operands} - {""}
    backend = "triton" if target == "triton" and importlib.util.find_spec("triton") else None
    with tempfile.TemporaryDirectory(prefix="portkit-") as folder:
        program = Originals(source, names, sorted(symbols), arch, Path(folder))
        return [
            compare(functools.partial(program.run, attempt.cpp_name), kernel, trials, backend, Evidence.CPU)
            for attempt, kernel, trials in subjects
        ]
