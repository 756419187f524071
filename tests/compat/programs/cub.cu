// The parts of CUB that know the size of a warp.
#include <cub/cub.cuh>

#include "harness.h"

// Associative, and not commutative.
struct Compose {
  __device__ u64 operator()(u64 a, u64 b) const { return u64(u32(a >> 32) * u32(b >> 32)) << 32 | u32(u32(a) * u32(b >> 32) + u32(b)); }
};

template <int Threads>
__global__ void collectives(Recorder record) {
  constexpr int stride = Threads == 12 ? 32 : Threads;
  const int warp = threadIdx.x / stride, lane = threadIdx.x % stride;
  __shared__ typename cub::WarpReduce<float, Threads>::TempStorage sums[12];
  __shared__ typename cub::WarpReduce<u64, Threads>::TempStorage folds[12];
  __shared__ typename cub::WarpScan<u64, Threads>::TempStorage scans[12];
  const u64 v = random_bits(0) | 1ull << 32;
  const bool head = lane == 0 || v % 5 == 0;
  u64 r[12] = {}, total = 0;
  if (lane < Threads) {
    cub::WarpReduce<u64, Threads> fold(folds[warp]);
    cub::WarpScan<u64, Threads> scan(scans[warp]);
    const float sum = cub::WarpReduce<float, Threads>(sums[warp]).Sum(Threads == 12 ? v % 99 : v % 9999 / 7.0f);
    r[0] = lane ? 0 : result_bits(sum);
    r[1] = fold.Reduce(v, Compose{}) * !lane, __syncwarp(__activemask());
    r[2] = fold.Sum(v, 5) * !lane, __syncwarp(__activemask());
    r[3] = fold.HeadSegmentedSum(v, head) * head, __syncwarp(__activemask());
    r[4] = fold.TailSegmentedReduce(v, v % 7 == 0 || lane == Threads - 1, Compose{}) * !lane;
    scan.InclusiveSum(v, r[5]), __syncwarp(__activemask());
    scan.ExclusiveSum(v, r[6], total), __syncwarp(__activemask());
    scan.InclusiveScan(v, r[7], Compose{}), __syncwarp(__activemask());
    scan.ExclusiveScan(v, r[8], 3ull << 32 | 9, Compose{}), __syncwarp(__activemask());
    scan.Scan(v, r[9], r[10], 3ull << 32 | 9, Compose{}), __syncwarp(__activemask());
    r[11] = scan.Broadcast(v, 3) + total;
  }
  const char* const names[] = {"Sum", "Reduce", "Sum of 5", "HeadSegmentedSum", "TailSegmentedReduce", "InclusiveSum", "ExclusiveSum",
                               "InclusiveScan", "ExclusiveScan", "Scan, inclusive", "Scan, exclusive", "Broadcast"};
  for (int i = 0; i < 12; ++i) record(names[i], r[i]);
}

__global__ void arrangements(Recorder record, u32* global) {
  const int t = threadIdx.x;
  for (int i = t; i < 512; i += 96) global[i] = mix(i);
  __syncthreads();
  u32 items[3];
  const auto digest = [&] { return mix(mix(mix(items[0]) + items[1]) + items[2]); };
  RECORD(cub::WarpMask<8>(t % 32 / 8));
  RECORD(cub::ShuffleUp<32>(thread(), 3, 0, ~0u) + 1000 * cub::ShuffleDown<16>(thread(), 2, 15, ~0u) + mix(cub::ShuffleIndex<8>(thread(), 3, ~0u)));
  cub::LoadDirectWarpStriped(t, global, items, 250, 7u);
  record("LoadDirectWarpStriped", digest());

  using Exchange = cub::BlockExchange<u32, 96, 3>;
  using Load = cub::BlockLoad<u32, 96, 3, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using WarpLoad = cub::WarpLoad<u32, 3, cub::WARP_LOAD_STRIPED>;
  __shared__ Exchange::TempStorage exchange;
  __shared__ Load::TempStorage load;
  __shared__ WarpLoad::TempStorage warp_load[3];
  Exchange(exchange).WarpStripedToBlocked(items, items);
  record("WarpStripedToBlocked", digest());
  __syncthreads();
  Load(load).Load(global + 5, items);
  record("BlockLoad", digest());
  Exchange(exchange).BlockedToWarpStriped(items, items);
  record("BlockedToWarpStriped", digest());
  __syncthreads();
  cub::StoreDirectWarpStriped(t, global, items, 200);
  __syncthreads();
  WarpLoad(warp_load[t / 32]).Load(global + t / 32 * 96, items);
  record("StoreDirectWarpStriped and WarpLoad", digest());
}

void run_all() {
  u32* global;
  CHECK(cudaMalloc(&global, 2048));
  run("32 ", collectives<32>, 1, 96);
  run("8 ", collectives<8>, 1, 96);
  run("12 ", collectives<12>, 1, 96);
  run("", arrangements, 1, 96, global);
}
