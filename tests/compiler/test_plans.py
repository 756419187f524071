"""Whatever the tile passes make of a spec, the interpreter gets the same from it, and so do the targets."""

import math

import families
import numpy as np
import pytest
from support.compiled import empty, run_planned
from support.targets import on, runner_for, seeds

import portkit as pk
from portkit.compiler.pipeline import choose_plan
from portkit.compiler.schedule import Schedule
from portkit.library import layernorm
from portkit.testing.random_specs import generate

SCHEDULES = [pk.Schedule(), pk.Schedule(hold=16), pk.Schedule(hold=16, split=3), pk.Schedule(split=2)]


def small_case(seed):
    shape = families.draw("kernels", seed).inputs
    rank = max(len(one.shape) for one in shape.values())
    most = {1: 700, 2: 70, 3: 37, 4: 19}[rank]
    case = families.draw("kernels", seed, lambda size: size if size <= 8 else 9 + size % most)
    rng = np.random.default_rng(seed)
    return case.kernel(), {name: one.as_numpy(rng) for name, one in case.inputs.items()} | case.scalars


def compare(kernel, arguments, run):
    expected = kernel(**arguments)
    found = np.full_like(expected, 77)
    run(**arguments, out=found)
    narrowest = min(x.itemsize for x in (expected, *arguments.values()) if isinstance(x, np.ndarray))
    is_rounded = expected.itemsize == 2 or (narrowest == 2 and "k" in arguments)
    # A sum's terms may cancel, and the inputs are of order 1.
    scale = max(np.abs(expected.astype(float)).max(), math.sqrt(next(iter(arguments.values())).size / expected.size))
    slack = (2e-2 if is_rounded else 1e-5) * scale * (expected.dtype.kind != "i")
    np.testing.assert_allclose(found.astype(float), expected.astype(float), rtol=0, atol=slack)


@pytest.mark.parametrize("seed", seeds(48))
def test_generated_kernels_mean_the_same_after_planning(seed):
    kernel, arguments = small_case(seed)
    for schedule in SCHEDULES:
        try:
            compare(kernel, arguments, lambda **given: run_planned(kernel, schedule, **given))  # noqa: B023
        except pk.ScheduleError as error:
            assert schedule.split and "no loop that can be split" in str(error)


@pytest.mark.parametrize("seed", seeds(40))
def test_random_specs_mean_the_same_after_planning(seed):
    spec = generate(seed)
    spec.check(lambda **arguments: run_planned(spec.kernel, spec.schedule, **arguments))


COUNTS = {"hip": 6, "triton": 12, "cuda-gpu": 90, "triton-gpu": 24}


@pytest.mark.parametrize(("runner", "seed"), [on(runner, seed) for runner in COUNTS for seed in seeds(COUNTS[runner])])
def test_generated_kernels_run(runner, seed):
    kernel, arguments = small_case(seed)
    try:
        compare(kernel, arguments, runner_for(runner, kernel, SCHEDULES[2]))
    except pk.ScheduleError:
        compare(kernel, arguments, runner_for(runner, kernel))


def test_a_tuned_row_stays_held_where_the_model_would_stream_it():
    tuned = {"tiles": {"r": 1}, "warps": 4, "hold": 32768, "prefetch": 2, "resident": 5}
    job = layernorm.using(target="cuda", profile="hopper", schedule=Schedule(**tuned)).job(
        empty(8192, 5003), empty(5003), empty(5003)
    )
    (tiling,) = choose_plan(job.program, job.options("cuda")).tilings
    assert not tiling.streamed and tiling.shifted
