"""`render --cmake` gives a library that a C++ project links to through add_subdirectory."""

import shutil
import sys

import pytest
from support.wheels import run, write_project

from portkit.backends.toolchains import cuda, sycl

SPEC = """
import portkit as pk

@pk.kernel("n -> n")
def scaled(x: pk.Tensor, out: pk.Tensor, *, by: float) -> None:
    pk.require(x.shape[0] < 100)
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * by
"""
LISTS = """
cmake_minimum_required(VERSION 3.21)
project(app LANGUAGES CXX)
add_subdirectory(kernels)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE portkit::scaled_TARGET)
"""
MAINS = {
    "sycl": """
#include <cstdio>
#include "scaled_sycl.h"
int main() {
  sycl::queue queue;
  float* x = sycl::malloc_shared<float>(8, queue);
  for (int n = 0; n < 3; ++n) x[n] = n + 1;
  const int status = launch_scaled(x, x + 4, 3, 2.5, queue);
  queue.wait();
  std::printf("%d %g %g %g", status, x[4], x[5], x[6]);
}
""",
    # A refused size needs no GPU.
    "cuda": """
#include <cstdio>
#include "scaled_cuda.h"
int main() { std::printf("%s", cudaGetErrorName(launch_scaled(nullptr, nullptr, 100, 2.5, nullptr))); }
""",
}


def render(folder, *options, status=0):
    (folder / "spec.py").write_text(SPEC)
    return run(sys.executable, "-m", "portkit", "render", "spec.py", *options, cwd=folder, status=status)


def build_and_run(target, folder, option, env):
    write_project(folder, {"CMakeLists.txt": LISTS.replace("TARGET", target), "main.cpp": MAINS[target]})
    render(folder, "--to", target, "--cmake", "-o", "kernels")
    cmake = shutil.which("cmake") or shutil.which("cmake", path=f"{sys.prefix}/bin")
    run(cmake, "-S", folder, "-B", folder / "build", option, env=env)
    run(cmake, "--build", folder / "build", env=env)
    return run(folder / "build" / "app", env=env).stdout


@pytest.mark.needs("sycl")
def test_a_sycl_library_computes(tmp_path):
    toolchain = sycl.require()
    env = toolchain.env | {"LDFLAGS": " ".join(toolchain.link_flags())}
    assert build_and_run("sycl", tmp_path, f"-DCMAKE_CXX_COMPILER={toolchain.icpx}", env) == "0 2.5 5 7.5"


@pytest.mark.needs("cuda")
def test_a_cuda_library_links_into_plain_cpp(tmp_path):
    toolchain = cuda.require()
    env = {"CUDAFLAGS": " ".join(flag for flag in toolchain.command("sm_90a") if flag.startswith("-L"))}
    assert build_and_run("cuda", tmp_path, f"-DCMAKE_CUDA_COMPILER={toolchain.nvcc}", env) == "cudaErrorInvalidValue"


@pytest.mark.slow
def test_the_authors_own_lists_are_kept_even_if_they_mention_portkit(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(LISTS)
    assert "portkit did not write it" in render(tmp_path, "--to", "hip", "--cmake", status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["CMakeLists.txt", "spec.py"]
    assert render(tmp_path, "--to", "hip", "--header").stdout.split() == ["scaled.hip", "scaled_hip.h"]
    assert "are for C++" in render(tmp_path, "--to", "triton", "--header", status=2).stderr
