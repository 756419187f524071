"""Programs that call NVIDIA's libraries, ported to SYCL, print what they did on an NVIDIA H200."""

import os
from pathlib import Path

import pytest
from support.sycl_porting import build_and_run, port, port_file

FOLDER = Path(__file__).with_name("libraries")
NAMES = sorted(path.stem for path in FOLDER.glob("*.cu"))
ALWAYS = ("together",)
ON_REQUEST = pytest.mark.skipif(not os.environ.get("PORTKIT_TEST_LIBRARIES"), reason="set PORTKIT_TEST_LIBRARIES=1")
# A header, code that uses what the port lacks, and the names that are refused.
LACKING = [
    ("cublas_v2.h", "cublasRotEx(h); cublasSgemm(h); cublasLtCreate(h);", "cublasRotEx cublasLtCreate"),
    ("cufftXt.h", "cufftXtSetGPUs(h); cufftExecC2C(h); cufftXtSetCallback(h);", "cufftXtSetGPUs cufftXtSetCallback"),
    ("thrust/mr/new.h", "thrust::sort(h, h); thrust::mr::new_delete_resource r;", "thrust::mr"),
    ("thrust/memory.h", "thrust::cuda::pointer<int> a; thrust::cpp::pointer<int> b;", "thrust::cpp::pointer"),
    ("cub/cub.cuh", "cub::DeviceScan::InclusiveSum(h); cub::BlockRadixRank<8, 4> r;", "cub::BlockRadixRank"),
    ("cuda_runtime.h", "cudaGraphAddEmptyNode(h); cudaGraphRetainUserObject(h);", "cudaGraphRetainUserObject"),
    ("cusparse.h", "cusparseCreate(h); cusparseSpMV(h);", "<cusparse.h> cusparseCreate cusparseSpMV"),
]


@pytest.mark.needs("sycl")
@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in ALWAYS else ON_REQUEST) for name in NAMES])
def test_a_port_prints_what_nvidia_printed(name, tmp_path):
    printed = build_and_run([port_file(FOLDER / f"{name}.cu", tmp_path)])
    assert printed == (FOLDER / f"{name}.expected").read_text()


@ON_REQUEST
@pytest.mark.needs("sycl")
@pytest.mark.parametrize("name", ["blas", "fft"])
def test_so_do_the_programs_that_hip_ports_are_tested_on(name, tmp_path):
    source = FOLDER.parents[2] / f"compat/libraries/{name}.cu"
    assert build_and_run([port_file(source, tmp_path)]) == source.with_suffix(".expected").read_text()


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ALWAYS])
def test_a_program_is_ported_without_an_error(name, tmp_path):
    assert "<<<" not in port_file(FOLDER / f"{name}.cu", tmp_path).read_text()


@pytest.mark.parametrize(("header", "code", "refused"), LACKING)
def test_what_is_lacking_is_refused_by_name(header, code, refused, tmp_path):
    ported = port(tmp_path, f"#include <{header}>\nvoid f(int* h) {{ {code} }}\n")
    errors = [found["message"].split()[0].strip("`") for found in ported.diagnostics if found["severity"] == "error"]
    assert (errors, ported.exit_status) == (refused.split(), 1)
