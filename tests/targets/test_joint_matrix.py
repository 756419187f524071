"""Products for Intel's GPUs: both branches on the CPU, and the matrix engines' one through Intel's GPU compiler."""

from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import matmul_specs as specs
from support.matmul_specs import check_matmul, name_of

import portkit as pk
from portkit.backends.protocol import backend
from portkit.backends.sycl.device import SyclDevice, with_joint_matrix
from portkit.backends.toolchains import debian, ocloc, sycl
from portkit.profiles import load_profile

pytestmark = pytest.mark.needs("sycl")
BF16 = ml_dtypes.bfloat16
STANDIN = Path(specs.__file__).with_name("joint_matrix.h")


@pytest.fixture
def use_standin(monkeypatch):
    def use(lane_swap=0):
        def load(device, source, arch, entries):
            assert "syclexp::matrix" in source
            for real in ("syclexp::matrix", "sycl::ext::intel::experimental::matrix"):
                source = source.replace(real, "standin")
            standin = f"#define LANE_SWAP {lane_swap}\n{STANDIN.read_text()}"
            source = source.replace("namespace pk {", f"{standin}\nnamespace pk {{", 1)
            return device.load_binary(sycl.require().spirv(with_joint_matrix(source)), entries)

        monkeypatch.setattr(SyclDevice, "load", load)

    return use


@pytest.mark.parametrize(
    ("kernel", "dtype", "orders"),
    [(specs.integers, np.int8, "CF"), (specs.chained_transposed, BF16, "FC")],
    ids=name_of,
)
def test_the_portable_branch(kernel, dtype, orders):
    check_matmul(kernel.using(target="sycl"), kernel, 80, 144, 48, dtype, orders)


@pytest.mark.parametrize(("kernel", "dtype"), [(specs.plain, np.float16), (specs.integers, np.int8)], ids=name_of)
def test_the_engines_branch_on_a_stand_in(use_standin, kernel, dtype):
    use_standin()
    chosen = kernel.using(target="sycl", schedule=pk.Schedule(tiles={"i": 32, "j": 64}, warps=4))
    check_matmul(chosen, kernel, 48, 80, 208, dtype)


def test_another_order_of_elements_does_not_pass_for_a_result(use_standin):
    use_standin(lane_swap=1)
    ones = np.ones((16, 16), np.float16)
    assert np.isnan(specs.plain.using(target="sycl")(ones, ones)[0]).all()


def test_the_profile_sets_the_sub_group_size():
    profile = replace(load_profile("xe-hpc"), lanes=32, instructions=())
    check_matmul(specs.nested.using(target="sycl", profile=profile), specs.nested, 40, 72, 24, np.float32)


@pytest.mark.skipif(not debian.is_available(), reason="Intel's GPU compiler comes from Debian")
def test_intels_compiler_uses_the_engines_and_spills_nothing():
    square = np.empty((4096, 4096), BF16)
    _, source = backend("sycl").kernels(specs.plain.using(target="sycl").job(square, square))
    (code,) = ocloc.finish(sycl.require().spirv(with_joint_matrix(source)), "pvc")
    assert (code.lanes, code.spilled_bytes, code.assembly.count("dpas.8x8")) == (16, 0, 16)


@pytest.mark.skipif(not debian.is_available(), reason="Intel's GPU compiler comes from Debian")
@pytest.mark.parametrize(("warps", "registers"), [(None, 256), (64, 128)])
def test_a_matmul_gets_the_large_register_file_if_its_group_still_fits_a_core(warps, registers):
    square = np.empty((4096, 4096), BF16)
    kernel = specs.plain.using(target="sycl", profile="arc-a", schedule=pk.Schedule(warps=warps))
    _, source = backend("sycl").kernels(kernel.job(square, square))
    (code,) = ocloc.finish(sycl.require().spirv(with_joint_matrix(source)), "acm-g10")
    assert (code.registers, code.spilled_bytes) == (registers, 0)
