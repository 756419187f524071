// Written by portkit. CUDA's error codes, with its numbers, names and texts, since programs print them.
#pragma once

#include "portkit_sycl.h"

#define PK_ERRORS(define)                                                                                   \
  define(pk_success, 0, "no error")                                                                         \
  define(pk_errorInvalidValue, 1, "invalid argument")                                                       \
  define(pk_errorMemoryAllocation, 2, "out of memory")                                                      \
  define(pk_errorInitializationError, 3, "initialization error")                                            \
  define(pk_errorCudartUnloading, 4, "driver shutting down")                                                \
  define(pk_errorInvalidConfiguration, 9, "invalid configuration argument")                                 \
  define(pk_errorInvalidPitchValue, 12, "invalid pitch argument")                                           \
  define(pk_errorInvalidSymbol, 13, "invalid device symbol")                                                \
  define(pk_errorInvalidHostPointer, 16, "invalid host pointer")                                            \
  define(pk_errorInvalidDevicePointer, 17, "invalid device pointer")                                        \
  define(pk_errorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                           \
  define(pk_errorInsufficientDriver, 35, "CUDA driver version is insufficient for CUDA runtime version")    \
  define(pk_errorDevicesUnavailable, 46, "CUDA-capable device(s) is/are busy or unavailable")               \
  define(pk_errorInvalidDeviceFunction, 98, "invalid device function")                                      \
  define(pk_errorNoDevice, 100, "no CUDA-capable device is detected")                                       \
  define(pk_errorInvalidDevice, 101, "invalid device ordinal")                                              \
  define(pk_errorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device")   \
  define(pk_errorUnsupportedLimit, 215, "limit is not supported on this architecture")                      \
  define(pk_errorPeerAccessUnsupported, 217, "peer access is not supported between these two devices")      \
  define(pk_errorInvalidResourceHandle, 400, "invalid resource handle")                                     \
  define(pk_errorIllegalState, 401, "the operation cannot be performed in the present state")               \
  define(pk_errorNotReady, 600, "device not ready")                                                         \
  define(pk_errorIllegalAddress, 700, "an illegal memory access was encountered")                           \
  define(pk_errorLaunchOutOfResources, 701, "too many resources requested for launch")                      \
  define(pk_errorLaunchTimeout, 702, "the launch timed out and was terminated")                             \
  define(pk_errorPeerAccessAlreadyEnabled, 704, "peer access is already enabled")                           \
  define(pk_errorPeerAccessNotEnabled, 705, "peer access has not been enabled")                             \
  define(pk_errorSetOnActiveProcess, 708, "cannot set while device is active in this process")              \
  define(pk_errorAssert, 710, "device-side assert triggered")                                               \
  define(pk_errorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
  define(pk_errorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
  define(pk_errorMisalignedAddress, 716, "misaligned address")                                              \
  define(pk_errorLaunchFailure, 719, "unspecified launch failure")                                          \
  define(pk_errorNotPermitted, 800, "operation not permitted")                                              \
  define(pk_errorNotSupported, 801, "operation not supported")                                              \
  define(pk_errorStreamCaptureUnsupported, 900, "operation not permitted when stream is capturing")         \
  define(pk_errorUnknown, 999, "unknown error")

#define PK_ENUMERATOR(name, number, text) name = number,
enum pk_error : int { PK_ERRORS(PK_ENUMERATOR) };
#undef PK_ENUMERATOR
using pk_error_t = pk_error;

inline const char* pk_getErrorString(pk_error_t error) {
#define PK_TEXT(name, number, text) if (error == name) return text;
  PK_ERRORS(PK_TEXT)
#undef PK_TEXT
  return "unrecognized error code";
}

inline const char* pk_getErrorName(pk_error_t error) {
#define PK_NAME(name, number, text) {name, #name},
  static constexpr std::pair<pk_error_t, const char*> names[] = {PK_ERRORS(PK_NAME)};
#undef PK_NAME
  thread_local char spelled[std::size(names)][48];
  for (std::size_t i = 0; i < std::size(names); ++i) {
    if (names[i].first != error) continue;
    snprintf(spelled[i], sizeof *spelled, "cuda%c%s", names[i].second[3] - 'a' + 'A', names[i].second + 4);
    return spelled[i];
  }
  return pk_getErrorString(error);
}
#undef PK_ERRORS

namespace pk_detail {

inline thread_local pk_error_t last_error = pk_success;
// A kernel has failed, and every later call says so.
inline std::atomic<pk_error_t> lasting_error{pk_success};

inline pk_error_t fail(pk_error_t error) { return last_error = error; }

}  // namespace pk_detail

inline pk_error_t pk_peekAtLastError() {
  return pk_detail::lasting_error ? pk_detail::lasting_error.load() : pk_detail::last_error;
}
inline pk_error_t pk_getLastError() {
  const pk_error_t error = pk_peekAtLastError();
  pk_detail::last_error = pk_success;
  return error;
}
