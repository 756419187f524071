// Written by portkit. NVML's everyday queries, from the files that Linux's amdgpu driver keeps for each GPU.
// Without those files the GPUs are HIP's, and have no sensors. It needs no more than C99 or C++11.
#pragma once

#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "portkit_runtime.h"

// The folder that holds sys/ and dev/.
#ifndef PORTKIT_NVML_ROOT
#define PORTKIT_NVML_ROOT ""
#endif

#define NVML_DEVICE_NAME_BUFFER_SIZE 64
#define NVML_DEVICE_NAME_V2_BUFFER_SIZE 96
#define NVML_DEVICE_UUID_BUFFER_SIZE 80
#define NVML_DEVICE_UUID_V2_BUFFER_SIZE 96
#define NVML_DEVICE_SERIAL_BUFFER_SIZE 30
#define NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE 32
#define NVML_DEVICE_PCI_BUS_ID_BUFFER_V2_SIZE 16
#define NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE 80
#define NVML_DEVICE_PCI_BUS_ID_FMT "%08X:%02X:%02X.0"

typedef enum nvmlReturn_enum {
  NVML_SUCCESS,
  NVML_ERROR_UNINITIALIZED,
  NVML_ERROR_INVALID_ARGUMENT,
  NVML_ERROR_NOT_SUPPORTED,
  NVML_ERROR_NO_PERMISSION,
  NVML_ERROR_ALREADY_INITIALIZED,
  NVML_ERROR_NOT_FOUND,
  NVML_ERROR_INSUFFICIENT_SIZE,
  NVML_ERROR_INSUFFICIENT_POWER,
  NVML_ERROR_DRIVER_NOT_LOADED,
  NVML_ERROR_TIMEOUT,
  NVML_ERROR_IRQ_ISSUE,
  NVML_ERROR_LIBRARY_NOT_FOUND,
  NVML_ERROR_FUNCTION_NOT_FOUND,
  NVML_ERROR_CORRUPTED_INFOROM,
  NVML_ERROR_GPU_IS_LOST,
  NVML_ERROR_UNKNOWN = 999
} nvmlReturn_t;

typedef enum { NVML_TEMPERATURE_GPU } nvmlTemperatureSensors_t;
typedef enum { NVML_CLOCK_GRAPHICS, NVML_CLOCK_SM, NVML_CLOCK_MEM, NVML_CLOCK_VIDEO } nvmlClockType_t;

// A GPU's index, plus one.
typedef struct nvmlDevice_st* nvmlDevice_t;

typedef struct nvmlMemory_st {
  unsigned long long total, free, used;
} nvmlMemory_t;

typedef struct nvmlUtilization_st {
  unsigned gpu, memory;
} nvmlUtilization_t;

typedef struct nvmlPciInfo_st {
  char busIdLegacy[NVML_DEVICE_PCI_BUS_ID_BUFFER_V2_SIZE];
  unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
  char busId[NVML_DEVICE_PCI_BUS_ID_BUFFER_SIZE];
} nvmlPciInfo_t;

typedef struct {
  // Empty if only HIP knows it.
  char folder[512];
  unsigned index, domain, bus, device;
} pk_nvml_gpu;

#define PK_NVML static inline nvmlReturn_t
#define PK_NVML_TRY(call)                      \
  do {                                         \
    const nvmlReturn_t status = call;          \
    if (status != NVML_SUCCESS) return status; \
  } while (0)

// Counts the GPUs, and describes the one at `index`. As in NVML, they are all that this process may open, by address.
static inline unsigned pk_nvml_list(unsigned index, pk_nvml_gpu* gpu) {
  glob_t nodes;
  unsigned count = 0;
  int visible = 0;
  hipDeviceProp_t properties;
  memset(gpu, 0, sizeof *gpu), gpu->index = index;
  if (glob(PORTKIT_NVML_ROOT "/sys/bus/pci/drivers/amdgpu/*:*/drm/renderD*", 0, NULL, &nodes) == 0) {
    for (size_t i = 0; i < nodes.gl_pathc; ++i) {
      const char *path = nodes.gl_pathv[i], *name = strrchr(path, '/');
      char node[512];
      snprintf(node, sizeof node, "%s/dev/dri%s", PORTKIT_NVML_ROOT, name);
      if (access(node, R_OK) != 0 || count++ != index) continue;
      snprintf(gpu->folder, sizeof gpu->folder, "%.*s", (int)(name - path - strlen("/drm")), path);
      sscanf(strrchr(gpu->folder, '/'), "/%x:%x:%x", &gpu->domain, &gpu->bus, &gpu->device);
    }
  }
  globfree(&nodes);
  if (count || hipGetDeviceCount(&visible) != hipSuccess) return count;
  if (index < (unsigned)visible && hipGetDeviceProperties(&properties, (int)index) == hipSuccess) {
    gpu->domain = properties.pciDomainID, gpu->bus = properties.pciBusID, gpu->device = properties.pciDeviceID;
  }
  return (unsigned)visible;
}

PK_NVML pk_nvml_find(nvmlDevice_t device, const void* result, pk_nvml_gpu* gpu) {
  const unsigned index = (unsigned)((uintptr_t)device - 1);
  return result && index < pk_nvml_list(index, gpu) ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

// The first of its files that fits the pattern and can be read.
PK_NVML pk_nvml_read(nvmlDevice_t device, const void* result, const char* pattern, char text[512]) {
  pk_nvml_gpu gpu;
  glob_t files;
  char path[640];
  size_t size = 0;
  PK_NVML_TRY(pk_nvml_find(device, result, &gpu));
  if (!gpu.folder[0]) return NVML_ERROR_NOT_SUPPORTED;
  snprintf(path, sizeof path, "%s/%s", gpu.folder, pattern);
  if (glob(path, 0, NULL, &files) == 0) {
    for (size_t i = 0; i < files.gl_pathc && !size; ++i) {
      FILE* file = fopen(files.gl_pathv[i], "r");
      if (file) size = fread(text, 1, 511, file), fclose(file);
    }
  }
  globfree(&files);
  while (size && text[size - 1] == '\n') --size;
  text[size] = 0;
  return size ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

PK_NVML pk_nvml_number(nvmlDevice_t device, const char* pattern, double unit, unsigned* value) {
  char text[512];
  PK_NVML_TRY(pk_nvml_read(device, value, pattern, text));
  return *value = (unsigned)((double)strtoull(text, NULL, 0) / unit + 0.5), NVML_SUCCESS;
}

PK_NVML pk_nvml_copy(const char* text, char* result, unsigned size) {
  if (!result) return NVML_ERROR_INVALID_ARGUMENT;
  return strlen(text) < size ? (strcpy(result, text), NVML_SUCCESS) : NVML_ERROR_INSUFFICIENT_SIZE;
}

// What HIP says of it, unless HIP_VISIBLE_DEVICES hides it.
PK_NVML pk_nvml_properties(nvmlDevice_t device, const void* result, hipDeviceProp_t* properties) {
  pk_nvml_gpu gpu;
  int count = 0;
  PK_NVML_TRY(pk_nvml_find(device, result, &gpu));
  if (hipGetDeviceCount(&count) != hipSuccess) return NVML_ERROR_NOT_SUPPORTED;
  for (int i = 0; i < count && pk_getDeviceProperties(properties, i) == hipSuccess; ++i) {
    const int is_there = (unsigned)properties->pciDomainID == gpu.domain && (unsigned)properties->pciBusID == gpu.bus &&
                         (unsigned)properties->pciDeviceID == gpu.device;
    if (gpu.folder[0] ? is_there : (unsigned)i == gpu.index) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_SUPPORTED;
}

static inline const char* nvmlErrorString(nvmlReturn_t status) {
  switch (status) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    default: return "Unknown Error";
  }
}

PK_NVML nvmlDeviceGetCount(unsigned* count) {
  pk_nvml_gpu none;
  return count ? (*count = pk_nvml_list(~0u, &none), NVML_SUCCESS) : NVML_ERROR_INVALID_ARGUMENT;
}
PK_NVML nvmlInit(void) {
  pk_nvml_gpu none;
  return pk_nvml_list(~0u, &none) ? NVML_SUCCESS : NVML_ERROR_DRIVER_NOT_LOADED;
}
PK_NVML nvmlShutdown(void) { return NVML_SUCCESS; }

// amdgpu has a version of its own only where it is not the kernel's.
PK_NVML nvmlSystemGetDriverVersion(char* version, unsigned size) {
  struct utsname system;
  FILE* file = fopen(PORTKIT_NVML_ROOT "/sys/module/amdgpu/version", "r");
  const int is_known = (file && fscanf(file, "%64s", system.release) == 1) || uname(&system) == 0;
  if (file) fclose(file);
  return is_known ? pk_nvml_copy(system.release, version, size) : NVML_ERROR_UNKNOWN;
}

PK_NVML nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  pk_nvml_gpu gpu;
  PK_NVML_TRY(pk_nvml_find((nvmlDevice_t)((uintptr_t)index + 1), device, &gpu));
  return *device = (nvmlDevice_t)((uintptr_t)index + 1), NVML_SUCCESS;
}
PK_NVML nvmlDeviceGetHandleByPciBusId(const char* address, nvmlDevice_t* device) {
  pk_nvml_gpu gpu;
  unsigned domain, bus, slot;
  if (!address || !device) return NVML_ERROR_INVALID_ARGUMENT;
  if (sscanf(address, "%x:%x:%x", &domain, &bus, &slot) != 3) {
    if (domain = 0, sscanf(address, "%x:%x", &bus, &slot) != 2) return NVML_ERROR_INVALID_ARGUMENT;
  }
  for (unsigned i = 0; i < pk_nvml_list(i, &gpu); ++i) {
    if (gpu.domain == domain && gpu.bus == bus && gpu.device == slot) return nvmlDeviceGetHandleByIndex(i, device);
  }
  return NVML_ERROR_NOT_FOUND;
}
PK_NVML nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  pk_nvml_gpu gpu;
  PK_NVML_TRY(pk_nvml_find(device, index, &gpu));
  return *index = gpu.index, NVML_SUCCESS;
}

PK_NVML nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned size) {
  char text[512];
  hipDeviceProp_t properties;
  if (pk_nvml_read(device, name, "product_name", text) == NVML_SUCCESS) return pk_nvml_copy(text, name, size);
  PK_NVML_TRY(pk_nvml_properties(device, name, &properties));
  return pk_nvml_copy(properties.name, name, size);
}
// As ROCR_VISIBLE_DEVICES takes it.
PK_NVML nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  char text[4 + 512] = "GPU-";
  PK_NVML_TRY(pk_nvml_read(device, uuid, "unique_id", text + 4));
  return pk_nvml_copy(text, uuid, size);
}
PK_NVML nvmlDeviceGetSerial(nvmlDevice_t device, char* serial, unsigned size) {
  char text[512];
  PK_NVML_TRY(pk_nvml_read(device, serial, "serial_number", text));
  return pk_nvml_copy(text, serial, size);
}
PK_NVML nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  hipDeviceProp_t properties;
  PK_NVML_TRY(pk_nvml_properties(device, major ? minor : NULL, &properties));
  return *major = properties.major, *minor = properties.minor, NVML_SUCCESS;
}

PK_NVML nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  static const char* const files[] = {"vendor", "device", "subsystem_vendor", "subsystem_device"};
  unsigned ids[4] = {0};
  pk_nvml_gpu gpu;
  PK_NVML_TRY(pk_nvml_find(device, pci, &gpu));
  for (int i = 0; i < 4; ++i) pk_nvml_number(device, files[i], 1, &ids[i]);
  pci->domain = gpu.domain, pci->bus = gpu.bus, pci->device = gpu.device;
  pci->pciDeviceId = ids[1] << 16 | ids[0], pci->pciSubSystemId = ids[3] << 16 | ids[2];
  snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, gpu.domain, gpu.bus, gpu.device);
  snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "%04X:%02X:%02X.0", gpu.domain, gpu.bus, gpu.device);
  return NVML_SUCCESS;
}

PK_NVML nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  pk_nvml_gpu gpu;
  PK_NVML_TRY(pk_nvml_find(device, memory, &gpu));
  if (gpu.folder[0]) {
    char total[512], used[512];
    PK_NVML_TRY(pk_nvml_read(device, memory, "mem_info_vram_total", total));
    PK_NVML_TRY(pk_nvml_read(device, memory, "mem_info_vram_used", used));
    memory->total = strtoull(total, NULL, 10), memory->used = strtoull(used, NULL, 10);
  } else {
    size_t unused, total;
    int current;
    if (hipGetDevice(&current) != hipSuccess) return NVML_ERROR_UNKNOWN;
    const int is_known = hipSetDevice((int)gpu.index) == hipSuccess && hipMemGetInfo(&unused, &total) == hipSuccess;
    if (hipSetDevice(current) != hipSuccess || !is_known) return NVML_ERROR_UNKNOWN;
    memory->total = total, memory->used = total - unused;
  }
  return memory->free = memory->total - memory->used, NVML_SUCCESS;
}

PK_NVML nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* percent) {
  if (!percent) return NVML_ERROR_INVALID_ARGUMENT;
  PK_NVML_TRY(pk_nvml_number(device, "gpu_busy_percent", 1, &percent->gpu));
  return pk_nvml_number(device, "mem_busy_percent", 1, &percent->memory);
}
// At the die's edge, or else at its hottest spot.
PK_NVML nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned* celsius) {
  return pk_nvml_number(device, "hwmon/*/temp[12]_input", 1e3, sensor == NVML_TEMPERATURE_GPU ? celsius : NULL);
}
// power1_average, or else power1_input.
PK_NVML nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned* milliwatts) {
  return pk_nvml_number(device, "hwmon/*/power1_[ai][vn]*[et]", 1e3, milliwatts);
}
PK_NVML nvmlDeviceGetPowerManagementLimit(nvmlDevice_t device, unsigned* milliwatts) {
  return pk_nvml_number(device, "hwmon/*/power1_cap", 1e3, milliwatts);
}
PK_NVML nvmlDeviceGetFanSpeed(nvmlDevice_t device, unsigned* percent) {
  return pk_nvml_number(device, "hwmon/*/pwm1", 2.55, percent);
}
PK_NVML nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned* megahertz) {
  if (clock == NVML_CLOCK_VIDEO) return NVML_ERROR_NOT_SUPPORTED;
  const char* file = clock == NVML_CLOCK_MEM ? "hwmon/*/freq2_input" : "hwmon/*/freq1_input";
  return pk_nvml_number(device, file, 1e6, megahertz);
}
// The driver lists its levels, as in "1: 2100Mhz *".
PK_NVML nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned* megahertz) {
  char levels[512];
  if (clock == NVML_CLOCK_VIDEO) return NVML_ERROR_NOT_SUPPORTED;
  PK_NVML_TRY(pk_nvml_read(device, megahertz, clock == NVML_CLOCK_MEM ? "pp_dpm_mclk" : "pp_dpm_sclk", levels));
  *megahertz = 0;
  for (const char* colon = strchr(levels, ':'); colon; colon = strchr(colon + 1, ':')) {
    const unsigned level = (unsigned)strtoul(colon + 1, NULL, 10);
    if (level > *megahertz) *megahertz = level;
  }
  return NVML_SUCCESS;
}

#define nvmlInit_v2 nvmlInit
#define nvmlDeviceGetCount_v2 nvmlDeviceGetCount
#define nvmlDeviceGetHandleByIndex_v2 nvmlDeviceGetHandleByIndex
#define nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetHandleByPciBusId
#define nvmlDeviceGetPciInfo_v3 nvmlDeviceGetPciInfo
#define nvmlDeviceGetEnforcedPowerLimit nvmlDeviceGetPowerManagementLimit

#undef PK_NVML_TRY
#undef PK_NVML
