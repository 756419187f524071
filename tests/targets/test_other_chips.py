"""Samples for the chips that the other tests leave out. `benchmarks/support_matrix.py` and `spills.py` do them all."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
import spills
from support import matmul_specs as specs
from support.library_cases import check_library_kernel
from support.matmul_specs import check_matmul
from support.targets import runner_for
from targets.test_library_kernels import aligned_sizes

from portkit.backends.protocol import backend
from portkit.backends.toolchains import debian, hip
from portkit.compiler.schedule import Schedule
from portkit.library import KERNELS

BF16, E4M3, E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


@pytest.mark.needs("hip")
@pytest.mark.parametrize(
    ("profile", "kernel", "dtype", "instruction"),
    [
        ("rdna3", specs.chained, BF16, "v_wmma_f32_16x16x16_bf16"),
        ("rdna3", specs.integers, np.int8, "v_wmma_i32_16x16x16_iu8"),
        ("rdna4", specs.chained_transposed, np.float16, "v_wmma_f32_16x16x16_f16"),
        ("rdna4", specs.plain, E5M2, "v_wmma_f32_16x16x16_bf8_bf8"),
        ("cdna4", specs.chained, BF16, "v_mfma_f32_(32x32x16|16x16x32)_bf16"),
        ("cdna4", specs.plain, E4M3, "v_mfma_f32_(32x32x64|16x16x128)_f8f6f4"),
        ("cdna2", specs.integers, np.int8, "v_mfma_i32_(32x32x8|16x16x16)i8"),
    ],
    ids=specs.name_of,
)
def test_matmuls_are_exact_on_amds_matrix_instructions(profile, kernel, dtype, instruction):
    chosen, jobs = kernel.using(target="hip", profile=profile), []

    def call(**arguments):
        jobs.append(chosen.job(**arguments))
        chosen(**arguments)

    check_matmul(call, kernel, 80, 144, 128, dtype)
    assert re.search(instruction, hip.require().disassemble(backend("hip").compile(*jobs)))


@pytest.mark.needs("hip")
@pytest.mark.parametrize(
    ("dtype", "tiles", "warps"), [(BF16, (128, 64, 64), 4), (np.int8, (32, 32, 32), 4), (np.float32, (64, 32, 16), 1)]
)
def test_cdna4_loads_operands_straight_into_lds(dtype, tiles, warps):
    schedule = Schedule(tiles=dict(zip("ijk", tiles, strict=True)), warps=warps)
    kernel = KERNELS["int8_matmul" if dtype == np.int8 else "matmul"].using(
        target="hip", profile="cdna4", schedule=schedule
    )
    a, b = (np.random.default_rng(rows).integers(-1, 2, (rows, 208)) for rows in (112, 80))
    arguments = a.astype(dtype), b.astype(dtype) if dtype == np.int8 else b.astype(dtype).T
    np.testing.assert_array_equal(kernel(*arguments).astype(int), a @ b.T)
    code = hip.require().disassemble(backend("hip").compile(kernel.job(*arguments)))
    assert "global_load_lds_dwordx4" in code and "ds_write" not in code


@pytest.mark.needs("hip")
def test_cdna4s_loads_to_lds_run_under_the_matmuls():
    square = np.empty((4096, 4096), BF16)
    job = KERNELS["matmul"].using(target="hip", profile="cdna4").job(square, square.T)
    steps = re.findall(r"global_load_lds|vmcnt|v_mfma", hip.require().disassemble(backend("hip").compile(job)))
    # Only the first stage is waited for at once.
    following = [then for first, then in itertools.pairwise(steps) if first == "global_load_lds" != then]
    assert following.count("vmcnt") == 1 and "v_mfma" in following


@pytest.mark.needs("hip")
@pytest.mark.parametrize("profile", ["rdna3", "rdna4", "cdna4"])
def test_attention_takes_no_scratch(profile):
    arrays = [np.empty((4, 32, 4096, 128), BF16)] * 3
    job = KERNELS["attention"].using(target="hip", profile=profile).job(*arrays, scale=0.1, causal=True)
    assert [one.scratch_bytes for one in hip.require().resources(backend("hip").compile(job))] == [0]


@pytest.mark.needs("hip")
@pytest.mark.parametrize(("name", "profile"), [("varlen_attention", "rdna3"), ("sliding_window_backward", "rdna4")])
def test_nested_loops_and_three_matmuls_take_no_scratch(name, profile):
    code = backend("hip").compile(spills.rendered_job(name, profile))
    assert [one.scratch_bytes for one in hip.require().resources(code)] == [0, 0]


@pytest.mark.needs("hip")
@pytest.mark.parametrize(
    ("name", "profile"), [("linear_cross_entropy", "rdna4"), ("moe_route", "cdna2"), ("varlen_attention", "cdna4")]
)
def test_finished_sums_many_masks_and_hoisted_indices_take_no_scratch(name, profile):
    assert spills.on_amd(spills.rendered_job(name, profile))[0] == 0


@pytest.mark.needs("sycl")
@pytest.mark.skipif(not debian.is_available(), reason="Intel's GPU compiler comes from Debian")
@pytest.mark.parametrize("name", ["layernorm", "conv2d", "block_sparse_attention"])
def test_long_rows_gathers_and_deep_nests_spill_nothing_on_an_arc_a(name):
    assert spills.on_intel(spills.rendered_job(name, "arc-a"))[0] == 0


@pytest.mark.needs("sycl")
def test_an_arc_as_sub_groups_of_eight():
    check_matmul(specs.plain.using(target="sycl", profile="arc-a"), specs.plain, 40, 72, 48, np.float16)


@pytest.fixture
def through_ptx(monkeypatch):
    """Machine code is for one chip, but the driver builds an older chip's PTX for the one at hand."""
    from portkit.backends.cuda import device, nvrtc

    def load(self, source, arch, entries):
        assert arch in ("sm_80", "sm_86", "sm_89")
        return self.load_binary(nvrtc.ptx(source, arch.replace("sm_", "compute_")), entries)

    if int(re.sub(r"\D", "", device.open_device(0).arch)) not in (90, 100, 103):
        pytest.skip("needs a later GPU with an A100's shared memory")
    monkeypatch.setattr(device.CudaDevice, "load", load)


@pytest.mark.gpu
@pytest.mark.needs("cuda")
@pytest.mark.usefixtures("through_ptx")
@pytest.mark.parametrize("profile", ["ampere", "ada"])
class TestOnALaterGpu:
    @pytest.mark.parametrize("name", KERNELS)
    def test_the_library(self, profile, name):
        runner = runner_for("cuda-gpu", KERNELS[name].using(profile=profile))
        check_library_kernel(name, runner, dtype="bf16", **aligned_sizes(name))

    @pytest.mark.parametrize(
        ("kernel", "dtype"),
        [(specs.plain, BF16), (specs.plain, E4M3), (specs.integers, np.int8), (specs.chained, np.float16)],
        ids=specs.name_of,
    )
    def test_matmuls_that_fill_the_chip(self, profile, kernel, dtype):
        depth = 128 if kernel is specs.chained else 512
        check_matmul(runner_for("cuda-gpu", kernel.using(profile=profile)), kernel, 2304, 2560, depth, dtype)
