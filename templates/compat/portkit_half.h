// Written by portkit. The functions and operators of <cuda_fp16.h> and <cuda_bf16.h>, under CUDA's own names.
#pragma once

#ifndef __cplusplus
// ROCm's libraries name it in their C interfaces.
#define HIP_INCLUDE_HIP_HIP_FP16_H
#define HIP_INCLUDE_HIP_HIP_BF16_H
typedef struct __attribute__((aligned(2))) __half { unsigned short bits; } __half;
#else

#include "portkit_half_types.h"

#include "portkit_memory.h"

// Templates, so that a program's own stand-ins for these are preferred and do not clash.
#define PK_FUNCTION template <int = 0> PK_HOST_DEVICE

#define PK_CONSTANT(Half, bits) Half(Half##_raw{bits})
#define CUDART_INF_FP16 PK_CONSTANT(__half, 0x7c00)
#define CUDART_NAN_FP16 PK_CONSTANT(__half, 0x7fff)
#define CUDART_MIN_DENORM_FP16 PK_CONSTANT(__half, 1)
#define CUDART_MAX_NORMAL_FP16 PK_CONSTANT(__half, 0x7bff)
#define CUDART_NEG_ZERO_FP16 PK_CONSTANT(__half, 0x8000)
#define CUDART_ZERO_FP16 PK_CONSTANT(__half, 0)
#define CUDART_ONE_FP16 PK_CONSTANT(__half, 0x3c00)
#define CUDART_INF_BF16 PK_CONSTANT(__nv_bfloat16, 0x7f80)
#define CUDART_NAN_BF16 PK_CONSTANT(__nv_bfloat16, 0x7fff)
#define CUDART_MIN_DENORM_BF16 PK_CONSTANT(__nv_bfloat16, 1)
#define CUDART_MAX_NORMAL_BF16 PK_CONSTANT(__nv_bfloat16, 0x7f7f)
#define CUDART_NEG_ZERO_BF16 PK_CONSTANT(__nv_bfloat16, 0x8000)
#define CUDART_ZERO_BF16 PK_CONSTANT(__nv_bfloat16, 0)
#define CUDART_ONE_BF16 PK_CONSTANT(__nv_bfloat16, 0x3f80)

// Conversions. The commonest are no templates, since programs pass them to algorithms.

#define PK_TO_INTEGER(suffix, mode, half, Half, integer, Integer)                        \
  PK_FUNCTION Integer __##half##2##integer##_##suffix(Half x) {                          \
    return pk_detail::to_integer<Integer>(pk_detail::number(x), pk_detail::Round::mode); \
  }
#define PK_TO_HALF(suffix, mode, half, Half, from, From) \
  PK_FUNCTION Half __##from##2##half##_##suffix(From x) { return pk_detail::to_half<Half>(x, pk_detail::Round::mode); }
#define PK_INTEGER(...) PK_ROUNDINGS(PK_TO_INTEGER, __VA_ARGS__) PK_ROUNDINGS(PK_TO_HALF, __VA_ARGS__)
#define PK_CONVERSIONS(half, Half, Two)                                                                          \
  PK_HOST_DEVICE Half __float2##half(float x) { return pk_detail::to_half<Half>(x); }                            \
  PK_HOST_DEVICE Half __double2##half(double x) { return pk_detail::to_half<Half>(x); }                          \
  PK_HOST_DEVICE float __##half##2float(Half x) { return pk_detail::widen(pk_detail::number(x)); }               \
  PK_ROUNDINGS(PK_TO_HALF, half, Half, float, float)                                                             \
  PK_INTEGER(half, Half, short, short)                                                                           \
  PK_INTEGER(half, Half, ushort, unsigned short)                                                                 \
  PK_INTEGER(half, Half, int, int)                                                                               \
  PK_INTEGER(half, Half, uint, unsigned)                                                                         \
  PK_INTEGER(half, Half, ll, long long)                                                                          \
  PK_INTEGER(half, Half, ull, unsigned long long)                                                                \
  PK_TO_INTEGER(rz, zero, half, Half, char, signed char)                                                         \
  PK_TO_INTEGER(rz, zero, half, Half, uchar, unsigned char)                                                      \
  PK_FUNCTION short __##half##_as_short(Half x) { return pk_as<short>(x); }                                      \
  PK_FUNCTION unsigned short __##half##_as_ushort(Half x) { return pk_as<unsigned short>(x); }                   \
  PK_FUNCTION Half __short_as_##half(short bits) { return pk_as<Half>(bits); }                                   \
  PK_FUNCTION Half __ushort_as_##half(unsigned short bits) { return pk_as<Half>(bits); }                         \
  PK_FUNCTION Two make_##half##2(Half low, Half high) { return {low, high}; }                                    \
  PK_FUNCTION Two __halves2##half##2(Half low, Half high) { return {low, high}; }                                \
  PK_FUNCTION Two __##half##2##half##2(Half x) { return {x, x}; }                                                \
  PK_FUNCTION Two __floats2##half##2_rn(float low, float high) { return {__float2##half(low), __float2##half(high)}; } \
  PK_FUNCTION Two __float2##half##2_rn(float x) { return __floats2##half##2_rn(x, x); }                          \
  PK_FUNCTION Two __float22##half##2_rn(float2 x) { return __floats2##half##2_rn(x.x, x.y); }                    \
  PK_FUNCTION float __low2float(Two x) { return __##half##2float(x.x); }                                         \
  PK_FUNCTION float __high2float(Two x) { return __##half##2float(x.y); }                                        \
  PK_FUNCTION float2 __##half##22float2(Two x) { return {__low2float(x), __high2float(x)}; }                     \
  PK_FUNCTION Half __low2##half(Two x) { return x.x; }                                                           \
  PK_FUNCTION Half __high2##half(Two x) { return x.y; }                                                          \
  PK_FUNCTION Two __low2##half##2(Two x) { return {x.x, x.x}; }                                                  \
  PK_FUNCTION Two __high2##half##2(Two x) { return {x.y, x.y}; }                                                 \
  PK_FUNCTION Two __lows2##half##2(Two a, Two b) { return {a.x, b.x}; }                                          \
  PK_FUNCTION Two __highs2##half##2(Two a, Two b) { return {a.y, b.y}; }                                         \
  PK_FUNCTION Two __lowhigh2highlow(Two x) { return {x.y, x.x}; }
PK_CONVERSIONS(half, __half, __half2)
PK_CONVERSIONS(bfloat16, __nv_bfloat16, __nv_bfloat162)
#undef PK_CONVERSIONS
#undef PK_INTEGER
#undef PK_TO_HALF
#undef PK_TO_INTEGER

// Arithmetic and comparisons. These are overloads, as CUDA's are, so that their arguments convert in the same way.

// `a` is the argument as a float, which is precise enough that rounding the result again does no harm.
#define PK_UNARY(Half, Two, name, expression)                          \
  PK_FUNCTION Half h##name(Half x) {                                   \
    const float a = pk_detail::widen(pk_detail::number(x));            \
    return pk_detail::to_half<Half>(expression);                       \
  }                                                                    \
  PK_FUNCTION Two h2##name(Two x) { return {h##name(x.x), h##name(x.y)}; }
#define PK_BINARY(Half, Two, name, pair_name, expression)          \
  PK_FUNCTION Half name(Half x, Half y) {                          \
    const auto a = pk_detail::number(x), b = pk_detail::number(y); \
    return pk_as<Half>(expression);                                \
  }                                                                \
  PK_FUNCTION Two pair_name(Two x, Two y) { return {name(x.x, y.x), name(x.y, y.y)}; }
// As in CUDA, the plain form may be fused with its neighbours.
#define PK_PLAIN(Half, Two, name, pair_name, symbol)                                              \
  PK_BINARY(Half, Two, name, pair_name,                                                           \
            pk_detail::narrow<pk_detail::NumberOf<Half>>(pk_detail::computed(a) symbol pk_detail::computed(b)))
#define PK_OPERATION(Half, Two, name, symbol, operation)                     \
  PK_PLAIN(Half, Two, name, name##2, symbol)                                 \
  PK_BINARY(Half, Two, name##_rn, name##2_rn, pk_detail::operation(a, b))    \
  PK_BINARY(Half, Two, name##_sat, name##2_sat, pk_detail::to_unit_range(pk_detail::operation(a, b)))
#define PK_FUSED(Half, Two, suffix, finish)                                               \
  PK_FUNCTION Half __hfma##suffix(Half x, Half y, Half z) {                               \
    using pk_detail::number;                                                              \
    return pk_as<Half>(finish(pk_detail::multiply_add(number(x), number(y), number(z)))); \
  }                                                                                       \
  PK_FUNCTION Two __hfma2##suffix(Two x, Two y, Two z) {                                  \
    return {__hfma##suffix(x.x, y.x, z.x), __hfma##suffix(x.y, y.y, z.y)};                \
  }
#define PK_COMPARISON(Half, Two, name, expression)                                                       \
  PK_FUNCTION bool __h##name(Half x, Half y) {                                                           \
    const float a = pk_detail::widen(pk_detail::number(x)), b = pk_detail::widen(pk_detail::number(y));  \
    return expression;                                                                                   \
  }                                                                                                      \
  PK_FUNCTION bool __hb##name##2(Two x, Two y) { return __h##name(x.x, y.x) && __h##name(x.y, y.y); }    \
  PK_FUNCTION unsigned __h##name##2_mask(Two x, Two y) {                                                 \
    return __h##name(x.x, y.x) * 0xffffu | __h##name(x.y, y.y) * 0xffff0000u;                            \
  }                                                                                                      \
  PK_FUNCTION Two __h##name##2(Two x, Two y) {                                                           \
    return pk_as<Two>(__h##name##2_mask(x, y) & pk_as<pk_u16>(pk_detail::to_half<Half>(1.0f)) * 0x10001u); \
  }
#define PK_FUNCTIONS(Half, Two)                                                                                \
  PK_OPERATION(Half, Two, __hadd, +, add)                                                                      \
  PK_OPERATION(Half, Two, __hsub, -, subtract)                                                                 \
  PK_OPERATION(Half, Two, __hmul, *, multiply)                                                                 \
  PK_BINARY(Half, Two, __hdiv, __h2div,                                                                        \
            pk_detail::narrow<pk_detail::NumberOf<Half>>(pk_detail::widen(a) / pk_detail::widen(b)))           \
  PK_BINARY(Half, Two, __hmin, __hmin2, pk_detail::extreme<false>(a, b))                                       \
  PK_BINARY(Half, Two, __hmax, __hmax2, pk_detail::extreme<true>(a, b))                                        \
  PK_BINARY(Half, Two, __hmin_nan, __hmin2_nan, pk_detail::extreme<false>(a, b, true))                         \
  PK_BINARY(Half, Two, __hmax_nan, __hmax2_nan, pk_detail::extreme<true>(a, b, true))                          \
  PK_FUSED(Half, Two, , )                                                                                      \
  PK_FUSED(Half, Two, _sat, pk_detail::to_unit_range)                                                          \
  PK_FUSED(Half, Two, _relu, pk_detail::rectify)                                                               \
  PK_COMPARISON(Half, Two, eq, a == b)                                                                         \
  PK_COMPARISON(Half, Two, ne, (a < b) || (a > b))                                                             \
  PK_COMPARISON(Half, Two, lt, a < b)                                                                          \
  PK_COMPARISON(Half, Two, le, a <= b)                                                                         \
  PK_COMPARISON(Half, Two, gt, a > b)                                                                          \
  PK_COMPARISON(Half, Two, ge, a >= b)                                                                         \
  PK_COMPARISON(Half, Two, equ, !((a < b) || (a > b)))                                                         \
  PK_COMPARISON(Half, Two, neu, a != b)                                                                        \
  PK_COMPARISON(Half, Two, ltu, !(a >= b))                                                                     \
  PK_COMPARISON(Half, Two, leu, !(a > b))                                                                      \
  PK_COMPARISON(Half, Two, gtu, !(a <= b))                                                                     \
  PK_COMPARISON(Half, Two, geu, !(a < b))                                                                      \
  PK_UNARY(Half, Two, sqrt, sqrtf(a))                                                                          \
  PK_UNARY(Half, Two, rsqrt, 1 / sqrtf(a))                                                                     \
  PK_UNARY(Half, Two, rcp, 1 / a)                                                                              \
  PK_UNARY(Half, Two, exp, expf(a))                                                                            \
  PK_UNARY(Half, Two, exp2, exp2f(a))                                                                          \
  PK_UNARY(Half, Two, exp10, powf(10, a))                                                                      \
  PK_UNARY(Half, Two, log, logf(a))                                                                            \
  PK_UNARY(Half, Two, log2, log2f(a))                                                                          \
  PK_UNARY(Half, Two, log10, log10f(a))                                                                        \
  PK_UNARY(Half, Two, sin, sinf(a))                                                                            \
  PK_UNARY(Half, Two, cos, cosf(a))                                                                            \
  PK_UNARY(Half, Two, tanh, tanhf(a))                                                                          \
  PK_UNARY(Half, Two, tanh_approx, tanhf(a))                                                                   \
  PK_UNARY(Half, Two, ceil, ceilf(a))                                                                          \
  PK_UNARY(Half, Two, floor, floorf(a))                                                                        \
  PK_UNARY(Half, Two, rint, rintf(a))                                                                          \
  PK_UNARY(Half, Two, trunc, truncf(a))                                                                        \
  PK_FUNCTION Half __hneg(Half x) { return pk_detail::negate(x); }                                             \
  PK_FUNCTION Two __hneg2(Two x) { return {__hneg(x.x), __hneg(x.y)}; }                                        \
  PK_FUNCTION Half __habs(Half x) { return pk_as<Half>(pk_as<pk_u16>(x) & 0x7fff); }                           \
  PK_FUNCTION Two __habs2(Two x) { return {__habs(x.x), __habs(x.y)}; }                                        \
  PK_FUNCTION bool __hisnan(Half x) { return __hneu(x, x); }                                                   \
  PK_FUNCTION Two __hisnan2(Two x) { return __hneu2(x, x); }                                                   \
  PK_FUNCTION int __hisinf(Half x) { return __builtin_isinf_sign(pk_detail::widen(pk_detail::number(x))); }    \
  PK_FUNCTION Two __hcmadd(Two a, Two b, Two c) {                                                              \
    return {__hfma(__hneg(a.y), b.y, __hfma(a.x, b.x, c.x)), __hfma(a.y, b.x, __hfma(a.x, b.y, c.y))};         \
  }
PK_FUNCTIONS(__half, __half2)
PK_FUNCTIONS(__nv_bfloat16, __nv_bfloat162)
#undef PK_FUNCTIONS
#undef PK_COMPARISON
#undef PK_FUSED
#undef PK_OPERATION
#undef PK_PLAIN
#undef PK_BINARY
#undef PK_UNARY

// Operators. A comparison of pairs, != too, must hold in both halves.

#define PK_ARITHMETIC(T, symbol, name)                                              \
  PK_FUNCTION T operator symbol(const T& a, const T& b) { return name(a, b); }      \
  PK_FUNCTION T& operator symbol##=(T& a, const T& b) { return a = name(a, b); }
#define PK_STEP(T, symbol, name, one)                              \
  PK_FUNCTION T& operator symbol(T& a) { return a = name(a, one); } \
  PK_FUNCTION T operator symbol(T& a, int) {                       \
    const T old = a;                                               \
    return a = name(a, one), old;                                  \
  }
#define PK_ORDER(T, symbol, name) \
  PK_FUNCTION bool operator symbol(const T& a, const T& b) { return name(a, b); }
#define PK_OPERATORS(T, two, both, one)                                                                 \
  PK_ARITHMETIC(T, +, __hadd##two) PK_ARITHMETIC(T, -, __hsub##two) PK_ARITHMETIC(T, *, __hmul##two)    \
  PK_ARITHMETIC(T, /, __h##two##div) PK_STEP(T, ++, __hadd##two, one) PK_STEP(T, --, __hsub##two, one)  \
  PK_ORDER(T, ==, both##eq##two) PK_ORDER(T, !=, both##neu##two) PK_ORDER(T, <, both##lt##two)          \
  PK_ORDER(T, <=, both##le##two) PK_ORDER(T, >, both##gt##two) PK_ORDER(T, >=, both##ge##two)           \
  PK_FUNCTION T operator+(const T& a) { return a; }                                                     \
  PK_FUNCTION T operator-(const T& a) { return __hneg##two(a); }
#if !defined(__CUDA_NO_HALF_OPERATORS__) && !defined(__HIP_NO_HALF_OPERATORS__)
PK_OPERATORS(__half, , __h, CUDART_ONE_FP16)
#endif
#if !defined(__CUDA_NO_HALF2_OPERATORS__) && !defined(__HIP_NO_HALF_OPERATORS__)
PK_OPERATORS(__half2, 2, __hb, __float2half2_rn(1))
#endif
#ifndef __CUDA_NO_BFLOAT16_OPERATORS__
PK_OPERATORS(__nv_bfloat16, , __h, CUDART_ONE_BF16)
#endif
#ifndef __CUDA_NO_BFLOAT162_OPERATORS__
PK_OPERATORS(__nv_bfloat162, 2, __hb, __float2bfloat162_rn(1))
#endif
#undef PK_OPERATORS
#undef PK_ORDER
#undef PK_STEP
#undef PK_ARITHMETIC
#undef PK_FUNCTION

#ifdef PK_KERNELS

#define PK_ATOMIC_ADD(name, T, add)                                                                       \
  template <int = 0> PK_DEVICE T name(T* address, T value) {                                              \
    return pk_detail::atomic_change<PK_DEVICE_SCOPE>(address, [&](T old) { return add(old, value); });    \
  }
#define PK_ATOMIC_ADDS(name)                                                         \
  PK_ATOMIC_ADD(name, __half, __hadd_rn) PK_ATOMIC_ADD(name, __half2, __hadd2_rn)    \
  PK_ATOMIC_ADD(name, __nv_bfloat16, __hadd_rn) PK_ATOMIC_ADD(name, __nv_bfloat162, __hadd2_rn)
PK_ATOMIC_ADDS(atomicAdd)

#endif  // PK_KERNELS

// What ROCm's libraries, PyTorch and a program's branches for HIP expect of HIP's half types.

#ifndef PORTKIT_SYCL
using __hip_bfloat16 = __nv_bfloat16;
using __hip_bfloat162 = __nv_bfloat162;
using __hip_bfloat16_raw = __nv_bfloat16_raw;
using __hip_bfloat162_raw = __nv_bfloat162_raw;
#endif

#ifdef __HIP__
PK_ATOMIC_ADDS(unsafeAtomicAdd)

#define PK_WAVE_SHUFFLE(name, T, Operand)                                                   \
  template <int = 0> PK_DEVICE T name(T value, Operand operand, int width = warpSize) {     \
    return pk_as<T>(name(pk_as<int>(value), operand, width));                               \
  }
#define PK_WAVE_FUNCTIONS(T)                                                                \
  PK_WAVE_SHUFFLE(__shfl, T, int) PK_WAVE_SHUFFLE(__shfl_xor, T, int)                       \
  PK_WAVE_SHUFFLE(__shfl_up, T, unsigned) PK_WAVE_SHUFFLE(__shfl_down, T, unsigned)         \
  template <int = 0> PK_DEVICE T __ldg(const T* address) { return *address; }
PK_WAVE_FUNCTIONS(__half) PK_WAVE_FUNCTIONS(__half2) PK_WAVE_FUNCTIONS(__nv_bfloat16) PK_WAVE_FUNCTIONS(__nv_bfloat162)
#undef PK_WAVE_FUNCTIONS
#undef PK_WAVE_SHUFFLE
#endif

#undef PK_ATOMIC_ADDS
#undef PK_ATOMIC_ADD

#endif
