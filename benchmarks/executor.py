"""Times the CPU executor for HIP, with every check on: `python benchmarks/executor.py`."""

import os
import resource
import statistics
import time
from collections.abc import Callable

import numpy as np

from portkit.backends.device import Entry
from portkit.backends.hip.executor import open_device

ARCH = "gfx942"
REPEATS = 5
HEADER = "#include <hip/hip_runtime.h>\n"
ADD = """
extern "C" __global__ void run(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}
"""
TILED_MATMUL = """
extern "C" __global__ void run(const float* a, const float* b, float* out, int n) {
    __shared__ float left[16][16], right[16][16];
    int x = threadIdx.x % 16, y = threadIdx.x / 16;
    int row = blockIdx.x / (n / 16) * 16 + y, column = blockIdx.x % (n / 16) * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    out[row * n + column] = sum;
}
"""
MFMA_MATMUL = """
typedef float Sixteen __attribute__((ext_vector_type(16)));
extern "C" __global__ void run(const float* a, const float* b, float* out, int n) {
    int row = blockIdx.x / (n / 32) * 32, column = blockIdx.x % (n / 32) * 32;
    int lane = threadIdx.x % 32, half = threadIdx.x / 32;
    Sixteen sum = {};
    for (int k = half; k < n; k += 2)
        sum = __builtin_amdgcn_mfma_f32_32x32x2f32(a[(row + lane) * n + k], b[k * n + column + lane], sum, 0, 0, 0);
    for (int i = 0; i < 16; i++) out[(row + i / 4 * 8 + half * 4 + i % 4) * n + column + lane] = sum[i];
}
"""


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(action: Callable[[], object]) -> str:
    """The medians of wall time and of CPU time over all cores."""
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), cpu_seconds()
        action()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_seconds() - cpu)
    return f"{statistics.median(walls):.2f} s ({statistics.median(cpus):.2f} s of CPU)"


def measure(name: str, kernel: str, shape: tuple[int, ...], blocks: int, threads: int, reference: np.ufunc) -> None:
    device, entries = open_device(ARCH), [Entry("run", ("P", "P", "P", "i"), threads)]
    a, b, out = np.random.default_rng(0).integers(-8, 8, (3, *shape)).astype(np.float32)
    addresses = [device.allocate(array.nbytes) for array in (a, b, out)]
    for address, array in zip(addresses, (a, b), strict=False):
        device.upload(address, array.ctypes.data, array.nbytes)
    (function,) = device.load(HEADER + kernel, ARCH, entries)
    run = timed(lambda: function(blocks, [*addresses, shape[0]], 0))
    device.download(out.ctypes.data, addresses[2], out.nbytes)
    np.testing.assert_array_equal(out, reference(a, b))
    # The comment makes each source new to the cache.
    build = timed(lambda: device.load(f"{HEADER}{kernel}// {time.time_ns()}", ARCH, entries))
    print(f"{name:<34} run {run:<26} build {build}")
    for address in addresses:
        device.free(address)


def main() -> None:
    print(f"{len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}, median of {REPEATS}")
    measure("vector add, 16M elements", ADD, (1 << 24,), 1 << 16, 256, np.add)
    measure("tiled matmul, 512 x 512 x 512", TILED_MATMUL, (512, 512), 32 * 32, 256, np.matmul)
    measure("f32 MFMA matmul, 512 x 512 x 512", MFMA_MATMUL, (512, 512), 16 * 16, 64, np.matmul)


if __name__ == "__main__":
    main()
