// Written by portkit. Thrust's policies, and the few steps of which every algorithm of Thrust's and CUB's is made.
// A step works on indices. oneDPL gets plain arrays alone, so it needs no knowledge of an iterator, and one of its
// kernels, which are slow to compile, serves many algorithms.
#pragma once

#include "portkit_sycl_library.h"
#include "portkit_sycl_thrust_iterators.h"

#if !__has_include(<oneapi/dpl/execution>)
#error "Thrust and CUB's device-wide algorithms are ported to oneDPL: install it, or run `portkit setup sycl`"
#endif
#ifndef ONEDPL_USE_TBB_BACKEND
#define ONEDPL_USE_TBB_BACKEND 0
#endif
#ifndef ONEDPL_USE_OPENMP_BACKEND
#define ONEDPL_USE_OPENMP_BACKEND 0
#endif
#include <oneapi/dpl/execution>

#include <oneapi/dpl/algorithm>
#include <oneapi/dpl/numeric>

namespace pk_thrust {

// In the calling thread, be that the host's or a kernel's.
struct Serial {
  template <class Allocator> Serial operator()(const Allocator&) const { return *this; }
};
struct OnDevice {
  pk_stream_t stream = nullptr;
  bool waits = true;

  OnDevice on(pk_stream_t other) const { return {other, waits}; }
  // Temporary memory comes from SYCL.
  template <class Allocator> OnDevice operator()(const Allocator&) const { return *this; }
};

template <class Body>
void each(Serial, Index count, Body body) {
  for (Index i = 0; i < count; ++i) body(i);
}
template <class Body>
void each(OnDevice on, Index count, Body body) {
  if (count <= 0) return;
  check(pk_detail::submit_to_library("Thrust", on.stream, [=](sycl::queue& queue) { return pk_detail::each_index(queue, count, body); }));
  if (on.waits) check(pk_streamSynchronize(on.stream));
}

// Gives oneDPL the stream's queue. Its algorithms wait for their result, so a graph cannot capture them.
template <class Use>
void in_turn(OnDevice on, Use use) {
  check(pk_detail::attempt([&] {
    if (pk_detail::resolve(on.stream).is_capturing()) return pk_errorStreamCaptureUnsupported;
    pk_detail::prepare_kernels();
    pk_detail::submit(on.stream, [&](sycl::queue& queue) {
      use(::oneapi::dpl::execution::make_device_policy(queue));
      return queue.ext_oneapi_submit_barrier();
    });
    return pk_detail::waited();
  }));
}

template <class T>
T fetched(OnDevice on, const T* address) {
  Cell<T> cell;
  in_turn(on, [&](const auto& policy) { policy.queue().memcpy(&cell, address, sizeof cell).wait(); });
  return cell.get();
}

template <class T>
class Buffer {
  std::optional<pk_detail::Scratch<T>> on_device_;
  std::vector<Cell<T>> on_host_;

 public:
  Buffer(Serial, Index count) : on_host_(count) {}
  Buffer(OnDevice on, Index count) {
    check(pk_detail::attempt([&] {
      pk_stream_st& stream = pk_detail::resolve(on.stream);
      return stream.is_capturing() ? pk_errorStreamCaptureUnsupported : (on_device_.emplace(stream.queue, count), pk_success);
    }));
  }
  T* get() { return on_device_ ? on_device_->get() : reinterpret_cast<T*>(on_host_.data()); }
};

template <class Function, class Portable = pk_detail::Portable<Function>>
typename pk_opaque::Of<Portable>::Function for_dpl(Function function) { return {Portable(function)}; }

template <class T, class Combine>
struct OnCells {
  Combine combine;

  PK_DEVICE Cell<T> operator()(const Cell<T>& a, const Cell<T>& b) { return Cell<T>::of(T(combine(a.get(), b.get()))); }
};
template <class T, class Combine>
auto on_cells(Combine combine) { return for_dpl(OnCells<T, Combine>{combine}); }

// Combines `initial` and every read(i), in any order.
template <class T, class Combine, class Read>
T fold(Serial, Index count, T initial, Combine combine, Read read) {
  for (Index i = 0; i < count; ++i) initial = combine(initial, read(i));
  return initial;
}
template <class T, class Combine, class Read>
T fold(OnDevice on, Index count, T initial, Combine combine, Read read) {
  if (count <= 0) return initial;
  const Index threads = std::min<Index>(count, 1 << 16);
  Buffer<Cell<T>> buffer(on, threads);
  Cell<T>* const partial = buffer.get();
  each(OnDevice{on.stream, false}, threads, [=](Index thread) mutable {
    T total(read(thread));
    for (Index i = thread + threads; i < count; i += threads) total = T(combine(total, T(read(i))));
    partial[thread] = Cell<T>::of(total);
  });
  Cell<T> total = Cell<T>::of(initial);
  in_turn(on, [&](const auto& policy) { total = ::oneapi::dpl::reduce(policy, partial, partial + threads, total, on_cells<T>(combine)); });
  return total.get();
}

// Calls write(i, before, through) with the combination of read(0) to read(i - 1), which means nothing for the first, and
// with that up to read(i). Gives the last of these. What write(i) changes, no read up to read(i + 1) sees.
template <class T, class Combine, class Read, class Write>
std::optional<T> scan(Serial, Index count, Combine combine, Read read, Write write) {
  if (count <= 0) return {};
  T through(read(0)), before = through;
  for (Index i = 0; i + 1 < count; ++i) {
    const T next(combine(through, T(read(i + 1))));
    write(i, before, through);
    before = through, through = next;
  }
  return write(count - 1, before, through), through;
}
template <class T, class Combine, class Read, class Write>
std::optional<T> scan(OnDevice on, Index count, Combine combine, Read read, Write write) {
  if (count <= 0) return {};
  Buffer<pk_opaque::Scanned<Cell<T>>> buffer(on, 2 * count);
  auto *const values = buffer.get(), *const sums = values + count;
  each(OnDevice{on.stream, false}, count, [=](Index i) mutable { values[i] = Cell<T>::of(T(read(i))); });
  in_turn(on, [&](const auto& policy) { ::oneapi::dpl::inclusive_scan(policy, values, values + count, sums, on_cells<T>(combine)); });
  each(on, count, [=](Index i) mutable { write(i, sums[i - (i > 0)].get(), sums[i].get()); });
  return fetched<Cell<T>>(on, sums + count - 1).get();
}

// Calls write(i, rank, is_kept), where `rank` counts the earlier indices that are kept. Gives how many are.
template <class Policy, class Keep, class Write>
Index select(Policy on, Index count, Keep keep, Write write) {
  const auto place = [=](Index i, Index before, Index through) mutable { write(i, i ? before : 0, through != (i ? before : 0)); };
  return scan<Index>(on, count, std::plus<Index>(), [=](Index i) mutable { return bool(keep(i)); }, place).value_or(0);
}

// A range as it was, for an algorithm that overwrites it. One thread moves elements only towards the front, and needs no copy.
template <class Policy, class Iterator>
struct Snapshot {
  Buffer<Value<Iterator>> buffer;
  Value<Iterator>* first;

  Snapshot(Policy on, Iterator source, Index count) : buffer(on, count), first(buffer.get()) {
    each(on, count, [source, copy = first](Index i) { new (copy + i) Value<Iterator>(at(source, i)); });
  }
};
template <class Iterator>
struct Unmoved {
  Iterator first;
};
template <class Iterator>
Unmoved<Iterator> before_compacting(Serial, Iterator first, Index) { return {first}; }
template <class Iterator>
Snapshot<OnDevice, Iterator> before_compacting(OnDevice on, Iterator first, Index count) { return {on, first, count}; }

template <class Policy>
void count_up(Policy on, Index* order, Index count) {
  each(on, count, [=](Index i) { order[i] = i; });
}

// These fill `order` with the indices as a stable sort leaves them.

template <class Less>
void order_by(OnDevice on, Index* order, Index count, Less less) {
  count_up(on, order, count);
  in_turn(on, [&](const auto& policy) { ::oneapi::dpl::stable_sort(policy, order, order + count, for_dpl(less)); });
}

// By an unsigned number, which `digits` gives for each of the indices that are in `order` already.
template <class Unsigned, class Digits>
void reorder_by_radix(OnDevice on, Index* order, Index count, Digits digits) {
  Buffer<Unsigned> buffer(on, count);
  Unsigned* const keys = buffer.get();
  each(OnDevice{on.stream, false}, count, [=](Index i) mutable { keys[i] = digits(order[i]); });
  in_turn(on, [&](const auto& policy) { ::oneapi::dpl::stable_sort_by_key(policy, keys, keys + count, order); });
}

}  // namespace pk_thrust

namespace thrust {

constexpr pk_thrust::Serial seq, host;
constexpr pk_thrust::OnDevice device;
// What `device` means in a kernel.
inline pk_thrust::Serial pk_this_thread() {
#ifndef __SYCL_DEVICE_ONLY__
  pk_detail::cannot("Thrust", "a function that uses thrust::device cannot serve both kernels and the host");
#endif
  return {};
}
template <class Derived> struct host_execution_policy : pk_thrust::Serial {};
template <class Derived> struct device_execution_policy : pk_thrust::OnDevice {};

namespace cuda {
constexpr pk_thrust::OnDevice par, par_nosync{nullptr, false};
using tag = device_system_tag;
template <class Derived> using execution_policy = device_execution_policy<Derived>;
template <class T> using pointer = device_ptr<T>;
}  // namespace cuda
namespace cpp {
constexpr pk_thrust::Serial par;
}
namespace cuda_cub = cuda;
namespace system {
namespace cuda = thrust::cuda;
namespace cpp = thrust::cpp;
using thrust::cuda_category, thrust::error_code, thrust::system_error;
}  // namespace system

}  // namespace thrust
