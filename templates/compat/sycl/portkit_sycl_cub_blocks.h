// Written by portkit. CUB's classes in which an item meets its neighbours in the block, and its histogram of a block.
#pragma once

#include "portkit_sycl_atomics.h"
#include "portkit_sycl_cub.h"

namespace pk_cub {
namespace detail {

template <class T, int Threads>
class Neighbours : public Staged<T, 2 * Threads> {
 protected:
  // A thread's items, between the last of the thread before it and the first of the next.
  template <int Items>
  struct Window {
    T items[Items + 2];
    int start;

    PK_DEVICE const T& operator[](int i) const { return items[i + 1]; }
    PK_DEVICE bool is_first(int i) const { return start + i == 0; }
    PK_DEVICE bool is_last(int i) const { return start + i == Threads * Items - 1; }
  };

  // `before` and `after` lie beyond the block's items, and may be null.
  template <int Items>
  PK_DEVICE Window<Items> window(const T (&items)[Items], const T* before = nullptr, const T* after = nullptr) {
    const int thread = pk_detail::thread_in_block();
    this->staged_[2 * thread] = items[0], this->staged_[2 * thread + 1] = items[Items - 1];
    pk_syncthreads();
    Window<Items> seen;
    seen.start = thread * Items;
    for (int i = 0; i < Items; ++i) seen.items[i + 1] = items[i];
    seen.items[0] = thread ? this->staged_[2 * thread - 1] : before ? *before : items[0];
    seen.items[Items + 1] = thread + 1 < Threads ? this->staged_[2 * thread + 2] : after ? *after : items[0];
    return seen;
  }

 public:
  using Staged<T, 2 * Threads>::Staged;
};

}  // namespace detail

template <class T, int X, int Y = 1, int Z = 1, int = 0>
class BlockDiscontinuity : public detail::Neighbours<T, X * Y * Z> {
  // The function may also take the place of the second item.
  template <class F>
  static PK_DEVICE auto differ(F& f, const T& a, const T& b, int place) {
    if constexpr (std::is_invocable_v<F&, T, T, int>) return f(a, b, place);
    else return f(a, b);
  }
  template <int Items, class Flag, class F>
  PK_DEVICE void flag(Flag* heads, const T* before, Flag* tails, const T* after, T (&items)[Items], F f) {
    const auto seen = this->window(items, before, after);
    for (int i = 0; i < Items; ++i) {
      if (heads) heads[i] = seen.is_first(i) && !before ? Flag(1) : Flag(differ(f, seen[i - 1], seen[i], seen.start + i));
      if (tails) tails[i] = seen.is_last(i) && !after ? Flag(1) : Flag(differ(f, seen[i], seen[i + 1], seen.start + i + 1));
    }
  }

 public:
  using detail::Neighbours<T, X * Y * Z>::Neighbours;

#define PK_FLAGS(name) Flag (&name)[Items]
#define PK_FLAG(name, heads, before, tails, after, ...) \
  template <int Items, class Flag, class F>             \
  PK_DEVICE void name(__VA_ARGS__) { flag<Items, Flag>(heads, before, tails, after, items, f); }
#define PK_ITEMS T (&items)[Items], F f
  PK_FLAG(FlagHeads, heads, nullptr, nullptr, nullptr, PK_FLAGS(heads), PK_ITEMS)
  PK_FLAG(FlagHeads, heads, &before, nullptr, nullptr, PK_FLAGS(heads), PK_ITEMS, T before)
  PK_FLAG(FlagTails, nullptr, nullptr, tails, nullptr, PK_FLAGS(tails), PK_ITEMS)
  PK_FLAG(FlagTails, nullptr, nullptr, tails, &after, PK_FLAGS(tails), PK_ITEMS, T after)
  PK_FLAG(FlagHeadsAndTails, heads, nullptr, tails, nullptr, PK_FLAGS(heads), PK_FLAGS(tails), PK_ITEMS)
  PK_FLAG(FlagHeadsAndTails, heads, nullptr, tails, &after, PK_FLAGS(heads), PK_FLAGS(tails), T after, PK_ITEMS)
  PK_FLAG(FlagHeadsAndTails, heads, &before, tails, nullptr, PK_FLAGS(heads), T before, PK_FLAGS(tails), PK_ITEMS)
  PK_FLAG(FlagHeadsAndTails, heads, &before, tails, &after, PK_FLAGS(heads), T before, PK_FLAGS(tails), T after, PK_ITEMS)
#undef PK_ITEMS
#undef PK_FLAG
#undef PK_FLAGS
};

template <class T, int X, int Y = 1, int Z = 1, int = 0>
class BlockAdjacentDifference : public detail::Neighbours<T, X * Y * Z> {
  // `side` is -1 for the left. An item with no valid neighbour there is copied.
  template <int Items, class Out, class F>
  PK_DEVICE void subtract(T (&items)[Items], Out* results, F f, int side, int valid, const T* beyond) {
    const auto seen = this->window(items, beyond, beyond);
    for (int i = 0; i < Items; ++i) {
      const bool is_at_edge = (side < 0 ? seen.is_first(i) : seen.is_last(i)) && !beyond;
      results[i] = is_at_edge || seen.start + i + (side > 0) >= valid ? Out(seen[i]) : Out(f(seen[i], seen[i + side]));
    }
  }

 public:
  using detail::Neighbours<T, X * Y * Z>::Neighbours;

#define PK_SUBTRACT(name, side, valid, beyond, ...) \
  template <int Items, class Out, class F>          \
  PK_DEVICE void name(T (&items)[Items], Out (&results)[Items], __VA_ARGS__) { subtract(items, results, f, side, valid, beyond); }
  PK_SUBTRACT(SubtractLeft, -1, INT_MAX, nullptr, F f)
  PK_SUBTRACT(SubtractLeft, -1, INT_MAX, &before, F f, T before)
  PK_SUBTRACT(SubtractLeftPartialTile, -1, valid, nullptr, F f, int valid)
  PK_SUBTRACT(SubtractLeftPartialTile, -1, valid, &before, F f, int valid, T before)
  PK_SUBTRACT(SubtractRight, 1, INT_MAX, nullptr, F f)
  PK_SUBTRACT(SubtractRight, 1, INT_MAX, &after, F f, T after)
  PK_SUBTRACT(SubtractRightPartialTile, 1, valid, nullptr, F f, int valid)
#undef PK_SUBTRACT
};

// A result that would come from beyond the block is left as it was.
template <class T, int X, int Y = 1, int Z = 1, int = 0>
class BlockShuffle : public detail::Neighbours<T, X * Y * Z> {
  static constexpr int threads = X * Y * Z;

  PK_DEVICE void read(T value, T& result, int source) {
    this->staged_[pk_detail::thread_in_block()] = value;
    pk_syncthreads();
    if (source >= 0 && source < threads) result = this->staged_[source];
  }

 public:
  using detail::Neighbours<T, threads>::Neighbours;

  PK_DEVICE void Offset(T value, T& result, int distance = 1) { read(value, result, int(pk_detail::thread_in_block()) + distance); }
  PK_DEVICE void Rotate(T value, T& result, unsigned distance = 1) { read(value, result, (pk_detail::thread_in_block() + distance) % threads); }

  // `end`, if given, gets the item that leaves the block.
  template <int Items, class... End>
  PK_DEVICE void Up(T (&items)[Items], T (&results)[Items], End&... end) {
    const auto seen = this->window(items);
    for (int i = seen.is_first(0); i < Items; ++i) results[i] = seen[i - 1];
    ((end = this->staged_[2 * threads - 1]), ...);
  }
  template <int Items, class... End>
  PK_DEVICE void Down(T (&items)[Items], T (&results)[Items], End&... end) {
    const auto seen = this->window(items);
    for (int i = 0; i < Items - seen.is_last(Items - 1); ++i) results[i] = seen[i + 1];
    ((end = this->staged_[0]), ...);
  }
};

enum BlockHistogramAlgorithm { BLOCK_HISTO_SORT, BLOCK_HISTO_ATOMIC };

template <class T, int X, int Items, int Bins, BlockHistogramAlgorithm = BLOCK_HISTO_SORT, int Y = 1, int Z = 1, int = 0>
struct BlockHistogram {
  using TempStorage = detail::Empty;

  BlockHistogram() = default;
  PK_DEVICE BlockHistogram(TempStorage&) {}

  template <class Counter>
  PK_DEVICE void InitHistogram(Counter* bins) {
    for (int bin = pk_detail::thread_in_block(); bin < Bins; bin += X * Y * Z) bins[bin] = 0;
  }
  // CUB's sort has barriers, on which programs rely after they clear the bins and before they read their own.
  template <class Counter>
  PK_DEVICE void Composite(T (&items)[Items], Counter* bins) {
    pk_syncthreads();
    for (const T& item : items) atomicAdd(bins + item, Counter(1));
    pk_syncthreads();
  }
  template <class Counter>
  PK_DEVICE void Histogram(T (&items)[Items], Counter* bins) { InitHistogram(bins), Composite(items, bins); }
};

}  // namespace pk_cub
