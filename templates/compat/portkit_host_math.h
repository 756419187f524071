// Written by portkit. The functions that nvcc gives the host and the C library lacks. They work in long double, which
// hides their own rounding errors. It needs no more than C++11.
#pragma once

#include <cmath>

namespace pk_host_math {

using Real = long double;

constexpr Real pi = 3.141592653589793238462643383279502884L, root_of_pi = 1.772453850905516027298167483341145183L;
constexpr Real root_of_two = 1.414213562373095048801688724209698079L;

inline Real rsqrt(Real x) { return 1 / std::sqrt(x); }
inline Real rcbrt(Real x) { return 1 / std::cbrt(x); }

// Rounding the product with pi first would lose the zeros at whole numbers.
inline Real sin_of_turns(Real x, int quarters) {
  const Real halves = std::rint(2 * std::fmod(x, 2.0L)), rest = (std::fmod(x, 2.0L) - halves / 2) * pi;
  const int quadrant = (halves == halves ? int(halves) : 0) + quarters;
  const Real value = quadrant & 1 ? std::cos(rest) : std::sin(rest);
  return value == 0 ? (quarters ? 0 : std::copysign(0.0L, x)) : quadrant & 2 ? -value : value;
}
inline Real sinpi(Real x) { return sin_of_turns(x, 0); }
inline Real cospi(Real x) { return sin_of_turns(x, 1); }

// exp(x * x) * erfc(x). The square's rounding error would be magnified, so it is put back.
inline Real erfcx(Real x) {
  if (x < 16) {
    const Real square = x * x, growth = std::exp(square) * std::erfc(x);
    return std::isinf(growth) ? growth : growth * (1 + std::fma(x, x, -square));
  }
  Real fraction = x;
  for (int term = 12; term; --term) fraction = x + 0.5L * term / fraction;
  return 1 / (root_of_pi * fraction);
}

// For 0 <= tail <= 1/2. Newton's method on the logarithm, which is nearly a parabola.
inline Real inverse_of_tail(Real tail) {
  if (!(tail > 0)) return tail == 0 ? INFINITY : NAN;
  const Real target = std::log(tail);
  Real x = std::sqrt(-target);
  for (int step = 0; step < 6; ++step) {
    const Real scaled = erfcx(x);
    x += (std::log(scaled) - x * x - target) * scaled * root_of_pi / 2;
  }
  return x;
}

inline Real erfinv(Real y) {
  if (!(std::fabs(y) < 0.5L)) return std::copysign(inverse_of_tail(1 - std::fabs(y)), y);
  Real x = y * root_of_pi / 2;
  for (int step = 0; step < 4 && y != 0; ++step) x -= (std::erf(x) - y) * std::exp(x * x) * root_of_pi / 2;
  return x;
}
inline Real erfcinv(Real y) { return y <= 0.5L ? inverse_of_tail(y) : erfinv(1 - y); }
inline Real normcdf(Real x) { return std::erfc(-x / root_of_two) / 2; }
inline Real normcdfinv(Real share) { return -root_of_two * erfcinv(2 * share); }

}  // namespace pk_host_math
