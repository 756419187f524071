// Written by portkit. CUDA's atomic functions on sycl::atomic_ref. They are templates, so that a program's own
// overloads, such as an atomicAdd for doubles, are preferred and do not clash.
#pragma once

#include "portkit_base.h"

#define PK_SCOPED(operation) pk_detail::atomic_##operation

namespace pk_detail {

template <class T>
PK_DEVICE auto atomic_at(const T* address) {
  return sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>(*const_cast<T*>(address));
}

// SYCL has no atomics of under four bytes. Those go through the word that holds them.
template <class T>
struct InWord {
  const unsigned* word;
  unsigned shift;

  PK_DEVICE explicit InWord(const T* address)
      : word(reinterpret_cast<const unsigned*>(address - std::uintptr_t(address) % 4 / sizeof(T))),
        shift(std::uintptr_t(address) % 4 * 8) {}
  PK_DEVICE T read(unsigned whole) const { return T(whole >> shift); }
  PK_DEVICE unsigned with(unsigned whole, T value) const {
    return whole ^ unsigned(Unsigned<sizeof(T)>(read(whole) ^ value)) << shift;
  }
};

template <class T>
PK_DEVICE T atomic_load(const T* address, int order, int scope) {
  if constexpr (sizeof(T) < 4) return InWord(address).read(atomic_load(InWord(address).word, order, scope));
  else return atomic_at(address).load(sycl_order(order), sycl::memory_scope(scope));
}

template <class T>
PK_DEVICE bool atomic_compare_exchange_strong(T* address, T* expected, Exactly<T> value, int success, int failure,
                                              int scope) {
  if constexpr (sizeof(T) < 4) {
    const InWord<T> part(address);
    unsigned whole = atomic_load(part.word, failure, scope);
    while (part.read(whole) == *expected) {
      if (atomic_compare_exchange_strong(const_cast<unsigned*>(part.word), &whole, part.with(whole, value), success,
                                         failure, scope))
        return true;
    }
    return *expected = part.read(whole), false;
  } else {
    return atomic_at(address).compare_exchange_strong(*expected, value, sycl_order(success), sycl_order(failure),
                                                      sycl::memory_scope(scope));
  }
}

template <class T, class Change>
PK_DEVICE T atomic_update(T* address, int order, int scope, Change change) {
  T old = atomic_load(address, __ATOMIC_RELAXED, scope);
  while (!atomic_compare_exchange_strong(address, &old, T(change(old)), order, __ATOMIC_RELAXED, scope)) {
  }
  return old;
}

#define PK_UPDATE(operation, expression)                                                                    \
  template <class T>                                                                                        \
  PK_DEVICE T atomic_##operation(T* address, Exactly<T> value, int order, int scope) {                      \
    if constexpr (sizeof(T) < 4) return atomic_update(address, order, scope, [=](T old) { return expression; }); \
    else return atomic_at(address).operation(value, sycl_order(order), sycl::memory_scope(scope));          \
  }
PK_UPDATE(exchange, value)
PK_UPDATE(fetch_add, old + value)
PK_UPDATE(fetch_sub, old - value)
PK_UPDATE(fetch_and, old & value)
PK_UPDATE(fetch_or, old | value)
PK_UPDATE(fetch_xor, old ^ value)
PK_UPDATE(fetch_min, lesser(old, value))
PK_UPDATE(fetch_max, greater(old, value))
#undef PK_UPDATE

template <class T>
PK_DEVICE void atomic_store(T* address, Exactly<T> value, int order, int scope) {
  if constexpr (sizeof(T) < 4) atomic_exchange(address, value, order, scope);
  else atomic_at(address).store(value, sycl_order(order), sycl::memory_scope(scope));
}

template <class T>
using Number = std::enable_if_t<std::is_arithmetic_v<T>, T>;

}  // namespace pk_detail

#define PK_FETCH(name, operation, scope)                                           \
  template <class T>                                                               \
  PK_DEVICE T name(T* address, pk_detail::Number<T> value) {                       \
    return pk_detail::atomic_##operation(address, value, __ATOMIC_RELAXED, scope); \
  }
#define PK_ATOMICS(suffix, scope)                                                                                \
  PK_FETCH(atomicAdd##suffix, fetch_add, scope)                                                                  \
  PK_FETCH(atomicSub##suffix, fetch_sub, scope)                                                                  \
  PK_FETCH(atomicExch##suffix, exchange, scope)                                                                  \
  PK_FETCH(atomicMin##suffix, fetch_min, scope)                                                                  \
  PK_FETCH(atomicMax##suffix, fetch_max, scope)                                                                  \
  PK_FETCH(atomicAnd##suffix, fetch_and, scope)                                                                  \
  PK_FETCH(atomicOr##suffix, fetch_or, scope)                                                                    \
  PK_FETCH(atomicXor##suffix, fetch_xor, scope)                                                                  \
  template <class T>                                                                                             \
  PK_DEVICE T atomicCAS##suffix(T* address, pk_detail::Number<T> expected, pk_detail::Number<T> value) {         \
    pk_detail::atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope); \
    return expected;                                                                                             \
  }                                                                                                              \
  /* As in CUDA, each member is atomic by itself. */                                                             \
  template <class = void>                                                                                        \
  PK_DEVICE float2 atomicAdd##suffix(float2* to, float2 v) {                                                     \
    return {atomicAdd##suffix(&to->x, v.x), atomicAdd##suffix(&to->y, v.y)};                                     \
  }                                                                                                              \
  template <class = void>                                                                                        \
  PK_DEVICE float4 atomicAdd##suffix(float4* to, float4 v) {                                                     \
    return {atomicAdd##suffix(&to->x, v.x), atomicAdd##suffix(&to->y, v.y), atomicAdd##suffix(&to->z, v.z),      \
            atomicAdd##suffix(&to->w, v.w)};                                                                     \
  }
PK_ATOMICS(, PK_DEVICE_SCOPE)
PK_ATOMICS(_system, PK_SYSTEM_SCOPE)
#undef PK_ATOMICS
#undef PK_FETCH

PK_DEVICE unsigned atomicInc(unsigned* address, unsigned limit) {
  return pk_detail::atomic_update(address, __ATOMIC_RELAXED, PK_DEVICE_SCOPE,
                                  [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}
PK_DEVICE unsigned atomicDec(unsigned* address, unsigned limit) {
  return pk_detail::atomic_update(address, __ATOMIC_RELAXED, PK_DEVICE_SCOPE,
                                  [=](unsigned old) { return old - 1 >= limit ? limit : old - 1; });
}
