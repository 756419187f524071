// Written by portkit. Runtime calls that HIP lacks, or whose answer must agree with 32-lane warps.
// It needs no more than C++11, and no HIP compiler.
#pragma once

#include <hip/hip_runtime.h>

#ifdef __cplusplus
#include <vector>
#endif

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

#if HIP_VERSION_MAJOR < 7
#define pk_driverMemsetParams HIP_MEMSET_NODE_PARAMS
#else
#define pk_driverMemsetParams hipMemsetParams
#endif

// HIP's takes no function for the shared memory that a block of some size needs.
typedef size_t (*pk_occupancyB2DSize)(int threads);
static inline hipError_t pk_driverOccupancyMaxPotentialBlockSize(int* grid, int* block, hipFunction_t kernel,
                                                                 pk_occupancyB2DSize shared_for, size_t shared, int limit) {
  int device = 0, units = 0, most = 0;
  hipError_t status = hipModuleOccupancyMaxPotentialBlockSize(grid, block, kernel, shared_for ? 0 : shared, limit);
  if (status || !shared_for || (status = hipGetDevice(&device))) return status;
  status = hipDeviceGetAttribute(&units, hipDeviceAttributeMultiprocessorCount, device);
  int threads = *block, blocks = *grid = *block = 0;
  for (; threads > 0 && !status; threads = (threads - 1) / 32 * 32) {
    status = hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_for(threads));
    if (!status && blocks * threads > most) most = blocks * threads, *grid = blocks * units, *block = threads;
  }
  return status;
}

static inline hipError_t pk_driverMemcpy(hipDeviceptr_t target, hipDeviceptr_t source, size_t count) {
  return hipMemcpy(target, source, count, hipMemcpyDefault);
}
static inline hipError_t pk_driverMemcpyAsync(hipDeviceptr_t target, hipDeviceptr_t source, size_t count,
                                              hipStream_t stream) {
  return hipMemcpyAsync(target, source, count, hipMemcpyDefault, stream);
}

#define pk_hipGraphBatchMemOpNodeSetParams PK_AS_IN_CUDA(hipGraphBatchMemOpNodeSetParams)
#define pk_hipblasGemmEx PK_AS_IN_CUDA(hipblasGemmEx)
#define pk_hipblasGemmBatchedEx PK_AS_IN_CUDA(hipblasGemmBatchedEx)
#define pk_hipblasGemmBatchedEx_64 PK_AS_IN_CUDA(hipblasGemmBatchedEx_64)
#define pk_hipblasGemmStridedBatchedEx PK_AS_IN_CUDA(hipblasGemmStridedBatchedEx)
#define pk_hipblasSgetriBatched PK_AS_IN_CUDA(hipblasSgetriBatched)
#define pk_hipblasDgetriBatched PK_AS_IN_CUDA(hipblasDgetriBatched)
#define pk_hipblasCgetriBatched PK_AS_IN_CUDA(hipblasCgetriBatched)
#define pk_hipblasZgetriBatched PK_AS_IN_CUDA(hipblasZgetriBatched)
#define pk_hipblasSgetrsBatched PK_AS_IN_CUDA(hipblasSgetrsBatched)
#define pk_hipblasDgetrsBatched PK_AS_IN_CUDA(hipblasDgetrsBatched)
#define pk_hipblasCgetrsBatched PK_AS_IN_CUDA(hipblasCgetrsBatched)
#define pk_hipblasZgetrsBatched PK_AS_IN_CUDA(hipblasZgetrsBatched)
#define pk_hipsparseSpVV_bufferSize PK_AS_IN_CUDA(hipsparseSpVV_bufferSize)
// It has one more parameter, and uses the buffer of the analysis all the same.
#define pk_hipsparseSpSM_solve(...) hipsparseSpSM_solve(__VA_ARGS__, NULL)

#ifndef __cplusplus
#define PK_AS_IN_CUDA(function) function
#else

// The function, for the arguments that CUDA's takes: pointers with another `const`, and a data type as a compute type.
#define PK_AS_IN_CUDA(function) (pk_detail::AsInCuda<decltype(function), function>::call)

namespace pk_detail {

template <class T, class = void>
struct Argument {
  using Given = T;
};
template <class T>
struct Argument<T*> {
  using Given = const T*;
};
template <class T>
struct Argument<T**> {
  using Given = const T* const*;
};
template <class T>
struct Argument<T* const*> : Argument<T**> {};
template <class T>
struct Argument<T, decltype(void(T::HIPBLAS_COMPUTE_32F))> {
  struct Given {
    T compute;
    // rocBLAS refuses the fast and the pedantic ways, which follow each plain one. The plain one keeps to both.
    Given(T way) : compute(way) {
      const T plain[] = {T::HIPBLAS_COMPUTE_16F, T::HIPBLAS_COMPUTE_32F, T::HIPBLAS_COMPUTE_64F, T::HIPBLAS_COMPUTE_32I};
      for (T each : plain) compute = each <= way && way <= T::HIPBLAS_COMPUTE_32I_PEDANTIC ? each : compute;
    }
    Given(hipDataType type)
        : compute(type == HIP_R_16F                        ? T::HIPBLAS_COMPUTE_16F
                  : type == HIP_R_32I                      ? T::HIPBLAS_COMPUTE_32I
                  : type == HIP_R_32F || type == HIP_C_32F ? T::HIPBLAS_COMPUTE_32F
                  : type == HIP_R_64F || type == HIP_C_64F ? T::HIPBLAS_COMPUTE_64F
                                                           : T(15)) {}  // None, so the call fails.
    operator T() const { return compute; }
  };
};

template <class Function, Function* function>
struct AsInCuda;
template <class Result, class... Parameters, Result (*function)(Parameters...)>
struct AsInCuda<Result(Parameters...), function> {
  static Result call(typename Argument<Parameters>::Given... arguments) { return function((Parameters)arguments...); }
};

}  // namespace pk_detail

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

template <class T>
hipError_t pk_hostGetDevicePointer(T** mapped, void* memory, unsigned flags) {
  return hipHostGetDevicePointer((void**)mapped, memory, flags);
}
inline hipError_t pk_streamAttachMemAsync(hipStream_t stream, const volatile void* memory, size_t length = 0,
                                          unsigned flags = hipMemAttachSingle) {
  return hipStreamAttachMemAsync(stream, const_cast<void*>(memory), length, flags);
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

// A variable in the device's memory, which CUDA's calls take by itself or by its address.
inline const void* pk_symbol(const void* address) { return address; }
template <class Symbol>
const void* pk_symbol(const Symbol& symbol) { return __builtin_addressof(symbol); }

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
                                          const void* /* edges that let a kernel start early */, size_t count) {
  return hipGraphAddDependencies(graph, from, to, count);
}

inline hipError_t pk_graphExecMemcpyNodeSetParams(hipGraphExec_t exec, hipGraphNode_t node,
                                                  const hipMemcpy3DParms* parameters) {
  return hipGraphExecMemcpyNodeSetParams(exec, node, const_cast<hipMemcpy3DParms*>(parameters));
}

inline hipError_t pk_streamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status,
                                          unsigned long long* id = nullptr) {
  unsigned long long unwanted;
  return hipStreamGetCaptureInfo(stream, status, id ? id : &unwanted);
}
inline hipError_t pk_streamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status, unsigned long long* id,
                                          hipGraph_t* graph, const hipGraphNode_t** nodes = nullptr,
                                          size_t* count = nullptr) {
  return hipStreamGetCaptureInfo_v2(stream, status, id, graph, nodes, count);
}
#if HIP_VERSION >= 60400000
// CUDA 13's. HIP's edges are all of the default kind, which is zero.
inline hipError_t pk_streamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus* status, unsigned long long* id,
                                          hipGraph_t* graph, const hipGraphNode_t** nodes,
                                          const hipGraphEdgeData** edges, size_t* count) {
  thread_local std::vector<hipGraphEdgeData> plain;
  size_t found = 0;
  const hipError_t error = hipStreamGetCaptureInfo_v2(stream, status, id, graph, nodes, &found);
  if (edges) plain.resize(found), *edges = plain.data();
  if (count) *count = found;
  return error;
}
#endif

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

inline hipKernelNodeAttrID pk_nodeAttribute(pk_launchAttributeID id) {
  // HIP numbers those that it has as CUDA does.
  return hipKernelNodeAttrID(id == pk_launchAttributePriority ? 8 : id <= pk_launchAttributeCooperative ? id : 0);
}
inline hipError_t pk_graphKernelNodeSetAttribute(hipGraphNode_t node, pk_launchAttributeID id,
                                                 const pk_launchAttributeValue* value) {
  hipKernelNodeAttrValue theirs = {};
  __builtin_memcpy(&theirs, value, sizeof *value);
  return hipGraphKernelNodeSetAttribute(node, pk_nodeAttribute(id), &theirs);
}
inline hipError_t pk_graphKernelNodeGetAttribute(hipGraphNode_t node, pk_launchAttributeID id,
                                                 pk_launchAttributeValue* value) {
  hipKernelNodeAttrValue theirs = {};
  const hipError_t status = hipGraphKernelNodeGetAttribute(node, pk_nodeAttribute(id), &theirs);
  __builtin_memcpy(value, &theirs, sizeof *value);
  return status;
}

// A kernel never starts before the one ahead of it has ended, so it has nothing to wait for or to announce.
__device__ inline void pk_gridDependencySynchronize() {}
__device__ inline void pk_triggerProgrammaticLaunchCompletion() {}

// AMD GPUs cannot set part of L2 aside.

struct pk_limitPersistingL2CacheSize_t {
  operator hipLimit_t() const { return hipLimit_t(3); }  // One that HIP refuses.
};
constexpr pk_limitPersistingL2CacheSize_t pk_limitPersistingL2CacheSize{};

inline hipError_t(hipDeviceSetLimit)(pk_limitPersistingL2CacheSize_t, size_t) { return hipSuccess; }
inline hipError_t(hipDeviceGetLimit)(size_t* value, pk_limitPersistingL2CacheSize_t) { return *value = 0, hipSuccess; }
inline hipError_t pk_ctxResetPersistingL2Cache() { return hipSuccess; }
inline hipError_t pk_streamSetAttribute(hipStream_t, pk_launchAttributeID, const pk_launchAttributeValue*) {
  return hipSuccess;
}

#endif  // __cplusplus
