// NVRTC with its options, a header and name expressions, and the driver's virtual memory.
#include <cuda.h>
#include <nvrtc.h>

#include <cstdio>
#include <vector>

const char* source = R"(
#include "folder/twice.h"
namespace sums {
__device__ int offset;
template <class T> __global__ void scale(T* x) { x[threadIdx.x] = twice(threadIdx.x) * FACTOR + offset; }
}
)";

int main() {
  CUdevice device;
  CUcontext context;
  cuInit(0), cuDeviceGet(&device, 0), cuDevicePrimaryCtxRetain(&context, device), cuCtxSetCurrent(context);

  nvrtcProgram program;
  size_t size;
  const char *header = "__device__ int twice(int x) { return 2 * x; }", *name = "folder/twice.h", *kernel, *variable;
  const char* options[] = {"--gpu-architecture=compute_80", "--fmad=false", "--std=c++14", "--define-macro=FACTOR=3"};
  nvrtcCreateProgram(&program, source, "scale.cu", 1, &header, &name);
  nvrtcAddNameExpression(program, "sums::scale<int>"), nvrtcAddNameExpression(program, "&sums::offset");
  printf("%d\n", nvrtcCompileProgram(program, 4, options));
  nvrtcGetLoweredName(program, "sums::scale<int>", &kernel), nvrtcGetLoweredName(program, "&sums::offset", &variable);
  printf("%s %s\n", kernel, variable);
  nvrtcGetPTXSize(program, &size);
  std::vector<char> code(size);
  nvrtcGetPTX(program, code.data());

  // One piece of memory, at two addresses.
  CUmemAllocationProp kind = {};
  CUmemGenericAllocationHandle piece;
  CUdeviceptr first, offset;
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED, kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  const CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  cuMemGetAllocationGranularity(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  cuMemAddressReserve(&first, 2 * size, 0, 0, 0), cuMemCreate(&piece, size, &kind, 0);
  const CUdeviceptr second = (CUdeviceptr)((size_t)first + size);
  cuMemMap(first, size, 0, piece, 0), cuMemMap(second, size, 0, piece, 0), cuMemRelease(piece);
  cuMemSetAccess(first, 2 * size, &access, 1);

  CUmodule module;
  CUfunction function;
  int values[4] = {100};
  size_t bytes;
  void* arguments[] = {&first};
  cuModuleLoadData(&module, code.data()), cuModuleGetFunction(&function, module, kernel);
  cuModuleGetGlobal(&offset, &bytes, module, variable), cuMemcpyHtoD(offset, values, bytes);
  int grid, block;
  cuOccupancyMaxPotentialBlockSize(&grid, &block, function, [](int threads) { return size_t(threads > 64) << 20; }, 0, 96);
  printf("%d %d\n", grid > 0, block);
  cuLaunchKernel(function, 1, 1, 1, 4, 1, 1, 0, 0, arguments, nullptr);
  cuMemcpyDtoH(values, second, sizeof values);
  printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
  return cuMemUnmap(first, size) || cuMemUnmap(second, size) || cuMemAddressFree(first, 2 * size);
}
