"""Where HIP's compiler and headers would give CUDA's own text another meaning."""

import itertools
import math
import operator
import subprocess

import pytest
from support.porting import make_files, port, translate

from portkit.backends.programs import run_program


@pytest.fixture(
    params=[pytest.param("hip", marks=pytest.mark.needs("hip")), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def printed_by(request, tmp_path):
    """The port, and the original too, which shows that what is expected is what CUDA does."""

    def run(code):
        ported = port(tmp_path, code)
        return run_program([ported.path if request.param == "hip" else tmp_path / "main.cu"]).stdout

    return run


def test_host_products_wrap_as_they_do_under_nvcc(printed_by):
    printed = printed_by(
        """
        #include <cstdio>
        int main(int argc, char**) {
          int count = 100000 * argc, negative = 0, hash = 7;
          for (int i = 0; i < count; ++i) { int square = i * i; negative += square < 0; }
          for (int i = 0; i < count; ++i) { int large = 100003 * i; negative += large < 0; }
          for (int i = 0; i < 9 * argc; ++i) hash = hash * 31 + 1;
          printf("%d %d", negative, hash % 1000);
        }
        """,
    )
    negative = sum((i * i >> 31 & 1) + (100003 * i >> 31 & 1) for i in range(100000))
    wrapped = (7 * 31**9 + (31**9 - 1) // 30 + 2**31) % 2**32 - 2**31
    assert printed == f"{negative} {math.fmod(wrapped, 1000):.0f}"


def test_other_products_keep_their_text(tmp_path):
    code = """\
__global__ void k(int* out, int n) { for (int i = 0; i < n; ++i) out[i] = i * i; }
double f(int n, double h) {
  for (int i = 0; i < 1000; ++i) h = h * 31 + i * i;
  for (int i = 0; i < n; ++i) h += h / i * i + (double)i * i + i * 4 + i * 100003L + i * 3000000000;
  for (long i = 0; i < n; ++i) h += i * i;
  for (unsigned int i = 0; i < n; ++i) h += i * i;
  for (int i = 0; i < n; ++i) { double i2 = h; for (double i = 0; i < n; ++i) h += i * i + i2 * i2; }
  return n * n;
}
"""
    assert port(tmp_path, code).text.endswith(code)


def test_pairs_are_ordered_only_if_both_halves_are(printed_by):
    printed = printed_by(
        """
        #include <cstdio>
        #include <cuda_bf16.h>
        #include <cuda_fp16.h>
        template <class Two> __device__ int order(Two a, Two b) {
          return (a < b) | (a <= b) << 1 | (a > b) << 2 | (a >= b) << 3 | (a == b) << 4 | (a != b) << 5;
        }
        __global__ void compare(int* out) {
          const float values[] = {1, 2, 3, NAN};
          int t = threadIdx.x;
          float a = values[t >> 6], b = values[t >> 4 & 3], c = values[t >> 2 & 3], d = values[t & 3];
          out[2 * t] = order(__floats2half2_rn(a, b), __floats2half2_rn(c, d));
          out[2 * t + 1] = order(__floats2bfloat162_rn(a, b), __floats2bfloat162_rn(c, d));
        }
        int main() {
          int* out;
          cudaMallocManaged(&out, 2048);
          compare<<<1, 256>>>(out);
          cudaDeviceSynchronize();
          for (int i = 0; i < 512; ++i) printf("%d ", out[i]);
        }
        """,
    )
    relations = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    expected = [
        sum((holds(a, c) and holds(b, d)) << bit for bit, holds in enumerate(relations))
        for a, b, c, d in itertools.product([1, 2, 3, math.nan], repeat=4)
        for _ in ("half2", "bfloat162")
    ]
    assert list(map(int, printed.split())) == expected


@pytest.mark.needs("hip")
def test_arithmetic_on_a_device_pointer_counts_bytes(tmp_path):
    ported = port(
        tmp_path,
        """
        #include <cstdio>
        #include <cuda.h>
        struct Pool { CUdeviceptr base; int used; };
        CUdeviceptr third(CUdeviceptr* first, int step) { return *first + 2 * step; }
        int main() {
          CUdeviceptr start, many[2], *chosen = many;
          cudaMalloc((void**)&start, 64);
          Pool pool{start, 4};
          many[0] = pool.base + pool.used;
          many[1] = third(chosen + 0, 8);
          CUdeviceptr last = many[1];
          last += 3;
          { int start = 5; printf("%d ", start + 1); }
          printf("%d %d %d", int(many[0] - start), int(last - start), int((char*)((float*)start + 2) - (char*)start));
        }
        """,
    )
    assert run_program([ported.path]).stdout == "6 4 23 8"


def test_integer_operations_on_a_device_pointer_are_reported(tmp_path):
    ported = port(tmp_path, "#include <cuda.h>\nbool aligned(CUdeviceptr p) {\n  return p % 16 == 0;\n}")
    assert ported.found() == [("signature", 3)]


@pytest.mark.needs("hip")
def test_a_host_file_builds_when_hipcc_takes_it_for_hip(tmp_path):
    pair = "#ifdef __CUDACC__\ntypedef float2 Pair;\n#else\nstruct Pair { float x, y; };\n#endif\n"
    make_files(tmp_path / "in", {"pair.h": pair, "host.cpp": '#include "pair.h"\nfloat x(Pair p) { return p.x; }\n'})
    result = translate(tmp_path / "in", "--check")
    assert result.exit_code == 0, result.output
    subprocess.run(["g++", "-fsyntax-only", tmp_path / "in-hip/host.cpp"], check=True)


@pytest.mark.needs("hip")
def test_overloads_that_cuda_has_or_lacks_compile(tmp_path):
    code = """
        template <class T> __device__ T min(T a, T b) { return b < a ? b : a; }
        struct Key { int v; __device__ bool operator<(Key other) const { return v < other.v; } };
        __global__ void least(Key* keys) { keys[0] = min(keys[1], keys[2]); }
        __device__ float table[4];
        void calls(cudaStream_t stream, cudaGraph_t graph, float* host) {
          float* mapped;
          cudaHostGetDevicePointer(&mapped, host, 0);
          cudaStreamAttachMemAsync(stream, mapped);
          cudaStreamCaptureStatus status;
          cudaStreamGetCaptureInfo(stream, &status);
          cudaGraphNode_t node;
          cudaGraphAddMemcpyNodeToSymbol(&node, graph, nullptr, 0, table, host, 16, 0, cudaMemcpyHostToDevice);
          cudaGraphExec_t exec;
          cudaGraphInstantiateWithFlags(&exec, graph);
        }
        """
    ported = port(tmp_path, code, "--check")
    assert (ported.found(), ported.exit_status) == ([], 0)
