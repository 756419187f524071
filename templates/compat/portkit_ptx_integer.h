// Written by portkit. PTX's moves, and its integer, bit and logic instructions.
#pragma once

#include "portkit_ptx.h"

namespace pk_detail {

template <class T>
using UnsignedOf = Unsigned<sizeof(T)>;

// Holds the exact product of two T of up to 32 bits.
template <class T>
using Doubled =
    std::conditional_t<std::is_signed_v<T>, std::make_signed_t<Unsigned<2 * sizeof(T)>>, Unsigned<2 * sizeof(T)>>;

template <class T>
PK_HOST_DEVICE T low_bits(pk_u32 count) {
  return count >= bits_in<T> ? T(~T(0)) : T((T(1) << count) - 1);
}

template <class T>
PK_HOST_DEVICE int leading_zeros(T x) {
  return x == 0 ? bits_in<T> : sizeof(T) == 8 ? __builtin_clzll(x) : __builtin_clz(x);
}

// One of the `Lanes` integers in a word, with the sign that T has.
template <class T, int Lanes>
PK_HOST_DEVICE int sub_word(pk_u32 word, int lane) {
  constexpr int width = 32 / Lanes;
  return T(word << (32 - width - lane * width)) >> (32 - width);
}

template <class D, class A, class B, int Lanes, pk_ptx_modifier... M, class Operation>
PK_DEVICE pk_u32 video(pk_u32 a, pk_u32 b, pk_u32 c, Operation operation) {
  constexpr int width = 32 / Lanes, least = std::is_signed_v<D> ? -(1 << (width - 1)) : 0;
  pk_u32 result = has<pk_ADD, M...> ? c : 0;
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) {
    int value = operation(sub_word<A, Lanes>(a, lane), sub_word<B, Lanes>(b, lane));
    if (has<pk_SAT, M...>) value = lesser(greater(value, least), least + (1 << width) - 1);
    result += has<pk_ADD, M...> ? value : (value & low_bits<pk_u32>(width)) << lane * width;
  }
  return result;
}

}  // namespace pk_detail

// Moves.

PK_PTX_OF(class T) T pk_ptx_mov(T a) { return a; }
PK_PTX_OF(class T) T pk_ptx_selp(T a, T b, bool first) { return first ? a : b; }

template <class T, int Count>
PK_DEVICE T pk_ptx_pack(pk_detail::Array<pk_detail::Unsigned<sizeof(T) / Count>, Count> parts) {
  return pk_as<T>(parts);
}

template <class T, int Count>
PK_DEVICE auto pk_ptx_unpack(T whole) {
  return pk_as<pk_detail::Array<pk_detail::Unsigned<sizeof(T) / Count>, Count>>(whole);
}

PK_PTX_OF(class To, class From) To pk_ptx_icvt(From a) {
  if constexpr (!pk_detail::has<pk_SAT, M...>) return To(a);
  if (a < 0) return To(pk_detail::greater<pk_s64>(a, std::numeric_limits<To>::lowest()));
  return To(pk_detail::lesser<pk_u64>(a, (std::numeric_limits<To>::max)()));
}
PK_PTX_OF(class To, class From) pk_u32 pk_ptx_cvt_pack16(From a, From b) {
  return pk_u32(pk_detail::saturate<To>(a)) << 16 | pk_u16(pk_detail::saturate<To>(b));
}
PK_PTX_OF(class To, class From, class Rest) pk_u32 pk_ptx_cvt_pack8(From a, From b, Rest c) {
  return c << 16 | pk_u8(pk_detail::saturate<To>(a)) << 8 | pk_u8(pk_detail::saturate<To>(b));
}

// Arithmetic. It wraps, so it is done without sign.

PK_PTX_OF(class T) T pk_ptx_iadd(T a, T b) {
  if constexpr (pk_detail::is_pair<T>) return {pk_ptx_iadd(a.low, b.low), pk_ptx_iadd(a.high, b.high)};
  else return pk_detail::has<pk_SAT, M...> ? pk_detail::saturate<T>(pk_s64(a) + b) : T(pk_u64(a) + pk_u64(b));
}
PK_PTX_OF(class T) T pk_ptx_isub(T a, T b) {
  return pk_detail::has<pk_SAT, M...> ? pk_detail::saturate<T>(pk_s64(a) - b) : T(pk_u64(a) - pk_u64(b));
}

#define PK_EXTREME(name, pick)                                                                                 \
  PK_PTX_OF(class T) T name(T a, T b) {                                                                        \
    if constexpr (pk_detail::is_pair<T>) {                                                                     \
      return {name<typename T::Element, M...>(a.low, b.low), name<typename T::Element, M...>(a.high, b.high)}; \
    } else {                                                                                                   \
      return pk_detail::has<pk_RELU, M...> ? pk_detail::greater(pick(a, b), T(0)) : pick(a, b);                \
    }                                                                                                          \
  }
PK_EXTREME(pk_ptx_imin, pk_detail::lesser)
PK_EXTREME(pk_ptx_imax, pk_detail::greater)
#undef PK_EXTREME

PK_PTX_OF(class T) T pk_ptx_ineg(T a) { return T(0 - pk_u64(a)); }
PK_PTX_OF(class T) T pk_ptx_iabs(T a) { return a < 0 ? pk_ptx_ineg(a) : a; }
PK_PTX_OF(class T) T pk_ptx_sad(T a, T b, T c) { return pk_ptx_iadd(c, a < b ? pk_ptx_isub(b, a) : pk_ptx_isub(a, b)); }
PK_PTX_OF(class T) T pk_ptx_idiv(T a, T b) {
  return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? pk_ptx_ineg(a) : T(a / b);
}
PK_PTX_OF(class T) T pk_ptx_rem(T a, T b) {
  return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(0) : T(a % b);
}

PK_PTX_OF(class T) pk_detail::Doubled<T> pk_ptx_mul_wide(T a, T b) { return pk_detail::Doubled<T>(a) * b; }
PK_PTX_OF(class T) pk_detail::Doubled<T> pk_ptx_mad_wide(T a, T b, pk_detail::Doubled<T> c) {
  return pk_ptx_iadd(pk_ptx_mul_wide(a, b), c);
}
PK_PTX_OF(class T) T pk_ptx_imul(T a, T b) {
  constexpr bool high = pk_detail::has<pk_HI, M...>;
  if constexpr (sizeof(T) == 8) return high ? pk_detail::high_product(a, b) : T(pk_u64(a) * pk_u64(b));
  else return T(pk_ptx_mul_wide(a, b) >> high * pk_detail::bits_in<T>);
}
PK_PTX_OF(class T) T pk_ptx_imad(T a, T b, T c) { return pk_ptx_iadd<T, M...>(pk_ptx_imul<T, M...>(a, b), c); }
PK_PTX_OF(class T) T pk_ptx_mul24(T a, T b) {
  return T(pk_ptx_mul_wide<T>(T(pk_u32(a) << 8) >> 8, T(pk_u32(b) << 8) >> 8) >> pk_detail::has<pk_HI, M...> * 16);
}
PK_PTX_OF(class T) T pk_ptx_mad24(T a, T b, T c) { return pk_ptx_iadd(pk_ptx_mul24<T, M...>(a, b), c); }

PK_PTX_OF(class A, class B) pk_u32 pk_ptx_dp4a(pk_u32 a, pk_u32 b, pk_u32 c) {
#if defined(__HIP_DEVICE_COMPILE__) && __has_builtin(__builtin_amdgcn_sdot4) && defined(__GFX9__) && \
    !defined(__gfx900__)
  if constexpr (std::is_signed_v<A> && std::is_signed_v<B>) return __builtin_amdgcn_sdot4(a, b, c, false);
#endif
#pragma unroll
  for (int i = 0; i < 4; ++i) c += pk_detail::sub_word<A, 4>(a, i) * pk_detail::sub_word<B, 4>(b, i);
  return c;
}
PK_PTX_OF(class A, class B) pk_u32 pk_ptx_dp2a(pk_u32 a, pk_u32 b, pk_u32 c) {
  constexpr int first = pk_detail::has<pk_HI, M...> ? 2 : 0;
#pragma unroll
  for (int i = 0; i < 2; ++i) c += pk_detail::sub_word<A, 2>(a, i) * pk_detail::sub_word<B, 4>(b, first + i);
  return c;
}

#define PK_VIDEO_LANES(name, lanes, expression)                                                               \
  PK_PTX_OF(class D, class A, class B) pk_u32 name##lanes(pk_u32 first, pk_u32 second, pk_u32 c) {            \
    return pk_detail::video<D, A, B, lanes, M...>(first, second, c, [](int a, int b) { return expression; }); \
  }
#define PK_VIDEO_WORD(name, expression)                                 \
  PK_PTX_OF(class D, class A, class B) D name(A first, B second, D c) { \
    const pk_s64 a = first, b = second;                                 \
    return pk_ptx_iadd(D(expression), c);                               \
  }
#define PK_VIDEO(name, expression)    \
  PK_VIDEO_LANES(name, 2, expression) \
  PK_VIDEO_LANES(name, 4, expression) \
  PK_VIDEO_WORD(name, expression)
PK_VIDEO_WORD(pk_ptx_vshl, pk_u64(a) << (pk_detail::has<pk_WRAP, M...> ? b & 31 : b < 32 ? b : 32))
PK_VIDEO_WORD(pk_ptx_vshr, a >> (pk_detail::has<pk_WRAP, M...> ? b & 31 : b < 32 ? b : 32))
PK_VIDEO(pk_ptx_vadd, a + b)
PK_VIDEO(pk_ptx_vsub, a - b)
PK_VIDEO(pk_ptx_vavrg, (a + b + (a + b >= 0)) >> 1)
PK_VIDEO(pk_ptx_vabsdiff, a < b ? b - a : a - b)
PK_VIDEO(pk_ptx_vmin, a < b ? a : b)
PK_VIDEO(pk_ptx_vmax, a < b ? b : a)
#define PK_VIDEO_SET(lanes)                                                                     \
  PK_PTX_OF(class A, class B) pk_u32 pk_ptx_vset##lanes(pk_u32 first, pk_u32 second, pk_u32 c) { \
    return pk_detail::video<pk_u32, A, B, lanes, M...>(first, second, c, [](int a, int b) {     \
      using pk_detail::has;                                                                     \
      return int(a < b    ? has<pk_LT, M...> || has<pk_LE, M...> || has<pk_NE, M...>            \
                 : a == b ? has<pk_EQ, M...> || has<pk_LE, M...> || has<pk_GE, M...>            \
                          : has<pk_GT, M...> || has<pk_GE, M...> || has<pk_NE, M...>);          \
    });                                                                                         \
  }
PK_VIDEO_SET(2)
PK_VIDEO_SET(4)
#undef PK_VIDEO_SET
#undef PK_VIDEO
#undef PK_VIDEO_WORD
#undef PK_VIDEO_LANES

// Arithmetic with the carry flag.

#ifdef PK_KERNELS
// The flag between two asm statements. It takes shared memory only in kernels that use it.
PK_DEVICE bool& pk_ptx_saved_carry() {
  PK_DECLARE_SHARED(flags, bool[1024]);
  return flags[pk_detail::thread_in_block()];
}
#endif

PK_PTX_OF(class T) T pk_ptx_addc(bool* carry, T a, T b) {
  pk_detail::UnsignedOf<T> total = a;
  const bool first = __builtin_add_overflow(total, decltype(total)(b), &total);
  const bool second = __builtin_add_overflow(total, decltype(total)(*carry), &total);
  if (pk_detail::has<pk_CC, M...>) *carry = first || second;
  return total;
}
// The hardware subtracts by adding the complement, so the flag is set when there is no borrow.
PK_PTX_OF(class T) T pk_ptx_subc(bool* carry, T a, T b) { return pk_ptx_addc<T, M...>(carry, a, ~b); }
PK_PTX_OF(class T) T pk_ptx_madc(bool* carry, T a, T b, T c) {
  return pk_ptx_addc<T, M...>(carry, pk_ptx_imul<T, M...>(a, b), c);
}
PK_PTX_OF(class T) T pk_ptx_add_cc(bool* carry, T a, T b) { return *carry = false, pk_ptx_addc<T, M...>(carry, a, b); }
PK_PTX_OF(class T) T pk_ptx_sub_cc(bool* carry, T a, T b) { return *carry = true, pk_ptx_subc<T, M...>(carry, a, b); }
PK_PTX_OF(class T) T pk_ptx_mad_cc(bool* carry, T a, T b, T c) {
  return *carry = false, pk_ptx_madc<T, M...>(carry, a, b, c);
}

// Logic and shifts.

PK_PTX_OF(class T) T pk_ptx_and(T a, T b) { return a & b; }
PK_PTX_OF(class T) T pk_ptx_or(T a, T b) { return a | b; }
PK_PTX_OF(class T) T pk_ptx_xor(T a, T b) { return a ^ b; }
PK_PTX_OF(class T) T pk_ptx_not(T a) { return a ^ T(-1); }
PK_PTX_OF(class T) T pk_ptx_cnot(T a) { return a == 0; }

PK_PTX_OF(class T) T pk_ptx_lop3(T a, T b, T c, pk_u32 table) {
  T result = 0;
#pragma unroll
  for (int row = 0; row < 8; ++row) {
    if (table >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

PK_PTX_OF(class T) T pk_ptx_shl(T a, pk_u32 count) { return count >= pk_detail::bits_in<T> ? 0 : T(a << count); }
PK_PTX_OF(class T) T pk_ptx_shr(T a, pk_u32 count) {
  return count >= pk_detail::bits_in<T> ? T(-(a < 0)) : T(a >> count);
}
PK_PTX_OF(class T) T pk_ptx_shf(T low, T high, pk_u32 count) {
  count = pk_detail::has<pk_CLAMP, M...> ? pk_detail::lesser(count, 32u) : count & 31;
  return (pk_u64(high) << 32 | low) >> (pk_detail::has<pk_L, M...> ? 32 - count : count);
}

// Bit fields.

PK_PTX_OF(class T) pk_u32 pk_ptx_popc(T a) { return __builtin_popcountll(a); }
PK_PTX_OF(class T) pk_u32 pk_ptx_clz(T a) { return pk_detail::leading_zeros(a); }
PK_PTX_OF(class T) T pk_ptx_brev(T a) { return sizeof(T) == 8 ? __builtin_bitreverse64(a) : __builtin_bitreverse32(a); }

PK_PTX_OF(class T) pk_u32 pk_ptx_bfind(T a) {
  const pk_detail::UnsignedOf<T> bits = a < 0 ? ~a : a;
  const int zeros = pk_detail::leading_zeros(bits);
  return bits == 0 ? ~0u : pk_detail::has<pk_SHIFTAMT, M...> ? zeros : pk_detail::bits_in<T> - 1 - zeros;
}

PK_PTX_OF(class T) pk_u32 pk_ptx_fns(T mask, pk_u32 base, int offset) {
  if (offset == 0) return pk_ptx_shr(mask, base) & 1 ? base : ~0u;
  const int step = offset > 0 ? 1 : -1;
  for (pk_u32 position = base; position < 32; position += step) {
    if ((mask >> position & 1) && (offset -= step) == 0) return position;
  }
  return ~0u;
}

PK_PTX_OF(class T) T pk_ptx_bfe(T a, pk_u32 position, pk_u32 length) {
  position &= 0xff, length &= 0xff;
  const T mask = pk_detail::low_bits<pk_detail::UnsignedOf<T>>(length), field = pk_ptx_shr(a, position) & mask;
  return std::is_signed_v<T> && length && (pk_ptx_shr(a, position + length - 1) & 1) ? field | ~mask : field;
}

PK_PTX_OF(class T) T pk_ptx_bfi(T field, T into, pk_u32 position, pk_u32 length) {
  const T mask = pk_ptx_shl(pk_detail::low_bits<T>(length & 0xff), position & 0xff);
  return (into & ~mask) | (pk_ptx_shl(field, position & 0xff) & mask);
}

PK_PTX_OF(class T) T pk_ptx_bmsk(pk_u32 position, pk_u32 length) {
  if (pk_detail::has<pk_WRAP, M...>) position &= 31, length &= 31;
  return pk_ptx_shl(pk_detail::low_bits<T>(length), position);
}

PK_PTX_OF(class T) T pk_ptx_szext(T a, pk_u32 length) {
  return pk_ptx_bfe(a, 0, pk_detail::has<pk_WRAP, M...> ? length & 31 : pk_detail::lesser(length, 32u));
}

PK_PTX_OF(class T) T pk_ptx_prmt(T a, T b, pk_u32 selector) {
  using pk_detail::has;
  // A named mode is four fixed selectors, of which the two low bits pick one.
  constexpr pk_u64 modes = has<pk_F4E, M...>    ? 0x6543'5432'4321'3210
                           : has<pk_B4E, M...>  ? 0x0123'7012'6701'5670
                           : has<pk_RC8, M...>  ? 0x3333'2222'1111'0000
                           : has<pk_ECL, M...>  ? 0x3333'3222'3211'3210
                           : has<pk_ECR, M...>  ? 0x3210'2210'1110'0000
                           : has<pk_RC16, M...> ? 0x3232'1010'3232'1010
                                                : 0;
  if (modes) selector = modes >> 16 * (selector & 3);
  T result = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const pk_u32 byte = (selector & 4 ? b : a) >> 8 * (selector & 3) & 0xff;
    result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}
