// Cooperative groups through using-directives, base classes, scans and partitions.
#include "show.h"
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
using namespace cooperative_groups;
__device__ int sum(thread_group g, int* room, int v) {
  for (int d = g.size() / 2; d; d /= 2) {
    room[g.thread_rank()] = v;
    g.sync();
    if (g.thread_rank() < d) v += room[g.thread_rank() + d];
    g.sync();
  }
  return v;
}
KERNEL(any_group) {
  __shared__ int room[128];
  thread_block block = this_thread_block();
  int whole = sum(block, room, in[block.thread_rank()]);
  thread_group part = tiled_partition(block, 16);
  out[block.thread_index().x] = whole + sum(part, room + block.thread_rank() / 16 * 16, in[threadIdx.x]) + block.group_dim().x;
}
template <unsigned N, class Parent>
__device__ int rotate(const thread_block_tile<N, Parent>& tile, int v) {
  return tile.shfl(v, (tile.thread_rank() + 1) % tile.num_threads()) + tile.ballot(v & 1) % 1000 * 100 + tile.any(v > 98);
}
KERNEL(tiles) {
  thread_block_tile<32> warp = tiled_partition<32>(this_thread_block());
  int v = in[threadIdx.x];
  out[threadIdx.x] = rotate(warp, v) + rotate(tiled_partition<4>(warp), v) + warp.meta_group_size();
  out[128 + threadIdx.x] = inclusive_scan(warp, v) * 1000 + exclusive_scan(tiled_partition<16>(warp), v, plus<int>());
  out[256 + threadIdx.x] = cooperative_groups::reduce(warp, v, [](int a, int b) { return a ^ b; }) + reduce(warp, v * 0.5f, less<float>());
  out[384 + threadIdx.x] = warp.match_any(v % 4) + warp.shfl_xor(make_int2(v, 1), 3).x;
}
KERNEL(partitions) {
  auto warp = tiled_partition<32>(this_thread_block());
  int v = in[threadIdx.x];
  auto odd = binary_partition(warp, v & 1);
  auto same = labeled_partition(warp, v % 3);
  out[threadIdx.x] = reduce(odd, v, plus<int>()) * 100 + same.thread_rank() + same.shfl(v, 0) * 1000000;
  out[128 + threadIdx.x] = invoke_one_broadcast(warp, [&] { return int(threadIdx.x / 32); });
}
KERNEL(copies) {
  __shared__ int staged[128];
  auto block = this_thread_block();
  memcpy_async(block, staged, in + 128 * block.group_index().x, sizeof staged);
  wait(block);
  grid_group grid = this_grid();
  out[grid.thread_rank()] = staged[127 - threadIdx.x] + grid.size() + grid.block_rank();
}
int main() {
  SHOW(any_group);
  SHOW(tiles);
  SHOW(partitions);
  SHOW(copies, 128, 2);
}
