// Written by portkit. The one device that a port has, described in CUDA's terms. SYCL's ONEAPI_DEVICE_SELECTOR picks it.
#pragma once

#include "portkit_sycl_memory.h"

enum pk_computeMode {
  pk_computeModeDefault,
  pk_computeModeExclusive,
  pk_computeModeProhibited,
  pk_computeModeExclusiveProcess
};
enum pk_limit { pk_limitStackSize, pk_limitPrintfFifoSize, pk_limitMallocHeapSize, pk_limitPersistingL2CacheSize = 6 };
enum pk_deviceP2PAttr { pk_devP2PAttrPerformanceRank = 1, pk_devP2PAttrAccessSupported, pk_devP2PAttrNativeAtomicSupported };
enum pk_funcCache { pk_funcCachePreferNone, pk_funcCachePreferShared, pk_funcCachePreferL1, pk_funcCachePreferEqual };
enum pk_sharedMemConfig { pk_sharedMemBankSizeDefault, pk_sharedMemBankSizeFourByte, pk_sharedMemBankSizeEightByte };
enum pk_funcAttribute { pk_funcAttributeMaxDynamicSharedMemorySize = 8, pk_funcAttributePreferredSharedMemoryCarveout };
enum pk_sharedCarveout { pk_sharedmemCarveoutDefault = -1, pk_sharedmemCarveoutMaxL1, pk_sharedmemCarveoutMaxShared = 100 };

constexpr unsigned pk_deviceScheduleAuto = 0, pk_deviceScheduleSpin = 1, pk_deviceScheduleYield = 2;
constexpr unsigned pk_deviceScheduleBlockingSync = 4, pk_deviceBlockingSync = 4, pk_deviceMapHost = 8;

// What SYCL cannot tell is what an A100 has, where code needs a limit, and otherwise 0.
struct pk_deviceProp {
  char name[256];
  size_t totalGlobalMem, sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
  size_t reservedSharedMemPerBlock, totalConstMem, memPitch, textureAlignment, texturePitchAlignment, surfaceAlignment;
  int major, minor, warpSize, multiProcessorCount, clockRate, memoryClockRate, memoryBusWidth, l2CacheSize;
  int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3], maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor;
  int regsPerBlock, regsPerMultiprocessor;
  int maxTexture1D, maxTexture1DLinear, maxTexture2D[2], maxTexture3D[3], maxTexture1DLayered[2], maxTexture2DLayered[3];
  int integrated, canMapHostMemory, unifiedAddressing, managedMemory, concurrentManagedAccess, pageableMemoryAccess;
  int concurrentKernels, deviceOverlap, asyncEngineCount, computeMode, kernelExecTimeoutEnabled, ECCEnabled, tccDriver;
  int cooperativeLaunch, cooperativeMultiDeviceLaunch, streamPrioritiesSupported, memoryPoolsSupported;
  int computePreemptionSupported, hostNativeAtomicSupported, isMultiGpuBoard, persistingL2CacheMaxSize;
  int accessPolicyMaxWindowSize, pciBusID, pciDeviceID, pciDomainID;
};

#define PK_ATTRIBUTES(define)                                                  \
  define(pk_devAttrMaxThreadsPerBlock, maxThreadsPerBlock)                     \
  define(pk_devAttrMaxBlockDimX, maxThreadsDim[0])                             \
  define(pk_devAttrMaxBlockDimY, maxThreadsDim[1])                             \
  define(pk_devAttrMaxBlockDimZ, maxThreadsDim[2])                             \
  define(pk_devAttrMaxGridDimX, maxGridSize[0])                                \
  define(pk_devAttrMaxGridDimY, maxGridSize[1])                                \
  define(pk_devAttrMaxGridDimZ, maxGridSize[2])                                \
  define(pk_devAttrMaxSharedMemoryPerBlock, sharedMemPerBlock)                 \
  define(pk_devAttrMaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)       \
  define(pk_devAttrMaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor) \
  define(pk_devAttrTotalConstantMemory, totalConstMem)                         \
  define(pk_devAttrWarpSize, warpSize)                                         \
  define(pk_devAttrMaxRegistersPerBlock, regsPerBlock)                         \
  define(pk_devAttrMaxRegistersPerMultiprocessor, regsPerMultiprocessor)       \
  define(pk_devAttrClockRate, clockRate)                                       \
  define(pk_devAttrMemoryClockRate, memoryClockRate)                           \
  define(pk_devAttrGlobalMemoryBusWidth, memoryBusWidth)                       \
  define(pk_devAttrL2CacheSize, l2CacheSize)                                   \
  define(pk_devAttrTextureAlignment, textureAlignment)                         \
  define(pk_devAttrGpuOverlap, deviceOverlap)                                  \
  define(pk_devAttrAsyncEngineCount, asyncEngineCount)                         \
  define(pk_devAttrMultiProcessorCount, multiProcessorCount)                   \
  define(pk_devAttrMaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)   \
  define(pk_devAttrMaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor)     \
  define(pk_devAttrKernelExecTimeout, kernelExecTimeoutEnabled)                \
  define(pk_devAttrIntegrated, integrated)                                     \
  define(pk_devAttrCanMapHostMemory, canMapHostMemory)                         \
  define(pk_devAttrComputeMode, computeMode)                                   \
  define(pk_devAttrConcurrentKernels, concurrentKernels)                       \
  define(pk_devAttrEccEnabled, ECCEnabled)                                     \
  define(pk_devAttrUnifiedAddressing, unifiedAddressing)                       \
  define(pk_devAttrComputeCapabilityMajor, major)                              \
  define(pk_devAttrComputeCapabilityMinor, minor)                              \
  define(pk_devAttrStreamPrioritiesSupported, streamPrioritiesSupported)       \
  define(pk_devAttrManagedMemory, managedMemory)                               \
  define(pk_devAttrConcurrentManagedAccess, concurrentManagedAccess)           \
  define(pk_devAttrPageableMemoryAccess, pageableMemoryAccess)                 \
  define(pk_devAttrCooperativeLaunch, cooperativeLaunch)                       \
  define(pk_devAttrHostNativeAtomicSupported, hostNativeAtomicSupported)       \
  define(pk_devAttrMemoryPoolsSupported, memoryPoolsSupported)

#define PK_ENUMERATOR(name, member) name,
enum pk_deviceAttr { PK_ATTRIBUTES(PK_ENUMERATOR) };
#undef PK_ENUMERATOR

namespace pk_detail {

inline pk_error_t check_device(int device) { return device == 0 ? pk_success : fail(pk_errorInvalidDevice); }

inline pk_deviceProp describe(const sycl::device& device) {
  namespace info = sycl::info::device;
  pk_deviceProp is{};
  device.get_info<info::name>().copy(is.name, sizeof is.name - 1);
  is.totalGlobalMem = device.get_info<info::global_mem_size>();
  is.sharedMemPerMultiprocessor = device.get_info<info::local_mem_size>();
  is.sharedMemPerBlockOptin = is.sharedMemPerMultiprocessor - dynamic_alignment;
  is.sharedMemPerBlock = std::min<size_t>(is.sharedMemPerBlockOptin, 48 << 10);
  is.totalConstMem = is.regsPerBlock = is.regsPerMultiprocessor = 64 << 10;
  is.textureAlignment = is.surfaceAlignment = allocation_alignment;
  is.texturePitchAlignment = is.warpSize = is.maxBlocksPerMultiProcessor = 32;
  is.multiProcessorCount = device.get_info<info::max_compute_units>();
  is.clockRate = std::max(1u, device.get_info<info::max_clock_frequency>()) * 1000;
  is.l2CacheSize = device.get_info<info::global_mem_cache_size>();
  is.maxThreadsPerBlock = std::min<size_t>(device.get_info<info::max_work_group_size>(), 1024);
  is.maxThreadsPerMultiProcessor = 2 * is.maxThreadsPerBlock;
  is.maxThreadsDim[0] = is.maxThreadsDim[1] = is.maxThreadsPerBlock, is.maxThreadsDim[2] = 64;
  is.memPitch = is.maxGridSize[0] = INT_MAX, is.maxGridSize[1] = is.maxGridSize[2] = 65535;
  is.maxTexture1D = is.maxTexture2D[0] = 1 << 17, is.maxTexture2D[1] = 1 << 16, is.maxTexture1DLinear = 1 << 28;
  is.maxTexture3D[0] = is.maxTexture3D[1] = is.maxTexture3D[2] = 1 << 14;
  is.maxTexture1DLayered[0] = is.maxTexture2DLayered[0] = is.maxTexture2DLayered[1] = 1 << 15;
  is.maxTexture1DLayered[1] = is.maxTexture2DLayered[2] = 2048;
  is.canMapHostMemory = device.has(sycl::aspect::usm_host_allocations);
  is.managedMemory = device.has(sycl::aspect::usm_shared_allocations);
  is.concurrentManagedAccess = device.has(sycl::aspect::usm_atomic_shared_allocations);
  is.unifiedAddressing = is.concurrentKernels = is.deviceOverlap = is.asyncEngineCount = is.memoryPoolsSupported = 1;
  return is;
}

inline const pk_deviceProp& properties() {
  static const pk_deviceProp described = describe(runtime().device);
  return described;
}

}  // namespace pk_detail

// The compute capability is the one whose code paths the port took.
static inline pk_error_t pk_getDeviceProperties(pk_deviceProp* properties, int device) {
#ifdef PORTKIT_CUDA_ARCH
  constexpr int arch = PORTKIT_CUDA_ARCH;
#else
  constexpr int arch = 800;
#endif
  return pk_detail::attempt([&] {
    *properties = pk_detail::properties();
    properties->major = arch / 100, properties->minor = arch / 10 % 10;
    return pk_detail::check_device(device);
  });
}

static inline pk_error_t pk_deviceGetAttribute(int* value, pk_deviceAttr attribute, int device) {
  pk_deviceProp properties;
  if (const pk_error_t error = pk_getDeviceProperties(&properties, device)) return error;
#define PK_READ(name, member) if (attribute == name) return *value = properties.member, pk_success;
  PK_ATTRIBUTES(PK_READ)
#undef PK_READ
  return pk_detail::fail(pk_errorInvalidValue);
}
#undef PK_ATTRIBUTES

inline pk_error_t pk_getDeviceCount(int* count) {
  if (!count) return pk_detail::fail(pk_errorInvalidValue);
  *count = !sycl::device::get_devices().empty();
  return *count ? pk_success : pk_detail::fail(pk_errorNoDevice);
}
inline pk_error_t pk_getDevice(int* device) {
  return device ? *device = 0, pk_success : pk_detail::fail(pk_errorInvalidValue);
}
inline pk_error_t pk_chooseDevice(int* device, const pk_deviceProp*) { return pk_getDevice(device); }
inline pk_error_t pk_setDevice(int device) { return pk_detail::check_device(device); }
inline pk_error_t pk_deviceCanAccessPeer(int* can, int, int peer) { return *can = 0, pk_detail::check_device(peer); }
inline pk_error_t pk_deviceGetP2PAttribute(int*, pk_deviceP2PAttr, int, int) { return pk_detail::fail(pk_errorInvalidDevice); }
inline pk_error_t pk_deviceEnablePeerAccess(int, unsigned) { return pk_detail::fail(pk_errorInvalidDevice); }
inline pk_error_t pk_deviceDisablePeerAccess(int) { return pk_detail::fail(pk_errorInvalidDevice); }
inline pk_error_t pk_runtimeGetVersion(int* version) { return *version = 12000, pk_success; }
inline pk_error_t pk_driverGetVersion(int* version) { return pk_runtimeGetVersion(version); }

// Memory stays allocated until the program ends.
inline pk_error_t pk_deviceReset() {
  pk_deviceSynchronize();
  return pk_detail::last_error = pk_detail::lasting_error = pk_success;
}
inline pk_error_t pk_threadExit() { return pk_deviceReset(); }

// Settings that only affect speed, or limits that a port does not have.

inline pk_error_t pk_setDeviceFlags(unsigned) { return pk_success; }
inline pk_error_t pk_deviceSetLimit(pk_limit, size_t) { return pk_success; }
inline pk_error_t pk_deviceSetCacheConfig(pk_funcCache) { return pk_success; }
inline pk_error_t pk_deviceSetSharedMemConfig(pk_sharedMemConfig) { return pk_success; }
inline pk_error_t pk_profilerStart() { return pk_success; }
inline pk_error_t pk_profilerStop() { return pk_success; }
template <class Kernel>
pk_error_t pk_funcSetCacheConfig(Kernel, pk_funcCache) {
  return pk_success;
}
template <class Kernel>
pk_error_t pk_funcSetAttribute(Kernel, pk_funcAttribute, int value) {
  // No NVIDIA GPU has more shared memory. A launch fails if it asks for more than this device has.
  return value > 227 << 10 ? pk_detail::fail(pk_errorInvalidValue) : pk_success;
}

struct pk_funcAttributes {
  int maxThreadsPerBlock, maxDynamicSharedSizeBytes, numRegs, ptxVersion, binaryVersion;
  size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
};

template <class Kernel>
pk_error_t pk_funcGetAttributes(pk_funcAttributes* attributes, Kernel) {
  return pk_detail::attempt([&] {
    *attributes = {pk_detail::properties().maxThreadsPerBlock, int(pk_detail::properties().sharedMemPerBlockOptin)};
  });
}

// Occupancy, as far as threads and dynamic shared memory decide it.

template <class Kernel>
pk_error_t pk_occupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads, size_t shared_bytes) {
  return pk_detail::attempt([&] {
    const pk_deviceProp& is = pk_detail::properties();
    if (threads <= 0) return pk_errorInvalidValue;
    *blocks = std::min({is.maxBlocksPerMultiProcessor, is.maxThreadsPerMultiProcessor / ((threads + 31) & -32),
                        int(is.sharedMemPerMultiprocessor / std::max<size_t>(shared_bytes, 1))});
    return pk_success;
  });
}

template <class Kernel>
pk_error_t pk_occupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel kernel, size_t shared_bytes = 0,
                                             int most_threads = 0) {
  return pk_detail::attempt([&] {
    const pk_deviceProp& is = pk_detail::properties();
    *threads = most_threads > 0 ? std::min(most_threads, is.maxThreadsPerBlock) : is.maxThreadsPerBlock;
    const pk_error_t error = pk_occupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *threads, shared_bytes);
    *blocks *= is.multiProcessorCount;
    return error;
  });
}
