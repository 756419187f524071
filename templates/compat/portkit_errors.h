// Written by portkit. Errors keep CUDA's names, since programs print them. It needs no HIP compiler.
#pragma once

#include <hip/hip_runtime.h>

#include <cstring>

// The table goes by HIP's text, as each release has other enumerators.
inline const char* pk_getErrorName(hipError_t error) {
#define PK_SAME(name) {#name, "cudaError" #name}
  static const char* const names[][2] = {
      PK_SAME(AlreadyAcquired), PK_SAME(AlreadyMapped), PK_SAME(ArrayIsMapped), PK_SAME(Assert), PK_SAME(CapturedEvent),
      PK_SAME(ContextIsDestroyed), PK_SAME(CooperativeLaunchTooLarge), PK_SAME(FileNotFound),
      PK_SAME(GraphExecUpdateFailure), PK_SAME(HostMemoryAlreadyRegistered), PK_SAME(HostMemoryNotRegistered),
      PK_SAME(IllegalAddress), PK_SAME(IllegalState), PK_SAME(InsufficientDriver), PK_SAME(InvalidChannelDescriptor),
      PK_SAME(InvalidConfiguration), PK_SAME(InvalidDevice), PK_SAME(InvalidDeviceFunction),
      PK_SAME(InvalidDevicePointer), PK_SAME(InvalidGraphicsContext), PK_SAME(InvalidMemcpyDirection),
      PK_SAME(InvalidPitchValue), PK_SAME(InvalidSource), PK_SAME(InvalidSymbol), PK_SAME(InvalidTexture),
      PK_SAME(InvalidValue), PK_SAME(LaunchFailure), PK_SAME(LaunchOutOfResources), PK_SAME(MissingConfiguration),
      PK_SAME(NoDevice), PK_SAME(NotMapped), PK_SAME(NotMappedAsArray), PK_SAME(NotMappedAsPointer), PK_SAME(NotReady),
      PK_SAME(NotSupported), PK_SAME(OperatingSystem), PK_SAME(PeerAccessAlreadyEnabled), PK_SAME(PeerAccessNotEnabled),
      PK_SAME(PeerAccessUnsupported), PK_SAME(PriorLaunchFailure), PK_SAME(ProfilerAlreadyStarted),
      PK_SAME(ProfilerAlreadyStopped), PK_SAME(ProfilerDisabled), PK_SAME(ProfilerNotInitialized),
      PK_SAME(SetOnActiveProcess), PK_SAME(SharedObjectInitFailed), PK_SAME(SharedObjectSymbolNotFound),
      PK_SAME(StreamCaptureImplicit), PK_SAME(StreamCaptureInvalidated), PK_SAME(StreamCaptureIsolation),
      PK_SAME(StreamCaptureMerge), PK_SAME(StreamCaptureUnjoined), PK_SAME(StreamCaptureUnmatched),
      PK_SAME(StreamCaptureUnsupported), PK_SAME(StreamCaptureWrongThread), PK_SAME(Unknown), PK_SAME(UnsupportedLimit),
      {"Deinitialized", "cudaErrorCudartUnloading"}, {"ContextAlreadyInUse", "cudaErrorDeviceAlreadyInUse"},
      {"InvalidContext", "cudaErrorDeviceUninitialized"}, {"ECCNotCorrectable", "cudaErrorECCUncorrectable"},
      {"NotInitialized", "cudaErrorInitializationError"}, {"InvalidImage", "cudaErrorInvalidKernelImage"},
      {"InvalidKernelFile", "cudaErrorInvalidPtx"}, {"InvalidHandle", "cudaErrorInvalidResourceHandle"},
      {"LaunchTimeOut", "cudaErrorLaunchTimeout"}, {"MapFailed", "cudaErrorMapBufferObjectFailed"},
      {"OutOfMemory", "cudaErrorMemoryAllocation"}, {"NoBinaryForGpu", "cudaErrorNoKernelImageForDevice"},
      {"NotFound", "cudaErrorSymbolNotFound"}, {"UnmapFailed", "cudaErrorUnmapBufferObjectFailed"},
  };
#undef PK_SAME
  if (error == hipSuccess) return "cudaSuccess";
  const char* const own = hipGetErrorName(error);
  for (const auto& pair : names) {
    if (!std::strncmp(own, "hipError", 8) && !std::strcmp(own + 8, pair[0])) return pair[1];
  }
  return own;
}
