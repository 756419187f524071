// Written by portkit. Thrust's algorithms that sort or shuffle, or that work on sorted ranges. Every sort is stable.
#pragma once

#include "portkit_sycl_cub_items.h"
#include "portkit_sycl_thrust_algorithms.h"

namespace pk_thrust {

template <class T>
using Digits = std::conditional_t<sizeof(T) <= 4, pk_u32, pk_u64>;

// An unsigned number that orders keys as CUB's radix sort does.
template <class T>
PK_DEVICE Digits<T> digits_of(T key, bool descends, int first_bit = 0, int end_bit = 8 * sizeof(T)) {
  return pk_cub::detail::digits(key, first_bit, end_bit) ^ -pk_u64(descends);
}

template <class G, class T>
constexpr bool is_descending = std::is_same_v<G, std::greater<T>> || std::is_same_v<G, std::greater<>>;
template <class G, class T>
constexpr bool sorts_by_radix = std::is_arithmetic_v<T> && (is_descending<G, T> || std::is_same_v<G, std::less<T>> || std::is_same_v<G, std::less<>>);

template <class P, class O>
void permute(P on, const Index* order, Index count, O values) {
  const Snapshot<P, O> copy(on, values, count);
  Value<O>* const old = copy.first;
  PK_EACH(count, at(values, i) = std::move(old[order[i]]));
}

template <class I, class G, class... O>
void sort_together(OnDevice on, I keys, Index count, G less, O... values) {
  if (count < 2) return;
  Buffer<Index> order(on, count);
  if constexpr (sorts_by_radix<G, Value<I>>) {
    count_up(on, order.get(), count);
    reorder_by_radix<Digits<Value<I>>>(on, order.get(), count, PK_AT(digits_of<Value<I>>(at(keys, i), is_descending<G, Value<I>>)));
  } else {
    order_by(on, order.get(), count, [=](Index a, Index b) mutable { return bool(less(at(keys, a), at(keys, b))); });
  }
  (permute(on, order.get(), count, keys), ..., permute(on, order.get(), count, values));
}

template <class I, class G, class... O>
void sort_together(Serial on, I keys, Index count, G less, O... values) {
#ifdef __SYCL_DEVICE_ONLY__
  // A thread has no memory to spare, and its ranges are short.
  for (Index next = 1; next < count; ++next) {
    for (Index i = next; i && less(at(keys, i), at(keys, i - 1)); --i)
      (pk_thrust::reverse(on, keys + (i - 1), keys + (i + 1)), ..., pk_thrust::reverse(on, values + (i - 1), values + (i + 1)));
  }
#else
  std::vector<Index> order(count);
  count_up(on, order.data(), count);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return less(at(keys, a), at(keys, b)); });
  (permute(on, order.data(), count, keys), ..., permute(on, order.data(), count, values));
#endif
}

template <class P, class O, class G = std::less<>> void sort(P on, O first, O last, G less = {}) { sort_together(on, first, PK_COUNT, less); }
template <class P, class O, class G = std::less<>> void stable_sort(P on, O first, O last, G less = {}) { sort_together(on, first, PK_COUNT, less); }
template <class P, class O, class Q, class G = std::less<>>
void sort_by_key(P on, O first, O last, Q values, G less = {}) { sort_together(on, first, PK_COUNT, less, values); }
template <class P, class O, class Q, class G = std::less<>>
void stable_sort_by_key(P on, O first, O last, Q values, G less = {}) { sort_together(on, first, PK_COUNT, less, values); }

template <class P, class I, class G = std::less<>>
I is_sorted_until(P on, I first, I last, G less = {}) { return past(first, first_where(on, PK_COUNT, PK_AT(i && less(at(first, i), at(first, i - 1))))); }
template <class P, class I, class G = std::less<>>
bool is_sorted(P on, I first, I last, G less = {}) { return pk_thrust::is_sorted_until(on, first, last, less) == last; }

// A cipher of 24 Feistel rounds, which permutes the numbers below a power of two as Thrust's does.
class Cipher {
  int high_bits_, low_bits_;
  pk_u32 keys_[24];

 public:
  template <class Engine>
  Cipher(Index count, Engine& engine) {
    int bits = 4;
    while (Index(1) << bits < count) ++bits;
    high_bits_ = bits / 2, low_bits_ = bits - high_bits_;
    for (pk_u32& key : keys_) key = engine();
  }
  Index size() const { return Index(1) << (high_bits_ + low_bits_); }
  PK_DEVICE Index operator()(Index number) const {
    const pk_u64 high_mask = (1ull << high_bits_) - 1, low_mask = (1ull << low_bits_) - 1;
    pk_u64 high = number >> low_bits_, low = number & low_mask;
    for (const pk_u32 key : keys_) {
      const pk_u64 product = high * 0xd2b74407b1ce6e93;
      high = (product >> 32 ^ key ^ low) & high_mask;
      low = (product << (low_bits_ - high_bits_) | low >> high_bits_) & low_mask;
    }
    return high << low_bits_ | low;
  }
};

template <class P, class I, class O, class Engine>
void shuffle_copy(P on, I first, I last, O out, Engine& engine) {
  const Index count = PK_COUNT;
  const Cipher cipher(count, engine);
  select(on, cipher.size(), PK_AT(cipher(i) < count), [=](Index i, Index rank, bool is_kept) { if (is_kept) at(out, rank) = at(first, cipher(i)); });
}
template <class P, class O, class Engine>
void shuffle(P on, O first, O last, Engine& engine) {
  const Snapshot<P, O> copy(on, first, PK_COUNT);
  pk_thrust::shuffle_copy(on, copy.first, copy.first + PK_COUNT, first, engine);
}

// Searches.

template <class I, class G>
struct Sorted {
  I first;
  Index count;
  mutable G less;

  template <class H>
  PK_DEVICE Index bisect(H goes_before) const {
    Index low = 0, high = count;
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      goes_before(middle) ? low = middle + 1 : high = middle;
    }
    return low;
  }
  template <class T> PK_DEVICE Index lower(const T& value) const { return bisect([&](Index i) { return less(at(first, i), value); }); }
  template <class T> PK_DEVICE Index upper(const T& value) const { return bisect([&](Index i) { return !less(value, at(first, i)); }); }
  template <class T>
  PK_DEVICE bool holds(const T& value) const {
    const Index place = lower(value);
    return place < count && !less(value, at(first, place));
  }
};

// What one thread finds.
template <class F> Index found(Serial, F find) { return find(); }
template <class F>
Index found(OnDevice on, F find) {
  Buffer<Index> buffer(on, 1);
  Index* const result = buffer.get();
  return PK_EACH(1, result[i] = find()), fetched(on, result);
}

#define PK_SEARCH(name, search, result)                                                                  \
  template <class P, class I, class T, class G = std::less<>>                                            \
  auto name(P on, I first, I last, T value, G less = {}) {                                               \
    const Index answer = found(on, [=, range = Sorted<I, G>{first, PK_COUNT, less}] { return Index(range.search(value)); }); \
    return result;                                                                                       \
  }                                                                                                      \
  template <class P, class I, class J, class O, class G = std::less<>>                                   \
  O name(P on, I first, I last, J values, J end, O out, G less = {}) {                                   \
    const Sorted<I, G> range{first, PK_COUNT, less};                                                     \
    return tabulate_n(on, out, std::distance(values, end), PK_AT(range.search(at(values, i))));          \
  }
PK_SEARCH(lower_bound, lower, past(first, answer))
PK_SEARCH(upper_bound, upper, past(first, answer))
PK_SEARCH(binary_search, holds, bool(answer))
#undef PK_SEARCH
template <class P, class I, class T, class G = std::less<>>
std::pair<I, I> equal_range(P on, I first, I last, T value, G less = {}) {
  return {pk_thrust::lower_bound(on, first, last, value, less), pk_thrust::upper_bound(on, first, last, value, less)};
}

// Merges. An element is matched if the other range has more that equal it than go before it in its own.

enum Taken { lone_first = 1, matched_first = 2, lone_second = 4, matched_second = 8 };

// Calls write(rank, is_second, index) for each element that is taken, and gives their number.
template <class P, class I, class J, class G, class W>
Index combine(P on, const Sorted<I, G>& a, const Sorted<J, G>& b, int taken, W write) {
  constexpr Index left_out = -1;
  const Index count = a.count + b.count;
  Buffer<Index> buffer(on, count);
  Index* const sources = buffer.get();
  // A kernel for each range. With a branch between them in one, Intel's CPU driver gave wrong results where they meet.
  const auto place = [&](auto own, auto other, Index start, bool is_second) {
    const bool takes_lone = taken & (is_second ? lone_second : lone_first), takes_matched = taken & (is_second ? matched_second : matched_first);
    each(on, own.count, [=](Index i) {
      auto&& element = at(own.first, i);
      const Index low = other.lower(element), high = other.upper(element);
      const bool is_matched = i - own.lower(element) < high - low;
      sources[i + (is_second ? high : low)] = (is_matched ? takes_matched : takes_lone) ? start + i : left_out;
    });
  };
  place(a, b, 0, false), place(b, a, a.count, true);
  return select(on, count, PK_AT(sources[i] != left_out), [=, split = a.count](Index i, Index rank, bool is_kept) {
    if (is_kept) write(rank, sources[i] >= split, sources[i] - (sources[i] >= split ? split : 0));
  });
}

template <class I, class J, class O>
auto taking_from(I a, J b, O out) {
  return [=](Index rank, bool is_second, Index i) { is_second ? void(at(out, rank) = at(b, i)) : void(at(out, rank) = at(a, i)); };
}
template <class P, class I, class J, class K, class L, class O, class Q, class G>
std::pair<O, Q> combine_by_key(P on, I first, I last, J second, J end, K values, L others, O keys_out, Q values_out, G less, int taken) {
  const auto write = [key = taking_from(first, second, keys_out), value = taking_from(values, others, values_out)](Index rank, bool is_second, Index i) {
    key(rank, is_second, i), value(rank, is_second, i);
  };
  const Index count = combine(on, Sorted<I, G>{first, PK_COUNT, less}, Sorted<J, G>{second, end - second, less}, taken, write);
  return {past(keys_out, count), past(values_out, count)};
}

#define PK_OF_KEYS(name, taken)                                                                                     \
  template <class P, class I, class J, class O, class G = std::less<>>                                              \
  O name(P on, I first, I last, J second, J end, O out, G less = {}) {                                              \
    return past(out, combine(on, Sorted<I, G>{first, PK_COUNT, less}, Sorted<J, G>{second, end - second, less}, taken, \
                             taking_from(first, second, out)));                                                     \
  }
#define PK_OF_PAIRS(name, by_key, taken)                                                                            \
  PK_OF_KEYS(name, taken)                                                                                           \
  template <class P, class I, class J, class K, class L, class O, class Q, class G = std::less<>>                   \
  auto by_key(P on, I first, I last, J second, J end, K values, L others, O keys_out, Q values_out, G less = {}) {  \
    return combine_by_key(on, first, last, second, end, values, others, keys_out, values_out, less, taken);         \
  }
PK_OF_PAIRS(merge, merge_by_key, lone_first | matched_first | lone_second | matched_second)
PK_OF_PAIRS(set_union, set_union_by_key, lone_first | matched_first | lone_second)
PK_OF_PAIRS(set_difference, set_difference_by_key, lone_first)
PK_OF_PAIRS(set_symmetric_difference, set_symmetric_difference_by_key, lone_first | lone_second)
PK_OF_KEYS(set_intersection, matched_first)
#undef PK_OF_PAIRS
#undef PK_OF_KEYS
template <class P, class I, class J, class K, class O, class Q, class G = std::less<>>
auto set_intersection_by_key(P on, I first, I last, J second, J end, K values, O keys_out, Q values_out, G less = {}) {
  return combine_by_key(on, first, last, second, end, values, values, keys_out, values_out, less, matched_first);
}

}  // namespace pk_thrust

namespace thrust {

PK_ALGORITHMS(sort, stable_sort, sort_by_key, stable_sort_by_key) PK_ALGORITHMS(is_sorted, is_sorted_until, merge, merge_by_key)
PK_ALGORITHMS(lower_bound, upper_bound, binary_search, equal_range)
PK_ALGORITHMS(set_union, set_intersection, set_difference, set_symmetric_difference)
PK_ALGORITHMS(set_union_by_key, set_intersection_by_key, set_difference_by_key, set_symmetric_difference_by_key)

// The engine is the caller's, and moves on.
template <class P, class O, class Engine>
void shuffle(const P& on, O first, O last, Engine&& engine) { pk_thrust::shuffle(pk_thrust::PolicyOf<P>(on), first, last, engine); }
template <class O, class Engine>
void shuffle(O first, O last, Engine&& engine) { pk_thrust::shuffle(pk_thrust::PolicyFor<O>(), first, last, engine); }
template <class P, class I, class O, class Engine>
void shuffle_copy(const P& on, I first, I last, O out, Engine&& engine) { pk_thrust::shuffle_copy(pk_thrust::PolicyOf<P>(on), first, last, out, engine); }
template <class I, class O, class Engine>
void shuffle_copy(I first, I last, O out, Engine&& engine) { pk_thrust::shuffle_copy(pk_thrust::PolicyFor<I, O>(), first, last, out, engine); }

}  // namespace thrust
