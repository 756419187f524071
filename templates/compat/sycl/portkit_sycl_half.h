// Written by portkit. CUDA's half and bfloat16 types, and their plainer intrinsics, under CUDA's own names.
// sycl::half has other conversions, and its pairs have no members x and y.
#pragma once

#include "portkit_rounding.h"
#include "portkit_sycl_math.h"

#define PORTKIT_SYCL_HALF

// As a template argument, this lets lookup find a program's own overloads at global scope, where CUDA's types are.
struct pk_global;

namespace pk_detail {

template <class Format>
struct RawHalf {
  unsigned short x;
};
template <class Format>
struct alignas(4) RawHalves {
  unsigned short x, y;
};

template <class Format, class = pk_global>
class Half {
  unsigned short bits_;

 public:
  Half() = default;
  constexpr Half(RawHalf<Format> raw) : bits_(raw.x) {}
  template <class T, std::enable_if_t<is_number<T>, int> = 0>
  PK_DEVICE Half(T value) {
    if constexpr (std::is_floating_point_v<T>) bits_ = pk_as<pk_u16>(narrow<Format>(value));
    else if constexpr (sizeof(T) < 4) bits_ = pk_as<pk_u16>(narrow<Format>(float(value)));
    else bits_ = pk_as<pk_u16>(from_integer<Format>(+value, Round::nearest));
  }
  template <class Other>
  PK_DEVICE explicit Half(Half<Other> other) : Half(float(other)) {}

  PK_DEVICE operator float() const { return widen(pk_as<Format>(bits_)); }
  PK_DEVICE operator float() const volatile { return widen(pk_as<Format>(pk_u16(bits_))); }
  constexpr operator RawHalf<Format>() const { return {bits_}; }
  template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
  PK_DEVICE explicit operator T() const {
    return to_integer<T>(pk_as<Format>(bits_), Round::zero);
  }

  // A float holds the exact result closely enough that rounding it again changes nothing.
#define PK_OPERATOR(symbol)                                                                                        \
  template <class T, std::enable_if_t<std::is_same_v<T, Half>, int> = 0>                                           \
  friend PK_DEVICE Half operator symbol(Half a, const T& b) { return float(a) symbol float(b); }                   \
  friend PK_DEVICE Half& operator symbol##=(Half& a, Half b) { return a = a symbol b; }
  PK_OPERATOR(+)
  PK_OPERATOR(-)
  PK_OPERATOR(*)
  PK_OPERATOR(/)
#undef PK_OPERATOR
  PK_DEVICE Half operator+() const { return *this; }
  PK_DEVICE Half operator-() const { return RawHalf<Format>{pk_u16(bits_ ^ 0x8000)}; }
  PK_DEVICE Half& operator++() { return *this += 1; }
  PK_DEVICE Half& operator--() { return *this -= 1; }
  PK_DEVICE Half operator++(int) { return std::exchange(*this, *this + Half(1)); }
  PK_DEVICE Half operator--(int) { return std::exchange(*this, *this - Half(1)); }
};

template <class Format, class = pk_global>
struct alignas(4) Halves {
  Half<Format> x, y;

  Halves() = default;
  constexpr Halves(Half<Format> x, Half<Format> y) : x(x), y(y) {}
  constexpr Halves(RawHalves<Format> raw) : x(RawHalf<Format>{raw.x}), y(RawHalf<Format>{raw.y}) {}
  PK_DEVICE operator RawHalves<Format>() const { return pk_as<RawHalves<Format>>(*this); }

#define PK_OPERATOR(symbol)                                                                              \
  friend PK_DEVICE Halves operator symbol(Halves a, Halves b) { return {a.x symbol b.x, a.y symbol b.y}; } \
  friend PK_DEVICE Halves& operator symbol##=(Halves& a, Halves b) { return a = a symbol b; }
  PK_OPERATOR(+)
  PK_OPERATOR(-)
  PK_OPERATOR(*)
  PK_OPERATOR(/)
#undef PK_OPERATOR
  PK_DEVICE Halves operator+() const { return *this; }
  PK_DEVICE Halves operator-() const { return {-x, -y}; }
  friend PK_DEVICE bool operator==(Halves a, Halves b) { return a.x == b.x && a.y == b.y; }
};

}  // namespace pk_detail

using __half = pk_detail::Half<_Float16>;
using __half2 = pk_detail::Halves<_Float16>;
using __half_raw = pk_detail::RawHalf<_Float16>;
using __half2_raw = pk_detail::RawHalves<_Float16>;
using half = __half;
using half2 = __half2;
using pk_bfloat16 = pk_detail::Half<pk_detail::Bfloat16>;
using pk_bfloat162 = pk_detail::Halves<pk_detail::Bfloat16>;
using pk_bfloat16_raw = pk_detail::RawHalf<pk_detail::Bfloat16>;
using pk_bfloat162_raw = pk_detail::RawHalves<pk_detail::Bfloat16>;

#define PK_UNARY(One, Two, name, expression)                     \
  PK_DEVICE One h##name(One half_x) {                            \
    const float x = half_x;                                      \
    return expression;                                           \
  }                                                              \
  PK_DEVICE Two h2##name(Two x) { return {h##name(x.x), h##name(x.y)}; }
#define PK_BINARY(One, Two, name, pair_name, symbol)             \
  PK_DEVICE One name(One a, One b) { return a symbol b; }        \
  PK_DEVICE Two pair_name(Two a, Two b) { return a symbol b; }
#define PK_INTRINSICS(name, One, Two)                                            \
  PK_DEVICE One __float2##name(float x) { return x; }                            \
  PK_DEVICE float __##name##2float(One x) { return x; }                          \
  PK_DEVICE Two __float22##name##2_rn(float2 x) { return {x.x, x.y}; }           \
  PK_DEVICE float2 __##name##22float2(Two x) { return {x.x, x.y}; }              \
  PK_DEVICE Two __halves2##name##2(One low, One high) { return {low, high}; }    \
  PK_DEVICE Two __##name##2##name##2(One x) { return {x, x}; }                   \
  PK_DEVICE One __low2##name(Two x) { return x.x; }                              \
  PK_DEVICE One __high2##name(Two x) { return x.y; }                             \
  PK_DEVICE Two __low2##name##2(Two x) { return {x.x, x.x}; }                    \
  PK_DEVICE Two __high2##name##2(Two x) { return {x.y, x.y}; }                   \
  PK_DEVICE Two __lows2##name##2(Two a, Two b) { return {a.x, b.x}; }            \
  PK_DEVICE Two __highs2##name##2(Two a, Two b) { return {a.y, b.y}; }           \
  PK_DEVICE Two __lowhigh2highlow(Two x) { return {x.y, x.x}; }                  \
  PK_DEVICE float __low2float(Two x) { return x.x; }                             \
  PK_DEVICE float __high2float(Two x) { return x.y; }                            \
  PK_DEVICE One __hneg(One x) { return -x; }                                     \
  PK_DEVICE Two __hneg2(Two x) { return -x; }                                    \
  PK_DEVICE One __habs(One x) { return pk_as<One>(pk_as<pk_u16>(x) & 0x7fff); }  \
  PK_DEVICE Two __habs2(Two x) { return {__habs(x.x), __habs(x.y)}; }            \
  PK_DEVICE bool __hisnan(One x) { return x != x; }                              \
  PK_BINARY(One, Two, __hadd, __hadd2, +)                                        \
  PK_BINARY(One, Two, __hsub, __hsub2, -)                                        \
  PK_BINARY(One, Two, __hmul, __hmul2, *)                                        \
  PK_BINARY(One, Two, __hdiv, __h2div, /)                                        \
  PK_UNARY(One, Two, sqrt, sqrtf(x))                                             \
  PK_UNARY(One, Two, rsqrt, 1 / sqrtf(x))                                        \
  PK_UNARY(One, Two, rcp, 1 / x)                                                 \
  PK_UNARY(One, Two, exp, expf(x))                                               \
  PK_UNARY(One, Two, exp2, exp2f(x))                                             \
  PK_UNARY(One, Two, exp10, pk_exp10f(x))                                        \
  PK_UNARY(One, Two, log, logf(x))                                               \
  PK_UNARY(One, Two, log2, log2f(x))                                             \
  PK_UNARY(One, Two, log10, log10f(x))                                           \
  PK_UNARY(One, Two, sin, sinf(x))                                               \
  PK_UNARY(One, Two, cos, cosf(x))                                               \
  PK_UNARY(One, Two, ceil, ceilf(x))                                             \
  PK_UNARY(One, Two, floor, floorf(x))                                           \
  PK_UNARY(One, Two, rint, rintf(x))                                             \
  PK_UNARY(One, Two, trunc, truncf(x))
PK_INTRINSICS(half, __half, __half2)
PK_INTRINSICS(bfloat16, pk_bfloat16, pk_bfloat162)
#undef PK_INTRINSICS
#undef PK_BINARY
#undef PK_UNARY

PK_DEVICE __half __float2half_rn(float x) { return x; }
PK_DEVICE __half2 __float2half2_rn(float x) { return {x, x}; }
PK_DEVICE __half2 __floats2half2_rn(float low, float high) { return {low, high}; }
PK_DEVICE __half2 make_half2(__half low, __half high) { return {low, high}; }
PK_DEVICE short __half_as_short(__half x) { return pk_as<short>(x); }
PK_DEVICE unsigned short __half_as_ushort(__half x) { return pk_as<unsigned short>(x); }
PK_DEVICE __half __short_as_half(short bits) { return pk_as<__half>(bits); }
PK_DEVICE __half __ushort_as_half(unsigned short bits) { return pk_as<__half>(bits); }
