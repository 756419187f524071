// Written by portkit. CUB's block-wide reductions and scans, on top of its warp classes.
#pragma once

#include "portkit_sycl_cub_items.h"

namespace pk_cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

#define PK_OPERATOR(name, expression)                                           \
  struct name {                                                                 \
    template <class A, class B>                                                 \
    PK_DEVICE auto operator()(const A& a, const B& b) const { return expression; } \
  };
PK_OPERATOR(Sum, a + b) PK_OPERATOR(Min, b < a ? b : a) PK_OPERATOR(Max, a < b ? b : a)
#undef PK_OPERATOR
using Equality = std::equal_to<>;
using Inequality = std::not_equal_to<>;
using Difference = std::minus<>;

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
class BlockScan : public detail::Staged<T, (X * Y * Z + 31) / 32 + 1> {
  // A callback is given the block's total, and the first thread's answer goes before all the items.
  template <class Callback>
  static constexpr bool is_callback = std::is_invocable_v<Callback&, T>;
  template <class Callback>
  PK_DEVICE T prefix_from(Callback& callback, T total) {
    T& shared = this->staged_[(X * Y * Z + 31) / 32];
    if (pk_warp_id() == 0) total = callback(total);
    if (pk_detail::thread_in_block() == 0) shared = total;
    return pk_syncthreads(), shared;
  }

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

  template <bool IsInclusive, int Items, class Combine, class... Total>
  PK_DEVICE void finish(T (&values)[Items], T (&results)[Items], T initial, Scanned scanned, Combine combine, Total&... total) {
    T running = pk_detail::thread_in_block() ? T(combine(initial, scanned.before)) : initial;
    for (int i = 0; i < Items; ++i) {
      const T before = std::exchange(running, T(combine(running, values[i])));
      results[i] = IsInclusive ? running : before;
    }
    ((static_cast<T&>(total) = scanned.total), ...);
  }

  using One = T[1];
  static PK_DEVICE One& one(T& value) { return reinterpret_cast<One&>(value); }

 public:
  using detail::Staged<T, (X * Y * Z + 31) / 32 + 1>::Staged;

  // `last`, if given, is a T that gets the block's total, or a callback.
  template <int Items, class Combine, class... Last, std::enable_if_t<std::is_invocable_v<Combine&, T, T>, int> = 0>
  PK_DEVICE void InclusiveScan(T (&values)[Items], T (&results)[Items], Combine combine, Last&... last) {
    const Scanned scanned = scan(values, combine);
    if constexpr ((is_callback<Last> || ...)) {
      finish<true>(values, results, prefix_from(last..., scanned.total), scanned, combine);
    } else {
      results[0] = pk_detail::thread_in_block() ? T(combine(scanned.before, values[0])) : values[0];
      for (int i = 1; i < Items; ++i) results[i] = combine(results[i - 1], values[i]);
      ((static_cast<T&>(last) = scanned.total), ...);
    }
  }
  template <int Items, class Combine, class... Total, std::enable_if_t<std::is_invocable_v<Combine&, T, T>, int> = 0>
  PK_DEVICE void InclusiveScan(T (&values)[Items], T (&results)[Items], T initial, Combine combine, Total&... total) {
    finish<true>(values, results, initial, scan(values, combine), combine, total...);
  }
  template <int Items, class Combine, class... Total, std::enable_if_t<std::is_invocable_v<Combine&, T, T>, int> = 0>
  PK_DEVICE void ExclusiveScan(T (&values)[Items], T (&results)[Items], T initial, Combine combine, Total&... total) {
    finish<false>(values, results, initial, scan(values, combine), combine, total...);
  }
  template <int Items, class Combine, class Callback, std::enable_if_t<std::is_invocable_v<Combine&, T, T>, int> = 0>
  PK_DEVICE void ExclusiveScan(T (&values)[Items], T (&results)[Items], Combine combine, Callback& callback) {
    const Scanned scanned = scan(values, combine);
    finish<false>(values, results, prefix_from(callback, scanned.total), scanned, combine);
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
    if constexpr ((is_callback<Total> || ...)) ExclusiveScan(values, results, detail::Plus{}, total...);
    else ExclusiveScan(values, results, T{}, detail::Plus{}, total...);
  }
};

}  // namespace pk_cub
