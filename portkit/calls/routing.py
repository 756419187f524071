"""Chooses the target, profile and variant of a call, and loads the code for them."""

import functools
import sys
import threading
from dataclasses import dataclass, field

from portkit import interpreter
from portkit.backends.protocol import Executable, Job, Place, Runner, backend
from portkit.calls.arrays import HOST, place_name
from portkit.calls.binding import Call
from portkit.calls.mistakes import Mistake
from portkit.errors import ScheduleError
from portkit.ir import nodes as ir
from portkit.passes.building import loop_axes
from portkit.profiles import Profile, choose_profile, require_dtypes, require_target
from portkit.schedule import Schedule
from portkit.tuning import lookup
from portkit.variant import classify


@dataclass(frozen=True)
class Choices:
    """What `Kernel.using` has fixed."""

    target: str | None = None
    profile: Profile | None = None
    schedule: Schedule = field(default_factory=Schedule)


def profile_for(target: str, profile: Profile | None, place: Place) -> Profile:
    profile = profile or choose_profile(target, backend(target).detect_arch(place))
    require_target(profile, target)
    return profile


def make_job(call: Call, choices: Choices) -> Job:
    return lookup.with_locked_schedule(*_job_and_target(call, choices))


def _job_and_target(call: Call, choices: Choices) -> tuple[Job, str]:
    target = _target(choices, call.place) or (choices.profile.targets[0] if choices.profile else None)
    if target is None:
        raise Mistake("host arrays with no target run in the interpreter", 'choose one with .using(target="hip")')
    profile = profile_for(target, choices.profile, call.place)
    require_dtypes(profile, call.program)
    return Job(call.program, classify(call.program, call.geometries, call.values), profile, choices.schedule), target


class Router:
    """Gives runners for one spec under fixed choices, loading each variant once."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        self._executables: dict[object, Executable] = {}
        self._lock = threading.Lock()

    def runner(self, call: Call) -> Runner:
        program, schedule = call.program, self._choices.schedule
        target = _target(self._choices, call.place)
        if target is None:
            _check_schedule(schedule, program)
            if self._choices.profile:
                require_dtypes(self._choices.profile, program)
            return functools.partial(interpreter.run, program, tile=schedule.tiles or None)
        key = (program.tensors, program.constants, classify(program, call.geometries, call.values), call.place)
        with self._lock:
            if key not in self._executables:
                job, _ = _job_and_target(call, self._choices)
                self._executables[key] = lookup.load(job, target, backend(target), call.place)
        return self._executables[key].prepare(call.geometries, call.values)


def _target(choices: Choices, place: Place) -> str | None:
    if place == HOST:
        return choices.target
    # ROCm's torch calls its GPUs "cuda" too.
    native = "hip" if getattr(sys.modules["torch"].version, "hip", None) else "cuda"
    native = {"cuda": native, "xpu": "sycl"}.get(place.kind, "triton")
    if choices.target not in (None, native, "triton"):
        raise Mistake(
            f"the tensors are on {place_name(place)}, which the {choices.target} target cannot reach",
            f'use target="{native}", or pass host tensors to run {choices.target} on the CPU',
        )
    return choices.target or native


def _check_schedule(schedule: Schedule, program: ir.Program) -> None:
    names = [axis.name for axis in loop_axes(program)]
    for name in schedule.tiles:
        if name not in names:
            advice = f"its tiled loops are {', '.join(names)}" if names else "it has no tiled loop"
            raise ScheduleError(f"the schedule sizes `{name}`, which is not a tiled loop of {program.name}", advice)
