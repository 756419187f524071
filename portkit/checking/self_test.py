"""`portkit doctor --self-test`: samples of the library and of the census on this machine, as one report.

Each step is a command in a process of its own, so a crash ends only that, and the report can say how to repeat it.
"""

import itertools
import json
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from portkit.backends.availability import Status
from portkit.support.evidence import Evidence
from portkit.support.processes import ProcessGroup, describe_exit

Verdict = Literal["passed", "failed", "not run"]
# Each brings something that those before it lack, and time may run out before the last.
_SAMPLE = ("softmax", "matmul", "attention", "int8_matmul", "scaled_matmul", "histogram", "layernorm_backward", "rope")
_BEFORE_CENSUS = 2
_MOST_LINES = 30


@dataclass(frozen=True)
class Step:
    command: str
    verdict: Verdict
    # The evidence, or why there is none.
    summary: str
    details: tuple[str, ...] = ()
    seconds: float = 0


def chosen_targets(statuses: Sequence[Status]) -> list[str]:
    """Those that reach a GPU. With none, those that run on the CPU."""
    best = max([Evidence.CPU, *(status.evidence for status in statuses)])
    return [status.target for status in statuses if status.evidence == best and status.target != "ascend"]


def commands_for(targets: Sequence[str]) -> list[list[str]]:
    checks = [["check", kernel, "--quick", "--target", target] for kernel in _SAMPLE for target in targets]
    # CUDA is what the census compares with, and Triton takes no ports.
    censuses = [["census", "--quick", "--to", target] for target in targets if target in ("hip", "sycl")]
    first = _BEFORE_CENSUS * len(targets)
    return [*checks[:first], *censuses, *checks[first:]]


def run(commands: Sequence[Sequence[str]], seconds: float) -> Iterator[Step]:
    """None starts after `seconds`. One that has started gets as long again, from its own start."""
    end = time.monotonic() + seconds
    for words in commands:
        command, started = shlex.join(["portkit", *words]), time.monotonic()
        if started >= end:
            yield Step(command, "not run", "the time was up")
        else:
            yield Step(command, *_run_one(words, seconds), round(time.monotonic() - started, 1))


def with_unfinished(steps: Sequence[Step], commands: Sequence[Sequence[str]]) -> list[Step]:
    """For a report that may be the last, if the next command takes the machine down."""
    reasons = itertools.chain(["**the self-test ended during this step**"], itertools.repeat("it was not reached"))
    return [*steps, *(Step(shlex.join(["portkit", *x]), "not run", next(reasons)) for x in commands[len(steps) :])]


def _run_one(words: Sequence[str], seconds: float) -> tuple[Verdict, str, tuple[str, ...]]:
    # In an empty folder, no project's lock or settings play a part.
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-m", "portkit", *words, "--json"]
        with ProcessGroup(command, cwd=folder, stdout=out, stderr=errors) as group:
            try:
                status = group.process.wait(seconds)
            except subprocess.TimeoutExpired:
                return "not run", f"it was stopped after {seconds:.0f} s", ()
        out.seek(0)
        errors.seek(0)
        try:
            return (_checked if words[0] == "check" else _counted)(json.load(out))
        except (ValueError, KeyError):
            lines = errors.read().decode(errors="replace").splitlines()[-_MOST_LINES:]
            return "failed", f"it {describe_exit(status)}", tuple(lines)


def _checked(report: dict[str, Any]) -> tuple[Verdict, str, tuple[str, ...]]:
    (case,) = report["cells"]
    verdicts: dict[str, Verdict] = {"passed": "passed", "failed": "failed", "skipped": "not run"}
    lines = (case["message"], case["failure"] and f"reproduce: {case['failure']['reproduce']}", *case["notes"])
    summary = f"{Evidence[case['evidence'].upper()]}, as {case['profile']}"
    return verdicts[case["status"]], summary, tuple(filter(None, lines))


def _counted(report: dict[str, Any]) -> tuple[Verdict, str, tuple[str, ...]]:
    counts = ", ".join(f"{outcome}: {count}" for outcome, count in report["counts"].items())
    faults = (one for one in report["findings"] if one["outcome"] != "is refused")
    lines = tuple(f"{one['name']} {one['outcome']}: {one['detail']}" for one in faults)
    return "passed" if report["ok"] else "failed", f"{report['evidence']}, as {report['arch']}; {counts}", lines


def has_passed(steps: Sequence[Step]) -> bool:
    return {step.verdict for step in steps} - {"not run"} == {"passed"}


def totals(steps: Sequence[Step]) -> str:
    counts = Counter(step.verdict for step in steps)
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['not run']} not run"


def as_markdown(statuses: Sequence[Status], steps: Sequence[Step]) -> str:
    """It is meant to be posted, so it names neither the machine nor the home folder."""
    system = f"portkit {version('portkit')}, Python {platform.python_version()}, {platform.platform()}"
    lines = ["# portkit self-test", "", f"{totals(steps)}. {system}.", "", "## Found", ""]
    for status in statuses:
        lines += [f"- **{status.target}**", *(f"  - {line}" for line in (*status.found, *status.remedies))]
    lines += ["", "## Steps", "", "| command | verdict | evidence | seconds |", "|---|---|---|---|"]
    lines += [f"| `{step.command}` | {step.verdict} | {step.summary} | {step.seconds:.0f} |" for step in steps]
    for step in steps:
        if step.details:
            lines += ["", f"### `{step.command}`", "", *(f"    {x}" for x in "\n".join(step.details).splitlines())]
    text, home = "\n".join([*lines, ""]), str(Path.home())
    return text.replace(f"{home}/", "~/") if home != "/" else text
