// Written by portkit. The atomic functions that are built into nvcc, under its own names.
#pragma once

#include "portkit_memory.h"

// These have the values of __ATOMIC_RELAXED and its kin.
enum {
  __NV_ATOMIC_RELAXED,
  __NV_ATOMIC_CONSUME,
  __NV_ATOMIC_ACQUIRE,
  __NV_ATOMIC_RELEASE,
  __NV_ATOMIC_ACQ_REL,
  __NV_ATOMIC_SEQ_CST
};
enum {
  __NV_THREAD_SCOPE_THREAD,
  __NV_THREAD_SCOPE_BLOCK,
  __NV_THREAD_SCOPE_CLUSTER,
  __NV_THREAD_SCOPE_DEVICE,
  __NV_THREAD_SCOPE_SYSTEM
};

#ifdef PK_KERNELS

// The device's scope also serves the narrower ones.
#define PK_IN_SCOPE(operation, ...)                                                         \
  (scope == __NV_THREAD_SCOPE_SYSTEM ? PK_SCOPED(operation)(__VA_ARGS__, PK_SYSTEM_SCOPE) \
                                     : PK_SCOPED(operation)(__VA_ARGS__, PK_DEVICE_SCOPE))
#define PK_ORDER_AND_SCOPE int order, int scope = __NV_THREAD_SCOPE_SYSTEM

#define PK_FETCH(operation)                                                                               \
  template <class T>                                                                                      \
  PK_DEVICE T __nv_atomic_fetch_##operation(T* address, pk_detail::Exactly<T> value, PK_ORDER_AND_SCOPE) { \
    return PK_IN_SCOPE(fetch_##operation, address, value, order);                                         \
  }                                                                                                       \
  template <class T>                                                                                      \
  PK_DEVICE void __nv_atomic_##operation(T* address, pk_detail::Exactly<T> value, PK_ORDER_AND_SCOPE) {   \
    __nv_atomic_fetch_##operation(address, value, order, scope);                                          \
  }
PK_FETCH(add) PK_FETCH(sub) PK_FETCH(and) PK_FETCH(or) PK_FETCH(xor) PK_FETCH(min) PK_FETCH(max)
#undef PK_FETCH

template <class T>
PK_DEVICE T __nv_atomic_load_n(const T* address, PK_ORDER_AND_SCOPE) {
  return PK_IN_SCOPE(load, address, order);
}
template <class T>
PK_DEVICE void __nv_atomic_store_n(T* address, pk_detail::Exactly<T> value, PK_ORDER_AND_SCOPE) {
  PK_IN_SCOPE(store, address, value, order);
}
template <class T>
PK_DEVICE T __nv_atomic_exchange_n(T* address, pk_detail::Exactly<T> value, PK_ORDER_AND_SCOPE) {
  return PK_IN_SCOPE(exchange, address, value, order);
}
template <class T>
PK_DEVICE bool __nv_atomic_compare_exchange_n(T* address, T* expected, pk_detail::Exactly<T> value, bool, int success,
                                              PK_ORDER_AND_SCOPE) {
  return PK_IN_SCOPE(compare_exchange_strong, address, expected, value, success, order);
}

// The same, with their values behind pointers.
template <class T>
PK_DEVICE void __nv_atomic_load(const T* address, T* seen, PK_ORDER_AND_SCOPE) {
  *seen = __nv_atomic_load_n(address, order, scope);
}
template <class T>
PK_DEVICE void __nv_atomic_store(T* address, const T* value, PK_ORDER_AND_SCOPE) {
  __nv_atomic_store_n(address, *value, order, scope);
}
template <class T>
PK_DEVICE void __nv_atomic_exchange(T* address, const T* value, T* old, PK_ORDER_AND_SCOPE) {
  *old = __nv_atomic_exchange_n(address, *value, order, scope);
}
template <class T>
PK_DEVICE bool __nv_atomic_compare_exchange(T* address, T* expected, const T* value, bool is_weak, int success,
                                            PK_ORDER_AND_SCOPE) {
  return __nv_atomic_compare_exchange_n(address, expected, *value, is_weak, success, order, scope);
}

PK_DEVICE void __nv_atomic_thread_fence(PK_ORDER_AND_SCOPE) {
  if (order != __NV_ATOMIC_RELAXED) scope == __NV_THREAD_SCOPE_SYSTEM ? pk_threadfence_system() : pk_threadfence();
}

#undef PK_ORDER_AND_SCOPE
#undef PK_IN_SCOPE

#endif  // PK_KERNELS
