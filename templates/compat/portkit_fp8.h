// Written by portkit. CUDA's floats of 8, 6 and 4 bits, in the OCP encodings. HIP's own fp8 on gfx942 has other bits.
#pragma once

#include "portkit_half.h"

#include "portkit_round_mode.h"

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
enum __nv_fp6_interpretation_t { __NV_E2M3, __NV_E3M2 };
enum __nv_fp4_interpretation_t { __NV_E2M1 };

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned int;
using __nv_fp6_storage_t = unsigned char;
using __nv_fp6x2_storage_t = unsigned short;
using __nv_fp6x4_storage_t = unsigned int;
using __nv_fp4_storage_t = unsigned char;
using __nv_fp4x2_storage_t = unsigned char;
using __nv_fp4x4_storage_t = unsigned short;

namespace pk_detail {

using E2m3 = Minifloat<2, 3, Top::nothing>;
using E3m2 = Minifloat<3, 2, Top::nothing>;
using E2m1 = Minifloat<2, 1, Top::nothing>;

// A power of two, with no sign and no zero.
struct E8m0 {
  static constexpr pk_u32 sign = 0x80;
  pk_u8 bits;

  // It rounds the magnitude, up or towards zero.
  static PK_HOST_DEVICE E8m0 from(double x, Round mode, bool keep_finite) {
    const pk_u64 magnitude = pk_as<pk_u64>(x) << 1 >> 1;
    const int code = int(magnitude >> 52) - 1023 + 127 + (mode == Round::up && magnitude << 12);
    const bool stays_finite = keep_finite || (mode == Round::zero && !__builtin_isinf(x));
    return {pk_u8(x != x ? 255 : lesser(greater(code, 0), stays_finite ? 254 : 255))};
  }
  PK_HOST_DEVICE explicit operator float() const {
    return pk_as<float>(bits == 0 ? 1 << 22 : bits == 255 ? 0x7fffffff : bits << 23);
  }
};

template <class Format>
constexpr int width_of = Format::sign < 16 ? 4 : 8;

template <class T>
constexpr bool is_scalar = std::is_arithmetic_v<T> || is_half<T>;

template <class Format, class T>
PK_HOST_DEVICE pk_u32 encode(T x, Round mode = std::is_same_v<Format, E8m0> ? Round::up : Round::nearest,
                             bool keep_finite = true) {
  if constexpr (is_half<T>) return encode<Format>(number(x), mode, keep_finite);
  else if constexpr (!std::is_integral_v<T>) return Format::from(widen(x), mode, keep_finite).bits;
  else return encode<Format>(from_integer<float>(+x, x < 0 ? Round::down : Round::up), mode, keep_finite);
}

template <class Format, class... Values>
PK_HOST_DEVICE pk_u32 encode_all(Values... values) {
  pk_u32 packed = 0, index = 0;
  return ((packed |= encode<Format>(values) << index++ * width_of<Format>), ...), packed;
}

template <class Format, class T = float>
PK_HOST_DEVICE T decode(pk_u32 packed, int index = 0) {
  const float value = float(Format{pk_u8(packed >> index * width_of<Format> & (2 * Format::sign - 1))});
  if constexpr (is_half<T>) return value == value ? to_half<T>(value) : pk_as<T>(0x7fff);
  else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) return to_integer<T>(value, Round::zero);
  else return T(value);
}

template <class Vector, int Count>
using IfVectorOf =
    std::enable_if_t<sizeof(Vector) == Count * sizeof(Vector::y) && !std::is_integral_v<decltype(Vector::y)>, int>;

}  // namespace pk_detail

#define PK_TYPES(bits, name, Format)                                                                          \
  struct __nv_fp##bits##_##name {                                                                             \
    __nv_fp##bits##_storage_t __x;                                                                            \
                                                                                                              \
    __nv_fp##bits##_##name() = default;                                                                       \
    template <class T, std::enable_if_t<pk_detail::is_scalar<T>, int> = 0>                                    \
    PK_HOST_DEVICE explicit __nv_fp##bits##_##name(T x) : __x(pk_detail::encode<Format>(x)) {}                \
    template <class T, std::enable_if_t<pk_detail::is_scalar<T>, int> = 0>                                    \
    PK_HOST_DEVICE explicit operator T() const {                                                              \
      return pk_detail::decode<Format, T>(__x);                                                               \
    }                                                                                                         \
  };                                                                                                          \
  struct __nv_fp##bits##x2_##name {                                                                           \
    __nv_fp##bits##x2_storage_t __x;                                                                          \
                                                                                                              \
    __nv_fp##bits##x2_##name() = default;                                                                     \
    template <class Two, pk_detail::IfVectorOf<Two, 2> = 0>                                                   \
    PK_HOST_DEVICE explicit __nv_fp##bits##x2_##name(Two a) : __x(pk_detail::encode_all<Format>(a.x, a.y)) {} \
    template <class Two, pk_detail::IfVectorOf<Two, 2> = 0>                                                   \
    PK_HOST_DEVICE explicit operator Two() const {                                                            \
      using T = decltype(Two::y);                                                                             \
      return {pk_detail::decode<Format, T>(__x, 0), pk_detail::decode<Format, T>(__x, 1)};                    \
    }                                                                                                         \
  };                                                                                                          \
  struct __nv_fp##bits##x4_##name {                                                                           \
    __nv_fp##bits##x4_storage_t __x;                                                                          \
                                                                                                              \
    __nv_fp##bits##x4_##name() = default;                                                                     \
    template <class Four, pk_detail::IfVectorOf<Four, 4> = 0>                                                 \
    PK_HOST_DEVICE explicit __nv_fp##bits##x4_##name(Four a)                                                  \
        : __x(pk_detail::encode_all<Format>(a.x, a.y, a.z, a.w)) {}                                           \
    template <class Two, pk_detail::IfVectorOf<Two, 2> = 0>                                                   \
    PK_HOST_DEVICE explicit __nv_fp##bits##x4_##name(Two a, Two b)                                            \
        : __x(pk_detail::encode_all<Format>(a.x, a.y, b.x, b.y)) {}                                           \
    PK_HOST_DEVICE explicit operator float4() const {                                                         \
      using pk_detail::decode;                                                                                \
      return {decode<Format>(__x, 0), decode<Format>(__x, 1), decode<Format>(__x, 2), decode<Format>(__x, 3)}; \
    }                                                                                                         \
  };
PK_TYPES(8, e4m3, pk_detail::E4m3)
PK_TYPES(8, e5m2, pk_detail::E5m2)
PK_TYPES(8, e8m0, pk_detail::E8m0)
PK_TYPES(6, e2m3, pk_detail::E2m3)
PK_TYPES(6, e3m2, pk_detail::E3m2)
PK_TYPES(4, e2m1, pk_detail::E2m1)
#undef PK_TYPES

// Conversions between storage types. Each format has two options, and `x` is the number that is read.

#define PK_NARROW(name, One, pair_name, Two, Read, to, width, First, Second, expression)                   \
  PK_HOST_DEVICE pk_u8 __nv_cvt_##name##_to_##to(One given, First first, Second second) {                  \
    using namespace pk_detail;                                                                             \
    const Read x = pk_as<Read>(given);                                                                     \
    return expression;                                                                                     \
  }                                                                                                        \
  PK_HOST_DEVICE pk_detail::Unsigned<width / 4> __nv_cvt_##pair_name##_to_##to##x2(Two given, First first, \
                                                                                   Second second) {        \
    return __nv_cvt_##name##_to_##to(pk_as<One>(given.x), first, second) |                                 \
           __nv_cvt_##name##_to_##to(pk_as<One>(given.y), first, second) << width;                         \
  }
#define PK_FROM_WIDE(...)                                    \
  PK_NARROW(float, float, float2, float2, float, __VA_ARGS__) \
  PK_NARROW(double, double, double2, double2, double, __VA_ARGS__)
#define PK_FROM_EACH(...)                                                        \
  PK_FROM_WIDE(__VA_ARGS__)                                                      \
  PK_NARROW(halfraw, __half_raw, halfraw2, __half2_raw, __half, __VA_ARGS__)     \
  PK_NARROW(bfloat16raw, __nv_bfloat16_raw, bfloat16raw2, __nv_bfloat162_raw, __nv_bfloat16, __VA_ARGS__)
PK_FROM_EACH(fp8, 8, __nv_saturation_t, __nv_fp8_interpretation_t,
             second == __NV_E4M3 ? encode<E4m3>(x, Round::nearest, first) : encode<E5m2>(x, Round::nearest, first))
PK_FROM_EACH(fp6, 8, __nv_fp6_interpretation_t, cudaRoundMode,
             first == __NV_E2M3 ? encode<E2m3>(x, round_of(second)) : encode<E3m2>(x, round_of(second)))
PK_FROM_EACH(fp4, 4, __nv_fp4_interpretation_t, cudaRoundMode, (void(first), encode<E2m1>(x, round_of(second))))
PK_FROM_WIDE(e8m0, 8, __nv_saturation_t, cudaRoundMode, encode<E8m0>(x, round_of(second), first))
PK_NARROW(bfloat16raw, __nv_bfloat16_raw, bfloat162raw, __nv_bfloat162_raw, __nv_bfloat16, e8m0, 8, __nv_saturation_t,
          cudaRoundMode, encode<E8m0>(x, round_of(second), first))
#undef PK_FROM_EACH
#undef PK_FROM_WIDE
#undef PK_NARROW

#define PK_WIDEN(bits, width, First, Second)                                                                        \
  PK_HOST_DEVICE __half_raw __nv_cvt_fp##bits##_to_halfraw(pk_u8 x, __nv_fp##bits##_interpretation_t format) {      \
    return format == 0 ? pk_detail::decode<First, __half>(x) : pk_detail::decode<Second, __half>(x);                \
  }                                                                                                                 \
  PK_HOST_DEVICE __half2_raw __nv_cvt_fp##bits##x2_to_halfraw2(__nv_fp##bits##x2_storage_t x,                       \
                                                               __nv_fp##bits##_interpretation_t format) {           \
    return __half2(__nv_cvt_fp##bits##_to_halfraw(x, format), __nv_cvt_fp##bits##_to_halfraw(x >> width, format));  \
  }
PK_WIDEN(8, 8, pk_detail::E4m3, pk_detail::E5m2)
PK_WIDEN(6, 8, pk_detail::E2m3, pk_detail::E3m2)
PK_WIDEN(4, 4, pk_detail::E2m1, pk_detail::E2m1)
#undef PK_WIDEN

PK_HOST_DEVICE __nv_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(pk_u8 x) {
  return pk_detail::decode<pk_detail::E8m0, __nv_bfloat16>(x);
}
PK_HOST_DEVICE __nv_bfloat162_raw __nv_cvt_e8m0x2_to_bf162raw(pk_u16 x) {
  return {__nv_cvt_e8m0_to_bf16raw(x).x, __nv_cvt_e8m0_to_bf16raw(x >> 8).x};
}
