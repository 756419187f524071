"""The backend protocol for a C++ target, given its dialect, compiler and device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from portkit.backends.cpp.executable import PlanExecutable
from portkit.backends.cpp.hostplan import HostPlan, host_plan
from portkit.backends.cpp.source import Dialect, render_source
from portkit.backends.device import BinaryDevice, Device
from portkit.backends.protocol import Executable, Job, Place, warn_of_slow_paths
from portkit.compiler.pipeline import lower
from portkit.compiler.thread.launches import LaunchPlan
from portkit.profiles import Profile
from portkit.support.nesting import refusing_deep_nesting


class CppBackend(ABC):
    dialect: Dialect
    suffix: str
    binary_suffix: str

    @abstractmethod
    def compile_source(self, source: str, arch: str) -> bytes: ...

    @abstractmethod
    def open_binary_device(self, place: Place) -> BinaryDevice: ...

    def compile_for(self, source: str, arch: str, place: Place) -> bytes:
        """What a load there would compile, which then comes from the cache."""
        return self.compile_source(source, arch)

    def open_device(self, arch: str, place: Place) -> Device:
        return self.open_binary_device(place)

    def dialect_for(self, profile: Profile) -> Dialect:
        return self.dialect

    def file_name(self, kernel: str) -> str:
        return kernel + self.suffix

    def render(self, jobs: Sequence[Job]) -> str:
        names = ["kernel"] if len(jobs) == 1 else ["fast", *(f"fast{n}_" for n in range(2, len(jobs))), "general"]
        with refusing_deep_nesting(jobs[0].program.name):
            plans = [self._plan(job, name) for job, name in zip(jobs, names, strict=True)]
            return render_source(self.dialect_for(jobs[0].profile), jobs, plans, with_launcher=True)

    def kernels(self, job: Job) -> tuple[LaunchPlan, str]:
        """The plan, and the source of its kernels alone, which variants that differ in no way that matters share."""
        with refusing_deep_nesting(job.program.name):
            plan = self._plan(job, "kernel")
            return plan, render_source(self.dialect_for(job.profile), [job], [plan], with_launcher=False)

    def compile(self, job: Job) -> bytes:
        return self.compile_source(self.kernels(job)[1], job.profile.arch)

    def load(self, job: Job, place: Place) -> Executable:
        plan, source = self.kernels(job)
        warn_of_slow_paths(plan.slow_paths, job, place)
        return self.load_source(plan, source, job.profile.arch, place)

    def load_source(self, plan: LaunchPlan, source: str, arch: str, place: Place) -> Executable:
        device, host = self.open_device(arch, place), host_plan(plan)
        return PlanExecutable(host, device, device.load(source, arch, host.entries), place)

    def load_binary(self, plan: HostPlan, image: bytes, place: Place) -> Executable:
        device = self.open_binary_device(place)
        return PlanExecutable(plan, device, device.load_binary(image, plan.entries), place)

    def _plan(self, job: Job, suffix: str) -> LaunchPlan:
        return lower(job.program, job.options(self.dialect.name), suffix)
