// Written by portkit. CUDA's global min and max. HIP's turn integers of two types into double on the device, and
// everything into int on the host. These are templates, so a program's own overloads are preferred and do not clash.
#pragma once

#ifdef __HIP__

#include <hip/hip_runtime.h>

#include <type_traits>

namespace pk_detail {

template <class A, class B, bool = std::is_arithmetic<A>::value && std::is_arithmetic<B>::value>
struct Compared {};
template <class A, class B>
struct Compared<A, B, true> {
  using type = decltype(A() + B());
};

template <class A, class B>
using MixedIntegers = typename std::enable_if<
    std::is_integral<B>::value && !std::is_same<A, B>::value, Compared<A, B>>::type::type;

}  // namespace pk_detail

// A fixed first type makes these more specialised than HIP's template.
#define PK_MIXED(name, relation, A)                                                          \
  template <class B, class T = pk_detail::MixedIntegers<A, B>> __device__ T name(A a, B b) { \
    return T(b) relation T(a) ? T(b) : T(a);                                                 \
  }
#define PK_NARROW(name, A) \
  template <int = 0> __device__ int name(A a, A b) { return name(int(a), int(b)); }
#define PK_BOTH_SIGNS(name, relation, A) \
  PK_MIXED(name, relation, signed A)     \
  PK_MIXED(name, relation, unsigned A)
#define PK_EXTREME(name, relation)                                                \
  template <class A, class B, class T = typename pk_detail::Compared<A, B>::type> \
  __host__ T name(A a, B b) {                                                     \
    return T(b) relation T(a) || a != a ? T(b) : T(a);                            \
  }                                                                               \
  PK_NARROW(name, char)                                                           \
  PK_NARROW(name, signed char)                                                    \
  PK_NARROW(name, unsigned char)                                                  \
  PK_NARROW(name, short)                                                          \
  PK_NARROW(name, unsigned short)                                                 \
  PK_MIXED(name, relation, char)                                                  \
  PK_BOTH_SIGNS(name, relation, char)                                             \
  PK_BOTH_SIGNS(name, relation, short)                                            \
  PK_BOTH_SIGNS(name, relation, int)                                              \
  PK_BOTH_SIGNS(name, relation, long)                                             \
  PK_BOTH_SIGNS(name, relation, long long)
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max
PK_EXTREME(min, <)
PK_EXTREME(max, >)
#pragma pop_macro("max")
#pragma pop_macro("min")
#undef PK_EXTREME
#undef PK_BOTH_SIGNS
#undef PK_MIXED
#undef PK_NARROW

#endif  // __HIP__
