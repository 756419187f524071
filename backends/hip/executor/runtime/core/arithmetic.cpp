// Intrinsics that compute within one lane. Where the chip approximates, these round correctly.
#include <limits>

#include "numbers.h"

namespace portkit {
namespace {

// The transcendental unit neither takes nor gives f32 denormals.
float flushed(float value) {
    return std::fabs(value) < std::numeric_limits<float>::min() ? std::copysign(0.0f, value) : value;
}

template <class T> T median(T a, T b, T c) {
    if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return std::fmin(std::fmin(a, b), c);
    return std::fmax(std::fmin(a, b), std::fmin(std::fmax(a, b), c));
}

template <class T> T mantissa_of(T value) {
    int exponent;
    return std::frexp(value, &exponent);
}

template <class T> T fraction_of(T value) { return std::min(value - std::floor(value), std::nextafter(T(1), T(0))); }
i32 exponent_of(double value) { return std::isfinite(value) && value ? std::ilogb(value) + 1 : 0; }

i64 field(u32 word, u32 offset, u32 width, bool is_signed) {
    if (!width) return 0;
    i64 wide = (is_signed ? i64(i32(word)) : i64(word)) >> offset;
    return is_signed ? i64(u64(wide) << (64 - width)) >> (64 - width) : wide & ((1ll << width) - 1);
}

// `a` and `b` number the arguments that hold the packed vectors; the accumulator and the clamp flag follow `b`.
void integer_dot(Operands& op, u32 width, int a, bool a_signed, int b, bool b_signed, bool signed_sum) {
    i64 sum = field(op.get<u32>(b + 1), 0, 32, signed_sum);
    for (u32 offset = 0; offset < 32; offset += width)
        sum += field(op.get<u32>(a), offset, width, a_signed) * field(op.get<u32>(b), offset, width, b_signed);
    if (op.flag(b + 2))
        sum = signed_sum ? std::clamp<i64>(sum, INT32_MIN, INT32_MAX) : std::clamp<i64>(sum, 0, UINT32_MAX);
    op.set<u32>(sum);
}

void float_dot(Operands& op, float (*widen)(u16)) {
    double sum = op.get<float>(2);
    for (int i = 0; i < 2; i++) sum += double(widen(op.get<u16>(0, i))) * widen(op.get<u16>(1, i));
    op.set<float>(op.flag(3) ? std::fmin(std::fmax(sum, 0.0), 1.0) : sum);
}

u32 absolute_differences(u32 a, u32 b, u32 width) {
    u32 sum = 0;
    for (u32 offset = 0; offset < 32; offset += width)
        sum += std::abs(field(a, offset, width, false) - field(b, offset, width, false));
    return sum;
}

// The bits of 2/pi after the point.
constexpr u64 kTwoOverPi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

}  // namespace

SCALAR_OP(float, rcp_f32)(float x) { return flushed(1 / flushed(x)); }
SCALAR_OP(float, rsq_f32)(float x) { return 1 / std::sqrt(double(flushed(x))); }
SCALAR_OP(float, sqrt_f32)(float x) { return std::sqrt(flushed(x)); }
SCALAR_OP(float, exp2_f32)(float x) { return flushed(std::exp2(x)); }
SCALAR_OP(float, log_f32)(float x) { return std::log2(flushed(x)); }
SCALAR_OP(float, sin_f32)(float turns) { return std::sin(2 * M_PI * std::remainder(turns, 1.0)); }
SCALAR_OP(float, cos_f32)(float turns) { return std::cos(2 * M_PI * std::remainder(turns, 1.0)); }
SCALAR_OP(double, rcp_f64)(double x) { return 1 / x; }
SCALAR_OP(double, rsq_f64)(double x) { return 1 / std::sqrt(x); }
SCALAR_OP(double, sqrt_f64)(double x) { return std::sqrt(x); }
LANE_OP(rcp_f16) { op.set<u16>(kHalf.encode(1.0 / from_half(op.get<u16>(0)))); }
LANE_OP(rsq_f16) { op.set<u16>(kHalf.encode(1.0 / std::sqrt(double(from_half(op.get<u16>(0)))))); }
LANE_OP(sqrt_f16) { op.set<u16>(kHalf.encode(std::sqrt(double(from_half(op.get<u16>(0)))))); }

SCALAR_OP(float, fmed3_f32)(float a, float b, float c) { return median(a, b, c); }
LANE_OP(fmed3_f16) {
    op.set<u16>(kHalf.encode(median(from_half(op.get<u16>(0)), from_half(op.get<u16>(1)), from_half(op.get<u16>(2)))));
}
SCALAR_OP(float, fract_f32)(float x) { return fraction_of(x); }
SCALAR_OP(double, fract_f64)(double x) { return fraction_of(x); }
SCALAR_OP(float, frexp_mant_f32)(float x) { return mantissa_of(x); }
SCALAR_OP(double, frexp_mant_f64)(double x) { return mantissa_of(x); }
SCALAR_OP(i32, frexp_exp_i32_f32)(float x) { return exponent_of(x); }
SCALAR_OP(i32, frexp_exp_i32_f64)(double x) { return exponent_of(x); }

// 53 bits of 2/pi, chosen by the exponent of x, for the range reduction of sin and cos.
SCALAR_OP(double, trig_preop_f64)(double x, u32 segment) {
    int exponent = __builtin_bit_cast(u64, x) >> 52 & 0x7ff;
    int shift = (segment & 31) * 53 + std::max(exponent - 1077, 0);
    u64 bits = 0;
    for (int at = shift; at < shift + 53; at++)
        bits = bits << 1 | (at < 1201 ? kTwoOverPi[at / 64] >> (63 - at % 64) & 1 : 0);
    return std::ldexp(double(bits), -53 - shift + (exponent >= 1968 ? 128 : 0));
}

SCALAR_OP(u32, ubfe_i32)(u32 word, u32 offset, u32 width) { return field(word, offset & 31, width & 31, false); }
SCALAR_OP(u32, sbfe_i32)(u32 word, u32 offset, u32 width) { return field(word, offset & 31, width & 31, true); }
SCALAR_OP(u32, alignbyte)(u32 high, u32 low, u32 bytes) { return (u64(high) << 32 | low) >> 8 * (bytes & 3); }
SCALAR_OP(u32, sad_u8)(u32 a, u32 b, u32 sum) { return sum + absolute_differences(a, b, 8); }
SCALAR_OP(u32, sad_hi_u8)(u32 a, u32 b, u32 sum) { return sum + (absolute_differences(a, b, 8) << 16); }
SCALAR_OP(u32, sad_u16)(u32 a, u32 b, u32 sum) { return sum + absolute_differences(a, b, 16); }

SCALAR_OP(u32, perm)(u32 high, u32 low, u32 selectors) {
    u64 bytes = u64(high) << 32 | low;
    u32 result = 0;
    for (u32 shift = 0; shift < 32; shift += 8) {
        u32 selector = selectors >> shift & 0xff;
        bool fill = selector >= 12 ? selector > 12 : bytes >> (16 * (selector & 3) + 15) & 1;
        result |= (selector < 8 ? bytes >> 8 * selector & 0xff : fill ? 0xff : 0) << shift;
    }
    return result;
}

LANE_OP(sdot2) { integer_dot(op, 16, 0, true, 1, true, true); }
LANE_OP(sdot4) { integer_dot(op, 8, 0, true, 1, true, true); }
LANE_OP(sdot8) { integer_dot(op, 4, 0, true, 1, true, true); }
LANE_OP(udot2) { integer_dot(op, 16, 0, false, 1, false, false); }
LANE_OP(udot4) { integer_dot(op, 8, 0, false, 1, false, false); }
LANE_OP(udot8) { integer_dot(op, 4, 0, false, 1, false, false); }
LANE_OP(sudot4) { integer_dot(op, 8, 1, op.flag(0), 3, op.flag(2), true); }
LANE_OP(sudot8) { integer_dot(op, 4, 1, op.flag(0), 3, op.flag(2), true); }
LANE_OP(fdot2) { float_dot(op, from_half); }
LANE_OP(fdot2_f32_bf16) { float_dot(op, from_brain); }

}  // namespace portkit
