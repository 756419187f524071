"""Runs a port, and compares what it prints with what the original does."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.backends.programs import ProgramResult, build_program
from portkit.support.errors import InputError, UnsupportedError
from portkit.support.evidence import Evidence
from portkit.support.text import MEGABYTE, read_verbatim
from portkit.translators.project.compile_commands import Flags, absolute
from portkit.translators.result import Port


@dataclass(frozen=True)
class Outcome:
    """What a program printed, and how it ended."""

    stdout: str
    exit_status: int
    # Where the output comes from, in words.
    origin: str


@dataclass(frozen=True)
class Run:
    arguments: Sequence[str] = ()
    timeout: float | None = None


@dataclass(frozen=True)
class Verdict:
    evidence: Evidence = Evidence.SKIPPED
    # What the port was compared with, in words, or else the reason why it was not.
    compared_with: str | None = None
    reason: str | None = None
    differences: Sequence[str] = ()
    stderr: str = ""
    libraries_not_run: Sequence[str] = ()

    @property
    def matches(self) -> bool:
        return self.compared_with is not None and not self.differences


def compare_program(
    port: Port, files: Sequence[Path], expected: Outcome, arch: str | None, run: Run, scratch: Path
) -> Verdict:
    try:
        result = run_port(port, files, arch, run, scratch)
    except UnsupportedError as refusal:
        return Verdict(reason=refusal.diagnostic.message)
    found = differences(expected, Outcome(result.stdout, result.exit_status, f"the port for {result.arch}"))
    return Verdict(result.evidence, expected.origin, None, found, result.stderr, result.libraries_not_run)


def compare_kernels(checked: Port) -> Verdict:
    """What the check of lifted kernels comes to."""
    if checked.evidence < Evidence.CPU:
        return Verdict(checked.evidence, reason="the original kernels cannot run here")
    errors = [f"{found.location}: {found.message}" for found in checked.problems if found.severity == "error"]
    return Verdict(checked.evidence, "the original kernels", None, errors)


def recorded(path: Path) -> Outcome:
    """A recording is of a run that succeeded."""
    return Outcome(read_verbatim(path, 256 * MEGABYTE)[0], 0, f"the output recorded in {path}")


def run_original(files: Sequence[Path], flags: Flags, run: Run, scratch: Path) -> Outcome:
    program = build_program(files, scratch, target="cuda", include_dirs=flags.include_dirs, defines=flags.defines)
    if program.evidence is not Evidence.DEVICE:
        raise InputError(
            "there is no NVIDIA GPU here on which to run the original",
            "record its output on one, and pass that file with --expect",
        )
    result = program.run(run.arguments, timeout=run.timeout)
    return Outcome(result.stdout, result.exit_status, f"the original on an {result.arch} GPU")


def run_port(port: Port, files: Sequence[Path], arch: str | None, run: Run, scratch: Path) -> ProgramResult:
    named = {absolute(file) for file in files}
    units = [file for file in port.files if absolute(file.source) in named]
    flags = units[0].flags or Flags()
    program = build_program(
        [unit.destination for unit in units],
        scratch,
        target=port.target,
        arch=arch,
        include_dirs=flags.include_dirs,
        defines=flags.defines,
    )
    return program.run(run.arguments, timeout=run.timeout)


def differences(expected: Outcome, actual: Outcome) -> list[str]:
    """Nothing if they agree. Line ends, and newlines at the very end, do not count."""
    before, after = (re.split(r"\r?\n", outcome.stdout.rstrip("\r\n")) for outcome in (expected, actual))
    found = list(difflib.unified_diff(before, after, expected.origin, actual.origin, n=1, lineterm=""))
    if expected.exit_status != actual.exit_status:
        found.append(f"the port ended with status {actual.exit_status}, not {expected.exit_status}")
    return found
