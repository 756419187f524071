#include <cstdio>

#include "particle.h"

int main() {
  Particle particles[3] = {}, *on_device;
  particles[2].position = make_float3(1, 2, 3);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMalloc(&on_device, sizeof particles);
  cudaMemcpy(on_device, particles, sizeof particles, cudaMemcpyHostToDevice);
  advance(on_device, 3, 0.5f, stream);
  cudaStreamSynchronize(stream);
  cudaMemcpy(particles, on_device, sizeof particles, cudaMemcpyDeviceToHost);
  std::printf("z %g\n", particles[2].position.z);
  std::printf("sizes %d %zu %zu\n", particles[2].cell.y, sizeof(Particle), size_in_c_code());
  std::printf("warp %d, sum %d\n", warp_of_c_code(), lane_sum(dim3(64), float4(), nullptr));
  std::printf("%s\n", cudaGetErrorName(cudaGetLastError()));
}
