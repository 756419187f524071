"""Tunes workloads one after another with the same worker processes, and writes what it finds to their locks."""

import functools
import os
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from portkit.benchmarking.workloads import Workload, is_library
from portkit.compiler.schedule import Schedule
from portkit.loading.backwards import file_of, is_derived
from portkit.profiles import Profile, choose_profile, is_same_chip, require_dtypes
from portkit.runtime.locks import lock
from portkit.support.errors import InputError, PortkitError
from portkit.support.evidence import Evidence
from portkit.support.pool import Failed, Pool, spare_cores
from portkit.support.progress import step
from portkit.tuning.search import Choice, Search, Tally, model_choice
from portkit.tuning.worker import Gpu, TuningTask, find_gpu, warm_up

_STARTING_SECONDS = 300


@dataclass
class Outcome:
    task: TuningTask
    path: Path
    choice: Choice | None = None
    # Why nothing was timed, or why there is no choice.
    reason: str = ""
    # The lock already had a timed schedule, which stays.
    kept: bool = False
    # The GPU that timed the choice.
    device: str | None = None
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0

    @property
    def is_tuned(self) -> bool:
        return self.kept or bool(self.choice and self.choice.microseconds)

    def as_data(self) -> dict[str, Any]:
        task, choice = self.task, self.choice
        faults = [{"schedule": lock.schedule_data(one), "fault": str(fault)} for one, fault in self.tally.faults]
        return {
            "workload": task.workload.label,
            "target": task.target,
            "profile": task.profile.name,
            "lock": str(self.path),
            "schedule": choice and lock.schedule_data(choice.schedule),
            "tuned": self.is_tuned,
            "evidence": str(choice.evidence if choice else Evidence.SKIPPED),
            "reason": self.reason or None,
            "microseconds": choice and choice.microseconds,
            "default_microseconds": choice and choice.default_microseconds,
            "candidates": dict(self.tally.counts),
            "faults": faults,
            "seconds": round(self.seconds, 1),
        }

    def __str__(self) -> str:
        title, choice = f"{self.task.workload.label} on {self.task.target}/{self.task.profile.name}", self.choice
        if choice is None:
            return f"{title}: failed: {self.reason}"
        if self.kept:
            verdict = f"not tuned again, as {self.reason}; the lock keeps its tuned schedule"
        elif choice.microseconds and choice.default_microseconds:
            counts = ", ".join(f"{count} {what}" for what, count in self.tally.counts.items())
            gain = choice.default_microseconds / choice.microseconds
            verdict = f"{choice.microseconds:.1f} µs, {gain:.2f}x the default ({counts}; {self.seconds:.0f} s)"
        else:
            verdict = f"untuned, the model's choice, as {self.reason}"
        evidence = "" if self.kept else f" ({choice.evidence})"
        faults = (f"  rejected {_formatted(schedule)}, {fault}" for schedule, fault in self.tally.faults)
        return "\n".join([f"{title}: {verdict}", f"  {_formatted(choice.schedule)}{evidence}", *faults])


def _formatted(schedule: Schedule) -> str:
    return f"Schedule({', '.join(f'{name}={value}' for name, value in lock.schedule_data(schedule).items())})"


def _file_of(workload: Workload) -> Path:
    return file_of(workload.kernel).resolve()


def lock_for(workload: Workload) -> Path:
    """The closest lock within the spec's project, or a new one at its root. Library kernels go with this folder."""
    start = Path.cwd() if is_library(workload.kernel) else _file_of(workload).parent
    marks = (lock.NAME, "pyproject.toml")
    folders = (folder for folder in (start, *start.parents) if any((folder / mark).is_file() for mark in marks))
    return next(folders, start) / lock.NAME


def require_usable(path: Path) -> None:
    """So that no tuning is spent on a lock that cannot take it."""
    lock.read(path)
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}", "choose a file in a writable folder with --lock")


def pair_up(targets: Sequence[str], profiles: Sequence[Profile]) -> list[tuple[str, Profile]]:
    """Each profile with those of the targets that it takes, or with its own if none is given."""
    pairs = [(target, one) for one in profiles for target in targets or one.targets[:1] if one.takes(target)]
    for target in set(targets) - {target for target, _ in pairs}:
        names = " or ".join(profile.name for profile in profiles)
        raise InputError(f"{names} cannot be built for {target}", "leave out --target, or add a --profile for it")
    return pairs


class Tuner:
    def __init__(self) -> None:
        self._resources = ExitStack()
        self._timing = self._resources.enter_context(Pool(1))
        self._compilers = self._resources.enter_context(Pool(max(spare_cores() - 1, 1)))
        self._warm_targets: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @functools.cached_property
    def gpu(self) -> Gpu | str:
        found = self._timing.submit(_STARTING_SECONDS, find_gpu).result()
        return f"torch could not be started ({found})" if isinstance(found, Failed) else found

    def destinations(self, targets: Sequence[str], profiles: Sequence[Profile]) -> list[tuple[str, Profile]]:
        """What is left open follows from the rest, or from this machine's GPU."""
        if not profiles:
            gpu = self.gpu if isinstance(self.gpu, Gpu) else None
            return [
                (target, choose_profile(target, gpu.arch if gpu and gpu.runs(target) else None))
                for target in targets or [gpu.target if gpu else "cuda"]
            ]
        return pair_up(targets, profiles)

    def tune(self, workload: Workload, target: str, profile: Profile, path: Path, seconds: float) -> Outcome:
        gpu, started = self.gpu, time.monotonic()
        if isinstance(gpu, Gpu) and (not gpu.runs(target) or choose_profile(target, gpu.arch).arch != profile.arch):
            gpu = f"the GPU here is {gpu.name}"
        if isinstance(gpu, Gpu) and is_same_chip(profile, choose_profile(target, gpu.arch)):
            profile = gpu.limits.applied_to(profile)
        outcome = Outcome(TuningTask(workload, target, profile, gpu.place if isinstance(gpu, Gpu) else None), path)
        try:
            require_dtypes(profile, outcome.task.call().program)
            if isinstance(gpu, Gpu):
                self._warm(target)
                self.search(outcome, gpu.name, seconds)
            else:
                self._guess(outcome, gpu)
        except PortkitError as error:
            if error.exit_status != 1:
                raise
            outcome.choice, outcome.reason = None, error.diagnostic.message
        outcome.seconds = time.monotonic() - started
        return outcome

    def search(self, outcome: Outcome, device: str, seconds: float, **options: float) -> None:
        save, incumbent = functools.partial(save_choice, outcome, device), _incumbent(outcome)
        search = Search(outcome.task, self._compilers, self._timing, outcome.tally, save, **options)
        search.run(seconds, incumbent.schedule if incumbent else None)

    def _guess(self, outcome: Outcome, reason: str) -> None:
        outcome.reason = reason
        if (incumbent := _incumbent(outcome)) and incumbent.tuned:
            outcome.choice, outcome.kept = Choice(incumbent.schedule, Evidence.SKIPPED), True
        else:
            save_choice(outcome, None, model_choice(outcome.task, self._timing, outcome.tally))

    def _warm(self, target: str) -> None:
        if target not in self._warm_targets:
            self._warm_targets.add(target)
            for job in [
                self._compilers.submit(_STARTING_SECONDS, warm_up, target) for _ in range(self._compilers.count)
            ]:
                job.result()


def tune_here(
    workloads: Sequence[tuple[Workload, Path]], targets: Sequence[str], profiles: Sequence[Profile], seconds: float
) -> Generator[Outcome, None, None]:
    with Tuner() as tuner:
        for target, profile in tuner.destinations(targets, profiles):
            for number, (workload, path) in enumerate(workloads, 1):
                step(f"tuning {workload.label} on {target}/{profile.name}, {number} of {len(workloads)}")
                yield tuner.tune(workload, target, profile, path, seconds)


def _incumbent(outcome: Outcome) -> lock.Entry | None:
    key = lock.key_of(outcome.task.job(Schedule()), outcome.task.target)
    entries = (entry for entry in lock.read(outcome.path) if entry.key == key)
    return min(entries, key=lambda entry: entry.rank_on(outcome.task.profile.card), default=None)


def save_choice(outcome: Outcome, device: str | None, choice: Choice) -> None:
    task, workload = outcome.task, outcome.task.workload
    job, kernel = task.job(choice.schedule), workload.kernel.spec.name
    if is_derived(workload.kernel):
        kernel = workload.source.rpartition(":")[2]
    if not is_library(workload.kernel):
        file = Path(os.path.relpath(_file_of(workload), outcome.path.resolve().parent))
        kernel = f"{file.as_posix()}:{workload.source.rpartition(':')[2]}"
    notes: dict[str, Any] = {"shape": dict(workload.sizes), "evidence": str(choice.evidence)}
    if choice.microseconds and choice.default_microseconds:
        times = {"microseconds": choice.microseconds, "default_microseconds": choice.default_microseconds}
        notes |= {name: round(spent, 2) for name, spent in times.items()}
    entry = lock.Entry(lock.key_of(job, task.target), choice.schedule, bool(device), device)
    lock.save(outcome.path, kernel, job, entry, notes)
    outcome.choice, outcome.device = choice, device
