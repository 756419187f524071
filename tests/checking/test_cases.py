"""The ways in which authors write cases and references."""

import numpy as np
import pytest

import portkit as pk
from portkit import Tensor
from portkit.checking.case_check import CaseCheck
from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import InterpreterSubject
from portkit.profiles import load_profile
from portkit.support.evidence import Evidence


def spmv(values: Tensor, cols: Tensor, starts: Tensor, x: Tensor, out: Tensor):
    for r in pk.grid(pk.each(out.shape[0])):
        total = 0.0
        for k in pk.tiles(starts[r], starts[r + 1]):
            total += pk.sum(values[k] * x[cols[k]])
        out[r] = total


def momentum(velocity: Tensor, gradient: Tensor, step: Tensor, *, decay: float = 0.9, climb: bool = False):
    for i in pk.grid(velocity.shape[0]):
        new = decay * velocity[i] + gradient[i]
        velocity[i], step[i] = new, new if climb else -new


def mean(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.sum(x[r, :], axis=1) / x.shape[1]


def sparse_inputs(rng, rows=9, dtype="f32"):
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 40, rows))]).astype(np.int32)
    cols = rng.integers(0, 50, starts[-1], np.int32)
    return {"values": rng.standard_normal(starts[-1]), "cols": cols, "starts": starts, "x": rng.standard_normal(50)}


def sparse_product(values, cols, starts, x):
    return np.bincount(np.repeat(np.arange(len(starts) - 1), np.diff(starts)), values * x[cols], len(starts) - 1)


def momentum_inputs(rng, length=100, dtype=np.float32):
    return {"velocity": rng.standard_normal(length).astype(dtype), "gradient": rng.random(length).astype(dtype)}


def updated_in_place(v, g, decay):
    v[:] = decay * v + g
    return -v


def check(function, signature, inputs, **options):
    kernel = pk.kernel(signature)(function)
    kernel.case(**options)(inputs)
    plan = make_plan(kernel, Pins())
    outcome = CaseCheck(plan, InterpreterSubject(), load_profile("cdna3")).run(shrink=False)
    assert outcome.evidence == Evidence.CPU
    return plan, outcome.failure


def test_valid_indices_come_from_the_case_at_each_size_and_dtype():
    signature = "nnz, nnz:i32, rows+1:i32, n -> rows"
    plan, failure = check(
        spmv, signature, sparse_inputs, reference=sparse_product, ship=[{"rows": 300}, {"rows": 10**8}]
    )
    assert failure is None
    assert {group.flavour.dtype.name for group in plan.groups} == {"f32", "bf16", "f16"}
    assert {0, 1, 9, 300} <= {dict(trial.sizes)["rows"] for group in plan.groups for trial in group.trials}
    assert "100000000" in plan.notes[0]


@pytest.mark.parametrize(
    ("reference", "is_right"),
    [
        (updated_in_place, True),
        (lambda velocity, gradient, climb, **_: {"step": (0.9 * velocity + gradient) * (1 if climb else -1)}, True),
        (lambda v, g: (np.float32(0.9 * v + g), np.float32(-0.9 * v - g)), True),
        (lambda v, g: (v, -0.9 * v - g), False),
        (lambda v, g, climb: -0.9 * v - g, False),
        (lambda v, g: -0.90001 * v - g, False),
    ],
)
def test_a_reference_may_update_return_or_name_its_results(reference, is_right):
    failure = check(momentum, "n!, n -> n", momentum_inputs, reference=reference)[1]
    assert (failure and failure.fault.kind) == (None if is_right else "reference")


def test_values_can_be_kept_as_they_are():
    plan, _ = check(momentum, "n!, n -> n", momentum_inputs, vary_values=False)
    assert {trial.values for group in plan.groups for trial in group.trials} == {"normal"}


@pytest.mark.needs("torch")
def test_a_case_may_be_written_in_torch():
    import torch

    def inputs(rng, rows=5, cols=40, dtype=torch.bfloat16):
        return {"x": torch.from_numpy(rng.standard_normal((rows, cols))).to(dtype)}

    plan, failure = check(mean, "rows cols -> rows", inputs, reference=lambda x: x.mean(dim=1).nan_to_num())
    assert (failure, plan.groups[0].name) == (None, "usual.bf16")


@pytest.mark.parametrize(("name", "size", "longest"), [("varlen_attention", "tokens", 513), ("attention", "t", 4097)])
def test_a_size_is_tried_less_long_where_the_work_grows_with_its_square(name, size, longest):
    groups = make_plan(pk.library.KERNELS[name], Pins()).groups
    assert max(dict(trial.sizes)[size] for group in groups for trial in group.trials) == longest
