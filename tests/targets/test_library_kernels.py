import numpy as np
import pytest
from support.library_cases import check_library_kernel
from support.targets import RUNNERS, on, runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.library import KERNELS

ALIGNED = {"rows": 48, "cols": 512, "classes": 1024, "m": 128, "k": 128, "n": 128, "s": 128, "t": 128, "d": 64}


def aligned_sizes(name):
    return {axis: ALIGNED[axis] for axis in KERNELS[name].spec.sizes if axis in ALIGNED}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    ("runner", "dtype"),
    [on(runner, dtype) for runner in RUNNERS for dtype in (("f32", "f16", "bf16") if "gpu" in runner else ("f32",))],
)
def test_odd_shapes_and_strides(runner, dtype, name):
    check_library_kernel(name, runner_for(runner, KERNELS[name]), dtype=dtype, strided=True)


@pytest.mark.parametrize(
    ("runner", "dtype", "name"),
    [
        on(runner, "f16" if runner == "hip" else "bf16", name)
        for runner in RUNNERS
        for name in (("softmax", "matmul", "attention") if runner == "sycl" else KERNELS)
    ],
)
def test_aligned_16_bit_inputs(runner, dtype, name):
    check_library_kernel(name, runner_for(runner, KERNELS[name]), dtype=dtype, **aligned_sizes(name))


@pytest.mark.parametrize(
    ("name", "tiles"), [("layernorm", {"r": 2}), ("attention", {"i": 16, "j": 16}), ("cross_entropy", {"c": 64})]
)
@pytest.mark.parametrize("runner", [on(runner) for runner in RUNNERS if runner != "sycl"])
def test_small_tiles_and_streamed_axes(runner, name, tiles):
    schedule = pk.Schedule(tiles=tiles, warps=2, hold=32)
    check_library_kernel(name, runner_for(runner, KERNELS[name], schedule), dtype="f16")


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    ("target", "profile"),
    [
        pytest.param(target, profile, marks=pytest.mark.needs(target))
        for target, profile in (("cuda", "hopper"), ("cuda", "blackwell"), ("hip", "cdna3"))
    ],
)
def test_compiles_for_the_chip(target, profile, name):
    (case,) = KERNELS[name].cases
    arguments = case.inputs(np.random.default_rng(0), dtype="bf16", **aligned_sizes(name))
    binary = backend(target).compile(KERNELS[name].using(target=target, profile=profile).job(**arguments))
    assert b"\x7fELF" in binary
    assert name.encode() in binary
