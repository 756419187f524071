"""Where candidates run at full size: on scratch tensors, which are laid out afresh for each."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from portkit.backends.protocol import Executable
from portkit.benchmarking.agreement import disagreement, poison
from portkit.benchmarking.timers import Replay, open_timer
from portkit.benchmarking.workloads import Workload
from portkit.checking.flow import Flow
from portkit.compiler.schedule import Schedule
from portkit.runtime import arrays
from portkit.runtime.binding import Call
from portkit.support.pool import Failed
from portkit.tuning.builds import Build


class CandidateTimer:
    def __init__(self, workload: Workload, call: Call, on_host: bool, load: Callable[[Build], Executable]) -> None:
        self._call, self._load, self._timer = call, load, open_timer(not on_host)
        self._flow = Flow(call.program)
        self._inputs = workload.arguments(self._timer.device)
        self._tensors = _zeros(call, self._timer.device)
        self._written = {
            one.name: self._tensors[one.name] for one in workload.kernel.spec.tensors if one.role != "input"
        }
        self._expected: dict[str, Any] = {}
        self._replays: dict[Schedule, Replay] = {}

    def settle(self) -> None:
        self._timer.release()

    def set_baseline(self, build: Build) -> None:
        self._run(build)
        self._expected = {name: tensor.clone() for name, tensor in self._written.items()}

    def time(self, builds: Sequence[Build], seconds: float) -> list[float | Failed]:
        assert self._expected, "the baseline comes first"
        faults = {}
        for build in builds:
            self._run(build)
            if fault := disagreement(self._flow, self._written, self._expected):
                faults[build.schedule] = Failed("wrong", f"at full size, {fault}")
        sound = [build.schedule for build in builds if build.schedule not in faults]
        timings = self._timer.time([self._replays[schedule] for schedule in sound], seconds)
        times = {schedule: timing.microseconds for schedule, timing in zip(sound, timings, strict=True)}
        return [faults.get(build.schedule) or times[build.schedule] for build in builds]

    def _run(self, build: Build) -> None:
        if build.schedule not in self._replays:
            self._reset()
            launch = _launcher(self._call, self._load(build), self._tensors)
            self._replays[build.schedule] = self._timer.capture(launch)[0]
        self._reset()
        self._replays[build.schedule]()

    def _reset(self) -> None:
        for name, tensor in self._tensors.items():
            tensor.copy_(self._inputs[name]) if name in self._inputs else poison(tensor)


def launch_on_zeros(call: Call, executable: Executable) -> None:
    _launcher(call, executable, _zeros(call, "cuda"))()
    torch.cuda.synchronize()


def _zeros(call: Call, device: str) -> dict[str, Any]:
    return {
        tensor.name: torch.zeros(operand.shape, dtype=getattr(torch, operand.dtype.array_name), device=device)
        for tensor, operand in zip(call.program.tensors, call.operands, strict=False)
    }


def _launcher(call: Call, executable: Executable, tensors: dict[str, Any]) -> Replay:
    passed = [
        arrays.host_array(tensor, arrays.describe(name, tensor)) if tensor.is_cpu else tensor
        for name, tensor in tensors.items()
    ]
    return functools.partial(executable.prepare(call.geometries, call.values), passed, call.values)
