// Written by portkit. Thrust's algorithms that need no order. Here each takes a policy first.
// In their parameters P is the policy, I, J and K are inputs, S a stencil, O and Q outputs, and F, G and H functions.
#pragma once

#include "portkit_sycl_thrust_steps.h"

#define PK_COUNT Index(std::distance(first, last))
#define PK_AT(...) [=](Index i) mutable { return __VA_ARGS__; }
#define PK_EACH(count, ...) each(on, count, [=](Index i) mutable { __VA_ARGS__; })

namespace pk_thrust {

using Same = thrust::identity<>;
template <class T>
auto equals(T value) { return [=](const auto& other) { return bool(other == value); }; }

// Element by element.

template <class P, class I, class F> I for_each_n(P on, I first, Index count, F f) { return PK_EACH(count, f(at(first, i))), past(first, count); }
template <class P, class I, class F> I for_each(P on, I first, I last, F f) { return pk_thrust::for_each_n(on, first, PK_COUNT, f); }
template <class P, class O, class F>
O tabulate_n(P on, O out, Index count, F f) { return PK_EACH(count, at(out, i) = f(i)), past(out, count); }
template <class P, class O, class F> void tabulate(P on, O first, O last, F f) { tabulate_n(on, first, PK_COUNT, f); }
template <class P, class O, class T> O fill_n(P on, O out, Index count, T value) { return PK_EACH(count, at(out, i) = value), past(out, count); }
template <class P, class O, class T> void fill(P on, O first, O last, T value) { pk_thrust::fill_n(on, first, PK_COUNT, value); }
template <class P, class O, class F> O generate_n(P on, O out, Index count, F f) { return PK_EACH(count, at(out, i) = f()), past(out, count); }
template <class P, class O, class F> void generate(P on, O first, O last, F f) { pk_thrust::generate_n(on, first, PK_COUNT, f); }
template <class P, class O, class T = Value<O>>
void sequence(P on, O first, O last, T start = T(0), T step = T(1)) {
  if constexpr (std::is_arithmetic_v<T>) PK_EACH(PK_COUNT, at(first, i) = T(start + step * T(i)));
  else PK_EACH(PK_COUNT, at(first, i) = start + step * i);
}

template <class P, class I, class O>
O copy_n(P on, I first, Index count, O out) { return PK_EACH(count, at(out, i) = at(first, i)), past(out, count); }
template <class P, class I, class O> O copy(P on, I first, I last, O out) { return pk_thrust::copy_n(on, first, PK_COUNT, out); }
template <class P, class I, class O>
O uninitialized_copy_n(P on, I first, Index count, O out) { return PK_EACH(count, new (&at(out, i)) Value<O>(at(first, i))), past(out, count); }
template <class P, class I, class O>
O uninitialized_copy(P on, I first, I last, O out) { return pk_thrust::uninitialized_copy_n(on, first, PK_COUNT, out); }
template <class P, class O, class T>
O uninitialized_fill_n(P on, O out, Index count, T value) { return PK_EACH(count, new (&at(out, i)) Value<O>(value)), past(out, count); }
template <class P, class O, class T>
void uninitialized_fill(P on, O first, O last, T value) { pk_thrust::uninitialized_fill_n(on, first, PK_COUNT, value); }

template <class P, class I, class O, class F>
O transform(P on, I first, I last, O out, F f) { return PK_EACH(PK_COUNT, at(out, i) = f(at(first, i))), past(out, PK_COUNT); }
template <class P, class I, class J, class O, class F>
O transform(P on, I first, I last, J second, O out, F f) {
  return PK_EACH(PK_COUNT, at(out, i) = f(at(first, i), at(second, i))), past(out, PK_COUNT);
}
template <class P, class I, class S, class O, class F, class G>
O transform_if(P on, I first, I last, S stencil, O out, F f, G test) {
  return PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(out, i) = f(at(first, i))), past(out, PK_COUNT);
}
template <class P, class I, class O, class F, class G>
O transform_if(P on, I first, I last, O out, F f, G test) { return transform_if(on, first, last, first, out, f, test); }
template <class P, class I, class J, class S, class O, class F, class G>
O transform_if(P on, I first, I last, J second, S stencil, O out, F f, G test) {
  return PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(out, i) = f(at(first, i), at(second, i))), past(out, PK_COUNT);
}

template <class P, class O, class S, class G, class T>
void replace_if(P on, O first, O last, S stencil, G test, T value) { PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(first, i) = value); }
template <class P, class O, class G, class T>
void replace_if(P on, O first, O last, G test, T value) { pk_thrust::replace_if(on, first, last, first, test, value); }
template <class P, class O, class T>
void replace(P on, O first, O last, T old, T value) { pk_thrust::replace_if(on, first, last, first, equals(old), value); }
template <class P, class I, class S, class O, class G, class T>
O replace_copy_if(P on, I first, I last, S stencil, O out, G test, T value) {
  return PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(out, i) = value; else at(out, i) = at(first, i)), past(out, PK_COUNT);
}
template <class P, class I, class O, class G, class T>
O replace_copy_if(P on, I first, I last, O out, G test, T value) { return pk_thrust::replace_copy_if(on, first, last, first, out, test, value); }
template <class P, class I, class O, class T>
O replace_copy(P on, I first, I last, O out, T old, T value) { return pk_thrust::replace_copy_if(on, first, last, first, out, equals(old), value); }

template <class P, class I, class J, class O>
O gather(P on, I first, I last, J values, O out) { return PK_EACH(PK_COUNT, at(out, i) = at(values, at(first, i))), past(out, PK_COUNT); }
template <class P, class I, class S, class J, class O, class G = Same>
O gather_if(P on, I first, I last, S stencil, J values, O out, G test = {}) {
  return PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(out, i) = at(values, at(first, i))), past(out, PK_COUNT);
}
template <class P, class I, class J, class O>
void scatter(P on, I first, I last, J places, O out) { PK_EACH(PK_COUNT, at(out, at(places, i)) = at(first, i)); }
template <class P, class I, class J, class S, class O, class G = Same>
void scatter_if(P on, I first, I last, J places, S stencil, O out, G test = {}) {
  PK_EACH(PK_COUNT, if (test(at(stencil, i))) at(out, at(places, i)) = at(first, i));
}

template <class P, class O, class Q>
Q swap_ranges(P on, O first, O last, Q other) {
  PK_EACH(PK_COUNT, const Value<O> kept = at(first, i); at(first, i) = at(other, i), at(other, i) = kept);
  return past(other, PK_COUNT);
}
template <class P, class O>
void reverse(P on, O first, O last) { pk_thrust::swap_ranges(on, first, past(first, PK_COUNT / 2), std::make_reverse_iterator(last)); }
template <class P, class I, class O>
O reverse_copy(P on, I first, I last, O out) { return pk_thrust::copy_n(on, std::make_reverse_iterator(last), PK_COUNT, out); }

// Reductions.

template <class P, class I, class T, class F>
T reduce(P on, I first, I last, T initial, F f) { return fold(on, PK_COUNT, initial, f, PK_AT(Value<I>(at(first, i)))); }
template <class P, class I, class T = Value<I>>
T reduce(P on, I first, I last, T initial = T()) { return pk_thrust::reduce(on, first, last, initial, std::plus<T>()); }
template <class P, class I, class G, class T, class F>
T transform_reduce(P on, I first, I last, G g, T initial, F f) { return fold(on, PK_COUNT, initial, f, PK_AT(g(at(first, i)))); }
template <class P, class I, class J, class T, class F = std::plus<T>, class G = std::multiplies<T>>
T inner_product(P on, I first, I last, J second, T initial, F f = {}, G g = {}) {
  return fold(on, PK_COUNT, initial, f, PK_AT(g(at(first, i), at(second, i))));
}

template <class P, class G>
Index how_many(P on, Index count, G holds) { return fold(on, count, Index(0), std::plus<Index>(), PK_AT(Index(bool(holds(i))))); }
// On the device, Thrust adds up what the test returns, even if that is more than 1.
template <class P, class I, class G>
Index count_if(P on, I first, I last, G test) {
  using Counted = std::conditional_t<std::is_same_v<P, Serial>, bool, Index>;
  return fold(on, PK_COUNT, Index(0), std::plus<Index>(), PK_AT(Index(Counted(test(at(first, i))))));
}
template <class P, class I, class T> Index count(P on, I first, I last, T value) { return pk_thrust::count_if(on, first, last, equals(value)); }

// The first index for which it holds, or else `count`.
template <class G>
Index first_where(Serial, Index count, G holds) {
  Index i = 0;
  while (i < count && !holds(i)) ++i;
  return i;
}
template <class G>
Index first_where(OnDevice on, Index count, G holds) { return fold(on, count, count, thrust::minimum<Index>(), PK_AT(holds(i) ? i : count)); }
template <class P, class I, class G> I find_if(P on, I first, I last, G test) { return past(first, first_where(on, PK_COUNT, PK_AT(test(at(first, i))))); }
template <class P, class I, class G> I find_if_not(P on, I first, I last, G test) { return pk_thrust::find_if(on, first, last, std::not_fn(test)); }
template <class P, class I, class T> I find(P on, I first, I last, T value) { return pk_thrust::find_if(on, first, last, equals(value)); }
template <class P, class I, class G> bool any_of(P on, I first, I last, G test) { return pk_thrust::find_if(on, first, last, test) != last; }
template <class P, class I, class G> bool none_of(P on, I first, I last, G test) { return pk_thrust::find_if(on, first, last, test) == last; }
template <class P, class I, class G> bool all_of(P on, I first, I last, G test) { return pk_thrust::find_if_not(on, first, last, test) == last; }
template <class P, class I, class G> I partition_point(P on, I first, I last, G test) { return pk_thrust::find_if_not(on, first, last, test); }
template <class P, class I, class G>
bool is_partitioned(P on, I first, I last, G test) { return pk_thrust::none_of(on, pk_thrust::find_if_not(on, first, last, test), last, test); }
template <class P, class I, class J, class G = std::equal_to<>>
std::pair<I, J> mismatch(P on, I first, I last, J second, G same = {}) {
  const Index place = first_where(on, PK_COUNT, PK_AT(!same(at(first, i), at(second, i))));
  return {past(first, place), past(second, place)};
}
template <class P, class I, class J, class G = std::equal_to<>>
bool equal(P on, I first, I last, J second, G same = {}) { return pk_thrust::mismatch(on, first, last, second, same).first == last; }

// Of equal elements, the first is both the least and the greatest.
template <class P, class I, class G = std::less<>>
I min_element(P on, I first, I last, G less = {}) {
  const auto lesser = [=](Index a, Index b) mutable {
    const Index early = std::min(a, b), late = std::max(a, b);
    return less(at(first, late), at(first, early)) ? late : early;
  };
  return past(first, fold(on, PK_COUNT, Index(0), lesser, [](Index i) { return i; }));
}
template <class P, class I, class G = std::less<>>
I max_element(P on, I first, I last, G less = {}) {
  return pk_thrust::min_element(on, first, last, [=](auto&& a, auto&& b) mutable { return bool(less(b, a)); });
}
template <class P, class I, class G = std::less<>>
std::pair<I, I> minmax_element(P on, I first, I last, G less = {}) {
  return {pk_thrust::min_element(on, first, last, less), pk_thrust::max_element(on, first, last, less)};
}

// Scans, whose sums are of type T.

template <class T, class P, class R, class O, class F>
O scan_through(P on, Index count, R read, O out, F f) {
  scan<T>(on, count, f, read, [=](Index i, const T&, const T& through) { at(out, i) = through; });
  return past(out, count);
}
template <class T, class P, class R, class O, class F>
O scan_from(P on, Index count, R read, O out, T initial, F f, bool is_inclusive) {
  const auto write = [=](Index i, const T& before, const T& through) { at(out, i) = is_inclusive ? through : i ? before : initial; };
  scan<T>(on, count, f, PK_AT(i ? T(read(i)) : T(f(initial, T(read(i))))), write);
  return past(out, count);
}

template <class P, class I, class O, class F = std::plus<>>
O inclusive_scan(P on, I first, I last, O out, F f = {}) { return scan_through<Value<I>>(on, PK_COUNT, PK_AT(Value<I>(at(first, i))), out, f); }
template <class P, class I, class O, class T, class F>
O inclusive_scan(P on, I first, I last, O out, T initial, F f) {
  using Sum = std::decay_t<std::invoke_result_t<F&, T, Value<I>>>;
  return scan_from<Sum>(on, PK_COUNT, PK_AT(Value<I>(at(first, i))), out, initial, f, true);
}
template <class P, class I, class O, class T = Value<I>, class F = std::plus<>>
O exclusive_scan(P on, I first, I last, O out, T initial = T(), F f = {}) {
  return scan_from(on, PK_COUNT, PK_AT(Value<I>(at(first, i))), out, initial, f, false);
}
template <class P, class I, class O, class G, class... Rest>
O transform_inclusive_scan(P on, I first, I last, O out, G g, Rest... rest) {
  return pk_thrust::inclusive_scan(on, thrust::make_transform_iterator(first, g), thrust::make_transform_iterator(last, g), out, rest...);
}
template <class P, class I, class O, class G, class T, class F>
O transform_exclusive_scan(P on, I first, I last, O out, G g, T initial, F f) {
  return scan_from(on, PK_COUNT, PK_AT(g(at(first, i))), out, initial, f, false);
}

template <class P, class I, class O, class F = std::minus<Value<I>>>
O adjacent_difference(P on, I first, I last, O out, F f = {}) {
  using T = Value<I>;
  if constexpr (std::is_same_v<P, Serial>) {
    const auto write = [&](Index i, const T& before, const T& own) { i ? void(at(out, i) = f(own, before)) : void(at(out, i) = own); };
    scan<T>(on, PK_COUNT, thrust::project2nd<>(), PK_AT(T(at(first, i))), write);
  } else {
    const Snapshot<P, I> copy(on, first, PK_COUNT);
    const T* const old = copy.first;
    PK_EACH(PK_COUNT, if (i) at(out, i) = f(old[i], old[i - 1]); else at(out, i) = old[i]);
  }
  return past(out, PK_COUNT);
}

// Runs of equal keys.

template <class I, class G>
auto heads_of(I keys, G same) { return PK_AT(!i || !same(at(keys, i - 1), at(keys, i))); }

// How many runs have begun, and the sum over the last of them.
template <class T>
struct Run {
  Index heads;
  T sum;
};
template <class T, class F>
struct WithinRuns {
  F f;

  PK_DEVICE Run<T> operator()(const Run<T>& a, const Run<T>& b) { return {a.heads + b.heads, b.heads ? b.sum : T(f(a.sum, b.sum))}; }
};
// Calls write(i, is_head, before, through), and gives the number of runs.
template <class T, class P, class H, class R, class F, class W>
Index scan_runs(P on, Index count, H is_head, R read, F f, W write) {
  const auto pass_on = [=](Index i, const Run<T>& before, const Run<T>& through) mutable { write(i, !i || before.heads != through.heads, before, through); };
  const auto last = scan<Run<T>>(on, count, WithinRuns<T, F>{f}, PK_AT(Run<T>{is_head(i), T(read(i))}), pass_on);
  return last ? last->heads : 0;
}

template <class T, class P, class I, class J, class O, class G, class F>
O scan_runs_through(P on, I keys, Index count, J values, O out, G same, F f) {
  const auto write = [=](Index i, bool, const Run<T>&, const Run<T>& through) { at(out, i) = through.sum; };
  return scan_runs<T>(on, count, heads_of(keys, same), PK_AT(Value<J>(at(values, i))), f, write), past(out, count);
}
template <class P, class I, class J, class O, class G = std::equal_to<>, class F = std::plus<>>
O inclusive_scan_by_key(P on, I first, I last, J values, O out, G same = {}, F f = {}) {
  return scan_runs_through<Value<J>>(on, first, PK_COUNT, values, out, same, f);
}
template <class P, class I, class J, class O, class T = Value<J>, class G = std::equal_to<>, class F = std::plus<>>
O exclusive_scan_by_key(P on, I first, I last, J values, O out, T initial = T(), G same = {}, F f = {}) {
  const auto write = [=](Index i, bool is_head, const Run<T>& before, const Run<T>&) mutable { at(out, i) = is_head ? initial : T(f(initial, before.sum)); };
  return scan_runs<T>(on, PK_COUNT, heads_of(first, same), PK_AT(Value<J>(at(values, i))), f, write), past(out, PK_COUNT);
}

template <class T, class P, class I, class J, class O, class Q, class G, class F>
Index reduce_runs(P on, I keys, Index count, J values, O keys_out, Q sums, G same, F f) {
  const auto write = [=](Index i, bool is_head, const Run<T>& before, const Run<T>& through) {
    if (is_head) at(keys_out, through.heads - 1) = at(keys, i);
    if (is_head && i) at(sums, before.heads - 1) = before.sum;
    if (i == count - 1) at(sums, through.heads - 1) = through.sum;
  };
  return scan_runs<T>(on, count, heads_of(keys, same), PK_AT(Value<J>(at(values, i))), f, write);
}
template <class P, class I, class J, class O, class Q, class G = std::equal_to<>, class F = std::plus<>>
std::pair<O, Q> reduce_by_key(P on, I first, I last, J values, O keys_out, Q sums, G same = {}, F f = {}) {
  const Index runs = reduce_runs<Value<J>>(on, first, PK_COUNT, values, keys_out, sums, same, f);
  return {past(keys_out, runs), past(sums, runs)};
}

// Selections.

template <class P, class I, class O, class H>
Index copy_where(P on, I first, Index count, O out, H keep) {
  return select(on, count, keep, [=](Index i, Index rank, bool is_kept) { if (is_kept) at(out, rank) = at(first, i); });
}
template <class P, class I, class S, class O, class G>
O copy_if(P on, I first, I last, S stencil, O out, G test) { return past(out, copy_where(on, first, PK_COUNT, out, PK_AT(test(at(stencil, i))))); }
template <class P, class I, class O, class G> O copy_if(P on, I first, I last, O out, G test) { return pk_thrust::copy_if(on, first, last, first, out, test); }
template <class P, class I, class S, class O, class G>
O remove_copy_if(P on, I first, I last, S stencil, O out, G test) { return pk_thrust::copy_if(on, first, last, stencil, out, std::not_fn(test)); }
template <class P, class I, class O, class G>
O remove_copy_if(P on, I first, I last, O out, G test) { return pk_thrust::remove_copy_if(on, first, last, first, out, test); }
template <class P, class I, class O, class T>
O remove_copy(P on, I first, I last, O out, T value) { return pk_thrust::remove_copy_if(on, first, last, first, out, equals(value)); }

template <class P, class O, class H>
Index keep_where(P on, O first, Index count, H keep) { return copy_where(on, before_compacting(on, first, count).first, count, first, keep); }
template <class P, class O, class S, class G>
O remove_if(P on, O first, O last, S stencil, G test) { return past(first, keep_where(on, first, PK_COUNT, PK_AT(!test(at(stencil, i))))); }
template <class P, class O, class G> O remove_if(P on, O first, O last, G test) { return pk_thrust::remove_if(on, first, last, first, test); }
template <class P, class O, class T> O remove(P on, O first, O last, T value) { return pk_thrust::remove_if(on, first, last, first, equals(value)); }

template <class P, class O, class G = std::equal_to<>>
O unique(P on, O first, O last, G same = {}) { return past(first, keep_where(on, first, PK_COUNT, heads_of(first, same))); }
template <class P, class I, class O, class G = std::equal_to<>>
O unique_copy(P on, I first, I last, O out, G same = {}) { return past(out, copy_where(on, first, PK_COUNT, out, heads_of(first, same))); }
template <class P, class I, class G = std::equal_to<>>
Index unique_count(P on, I first, I last, G same = {}) { return how_many(on, PK_COUNT, heads_of(first, same)); }
template <class P, class O, class Q, class G = std::equal_to<>>
std::pair<O, Q> unique_by_key(P on, O first, O last, Q values, G same = {}) {
  const Index kept = keep_where(on, thrust::make_zip_iterator(first, values), PK_COUNT, heads_of(first, same));
  return {past(first, kept), past(values, kept)};
}
template <class P, class I, class J, class O, class Q, class G = std::equal_to<>>
std::pair<O, Q> unique_by_key_copy(P on, I first, I last, J values, O keys_out, Q values_out, G same = {}) {
  const Index kept = select(on, PK_COUNT, heads_of(first, same), [=](Index i, Index rank, bool is_kept) {
    if (is_kept) at(keys_out, rank) = at(first, i), at(values_out, rank) = at(values, i);
  });
  return {past(keys_out, kept), past(values_out, kept)};
}

template <class P, class I, class O, class Q, class H>
Index split_where(P on, I first, Index count, O chosen, Q others, H keep) {
  return select(on, count, keep, [=](Index i, Index rank, bool is_kept) {
    if (is_kept) at(chosen, rank) = at(first, i);
    else at(others, i - rank) = at(first, i);
  });
}
template <class P, class I, class S, class O, class Q, class G>
std::pair<O, Q> stable_partition_copy(P on, I first, I last, S stencil, O chosen, Q others, G test) {
  const Index kept = split_where(on, first, PK_COUNT, chosen, others, PK_AT(test(at(stencil, i))));
  return {past(chosen, kept), past(others, PK_COUNT - kept)};
}
template <class P, class I, class O, class Q, class G>
std::pair<O, Q> stable_partition_copy(P on, I first, I last, O chosen, Q others, G test) {
  return stable_partition_copy(on, first, last, first, chosen, others, test);
}
template <class P, class... Rest> auto partition_copy(P on, Rest... rest) { return stable_partition_copy(on, rest...); }
template <class P, class O, class S, class G>
O stable_partition(P on, O first, O last, S stencil, G test) {
  Buffer<bool> buffer(on, PK_COUNT);
  bool* const flags = buffer.get();
  PK_EACH(PK_COUNT, flags[i] = bool(test(at(stencil, i))));
  const O middle = past(first, how_many(on, PK_COUNT, PK_AT(flags[i])));
  return split_where(on, Snapshot<P, O>(on, first, PK_COUNT).first, PK_COUNT, first, middle, PK_AT(flags[i])), middle;
}
template <class P, class O, class G> O stable_partition(P on, O first, O last, G test) { return pk_thrust::stable_partition(on, first, last, first, test); }
template <class P, class O, class... Rest> O partition(P on, O first, O last, Rest... rest) { return pk_thrust::stable_partition(on, first, last, rest...); }

// Thrust's own forms.

template <class T> constexpr bool is_policy = std::is_base_of_v<Serial, T> || std::is_base_of_v<OnDevice, T>;
template <class T> using PolicyOf = std::conditional_t<std::is_base_of_v<Serial, T>, Serial, OnDevice>;

// With no policy, the iterators decide. Those that only count leave it to the device.
template <class... Arguments>
using PolicyFor = std::conditional_t<is_any_on<thrust::device_system_tag, Arguments...> ||
                                         !(... || (is_any_on<thrust::host_system_tag, Arguments> && is_iterator<Arguments>)),
                                     OnDevice, Serial>;

template <class T> T loaded(T argument) { return argument; }
template <class T> std::remove_const_t<T> loaded(thrust::device_reference<T> element) { return element; }

// Between the host and the device, elements travel as bytes.
template <class I, class O>
O copy_anywhere(I first, I last, O out) {
  using T = Value<I>;
  constexpr bool starts_on_device = is_any_on<thrust::device_system_tag, I>, ends_on_device = is_any_on<thrust::device_system_tag, O>;
  constexpr bool is_plain = std::is_same_v<T, Value<O>> && std::is_trivially_copyable_v<T> && is_contiguous<I> && is_contiguous<O>;
  if constexpr (!starts_on_device && !ends_on_device) {
    for (; first != last; ++first, ++out) *out = *first;
    return out;
  } else if constexpr (is_plain) {
    if (first != last) check(pk_memcpy(std::addressof(at(out, 0)), std::addressof(at(first, 0)), PK_COUNT * sizeof(T), pk_memcpyDefault));
    return past(out, PK_COUNT);
  } else if constexpr (!is_any_on<thrust::host_system_tag, I, O>) {
    return pk_thrust::copy(OnDevice(), first, last, out);
  } else if constexpr (starts_on_device) {
    std::vector<Cell<T>> cells(PK_COUNT);
    const auto fetch = [&](const T* source) { check(pk_memcpy(cells.data(), source, cells.size() * sizeof(T), pk_memcpyDefault)); };
    if constexpr (is_contiguous<I>) fetch(first == last ? nullptr : std::addressof(at(first, 0)));
    else fetch(Snapshot<OnDevice, I>({}, first, PK_COUNT).first);
    for (const Cell<T>& cell : cells) *out = cell.get(), ++out;
    return out;
  } else {
    using U = std::conditional_t<is_contiguous<O>, Value<O>, T>;
    std::vector<Cell<U>> cells;
    for (; first != last; ++first) cells.push_back(Cell<U>::of(U(*first)));
    if (cells.empty()) return out;
    const auto send = [&](U* target) { check(pk_memcpy(target, cells.data(), cells.size() * sizeof(U), pk_memcpyDefault)); };
    if constexpr (is_contiguous<O>) {
      return send(std::addressof(at(out, 0))), past(out, cells.size());
    } else {
      Buffer<U> staged(OnDevice(), cells.size());
      return send(staged.get()), pk_thrust::copy_n(OnDevice(), staged.get(), cells.size(), out);
    }
  }
}

}  // namespace pk_thrust

#define PK_ALGORITHM(name)                                                                                           \
  template <class First, class... Rest>                                                                              \
  auto name(First first, Rest... rest) {                                                                             \
    using namespace pk_thrust;                                                                                       \
    if constexpr (is_policy<First>) return pk_thrust::name(PolicyOf<First>(first), loaded(rest)...);                 \
    else return pk_thrust::name(PolicyFor<First, Rest...>(), first, loaded(rest)...);                                \
  }
#define PK_ALGORITHMS(a, b, c, d) PK_ALGORITHM(a) PK_ALGORITHM(b) PK_ALGORITHM(c) PK_ALGORITHM(d)

namespace thrust {

PK_ALGORITHMS(for_each, for_each_n, fill, fill_n) PK_ALGORITHMS(generate, generate_n, sequence, tabulate)
PK_ALGORITHMS(uninitialized_copy, uninitialized_copy_n, uninitialized_fill, uninitialized_fill_n)
PK_ALGORITHMS(transform, transform_if, swap_ranges, adjacent_difference) PK_ALGORITHMS(replace, replace_if, replace_copy, replace_copy_if)
PK_ALGORITHMS(gather, gather_if, scatter, scatter_if) PK_ALGORITHMS(reverse, reverse_copy, count, count_if)
PK_ALGORITHMS(reduce, transform_reduce, inner_product, reduce_by_key) PK_ALGORITHMS(find, find_if, find_if_not, mismatch)
PK_ALGORITHMS(all_of, any_of, none_of, equal) PK_ALGORITHMS(min_element, max_element, minmax_element, copy_if)
PK_ALGORITHMS(inclusive_scan, exclusive_scan, transform_inclusive_scan, transform_exclusive_scan)
PK_ALGORITHMS(inclusive_scan_by_key, exclusive_scan_by_key, is_partitioned, partition_point)
PK_ALGORITHMS(remove, remove_if, remove_copy, remove_copy_if) PK_ALGORITHMS(unique, unique_copy, unique_by_key, unique_by_key_copy)
PK_ALGORITHMS(partition, partition_copy, stable_partition, stable_partition_copy) PK_ALGORITHM(unique_count)

template <class I, class O> O copy(I first, I last, O out) { return pk_thrust::copy_anywhere(first, last, out); }
template <class I, class Count, class O> O copy_n(I first, Count count, O out) { return thrust::copy(first, pk_thrust::past(first, count), out); }
template <class P, class I, class O> O copy(const P& on, I first, I last, O out) { return pk_thrust::copy(pk_thrust::PolicyOf<P>(on), first, last, out); }
template <class P, class I, class Count, class O>
O copy_n(const P& on, I first, Count count, O out) { return pk_thrust::copy_n(pk_thrust::PolicyOf<P>(on), first, count, out); }

}  // namespace thrust
