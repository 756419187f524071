// Written by portkit. PTX's floating-point instructions, comparisons and conversions.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_ptx.h"
#include "portkit_rounding.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_math.h"
#endif

using pk_f16 = _Float16;
using pk_bf16 = pk_detail::Bfloat16;
using pk_e4m3 = pk_detail::E4m3;
using pk_e5m2 = pk_detail::E5m2;
using pk_f16x2 = pk_detail::Pair<pk_f16>;
using pk_bf16x2 = pk_detail::Pair<pk_bf16>;
using pk_e4m3x2 = pk_detail::Pair<pk_e4m3>;
using pk_e5m2x2 = pk_detail::Pair<pk_e5m2>;

struct pk_tf32 {
  pk_u32 bits;
  PK_HOST_DEVICE explicit operator float() const { return pk_as<float>(bits & 0xffffe000); }
};

namespace pk_detail {

template <pk_ptx_modifier... M>
constexpr Round rounding = has<pk_RZ, M...> || has<pk_RZI, M...>   ? Round::zero
                           : has<pk_RM, M...> || has<pk_RMI, M...> ? Round::down
                           : has<pk_RP, M...> || has<pk_RPI, M...> ? Round::up
                           : has<pk_RNA, M...>                     ? Round::nearest_away
                                                                   : Round::nearest;

template <class T>
PK_HOST_DEVICE bool is_subnormal_or_zero(T a) {
  constexpr pk_u64 exponent = sizeof(T) == 8       ? 0x7ffull << 52
                              : sizeof(T) == 4     ? 0xff << 23
                              : std::is_class_v<T> ? 0xff << 7
                                                   : 0x1f << 10;
  return (pk_as<pk_u64>(a) & exponent) == 0;
}

template <pk_ptx_modifier... M, class T>
PK_HOST_DEVICE T flush(T a) {
  if constexpr (has<pk_FTZ, M...> && !std::is_integral_v<T>) {
    if (is_subnormal_or_zero(a)) return is_negative(a) ? negate(T{}) : T{};
  }
  return a;
}

template <pk_ptx_modifier... M, class T>
PK_HOST_DEVICE T finish(T a) {
  if constexpr (has<pk_SAT, M...>) return to_unit_range(flush<M...>(a));
  else if constexpr (has<pk_RELU, M...>) return rectify(flush<M...>(a));
  else return flush<M...>(a);
}

// .ftz drops a product that is too small with all its bits, even if it would round up to the least normal number.
template <pk_ptx_modifier... M, class T>
PK_DEVICE T flushed_product(T a, T b) {
  const T result = multiply(a, b, rounding<M...>);
  if constexpr (has<pk_FTZ, M...> && std::is_same_v<T, float>) {
    if (std::fabs(result) == 0x1p-126f && std::fabs(multiply(a * 4, b, rounding<M...>)) < 0x1p-124f) return result * 0;
  }
  return result;
}

// Applies an operation to each value in the registers, along with .ftz, .sat and .relu.
template <pk_ptx_modifier... M, class Operation, class T, class... Rest>
PK_DEVICE T each(Operation operation, T a, Rest... rest) {
  if constexpr (is_pair<T>)
    return {each<M...>(operation, a.low, rest.low...), each<M...>(operation, a.high, rest.high...)};
  else return finish<M...>(operation(flush<M...>(a), flush<M...>(rest)...));
}

template <pk_ptx_modifier... M, class T>
PK_DEVICE bool compare(T first, T second) {
  if constexpr (!std::is_integral_v<T> && sizeof(T) == 2) {
    return compare<M...>(widen(flush<M...>(first)), widen(flush<M...>(second)));
  } else {
    const T a = flush<M...>(first), b = flush<M...>(second);
    if (a != a || b != b) return ((M >= pk_EQU && M <= pk_GEU) || ...) || has<pk_NAN, M...>;
    if (has<pk_EQ, M...> || has<pk_EQU, M...>) return a == b;
    if (has<pk_NE, M...> || has<pk_NEU, M...>) return a != b;
    if (has<pk_LT, M...> || has<pk_LTU, M...> || has<pk_LO, M...>) return a < b;
    if (has<pk_LE, M...> || has<pk_LEU, M...> || has<pk_LS, M...>) return a <= b;
    if (has<pk_GT, M...> || has<pk_GTU, M...> || has<pk_HI, M...>) return a > b;
    if (has<pk_GE, M...> || has<pk_GEU, M...> || has<pk_HS, M...>) return a >= b;
    return has<pk_NUM, M...>;
  }
}

template <pk_ptx_modifier... M>
PK_DEVICE bool join(bool a, bool b) {
  return has<pk_AND, M...> ? a && b : has<pk_OR, M...> ? a || b : a != b;
}

// How `set` writes a truth: all ones in an integer, 1.0 in a float.
template <class T>
PK_DEVICE T truth(bool value) {
  if constexpr (std::is_integral_v<T>) return T(-int(value));
  else return narrow<T>(float(value));
}

}  // namespace pk_detail

#define PK_UNARY(name, ...)                                                      \
  PK_PTX_OF(class T) T name(T first) {                                           \
    using namespace pk_detail;                                                   \
    return each<M...>([](auto a) -> decltype(a) { return __VA_ARGS__; }, first); \
  }
#define PK_BINARY(name, ...)                                                      \
  PK_PTX_OF(class T) T name(T first, T second) {                                  \
    using namespace pk_detail;                                                    \
    return each<M...>([](auto a, auto b) { return __VA_ARGS__; }, first, second); \
  }

PK_BINARY(pk_ptx_add, pk_detail::add(a, b, rounding<M...>))
PK_BINARY(pk_ptx_sub, pk_detail::subtract(a, b, rounding<M...>))
PK_BINARY(pk_ptx_mul, pk_detail::flushed_product<M...>(a, b))
PK_BINARY(pk_ptx_div, pk_detail::divide(a, b, rounding<M...>))
PK_BINARY(pk_ptx_min, pk_detail::extreme<false>(a, b, pk_detail::has<pk_NAN, M...>))
PK_BINARY(pk_ptx_max, pk_detail::extreme<true>(a, b, pk_detail::has<pk_NAN, M...>))
PK_BINARY(pk_ptx_copysign, is_negative(a) == is_negative(b) ? b : -b)
PK_UNARY(pk_ptx_neg, pk_detail::negate(a))
PK_UNARY(pk_ptx_abs, is_negative(a) ? pk_detail::negate(a) : a)
PK_UNARY(pk_ptx_rcp, pk_detail::divide(decltype(a)(1), a, rounding<M...>))
PK_UNARY(pk_ptx_sqrt, pk_detail::has<pk_APPROX, M...> ? std::sqrt(a) : pk_detail::root(a, rounding<M...>))
PK_UNARY(pk_ptx_rsqrt, sizeof a == 8 ? pk_rsqrt(double(a)) : pk_rsqrtf(a))
PK_UNARY(pk_ptx_sin, pk_sinf(a))
PK_UNARY(pk_ptx_cos, pk_cosf(a))
PK_UNARY(pk_ptx_lg2, ::log2f(a))
PK_UNARY(pk_ptx_ex2, pk_detail::narrow<decltype(a)>(::exp2f(widen(a))))
PK_UNARY(pk_ptx_tanh, pk_detail::narrow<decltype(a)>(::tanhf(widen(a))))
#undef PK_UNARY
#undef PK_BINARY

PK_PTX_OF(class T) T pk_ptx_fma(T first, T second, T third) {
  const auto operation = [](auto a, auto b, auto c) {
    return pk_detail::multiply_add(a, b, c, pk_detail::rounding<M...>);
  };
  return pk_detail::each<M...>(operation, first, second, third);
}

// Comparisons.

PK_PTX_OF(class T) bool pk_ptx_testp(T a) {
  using pk_detail::has;
  const bool subnormal = a != 0 && pk_detail::is_subnormal_or_zero(a);
  return has<pk_FINITE, M...>       ? __builtin_isfinite(a)
         : has<pk_INFINITE, M...>   ? __builtin_isinf(a)
         : has<pk_NUMBER, M...>     ? a == a
         : has<pk_NOTANUMBER, M...> ? a != a
         : has<pk_NORMAL, M...>     ? __builtin_isfinite(a) && !subnormal
                                    : subnormal;
}

PK_PTX_OF(class T) pk_detail::Array<bool, 2> pk_ptx_setp(T a, T b) {
  using pk_detail::compare;
  if constexpr (pk_detail::is_pair<T>) return {{compare<M...>(a.low, b.low), compare<M...>(a.high, b.high)}};
  else return {{compare<M...>(a, b), !compare<M...>(a, b)}};
}

PK_PTX_OF(class T) pk_detail::Array<bool, 2> pk_ptx_setp_with(T a, T b, bool c) {
  const auto plain = pk_ptx_setp<T, M...>(a, b);
  return {{pk_detail::join<M...>(plain.at[0], c), pk_detail::join<M...>(plain.at[1], c)}};
}

PK_PTX_OF(class D, class T) D pk_ptx_set(T a, T b) {
  using pk_detail::truth;
  const auto holds = pk_ptx_setp<T, M...>(a, b);
  if constexpr (pk_detail::is_pair<D>)
    return {truth<typename D::Element>(holds.at[0]), truth<typename D::Element>(holds.at[1])};
  else if constexpr (pk_detail::is_pair<T>)
    return pk_as<D>(pk_u16x2{truth<pk_u16>(holds.at[0]), truth<pk_u16>(holds.at[1])});
  else return truth<D>(holds.at[0]);
}

PK_PTX_OF(class D, class T) D pk_ptx_set_with(T a, T b, bool c) {
  return pk_detail::truth<D>(pk_ptx_setp_with<T, M...>(a, b, c).at[0]);
}
PK_PTX_OF(class D, class T) D pk_ptx_slct(D a, D b, T c) { return pk_detail::flush<M...>(c) >= 0 ? a : b; }

// Conversions.

PK_PTX_OF(class To, class From) To pk_ptx_cvt(From a) {
  using namespace pk_detail;
  constexpr Round mode = rounding<M...>;
  constexpr bool keep_finite = pk_detail::has<pk_SATFINITE, M...>;
  if constexpr (std::is_same_v<From, float> && !std::is_same_v<To, pk_f16>) a = pk_detail::flush<M...>(a);
  if constexpr (std::is_integral_v<To>) {
    return to_integer<To>(a, mode);
  } else if constexpr (std::is_same_v<To, pk_tf32>) {
    return pk_as<To>(pk_detail::finish<M...>(to_tf32(a, mode, keep_finite)));
  } else {
    To result;
    if constexpr (std::is_integral_v<From>) {
      result = from_integer<To>(a, mode);
    } else if constexpr (((M >= pk_RNI && M <= pk_RPI) || ...)) {
      result = pk_detail::narrow<To>(round_to_whole(widen(a), mode));
    } else if constexpr (keep_finite) {
      result = pk_as<To>(std::conditional_t<std::is_class_v<To>, To, Minifloat<5, 10>>::from(widen(a), mode, true));
    } else {
      result = pk_detail::narrow<To>(widen(a), mode);
    }
    // In a conversion, .ftz is about floats alone.
    return pk_detail::finish<(M == pk_FTZ && sizeof(To) != 4 ? pk_RN : M)...>(result);
  }
}

PK_PTX_OF(class To, class From) To pk_ptx_cvt_two(From high, From low) {
  return {pk_ptx_cvt<typename To::Element, From, M...>(low), pk_ptx_cvt<typename To::Element, From, M...>(high)};
}

PK_PTX_OF(class To, class From) To pk_ptx_cvt_pair(From a) {
  return pk_ptx_cvt_two<To, float, M...>(float(a.high), float(a.low));
}

#endif  // PK_KERNELS
