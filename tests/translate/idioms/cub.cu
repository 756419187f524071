// CUB's block classes, logical warps and constants.
#include "show.h"
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/functional>
#include <cuda/std/functional>
struct Before {
  __device__ bool operator()(int a, int b) const { return a < b; }
};
KERNEL(blocks) {
  typedef cub::BlockScan<int, 96, cub::BLOCK_SCAN_WARP_SCANS> Scan;
  typedef cub::BlockReduce<int, 96> Reduce;
  __shared__ union { Scan::TempStorage scan; Reduce::TempStorage reduce; } room;
  int before, all;
  Scan(room.scan).ExclusiveSum(in[threadIdx.x], before, all);
  __syncthreads();
  int top = Reduce(room.reduce).Reduce(in[threadIdx.x], cuda::maximum<>{});
  out[threadIdx.x] = before + all * 10000 + (threadIdx.x ? 0 : top);
}
KERNEL(sorted) {
  using Load = cub::BlockLoad<int, 128, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Sort = cub::BlockRadixSort<int, 128, 2>;
  __shared__ typename Load::TempStorage load;
  __shared__ typename Sort::TempStorage sort;
  int keys[2];
  Load(load).Load(in, keys);
  cub::StoreDirectWarpStriped(threadIdx.x, out + 256, keys);
  Sort(sort).SortDescending(keys);
  cub::StoreDirectBlocked(threadIdx.x, out, keys);
}
KERNEL(logical_warps) {
  __shared__ cub::WarpReduce<int, 8>::TempStorage eights[16];
  __shared__ cub::WarpReduce<int>::TempStorage warps[4];
  __shared__ cub::WarpScan<int>::TempStorage scans[4];
  int t = threadIdx.x, v = in[t], all, before;
  int eighth = cub::WarpReduce<int, 8>(eights[t / 8]).Reduce(v, cuda::std::plus<>{});
  int segment = cub::WarpReduce<int>(warps[t / 32]).HeadSegmentedSum(v, t % 5 == 0);
  cub::WarpScan<int>(scans[t / 32]).ExclusiveScan(v, before, 200, cuda::minimum<>{}, all);
  out[t] = (t % 8 ? 0 : eighth) + (t % 5 ? 0 : segment * 1000);
  out[128 + t] = before * 1000 + all + cub::WarpScan<int>(scans[t / 32]).Broadcast(v, 7) * 1000000;
}
KERNEL(warp_sort) {
  using Sort = cub::WarpMergeSort<int, 2>;
  __shared__ Sort::TempStorage room[4];
  int keys[2] = {in[2 * threadIdx.x], in[2 * threadIdx.x + 1]};
  Sort(room[threadIdx.x / 32]).Sort(keys, Before());
  out[threadIdx.x] = keys[0] * 1000 + keys[1];
}
int main() {
  SHOW(blocks, 96);
  SHOW(sorted);
  SHOW(logical_warps);
  SHOW(warp_sort);
}
