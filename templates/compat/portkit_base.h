// Written by portkit. What the other compatibility headers share: types, and the reading of bits.
#pragma once

#ifdef SYCL_LANGUAGE_VERSION
#include "portkit_sycl.h"
#else
#include "portkit_hip.h"
#endif

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#if __cplusplus < 201703L
#error "portkit's compatibility headers need -std=c++17 or later"
#endif

using pk_s8 = std::int8_t;
using pk_u8 = std::uint8_t;
using pk_s16 = std::int16_t;
using pk_u16 = std::uint16_t;
using pk_s32 = std::int32_t;
using pk_u32 = std::uint32_t;
using pk_s64 = long long;
using pk_u64 = unsigned long long;

namespace pk_detail {

template <std::size_t Bytes>
using Unsigned =
    std::conditional_t<Bytes == 1, pk_u8,
                       std::conditional_t<Bytes == 2, pk_u16, std::conditional_t<Bytes == 4, pk_u32, pk_u64>>>;

template <class T>
constexpr int bits_in = 8 * sizeof(T);

// Keeps a parameter out of template argument deduction.
template <class T>
using Exactly = typename std::enable_if<true, T>::type;

// The type of a vector's members, or of a scalar itself.
template <class T, class = void>
struct Element {
  using type = T;
};
template <class T>
struct Element<T, std::void_t<decltype(T::x)>> {
  using type = decltype(T::x);
};
template <class T>
using ElementOf = typename Element<T>::type;

template <class T, int Count>
struct Array {
  T at[Count];
};

template <class T>
PK_HOST_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
PK_HOST_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T, class Wide>
PK_HOST_DEVICE constexpr T saturate(Wide value) {
  return T(lesser<Wide>(greater<Wide>(value, std::numeric_limits<T>::lowest()), (std::numeric_limits<T>::max)()));
}

// The upper half of the product of two 64-bit integers. SYCL has no wider type.
template <class T>
PK_HOST_DEVICE T high_product(T a, T b) {
  const pk_u64 x = a, y = b, low = pk_u64(pk_u32(x)) * pk_u32(y);
  const pk_u64 first = (x >> 32) * pk_u32(y) + (low >> 32), second = pk_u32(x) * (y >> 32) + pk_u32(first);
  return T((x >> 32) * (y >> 32) + (first >> 32) + (second >> 32) - (a < 0 ? y : 0) - (b < 0 ? x : 0));
}

}  // namespace pk_detail

// The bits of a value as another type. Integers are extended or cut; nothing is ever converted.
template <class To, class From>
PK_HOST_DEVICE To pk_as(From from) {
  using namespace pk_detail;
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_integral_v<To> && (std::is_integral_v<From> || std::is_enum_v<From>)) {
    return static_cast<To>(from);
  } else if constexpr (sizeof(To) == sizeof(From)) {
    To to;
    __builtin_memcpy(static_cast<void*>(&to), &from, sizeof to);
    return to;
  } else if constexpr (std::is_integral_v<From> || std::is_enum_v<From>) {
    return pk_as<To>(static_cast<Unsigned<sizeof(To)>>(from));
  } else {
    static_assert(sizeof(From) <= 8, "too wide for one register");
    return pk_as<To>(pk_as<Unsigned<sizeof(From)>>(from));
  }
}
