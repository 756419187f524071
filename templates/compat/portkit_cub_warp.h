// Written by portkit. CUB's functions and classes for a warp of 32 lanes.
#pragma once

#include "portkit_warp.h"

namespace pk_cub {

PK_DEVICE unsigned LaneId() { return pk_lane_id(); }
PK_DEVICE unsigned WarpId() { return pk_warp_id(); }
PK_DEVICE unsigned LaneMaskLt() { return pk_lanemask_lt(); }
PK_DEVICE unsigned LaneMaskLe() { return pk_lanemask_le(); }
PK_DEVICE unsigned LaneMaskGt() { return pk_lanemask_gt(); }
PK_DEVICE unsigned LaneMaskGe() { return pk_lanemask_ge(); }
PK_DEVICE void WARP_SYNC(unsigned mask) { pk_syncwarp(mask); }
PK_DEVICE int WARP_ANY(int predicate, unsigned mask) { return pk_any_sync(mask, predicate); }
PK_DEVICE int WARP_ALL(int predicate, unsigned mask) { return pk_all_sync(mask, predicate); }
PK_DEVICE int WARP_BALLOT(int predicate, unsigned mask) { return pk_ballot_sync(mask, predicate); }

namespace detail {

// A logical warp whose size is no power of two has a real warp to itself.
template <int Threads>
constexpr int stride = Threads & (Threads - 1) ? 32 : Threads;

template <int Threads>
PK_DEVICE int logical_lane() {
  return pk_lane_id() % stride<Threads>;
}

struct Plus {
  template <class T>
  PK_DEVICE T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct Empty {};

}  // namespace detail

template <int Threads, int = 0>
PK_HOST_DEVICE unsigned WarpMask(unsigned warp) {
  return ~0u >> (32 - Threads) << (detail::stride<Threads> < 32 ? warp * Threads : 0);
}

template <int Threads, class T>
PK_DEVICE T ShuffleUp(T value, int offset, int first_lane, unsigned) {
  return pk_detail::read_lane(value,
                              pk_detail::shuffle_source(pk_detail::Shuffle::up, offset, 32 - Threads, first_lane).lane);
}
template <int Threads, class T>
PK_DEVICE T ShuffleDown(T value, int offset, int last_lane, unsigned) {
  return pk_detail::read_lane(
      value, pk_detail::shuffle_source(pk_detail::Shuffle::down, offset, 32 - Threads, last_lane).lane);
}
template <int Threads, class T>
PK_DEVICE T ShuffleIndex(T value, int lane, unsigned) {
  return T(pk_shfl(value, lane, Threads));
}

// The next two combine values in CUB's order, so that floating-point results keep their rounding.

template <class T, int Threads = 32, int = 0>
class WarpReduce {
  template <class Combine>
  PK_DEVICE T reduce_to(int last_lane, T value, Combine combine) {
#pragma unroll
    for (int step = 1; step < Threads; step *= 2) {
      const T later = pk_detail::read_lane(value, pk_lane_id() + step);
      if (detail::logical_lane<Threads>() + step <= last_lane) value = combine(value, later);
    }
    return value;
  }

  PK_DEVICE int end_of_segment(unsigned tails) {
    const int lane = detail::logical_lane<Threads>();
    return lane + __builtin_ctz(tails >> pk_lane_id() | 1u << (Threads - 1 - lane));
  }

 public:
  using TempStorage = detail::Empty;
  PK_DEVICE WarpReduce(TempStorage&) {}

  template <class Combine>
  PK_DEVICE T Reduce(T value, Combine combine, int valid = Threads) {
    return reduce_to(pk_detail::lesser(valid, Threads) - 1, value, combine);
  }
  PK_DEVICE T Sum(T value, int valid = Threads) { return Reduce(value, detail::Plus{}, valid); }
  PK_DEVICE T Min(T value, int valid = Threads) {
    return Reduce(value, [](T a, T b) { return b < a ? b : a; }, valid);
  }
  PK_DEVICE T Max(T value, int valid = Threads) {
    return Reduce(value, [](T a, T b) { return a < b ? b : a; }, valid);
  }

  template <class Flag, class Combine>
  PK_DEVICE T HeadSegmentedReduce(T value, Flag head, Combine combine) {
    return reduce_to(end_of_segment(pk_ballot(bool(head)) >> 1), value, combine);
  }
  template <class Flag, class Combine>
  PK_DEVICE T TailSegmentedReduce(T value, Flag tail, Combine combine) {
    return reduce_to(end_of_segment(pk_ballot(bool(tail))), value, combine);
  }
  template <class Flag>
  PK_DEVICE T HeadSegmentedSum(T value, Flag head) {
    return HeadSegmentedReduce(value, head, detail::Plus{});
  }
  template <class Flag>
  PK_DEVICE T TailSegmentedSum(T value, Flag tail) {
    return TailSegmentedReduce(value, tail, detail::Plus{});
  }
};

template <class T, int Threads = 32, int = 0>
class WarpScan {
  template <class Combine>
  using IfOperator = std::enable_if_t<!std::is_convertible_v<Combine, T>>;

  PK_DEVICE T previous(T value) {
    return pk_detail::read_lane(value, pk_lane_id() - (detail::logical_lane<Threads>() > 0));
  }

 public:
  using TempStorage = detail::Empty;
  PK_DEVICE WarpScan(TempStorage&) {}

  PK_DEVICE T Broadcast(T value, unsigned lane) { return ShuffleIndex<detail::stride<Threads>>(value, lane, 0); }

  template <class Combine>
  PK_DEVICE void InclusiveScan(T value, T& inclusive, Combine combine) {
#pragma unroll
    for (int step = 1; step < Threads; step *= 2) {
      const T earlier = pk_detail::read_lane(value, pk_lane_id() - step);
      if (detail::logical_lane<Threads>() >= step) value = combine(earlier, value);
    }
    inclusive = value;
  }
  template <class Combine>
  PK_DEVICE IfOperator<Combine> InclusiveScan(T value, T& inclusive, Combine combine, T& total) {
    InclusiveScan(value, inclusive, combine);
    total = Broadcast(inclusive, Threads - 1);
  }
  template <class Combine>
  PK_DEVICE IfOperator<Combine> InclusiveScan(T value, T& inclusive, T initial, Combine combine) {
    InclusiveScan(value, inclusive, combine);
    inclusive = combine(initial, inclusive);
  }

  template <class Combine>
  PK_DEVICE void Scan(T value, T& inclusive, T& exclusive, Combine combine) {
    InclusiveScan(value, inclusive, combine);
    exclusive = previous(inclusive);
  }
  template <class Combine>
  PK_DEVICE void Scan(T value, T& inclusive, T& exclusive, T initial, Combine combine) {
    InclusiveScan(value, inclusive, initial, combine);
    exclusive = previous(inclusive);
    if (detail::logical_lane<Threads>() == 0) exclusive = initial;
  }

  template <class Combine>
  PK_DEVICE void ExclusiveScan(T value, T& exclusive, Combine combine) {
    Scan(value, value, exclusive, combine);
  }
  template <class Combine>
  PK_DEVICE IfOperator<Combine> ExclusiveScan(T value, T& exclusive, T initial, Combine combine) {
    Scan(value, value, exclusive, initial, combine);
  }
  template <class Combine>
  PK_DEVICE IfOperator<Combine> ExclusiveScan(T value, T& exclusive, Combine combine, T& total) {
    InclusiveScan(value, value, combine, total);
    exclusive = previous(value);
  }
  template <class Combine>
  PK_DEVICE void ExclusiveScan(T value, T& exclusive, T initial, Combine combine, T& total) {
    ExclusiveScan(value, value, combine, total);
    exclusive = detail::logical_lane<Threads>() ? T(combine(initial, value)) : initial;
  }

  PK_DEVICE void InclusiveSum(T value, T& inclusive) { InclusiveScan(value, inclusive, detail::Plus{}); }
  PK_DEVICE void InclusiveSum(T value, T& inclusive, T& total) {
    InclusiveScan(value, inclusive, detail::Plus{}, total);
  }
  PK_DEVICE void ExclusiveSum(T value, T& exclusive) { ExclusiveScan(value, exclusive, T{}, detail::Plus{}); }
  PK_DEVICE void ExclusiveSum(T value, T& exclusive, T& total) {
    ExclusiveScan(value, exclusive, T{}, detail::Plus{}, total);
  }
};

// In the warp-striped arrangement, each warp has a run of the items, and its lanes take them in turn.

namespace detail {
PK_DEVICE int warp_striped(int thread, int item, int items, int lanes = 32) {
  return thread / lanes * lanes * items + item * lanes + thread % lanes;
}
}  // namespace detail

template <class T, int Items, class Input>
PK_DEVICE void LoadDirectWarpStriped(int thread, Input input, T (&items)[Items],
                                     int valid = (std::numeric_limits<int>::max)()) {
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (const int at = detail::warp_striped(thread, i, Items); at < valid) items[i] = input[at];
  }
}

template <class T, class Default, int Items, class Input>
PK_DEVICE void LoadDirectWarpStriped(int thread, Input input, T (&items)[Items], int valid, Default missing) {
#pragma unroll
  for (T& item : items) item = missing;
  pk_cub::LoadDirectWarpStriped(thread, input, items, valid);
}

template <class T, int Items, class Output>
PK_DEVICE void StoreDirectWarpStriped(int thread, Output output, T (&items)[Items],
                                      int valid = (std::numeric_limits<int>::max)()) {
#pragma unroll
  for (int i = 0; i < Items; ++i) {
    if (const int at = detail::warp_striped(thread, i, Items); at < valid) output[at] = items[i];
  }
}

}  // namespace pk_cub
