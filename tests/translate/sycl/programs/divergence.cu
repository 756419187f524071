// Warp functions where only some of a warp, or only some warps, arrive.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "show.h"

namespace cg = cooperative_groups;
constexpr unsigned FULL = 0xffffffff;

template <class T>
__inline__ __device__ T warp_total(T value) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(FULL, value, offset);
  return value;
}
__inline__ __device__ float block_total(float value) {
  static __shared__ float parts[32];
  int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
  value = warp_total(value);
  if (lane == 0) parts[warp] = value;
  __syncthreads();
  value = threadIdx.x < blockDim.x / warpSize ? parts[lane] : 0;
  if (warp == 0) value = warp_total(value);
  return value;
}
__global__ void first_warp_finishes(int* v, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += v[i];
  sum = block_total(sum);
  if (threadIdx.x == 0) v[1000 + blockIdx.x] = sum;
}

__global__ void warp_per_row(int* v, int rows) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  double sum = 0;
  for (int i = threadIdx.x; i < 50 + row; i += 32) sum += v[row * 60 + i];
  sum = warp_total(sum);
  if (!threadIdx.x) v[900 + row] = sum;
}

__global__ void syncwarp_tail(int* v) {
  __shared__ int s[256];
  const unsigned t = threadIdx.x;
  s[t] = v[t];
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 32; half >>= 1) {
    if (t < half) s[t] += s[t + half];
    __syncthreads();
  }
  if (t < 32) {
    int sum = s[t];
    for (int step = 32; step; step /= 2) {
      sum += s[t + step];
      __syncwarp();
      s[t] = sum;
      __syncwarp();
    }
  }
  __syncthreads();
  v[t] = s[0] + t;
}

__global__ void syncwarp_uneven(int* v) {
  __shared__ int s[4][32];
  const int lane = threadIdx.x & 31, warp = threadIdx.x >> 5;
  int x = v[threadIdx.x];
  for (int round = 0; round <= warp * 2; ++round) {
    s[warp][lane] = x;
    __syncwarp();
    x = x * 3 + s[warp][(lane + 5) % 32];
    __syncwarp();
  }
  if (lane < 12) {
    s[warp][lane] = x & 255;
    __syncwarp(0xfff);
    x = s[warp][11 - lane];
  }
  v[threadIdx.x] = x;
}

__global__ void halves_apart(int* v) {
  int x = v[threadIdx.x];
  if (threadIdx.x % 32 < 16) x = __shfl_xor_sync(0x0000ffff, x, 3) * 2;
  else x = __shfl_sync(0xffff0000, x, 20) + __popc(__ballot_sync(0xffff0000, x & 1));
  v[threadIdx.x] = x;
}

__global__ void dropping_out(int* v) {
  int x = v[threadIdx.x], seen = 0;
  for (unsigned mask = __ballot_sync(FULL, x > 0); x > 0; mask = __ballot_sync(mask, x > 0)) {
    seen += __shfl_sync(mask, x, 31 - __clz(mask));
    x -= 17;
  }
  v[threadIdx.x] = seen;
}

__global__ void until_all_done(int* v) {
  int x = v[threadIdx.x] + 1, steps = 0;
  while (__any_sync(FULL, x != 1)) {
    if (x != 1) x = x & 1 ? 3 * x + 1 : x / 2;
    ++steps;
  }
  v[threadIdx.x] = steps;
}

__global__ void peers(int* v) {
  const int t = threadIdx.x, key = v[t] % 5;
  const unsigned same = __match_any_sync(FULL, key);
  const int total = __reduce_add_sync(same, v[t]);
  if (t % 32 == __ffs(same) - 1) atomicAdd(v + 500 + key, total);
  v[t] = same ^ total;
}

__global__ void coalesced(int* v) {
  const int t = threadIdx.x, x = v[t];
  auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  auto side = cg::binary_partition(warp, x % 3 == 0);
  v[t + 200] = cg::reduce(side, x, cg::plus<int>()) + 1000 * cg::exclusive_scan(side, 1);
  if (x & 1) {
    cg::coalesced_group active = cg::coalesced_threads();
    v[t] = active.shfl(x, 0) + 100 * active.thread_rank() + 10000 * active.size();
  }
}

__device__ int group_total(cg::thread_group group, int* scratch, int value) {
  const int rank = group.thread_rank();
  for (int i = group.size() / 2; i > 0; i /= 2) {
    scratch[rank] = value;
    group.sync();
    if (rank < i) value += scratch[rank + i];
    group.sync();
  }
  return rank ? -1 : value;
}
__global__ void any_group(int* v) {
  extern __shared__ int scratch[];
  cg::thread_block block = cg::this_thread_block();
  const int t = block.thread_rank();
  v[t + 100] = group_total(block, scratch, v[t]);
  block.sync();
  auto tile = cg::tiled_partition(block, 16);
  v[t + 200] = group_total(tile, scratch + (t - tile.thread_rank()), v[t]);
}

__global__ void shuffles_after_leaving(int* v, int n) {
  __shared__ int part[4];
  const int t = threadIdx.x;
  if (t >= n) return;
  int sum = warp_total(v[t]);
  if (t % 32 == 0) part[t / 32] = sum;
  __syncthreads();
  if (t < 32) v[t] = __shfl_sync(FULL, part[t % 3], 2 - t % 3);
}

__global__ void helper_after_leaving(int* v, int n) {
  if (blockIdx.x >= n) return;
  const float sum = block_total(v[blockIdx.x * 64 + threadIdx.x]);
  if (threadIdx.x == 0) v[800 + blockIdx.x] = sum;
}

__global__ void narrow_rows(int* v) {
  const int t = threadIdx.y * blockDim.x + threadIdx.x;
  long long x = v[t] * 5000000000ll;
  for (int d = 4; d; d /= 2) x += __shfl_xor_sync(FULL, x, d, 8);
  v[t] = x / 1000000 + __shfl_up_sync(FULL, t, 9);
}

__device__ unsigned tickets;
__global__ void last_block(int* v) {
  __shared__ bool is_last;
  const float sum = block_total(v[blockIdx.x * 64 + threadIdx.x]);
  if (threadIdx.x == 0) {
    v[700 + blockIdx.x] = sum;
    __threadfence();
    is_last = atomicInc(&tickets, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) {
    const float all = block_total(threadIdx.x < gridDim.x ? ((volatile int*)v)[700 + threadIdx.x] : 0);
    if (threadIdx.x == 0) v[699] = all;
  }
}

int main() {
  SHOW(first_warp_finishes, 3, 128, 999);
  SHOW(warp_per_row, 3, dim3(32, 4), 10);
  SHOW(syncwarp_tail, 1, 256);
  SHOW(syncwarp_uneven, 1, 128);
  SHOW(halves_apart, 1, 96);
  SHOW(dropping_out, 1, 64);
  SHOW(until_all_done, 1, 96);
  SHOW(peers, 1, 64);
  SHOW(coalesced, 1, 96);
  SHOW(any_group, 1, 64);
  SHOW(shuffles_after_leaving, 1, 128, 96);
  SHOW(helper_after_leaving, 5, 64, 3);
  SHOW(narrow_rows, 1, dim3(8, 8));
  SHOW(last_block, 7, 64);
}
