"""What a check runs its trials on: the interpreter, or a target."""

import contextlib
import importlib
import importlib.util
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from portkit.backends import torch_gpus
from portkit.backends.availability import availability
from portkit.backends.protocol import Executable, Job, Place, backend
from portkit.checking.buffers import Buffer
from portkit.checking.repeats import Interpreted, Repeats
from portkit.compiler.schedule import Schedule
from portkit.ir.interpreter import Machine
from portkit.ir.nodes import Grid
from portkit.ir.operations import Array
from portkit.profiles import Profile, choose_profile, is_same_chip, load_profile
from portkit.runtime.arrays import HOST
from portkit.support.errors import ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence

INTERPRETER = "interpreter"


class Subject(Protocol):
    def open(self, profile: Profile | None) -> Profile:
        """Readies it for the profile, or for this machine's. Raises ToolchainError if it can do nothing."""

    def load(self, job: Job) -> Evidence:
        """Trials follow unless the evidence is only COMPILED."""

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array] | None:
        """The buffers' memory after a call of the job last loaded. None if tensors cannot be laid out so there."""


class _LastBlockFirst(Machine):
    """The oracle takes blocks in order, so this shows a result that depends on their order."""

    def blocks(self, grid: Grid) -> Iterable[tuple[range, ...]]:
        return reversed(list(super().blocks(grid)))


class InterpreterSubject:
    def open(self, profile: Profile | None) -> Profile:
        """The interpreter needs no profile; this one has every dtype."""
        return load_profile("cdna3")

    def load(self, job: Job) -> Evidence:
        self._job = job
        return Evidence.CPU

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array] | None:
        copies = [buffer.holding(buffer.memory) for buffer in buffers]
        machine = Machine if self._job.schedule == Schedule() else _LastBlockFirst
        machine(values, False, self._job.schedule.tiles or None).run(self._job.program, [x.view() for x in copies])
        return [copy.memory for copy in copies]


class TargetSubject:
    def __init__(self, target: str) -> None:
        self._target = target
        self._kernel, self._repeats = "", Repeats()

    def open(self, profile: Profile | None) -> Profile:
        status = availability(self._target)
        if status.evidence == Evidence.SKIPPED:
            raise ToolchainError("; ".join(status.remedies))
        self._place = gpu_place(self._target) if status.evidence == Evidence.DEVICE else HOST
        self._can_run = status.evidence > Evidence.COMPILED
        if self._target == "sycl" and status.evidence == Evidence.DEVICE:
            self._place, self._can_run = _sycl_place(profile)
        arch = backend(self._target).detect_arch(self._place) if self._can_run else None
        local = choose_profile(self._target, arch)
        if arch and profile and profile.arch != local.arch and self._target != "sycl":
            # Code for another chip cannot load on this one, unless it is SPIR-V. Triton's interpreter takes any.
            self._place, self._can_run = HOST, self._target == "triton"
        if not self._can_run or (profile and not is_same_chip(profile, local)):
            return profile or local
        return backend(self._target).detect_limits(self._place).applied_to(profile or local)

    def load(self, job: Job) -> Evidence:
        if not self._can_run:
            backend(self._target).compile(job)
            return Evidence.COMPILED
        if job.program.name != self._kernel:
            self._kernel, self._repeats = job.program.name, Repeats()
        self._executable: Executable = backend(self._target).load(job, self._place)
        if self._target == "triton" and self._executable.evidence == Evidence.CPU:
            # Triton's interpreter takes code that its compiler refuses. Some vendors' compilers are not here.
            with contextlib.suppress(UnsupportedError, ToolchainError):
                backend(self._target).compile(job)
        return self._executable.evidence

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array] | None:
        if self._place != HOST and any(stride < 0 for buffer in buffers for stride in buffer.geometry.strides):
            return None
        if isinstance(self._executable, Interpreted):
            code = self._executable.interpreted_code
            return self._repeats.memories(code, buffers, values, lambda: self._run(buffers, values))
        return self._run(buffers, values)

    def take_device_notes(self) -> list[str]:
        """For SYCL: the NVIDIA GPU that ran it, or whether the matmuls since the last call had matrix engines."""
        from portkit.backends.sycl.device import open_device

        if not self._can_run:
            return []
        if self._place != HOST:
            return [f"SYCL ran on {backend('sycl').detect_limits(self._place).card}, through PTX"]
        notes, open_device().matrix_notes = open_device().matrix_notes, []
        return list(dict.fromkeys(notes))

    def _run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array]:
        runner = self._executable.prepare([buffer.geometry for buffer in buffers], values)
        if self._place == HOST:
            copies = [buffer.holding(buffer.memory) for buffer in buffers]
            runner([_with_surroundings(copy, self._target) for copy in copies], values)
            return [copy.memory for copy in copies]
        torch = importlib.import_module("torch")
        device = torch.device(self._place.kind, self._place.index)
        memories = [torch.from_numpy(buffer.memory.copy()).to(device) for buffer in buffers]
        runner([_torch_view(torch, memory, buffer) for memory, buffer in zip(memories, buffers, strict=True)], values)
        return [memory.cpu().numpy() for memory in memories]


def _sycl_place(profile: Profile | None) -> tuple[Place, bool]:
    """And whether anything runs there. An NVIDIA GPU takes its own profile, and with none yields to an Intel GPU."""
    from portkit.backends.sycl import device, ptx

    nvidia, evidence = None, Evidence.COMPILED
    with contextlib.suppress(ToolchainError):
        nvidia = ptx.usable_place()
    with contextlib.suppress(ToolchainError):
        evidence = device.open_device().evidence
    if nvidia:
        local = choose_profile("sycl", backend("sycl").detect_arch(nvidia))
        if profile.arch == local.arch if profile else evidence < Evidence.DEVICE:
            return nvidia, True
    return HOST, evidence > Evidence.COMPILED


def _with_surroundings(buffer: Buffer, target: str) -> Array:
    """A C++ target copies to its device, and back, the bytes that an array spans. So that the guard bands and gaps
    make the trip, it is given an array that starts at the tensor's first element but spans the whole buffer.
    """
    before, view = buffer.offset * buffer.dtype.bytes, buffer.view()
    after = buffer.memory.size - before
    # The HIP executor knows where allocations end, and names the line that strays: a tensor with no gaps is left to it.
    has_no_gaps = view.flags.c_contiguous or view.flags.f_contiguous
    if target == "triton" or (target == "hip" and has_no_gaps) or after < before:
        return view
    return np.ndarray((2, after), np.uint8, buffer.memory, before, (-before, 1))


def _torch_view(torch: Any, memory: Any, buffer: Buffer) -> Any:
    typed = memory.view(getattr(torch, buffer.dtype.array_name))
    return typed.as_strided(buffer.geometry.shape, buffer.geometry.strides, buffer.offset)


def gpu_place(target: str) -> Place:
    """With torch, the guard bands lie on the GPU too. Without it, the target copies host arrays there."""
    if not importlib.util.find_spec("torch"):
        return HOST
    torch = importlib.import_module("torch")
    kind = torch_gpus.available_kind()
    if kind and (target == "triton" or (kind, target) == ("cuda", "hip" if torch.version.hip else "cuda")):
        return Place(kind, getattr(torch, kind).current_device())
    return HOST


def subject_for(target: str) -> Subject:
    return InterpreterSubject() if target == INTERPRETER else TargetSubject(target)
