// The last error, and the names of errors.
#include <utility>

#include "api.h"

namespace portkit {
namespace {

struct ErrorText {
    hipError_t error;
    const char *name, *meaning;
};

#define TEXT(error, meaning) {error, #error, meaning}
constexpr ErrorText kErrors[] = {
    TEXT(hipErrorUnknown, "unknown error"),
    TEXT(hipSuccess, "no error"),
    TEXT(hipErrorCooperativeLaunchTooLarge, "too many blocks in cooperative launch"),
    TEXT(hipErrorGraphExecUpdateFailure, "the graph cannot be updated"),
    TEXT(hipErrorHostMemoryAlreadyRegistered, "the memory is already mapped"),
    TEXT(hipErrorHostMemoryNotRegistered, "the memory is not registered"),
    TEXT(hipErrorIllegalAddress, "an illegal memory access was encountered"),
    TEXT(hipErrorIllegalState, "the operation cannot be performed in the present state"),
    TEXT(hipErrorInvalidConfiguration, "invalid configuration argument"),
    TEXT(hipErrorInvalidDevice, "invalid device ordinal"),
    TEXT(hipErrorInvalidDeviceFunction, "invalid device function"),
    TEXT(hipErrorInvalidDevicePointer, "invalid device pointer"),
    TEXT(hipErrorInvalidHandle, "invalid resource handle"),
    TEXT(hipErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"),
    TEXT(hipErrorInvalidPitchValue, "invalid pitch argument"),
    TEXT(hipErrorInvalidSymbol, "invalid device symbol"),
    TEXT(hipErrorInvalidValue, "invalid argument"),
    TEXT(hipErrorLaunchFailure, "unspecified launch failure"),
    TEXT(hipErrorLaunchOutOfResources, "too many resources requested for launch"),
    TEXT(hipErrorNoDevice, "no ROCm-capable device is detected"),
    TEXT(hipErrorNotFound, "named symbol not found"),
    TEXT(hipErrorNotInitialized, "initialization error"),
    TEXT(hipErrorNotReady, "device not ready"),
    TEXT(hipErrorNotSupported, "operation not supported"),
    TEXT(hipErrorOutOfMemory, "out of memory"),
    TEXT(hipErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    TEXT(hipErrorUnsupportedLimit, "limit is not supported on this architecture"),
};

const ErrorText& text_of(hipError_t error) {
    for (const ErrorText& text : kErrors)
        if (text.error == error) return text;
    return kErrors[0];
}

}  // namespace

FUNCTION(hipError_t, hipGetLastError, ()) { return std::exchange(last_error, hipSuccess); }
FUNCTION(hipError_t, hipExtGetLastError, ()) { return our_hipGetLastError(); }
API(hipPeekAtLastError, ()) { return last_error; }
API(hipDrvGetErrorName, (hipError_t error, const char** name)) { return give(name, text_of(error).name); }
API(hipDrvGetErrorString, (hipError_t error, const char** meaning)) { return give(meaning, text_of(error).meaning); }
FUNCTION(const char*, hipGetErrorName, (hipError_t error)) { return text_of(error).name; }
FUNCTION(const char*, hipGetErrorString, (hipError_t error)) { return text_of(error).meaning; }

}  // namespace portkit
