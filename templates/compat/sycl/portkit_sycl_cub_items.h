// Written by portkit. CUB's classes that load, store, rearrange and sort the items that threads hold.
#pragma once

#include "portkit_cub_warp.h"

namespace pk_cub {

// All but the striped algorithms differ only in speed: they leave each thread a run of the items.
enum WarpLoadAlgorithm { WARP_LOAD_DIRECT, WARP_LOAD_STRIPED, WARP_LOAD_VECTORIZE, WARP_LOAD_TRANSPOSE };
enum WarpStoreAlgorithm { WARP_STORE_DIRECT, WARP_STORE_STRIPED, WARP_STORE_VECTORIZE, WARP_STORE_TRANSPOSE };
enum BlockLoadAlgorithm {
  BLOCK_LOAD_DIRECT, BLOCK_LOAD_STRIPED, BLOCK_LOAD_VECTORIZE, BLOCK_LOAD_TRANSPOSE,
  BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED
};
enum BlockStoreAlgorithm {
  BLOCK_STORE_DIRECT, BLOCK_STORE_STRIPED, BLOCK_STORE_VECTORIZE, BLOCK_STORE_TRANSPOSE,
  BLOCK_STORE_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED
};

struct NullType {};

namespace detail {

enum class Order { blocked, striped, warp_striped };

template <int Threads, int Items>
PK_DEVICE int place(Order order, int item, int thread = pk_detail::thread_in_block() % Threads) {
  return order == Order::blocked   ? thread * Items + item
         : order == Order::striped ? item * Threads + thread
                                   : warp_striped(thread, item, Items, pk_detail::lesser(Threads, 32));
}

template <class T, int Threads, int Items, bool IsStriped>
struct Transfer {
  static constexpr Order order = IsStriped ? Order::striped : Order::blocked;
  using TempStorage = Empty;
  int thread = pk_detail::thread_in_block() % Threads;

  Transfer() = default;
  PK_DEVICE Transfer(TempStorage&) {}
  PK_DEVICE explicit Transfer(int thread) : thread(thread) {}

  template <class Input>
  PK_DEVICE void Load(Input input, T (&items)[Items], int valid = INT_MAX) {
    for (int i = 0; i < Items; ++i) {
      if (const int at = place<Threads, Items>(order, i, thread); at < valid) items[i] = input[at];
    }
  }
  template <class Input, class Default>
  PK_DEVICE void Load(Input input, T (&items)[Items], int valid, Default missing) {
    for (T& item : items) item = missing;
    Load(input, items, valid);
  }
  template <class Output>
  PK_DEVICE void Store(Output output, T (&items)[Items], int valid = INT_MAX) {
    for (int i = 0; i < Items; ++i) {
      if (const int at = place<Threads, Items>(order, i, thread); at < valid) output[at] = items[i];
    }
  }
};

// Shared memory for `Count` values. A class that is given none has its own.
template <class T, int Count>
class Staged {
 public:
  struct TempStorage {
    alignas(T) char bytes[Count * sizeof(T)];
  };
  PK_DEVICE Staged(TempStorage& storage) : staged_(reinterpret_cast<T*>(storage.bytes)) {}
  PK_DEVICE Staged() : Staged(PK_SHARED(TempStorage)) {}

 protected:
  T* staged_;
};

// A key as the bits that a radix sort goes by.
template <class Key>
PK_DEVICE pk_u64 digits(Key key, int first_bit, int end_bit) {
  constexpr pk_u64 sign = 1ull << (pk_detail::bits_in<Key> - 1);
  pk_u64 bits = pk_as<pk_detail::Unsigned<sizeof(Key)>>(key);
  if constexpr (std::is_integral_v<Key>) bits ^= std::is_signed_v<Key> ? sign : 0;
  else bits = bits > sign ? ~bits : bits | sign;
  return end_bit > first_bit ? bits << (64 - end_bit) >> (64 - end_bit + first_bit) : 0;
}

}  // namespace detail

template <class T, int X, int Items, BlockLoadAlgorithm Algorithm = BLOCK_LOAD_DIRECT, int Y = 1, int Z = 1, int = 0>
using BlockLoad = detail::Transfer<T, X * Y * Z, Items, Algorithm == BLOCK_LOAD_STRIPED>;
template <class T, int X, int Items, BlockStoreAlgorithm Algorithm = BLOCK_STORE_DIRECT, int Y = 1, int Z = 1, int = 0>
using BlockStore = detail::Transfer<T, X * Y * Z, Items, Algorithm == BLOCK_STORE_STRIPED>;
template <class T, int Items, WarpLoadAlgorithm Algorithm = WARP_LOAD_DIRECT, int Threads = 32, int = 0>
using WarpLoad = detail::Transfer<T, Threads, Items, Algorithm == WARP_LOAD_STRIPED>;
template <class T, int Items, WarpStoreAlgorithm Algorithm = WARP_STORE_DIRECT, int Threads = 32, int = 0>
using WarpStore = detail::Transfer<T, Threads, Items, Algorithm == WARP_STORE_STRIPED>;

#define PK_DIRECT(name, method, is_striped)                                            \
  template <int Threads = 0, class Memory, class T, int Items, class... Rest>          \
  PK_DEVICE void name(int thread, Memory memory, T (&items)[Items], Rest... rest) {    \
    detail::Transfer<T, Threads, Items, is_striped>(thread).method(memory, items, rest...); \
  }
PK_DIRECT(LoadDirectBlocked, Load, false)
PK_DIRECT(LoadDirectStriped, Load, true)
PK_DIRECT(StoreDirectBlocked, Store, false)
PK_DIRECT(StoreDirectStriped, Store, true)
#undef PK_DIRECT

template <class T, int X, int Items, bool = false, int Y = 1, int Z = 1, int = 0>
class BlockExchange : public detail::Staged<T, X * Y * Z * Items> {
  template <class Out>
  PK_DEVICE void collect(Out (&output)[Items], detail::Order to) {
    pk_syncthreads();
    for (int i = 0; i < Items; ++i) output[i] = this->staged_[detail::place<X * Y * Z, Items>(to, i)];
  }
  template <class Out>
  PK_DEVICE void exchange(T (&input)[Items], detail::Order from, Out (&output)[Items], detail::Order to) {
    for (int i = 0; i < Items; ++i) this->staged_[detail::place<X * Y * Z, Items>(from, i)] = input[i];
    collect(output, to);
  }

 public:
  using detail::Staged<T, X * Y * Z * Items>::Staged;

#define PK_EXCHANGE(name, from, to)                                  \
  template <class Out>                                               \
  PK_DEVICE void name(T (&input)[Items], Out (&output)[Items]) {     \
    exchange(input, detail::Order::from, output, detail::Order::to); \
  }                                                                  \
  PK_DEVICE void name(T (&items)[Items]) { name(items, items); }
  PK_EXCHANGE(BlockedToStriped, blocked, striped)
  PK_EXCHANGE(StripedToBlocked, striped, blocked)
  PK_EXCHANGE(BlockedToWarpStriped, blocked, warp_striped)
  PK_EXCHANGE(WarpStripedToBlocked, warp_striped, blocked)
#undef PK_EXCHANGE

#define PK_SCATTER(name, to)                                                                        \
  template <class Out, class Rank>                                                                  \
  PK_DEVICE void name(T (&input)[Items], Out (&output)[Items], Rank (&ranks)[Items]) {              \
    for (int i = 0; i < Items; ++i) {                                                               \
      if (ranks[i] >= 0) this->staged_[ranks[i]] = input[i];                                        \
    }                                                                                               \
    collect(output, detail::Order::to);                                                             \
  }                                                                                                 \
  template <class Rank>                                                                             \
  PK_DEVICE void name(T (&items)[Items], Rank (&ranks)[Items]) { name(items, items, ranks); }
  PK_SCATTER(ScatterToBlocked, blocked) PK_SCATTER(ScatterToStriped, striped) PK_SCATTER(ScatterToStripedGuarded, striped)
#undef PK_SCATTER
};

namespace detail {

// Each item counts those that go before it. That is stable, and quadratic. Those from `valid` on stay where they are.
template <class Key, class Value, int Threads, int Items>
class Ranking : public Staged<std::pair<Key, Value>, Threads * Items> {
 protected:
  template <class Less>
  PK_DEVICE void sort(Key* keys, Value* values, Less less, Order order = Order::blocked, int valid = Threads * Items) {
    const int own = pk_detail::thread_in_block() * Items;
    int before[Items] = {};
    for (int i = 0; i < Items; ++i) this->staged_[own + i].first = keys[i];
    pk_syncthreads();
    for (int other = 0; other < pk_detail::lesser(valid, Threads * Items); ++other) {
      const Key theirs = this->staged_[other].first;
      for (int i = 0; i < Items && own + i < valid; ++i) before[i] += other < own + i ? !less(keys[i], theirs) : less(theirs, keys[i]);
    }
    pk_syncthreads();
    for (int i = 0; i < Items; ++i) this->staged_[own + i < valid ? before[i] : own + i] = {keys[i], values ? values[i] : Value()};
    pk_syncthreads();
    for (int i = 0; i < Items; ++i) {
      const auto& sorted = this->staged_[place<Threads, Items>(order, i)];
      keys[i] = sorted.first;
      if (values) values[i] = sorted.second;
    }
  }

 public:
  using Staged<std::pair<Key, Value>, Threads * Items>::Staged;
};

}  // namespace detail

template <class Key, int X, int Items, class Value = NullType, int Y = 1, int Z = 1>
struct BlockMergeSort : detail::Ranking<Key, Value, X * Y * Z, Items> {
  using detail::Ranking<Key, Value, X * Y * Z, Items>::Ranking;

  template <class Less>
  PK_DEVICE void Sort(Key (&keys)[Items], Less less, int valid = INT_MAX, Key = {}) {
    this->sort(keys, nullptr, less, detail::Order::blocked, valid);
  }
  template <class Less, std::enable_if_t<!std::is_integral_v<Less>, int> = 0>
  PK_DEVICE void Sort(Key (&keys)[Items], Value (&values)[Items], Less less, int valid = INT_MAX, Key = {}) {
    this->sort(keys, values, less, detail::Order::blocked, valid);
  }
  template <class... Arguments>
  PK_DEVICE void StableSort(Arguments&&... arguments) { Sort(arguments...); }
};

template <class Key, int X, int Items, class Value = NullType, int = 4, bool = true, int = 0, int = 0, int Y = 1, int Z = 1>
class BlockRadixSort : public detail::Ranking<Key, Value, X * Y * Z, Items> {
  PK_DEVICE void sort(Key* keys, Value* values, int first_bit, int end_bit, bool descends, detail::Order order) {
    const auto rank = [=](Key key) { return detail::digits(key, first_bit, end_bit) ^ -pk_u64(descends); };
    BlockRadixSort::Ranking::sort(keys, values, [=](Key a, Key b) { return rank(a) < rank(b); }, order);
  }

 public:
  using detail::Ranking<Key, Value, X * Y * Z, Items>::Ranking;

#define PK_SORT(name, descends, order)                                                                                 \
  PK_DEVICE void name(Key (&keys)[Items], int first_bit = 0, int end_bit = 8 * sizeof(Key)) {                          \
    sort(keys, nullptr, first_bit, end_bit, descends, detail::Order::order);                                           \
  }                                                                                                                    \
  PK_DEVICE void name(Key (&keys)[Items], Value (&values)[Items], int first_bit = 0, int end_bit = 8 * sizeof(Key)) { \
    sort(keys, values, first_bit, end_bit, descends, detail::Order::order);                                            \
  }
  PK_SORT(Sort, false, blocked)
  PK_SORT(SortDescending, true, blocked)
  PK_SORT(SortBlockedToStriped, false, striped)
  PK_SORT(SortDescendingBlockedToStriped, true, striped)
#undef PK_SORT
};

}  // namespace pk_cub
