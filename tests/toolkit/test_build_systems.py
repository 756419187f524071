"""A small project of each build system, built with no edit."""

import re
import subprocess
from pathlib import Path

import pytest

# What the Make project prints on an NVIDIA GPU follows from its source.
PARTICLES = "z 5\nsizes 48 48 48\nwarp 32, sum 1520\ncudaSuccess\n"


def files_under(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "target", [pytest.param(target, marks=pytest.mark.needs(target)) for target in ("hip", "sycl")]
)
def test_make_with_c_and_cpp_hosts_and_linked_device_code(under_exec, target):
    options, sources = f"--to {target} --cpu", files_under("make/src") | files_under("make/include")
    assert under_exec("make -C make -s -j2 test", options).stdout == PARTICLES
    assert files_under("make/src") | files_under("make/include") == sources
    built = files_under("make")
    under_exec("make -C make", options)
    assert files_under("make") == built
    Path("make/include/particle.h").touch()
    assert re.findall(r"src/(\w+)", under_exec("make -C make -n", options).stdout) == ["main", "query", "kernels"]


@pytest.mark.needs("hip")
def test_cmakes_cuda_language_builds_for_two_gpus_even_outside_exec(under_exec):
    under_exec("cmake -S cmake -B build", "--to hip --arch gfx942,gfx1100")
    subprocess.run(["cmake", "--build", "build"], check=True, capture_output=True)
    library = Path("build/libsquares.so").read_bytes()
    assert all(mark in library for mark in (b"amdhsa--gfx942", b"amdhsa--gfx1100", b"_Z6squarePi.kd"))
    assert "NEEDED libamdhip64.so" in " ".join(under_exec("objdump -p build/libsquares.so").stdout.split())

    assert "was built for a GPU" in under_exec("build/check", status=134).stderr
    mixed = under_exec("touch cmake/squares.cu; cmake --build build", status=2)
    assert "configured under `portkit exec --to=hip --arch=gfx1100,gfx942`" in mixed.stderr


@pytest.mark.needs("hip")
def test_find_cuda(under_exec):
    done = under_exec("cmake -S find_cuda -B build; cmake --build build; ctest --test-dir build")
    assert "100% tests passed" in done.stdout


@pytest.mark.needs("hip")
def test_setuptools(under_exec):
    under_exec("cd setuptools; python setup.py build_ext --inplace")
    # It needs no variable of the toolkit's to run.
    script = "import triple; print(triple.triple(14))"
    assert subprocess.check_output(["python", "-c", script], cwd="setuptools", text=True) == "42\n"


@pytest.mark.needs("hip", "torch")
def test_a_pytorch_extension_builds_without_torchs_hipify(under_exec):
    before = set(Path("torch").iterdir())
    under_exec("cd torch; python setup.py build_ext", "--to hip --arch gfx942")
    assert set(Path("torch").iterdir()) - before == {Path("torch/build")}
    (library,) = Path("torch/build").rglob("fill*.so")
    assert b"amdhsa--gfx942" in library.read_bytes()
    undefined = subprocess.check_output(["nm", "--undefined-only", "--demangle", library], text=True)
    assert "c10::cuda::getCurrentCUDAStream" in undefined and "fill(" not in undefined


@pytest.mark.needs("hip", "torch")
def test_load_inline(under_exec):
    Path("inline.py").write_text("""
import ctypes
from torch.utils.cpp_extension import load_inline
source = '''
__managed__ int lanes;
__global__ void count() { lanes = __popc(__ballot_sync(~0u, 1)); }
extern "C" int warp_lanes() { count<<<1, 64>>>(); cudaDeviceSynchronize(); return lanes; }
'''
path = load_inline("lanes", [], source, is_python_module=False, no_implicit_headers=True, build_directory=".")
print(ctypes.CDLL(path).warp_lanes())
""")
    assert under_exec("python inline.py").stdout == "32\n"


@pytest.mark.needs("hip")
def test_a_makefiles_own_paths_to_nvidias_toolkit_are_redirected(under_exec):
    Path("paths.mk").write_text("KIT = /usr/local/cuda-12.4/\nSOURCES = src/cuda /usr/local/cuda-samples/common\n")
    Path("Makefile").write_text(
        "OWN := $(firstword $(MAKEFILE_LIST))\ninclude paths.mk\nEARLY := $(KIT)bin/nvcc -DX=$$$$y\n"
        "LATE = /usr/bin/nvcc -I/usr/include $(LATER)\nLATER = -O2\n"
        "all:\n\t@printf '%s\\n' '$(KIT)' '$(EARLY)' '$(LATE)' '$(SOURCES)' $(OWN)\n"
    )
    home, _, shown = under_exec("echo $CUDA_HOME; make").stdout.partition("\n")
    assert shown.replace(home, "HOME").splitlines() == [
        *("HOME/", "HOME/bin/nvcc -DX=$$y", "HOME/bin/nvcc -I/usr/include -O2"),
        *("src/cuda /usr/local/cuda-samples/common", "Makefile"),
    ]


@pytest.mark.needs("hip")
def test_a_cmake_projects_own_paths_to_nvidias_toolkit_are_redirected(under_exec):
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        set(CMAKE_CUDA_COMPILER /usr/local/cuda/bin/nvcc)
        project(paths NONE)
        set(CUDA_TOOLKIT_ROOT_DIR /opt/cuda CACHE PATH "")
        message("${CMAKE_CUDA_COMPILER} ${CUDA_TOOLKIT_ROOT_DIR} $CACHE{CUDA_TOOLKIT_ROOT_DIR}")
        """)
    done = under_exec("echo $CUDA_HOME; cmake -B build")
    assert done.stderr.replace(done.stdout.partition("\n")[0], "HOME").split() == ["HOME/bin/nvcc", "HOME", "HOME"]
