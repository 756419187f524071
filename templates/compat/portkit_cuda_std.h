// Written by portkit. libcu++'s cuda::std is the host's standard library, whose constexpr parts work in HIP kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <optional>
#include <ratio>
#include <tuple>
#include <utility>

#include "portkit_base.h"

namespace cuda {
namespace std {

using namespace ::std;

// The standard library would answer 0 for half and bfloat16.
template <class T>
struct numeric_limits : ::std::numeric_limits<T> {
  static_assert(!is_class_v<T> || ::std::numeric_limits<T>::is_specialized, "this type has no numeric_limits in HIP");
};

template <class T>
PK_HOST_DEVICE constexpr void swap(T& a, T& b) {
  T kept = static_cast<T&&>(a);
  a = static_cast<T&&>(b);
  b = static_cast<T&&>(kept);
}

// What kernels often use, and C++17 lacks or does not make constexpr.

template <class T, size_t Count>
struct array : ::std::array<T, Count> {
  PK_HOST_DEVICE constexpr void fill(const T& value) {
    for (T& element : *this) element = value;
  }
};
template <class T, class... Rest>
array(T, Rest...) -> array<T, 1 + sizeof...(Rest)>;

template <class Iterator, class T, class Add = plus<>>
PK_HOST_DEVICE constexpr T accumulate(Iterator first, Iterator last, T total, Add add = {}) {
  for (; first != last; ++first) total = add(total, *first);
  return total;
}

struct identity {
  template <class T>
  PK_HOST_DEVICE constexpr T&& operator()(T&& value) const {
    return static_cast<T&&>(value);
  }
};

template <class To, class From>
PK_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

#define PK_OF_BITS(Result, name, expression)                             \
  template <class T>                                                     \
  PK_HOST_DEVICE constexpr Result name(T x) {                            \
    static_assert(is_unsigned_v<T> && sizeof(T) <= 8, "not unsigned");   \
    [[maybe_unused]] constexpr int bits = pk_detail::bits_in<T>;         \
    return expression;                                                   \
  }
PK_OF_BITS(int, popcount, __builtin_popcountll(x))
PK_OF_BITS(int, bit_width, x ? 64 - __builtin_clzll(x) : 0)
PK_OF_BITS(int, countl_zero, bits - bit_width(x))
PK_OF_BITS(int, countr_zero, x ? __builtin_ctzll(x) : bits)
PK_OF_BITS(int, countl_one, countl_zero(T(~x)))
PK_OF_BITS(int, countr_one, countr_zero(T(~x)))
PK_OF_BITS(bool, has_single_bit, popcount(x) == 1)
PK_OF_BITS(T, bit_floor, x ? T(1) << (bit_width(x) - 1) : 0)
PK_OF_BITS(T, bit_ceil, x > 1 ? T(1) << bit_width(T(x - 1)) : 1)
#undef PK_OF_BITS

template <class T>
PK_HOST_DEVICE constexpr T rotl(T x, int count) {
  constexpr unsigned last = pk_detail::bits_in<T> - 1;
  return T(x << (count & last)) | T(x >> (-unsigned(count) & last));
}
template <class T>
PK_HOST_DEVICE constexpr T rotr(T x, int count) {
  return std::rotl(x, int(-unsigned(count)));
}

}  // namespace std

#define PK_EXTREME(name, expression)                                                               \
  template <class = void>                                                                          \
  struct name {                                                                                    \
    template <class A, class B>                                                                    \
    PK_HOST_DEVICE constexpr ::std::common_type_t<A, B> operator()(const A& a, const B& b) const { \
      return expression;                                                                           \
    }                                                                                              \
  };
PK_EXTREME(minimum, b < a ? b : a)
PK_EXTREME(maximum, a < b ? b : a)
#undef PK_EXTREME

// Only nvcc's host pass cannot see what a device lambda returns.
template <class Result, class Function>
PK_HOST_DEVICE constexpr Function proclaim_return_type(Function function) {
  return function;
}

template <class A, class B>
PK_HOST_DEVICE constexpr ::std::common_type_t<A, B> ceil_div(A a, B b) {
  return a / b + (a % b != 0);
}
template <class A, class B>
PK_HOST_DEVICE constexpr ::std::common_type_t<A, B> round_up(A a, B b) {
  return ceil_div(a, b) * b;
}
template <class A, class B>
PK_HOST_DEVICE constexpr ::std::common_type_t<A, B> round_down(A a, B b) {
  return a / b * b;
}

}  // namespace cuda

template <class T, std::size_t Count>
struct std::tuple_size<cuda::std::array<T, Count>> : std::tuple_size<std::array<T, Count>> {};
template <std::size_t Index, class T, std::size_t Count>
struct std::tuple_element<Index, cuda::std::array<T, Count>> : std::tuple_element<Index, std::array<T, Count>> {};
