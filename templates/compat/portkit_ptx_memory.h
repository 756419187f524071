// Written by portkit. PTX's loads, stores, atomics, fences and copies.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_memory.h"
#include "portkit_ptx_float.h"

namespace pk_detail {

template <class T, pk_ptx_modifier... M>
PK_DEVICE T* pointer(pk_u64 address) {
  return static_cast<T*>(has<pk_SHARED, M...> ? pk_cvta_shared_to_generic(address)
                                              : pk_cvta_global_to_generic(address));
}

template <pk_ptx_modifier... M>
constexpr int scope =
    has<pk_CTA, M...> || has<pk_SHARED, M...>                                             ? PK_BLOCK_SCOPE
    : has<pk_SYS, M...> || has<pk_VOLATILE, M...> || has<pk_CV, M...> || has<pk_WT, M...> ? PK_SYSTEM_SCOPE
                                                                                          : PK_DEVICE_SCOPE;

template <pk_ptx_modifier... M>
constexpr bool is_coherent = ((M == pk_CG || M == pk_CV || M == pk_WT || (M >= pk_VOLATILE && M <= pk_ACQ_REL)) || ...);

template <pk_ptx_modifier... M>
PK_DEVICE void release() {
  if constexpr (has<pk_RELEASE, M...> || has<pk_ACQ_REL, M...>) PK_FENCE(__ATOMIC_RELEASE, scope<M...>);
}

template <pk_ptx_modifier... M>
PK_DEVICE void acquire() {
  if constexpr (has<pk_ACQUIRE, M...> || has<pk_ACQ_REL, M...>) PK_FENCE(__ATOMIC_ACQUIRE, scope<M...>);
}

// PTX asks for every access to be aligned to its whole size, and reads memory whatever its C++ type.
template <std::size_t Size>
struct alignas(Size) __attribute__((may_alias)) Bytes {
  Unsigned<Size> words[(Size + 7) / 8];
};

template <class T, pk_ptx_modifier... M>
using Accessed =
    std::conditional_t<has<pk_V2, M...>, Array<T, 2>, std::conditional_t<has<pk_V4, M...>, Array<T, 4>, T>>;

template <class T, pk_ptx_modifier... M>
PK_DEVICE T atomic(T* address, T value) {
  constexpr int within = scope<M...>;
  if constexpr (has<pk_INC, M...>)
    return atomic_change<within>(address, [=](T old) { return old >= value ? 0 : old + 1; });
  else if constexpr (has<pk_DEC, M...>)
    return atomic_change<within>(address, [=](T old) { return old - 1 >= value ? value : old - 1; });
  else if constexpr (has<pk_MIN, M...>) return PK_SCOPED(fetch_min)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (has<pk_MAX, M...>) return PK_SCOPED(fetch_max)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (has<pk_AND, M...>) return PK_SCOPED(fetch_and)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (has<pk_OR, M...>) return PK_SCOPED(fetch_or)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (has<pk_XOR, M...>) return PK_SCOPED(fetch_xor)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (has<pk_EXCH, M...>) return PK_SCOPED(exchange)(address, value, __ATOMIC_RELAXED, within);
  else if constexpr (std::is_class_v<T> || sizeof(T) == 2)
    return atomic_change<within>(address, [=](T old) { return pk_ptx_add(old, value); });
  else return PK_SCOPED(fetch_add)(address, value, __ATOMIC_RELAXED, within);
}

}  // namespace pk_detail

PK_PTX_OF(class T) pk_detail::Accessed<T, M...> pk_ptx_ld(pk_u64 address) {
  using Value = pk_detail::Accessed<T, M...>;
  const auto* const source = pk_detail::pointer<pk_detail::Bytes<sizeof(Value)>, M...>(address);
  const auto bytes = pk_detail::is_coherent<M...> ? pk_detail::coherent_load<pk_detail::scope<M...>>(source) : *source;
  pk_detail::acquire<M...>();
  return pk_as<Value>(bytes);
}

PK_PTX_OF(class T) void pk_ptx_st(pk_u64 address, pk_detail::Accessed<T, M...> value) {
  using Bytes = pk_detail::Bytes<sizeof value>;
  Bytes* const target = pk_detail::pointer<Bytes, M...>(address);
  pk_detail::release<M...>();
  if constexpr (pk_detail::is_coherent<M...>)
    pk_detail::coherent_store<pk_detail::scope<M...>>(target, pk_as<Bytes>(value));
  else *target = pk_as<Bytes>(value);
}

PK_PTX_OF(class T) T pk_ptx_atom(pk_u64 address, T value) {
  pk_detail::release<M...>();
  const T old = pk_detail::atomic<T, M...>(pk_detail::pointer<T, M...>(address), value);
  pk_detail::acquire<M...>();
  return old;
}

PK_PTX_OF(class T) T pk_ptx_atom_cas(pk_u64 address, T expected, T value) {
  pk_detail::release<M...>();
  PK_SCOPED(compare_exchange_strong)(pk_detail::pointer<T, M...>(address), &expected, value, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED, pk_detail::scope<M...>);
  pk_detail::acquire<M...>();
  return expected;
}

template <pk_ptx_modifier Scope>
PK_DEVICE void pk_ptx_fence() {
  PK_FENCE(__ATOMIC_SEQ_CST, pk_detail::scope<Scope>);
}

// The copy is done when the call returns, so commits and waits have nothing to do.
PK_DEVICE void pk_ptx_cp_async(pk_u64 target, pk_u64 source, pk_u32 size) {
  if (size == 4) pk_ptx_st<pk_u32, pk_SHARED>(target, pk_ptx_ld<pk_u32>(source));
  else if (size == 8) pk_ptx_st<pk_u32, pk_SHARED, pk_V2>(target, pk_ptx_ld<pk_u32, pk_V2>(source));
  else pk_ptx_st<pk_u32, pk_SHARED, pk_V4>(target, pk_ptx_ld<pk_u32, pk_V4>(source));
}

// The last operand is the number of bytes to read, or a predicate that says to read none. The rest become 0.
template <bool IsPredicate>
PK_DEVICE void pk_ptx_cp_async_part(pk_u64 target, pk_u64 source, pk_u32 size, pk_u32 last) {
  const pk_u32 present = IsPredicate ? (last ? 0 : size) : last;
  if (present >= size) return pk_ptx_cp_async(target, source, size);
  for (pk_u32 i = 0; i < size; ++i)
    pk_ptx_st<pk_u8, pk_SHARED>(target + i, i < present ? pk_ptx_ld<pk_u8>(source + i) : 0);
}

PK_DEVICE void pk_ptx_nothing() {}

// Cache policies are ignored wherever they are used.
PK_PTX_OF(class T) T pk_ptx_createpolicy() { return 0; }

PK_PTX_OF(class T) T pk_ptx_cvta(T address) {
  if constexpr (!pk_detail::has<pk_SHARED, M...>) return address;
  else if constexpr (pk_detail::has<pk_TO, M...>) return pk_cvta_generic_to_shared(pk_as<void*>(address));
  else return pk_as<T>(pk_cvta_shared_to_generic(address));
}

#ifndef PORTKIT_SYCL
template <pk_ptx_modifier Space>
PK_DEVICE bool pk_ptx_isspacep(const void* address) {
  return Space == pk_SHARED ? pk_isShared(address) : Space == pk_LOCAL ? pk_isLocal(address) : pk_isGlobal(address);
}
#endif

#endif  // PK_KERNELS
