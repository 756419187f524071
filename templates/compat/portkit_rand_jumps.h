// Written by portkit. The recurrences of XORWOW and MRG32k3a, and jumps along them. It needs no more than C++11.
//
// Each is linear. So n steps are the sum of its first few, weighted by x^n modulo its characteristic polynomial.
#pragma once

#include "portkit_vectors.h"

#ifdef SYCL_LANGUAGE_VERSION
// Intel's CPU driver cannot form sub-groups for a kernel that calls these.
#define PK_RAND inline __attribute__((always_inline))
#else
#define PK_RAND PK_ANYWHERE inline
#endif

namespace pk_detail {
namespace xorwow {

// A state, or a polynomial over GF(2) with its lowest coefficient first.
struct Bits {
  unsigned at[5];
};

PK_RAND void step(unsigned (&v)[5]) {
  const unsigned t = v[0] ^ v[0] >> 2;
  for (int i = 0; i < 4; ++i) v[i] = v[i + 1];
  v[4] ^= v[4] << 4 ^ t ^ t << 1;
}

PK_RAND void times_x(unsigned (&p)[5]) {
  const Bits modulus = {{0x00060001, 0x08610030, 0x00062121, 0x0f3c0035, 0x00000f0e}};  // And x^160.
  const unsigned carried = 0 - (p[4] >> 31);
  for (int i = 4; i >= 0; --i) p[i] = (p[i] << 1 | (i ? p[i - 1] >> 31 : 0)) ^ (modulus.at[i] & carried);
}

// Replaces v by p(next) v.
template <void (&next)(unsigned (&)[5])>
PK_RAND void apply(const Bits p, unsigned (&v)[5]) {
  Bits sum = {};
  for (unsigned word : p.at) {
    for (int bit = 0; bit < 32; ++bit, next(v)) {
      for (int i = 0; i < 5; ++i) sum.at[i] ^= v[i] & (0 - (word >> bit & 1));
    }
  }
  for (int i = 0; i < 5; ++i) v[i] = sum.at[i];
}

PK_RAND void skip(unsigned long long count, unsigned (&v)[5]) {
  if (count < 2048) {
    for (; count; --count) step(v);
    return;
  }
  Bits power = {{1}};
  for (int bit = 63 - __builtin_clzll(count); bit >= 0; --bit) {
    apply<times_x>(power, power.at);
    if (count >> bit & 1) times_x(power.at);
  }
  apply<step>(power, v);
}

PK_RAND void skip_sequences(unsigned long long count, unsigned (&v)[5]) {
  // x^(2^67 4^k)
  static constexpr unsigned powers[32][5] = {
      {0x26294934, 0x77bbc248, 0x1a87dad0, 0x930052d4, 0x947e6dd2},
      {0xa7474d19, 0x37c549e0, 0x140877d2, 0x24c43924, 0xcd52ebec},
      {0xfcc8f692, 0x35aa698a, 0x04ebbf85, 0x448304b0, 0x082f3fd5},
      {0xe502f5b3, 0x77859d31, 0x97e1cbb3, 0xea09047a, 0x61d5f37e},
      {0xb3a15db4, 0xc6df3330, 0x1a8be751, 0xf1e4b221, 0x6bb61c05},
      {0x19e2bee8, 0xf8974218, 0x4e65536a, 0xa2570336, 0xe9b88082},
      {0x0e2cae2e, 0xd1011279, 0x58923768, 0x2bf650ba, 0xc985bcda},
      {0x146281e7, 0xa45b4452, 0xafa8c695, 0x74a0ac94, 0x4b250e0a},
      {0x89658c8b, 0xf3914315, 0xa73fe84b, 0x3c5fadb6, 0xadba8dd6},
      {0x82161afc, 0x9bb13c55, 0xfd20d7fb, 0x306d90b9, 0x92bf386f},
      {0x3e9058c1, 0x71da9705, 0xe2cb1f2b, 0x73456536, 0xbd6501b6},
      {0xb1321eb5, 0xb06d01a2, 0x51532012, 0x8fb59962, 0x141d3b0b},
      {0xa0ffe9a4, 0xf57be00e, 0xe706880c, 0x191211ef, 0xee5664fb},
      {0xe129d45d, 0xac3e698b, 0xd61f79fd, 0x7a72a28b, 0x7f4942be},
      {0x874e26a7, 0x33bc5a47, 0xad95cba5, 0x67651c39, 0xf1f07dca},
      {0x4b324c2e, 0x2bdcc5a0, 0x53eb4240, 0xcac4fbc1, 0x13e529e7},
      {0x5fe4b704, 0xd77445c3, 0xb80eeb3c, 0x6720fc6d, 0x7da33f71},
      {0x27786b0d, 0x55a8b8bb, 0xad73d087, 0x548172a6, 0xb8dcb607},
      {0x1e9372dd, 0xe081adcc, 0xf9650df2, 0x0ad599e4, 0x21aeba83},
      {0x552ec26f, 0x2663dad8, 0x25bf8d5e, 0x538f9e9b, 0x804bfd4c},
      {0xab750c90, 0x454415ef, 0xd94a347c, 0xd23c81be, 0x551c7096},
      {0xbc6d2665, 0xc1fd8153, 0xd43c38c9, 0xd70344cc, 0x279357c0},
      {0x88aced61, 0x3925e5e8, 0xc8af3caa, 0xefa299b1, 0xbc1538f8},
      {0xc3051a0a, 0x11a68894, 0x0ec32c75, 0xb9e1af76, 0x45d20f13},
      {0x54f062f0, 0xcf7989d8, 0x443e496b, 0x17d83e81, 0xa2be8639},
      {0x267af43c, 0x14dfd913, 0x2dbb25b6, 0x227b1a06, 0x24402bc6},
      {0xad66cdfe, 0x7cfa6a50, 0x8fca746a, 0x7b18f04b, 0x28eeb28f},
      {0x37abb017, 0x7735fb03, 0x557fb7cd, 0x520ea993, 0x69e4a18d},
      {0x53140fdd, 0x0dfb37a9, 0x88772b05, 0x20be07e3, 0x128c07bd},
      {0x1e72e926, 0x829ca1d2, 0x084c2bd7, 0xcea065e7, 0xd2b401bf},
      {0x93d21898, 0x97c7960e, 0xb2899f9d, 0xd528a53d, 0x04f33fca},
      {0x06e1a24f, 0x4a7295af, 0x5534bfe6, 0x452ec8f1, 0x79685920},
  };
  for (int k = 0; count; ++k, count >>= 2) {
    const unsigned* p = powers[k];
    for (unsigned times = count & 3; times; --times) apply<step>({{p[0], p[1], p[2], p[3], p[4]}}, v);
  }
}

}  // namespace xorwow

namespace mrg {

struct Polynomial {
  unsigned at[3];
};

// s[n + 3] = a0 s[n] + a1 s[n + 1] + a2 s[n + 2] modulo m, where a0 is negative and the others are small.
template <unsigned m, unsigned minus_a0, unsigned a1, unsigned a2>
struct Recurrence {
  using Wide = unsigned long long;

  static PK_RAND unsigned times(unsigned a, unsigned b) { return unsigned(Wide(a) * b % m); }

  static PK_RAND unsigned step(unsigned (&s)[3]) {
    const unsigned next = unsigned((Wide(minus_a0) * (m - s[0]) + Wide(a1) * s[1] + Wide(a2) * s[2]) % m);
    return s[0] = s[1], s[1] = s[2], s[2] = next;
  }

  static PK_RAND unsigned times_x(unsigned (&p)[3]) {
    const Wide top = p[2];
    p[2] = unsigned((p[1] + a2 * top) % m), p[1] = unsigned((p[0] + a1 * top) % m);
    return p[0] = unsigned(minus_a0 * (m - top) % m);
  }

  template <unsigned (&next)(unsigned (&)[3])>
  static PK_RAND void apply(const Polynomial p, unsigned (&v)[3]) {
    Wide sum[3] = {};
    for (unsigned coefficient : p.at) {
      for (int i = 0; i < 3; ++i) sum[i] += times(coefficient, v[i]);
      next(v);
    }
    for (int i = 0; i < 3; ++i) v[i] = unsigned(sum[i] % m);
  }

  static PK_RAND void skip(Wide count, Polynomial stride, unsigned (&s)[3]) {
    for (; count; count >>= 1, apply<times_x>(stride, stride.at)) {
      if (count & 1) apply<step>(stride, s);
    }
  }
};

constexpr unsigned first_modulus = 4294967087u;
using First = Recurrence<first_modulus, 810728, 1403580, 0>;
using Second = Recurrence<4294944443u, 1370589, 0, 527612>;

// By x^(2^76) and x^(2^127).
PK_RAND void skip_subsequences(unsigned long long count, unsigned (&s1)[3], unsigned (&s2)[3]) {
  First::skip(count, {{82758667u, 1871391091u, 4127413238u}}, s1);
  Second::skip(count, {{1511326704u, 3759209742u, 1610795712u}}, s2);
}
PK_RAND void skip_sequences(unsigned long long count, unsigned (&s1)[3], unsigned (&s2)[3]) {
  First::skip(count, {{2427906178u, 3580155704u, 949770784u}}, s1);
  Second::skip(count, {{1464411153u, 277697599u, 1610723613u}}, s2);
}

}  // namespace mrg
}  // namespace pk_detail
