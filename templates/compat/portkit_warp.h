// Written by portkit. CUDA's 32-lane warps: a SYCL sub-group, an AMD wave, or each half of a 64-lane wave.
#pragma once

#include "portkit_base.h"

constexpr int pk_warpSize = 32;

#ifdef PK_KERNELS

namespace pk_detail {

constexpr unsigned all_lanes = 0xffffffffu;

// The value that a lane of this thread's own warp holds. Lanes that only receive often pass an unset variable.
template <class T>
PK_DEVICE T read_lane(__attribute__((maybe_undef)) T value, unsigned lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
#pragma unroll
  for (int& word : words) word = read_word(word, lane);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof(T));
  return value;
}

// CUDA's shuffles are overloads, so small integers and enumerations come back promoted.
template <class T, bool = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>)>
struct Promotion {
  using type = T;
};
template <class T>
struct Promotion<T, true> {
  using type = decltype(+T{});
};
template <class T>
using Promoted = typename Promotion<T>::type;

}  // namespace pk_detail

PK_DEVICE unsigned pk_lane_id() { return pk_detail::lane(); }
PK_DEVICE unsigned pk_warp_id() { return pk_detail::thread_in_block() / 32; }
PK_DEVICE unsigned pk_lanemask_eq() { return 1u << pk_lane_id(); }
PK_DEVICE unsigned pk_lanemask_lt() { return pk_lanemask_eq() - 1; }
PK_DEVICE unsigned pk_lanemask_le() { return pk_lanemask_lt() | pk_lanemask_eq(); }
PK_DEVICE unsigned pk_lanemask_gt() { return ~pk_lanemask_le(); }
PK_DEVICE unsigned pk_lanemask_ge() { return ~pk_lanemask_lt(); }

// The lanes run in step, so this only has to order the memory accesses on either side.
PK_DEVICE void pk_syncwarp(unsigned = pk_detail::all_lanes) { pk_detail::order_lanes(); }
PK_DEVICE void pk_nanosleep(unsigned nanoseconds) { pk_detail::sleep(pk_detail::lesser(nanoseconds, 1000000u)); }

// Votes.

PK_DEVICE unsigned pk_ballot(int predicate) { return pk_detail::ballot(predicate); }
PK_DEVICE unsigned pk_activemask() { return pk_ballot(1); }
PK_DEVICE unsigned pk_ballot_sync(unsigned mask, int predicate) { return pk_ballot(predicate) & mask; }
PK_DEVICE int pk_any_sync(unsigned mask, int predicate) { return pk_ballot_sync(mask, predicate) != 0; }
PK_DEVICE int pk_all_sync(unsigned mask, int predicate) { return !pk_any_sync(mask, !predicate); }
PK_DEVICE int pk_uni_sync(unsigned mask, int predicate) {
  const unsigned yes = pk_ballot_sync(mask, predicate), no = pk_ballot_sync(mask, !predicate);
  return !yes || !no;
}
PK_DEVICE int pk_any(int predicate) { return pk_any_sync(pk_detail::all_lanes, predicate); }
PK_DEVICE int pk_all(int predicate) { return pk_all_sync(pk_detail::all_lanes, predicate); }

// Shuffles.

namespace pk_detail {

enum class Shuffle { index, up, down, butterfly };

struct Source {
  unsigned lane;
  bool in_range;
};

// Where a shuffle reads. `segment` has the lane bits that stay fixed, and `clamp` is the last lane within them.
PK_DEVICE Source shuffle_source(Shuffle mode, unsigned operand, unsigned segment, unsigned clamp) {
  const int lane = pk_lane_id(), step = operand & 31;
  const int first = lane & segment, bound = first | (clamp & ~segment);
  const int source = mode == Shuffle::up          ? lane - step
                     : mode == Shuffle::down      ? lane + step
                     : mode == Shuffle::butterfly ? lane ^ step
                                                  : first | (step & ~segment);
  const bool in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  return {unsigned(in_range ? source : lane), in_range};
}

}  // namespace pk_detail

#define PK_SHUFFLE(name, Operand, mode, clamp)                                                                   \
  template <class T>                                                                                             \
  PK_DEVICE pk_detail::Promoted<T> name(__attribute__((maybe_undef)) T value, Operand operand, int width = 32) { \
    const auto source = pk_detail::shuffle_source(pk_detail::Shuffle::mode, operand, (32 - width) & 31, clamp);  \
    return pk_detail::read_lane<pk_detail::Promoted<T>>(value, source.lane);                                     \
  }                                                                                                              \
  template <class T>                                                                                             \
  PK_DEVICE pk_detail::Promoted<T> name##_sync(unsigned, __attribute__((maybe_undef)) T value, Operand operand,  \
                                               int width = 32) {                                                 \
    return name<T>(value, operand, width);                                                                       \
  }
PK_SHUFFLE(pk_shfl, int, index, 31)
PK_SHUFFLE(pk_shfl_up, unsigned, up, 0)
PK_SHUFFLE(pk_shfl_down, unsigned, down, 31)
PK_SHUFFLE(pk_shfl_xor, int, butterfly, 31)
#undef PK_SHUFFLE

// Matches. They compare bits, so a NaN matches itself and -0 does not match 0.

template <class T>
PK_DEVICE unsigned pk_match_any_sync(unsigned mask, T value) {
  const auto bits = pk_as<pk_detail::Unsigned<sizeof(T)>>(value);
  unsigned peers = 0;
  for (unsigned left = mask & pk_activemask(); left;) {
    const bool same = pk_detail::read_lane(bits, __builtin_ctz(left)) == bits;
    const unsigned group = pk_ballot_sync(mask, same);
    if (same) peers = group;
    left &= ~group;
  }
  return peers;
}

template <class T>
PK_DEVICE unsigned pk_match_all_sync(unsigned mask, T value, int* all_same) {
  const auto bits = pk_as<pk_detail::Unsigned<sizeof(T)>>(value);
  const unsigned present = mask & pk_activemask();
  *all_same = pk_all_sync(mask, pk_detail::read_lane(bits, __builtin_ctz(present)) == bits);
  return *all_same ? present : 0;
}

// Reductions.

namespace pk_detail {

template <class T, class Combine>
PK_DEVICE T reduce_lanes(unsigned mask, T value, Combine combine) {
  mask &= pk_activemask();
  if (mask == all_lanes) {
#pragma unroll
    for (unsigned step = 16; step; step /= 2) value = combine(value, read_lane(value, pk_lane_id() ^ step));
    return value;
  }
  T total = read_lane(value, __builtin_ctz(mask));
  while (mask &= mask - 1) total = combine(total, read_lane(value, __builtin_ctz(mask)));
  return total;
}

}  // namespace pk_detail

#define PK_REDUCE(name, T, expression)                                                   \
  PK_DEVICE T name(unsigned mask, T value) {                                             \
    return pk_detail::reduce_lanes(mask, value, [](T a, T b) { return T(expression); }); \
  }
PK_REDUCE(pk_reduce_add_sync, unsigned, a + b)
PK_REDUCE(pk_reduce_add_sync, int, unsigned(a) + unsigned(b))
PK_REDUCE(pk_reduce_min_sync, unsigned, a < b ? a : b)
PK_REDUCE(pk_reduce_min_sync, int, a < b ? a : b)
PK_REDUCE(pk_reduce_max_sync, unsigned, a < b ? b : a)
PK_REDUCE(pk_reduce_max_sync, int, a < b ? b : a)
PK_REDUCE(pk_reduce_and_sync, unsigned, a& b)
PK_REDUCE(pk_reduce_or_sync, unsigned, a | b)
PK_REDUCE(pk_reduce_xor_sync, unsigned, a ^ b)
#undef PK_REDUCE

#endif  // PK_KERNELS
