// Written by portkit. What the other compatibility headers ask of HIP and of an AMD GPU.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <type_traits>

#define PK_DEVICE __device__ inline __attribute__((always_inline))
#define PK_HOST_DEVICE __host__ __device__ inline __attribute__((always_inline))
#define PK_DEVICE_CALL __device__ inline
#define PK_OUT_OF_LINE __device__ __attribute__((noinline))

#ifdef __HIP_DEVICE_COMPILE__
#define PK_IN_DEVICE_CODE
#endif

#ifdef __HIP__

#define PK_KERNELS
#define PK_DECLARE_SHARED(name, ...) __shared__ std::remove_cv_t<__VA_ARGS__> name

#define PK_SCOPED(operation) __hip_atomic_##operation
#define PK_BLOCK_SCOPE __HIP_MEMORY_SCOPE_WORKGROUP
#define PK_DEVICE_SCOPE __HIP_MEMORY_SCOPE_AGENT
#define PK_SYSTEM_SCOPE __HIP_MEMORY_SCOPE_SYSTEM

// The builtin takes only literal arguments.
#define PK_FENCE(order, scope)                                                          \
  ((scope) == PK_BLOCK_SCOPE ? __builtin_amdgcn_fence(order, "workgroup") \
   : (scope) == PK_DEVICE_SCOPE   ? __builtin_amdgcn_fence(order, "agent")     \
                                           : __builtin_amdgcn_fence(order, ""))

PK_DEVICE uint3 pk_threadIdx() { return make_uint3(threadIdx.x, threadIdx.y, threadIdx.z); }
PK_DEVICE uint3 pk_blockIdx() { return make_uint3(blockIdx.x, blockIdx.y, blockIdx.z); }
PK_DEVICE dim3 pk_blockDim() { return {blockDim.x, blockDim.y, blockDim.z}; }
PK_DEVICE dim3 pk_gridDim() { return {gridDim.x, gridDim.y, gridDim.z}; }

PK_DEVICE void pk_syncthreads() { __syncthreads(); }
PK_DEVICE int pk_syncthreads_and(int predicate) { return __syncthreads_and(predicate); }
PK_DEVICE int pk_syncthreads_or(int predicate) { return __syncthreads_or(predicate); }
PK_DEVICE int pk_syncthreads_count(int predicate) { return __syncthreads_count(predicate); }
PK_DEVICE void pk_threadfence_block() { __threadfence_block(); }
PK_DEVICE void pk_threadfence() { __threadfence(); }
PK_DEVICE void pk_threadfence_system() { __threadfence_system(); }

PK_DEVICE double pk_rsqrt(double x) { return ::rsqrt(x); }
PK_DEVICE float pk_rsqrtf(float x) { return ::rsqrtf(x); }
PK_DEVICE float pk_sinf(float x) { return __sinf(x); }
PK_DEVICE float pk_cosf(float x) { return __cosf(x); }

PK_DEVICE unsigned pk_isShared(const void* address) {
  return __builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)address);
}
PK_DEVICE unsigned pk_isLocal(const void* address) {
  return __builtin_amdgcn_is_private((const __attribute__((address_space(0))) void*)address);
}
PK_DEVICE unsigned pk_isGlobal(const void* address) { return !pk_isShared(address) && !pk_isLocal(address); }

namespace pk_detail {

PK_DEVICE unsigned wave_lane() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
PK_DEVICE unsigned thread_in_block() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
PK_DEVICE unsigned threads_in_block() { return blockDim.x * blockDim.y * blockDim.z; }

// Each half of a 64-lane wave is one warp.
PK_DEVICE unsigned lane() { return wave_lane() & 31; }
PK_DEVICE unsigned ballot(int predicate) { return __builtin_amdgcn_ballot_w64(predicate) >> (wave_lane() & 32); }
PK_DEVICE int read_word(int word, unsigned lane) {
  return __builtin_amdgcn_ds_bpermute(((wave_lane() & 32) | (lane & 31)) << 2, word);
}

PK_DEVICE void order_lanes() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

// One step is 64 cycles, about 32 ns. CUDA promises only a pause of between none and twice the time.
PK_DEVICE void sleep(unsigned nanoseconds) {
  for (unsigned steps = nanoseconds / 512; steps; --steps) __builtin_amdgcn_s_sleep(16);
  __builtin_amdgcn_s_sleep(1);
}

using SharedPointer = __attribute__((address_space(3))) char*;

PK_DEVICE unsigned shared_offset(const void* address) {
  __builtin_assume(address != nullptr);
  return std::uintptr_t((SharedPointer)address);
}
PK_DEVICE void* shared_address(unsigned offset) { return (void*)(SharedPointer)std::uintptr_t(offset); }

}  // namespace pk_detail

#endif  // __HIP__
