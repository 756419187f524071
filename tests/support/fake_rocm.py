"""A fake HIP runtime and a fake ROCm build of torch, laid out as the real ones are installed."""

import os

from portkit.backends.cache import cached
from portkit.backends.toolchains import hip
from portkit.backends.toolchains.compiling import compile_source

# Built with AMD's own declarations. Its one kernel runs on the host, and reads its arguments as the GPU would.
# GPUS lists the machine's architectures. As in the real one, a stream is known only to the copy that made it.
_RUNTIME = r"""
#include <hip/hip_runtime_api.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>
static int current;
static char own_stream;
static hipError_t last;
static hipError_t fail(hipError_t error) { return last = error; }
static const char* arch_of(int index) {
  static char list[256];
  if (const char* visible = getenv("HIP_VISIBLE_DEVICES")) index = index ? -1 : atoi(visible);
  const char* arch = strtok(strcpy(list, getenv("GPUS")), " ");
  for (; arch && index > 0; --index) arch = strtok(nullptr, " ");
  return index ? nullptr : arch;
}
hipError_t hipGetLastError() { hipError_t error = last; last = hipSuccess; return error; }
const char* hipGetErrorName(hipError_t error) {
#define NAME(name) if (error == name) return #name;
  NAME(hipErrorNoDevice) NAME(hipErrorNotFound) NAME(hipErrorOutOfMemory) NAME(hipErrorInvalidHandle)
  return "hipErrorUnknown";
}
hipError_t hipGetDeviceCount(int* count) {
  for (*count = 0; arch_of(*count);) ++*count;
  return *count ? hipSuccess : fail(hipErrorNoDevice);
}
hipError_t hipGetDevice(int* index) { *index = current; return hipSuccess; }
hipError_t hipSetDevice(int index) { current = index; return hipSuccess; }
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int index) {
  memset(properties, 1, sizeof *properties);
  strcpy(properties->name, "Fake GPU");
  properties->multiProcessorCount = 38, properties->sharedMemPerBlock = 65536;
  sprintf(properties->gcnArchName, "%s:sramecc+:xnack-", arch_of(index));
  return hipSuccess;
}
hipError_t hipStreamCreate(hipStream_t* stream) { *stream = (hipStream_t)&own_stream; return hipSuccess; }
hipError_t hipMalloc(void** p, size_t size) { return (*p = malloc(size)) ? hipSuccess : fail(hipErrorOutOfMemory); }
hipError_t hipFree(void* p) { free(p); return hipSuccess; }
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
  memcpy(to, from, size);
  puts(kind == hipMemcpyHostToDevice ? "upload" : kind == hipMemcpyDeviceToHost ? "download" : "other");
  return fflush(stdout), hipSuccess;
}
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  *module = (hipModule_t)image;
  return memcmp(image, "\177ELF", 4) ? fail(hipErrorInvalidImage) : hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  *function = (hipFunction_t)module;
  return strcmp(name, "affine") ? fail(hipErrorNotFound) : hipSuccess;
}
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                 unsigned bz, unsigned shared, hipStream_t stream, void** p, void** extra) {
  if (stream && stream != (hipStream_t)&own_stream) return fail(hipErrorInvalidHandle);
  printf("gpu %d grid %u %u %u block %u %u %u shared %u stream %d\n", current, gx, gy, gz, bx, by, bz, shared,
         stream != nullptr);
  fflush(stdout);
  double* x = *(double**)p[0];
  for (int i = 0; i < *(int*)p[1]; ++i) x[i] = x[i] * *(float*)p[3] + *(long long*)p[2] + *(double*)p[4];
  return extra ? fail(hipErrorInvalidValue) : hipSuccess;
}
extern "C" {
void** __hipRegisterFatBinary(void*) { static void* handle; return &handle; }
void __hipUnregisterFatBinary(void**) {}
void __hipRegisterVar() {}
}
"""
_TORCH = """
import ctypes, pathlib, types
runtime = ctypes.CDLL(str(pathlib.Path(__file__).parents[1] / {library!r}), ctypes.RTLD_GLOBAL)
version = types.SimpleNamespace(hip="7.1")
cuda = types.SimpleNamespace(is_available=lambda: not runtime.hipGetDeviceCount(ctypes.byref(ctypes.c_int())))
def new_stream():
    runtime.hipStreamCreate(ctypes.byref(stream := ctypes.c_void_p()))
    return stream.value
"""
# Where torch's runtime is: in PyTorch's own wheel, and beside AMD's.
BUNDLED, FROM_PIP = "torch/lib/libamdhip64.so", "_rocm_sdk_core/lib/libamdhip64.so.7"


def put_runtime(path):
    toolchain = hip.require()
    command = ["g++", "-shared", "-fPIC", "-D__HIP_PLATFORM_AMD__", f"-I{toolchain.include_dirs[0]}"]
    command += [f"-Wl,-soname,{path.name}", "-Wl,-Bsymbolic"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        cached(
            "fakes",
            [toolchain.identity, *command, _RUNTIME],
            lambda: compile_source(command, _RUNTIME, "runtime.cpp", os.environ, "the fake runtime"),
        )
    )
    return path


def put_torch(site, library=BUNDLED):
    put_runtime(site / library)
    (site / "torch").mkdir(exist_ok=True)
    (site / "torch/__init__.py").write_text(_TORCH.format(library=library))


def put_rocm_from_pip(site):
    """rocm-sdk-core's layout around the test's own compiler. It has no llc, and only versioned names of libraries."""
    root, real = site / "_rocm_sdk_core", hip.require()
    put_runtime(site / FROM_PIP)
    (root / "__init__.py").touch()
    (root / "lib/llvm/amdgcn").mkdir(parents=True)
    (root / "lib/llvm/bin").mkdir()
    (root / "lib/llvm/bin/clang++").symlink_to(real.clang)
    (root / "lib/llvm/amdgcn/bitcode").symlink_to(real.device_libraries)
    (root / "include").symlink_to(real.include_dirs[0])
    return root
