"""Whole programs, through the library and through `portkit run`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from portkit.backends.programs import build_program, run_program
from portkit.support.errors import LaunchError, UnsupportedError
from portkit.support.evidence import Evidence

EXPECTED = """\
affine -10 -124
pitched a--de--hijkl
symbols 110 11
host memory 10 15
captured 1 12424
built 57 1
threads hipErrorInvalidValue
shared hipErrorInvalidValue
bounds hipErrorLaunchFailure
copy hipErrorInvalidValue
free hipErrorInvalidValue
then hipSuccess 0
occupancy 3
virtual 35
grid 15 0
device gfx942 9 64
0.0   text c  1.50 -1099511627776 0xff  -1%
0.64  text c  1.50 -1099511627776 0xff  -1%
1.0   text c  1.50 -1099511627776 0xff  -1%
1.64  text c  1.50 -1099511627776 0xff  -1%
"""

# rocPRIM leans on DPP, wave barriers, and blocks that poll each other's results.
HIPCUB = """
#include <hipcub/block/block_radix_sort.hpp>
#include <hipcub/device/device_scan.hpp>
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>
__global__ void sort(int* x) {
    using Sort = hipcub::BlockRadixSort<int, 128, 2>;
    __shared__ Sort::TempStorage storage;
    int keys[] = {x[2 * threadIdx.x], x[2 * threadIdx.x + 1]};
    Sort(storage).Sort(keys);
    x[2 * threadIdx.x] = keys[0], x[2 * threadIdx.x + 1] = keys[1];
}
int main() {
    const int n = 100000;
    int *x, *sums;
    void* scratch = nullptr;
    size_t size;
    hipMallocManaged(&x, 4 * n), hipMallocManaged(&sums, 4 * n);
    for (int i = 0; i < n; i++) x[i] = i * 7919 % 1000 - 500;
    std::vector<int> sorted(x, x + 256), scanned(n);
    std::sort(sorted.begin(), sorted.end());
    std::partial_sum(x, x + n, scanned.begin());
    hipcub::DeviceScan::InclusiveSum(scratch, size, x, sums, n);
    hipMalloc(&scratch, size);
    hipcub::DeviceScan::InclusiveSum(scratch, size, x, sums, n);
    sort<<<1, 128>>>(x);
    printf("%d %d\\n", std::equal(sorted.begin(), sorted.end(), x), std::equal(scanned.begin(), scanned.end(), sums));
}
"""
CUDA = """
#include <cstdio>
__global__ void fill(int* x) { *x = warpSize; }
int main() { int* x; cudaMallocManaged(&x, 4); fill<<<1, 1>>>(x); cudaDeviceSynchronize(); printf("%d\\n", *x); }
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def portkit_run(folder, *arguments):
    command = [sys.executable, "-m", "portkit", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, input="typed")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_program([Path(__file__).with_name("runtime_calls.hip")], tmp_path_factory.mktemp("program"))


@pytest.mark.needs("hip")
def test_the_runtime_calls_of_an_ordinary_program(program):
    result = program.run()
    assert (result.stdout, result.exit_status, result.evidence) == (EXPECTED, 64, Evidence.CPU)
    assert "2048 x 1 x 1 threads is over the limit" in result.stderr


@pytest.mark.needs("hip")
def test_a_fault_ends_the_program_with_its_line(program):
    result = program.run(["fault"])
    assert (result.stdout, result.exit_status) == ("before\n", 134)
    assert "kernel `update(int*, int, int)`, block (0,0,0), thread (0,0,0)" in result.stderr
    assert "a host pointer" in result.stderr
    assert "| __global__ void update(int* x, int factor, int term)" in result.stderr


@pytest.mark.needs("hip")
def test_a_program_is_stopped_at_its_time_limit_and_at_an_unknown_question(program):
    with pytest.raises(LaunchError, match="stopped after"):
        program.run(["hang"], timeout=0.2)
    with pytest.raises(UnsupportedError, match="hipDeviceAttribute_t"):
        program.run(["unknown"])


@pytest.mark.needs("hip")
def test_hipcub_sorts_and_scans(tmp_path):
    write(tmp_path, {"cub.hip": HIPCUB})
    result = run_program([tmp_path / "cub.hip"])
    assert (result.stdout, result.stderr) == ("1 1\n", "")


@pytest.mark.needs("hip")
def test_run_builds_several_files_and_hands_over_its_streams_and_status(tmp_path):
    static_kernel = "static __global__ void own(int* x) {{ *x += {}; }}"
    files = {
        "my include/both.h": "#include <hip/hip_runtime.h>\n__device__ int lanes();\nvoid other(int*);",
        "main.hip": f"""
            #include <cstdio>
            #include "both.h"
            extern "C" int c();
            {static_kernel.format("lanes()")}
            int main(int count, char** arguments) {{
                int* x; char word[9];
                hipMallocManaged(&x, 4); *x = 0; own<<<1, 1>>>(x); other(x); scanf("%8s", word);
                printf("%d %s %s %d", *x, arguments[1], word, count);
                return c();
            }}""",
        "other.cpp": f"""
            #include "both.h"
            __device__ int lanes() {{ return warpSize; }}
            {static_kernel.format("STEP")}
            void other(int* x) {{ own<<<1, 1>>>(x); }}""",
        "plain.c": "int c(void) { int class = 3; return class; }",
    }
    write(tmp_path, files)
    options = ["-I", "my include", "-DSTEP=100", "--arch", "gfx1100"]
    done = portkit_run(tmp_path, "main.hip", "other.cpp", "plain.c", *options, "--", "--json", "two")
    assert (done.stdout, done.returncode) == ("132 --json typed 3", 3)
    assert "ran on the CPU (hip, gfx1100)" in done.stderr


@pytest.mark.needs("hip")
def test_an_unknown_runtime_call_is_refused_by_name(tmp_path):
    write(
        tmp_path,
        {"a.hip": "#include <hip/hip_runtime.h>\nint main() { return hipIpcGetMemHandle(nullptr, nullptr); }"},
    )
    done = portkit_run(tmp_path, "a.hip", "--profile", "cdna3", "--json")
    error = json.loads(done.stdout)["error"]
    assert (done.returncode, error["code"]) == (1, "unsupported")
    assert "hipIpcGetMemHandle" in error["message"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing.hip"], "missing.hip is not a file"),
        (["a.txt"], "--target"),
        (["a.hip", "a.cu"], "cannot mix cuda and hip"),
        (["a.hip", "--arch", "sm_90"], "not an architecture for hip"),
        (["a.hip", "--profile", "hopper"], "cannot be built for hip"),
        (["a.hip", "--profile", "cdna3", "--arch", "gfx942"], "give one of them"),
    ],
)
def test_bad_usage_is_named(tmp_path, arguments, complaint):
    write(tmp_path, dict.fromkeys(["a.hip", "a.cu", "a.txt"], ""))
    done = portkit_run(tmp_path, *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr


@pytest.mark.needs("sycl")
def test_run_takes_sycl(tmp_path):
    source = """
        #include <sycl/sycl.hpp>
        int main() {
            sycl::queue queue;
            int* x = sycl::malloc_shared<int>(1, queue);
            queue.single_task([=] { *x = ANSWER; }).wait();
            std::cout << *x;
        }"""
    write(tmp_path, {"a.sycl.cpp": source})
    report = json.loads(portkit_run(tmp_path, "a.sycl.cpp", "-D", "ANSWER=42", "--json").stdout)
    assert (report["stdout"], report["exit_status"], report["target"]) == ("42", 0, "sycl")


@pytest.mark.gpu
def test_run_takes_cuda_on_a_gpu(tmp_path):
    write(tmp_path, {"a.cu": CUDA})
    done = portkit_run(tmp_path, "a.cu")
    assert (done.stdout, done.returncode) == ("32\n", 0)
    assert "ran on the device" in done.stderr
