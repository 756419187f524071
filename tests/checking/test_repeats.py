"""A check interprets the same code on the same bytes once, whichever profile asks."""

from dataclasses import replace

import pytest

import portkit as pk
from portkit import Tensor
from portkit.backends.triton.isolation import INTERPRETER
from portkit.checking.buffers import POISONS, lay_out
from portkit.checking.case_check import CaseCheck
from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.repeats import Repeats
from portkit.checking.subjects import TargetSubject
from portkit.ir.dtypes import f16, f32
from portkit.profiles import load_profile
from portkit.support.evidence import Evidence


@pk.kernel("n -> n")
def double(x: Tensor, out: Tensor):
    for i in pk.grid(x.shape[0]):
        out[i] = 2 * x[i]


def test_anything_that_a_result_depends_on_makes_it_run_again():
    def buffer(shape=(4, 4), dtype=f32, layout="dense", poison=POISONS[0]):
        return [lay_out(shape, dtype, layout, poison)]

    calls = [
        ("code", buffer(), {"scale": 0.0}),
        ("other code", buffer(), {"scale": 0.0}),
        ("code", buffer(), {"scale": -0.0}),
        ("code", buffer(poison=POISONS[1]), {"scale": 0.0}),
        ("code", buffer(layout="transposed"), {"scale": 0.0}),
        ("code", buffer((4, 8), f16), {"scale": 0.0}),
    ]
    repeats, runs = Repeats(), []

    def run():
        runs.append([buffer()[0].memory])
        return runs[-1]

    results = [repeats.memories(*call, run) for call in calls * 2]
    assert len(runs) == len(calls)
    assert all(result is first for result, first in zip(results, runs * 2, strict=True))


@pytest.mark.needs("triton")
def test_profiles_share_the_runs_of_the_same_code(monkeypatch):

    plan, subject, call, runs = (
        make_plan(double, Pins(), (f32,), quick=True),
        TargetSubject("triton"),
        INTERPRETER.call,
        [],
    )
    monkeypatch.setattr(INTERPRETER, "call", lambda *arguments: runs.append(arguments) or call(*arguments))

    def runs_for(name, **changes):
        runs.clear()
        outcome = CaseCheck(plan, subject, subject.open(replace(load_profile(name), **changes))).run()
        assert outcome.evidence == Evidence.CPU and outcome.trials and not outcome.failure
        return len(runs)

    assert runs_for("blackwell") > 0
    assert runs_for("blackwell", arch="sm_103a") == 0
    assert runs_for("ascend") > 0
