// NVML's everyday queries. Each line starts with the status.
#include <nvml.h>

#include <cstdio>

#define NUMBER(call, ...) value = 0, status = call(gpu, ##__VA_ARGS__, &value), printf(#call " %d %u\n", status, value)
#define TEXT(call) *text = 0, status = call(gpu, text, sizeof text), printf(#call " %d %s\n", status, text)

int main() {
  unsigned count, value;
  char text[NVML_DEVICE_NAME_BUFFER_SIZE];
  nvmlDevice_t gpu, same;
  nvmlMemory_t memory;
  nvmlPciInfo_t pci;
  nvmlUtilization_t busy = {};
  nvmlReturn_t status;
  if (nvmlInit_v2() || nvmlDeviceGetCount(&count) || nvmlDeviceGetHandleByIndex(count - 1, &gpu)) return 1;
  printf("count %u %s\n", count, nvmlErrorString(nvmlDeviceGetHandleByIndex(count, &same)));
  if (nvmlDeviceGetPciInfo(gpu, &pci) || nvmlDeviceGetHandleByPciBusId(pci.busId, &same) || same != gpu) return 2;
  if (nvmlDeviceGetMemoryInfo(gpu, &memory)) return 3;
  if (nvmlDeviceGetName(gpu, text, 2) != NVML_ERROR_INSUFFICIENT_SIZE) return 4;
  printf("pci %s %x\nmemory %llu %llu %llu\n", pci.busId, pci.pciDeviceId, memory.total, memory.used, memory.free);
  status = nvmlDeviceGetUtilizationRates(gpu, &busy), printf("busy %d %u %u\n", status, busy.gpu, busy.memory);
  TEXT(nvmlDeviceGetName), TEXT(nvmlDeviceGetUUID);
  NUMBER(nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU), NUMBER(nvmlDeviceGetFanSpeed);
  NUMBER(nvmlDeviceGetPowerUsage), NUMBER(nvmlDeviceGetEnforcedPowerLimit);
  NUMBER(nvmlDeviceGetClockInfo, NVML_CLOCK_MEM), NUMBER(nvmlDeviceGetMaxClockInfo, NVML_CLOCK_SM);
  return nvmlShutdown();
}
