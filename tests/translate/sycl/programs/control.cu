// Warp functions amid control flow that a vectorising compiler finds hard, and barriers after early exits.
#include <cooperative_groups.h>

#include "show.h"

namespace cg = cooperative_groups;

__device__ int odd_lanes_trade(int x) {
  const unsigned odd = __ballot_sync(~0u, x & 1);
  if (x & 1) x += __shfl_sync(odd, x, __ffs(odd) - 1) + __popc(__ballot_sync(odd, x > 50));
  return x;
}

__global__ void switches(int* v) {
  int x = v[threadIdx.x];
  const unsigned same = __match_any_sync(~0u, x % 4);
  switch (x % 4) {
    case 0: x += __reduce_max_sync(same, x); break;
    case 1: x -= __shfl_sync(same, x, 31 - __clz(same));
    case 2: x *= 2; break;
    default: x = __all_sync(same, x > 5);
  }
  v[threadIdx.x] = x;
}

struct Sorted { int at[40]; };
__device__ __noinline__ Sorted sorted(const int* from, int n) {
  Sorted s{};
  for (int i = 0; i < n; ++i) {
    int j = i;
    for (; j > 0 && s.at[j - 1] > from[i]; --j) s.at[j] = s.at[j - 1];
    s.at[j] = from[i];
  }
  return s;
}
__global__ void private_arrays(int* v) {
  const int t = threadIdx.x;
  const Sorted a = sorted(v + t, 20 + t % 20), b = sorted(v + 2 * t, 9);
  if (t == 37) printf("%d\n", a.at[5]);
  v[t + 500] = odd_lanes_trade(a.at[t % 20] + b.at[t % 9]);
}

__global__ void two_dimensional_guard(int* v, int width, int height) {
  __shared__ int tile[10][10];
  const int x = blockIdx.x * 10 + threadIdx.x, y = blockIdx.y * 10 + threadIdx.y;
  if (x >= width || y >= height) return;
  int& own = v[y * width + x];
  tile[threadIdx.y][threadIdx.x] = own;
  __syncthreads();
  own += (threadIdx.x ? tile[threadIdx.y][threadIdx.x - 1] : 0) + (threadIdx.y ? 2 * tile[threadIdx.y - 1][threadIdx.x] : 0);
}

__device__ int global_rank() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ void from_neighbour(int* v, int i, int n) {
  __shared__ int passed[64];
  if (i >= n) return;
  passed[threadIdx.x] = v[i];
  __syncthreads();
  v[i] = passed[threadIdx.x / 2];
}
__global__ void helper_waits(int* v, int n) { from_neighbour(v, global_rank(), n); }

template <int Size>
__global__ void warps_leave_first(int* v) {
  __shared__ int s[Size];
  const auto block = cg::this_thread_block();
  const auto warp = cg::tiled_partition<32>(block);
  int x = v[threadIdx.x];
  if (warp.meta_group_rank() == 3) return;
  for (int d = 16; d; d /= 2) x += warp.shfl_down(x, d);
  s[threadIdx.x] = x;
  cg::sync(block);
  v[threadIdx.x] = s[(threadIdx.x + 32) % 96] + warp.any(x > 1700);
}

__global__ void iterates_to_rest(int* v) {
  __shared__ int label[96];
  __shared__ bool changed;
  const int t = threadIdx.x;
  label[t] = v[t];
  do {
    __syncthreads();
    if (t == 0) changed = false;
    const int least = min(label[t], label[t - t % 12 + (t + 1) % 12]);
    __syncthreads();
    if (least < label[t]) label[t] = least, changed = true;
    __syncthreads();
  } while (changed);
  v[t] = label[t];
}

__global__ void one_thread(int* v) { v[0] = __popc(__activemask()) + warpSize + __shfl_sync(1, 7, 0); }

int main() {
  SHOW(switches, 1, 64);
  SHOW(private_arrays, 1, 64);
  SHOW(two_dimensional_guard, dim3(3, 2), dim3(10, 10), 27, 13);
  SHOW(helper_waits, 3, 64, 150);
  SHOW(warps_leave_first<128>, 1, 128);
  SHOW(iterates_to_rest, 1, 96);
  SHOW(one_thread, 1, 1);
}
