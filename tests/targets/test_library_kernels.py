import numpy as np
import pytest
from support.library_cases import CORE, check_library_kernel, library_arguments
from support.targets import RUNNERS, on, runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.library import KERNELS

ALIGNED = {"rows": 48, "cols": 512, "classes": 1024, "m": 128, "k": 128, "n": 128, "s": 128, "t": 128, "d": 64}
ALIGNED |= {"tokens": 256, "half": 32, "channels": 128, "vocab": 512}
MOVING = ("moe_route", "gated_delta_rule", "mxfp4_matmul")
# Between them: bounds and indices from data, several grids, narrow operands, atomics, updates in place and sorts.
ON_THE_CPU = {
    "hip": (*CORE, "varlen_attention", "paged_decode", "scaled_matmul", "w4a16_matmul", "spmv", "histogram", *MOVING),
    "sycl": (*CORE, "grouped_swiglu", "adamw", "histogram"),
    "triton": (*CORE, "attention_backward", "grouped_swiglu", "gumbel_sample", "quantize_int8", "rope", "spmv"),
}


def aligned_sizes(name):
    return {axis: ALIGNED[axis] for axis in KERNELS[name].spec.sizes if axis in ALIGNED}


@pytest.mark.parametrize(
    ("runner", "dtype", "name"),
    [
        on(runner, dtype, name)
        for runner in RUNNERS
        for name in ON_THE_CPU.get(runner, KERNELS)
        for dtype in (("f32", "f16", "bf16") if "gpu" in runner and name in CORE else ("f32",))
    ],
)
def test_odd_shapes_and_strides(runner, dtype, name):
    check_library_kernel(name, runner_for(runner, KERNELS[name]), dtype=dtype, strided=True)


@pytest.mark.parametrize(
    ("runner", "dtype", "name"),
    [
        on(runner, "f16" if runner == "hip" else "bf16", name)
        for runner in RUNNERS
        for name in (("softmax", "matmul", "attention") if runner == "sycl" else KERNELS if "gpu" in runner else CORE)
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


@pytest.mark.parametrize(
    ("target", "profile", "name"),
    [
        pytest.param(target, profile, name, marks=pytest.mark.needs(target))
        for target, profile, names in (("cuda", "hopper", KERNELS), ("cuda", "blackwell", CORE), ("hip", "cdna3", CORE))
        for name in names
    ],
)
def test_compiles_for_the_chip(target, profile, name):
    arguments = library_arguments(name, "bf16", **aligned_sizes(name))
    binary = backend(target).compile(KERNELS[name].using(target=target, profile=profile).job(**arguments))
    assert b"\x7fELF" in binary
    assert name.encode() in binary


@pytest.mark.parametrize("runner", [on("hip"), on("cuda-gpu")])
def test_the_delta_rule_with_keys_that_are_all_alike(runner):
    """Powers of the triangle of their overlaps grow past any float's precision, though its inverse stays small."""

    def with_one_key(**arguments):
        arguments["k"][:] = arguments["k"][:, :1] / np.linalg.norm(arguments["k"][:, :1], axis=3, keepdims=True)
        arguments["beta"][:], arguments["g"][:] = 1, 0
        return arguments | {"chunk": 64}

    kernel = KERNELS["gated_delta_rule"]
    arguments = with_one_key(**library_arguments("gated_delta_rule", b=1, time=70, h=1, d=16, e=16))
    out, last = np.empty_like(arguments["v"]), np.empty_like(arguments["initial"])
    runner_for(runner, kernel)(**arguments, out=out, last=last)
    wide = {name: x.astype(float) for name, x in arguments.items() if isinstance(x, np.ndarray)}
    np.testing.assert_allclose(out, kernel.cases[0].reference(**wide, scale=arguments["scale"])[0], atol=1e-4)
