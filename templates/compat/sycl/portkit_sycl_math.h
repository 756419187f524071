// Written by portkit. CUDA's mathematical functions and integer intrinsics that SYCL's <cmath> lacks. The fast ones,
// such as __expf, get the accurate function, which is within their bounds. Those that keep CUDA's name are
// templates, so that a program's own functions of the same name are preferred and do not clash.
#pragma once

#include "portkit_rounding.h"

#include <sycl/ext/intel/math.hpp>

#include "portkit_host_math.h"

#define PK_FUNCTION template <class = void> PK_DEVICE

// min and max.

namespace pk_detail {

template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class A, class B>
using Compared = std::enable_if_t<is_number<A> && is_number<B>, decltype(A() + B())>;

// Device functions are compiled for the host too, where nothing calls them.
inline double no_host(...) { abort(); }

}  // namespace pk_detail

#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
#define PK_EXTREME(name, relation)                                   \
  template <class A, class B, class T = pk_detail::Compared<A, B>>   \
  PK_DEVICE constexpr T name(A a, B b) {                             \
    if constexpr (std::is_floating_point_v<T>) return f##name(T(a), T(b)); \
    else return T(b) relation T(a) ? T(b) : T(a);                    \
  }                                                                  \
  PK_FUNCTION constexpr int name(int a, int b) { return b relation a ? b : a; } \
  PK_FUNCTION float name(float a, float b) { return f##name##f(a, b); }         \
  PK_FUNCTION double name(double a, double b) { return f##name(a, b); }
PK_EXTREME(min, <)
PK_EXTREME(max, >)
#undef PK_EXTREME
#pragma pop_macro("max")
#pragma pop_macro("min")

// Functions of float and double. The name without `f` takes an integer as a double, and most take a float as it is.

#define PK_AS(Real, head, name, Result, parameters, ...) \
  namespace pk_detail::of_##Real {                       \
  using T = Real;                                        \
  head Result name parameters { return __VA_ARGS__; }    \
  }                                                      \
  using pk_detail::of_##Real::name;
#define PK_TWO_NAMES(name, ...) \
  PK_AS(float, PK_FUNCTION, name##f, __VA_ARGS__) PK_AS(double, PK_DEVICE, name, __VA_ARGS__)
#define PK_REAL(name, ...) PK_TWO_NAMES(name, __VA_ARGS__) PK_AS(float, PK_FUNCTION, name, __VA_ARGS__)

// Device code takes these from Intel's math library, which is as accurate on every device.
#ifdef __SYCL_DEVICE_ONLY__
#define PK_EITHER(on_device, on_host, ...) sycl::ext::intel::math::on_device(__VA_ARGS__)
#else
#define PK_EITHER(on_device, on_host, ...) on_host(__VA_ARGS__)
#endif
#define PK_BEYOND_C(name, intel) PK_REAL(pk_##name, T, (T x), PK_EITHER(intel, pk_host_math::name, x))
#define PK_POSIX(name) PK_REAL(pk_##name, T, (T x), PK_EITHER(name, ::name, x))
#define PK_ON_DEVICE(name, parameters, ...) \
  PK_TWO_NAMES(pk_##name, T, parameters, PK_EITHER(name, no_host, __VA_ARGS__))
#define PK_TO_WHOLE(name, Result, whole) \
  PK_REAL(pk_##name, Result, (T x), to_integer<Result>(std::whole(x), Round::zero))

PK_BEYOND_C(rsqrt, rsqrt) PK_BEYOND_C(rcbrt, rcbrt) PK_BEYOND_C(sinpi, sinpi) PK_BEYOND_C(cospi, cospi)
PK_BEYOND_C(erfinv, erfinv) PK_BEYOND_C(erfcinv, erfcinv) PK_BEYOND_C(erfcx, erfcx)
PK_BEYOND_C(normcdf, cdfnorm) PK_BEYOND_C(normcdfinv, cdfnorminv)
PK_POSIX(exp10) PK_POSIX(j0) PK_POSIX(j1) PK_POSIX(y0) PK_POSIX(y1)
PK_REAL(pk_jn, T, (int n, T x), PK_EITHER(jn, ::jn, n, x))
PK_REAL(pk_yn, T, (int n, T x), PK_EITHER(yn, ::yn, n, x))
PK_REAL(pk_cyl_bessel_i0, T, (T x), PK_EITHER(cyl_bessel_i0, no_host, x))
PK_REAL(pk_cyl_bessel_i1, T, (T x), PK_EITHER(cyl_bessel_i1, no_host, x))
PK_ON_DEVICE(rhypot, (T x, T y), x, y)
PK_ON_DEVICE(norm3d, (T x, T y, T z), x, y, z)
PK_ON_DEVICE(rnorm3d, (T x, T y, T z), x, y, z)
PK_ON_DEVICE(norm4d, (T x, T y, T z, T w), x, y, z, w)
PK_ON_DEVICE(rnorm4d, (T x, T y, T z, T w), x, y, z, w)
PK_TWO_NAMES(norm, T, (int count, const T* values), PK_EITHER(norm, no_host, count, values))
PK_ON_DEVICE(rnorm, (int count, const T* values), count, values)
PK_REAL(pk_sincos, void, (T x, T* sine, T* cosine), void((*sine = std::sin(x), *cosine = std::cos(x))))
PK_REAL(pk_sincospi, void, (T x, T* sine, T* cosine), void((*sine = pk_sinpi(x), *cosine = pk_cospi(x))))
PK_REAL(pk_nearbyint, T, (T x), std::rint(x))
PK_TO_WHOLE(lrint, long, rint) PK_TO_WHOLE(llrint, long long, rint)
PK_TO_WHOLE(lround, long, round) PK_TO_WHOLE(llround, long long, round)
PK_REAL(pk_ldexp, T, (T x, int n), times_power_of_two(x, n))
PK_REAL(pk_scalbn, T, (T x, int n), times_power_of_two(x, n))
PK_REAL(pk_scalbln, T, (T x, long n), times_power_of_two(x, n))
PK_REAL(pk_ilogb, int, (T x), std::isinf(x) ? INT_MAX : x == 0 || x != x ? INT_MIN : int(std::logb(x)))
PK_TWO_NAMES(pk_fdivide, T, (T x, T y), x / y)
#undef PK_TO_WHOLE
#undef PK_ON_DEVICE
#undef PK_POSIX
#undef PK_BEYOND_C
#undef PK_EITHER
#undef PK_REAL
#undef PK_TWO_NAMES
#undef PK_AS

PK_FUNCTION float pk_nanf(const char*) { return __builtin_nanf(""); }
PK_FUNCTION double pk_nan(const char*) { return __builtin_nan(""); }
PK_FUNCTION float pk_expf(float x) { return expf(x); }
PK_FUNCTION float pk_logf(float x) { return logf(x); }
PK_FUNCTION float pk_log2f(float x) { return log2f(x); }
PK_FUNCTION float pk_log10f(float x) { return log10f(x); }
PK_FUNCTION float pk_sinf(float x) { return sinf(x); }
PK_FUNCTION float pk_cosf(float x) { return cosf(x); }
PK_FUNCTION float pk_tanf(float x) { return tanf(x); }
// CUDA says what these two give where the accurate ones differ: no power of a negative number, and 0 for a huge
// divisor.
PK_FUNCTION float pk_powf(float x, float y) { return exp2f(y * log2f(x)); }
PK_FUNCTION float pk_fast_fdividef(float x, float y) { return fabsf(y) > 0x1p126f ? x * copysignf(0, y) : x / y; }

#define PK_TEST(name, test)                                      \
  PK_FUNCTION int pk_##name##f(float x) { return test(x) != 0; } \
  PK_FUNCTION int pk_##name(double x) { return test(x) != 0; }
PK_TEST(isnan, __builtin_isnan) PK_TEST(isinf, __builtin_isinf) PK_TEST(finite, __builtin_isfinite)
PK_TEST(signbit, __builtin_signbit)
#undef PK_TEST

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
