"""A ported CMake project is built with HIP's own CMake packages, and a ported Makefile calls hipcc."""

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
    if toolchain.unpacked and not toolchain.has_libraries:
        pytest.skip("HIP's CMake packages come only with Debian's headers, or with ROCm")
    assert translate(make_files(tmp_path / "in", PROJECT), "-o", tmp_path / "out").stderr.count("warning[") == 0
    options = unpacked_options(toolchain, tmp_path / "rocm") if toolchain.unpacked else []
    configure = ["-S", "out", "-B", "build", f"-DCMAKE_HIP_COMPILER={toolchain.clang}", "-DCMAKE_HIP_PLATFORM=amd"]
    for step in ([*configure, *options], ["--build", "build"]):
        done = subprocess.run([*cmake, *step], cwd=tmp_path, env=toolchain.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-3000:]
    program = (tmp_path / "build/demo").read_bytes()
    assert [kernel in program for kernel in (b"amdhsa--gfx942", b"_Z7doubledPi.kd", b"_Z3sumPi.kd")] == [True] * 3


def ported(tmp_path, name, text, *options):
    result = translate(make_files(tmp_path / "in", {name: text, "a.cu": ""}), "-o", tmp_path / "out", *options)
    return (tmp_path / "out" / name).read_text(), re.findall(r":(\d+):\d+: warning\[build\]: `(.+)` is", result.stderr)


def test_what_variables_hold_is_ported_and_each_line_that_is_left_is_named(tmp_path):
    text, left = ported(
        tmp_path,
        "CMakeLists.txt",
        """project(tiny LANGUAGES CXX CUDA)
        set(SM 80)
        set(MINE --use_fast_math -gencode arch=compute_${SM},code=sm_${SM} -Xcompiler=-fPIC,-Wall)
        if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 11.0)
        endif()
        set_target_properties(tiny PROPERTIES CUDA_ARCHITECTURES ${SM} OUTPUT_NAME small)
        target_link_libraries(tiny CUDA::nppc)
        target_compile_options(tiny PRIVATE -Xcompiler=-ffast-math)
        """,
        *("--arch", "gfx1100"),
    )
    assert [" ".join(line.split()) for line in text.splitlines()][:7] == [
        'set(CMAKE_HIP_ARCHITECTURES gfx1100 CACHE STRING "AMD architectures")',
        "project(tiny LANGUAGES CXX HIP)",
        "set(SM 80)",
        "set(MINE -fgpu-approx-transcendentals -fPIC -Wall)",
        "if(12.0.0 VERSION_LESS 11.0)",
        "endif()",
        "set_target_properties(tiny PROPERTIES HIP_ARCHITECTURES gfx1100 OUTPUT_NAME small)",
    ]
    assert left == [("7", "CUDA::nppc"), ("8", "-Xcompiler")]


def test_a_ported_makefile_calls_hipcc(tmp_path):
    makefile = (
        "CUDA_PATH ?= /usr/local/cuda\n"
        "NVCC := $(CUDA_PATH)/bin/nvcc  # nvcc 11 will do\n"
        "FLAGS = -O2 -gencode arch=compute_$(SM),code=sm_$(SM) \\\n  -lineinfo --compiler-options '-fPIC -Wall'\n"
        "app: a.cu\n\t$(NVCC) $(FLAGS) -I$(CUDA_PATH)/include a.cu -L$(CUDA_PATH)/lib64 -lcublas -lcudart -o $@\n"
        "a.ptx: a.cu\n\t$(NVCC) -ptx a.cu\n"
    )
    assert ported(tmp_path / "kept", "Makefile", makefile, "--exclude-files", "Makefile") == (makefile, [])
    _, left = ported(tmp_path, "Makefile", makefile)
    assert left == [("8", "-ptx")]
    command = ["make", "--dry-run", "--silent", "ROCM_PATH=/rocm"]
    assert " ".join(subprocess.check_output(command, cwd=tmp_path / "out", text=True).split()) == (
        "hipcc -std=c++17 -fno-strict-aliasing --offload-arch=gfx942 -O2 -fPIC -Wall -I/rocm/include"
        " -D__HIP_PLATFORM_AMD__ a.cu -L/rocm/lib -lhipblas -lamdhip64 -o app"
    )


def test_fast_math_that_a_variable_gives_the_host_stays_away_from_kernels(tmp_path):
    ported(tmp_path, "Makefile", 'CFLAGS = -Ofast -fPIC\nall:\n\tnvcc -Xcompiler "$(CFLAGS)" a.cu\n')
    words = subprocess.check_output(["make", "-ns"], cwd=tmp_path / "out", text=True).split()
    assert "-fPIC" in words and "-Ofast" not in words


@pytest.mark.needs("hip")
def test_c_files_that_meet_cuda_only_in_a_header_stay_as_they_were_and_compile(tmp_path):
    untouched = {"mean.c": '#include "gpu.h"\nint mean(int a, int b) { int half = (a + b) / 2; return half; }\n'}
    header = {
        "gpu.h": "#include <curand.h>\n#include <cublas_v2.h>\ntypedef char aligned[__alignof__(double2) - 16];\n"
    }
    assert translate(make_files(tmp_path / "in", untouched | header), "-o", tmp_path / "out").exit_code == 0
    assert (tmp_path / "out/mean.c").read_text() == untouched["mean.c"]
    flags = ["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", *(f"-I{folder}" for folder in hip.require().include_dirs)]
    subprocess.run(["gcc", *flags, tmp_path / "out/mean.c"], check=True)


def test_a_fork_has_its_headers_in_one_folder_and_its_vendored_code_as_it_was(tmp_path):
    untouched = {
        "third_party/text/text.h": "#ifdef __NVCC__\n#pragma nv_diag_suppress 1\n#endif\n",
        "third_party/text/CMakeLists.txt": "cmake_minimum_required(VERSION 3.5)\noption(TEXT_CUDA_TEST OFF)\n",
        "algebra/COPYING": "",
        "algebra/gpu.h": "#if __CUDACC__ || __HIPCC__\n__device__ int f(int x) { return 1 << x; }\n#endif\n",
        "unused.h": "struct Plain {};\n",
    }
    ours = {
        "src/a.cu": '#include "../third_party/text/text.h"\n#include "../algebra/gpu.h"\n'
        '#include "../vendor/lanes/sum.h"\n'
        "__global__ void k(float2* x) { x->x = __dp4a(__ballot_sync(~0u, 1), 1u, 1u) + __CUDA_ARCH__; }\n",
        "vendor/lanes/sum.h": "__device__ int lanes() { return warpSize; }\n",
    }
    assert translate(make_files(tmp_path / "in", untouched | ours), "-o", tmp_path / "out").exit_code == 0
    out = tmp_path / "out"
    assert {name: (out / name).read_text() for name in untouched} == untouched
    assert {path.parent for path in out.rglob("portkit_*.h")} == {out / "portkit_headers"}
    assert [(out / name).read_text().count("portkit_headers/") for name in ours] == [1, 1]
