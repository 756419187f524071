// Written by portkit. The relatives of the error function that CUDA has and C lacks.
#pragma once

#include "portkit_base.h"

namespace pk_detail {

template <class T>
constexpr T root_of_pi = T(1.77245385090551602730);

// exp(x * x) * erfc(x). The square's rounding error would be magnified, so it is put back.
template <class T>
T scaled_erfc(T x) {
  if (x < 8) {
    const T square = x * x, growth = std::exp(square) * std::erfc(x);
    return std::isinf(growth) ? growth : growth * (1 + std::fma(x, x, -square));
  }
  T fraction = x;
  for (int term = 12; term; --term) fraction = x + T(0.5) * term / fraction;
  return 1 / (root_of_pi<T> * fraction);
}

// For 0 <= tail <= 1/2. Newton's method on the logarithm, which is nearly a parabola.
template <class T>
T inverse_of_tail(T tail) {
  if (!(tail > 0)) return tail == 0 ? T(INFINITY) : T(NAN);
  const T target = std::log(tail);
  T x = std::sqrt(-target);
  for (int step = 0; step < 6; ++step) {
    const T scaled = scaled_erfc(x);
    x += (std::log(scaled) - std::fma(x, x, target)) * scaled * root_of_pi<T> / 2;
  }
  return x;
}

template <class T>
T inverse_erf(T y) {
  if (!(std::fabs(y) < T(0.5))) return std::copysign(inverse_of_tail(1 - std::fabs(y)), y);
  T x = y * root_of_pi<T> / 2;
  for (int step = 0; step < 4; ++step) x -= (std::erf(x) - y) * std::exp(x * x) * root_of_pi<T> / 2;
  return x;
}

template <class T>
T inverse_erfc(T y) {
  return y <= T(0.5) ? inverse_of_tail(y) : inverse_erf(1 - y);
}

template <class T>
T inverse_normal(T share) {
  return T(-1.41421356237309504880) * inverse_erfc(2 * share);
}

}  // namespace pk_detail

#define PK_SPECIAL(name, function)                                                                 \
  template <class T>                                                                               \
  PK_DEVICE auto name(T x) {                                                                       \
    return pk_detail::function<std::conditional_t<std::is_same_v<T, float>, float, double>>(x);    \
  }                                                                                                \
  PK_DEVICE float name##f(float x) { return name(x); }
PK_SPECIAL(pk_erfcx, scaled_erfc)
PK_SPECIAL(pk_erfinv, inverse_erf)
PK_SPECIAL(pk_erfcinv, inverse_erfc)
PK_SPECIAL(pk_normcdfinv, inverse_normal)
#undef PK_SPECIAL
