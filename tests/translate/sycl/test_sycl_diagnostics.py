"""What SYCL cannot do is reported on its line, and its harmless look-alikes are not."""

import pytest
from support.sycl_porting import port

KERNEL = """
#include <cooperative_groups.h>
#include <cub/cub.cuh>
namespace cg = cooperative_groups;
#define EACH(i, n) for (int i = threadIdx.x; i < n; i += blockDim.x)
#define REPEAT(i, n) for (int i = 0; i < n; ++i)
#define BEYOND(i, n) if (i >= n) return
#define ONLY_IF(test) if (test)
__device__ int rank() { return threadIdx.x; }
__device__ int position() { return blockIdx.x * blockDim.x + rank(); }
__device__ int trade(int x) { __shared__ int s[64]; s[rank()] = x; __syncthreads(); return s[0]; }
__device__ bool is_done(const int* flags) { return *flags; }
%s
__global__ void k(int* data, int n) {
const int t = threadIdx.x;
%s
}
"""
BOTH_SUMS = """using Warp = cub::WarpReduce<int>;
typedef cub::BlockReduce<int, 64> Block;
@__shared__ Warp::TempStorage warp;
__shared__ typename Block::TempStorage block;
"""
# The line to be reported ends in `//!`. What precedes a `@` goes before the kernel.
ERRORS = {
    "divergent-barrier": [
        "if (t >= n) return; //!\ndata[t] = trade(t);",
        "const int i = position();\nif (i >= n) return; //!\ndata[i] = trade(i);",
        "if (position() < n)\ndata[0] = trade(1); //!",
        "if (t < n) __syncthreads(); //!\nelse __syncthreads();",
        "switch (t & 1) { case 0:\n__syncthreads(); //!\n}",
        "BEYOND(t, n); //!\n__syncthreads();",
        "ONLY_IF(t < n) {\n__syncthreads(); } //!",
        "if (t >= n) goto end; //!\n__syncthreads();\nend:;",
        "if (t >= n) return; //!\nint keys[2];\ncub::BlockRadixSort<int, 64, 2>().Sort(keys);",
        BOTH_SUMS + "Block sum(block);\n{ Warp sum(warp); }\nif (t < 32)\ndata[t] = sum.Sum(t); //!",
        BOTH_SUMS + "if (t < 32)\ndata[t] = Block(block).Sum(Warp(warp).Sum(t)); //!",
    ],
    "paired-collective": ["if (t & 1) n = __shfl_xor_sync(~0u, n, 1);\nelse n = __shfl_xor_sync(~0u, -n, 1); //!"],
    "spin-loop": ["while (atomicCAS(data, 0, 1)) {} //!"],
    "goto-into-loop": ["if (t) goto in; //!\nwhile (n--) { ++data[t];\nin: ++data[0]; }"],
    "kernel-argument": [
        "struct Held { std::shared_ptr<int> p; };\nstruct All : Held {};\n__global__ void by_value(All all) {} //!\n@",
        "struct Own { int* p; ~Own(); };\nOwn::~Own() { cudaFree(p); }\n__global__ void by_value(Own own) {} //!\n@",
    ],
    "grid-sync": ["cg::this_grid().sync(); //!", "auto grid = cg::this_grid();\ncg::sync(grid); //!"],
    "named-barrier": ['asm volatile("bar.sync 1, 64;"); //!', "cg::tiled_partition<64>(cg::this_thread_block()); //!"],
    "device-launch": ["k<<<1, 1>>>(data, n); //!"],
    "device-heap": ["data = (int*)malloc(4); //!", "data = new int[n]; //!"],
    "device-variable": ["static int calls = 0; //!", "__device__ int x;\n__device__ int* p = &x; //!\n@"],
    "function-pointer": [
        "typedef int (*Step)(int);\n@Step step = trade;\nn = step(n); //!",
        "struct Shape {\n__device__ virtual int area() { return 0; } //!\n};@n = Shape().area();",
    ],
    "recursion": ["__device__ int depth(int n) { //!\nreturn n ? depth(n / 2) + 1 : 0; }@n = depth(n);"],
    "unsupported-name": ["data[t] = clock(); //!", "@cub::WarpMergeSort<int, 2> sort; //!"],
    "unsupported-header": ["#include <cusparse.h> //!\n@"],
}
WARNINGS = [
    "if (from_another_header()) return; //!\ndata[t] = trade(t);",
    "EACH(i, n) {\n__syncthreads(); } //!",
    "for (int i = t; i < n; i += 64)\ndata[i] = trade(i); //!",
]
HARMLESS = [
    BOTH_SUMS + "n = Block(block).Sum(t);\nif (t < 32) data[t] = Warp(warp).Sum(n);",
    BOTH_SUMS + "Warp sum(warp);\nif (t < 32) data[t] = sum.Sum(n) + cub::WarpReduce<int>{warp}.Sum(n);",
    "if (t >= n) return;\n__syncthreads();",
    "if (is_done(data)) return;\ndata[t] = trade(t);",
    "if (position() < n) { data[t] = 1; __syncthreads(); }",
    "if (blockIdx.x >= n) return;\ndata[t] = trade(t);",
    "const int row = blockIdx.y * 2;\nif (data[row] == 0) return;\ndata[t] = trade(t);",
    "if (trade(0) > n) data[t] = trade(1);",
    "data[t] = trade(t);\nBEYOND(t, n);\ndata[t] = 0;",
    "BEYOND(blockIdx.x, n);\n__syncthreads();",
    "REPEAT(i, n) { __syncthreads(); }\nEACH(i, n) data[i] = 0;\n__syncthreads();",
    "if (t >= n) goto skip;\ndata[t] = 1;\nskip: __syncthreads();",
    "while (n--) { if (data[t]) goto next;\n++data[t];\nnext:; }",
    "if (t >= n) return;  // portkit: allow divergent-barrier\ndata[t] = trade(t);",
    "if (t & 1) data[t] = __shfl_sync(0xaaaaaaaa, t, 1);",
    "static const int table[] = {1, 2};\nstatic __shared__ int tile[4];",
    "template <int N> __device__ int depth() { return depth<N / 2>() + 1; }@",
]


def ported(code, folder):
    before, _, body = code.rpartition("@")
    text = (KERNEL % (before, body)).lstrip()
    return port(folder, text), [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("//!")]


@pytest.mark.parametrize(("kind", "code"), [(kind, code) for kind, codes in ERRORS.items() for code in codes])
def test_an_error_names_its_line(kind, code, tmp_path):
    result, [line] = ported(code, tmp_path)
    assert (result.found(), result.exit_status) == ([(kind, line)], 1)


@pytest.mark.parametrize("code", WARNINGS)
def test_a_barrier_that_may_be_missed_gets_a_warning(code, tmp_path):
    result, [line] = ported(code, tmp_path)
    assert (result.found("warning"), result.exit_status) == ([("divergent-barrier", line)], 0)


@pytest.mark.parametrize("code", HARMLESS)
def test_a_look_alike_is_not_reported(code, tmp_path):
    assert ported(code, tmp_path)[0].diagnostics == []
