"""Runs a launch plan on a device, for tensors that are on it already or for host arrays."""

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

import numpy as np

from portkit.backends.cpp.hostplan import HostLaunch, HostPlan
from portkit.backends.device import Device, Function
from portkit.backends.protocol import Place, Runner
from portkit.compiler.symbolic.arguments import Number, Pointer, Stride, TensorMap
from portkit.compiler.symbolic.program_ids import MOST_BLOCKS
from portkit.ir.formulas import Formula, Name, evaluate, names_in
from portkit.ir.variant import VECTOR_BYTES, Geometry, byte_span, dense
from portkit.support.errors import CallError, UnsupportedError
from portkit.support.evidence import Evidence

Values = Mapping[str, int | float]


class TensorMapDevice(Protocol):
    def tensor_maps(self, tensor_map: TensorMap, geometry: Geometry) -> Callable[[int], Any]:
        """A function from the tensor's address to the argument that describes it."""


@dataclass(frozen=True, slots=True)
class _Step:
    """A launch with its constant arguments filled in, and how to fill each of the others by its place."""

    function: Function
    blocks: int
    arguments: list[Any]
    pointers: list[tuple[int, int]]
    maps: list[tuple[int, int, Callable[[int], Any]]]
    scalars: list[tuple[int, Callable[[Values], int | float]]]


class PlanExecutable:
    def __init__(self, plan: HostPlan, device: Device, functions: Sequence[Function], place: Place) -> None:
        self._plan, self._device, self._functions, self._place = plan, device, functions, place

    @property
    def evidence(self) -> Evidence:
        return self._device.evidence

    def prepare(self, geometries: Sequence[Geometry], sizes: Values) -> Runner:
        workspaces, workspace_bytes = [], []
        for tensor, shape in zip(self._plan.workspaces, self._plan.allocations, strict=True):
            allocated = dense([_evaluate(size, sizes) for size in shape])
            workspaces.append(replace(allocated, shape=tuple(_evaluate(size, sizes) for size in tensor.shape)))
            workspace_bytes.append(math.prod(allocated.shape) * tensor.dtype.bytes)
        steps = [
            self._step(launch, function, blocks, [*geometries, *workspaces], sizes)
            for launch, function in zip(self._plan.launches, self._functions, strict=True)
            if (blocks := _evaluate(launch.blocks, sizes)) > 0
        ]

        def launch_all(addresses: Sequence[int], values: Values, stream: int) -> None:
            for step in steps:
                arguments = step.arguments.copy()
                for place, tensor in step.pointers:
                    arguments[place] = addresses[tensor]
                for place, tensor, describe in step.maps:
                    arguments[place] = describe(addresses[tensor])
                for place, compute in step.scalars:
                    arguments[place] = compute(values)
                step.function(step.blocks, arguments, stream)

        if self._place.kind == "cpu":
            return lambda arrays, values: self._run_copies(
                arrays, workspace_bytes, lambda at: launch_all(at, values, 0)
            )
        return self._torch_runner(launch_all, steps, workspace_bytes)

    def _step(
        self, launch: HostLaunch, function: Function, blocks: int, geometries: Sequence[Geometry], sizes: Values
    ) -> _Step:
        if blocks > MOST_BLOCKS:
            raise UnsupportedError(f"{launch.name} needs {blocks} blocks, over a grid's limit", "use larger tiles")
        changing = set(self._plan.scalars)
        step = _Step(function, blocks, [0] * len(launch.arguments), [], [], [])
        for place, argument in enumerate(launch.arguments):
            if isinstance(argument, Number):
                if changing.isdisjoint(names_in(argument.formula)):
                    step.arguments[place] = _number(argument)(sizes)
                else:
                    step.scalars.append((place, _number(argument)))
                continue
            tensor = self._plan.tensors.index(argument.tensor)
            if isinstance(argument, Pointer):
                step.pointers.append((place, tensor))
            elif isinstance(argument, Stride):
                step.arguments[place] = geometries[tensor].strides[argument.axis]
            else:
                describe = cast(TensorMapDevice, self._device).tensor_maps(argument, geometries[tensor])
                step.maps.append((place, tensor, describe))
        return step

    def _torch_runner(
        self, launch_all: Callable[[Sequence[int], Values, int], None], steps: Sequence[_Step], workspaces: list[int]
    ) -> Runner:
        torch, index = importlib.import_module("torch"), self._place.index
        device = torch.device(self._place.kind, index)
        # The raw getter saves building a Stream object, which costs more than the rest of a call.
        raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        current_stream = raw_stream or (lambda index: torch.cuda.current_stream(index).cuda_stream)

        def run(tensors: Sequence[Any], values: Values) -> None:
            if workspaces:
                # torch's allocator reuses them only after the work queued on this stream.
                tensors = [*tensors, *(torch.empty(size, dtype=torch.uint8, device=device) for size in workspaces)]
            launch_all([tensor.data_ptr() for tensor in tensors], values, current_stream(index))

        if workspaces or len(steps) != 1 or steps[0].maps:
            return run
        [step] = steps
        function, blocks, constants = step.function, step.blocks, step.arguments
        pointers, scalars = step.pointers, step.scalars

        def run_one(tensors: Sequence[Any], values: Values) -> None:
            """The same, for the small kernels whose time is mostly this."""
            arguments = constants.copy()
            for place, tensor in pointers:
                arguments[place] = tensors[tensor].data_ptr()
            for place, compute in scalars:
                arguments[place] = compute(values)
            function(blocks, arguments, current_stream(index))

        return run_one

    def _run_copies(
        self, arrays: Sequence[Any], workspaces: list[int], launch_all: Callable[[list[int]], None]
    ) -> None:
        """Copies the bytes that each array spans, so that its strides and alignment are the same on the device."""
        device = self._device
        with ExitStack() as allocations:

            def allocate(size: int) -> int:
                address = device.allocate(size)
                allocations.callback(device.free, address)
                return address

            bounds = (byte_span(array.shape, array.strides, array.itemsize) for array in arrays)
            spans = [(low, high - low) for low, high in bounds]
            addresses = []
            for array, (low, size) in zip(arrays, spans, strict=True):
                lead = (array.ctypes.data + low) % VECTOR_BYTES
                # Whole words, since a 16-bit atomic swaps the word that holds it.
                start = allocate(lead + size + -(lead + size) % 4) + lead
                if size:
                    device.upload(start, array.ctypes.data + low, size)
                addresses.append(start - low)
            launch_all([*addresses, *map(allocate, workspaces)])
            for tensor, array, address, (low, size) in zip(self._plan.tensors, arrays, addresses, spans, strict=False):
                if tensor.role != "input" and size:
                    # Only the array's own elements go back: another output may lie in its gaps.
                    copy = np.empty(size, np.uint8)
                    device.download(copy.ctypes.data, address + low, size)
                    array[...] = np.ndarray(array.shape, array.dtype, copy.data, -low, array.strides)


def _evaluate(formula: Formula, values: Values) -> Any:
    try:
        return evaluate(formula, values)
    except (ArithmeticError, ValueError) as error:
        given = ", ".join(f"{name}={values[name]}" for name in names_in(formula))
        raise CallError(f"`{formula}` has no value for {given}: {error}", "rule this out with pk.require") from None


def _number(number: Number) -> Callable[[Values], int | float]:
    formula, convert = number.formula, float if number.dtype.is_float else int
    if isinstance(formula, Name):
        return lambda values: convert(values[formula.name])
    return lambda values: convert(_evaluate(formula, values))
