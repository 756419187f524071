// Written by portkit. CUB's device-wide algorithms, made of the same steps as Thrust's, and so on oneDPL.
// The host waits for each, except while a graph is captured. In their parameters I and J are inputs, O and Q outputs.
#pragma once

#include "portkit_sycl_atomics.h"
#include "portkit_sycl_cub.h"
#include "portkit_sycl_thrust.h"

namespace pk_cub {

template <class T>
struct DoubleBuffer {
  T* d_buffers[2] = {};
  int selector = 0;

  DoubleBuffer() = default;
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() { return d_buffers[selector]; }
  T* Alternate() { return d_buffers[selector ^ 1]; }
};

struct CachingDeviceAllocator {
  template <class... Tuning> CachingDeviceAllocator(Tuning...) {}
  pk_error_t DeviceAllocate(void** memory, size_t bytes, pk_stream_t = nullptr) { return pk_malloc(memory, bytes); }
  pk_error_t DeviceAllocate(int, void** memory, size_t bytes, pk_stream_t = nullptr) { return pk_malloc(memory, bytes); }
  pk_error_t DeviceFree(void* memory) { return pk_free(memory); }
  pk_error_t DeviceFree(int, void* memory) { return pk_free(memory); }
  pk_error_t SetMaxCachedBytes(size_t) { return pk_success; }
  pk_error_t FreeAllCached() { return pk_success; }
};

template <class T, class = std::ptrdiff_t> using CountingInputIterator = thrust::counting_iterator<T>;
template <class T, class = std::ptrdiff_t> using ConstantInputIterator = thrust::constant_iterator<T>;
template <class = std::ptrdiff_t> using DiscardOutputIterator = thrust::discard_iterator<>;
template <class T, class Function, class I, class = std::ptrdiff_t> using TransformInputIterator = thrust::transform_iterator<Function, I, T>;

template <class I, class Offset = std::ptrdiff_t, class T = pk_thrust::Value<I>>
struct ArgIndexInputIterator : thrust::iterator_adaptor<ArgIndexInputIterator<I, Offset, T>, Offset, KeyValuePair<Offset, T>,
                                                        thrust::device_system_tag, thrust::use_default, KeyValuePair<Offset, T>> {
  I values;

  ArgIndexInputIterator(I values, Offset place = 0) : ArgIndexInputIterator::iterator_adaptor(place), values(values) {}
  KeyValuePair<Offset, T> dereference() const { return {this->base(), T(values[this->base()])}; }
};

// An initial value that lies in device memory, and is read in the stream's order.
template <class T, class I = T*>
struct FutureValue {
  I place;

  explicit FutureValue(I place) : place(place) {}
};
template <class I> FutureValue(I) -> FutureValue<pk_thrust::Value<I>, I>;

namespace detail {

using namespace pk_thrust;

// The first call asks for the size of the storage, which is never used. The second submits `body`, which makes its own calls
// on whichever stream it is then run, as a graph may be launched on any.
template <class Body>
pk_error_t two_phases(void* storage, size_t& bytes, pk_stream_t stream, Body body) {
  if (!storage) return bytes = 256, pk_success;
  if (!bytes) return pk_errorInvalidValue;
  return pk_detail::submit_to_library("CUB", stream, [=](sycl::queue& queue) {
    const auto& streams = pk_detail::runtime().streams;
    const pk_stream_t running = *std::find_if(streams.begin(), streams.end(), [&](pk_stream_t one) { return one->queue == queue; });
    Body own = body;
    return own(OnDevice{running, false}), queue.ext_oneapi_submit_barrier();
  });
}

template <class O, class T> void store(OnDevice on, O out, T value) { pk_thrust::fill_n(on, out, 1, value); }
template <class T> T known(OnDevice, T value) { return value; }
template <class T, class I>
T known(OnDevice on, FutureValue<T, I> value) {
  Buffer<T> buffer(on, 1);
  return pk_thrust::copy_n(on, value.place, 1, buffer.get()), fetched(on, buffer.get());
}
template <class I> auto reading(I first) { return PK_AT(Value<I>(at(first, i))); }

template <class F, class I> PK_DEVICE auto applied(F& f, const I& first, Index i) { return f(at(first, i)); }
template <class F, class... I>
PK_DEVICE auto applied(F& f, const std::tuple<I...>& inputs, Index i) {
  return std::apply([&](const I&... first) { return f(at(first, i)...); }, inputs);
}

template <class F, class Initial, class T> using Accumulator = std::decay_t<std::invoke_result_t<F&, Initial, T>>;
template <class O, class I>
using Written = std::conditional_t<std::is_void_v<Value<O>> || std::is_same_v<Value<O>, Anything>, Value<I>, Value<O>>;
template <class I, class O> using SumOf = Accumulator<std::plus<>, Written<O, I>, Value<I>>;

template <class T>
T extreme(bool is_highest) {
  static_assert(std::numeric_limits<T>::is_specialized || sizeof(T) == 2, "this type has no least and greatest value");
  if constexpr (std::numeric_limits<T>::is_specialized) return is_highest ? (std::numeric_limits<T>::max)() : std::numeric_limits<T>::lowest();
  else return pk_as<T>(pk_u16((is_highest ? 0 : 0x8000) | (pk_as<pk_u16>(T(1.0f)) == 0x3c00 ? 0x7bff : 0x7f7f)));
}
template <class I> auto with_places(I first) { return [=](Index i, Index start = 0) { return KeyValuePair<Index, Value<I>>{i - start, at(first, i)}; }; }
// What CUB gives for no elements.
template <class I> KeyValuePair<Index, Value<I>> nowhere(bool is_least) { return {1, extreme<Value<I>>(is_least)}; }
template <class I, class F>
KeyValuePair<Index, Value<I>> find_extreme(OnDevice on, I in, Index count, F f) {
  if (count <= 0) return nowhere<I>(std::is_same_v<F, ArgMin>);
  using Pair = KeyValuePair<Index, Value<I>>;
  const auto better = [=](const Pair& a, const Pair& b) { return a.key < 0 ? b : b.key < 0 ? a : f(a, b); };
  return fold(on, count, Pair{-1}, better, with_places(in));
}
template <class O, class Pair> PK_DEVICE Value<O> as_pair(const Pair& pair) { return {decltype(Value<O>::key)(pair.key), pair.value}; }

// Calls write(segment, total) with a null total for an empty one. Up to 32 threads share a segment, each with a part of it.
template <class T, class B, class E, class F, class R, class W>
void fold_segments(OnDevice on, Index segments, B begins, E ends, F f, R read, W write) {
  const Index parts = std::clamp<Index>((1 << 16) / (segments + 1), 1, 32);
  Buffer<Cell<T>> buffer(on, segments * parts);
  Cell<T>* const partial = buffer.get();
  const auto bound = [=](Index segment, Index part) {
    const Index start = at(begins, segment), length = std::max<Index>(Index(at(ends, segment)) - start, 0);
    return start + std::min(length, (length + parts - 1) / parts * part);
  };
  each(on, segments * parts, [=](Index i) mutable {
    const Index start = bound(i / parts, 0), first = bound(i / parts, i % parts), last = bound(i / parts, i % parts + 1);
    for (Index j = first; j < last; ++j) partial[i] = Cell<T>::of(j == first ? T(read(j, start)) : T(f(partial[i].get(), T(read(j, start)))));
  });
  each(on, segments, [=](Index i) mutable {
    T& total = partial[i * parts].get();
    for (Index part = 1; part < parts && bound(i, part) < bound(i, parts); ++part) total = f(total, partial[i * parts + part].get());
    write(i, bound(i, 0) < bound(i, parts) ? &total : nullptr);
  });
}
template <class I, class O, class B, class E, class F, class Initial>
void reduce_segments(OnDevice on, I in, O out, Index segments, B begins, E ends, F f, Initial initial) {
  using T = Accumulator<F, Initial, Value<I>>;
  fold_segments<T>(on, segments, begins, ends, f, [=](Index i, Index) { return Value<I>(at(in, i)); },
                   [=](Index i, const T* total) mutable { at(out, i) = total ? T(f(T(initial), *total)) : T(initial); });
}
template <class I, class O, class B, class E, class F>
void find_in_segments(OnDevice on, I in, O out, Index segments, B begins, E ends, F f) {
  const auto none = nowhere<I>(std::is_same_v<F, ArgMin>);
  using Pair = std::remove_const_t<decltype(none)>;
  fold_segments<Pair>(on, segments, begins, ends, f, with_places(in), [=](Index i, const Pair* best) { at(out, i) = as_pair<O>(best ? *best : none); });
}

// Radix sorts. Elements outside every segment are left alone.

struct Bits {
  int first, end;
};
struct Whole {};
template <class B, class E>
struct Segments {
  Index count;
  B begins;
  E ends;
};

template <class Key, class T, class Parts>
void radix_sort(OnDevice on, const Key* keys, Key* keys_out, const T* values, T* values_out, Index count, Parts parts, Bits bits, bool descends) {
  if (count <= 0) return;
  constexpr bool is_whole = std::is_same_v<Parts, Whole>;
  Buffer<Index> sorted(on, count), marks(on, is_whole ? 0 : count);
  Index *const order = sorted.get(), *const starts = marks.get();
  count_up(on, order, count);
  reorder_by_radix<Digits<Key>>(on, order, count, PK_AT(digits_of(keys[i], descends, bits.first, bits.end)));
  if constexpr (!is_whole) {
    // Sorting by where its segment starts brings each element back to its own.
    pk_thrust::fill_n(on, starts, count, Index(-1));
    PK_EACH(32 * parts.count, const Index start = at(parts.begins, i / 32), end = at(parts.ends, i / 32);
            for (Index j = start + i % 32; j < end; j += 32) starts[j] = start);
    reorder_by_radix<pk_u64>(on, order, count, PK_AT(starts[i] < 0 ? i : starts[i]));
  }
  const auto move = [&](const auto* from, auto* to) {
    const Snapshot<OnDevice, decltype(from)> copy(on, from, count);
    const auto* const old = copy.first;
    PK_EACH(count, if (is_whole || starts[i] >= 0) to[i] = old[order[i]]);
  };
  move(keys, keys_out);
  if constexpr (!std::is_same_v<T, NullType>) move(values, values_out);
}
constexpr NullType* no_values = nullptr;
template <class T> std::pair<T*, T*> flipped(DoubleBuffer<T>& buffer, const void* storage) {
  const std::pair<T*, T*> both{buffer.Current(), buffer.Alternate()};
  return buffer.selector ^= storage != nullptr, both;
}

// One channel of an image whose rows lie `pitch` bytes apart.
template <class I>
struct Channel {
  I samples;
  Index width, height;
  size_t pitch;
  int channels = 1, channel = 0;

  PK_DEVICE Value<I> operator[](Index i) const { return at(samples, i / width * Index(pitch / sizeof(Value<I>)) + i % width * channels + channel); }
};

// `bin_of` gives a negative number for a sample that is in no bin.
template <class I, class Counter, class F>
void histogram(OnDevice on, Channel<I> image, Counter* bins, int levels, F bin_of) {
  pk_thrust::fill_n(on, bins, levels - 1, Counter(0));
  PK_EACH(image.width * image.height, if (const Index bin = bin_of(image[i]); bin >= 0 && bin < levels - 1) atomicAdd(bins + bin, Counter(1)));
}
template <class T, class Level>
PK_DEVICE Index even_bin(T sample, Level low, Level high, int bins) {
  using Common = std::common_type_t<T, Level>;
  if (!(Common(sample) >= Common(low) && Common(sample) < Common(high))) return -1;
  if constexpr (std::is_integral_v<Common>) return (pk_u64(sample) - pk_u64(low)) * bins / (pk_u64(high) - pk_u64(low));
  else return Index((Common(sample) - Common(low)) * (Common(bins) / (Common(high) - Common(low))));
}
template <class I, class Counter, class Level>
void bin_evenly(OnDevice on, Channel<I> image, Counter* bins, int levels, Level low, Level high) {
  histogram(on, image, bins, levels, [=](Value<I> sample) { return even_bin(sample, low, high, levels - 1); });
}
template <class I, class Counter, class Level>
void bin_by_bounds(OnDevice on, Channel<I> image, Counter* bins, int levels, const Level* bounds) {
  const Sorted<const Level*, std::less<>> range{bounds, levels};
  histogram(on, image, bins, levels, [=](Level sample) { return range.upper(sample) - 1; });
}

}  // namespace detail

#define PK_LISTED(...) __VA_ARGS__
// A call, its parameters between the storage and the stream, and what it does with the policy `on`.
#define PK_CALL(name, parameters, ...)                                                                                \
  static pk_error_t name(void* storage, size_t& bytes, PK_LISTED parameters, pk_stream_t stream = nullptr, bool = false) { \
    using namespace detail;                                                                                           \
    return two_phases(storage, bytes, stream, [=](OnDevice on) mutable { __VA_ARGS__; });                             \
  }
#define PK_I_O template <class I, class O>
#define PK_I_O_AND(...) template <class I, class O, __VA_ARGS__>
using pk_thrust::Index;

struct DeviceReduce {
  PK_I_O_AND(class F, class T)
  PK_CALL(Reduce, (I in, O out, Index count, F f, T initial), store(on, out, fold(on, count, Accumulator<F, T, Value<I>>(initial), f, reading(in))))
  PK_I_O_AND(class F, class G, class T)
  PK_CALL(TransformReduce, (I in, O out, Index count, F f, G g, T initial),
          store(on, out, fold(on, count, Accumulator<F, T, decltype(g(at(in, 0)))>(initial), f, PK_AT(g(at(in, i))))))
  PK_I_O PK_CALL(Sum, (I in, O out, Index count), store(on, out, fold(on, count, SumOf<I, O>(Written<O, I>()), std::plus<SumOf<I, O>>(), reading(in))))
  PK_I_O PK_CALL(Min, (I in, O out, Index count), store(on, out, fold(on, count, extreme<Value<I>>(true), pk_cub::Min(), reading(in))))
  PK_I_O PK_CALL(Max, (I in, O out, Index count), store(on, out, fold(on, count, extreme<Value<I>>(false), pk_cub::Max(), reading(in))))
#define PK_EXTREME(name)                                                                                             \
  PK_I_O PK_CALL(name, (I in, O out, Index count), store(on, out, as_pair<O>(find_extreme(on, in, count, pk_cub::name())))) \
  PK_I_O_AND(class Q, pk_thrust::IfIterator<Q> = 0)                                                                  \
  PK_CALL(name, (I in, O out, Q place, Index count), const auto best = find_extreme(on, in, count, pk_cub::name());  \
          store(on, out, best.value), store(on, place, best.key))
  PK_EXTREME(ArgMin) PK_EXTREME(ArgMax)
#undef PK_EXTREME
  PK_I_O_AND(class J, class Q, class N, class F)
  PK_CALL(ReduceByKey, (I keys, O keys_out, J values, Q sums, N runs, F f, Index count),
          store(on, runs, reduce_runs<Accumulator<F, Value<J>, Value<J>>>(on, keys, count, values, keys_out, sums, Equality(), f)))
};

struct DeviceSegmentedReduce {
#define PK_SEGMENTED(name, function, ...)                                                                   \
  PK_I_O_AND(class B, class E)                                                                              \
  PK_CALL(name, (I in, O out, Index segments, B begins, E ends), function(on, in, out, segments, begins, ends, __VA_ARGS__))
  PK_SEGMENTED(Sum, reduce_segments, std::plus<>(), Written<O, I>())
  PK_SEGMENTED(Min, reduce_segments, pk_cub::Min(), extreme<Value<I>>(true))
  PK_SEGMENTED(Max, reduce_segments, pk_cub::Max(), extreme<Value<I>>(false))
  PK_SEGMENTED(ArgMin, find_in_segments, pk_cub::ArgMin()) PK_SEGMENTED(ArgMax, find_in_segments, pk_cub::ArgMax())
#undef PK_SEGMENTED
  PK_I_O_AND(class B, class E, class F, class T)
  PK_CALL(Reduce, (I in, O out, Index segments, B begins, E ends, F f, T initial), reduce_segments(on, in, out, segments, begins, ends, f, initial))
};

// Where a form in place has as many arguments as the other, what is an iterator tells them apart.
#define PK_IF_OUTPUT pk_thrust::IfIterator<O> = 0
#define PK_IF_NO_ITERATOR(T) std::enable_if_t<!pk_thrust::is_iterator<T>, int> = 0
#define PK_THROUGH(out, f) scan_through<Accumulator<decltype(f), Value<I>, Value<I>>>(on, count, reading(in), out, f)
#define PK_FROM(out, f, initial, is_inclusive) \
  scan_from<Accumulator<decltype(f), decltype(initial), Value<I>>>(on, count, reading(in), out, initial, f, is_inclusive)
struct DeviceScan {
  PK_I_O_AND(PK_IF_OUTPUT) PK_CALL(InclusiveSum, (I in, O out, Index count), PK_THROUGH(out, std::plus<>()))
  PK_I_O_AND(PK_IF_OUTPUT) PK_CALL(ExclusiveSum, (I in, O out, Index count), PK_FROM(out, std::plus<>(), Value<I>(), false))
  PK_I_O_AND(class F, PK_IF_OUTPUT) PK_CALL(InclusiveScan, (I in, O out, F f, Index count), PK_THROUGH(out, f))
  PK_I_O_AND(class F, class T, PK_IF_OUTPUT) PK_CALL(ExclusiveScan, (I in, O out, F f, T initial, Index count), PK_FROM(out, f, known(on, initial), false))
  PK_I_O_AND(class F, class T) PK_CALL(InclusiveScanInit, (I in, O out, F f, T initial, Index count), PK_FROM(out, f, initial, true))
  template <class I> PK_CALL(InclusiveSum, (I in, Index count), PK_THROUGH(in, std::plus<>()))
  template <class I> PK_CALL(ExclusiveSum, (I in, Index count), PK_FROM(in, std::plus<>(), Value<I>(), false))
  template <class I, class F, PK_IF_NO_ITERATOR(F)> PK_CALL(InclusiveScan, (I in, F f, Index count), PK_THROUGH(in, f))
  template <class I, class F, class T, PK_IF_NO_ITERATOR(F)> PK_CALL(ExclusiveScan, (I in, F f, T initial, Index count), PK_FROM(in, f, known(on, initial), false))

  PK_I_O_AND(class J, class F, class G = Equality)
  PK_CALL(InclusiveScanByKey, (I keys, J values, O out, F f, Index count, G same = {}),
          scan_runs_through<Accumulator<F, Value<J>, Value<J>>>(on, keys, count, values, out, same, f))
  PK_I_O_AND(class J, class G = Equality)
  PK_CALL(InclusiveSumByKey, (I keys, J values, O out, Index count, G same = {}),
          scan_runs_through<SumOf<J, J>>(on, keys, count, values, out, same, std::plus<>()))
  PK_I_O_AND(class J, class F, class T, class G = Equality)
  PK_CALL(ExclusiveScanByKey, (I keys, J values, O out, F f, T initial, Index count, G same = {}),
          exclusive_scan_by_key(on, keys, keys + count, values, out, Accumulator<F, T, Value<J>>(initial), same, f))
  PK_I_O_AND(class J, class G = Equality)
  PK_CALL(ExclusiveSumByKey, (I keys, J values, O out, Index count, G same = {}),
          exclusive_scan_by_key(on, keys, keys + count, values, out, SumOf<J, J>(), same))
};
#undef PK_FROM
#undef PK_THROUGH

struct DeviceSelect {
  PK_I_O_AND(class J, class N, pk_thrust::IfIterator<N> = 0)
  PK_CALL(Flagged, (I in, J flags, O out, N kept, Index count), store(on, kept, copy_where(on, in, count, out, reading(flags))))
  PK_I_O_AND(class N, class G, pk_thrust::IfIterator<N> = 0)
  PK_CALL(If, (I in, O out, N kept, Index count, G test), store(on, kept, copy_where(on, in, count, out, PK_AT(test(at(in, i))))))
  PK_I_O_AND(class J, class N, class G, pk_thrust::IfIterator<N> = 0)
  PK_CALL(FlaggedIf, (I in, J flags, O out, N kept, Index count, G test), store(on, kept, copy_where(on, in, count, out, PK_AT(test(at(flags, i))))))
  template <class I, class J, class N>
  PK_CALL(Flagged, (I in, J flags, N kept, Index count), store(on, kept, keep_where(on, in, count, reading(flags))))
  template <class I, class N, class G>
  PK_CALL(If, (I in, N kept, Index count, G test), store(on, kept, keep_where(on, in, count, PK_AT(test(at(in, i))))))
  template <class I, class J, class N, class G>
  PK_CALL(FlaggedIf, (I in, J flags, N kept, Index count, G test), store(on, kept, keep_where(on, in, count, PK_AT(test(at(flags, i))))))
  PK_I_O_AND(class N) PK_CALL(Unique, (I in, O out, N kept, Index count), store(on, kept, copy_where(on, in, count, out, heads_of(in, Equality()))))
  PK_I_O_AND(class J, class Q, class N)
  PK_CALL(UniqueByKey, (I keys, J values, O keys_out, Q values_out, N kept, Index count),
          store(on, kept, unique_by_key_copy(on, keys, keys + count, values, keys_out, values_out).first - keys_out))
  PK_I_O_AND(class J, class Q, class N, class G, std::enable_if_t<std::is_class_v<G>, int> = 0)
  PK_CALL(UniqueByKey, (I keys, J values, O keys_out, Q values_out, N kept, Index count, G same),
          store(on, kept, unique_by_key_copy(on, keys, keys + count, values, keys_out, values_out, same).first - keys_out))
};

// The others fill the end, backwards.
struct DevicePartition {
  PK_I_O_AND(class J, class N)
  PK_CALL(Flagged, (I in, J flags, O out, N kept, Index count),
          store(on, kept, split_where(on, in, count, out, std::make_reverse_iterator(out + count), reading(flags))))
  PK_I_O_AND(class N, class G)
  PK_CALL(If, (I in, O out, N kept, Index count, G test),
          store(on, kept, split_where(on, in, count, out, std::make_reverse_iterator(out + count), PK_AT(test(at(in, i))))))
  // In three parts, each keeps its order.
  PK_I_O_AND(class Q, class R, class N, class G, class H)
  PK_CALL(If, (I in, O first, Q second, R others, N kept, Index count, G is_first, H is_second),
          const auto part = [=](Index i) mutable { return is_first(at(in, i)) ? 0 : is_second(at(in, i)) ? 1 : 2; };
          const auto take = [&](auto out, int wanted) {
            return copy_where(on, in, count, out, [part = part, wanted](Index i) mutable { return part(i) == wanted; });
          };
          store(on, kept, take(first, 0)), store(on, kept + 1, take(second, 1)), take(others, 2))
};

// Up to 32 threads share a range.
struct DeviceCopy {
  PK_I_O_AND(class N)
  PK_CALL(Batched, (I sources, O targets, N sizes, Index count),
          PK_EACH(32 * count, const Value<I> from = at(sources, i / 32); const Value<O> to = at(targets, i / 32);
                  for (Index j = i % 32, size = at(sizes, i / 32); j < size; j += 32) at(to, j) = at(from, j)))
};
struct DeviceMemcpy {
  PK_I_O_AND(class N)
  PK_CALL(Batched, (I sources, O targets, N sizes, Index count),
          PK_EACH(32 * count, const char* const from = (const char*)at(sources, i / 32); char* const to = (char*)at(targets, i / 32);
                  for (Index j = i % 32, size = at(sizes, i / 32); j < size; j += 32) to[j] = from[j]))
};

struct DeviceRunLengthEncode {
  PK_I_O_AND(class Q, class N)
  PK_CALL(Encode, (I in, O out, Q lengths, N runs, Index count),
          store(on, runs, reduce_runs<Index>(on, in, count, thrust::make_constant_iterator(1), out, lengths, Equality(), std::plus<>())))
  PK_I_O_AND(class Q, class N)
  PK_CALL(NonTrivialRuns, (I in, O starts, Q lengths, N runs, Index count), Buffer<Index> buffer(on, count + 1);
          Index* const heads = buffer.get();
          const Index all = copy_where(on, thrust::make_counting_iterator(Index(0)), count, heads, heads_of(in, Equality()));
          store(on, heads + all, count);
          store(on, runs, select(on, all, PK_AT(heads[i + 1] - heads[i] > 1), [=](Index i, Index rank, bool is_kept) {
            if (is_kept) at(starts, rank) = heads[i], at(lengths, rank) = heads[i + 1] - heads[i];
          })))
};

// `limits` are a channel's parameters, and `listed` those of all. The lists are the host's, and are read at once.
#define PK_HISTOGRAM(name, multi, function, limits, passed, listed, list_types, picked)                                 \
  template <class I, class Counter, class Level>                                                                        \
  PK_CALL(name, (I samples, Counter* bins, int levels, PK_LISTED limits, Index width, Index height, size_t pitch),      \
          function(on, Channel<I>{samples, width, height, pitch}, bins, levels, PK_LISTED passed))                      \
  template <class I, class Counter, class Level>                                                                        \
  PK_CALL(name, (I samples, Counter* bins, int levels, PK_LISTED limits, Index count),                                  \
          function(on, Channel<I>{samples, count, 1, 0}, bins, levels, PK_LISTED passed))                               \
  template <int Channels, int Active, class I, class Bins, class Levels, PK_LISTED list_types>                          \
  static pk_error_t multi(void* storage, size_t& bytes, I samples, Bins bins, Levels levels, PK_LISTED listed, Index width, \
                          Index height, size_t pitch, pk_stream_t stream = nullptr, bool = false) {                     \
    for (int c = 0; c < Active; ++c) {                                                                                  \
      const detail::Channel<I> image{samples, width, height, pitch, Channels, c};                                       \
      const auto body = [image, rest = std::tuple(bins[c], levels[c], PK_LISTED picked)](pk_thrust::OnDevice on) {      \
        std::apply([&](auto... each) { detail::function(on, image, each...); }, rest);                                  \
      };                                                                                                                \
      if (const pk_error_t error = detail::two_phases(storage, bytes, stream, body)) return error;                      \
    }                                                                                                                   \
    return pk_success;                                                                                                  \
  }                                                                                                                     \
  template <int Channels, int Active, class I, class Bins, class Levels, PK_LISTED list_types>                          \
  static pk_error_t multi(void* storage, size_t& bytes, I samples, Bins bins, Levels levels, PK_LISTED listed, Index count, \
                          pk_stream_t stream = nullptr, bool = false) {                                                 \
    return multi<Channels, Active>(storage, bytes, samples, bins, levels, PK_LISTED passed, count, 1, 0, stream);       \
  }
struct DeviceHistogram {
  PK_HISTOGRAM(HistogramEven, MultiHistogramEven, bin_evenly, (Level low, Level high), (low, high), (L low, H high), (class L, class H),
               (low[c], high[c]))
  PK_HISTOGRAM(HistogramRange, MultiHistogramRange, bin_by_bounds, (const Level* bounds), (bounds), (B bounds), (class B), (bounds[c]))
};
#undef PK_HISTOGRAM

struct DeviceMerge {
  PK_I_O_AND(class J, class G = std::less<>)
  PK_CALL(MergeKeys, (I a, Index a_count, J b, Index b_count, O out, G less = {}), pk_thrust::merge(on, a, a + a_count, b, b + b_count, out, less))
  PK_I_O_AND(class J, class K, class L, class Q, class G = std::less<>)
  PK_CALL(MergePairs, (I a, K a_values, Index a_count, J b, L b_values, Index b_count, O out, Q values, G less = {}),
          pk_thrust::merge_by_key(on, a, a + a_count, b, b + b_count, a_values, b_values, out, values, less))
};

struct DeviceAdjacentDifference {
#define PK_SUBTRACT(copying, in_place, start)                                                                          \
  PK_I_O_AND(class F = Difference)                                                                                     \
  PK_CALL(copying, (I in, O out, Index count, F f = {}), pk_thrust::adjacent_difference(on, start(in), start(in) + count, start(out), f)) \
  template <class I, class F = Difference>                                                                             \
  PK_CALL(in_place, (I in, Index count, F f = {}), pk_thrust::adjacent_difference(on, start(in), start(in) + count, start(in), f))
#define PK_BACKWARDS(first) std::make_reverse_iterator(first + count)
  PK_SUBTRACT(SubtractLeftCopy, SubtractLeft, ) PK_SUBTRACT(SubtractRightCopy, SubtractRight, PK_BACKWARDS)
#undef PK_BACKWARDS
#undef PK_SUBTRACT
};

struct DeviceMergeSort {
#define PK_MERGE_SORT(of_keys, of_pairs, copying_keys)                                                                \
  template <class I, class G> PK_CALL(of_keys, (I keys, Index count, G less), sort_together(on, keys, count, less))   \
  template <class I, class J, class G>                                                                                \
  PK_CALL(of_pairs, (I keys, J values, Index count, G less), sort_together(on, keys, count, less, values))            \
  PK_I_O_AND(class G)                                                                                                 \
  PK_CALL(copying_keys, (I in, O keys, Index count, G less), pk_thrust::copy_n(on, in, count, keys), sort_together(on, keys, count, less))
  PK_MERGE_SORT(SortKeys, SortPairs, SortKeysCopy) PK_MERGE_SORT(StableSortKeys, StableSortPairs, StableSortKeysCopy)
#undef PK_MERGE_SORT
  PK_I_O_AND(class J, class Q, class G)
  PK_CALL(SortPairsCopy, (I in, J given, O keys, Q values, Index count, G less), pk_thrust::copy_n(on, in, count, keys),
          pk_thrust::copy_n(on, given, count, values), sort_together(on, keys, count, less, values))
};

// `types` and `shape` are the template parameters and the parameters that follow the count. `passed` hands those on.
#define PK_SORTS(of_keys, of_pairs, descends, types, shape, passed, parts, bits)                                        \
  template <class Key PK_LISTED types>                                                                                  \
  PK_CALL(of_keys, (const Key* keys, Key* keys_out, Index count PK_LISTED shape),                                       \
          radix_sort(on, keys, keys_out, no_values, no_values, count, PK_LISTED parts, PK_LISTED bits, descends))       \
  template <class Key, class T PK_LISTED types>                                                                         \
  PK_CALL(of_pairs, (const Key* keys, Key* keys_out, const T* values, T* values_out, Index count PK_LISTED shape),      \
          radix_sort(on, keys, keys_out, values, values_out, count, PK_LISTED parts, PK_LISTED bits, descends))         \
  template <class Key PK_LISTED types>                                                                                  \
  static pk_error_t of_keys(void* storage, size_t& bytes, DoubleBuffer<Key>& keys, Index count PK_LISTED shape,         \
                            pk_stream_t stream = nullptr, bool = false) {                                               \
    const auto [from, to] = detail::flipped(keys, storage);                                                             \
    return of_keys(storage, bytes, from, to, count PK_LISTED passed, stream);                                           \
  }                                                                                                                     \
  template <class Key, class T PK_LISTED types>                                                                         \
  static pk_error_t of_pairs(void* storage, size_t& bytes, DoubleBuffer<Key>& keys, DoubleBuffer<T>& values,            \
                             Index count PK_LISTED shape, pk_stream_t stream = nullptr, bool = false) {                 \
    const auto [from, to] = detail::flipped(keys, storage);                                                             \
    const auto [given, sorted] = detail::flipped(values, storage);                                                      \
    return of_pairs(storage, bytes, from, to, given, sorted, count PK_LISTED passed, stream);                           \
  }
#define PK_BOTH_WAYS(keys, pairs, keys_descending, pairs_descending, ...) \
  PK_SORTS(keys, pairs, false, __VA_ARGS__) PK_SORTS(keys_descending, pairs_descending, true, __VA_ARGS__)
#define PK_BITS int first_bit = 0, int end_bit = 8 * sizeof(Key)
struct DeviceRadixSort {
  PK_BOTH_WAYS(SortKeys, SortPairs, SortKeysDescending, SortPairsDescending, (), (, PK_BITS), (, first_bit, end_bit), (Whole()),
               ({first_bit, end_bit}))
};
struct DeviceSegmentedRadixSort {
  PK_BOTH_WAYS(SortKeys, SortPairs, SortKeysDescending, SortPairsDescending, (, class B, class E),
               (, Index segments, B begins, E ends, PK_BITS), (, segments, begins, ends, first_bit, end_bit),
               (Segments<B, E>{segments, begins, ends}), ({first_bit, end_bit}))
};
struct DeviceSegmentedSort {
#define PK_SEGMENTED_SORTS(...)                                                                                \
  PK_BOTH_WAYS(__VA_ARGS__, (, class B, class E), (, Index segments, B begins, E ends), (, segments, begins, ends), \
               (Segments<B, E>{segments, begins, ends}), ({0, 8 * sizeof(Key)}))
  PK_SEGMENTED_SORTS(SortKeys, SortPairs, SortKeysDescending, SortPairsDescending)
  PK_SEGMENTED_SORTS(StableSortKeys, StableSortPairs, StableSortKeysDescending, StableSortPairsDescending)
#undef PK_SEGMENTED_SORTS
};

// These need no storage, and may be given some.
struct DeviceFor {
  template <class F> PK_CALL(Bulk, (Index count, F f), PK_EACH(count, f(i)))
  template <class I, class F> PK_CALL(ForEachN, (I first, Index count, F f), pk_thrust::for_each_n(on, first, count, f))
  template <class I, class F> PK_CALL(ForEach, (I first, I last, F f), pk_thrust::for_each(on, first, last, f))
  template <class... Arguments> static pk_error_t ForEachCopy(Arguments&&... arguments) { return ForEach(arguments...); }
  template <class... Arguments> static pk_error_t ForEachCopyN(Arguments&&... arguments) { return ForEachN(arguments...); }
#define PK_WITHOUT_STORAGE(name, types, parameters, ...)                        \
  template <PK_LISTED types>                                                    \
  static pk_error_t name(PK_LISTED parameters, pk_stream_t stream = nullptr) {  \
    size_t bytes = 1;                                                           \
    return name(static_cast<void*>(&bytes), bytes, __VA_ARGS__, stream);        \
  }
  PK_WITHOUT_STORAGE(Bulk, (class F), (Index count, F f), count, f)
  PK_WITHOUT_STORAGE(ForEachN, (class I, class F), (I first, Index count, F f), first, count, f)
  PK_WITHOUT_STORAGE(ForEach, (class I, class F), (I first, I last, F f), first, last, f)
};
struct DeviceTransform {
  PK_I_O_AND(class F) PK_CALL(Transform, (I in, O out, Index count, F f), PK_EACH(count, at(out, i) = applied(f, in, i)))
  PK_WITHOUT_STORAGE(Transform, (class I, class O, class F), (I in, O out, Index count, F f), in, out, count, f)
};
#undef PK_WITHOUT_STORAGE

#undef PK_BITS
#undef PK_BOTH_WAYS
#undef PK_SORTS
#undef PK_IF_NO_ITERATOR
#undef PK_IF_OUTPUT
#undef PK_I_O_AND
#undef PK_I_O
#undef PK_CALL
#undef PK_LISTED

}  // namespace pk_cub
