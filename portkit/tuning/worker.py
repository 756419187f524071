"""What the tuner asks of worker processes. Only there is a candidate compiled or run."""

import functools
import hashlib
import importlib
import importlib.util
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from portkit.backends import torch_gpus
from portkit.backends.cpp.backend import CppBackend
from portkit.backends.device import Limits
from portkit.backends.protocol import Executable, Job, Place, backend
from portkit.benchmarking.probes import check_job, make_probe
from portkit.benchmarking.workloads import Workload
from portkit.checking.judge import reading_for
from portkit.checking.samples import Sample
from portkit.checking.subjects import Subject, subject_for
from portkit.compiler.schedule import Schedule
from portkit.ir.variant import classify
from portkit.profiles import Profile
from portkit.runtime.arrays import HOST
from portkit.runtime.binding import Call
from portkit.support.evidence import Evidence
from portkit.support.pool import Failed
from portkit.tuning.builds import Build
from portkit.tuning.resources import spilled_bytes

if TYPE_CHECKING:
    from portkit.tuning.timer import CandidateTimer


@dataclass(frozen=True)
class Gpu:
    name: str
    # Its own target.
    target: str
    arch: str
    place: Place
    limits: Limits = field(default_factory=Limits)

    def runs(self, target: str) -> bool:
        return target in torch_gpus.targets_beside(self.target)


def find_gpu() -> Gpu | str:
    """Or why there is none to time on."""
    if not importlib.util.find_spec("torch"):
        return "timing needs torch, which is not installed"
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return "torch finds no GPU"
    place = Place("cuda", torch.cuda.current_device())
    name, target = torch.cuda.get_device_name(), "hip" if torch.version.hip else "cuda"
    return Gpu(name, target, torch_gpus.arch(place), place, torch_gpus.limits(place))


def warm_up(target: str) -> None:
    """Pays for a compiling process's imports."""
    backend(target)
    if target == "triton":
        importlib.import_module("triton")
        importlib.import_module("torch").zeros(1, device="cuda")


@dataclass(frozen=True)
class TuningTask:
    """One workload on one target. Its methods run in workers, which keep what they made for the last task."""

    workload: Workload
    target: str
    profile: Profile
    # Where candidates are timed, or None if they cannot be.
    place: Place | None

    def call(self) -> Call:
        return _state(self).call

    def job(self, schedule: Schedule) -> Job:
        return replace(_state(self).job, schedule=schedule)

    def build(self, schedule: Schedule) -> Build:
        job, chosen = self.job(schedule), backend(self.target)
        if self.target == "triton" and self.place not in (None, HOST):
            # Only a launch fills the cache that Triton's own launcher reads.
            from portkit.tuning.timer import launch_on_zeros

            launch_on_zeros(self.call(), self.load(Build(schedule)))
            return Build(schedule)
        lowered = None
        if isinstance(chosen, CppBackend):
            plan, source = chosen.kernels(job)
            binary = chosen.compile_for(source, self.profile.arch, self.place or HOST)
            lowered = pickle.dumps((plan, source))
            binary += repr([(one.blocks, one.threads, one.shared_bytes) for one in plan.launches]).encode()
        else:
            binary = chosen.compile(job)
        return Build(schedule, hashlib.sha256(binary).digest(), spilled_bytes(binary), lowered)

    def load(self, build: Build) -> Executable:
        chosen, place = backend(self.target), self.place or HOST
        if build.lowered and isinstance(chosen, CppBackend):
            plan, source = pickle.loads(build.lowered)
            return chosen.load_source(plan, source, self.profile.arch, place)
        return chosen.load(self.job(build.schedule), place)

    def subject(self) -> Subject:
        return _subject(self.target, self.profile)

    def prepare(self) -> None:
        """Does what needs no candidate, while the first ones compile."""
        _state(self).timer.settle()
        probe = _state(self).probe
        probe.expected(reading_for(probe))

    def verify(self, schedule: Schedule) -> Evidence | Failed:
        return check_job(self.job(schedule), _state(self).probe, self.subject())

    def set_baseline(self, build: Build) -> None:
        _state(self).timer.set_baseline(build)

    def time(self, builds: Sequence[Build], seconds: float) -> list[float | Failed]:
        """Microseconds, for those that agree with the baseline."""
        return _state(self).timer.time(builds, seconds)


class _State:
    def __init__(self, task: TuningTask) -> None:
        self.task, self.call = task, task.workload.call()
        variant = classify(self.call.program, self.call.geometries, self.call.values)
        self.job = Job(self.call.program, variant, task.profile, Schedule())

    @functools.cached_property
    def probe(self) -> Sample:
        return make_probe(self.task.workload)

    @functools.cached_property
    def timer(self) -> "CandidateTimer":
        # It imports torch, which the model's choice does without.
        from portkit.tuning.timer import CandidateTimer

        return CandidateTimer(self.task.workload, self.call, self.task.place == HOST, self.task.load)


_last: list[_State] = []


def _state(task: TuningTask) -> _State:
    if not _last or _last[0].task != task:
        _last.clear()
        _last.append(_State(task))
    return _last[0]


@functools.cache
def _subject(target: str, profile: Profile) -> Subject:
    subject = subject_for(target)
    subject.open(profile)
    return subject
