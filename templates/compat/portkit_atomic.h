// Written by portkit. libcu++'s scoped atomics.
#pragma once

#include <atomic>

#include "portkit_base.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_atomics.h"
#endif

namespace cuda {

enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };

using ::std::memory_order, ::std::memory_order_relaxed, ::std::memory_order_consume, ::std::memory_order_acquire;
using ::std::memory_order_release, ::std::memory_order_acq_rel, ::std::memory_order_seq_cst;

}  // namespace cuda

#ifdef PK_IN_DEVICE_CODE
#define PK_ATOMIC(device_name, host_name, ...) PK_SCOPED(device_name)(__VA_ARGS__, own_scope)
#define PK_COMPARE_EXCHANGE(address, expected, value, ...) \
  PK_SCOPED(compare_exchange_strong)(address, expected, value, __VA_ARGS__, own_scope)
#else
#define PK_ATOMIC(device_name, host_name, ...) __atomic_##host_name(__VA_ARGS__)
#define PK_COMPARE_EXCHANGE(address, expected, value, ...) \
  __atomic_compare_exchange_n(address, expected, value, false, __VA_ARGS__)
#endif

namespace pk_detail {

// Lets the other waves run while this one polls.
PK_HOST_DEVICE void pause() {
#ifdef PK_IN_DEVICE_CODE
  sleep(0);
#endif
}

// What cuda::atomic and cuda::atomic_ref share. `Holder` says where the value is.
template <class Holder, class T, cuda::thread_scope Scope>
class AtomicOperations {
  using Order = std::memory_order;
  using Word __attribute__((may_alias)) = Unsigned<sizeof(T)>;
  using Step = std::conditional_t<std::is_pointer_v<T>, std::ptrdiff_t, T>;
  static constexpr Order strongest = std::memory_order_seq_cst;
#ifdef PK_IN_DEVICE_CODE
  static constexpr int own_scope = Scope == cuda::thread_scope_system   ? PK_SYSTEM_SCOPE
                                   : Scope == cuda::thread_scope_device ? PK_DEVICE_SCOPE
                                                                        : PK_BLOCK_SCOPE;
#endif
  static_assert(sizeof(T) == sizeof(Word), "atomics of this size are not ported");

  PK_HOST_DEVICE Word* word() const { return (Word*)static_cast<const Holder*>(this)->address(); }

  template <class Change>
  PK_HOST_DEVICE T update(Change change, Order order) const {
    T old = load(std::memory_order_relaxed);
    while (!compare_exchange_strong(old, T(change(old)), order)) {
    }
    return old;
  }

 public:
  using value_type = T;
  static constexpr bool is_always_lock_free = true;

  PK_HOST_DEVICE bool is_lock_free() const { return true; }
  PK_HOST_DEVICE T load(Order order = strongest) const { return pk_as<T>(PK_ATOMIC(load, load_n, word(), int(order))); }
  PK_HOST_DEVICE void store(T value, Order order = strongest) const {
    PK_ATOMIC(store, store_n, word(), pk_as<Word>(value), int(order));
  }
  PK_HOST_DEVICE T exchange(T value, Order order = strongest) const {
    return pk_as<T>(PK_ATOMIC(exchange, exchange_n, word(), pk_as<Word>(value), int(order)));
  }
  PK_HOST_DEVICE operator T() const { return load(); }

  PK_HOST_DEVICE bool compare_exchange_strong(T& expected, T value, Order success, Order failure) const {
    Word seen = pk_as<Word>(expected);
    const bool swapped = PK_COMPARE_EXCHANGE(word(), &seen, pk_as<Word>(value), int(success), int(failure));
    expected = pk_as<T>(seen);
    return swapped;
  }
  PK_HOST_DEVICE bool compare_exchange_strong(T& expected, T value, Order order = strongest) const {
    const Order failure = order == std::memory_order_acq_rel   ? std::memory_order_acquire
                          : order == std::memory_order_release ? std::memory_order_relaxed
                                                               : order;
    return compare_exchange_strong(expected, value, order, failure);
  }
  template <class... Orders>
  PK_HOST_DEVICE bool compare_exchange_weak(T& expected, T value, Orders... orders) const {
    return compare_exchange_strong(expected, value, orders...);
  }

#define PK_FETCH(name, symbol)                                                                            \
  PK_HOST_DEVICE T name(Step step, Order order = strongest) const {                                       \
    if constexpr (std::is_integral_v<T>) return T(PK_ATOMIC(name, name, word(), Word(step), int(order))); \
    else return update([=](T old) { return old symbol step; }, order);                                    \
  }                                                                                                       \
  PK_HOST_DEVICE T operator symbol## = (Step step) const { return T(name(step) symbol step); }
  PK_FETCH(fetch_add, +)
  PK_FETCH(fetch_sub, -)
  PK_FETCH(fetch_and, &)
  PK_FETCH(fetch_or, |)
  PK_FETCH(fetch_xor, ^)
#undef PK_FETCH

  PK_HOST_DEVICE T fetch_min(T value, Order order = strongest) const {
    return update([=](T old) { return lesser(old, value); }, order);
  }
  PK_HOST_DEVICE T fetch_max(T value, Order order = strongest) const {
    return update([=](T old) { return greater(old, value); }, order);
  }
  PK_HOST_DEVICE T operator++() const { return *this += 1; }
  PK_HOST_DEVICE T operator--() const { return *this -= 1; }
  PK_HOST_DEVICE T operator++(int) const { return fetch_add(1); }
  PK_HOST_DEVICE T operator--(int) const { return fetch_sub(1); }

  PK_HOST_DEVICE void wait(T old, Order order = strongest) const {
    while (pk_as<Word>(load(order)) == pk_as<Word>(old)) pause();
  }
  PK_HOST_DEVICE void notify_one() const {}
  PK_HOST_DEVICE void notify_all() const {}
};

}  // namespace pk_detail

#undef PK_COMPARE_EXCHANGE
#undef PK_ATOMIC

namespace cuda {

template <class T, thread_scope Scope = thread_scope_system>
class atomic : public pk_detail::AtomicOperations<atomic<T, Scope>, T, Scope> {
  alignas(sizeof(T)) mutable T value_;

 public:
  atomic() = default;
  atomic(const atomic&) = delete;
  PK_HOST_DEVICE constexpr atomic(T value) : value_(value) {}
  PK_HOST_DEVICE T operator=(T value) { return this->store(value), value; }
  PK_HOST_DEVICE T* address() const { return &value_; }
};

template <class T, thread_scope Scope = thread_scope_system>
class atomic_ref : public pk_detail::AtomicOperations<atomic_ref<T, Scope>, ::std::remove_cv_t<T>, Scope> {
  T* address_;

 public:
  static constexpr ::std::size_t required_alignment = sizeof(T);
  PK_HOST_DEVICE explicit atomic_ref(T& value) : address_(&value) {}
  PK_HOST_DEVICE T operator=(T value) const { return this->store(value), value; }
  PK_HOST_DEVICE T* address() const { return address_; }
};

PK_HOST_DEVICE void atomic_thread_fence(memory_order order, [[maybe_unused]] thread_scope scope = thread_scope_system) {
  if (order == memory_order_relaxed) return;
#ifdef PK_IN_DEVICE_CODE
  if (scope == thread_scope_system) pk_threadfence_system();
  else if (scope == thread_scope_device) pk_threadfence();
  else pk_threadfence_block();
#else
  ::std::atomic_thread_fence(order);
#endif
}

namespace std {

using namespace ::std;
using cuda::atomic, cuda::atomic_ref, cuda::atomic_thread_fence;

}  // namespace std
}  // namespace cuda
