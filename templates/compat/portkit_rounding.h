// Written by portkit. IEEE arithmetic in every rounding direction, and the floating-point formats narrower than float.
#pragma once

#include <cmath>

#include "portkit_base.h"

#include "portkit_arithmetic.h"

#ifdef __clang__
#define PK_UNFUSED _Pragma("clang fp contract(off)")
#else
#define PK_UNFUSED
#endif

namespace pk_detail {

// This is ldexp, which Intel's CPU driver for SYCL lacks under a branch. Only the last product here can round.
template <class T>
PK_HOST_DEVICE T times_power_of_two(T x, long power) {
  using Limits = std::numeric_limits<T>;
  constexpr long bias = Limits::max_exponent - 1;
  const auto two_to = [](long n) { return pk_as<T>(Unsigned<sizeof(T)>(n + bias) << (Limits::digits - 1)); };
  for (int round = 0; round < 2; ++round) {
    const long step = power > bias ? bias : power < 1 - bias ? 1 - bias + Limits::digits : 0;
    x *= two_to(step), power -= step;
  }
  return x * two_to(lesser(greater(power, 1 - bias), bias));
}

// `odd` makes an inexact result odd, so that rounding it again to a narrower format is as good as rounding once.
enum class Round { nearest, zero, down, up, nearest_away, odd };

template <class T>
PK_HOST_DEVICE bool is_negative(T x) {
  return pk_as<Unsigned<sizeof(T)>>(x) >> (bits_in<T> - 1);
}

// The bits of |x| in a format with an unbounded top exponent. The caller deals with NaN, infinity and overflow.
template <int ExponentBits, int MantissaBits, class From>
PK_HOST_DEVICE auto round_magnitude(From x, Round mode) {
  using Bits = Unsigned<sizeof(From)>;
  constexpr int from_mantissa = std::numeric_limits<From>::digits - 1;
  constexpr int from_bias = std::numeric_limits<From>::max_exponent - 1;
  const Bits magnitude = pk_as<Bits>(x) << 1 >> 1;
  const int from_exponent = magnitude >> from_mantissa;
  const Bits significand = (magnitude & ((Bits(1) << from_mantissa) - 1)) | Bits(from_exponent != 0) << from_mantissa;
  const int exponent = greater(from_exponent, 1) - from_bias + (1 << (ExponentBits - 1)) - 1;
  const int dropped = lesser(from_mantissa - MantissaBits + greater(1 - exponent, 0), bits_in<From> - 2);
  const Bits kept = significand >> dropped, rest = significand - (kept << dropped), half = Bits(1) << (dropped - 1);
  const bool away = mode == Round::nearest        ? rest + (kept & 1) > half
                    : mode == Round::nearest_away ? rest >= half
                                                  : rest && mode == (is_negative(x) ? Round::down : Round::up);
  return (Bits(greater(exponent, 1) - 1) << MantissaBits) + kept + away;
}

// What a format has above its largest finite number.
enum class Top { infinity_and_nan, nan, nothing };

template <int ExponentBits, int MantissaBits, Top top = Top::infinity_and_nan>
struct Minifloat {
  using Bits = Unsigned<(ExponentBits + MantissaBits < 16 ? (ExponentBits + MantissaBits + 8) / 8 : 4)>;
  static constexpr pk_u32 sign = 1u << (ExponentBits + MantissaBits);
  static constexpr pk_u32 nan = sign - 1;
  static constexpr pk_u32 overflow = top == Top::infinity_and_nan ? sign - (1u << MantissaBits) : nan;
  static constexpr pk_u32 largest = top == Top::nothing ? nan : overflow - 1;

  Bits bits;

  template <class From>
  static PK_HOST_DEVICE Minifloat from(From x, Round mode = Round::nearest, bool keep_finite = false) {
    // CUDA makes another NaN when it turns a double into E5M2.
    if (x != x) return {Bits(nan - (ExponentBits == 5 && MantissaBits == 2 && sizeof(From) == 8))};
    if constexpr (ExponentBits == 8 && MantissaBits == 7 && std::is_same_v<From, float>) {
      const pk_u32 wide = pk_as<pk_u32>(x);
      if (mode == Round::nearest && !keep_finite) return {Bits((wide + 0x7fff + (wide >> 16 & 1)) >> 16)};
    }
    auto code = round_magnitude<ExponentBits, MantissaBits>(x, mode);
    if (code > largest || __builtin_isinf(x)) {
      const bool inward = mode == Round::zero || mode == (is_negative(x) ? Round::up : Round::down);
      code = keep_finite || (inward && !__builtin_isinf(x)) ? largest : overflow;
    }
    return {Bits(code | (is_negative(x) ? sign : 0))};
  }

  PK_HOST_DEVICE explicit operator float() const {
    if constexpr (ExponentBits == 8) {
      return pk_as<float>(pk_u32(bits) << (23 - MantissaBits));
    } else {
      const pk_u32 code = bits & nan;
      constexpr int bias = (1 << (ExponentBits - 1)) - 1;
      float magnitude = code >> MantissaBits ? pk_as<float>((code << (23 - MantissaBits)) + ((127 - bias) << 23))
                                             : code * pk_as<float>((128 - bias - MantissaBits) << 23);
      if (code > largest) magnitude = code == nan || code > overflow ? __builtin_nanf("") : __builtin_inff();
      return bits & sign ? -magnitude : magnitude;
    }
  }
};

using Bfloat16 = Minifloat<8, 7>;
using E4m3 = Minifloat<4, 3, Top::nan>;
using E5m2 = Minifloat<5, 2>;

// The exact value of a number, as a float or a double.
template <class T>
PK_HOST_DEVICE auto widen(T x) {
  if constexpr (std::is_same_v<T, double>) return x;
  else return static_cast<float>(x);
}

// Rounds a float or a double to T.
template <class T, class From>
PK_HOST_DEVICE T narrow(From x, Round mode = Round::nearest) {
  if constexpr (std::is_class_v<T>) {
    return T::from(x, mode);
  } else if constexpr (sizeof(T) >= sizeof(From)) {
    return x;
  } else if constexpr (sizeof(T) == 4) {
    return mode == Round::nearest ? T(x) : pk_as<T>(Minifloat<8, 23>::from(x, mode));
  } else {
    if constexpr (sizeof(From) == 4) {
      if (mode == Round::nearest) return T(x);
    }
    return pk_as<T>(Minifloat<5, 10>::from(x, mode));
  }
}

// Turns a result that was rounded to nearest into a directed one. `error` has the sign of exact minus nearest.
PK_HOST_DEVICE double redirect(double nearest, double error, Round mode) {
  if (error == 0 || error != error) return nearest;
  const pk_u64 bits = pk_as<pk_u64>(nearest);
  const bool exact_is_farther = (error < 0) == is_negative(nearest);
  const bool moves = mode == Round::zero   ? !exact_is_farther
                     : mode == Round::down ? error < 0
                     : mode == Round::up   ? error > 0
                                           : mode == Round::odd && !(bits & 1);
  return pk_as<double>(moves ? exact_is_farther ? bits + 1 : bits - 1 : bits);
}

// The sum, and what rounding it lost.
PK_HOST_DEVICE Array<double, 2> exact_sum(double a, double b) {
  PK_UNFUSED
  const double nearest = a + b;
  return {nearest, __builtin_fabs(a) < __builtin_fabs(b) ? a - (nearest - b) : b - (nearest - a)};
}

PK_HOST_DEVICE double sum(double a, double b, Round mode) {
  PK_UNFUSED
  const double nearest = a + b;
  if (mode == Round::nearest || !__builtin_isfinite(a) || !__builtin_isfinite(b)) return nearest;
  if (nearest == 0) return mode == Round::down && (is_negative(a) || is_negative(b)) ? -0.0 : nearest;
  return redirect(nearest, exact_sum(a, b).at[1], mode);
}

// The next four work out their error on operands scaled to about 1, where it cannot underflow.

PK_HOST_DEVICE double product(double a, double b, Round mode) {
  PK_UNFUSED
  const double nearest = a * b;
  if (mode == Round::nearest) return nearest;
  int a_scale, b_scale;
  const double x = ::frexp(a, &a_scale), y = ::frexp(b, &b_scale);
  return redirect(nearest, __builtin_fma(x, y, -times_power_of_two(nearest, -a_scale - b_scale)), mode);
}

PK_HOST_DEVICE double quotient(double a, double b, Round mode) {
  const double nearest = a / b;
  if (mode == Round::nearest) return nearest;
  int a_scale, b_scale;
  const double x = ::frexp(a, &a_scale), y = ::frexp(b, &b_scale);
  return redirect(nearest, __builtin_fma(-times_power_of_two(nearest, b_scale - a_scale), y, x) * y, mode);
}

PK_HOST_DEVICE double square_root(double a, Round mode) {
  const double nearest = ::sqrt(a);
  if (mode == Round::nearest) return nearest;
  int scale;
  const double root = ::frexp(nearest, &scale);
  return redirect(nearest, __builtin_fma(-root, root, times_power_of_two(a, -2 * scale)), mode);
}

PK_HOST_DEVICE double fused(double a, double b, double c, Round mode) {
  PK_UNFUSED
  const double nearest = __builtin_fma(a, b, c);
  if (mode == Round::nearest || !__builtin_isfinite(a) || !__builtin_isfinite(b) || !__builtin_isfinite(c))
    return nearest;
  if (a == 0 || b == 0) return sum(a * b, c, mode);
  if (c == 0) return product(a, b, mode);
  int a_scale, b_scale, c_scale;
  const double x = ::frexp(a, &a_scale), y = ::frexp(b, &b_scale), z = ::frexp(c, &c_scale);
  // Of a term that is this far below the other, only the sign counts.
  constexpr int far = 120;
  const int gap = c_scale - a_scale - b_scale;
  if (gap > far) return redirect(nearest, x * y, mode);
  const auto low = exact_sum(times_power_of_two(z, greater(gap, -far)), __builtin_fma(x, y, -(x * y)));
  const auto high = exact_sum(x * y, low.at[0]);
  const double error = high.at[0] - times_power_of_two(nearest, -a_scale - b_scale) + high.at[1] + low.at[1];
  return nearest == 0 && error == 0 && mode == Round::down ? -0.0 : redirect(nearest, error, mode);
}

// Arithmetic on any format, rounded once and never fused with its neighbours. Rounding twice in one direction is
// harmless, and so is rounding to nearest through a format more than twice as precise.

// A number in the narrowest type that has arithmetic.
template <class T>
PK_HOST_DEVICE auto computed(T x) {
  return std::conditional_t<std::is_class_v<T>, float, T>(x);
}

template <class T>
PK_HOST_DEVICE T add(T a, T b, Round mode = Round::nearest) {
  PK_UNFUSED
  if (mode == Round::nearest) return narrow<T>(computed(a) + computed(b));
  return narrow<T>(sum(widen(a), widen(b), mode), mode);
}

template <class T>
PK_HOST_DEVICE T negate(T a) {
  return pk_as<T>(pk_as<pk_u64>(a) ^ 1ull << (bits_in<T> - 1));
}

template <class T>
PK_HOST_DEVICE T subtract(T a, T b, Round mode = Round::nearest) {
  if constexpr (std::is_class_v<T>) return add(a, negate(b), mode);
  else return add<T>(a, -b, mode);
}

template <class T>
PK_HOST_DEVICE T multiply(T a, T b, Round mode = Round::nearest) {
  PK_UNFUSED
  if (mode == Round::nearest) return narrow<T>(computed(a) * computed(b));
  return narrow<T>(product(widen(a), widen(b), mode), mode);
}

template <class T>
PK_HOST_DEVICE T divide(T a, T b, Round mode = Round::nearest) {
  return mode == Round::nearest ? a / b : narrow<T>(quotient(a, b, mode), mode);
}

template <class T>
PK_HOST_DEVICE T root(T a, Round mode = Round::nearest) {
  return narrow<T>(square_root(a, mode), mode);
}

template <class T>
PK_HOST_DEVICE T multiply_add(T a, T b, T c, Round mode = Round::nearest) {
  if constexpr (std::is_same_v<T, double>) {
    return fused(a, b, c, mode);
  } else {
    if constexpr (std::is_same_v<T, float>) {
      if (mode == Round::nearest) return __builtin_fmaf(a, b, c);
    }
#ifdef __HIP_DEVICE_COMPILE__
    if constexpr (std::is_same_v<T, _Float16>) return __builtin_fmaf16(a, b, c);
#endif
    if constexpr (std::is_same_v<T, Bfloat16>) {
      // Rounding twice goes wrong only where the first rounding lands on a tie.
      const float quick = __builtin_fmaf(widen(a), widen(b), widen(c));
      if (mode == Round::nearest && pk_as<pk_u16>(quick) != 0x8000) return narrow<T>(quick);
    }
    const double exact = double(widen(a)) * widen(b);
    return narrow<T>(sum(exact, widen(c), mode == Round::nearest ? Round::odd : mode), mode);
  }
}

// The lesser or greater number, where -0 is less than 0.
template <bool Greatest, class T>
PK_HOST_DEVICE T extreme(T a, T b, bool nan_wins = false) {
  const auto x = widen(a), y = widen(b);
  if (x != x) return nan_wins ? a : b;
  if (y != y) return nan_wins ? b : a;
  return (x == y ? is_negative(a) : x < y) == Greatest ? b : a;
}

// Clamps to [0, 1], and makes NaN 0.
template <class T>
PK_HOST_DEVICE T to_unit_range(T a) {
  return widen(a) >= 1 ? narrow<T>(1.0f) : widen(a) > 0 ? a : T{};
}

template <class T>
PK_HOST_DEVICE T rectify(T a) {
  return widen(a) <= 0 ? T{} : a;
}

template <class T>
PK_HOST_DEVICE T round_to_whole(T x, Round mode) {
  return mode == Round::zero   ? std::trunc(x)
         : mode == Round::down ? std::floor(x)
         : mode == Round::up   ? std::ceil(x)
                               : std::rint(x);
}

template <class Integer, class From>
PK_HOST_DEVICE Integer to_integer(From value, Round mode) {
  return saturated<Integer>(round_to_whole(widen(value), mode));
}

template <class T, class Integer>
PK_HOST_DEVICE T from_integer(Integer x, Round mode) {
  if constexpr (sizeof(T) >= 4) {
    if (mode == Round::nearest) return T(x);
  }
  if constexpr (sizeof(Integer) == 8) {
    if (x == 0) return T{};
    return narrow<T>(sum(double(x >> 32) * 0x1p32, double(pk_u32(x)), sizeof(T) == 8 ? mode : Round::odd), mode);
  } else {
    return narrow<T>(double(x), mode);
  }
}

// A float with the 10 mantissa bits that tensor cores read.
PK_HOST_DEVICE float to_tf32(float x, Round mode, bool keep_finite = false) {
  return float(Minifloat<8, 10>::from(x, mode, keep_finite));
}

}  // namespace pk_detail

// Defines something once for each of CUDA's suffixes.
#define PK_ROUNDINGS(define, ...)                                                              \
  define(rn, nearest, __VA_ARGS__) define(rz, zero, __VA_ARGS__) define(rd, down, __VA_ARGS__) \
      define(ru, up, __VA_ARGS__)
