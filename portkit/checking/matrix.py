"""The cases of a check, each a kernel on a target and profile, and the verdict on each."""

import functools
import shlex
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from portkit.backends.protocol import TARGETS
from portkit.backends.toolchains import ascend
from portkit.checking import wheels
from portkit.checking.case_check import CaseCheck, Failure, Outcome
from portkit.checking.gradients import GradientCheck
from portkit.checking.isolation import Isolated
from portkit.checking.plan import Plan, make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import INTERPRETER, subject_for
from portkit.checking.trials import Group, Trial, read_replay, replay_text
from portkit.ir.dtypes import DType
from portkit.loading.backwards import derived_backward, source_of
from portkit.loading.sources import find_kernels
from portkit.profiles import Profile, built_in_names, load_profile
from portkit.runtime.kernel import Kernel
from portkit.runtime.wheels.store import shipment_of
from portkit.support.errors import InputError, LaunchError, PortkitError, ProfileError
from portkit.support.evidence import Evidence
from portkit.support.workers import WorkerError

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Row:
    # The kernel, as the command line names it.
    source: str
    kernel: str
    pins: Pins


@dataclass(frozen=True)
class Column:
    target: str
    # None for the profile of this machine's GPU, or else the target's usual one.
    profile: Profile | None = None
    # As the user gave it.
    profile_text: str = ""

    def __str__(self) -> str:
        return f"{self.target}/{self.profile.name}" if self.profile else self.target


@dataclass(frozen=True)
class CaseResult:
    source: str
    kernel: str
    target: str
    profile: str
    status: Status
    outcome: Outcome
    seconds: float
    # Why it failed or was skipped.
    message: str
    reproduce: str


@dataclass(frozen=True)
class Request:
    columns: tuple[Column, ...]
    required: Evidence = Evidence.SKIPPED
    run_seconds: float = 120
    dtypes: tuple[DType, ...] = ()
    quick: bool = False
    replay: str | None = None
    # The installed wheel whose binaries are checked, in place of what would be compiled now.
    wheel: str | None = None
    # The command-line words that shaped the plans, which a reproducing command repeats.
    words: tuple[str, ...] = ()

    def result(self, row: Row, column: Column, outcome: Outcome, seconds: float = 0) -> CaseResult:
        profile = column.profile.name if column.profile and column.target != INTERPRETER else ""
        status, message = self._verdict(outcome, column.target)
        reproduce = ""
        if outcome.failure:
            chosen = ["--profile", column.profile_text or profile] if profile else []
            replay = replay_text(outcome.failure.group, outcome.failure.trial)
            words = [row.source, "--target", column.target, *chosen, *self.words, "--replay", replay]
            reproduce = shlex.join(["portkit", "check", *words])
        return CaseResult(row.source, row.kernel, column.target, profile, status, outcome, seconds, message, reproduce)

    def failure(self, row: Row, column: Column, message: str) -> CaseResult:
        """For a case that no trial reached."""
        return replace(self.result(row, column, Outcome()), status="failed", message=message)

    def _verdict(self, outcome: Outcome, target: str) -> tuple[Status, str]:
        if outcome.failure:
            return "failed", outcome.failure.fault.message
        required = self.required
        # Beside real targets, the interpreter is only their yardstick.
        if target == INTERPRETER and len(self.columns) > 1:
            required = min(required, Evidence.CPU)
        if outcome.evidence < required:
            reason = f" ({outcome.reason})" if outcome.reason else ""
            return "failed", f"{outcome.evidence}{reason}, but --require asks for: {required}"
        return ("skipped", outcome.reason) if outcome.evidence == Evidence.SKIPPED else ("passed", "")


def profiles_named(texts: Sequence[str], targets: Sequence[str] = ()) -> dict[str, Profile]:
    """`all` stands for the built-in profiles, or for those that take one of `targets`."""
    every = [name for name in built_in_names() if not targets or set(targets) & set(load_profile(name).targets)]
    return {name: load_profile(name) for text in texts for name in (every if text == "all" else [text])}


def columns_for(targets: Sequence[str], profile_texts: Sequence[str]) -> tuple[Column, ...]:
    profiles = profiles_named(profile_texts, targets)
    for profile in profiles.values():
        if targets and not any(map(profile.takes, targets)):
            message = f"the profile {profile.name} cannot be built for {' or '.join(targets)}"
            raise ProfileError(message, f"it takes {' or '.join(profile.targets)}")
    columns = []
    for target in dict.fromkeys(targets or (INTERPRETER, *TARGETS)):
        matching = [
            Column(target, profile, text)
            for text, profile in profiles.items()
            if (profile.takes(target) if targets and text in profile_texts else target in profile.targets)
        ]
        columns += matching or ([Column(target)] if targets or not profiles else [])
    return tuple(columns)


def shipped_columns(kernels: Collection[Kernel], targets: Sequence[str], texts: Sequence[str]) -> tuple[Column, ...]:
    """Those that a wheel has binaries for, less any that the options leave out."""
    binaries = [binary for kernel in kernels for binary in shipment_of(kernel.spec).binaries]
    named = {profile.name: (profile, text) for text, profile in profiles_named(texts).items()}
    archs = {binary.profile: binary.arch.replace("compute_", "sm_") for binary in binaries}
    columns = []
    for target, name in dict.fromkeys((binary.target, binary.profile) for binary in binaries):
        if (not targets or target in targets) and (not named or name in named):
            # The file of the author's own profile is not in the wheel.
            profile, text = named.get(name) or (replace(load_profile(archs[name]), name=name), archs[name])
            columns.append(Column(target, profile, name if name in built_in_names() else text))
    lacking = {*targets, *(() if "all" in texts else named)} - {*(one.target for one in columns), *archs}
    if lacking or not columns:
        problems = (shipment_of(kernel.spec).problem for kernel in kernels)
        cause = next(filter(None, problems), f"it holds {', '.join(archs) or 'none that these kernels can find'}")
        raise LaunchError(f"the wheel has no binaries for {' or '.join(sorted(lacking)) or 'this check'}: {cause}")
    return tuple(columns)


class Checker:
    """Checks cases one at a time. One worker for each target serves every kernel, and a row's cases share a plan."""

    def __init__(self, request: Request, progress: Callable[[str], None] = lambda _: None) -> None:
        self.request, self._progress = request, progress
        subject = wheels.BinarySubject if request.wheel else subject_for
        self._workers = {one.target: Isolated(subject(one.target), request.run_seconds) for one in request.columns}
        self._planned: tuple[Row, Plan] | None = None
        self._derived_plans: dict[str, Plan] = {}
        self._compared: tuple[Plan, Failure | None, list[str]] | None = None

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def check(self, row: Row, column: Column) -> CaseResult:
        plan, check = self._plan(row), wheels.BinaryCheck if self.request.wheel else CaseCheck
        if self.request.wheel and column.profile:
            try:
                binaries = wheels.sound_binaries(plan.kernel, column.target, column.profile)
                plan = wheels.binary_plan(plan, binaries, self.request.dtypes)
            except LaunchError as error:
                return self.request.failure(row, column, error.diagnostic.message)
        only = _replayed(plan, self.request.replay) if self.request.replay else None
        started, worker = time.monotonic(), self._workers[column.target]
        show = functools.partial(self._show, row.kernel, column.target)
        show("starting")
        try:
            profile = worker.open(column.profile)
        except (PortkitError, WorkerError) as error:
            outcome = Outcome(reason=error.diagnostic.message if isinstance(error, PortkitError) else str(error))
        else:
            column = Column(column.target, profile, column.profile_text)
            outcome = check(plan, worker, profile, show).run(only)
            outcome.notes += worker.take_device_notes() if column.target == "sycl" else []
            if profile.vendor == "huawei" and not self.request.wheel and not ascend.find():
                outcome.notes.append("Huawei's compiler has not seen it; run `portkit setup ascend`")
            if not self.request.wheel and not outcome.failure:
                show("gradients")
                outcome.failure = self._gradients(plan, only, outcome)
            is_done = self.request.wheel or only or outcome.failure or outcome.evidence == Evidence.SKIPPED
            if not is_done and (failed := self._check_derived(row, column, plan, outcome)):
                return replace(failed, seconds=time.monotonic() - started)
        return self.request.result(row, column, outcome, time.monotonic() - started)

    def _gradients(self, plan: Plan, only: tuple[Group, Trial] | None, outcome: Outcome) -> Failure | None:
        if self._compared is None or self._compared[0] is not plan:
            check = GradientCheck(plan)
            self._compared = plan, check.run(only), list(dict.fromkeys(check.notes))
        outcome.notes += self._compared[2]
        return self._compared[1]

    def _check_derived(self, row: Row, column: Column, plan: Plan, outcome: Outcome) -> CaseResult | None:
        """Each derived backward is a kernel, and gets a quick check of its own. Gives the first that fails."""
        if column.target == INTERPRETER or column.profile is None:
            return None
        found = (derived_backward(plan.kernel, plan.recipe(group.flavour).flow.program) for group in plan.groups)
        sources = list(dict.fromkeys(source_of(row.source, derived) for derived in found if derived))
        for source in sources[:1] if self.request.quick else sources:
            (kernel,) = find_kernels(source).values()
            own = Row(source, row.kernel, Pins(seed=row.pins.seed))
            try:
                if source not in self._derived_plans:
                    self._derived_plans[source] = make_plan(kernel, own.pins, quick=True)
            except PortkitError as error:
                outcome.notes.append(f"its derived backward was not run: {error.diagnostic.message}")
                continue
            show = functools.partial(self._show, kernel.spec.name, column.target)
            result = CaseCheck(self._derived_plans[source], self._workers[column.target], column.profile, show).run()
            if result.failure:
                request = replace(self.request, words=("--quick", "--seed", str(own.pins.seed)))
                failed = request.result(own, column, result)
                return replace(failed, source=row.source, message=f"in its derived backward, {failed.message}")
            if result.evidence < outcome.evidence:
                outcome.notes.append(f"its derived backward was not run on {column}: {result.reason}")
        return None

    def _plan(self, row: Row) -> Plan:
        if self._planned is None or self._planned[0] != row:
            self._progress(f"planning {row.kernel}")
            self._derived_plans.clear()
            if self.request.wheel:
                wheels.wheel_kernels(self.request.wheel)  # A library kernel finds its binaries once those are imported.
            (kernel,) = find_kernels(row.source).values()
            dtypes = self.request.dtypes or (
                wheels.shipped_dtypes(Plan(kernel, row.pins)) if self.request.wheel else ()
            )
            self._planned = row, make_plan(kernel, row.pins, dtypes, quick=self.request.quick)
        return self._planned[1]

    def _show(self, kernel: str, target: str, step: str) -> None:
        self._progress(f"{kernel} on {target}: {step}")


def _replayed(plan: Plan, text: str) -> tuple[Group, Trial]:
    name, trial = read_replay(text)
    for group in plan.groups:
        if group.name == name and dict(trial.sizes).keys() == dict(group.trials[0].sizes).keys():
            return group, trial
    raise InputError(f"{plan.kernel.spec.name} has no trial {text}", "copy the whole command from a failure's report")
