"""Ports are run at 64 lanes, and must print what the original does."""

import json
from pathlib import Path

import pytest
from support.porting import make_files, port, portkit, translate

from portkit.backends.programs import run_program

pytestmark = pytest.mark.needs("hip")
HERE = Path(__file__).parent
PROGRAMS = [*sorted(HERE.glob("cases/*.cu")), *sorted(HERE.glob("idioms/*.cu"))]


@pytest.mark.parametrize("case", PROGRAMS, ids=lambda path: path.stem)
def test_port_prints_what_an_nvidia_gpu_printed(case):
    result = portkit("verify", case, "--to", "hip", "--expect", case.with_suffix(".expected"), "--json")
    report = json.loads(result.stdout)
    assert (report["ok"], report["differences"], result.exit_code) == (True, [], 0)
    assert report["evidence"].startswith("ran on")


def test_verify_shows_a_wrong_answer(tmp_path):
    make_files(
        tmp_path, {"a.cu": "#include <cstdio>\nint main(int, char** v) { puts(v[1]); return 3; }", "a.txt": "41\n"}
    )
    result = portkit("verify", tmp_path / "a.cu", "--to", "hip", "--expect", tmp_path / "a.txt", "--", "42")
    assert result.exit_code == 1
    assert "\n-41\n+42\nthe port ended with status 3, not 0\n" in result.stdout


def test_verify_runs_nothing_that_could_not_be_ported(tmp_path):
    make_files(tmp_path, {"a.cu": "__global__ void k() { k<<<1, 1>>>(); }\nint main() {}", "a.txt": ""})
    result = portkit("verify", tmp_path / "a.cu", "--to", "hip", "--expect", tmp_path / "a.txt", "--json")
    assert (result.exit_code, json.loads(result.stdout)["evidence"]) == (1, "skipped")


def test_macros_own_names_and_old_spellings(tmp_path):
    ported = port(
        tmp_path,
        r"""
        #include <cstdio>
        #include "cuda.h"
        #include <cub/cub.cuh>
        #define GLUE(a, b) a##b
        #define API(name, ...) cuda##name(__VA_ARGS__)
        #define SHUFFLE(kind, ...) __shfl_##kind##_sync(~0u, __VA_ARGS__)
        #define COUNTED(call, ...) (++count_##call, call(__VA_ARGS__))
        using namespace cub;
        int count_cudaMemset;
        int texture(int x) { struct { int texture; } s{x}; return s.texture; }
        typedef float2 Complex;
        __device__ Complex operator*(Complex a, const Complex& b) { return {a.x * b.x - a.y * b.y, 0}; }
        __device__ void operator+=(int2& a, int2 b) { a.x += 10 * b.x; }
        __device__ void operator+=(int2& a, int b) { a.x += 100 * b; }
        __device__ Complex operator-(float a, Complex b) { return {a - b.x, -b.y}; }
        struct cuComplex { int r; };
        struct Shape { int warpSize = 7; __device__ int twice() const; };
        __device__ int Shape::twice() const { return 2 * warpSize; }
        __device__ int scaled(int warpSize) { return 3 * warpSize; }
        __device__ Shape __shfl_sync(unsigned mask, Shape s, int lane) { return {__shfl_sync(mask, s.warpSize, lane)}; }
        template <int A, int B> __global__ void probe(int* out) {
          __shared__ WarpReduce<int>::TempStorage storage[2];
          int t = threadIdx.x, sum = WarpReduce<int>(storage[t / warpSize]).Sum(t);
          int up = SHUFFLE(up, t, 1), last = __shfl_sync(~0u, Shape{t}, 31).warpSize;
          if (t != 32) return;
          int2 own = {int((Complex{2, 3} * Complex{4, 5}).x), 0};
          own += int2{A + B, 0};
          own += (1 - Complex{0, -2}).y;
          int values[] = {sum, up, last, Shape().twice(), scaled(5), t * warpSize, __CUDA_ARCH_LIST__, LOCAL, own.x};
          for (int i = 0; i < 9; ++i) out[i] = values[i];
        }
        int main() {
          int *out, *host;
          cudaError_t cudaError = GLUE(cuda, Malloc)(&out, 36);
          API(MallocHost, &host, 36);
          COUNTED(cudaMemset, out, 0, 36);
          cudaEvent_t event;
          cudaEventCreate(&event, cudaEventDisableTiming);
          cudaFuncSetAttribute(probe<1, 2>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
          probe<1, 2> << <1, 64 >> > (out);
          cudaThreadSynchronize();
          ::cudaMemcpy(host, out, 36, cudaMemcpyKind::cudaMemcpyDeviceToHost);
          for (int i = 0; i < 9; ++i) printf("%d ", host[i]);
          cudaDeviceProp properties;
          cudaGetDeviceProperties(&properties, 0);
          printf("%d %d ", cudaError, count_cudaMemset + texture(cuComplex{1}.r));
          printf("%d %d%d", properties.warpSize, properties.major, properties.minor);
        #if CUDART_VERSION >= 11000 && defined(__CUDACC__) && defined(__DRIVER_TYPES_H__)
          puts(" new");
        #endif
        }
        """,
        "--cuda-arch=sm_75",
        cuda_h="#define LOCAL 11\n",
    )
    assert ported.diagnostics == []
    assert run_program([ported.path]).stdout == f"{sum(range(32, 64))} 32 63 14 15 1024 750 11 223 0 2 32 75 new\n"


def test_code_written_for_both_vendors_keeps_its_own_warp_layer(tmp_path):
    ported = port(
        tmp_path,
        """
        #include <cstdio>
        #ifdef __HIP_PLATFORM_AMD__
        #include <hip/hip_runtime.h>
        #define cudaMallocManaged hipMallocManaged
        #define cudaDeviceSynchronize hipDeviceSynchronize
        #define __shfl_xor_sync(mask, value, step, width) __shfl_xor(value, step, width)
        #define LANES 64
        #else
        #include <cuda_runtime.h>
        #define LANES 32
        #endif
        __global__ void total(int* out) {
          int value = threadIdx.x;
          for (int step = LANES / 2; step; step /= 2) value += __shfl_xor_sync(~0u, value, step, LANES);
          if (threadIdx.x % LANES == 0) atomicAdd(out, value);
        }
        int main() {
          int* out;
          cudaMallocManaged(&out, 4);
          *out = 0;
          total<<<1, 128>>>(out);
          cudaDeviceSynchronize();
          printf("%d", *out);
        }
        """,
    )
    assert ported.exit_status == 0
    assert run_program([ported.path]).stdout == str(sum(range(128)))


def test_check_compiles_a_tree_and_locates_what_fails(tmp_path):
    files = {
        "src/good.cu": '#define T 4\n#include <lib/sum.cuh>\n#include "../../outside.h"\nusing lib::sum;',
        "src/rtc.cpp": "#include <nvrtc.h>\nint f(nvrtcProgram p, char** o) { return nvrtcCompileProgram(p, 1, o); }",
        "src/bad.cu": "\nint f() { return undeclared; }\n",
        "include/lib/sum.cuh": 'namespace lib {\n#include "body.inc"\n}\n',
        "include/lib/body.inc": "__device__ inline int sum(int v) { return __reduce_add_sync(~0u, v); }\n",
        "../outside.h": "inline cudaError_t wait() { return cudaDeviceSynchronize(); }\n",
    }
    result = translate(make_files(tmp_path / "in", files), "-o", tmp_path / "deep/out", "--check", "--json")
    [error] = [one for one in json.loads(result.stdout)["diagnostics"] if one["severity"] == "error"]
    assert (result.exit_code, error["code"], Path(error["location"]["path"]).name) == (1, "compile", "bad.cu")
    assert "undeclared" in error["message"]
