// Written by portkit. CUDA's mathematical functions and integer intrinsics that SYCL's <cmath> lacks. The fast ones,
// such as __expf, get the accurate function, which is within their bounds. Those that keep CUDA's name are
// templates, so that a program's own functions of the same name are preferred and do not clash.
#pragma once

#include "portkit_rounding.h"

#define PK_FUNCTION template <class = void> PK_DEVICE

// min and max.

namespace pk_detail {

template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class A, class B>
using Compared = std::enable_if_t<is_number<A> && is_number<B>, decltype(A() + B())>;

constexpr double pi = 3.14159265358979323846;

// Rounding the product with pi first would lose the zeros at whole numbers.
template <class T>
PK_DEVICE T sin_of_turns(T x, int quarters) {
  const T halves = std::rint(2 * std::fmod(x, T(2))), rest = (std::fmod(x, T(2)) - halves / 2) * T(pi);
  const int quadrant = (halves == halves ? int(halves) : 0) + quarters;
  const T value = quadrant & 1 ? std::cos(rest) : std::sin(rest);
  return value == 0 ? (quarters ? T(0) : std::copysign(T(0), x)) : quadrant & 2 ? -value : value;
}

}  // namespace pk_detail

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
#define PK_EXTREME(name, relation)                                   \
  template <class A, class B, class T = pk_detail::Compared<A, B>>   \
  PK_DEVICE constexpr T name(A a, B b) {                             \
    return T(b) relation T(a) || a != a ? T(b) : T(a);               \
  }                                                                  \
  PK_FUNCTION constexpr int name(int a, int b) { return b relation a ? b : a; } \
  PK_FUNCTION float name(float a, float b) { return f##name##f(a, b); }         \
  PK_FUNCTION double name(double a, double b) { return f##name(a, b); }
PK_EXTREME(min, <)
PK_EXTREME(max, >)
#undef PK_EXTREME
#pragma pop_macro("max")
#pragma pop_macro("min")

// Functions of float and double. The name without `f` takes either, and an integer as a double.

#define PK_REAL(name, Result, parameters, ...)                      \
  namespace pk_detail::of_float {                                   \
  using T = float;                                                  \
  PK_FUNCTION Result name##f parameters { return __VA_ARGS__; }     \
  PK_FUNCTION Result name parameters { return __VA_ARGS__; }        \
  }                                                                 \
  namespace pk_detail::of_double {                                  \
  using T = double;                                                 \
  PK_DEVICE Result name parameters { return __VA_ARGS__; }          \
  }                                                                 \
  using pk_detail::of_float::name##f, pk_detail::of_float::name, pk_detail::of_double::name;

PK_REAL(pk_rsqrt, T, (T x), 1 / std::sqrt(x))
PK_REAL(pk_rcbrt, T, (T x), 1 / std::cbrt(x))
PK_REAL(pk_rhypot, T, (T x, T y), 1 / std::hypot(x, y))
PK_REAL(pk_norm3d, T, (T x, T y, T z), std::hypot(std::hypot(x, y), z))
PK_REAL(pk_rnorm3d, T, (T x, T y, T z), 1 / pk_norm3d(x, y, z))
PK_REAL(pk_norm4d, T, (T x, T y, T z, T w), std::hypot(std::hypot(x, y), std::hypot(z, w)))
PK_REAL(pk_rnorm4d, T, (T x, T y, T z, T w), 1 / pk_norm4d(x, y, z, w))
PK_REAL(pk_exp10, T, (T x), std::pow(T(10), x))
PK_REAL(pk_normcdf, T, (T x), std::erfc(x * T(-0.70710678118654752440)) / 2)
PK_REAL(pk_sinpi, T, (T x), sin_of_turns(x, 0))
PK_REAL(pk_cospi, T, (T x), sin_of_turns(x, 1))
PK_REAL(pk_sincos, void, (T x, T* sine, T* cosine), void((*sine = std::sin(x), *cosine = std::cos(x))))
PK_REAL(pk_sincospi, void, (T x, T* sine, T* cosine), void((*sine = pk_sinpi(x), *cosine = pk_cospi(x))))
PK_REAL(pk_nearbyint, T, (T x), std::rint(x))
PK_REAL(pk_lrint, long, (T x), long(std::rint(x)))
PK_REAL(pk_llrint, long long, (T x), long(std::rint(x)))
PK_REAL(pk_lround, long, (T x), long(std::round(x)))
PK_REAL(pk_llround, long long, (T x), long(std::round(x)))
PK_REAL(pk_ldexp, T, (T x, int n), times_power_of_two(x, n))
PK_REAL(pk_scalbn, T, (T x, int n), times_power_of_two(x, n))
PK_REAL(pk_scalbln, T, (T x, long n), times_power_of_two(x, n))
PK_REAL(pk_ilogb, int, (T x), std::isinf(x) ? INT_MAX : x == 0 || x != x ? INT_MIN : int(std::logb(x)))
PK_REAL(pk_fdivide, T, (T x, T y), x / y)
#undef PK_REAL

PK_FUNCTION float pk_nanf(const char*) { return __builtin_nanf(""); }
PK_FUNCTION double pk_nan(const char*) { return __builtin_nan(""); }
PK_FUNCTION float pk_expf(float x) { return expf(x); }
PK_FUNCTION float pk_logf(float x) { return logf(x); }
PK_FUNCTION float pk_log2f(float x) { return log2f(x); }
PK_FUNCTION float pk_log10f(float x) { return log10f(x); }
PK_FUNCTION float pk_sinf(float x) { return sinf(x); }
PK_FUNCTION float pk_cosf(float x) { return cosf(x); }
PK_FUNCTION float pk_tanf(float x) { return tanf(x); }
PK_FUNCTION float pk_powf(float x, float y) { return powf(x, y); }
PK_FUNCTION int pk_isnanf(float x) { return __builtin_isnan(x); }
PK_FUNCTION int pk_isinff(float x) { return __builtin_isinf(x); }
PK_FUNCTION int pk_finitef(float x) { return __builtin_isfinite(x); }
PK_FUNCTION double pk_fma_rn(double a, double b, double c) { return fma(a, b, c); }

// Bits.

PK_FUNCTION int pk_float_as_int(float x) { return pk_as<int>(x); }
PK_FUNCTION unsigned pk_float_as_uint(float x) { return pk_as<unsigned>(x); }
PK_FUNCTION float pk_int_as_float(int x) { return pk_as<float>(x); }
PK_FUNCTION float pk_uint_as_float(unsigned x) { return pk_as<float>(x); }
PK_FUNCTION long long pk_double_as_longlong(double x) { return pk_as<long long>(x); }
PK_FUNCTION double pk_longlong_as_double(long long x) { return pk_as<double>(x); }
PK_FUNCTION int pk_double2hiint(double x) { return pk_as<pk_u64>(x) >> 32; }
PK_FUNCTION int pk_double2loint(double x) { return pk_as<pk_u64>(x); }
PK_FUNCTION double pk_hiloint2double(int high, int low) { return pk_as<double>(pk_u64(high) << 32 | pk_u32(low)); }

PK_FUNCTION int pk_clz(int x) { return x ? __builtin_clz(x) : 32; }
PK_FUNCTION int pk_clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
PK_FUNCTION unsigned pk_brev(unsigned x) { return __builtin_bitreverse32(x); }
PK_FUNCTION unsigned long long pk_brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

PK_FUNCTION unsigned pk_funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (pk_u64(high) << 32 | low) >> pk_detail::lesser(shift, 32u);
}
PK_FUNCTION unsigned pk_funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (pk_u64(high) << 32 | low) << pk_detail::lesser(shift, 32u) >> 32;
}
PK_FUNCTION unsigned pk_funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return pk_funnelshift_rc(low, high, shift & 31);
}
PK_FUNCTION unsigned pk_funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return pk_funnelshift_lc(low, high, shift & 31);
}

// Integer arithmetic.

PK_FUNCTION int pk_mul24(int a, int b) { return pk_u32(int(pk_u32(a) << 8) >> 8) * pk_u32(int(pk_u32(b) << 8) >> 8); }
PK_FUNCTION int pk_mulhi(int a, int b) { return pk_s64(a) * b >> 32; }
PK_FUNCTION unsigned pk_umulhi(unsigned a, unsigned b) { return pk_u64(a) * b >> 32; }
PK_FUNCTION long long pk_mul64hi(long long a, long long b) { return pk_detail::high_product(a, b); }
PK_FUNCTION unsigned long long pk_umul64hi(pk_u64 a, pk_u64 b) { return pk_detail::high_product(a, b); }
PK_FUNCTION unsigned pk_usad(unsigned a, unsigned b, unsigned c) { return (a < b ? b - a : a - b) + c; }
PK_FUNCTION int __hadd(int a, int b) { return (pk_s64(a) + b) >> 1; }
PK_FUNCTION int pk_rhadd(int a, int b) { return (pk_s64(a) + b + 1) >> 1; }
PK_FUNCTION unsigned pk_uhadd(unsigned a, unsigned b) { return (pk_u64(a) + b) >> 1; }
PK_FUNCTION unsigned pk_urhadd(unsigned a, unsigned b) { return (pk_u64(a) + b + 1) >> 1; }

#undef PK_FUNCTION
