// Written by portkit. In device code, cudaMalloc and cudaFree use the device's heap, as malloc and free do.
#ifndef PORTKIT_DEVICE_HEAP_H
#define PORTKIT_DEVICE_HEAP_H

#include <hip/hip_runtime.h>

template <class T>
__device__ hipError_t pk_device_malloc(T** pointer, size_t bytes) {
  *pointer = static_cast<T*>(malloc(bytes));
  return *pointer || !bytes ? hipSuccess : hipErrorOutOfMemory;
}

__device__ inline hipError_t pk_device_free(void* pointer) {
  free(pointer);
  return hipSuccess;
}

#endif
