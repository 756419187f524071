"""Checks kernels on every target and profile that was asked for."""

import functools
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from portkit.backends.protocol import TARGETS
from portkit.checking.cells import CellCheck, Outcome
from portkit.checking.isolation import Crashed, Isolated, TimedOut
from portkit.checking.plan import Plan
from portkit.checking.subjects import INTERPRETER, subject_for
from portkit.checking.trials import Group, Trial, read_replay, replay_text
from portkit.errors import InputError, PortkitError, ProfileError
from portkit.evidence import Evidence
from portkit.profiles import Profile, load_profile


@dataclass(frozen=True)
class Column:
    target: str
    # None for the profile of this machine's GPU, or else the target's usual one.
    profile: Profile | None = None
    # As the user gave it.
    profile_text: str = ""


@dataclass(frozen=True)
class Cell:
    # The kernel, as the command line names it.
    source: str
    kernel: str
    target: str
    profile: str
    status: Literal["passed", "failed", "skipped"]
    outcome: Outcome
    seconds: float
    # Why it failed or was skipped.
    message: str
    reproduce: str


@dataclass(frozen=True)
class Request:
    required: Evidence = Evidence.SKIPPED
    run_seconds: float = 120
    replay: str | None = None
    # The command-line words that shaped the plans, which a reproducing command repeats.
    words: tuple[str, ...] = ()


def columns_for(targets: Sequence[str], profile_texts: Sequence[str]) -> list[Column]:
    profiles = {text: load_profile(text) for text in profile_texts}
    for profile in profiles.values():
        if targets and not set(targets) & set(profile.targets):
            message = f"the profile {profile.name} cannot be built for {' or '.join(targets)}"
            raise ProfileError(message, f"it takes {' or '.join(profile.targets)}")
    columns = []
    for target in dict.fromkeys(targets or (INTERPRETER, *TARGETS)):
        matching = [Column(target, profile, text) for text, profile in profiles.items() if target in profile.targets]
        columns += matching or ([Column(target)] if targets or not profiles else [])
    return columns


class Matrix:
    """One worker for each target serves every kernel."""

    def __init__(self, columns: Sequence[Column], request: Request, progress: Callable[[str], None]) -> None:
        self._columns, self._request, self._progress = columns, request, progress
        self._workers = {one.target: Isolated(subject_for(one.target), request.run_seconds) for one in columns}

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def check(self, source: str, plan: Plan) -> Iterator[Cell]:
        only = _replayed(plan, self._request.replay) if self._request.replay else None
        for column in self._columns:
            started, worker, name = time.monotonic(), self._workers[column.target], plan.kernel.spec.name
            profile = column.profile
            self._show(name, column.target, "starting")
            try:
                profile = worker.open(profile)
            except (PortkitError, Crashed, TimedOut) as error:
                outcome = Outcome(reason=error.diagnostic.message if isinstance(error, PortkitError) else str(error))
            else:
                outcome = CellCheck(plan, worker, profile, functools.partial(self._show, name, column.target)).run(only)
            profile_name = profile.name if profile and column.target != INTERPRETER else ""
            status, message = self._verdict(outcome, column.target)
            reproduce = self._command(source, column, profile_name, outcome)
            yield Cell(
                source,
                name,
                column.target,
                profile_name,
                status,
                outcome,
                time.monotonic() - started,
                message,
                reproduce,
            )

    def _show(self, kernel: str, target: str, step: str) -> None:
        self._progress(f"{kernel} on {target}: {step}")

    def _verdict(self, outcome: Outcome, target: str) -> tuple[Literal["passed", "failed", "skipped"], str]:
        if outcome.failure:
            return "failed", outcome.failure.fault.message
        required = self._request.required
        # Beside real targets, the interpreter is only their yardstick.
        if target == INTERPRETER and len(self._workers) > 1:
            required = min(required, Evidence.CPU)
        if outcome.evidence < required:
            reason = f" ({outcome.reason})" if outcome.reason else ""
            return "failed", f"{outcome.evidence}{reason}, but --require asks for: {required}"
        return ("skipped", outcome.reason) if outcome.evidence == Evidence.SKIPPED else ("passed", "")

    def _command(self, source: str, column: Column, profile_name: str, outcome: Outcome) -> str:
        if not outcome.failure:
            return ""
        profile = ["--profile", column.profile_text or profile_name] if profile_name else []
        replay = replay_text(outcome.failure.group, outcome.failure.trial)
        words = [source, "--target", column.target, *profile, *self._request.words, "--replay", replay]
        return shlex.join(["portkit", "check", *words])


def _replayed(plan: Plan, text: str) -> tuple[Group, Trial]:
    name, trial = read_replay(text)
    for group in plan.groups:
        if group.name == name and dict(trial.sizes).keys() == dict(group.trials[0].sizes).keys():
            return group, trial
    raise InputError(f"{plan.kernel.spec.name} has no trial {text}", "copy the whole command from a failure's report")
