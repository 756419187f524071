// Written by portkit. libcu++'s cuda::std is the host's standard library, whose constexpr parts work in HIP kernels.
#pragma once

#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstdlib>
#include <functional>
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
