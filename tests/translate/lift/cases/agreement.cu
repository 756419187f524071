// Threads that agree on a value may all store it.
#include <cuda_runtime.h>

__global__ void all_store_the_sum(float* out, const float* in, int cols) {
  __shared__ float part[4], total;
  float s = 0;
  for (int c = threadIdx.x; c < cols; c += 128) s += in[blockIdx.x * cols + c];
  for (int d = 1; d < 32; d *= 2) s += __shfl_xor_sync(~0u, s, d);
  part[threadIdx.x >> 5] = s;
  __syncthreads();
  total = part[0] + part[1] + part[2] + part[3];
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

__device__ float warp_max(float v) { for (int d = 16; d; d /= 2) v = fmaxf(v, __shfl_xor_sync(~0u, v, d)); return v; }

__global__ void all_store_the_maximum(float* out, const float* in, int cols) {
  __shared__ float part[32];
  float s = -INFINITY; int lane = threadIdx.x % 32, w = threadIdx.x / 32;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) s = fmaxf(s, in[blockIdx.x * cols + c]);
  part[w] = warp_max(s);
  __syncthreads();
  s = warp_max(lane < blockDim.x / 32 ? part[lane] : -INFINITY);
  out[blockIdx.x] = s;
}

struct Pair {
  Pair() = default;
  Pair(const Pair&) = default;
  Pair(int) = delete;
  float a, b = 2;
};

__global__ void defaulted_members(float* out, const float* in, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  Pair pair;
  pair.a = in[i];
  Pair copy = pair;
  out[i] = copy.a * copy.b;
}

void launch(float* out, float* in, int rows, int cols) {
  all_store_the_sum<<<rows, 128>>>(out, in, cols);
  all_store_the_maximum<<<rows, 128>>>(out, in, cols);
  defaulted_members<<<(cols + 127) / 128, 128>>>(out, in, cols);
}
