"""Runs the original and the spec on each trial, and compares all the memory that either was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.errors import LaunchError, PortkitError
from portkit.evidence import Evidence
from portkit.ir import nodes as ir
from portkit.ir.operations import Array
from portkit.language.kernel import Kernel
from portkit.translators.lift.checking.trials import Trial, difference, with_margins, without_margins
from portkit.translators.lift.writing.files import compiled
from portkit.translators.reports.text import counted

# By the narrowest float that a kernel has. Sums in another order, and fast intrinsics, lose more than one rounding.
_TOLERANCES = {"f64": 1e-10, "f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}


@dataclass(frozen=True)
class Verdict:
    matches: bool
    evidence: Evidence
    detail: str

    @staticmethod
    def skipped(reason: str) -> "Verdict":
        return Verdict(False, Evidence.SKIPPED, reason)

    def __str__(self) -> str:
        if self.evidence is Evidence.SKIPPED:
            return f"was not checked ({self.evidence}: {self.detail})"
        return f"{'matches' if self.matches else 'differs from'} the original ({self.evidence}): {self.detail}"


def tolerance_of(kernel: Kernel) -> float:
    """A spec that rounds to fewer bits than its outputs have is not excused for that."""
    program = compiled(kernel)
    dtypes = {each.dtype.name for each in program.tensors if each.role != "input" or each.dtype.bytes >= 4}
    lets = (each for grid in program.grids for each in ir.walk(grid.body) if isinstance(each, ir.Let))
    dtypes |= {"f32"} & {each.result.dtype.name for each in lets}
    return max(_TOLERANCES.get(name, 0) for name in dtypes)


def call_arguments(kernel: Kernel, trial: Trial, tensors: Sequence[object]) -> dict[str, object]:
    pairs = zip(trial.operands, tensors, strict=True)
    kinds: dict[str, Callable[[float], object]] = {"float": float, "bool": bool}
    scalars = {each.name: kinds.get(each.kind, int)(trial.numbers[each.name]) for each in kernel.spec.scalars}
    return {each.name: tensor for each, tensor in pairs if each.name} | scalars


def compare(
    original: Callable[[Trial, Sequence[Array]], None],
    kernel: Kernel,
    trials: Sequence[Trial],
    target: str | None,
    evidence: Evidence,
) -> Verdict:
    """With no target the spec is interpreted. Only a run in which the original changes something counts."""
    runs, lack = 0, "the original changed nothing" if trials else "no arguments were found that meet its assumptions"
    on_gpu, tolerance = evidence is Evidence.DEVICE, tolerance_of(kernel)
    for trial in trials:
        before = trial.arrays()
        memories = [*map(with_margins, before, trial.operands)]
        try:
            original(trial, memories)
        except LaunchError as error:
            lack = f"the original fails with {trial}: {error.diagnostic.message}"
            if on_gpu:  # Nothing runs after a fault.
                break
            continue
        ours = [each.copy() for each in before]
        try:
            _run_spec(kernel.using(target=target), trial, ours, on_gpu and target == "triton")
        except PortkitError as error:
            return Verdict(False, evidence, f"with {trial}, the spec fails: {error.diagnostic.message}")
        is_changed = False
        for operand, memory, first, found in zip(trial.operands, memories, before, ours, strict=True):
            what = f"`{operand.name}`" if operand.name else "an array that the spec does not have"
            if (expected := without_margins(memory, first, operand)) is None:
                return Verdict(False, evidence, f"with {trial}, the original writes outside {what}")
            if wrong := difference(found, expected, tolerance):
                return Verdict(False, evidence, f"with {trial}, {what} {wrong}")
            is_changed |= expected.tobytes() != first.tobytes() and not np.isnan(expected.astype(np.float64)).all()
        runs += is_changed
    how = f"the spec {f'as {target}' if target else 'interpreted'} beside the original{'' if on_gpu else ' as HIP'}"
    return Verdict(True, evidence, f"{counted(runs, 'run')} of {how}") if runs else Verdict.skipped(lack)


def _run_spec(kernel: Kernel, trial: Trial, arrays: list[Array], needs_torch: bool) -> None:
    if not needs_torch:
        kernel(**call_arguments(kernel, trial, arrays))
        return
    import torch

    tensors = [to_torch(each) for each in arrays]
    kernel(**call_arguments(kernel, trial, tensors))
    for array, tensor in zip(arrays, tensors, strict=True):
        array.reshape(-1).view(np.uint8)[:] = tensor.reshape(-1).view(torch.uint8).cpu().numpy()


def to_torch(array: Array) -> Any:
    import torch

    as_bytes = torch.from_numpy(array.reshape(-1).view(np.uint8))
    return as_bytes.cuda().view(getattr(torch, array.dtype.name)).view(array.shape)
