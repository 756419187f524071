// Warp code as people write it: odd blocks, early exits, leaders, per-warp loops and old-style reductions.
#include "show.h"
#include <cstdint>
constexpr unsigned ALL = 0xFFFFFFFF;
KERNEL(two_axes) {
  int t = threadIdx.y * blockDim.x + threadIdx.x;
  out[t] = __shfl_down_sync(ALL, in[t], 5) + 1000 * __popc(__ballot_sync(ALL, in[t] > 40));
}
KERNEL(ragged_block) {
  unsigned mask = threadIdx.x < 64 ? ALL : 0xffff;
  out[threadIdx.x] = __reduce_max_sync(mask, in[threadIdx.x]) + 1000 * __all_sync(mask, threadIdx.x >= 32);
}
KERNEL(early_exit) {
  if (threadIdx.x / 32 == 1) return;
  out[threadIdx.x] = __any_sync(ALL, in[threadIdx.x] == 48) + 2 * __shfl_xor_sync(ALL, in[threadIdx.x], 17);
}
KERNEL(trips_by_warp) {
  int v = in[threadIdx.x];
  for (int i = 0; i <= threadIdx.x / warpSize; ++i) v += __shfl_sync(ALL, v, i + 1);
  while (__any_sync(ALL, v > 10)) v = v / 3 + 1;
  out[threadIdx.x] = v;
}
KERNEL(arm_by_warp) {
  int v = in[threadIdx.x], warp = threadIdx.x >> 5;
  if (warp & 1) v = __shfl_up_sync(ALL, v, 3);
  else v = __shfl_down_sync(ALL, v, 3) + __ballot_sync(ALL, v & 1) % 1000;
  out[threadIdx.x] = v;
}
KERNEL(peers) {
  unsigned same = __match_any_sync(ALL, in[threadIdx.x] % 5);
  int all, leader = __ffs(same) - 1;
  unsigned whole = __match_all_sync(ALL, (long long)(threadIdx.x / 32) << 40, &all);
  if (threadIdx.x % 32 == leader) atomicAdd(&out[200 + in[threadIdx.x] % 5], __popc(same));
  out[threadIdx.x] = __shfl_sync(same, in[threadIdx.x], leader) + all + (whole == ALL) + __fns(same, 0, 2) % 64 * 1000;
}
KERNEL(wide_values) {
  double d = __shfl_xor_sync(-1, in[threadIdx.x] * 0.5, 1);
  uint64_t u = __shfl_down_sync(-1, uint64_t(in[threadIdx.x]) << 33, 2, 16);
  short s = __shfl_up_sync(-1, short(-in[threadIdx.x]), 1, 4);
  bool b = __shfl_sync(-1, in[threadIdx.x] > 50, -1);
  out[threadIdx.x] = int(d * 2) + int(u >> 26) + s * 7 + b + __shfl_xor_sync(-1, in[threadIdx.x], 12, 8) * 100000;
}
KERNEL(synced_memory) {
  __shared__ int s[128];
  int t = threadIdx.x, lane = t % warpSize;
  s[t] = in[t];
  __syncwarp();
  for (int d = 16; d; d /= 2) {
    int other = lane < d ? s[t + d] : 0;
    __syncwarp();
    s[t] += other;
    __syncwarp();
  }
  out[t] = s[t - lane] + __syncthreads_count(in[t] & 1) * 10000 + __syncthreads_or(t == 99) + __syncthreads_and(t);
}
template <int Width = 32, class T>
__device__ T total(T v, int width = warpSize) {
#pragma unroll
  for (int d = Width / 2; d; d /= 2) v += ::__shfl_xor_sync(ALL, v, d, width);
  return v;
}
KERNEL(helpers) {
  auto first = [](auto v) { return __shfl_sync(ALL, v, 0); };
  const auto votes = __ballot_sync(ALL, in[threadIdx.x] % 3);
  out[threadIdx.x] = total(in[threadIdx.x]) + total<8>(1.5f) + first(threadIdx.x) + sizeof(votes) + (~votes >> 28) +
                     __brev(votes) % 7 + __uni_sync(ALL, threadIdx.x < 40) + (__activemask() == ALL);
}
int main() {
  SHOW(two_axes, dim3(12, 8));
  SHOW(ragged_block, 80);
  SHOW(early_exit);
  SHOW(trips_by_warp);
  SHOW(arm_by_warp);
  SHOW(peers);
  SHOW(wide_values);
  SHOW(synced_memory);
  SHOW(helpers);
}
