// Written by portkit. The mathematical functions that HIP lacks, on one side or for one type, and those that give
// another result than CUDA's. They keep their names. It needs no more than C++11.
#pragma once

#ifdef __HIP__

#include <hip/hip_runtime.h>

#include <limits.h>
// Unlike <cmath>, this brings the host's overloads to the global scope, so that abs(-0.5f) is not abs(int).
#include <math.h>

#include "portkit_host_math.h"

// In place of HIP's. Of two functions that fit equally well, Clang takes the one that has enable_if.
#define PK_INSTEAD __attribute__((enable_if(true, ""))) __device__ inline __attribute__((always_inline))

namespace pk_hip_math {

template <class T>
__device__ long long saturated(T whole) {
  return whole >= T(LLONG_MAX) ? LLONG_MAX : whole > T(LLONG_MIN) ? static_cast<long long>(whole) : LLONG_MIN;
}

// HIP's recurrence runs upwards, and loses every digit where the order is above the argument. Downwards it is stable.
__device__ inline double bessel_j(int order, double x) {
  if (order < 0) return NAN;
  if (order < 2) return order ? j1(x) : j0(x);
  double lower = j0(x), value = j1(x);
  if (!(fabs(x) < order)) {
    for (int n = 1; n < order; ++n) {
      const double higher = 2.0 * n / x * value - lower;
      lower = value, value = higher;
    }
    return value;
  }
  // The ratio of each order's value to that of the one below, from far enough above that the first guess is forgotten.
  double ratio = 0, product = 1;
  for (long n = order + 20L + long(sqrt(40.0 * order)); n > 1; --n) {
    ratio = x / (2.0 * n - x * ratio);
    if (n <= order) product *= ratio;
  }
  return product * (fabs(value) > fabs(lower) ? value : lower * x / (2 - x * ratio));
}

template <class T>
__device__ T bessel_y(int order, T x, T lower, T value) {
  for (int n = 1; n < order && !__builtin_isinf(value); ++n) {
    const T higher = 2 * T(n) / x * value - lower;
    lower = value, value = higher;
  }
  return order < 0 ? T(NAN) : order ? value : lower;
}

// The values are scaled first, so that their squares neither overflow nor vanish.
template <bool Reciprocal, class T>
__device__ T length(int count, const T* values) {
  T scale = 0, squares = 0;
  for (int i = 0; i < count; ++i) scale = fmax(scale, fabs(values[i]));
  if (__builtin_isinf(scale)) return Reciprocal ? 0 : scale;
  if (scale == 0) scale = 1;
  for (int i = 0; i < count; ++i) squares += values[i] / scale * (values[i] / scale);
  return Reciprocal ? 1 / sqrt(squares) / scale : sqrt(squares) * scale;
}

}  // namespace pk_hip_math

// The __ocml functions are those that HIP's own call.
#define PK_CORRECTIONS(T, f, bits)                                                                                 \
  PK_INSTEAD long long llround##f(T x) { return pk_hip_math::saturated(round(x)); }                                \
  PK_INSTEAD long long llrint##f(T x) { return pk_hip_math::saturated(rint(x)); }                                  \
  PK_INSTEAD long lround##f(T x) { return llround##f(x); }                                                         \
  PK_INSTEAD long lrint##f(T x) { return llrint##f(x); }                                                           \
  PK_INSTEAD int ilogb##f(T x) { return x != x ? INT_MIN : __ocml_ilogb_f##bits(x); }                              \
  PK_INSTEAD T expm1##f(T x) { return x == 0 ? x : __ocml_expm1_f##bits(x); }                                      \
  PK_INSTEAD T log1p##f(T x) { return x == 0 ? x : __ocml_log1p_f##bits(x); }                                      \
  PK_INSTEAD T sinpi##f(T x) { return x == rint(x) ? x * 0 : __ocml_sinpi_f##bits(x); }                            \
  PK_INSTEAD T cospi##f(T x) { return __ocml_cospi_f##bits(x) + 0; }                                               \
  PK_INSTEAD void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi##f(x), *cosine = cospi##f(x); }             \
  PK_INSTEAD T normcdfinv##f(T x) { return __ocml_ncdfinv_f##bits(x) + 0; }                                        \
  PK_INSTEAD T cyl_bessel_i1##f(T x) { return copysign(__ocml_i1_f##bits(fabs(x)), x); }                           \
  PK_INSTEAD T j1##f(T x) { return x == 0 ? x : __ocml_j1_f##bits(x); }                                            \
  PK_INSTEAD T jn##f(int order, T x) { return pk_hip_math::bessel_j(order, x); }                                   \
  PK_INSTEAD T yn##f(int order, T x) { return pk_hip_math::bessel_y(order, x, y0##f(x), y1##f(x)); }               \
  PK_INSTEAD T norm##f(int count, const T* values) { return pk_hip_math::length<false>(count, values); }           \
  PK_INSTEAD T rnorm##f(int count, const T* values) { return pk_hip_math::length<true>(count, values); }           \
  PK_INSTEAD int __signbit##f(T x) { return __builtin_signbit(x) != 0; }                                           \
  PK_INSTEAD int __isnan##f(T x) { return __builtin_isnan(x); }                                                    \
  PK_INSTEAD int __isinf##f(T x) { return __builtin_isinf(x); }                                                    \
  PK_INSTEAD int __finite##f(T x) { return __builtin_isfinite(x); }
PK_CORRECTIONS(float, f, 32)
PK_CORRECTIONS(double, , 64)
#undef PK_CORRECTIONS

#define PK_OF_FLOAT(Result, name)                         \
  PK_INSTEAD Result name(float x) { return name##f(x); }  \
  namespace std {                                         \
  using ::name;                                           \
  using ::name##f;                                        \
  }
PK_OF_FLOAT(long long, llround) PK_OF_FLOAT(long long, llrint) PK_OF_FLOAT(long, lround) PK_OF_FLOAT(long, lrint)
PK_OF_FLOAT(int, ilogb) PK_OF_FLOAT(float, expm1) PK_OF_FLOAT(float, log1p)
#undef PK_OF_FLOAT

// As in C++, an integer counts as a double.
PK_INSTEAD double pow(float x, int n) { return pow(double(x), n); }
namespace std {
using ::pow;
}

// HIP's lose subnormal numbers, and are exact where CUDA says what its own give instead.
PK_INSTEAD float __log2f(float x) { return __builtin_log2f(x); }
PK_INSTEAD float __expf(float x) { return __builtin_exp2f(x * float(M_LOG2E)); }
PK_INSTEAD float __exp10f(float x) { return __builtin_exp2f(x * float(M_LN10 / M_LN2)); }
PK_INSTEAD float __powf(float x, float y) { return __builtin_exp2f(y * __log2f(x)); }
PK_INSTEAD float __fdividef(float x, float y) { return fabsf(y) > 8.507059173e37f ? x * copysignf(0, y) : x / y; }

#undef PK_INSTEAD

// What HIP lacks. Templates, so that the same from a newer HIP or C library, or the program's own, is preferred.
#define PK_ON_HOST template <int = 0> __host__
#define PK_ANY_SIDE template <int = 0> __host__ __device__

#define PK_OF_FLOAT(side, name) \
  side float name(float x) { return name##f(x); }
#define PK_BEYOND_C(name)                                               \
  PK_ON_HOST float name##f(float x) { return pk_host_math::name(x); }   \
  PK_ON_HOST double name(double x) { return pk_host_math::name(x); }    \
  PK_OF_FLOAT(PK_ANY_SIDE, name)
PK_BEYOND_C(rsqrt) PK_BEYOND_C(rcbrt) PK_BEYOND_C(sinpi) PK_BEYOND_C(cospi) PK_BEYOND_C(erfinv) PK_BEYOND_C(erfcinv)
PK_BEYOND_C(erfcx) PK_BEYOND_C(normcdf) PK_BEYOND_C(normcdfinv)
PK_OF_FLOAT(PK_ANY_SIDE, exp10) PK_OF_FLOAT(PK_ANY_SIDE, j0) PK_OF_FLOAT(PK_ANY_SIDE, j1) PK_OF_FLOAT(PK_ANY_SIDE, y0)
PK_OF_FLOAT(PK_ANY_SIDE, y1)
PK_OF_FLOAT(template <int = 0> __device__, cyl_bessel_i0) PK_OF_FLOAT(template <int = 0> __device__, cyl_bessel_i1)
#undef PK_BEYOND_C
#undef PK_OF_FLOAT

PK_ON_HOST void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x), *cosine = cospif(x); }
PK_ON_HOST void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
PK_ANY_SIDE void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }
PK_ANY_SIDE void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
PK_ANY_SIDE float jn(int order, float x) { return jnf(order, x); }
PK_ANY_SIDE float yn(int order, float x) { return ynf(order, x); }
template <int = 0> __device__ double fdivide(double x, double y) { return x / y; }

#undef PK_ANY_SIDE
#undef PK_ON_HOST

#endif  // __HIP__
