"""Reads what `portkit check --json` and the jobs of a workflow left behind."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.checking.report import FORMAT
from portkit.support.errors import InputError
from portkit.support.evidence import Evidence
from portkit.support.text import read_text
from portkit.workflows.jobs import Job


@dataclass(frozen=True)
class Result:
    """One case of one report."""

    kernel: str
    profile: str
    target: str
    status: str
    evidence: Evidence
    message: str
    reproduce: str
    is_quick: bool
    is_of_wheel: bool


@dataclass(frozen=True)
class Gap:
    """A job or a report that gave no results, or did not succeed."""

    name: str
    what: str
    # The profile that it was to check on a device.
    profile: str | None = None


def read_report(path: Path) -> list[Result]:
    try:
        report = json.loads(read_text(path))
        if "error" in report:
            raise InputError(f"{path.name} holds an error: {report['error']['message']}")
        if report.get("format", FORMAT) > FORMAT:
            raise InputError(f"{path.name} has format {report['format']}, and this portkit reads {FORMAT}")
        sources = {case["source"]: case["kernel"] for case in report["cells"]}
        names = list(sources.values())
        return [
            Result(
                kernel=str(case["kernel"] if names.count(case["kernel"]) == 1 else case["source"]),
                profile=str(case["profile"] or ""),
                target=str(case["target"]),
                status={name: name for name in ("passed", "failed", "skipped")}[case["status"]],
                evidence=Evidence[case["evidence"].upper()],
                message=str(case["message"]),
                reproduce=str(case["failure"]["reproduce"]) if case["failure"] else "",
                is_quick=bool(report.get("quick")),
                is_of_wheel=bool(report.get("wheel")),
            )
            for case in report["cells"]
        ]
    except (ValueError, TypeError, KeyError, RecursionError, AttributeError):
        raise InputError(f"{path.name} is not a whole report of `portkit check --json`") from None


def read_reports(paths: Sequence[Path]) -> tuple[list[Result], list[Gap]]:
    """A folder stands for its JSON files."""
    results, gaps = [], []
    for path in paths:
        for file in sorted(path.glob("*.json")) or [path]:
            try:
                results += read_report(file)
            except InputError as error:
                gaps.append(Gap(file.stem, error.diagnostic.message))
    return results, gaps


def read_jobs(folder: Path, jobs: Sequence[Job]) -> tuple[list[Result], list[Gap]]:
    results, gaps = [], []
    for job in jobs:
        found, lacking = read_reports([folder / report for report in job.reports])
        results += found
        ending = folder / f"{job.name}.status"
        status = read_text(ending).strip() if ending.is_file() else ""
        if status != "success" or lacking:
            ended = {"": "missing", "success": "incomplete", "failure": "failed"}.get(status, status)
            causes = "; ".join(gap.what for gap in lacking) if status else "it did not run, or left nothing"
            profile = job.runner.profile.name if job.runner and lacking else None
            gaps.append(Gap(job.name, f"{ended}: {causes}" if causes else ended, profile))
    return results, gaps
