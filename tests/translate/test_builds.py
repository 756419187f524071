"""A port is right, or fails to build, under the macros that its build adds; and what nvcc built, it still builds."""

import shutil
import subprocess

import pytest
from support.porting import make_files, port, portkit, translate

from portkit.backends.programs import run_program

COUNT = """
#include <cstdio>
#include <cuda_runtime.h>
{}
__global__ void count(int* total) {{
  int v = 1;
  for (int d = warpSize / 2; d; d >>= 1) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x % LANES == 0) atomicAdd(total, v);
}}
int main() {{
  int* t; cudaMallocManaged(&t, sizeof *t); *t = 0;
  count<<<1, 256>>>(t); cudaDeviceSynchronize();
  printf("%d", *t);
}}
"""
SWITCHED = {
    "own layer": "#ifdef USE_ROCM\n#define LANES warpSize\n#define __shfl_down_sync(m, v, d) __shfl_down(v, d)\n"
    "#else\n#define LANES 32\n#endif",
    "negated": "#if !defined(USE_ROCM)\n#define LANES 32\n#else\n#define LANES 64\n#endif",
    "constant": "#if USE_ROCM\nconst int lanes = 64;\n#else\nconst int lanes = 32;\n#endif\n#define LANES lanes",
    "derived": "#ifdef USE_ROCM\n#define IS_AMD 1\n#else\n#define IS_AMD 0\n#endif\n"
    "#if IS_AMD\n#define LANES 64\n#else\n#define LANES 32\n#endif",
    "default": "#ifdef USE_ROCM\n#define LANES 64\n#endif\n#ifndef LANES\n#define LANES 32\n#endif",
}


def preprocessed(path, *defines):
    """The port's own lines, or None if it stops the build."""
    text = "".join(line for line in path.read_text().splitlines(True) if not line.startswith("#include"))
    done = subprocess.run(
        ["cpp", "-P", "-D__HIP__", "-D__HIPCC__", *defines], input=text, capture_output=True, text=True
    )
    return None if done.returncode else done.stdout


@pytest.mark.parametrize("form", SWITCHED)
def test_a_switch_that_the_build_adds_brings_no_64_lane_code(form, tmp_path):
    ported = port(tmp_path, COUNT.format(SWITCHED[form]))
    assert ported.exit_status == 0
    assert preprocessed(ported.path, "-DUSE_ROCM") == preprocessed(ported.path) is not None


@pytest.mark.needs("hip")
@pytest.mark.parametrize("options", [[], ["-DUSE_ROCM"]], ids=["built with it", "ported with it too"])
def test_the_sum_is_right_under_pytorchs_switch(options, tmp_path):
    ported = port(tmp_path, COUNT.format(SWITCHED["own layer"]), *options)
    assert ported.exit_status == 0
    assert run_program([ported.path], defines=["USE_ROCM"]).stdout == "256"


@pytest.mark.parametrize("target", ["hip", "sycl"])
def test_a_branch_that_would_hang_stops_the_build_that_takes_it(target, tmp_path):
    code = """
        __global__ void add(int* lock, int* sum) {
        #ifdef WITH_LOCK
          while (atomicCAS(lock, 0, 1)) {}
        #endif
          atomicAdd(sum, 1);
        }
        """
    source = make_files(tmp_path, {"a.cu": code}) / "a.cu"
    assert portkit("translate", source, "--to", target, "-o", tmp_path / "out").exit_code == 0
    [path] = (tmp_path / "out").glob("a.*")
    assert preprocessed(path) and preprocessed(path, "-DWITH_LOCK") is None


def test_a_unit_that_another_includes_is_judged_by_itself_too(tmp_path):
    app = "__global__ void k() {}\n#ifndef TESTING\n#include <npp.h>\nint main() { k<<<1, 1>>>(); }\n#endif"
    make_files(tmp_path / "in", {"app.cu": app, "a_test.cu": '#define TESTING\n#include "app.cu"\nint main() {}'})
    result = translate(tmp_path / "in")
    assert result.exit_code == 1 and "app.cu:3" in result.output


TWO_VENDORS = """
#include <cstdio>
#ifdef __HIPCC__
#define ON_AMD 1
#else
#define ON_AMD 0
#endif
#if ON_AMD
#include <hip/hip_runtime.h>
#define devAlloc hipMallocManaged
#define cudaDeviceSynchronize hipDeviceSynchronize
#else
#include <cuda_runtime.h>
#define devAlloc cudaMallocManaged
#endif
struct Pair { int a = 0; };
__global__ void put(int* p) {
  __shared__ Pair pair;
  pair.a = __popc(__ballot_sync(~0u, 1));
#if __CUDA_ARCH__ >= 700
  *p = pair.a + warpSize;
#endif
}
int main() { int* p; devAlloc(&p, 4); put<<<1, 32>>>(p); cudaDeviceSynchronize(); printf("%d", *p); }
"""


CHOICES = {
    "flag": "#ifdef __HIPCC__\n#define ON_AMD 1\n#else\n#define ON_AMD 0\n#endif\n#if !ON_AMD",
    "number": "#define NV 1\n#define AMD 2\n#ifdef __HIP__\n#define ON AMD\n#else\n#define ON NV\n#endif\n#if ON == NV",
    "nvcc": "#ifdef __NVCC__",
    "from nvcc": "#ifdef __NVCC__\n#define ON_NVIDIA\n#endif\n#ifdef ON_NVIDIA",
}


@pytest.mark.parametrize("form", CHOICES)
def test_nvidias_branch_under_a_projects_own_macro_stays(form, tmp_path):
    code = f"{CHOICES[form]}\n#include <cuda_runtime.h>\n#define WAIT cudaDeviceSynchronize\n#else\n"
    code += "#include <hip/hip_runtime.h>\n#define WAIT hipDeviceSynchronize\n#endif\nvoid f() { WAIT(); }\n"
    ported = port(tmp_path, code)
    assert ported.text.endswith(code) and "hipDeviceSynchronize()" in preprocessed(ported.path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_source_for_both_vendors_still_builds_with_nvcc(tmp_path):
    ported = port(tmp_path, TWO_VENDORS)
    assert ported.exit_status == 0 and "#define devAlloc cudaMallocManaged" in ported.text
    done = subprocess.run(["nvcc", "-x", "cu", "--ptx", ported.path, "-o", "-"], capture_output=True, text=True)
    assert done.returncode == 0 and "vote.sync.ballot" in done.stdout, done.stderr


def test_the_summary_says_whether_the_port_was_compiled(tmp_path):
    result = translate(make_files(tmp_path, {"a.cu": "cudaError_t e;"}) / "a.cu")
    assert "1 ported, 0 errors, 0 warnings, not compiled: " in result.output


def test_the_fallback_for_a_macro_that_only_nvidia_may_define_is_ported(tmp_path):
    code = """
        #if !defined(__HIPCC__) && defined(FAST)
        #define HAS_REDUCE
        #endif
        __device__ int f(int v) {
        #ifdef HAS_REDUCE
          return __reduce_add_sync(~0u, v);
        #else
          return __shfl_xor_sync(~0u, v, 1);
        #endif
        }
        """
    text = port(tmp_path, code).text
    assert "pk_shfl_xor_sync" in text and " __reduce_add_sync" in text
