"""What every target offers. `backend(target)` imports the one that is asked for, and no other."""

import importlib
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from portkit.backends.device import Limits
from portkit.compiler.options import Options
from portkit.compiler.schedule import Schedule
from portkit.ir.nodes import Program
from portkit.ir.variant import Geometry, Variant
from portkit.profiles import Profile, choose_profile
from portkit.profiles.capabilities import capabilities_of
from portkit.profiles.derived import as_planned
from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.errors import InputError
from portkit.support.evidence import Evidence

TARGETS = ("cuda", "hip", "sycl", "triton")
_warned: set[tuple[str, Location | None]] = set()

# Runs a kernel on its tensor parameters, in order, given every size and run-time scalar by name.
Runner: TypeAlias = Callable[[Sequence[Any], Mapping[str, int | float]], None]


@dataclass(frozen=True)
class Job:
    """Everything that decides the generated code."""

    program: Program
    variant: Variant
    profile: Profile
    schedule: Schedule

    def options(self, target: str) -> Options:
        profile = as_planned(target, self.profile)
        return Options(self.variant, profile, capabilities_of(target, profile), self.schedule)


@dataclass(frozen=True)
class Place:
    """Where a call's tensors live, in torch's words. On "cpu" they are passed as NumPy arrays, else as they are."""

    kind: str = "cpu"
    index: int = 0


class Executable(Protocol):
    @property
    def evidence(self) -> Evidence: ...

    def prepare(self, geometries: Sequence[Geometry], sizes: Mapping[str, int | float]) -> Runner:
        """Does once the work that calls with these geometries and sizes share. Scalars may change between them."""


class Backend(Protocol):
    def file_name(self, kernel: str) -> str: ...

    def render(self, jobs: Sequence[Job]) -> str:
        """One standalone source file for one program. Its launcher runs the first job whose variant fits a call."""

    def compile(self, job: Job) -> bytes:
        """The profile's machine code or portable binary. Needs no device."""

    def detect_arch(self, place: Place) -> str | None:
        """The architecture of the GPU that would run a call there, or None if the CPU would."""

    def detect_limits(self, place: Place) -> Limits:
        """That GPU's."""

    def load(self, job: Job, place: Place) -> Executable: ...


def warn_of_slow_paths(found: Iterable[Diagnostic], job: Job, place: Place) -> None:
    """Once for each line of a spec, however many variants run. Whoever fixed a schedule has looked at its speed."""
    for diagnostic in found if place.kind != "cpu" and job.schedule == Schedule() else ():
        if diagnostic.severity == "warning" and (key := (diagnostic.code, diagnostic.location)) not in _warned:
            _warned.add(key)
            warnings.warn(f"portkit: {diagnostic}", RuntimeWarning, stacklevel=2)


def backend(target: str) -> Backend:
    if target not in TARGETS:
        raise InputError(f"there is no target {target!r}", f"choose from {', '.join(TARGETS)}")
    found: Backend = importlib.import_module(f"portkit.backends.{target}.backend").BACKEND
    return found


def local_profile(target: str, place: Place) -> Profile:
    """That of the GPU that would run a call there, with its driver's figures. Else the target's usual one."""
    chosen = backend(target)
    return chosen.detect_limits(place).applied_to(choose_profile(target, chosen.detect_arch(place)))
