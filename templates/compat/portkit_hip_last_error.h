// Written by portkit. In CUDA an error stays until it is read. Before HIP 7, the next call that succeeds clears it. So
// each call and each launch notes its error here. It needs no more than C++11, and no HIP compiler.
#pragma once

#include <hip/hip_runtime.h>

#ifdef __cplusplus

namespace pk_detail {

inline hipError_t& last_error() {
  static thread_local hipError_t error = hipSuccess;
  return error;
}

// CUDA 13 calls a launch of the wrong shape an invalid value.
inline hipError_t as_in_cuda(hipError_t status) {
  return status == hipErrorInvalidConfiguration ? hipErrorInvalidValue : status;
}
inline bool is_error(hipError_t status) { return status != hipSuccess && status != hipErrorNotReady; }

}  // namespace pk_detail

inline hipError_t pk_noted(hipError_t status) {
  return pk_detail::is_error(status) ? pk_detail::last_error() = pk_detail::as_in_cuda(status) : status;
}
#undef PK_NOTED
#define PK_NOTED(status) pk_noted(status)

// HIP's own may come from a library's call.
inline hipError_t pk_peekAtLastError() {
  if (pk_detail::last_error() == hipSuccess) (void)pk_noted(hipPeekAtLastError());
  return pk_detail::last_error();
}
inline hipError_t pk_getLastError() {
  const hipError_t error = pk_peekAtLastError();
  (void)hipGetLastError();
  pk_detail::last_error() = hipSuccess;
  return error;
}

// rocThrust has a function of this name, which a macro with parameters would break.
template <class T>
hipError_t pk_hostMalloc(T** memory, size_t size, unsigned flags = hipHostMallocDefault) {
  return pk_noted(hipHostMalloc((void**)memory, size, flags));
}
#define hipHostMalloc pk_hostMalloc

#ifdef __HIP__

// Lives until the end of the statement, and so until the launch is made.
struct pk_launch_watcher {
  ~pk_launch_watcher() { (void)pk_noted(hipPeekAtLastError()); }
};

// Clang starts each <<<>>> with the latest function of this name, and makes the launch if that returns 0.
inline hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes = 0,
                                             hipStream_t stream = nullptr,
                                             const pk_launch_watcher& = pk_launch_watcher()) {
  // HIP would make these launches, and CUDA does not.
  if (block.z > 64 || grid.y > 65535 || grid.z > 65535) return pk_noted(hipErrorInvalidValue);
  using Sizes = decltype(hipKernelNodeParams::gridDim);
  hipError_t (*const push)(Sizes, Sizes, size_t, hipStream_t) = __hipPushCallConfiguration;
  return push(grid, block, shared_bytes, stream);
}

#endif  // __HIP__

// Macros, so that they also reach the calls that libraries' headers make.
#define hipGetLastError() pk_getLastError()
#define hipPeekAtLastError() pk_peekAtLastError()
// portkit adds one for each of the runtime's calls here.

#endif  // __cplusplus
