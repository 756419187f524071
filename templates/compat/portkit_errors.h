// Written by portkit. CUDA's error codes, with its numbers, names and texts, since programs print them.
// It needs no more than C++11.
#pragma once

#define PK_ERRORS(define) \
  define(cudaSuccess, pk_success, 0, "no error") \
  define(cudaErrorInvalidValue, pk_errorInvalidValue, 1, "invalid argument") \
  define(cudaErrorMemoryAllocation, pk_errorMemoryAllocation, 2, "out of memory") \
  define(cudaErrorInitializationError, pk_errorInitializationError, 3, "initialization error") \
  define(cudaErrorCudartUnloading, pk_errorCudartUnloading, 4, "driver shutting down") \
  define(cudaErrorProfilerDisabled, pk_errorProfilerDisabled, 5, "profiler disabled while using external profiling tool") \
  define(cudaErrorProfilerNotInitialized, pk_errorProfilerNotInitialized, 6, "profiler not initialized: call cudaProfilerInitialize()") \
  define(cudaErrorProfilerAlreadyStarted, pk_errorProfilerAlreadyStarted, 7, "profiler already started") \
  define(cudaErrorProfilerAlreadyStopped, pk_errorProfilerAlreadyStopped, 8, "profiler already stopped") \
  define(cudaErrorInvalidConfiguration, pk_errorInvalidConfiguration, 9, "invalid configuration argument") \
  define(cudaErrorInvalidPitchValue, pk_errorInvalidPitchValue, 12, "invalid pitch argument") \
  define(cudaErrorInvalidSymbol, pk_errorInvalidSymbol, 13, "invalid device symbol") \
  define(cudaErrorInvalidHostPointer, pk_errorInvalidHostPointer, 16, "invalid host pointer") \
  define(cudaErrorInvalidDevicePointer, pk_errorInvalidDevicePointer, 17, "invalid device pointer") \
  define(cudaErrorInvalidTexture, pk_errorInvalidTexture, 18, "invalid texture reference") \
  define(cudaErrorInvalidTextureBinding, pk_errorInvalidTextureBinding, 19, "texture is not bound to a pointer") \
  define(cudaErrorInvalidChannelDescriptor, pk_errorInvalidChannelDescriptor, 20, "invalid channel descriptor") \
  define(cudaErrorInvalidMemcpyDirection, pk_errorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
  define(cudaErrorAddressOfConstant, pk_errorAddressOfConstant, 22, "invalid address of constant") \
  define(cudaErrorTextureFetchFailed, pk_errorTextureFetchFailed, 23, "fetch from texture failed") \
  define(cudaErrorTextureNotBound, pk_errorTextureNotBound, 24, "cannot fetch from a texture that is not bound") \
  define(cudaErrorSynchronizationError, pk_errorSynchronizationError, 25, "incorrect use of __syncthreads()") \
  define(cudaErrorInvalidFilterSetting, pk_errorInvalidFilterSetting, 26, "linear filtering not supported for non-float type") \
  define(cudaErrorInvalidNormSetting, pk_errorInvalidNormSetting, 27, "read as normalized float not supported for data type") \
  define(cudaErrorMixedDeviceExecution, pk_errorMixedDeviceExecution, 28, "device emulation mode and device execution mode cannot be mixed") \
  define(cudaErrorNotYetImplemented, pk_errorNotYetImplemented, 31, "feature not yet implemented") \
  define(cudaErrorMemoryValueTooLarge, pk_errorMemoryValueTooLarge, 32, "memory size or pointer value too large to fit in 32 bit") \
  define(cudaErrorStubLibrary, pk_errorStubLibrary, 34, "CUDA driver is a stub library") \
  define(cudaErrorInsufficientDriver, pk_errorInsufficientDriver, 35, "CUDA driver version is insufficient for CUDA runtime version") \
  define(cudaErrorCallRequiresNewerDriver, pk_errorCallRequiresNewerDriver, 36, "API call is not supported in the installed CUDA driver") \
  define(cudaErrorInvalidSurface, pk_errorInvalidSurface, 37, "invalid surface reference") \
  define(cudaErrorDuplicateVariableName, pk_errorDuplicateVariableName, 43, "duplicate global variable looked up by string name") \
  define(cudaErrorDuplicateTextureName, pk_errorDuplicateTextureName, 44, "duplicate texture looked up by string name") \
  define(cudaErrorDuplicateSurfaceName, pk_errorDuplicateSurfaceName, 45, "duplicate surface looked up by string name") \
  define(cudaErrorDevicesUnavailable, pk_errorDevicesUnavailable, 46, "CUDA-capable device(s) is/are busy or unavailable") \
  define(cudaErrorIncompatibleDriverContext, pk_errorIncompatibleDriverContext, 49, "incompatible driver context") \
  define(cudaErrorMissingConfiguration, pk_errorMissingConfiguration, 52, "__global__ function call is not configured") \
  define(cudaErrorPriorLaunchFailure, pk_errorPriorLaunchFailure, 53, "unspecified launch failure in prior launch") \
  define(cudaErrorLaunchMaxDepthExceeded, pk_errorLaunchMaxDepthExceeded, 65, "launch would exceed maximum depth of nested launches") \
  define(cudaErrorLaunchFileScopedTex, pk_errorLaunchFileScopedTex, 66, "launch failed because kernel uses unsupported, file-scoped textures (texture objects are supported)") \
  define(cudaErrorLaunchFileScopedSurf, pk_errorLaunchFileScopedSurf, 67, "launch failed because kernel uses unsupported, file-scoped surfaces (surface objects are supported)") \
  define(cudaErrorSyncDepthExceeded, pk_errorSyncDepthExceeded, 68, "cudaDeviceSynchronize failed because caller's grid depth exceeds cudaLimitDevRuntimeSyncDepth") \
  define(cudaErrorLaunchPendingCountExceeded, pk_errorLaunchPendingCountExceeded, 69, "launch failed because launch would exceed cudaLimitDevRuntimePendingLaunchCount") \
  define(cudaErrorInvalidDeviceFunction, pk_errorInvalidDeviceFunction, 98, "invalid device function") \
  define(cudaErrorNoDevice, pk_errorNoDevice, 100, "no CUDA-capable device is detected") \
  define(cudaErrorInvalidDevice, pk_errorInvalidDevice, 101, "invalid device ordinal") \
  define(cudaErrorDeviceNotLicensed, pk_errorDeviceNotLicensed, 102, "device doesn't have valid Grid license") \
  define(cudaErrorSoftwareValidityNotEstablished, pk_errorSoftwareValidityNotEstablished, 103, "integrity checks failed") \
  define(cudaErrorStartupFailure, pk_errorStartupFailure, 127, "startup failure in cuda runtime") \
  define(cudaErrorInvalidKernelImage, pk_errorInvalidKernelImage, 200, "device kernel image is invalid") \
  define(cudaErrorDeviceUninitialized, pk_errorDeviceUninitialized, 201, "invalid device context") \
  define(cudaErrorMapBufferObjectFailed, pk_errorMapBufferObjectFailed, 205, "mapping of buffer object failed") \
  define(cudaErrorUnmapBufferObjectFailed, pk_errorUnmapBufferObjectFailed, 206, "unmapping of buffer object failed") \
  define(cudaErrorArrayIsMapped, pk_errorArrayIsMapped, 207, "array is mapped") \
  define(cudaErrorAlreadyMapped, pk_errorAlreadyMapped, 208, "resource already mapped") \
  define(cudaErrorNoKernelImageForDevice, pk_errorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device") \
  define(cudaErrorAlreadyAcquired, pk_errorAlreadyAcquired, 210, "resource already acquired") \
  define(cudaErrorNotMapped, pk_errorNotMapped, 211, "resource not mapped") \
  define(cudaErrorNotMappedAsArray, pk_errorNotMappedAsArray, 212, "resource not mapped as array") \
  define(cudaErrorNotMappedAsPointer, pk_errorNotMappedAsPointer, 213, "resource not mapped as pointer") \
  define(cudaErrorECCUncorrectable, pk_errorECCUncorrectable, 214, "uncorrectable ECC error encountered") \
  define(cudaErrorUnsupportedLimit, pk_errorUnsupportedLimit, 215, "limit is not supported on this architecture") \
  define(cudaErrorDeviceAlreadyInUse, pk_errorDeviceAlreadyInUse, 216, "exclusive-thread device already in use by a different thread") \
  define(cudaErrorPeerAccessUnsupported, pk_errorPeerAccessUnsupported, 217, "peer access is not supported between these two devices") \
  define(cudaErrorInvalidPtx, pk_errorInvalidPtx, 218, "a PTX JIT compilation failed") \
  define(cudaErrorInvalidGraphicsContext, pk_errorInvalidGraphicsContext, 219, "invalid OpenGL or DirectX context") \
  define(cudaErrorNvlinkUncorrectable, pk_errorNvlinkUncorrectable, 220, "uncorrectable NVLink error detected during the execution") \
  define(cudaErrorJitCompilerNotFound, pk_errorJitCompilerNotFound, 221, "PTX JIT compiler library not found") \
  define(cudaErrorUnsupportedPtxVersion, pk_errorUnsupportedPtxVersion, 222, "the provided PTX was compiled with an unsupported toolchain.") \
  define(cudaErrorJitCompilationDisabled, pk_errorJitCompilationDisabled, 223, "PTX JIT compilation was disabled") \
  define(cudaErrorUnsupportedExecAffinity, pk_errorUnsupportedExecAffinity, 224, "the provided execution affinity is not supported") \
  define(cudaErrorUnsupportedDevSideSync, pk_errorUnsupportedDevSideSync, 225, "the provided PTX contains unsupported call to cudaDeviceSynchronize") \
  define(cudaErrorContained, pk_errorContained, 226, "Invalid access of peer GPU memory over nvlink or a hardware error") \
  define(cudaErrorInvalidSource, pk_errorInvalidSource, 300, "device kernel image is invalid") \
  define(cudaErrorFileNotFound, pk_errorFileNotFound, 301, "file not found") \
  define(cudaErrorSharedObjectSymbolNotFound, pk_errorSharedObjectSymbolNotFound, 302, "shared object symbol not found") \
  define(cudaErrorSharedObjectInitFailed, pk_errorSharedObjectInitFailed, 303, "shared object initialization failed") \
  define(cudaErrorOperatingSystem, pk_errorOperatingSystem, 304, "OS call failed or operation not supported on this OS") \
  define(cudaErrorInvalidResourceHandle, pk_errorInvalidResourceHandle, 400, "invalid resource handle") \
  define(cudaErrorIllegalState, pk_errorIllegalState, 401, "the operation cannot be performed in the present state") \
  define(cudaErrorLossyQuery, pk_errorLossyQuery, 402, "attempted introspection would be semantically lossy") \
  define(cudaErrorSymbolNotFound, pk_errorSymbolNotFound, 500, "named symbol not found") \
  define(cudaErrorNotReady, pk_errorNotReady, 600, "device not ready") \
  define(cudaErrorIllegalAddress, pk_errorIllegalAddress, 700, "an illegal memory access was encountered") \
  define(cudaErrorLaunchOutOfResources, pk_errorLaunchOutOfResources, 701, "too many resources requested for launch") \
  define(cudaErrorLaunchTimeout, pk_errorLaunchTimeout, 702, "the launch timed out and was terminated") \
  define(cudaErrorLaunchIncompatibleTexturing, pk_errorLaunchIncompatibleTexturing, 703, "launch uses incompatible texturing mode") \
  define(cudaErrorPeerAccessAlreadyEnabled, pk_errorPeerAccessAlreadyEnabled, 704, "peer access is already enabled") \
  define(cudaErrorPeerAccessNotEnabled, pk_errorPeerAccessNotEnabled, 705, "peer access has not been enabled") \
  define(cudaErrorSetOnActiveProcess, pk_errorSetOnActiveProcess, 708, "cannot set while device is active in this process") \
  define(cudaErrorContextIsDestroyed, pk_errorContextIsDestroyed, 709, "context is destroyed") \
  define(cudaErrorAssert, pk_errorAssert, 710, "device-side assert triggered") \
  define(cudaErrorTooManyPeers, pk_errorTooManyPeers, 711, "peer mapping resources exhausted") \
  define(cudaErrorHostMemoryAlreadyRegistered, pk_errorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
  define(cudaErrorHostMemoryNotRegistered, pk_errorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
  define(cudaErrorHardwareStackError, pk_errorHardwareStackError, 714, "hardware stack error") \
  define(cudaErrorIllegalInstruction, pk_errorIllegalInstruction, 715, "an illegal instruction was encountered") \
  define(cudaErrorMisalignedAddress, pk_errorMisalignedAddress, 716, "misaligned address") \
  define(cudaErrorInvalidAddressSpace, pk_errorInvalidAddressSpace, 717, "operation not supported on global/shared address space") \
  define(cudaErrorInvalidPc, pk_errorInvalidPc, 718, "invalid program counter") \
  define(cudaErrorLaunchFailure, pk_errorLaunchFailure, 719, "unspecified launch failure") \
  define(cudaErrorCooperativeLaunchTooLarge, pk_errorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch") \
  define(cudaErrorTensorMemoryLeak, pk_errorTensorMemoryLeak, 721, "tensor memory not completely freed") \
  define(cudaErrorNotPermitted, pk_errorNotPermitted, 800, "operation not permitted") \
  define(cudaErrorNotSupported, pk_errorNotSupported, 801, "operation not supported") \
  define(cudaErrorSystemNotReady, pk_errorSystemNotReady, 802, "system not yet initialized") \
  define(cudaErrorSystemDriverMismatch, pk_errorSystemDriverMismatch, 803, "system has unsupported display driver / cuda driver combination") \
  define(cudaErrorCompatNotSupportedOnDevice, pk_errorCompatNotSupportedOnDevice, 804, "forward compatibility was attempted on non supported HW") \
  define(cudaErrorMpsConnectionFailed, pk_errorMpsConnectionFailed, 805, "MPS client failed to connect to the MPS control daemon or the MPS server") \
  define(cudaErrorMpsRpcFailure, pk_errorMpsRpcFailure, 806, "the remote procedural call between the MPS server and the MPS client failed") \
  define(cudaErrorMpsServerNotReady, pk_errorMpsServerNotReady, 807, "MPS server is not ready to accept new MPS client requests") \
  define(cudaErrorMpsMaxClientsReached, pk_errorMpsMaxClientsReached, 808, "the hardware resources required to create MPS client have been exhausted") \
  define(cudaErrorMpsMaxConnectionsReached, pk_errorMpsMaxConnectionsReached, 809, "the hardware resources required to support device connections have been exhausted") \
  define(cudaErrorMpsClientTerminated, pk_errorMpsClientTerminated, 810, "the MPS client has been terminated by the server") \
  define(cudaErrorCdpNotSupported, pk_errorCdpNotSupported, 811, "is using CUDA Dynamic Parallelism, but the current configuration, like MPS, does not support it") \
  define(cudaErrorCdpVersionMismatch, pk_errorCdpVersionMismatch, 812, "unsupported interaction between different versions of CUDA Dynamic Parallelism") \
  define(cudaErrorStreamCaptureUnsupported, pk_errorStreamCaptureUnsupported, 900, "operation not permitted when stream is capturing") \
  define(cudaErrorStreamCaptureInvalidated, pk_errorStreamCaptureInvalidated, 901, "operation failed due to a previous error during capture") \
  define(cudaErrorStreamCaptureMerge, pk_errorStreamCaptureMerge, 902, "operation would result in a merge of separate capture sequences") \
  define(cudaErrorStreamCaptureUnmatched, pk_errorStreamCaptureUnmatched, 903, "capture was not ended in the same stream as it began") \
  define(cudaErrorStreamCaptureUnjoined, pk_errorStreamCaptureUnjoined, 904, "capturing stream has unjoined work") \
  define(cudaErrorStreamCaptureIsolation, pk_errorStreamCaptureIsolation, 905, "dependency created on uncaptured work in another stream") \
  define(cudaErrorStreamCaptureImplicit, pk_errorStreamCaptureImplicit, 906, "operation would make the legacy stream depend on a capturing blocking stream") \
  define(cudaErrorCapturedEvent, pk_errorCapturedEvent, 907, "operation not permitted on an event last recorded in a capturing stream") \
  define(cudaErrorStreamCaptureWrongThread, pk_errorStreamCaptureWrongThread, 908, "attempt to terminate a thread-local capture sequence from another thread") \
  define(cudaErrorTimeout, pk_errorTimeout, 909, "wait operation timed out") \
  define(cudaErrorGraphExecUpdateFailure, pk_errorGraphExecUpdateFailure, 910, "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update") \
  define(cudaErrorExternalDevice, pk_errorExternalDevice, 911, "an async error has occured in external entity outside of CUDA") \
  define(cudaErrorInvalidClusterSize, pk_errorInvalidClusterSize, 912, "a kernel launch error has occurred due to cluster misconfiguration") \
  define(cudaErrorFunctionNotLoaded, pk_errorFunctionNotLoaded, 913, "the function handle is not loaded when calling an API that requires a loaded function") \
  define(cudaErrorInvalidResourceType, pk_errorInvalidResourceType, 914, "one or more resources passed in are not valid resource types for the operation") \
  define(cudaErrorInvalidResourceConfiguration, pk_errorInvalidResourceConfiguration, 915, "one or more resources are insufficient or non-applicable for the operation") \
  define(cudaErrorUnknown, pk_errorUnknown, 999, "unknown error") \
  define(cudaErrorApiFailureBase, pk_errorApiFailureBase, 10000, "api failure base")

inline const char* pk_getErrorString(int error) {
#define PK_TEXT(cuda_name, name, number, text) case number: return text;
  switch (error) { PK_ERRORS(PK_TEXT) }
#undef PK_TEXT
  return "unrecognized error code";
}

inline const char* pk_getErrorName(int error) {
#define PK_NAME(cuda_name, name, number, text) case number: return #cuda_name;
  switch (error) { PK_ERRORS(PK_NAME) }
#undef PK_NAME
  return pk_getErrorString(error);
}
