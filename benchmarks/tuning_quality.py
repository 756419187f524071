"""Tunes from an empty lock, and holds the result against the fastest of the schedules known."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from portkit.benchmarking.report import markdown_table
from portkit.benchmarking.results import Benchmark
from portkit.compiler.schedule import Schedule
from portkit.profiles import load_profile
from portkit.runtime.locks import lock
from portkit.support.pool import Failed, Pool
from portkit.tuning.tuner import Tuner
from portkit.tuning.worker import TuningTask

NAME = "tuning from nothing"
MOST_SECONDS, MOST_SLOWDOWN = 60, 1.03
# The rest of the time is for starting the compilers, and for the candidates that are under way at the end.
SEARCH_SECONDS = 45
TIMING_SECONDS, PATIENCE_SECONDS = 0.2, 120
# The fastest on an H200. The library ships another, since this one is slower than the default on an H100.
NOT_SHIPPED = {"layernorm 4096x32768": [Schedule(tiles={"r": 1}, warps=32, hold=32768, prefetch=1, cluster=8)]}


@dataclass(frozen=True)
class Case:
    benchmark: Benchmark
    target: str
    known: Sequence[Schedule]

    @property
    def name(self) -> str:
        return f"{self.benchmark.name}, {self.target}"


@dataclass(frozen=True)
class Tuning:
    name: str
    seconds: float = 0
    schedules_timed: int = 0
    # Microseconds, timed in turn.
    default: float = 0
    tuned: float = 0
    best_known: float = 0
    problem: str | None = None

    @property
    def speedup(self) -> float | None:
        """None if it failed or took too long."""
        return None if self.problem or self.seconds > MOST_SECONDS else self.best_known / self.tuned


def cases_among(benchmarks: Sequence[Benchmark]) -> list[Case]:
    """Those with an entry in the library's lock. Elsewhere the best known is the default, where the search starts."""
    profile, entries = load_profile("hopper"), lock.read(lock.LIBRARY / lock.NAME)
    cases = []
    for benchmark in benchmarks:
        for target in (target or profile.targets[0] for target in benchmark.targets):
            key = lock.key_of(TuningTask(benchmark.workload, target, profile, None).job(Schedule()), target)
            if shipped := [entry.schedule for entry in entries if entry.key == key]:
                cases.append(Case(benchmark, target, shipped + NOT_SHIPPED.get(benchmark.name, [])))
    return cases


def measure(cases: Sequence[Case]) -> Iterator[Tuning]:
    with Tuner() as tuner, Pool(1) as timing, tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(cases):
            [(target, profile)] = tuner.destinations([case.target], ())
            path = Path(folder, f"{number}.lock")
            outcome = tuner.tune(case.benchmark.workload, target, profile, path, SEARCH_SECONDS)
            if not (outcome.choice and outcome.is_tuned):
                yield Tuning(case.name, problem=outcome.reason)
                continue
            schedules = [Schedule(), outcome.choice.schedule, *case.known]
            times = timing.submit(PATIENCE_SECONDS, time_in_turn, outcome.task, schedules).result()
            failures = [times] if isinstance(times, Failed) else [one for one in times if isinstance(one, Failed)]
            if failures:
                yield Tuning(case.name, problem=str(failures[0]))
            else:
                default, tuned, *known = times
                yield Tuning(case.name, outcome.seconds, outcome.tally.counts["timed"], default, tuned, min(known))


def time_in_turn(task: TuningTask, schedules: Sequence[Schedule]) -> list[float | Failed]:
    """The first is the one that the others must agree with."""
    builds = {schedule: task.build(schedule) for schedule in schedules}
    task.set_baseline(builds[schedules[0]])
    times = dict(zip(builds, task.time(list(builds.values()), TIMING_SECONDS), strict=True))
    return [times[schedule] for schedule in schedules]


def as_markdown(tunings: Sequence[Tuning]) -> str:
    rows = [("case", "seconds to tune", "schedules timed", "default", "tuned", "best known")]
    for one in (one for one in tunings if not one.problem):
        times = (f"{spent:.1f}" for spent in (one.default, one.tuned, one.best_known))
        rows.append((one.name, f"{one.seconds:.0f}", str(one.schedules_timed), *times))
    problems = [f"- {one.name}: {one.problem}" for one in tunings if one.problem]
    return "\n".join([markdown_table(rows), *[""] * bool(problems), *problems])
