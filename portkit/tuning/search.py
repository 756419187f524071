"""The search for one workload's schedule. Candidates compile in parallel while the finished ones are timed."""

import functools
import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from portkit.compiler.schedule import Schedule
from portkit.support.errors import LaunchError, ToolchainError
from portkit.support.evidence import Evidence
from portkit.support.pool import Failed, Pool
from portkit.tuning.builds import Build
from portkit.tuning.space import Space
from portkit.tuning.worker import TuningTask

_Result = TypeVar("_Result")
_SETUP_SECONDS = 600
_TRIAL_SECONDS, _FINAL_SECONDS = 0.005, 0.04
_FINALISTS = 4
# A candidate must be this much faster than the choice so far, so that noise does not change the lock.
_MARGIN = 0.995
_SAVE_EVERY_SECONDS = 5
_JUDGING_SECONDS = 0.5
_RANKED_TRIES = 32
_MODEL_TRIES = 8
# A few spilled registers can be worth what they buy.
_TOLERATED_SPILL_BYTES = 64
# A candidate is taken to hang after this many times as long as the default took to be checked and timed.
_PATIENCE = 5


@dataclass(frozen=True)
class Choice:
    schedule: Schedule
    # Of the check against the oracle.
    evidence: Evidence
    # None if it is the model's choice.
    microseconds: float | None = None
    default_microseconds: float | None = None


@dataclass
class Tally:
    """What became of the candidates."""

    counts: Counter[str] = field(default_factory=Counter)
    # Those that point to a fault in the compiler.
    faults: list[tuple[Schedule, Failed]] = field(default_factory=list)

    def add(self, schedule: Schedule, failure: Failed) -> None:
        self.counts[failure.kind] += 1
        self.faults += [] if failure.kind == "unfit" else [(schedule, failure)]


def _required(result: _Result | Failed, task: TuningTask) -> _Result:
    if isinstance(result, Failed):
        raise result.error or LaunchError(f"the default schedule of {task.workload.label} failed, {result}")
    return result


def _spills(build: Build, default: Build) -> bool:
    return (build.spilled_bytes or 0) > (default.spilled_bytes or 0) + _TOLERATED_SPILL_BYTES


def model_choice(task: TuningTask, workers: Pool, tally: Tally) -> Choice:
    """The model's first candidate that compiles well and, where the CPU can run it, passes its check."""
    space = Space(task.job(Schedule()), task.target, task.call().values)
    ranked = [*map(space.schedule, space.ranked[:_MODEL_TRIES]), Schedule()]
    default = workers.submit(_SETUP_SECONDS, task.build, Schedule()).result()
    if isinstance(default, Failed) and isinstance(default.error, ToolchainError):
        return Choice(ranked[0], Evidence.SKIPPED)
    default = _required(default, task)
    for schedule in dict.fromkeys(ranked[: ranked.index(Schedule())]):
        build = workers.submit(_SETUP_SECONDS, task.build, schedule).result()
        if isinstance(build, Build) and _spills(build, default):
            tally.counts["spills"] += 1
            continue
        verdict = build if isinstance(build, Failed) else workers.submit(_SETUP_SECONDS, task.verify, schedule).result()
        if not isinstance(verdict, Failed):
            return Choice(schedule, verdict)
        tally.add(schedule, verdict)
    return Choice(Schedule(), _required(workers.submit(_SETUP_SECONDS, task.verify, Schedule()).result(), task))


class Search:
    """`save` is called with the best checked schedule so far, every few seconds."""

    def __init__(
        self,
        task: TuningTask,
        compilers: Pool,
        timing: Pool,
        tally: Tally,
        save: Callable[[Choice], None],
        least_patience: float = 10,
    ) -> None:
        self._task, self._compilers, self._timing, self._tally, self._save = task, compilers, timing, tally, save
        self._patience = least_patience
        self._space = Space(task.job(Schedule()), task.target, task.call().values)
        self._seen = {Schedule()}
        self._identities: set[object] = set()
        self._pending: dict[Future[Build | Failed], Schedule] = {}
        self._builds: dict[Schedule, Build] = {}
        self._times: dict[Schedule, float] = {}
        self._compile_seconds: list[float] = []
        self._has_baseline = False

    def run(self, seconds: float, incumbent: Schedule | None = None) -> Choice:
        self._deadline = time.monotonic() + seconds
        preparing = self._timing.submit(_SETUP_SECONDS, self._task.prepare)
        default = self._compilers.submit(_SETUP_SECONDS, self._task.build, Schedule())
        proposals = self._proposals(incumbent)
        self._submit(proposals, self._compilers.count - 1)
        _required(preparing.result(), self._task)
        self._start(_required(default.result(), self._task))

        saved = time.monotonic()
        # However small the budget, there is a first round.
        self._submit(proposals, max(self._compilers.count, _FINALISTS))
        if not self._pending:
            self._choose()
        while self._pending:
            for future in self._finished():
                self._try(self._pending.pop(future), future.result())
                self._go_on(proposals)
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS or not self._pending:
                self._choose()
                saved = time.monotonic()
                # The fastest may have changed, and with it the neighbours that are worth a try.
                self._go_on(proposals)
        return self._choice

    def _finished(self) -> set[Future[Build | Failed]]:
        """Waits for a compile. Past the deadline, those that take much longer than is usual are left behind."""
        limit = max(self._deadline - time.monotonic(), 2 * statistics.median(self._compile_seconds or [self._patience]))
        done = wait(self._pending, limit, FIRST_COMPLETED).done
        while not done and self._pending:
            self._pending.popitem()[0].cancel()
            self._tally.counts["out of time"] += 1
        return done

    def _go_on(self, proposals: Iterator[Schedule | None]) -> None:
        """As long as a candidate that is proposed now can be compiled and judged in time."""
        recent = self._compile_seconds[-self._compilers.count :]
        if time.monotonic() + sum(recent) / max(len(recent), 1) + _JUDGING_SECONDS < self._deadline:
            self._submit(proposals, self._compilers.count)

    def _start(self, default: Build) -> None:
        """The default schedule is the baseline of every comparison at full size, so the oracle judges it first."""
        started, self._builds[Schedule()] = time.monotonic(), default
        evidence = _required(self._timing.submit(_SETUP_SECONDS, self._task.verify, Schedule()).result(), self._task)
        self._restore_baseline()
        times = _required(
            self._timing.submit(_SETUP_SECONDS, self._task.time, [default], _TRIAL_SECONDS).result(), self._task
        )
        self._times[Schedule()] = microseconds = _required(times[0], self._task)
        self._patience += _PATIENCE * (time.monotonic() - started)
        self._choice = Choice(Schedule(), evidence, microseconds, microseconds)
        self._tally.counts["timed"] += 1

    def _proposals(self, incumbent: Schedule | None) -> Iterator[Schedule | None]:
        """In turn from the model's ranking and from around the fastest so far. None while both have run dry."""
        space = self._space
        if incumbent is not None:
            yield incumbent
        for turn in itertools.count():
            best = min(self._times, key=self._times.__getitem__, default=Schedule())
            slowdowns = {space.locate(one): spent / self._times[best] for one, spent in self._times.items()}
            sources = [space.ranked[:_RANKED_TRIES], space.around(space.locate(best), slowdowns)]
            points = itertools.chain(*(sources if turn % 3 == 0 else sources[::-1]))
            point = next((point for point in points if space.identity(point) not in self._identities), None)
            if point is not None:
                self._identities.add(space.identity(point))
            yield None if point is None else space.schedule(point)

    def _submit(self, proposals: Iterator[Schedule | None], most_pending: int) -> None:
        while len(self._pending) < most_pending and (schedule := next(proposals)) is not None:
            if schedule not in self._seen:
                self._seen.add(schedule)
                limit = max(self._deadline - time.monotonic(), 0) + self._patience
                future = self._compilers.submit(limit, self._task.build, schedule)
                self._pending[future] = schedule
                future.add_done_callback(functools.partial(self._note_compile, time.monotonic()))

    def _note_compile(self, started: float, _: object) -> None:
        self._compile_seconds.append(time.monotonic() - started)

    def _try(self, schedule: Schedule, build: Build | Failed) -> None:
        if isinstance(build, Failed):
            self._tally.add(schedule, Failed("unfit", "it compiles too slowly") if build.kind == "hung" else build)
        elif _spills(build, self._builds[Schedule()]):
            self._tally.counts["spills"] += 1
        elif build.digest and any(other.digest == build.digest for other in self._builds.values()):
            self._tally.counts["duplicate"] += 1
        else:
            self._builds[schedule] = build
            self._tally.counts["timed"] += len(self._time([schedule], _TRIAL_SECONDS))

    def _time(self, schedules: list[Schedule], seconds: float) -> dict[Schedule, float]:
        """Of those that are right."""
        results = self._ask(len(schedules), self._task.time, [self._builds[one] for one in schedules], seconds)
        if isinstance(results, Failed) and len(schedules) > 1:
            # One of them fails now and then. Alone, each may show which.
            return {one: spent for each in schedules for one, spent in self._time([each], seconds).items()}
        for schedule, result in zip(schedules, [results] if isinstance(results, Failed) else results, strict=True):
            if isinstance(result, Failed):
                self._reject(schedule, result)
            else:
                self._times[schedule] = result
        return {schedule: self._times[schedule] for schedule in schedules if schedule in self._times}

    def _reject(self, schedule: Schedule, failure: Failed) -> None:
        if schedule == Schedule():
            _required(failure, self._task)
        self._times.pop(schedule, None)
        self._tally.add(schedule, failure)
        # It may have taken the process with it, or written over the baseline's results.
        self._has_baseline = False

    def _choose(self) -> None:
        """Times the fastest few in turn, and has the oracle judge one that would take the lead."""
        current = self._choice.schedule
        fastest = sorted(self._times, key=self._times.__getitem__)[:_FINALISTS]
        times = self._time(list(dict.fromkeys([Schedule(), current, *fastest])), _FINAL_SECONDS)
        if current not in times:
            self._choice, current = replace(self._choice, schedule=Schedule()), Schedule()
        for candidate in sorted(times, key=times.__getitem__):
            if times[candidate] >= times[current] * _MARGIN:
                break
            verdict = self._ask(2, self._task.verify, candidate)
            if not isinstance(verdict, Failed):
                self._choice = Choice(candidate, verdict)
                break
            self._reject(candidate, verdict)
        microseconds = times[self._choice.schedule]
        self._choice = replace(self._choice, microseconds=microseconds, default_microseconds=times[Schedule()])
        self._save(self._choice)
        # A finalist that failed may have kept a sound one out.
        if any(one not in times and spent < microseconds * _MARGIN for one, spent in self._times.items()) and any(
            one not in self._times for one in fastest
        ):
            self._choose()

    def _ask(self, patience: int, function: Callable[..., _Result], *arguments: Any) -> _Result | Failed:
        self._restore_baseline()
        result = self._timing.submit(patience * self._patience, function, *arguments).result()
        self._has_baseline = not isinstance(result, Failed)
        return result

    def _restore_baseline(self) -> None:
        if not self._has_baseline:
            baseline = self._builds[Schedule()]
            _required(self._timing.submit(_SETUP_SECONDS, self._task.set_baseline, baseline).result(), self._task)
            self._has_baseline = True
