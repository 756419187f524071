"""The calls that run a kernel on an AMD GPU, made through hip-python to a stand-in for libamdhip64."""

import os
import subprocess
import sys

import pytest

from portkit.backends.toolchains import hip

pytestmark = pytest.mark.needs("hip")

# Built with AMD's own declarations. Its one kernel runs on the host, and reads its arguments as the GPU would.
RUNTIME = """
#include <hip/hip_runtime_api.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
static int current;
hipError_t hipGetDeviceCount(int* n) { *n = atoi(getenv("GPUS")); return *n ? hipSuccess : hipErrorNoDevice; }
hipError_t hipGetDevice(int* index) { *index = current; return hipSuccess; }
hipError_t hipSetDevice(int index) { current = index; return hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  strcpy(properties->name, "Stand-in");
  strcpy(properties->gcnArchName, "gfx942:sramecc+:xnack-");
  return hipSuccess;
}
hipError_t hipMalloc(void** p, size_t size) { *p = malloc(size); return *p ? hipSuccess : hipErrorOutOfMemory; }
hipError_t hipFree(void* p) { free(p); return hipSuccess; }
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
  memcpy(to, from, size);
  return hipSuccess;
}
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  *module = (hipModule_t)image;
  return memcmp(image, "\\177ELF", 4) ? hipErrorInvalidImage : hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = (hipFunction_t)module;
  return strcmp(name, "affine") ? hipErrorNotFound : hipSuccess;
}
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void** p, void** extra) {
  printf("gpu %d grid %u %u %u block %u %u %u shared %u stream %ld\\n", current, gx, gy, gz, bx, by, bz, shared,
         (long)stream);
  fflush(stdout);
  double* x = *(double**)p[0];
  for (int i = 0; i < *(int*)p[1]; ++i) x[i] = x[i] * *(float*)p[3] + *(long long*)p[2] + *(double*)p[4];
  return extra ? hipErrorInvalidValue : hipSuccess;
}
"""
USER = """
import numpy as np
from hip import hip
from portkit.backends.device import Entry
from portkit.backends.hip.device import open_device
from portkit.support.errors import PortkitError

def attempt(action, *arguments):
    try:
        return action(*arguments)
    except PortkitError as error:
        print(error.code, error.diagnostic.message)

if device := attempt(open_device, 1):
    source = 'extern "C" __attribute__((global)) void affine(double*, int, long long, float, double) {}'
    source = "#include <hip/hip_runtime.h>\\n" + source
    (affine,) = device.load(source, "gfx942", [Entry("affine", tuple("Piqfd"), 128, 512)])
    x = np.arange(3.0)
    address = device.allocate(x.nbytes)
    device.upload(address, x.ctypes.data, x.nbytes)
    affine(0, [address, 3, 0, 0.0, 0.0], 0)
    affine(5, [address, 3, 2**40, 2.0, 0.25], 4096)
    device.download(x.ctypes.data, address, x.nbytes)
    device.free(address)
    print(device.name, device.arch, (x - 2**40).tolist(), "current", hip.hipGetDevice()[1])
    attempt(device.load, source, "gfx90a", [])
    attempt(device.load, source, "gfx942", [Entry("absent", (), 64)])
    attempt(device.allocate, 2**62)
"""


@pytest.fixture(scope="module")
def run_with_gpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("rocm")
    (root / "lib").mkdir()
    (root / "runtime.cpp").write_text(RUNTIME)
    options = ["-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-I{hip.require().include_dirs[0]}"]
    subprocess.run(["g++", *options, "runtime.cpp", "-o", "lib/libamdhip64.so"], cwd=root, check=True)

    def run(count):
        env = os.environ | {"GPUS": str(count), "ROCM_PATH": str(root), "LD_LIBRARY_PATH": str(root / "lib")}
        return subprocess.check_output([sys.executable, "-u", "-c", USER], env=env, text=True).splitlines()

    return run


def test_launch_reaches_the_runtime(run_with_gpus):
    assert run_with_gpus(2) == [
        "gpu 1 grid 5 1 1 block 128 1 1 shared 512 stream 4096",
        "Stand-in gfx942 [0.25, 2.25, 4.25] current 0",
        "unsupported code for gfx90a cannot run on Stand-in, which is gfx942",
        "launch HIP could not find the kernel absent: hipErrorNotFound",
        f"launch HIP could not allocate {2**62} bytes: hipErrorOutOfMemory",
    ]


@pytest.mark.parametrize(("count", "cause"), [(0, "hipErrorNoDevice"), (1, "sees 1")])
def test_missing_gpu_is_a_toolchain_error(run_with_gpus, count, cause):
    (line,) = run_with_gpus(count)
    assert line.startswith("toolchain there is no AMD GPU") and cause in line
