"""Ports the census, runs it, and compares each result with the recording."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from portkit.backends.hip.executor.tools import scratch_folder
from portkit.backends.programs import Program, build_program
from portkit.support.errors import CompileError
from portkit.support.evidence import Evidence
from portkit.support.progress import counting
from portkit.translators.census.accuracy import disagreeing
from portkit.translators.census.cases import Case
from portkit.translators.census.operands import Values, is_floating, rows_of
from portkit.translators.census.programs import Batch, batches, blamed
from portkit.translators.census.results import SAMPLES, Key, Result, recording
from portkit.translators.porting.draft import Settings
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.targets import TARGETS
from portkit.translators.writing import write


class Outcome(StrEnum):
    AGREES = "agrees"
    # `translate` says so at the line, which is no fault.
    REFUSED = "is refused"
    DIFFERS = "differs"
    DOES_NOT_BUILD = "does not build"
    DID_NOT_RUN = "did not run"


@dataclass(frozen=True)
class Finding:
    case: Case
    outcome: Outcome
    detail: str = ""

    @property
    def is_fault(self) -> bool:
        return self.outcome not in (Outcome.AGREES, Outcome.REFUSED)


@dataclass(frozen=True)
class Replay:
    findings: Sequence[Finding]
    evidence: Evidence = Evidence.SKIPPED
    arch: str = ""


def replay(cases: Sequence[Case], target: str, arch: str | None = None, jobs: int = 1) -> Replay:
    with scratch_folder() as scratch:
        ports = [_port(batch, target, scratch / batch.name) for batch in batches(cases)]
        with ThreadPoolExecutor(jobs) as pool:
            parts = list(counting(pool.map(lambda port: _run(port, arch), ports), len(ports), "building and running"))
    last = max(parts, key=lambda part: part.evidence)
    return replace(last, findings=[finding for part in parts for finding in part.findings])


@dataclass(frozen=True)
class _Port:
    # The cases that are left, and what became of the others.
    batch: Batch
    findings: Sequence[Finding]
    target: str
    path: Path
    added_lines: int


def _port(batch: Batch, target: str, folder: Path, findings: Sequence[Finding] = ()) -> _Port:
    source = batch.write(folder)
    shutil.rmtree(folder / target, ignore_errors=True)
    port = TARGETS[target].port(Request((source,)), Placement(folder / target), Settings())
    errors = [one for one in port.diagnostics if one.severity == "error"]
    refused = {
        case: Finding(case, Outcome.REFUSED, error.message)
        for error in errors
        if error.location and Path(error.location.path).name == source.name
        if (case := batch.case_at(error.location.line))
    }
    if refused:
        return _port(batch.without(refused), target, folder, [*findings, *refused.values()])
    if errors := errors or write(port):
        raise CompileError(f"the census cannot be ported: {errors[0]}")
    unit = next(file for file in port.files if file.source.name == source.name)
    return _Port(batch, findings, target, unit.destination, unit.after.count("\n") - unit.before.count("\n"))


def _run(port: _Port, arch: str | None) -> Replay:
    try:
        program = build_program([port.path], port.path.parent, target=port.target, arch=arch)
    except CompileError as error:
        if not (broken := blamed(port.batch, error.diagnostic.message, port.added_lines)):
            raise
        findings = [*port.findings, *(Finding(case, Outcome.DOES_NOT_BUILD, why) for case, why in broken.items())]
        return _run(_port(port.batch.without(broken), port.target, port.path.parent.parent, findings), arch)
    return Replay([*port.findings, *_findings(port.batch, program)], program.evidence, program.arch)


def _findings(batch: Batch, program: Program) -> Iterator[Finding]:
    results, failure = batch.run(program, SAMPLES)
    for case in batch.cases:
        if any((str(case), side) not in results for side in case.sides):
            yield Finding(case, Outcome.DID_NOT_RUN, f"the program ended with {failure}")
        else:
            difference = next(filter(None, (_difference(case, side, results) for side in case.sides)), "")
            yield Finding(case, Outcome.DIFFERS if difference else Outcome.AGREES, difference)


def _difference(case: Case, side: str, results: dict[Key, Result]) -> str:
    recorded, _ = recording()
    wanted, given = recorded[str(case), side], results[str(case), side]
    if given.type != wanted.type:
        return f"on the {side}, it gives {given.type}, and CUDA {wanted.type}"
    wrong = disagreeing(case, side, wanted.element, wanted.values, given.values)
    # Where CUDA's host and device disagree, the host's answer is its C library's, which nothing promises.
    if side == "host" and "device" in case.sides:
        wrong &= disagreeing(case, side, wanted.element, recorded[str(case), "device"].values, given.values)
    if not wrong.any():
        return ""
    at = int(np.argmax(wrong))
    operands = ", ".join(_shown(row.values(len(wrong))[at]) for row in rows_of(case))
    return (
        f"on the {side}, {f'({operands})' if operands else 'it'} gives {_shown(given.values[at])}, and CUDA"
        f" {_shown(wanted.values[at])} ({wrong.sum()} of {len(wrong)} samples differ)"
    )


def _shown(members: Values) -> str:
    texts = [repr(float(one)) if is_floating(one.dtype) and one.itemsize < 4 else str(one) for one in members]
    return texts[0] if len(texts) == 1 else f"{{{', '.join(texts)}}}"
