// Written by portkit. CUDA's half and bfloat16 types, with its members and conversions, the same for every compiler.
#pragma once

#include "portkit_vectors.h"

#include "portkit_rounding.h"

#define PORTKIT_HALF

// HIP's own types compare, convert and initialise otherwise. Its libraries get these in their place.
#ifndef PORTKIT_SYCL
#if defined(HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H) || defined(_HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_)
#error "HIP's own half types came first: include portkit_half.h ahead of every header of HIP's or of a library's"
#endif
#define HIP_INCLUDE_HIP_HIP_FP16_H
#define HIP_INCLUDE_HIP_AMD_DETAIL_HIP_FP16_H
#define HIP_INCLUDE_HIP_HIP_BF16_H
#define _HIP_INCLUDE_HIP_AMD_DETAIL_HIP_BF16_H_
#endif

struct __half;
struct __nv_bfloat16;

// Code that is written for HIP also reads these as numbers, through `data`, and initialises them with numbers.
#ifdef PORTKIT_HIP_LIBRARIES
#include "portkit_hip_raw_halves.h"
#else
struct PK_LAYOUT(2) __half_raw {
  unsigned short x;
};
struct PK_LAYOUT(4) __half2_raw {
  unsigned short x, y;
};
#endif
struct PK_LAYOUT(2) __nv_bfloat16_raw {
  unsigned short x;
};
struct PK_LAYOUT(4) __nv_bfloat162_raw {
  unsigned short x, y;
};

namespace pk_detail {

template <class T>
constexpr bool is_half = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

// The format that a type holds. Not every host compiler has _Float16.
#ifdef PK_IN_DEVICE_CODE
using Float16 = _Float16;
#else
using Float16 = Minifloat<5, 10>;
#endif
template <class Half>
using NumberOf = std::conditional_t<std::is_same_v<Half, __half>, Float16, Bfloat16>;

template <class Half>
PK_HOST_DEVICE NumberOf<Half> number(Half x) {
  return pk_as<NumberOf<Half>>(x);
}

// Rounds any number to a half or a bfloat16.
template <class Half, class From>
PK_HOST_DEVICE Half to_half(From x, Round mode = Round::nearest) {
  // An integer that a float cannot hold is far too large for a half.
  constexpr bool fits_float = sizeof(From) < 4 || std::is_same_v<Half, __half>;
  if constexpr (!std::is_integral_v<From>) return pk_as<Half>(narrow<NumberOf<Half>>(x, mode));
  else if constexpr (fits_float) return to_half<Half>(float(x), mode);
  else return pk_as<Half>(from_integer<NumberOf<Half>>(x, mode));
}

}  // namespace pk_detail

#define PK_BITS(Half)                                                                         \
 protected:                                                                                   \
  unsigned short __x;                                                                         \
                                                                                              \
 public:                                                                                      \
  Half() = default;                                                                           \
  PK_HOST_DEVICE constexpr Half(const Half##_raw& raw) : __x(raw.x) {}                        \
  PK_HOST_DEVICE Half& operator=(const Half##_raw& raw) { return __x = raw.x, *this; }        \
  PK_HOST_DEVICE volatile Half& operator=(const Half##_raw& raw) volatile {                   \
    __x = raw.x;                                                                              \
    return *this;                                                                             \
  }                                                                                           \
  PK_HOST_DEVICE volatile Half& operator=(const volatile Half##_raw& raw) volatile {          \
    __x = raw.x;                                                                              \
    return *this;                                                                             \
  }                                                                                           \
  PK_HOST_DEVICE operator Half##_raw() const { return {__x}; }                                \
  PK_HOST_DEVICE operator Half##_raw() const volatile { return {static_cast<pk_u16>(__x)}; }

// Each is an overload of its own, as in CUDA, so that a call is ambiguous or not just as it is there.
#define PK_FROM(Half, T) \
  PK_HOST_DEVICE Half(T x) : Half(pk_detail::to_half<Half>(x)) {}
#define PK_ASSIGN(Half, T) \
  PK_FROM(Half, T) PK_HOST_DEVICE Half& operator=(T x) { return *this = Half(x); }
#define PK_TO(Integer)                                                                       \
  PK_HOST_DEVICE operator Integer() const {                                                  \
    return pk_detail::to_integer<Integer>(pk_detail::number(*this), pk_detail::Round::zero); \
  }
#define PK_CONVERSIONS(Half)                                                                                      \
  PK_ASSIGN(Half, float) PK_ASSIGN(Half, double) PK_ASSIGN(Half, short) PK_ASSIGN(Half, unsigned short)           \
  PK_ASSIGN(Half, int) PK_ASSIGN(Half, unsigned) PK_ASSIGN(Half, long) PK_ASSIGN(Half, unsigned long)             \
  PK_ASSIGN(Half, long long) PK_ASSIGN(Half, unsigned long long)                                                  \
  PK_TO(char) PK_TO(signed char) PK_TO(unsigned char) PK_TO(short) PK_TO(unsigned short) PK_TO(int)               \
  PK_TO(unsigned) PK_TO(long) PK_TO(unsigned long) PK_TO(long long) PK_TO(unsigned long long)                     \
  PK_HOST_DEVICE operator float() const { return pk_detail::widen(pk_detail::number(*this)); }                    \
  PK_HOST_DEVICE constexpr operator bool() const { return __x & 0x7fff; }                                         \
  template <class Other, std::enable_if_t<pk_detail::is_half<Other> && !std::is_same_v<Other, Half>, int> = 0>    \
  PK_HOST_DEVICE explicit Half(Other x) : Half(pk_detail::widen(pk_detail::number(x))) {}

struct PK_LAYOUT(2) __half {
  PK_BITS(__half)
#if !defined(__CUDA_NO_HALF_CONVERSIONS__) && !defined(__HIP_NO_HALF_CONVERSIONS__)
  PK_CONVERSIONS(__half)
#ifdef __HIP__
  // For ROCm's libraries.
  template <class T, std::enable_if_t<std::is_same_v<T, _Float16>, int> = 0>
  PK_HOST_DEVICE __half(T x) : __x(pk_as<pk_u16>(x)) {}
  template <class T, std::enable_if_t<std::is_same_v<T, _Float16>, int> = 0>
  PK_HOST_DEVICE operator T() const {
    return pk_as<T>(__x);
  }
#endif
#endif
};

struct PK_LAYOUT(2) __nv_bfloat16 {
  PK_BITS(__nv_bfloat16)
#ifndef __CUDA_NO_BFLOAT16_CONVERSIONS__
  PK_CONVERSIONS(__nv_bfloat16)
#endif
};
#undef PK_CONVERSIONS
#undef PK_TO
#undef PK_ASSIGN
#undef PK_FROM
#undef PK_BITS

#define PK_PAIR(Two, Half, ...)                                                               \
  struct PK_LAYOUT(4) Two {                                                                   \
    Half x, y;                                                                                \
                                                                                              \
    Two() = default;                                                                          \
    PK_HOST_DEVICE constexpr Two(const Half& low, const Half& high) : x(low), y(high) {}      \
    PK_HOST_DEVICE Two(const Two##_raw& raw) : x(Half##_raw{raw.x}), y(Half##_raw{raw.y}) {}  \
    PK_HOST_DEVICE operator Two##_raw() const { return pk_as<Two##_raw>(*this); }             \
    __VA_ARGS__                                                                               \
  };
PK_PAIR(__half2, __half, )
#ifdef PORTKIT_HIP_LIBRARIES
PK_PAIR(__nv_bfloat162, __nv_bfloat16, PK_HOST_DEVICE operator float2() const {
  return {pk_detail::widen(pk_detail::number(x)), pk_detail::widen(pk_detail::number(y))};
})
#else
PK_PAIR(__nv_bfloat162, __nv_bfloat16, )
#endif
#undef PK_PAIR

using __nv_half = __half;
using __nv_half2 = __half2;
using __nv_half_raw = __half_raw;
using __nv_half2_raw = __half2_raw;
#ifndef CUDA_NO_HALF
using half = __half;
using half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
#endif
#ifndef CUDA_NO_BFLOAT16
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
#endif

namespace pk_detail {
template <class T>
constexpr bool is_half_pair = std::is_same_v<T, __half2> || std::is_same_v<T, __nv_bfloat162>;
}
