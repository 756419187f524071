// Floating-point formats narrower than 32 bits.
#pragma once
#include <cmath>

#include "engine.h"

namespace portkit {

enum class Specials { ieee, nan_only, unsigned_zero };  // the last has 0x80 for its only NaN

struct FloatFormat {
    int exponent_bits, mantissa_bits, bias;
    Specials specials;

    u32 sign() const { return 1u << (exponent_bits + mantissa_bits); }
    u32 infinity() const { return sign() - (1u << mantissa_bits); }
    u32 nan() const { return specials == Specials::unsigned_zero ? sign() : sign() - 1; }
    u32 largest() const {
        return specials == Specials::ieee ? infinity() - 1 : sign() - 1 - (specials == Specials::nan_only);
    }

    float decode(u32 bits) const {
        u32 size = bits & (sign() - 1), exponent = size >> mantissa_bits, unit = 1u << mantissa_bits;
        if (specials == Specials::unsigned_zero && bits == sign()) return NAN;
        float value =
            std::ldexp(float(size % unit + (exponent ? unit : 0)), int(std::max(exponent, 1u)) - bias - mantissa_bits);
        if (size > largest()) value = specials == Specials::ieee && size == infinity() ? INFINITY : NAN;
        return bits & sign() ? -value : value;
    }

    // `round` takes a magnitude, in units of the last place, to a whole number. Nothing saturates.
    template <class Round> u32 encode(double value, Round round) const {
        if (std::isnan(value)) return nan();
        u32 negative = std::signbit(value) ? sign() : 0, size = ~0u;
        if (std::isfinite(value)) {
            int exponent = value ? std::max(std::ilogb(value), 1 - bias) : 1 - bias;
            size = ((exponent + bias - 1) << mantissa_bits) +
                   u32(round(std::ldexp(std::fabs(value), mantissa_bits - exponent)));
        }
        if (size > largest()) return negative | (specials == Specials::ieee ? infinity() : nan());
        return size || specials != Specials::unsigned_zero ? negative | size : 0;
    }

    u32 encode(double value) const {
        return encode(value, [](double units) { return std::nearbyint(units); });
    }
};

constexpr FloatFormat kHalf{5, 10, 15, Specials::ieee}, kBrain{8, 7, 127, Specials::ieee};

inline bool has_fnuz() { return strncmp(current->module->arch, "gfx94", 5) == 0; }
inline FloatFormat fp8() {
    return has_fnuz() ? FloatFormat{4, 3, 8, Specials::unsigned_zero} : FloatFormat{4, 3, 7, Specials::nan_only};
}
inline FloatFormat bf8() {
    return has_fnuz() ? FloatFormat{5, 2, 16, Specials::unsigned_zero} : FloatFormat{5, 2, 15, Specials::ieee};
}

inline float from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
inline u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
inline float from_brain(u16 bits) { return from_bits(u32(bits) << 16); }

inline float from_half(u16 bits) {
    u32 size = u32(bits & 0x7fff) << 13;
    u32 widened = (bits & 0x7c00) == 0x7c00 ? size | 0x7f800000 : bits_of(from_bits(size) * 0x1p112f);
    return from_bits(widened | u32(bits & 0x8000) << 16);
}

}  // namespace portkit
