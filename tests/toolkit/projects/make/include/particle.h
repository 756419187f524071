#pragma once
#include <cuda_runtime.h>

typedef struct {
  char tag;
  float3 position;
  double2 charge;
  uchar3 colour;
  int2 cell;
} Particle;

#ifdef __cplusplus
extern "C" {
#endif
void advance(Particle* on_device, int count, float step, cudaStream_t stream);
int warp_of_c_code(void);
size_t size_in_c_code(void);
#ifdef __cplusplus
}

// Its name holds the types of its parameters.
int lane_sum(dim3 block, float4 unused, cudaStream_t stream);
#endif
