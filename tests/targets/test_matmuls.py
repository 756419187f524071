"""Products on the matrix instructions of the chips that are not here: run on the CPU, or else compiled."""

import ml_dtypes
import numpy as np
import pytest
from support import matmul_specs as specs
from support.matmul_specs import check_matmul, name_of

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.toolchains import hip
from portkit.library import matmul
from portkit.tuning.resources import spilled_bytes

BF16, FNUZ = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fnuz
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
LARGE, SMALL = {"tiles": {"i": 256, "j": 256}}, {"tiles": {"i": 16, "j": 32}, "warps": 2}
MEDIUM = {"tiles": {"i": 64, "j": 64}, "warps": 4}


@pytest.mark.needs("hip")
@pytest.mark.parametrize(
    ("kernel", "dtype", "orders", "schedule", "instruction"),
    [
        (specs.plain, np.float16, "CC", LARGE, "f32_32x32x8_f16"),
        (specs.plain, FNUZ, "FC", LARGE, "f32_32x32x16_fp8_fp8"),
        (specs.plain, FNUZ, "CF", SMALL, "f32_16x16x32_fp8_fp8"),
        (specs.plain, BF16, "FF", SMALL | {"stages": 1}, "f32_16x16x16_bf16"),
        (specs.integers, np.int8, "CC", MEDIUM, "i32_32x32x16_i8"),
        (specs.integers, np.int8, "CF", SMALL, "i32_16x16x32_i8"),
        (specs.swapping, BF16, "CF", MEDIUM, "f32_32x32x8_bf16"),
        (specs.shortened, BF16, "CC", MEDIUM, "f32_32x32x8_bf16"),
        (specs.gathered, E4M3, "CC", MEDIUM, "f32_32x32x16_fp8_fp8"),
        (specs.swapping, E4M3, "CF", SMALL, "f32_16x16x32_fp8_fp8"),
        (specs.gathered, E5M2, "CC", MEDIUM, "f32_32x32x8_bf16"),
        (specs.computed, BF16, "CC", MEDIUM, "f32_32x32x8_bf16"),
        (specs.unpacked_left, np.int8, "CC", MEDIUM, "f32_32x32x8_bf16"),
        (specs.nibbles, np.int8, "CC", MEDIUM, "f32_32x32x8_f16"),
        (specs.plain, np.float32, "CF", MEDIUM, "f32_32x32x2_f32"),
        (specs.nested, np.float16, "CC", {}, "_f16"),
        (specs.chained, BF16, "CF", {}, "_bf16"),
        (specs.chained, E4M3, "CF", {"tiles": {"i": 128}, "warps": 4}, "f32_32x32x16_fp8_fp8"),
        (specs.chained_transposed, BF16, "CF", {}, "_bf16"),
    ],
    ids=name_of,
)
def test_on_mfma(kernel, dtype, orders, schedule, instruction):
    chosen, jobs = kernel.using(target="hip", schedule=pk.Schedule(**schedule)), []

    def call(**arguments):
        chosen(**arguments)
        jobs.append(chosen.job(**arguments))

    check_matmul(call, kernel, 80, 144, 96 if "chained" in name_of(kernel) else 208, dtype, orders)
    lines = hip.require().disassemble(backend("hip").compile(jobs[0])).splitlines()
    assert any("v_mfma" in line and instruction in line for line in lines)


@pytest.mark.needs("hip")
def test_a_loop_in_pairs_of_iterations_on_mfma():
    check_matmul(specs.plain.using(target="hip"), specs.plain, 64, 64, 256)


@pytest.mark.needs("hip")
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_a_maximum_in_pairs_keeps_nan_and_only_nan(special):
    a, b = np.ones((32, 16), np.float16), np.ones((16, 64), np.float16)
    b[3, 41] = special
    np.testing.assert_array_equal(specs.nested.using(target="hip")(a, b), (a.astype(float) @ b).max(axis=1))


@pytest.mark.needs("hip")
@pytest.mark.parametrize("dtype", [E4M3, E5M2, FNUZ], ids=name_of)
def test_every_fp8_value_means_the_same_on_mfma(dtype):
    """The OCP and FNUZ encodings differ in their bias, and in which bits are NaN, infinity and minus zero."""
    values = np.arange(256, dtype=np.uint8).view(dtype)
    out = specs.plain.using(target="hip")(values[:, None], values[None, :])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, np.outer(*[values.astype(np.float32)] * 2))


@pytest.mark.needs("cuda")
@pytest.mark.parametrize(
    ("profile", "dtype", "rows", "instruction"),
    [
        ("hopper", E4M3, 4096, "wgmma.mma_async.sync.aligned.m64n128k32.f32.e4m3"),
        ("hopper", np.int8, 4096, "wgmma.mma_async.sync.aligned.m64n256k32.s32"),
        ("hopper", E5M2, 16, "mma.sync.aligned.m16n8k32.row.col.f32.e5m2"),
        ("blackwell", E4M3, 4096, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3"),
        ("blackwell-rtx", E4M3, 4096, "mma.sync.aligned.m16n8k32.row.col.f32.e4m3"),
        ("blackwell-rtx", BF16, 4096, "mma.sync.aligned.m16n8k16.row.col.f32.bf16"),
        ("sm_80", E4M3, 4096, "mma.sync.aligned.m16n8k16.row.col.f32.bf16"),
    ],
    ids=name_of,
)
def test_builds_on_tensor_cores_without_spills(profile, dtype, rows, instruction):
    kernel = specs.integers if dtype is np.int8 else specs.plain
    job = kernel.using(target="cuda", profile=profile).job(
        np.empty((rows, 4096), dtype), np.empty((4096, 4096), dtype).T
    )
    assert instruction in backend("cuda").kernels(job)[1]
    assert spilled_bytes(backend("cuda").compile(job)) == 0


@pytest.mark.gpu
def test_tma_waits_for_the_threads_that_read_a_stage():
    import torch

    a, b = torch.randint(-2, 3, (2, 4096, 4096), device="cuda").double()
    shallow, expected = matmul.using(target="cuda", schedule=pk.Schedule(tiles={"k": 16})), a @ b
    assert all(torch.equal(shallow(a, b), expected) for _ in range(100))
