// Warp intrinsics, cooperative groups and libcu++, in blocks that are two-dimensional and that end in half a wave.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/std/array>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#include <cuda/std/utility>

#include "harness.h"

namespace cg = cooperative_groups;

// Records a value that only some threads compute.
#define RECORD_IF(condition, ...)                    \
  do {                                               \
    u64 bits = 0;                                    \
    if (condition) bits = result_bits(__VA_ARGS__);  \
    record("if " #condition ": " #__VA_ARGS__, bits); \
  } while (0)

__device__ float noise() { return __fmul_rn(int(random_bits(5) % 20001 - 10000), 0.017f); }

__global__ void intrinsics(Recorder record) {
  const u32 all = ~0u, lane = thread() % warpSize, v = random_bits(0), few = v % 5, warp = thread() / 32;
  const u64 wide = random_bits(1);
  for (int width = 1; width <= 32; width *= 2) {
    RECORD(__shfl_sync(all, v, int(wide % 100) - 30, width));
    RECORD(__shfl_up_sync(all, wide, warp * 3 % 40, width));
    RECORD(__shfl_down_sync(all, noise(), warp * 3 % 40, width));
    RECORD(__shfl_xor_sync(all, double(v), warp * 5 % 32, width));
  }
  RECORD(__shfl_sync(all, v, 37) + __shfl_down_sync(all, v, 16) + __shfl_up_sync(all, v, 1) + __shfl_xor_sync(all, v, 31));
  RECORD(sizeof __shfl_sync(all, char(v), 0) + __shfl_sync(all, short(v), 3) + __shfl_sync(all, few == 1, 2));
  RECORD(__high2float(__shfl_xor_sync(all, __floats2half2_rn(lane, warp + lane), 3)));
  RECORD(__ballot_sync(all, few));
  RECORD(__any_sync(all, thread() == 40) + 2 * __all_sync(all, thread() != 70) + 4 * __uni_sync(all, thread() > 100));
  RECORD(__match_any_sync(all, few));
  RECORD(__match_any_sync(all, u64(few) << 40));
  RECORD(__match_any_sync(all, few == 0 ? 0.0f : few == 1 ? -0.0f : nanf("")));
  int same;
  RECORD(__match_all_sync(all, thread() > 100, &same));
  RECORD(same);
  RECORD(__reduce_add_sync(all, v) + __reduce_add_sync(all, int(wide)));
  RECORD(__reduce_min_sync(all, v) + __reduce_max_sync(all, int(v)));
  RECORD(__reduce_min_sync(all, int(v)) + __reduce_max_sync(all, v));
  RECORD(__reduce_and_sync(all, v | 0xff00 | warp) + __reduce_or_sync(all, 1u << few * warp % 32) + __reduce_xor_sync(all, v));

  const u32 some = __ballot_sync(all, few < 2), peers = __match_any_sync(all, few), half = lane < 16 ? 0xffff : 0xffff0000;
  RECORD_IF(few < 2, __activemask());
  RECORD_IF(few < 2, __ballot_sync(some, v & 8));
  RECORD_IF(few < 2, __all_sync(some, few < 2) + 2 * __any_sync(some, few == 3));
  RECORD_IF(few < 2, __shfl_sync(some, v, 31 - __clz(some)));
  RECORD_IF(few < 2, __reduce_add_sync(some, v));
  RECORD_IF(few < 2, __match_any_sync(some, v & 16));
  RECORD_IF(few < 2, __match_all_sync(some, few / 2, &same));
  RECORD_IF(warp % 2, __shfl_xor_sync(all, v, 1) + __ballot_sync(all, few));
  RECORD(__reduce_max_sync(peers, v));
  RECORD(__ballot_sync(half, few));
  RECORD(__all_sync(half, lane < 20));
  RECORD(__shfl_sync(peers, v, __ffs(peers) - 1));

  __shared__ u32 posted[96];
  posted[thread() % 96] = v;
  __syncwarp();
  RECORD(posted[thread() % 96 ^ 21]);
}

// The last warp has 8 lanes.
__global__ void ragged(Recorder record) {
  int same;
  RECORD(__ballot_sync(~0u, 1));
  RECORD(__all_sync(~0u, 1));
  RECORD(__reduce_add_sync(__activemask(), thread()));
  RECORD(__match_all_sync(~0u, 7, &same));
  RECORD(cg::coalesced_threads().size());
  RECORD(cg::tiled_partition<32>(cg::this_thread_block()).meta_group_size());
}

struct Three {
  int a, b, c;
};

template <class Group>
__device__ u64 describe(const Group& g) { return g.thread_rank() | g.size() << 10 | u64(g.meta_group_rank()) << 20 | u64(g.meta_group_size()) << 30; }

template <class Group>
__device__ u64 exchange(const Group& g, u32 v) {
  const u32 up = g.shfl_up(v, 2), down = g.shfl_down(v, 1);
  return mix(g.shfl(Three{1, 2, int(v)}, g.size() - 1).c) + mix(g.thread_rank() >= 2 ? up : 0) + (g.thread_rank() + 1 < g.size() ? down : 0);
}

template <class Group>
__device__ u64 vote(const Group& g, u32 v) {
  int same;
  return mix(g.ballot(v & 2)) + mix(g.match_any(v & 12) + 1) + g.any(v % 7 == 0) + 2 * g.all(v % 7) + mix(g.match_all(v % 16 == 0, same) + 2);
}

template <class Group>
__device__ u64 fold(const Group& g, u32 v) {
  return mix(cg::reduce(g, v, cg::plus<u32>())) + mix(cg::reduce(g, int(v), cg::less<int>())) + mix(cg::reduce(g, v, cg::bit_xor<u32>())) +
         mix(cg::inclusive_scan(g, v)) + mix(cg::exclusive_scan(g, v) + 1) + mix(cg::inclusive_scan(g, v, cg::greater<u32>()) + 2);
}

template <unsigned Size>
__global__ void tiles(Recorder record) {
  const cg::thread_block_tile<Size> tile = cg::tiled_partition<Size>(cg::this_thread_block());
  const u32 v = random_bits(0);
  RECORD(describe(tile));
  RECORD(fold(tile, v));
  RECORD(tile.shfl(v, Size / 2 + 1) + tile.any(thread() == 70) + 2 * tile.all(thread() != 200));
  RECORD(describe(cg::tiled_partition<2>(tile)));
  if constexpr (Size <= 32) {
    RECORD(exchange(tile, v) + tile.shfl_xor(v, 1));
    RECORD(vote(tile, v));
    RECORD(cg::reduce(tile, noise(), cg::plus<float>()));
    RECORD(cg::inclusive_scan(tile, noise()));
    RECORD(describe(cg::labeled_partition(tile, v % 3)));
    RECORD(describe(cg::binary_partition(tile, v & 1)));
    RECORD(fold(cg::labeled_partition(tile, v % 3), v));
    RECORD(vote(cg::binary_partition(tile, v & 1), v));
    RECORD(cg::invoke_one_broadcast(tile, [&] { return u32(tile.meta_group_rank()); }));
  }
  __shared__ u32 posted[256];
  posted[threadIdx.x] = v;
  cg::sync(tile);
  RECORD(posted[threadIdx.x ^ (Size - 1)]);
}

__device__ u32 sum_through_memory(cg::thread_group g, u32* scratch, u32 v) {
  for (u32 step = g.size() / 2; step; step /= 2) {
    scratch[g.thread_rank()] = v;
    g.sync();
    if (g.thread_rank() < step) v += scratch[g.thread_rank() + step];
    g.sync();
  }
  return v;
}

__global__ void groups(Recorder record) {
  const cg::thread_block block = cg::this_thread_block();
  const u32 v = random_bits(0);
  const bool in = v % 3;
  __shared__ u32 scratch[128];
  RECORD(block.thread_rank() + 1000 * block.size() + mix(block.group_index().x + 10 * block.thread_index().y + 100 * block.dim_threads().y));
  RECORD(cg::this_grid().thread_rank() + 1000 * cg::this_grid().size() + mix(cg::this_grid().block_rank()));
  RECORD(sum_through_memory(block, scratch, v));
  RECORD(sum_through_memory(cg::tiled_partition(block, 16), scratch + block.thread_rank() / 16 * 16, v));
  RECORD_IF(in, describe(cg::coalesced_threads()));
  RECORD_IF(in, exchange(cg::coalesced_threads(), v));
  RECORD_IF(in, vote(cg::coalesced_threads(), v));
  RECORD_IF(in, fold(cg::coalesced_threads(), v));
  RECORD_IF(in, cg::reduce(cg::coalesced_threads(), noise(), cg::plus<float>()));
  RECORD_IF(in, describe(cg::tiled_partition(cg::coalesced_threads(), 4)));
  RECORD(cg::reduce(cg::coalesced_threads(), noise(), cg::plus<float>()));
  RECORD(describe(cg::binary_partition(cg::coalesced_threads(), true)));
}

__global__ void library(Recorder record, u32* global) {
  const cg::thread_block block = cg::this_thread_block();
  const u32 t = threadIdx.x;
  __shared__ __align__(16) u32 staged[2][128];
  for (u32 i = t; i < 1024; i += 128) global[i] = mix(i);
  __syncthreads();

  cg::memcpy_async(block, staged[0], global + 3, 127 * sizeof(u32));
  cg::wait(block);
  record("cg::memcpy_async", staged[0][t * 5 % 127]);
  block.sync();

  if (t < 32) __pipeline_memcpy_async(&staged[0][4 * t], global + 4 * t + 128, 16, 4);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  block.sync();
  record("__pipeline_memcpy_async", staged[0][127 - t]);

#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (t == 0) init(&barrier, block.size());
  block.sync();
  for (u32 round = 0; round < 3; ++round) {
    cuda::memcpy_async(block, staged[0], global + 128 * round, cuda::aligned_size_t<16>(512), barrier);
    barrier.arrive_and_wait();
    record("cuda::barrier", staged[0][t ^ 99]);
    barrier.wait(barrier.arrive());
  }

  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state, split_state;
  auto pipe = cuda::make_pipeline(block, &state);
  u64 total = 0;
  for (u32 used = 0, fetched = 0; used < 7; ++used) {
    for (; fetched < 7 && fetched < used + 2; ++fetched) {
      pipe.producer_acquire();
      cuda::memcpy_async(block, staged[fetched % 2], global + 128 * fetched, 512, pipe);
      pipe.producer_commit();
    }
    pipe.consumer_wait();
    total = mix(total + staged[used % 2][t ^ 77]);
    pipe.consumer_release();
  }
  record("cuda::pipeline", total);
  block.sync();

  auto split = cuda::make_pipeline(block, &split_state, t < 64 ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  for (u32 round = 0; round < 7; ++round) {
    if (t < 64) {
      split.producer_acquire();
      cuda::memcpy_async(&staged[round % 2][2 * t], global + 128 * round + 2 * t, 8, split);
      split.producer_commit();
    } else {
      split.consumer_wait();
      total = mix(total + staged[round % 2][t * 3 % 128]);
      split.consumer_release();
    }
  }
  record("cuda::pipeline with roles", total);
  block.sync();

  cuda::atomic_ref<u32, cuda::thread_scope_device> shared_word(global[0]), own(global[t + 1]);
  shared_word.fetch_add(t, cuda::memory_order_relaxed);
  block.sync();
  RECORD(shared_word.load(cuda::std::memory_order_acquire));
  RECORD(own.fetch_min(0x80000000));
  RECORD(own ^= t);
  RECORD(own--);
  u32 expected = 0x7fffffff + t;
  RECORD(own.compare_exchange_strong(expected, 5));
  RECORD(own.exchange(expected) + expected);
  __shared__ cuda::atomic<float, cuda::thread_scope_block> sum;
  if (t == 0) sum = 0.5f;
  block.sync();
  sum += float(t);
  block.sync();
  RECORD(sum.load());
  cuda::std::array<int, 2> two{{int(t), cuda::std::numeric_limits<short>::max()}};
  cuda::std::swap(two[0], two[1]);
  RECORD(two[0] - two[1] + cuda::std::is_same<int, u32>::value);
}

void run_all() {
  u32* global;
  CHECK(cudaMalloc(&global, 4096));
  run("", intrinsics, 4, dim3(24, 4));
  run("ragged ", ragged, 1, 104);
  run("tile of 4 ", tiles<4>, 2, 256);
  run("tile of 32 ", tiles<32>, 2, 256);
  run("tile of 64 ", tiles<64>, 2, 256);
  run("tile of 128 ", tiles<128>, 2, 256);
  run("", groups, 3, dim3(16, 8));
  run("", library, 1, 128, global);
}
