// Written by portkit. The half and bfloat16 intrinsics that HIP lacks, or gets wrong in some release since 6.2.
// The types stay HIP's own, so they still pass to its libraries. SYCL gets them from a header of its own.
#pragma once

#include "portkit_base.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_half.h"
#else
#include <hip/hip_fp16.h>
#endif

#ifdef PK_KERNELS

#ifndef PORTKIT_SYCL
#include <hip/hip_bf16.h>
using pk_bfloat16 = __hip_bfloat16;
using pk_bfloat162 = __hip_bfloat162;
using pk_bfloat16_raw = __hip_bfloat16_raw;
using pk_bfloat162_raw = __hip_bfloat162_raw;
#endif

#include "portkit_memory.h"
#include "portkit_rounding.h"

namespace pk_detail {

PK_HOST_DEVICE _Float16 number(__half x) { return pk_as<_Float16>(x); }
PK_HOST_DEVICE Bfloat16 number(pk_bfloat16 x) { return pk_as<Bfloat16>(x); }

template <class Half>
using NumberOf = decltype(number(Half{}));

template <class T>
constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, pk_bfloat16>;
template <class T>
constexpr bool is_half_pair = std::is_same_v<T, __half2> || std::is_same_v<T, pk_bfloat162>;

}  // namespace pk_detail

// Conversions.

#define PK_ROUNDINGS(define, ...)                                                              \
  define(rn, nearest, __VA_ARGS__) define(rz, zero, __VA_ARGS__) define(rd, down, __VA_ARGS__) \
      define(ru, up, __VA_ARGS__)
#define PK_TO_INTEGER(suffix, mode, half, Half, integer, Integer)                        \
  PK_HOST_DEVICE Integer pk_##half##2##integer##_##suffix(Half x) {                      \
    return pk_detail::to_integer<Integer>(pk_detail::number(x), pk_detail::Round::mode); \
  }
#define PK_INTEGER(suffix, mode, half, Half, integer, Integer)                                         \
  PK_TO_INTEGER(suffix, mode, half, Half, integer, Integer)                                            \
  PK_HOST_DEVICE Half pk_##integer##2##half##_##suffix(Integer x) {                                    \
    return pk_as<Half>(pk_detail::from_integer<pk_detail::NumberOf<Half>>(x, pk_detail::Round::mode)); \
  }
#define PK_FROM_FLOAT(suffix, mode, half, Half)                                                  \
  PK_HOST_DEVICE Half pk_float2##half##_##suffix(float x) {                                      \
    return pk_as<Half>(pk_detail::narrow<pk_detail::NumberOf<Half>>(x, pk_detail::Round::mode)); \
  }
#define PK_CONVERSIONS(half, Half)                                       \
  PK_ROUNDINGS(PK_INTEGER, half, Half, short, short)                     \
  PK_ROUNDINGS(PK_INTEGER, half, Half, ushort, unsigned short)           \
  PK_ROUNDINGS(PK_INTEGER, half, Half, int, int)                         \
  PK_ROUNDINGS(PK_INTEGER, half, Half, uint, unsigned)                   \
  PK_ROUNDINGS(PK_INTEGER, half, Half, ll, long long)                    \
  PK_ROUNDINGS(PK_INTEGER, half, Half, ull, unsigned long long)          \
  PK_TO_INTEGER(rz, zero, half, Half, char, signed char)                 \
  PK_TO_INTEGER(rz, zero, half, Half, uchar, unsigned char)              \
  PK_ROUNDINGS(PK_FROM_FLOAT, half, Half)                                \
  PK_HOST_DEVICE Half pk_double2##half(double x) {                       \
    return pk_as<Half>(pk_detail::narrow<pk_detail::NumberOf<Half>>(x)); \
  }
PK_CONVERSIONS(half, __half)
PK_CONVERSIONS(bfloat16, pk_bfloat16)
#undef PK_CONVERSIONS
#undef PK_FROM_FLOAT
#undef PK_INTEGER
#undef PK_TO_INTEGER
#undef PK_ROUNDINGS

PK_HOST_DEVICE short pk_bfloat16_as_short(pk_bfloat16 x) { return pk_as<short>(x); }
PK_HOST_DEVICE unsigned short pk_bfloat16_as_ushort(pk_bfloat16 x) { return pk_as<unsigned short>(x); }
PK_HOST_DEVICE pk_bfloat16 pk_short_as_bfloat16(short bits) { return pk_as<pk_bfloat16>(bits); }
PK_HOST_DEVICE pk_bfloat16 pk_ushort_as_bfloat16(unsigned short bits) { return pk_as<pk_bfloat16>(bits); }
PK_HOST_DEVICE pk_bfloat162 pk_make_bfloat162(pk_bfloat16 low, pk_bfloat16 high) { return {low, high}; }
PK_HOST_DEVICE pk_bfloat162 pk_floats2bfloat162_rn(float low, float high) {
  return {__float2bfloat16(low), __float2bfloat16(high)};
}
PK_HOST_DEVICE pk_bfloat162 pk_float2bfloat162_rn(float x) { return pk_floats2bfloat162_rn(x, x); }

// Arithmetic and comparisons. These are overloads, as CUDA's are, so that their arguments convert in the same way.

#define PK_UNARY(Half, Two, name, pair_name, expression)                          \
  PK_DEVICE Half name(Half x) {                                                   \
    const float a = pk_detail::widen(pk_detail::number(x));                       \
    return pk_as<Half>(pk_detail::narrow<pk_detail::NumberOf<Half>>(expression)); \
  }                                                                               \
  PK_DEVICE Two pair_name(Two x) { return Two(name(x.x), name(x.y)); }
#define PK_BINARY(Half, Two, name, suffix, expression)             \
  PK_HOST_DEVICE Half name##suffix(Half x, Half y) {               \
    const auto a = pk_detail::number(x), b = pk_detail::number(y); \
    return pk_as<Half>(expression);                                \
  }                                                                \
  PK_HOST_DEVICE Two name##2##suffix(Two x, Two y) { return Two(name##suffix(x.x, y.x), name##suffix(x.y, y.y)); }
#define PK_OPERATION(Half, Two, name, operation)              \
  PK_BINARY(Half, Two, name, _rn, pk_detail::operation(a, b)) \
  PK_BINARY(Half, Two, name, _sat, pk_detail::to_unit_range(pk_detail::operation(a, b)))
#define PK_FUSED(Half, Two, suffix, finish)                                               \
  PK_DEVICE Half pk_hfma##suffix(Half x, Half y, Half z) {                                \
    using pk_detail::number;                                                              \
    return pk_as<Half>(finish(pk_detail::multiply_add(number(x), number(y), number(z)))); \
  }                                                                                       \
  PK_DEVICE Two pk_hfma2##suffix(Two x, Two y, Two z) {                                   \
    return Two(pk_hfma##suffix(x.x, y.x, z.x), pk_hfma##suffix(x.y, y.y, z.y));           \
  }
#define PK_COMPARISON(Half, Two, name, expression)                                                          \
  PK_HOST_DEVICE bool pk_h##name(Half x, Half y) {                                                          \
    const float a = pk_detail::widen(pk_detail::number(x)), b = pk_detail::widen(pk_detail::number(y));     \
    return expression;                                                                                      \
  }                                                                                                         \
  PK_HOST_DEVICE bool pk_hb##name##2(Two x, Two y) { return pk_h##name(x.x, y.x) && pk_h##name(x.y, y.y); } \
  PK_HOST_DEVICE unsigned pk_h##name##2_mask(Two x, Two y) {                                                \
    return pk_h##name(x.x, y.x) * 0xffffu | pk_h##name(x.y, y.y) * 0xffff0000u;                             \
  }                                                                                                         \
  PK_HOST_DEVICE Two pk_h##name##2(Two x, Two y) {                                                          \
    return pk_as<Two>(pk_h##name##2_mask(x, y) &                                                            \
                      pk_as<pk_u16>(pk_detail::narrow<pk_detail::NumberOf<Half>>(1.0f)) * 0x10001u);        \
  }
#define PK_FUNCTIONS(Half, Two)                                                                                 \
  PK_OPERATION(Half, Two, pk_hadd, add)                                                                         \
  PK_OPERATION(Half, Two, pk_hsub, subtract)                                                                    \
  PK_OPERATION(Half, Two, pk_hmul, multiply)                                                                    \
  PK_BINARY(Half, Two, pk_hmin, , pk_detail::extreme<false>(a, b))                                              \
  PK_BINARY(Half, Two, pk_hmax, , pk_detail::extreme<true>(a, b))                                               \
  PK_BINARY(Half, Two, pk_hmin, _nan, pk_detail::extreme<false>(a, b, true))                                    \
  PK_BINARY(Half, Two, pk_hmax, _nan, pk_detail::extreme<true>(a, b, true))                                     \
  PK_FUSED(Half, Two, , )                                                                                       \
  PK_FUSED(Half, Two, _sat, pk_detail::to_unit_range)                                                           \
  PK_FUSED(Half, Two, _relu, pk_detail::rectify)                                                                \
  PK_COMPARISON(Half, Two, eq, a == b)                                                                          \
  PK_COMPARISON(Half, Two, ne, a<b || a> b)                                                                     \
  PK_COMPARISON(Half, Two, lt, a < b)                                                                           \
  PK_COMPARISON(Half, Two, le, a <= b)                                                                          \
  PK_COMPARISON(Half, Two, gt, a > b)                                                                           \
  PK_COMPARISON(Half, Two, ge, a >= b)                                                                          \
  PK_COMPARISON(Half, Two, equ, !(a < b || a > b))                                                              \
  PK_COMPARISON(Half, Two, neu, a != b)                                                                         \
  PK_COMPARISON(Half, Two, ltu, !(a >= b))                                                                      \
  PK_COMPARISON(Half, Two, leu, !(a > b))                                                                       \
  PK_COMPARISON(Half, Two, gtu, !(a <= b))                                                                      \
  PK_COMPARISON(Half, Two, geu, !(a < b))                                                                       \
  PK_UNARY(Half, Two, pk_htanh, pk_h2tanh, tanhf(a))                                                            \
  PK_HOST_DEVICE Two pk_hisnan2(Two x) { return pk_hneu2(x, x); }                                               \
  PK_HOST_DEVICE int pk_hisinf(Half x) { return __builtin_isinf_sign(pk_detail::widen(pk_detail::number(x))); } \
  PK_DEVICE Two pk_hcmadd(Two a, Two b, Two c) {                                                                \
    return Two(pk_hfma(__hneg(a.y), b.y, pk_hfma(a.x, b.x, c.x)), pk_hfma(a.y, b.x, pk_hfma(a.x, b.y, c.y)));   \
  }
PK_FUNCTIONS(__half, __half2)
PK_FUNCTIONS(pk_bfloat16, pk_bfloat162)
#undef PK_FUNCTIONS
#undef PK_COMPARISON
#undef PK_FUSED
#undef PK_OPERATION
#undef PK_BINARY
#undef PK_UNARY

// In CUDA a comparison of pairs, != too, must hold in both halves. HIP 6.4 reads the wrong half, or takes a <= b
// for !(b < a). Between two functions that fit equally well, Clang takes the one that has enable_if.
#define PK_ORDER(Two, symbol, name)                                                                           \
  __attribute__((enable_if(true, ""))) PK_HOST_DEVICE bool operator symbol(const Two& x, const Two& y) {      \
    return pk_hb##name##2(x, y);                                                                              \
  }
#define PK_ORDERS(Two) \
  PK_ORDER(Two, <, lt) PK_ORDER(Two, <=, le) PK_ORDER(Two, >, gt) PK_ORDER(Two, >=, ge) PK_ORDER(Two, !=, neu)
#if !defined(__CUDA_NO_HALF2_OPERATORS__) && !defined(__HIP_NO_HALF2_OPERATORS__) && !defined(__HIP_NO_HALF_OPERATORS__)
PK_ORDERS(__half2)
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
PK_ORDERS(pk_bfloat162)
#endif
#undef PK_ORDERS
#undef PK_ORDER

// A template, so that an overload from a newer HIP, or the program's own, is preferred and does not clash.
template <class T, std::enable_if_t<pk_detail::is_half<T> || pk_detail::is_half_pair<T>, int> = 0>
PK_DEVICE T atomicAdd(T* address, pk_detail::Exactly<T> value) {
  return pk_detail::atomic_change<PK_DEVICE_SCOPE>(address, [&](T old) {
    if constexpr (pk_detail::is_half<T>) return pk_hadd_rn(old, value);
    else return pk_hadd2_rn(old, value);
  });
}

#endif  // PK_KERNELS
