// Written by portkit. CUDA's intrinsics on bytes and halves packed in a word, its dot products, and the DPX family.
#pragma once

#include "portkit_ptx_integer.h"

#include <climits>

#ifdef PK_KERNELS

namespace pk_detail {

// Applies an operation to each T in two words, and keeps the low bits of each result.
template <class T, class Operation>
PK_HOST_DEVICE unsigned each_packed(unsigned a, unsigned b, Operation operation) {
  unsigned packed = 0;
#pragma unroll
  for (int at = 0; at < 32; at += bits_in<T>)
    packed |= pk_u32(Unsigned<sizeof(T)>(operation(T(a >> at), T(b >> at)))) << at;
  return packed;
}

}  // namespace pk_detail

#define PK_BINARY_OF(name, Lane, expression)                                                         \
  PK_DEVICE unsigned name(unsigned first, unsigned second) {                                         \
    using T = Lane;                                                                                  \
    return pk_detail::each_packed<T>(first, second, [](int a, int b) -> int { return expression; }); \
  }
#define PK_UNARY_OF(name, Lane, expression)                                                  \
  PK_DEVICE unsigned name(unsigned word) {                                                   \
    using T = Lane;                                                                          \
    return pk_detail::each_packed<T>(word, 0, [](int a, int) -> int { return expression; }); \
  }
#define PK_BINARY(name, sign, expression)          \
  PK_BINARY_OF(name##2, pk_##sign##16, expression) \
  PK_BINARY_OF(name##4, pk_##sign##8, expression)
#define PK_UNARY(name, expression)         \
  PK_UNARY_OF(name##2, pk_s16, expression) \
  PK_UNARY_OF(name##4, pk_s8, expression)
#define PK_BOTH_SIGNS(name, expression) \
  PK_BINARY(name##s, s, expression)     \
  PK_BINARY(name##u, u, expression)
#define PK_ORDER(name, relation)                \
  PK_BOTH_SIGNS(pk_vcmp##name, -(a relation b)) \
  PK_BOTH_SIGNS(pk_vset##name, a relation b)

PK_UNARY(pk_vabs, a < 0 ? -a : a)
PK_UNARY(pk_vabsss, pk_detail::saturate<T>(a < 0 ? -a : a))
PK_UNARY(pk_vneg, -a)
PK_UNARY(pk_vnegss, pk_detail::saturate<T>(-a))
PK_BINARY(pk_vadd, u, a + b)
PK_BINARY(pk_vsub, u, a - b)
PK_BINARY(pk_vaddss, s, pk_detail::saturate<T>(a + b))
PK_BINARY(pk_vaddus, u, pk_detail::saturate<T>(a + b))
PK_BINARY(pk_vsubss, s, pk_detail::saturate<T>(a - b))
PK_BINARY(pk_vsubus, u, pk_detail::saturate<T>(a - b))
PK_BINARY(pk_vhaddu, u, (a + b) >> 1)
PK_BOTH_SIGNS(pk_vavg, (a + b + (a + b >= 0)) >> 1)
PK_BOTH_SIGNS(pk_vabsdiff, a < b ? b - a : a - b)
PK_BOTH_SIGNS(pk_vmin, a < b ? a : b)
PK_BOTH_SIGNS(pk_vmax, a < b ? b : a)
PK_BINARY(pk_vcmpeq, u, -(a == b))
PK_BINARY(pk_vcmpne, u, -(a != b))
PK_BINARY(pk_vseteq, u, a == b)
PK_BINARY(pk_vsetne, u, a != b)
PK_ORDER(lt, <)
PK_ORDER(le, <=)
PK_ORDER(gt, >)
PK_ORDER(ge, >=)
#undef PK_ORDER
#undef PK_BOTH_SIGNS
#undef PK_UNARY
#undef PK_BINARY
#undef PK_UNARY_OF
#undef PK_BINARY_OF

PK_DEVICE unsigned pk_vsads2(unsigned a, unsigned b) {
  return pk_ptx_vabsdiff2<pk_u32, pk_s32, pk_s32, pk_ADD>(a, b, 0);
}
PK_DEVICE unsigned pk_vsads4(unsigned a, unsigned b) {
  return pk_ptx_vabsdiff4<pk_u32, pk_s32, pk_s32, pk_ADD>(a, b, 0);
}
PK_DEVICE unsigned pk_vsadu2(unsigned a, unsigned b) {
  return pk_ptx_vabsdiff2<pk_u32, pk_u32, pk_u32, pk_ADD>(a, b, 0);
}
PK_DEVICE unsigned pk_vsadu4(unsigned a, unsigned b) {
  return pk_ptx_vabsdiff4<pk_u32, pk_u32, pk_u32, pk_ADD>(a, b, 0);
}

#define PK_DOT(name, instruction, SignedA, UnsignedA, ...)                                        \
  PK_DEVICE int name(int a, int b, int c) { return instruction<int, int, __VA_ARGS__>(a, b, c); } \
  PK_DEVICE unsigned name(unsigned a, unsigned b, unsigned c) {                                   \
    return instruction<unsigned, unsigned, __VA_ARGS__>(a, b, c);                                 \
  }                                                                                               \
  PK_DEVICE int name(SignedA a, char4 b, int c) { return name(pk_as<int>(a), pk_as<int>(b), c); } \
  PK_DEVICE unsigned name(UnsignedA a, uchar4 b, unsigned c) { return name(pk_as<unsigned>(a), pk_as<unsigned>(b), c); }
PK_DOT(pk_dp4a, pk_ptx_dp4a, char4, uchar4, pk_LO)
PK_DOT(pk_dp2a_lo, pk_ptx_dp2a, short2, ushort2, pk_LO)
PK_DOT(pk_dp2a_hi, pk_ptx_dp2a, short2, ushort2, pk_HI)
#undef PK_DOT

// The DPX family runs on the host too. `floor` is the least result.
#define PK_DPX(pick, choose, suffix, Word, T, floor)                                                       \
  PK_HOST_DEVICE Word pk_vi##pick##3_##suffix(Word a, Word b, Word c) {                                    \
    const auto of_two = [](T x, T y) { return pk_detail::choose(x, y); };                                  \
    const auto floored = [=](T x, T y) { return pk_detail::greater<T>(of_two(x, y), floor); };             \
    return pk_detail::each_packed<T>(pk_detail::each_packed<T>(a, b, of_two), c, floored);                 \
  }                                                                                                        \
  PK_HOST_DEVICE Word pk_viadd##pick##_##suffix(Word a, Word b, Word c) {                                  \
    const auto add = [](T x, T y) { return pk_u32(x) + pk_u32(y); };                                       \
    return pk_vi##pick##3_##suffix(pk_detail::each_packed<T>(a, b, add), c, c);                            \
  }
#define PK_DPX_CHOICE(pick, relation, sign, Word)                                                                  \
  PK_HOST_DEVICE Word pk_vib##pick##_##sign##32(Word a, Word b, bool* first) {                                     \
    return (*first = a relation b) ? a : b;                                                                        \
  }                                                                                                                \
  PK_HOST_DEVICE unsigned pk_vib##pick##_##sign##16x2(unsigned a, unsigned b, bool* first_high, bool* first_low) { \
    *first_high = pk_##sign##16(a >> 16) relation pk_##sign##16(b >> 16);                                          \
    *first_low = pk_##sign##16(a) relation pk_##sign##16(b);                                                       \
    return pk_vi##pick##3_##sign##16x2(a, b, b);                                                                   \
  }
#define PK_DPX_FAMILY(pick, choose, relation)                                                          \
  PK_DPX(pick, choose, s32, int, int, INT_MIN)                                                         \
  PK_DPX(pick, choose, u32, unsigned, unsigned, 0)                                                     \
  PK_DPX(pick, choose, s16x2, unsigned, pk_s16, SHRT_MIN)                                              \
  PK_DPX(pick, choose, u16x2, unsigned, pk_u16, 0)                                                     \
  PK_DPX(pick, choose, s32_relu, int, int, 0)                                                          \
  PK_DPX(pick, choose, s16x2_relu, unsigned, pk_s16, 0)                                                \
  PK_DPX_CHOICE(pick, relation, s, int)                                                                \
  PK_DPX_CHOICE(pick, relation, u, unsigned)                                                           \
  PK_HOST_DEVICE int pk_vi##pick##_s32_relu(int a, int b) { return pk_vi##pick##3_s32_relu(a, b, b); } \
  PK_HOST_DEVICE unsigned pk_vi##pick##_s16x2_relu(unsigned a, unsigned b) {                           \
    return pk_vi##pick##3_s16x2_relu(a, b, b);                                                         \
  }
PK_DPX_FAMILY(min, lesser, <=)
PK_DPX_FAMILY(max, greater, >=)
#undef PK_DPX_FAMILY
#undef PK_DPX_CHOICE
#undef PK_DPX

#endif  // PK_KERNELS
