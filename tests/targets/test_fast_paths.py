"""The paths that only large or well-aligned calls take: tensor cores, rings, repacking and shifted origins."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from support import matmul_specs as specs
from support.library_cases import check_library_kernel
from support.matmul_specs import check_matmul, name_of
from support.targets import on, runner_for

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.toolchains import hip
from portkit.compiler.thread import statements
from portkit.library import KERNELS
from portkit.profiles import load_profile

ARRANGEMENTS = [kernel for kernel in specs.REFERENCES if kernel not in (specs.integers, specs.tf32, specs.nibbles)]
FP8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@pytest.fixture(params=["hopper", "blackwell", "blackwell-rtx"])
def on_gpu(request):
    """A Blackwell profile with only its architecture changed gives the same source, which Hopper can run."""
    profile = None if request.param == "hopper" else replace(load_profile(request.param), arch="sm_90a")
    return lambda kernel, **schedule: runner_for("cuda-gpu", kernel.using(profile=profile), pk.Schedule(**schedule))


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ARRANGEMENTS, ids=name_of)
@pytest.mark.parametrize("sizes", [(200, 328, 96), (2304, 2560, 128), (16, 512, 256)], ids=str)
def test_arrangements_on_the_gpu(on_gpu, kernel, sizes):
    check_matmul(on_gpu(kernel), kernel, *sizes)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", [specs.chained, specs.chained_transposed, specs.nested], ids=name_of)
def test_two_warp_groups(on_gpu, kernel):
    check_matmul(on_gpu(kernel, tiles={"i": 128, "j": 128}, warps=8), kernel, 768, 1024, 128)


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(
    "schedule",
    [
        {},
        {"tiles": {"i": 64, "j": 32, "k": 16}, "stages": 2},
        {"tiles": {"i": 64, "j": 256, "k": 32}, "warps": 8},
        {"tiles": {"i": 256, "j": 64, "k": 128}, "stages": 1},
    ],
)
def test_operand_orders_and_schedules(on_gpu, orders, schedule):
    check_matmul(on_gpu(specs.plain, **schedule), specs.plain, 520, 776, 648, np.float16, orders)


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "FF"])
def test_misaligned_operands_are_repacked(on_gpu, orders):
    check_matmul(on_gpu(specs.plain), specs.plain, 1023, 1025, 1027, orders=orders)


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "CF", "FF"])
@pytest.mark.parametrize("sizes", [(272, 400, 528), (2048, 3072, 640), (16, 512, 272), (75, 131, 203)], ids=str)
@pytest.mark.parametrize("dtype", [np.int8, *FP8], ids=name_of)
def test_eight_bit_operands(on_gpu, dtype, sizes, orders):
    kernel = specs.integers if dtype is np.int8 else specs.plain
    check_matmul(on_gpu(kernel), kernel, *sizes, dtype, orders)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ARRANGEMENTS, ids=name_of)
def test_arrangements_of_fp8(on_gpu, kernel):
    check_matmul(on_gpu(kernel), kernel, 208, 336, 96, FP8[0], "CF")


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [(512, 16, 512), (208, 336, 96), (75, 131, 203)], ids=str)
@pytest.mark.parametrize("kernel", [specs.nibbles, specs.unpacked_left], ids=name_of)
def test_operands_unpacked_from_bytes(on_gpu, kernel, sizes):
    check_matmul(on_gpu(kernel), kernel, *sizes, np.int8)


@pytest.mark.gpu
@pytest.mark.parametrize("depth", [64, 128, 256])
def test_long_sums_of_fp8_lose_nothing(on_gpu, depth):
    """Once a sum has reached 2 ** 15, adding ones in the tensor cores' own 14 bits would change nothing."""
    a, out = np.ones((128, 1 << 16), FP8[0]), np.zeros((128, 128), np.float32)
    on_gpu(specs.plain, tiles={"k": depth})(a=a, b=a.T, out=out)
    np.testing.assert_array_equal(out, 1 << 16)


@pytest.mark.gpu
@pytest.mark.parametrize("orders", ["CC", "FF"])
@pytest.mark.parametrize("kernel", [specs.tf32, specs.plain], ids=name_of)
def test_f32_operands(on_gpu, kernel, orders):
    check_matmul(on_gpu(kernel), kernel, 272, 400, 528, np.float32, orders)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("s", "t", "d"), [(1024, 1024, 64), (1024, 1024, 128), (1000, 1096, 96), (512, 512, 256)])
def test_attention_with_a_full_gpu(on_gpu, s, t, d, causal):
    call = on_gpu(KERNELS["attention"])
    check_library_kernel("attention", call, dtype="bf16", b=2, h=10, s=s, t=t, d=d, causal=causal)


@pytest.mark.parametrize(
    ("runner", "name", "dtype", "length"),
    [
        *(
            on("cuda-gpu", name, dtype, length)
            for name in ("softmax", "layernorm", "add_rmsnorm", "swiglu", "cross_entropy")
            for dtype, length in (("bf16", 5003), ("f32", 1021), ("f16", 40001))
        ),
        *(on("hip", name, "bf16", 1031) for name in ("layernorm", "swiglu", "cross_entropy")),
        on("hip", "softmax", "f16", 20001),
        on("sycl", "layernorm", "f16", 1031),
    ],
)
def test_rows_that_start_off_a_vector_boundary(runner, name, dtype, length):
    sizes = {"rows": 9, "classes" if name == "cross_entropy" else "cols": length}
    check_library_kernel(name, runner_for(runner, KERNELS[name]), dtype=dtype, **sizes)


def large_job(name, target, profile):
    shapes = {"matmul": [(4096, 4096)] * 2, "attention": [(4, 32, 4096, 128)] * 3}[name]
    scalars = {"scale": 0.1, "causal": True} if name == "attention" else {}
    arrays = [np.empty(shape, ml_dtypes.bfloat16) for shape in shapes]
    return KERNELS[name].using(target=target, profile=profile).job(*arrays, **scalars)


@pytest.mark.needs("hip")
@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_gfx942_code_uses_mfma_and_no_scratch(name):
    code = backend("hip").compile(large_job(name, "hip", "cdna3"))
    (resources,) = hip.require().resources(code)
    assert (resources.scratch_bytes, resources.spilled_registers) == (0, 0)
    assert "v_mfma_f32_" in hip.require().disassemble(code)


@pytest.mark.parametrize(("profile", "barriers"), [("hopper", 0), ("blackwell", 1), ("cdna3", 1)])
def test_barriers_in_the_main_loop_of_a_product(profile, barriers):
    target = "hip" if profile == "cdna3" else "cuda"
    (launch,) = backend(target).kernels(large_job("matmul", target, profile))[0].launches
    loops = [loop for loop in statements.walk(launch.body) if isinstance(loop, statements.For)]
    main = [loop for loop in loops if loop.variable.name.startswith("k")][-1]
    syncs = [one.primitive for one in statements.walk(main.body) if isinstance(one, statements.Sync)]
    assert sum(primitive.name.startswith("SYNC_") for primitive in syncs) == barriers
