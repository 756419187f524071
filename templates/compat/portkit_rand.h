// Written by portkit. cuRAND's XORWOW, Philox and MRG32k3a for device code, with its states and its numbers.
// It needs no more than C++11.
#pragma once

#define PORTKIT_RAND

#include <math.h>

#include "portkit_rand_jumps.h"

// Normal numbers come in pairs. The second waits here, with a flag for the distribution that it is of.
#define PK_RAND_SPARES                       \
  int boxmuller_flag, boxmuller_flag_double; \
  float boxmuller_extra;                     \
  double boxmuller_extra_double

struct pk_randStateXORWOW {
  unsigned d, v[5];
  PK_RAND_SPARES;
};
struct pk_randStateMRG32k3a {
  unsigned s1[3], s2[3];
  PK_RAND_SPARES;
};
struct pk_randStatePhilox4_32_10 {
  uint4 ctr, output;
  uint2 key;
  unsigned STATE;
  PK_RAND_SPARES;
};
#undef PK_RAND_SPARES

// XORWOW: Marsaglia's xorshift, plus a counter.

PK_RAND unsigned pk_rand(pk_randStateXORWOW* state) {
  pk_detail::xorwow::step(state->v);
  return state->v[4] + (state->d += 362437);
}
PK_RAND void skipahead(unsigned long long count, pk_randStateXORWOW* state) {
  pk_detail::xorwow::skip(count, state->v);
  state->d += 362437 * unsigned(count);
}
PK_RAND void skipahead_sequence(unsigned long long count, pk_randStateXORWOW* state) {
  pk_detail::xorwow::skip_sequences(count, state->v);
}
PK_RAND void pk_rand_init(unsigned long long seed, unsigned long long sequence, unsigned long long offset,
                          pk_randStateXORWOW* state) {
  const unsigned a = (unsigned(seed) ^ 0xaad26b49u) * 1099087573u;
  const unsigned b = (unsigned(seed >> 32) ^ 0xf7dcefddu) * 2591861531u;
  *state = {6615241 + a + b, {123456789 + a, 362436069 ^ a, 521288629 + b, 88675123 ^ b, 5783321 + a}, 0, 0, 0, 0};
  skipahead_sequence(sequence, state);
  skipahead(offset, state);
}

// Philox, by Salmon and others. A counter's upper half is the sequence, and each of its values gives four numbers.

PK_RAND uint4 pk_rand_Philox4x32_10(uint4 c, uint2 key) {
  for (int round = 0; round < 10; ++round, key.x += 0x9e3779b9u, key.y += 0xbb67ae85u) {
    const unsigned long long p = 0xd2511f53ull * c.x, q = 0xcd9e8d57ull * c.z;
    c = {unsigned(q >> 32) ^ c.y ^ key.x, unsigned(q), unsigned(p >> 32) ^ c.w ^ key.y, unsigned(p)};
  }
  return c;
}

namespace pk_detail {

PK_RAND void advance(pk_randStatePhilox4_32_10* state, unsigned long long low, unsigned long long high) {
  const uint4 c = state->ctr;
  const unsigned long long sum = low + (c.x | 1ull * c.y << 32);
  high += (c.z | 1ull * c.w << 32) + (sum < low);
  state->ctr = {unsigned(sum), unsigned(sum >> 32), unsigned(high), unsigned(high >> 32)};
  state->output = pk_rand_Philox4x32_10(state->ctr, state->key);
}

}  // namespace pk_detail

PK_RAND unsigned pk_rand(pk_randStatePhilox4_32_10* state) {
  const uint4 four = state->output;
  const unsigned place = state->STATE;
  if ((state->STATE = (place + 1) & 3) == 0) pk_detail::advance(state, 1, 0);
  return place == 0 ? four.x : place == 1 ? four.y : place == 2 ? four.z : four.w;
}
PK_RAND uint4 pk_rand4(pk_randStatePhilox4_32_10* state) {
  const uint4 a = state->output;
  pk_detail::advance(state, 1, 0);
  const uint4 b = state->output;
  if (state->STATE < 2) return state->STATE == 0 ? a : uint4{a.y, a.z, a.w, b.x};
  return state->STATE == 2 ? uint4{a.z, a.w, b.x, b.y} : uint4{a.w, b.x, b.y, b.z};
}
PK_RAND void skipahead(unsigned long long count, pk_randStatePhilox4_32_10* state) {
  const unsigned place = state->STATE + unsigned(count & 3);
  state->STATE = place & 3;
  pk_detail::advance(state, count / 4 + place / 4, 0);
}
PK_RAND void skipahead_sequence(unsigned long long count, pk_randStatePhilox4_32_10* state) {
  pk_detail::advance(state, 0, count);
}
PK_RAND void pk_rand_init(unsigned long long seed, unsigned long long sequence, unsigned long long offset,
                          pk_randStatePhilox4_32_10* state) {
  *state = {{}, {}, {unsigned(seed), unsigned(seed >> 32)}, unsigned(offset & 3), 0, 0, 0, 0};
  pk_detail::advance(state, offset / 4, sequence);
}

// L'Ecuyer's MRG32k3a.

PK_RAND double pk_rand_MRG32k3a(pk_randStateMRG32k3a* state) {
  const unsigned a = pk_detail::mrg::First::step(state->s1), b = pk_detail::mrg::Second::step(state->s2);
  return a > b ? a - b : a - b + pk_detail::mrg::first_modulus;
}
PK_RAND unsigned pk_rand(pk_randStateMRG32k3a* state) {
  const double stretched = pk_rand_MRG32k3a(state) * 1.000000048662;
  return stretched < 4294967295.0 ? unsigned(stretched) : ~0u;
}
PK_RAND void skipahead(unsigned long long count, pk_randStateMRG32k3a* state) {
  pk_detail::mrg::First::skip(count, {{0, 1, 0}}, state->s1);
  pk_detail::mrg::Second::skip(count, {{0, 1, 0}}, state->s2);
}
PK_RAND void skipahead_subsequence(unsigned long long count, pk_randStateMRG32k3a* state) {
  pk_detail::mrg::skip_subsequences(count, state->s1, state->s2);
}
PK_RAND void skipahead_sequence(unsigned long long count, pk_randStateMRG32k3a* state) {
  pk_detail::mrg::skip_sequences(count, state->s1, state->s2);
}
PK_RAND void pk_rand_init(unsigned long long seed, unsigned long long subsequence, unsigned long long offset,
                          pk_randStateMRG32k3a* state) {
  const unsigned halves[] = {seed ? unsigned(seed) ^ 0x55555555u : 1, seed ? unsigned(seed >> 32) ^ 0xaaaaaaaau : 1};
  *state = {};
  for (int i = 0; i < 3; ++i) {
    state->s1[i] = pk_detail::mrg::First::times(12345, halves[i & 1]);
    state->s2[i] = pk_detail::mrg::Second::times(12345, halves[~i & 1]);
  }
  skipahead_subsequence(subsequence, state);
  skipahead(offset, state);
}

// Uniform numbers, in (0, 1]. Their products are exact, so it does not matter whether a compiler fuses them.

PK_RAND float pk_rand_uniform_of(unsigned bits) { return float(bits) / 4294967296.f + 0.5f / 4294967296.f; }
PK_RAND float pk_rand_uniform_of(unsigned long long bits) { return pk_rand_uniform_of(unsigned(bits >> 32)); }

namespace pk_detail {

PK_RAND double uniform_of(unsigned low, unsigned high) {
  return double(low ^ 1ull * high << 21) / 9007199254740992.0 + 0.5 / 9007199254740992.0;
}

}  // namespace pk_detail

PK_RAND float pk_rand_uniform(pk_randStateXORWOW* state) { return pk_rand_uniform_of(pk_rand(state)); }
PK_RAND double pk_rand_uniform_double(pk_randStateXORWOW* state) {
  const unsigned low = pk_rand(state);
  return pk_detail::uniform_of(low, pk_rand(state));
}
PK_RAND double pk_rand_uniform_double(pk_randStateMRG32k3a* state) {
  return pk_rand_MRG32k3a(state) * 2.3283065498378288e-10;
}
PK_RAND float pk_rand_uniform(pk_randStateMRG32k3a* state) { return float(pk_rand_uniform_double(state)); }
PK_RAND float pk_rand_uniform(pk_randStatePhilox4_32_10* state) { return pk_rand_uniform_of(pk_rand(state)); }
PK_RAND double pk_rand_uniform_double(pk_randStatePhilox4_32_10* state) {
  return (pk_rand(state) + 1.0) / 4294967296.0;
}
PK_RAND float4 pk_rand_uniform4(pk_randStatePhilox4_32_10* state) {
  const uint4 r = pk_rand4(state);
  return {pk_rand_uniform_of(r.x), pk_rand_uniform_of(r.y), pk_rand_uniform_of(r.z), pk_rand_uniform_of(r.w)};
}
PK_RAND double2 pk_rand_uniform2_double(pk_randStatePhilox4_32_10* state) {
  const uint4 r = pk_rand4(state);
  return {pk_detail::uniform_of(r.x, r.y), pk_detail::uniform_of(r.z, r.w)};
}

// Normal numbers, by Box and Muller's transform.

namespace pk_detail {

PK_RAND float2 box_muller(float uniform, float angle) {
  const float radius = sqrtf(-2 * logf(uniform));
  return {sinf(angle) * radius, cosf(angle) * radius};
}
PK_RAND float2 box_muller(unsigned first, unsigned second) {
  const float step = 6.2831855f / 4294967296.f;
  return box_muller(pk_rand_uniform_of(first), fmaf(float(second), step, step / 2));
}
PK_RAND double2 box_muller(double2 uniform) {
  const double radius = sqrt(-2 * log(uniform.x)), angle = uniform.y * 6.283185307179586;
  return {sin(angle) * radius, cos(angle) * radius};
}

template <class State>
PK_RAND float2 normal_pair(State* state) {
  const unsigned first = pk_rand(state);
  return box_muller(first, pk_rand(state));
}
PK_RAND float2 normal_pair(pk_randStateMRG32k3a* state) {
  const float first = pk_rand_uniform(state);
  return box_muller(first, pk_rand_uniform(state) * 6.2831855f);
}
template <class State>
PK_RAND double2 uniform_pair(State* state) {
  return {pk_rand_uniform_double(state), pk_rand_uniform_double(state)};
}
PK_RAND double2 uniform_pair(pk_randStatePhilox4_32_10* state) { return pk_rand_uniform2_double(state); }

PK_RAND float2 log_normal(float2 v, float mean, float deviation) {
  return {expf(mean + deviation * v.x), expf(mean + deviation * v.y)};
}
PK_RAND double2 log_normal(double2 v, double mean, double deviation) {
  return {exp(mean + deviation * v.x), exp(mean + deviation * v.y)};
}

}  // namespace pk_detail

#define PK_ONE_OF_PAIR(kind, suffix, pair)                                                                  \
  if (state->boxmuller_flag##suffix == kind) return state->boxmuller_flag##suffix = 0, state->boxmuller_extra##suffix; \
  const auto both = pair;                                                                                   \
  return state->boxmuller_flag##suffix = kind, state->boxmuller_extra##suffix = both.y, both.x
#define PK_NORMALS(State, T, suffix, pair)                                         \
  PK_RAND T##2 pk_rand_normal2##suffix(State* state) { return pair; }              \
  PK_RAND T##2 pk_rand_log_normal2##suffix(State* state, T mean, T deviation) {    \
    return pk_detail::log_normal(pair, mean, deviation);                           \
  }                                                                                \
  PK_RAND T pk_rand_normal##suffix(State* state) { PK_ONE_OF_PAIR(1, suffix, pair); } \
  PK_RAND T pk_rand_log_normal##suffix(State* state, T mean, T deviation) {        \
    PK_ONE_OF_PAIR(2, suffix, pk_detail::log_normal(pair, mean, deviation));       \
  }
#define PK_BOTH_WIDTHS(State)                               \
  PK_NORMALS(State, float, , pk_detail::normal_pair(state)) \
  PK_NORMALS(State, double, _double, pk_detail::box_muller(pk_detail::uniform_pair(state)))
PK_BOTH_WIDTHS(pk_randStateXORWOW)
PK_BOTH_WIDTHS(pk_randStateMRG32k3a)
PK_BOTH_WIDTHS(pk_randStatePhilox4_32_10)
#undef PK_BOTH_WIDTHS
#undef PK_NORMALS
#undef PK_ONE_OF_PAIR

// Philox's fours are two pairs.
#define PK_TWICE(pair)           \
  const auto a = pair, b = pair; \
  return {a.x, a.y, b.x, b.y}
PK_RAND double4 pk_rand_uniform4_double(pk_randStatePhilox4_32_10* state) { PK_TWICE(pk_rand_uniform2_double(state)); }
PK_RAND float4 pk_rand_normal4(pk_randStatePhilox4_32_10* state) { PK_TWICE(pk_rand_normal2(state)); }
PK_RAND double4 pk_rand_normal4_double(pk_randStatePhilox4_32_10* state) { PK_TWICE(pk_rand_normal2_double(state)); }
PK_RAND float4 pk_rand_log_normal4(pk_randStatePhilox4_32_10* state, float mean, float deviation) {
  PK_TWICE(pk_rand_log_normal2(state, mean, deviation));
}
PK_RAND double4 pk_rand_log_normal4_double(pk_randStatePhilox4_32_10* state, double mean, double deviation) {
  PK_TWICE(pk_rand_log_normal2_double(state, mean, deviation));
}
#undef PK_TWICE
#undef PK_RAND

// Any other state is hipRAND's.
#if defined(__HIP__) && !defined(SYCL_LANGUAGE_VERSION)
template <class State, class = typename State::base>
__device__ auto pk_rand_init(unsigned long long seed, unsigned long long sequence, unsigned long long offset,
                             State* state) -> decltype(hiprand_init(seed, sequence, offset, state)) {
  return hiprand_init(seed, sequence, offset, state);
}
template <class Word, class... Rest>
__device__ auto pk_rand_init(Word* directions, Rest... rest) -> decltype(hiprand_init(directions, rest...)) {
  return hiprand_init(directions, rest...);
}
#define PK_HIPRANDS(name)                                                                                  \
  template <class State, class... Rest, class = typename State::base>                                      \
  __device__ auto pk_rand##name(State* state, Rest... rest) -> decltype(hiprand##name(state, rest...)) { \
    return hiprand##name(state, rest...);                                                                  \
  }
#define PK_BOTH_WIDTHS(name) PK_HIPRANDS(name) PK_HIPRANDS(name##_double)
PK_HIPRANDS() PK_HIPRANDS(4) PK_HIPRANDS(_uniform2_double) PK_BOTH_WIDTHS(_uniform) PK_BOTH_WIDTHS(_uniform4)
PK_BOTH_WIDTHS(_normal) PK_BOTH_WIDTHS(_normal2) PK_BOTH_WIDTHS(_normal4)
PK_BOTH_WIDTHS(_log_normal) PK_BOTH_WIDTHS(_log_normal2) PK_BOTH_WIDTHS(_log_normal4)
#undef PK_BOTH_WIDTHS
#undef PK_HIPRANDS
#endif
