// Indices, shared memory, barriers that some threads leave before, warps and arithmetic.
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "show.h"

#define N 7
#define T float

namespace cg = cooperative_groups;

__device__ int rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

__global__ void shapes(int* v) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int where = threadIdx.x + 40 * threadIdx.y + 400 * threadIdx.z + 4000 * (blockIdx.x + 3 * blockIdx.y + 9 * blockIdx.z);
  v[block * blockDim.x * blockDim.y * blockDim.z + rank()] =
      where * 7 + __shfl_sync(__activemask(), where, 1) + __popc(__ballot_sync(__activemask(), threadIdx.y == 1)) + gridDim.z;
}

template <class U, int Size>
__device__ U* scratch() {
  __shared__ U kept[Size];
  return kept;
}
struct Pair { int a, b; };
__shared__ int at_file_scope[64];
extern __shared__ int everywhere[];
#define DECLARE_TILE(name, size) __shared__ volatile int name##_tile[size]

__global__ void __launch_bounds__(64) sharing(int* __restrict__ v) {
  extern __shared__ __align__(16) unsigned char bytes[];
  __shared__ int rows[2][64], total, *chosen;
  __shared__ union { Pair pair; long long whole; } both;
  static __shared__ __align__(32) half halves[64];
  DECLARE_TILE(own, 64);
  const int t = threadIdx.x;
  auto put = [=](int value) { rows[1][t] = value; };
  auto get = [](int i) { return rows[1][i] + total; };
  scratch<int, 64>()[t] = t, scratch<short, 64>()[t] = 2 * t, own_tile[t] = 3 * t, halves[t] = t;
  reinterpret_cast<int*>(bytes)[t] = v[t], at_file_scope[t] = 5 * t;
  put(7 * t);
  if (t == 0) total = 1000, chosen = rows[1] + 5, both.pair = {1, 2};
  __syncthreads();
  v[t] = scratch<int, 64>()[63 - t] + scratch<short, 64>()[t ^ 1] + own_tile[t ^ 2] + everywhere[t ^ 33] + get(t ^ 40) +
         at_file_scope[t ^ 35] + *chosen + int(both.whole >> 32) + __half2int_rn(halves[t ^ 9]) + size_t(halves) % 32 + sizeof rows;
}

__global__ void guard(int* v, int n) {
  __shared__ int tile[128];
  const int t = threadIdx.x;
  if (t >= n) return;
  const int mine = v[t], twice[2] = {v[t], mine};
  tile[t] = mine + twice[0];
  __syncthreads();
#pragma unroll
  for (int step = 64; step; step /= 2) {
    if (t < step && t + step < n) tile[t] += tile[t + step];
    __syncthreads();
  }
  v[t] = tile[0] + mine;
}

__global__ void hidden_guard(int* v) {
  __shared__ int tile[128];
  cg::thread_block block = cg::this_thread_block();
  bool leaves = false;
  if (rank() < 40) leaves = true;
  if (leaves) {
    v[rank()] = -1;
    return;
  }
  tile[rank()] = v[rank()];
  block.sync();
  v[rank()] = tile[167 - rank()];
}

__global__ void leaves_a_loop(int* v) {
  __shared__ int tile[128];
  const int t = threadIdx.x;
  tile[t] = v[t];
  int width = 64;
  while (true) {
    __syncthreads();
    if (t >= width) return;
    int other = tile[t + width];
    v[t] = tile[t] += other;
    if (width == 1) break;
    width /= 2;
  }
  v[0] += 1000;
}

__global__ void uneven_loop(int* v, int n) {
  __shared__ int tile[96];
  for (int i = threadIdx.x; i < n; i += blockDim.x) {
    tile[threadIdx.x] = v[i];
    __syncthreads();
    v[i] = tile[threadIdx.x / 2] + i;
    __syncthreads();
  }
}

__global__ void under_a_branch(int* v, int n) {
  __shared__ int tile[128];
  if (threadIdx.x < n) {
    tile[threadIdx.x] = v[threadIdx.x];
    __syncthreads();
    v[threadIdx.x] = tile[n - 1 - threadIdx.x];
  } else
    v[threadIdx.x] = -5;
}

__global__ void votes(int* v) {
  const int t = threadIdx.x;
  v[t] = __syncthreads_count(v[t] > 50) * 100 + __syncthreads_and(t < 99) * 10 + __syncthreads_or(t == 69);
}

__global__ void in_step(int* v) {
  __shared__ int tile[64];
  const int t = threadIdx.x;
  tile[t] = v[t];
  __syncthreads();
  if (t >= 32) return;
  volatile int* s = tile;
  s[t] += s[t + 32]; s[t] += s[t + 16]; s[t] += s[t + 8]; s[t] += s[t + 4]; s[t] += s[t + 2]; s[t] += s[t + 1];
  if (t == 0) v[0] = s[0];
}

__device__ __noinline__ int ragged_sum(unsigned mask, int value) {
  int total = 0;
  for (unsigned left = mask; left; left &= left - 1) total += __shfl_sync(mask, value, __ffs(left) - 1);
  return total;
}
__global__ void ragged(int* v) {
  const int t = threadIdx.x, value = v[t];
  const unsigned odd = __ballot_sync(t < 32 ? ~0u : 0x1fffu, value & 1);
  if (value & 1) v[t] = ragged_sum(odd, value);
}

__global__ void atomics(int* v) {
  __shared__ float sum;
  __shared__ double wide;
  __shared__ unsigned short narrow[2];
  if (threadIdx.x == 0) sum = wide = narrow[0] = narrow[1] = 0;
  __syncthreads();
  const int t = threadIdx.x;
  atomicAdd(&sum, t), atomicAdd(&wide, 0.5), atomicMax(v, t * 3), atomicSub(v + 1, t), atomicXor(v + 2, t * t);
  atomicInc((unsigned*)v + 3, 200), atomicAdd((unsigned long long*)(v + 4), 1ull << 31), atomicCAS(narrow + 1, 0, 9);
  __syncthreads();
  if (t == 0) v[33] = sum + wide + narrow[1] + narrow[0];
}

__global__ void precision(int* v, T big, T tiny) {
  const T x = v[threadIdx.x] + 1;
  int* out = v + 64 + 12 * threadIdx.x;
  out[0] = (big + x) - big, out[1] = __float_as_int(tiny * x), out[2] = __float_as_int(x / N);
  out[3] = __float_as_int(sqrtf(x)), out[4] = isnan(sqrtf(-x)) + 2 * isinf(big * big * big * big * big);
  out[5] = __float_as_int(x * 0.1f + big / 1e8f), out[6] = lroundf(x / 2) + lrintf(x / 2) + min(x, NAN) + max(-1, 2u) % 7;
  out[7] = rintf(100 * rsqrtf(x)) + rintf(9 * sinpif(x / 6)) + rintf(__expf(x / 50)), out[8] = __umulhi(x, ~0u) + __clz(x);
  T sine, cosine;
  sincosf(x, &sine, &cosine);
  out[9] = rintf(50 * sine + 90 * cosine), out[10] = __mul64hi(-(1ll << 60), x), out[11] = sizeof(float3) + alignof(double4);
}

int main(int argc, char**) {
  SHOW(shapes, dim3(2, 3, 2), dim3(5, 4, 3));
  SHOW(shapes, dim3(1, 2, 2), dim3(32, 2, 3));
  SHOW(shapes, 3, dim3(16, 16));
  SHOW(shapes, 2, 45);
  SHOW(sharing, 1, 64);
  SHOW(guard, 1, 128, 77);
  SHOW(hidden_guard, 1, 128);
  SHOW(leaves_a_loop, 1, 128);
  SHOW(uneven_loop, 1, 96, 250);
  SHOW(under_a_branch, 1, 128, 50);
  SHOW(votes, 1, 70);
  SHOW(in_step, 1, 64);
  SHOW(ragged, 1, 45);
  SHOW(atomics, 1, 100);
  SHOW(precision, 1, 64, 1e8, 1e-42f);
  const T big = 1e8f * argc, tiny = 1e-42f * argc;
  printf("host %g %g\n", (big + argc) - big, tiny * 3);
}
