#include <nvtx3/nvToolsExt.h>

#include "particle.h"

__device__ float scaled(float x);

static __global__ void move(Particle* particles, int count, float step) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  particles[i].position.z += scaled(step);
  particles[i].cell.y = sizeof(Particle);
}

void advance(Particle* on_device, int count, float step, cudaStream_t stream) {
  nvtxRangePushA("advance");
  move<<<(count + 63) / 64, 64, 0, stream>>>(on_device, count, step);
  nvtxRangePop();
}

__device__ int sum_of_second_warp;

__global__ void add_lanes() {
  int sum = threadIdx.x;
  for (int step = warpSize / 2; step; step /= 2) sum += __shfl_xor_sync(0xffffffff, sum, step);
  if (threadIdx.x == 32) sum_of_second_warp = sum;
}

int lane_sum(dim3 block, float4, cudaStream_t stream) {
  add_lanes<<<1, block, 0, stream>>>();
  int sum = 0;
  cudaMemcpyFromSymbol(&sum, sum_of_second_warp, sizeof sum);
  return sum;
}
