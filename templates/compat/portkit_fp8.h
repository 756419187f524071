// Written by portkit. CUDA's 8-bit and 4-bit floats in the OCP encodings. HIP's own fp8 on gfx942 has other bits.
#pragma once

#include "portkit_half.h"
#include "portkit_rounding.h"

enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };
enum __nv_fp4_interpretation_t { __NV_E2M1 };

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned int;
using __nv_fp4_storage_t = unsigned char;
using __nv_fp4x2_storage_t = unsigned char;
using __nv_fp4x4_storage_t = unsigned short;

#ifdef PK_KERNELS

namespace pk_detail {

using E2m1 = Minifloat<2, 1, Top::nothing>;

template <class Format>
struct TinyFloat {
  typename Format::Bits __x;

  TinyFloat() = default;

  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || is_half<T>, int> = 0>
  PK_HOST_DEVICE explicit TinyFloat(T value) {
    if constexpr (is_half<T>) __x = Format::from(widen(number(value)), Round::nearest, true).bits;
    else __x = Format::from(widen(value), Round::nearest, true).bits;
  }

  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || is_half<T>, int> = 0>
  PK_HOST_DEVICE explicit operator T() const {
    const float value = float(Format{__x});
    if constexpr (is_half<T>) return pk_as<T>(narrow<NumberOf<T>>(value));
    else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) return to_integer<T>(value, Round::zero);
    else return T(value);
  }
};

template <class Format, int Count>
struct TinyFloats {
  static constexpr int width = __builtin_ctz(Format::sign) + 1;
  Unsigned<Count * width / 8> __x;

  TinyFloats() = default;

  // From float2, double2, __half2 or pk_bfloat162; or from float4 or double4.
  template <class Vector, class = decltype(Vector::y),
            std::enable_if_t<sizeof(Vector) == Count * sizeof(Vector::y), int> = 0>
  PK_HOST_DEVICE explicit TinyFloats(Vector values) : __x(code(values.x, 0) | code(values.y, 1)) {
    if constexpr (Count == 4) __x |= code(values.z, 2) | code(values.w, 3);
  }

  template <class Two, std::enable_if_t<is_half_pair<Two> && Count == 4, int> = 0>
  PK_HOST_DEVICE explicit TinyFloats(Two low, Two high)
      : __x(code(low.x, 0) | code(low.y, 1) | code(high.x, 2) | code(high.y, 3)) {}

  PK_HOST_DEVICE explicit operator pk_vector<float, Count>() const {
    if constexpr (Count == 2) return {value(0), value(1)};
    else return {value(0), value(1), value(2), value(3)};
  }

  PK_HOST_DEVICE explicit operator __half2() const { return __floats2half2_rn(value(0), value(1)); }

 private:
  template <class T>
  static PK_HOST_DEVICE pk_u32 code(T value, int index) {
    return pk_u32(TinyFloat<Format>(value).__x) << index * width;
  }
  PK_HOST_DEVICE float value(int index) const {
    return float(Format{pk_u8(__x >> index * width & ((1 << width) - 1))});
  }
};

template <class From>
PK_HOST_DEVICE pk_u8 to_fp8(From x, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {
  const bool keep_finite = saturation == __NV_SATFINITE;
  return format == __NV_E4M3 ? E4m3::from(x, Round::nearest, keep_finite).bits
                             : E5m2::from(x, Round::nearest, keep_finite).bits;
}

}  // namespace pk_detail

using __nv_fp8_e4m3 = pk_detail::TinyFloat<pk_detail::E4m3>;
using __nv_fp8_e5m2 = pk_detail::TinyFloat<pk_detail::E5m2>;
using __nv_fp4_e2m1 = pk_detail::TinyFloat<pk_detail::E2m1>;
using __nv_fp8x2_e4m3 = pk_detail::TinyFloats<pk_detail::E4m3, 2>;
using __nv_fp8x2_e5m2 = pk_detail::TinyFloats<pk_detail::E5m2, 2>;
using __nv_fp4x2_e2m1 = pk_detail::TinyFloats<pk_detail::E2m1, 2>;
using __nv_fp8x4_e4m3 = pk_detail::TinyFloats<pk_detail::E4m3, 4>;
using __nv_fp8x4_e5m2 = pk_detail::TinyFloats<pk_detail::E5m2, 4>;
using __nv_fp4x4_e2m1 = pk_detail::TinyFloats<pk_detail::E2m1, 4>;

#define PK_TO_FP8(name, One, pair_name, Two, read)                                           \
  PK_HOST_DEVICE pk_u8 __nv_cvt_##name##_to_fp8(One x, __nv_saturation_t saturation,         \
                                                __nv_fp8_interpretation_t format) {          \
    return pk_detail::to_fp8(pk_detail::widen(pk_as<read>(x)), saturation, format);          \
  }                                                                                          \
  PK_HOST_DEVICE pk_u16 __nv_cvt_##pair_name##_to_fp8x2(Two x, __nv_saturation_t saturation, \
                                                        __nv_fp8_interpretation_t format) {  \
    return __nv_cvt_##name##_to_fp8(pk_as<One>(x.x), saturation, format) |                   \
           __nv_cvt_##name##_to_fp8(pk_as<One>(x.y), saturation, format) << 8;               \
  }
PK_TO_FP8(float, float, float2, float2, float)
PK_TO_FP8(double, double, double2, double2, double)
PK_TO_FP8(halfraw, __half_raw, halfraw2, __half2_raw, _Float16)
PK_TO_FP8(bfloat16raw, pk_bfloat16_raw, bfloat16raw2, pk_bfloat162_raw, pk_detail::Bfloat16)
#undef PK_TO_FP8

PK_HOST_DEVICE __half_raw __nv_cvt_fp8_to_halfraw(pk_u8 x, __nv_fp8_interpretation_t format) {
  return __float2half(format == __NV_E4M3 ? float(pk_detail::E4m3{x}) : float(pk_detail::E5m2{x}));
}
PK_HOST_DEVICE __half2_raw __nv_cvt_fp8x2_to_halfraw2(pk_u16 x, __nv_fp8_interpretation_t format) {
  return __half2(__nv_cvt_fp8_to_halfraw(x, format), __nv_cvt_fp8_to_halfraw(x >> 8, format));
}
PK_HOST_DEVICE __half_raw __nv_cvt_fp4_to_halfraw(pk_u8 x, __nv_fp4_interpretation_t) {
  return __half(pk_as<__nv_fp4_e2m1>(x));
}
PK_HOST_DEVICE __half2_raw __nv_cvt_fp4x2_to_halfraw2(pk_u8 x, __nv_fp4_interpretation_t) {
  return __half2(pk_as<__nv_fp4x2_e2m1>(x));
}
PK_HOST_DEVICE pk_bfloat16_raw __nv_cvt_e8m0_to_bf16raw(pk_u8 x) {
  return {pk_u16(x == 0 ? 0x40 : x == 0xff ? 0x7fff : x << 7)};
}

#endif  // PK_KERNELS
