"""Runs the original and the spec on each trial, and compares all the memory that either was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.errors import LaunchError, PortkitError
from portkit.ir import nodes as ir
from portkit.ir.operations import Array
from portkit.language.kernel import Kernel
from portkit.translators.lift.checking.trials import Trial, difference, with_margins, without_margins
from portkit.translators.lift.writing.files import compiled

# By the narrowest float that a kernel has. Sums in another order, and fast intrinsics, lose more than one rounding.
_TOLERANCES = {"f64": 1e-10, "f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}


@dataclass(frozen=True)
class Outcome:
    # The trials on which both ran, and the original changed something.
    runs: int
    difference: str | None = None
    # Why the original could not run a trial.
    fault: str | None = None


def tolerance_of(kernel: Kernel) -> float:
    """A spec that rounds to fewer bits than its outputs have is not excused for that."""
    program = compiled(kernel)
    dtypes = {each.dtype.name for each in program.tensors if each.role != "input" or each.dtype.bytes >= 4}
    lets = (each for grid in program.grids for each in ir.walk(grid.body) if isinstance(each, ir.Let))
    dtypes |= {"f32"} & {each.result.dtype.name for each in lets}
    return max(_TOLERANCES.get(name, 0) for name in dtypes)


def call_arguments(kernel: Kernel, trial: Trial, tensors: Sequence[object]) -> dict[str, object]:
    named: dict[str, object] = {
        each.name: tensor for each, tensor in zip(trial.operands, tensors, strict=True) if each.name
    }
    convert = {"float": float, "bool": bool}
    return named | {each.name: convert.get(each.kind, int)(trial.numbers[each.name]) for each in kernel.spec.scalars}


def compare(
    original: Callable[[Trial, Sequence[Array]], None],
    kernel: Kernel,
    run_spec: Callable[[Trial, list[Array]], None],
    trials: Sequence[Trial],
) -> Outcome:
    runs, fault = 0, None
    for trial in trials:
        before = trial.arrays()
        memories = [*map(with_margins, before, trial.operands)]
        try:
            original(trial, memories)
        except LaunchError as error:
            fault = f"the original fails with {trial}: {error.diagnostic.message}"
            continue
        ours = [each.copy() for each in before]
        try:
            run_spec(trial, ours)
        except PortkitError as error:
            return Outcome(runs, f"with {trial}, the spec fails: {error.diagnostic.message}")
        is_changed = False
        for operand, memory, first, found in zip(trial.operands, memories, before, ours, strict=True):
            what = f"`{operand.name}`" if operand.name else "an array that the spec does not have"
            if (expected := without_margins(memory, first, operand)) is None:
                return Outcome(runs, f"with {trial}, the original writes outside {what}")
            if wrong := difference(found, expected, tolerance_of(kernel)):
                return Outcome(runs, f"with {trial}, {what} {wrong}")
            is_changed |= expected.tobytes() != first.tobytes() and not np.isnan(expected.astype(np.float64)).all()
        runs += is_changed
    return Outcome(runs, None, fault)


def spec_runner(kernel: Kernel, target: str | None, on_gpu: bool) -> Callable[[Trial, list[Array]], None]:
    """With no target it is the interpreter."""
    chosen = kernel.using(target=target)

    def on_host_arrays(trial: Trial, arrays: list[Array]) -> None:
        chosen(**call_arguments(kernel, trial, arrays))

    def on_torch(trial: Trial, arrays: list[Array]) -> None:
        import torch

        tensors = [to_torch(each) for each in arrays]
        chosen(**call_arguments(kernel, trial, tensors))
        for array, tensor in zip(arrays, tensors, strict=True):
            array.reshape(-1).view(np.uint8)[:] = tensor.reshape(-1).view(torch.uint8).cpu().numpy()

    return on_torch if on_gpu and target == "triton" else on_host_arrays


def to_torch(array: Array) -> Any:
    import torch

    return (
        torch.from_numpy(array.reshape(-1).view(np.uint8))
        .cuda()
        .view(getattr(torch, array.dtype.name))
        .view(array.shape)
    )
