// Written by portkit. Loads and stores with cache hints, address spaces, and atomics scoped to a block.
#pragma once

#include "portkit_base.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_atomics.h"
#else
#include "portkit_hip_atomics.h"
#endif

#ifdef PK_KERNELS

namespace pk_detail {

// A load or a store that other blocks see, or that sees theirs, made of the widest words that allow it.
template <int Scope, class T>
PK_DEVICE T coherent_load(const T* address) {
  using Word __attribute__((may_alias)) = Unsigned<alignof(T)>;
  Unsigned<alignof(T)> words[sizeof(T) / sizeof(Word)];
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / sizeof(Word); ++i) {
    words[i] = PK_SCOPED(load)(reinterpret_cast<const Word*>(address) + i, __ATOMIC_RELAXED, Scope);
  }
  T value;
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

template <int Scope, class T>
PK_DEVICE void coherent_store(T* address, T value) {
  using Word __attribute__((may_alias)) = Unsigned<alignof(T)>;
  Unsigned<alignof(T)> words[sizeof(T) / sizeof(Word)];
  __builtin_memcpy(words, &value, sizeof value);
#pragma unroll
  for (unsigned i = 0; i < sizeof(T) / sizeof(Word); ++i) {
    PK_SCOPED(store)(reinterpret_cast<Word*>(address) + i, words[i], __ATOMIC_RELAXED, Scope);
  }
}

// Replaces *address with change(*address), atomically, and returns the old value.
template <int Scope, class T, class Change>
PK_DEVICE T atomic_change(T* address, Change change) {
  using Word __attribute__((may_alias)) = Unsigned<sizeof(T)>;
  Word* const word = reinterpret_cast<Word*>(address);
  Word old = PK_SCOPED(load)(word, __ATOMIC_RELAXED, Scope);
  while (!PK_SCOPED(compare_exchange_strong)(word, &old, pk_as<Word>(T(change(pk_as<T>(old)))), __ATOMIC_RELAXED,
                                               __ATOMIC_RELAXED, Scope)) {
  }
  return pk_as<T>(old);
}

}  // namespace pk_detail

// Programs rely on .cg, .cv and .wt to get past the L1 cache, so those keep that. The rest are only hints.
template <class T> PK_DEVICE T pk_ldg(const T* address) { return *address; }
template <class T> PK_DEVICE T pk_ldca(const T* address) { return *address; }
template <class T> PK_DEVICE T pk_ldcs(const T* address) { return *address; }
template <class T> PK_DEVICE T pk_ldlu(const T* address) { return *address; }
template <class T> PK_DEVICE T pk_ldcg(const T* address) {
  return pk_detail::coherent_load<PK_DEVICE_SCOPE>(address);
}
template <class T> PK_DEVICE T pk_ldcv(const T* address) {
  return pk_detail::coherent_load<PK_SYSTEM_SCOPE>(address);
}
template <class T> PK_DEVICE void pk_stwb(T* address, pk_detail::Exactly<T> value) { *address = value; }
template <class T> PK_DEVICE void pk_stcs(T* address, pk_detail::Exactly<T> value) { *address = value; }
template <class T> PK_DEVICE void pk_stcg(T* address, pk_detail::Exactly<T> value) {
  pk_detail::coherent_store<PK_DEVICE_SCOPE>(address, value);
}
template <class T> PK_DEVICE void pk_stwt(T* address, pk_detail::Exactly<T> value) {
  pk_detail::coherent_store<PK_SYSTEM_SCOPE>(address, value);
}

// Shared addresses are 32-bit offsets. Global and constant ones are the generic address.
PK_DEVICE std::size_t pk_cvta_generic_to_shared(const void* address) { return pk_detail::shared_offset(address); }
PK_DEVICE void* pk_cvta_shared_to_generic(std::size_t offset) { return pk_detail::shared_address(offset); }
PK_DEVICE std::size_t pk_cvta_generic_to_global(const void* address) { return reinterpret_cast<std::size_t>(address); }
PK_DEVICE void* pk_cvta_global_to_generic(std::size_t address) { return reinterpret_cast<void*>(address); }

PK_DEVICE void* pk_nv_associate_access_property(const void* address, pk_u64) { return const_cast<void*>(address); }

// The copy finishes at once. What the source lacks is filled with zeros.
template <unsigned Bytes>
PK_DEVICE void pk_nv_memcpy_async(void* target, const void* source, unsigned source_bytes) {
  for (unsigned i = 0; i < Bytes; ++i)
    static_cast<char*>(target)[i] = i < source_bytes ? static_cast<const char*>(source)[i] : 0;
}

// An atomic that the whole device agrees on also serves one block.
#define PK_BLOCK_ATOMIC(name)                                                                       \
  template <class T, class... Values> PK_DEVICE T pk_##name##_block(T* address, Values... values) { \
    return name(address, T(values)...);                                                             \
  }
PK_BLOCK_ATOMIC(atomicAdd)
PK_BLOCK_ATOMIC(atomicSub)
PK_BLOCK_ATOMIC(atomicExch)
PK_BLOCK_ATOMIC(atomicMin)
PK_BLOCK_ATOMIC(atomicMax)
PK_BLOCK_ATOMIC(atomicInc)
PK_BLOCK_ATOMIC(atomicDec)
PK_BLOCK_ATOMIC(atomicCAS)
PK_BLOCK_ATOMIC(atomicAnd)
PK_BLOCK_ATOMIC(atomicOr)
PK_BLOCK_ATOMIC(atomicXor)
#undef PK_BLOCK_ATOMIC

PK_DEVICE unsigned pk_atomicInc_system(unsigned* address, unsigned limit) {
  return pk_detail::atomic_change<PK_SYSTEM_SCOPE>(address,
                                                             [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}
PK_DEVICE unsigned pk_atomicDec_system(unsigned* address, unsigned limit) {
  return pk_detail::atomic_change<PK_SYSTEM_SCOPE>(
      address, [=](unsigned old) { return old - 1 >= limit ? limit : old - 1; });
}

#endif  // PK_KERNELS
