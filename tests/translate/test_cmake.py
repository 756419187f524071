"""A ported CMake project is configured and built, with HIP's own CMake packages."""

import re
import shutil
import subprocess
import sys

import pytest
from support.porting import make_files, translate

from portkit.backends.hip.executor.build import builder_for
from portkit.backends.toolchains import hip

PROJECT = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.18)
        project(demo LANGUAGES CUDA)
        set(CMAKE_CUDA_ARCHITECTURES 80 90)
        set(CMAKE_CUDA_STANDARD 14)
        set(CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS} --expt-relaxed-constexpr -lineinfo")
        find_package(CUDAToolkit 11.0 REQUIRED)
        add_subdirectory(lib)
        add_executable(demo main.cu twice.cu)
        set_target_properties(demo PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_compile_options(demo PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math -Xptxas=-v>)
        target_link_libraries(demo PRIVATE sums CUDA::cudart)
        """,
    "lib/CMakeLists.txt": "add_library(sums STATIC sums.cu)\n",
    "lib/sums.cu": """
        __global__ void sum(int* x) { *x = __shfl_xor_sync(~0u, *x, 1); }
        void launch_sum(int* x) { sum<<<1, 32>>>(x); }
        """,
    "twice.cu": "__device__ int twice(int x) { return 2 * x; }\n",
    "main.cu": """
        __device__ int twice(int);
        void launch_sum(int*);
        __global__ void doubled(int* x) { *x = twice(*x); }
        int main() { int* x; cudaMalloc(&x, 4); doubled<<<1, 1>>>(x); launch_sum(x); }
        """,
}


def unpacked_options(toolchain, root):
    """Debian's unpacked compiler lacks libamdhip64 and compiler-rt, for which the executor's and GCC's stand in."""
    builder, libraries = builder_for(toolchain), root / "lib/x86_64-linux-gnu"
    shutil.copytree(toolchain.root / "lib/x86_64-linux-gnu/cmake", libraries / "cmake")
    for script in libraries.glob("cmake/hip*/*.cmake"):
        script.write_text(script.read_text().replace("--rtlib=compiler-rt", "--rtlib=libgcc"))
    for package in ("amd_comgr", "hsa-runtime64"):  # Only the real runtime needs them.
        make_files(libraries / "cmake", {f"{package}/{package}-config.cmake": ""})
    (root / "include").symlink_to(toolchain.include_dirs[0])
    (root / "bin").mkdir()
    [name] = set(
        re.findall(r"libamdhip64\.so\.\d+\.[\w.-]+", next(libraries.glob("cmake/hip/hip-targets-*")).read_text())
    )
    builder.run([toolchain.clang, "-shared", builder.api, "-o", libraries / name], "the runtime")
    (libraries / "libamdhip64.so").symlink_to(name)
    flags = [flag for flag in toolchain.command("gfx942")[3:] if not flag.startswith("--offload-arch")]
    return [
        f"-DCMAKE_PREFIX_PATH={root}",
        f"-DCMAKE_HIP_COMPILER_ROCM_ROOT={root}",
        f"-DCMAKE_HIP_FLAGS={' '.join(flags)} -L{libraries} -Wl,--allow-shlib-undefined -w",
    ]


@pytest.mark.needs("hip")
def test_a_ported_project_builds(tmp_path):
    toolchain, cmake = hip.require(), [sys.executable, "-m", "cmake"]
    assert translate(make_files(tmp_path / "in", PROJECT), "-o", tmp_path / "out").stderr.count("warning[") == 0
    options = unpacked_options(toolchain, tmp_path / "rocm") if toolchain.unpacked else []
    configure = ["-S", "out", "-B", "build", f"-DCMAKE_HIP_COMPILER={toolchain.clang}", "-DCMAKE_HIP_PLATFORM=amd"]
    for step in ([*configure, *options], ["--build", "build"]):
        done = subprocess.run([*cmake, *step], cwd=tmp_path, env=toolchain.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-3000:]
    program = (tmp_path / "build/demo").read_bytes()
    assert [kernel in program for kernel in (b"amdhsa--gfx942", b"_Z7doubledPi.kd", b"_Z3sumPi.kd")] == [True] * 3
