import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from portkit.backends.device import Entry
from portkit.backends.sycl.device import open_device
from portkit.backends.toolchains import sycl
from portkit.support.errors import CompileError, LaunchError, UnsupportedError

pytestmark = pytest.mark.needs("sycl")

SOURCE = """
#include <sycl/sycl.hpp>

namespace syclext = sycl::ext::oneapi;
namespace syclexp = sycl::ext::oneapi::experimental;

// The compiler warns that the sub-group attribute conflicts with the kernel property, yet only the attribute works.
#pragma clang diagnostic ignored "-Wignored-attributes"

extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((syclexp::nd_range_kernel<1>))
void block_sums [[sycl::reqd_sub_group_size(32)]] (
    const float* x, float* out, int unused, long long n, double scale, syclexp::work_group_memory<char[]> memory) {
  const auto item = syclext::this_work_item::get_nd_item<1>();
  float* partial = reinterpret_cast<float*>(&memory[0]);
  const int thread = item.get_local_id(0);
  const long long i = item.get_global_id(0);
  float sum = i < n ? x[i] : 0.0f;
  for (int step = 16; step > 0; step /= 2) sum += sycl::permute_group_by_xor(item.get_sub_group(), sum, step);
  if (thread % 32 == 0) partial[thread / 32] = sum;
  sycl::group_barrier(item.get_group());
  if (thread == 0) out[item.get_group(0)] = (partial[0] + partial[1]) * scale;
}

extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((syclexp::nd_range_kernel<1>))
void edges [[sycl::reqd_sub_group_size(16)]] (const float* x, float* out, float divisor) {
  const auto item = syclext::this_work_item::get_nd_item<1>();
  const int i = item.get_global_id(0);
  out[6 * i] = x[i] != x[i];
  out[6 * i + 1] = x[i] - x[i];
  out[6 * i + 2] = x[i] / divisor;
  out[6 * i + 3] = syclext::bfloat16(x[i]);
  out[6 * i + 4] = sycl::half(x[i]);
  out[6 * i + 5] = item.get_sub_group().get_local_range()[0];
}

#ifndef PORTKIT_NO_LAUNCHER
void launch_block_sums(sycl::queue& queue, const float* x, float* out, long long n, double scale) {
  // Not handler.set_args, which crashes on local memory: a lambda calls the kernel, and repeats its sub-group size.
  queue.submit([&](sycl::handler& handler) {
    syclexp::work_group_memory<char[]> memory(8, handler);
    handler.parallel_for(sycl::nd_range<1>((n + 63) / 64 * 64, 64), [=](sycl::nd_item<1>)
                         [[sycl::reqd_sub_group_size(32)]] { block_sums(x, out, 0, n, scale, memory); });
  });
}
#endif
"""
ENTRIES = [Entry("block_sums", ("P", "P", "i", "q", "d"), 64, 8), Entry("edges", ("P", "P", "f"), 64)]
MAIN = """
int main() {
  sycl::queue queue;
  float* x = sycl::malloc_shared<float>(102, queue);
  for (int i = 0; i < 100; ++i) x[i] = i;
  launch_block_sums(queue, x, x + 100, 100, 0.5);
  queue.wait();
  std::printf("%g %g", x[100], x[101]);
}
"""


@pytest.fixture(scope="module")
def functions():
    return open_device().load(SOURCE, "", ENTRIES)


def run(function, blocks, x, results, *scalars):
    """The input lies at an offset into its allocation, as a view's would."""
    device, out = open_device(), np.empty(results, np.float32)
    source, target = device.allocate(x.nbytes + 4), device.allocate(out.nbytes)
    device.upload(source + 4, x.ctypes.data, x.nbytes)
    function(blocks, [source + 4, target, *scalars], 0)
    device.download(out.ctypes.data, target, out.nbytes)
    device.free(source)
    device.free(target)
    return out


def test_local_memory_and_shuffles(functions):
    x = np.random.default_rng(0).integers(-99, 99, 1000).astype(np.float32)
    expected = np.add.reduceat(x, range(0, 1000, 64)) * 0.5
    np.testing.assert_array_equal(run(functions[0], 16, x, 16, 7, 1000, 0.5), expected)


def test_floating_point_is_precise(functions):
    x = np.random.default_rng(0).normal(size=1024).astype(np.float32)
    x[:7] = np.nan, np.inf, -np.inf, 1e-40, 1 + 2**-8, 1 + 3 * 2**-8, 7e4
    with np.errstate(all="ignore"):
        columns = [x != x, x - x, x / np.float32(3), x.astype(ml_dtypes.bfloat16), x.astype(np.float16), x.size * [16]]
    expected = np.stack([np.asarray(column, np.float32) for column in columns], axis=1)
    np.testing.assert_array_equal(run(functions[1], 16, x, (1024, 6), 3.0), expected)


def test_empty_tensors_and_grids(functions):
    device, out = open_device(), np.ones(1, np.float32)
    target = device.allocate(4)
    functions[0](0, [0, 0, 0, 0, 1.0], 0)
    functions[0](1, [0, target, 0, 0, 1.0], 0)
    device.upload(device.allocate(0), 0, 0)
    device.download(out.ctypes.data, target, 4)
    assert out[0] == 0


def test_mistakes_are_named(functions):
    device = open_device()
    with pytest.raises(CompileError, match="absent"):
        device.load(SOURCE, "", [Entry("absent", (), 32)])
    with pytest.raises(CompileError, match=r"kernel\.sycl\.cpp:1:.*undeclared"):
        device.load("int x = y;", "", [])
    with pytest.raises(UnsupportedError, match="local memory"):
        device.load(SOURCE, "", [Entry("block_sums", (), 64, 2**30)])
    with pytest.raises(LaunchError, match="not memory of"):
        functions[1](1, [np.zeros(64, np.float32).ctypes.data, 0, 1.0], 0)


@pytest.mark.needs("triton")
def test_opens_beside_torch_and_triton_with_no_variables_set(functions):
    script = (
        "import os, torch, triton\n"
        "from portkit.backends.device import Entry\n"
        "from portkit.backends.sycl.device import open_device\n"
        f"open_device().load({SOURCE!r}, '', {ENTRIES!r})\n"
        "assert torch.ones(4096, 64).sum() == 4096 * 64 and 'OCL_ICD_FILENAMES' not in os.environ\n"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OCL_", "ONEAPI_"))}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)


def test_whole_programs_link_and_run(tmp_path):
    toolchain = sycl.require()
    (tmp_path / "main.cpp").write_text(SOURCE + MAIN)
    command = [*toolchain.command(), "main.cpp", *toolchain.link_flags(), "-o", "main"]
    subprocess.run(command, cwd=tmp_path, env=toolchain.env, check=True)
    printed = subprocess.check_output([tmp_path / "main"], env=toolchain.env, text=True)
    assert printed == f"{sum(range(64)) / 2:g} {sum(range(64, 100)) / 2:g}"


def test_precompiled_headers_give_the_same_module(monkeypatch):
    toolchain, commands, compile_source = sycl.require(), [], sycl.compile_source
    if not toolchain.unpacked:
        pytest.skip("this is not the compiler that setup installs")

    def recording(command, *arguments):
        commands.append(command)
        return compile_source(command, *arguments)

    monkeypatch.setattr(sycl, "compile_source", recording)
    monkeypatch.setattr(sycl, "cached", lambda kind, key, build: build())
    modules = [toolchain.spirv(opening + SOURCE.lstrip()) for opening in ("// a comment\n", "#define OTHER\n")]
    assert ["-Xclang=-include-pch" in command for command in commands[-2:]] == [True, False]
    assert modules[0] == modules[1]
