"""Checks one kernel on one target and profile."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from portkit.backends.protocol import Job
from portkit.checking.buffers import POISONS, Buffer
from portkit.checking.judge import Fault, judge, pinned_share, reading_for, repeat_fault
from portkit.checking.oracle.machine import Undecidable
from portkit.checking.plan import Plan
from portkit.checking.samples import Sample, covering_variant
from portkit.checking.subjects import Subject
from portkit.checking.trials import Group, Trial
from portkit.compiler.schedule import Schedule
from portkit.profiles import Profile, require_dtypes
from portkit.runtime.default_variants import fast_variant, general_variant
from portkit.support.errors import (
    CompileError,
    InputError,
    PortkitError,
    ScheduleError,
    ToolchainError,
    UnsupportedError,
)
from portkit.support.evidence import Evidence
from portkit.support.workers import TimedOut, WorkerError

_SHRINK_SECONDS = 30
_SHRINK_COMPILES = 4


@dataclass(frozen=True)
class Failure:
    fault: Fault
    group: Group
    trial: Trial


@dataclass
class Outcome:
    evidence: Evidence = Evidence.SKIPPED
    # Why it was skipped.
    reason: str = ""
    failure: Failure | None = None
    trials: int = 0
    variants: int = 0
    notes: list[str] = field(default_factory=list)


class CaseCheck:
    def __init__(
        self, plan: Plan, subject: Subject, profile: Profile, progress: Callable[[str], None] = lambda _: None
    ) -> None:
        self._plan, self._subject, self._profile, self._progress = plan, subject, profile, progress
        self._loaded: tuple[Job, Evidence] | None = None
        self._outcome = Outcome(notes=list(plan.notes))
        self._evidences: list[Evidence] = []
        self._pinned = self._stored = 0

    def run(self, only: tuple[Group, Trial] | None = None, *, shrink: bool = True) -> Outcome:
        outcome = self._outcome
        for group in [only[0]] if only else self._plan.groups:
            if failure := self._run_group(group, [only[1]] if only else group.trials):
                outcome.failure = self._shrunk(failure) if shrink and not only else failure
                break
        outcome.evidence = min(self._evidences, default=Evidence.SKIPPED)
        if outcome.failure:
            outcome.evidence = max(self._evidences, default=Evidence.SKIPPED)
        elif outcome.trials and self._stored and not self._pinned:
            outcome.evidence, outcome.reason = Evidence.SKIPPED, "it ran, but none of its results could be bounded"
        elif outcome.trials and 2 * self._pinned < self._stored:
            outcome.notes.append(f"only {self._pinned / self._stored:.0%} of its results could be bounded closely")
        outcome.notes = list(dict.fromkeys(outcome.notes))
        if outcome.evidence == Evidence.SKIPPED and not outcome.failure and not outcome.reason and outcome.notes:
            outcome.reason = outcome.notes.pop()
        return outcome

    def _run_group(self, group: Group, trials: Sequence[Trial]) -> Failure | None:
        outcome = self._outcome
        try:
            require_dtypes(self._profile, self._plan.recipe(group.flavour).flow.program)
        except UnsupportedError as error:
            outcome.notes.append(f"{group.flavour.dtype} was left out: {error.diagnostic.message}")
            return None
        job = self.job(group, trials)
        outcome.variants += 1
        try:
            for number, trial in enumerate(trials):
                self._progress(f"{group.name} {trial.shape}")
                if fault := self._attempt(group, job, trial, repeat=number == 0 or trial.values == "nan"):
                    outcome.trials += 1
                    return Failure(fault, group, trial)
                if self._evidences[-1] == Evidence.COMPILED:
                    break
                self._count(group, trial)
        except (ScheduleError, UnsupportedError, ToolchainError) as error:
            if group.schedule == Schedule() or isinstance(error, ToolchainError):
                self._evidences.append(Evidence.SKIPPED)
                outcome.reason = outcome.reason or f"{group.name}: {error.diagnostic.message}"
            else:
                outcome.notes.append(f"the schedule of {group.name} was left out: {error.diagnostic.message}")
        return None

    def _sample(self, group: Group, trial: Trial) -> Sample:
        sample = self._plan.sample(group.flavour, trial)
        if sample is None:
            raise InputError(
                f"{self._plan.kernel.spec.name} does not take {trial.shape}", "copy --replay from a report"
            )
        return sample

    def job(self, group: Group, extra: Sequence[Trial] = ()) -> Job:
        samples = [self._sample(group, trial) for trial in (*group.trials, *extra)]
        program, also = samples[0].recipe.flow.program, None
        if group.widened_to:
            also = fast_variant(program, {}) if group.widened_to == "fast" else general_variant(program)
        return Job(program, covering_variant(samples, also), self._profile, group.schedule)

    def _count(self, group: Group, trial: Trial) -> None:
        self._outcome.trials += 1
        sample = self._sample(group, trial)
        expected = sample.expected(reading_for(sample))
        if trial.values == "normal":
            pinned, stored = pinned_share(sample)
            self._pinned, self._stored = self._pinned + pinned, self._stored + stored
            if isinstance(expected, Undecidable):
                self._outcome.notes.append(f"some results were not compared, as {expected}")
            else:
                partial = (name for name, one in expected.items() if one.untouched.any())
                self._outcome.notes += [f"the spec leaves elements of `{name}` unwritten" for name in partial]

    def _attempt(self, group: Group, job: Job, trial: Trial, *, repeat: bool) -> Fault | None:
        """Raises only where the subject cannot take the job."""
        sample = self._sample(group, trial)
        try:
            if self._loaded is None or self._loaded[0] is not job:
                self._loaded = None
                self._loaded = job, self._subject.load(job)
            self._evidences.append(self._loaded[1])
            if self._loaded[1] == Evidence.COMPILED:
                return None
            if trial.values != "normal" and isinstance(sample.expected(reading_for(sample)), Undecidable):
                # Such values may have made its loops endless.
                return None
            results: list[list[Buffer]] = []
            for poison in POISONS[: 1 + repeat]:
                before = sample.buffers(poison)
                if (memories := self._subject.run(before, sample.call.values)) is None:
                    return None
                results.append([replace(old, memory=new) for old, new in zip(before, memories, strict=True)])
                if fault := judge(sample, before, results[-1]):
                    return fault
            return repeat_fault(sample, *results) if repeat else None
        except (ScheduleError, UnsupportedError, ToolchainError, InputError):
            raise
        except PortkitError as error:
            return Fault("compile" if isinstance(error, CompileError) else "launch", str(error))
        except WorkerError as error:
            return Fault("timeout" if isinstance(error, TimedOut) else "crash", str(error))

    def _shrunk(self, failure: Failure) -> Failure:
        if failure.fault.kind in ("compile", "timeout") or self._loaded is None:
            return failure
        group, deadline = failure.group, time.monotonic() + _SHRINK_SECONDS
        jobs, tried = [self._loaded[0]], {failure.trial}
        # First within the variant that failed, which costs no compile.
        for most_jobs in (1, 1 + _SHRINK_COMPILES):
            candidates = _simpler(failure.trial)
            while (trial := next(candidates, None)) and time.monotonic() < deadline:
                if trial in tried or not self._plan.sample(group.flavour, trial):
                    continue
                job = self.job(group, [trial])
                facts = replace(job.variant, hints=())
                known = next((one for one in jobs if replace(one.variant, hints=()) == facts), None)
                if known is None and len(jobs) >= most_jobs:
                    continue
                jobs += [] if known else [job]
                tried.add(trial)
                self._progress(f"shrinking {trial.shape}")
                try:
                    fault = self._attempt(group, known or job, trial, repeat=True)
                except PortkitError:
                    continue
                if fault and fault.kind == failure.fault.kind:
                    failure, candidates = Failure(fault, group, trial), _simpler(trial)
        return failure


def _simpler(trial: Trial) -> Iterator[Trial]:
    yield replace(trial, values="normal")
    yield replace(trial, layout="dense")
    for name, size in sorted(trial.sizes, key=lambda item: -item[1]):
        powers = [1 << bits for bits in range(size.bit_length())]
        for smaller in sorted({*powers, *(power + 1 for power in powers), size * 3 // 4}):
            if 0 < smaller < size:
                yield trial.resized(name, smaller)
