// Written by portkit. The atomics that CUDA has for more types than HIP does. They are templates, so that the same
// overload from a newer HIP, or the program's own, is preferred and does not clash.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#define PK_OVERLOADS(suffix, scope)                                                                                   \
  template <int = 0>                                                                                                  \
  PK_DEVICE unsigned short atomicCAS##suffix(unsigned short* address, unsigned short expected, unsigned short value) { \
    __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);       \
    return expected;                                                                                                  \
  }                                                                                                                   \
  PK_SIGNED(atomicAnd##suffix, fetch_and, scope) PK_SIGNED(atomicOr##suffix, fetch_or, scope)    \
  PK_SIGNED(atomicXor##suffix, fetch_xor, scope)                                                 \
  PK_SIGNED(atomicMin##suffix, fetch_min, scope) PK_SIGNED(atomicMax##suffix, fetch_max, scope)
#define PK_SIGNED(name, operation, scope)                                    \
  template <int = 0>                                                           \
  PK_DEVICE long long name(long long* address, long long value) {              \
    return __hip_atomic_##operation(address, value, __ATOMIC_RELAXED, scope); \
  }
PK_OVERLOADS(, PK_DEVICE_SCOPE)
PK_OVERLOADS(_system, PK_SYSTEM_SCOPE)
#undef PK_SIGNED
#undef PK_OVERLOADS

#endif  // PK_KERNELS
