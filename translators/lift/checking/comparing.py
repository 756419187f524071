"""Runs the original and the spec on each trial, and compares all the memory that either was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.ir.operations import Array
from portkit.runtime.kernel import Kernel
from portkit.support.errors import LaunchError, PortkitError
from portkit.support.evidence import Evidence
from portkit.translators.lift.checking.agreement import are_few, described, disagreeing, nudged, tolerance_of
from portkit.translators.lift.checking.trials import StrayStore, Trial, with_margins, without_margins
from portkit.translators.reports.text import counted

# Launches the original, and changes the arrays, which have their margins.
Runner = Callable[[Trial, Sequence[Array]], None]
_NUDGES = 4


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


def call_arguments(kernel: Kernel, trial: Trial, tensors: Sequence[object]) -> dict[str, object]:
    pairs = zip(trial.operands, tensors, strict=True)
    kinds: dict[str, Callable[[float], object]] = {"float": float, "bool": bool}
    scalars = {each.name: kinds.get(each.kind, int)(trial.numbers[each.name]) for each in kernel.spec.scalars}
    return {each.name: tensor for each, tensor in pairs if each.name} | scalars


def compare(
    original: Runner,
    kernel: Kernel,
    trials: Sequence[Trial],
    target: str | None,
    evidence: Evidence,
) -> Verdict:
    """With no target the spec is interpreted. Only a run in which the original changes something counts."""
    runs, lack = 0, "the original changed nothing" if trials else "no arguments were found that meet its assumptions"
    on_gpu, excused = evidence is Evidence.DEVICE, 0
    for trial in trials:
        before = trial.arrays()
        try:
            theirs = _run_original(original, trial, before)
        except StrayStore as error:
            return Verdict(False, evidence, f"with {trial}, {error.diagnostic.message}")
        except LaunchError as error:
            lack = f"the original fails with {trial}: {error.diagnostic.message}"
            if on_gpu:  # Nothing runs after a fault.
                break
            continue
        try:
            ours = _run_spec(kernel.using(target=target), trial, before, on_gpu and target == "triton")
            excused += _judge(original, trial, before, ours, theirs, tolerance_of(kernel))
        except PortkitError as error:
            return Verdict(False, evidence, f"with {trial}, {error.diagnostic.message}")
        runs += any(_is_changed(*pair) for pair in zip(before, theirs, strict=True))
    how = f"the spec {f'as {target}' if target else 'interpreted'} beside the original{'' if on_gpu else ' as HIP'}"
    how += f", but for {counted(excused, 'element')} at a threshold" * (excused > 0)
    return Verdict(True, evidence, f"{counted(runs, 'run')} of {how}") if runs else Verdict.skipped(lack)


def _is_changed(before: Array, after: Array) -> bool:
    return after.tobytes() != before.tobytes() and not np.isnan(after).all()


def _judge(
    original: Runner,
    trial: Trial,
    before: Sequence[Array],
    ours: Sequence[Array],
    theirs: Sequence[Array],
    tolerance: float,
) -> int:
    """How many elements differ as a threshold may make them. It raises an error for any other difference."""
    neighbours: list[list[Array]] = []
    excused = 0
    for at, (operand, found, expected) in enumerate(zip(trial.operands, ours, theirs, strict=True)):
        if found.tobytes() == expected.tobytes() or not disagreeing(found, expected, tolerance).any():
            continue
        inputs = ([nudged(each, seed * len(before) + n) for n, each in enumerate(before)] for seed in range(_NUDGES))
        neighbours = neighbours or [_run_original(original, trial, each) for each in inputs]
        wrong = disagreeing(found, expected, tolerance, [each[at] for each in neighbours])
        if wrong.any() and not (trial.has_thresholds and are_few(wrong, found, expected)):
            raise PortkitError(f"{operand} {described(wrong, found, expected)}")
        excused += int(wrong.sum())
    return excused


def _run_original(original: Runner, trial: Trial, inputs: Sequence[Array]) -> list[Array]:
    memories = [*map(with_margins, inputs, trial.operands)]
    original(trial, memories)
    return [*map(without_margins, memories, inputs, trial.operands)]


def _run_spec(kernel: Kernel, trial: Trial, inputs: Sequence[Array], needs_torch: bool) -> list[Array]:
    tensors = [to_torch(each) if needs_torch else each.copy() for each in inputs]
    kernel(**call_arguments(kernel, trial, tensors))
    return [*map(_from_torch, tensors, inputs)] if needs_torch else tensors


def _from_torch(tensor: Any, like: Array) -> Array:
    import torch

    return np.asarray(tensor.reshape(-1).view(torch.uint8).cpu().numpy().view(like.dtype).reshape(like.shape))


def to_torch(array: Array) -> Any:
    import torch

    as_bytes = torch.from_numpy(array.reshape(-1).view(np.uint8))
    return as_bytes.cuda().view(getattr(torch, array.dtype.name)).view(array.shape)
