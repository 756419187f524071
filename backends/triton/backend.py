"""The Triton target behind the backend protocol."""

import functools
import importlib.util
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from portkit.backends import torch_gpus
from portkit.backends.cache import cached
from portkit.backends.device import Limits
from portkit.backends.protocol import Backend, Executable, Job, Place, Runner, warn_of_slow_paths
from portkit.backends.toolchains import ascend
from portkit.backends.toolchains.compiling import fingerprint
from portkit.backends.triton import worker
from portkit.backends.triton.ascend.compiler import plan_memory
from portkit.backends.triton.ascend.cores import is_ascend
from portkit.backends.triton.isolation import COMPILER, INTERPRETER
from portkit.backends.triton.modules import import_source
from portkit.backends.triton.plan import Launch, Plan, make_plan
from portkit.backends.triton.rendering import render
from portkit.ir import nodes as ir
from portkit.ir.variant import Geometry
from portkit.profiles.model import Profile
from portkit.support.errors import CompileError, LaunchError, ScheduleError, ToolchainError, UnsupportedError
from portkit.support.evidence import Evidence
from portkit.support.workers import summarize

# Tiles are halved up to this often for a kernel that overflows shared memory.
_MOST_PRESSURE = 4


class TritonBackend:
    def file_name(self, kernel: str) -> str:
        return f"{kernel}_triton.py"

    def render(self, jobs: Sequence[Job]) -> str:
        plans = []
        for number, job in enumerate(jobs, 1):
            # The last resort loses nothing by taking any strides: Triton itself specialises on those that are 1.
            suffix, is_last = (f"_{number}", number == len(jobs)) if len(jobs) > 1 else ("", False)
            plans.append(make_plan(job, suffix, _least_pressure(job, is_last), is_last))
            if not plans[-1].conditions:  # It takes every call.
                break
        return render(jobs, plans)

    def compile(self, job: Job) -> bytes:
        """The cubins or code objects of the launches, one after another. For Ascend, their plans of memory."""
        if is_ascend(job.profile):
            return _planned_for_ascend(job)[1]
        _require_triton()
        for pressure in range(_MOST_PRESSURE + 1):
            source, plan = _source(job, pressure)
            built = [_build(source, launch, job.profile) for launch in plan.launches]
            needed = max((shared for _, shared in built), default=0)
            if needed <= job.profile.shared_bytes:
                return b"".join(binary for binary, _ in built)
        raise _too_large(job, needed, job.profile.shared_bytes)

    def detect_arch(self, place: Place) -> str | None:
        return None if place.kind == "cpu" else torch_gpus.arch(place)

    def detect_limits(self, place: Place) -> Limits:
        return Limits() if place.kind == "cpu" else torch_gpus.limits(place)

    def kernels(self, job: Job, pressure: int = 0) -> tuple[str, tuple[str, ...]]:
        """A module whose `_run` takes the tensors, sizes and scalars, and the kernels that it launches."""
        source, plan = _source(job, pressure or _least_pressure(job))
        return source, plan.kernel_names

    def load(self, job: Job, place: Place) -> Executable:
        source, plan = _source(job, _least_pressure(job))
        warn_of_slow_paths(plan.slow_paths, job, place)
        return self.load_source(source, plan.kernel_names, job, place)

    def load_source(self, source: str, kernels: tuple[str, ...], job: Job, place: Place) -> Executable:
        """If that module overflows the GPU, `job` is rendered with smaller tiles."""
        _require_triton()
        if place.kind == "cpu":
            return _Interpreted(job.program, source)
        return _OnGpu(job, place, lambda pressure: self.kernels(job, pressure) if pressure else (source, kernels))


class _Interpreted:
    evidence = Evidence.CPU

    def __init__(self, program: ir.Program, source: str) -> None:
        self._program, self._source = program, source

    @functools.cached_property
    def interpreted_code(self) -> str:
        """Leaves out the docstring, which names the profile, and the options that only the compiler reads."""
        code = self._source.split('"""', 2)[-1]
        return re.sub(r"\bnum_(warps|stages)=\d+", "", code)

    def prepare(self, geometries: Sequence[Geometry], sizes: Mapping[str, int | float]) -> Runner:
        return functools.partial(self._run, geometries)

    def _run(self, geometries: Sequence[Geometry], arrays: Sequence[Any], values: Mapping[str, int | float]) -> None:
        tensors = []
        for tensor, geometry, array in zip(self._program.tensors, geometries, arrays, strict=False):
            distinct = tuple(slice(None if stride else 1) for stride in geometry.strides)
            bits = array[(*distinct, ...)].view(np.dtype(f"i{tensor.dtype.bytes}"))
            # torch has no negative strides, and the kernel assumes nothing that turning an axis around would change.
            strides = tuple(map(abs, geometry.strides))
            tensors.append(
                worker.HostTensor(bits, tensor.dtype.array_name, geometry.shape, strides, tensor.role != "input")
            )
        numbers = [values[name] for name in _number_names(self._program)]
        what = f"interpret {self._program.name}"
        results = INTERPRETER.call(LaunchError, what, worker.interpret, self._source, tensors, numbers)
        for written, result in zip((tensor for tensor in tensors if tensor.is_written), results, strict=True):
            written.bits[...] = result


class _OnGpu:
    def __init__(self, job: Job, place: Place, module_at: Callable[[int], tuple[str, tuple[str, ...]]]) -> None:
        self._module_at = module_at
        self._job, self._place, self._names = job, place, _number_names(job.program)

    @property
    def evidence(self) -> Evidence:
        import triton

        # Huawei's Triton is older than the knobs.
        if hasattr(triton, "knobs"):
            return Evidence.CPU if triton.knobs.runtime.interpret else Evidence.DEVICE
        return Evidence.CPU if os.environ.get("TRITON_INTERPRET") == "1" else Evidence.DEVICE

    def prepare(self, geometries: Sequence[Geometry], sizes: Mapping[str, int | float]) -> Runner:
        import torch

        launcher: Any = None
        gpus, index = getattr(torch, self._place.kind), self._place.index

        def run(tensors: Sequence[Any], values: Mapping[str, int | float]) -> None:
            nonlocal launcher
            arguments = (*tensors, *[values[name] for name in self._names])
            if launcher and gpus.current_device() == index:
                launcher(*arguments)
                return
            with gpus.device(index):
                launcher = launcher or self._fitting_launcher(arguments)
                launcher(*arguments)

        return run

    def _fitting_launcher(self, arguments: Sequence[Any]) -> Any:
        """Compiles every kernel before the first one runs, since a second try could not undo an update in place."""
        from triton.runtime.errors import OutOfResources

        for pressure in range(_MOST_PRESSURE + 1):
            source, kernels = self._module_at(pressure)
            module = vars(import_source(source))
            compilers = {name: _CompileOnly(module[name]) for name in kernels}
            try:
                FunctionType(module["_run"].__code__, module | compilers)(*arguments)
            except OutOfResources as error:
                overflow = _too_large(self._job, error.required, error.limit, error.name)
            except ValueError as error:
                raise LaunchError(f"Triton could not launch {self._job.program.name}: {error}") from error
            except Exception as error:
                message = f"Triton could not compile {self._job.program.name}: {summarize(error)}"
                raise CompileError(message) from error
            else:
                return module["_run"]
        raise overflow


class _CompileOnly:
    """Stands in for a kernel: compiles and loads it for the arguments of a launch, and launches nothing."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def __getitem__(self, grid: tuple[int, ...]) -> Any:
        def compile_only(*arguments: Any, **options: Any) -> None:
            if compiled := self._kernel.run(*arguments, grid=grid, warmup=True, **options):
                compiled[(*grid, 1, 1)]

        return compile_only


def _source(job: Job, pressure: int, any_strides: bool = False) -> tuple[str, Plan]:
    plan = make_plan(job, pressure=pressure, any_strides=any_strides)
    return render([job], [plan]), plan


def _planned_for_ascend(job: Job, any_strides: bool = False) -> tuple[int, bytes]:
    """The least pressure at which Huawei's compiler finds room, and what it then gives."""
    for pressure in range(_MOST_PRESSURE + 1):
        source, plan = _source(job, pressure, any_strides)
        try:
            planned = [plan_memory(source, one.name, one.kernel.parameters, job.profile.arch) for one in plan.launches]
            return pressure, b"".join(planned)
        except ScheduleError as error:
            overflow = error
    raise overflow


def _least_pressure(job: Job, any_strides: bool = False) -> int:
    """Nothing on an Ascend machine tries again with smaller tiles, so its compiler is asked now, if it is here."""
    return _planned_for_ascend(job, any_strides)[0] if is_ascend(job.profile) and ascend.find() else 0


def _number_names(program: ir.Program) -> tuple[str, ...]:
    return (*program.sizes, *(name for name, _ in program.scalars))


def _build(source: str, launch: Launch, profile: Profile) -> tuple[bytes, int]:
    target: tuple[str, int | str, int]
    if profile.vendor == "nvidia":
        target = "cuda", int(re.sub(r"\D", "", profile.arch)), profile.lanes
    elif profile.vendor == "amd":
        target = "hip", profile.arch, profile.lanes
    else:
        raise UnsupportedError(
            f"Triton itself cannot compile for {profile.name}",
            "render the kernel and build it with the vendor's Triton, or run it here on host arrays",
        )
    arguments = (source, launch.name, launch.kernel.parameters, target, launch.warps, launch.stages)
    what = f"compile {launch.name} for {profile.arch}"
    key = [_require_triton(), repr(arguments)]

    def build() -> bytes:
        binary, shared = COMPILER.call(CompileError, what, worker.build, *arguments)
        return shared.to_bytes(8, "little") + binary

    entry = cached("triton-binary", key, build)
    return entry[8:], int.from_bytes(entry[:8], "little")


def _too_large(job: Job, needed: int, limit: int, what: str = "shared memory") -> ScheduleError:
    return ScheduleError(
        f"{job.program.name} needs {needed} of {what} in Triton, and the limit is {limit}",
        "choose smaller tiles or fewer stages",
    )


def _require_triton() -> str:
    """Returns what identifies the installed Triton."""
    triton, torch = map(importlib.util.find_spec, ("triton", "torch"))
    if not (triton and triton.origin and torch):
        raise ToolchainError("the triton target needs Triton and torch", "run `portkit setup triton`")
    return fingerprint(Path(triton.origin))


BACKEND: Backend = TritonBackend()
