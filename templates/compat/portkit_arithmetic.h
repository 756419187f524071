// Written by portkit. What CUDA's device code gives for a shift by the word's width or more, and for a float that does
// not fit its integer. C++ leaves both undefined. On the host, and in C, these change nothing.
#pragma once

#if defined(__cplusplus) && __cplusplus >= 201703L

#include <limits>
#include <type_traits>

namespace pk_detail {

// A bit-field or a member of a packed struct has no reference.
template <class T>
using IfScalar = std::enable_if_t<std::is_scalar_v<T>, int>;
template <class T>
using IfObject = std::enable_if_t<!std::is_scalar_v<std::decay_t<T>>, int>;

// Rounds towards zero, and saturates. NaN gets the value that NVIDIA's GPUs give it.
template <class Integer, class Float>
constexpr Integer saturated(Float x) {
  using Limits = std::numeric_limits<Integer>;
  if (x != x) return sizeof x == 8 || sizeof(Integer) == 8 ? Integer(1ull << (8 * sizeof(Integer) - 1)) : 0;
  return x <= Float(Limits::lowest()) ? Limits::lowest() : x >= Float((Limits::max)()) ? (Limits::max)() : Integer(x);
}

}  // namespace pk_detail

#endif

#if defined(__HIP_DEVICE_COMPILE__) || defined(__SYCL_DEVICE_ONLY__)

#if __cplusplus < 201703L
#error "portkit's compatibility headers need -std=c++17 or later"
#endif

namespace pk_detail {

template <class T>
constexpr bool is_whole = std::is_integral_v<T> && !std::is_same_v<std::remove_cv_t<T>, bool> && sizeof(T) <= 8;
template <class T>
constexpr bool is_countable = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

// nvcc's cast goes through 32 bits, and then drops those that the integer lacks.
template <class Integer, class Float>
constexpr Integer cast(Float x) {
  using Word = std::conditional_t<std::is_signed_v<Integer>, int, unsigned>;
  return Integer(saturated<std::conditional_t<sizeof(Integer) < 4, Word, std::remove_cv_t<Integer>>>(x));
}

template <class Float, bool OnlyToNumbers = false>
struct Saturating {
  Float value;

  template <class To, std::enable_if_t<!OnlyToNumbers || std::is_arithmetic_v<To>, int> = 0>
  constexpr operator To() const {
    if constexpr (is_whole<To>) return cast<To>(value);
    else return value;
  }
};

template <class Integer>
struct Target {
  Integer& place;

  template <class From>
  constexpr Integer& operator=(From value) const {
    if constexpr (std::is_floating_point_v<From>) place = cast<Integer>(value);
    else place = value;
    return place;
  }
#define PK_COMPOUND(symbol) \
  template <class From>     \
  constexpr Integer& operator symbol##=(From value) const { return *this = place symbol value; }
  PK_COMPOUND(+) PK_COMPOUND(-) PK_COMPOUND(*) PK_COMPOUND(/)
#undef PK_COMPOUND
};

template <class Count>
struct Shift {
  Count count;

  // For a macro that has other uses for its argument.
  constexpr operator Count() const { return count; }
};

#define PK_SHIFT(symbol, when_wide)                                                             \
  template <class T, class Count, std::enable_if_t<is_countable<T>, int> = 0>                   \
  constexpr auto operator symbol(T x, Shift<Count> by) {                                        \
    using Word = decltype(x symbol 0);                                                          \
    constexpr unsigned width = 8 * sizeof(Word);                                                \
    return unsigned(by.count) < width ? Word(x symbol unsigned(by.count)) : Word(when_wide);    \
  }                                                                                             \
  template <class T, class Count, std::enable_if_t<std::is_integral_v<T>, int> = 0>             \
  constexpr T& operator symbol##=(T& x, Shift<Count> by) {                                      \
    x = x symbol by;                                                                            \
    return x;                                                                                   \
  }
PK_SHIFT(<<, 0)
PK_SHIFT(>>, Word(x) >> (width - 1) >> 1)
#undef PK_SHIFT

}  // namespace pk_detail

// `x << pk_shift(n)` shifts every bit out, where a GPU or a CPU would take n modulo the width.
template <class T, pk_detail::IfScalar<T> = 0>
constexpr auto pk_shift(T count) {
  if constexpr (pk_detail::is_countable<T>) return pk_detail::Shift<T>{count};
  else return count;
}
template <class T, pk_detail::IfObject<T> = 0>
constexpr T&& pk_shift(T&& other) {
  return static_cast<T&&>(other);
}

// `int i = pk_sat(x)` saturates, if x is a float.
template <class T, pk_detail::IfScalar<T> = 0>
constexpr auto pk_sat(T x) {
  if constexpr (std::is_floating_point_v<T>) return pk_detail::Saturating<T>{x};
  else return x;
}
template <class T, pk_detail::IfObject<T> = 0>
constexpr T&& pk_sat(T&& other) {
  return static_cast<T&&>(other);
}

// The same for a constructor's one argument, which must not suit the copy constructor too.
template <class T, pk_detail::IfScalar<T> = 0>
constexpr auto pk_sat_number(T x) {
  if constexpr (std::is_floating_point_v<T>) return pk_detail::Saturating<T, true>{x};
  else return x;
}
template <class T, pk_detail::IfObject<T> = 0>
constexpr T&& pk_sat_number(T&& other) {
  return static_cast<T&&>(other);
}

// `pk_sat_into(place) += x` saturates, if the place is an integer.
template <class T>
constexpr decltype(auto) pk_sat_into(T&& place) {
  using Place = std::remove_reference_t<T>;
  if constexpr (pk_detail::is_whole<Place>) return pk_detail::Target<Place>{place};
  else return static_cast<T&&>(place);
}

#else

#define pk_shift(...) (__VA_ARGS__)
#define pk_sat(...) (__VA_ARGS__)
#define pk_sat_number(...) (__VA_ARGS__)
#define pk_sat_into(...) (__VA_ARGS__)

#endif

#if defined(__cplusplus) && __cplusplus >= 201703L

template <class To, class From, pk_detail::IfScalar<From> = 0>
constexpr To pk_sat_cast(From x) {
  if constexpr (std::is_integral_v<To>) return (To)pk_sat(x);
  else return (To)x;
}
template <class To, class From, pk_detail::IfObject<From> = 0>
constexpr To pk_sat_cast(From&& other) {
  return (To) static_cast<From&&>(other);
}

#else
#define pk_sat_cast static_cast
#endif
