// Conversions between number formats.
#include <limits>

#include "numbers.h"

namespace portkit {
namespace {

template <class Integer> Integer saturate(double value) {
    using Limits = std::numeric_limits<Integer>;
    return std::isnan(value) ? 0 : Integer(std::clamp<double>(value, Limits::min(), Limits::max()));
}

// The chip has no 64-bit conversion. LLVM converts the two halves, each of which saturates on its own.
template <class High> u64 by_halves(double value) {
    double whole = std::trunc(value), high = std::floor(whole * 0x1p-32);
    return u64(saturate<High>(high)) << 32 | saturate<u32>(std::fma(high, -0x1p32, whole));
}

u32 insert_bits(u32 word, u32 value, u32 shift, u32 mask) { return (word & ~(mask << shift)) | value << shift; }

u32 pack_pair(FloatFormat format, float a, float b, u32 old, bool upper) {
    return insert_bits(old, format.encode(a) | format.encode(b) << 8, upper ? 16 : 0, 0xffff);
}

u32 round_stochastically(FloatFormat format, float value, u32 random, u32 old, u32 byte) {
    int dropped = 23 - format.mantissa_bits;
    double noise = std::ldexp(double(random & ((1u << dropped) - 1)), -dropped);
    return insert_bits(old, format.encode(value, [&](double units) { return std::floor(units + noise); }), 8 * byte,
                       0xff);
}

void unpack_pair(FloatFormat format, Operands& op) {
    for (int i = 0; i < 2; i++) op.set(format.decode(op.get<u8>(0, 2 * op.flag(1) + i)), i);
}

}  // namespace

SCALAR_OP(u64, fptosi_float)(float value) { return value < 0 ? -by_halves<u32>(-value) : by_halves<u32>(value); }
SCALAR_OP(u64, fptosi_double)(double value) { return by_halves<i32>(value); }
SCALAR_OP(u64, fptoui_float)(float value) { return by_halves<u32>(value); }
SCALAR_OP(u64, fptoui_double)(double value) { return by_halves<u32>(value); }

SCALAR_OP(float, cvt_f32_fp8)(u32 word, u32 byte) { return fp8().decode(word >> 8 * byte & 0xff); }
SCALAR_OP(float, cvt_f32_bf8)(u32 word, u32 byte) { return bf8().decode(word >> 8 * byte & 0xff); }
LANE_OP(cvt_pk_f32_fp8) { unpack_pair(fp8(), op); }
LANE_OP(cvt_pk_f32_bf8) { unpack_pair(bf8(), op); }
LANE_OP(cvt_pk_fp8_f32) { op.set(pack_pair(fp8(), op.get<float>(0), op.get<float>(1), op.get<u32>(2), op.flag(3))); }
LANE_OP(cvt_pk_bf8_f32) { op.set(pack_pair(bf8(), op.get<float>(0), op.get<float>(1), op.get<u32>(2), op.flag(3))); }
SCALAR_OP(u32, cvt_sr_fp8_f32)(float value, u32 random, u32 old, u32 byte) {
    return round_stochastically(fp8(), value, random, old, byte);
}
SCALAR_OP(u32, cvt_sr_bf8_f32)(float value, u32 random, u32 old, u32 byte) {
    return round_stochastically(bf8(), value, random, old, byte);
}

LANE_OP(cvt_pkrtz) {
    for (int i = 0; i < 2; i++) {
        double value = op.get<float>(i);
        if (std::isfinite(value)) value = std::clamp(value, -65504.0, 65504.0);
        op.set<u16>(kHalf.encode(value, [](double units) { return std::floor(units); }), i);
    }
}

// LLVM calls these on x86-64, and an older libgcc lacks some. A 16-bit float travels in the low bits of a float.
PORTKIT_EXPORT float __extendhfsf2(float half) { return from_half(bits_of(half)); }
PORTKIT_EXPORT double __extendhfdf2(float half) { return from_half(bits_of(half)); }
PORTKIT_EXPORT float __truncsfhf2(float value) { return from_bits(kHalf.encode(value)); }
PORTKIT_EXPORT float __truncdfhf2(double value) { return from_bits(kHalf.encode(value)); }
PORTKIT_EXPORT float __truncdfbf2(double value) { return from_bits(kBrain.encode(value)); }

PORTKIT_EXPORT float __truncsfbf2(float value) {
    u32 bits = bits_of(value);
    return from_bits(std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

}  // namespace portkit
