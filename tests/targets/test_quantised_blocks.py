"""Matmuls with a scale for each block, and loads in which neighbours share an element."""

import ml_dtypes
import numpy as np
import pytest
from support.compiled import run_planned, trace
from support.library_cases import check_library_kernel, library_arguments
from support.targets import on, runner_for

import portkit as pk
from portkit.compiler.block import nodes as b
from portkit.library import KERNELS, block_scaled_matmul

WIDE = {"tiles": {"i": 128, "j": 256}, "warps": 8}


def block_arguments(m, n, k, block=128):
    """Small integers and powers of two, so that every sum is exact."""
    rng, blocks = np.random.default_rng(0), -(-k // block)
    a, b = (rng.integers(-1, 2, (rows, k)).astype(ml_dtypes.float8_e4m3fn) for rows in (m, n))
    a_scale, b_scale = (
        np.float32(2) ** rng.integers(3, size=(rows, blocks), dtype="i1") for rows in (m, -(-n // block))
    )
    return {"a": a, "b": b, "a_scale": a_scale, "b_scale": b_scale, "block": block}


def test_a_product_that_is_only_scaled_and_added_takes_no_registers_of_its_own():
    (kernel,) = trace(block_scaled_matmul, **block_arguments(256, 512, 512), schedule=WIDE).after("place_waits")
    (plan,) = kernel.plan.layouts.matrices.values()
    assert plan.is_scaled_in_parts


@pytest.mark.parametrize(("order", "requested"), [("F", 2), ("C", 1)])
def test_scales_come_an_iteration_ahead_and_the_producer_asks_for_those_in_few_lines(order, requested):
    arguments = block_arguments(256, 512, 512)
    arguments["a_scale"] = np.asarray(arguments["a_scale"], order=order)
    (kernel,) = trace(block_scaled_matmul, **arguments, schedule=WIDE).after("place_waits")
    assert [node.fetch.layout.size for node in b.walk(kernel.roles.consumers) if isinstance(node, b.TakeFetch)] == [
        2,
        2,
    ]
    assert not any(isinstance(node, b.PrefetchVector) for node in b.walk(kernel.roles.consumers))
    assert sum(isinstance(node, b.PrefetchVector) for node in b.walk(kernel.roles.producer)) == requested


@pytest.mark.gpu
@pytest.mark.parametrize("schedule", [WIDE, {"tiles": {"i": 256, "j": 128}, "warps": 8}, {}], ids=str)
@pytest.mark.parametrize("sizes", [(256, 512, 1024), (300, 272, 656), (2304, 2304, 256), (130, 400, 512, 256)], ids=str)
@pytest.mark.parametrize("order", "CF")
def test_scaled_blocks(sizes, schedule, order):
    arguments, out = block_arguments(*sizes), np.empty(sizes[:2], ml_dtypes.bfloat16)
    arguments["a_scale"] = np.asarray(arguments["a_scale"], order=order)
    runner_for("cuda-gpu", block_scaled_matmul, pk.Schedule(**schedule))(**arguments, out=out)
    (_, n, k), block = sizes[:3], arguments["block"]
    left = arguments["a"].astype(float) * arguments["a_scale"].repeat(block, 1)[:, :k]
    right = arguments["b"].astype(float) * arguments["b_scale"].repeat(block, 0).repeat(block, 1)[:n, :k]
    np.testing.assert_array_equal(out, (left @ right.T).astype(out.dtype))


@pk.kernel("m k, m n -> m n")
def stretched(x: pk.Tensor, y: pk.Tensor, out: pk.Tensor, *, times: pk.Const[int], shift: pk.Const[int]):
    for i, j in pk.grid(*out.shape):
        out[i, j] = x[i, (j.index + shift) // times] + y[i, j]


def stretch_arguments(times, shift):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(100, size=(5, length)).astype(np.float32) for length in (1000 // times, 1040))
    return {"x": x, "y": y, "out": np.empty_like(y), "times": times, "shift": shift}


@pytest.mark.parametrize(
    ("times", "shift", "is_compact"), [(2, 0, True), (32, -64, True), (3, 0, False), (4, 2, False)]
)
@pytest.mark.parametrize("runner", ["planned", on("hip"), on("cuda-gpu")])
def test_an_element_that_neighbours_share_is_loaded_once(runner, times, shift, is_compact):
    arguments, schedule = stretch_arguments(times, shift), {"tiles": {"j": 256}}
    if runner == "planned":
        assert ("repeat" in trace(stretched, **arguments, schedule=schedule).listing("compact_loads")) == is_compact
        run_planned(stretched, pk.Schedule(**schedule), **arguments)
    else:
        runner_for(runner, stretched, pk.Schedule(**schedule))(**arguments)
    x, places = arguments["x"], (np.arange(1040) + shift) // times
    taken = np.where((places >= 0) & (places < x.shape[1]), x.take(places, 1, mode="clip"), 0)
    np.testing.assert_array_equal(arguments["out"], taken + arguments["y"])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["bf16", "f16"])
@pytest.mark.parametrize("m", [16, 700])
def test_four_bit_weights_at_a_layers_size(m, dtype):
    call = runner_for("cuda-gpu", KERNELS["mxfp4_matmul"])
    check_library_kernel("mxfp4_matmul", call, dtype=dtype, m=m, n=1000, groups=36)


def test_four_bit_weights_come_through_the_pipeline():
    arguments = library_arguments("mxfp4_matmul", "bf16", m=512, n=1024, groups=32)
    kernel = trace(KERNELS["mxfp4_matmul"], **arguments).after("place_waits")[0]
    assert {node.tensor_map.tensor.name for node in b.walk(kernel.body) if isinstance(node, b.TmaCopy)} >= {"x", "w"}
