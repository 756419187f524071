// Written by portkit. Runtime calls that HIP lacks, or whose answer must agree with 32-lane warps.
// It needs no more than C++11, and no HIP compiler.
#pragma once

#include <hip/hip_runtime.h>

// The device reports the warp that ported kernels have, and the compute capability whose code paths they took.

static inline hipError_t pk_getDeviceProperties(hipDeviceProp_t* properties, int device) {
  const hipError_t status = hipGetDeviceProperties(properties, device);
  if (status != hipSuccess) return status;
  properties->warpSize = 32;
#ifdef PORTKIT_CUDA_ARCH
  properties->major = PORTKIT_CUDA_ARCH / 100;
  properties->minor = PORTKIT_CUDA_ARCH / 10 % 10;
#endif
  return status;
}

static inline hipError_t pk_deviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  const hipError_t status = hipDeviceGetAttribute(value, attribute, device);
  if (status != hipSuccess) return status;
  if (attribute == hipDeviceAttributeWarpSize) *value = 32;
#ifdef PORTKIT_CUDA_ARCH
  if (attribute == hipDeviceAttributeComputeCapabilityMajor) *value = PORTKIT_CUDA_ARCH / 100;
  if (attribute == hipDeviceAttributeComputeCapabilityMinor) *value = PORTKIT_CUDA_ARCH / 10 % 10;
#endif
  return status;
}

// Only a hint about what the kernels will do with the resource.
enum pk_graphicsMapFlags { pk_graphicsMapFlagsNone, pk_graphicsMapFlagsReadOnly, pk_graphicsMapFlagsWriteDiscard };
static inline hipError_t pk_graphicsResourceSetMapFlags(hipGraphicsResource_t resource, unsigned flags) {
  return resource && flags <= pk_graphicsMapFlagsWriteDiscard ? hipSuccess : hipErrorInvalidValue;
}

#ifdef __cplusplus

// A program that never asks for the last error does not keep one.
#ifndef PK_NOTED
#define PK_NOTED(status) (status)
#endif

// Memory, with CUDA's default arguments, and with a device's number or, as in CUDA 13, its location.

template <class T>
hipError_t pk_mallocManaged(T** memory, size_t size, unsigned flags = hipMemAttachGlobal) {
  // HIP refuses an empty allocation.
  if (size == 0 && memory) return *memory = nullptr, hipSuccess;
  return PK_NOTED(hipMallocManaged((void**)memory, size, flags));
}

// HIP 6 refuses a null pointer, and no HIP gives back a pointer to plain memory.
inline hipError_t pk_pointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  const hipError_t status = hipPointerGetAttributes(attributes, address ? address : &attributes);
  if (status == hipSuccess && attributes->type == hipMemoryTypeUnregistered) {
    attributes->hostPointer = const_cast<void*>(address);
  }
  return status;
}

// HIP 6 registers memory a second time.
inline hipError_t pk_hostRegister(void* memory, size_t size, unsigned flags) {
  hipPointerAttribute_t attributes;
  const bool is_known =
      pk_pointerGetAttributes(&attributes, memory) == hipSuccess && attributes.type == hipMemoryTypeHost;
  return is_known ? PK_NOTED(hipErrorHostMemoryAlreadyRegistered) : hipHostRegister(memory, size, flags);
}

template <class Symbol>
hipError_t pk_memcpyToSymbolAsync(const Symbol& symbol, const void* source, size_t count, size_t offset = 0,
                                  hipMemcpyKind kind = hipMemcpyHostToDevice, hipStream_t stream = nullptr) {
  return hipMemcpyToSymbolAsync(symbol, source, count, offset, kind, stream);
}
template <class Symbol>
hipError_t pk_memcpyFromSymbolAsync(void* target, const Symbol& symbol, size_t count, size_t offset = 0,
                                    hipMemcpyKind kind = hipMemcpyDeviceToHost, hipStream_t stream = nullptr) {
  return hipMemcpyFromSymbolAsync(target, symbol, count, offset, kind, stream);
}

inline int pk_deviceAt(hipMemLocation location) {
  return location.type == hipMemLocationTypeDevice ? location.id : hipCpuDeviceId;
}

inline hipError_t pk_memPrefetchAsync(const void* memory, size_t count, int device, hipStream_t stream = nullptr) {
  return hipMemPrefetchAsync(memory, count, device, stream);
}
inline hipError_t pk_memPrefetchAsync(const void* memory, size_t count, hipMemLocation location, unsigned,
                                      hipStream_t stream = nullptr) {
  return hipMemPrefetchAsync(memory, count, pk_deviceAt(location), stream);
}
inline hipError_t pk_memAdvise(const void* memory, size_t count, hipMemoryAdvise advice, int device) {
  return hipMemAdvise(memory, count, advice, device);
}
inline hipError_t pk_memAdvise(const void* memory, size_t count, hipMemoryAdvise advice, hipMemLocation location) {
  return hipMemAdvise(memory, count, advice, pk_deviceAt(location));
}

// Graphs, with the signatures of CUDA 11, 12 and 13.

inline hipError_t pk_graphAddDependencies(hipGraph_t graph, const hipGraphNode_t* from, const hipGraphNode_t* to,
                                          size_t count) {
  return hipGraphAddDependencies(graph, from, to, count);
}
inline hipError_t pk_graphAddDependencies(hipGraph_t graph, const hipGraphNode_t* from, const hipGraphNode_t* to,
                                          decltype(nullptr), size_t count) {
  return hipGraphAddDependencies(graph, from, to, count);
}

struct pk_graphExecUpdateResultInfo {
  hipGraphExecUpdateResult result;
  hipGraphNode_t errorNode, errorFromNode;
};

inline hipError_t pk_graphInstantiate(hipGraphExec_t* exec, hipGraph_t graph, unsigned long long flags = 0) {
  return hipGraphInstantiateWithFlags(exec, graph, flags);
}
inline hipError_t pk_graphInstantiate(hipGraphExec_t* exec, hipGraph_t graph, hipGraphNode_t* failed, char* log,
                                      size_t size) {
  return hipGraphInstantiate(exec, graph, failed, log, size);
}
inline hipError_t pk_graphExecUpdate(hipGraphExec_t exec, hipGraph_t graph, hipGraphNode_t* failed,
                                     hipGraphExecUpdateResult* result) {
  return hipGraphExecUpdate(exec, graph, failed, result);
}
inline hipError_t pk_graphExecUpdate(hipGraphExec_t exec, hipGraph_t graph, pk_graphExecUpdateResultInfo* info) {
  info->errorFromNode = nullptr;
  return hipGraphExecUpdate(exec, graph, &info->errorNode, &info->result);
}

template <class Kernel>
hipError_t pk_launchCooperativeKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes = 0,
                                      hipStream_t stream = nullptr) {
  return hipLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), grid, block, arguments, shared_bytes,
                                    stream);
}

// Launch and stream attributes. All but `cooperative` only affect speed, and are ignored.

enum pk_launchAttributeID {
  pk_launchAttributeIgnore,
  pk_launchAttributeAccessPolicyWindow,
  pk_launchAttributeCooperative,
  pk_launchAttributeProgrammaticStreamSerialization,
  pk_launchAttributePriority,
};

union pk_launchAttributeValue {
  hipAccessPolicyWindow accessPolicyWindow;
  int cooperative, programmaticStreamSerializationAllowed, priority;
};

struct pk_launchAttribute {
  pk_launchAttributeID id;
  pk_launchAttributeValue val;
};

struct pk_launchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  hipStream_t stream;
  pk_launchAttribute* attrs;
  unsigned numAttrs;
};

inline hipError_t pk_launchKernelExC(const pk_launchConfig_t* config, const void* kernel, void** arguments) {
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    if (config->attrs[i].id == pk_launchAttributeCooperative && config->attrs[i].val.cooperative) {
      return hipLaunchCooperativeKernel(kernel, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes,
                                        config->stream);
    }
  }
  return hipLaunchKernel(kernel, config->gridDim, config->blockDim, arguments, config->dynamicSmemBytes,
                         config->stream);
}

template <class... Parameters, class... Arguments>
hipError_t pk_launchKernelEx(const pk_launchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... arguments) {
  return [&](Parameters... converted) {
    void* addresses[] = {(void*)&converted..., nullptr};
    return pk_launchKernelExC(config, reinterpret_cast<const void*>(kernel), addresses);
  }(static_cast<Arguments&&>(arguments)...);
}

// A kernel never starts before the one ahead of it has ended, so it has nothing to wait for or to announce.
__device__ inline void pk_gridDependencySynchronize() {}
__device__ inline void pk_triggerProgrammaticLaunchCompletion() {}

// AMD GPUs cannot set part of L2 aside.

struct pk_limitPersistingL2CacheSize_t {};
constexpr pk_limitPersistingL2CacheSize_t pk_limitPersistingL2CacheSize{};

inline hipError_t(hipDeviceSetLimit)(pk_limitPersistingL2CacheSize_t, size_t) { return hipSuccess; }
inline hipError_t(hipDeviceGetLimit)(size_t* value, pk_limitPersistingL2CacheSize_t) { return *value = 0, hipSuccess; }
inline hipError_t pk_ctxResetPersistingL2Cache() { return hipSuccess; }
inline hipError_t pk_streamSetAttribute(hipStream_t, pk_launchAttributeID, const pk_launchAttributeValue*) {
  return hipSuccess;
}

#endif  // __cplusplus
