// Written by portkit. Thrust's generators and distributions, which give the numbers that they give under nvcc.
#pragma once

#include "portkit_sycl_math.h"

#include <cstdint>
#include <utility>

namespace thrust {
namespace random {

template <class T, T A, T C, T M>
class linear_congruential_engine {
  T state_;

  static constexpr T multiply_add(T x, T y, T z) {
    static_assert(M == 0 || M - 1 <= 0xffffffff || !(M & (M - 1)), "this modulus needs products of 128 bits");
    return M ? (std::uint64_t(x) * y + z) % (M + !M) : x * y + z;
  }

 public:
  using result_type = T;
  static constexpr T multiplier = A, increment = C, modulus = M, min = C == 0, max = M - 1, default_seed = 1;

  explicit constexpr linear_congruential_engine(T value = default_seed) : state_() { seed(value); }
  constexpr void seed(T value = default_seed) {
    state_ = multiply_add(value, 1, 0);
    if (!state_ && !multiply_add(C, 1, 0)) state_ = 1;
  }
  constexpr T operator()() { return state_ = multiply_add(A, state_, C); }
  // A kernel gives each thread its place in the sequence with this, so it squares the step.
  constexpr void discard(unsigned long long count) {
    for (T a = A, c = C; count; count >>= 1, c = multiply_add(a, c, c), a = multiply_add(a, a, 0)) {
      if (count & 1) state_ = multiply_add(a, state_, c);
    }
  }
  constexpr bool operator==(const linear_congruential_engine& other) const { return state_ == other.state_; }
  constexpr bool operator!=(const linear_congruential_engine& other) const { return state_ != other.state_; }
};

// L'Ecuyer's combination of three Tausworthe generators.
class taus88 {
  std::uint32_t states_[3];

  static constexpr std::uint32_t step(std::uint32_t& x, int k, int q, int s) { return x = ((x & ~0u << (32 - k)) << s) ^ (((x << q) ^ x) >> (k - s)); }

 public:
  using result_type = std::uint32_t;
  static constexpr result_type min = 0, max = ~0u;

  explicit constexpr taus88(result_type value = 341) : states_{value, value, value} {}
  constexpr void seed(result_type value = 341) { *this = taus88(value); }
  constexpr result_type operator()() { return step(states_[0], 31, 13, 12) ^ step(states_[1], 29, 2, 4) ^ step(states_[2], 28, 3, 17); }
  constexpr void discard(unsigned long long count) { while (count--) (*this)(); }
};

// Marsaglia and Zaman's generator. Unlike the standard library's, it seeds each word from one number.
template <class T, size_t Bits, size_t Short, size_t Long>
class subtract_with_carry_engine {
  T words_[Long], carry_;
  size_t next_;

 public:
  using result_type = T;
  static constexpr T min = 0, max = (T(1) << Bits) - 1, default_seed = 19780503;

  explicit subtract_with_carry_engine(T value = default_seed) { seed(value); }
  void seed(T value = default_seed) {
    linear_congruential_engine<T, 40014, 0, 2147483563> source(value ? value : default_seed);
    for (T& word : words_) word = source() & max;
    carry_ = !words_[Long - 1], next_ = 0;
  }
  T operator()() {
    const T minuend = words_[(next_ + Long - Short) % Long], subtrahend = words_[next_] + carry_;
    carry_ = minuend < subtrahend;
    return words_[std::exchange(next_, (next_ + 1) % Long)] = (minuend - subtrahend) & max;
  }
  void discard(unsigned long long count) { while (count--) (*this)(); }
};

template <class Engine, size_t Block, size_t Used>
class discard_block_engine {
  Engine engine_;
  size_t given_ = 0;

 public:
  using result_type = typename Engine::result_type;
  static constexpr result_type min = Engine::min, max = Engine::max;

  explicit discard_block_engine(result_type value = Engine::default_seed) : engine_(value) {}
  void seed(result_type value = Engine::default_seed) { *this = discard_block_engine(value); }
  result_type operator()() {
    if (given_++ == Used) engine_.discard(Block - Used), given_ = 1;
    return engine_();
  }
  void discard(unsigned long long count) { while (count--) (*this)(); }
};

using minstd_rand0 = linear_congruential_engine<std::uint32_t, 16807, 0, 2147483647>;
using minstd_rand = linear_congruential_engine<std::uint32_t, 48271, 0, 2147483647>;
using default_random_engine = minstd_rand;
using ranlux24_base = subtract_with_carry_engine<std::uint32_t, 24, 10, 24>;
using ranlux48_base = subtract_with_carry_engine<std::uint64_t, 48, 5, 12>;
using ranlux24 = discard_block_engine<ranlux24_base, 223, 23>;
using ranlux48 = discard_block_engine<ranlux48_base, 389, 11>;

template <class T>
struct distribution_of {
  using result_type = T;
  using param_type = std::pair<T, T>;
  T first, second;

  param_type param() const { return {first, second}; }
  void param(const param_type& values) { first = values.first, second = values.second; }
  void reset() {}
};

template <class T = double>
struct uniform_real_distribution : distribution_of<T> {
  explicit uniform_real_distribution(T low = 0, T high = 1) : distribution_of<T>{low, high} {}
  T a() const { return this->first; }
  T b() const { return this->second; }
  T(min)() const { return a(); }
  T(max)() const { return b(); }
  template <class Engine>
  T operator()(Engine& engine) const { return T(engine() - Engine::min) / (1 + T(Engine::max - Engine::min)) * (b() - a()) + a(); }
};

template <class T = int>
struct uniform_int_distribution : distribution_of<T> {
  explicit uniform_int_distribution(T low = 0, T high = (std::numeric_limits<T>::max)()) : distribution_of<T>{low, high} {}
  T a() const { return this->first; }
  T b() const { return this->second; }
  T(min)() const { return a(); }
  T(max)() const { return b(); }
  template <class Engine>
  T operator()(Engine& engine) const { return T(uniform_real_distribution<double>(a(), b() + 1.0)(engine)); }
};

// By the inverse of the distribution function, on whichever half of the range keeps the precision.
template <class T = double>
struct normal_distribution : distribution_of<T> {
  explicit normal_distribution(T mean = 0, T deviation = 1) : distribution_of<T>{mean, deviation} {}
  T mean() const { return this->first; }
  T stddev() const { return this->second; }
  template <class Engine>
  T operator()(Engine& engine) const {
    constexpr auto range = Engine::max - Engine::min;
    constexpr T unit = T(1 / double(range));
    const auto drawn = engine() - Engine::min;
    const bool is_above = drawn > range / 2;
    const T tail = (is_above ? range - drawn : drawn) * unit + unit / 2;
    return mean() + stddev() * T(is_above ? M_SQRT2 : -M_SQRT2) * pk_erfcinv(2 * tail);
  }
};

}  // namespace random

using namespace random;

}  // namespace thrust
