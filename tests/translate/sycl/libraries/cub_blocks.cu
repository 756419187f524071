// CUB's classes for a block of 40 threads with three items each.
#include <cub/block/block_shuffle.cuh>
#include <cub/cub.cuh>

#include "numbers.h"

constexpr int threads = 40, each = 3, count = threads * each, rows = 22;

struct Running {
  int total;
  __device__ int operator()(int sum) { return (total += sum) - sum; }
};
struct Add {
  __device__ int operator()(int a, int b) const { return a + b; }
};
struct Subtract {
  __device__ int operator()(int a, int b) const { return a - 2 * b; }
};
struct Rises {
  __device__ bool operator()(int a, int b) const { return a < b; }
};
struct RisesAtEven {
  __device__ bool operator()(int a, int b, int place) const { return a < b && place % 2 == 0; }
};

__global__ void blocks(const int* in, int* out) {
  using Scan = cub::BlockScan<int, threads>;
  using Flags = cub::BlockDiscontinuity<int, threads>;
  using Differences = cub::BlockAdjacentDifference<int, threads>;
  using Shuffle = cub::BlockShuffle<int, threads>;
  using Exchange = cub::BlockExchange<int, threads, each>;
  using Histogram = cub::BlockHistogram<int, threads, each, 7>;
  __shared__ union {
    Scan::TempStorage scan;
    Flags::TempStorage flags;
    Differences::TempStorage differences;
    Shuffle::TempStorage shuffle;
    Exchange::TempStorage exchange;
    Histogram::TempStorage histogram;
  } room;
  __shared__ unsigned bins[7];
  const int t = threadIdx.x;
  int items[each], a[each] = {}, b[each] = {}, total = 0;
  cub::LoadDirectBlocked(t, in, items);
  const auto keep = [&](int (&values)[each]) {
    cub::StoreDirectBlocked(t, out, values), out += count;
    __syncthreads();
  };

  Running running{100};
  Scan(room.scan).ExclusiveSum(items, a, running), keep(a);
  Scan(room.scan).InclusiveSum(items, a, running), keep(a);
  Scan(room.scan).ExclusiveScan(items[0], a[0], Add(), running), keep(a);
  Scan(room.scan).InclusiveScan(items, a, 5, Add(), total), a[0] += total, keep(a);
  Scan(room.scan).ExclusiveSum(items, a, total), a[0] += total, keep(a);
  Flags(room.flags).FlagHeads(a, items, Rises()), keep(a);
  Flags(room.flags).FlagTails(a, items, RisesAtEven(), -9), keep(a);
  Flags(room.flags).FlagHeadsAndTails(a, 9, b, items, RisesAtEven()), keep(a), keep(b);
  Differences(room.differences).SubtractLeft(items, a, Subtract()), keep(a);
  Differences(room.differences).SubtractRight(a, a, Subtract(), 50), keep(a);
  Differences(room.differences).SubtractLeftPartialTile(items, a, Subtract(), 50, 7), keep(a);
  Differences(room.differences).SubtractRightPartialTile(items, a, Subtract(), 50), keep(a);
  Shuffle(room.shuffle).Offset(items[1], a[0], -3), keep(a);
  Shuffle(room.shuffle).Rotate(items[2], a[1], 5), keep(a);
  Shuffle(room.shuffle).Up(items, a, total), a[2] += total, keep(a);
  Shuffle(room.shuffle).Down(items, a, total), a[1] += total, keep(a);
  for (int i = 0; i < each; ++i) b[i] = (t * each + i) * 7 % count;
  Exchange(room.exchange).ScatterToBlocked(items, a, b), keep(a);
  Exchange(room.exchange).ScatterToStriped(a, b), keep(a);
  for (int i = 0; i < each; ++i) b[i] = items[i] + 3;
  Histogram(room.histogram).Histogram(b, bins);
  __syncthreads();
  a[0] = bins[t % 7], keep(a);
}

__global__ void sorts(const int* in, int* out) {
  using Merge = cub::BlockMergeSort<int, 32, each, int>;
  using Radix = cub::BlockRadixSort<int, 32, each, int>;
  __shared__ Merge::TempStorage merge;
  __shared__ Radix::TempStorage radix;
  const int t = threadIdx.x;
  int keys[each], places[each] = {t * each, t * each + 1, t * each + 2};
  cub::LoadDirectBlocked(t, in, keys);
  Radix(radix).SortDescending(keys, places);
  cub::StoreDirectBlocked(t, out, places);
  Merge(merge).StableSort(keys, places, Rises(), 80, 99);
  cub::StoreDirectBlocked(t, out + count, places, 80);
}

int main() {
  const Array<int> in(count, 2), out(std::vector<int>(rows * count));
  blocks<<<1, threads>>>(in, out);
  sorts<<<1, 32>>>(in, out.at + (rows - 2) * count);
  const std::vector<int> results = out.read();
  for (int row = 0; row < rows; ++row) {
    long digest = 0;
    for (int i = 0; i < count; ++i) digest += results[row * count + i] * (i * i + 1L);
    printf("%d: %d %d %ld\n", row, results[row * count], results[row * count + count - 1], digest);
  }
}
