"""Each way that a target can go wrong is caught, and correct kernels are not rejected."""

import os
import signal
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.faulty_subjects import Misbehaving, Spoiled

import portkit as pk
from portkit import Tensor
from portkit.checking.case_check import CaseCheck
from portkit.checking.isolation import Isolated
from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.subjects import InterpreterSubject
from portkit.ir.dtypes import bf16, f32
from portkit.library import KERNELS
from portkit.profiles import load_profile
from portkit.support.evidence import Evidence
from portkit.testing.random_specs import generate


def check(kernel, subject=None, dtypes=(f32,)):
    return CaseCheck(make_plan(kernel, Pins(), dtypes), subject or InterpreterSubject(), load_profile("cdna3")).run()


@pk.kernel("rows cols -> rows cols")
def centre(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        out[r, :] = x[r, :] - pk.max(x[r, :], axis=1, keepdims=True)


@pk.kernel("rows cols, n:i32 -> n cols")
def scatter_rows(x: Tensor, places: Tensor, out: Tensor):
    for i, j in pk.grid(places.shape[0], x.shape[1]):
        out[places[i], j] = x[i, j]


@pk.kernel("n, groups -> n")
def grouped(x: Tensor, scales: Tensor, out: Tensor, *, width: pk.Const[int]):
    pk.require(width % 16 == 0 and x.shape[0] == scales.shape[0] * width)
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * scales[i.index // width]


@pk.kernel("rows cols -> rows cols:i8, rows:f32")
def quantise(x: Tensor, out: Tensor, scale: Tensor):
    for r in pk.grid(x.shape[0]):
        step = pk.max(pk.abs(x[r, :]), axis=1) / 127
        out[r, :], scale[r] = x[r, :] / step[:, None], step


@pk.kernel("rows cols -> cols")
def column_sums(x: Tensor, out: Tensor):
    for r, c in pk.grid(*x.shape):
        pk.atomic_add(out, (c,), pk.sum(x[r, c], axis=0))


@pk.kernel("rows cols -> rows")
def narrow_sums(x: Tensor, out: Tensor):
    for r in pk.grid(x.shape[0]):
        total = pk.zeros(r)
        for c in pk.tiles(x.shape[1]):
            total = (total + pk.sum(x[r, c], axis=1)).to(pk.f16).to(pk.f32)
        out[r] = total


@pk.kernel("n -> n")
def depends_on_late_tiles(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] + (i.start > 10)


@pytest.mark.parametrize("name", ["layernorm", "cross_entropy", "matmul"])
def test_a_library_kernel_passes_against_its_reference(name):
    outcome = check(KERNELS[name], dtypes=())
    assert (outcome.failure, outcome.evidence, outcome.notes) == (None, Evidence.CPU, [])


@pytest.mark.parametrize("kernel", [scatter_rows, grouped, quantise, column_sums, narrow_sums], ids=repr)
def test_races_requirements_steps_and_narrow_sums_are_not_taken_for_faults(kernel):
    outcome = check(kernel, dtypes=(f32, bf16))
    assert (outcome.failure, outcome.evidence) == (None, Evidence.CPU)
    assert outcome.trials > 20


@pytest.mark.parametrize("seed", [0, 3, 4, 5, 6])
@pytest.mark.slow
def test_a_random_spec_passes(seed):
    outcome = check(generate(seed).kernel)
    assert (outcome.failure, outcome.evidence) == (None, Evidence.CPU)


def test_a_spec_that_depends_on_its_tile_fails():
    failure = check(depends_on_late_tiles).failure
    assert "depends on the tile size" in failure.fault.message


@pk.kernel("n -> n")
def growing(x: Tensor, out: Tensor):
    for _ in pk.grid(pk.each(1)):
        before = 0.0
        for t in pk.tiles(x.shape[0]):
            # In one long tile, an infinite gain meets the zero from before it.
            states = pk.cumprod(100 + pk.abs(x[t])) * before + pk.cumprod(100 + pk.abs(x[t])) * (t.start == 0)
            out[t] = states
            before = pk.max(states)


def test_an_overflow_on_ordinary_values_may_be_an_infinity_or_nan():
    assert check(growing).failure is None


def last_column_dropped_when_ragged(x, out, before):
    if x.shape[1] % 16 == 1 and x.shape[1] > 16:
        out[:, -1] = before[:, -1]


def zero_taken_for_padding(x, out, before):
    out[...] = x - np.max(x, axis=1, keepdims=True, initial=0)


def nan_dropped(x, out, before):
    out[...] = x - np.fmax.reduce(x, axis=1, keepdims=True, initial=-np.inf)


def rounded_to_half(x, out, before):
    out[...] = out.astype(np.float16)


def strides_ignored(x, out, before):
    if x.flags.f_contiguous:
        out[...] = np.ravel(out, "F").reshape(out.shape)


def input_cleared(x, out, before):
    x[...] = 0


def one_past_the_end(x, out, before):
    if out.size:
        np.lib.stride_tricks.as_strided(out, (out.size + 1,), (out.itemsize,))[-1] = 0


def old_output_kept_as_nan(x, out, before):
    out[...] = np.where(np.isnan(out), before, out)


def last_bit_wavers(x, out, before):
    if not np.isnan(before).any():
        exact = x - x.astype(float).max(axis=1, keepdims=True, initial=-np.inf)
        is_tie = np.abs(exact - out) == np.abs(np.spacing(out)) / 2
        out[...] = np.where(is_tie, 2 * exact - out, out)


@pytest.mark.parametrize(
    ("spoil", "kind", "facts"),
    [
        (last_column_dropped_when_ragged, "unwritten", {"rows": 1, "cols": 17}),
        (zero_taken_for_padding, "value", {"cols": 1}),
        (nan_dropped, "value", {"values": "nan"}),
        (rounded_to_half, "value", {"rows": 1, "cols": 2}),
        (strides_ignored, "value", {"layout": "transposed"}),
        (input_cleared, "input", {"rows": 1, "cols": 1}),
        (one_past_the_end, "bounds", {"rows": 1, "cols": 1}),
        (old_output_kept_as_nan, "unwritten", {}),
        (last_bit_wavers, "repeat", {}),
    ],
)
def test_a_fault_is_caught_and_shrunk(spoil, kind, facts):
    failure = check(centre, Spoiled(spoil)).failure
    found = dict(failure.trial.sizes, values=failure.trial.values, layout=failure.trial.layout)
    assert (failure.fault.kind, {name: found[name] for name in facts}) == (kind, facts)


@pytest.mark.parametrize(
    ("deed", "kind", "words"),
    [
        ((signal.raise_signal, signal.SIGSEGV), "crash", "SIGSEGV"),
        ((os._exit, 3), "crash", "status 3"),
        ((time.sleep, 600), "timeout", "no result"),
    ],
)
@pytest.mark.slow
def test_a_crash_or_a_hang_fails_only_its_own_case(deed, kind, words):
    profile = load_profile("cdna3")
    with closing(Isolated(Misbehaving("centre", *deed), 60)) as worker:
        worker.open(profile)
        worker._run_seconds = 1 if kind == "timeout" else 60
        fault = CaseCheck(make_plan(centre, Pins(), [f32]), worker, profile).run(shrink=False).failure.fault
        assert (fault.kind, words in fault.message) == (kind, True)
        worker._run_seconds = 60
        assert check(quantise, worker).failure is None


@pk.kernel("t d, t d -> t d")
def chunked_recurrence(q, k, out):
    for j in pk.grid(q.shape[1]):
        state = pk.zeros(q.shape[1], j)
        for c in pk.tiles(q.shape[0]):
            scores = pk.where(c.index[:, None] >= c.index[None, :], q[c, :] @ k[c, :].T, 0.0)
            out[c, j] = scores.to(q.dtype) @ k[c, j] + q[c, :] @ state.to(q.dtype)
            state = pk.dot(k[c, :].T, k[c, j], state)


@pytest.mark.parametrize("tile", [4, 32, 64])
@pytest.mark.slow
def test_a_chunked_recurrence_passes_though_each_tile_size_rounds_other_numbers(tile):
    class Chunked(InterpreterSubject):
        def load(self, job):
            return super().load(replace(job, schedule=pk.Schedule(tiles={"c": tile})))

    subject, plan = Chunked(), make_plan(chunked_recurrence, Pins(), [pk.bf16], quick=True)
    outcome = CaseCheck(plan, subject, subject.open(None)).run(shrink=False)
    assert (outcome.failure, outcome.evidence) == (None, Evidence.CPU)
