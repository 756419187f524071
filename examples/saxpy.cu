// y = a * x + y, and then the sum of y by warp shuffles. `portkit translate examples/saxpy.cu --to hip` ports it.
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                          \
  do {                                                                       \
    cudaError_t status = (call);                                             \
    if (status != cudaSuccess) {                                             \
      std::fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(status));   \
      std::exit(1);                                                          \
    }                                                                        \
  } while (0)

__global__ void saxpy(int n, float a, const float* x, float* y, float* total) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = 0;
  if (i < n) value = y[i] = a * x[i] + y[i];
  // This assumes 32 lanes. The port keeps that true on AMD's waves of 64.
  for (int step = warpSize / 2; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

int main() {
  const int n = 1000;
  std::vector<float> x(n), y(n, 1.0f);
  for (int i = 0; i < n; ++i) x[i] = i;

  float *device_x, *device_y, *device_total, total;
  CHECK(cudaMalloc(&device_x, n * sizeof(float)));
  CHECK(cudaMalloc(&device_y, n * sizeof(float)));
  CHECK(cudaMalloc(&device_total, sizeof(float)));
  CHECK(cudaMemcpy(device_x, x.data(), n * sizeof(float), cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(device_y, y.data(), n * sizeof(float), cudaMemcpyHostToDevice));
  CHECK(cudaMemset(device_total, 0, sizeof(float)));

  saxpy<<<(n + 255) / 256, 256>>>(n, 2.0f, device_x, device_y, device_total);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(y.data(), device_y, n * sizeof(float), cudaMemcpyDeviceToHost));
  CHECK(cudaMemcpy(&total, device_total, sizeof(float), cudaMemcpyDeviceToHost));
  std::printf("y[%d] = %.0f, sum = %.0f\n", n - 1, y[n - 1], total);

  CHECK(cudaFree(device_x));
  CHECK(cudaFree(device_y));
  CHECK(cudaFree(device_total));
  return total == float(n) * n ? 0 : 1;
}
