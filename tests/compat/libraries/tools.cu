// NVTX with no profiler attached, and what NVML says that holds for any GPU.
#include <nvml.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstring>

__global__ void count(int* out) { atomicAdd(out, 1); }

int main() {
  int* sum;
  cudaMallocManaged(&sum, sizeof *sum), *sum = 0;
  nvtxEventAttributes_t event = {0};
  event.version = NVTX_VERSION, event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.colorType = NVTX_COLOR_ARGB, event.color = 0xff00ff00;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII, event.message.ascii = "count";
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("tools");
  const nvtxRangeId_t all = nvtxRangeStartA("all");
  const int outer = nvtxRangePushEx(&event), inner = nvtxDomainRangePushEx(domain, &event);
  nvtxMarkA("launch"), count<<<3, 40>>>(sum), cudaDeviceSynchronize();
  const int left = nvtxDomainRangePop(domain), last = nvtxRangePop();
  nvtxRangeEnd(all), nvtxDomainDestroy(domain);
  printf("%d %d %d %d %d %d %d\n", *sum, outer, inner, left, last, int(all), event.size);

  unsigned gpus = 0, index = 9;
  int seen, major, minor;
  char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE], version[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
  nvmlDevice_t gpu, none;
  nvmlMemory_t memory;
  cudaDeviceProp properties;
  cudaGetDeviceCount(&seen), cudaGetDeviceProperties(&properties, 0);
  printf("%s\n", nvmlErrorString(nvmlInit()));
  nvmlDeviceGetCount(&gpus), nvmlDeviceGetHandleByIndex(0, &gpu), nvmlDeviceGetIndex(gpu, &index);
  printf("%d %u %s\n", gpus >= seen, index, nvmlErrorString(nvmlDeviceGetHandleByIndex(gpus, &none)));
  nvmlDeviceGetName(gpu, name, sizeof name), nvmlDeviceGetMemoryInfo(gpu, &memory), nvmlDeviceGetCudaComputeCapability(gpu, &major, &minor);
  printf("%d %d %d\n", !strcmp(name, properties.name), memory.total >= properties.totalGlobalMem && memory.used + memory.free <= memory.total,
         major == properties.major && minor == properties.minor);
  printf("%s\n", nvmlErrorString(nvmlDeviceGetName(gpu, name, 2)));
  printf("%s\n", nvmlErrorString(nvmlSystemGetDriverVersion(version, sizeof version)));
  return nvmlShutdown();
}
