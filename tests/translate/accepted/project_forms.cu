// What real projects write, and clang or HIP's headers would refuse. It prints the line of each check that fails.
#include <cstdio>
#define EXPECT(test) if (!(test)) printf("line %d\n", __LINE__)

#ifndef __host__
#define __host__
#define __device__
#endif
#if defined(__global__) && defined(__forceinline__)
__device__ unsigned shifted(unsigned v, int count) { return v << count; }
#endif
namespace elsewhere { __device__ int on_host(int v); }
__global__ void lenient(int* out) { typeof(*out + 1) far = out[33]; *out = shifted(1, far) + 1; }

struct Counter { int n = 5; };
__shared__ Counter counters[64];
__device__ int opposite() { return counters[63 - threadIdx.x].n; }
__global__ void __maxnreg__(64) outside(int* out) {
  __device__ __shared__ int offset;
  counters[threadIdx.x].n = threadIdx.x;
  if (threadIdx.x == 0) offset = 100;
  __syncthreads();
  out[threadIdx.x] = opposite() + offset;
}

__global__ void sized(int* out) {
  extern __shared__ int rows[2][32];
  rows[threadIdx.x / 32][threadIdx.x % 32] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = rows[1][threadIdx.x % 32];
}

int on_host(int v) { return *new int(v); }
__host__ __device__ int only_for_the_host(int v) { return on_host(v) + 1; }
__device__ int declared_for_one(int v);
__host__ __device__ int declared_for_one(int v) { return v * 3; }

__device__ bool is_leader() { return threadIdx.x == 0; }
__device__ void wait() { __syncthreads(); }
__global__ void led(int* lock, volatile int* count) {
  if (is_leader()) {
    while (atomicCAS(lock, 0, 1)) {}
    *count += declared_for_one(1);
    __threadfence();
    atomicExch(lock, 0);
  }
}
__global__ void wrapped(int* data) {
  __shared__ int tile[64];
  if (threadIdx.x >= 40) return;
  tile[threadIdx.x] = data[threadIdx.x];
  wait();
  data[threadIdx.x] = tile[39 - threadIdx.x];
}

int main() {
  int* m;
  cudaMallocManaged(&m, 64 * sizeof(int));
  const auto reset = [&] { for (int i = 0; i < 64; ++i) m[i] = i; };
  outside<<<1, 64>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 163 && m[63] == 100);
  sized
#ifdef SMALL
      <<<1, 32, 256>>>
#else
      <<<1, 64, 256>>>
#endif
      (m);
  cudaDeviceSynchronize(); EXPECT(m[0] == 32 && m[63] == 63);
  reset(); led<<<5, 64>>>(m, m + 1); cudaDeviceSynchronize(); EXPECT(m[0] == 0 && m[1] == 16);
  reset(); wrapped<<<1, 64>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 39 && m[50] == 50);
  reset(); lenient<<<1, 1, 0, cudaStreamDefault>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 1);
  int count = m[3];
  int zeros[count] = {0};
  EXPECT(zeros[2] == 0);
  EXPECT(only_for_the_host(2) == 3 && declared_for_one(2) == 6);
  puts("checked");
}
