// Written by portkit. CUDA's scalar intrinsics that HIP lacks, or has with another result or type.
#pragma once

#include "portkit_ptx_integer.h"
#include "portkit_round_mode.h"

#ifdef PK_KERNELS

// HIP's are unsigned where CUDA's are signed, and the reverse, which changes the arithmetic around them.
PK_DEVICE int pk_popc(unsigned x) { return __builtin_popcount(x); }
PK_DEVICE int pk_popcll(unsigned long long x) { return __builtin_popcountll(x); }
PK_DEVICE int pk_ffs(int x) { return __builtin_ffs(x); }
PK_DEVICE int pk_ffsll(long long x) { return __builtin_ffsll(x); }
PK_DEVICE unsigned pk_umul24(unsigned a, unsigned b) { return pk_ptx_mul24(a, b); }

PK_DEVICE unsigned pk_fns(unsigned mask, unsigned base, int offset) { return pk_ptx_fns(mask, base, offset); }
PK_DEVICE unsigned pk_byte_perm(unsigned a, unsigned b, unsigned selector) {
  return pk_ptx_prmt(a, b, selector & 0x7777);
}
PK_DEVICE unsigned pk_sad(int a, int b, unsigned c) { return pk_ptx_sad<int>(a, b, c); }
PK_DEVICE float pk_saturatef(float x) { return pk_detail::to_unit_range(x); }
PK_DEVICE float pk_tanhf(float x) { return tanhf(x); }

// HIP has these for one rounding direction only, and lets the compiler fuse them.
#define PK_ARITHMETIC(suffix, mode, prefix, T)                                                             \
  PK_DEVICE T prefix##add_##suffix(T a, T b) { return pk_detail::add(a, b, pk_detail::Round::mode); }      \
  PK_DEVICE T prefix##sub_##suffix(T a, T b) { return pk_detail::subtract(a, b, pk_detail::Round::mode); } \
  PK_DEVICE T prefix##mul_##suffix(T a, T b) { return pk_detail::multiply(a, b, pk_detail::Round::mode); } \
  PK_DEVICE T prefix##div_##suffix(T a, T b) { return pk_detail::divide(a, b, pk_detail::Round::mode); }   \
  PK_DEVICE T prefix##rcp_##suffix(T a) { return pk_detail::divide(T(1), a, pk_detail::Round::mode); }     \
  PK_DEVICE T prefix##sqrt_##suffix(T a) { return pk_detail::root(a, pk_detail::Round::mode); }
PK_ROUNDINGS(PK_ARITHMETIC, pk_f, float)
PK_ROUNDINGS(PK_ARITHMETIC, pk_d, double)
#undef PK_ARITHMETIC

#define PK_FUSED(suffix, mode, name, T) \
  PK_DEVICE T name##_##suffix(T a, T b, T c) { return pk_detail::multiply_add(a, b, c, pk_detail::Round::mode); }
PK_ROUNDINGS(PK_FUSED, pk_fmaf, float)
PK_ROUNDINGS(PK_FUSED, pk_fma, double)
#undef PK_FUSED

PK_DEVICE float pk_frsqrt_rn(float x) { return float(1 / std::sqrt(double(x))); }

// HIP's are plain casts: undefined out of range, and some ignore their rounding direction.
#define PK_TO_INTEGER(suffix, mode, name, From, To) \
  PK_DEVICE To name##_##suffix(From x) { return pk_detail::to_integer<To>(x, pk_detail::Round::mode); }
#define PK_FROM_INTEGER(suffix, mode, name, From, To) \
  PK_DEVICE To name##_##suffix(From x) { return pk_detail::from_integer<To>(x, pk_detail::Round::mode); }
#define PK_CONVERSIONS(name, Integer)                              \
  PK_ROUNDINGS(PK_TO_INTEGER, pk_float2##name, float, Integer)     \
  PK_ROUNDINGS(PK_TO_INTEGER, pk_double2##name, double, Integer)   \
  PK_ROUNDINGS(PK_FROM_INTEGER, pk_##name##2float, Integer, float) \
  PK_ROUNDINGS(PK_FROM_INTEGER, pk_##name##2double, Integer, double)
PK_CONVERSIONS(int, int)
PK_CONVERSIONS(uint, unsigned)
PK_CONVERSIONS(ll, long long)
PK_CONVERSIONS(ull, unsigned long long)
#define PK_NARROW(suffix, mode, name) \
  PK_DEVICE float name##_##suffix(double x) { return pk_detail::narrow<float>(x, pk_detail::Round::mode); }
PK_ROUNDINGS(PK_NARROW, pk_double2float)
#undef PK_NARROW
#undef PK_CONVERSIONS
#undef PK_FROM_INTEGER
#undef PK_TO_INTEGER

// The same, with the direction as an argument.
#define PK_DIRECTED(name, operation)                                                   \
  PK_DEVICE double name(double a, double b, cudaRoundMode mode = cudaRoundNearest) {   \
    return pk_detail::operation(a, b, pk_detail::round_of(mode));                      \
  }
PK_DIRECTED(pk_dadd, add)
PK_DIRECTED(pk_dsub, subtract)
PK_DIRECTED(pk_dmul, multiply)
#undef PK_DIRECTED
PK_DEVICE double fma(double a, double b, double c, cudaRoundMode mode) {
  return pk_detail::multiply_add(a, b, c, pk_detail::round_of(mode));
}
#define PK_DIRECTED(name, Integer)                                                      \
  PK_DEVICE Integer pk_double2##name(double x, cudaRoundMode mode = cudaRoundZero) {    \
    return pk_detail::to_integer<Integer>(x, pk_detail::round_of(mode));                \
  }                                                                                     \
  PK_DEVICE double pk_##name##2double(Integer x, cudaRoundMode mode = cudaRoundNearest) { \
    return pk_detail::from_integer<double>(x, pk_detail::round_of(mode));               \
  }
PK_DIRECTED(int, int)
PK_DIRECTED(uint, unsigned)
PK_DIRECTED(ll, long long)
PK_DIRECTED(ull, unsigned long long)
#undef PK_DIRECTED
PK_DEVICE double pk_float2double(float x, cudaRoundMode = cudaRoundNearest) { return x; }

PK_DEVICE bool pk_all_of_block(bool predicate) { return pk_syncthreads_and(predicate); }
PK_DEVICE bool pk_any_of_block(bool predicate) { return pk_syncthreads_or(predicate); }

// Counts an event for NVIDIA's profiler.
PK_DEVICE void pk_pm(int = 0) {}

#endif  // PK_KERNELS

PK_HOST_DEVICE unsigned short pk_nv_bswap16(unsigned short x) { return __builtin_bswap16(x); }
PK_HOST_DEVICE unsigned pk_nv_bswap32(unsigned x) { return __builtin_bswap32(x); }
PK_HOST_DEVICE unsigned long long pk_nv_bswap64(unsigned long long x) { return __builtin_bswap64(x); }

PK_HOST_DEVICE unsigned pk_umin(unsigned a, unsigned b) { return pk_detail::lesser(a, b); }
PK_HOST_DEVICE unsigned pk_umax(unsigned a, unsigned b) { return pk_detail::greater(a, b); }
PK_HOST_DEVICE long long pk_llmin(long long a, long long b) { return pk_detail::lesser(a, b); }
PK_HOST_DEVICE long long pk_llmax(long long a, long long b) { return pk_detail::greater(a, b); }
PK_HOST_DEVICE unsigned long long pk_ullmin(unsigned long long a, unsigned long long b) {
  return pk_detail::lesser(a, b);
}
PK_HOST_DEVICE unsigned long long pk_ullmax(unsigned long long a, unsigned long long b) {
  return pk_detail::greater(a, b);
}
