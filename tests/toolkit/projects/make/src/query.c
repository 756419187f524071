#include "particle.h"

int warp_of_c_code(void) {
  struct cudaDeviceProp properties;
  void* pinned;
  if (cudaMallocHost(&pinned, 8) != cudaSuccess || cudaFreeHost(pinned) != cudaSuccess) return -1;
  return cudaGetDeviceProperties(&properties, 0) == cudaSuccess ? properties.warpSize : -1;
}

size_t size_in_c_code(void) { return sizeof(Particle); }
