// Written by portkit. Cooperative groups on 32-lane warps, with their partitions, reductions, scans and copies.
#pragma once

#include "portkit_pipeline.h"
#include "portkit_warp.h"

namespace pk_cooperative_groups {}

#ifdef PK_KERNELS

namespace pk_cooperative_groups {

class thread_group {
 public:
  enum class Kind { lanes, waves, block, grid };

  PK_DEVICE explicit thread_group(Kind kind, unsigned lanes_or_size = 0) : kind_(kind), lanes_or_size_(lanes_or_size) {}

  PK_DEVICE unsigned long long num_threads() const {
    if (kind_ == Kind::lanes) return __builtin_popcount(lanes());
    if (kind_ == Kind::waves) return lanes_or_size_;
    return pk_detail::threads_in_block() * (kind_ == Kind::grid ? 1ull * pk_gridDim().x * pk_gridDim().y * pk_gridDim().z : 1);
  }
  PK_DEVICE unsigned long long size() const { return num_threads(); }

  PK_DEVICE unsigned long long thread_rank() const {
    if (kind_ == Kind::lanes) return __builtin_popcount(lanes() & pk_lanemask_lt());
    if (kind_ == Kind::waves) return pk_detail::thread_in_block() % lanes_or_size_;
    return pk_detail::thread_in_block() + (kind_ == Kind::grid ? block_in_grid() * pk_detail::threads_in_block() : 0);
  }

  PK_DEVICE void sync() const {
    if (kind_ == Kind::lanes) pk_syncwarp();
    else if (kind_ == Kind::block) pk_syncthreads();
#ifndef PORTKIT_SYCL
    else if (kind_ == Kind::waves) sync_waves(lanes_or_size_);
    else __ockl_grid_sync();
#endif
  }

  // The members of the group within this thread's warp.
  PK_DEVICE unsigned lanes() const { return kind_ == Kind::lanes ? lanes_or_size_ : pk_detail::all_lanes; }

 protected:
  static PK_DEVICE unsigned long long block_in_grid() {
    return (1ull * pk_blockIdx().z * pk_gridDim().y + pk_blockIdx().y) * pk_gridDim().x + pk_blockIdx().x;
  }

  // Tiles of 64 threads and more are whole waves, which can wait for each other. Each tile counts its arrivals.
  static PK_DEVICE unsigned* tile_arrivals() {
    PK_DECLARE_SHARED(counters, unsigned[32]);
    return counters;
  }

  static PK_DEVICE void sync_waves(unsigned size) {
    unsigned* const counter = tile_arrivals() + (1024 + pk_detail::thread_in_block()) / size;
    const unsigned round = PK_SCOPED(fetch_add)(counter, 1, __ATOMIC_ACQ_REL, PK_BLOCK_SCOPE) / size;
    pk_syncwarp();
    while (PK_SCOPED(load)(counter, __ATOMIC_ACQUIRE, PK_BLOCK_SCOPE) / size == round) pk_nanosleep(0);
  }

 private:
  Kind kind_;
  unsigned lanes_or_size_;
};

class thread_block : public thread_group {
 public:
  PK_DEVICE thread_block() : thread_group(Kind::block) {}

  static PK_DEVICE void sync() { pk_syncthreads(); }
  static PK_DEVICE unsigned thread_rank() { return pk_detail::thread_in_block(); }
  static PK_DEVICE unsigned num_threads() { return pk_detail::threads_in_block(); }
  static PK_DEVICE unsigned size() { return num_threads(); }
  static PK_DEVICE dim3 group_index() { return {pk_blockIdx().x, pk_blockIdx().y, pk_blockIdx().z}; }
  static PK_DEVICE dim3 thread_index() { return {pk_threadIdx().x, pk_threadIdx().y, pk_threadIdx().z}; }
  static PK_DEVICE dim3 dim_threads() { return {pk_blockDim().x, pk_blockDim().y, pk_blockDim().z}; }
  static PK_DEVICE dim3 group_dim() { return dim_threads(); }

  static PK_DEVICE void reset_tile_arrivals() {
    pk_syncthreads();
    if (thread_rank() < 32) tile_arrivals()[thread_rank()] = 0;
    pk_syncthreads();
  }
};

class grid_group : public thread_group {
 public:
  PK_DEVICE grid_group() : thread_group(Kind::grid) {}

#ifdef PORTKIT_SYCL
  // SYCL does not promise that all blocks run at once.
  PK_DEVICE bool is_valid() const { return false; }
  void sync() const = delete;
#else
  PK_DEVICE bool is_valid() const { return __ockl_grid_is_valid(); }
  PK_DEVICE void sync() const { __ockl_grid_sync(); }
#endif
  static PK_DEVICE unsigned long long block_rank() { return block_in_grid(); }
  static PK_DEVICE unsigned long long num_blocks() { return 1ull * pk_gridDim().x * pk_gridDim().y * pk_gridDim().z; }
  static PK_DEVICE unsigned long long thread_rank() { return grid_group().thread_group::thread_rank(); }
  static PK_DEVICE unsigned long long num_threads() { return grid_group().thread_group::num_threads(); }
  static PK_DEVICE unsigned long long size() { return num_threads(); }
  static PK_DEVICE dim3 block_index() { return thread_block::group_index(); }
  static PK_DEVICE dim3 dim_blocks() { return {pk_gridDim().x, pk_gridDim().y, pk_gridDim().z}; }
  static PK_DEVICE dim3 group_dim() { return dim_blocks(); }
  static PK_DEVICE dim3 dim_threads() {
    return {pk_gridDim().x * pk_blockDim().x, pk_gridDim().y * pk_blockDim().y, pk_gridDim().z * pk_blockDim().z};
  }
  static PK_DEVICE dim3 thread_index() {
    return {pk_blockIdx().x * pk_blockDim().x + pk_threadIdx().x, pk_blockIdx().y * pk_blockDim().y + pk_threadIdx().y,
            pk_blockIdx().z * pk_blockDim().z + pk_threadIdx().z};
  }
};

namespace detail {

// The lane of the member with this rank, or 32 if there is none.
PK_DEVICE unsigned lane_of_rank(unsigned lanes, unsigned rank) {
  if (rank >= unsigned(__builtin_popcount(lanes))) return 32;
  unsigned lane = 0;
#pragma unroll
  for (unsigned step = 16; step; step /= 2) {
    if (unsigned(__builtin_popcount(lanes & ((1u << (lane + step)) - 1))) <= rank) lane += step;
  }
  return lane;
}

PK_DEVICE unsigned lanes_below(unsigned lane) { return lane >= 32 ? pk_detail::all_lanes : (1u << lane) - 1; }

// One of the parts that a group was split into.
class Part : public thread_group {
 public:
  PK_DEVICE Part(Kind kind, unsigned lanes_or_size, unsigned rank, unsigned count)
      : thread_group(kind, lanes_or_size), rank_(rank), count_(count) {}
  PK_DEVICE unsigned meta_group_rank() const { return rank_; }
  PK_DEVICE unsigned meta_group_size() const { return count_; }

 private:
  unsigned rank_, count_;
};

// A group within one warp. `Group` says how a mask of lanes becomes a mask of ranks.
template <class Group>
class Lanes : public Part {
 public:
  PK_DEVICE Lanes(unsigned lanes, unsigned rank, unsigned count) : Part(Kind::lanes, lanes, rank, count) {}

  static PK_DEVICE void sync() { pk_syncwarp(); }
  PK_DEVICE int any(int predicate) const { return pk_any_sync(lanes(), predicate); }
  PK_DEVICE int all(int predicate) const { return pk_all_sync(lanes(), predicate); }
  PK_DEVICE unsigned ballot(int predicate) const { return Group::ranks(pk_ballot_sync(lanes(), predicate), lanes()); }
  template <class T>
  PK_DEVICE unsigned match_any(T value) const {
    return Group::ranks(pk_match_any_sync(lanes(), value), lanes());
  }
  template <class T>
  PK_DEVICE unsigned match_all(T value, int& all_same) const {
    return Group::ranks(pk_match_all_sync(lanes(), value, &all_same), lanes());
  }
};

template <unsigned Size>
class WarpTile : public Lanes<WarpTile<Size>> {
 public:
  PK_DEVICE WarpTile(unsigned rank, unsigned count)
      : Lanes<WarpTile>(lanes_below(Size) << (pk_lane_id() & -Size), rank, count) {}

  static PK_DEVICE unsigned ranks(unsigned mask, unsigned) { return mask >> (pk_lane_id() & -Size); }
  template <class T> PK_DEVICE T shfl(T value, int rank) const { return T(pk_shfl(value, rank, Size)); }
  template <class T> PK_DEVICE T shfl_up(T value, unsigned delta) const { return T(pk_shfl_up(value, delta, Size)); }
  template <class T> PK_DEVICE T shfl_down(T value, unsigned delta) const {
    return T(pk_shfl_down(value, delta, Size));
  }
  template <class T> PK_DEVICE T shfl_xor(T value, unsigned mask) const { return T(pk_shfl_xor(value, mask, Size)); }
};

template <unsigned Size>
class WaveTile : public Part {
 public:
  PK_DEVICE WaveTile(unsigned rank, unsigned count) : Part(Kind::waves, Size, rank, count) {}

  static PK_DEVICE void sync() { sync_waves(Size); }

  // Each warp's `lane` offers a value. Returns the offers of the tile's first `warps` warps, or of one, combined.
  template <class T, class Combine>
  PK_DEVICE T combine_warps(T value, unsigned lane, unsigned first, unsigned warps, Combine combine) const {
    PK_DECLARE_SHARED(offers, pk_detail::Array<char, sizeof(T)>[32]);
    const unsigned base = (pk_warp_id() & -(Size / 32)) + first;
    if (pk_lane_id() == lane) offers[pk_warp_id()] = pk_as<pk_detail::Array<char, sizeof(T)>>(value);
    sync();
    T total = pk_as<T>(offers[base]);
    for (unsigned warp = 1; warp < warps; ++warp) total = combine(total, pk_as<T>(offers[base + warp]));
    sync();
    return total;
  }

  template <class T>
  PK_DEVICE T shfl(T value, unsigned rank) const {
    return combine_warps(value, rank % 32, rank % Size / 32, 1, [](T a, T) { return a; });
  }
  PK_DEVICE int any(int predicate) const {
    return combine_warps(pk_any(predicate), 0, 0, Size / 32, [](int a, int b) { return a | b; });
  }
  PK_DEVICE int all(int predicate) const { return !any(!predicate); }
};

template <unsigned Size>
using TileBase = std::conditional_t<(Size <= 32), WarpTile<Size>, WaveTile<Size>>;

}  // namespace detail

class coalesced_group : public detail::Lanes<coalesced_group> {
 public:
  PK_DEVICE explicit coalesced_group(unsigned lanes, unsigned rank = 0, unsigned count = 1)
      : Lanes(lanes, rank, count) {}

  PK_DEVICE unsigned thread_rank() const { return thread_group::thread_rank(); }
  PK_DEVICE unsigned num_threads() const { return thread_group::num_threads(); }
  PK_DEVICE unsigned size() const { return num_threads(); }

  static PK_DEVICE unsigned ranks(unsigned mask, unsigned lanes) {
    unsigned packed = 0;
    for (unsigned rank = 0; lanes; lanes &= lanes - 1, ++rank) packed |= (mask >> __builtin_ctz(lanes) & 1) << rank;
    return packed;
  }

  template <class T>
  PK_DEVICE T shfl(T value, unsigned rank) const {
    const unsigned lane = detail::lane_of_rank(lanes(), size() == 32 ? rank % 32 : rank);
    return pk_detail::read_lane(value, lane < 32 ? lane : pk_lane_id());
  }
  template <class T>
  PK_DEVICE T shfl_up(T value, unsigned delta) const {
    return shfl(value, thread_rank() - (delta <= thread_rank() ? delta : 0));
  }
  template <class T>
  PK_DEVICE T shfl_down(T value, unsigned delta) const {
    return shfl(value, thread_rank() + (delta < size() - thread_rank() ? delta : 0));
  }
};

template <unsigned Size, class Parent = void>
class thread_block_tile : public thread_block_tile<Size, void> {
 public:
  using thread_block_tile<Size, void>::thread_block_tile;
};

template <unsigned Size>
class thread_block_tile<Size, void> : public detail::TileBase<Size> {
  static_assert(Size && Size <= 1024 && !(Size & (Size - 1)), "a tile's size is a power of two");
#ifdef PORTKIT_SYCL
  static_assert(Size <= 32, "the warps of a larger tile cannot wait for each other in SYCL");
#endif

 public:
  PK_DEVICE thread_block_tile(unsigned rank, unsigned count) : detail::TileBase<Size>(rank, count) {}
  static PK_DEVICE unsigned thread_rank() { return pk_detail::thread_in_block() % Size; }
  static PK_HOST_DEVICE constexpr unsigned num_threads() { return Size; }
  static PK_HOST_DEVICE constexpr unsigned size() { return Size; }
};

// Large tiles keep their own shared memory here, so this holds nothing.
template <unsigned = 0, unsigned = 0>
struct block_tile_memory {};

PK_DEVICE thread_block this_thread_block() { return {}; }
template <unsigned A, unsigned B>
PK_DEVICE thread_block this_thread_block(block_tile_memory<A, B>&) {
  return {};
}
PK_DEVICE grid_group this_grid() { return {}; }
PK_DEVICE coalesced_group coalesced_threads() { return coalesced_group(pk_activemask()); }
PK_DEVICE thread_block_tile<1> this_thread() { return {pk_detail::thread_in_block(), pk_detail::threads_in_block()}; }

template <class Group> PK_DEVICE void sync(const Group& group) { group.sync(); }
template <class Group> PK_DEVICE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> PK_DEVICE auto group_size(const Group& group) { return group.num_threads(); }

// Partitions.

template <unsigned Size, class Parent>
PK_DEVICE thread_block_tile<Size, Parent> tiled_partition(const Parent& parent) {
  if constexpr (Size > 32 && std::is_same_v<Parent, thread_block>) thread_block::reset_tile_arrivals();
  return {unsigned(parent.thread_rank() / Size), unsigned((parent.size() + Size - 1) / Size)};
}

PK_DEVICE coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
  const unsigned lanes = parent.lanes(), first = __builtin_popcount(lanes & pk_lanemask_lt()) & -size;
  const unsigned span = detail::lanes_below(detail::lane_of_rank(lanes, first + size)) &
                        ~detail::lanes_below(detail::lane_of_rank(lanes, first));
  return coalesced_group(lanes & span, parent.thread_rank() / size, (parent.size() + size - 1) / size);
}

template <class Group>
PK_DEVICE coalesced_group binary_partition(const Group& group, bool predicate) {
  const unsigned yes = pk_ballot_sync(group.lanes(), predicate), no = group.lanes() & ~yes;
  return yes && no ? coalesced_group(predicate ? yes : no, predicate, 2) : coalesced_group(group.lanes());
}

template <class Group, class Label>
PK_DEVICE coalesced_group labeled_partition(const Group& group, Label label) {
  const unsigned peers = pk_match_any_sync(group.lanes(), label), leader = __builtin_ctz(peers);
  const unsigned leaders = pk_ballot_sync(group.lanes(), pk_lane_id() == leader);
  return coalesced_group(peers, __builtin_popcount(leaders & detail::lanes_below(leader)), __builtin_popcount(leaders));
}

namespace experimental {
using pk_cooperative_groups::block_tile_memory;
using pk_cooperative_groups::this_thread_block;
using pk_cooperative_groups::tiled_partition;
}  // namespace experimental

// Reductions and scans.

#define PK_OPERATOR(name, expression)                             \
  template <class T>                                              \
  struct name {                                                   \
    PK_DEVICE T operator()(T a, T b) const { return expression; } \
  };
PK_OPERATOR(plus, a + b)
PK_OPERATOR(less, b < a ? b : a)
PK_OPERATOR(greater, a < b ? b : a)
PK_OPERATOR(bit_and, a& b)
PK_OPERATOR(bit_or, a | b)
PK_OPERATOR(bit_xor, a ^ b)
#undef PK_OPERATOR

template <class Group>
constexpr bool spans_warps = false;
template <unsigned Size, class Parent>
constexpr bool spans_warps<thread_block_tile<Size, Parent>> = Size > 32;

template <class Group, class T, class Combine = plus<T>>
PK_DEVICE auto inclusive_scan(const Group& group, T value, Combine combine = {}) {
  std::decay_t<decltype(combine(value, value))> total = value;
  if constexpr (spans_warps<Group>) {
    total = inclusive_scan(tiled_partition<32>(group), total, combine);
    const unsigned warp = group.thread_rank() / 32;
    const auto before = group.combine_warps(total, 31, 0, warp, combine);
    if (warp) total = combine(total, before);
  } else {
    for (unsigned step = 1; step < group.size(); step *= 2) {
      const auto earlier = group.shfl_up(total, step);
      if (step <= group.thread_rank()) total = combine(total, earlier);
    }
  }
  return total;
}

template <class Group, class T, class Combine = plus<T>>
PK_DEVICE auto exclusive_scan(const Group& group, T value, Combine combine = {}) {
  const auto through = inclusive_scan(group, value, combine);
  auto before = through;
  if constexpr (spans_warps<Group>) {
    const unsigned warp = group.thread_rank() / 32;
    const auto last_of_previous = group.combine_warps(through, 31, warp ? warp - 1 : 0, 1, combine);
    before = tiled_partition<32>(group).shfl_up(through, 1);
    if (pk_lane_id() == 0) before = last_of_previous;
  } else {
    before = group.shfl_up(through, 1);
  }
  return group.thread_rank() ? before : decltype(before){};
}

template <class Group, class T, class Combine>
PK_DEVICE auto reduce(const Group& group, T value, Combine combine) {
  std::decay_t<decltype(combine(value, value))> total = value;
  if constexpr (spans_warps<Group>) {
    total = group.combine_warps(reduce(tiled_partition<32>(group), total, combine), 0, 0, group.size() / 32, combine);
  } else if (std::is_same_v<Group, coalesced_group> && group.size() < 32) {
    total = group.shfl(inclusive_scan(group, total, combine), group.size() - 1);
  } else {
    for (unsigned step = group.size() / 2; step; step /= 2)
      total = combine(total, pk_detail::read_lane(total, pk_lane_id() ^ step));
  }
  return total;
}

template <class Group, class Function, class... Arguments>
PK_DEVICE void invoke_one(const Group& group, Function&& function, Arguments&&... arguments) {
  if (group.thread_rank() == 0) function(static_cast<Arguments&&>(arguments)...);
}

template <class Group, class Function, class... Arguments>
PK_DEVICE auto invoke_one_broadcast(const Group& group, Function&& function, Arguments&&... arguments) {
  std::decay_t<decltype(function(static_cast<Arguments&&>(arguments)...))> result{};
  if (group.thread_rank() == 0) result = function(static_cast<Arguments&&>(arguments)...);
  return group.shfl(result, 0);
}

// Copies finish at once, so waiting for one is only the group's barrier.

template <class Group, class T, class Size>
PK_DEVICE void memcpy_async(const Group& group, T* target, const T* source, Size bytes) {
  pk_detail::copy_together(group.thread_rank(), group.size(), target, source, bytes);
}

template <class Group, class T>
PK_DEVICE void memcpy_async(const Group& group, T* target, std::size_t target_count, const T* source,
                            std::size_t source_count) {
  pk_detail::copy_together(group.thread_rank(), group.size(), target, source,
                           pk_detail::lesser(target_count, source_count) * sizeof(T));
}

template <class Group> PK_DEVICE void wait(const Group& group) { group.sync(); }
template <unsigned Pending, class Group> PK_DEVICE void wait_prior(const Group& group) { group.sync(); }

}  // namespace pk_cooperative_groups

#endif  // PK_KERNELS
