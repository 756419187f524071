// Written by portkit. CUB's block-wide reductions and scans, on top of its warp classes.
#pragma once

#include "portkit_sycl_cub_items.h"

namespace pk_cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

using Sum = detail::Plus;
struct Min {
  template <class T>
  PK_DEVICE T operator()(const T& a, const T& b) const {
    return pk_detail::lesser(a, b);
  }
};
struct Max {
  template <class T>
  PK_DEVICE T operator()(const T& a, const T& b) const {
    return pk_detail::greater(a, b);
  }
};

template <class Key, class Value>
struct KeyValuePair {
  Key key;
  Value value;
};
// Of equal values, the one with the lower key wins.
struct ArgMin {
  template <class Pair>
  PK_DEVICE Pair operator()(const Pair& a, const Pair& b) const {
    return b.value < a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};
struct ArgMax {
  template <class Pair>
  PK_DEVICE Pair operator()(const Pair& a, const Pair& b) const {
    return b.value > a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};

template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int = 0>
struct BlockReduce : detail::Staged<T, (X * Y * Z + 31) / 32> {
  using detail::Staged<T, (X * Y * Z + 31) / 32>::Staged;

  template <class Combine>
  PK_DEVICE T Reduce(T value, Combine combine, int valid = X * Y * Z) {
    detail::Empty none;
    valid = pk_detail::lesser(valid, X * Y * Z);
    value = WarpReduce<T>(none).Reduce(value, combine, valid - 32 * int(pk_warp_id()));
    if (pk_lane_id() == 0) this->staged_[pk_warp_id()] = value;
    pk_syncthreads();
    for (int warp = 1; 32 * warp < valid && pk_detail::thread_in_block() == 0; ++warp)
      value = combine(value, this->staged_[warp]);
    return value;
  }
  template <int Items, class Combine>
  PK_DEVICE T Reduce(T (&values)[Items], Combine combine) {
    T total = values[0];
    for (int i = 1; i < Items; ++i) total = combine(total, values[i]);
    return Reduce(total, combine);
  }

  PK_DEVICE T Sum(T value, int valid = X * Y * Z) { return Reduce(value, detail::Plus{}, valid); }
  template <int Items>
  PK_DEVICE T Sum(T (&values)[Items]) {
    return Reduce(values, detail::Plus{});
  }
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1, int = 0>
class BlockScan : public detail::Staged<T, (X * Y * Z + 31) / 32> {
  struct Scanned {
    // `before` means nothing in the first thread.
    T before, total;
  };

  template <int Items, class Combine>
  PK_DEVICE Scanned scan(const T (&values)[Items], Combine combine) {
    detail::Empty none;
    T own = values[0], through, before;
    for (int i = 1; i < Items; ++i) own = combine(own, values[i]);
    WarpScan<T>{none}.Scan(own, through, before, combine);
    if (pk_lane_id() == 31 || pk_detail::thread_in_block() == X * Y * Z - 1) this->staged_[pk_warp_id()] = through;
    pk_syncthreads();
    T total = this->staged_[0];
    for (int warp = 1; 32 * warp < X * Y * Z; ++warp) {
      if (warp == pk_warp_id()) before = pk_lane_id() ? T(combine(total, before)) : total;
      total = combine(total, this->staged_[warp]);
    }
    return {before, total};
  }

  using One = T[1];
  static PK_DEVICE One& one(T& value) { return reinterpret_cast<One&>(value); }

 public:
  using detail::Staged<T, (X * Y * Z + 31) / 32>::Staged;

  // `total`, if given, is a T that gets the block's.
  template <int Items, class Combine, class... Total>
  PK_DEVICE void InclusiveScan(T (&values)[Items], T (&results)[Items], Combine combine, Total&... total) {
    const Scanned scanned = scan(values, combine);
    results[0] = pk_detail::thread_in_block() ? T(combine(scanned.before, values[0])) : values[0];
    for (int i = 1; i < Items; ++i) results[i] = combine(results[i - 1], values[i]);
    ((static_cast<T&>(total) = scanned.total), ...);
  }
  template <int Items, class Combine, class... Total>
  PK_DEVICE void ExclusiveScan(T (&values)[Items], T (&results)[Items], T initial, Combine combine, Total&... total) {
    const Scanned scanned = scan(values, combine);
    T running = pk_detail::thread_in_block() ? T(combine(initial, scanned.before)) : initial;
    for (int i = 0; i < Items; ++i) results[i] = std::exchange(running, T(combine(running, values[i])));
    ((static_cast<T&>(total) = scanned.total), ...);
  }

  template <class... Rest>
  PK_DEVICE void InclusiveScan(T value, T& result, Rest&&... rest) {
    InclusiveScan(one(value), one(result), rest...);
  }
  template <class... Rest>
  PK_DEVICE void ExclusiveScan(T value, T& result, Rest&&... rest) {
    ExclusiveScan(one(value), one(result), rest...);
  }
  template <class Values, class Results, class... Total>
  PK_DEVICE void InclusiveSum(Values&& values, Results& results, Total&... total) {
    InclusiveScan(values, results, detail::Plus{}, total...);
  }
  template <class Values, class Results, class... Total>
  PK_DEVICE void ExclusiveSum(Values&& values, Results& results, Total&... total) {
    ExclusiveScan(values, results, T{}, detail::Plus{}, total...);
  }
};

}  // namespace pk_cub
