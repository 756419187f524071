// Written by portkit. For a program that has branches of its own for HIP. They may count on the operators of HIP's
// vector types, which CUDA's lack. These are templates, so the program's own are preferred and do not clash.
#pragma once

#include "portkit_hip_libraries.h"

#if defined(__cplusplus) && __cplusplus >= 201703L

#include <type_traits>

namespace pk_detail {

template <class V, class T = decltype(V::x)>
using HipVector = HIP_vector_type<T, sizeof(V) / sizeof(T)>;

template <class V, class... Vectors>
using IfOneOf = std::enable_if_t<(std::is_same_v<V, Vectors> || ...), V>;
#define PK_EACH_COUNT(name) name##1, name##2, name##3, name##4
template <class V>
using IfVector =
    IfOneOf<V, PK_EACH_COUNT(char), PK_EACH_COUNT(uchar), PK_EACH_COUNT(short), PK_EACH_COUNT(ushort),
            PK_EACH_COUNT(int), PK_EACH_COUNT(uint), PK_EACH_COUNT(long), PK_EACH_COUNT(ulong), PK_EACH_COUNT(longlong),
            PK_EACH_COUNT(ulonglong), PK_EACH_COUNT(float), PK_EACH_COUNT(double)>;
#undef PK_EACH_COUNT

template <class To, class From>
PK_ANYWHERE To recast(const From& from) {
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}
template <class V>
PK_ANYWHERE HipVector<V> in_hip(const V& vector) {
  return recast<HipVector<V>>(vector);
}

}  // namespace pk_detail

#define PK_FOR_VECTORS template <class V, class = pk_detail::IfVector<V>> PK_ANYWHERE
#define PK_OPERATOR(symbol)                                                            \
  PK_FOR_VECTORS V operator symbol(const V& a, const V& b) {                           \
    return pk_detail::recast<V>(pk_detail::in_hip(a) symbol pk_detail::in_hip(b));     \
  }                                                                                    \
  PK_FOR_VECTORS V operator symbol(const V& a, decltype(V::x) b) {                     \
    return pk_detail::recast<V>(pk_detail::in_hip(a) symbol b);                        \
  }                                                                                    \
  PK_FOR_VECTORS V operator symbol(decltype(V::x) a, const V& b) {                     \
    return pk_detail::recast<V>(a symbol pk_detail::in_hip(b));                        \
  }                                                                                    \
  PK_FOR_VECTORS V& operator symbol##=(V& a, const V& b) { return a = a symbol b; }    \
  PK_FOR_VECTORS V& operator symbol##=(V& a, decltype(V::x) b) { return a = a symbol b; }
PK_OPERATOR(+) PK_OPERATOR(-) PK_OPERATOR(*) PK_OPERATOR(/) PK_OPERATOR(%)
PK_OPERATOR(&) PK_OPERATOR(|) PK_OPERATOR(^) PK_OPERATOR(<<) PK_OPERATOR(>>)
PK_FOR_VECTORS V operator-(const V& a) { return pk_detail::recast<V>(-pk_detail::in_hip(a)); }
PK_FOR_VECTORS V operator~(const V& a) { return pk_detail::recast<V>(~pk_detail::in_hip(a)); }
PK_FOR_VECTORS bool operator==(const V& a, const V& b) { return pk_detail::in_hip(a) == pk_detail::in_hip(b); }
PK_FOR_VECTORS bool operator!=(const V& a, const V& b) { return !(a == b); }
#undef PK_OPERATOR
#undef PK_FOR_VECTORS

#endif
