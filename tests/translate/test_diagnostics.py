"""What cannot be ported is reported on its line, and its harmless look-alikes are not."""

import pytest
from support.porting import port

# The line to be reported ends in `//!`.
REPORTED = {
    "spin-loop": [
        "while (atomicCAS(lock, 0, 1) != 0) {} //!",
        "while (atomicExch(&lock[t / 8], 1)); //!",
        "int old;\ndo { old = atomicCAS(lock, 0, 1); } //!\nwhile (old);",
        "bool done = false;\nwhile (!done) { //!\nif (atomicCAS(lock, 0, 1) == 0) { ++*data; done = true; } }",
        "for (;;) { //!\nif (!atomicCAS(lock, 0, 1)) break; }",
        "volatile int* flag = lock;\nwhile (*flag == 0) {} //!",
        "volatile int* flag = lock;\nwhile (flag[t - 1] != 1) __nanosleep(10); //!",
        "while (*(volatile int*)lock < t); //!",
        "while (((volatile int*)lock)[0] < t); //!",
        "while (atomicAdd(lock, 0) != t) {} //!",
        "#define LOCK(m) while (atomicCAS(m, 0, 1))\nLOCK(lock); //!",
        "cuda::atomic_ref<int> a(*lock);\nwhile (a.load(cuda::memory_order_acquire) == 0) {} //!",
        "cuda::atomic_ref<int> a(*lock); int e = 0;\nwhile (!a.compare_exchange_weak(e, 1)) e = 0; //!",
        'int v;\ndo { //!\nasm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(v) : "l"(lock)); } while (!v);',
    ],
    "divergent-barrier": [
        "if (t < n) {\n__syncthreads(); //!\n}\n__syncthreads();",
        "int warp = t / 32;\nif (warp == 0) { data[0] = 1; } else\n__syncthreads(); //!",
        "if (data[t] > 0)\nwait(); //!\nwait();",
        "auto block = cg::this_thread_block();\nif (block.thread_rank() % 2)\nblock.sync(); //!\nblock.sync();",
        "switch (t & 1) { case 0:\n__syncthreads(); //!\n}",
    ],
    "paired-collective": [
        "if (t & 1) n = __shfl_xor_sync(~0u, n, 1);\nelse n = __shfl_xor_sync(0xffffffff, -n, 1); //!",
        "const unsigned all = 0xffffffffu;\nif (t % 32 < 16) { n = __shfl_sync(all, 1, 16); } else {\n"
        "n = __shfl_sync(all, 2, 0); } //!",
        "if (t & 1) { data[t] = 1; __syncwarp(); } else {\n__syncwarp(); n = data[t + 1]; } //!",
        "if (t & 1) { data[t] = __ballot_sync(~0u, 1); return; }\ndata[t] = __ballot_sync(~0u, 0); //!",
        "if (t & 1) n = __any_sync(~0u, 1);\nif (!(t & 1)) n = __any_sync(~0u, 0); //!",
        "n = t & 1 ? __shfl_xor_sync(~0u, n, 1)\n: __shfl_xor_sync(~0u, -n, 1); //!",
        "if (t & 1) n = swap(n);\nelse n = swap(-n); //!",
    ],
    "device-launch": [
        "k<<<1, 1>>>(lock, data, n); //!",
        "#define AGAIN() k<<<1, 1>>>(0, 0, 0)\nAGAIN(); //!",
        "cudaMemsetAsync(data, 0, n); //!",
    ],
    "named-barrier": ['asm volatile("bar.sync 1, 64;"); //!', "__barrier_sync(1); //!"],
    "cluster": ["auto cluster = cg::this_cluster(); //!"],
    "tma": ["CUtensorMap map; //!"],
    "unsupported-name": [
        "cuda::latch<cuda::thread_scope_block> gate(1); //!",
        "cudaGraphSetConditional(0, 1); //!",
        "n = _CUDA_VSTD::abs(n); //!",
    ],
    "mixed-warp": ["n = __shfl_sync(~0u, n, 0);\n#ifdef __HIP_PLATFORM_AMD__\nn = __popcll(__ballot(n)); //!\n#endif"],
}
HARMLESS = [
    "int* own; cudaMalloc(&own, 4); cudaFree(own);",
    "int old = *data, seen;\ndo { seen = old; old = atomicCAS(data, seen, seen * 2); } while (seen != old);",
    "int old = *data;\nwhile (atomicCAS(data, old, old + 2) != old) old = *data;",
    "int slot = t;\nwhile (true) { if (atomicCAS(&data[slot], -1, t) == -1) break; slot = (slot + 1) % n; }",
    "int job;\nwhile ((job = atomicAdd(lock, 1)) < n) data[job] = 1;",
    "volatile int* v = data;\nfor (int s = 16; s > 0; s /= 2) v[t] += v[t + s];",
    "volatile int* count = lock;\nfor (int i = 0; i < *count; ++i) data[i] = 0;",
    "for (int s = n; s; s /= 2) { if (t < s) data[t] += data[t + s]; __syncthreads(); }",
    "if (t >= n) return;\n__syncthreads();",
    "if (blockIdx.x == 0) __syncthreads();",
    "__shared__ bool last;\nif (t == 0) last = data[t] == n;\n__syncthreads();\nif (last) __syncthreads();",
    "if (__syncthreads_or(t == n)) __syncthreads();",
    "for (int i = t; i < n; i += 64) data[i] = 0;\nfor (int i = 0; i < n; ++i) __syncthreads();",
    "if (t / 32 == 0) n = __shfl_sync(~0u, n, 0); else n = __shfl_sync(~0u, n, 1);",
    "if (t < 32) n = __shfl_sync(~0u, n, 0); else n = __shfl_sync(~0u, n, 1);",
    "if (t % 32 < 16) n = __shfl_sync(0xffff, n, 0); else n = __shfl_sync(0xffff0000, n, 16);",
    "auto warp = cg::tiled_partition<32>(cg::this_thread_block());\nif (t < 32) warp.sync();",
    "#ifndef __CUDA_ARCH__\nk<<<1, 1>>>(lock, data, n);\n#endif",
    "int cudaLaunchDevice = 1; data[0] = cudaLaunchDevice;",
    '#ifndef __HIP_PLATFORM_AMD__\nasm volatile("bar.sync 1, 64;");\n#endif',
    "while (atomicCAS(lock, 0, 1)) {}  // portkit: allow spin-loop",
    "// portkit: ignore\nCUtensorMap map;",
    "/* portkit: off */\nCUtensorMap a;\nCUtensorMap b;\n/* portkit: on */",
]


def kernel(body):
    return (
        "#include <cooperative_groups.h>\n#include <cuda/atomic>\nnamespace cg = cooperative_groups;\n"
        "__device__ void wait() { __syncthreads(); }\n"
        "__device__ int swap(int v) { return __shfl_xor_sync(~0u, v, 1); }\n"
        f"__global__ void k(int* lock, int* data, int n) {{\nint t = threadIdx.x;\n{body}\n}}\n"
    )


def marked_lines(code):
    return [number for number, line in enumerate(code.splitlines(), 1) if line.endswith("//!")]


@pytest.mark.parametrize(("code", "body"), [(code, body) for code, bodies in REPORTED.items() for body in bodies])
def test_hazard_is_an_error_on_its_line(tmp_path, code, body):
    ported = port(tmp_path, kernel(body))
    assert (ported.found(), ported.exit_status) == ([(code, line) for line in marked_lines(kernel(body))], 1)


@pytest.mark.parametrize("body", HARMLESS)
def test_look_alike_passes(tmp_path, body):
    assert port(tmp_path, kernel(body)).diagnostics == []


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (
            "shared-memory",
            "const int N = 128;\n#define M (N + 1)\nvoid f() { int n = N * M * sizeof(float); k<<<1, 1, n>>>(); } //!",
        ),
        (
            "shared-memory",
            "void f() { cudaFuncSetAttribute(k<1, 2>, cudaFuncAttributeMaxDynamicSharedMemorySize, 96 << 10); } //!",
        ),
        ("shared-memory", "__global__ void k() { __shared__ float a[128][100];\n__shared__ double b[2048]; } //!"),
        ("signature", "void check(cudaError_t e) {}\nvoid check(CUresult r) {} //!"),
        ("cluster", "__global__ void __cluster_dims__(2, 1, 1) k() {} //!"),
        ("unsupported-header", "#include <cutensor.h> //!"),
        ("texture-reference", "texture<float, 2> image; //!"),
        ("signature", "void f(cudaGraph_t g) { cudaGraphAddNode(0, g, 0, 0, 0, 0); } //!"),
    ],
)
def test_host_side_limit_is_an_error_on_its_line(tmp_path, code, text):
    assert port(tmp_path, text).found() == [(code, line) for line in marked_lines(text)]


def test_the_stated_architecture_decides_what_is_an_error(tmp_path):
    code = kernel('#if __CUDA_ARCH__ >= 900\nasm volatile("wgmma.fence.sync.aligned;"); //!\n#endif')
    ampere, hopper = port(tmp_path, code), port(tmp_path, code, "--cuda-arch", "9.0")
    assert (ampere.exit_status, [line for _, line in ampere.found("note")]) == (0, marked_lines(code))
    assert (hopper.exit_status, [line for _, line in hopper.found()]) == (1, marked_lines(code))


def test_defines_and_headers_decide_what_is_an_error(tmp_path):
    code, header = (
        '#include "config.h"\n#ifdef FAST\nCUtensorMap map;\n#endif\n',
        "#if LEVEL > 2\n#define FAST\n#endif\n",
    )
    assert port(tmp_path, code, "-DLEVEL=2", config_h=header).found() == []
    assert port(tmp_path, code, "-DLEVEL=3", config_h=header).found() == [("tma", 3)]


def test_a_switch_of_any_name_that_picks_hip_marks_the_authors_amd_code(tmp_path):
    header = "#ifdef RED\n#include <hip/hip_runtime.h>\n#define WAVE 64\n#else\n#include <cuda_runtime.h>\n#endif\n"
    code = '#include "gpu.h"\n__device__ int f() { return warpSize; }\n'
    assert port(tmp_path, code, gpu_h=header).found() == []
    assert port(tmp_path, code, "-DRED", gpu_h=header).found() == [("mixed-warp", 3)]


def test_pytorchs_warp_size_is_32_or_reported(tmp_path):
    code = """
        #include <ATen/cuda/CUDAContext.h>
        int a = at::cuda::warp_size(), b = at::cuda::getCurrentDeviceProperties()->warpSize;
        int c = properties->warpSize;
        __device__ int f(int v) { return WARP_SHFL_XOR(v, 1); }
    """
    ported = port(tmp_path, code)
    assert "int a = 32, b = 32;" in ported.text
    assert ported.found() == [("mixed-warp", 3), ("mixed-warp", 4)]
