// Written by portkit. thrust::complex, which unlike std::complex is aligned as a pair and mixes precisions.
#pragma once

#include "portkit_base.h"

#include <complex>

namespace thrust {

template <class T>
struct alignas(2 * sizeof(T)) complex {
  using value_type = T;
  T parts[2];

  complex() = default;
  constexpr complex(const T& real, const T& imaginary = T()) : parts{real, imaginary} {}
  template <class U> constexpr complex(const complex<U>& z) : parts{T(z.real()), T(z.imag())} {}
  template <class U> constexpr complex(const std::complex<U>& z) : parts{T(z.real()), T(z.imag())} {}
  constexpr operator std::complex<T>() const { return {parts[0], parts[1]}; }

  constexpr T real() const { return parts[0]; }
  constexpr T imag() const { return parts[1]; }
  constexpr void real(T value) { parts[0] = value; }
  constexpr void imag(T value) { parts[1] = value; }
  template <class U> constexpr complex& operator+=(const U& other) { return *this = *this + other; }
  template <class U> constexpr complex& operator-=(const U& other) { return *this = *this - other; }
  template <class U> constexpr complex& operator*=(const U& other) { return *this = *this * other; }
  template <class U> constexpr complex& operator/=(const U& other) { return *this = *this / other; }
};

#define PK_OF_TWO template <class A, class B, class T = std::common_type_t<A, B>>
#define PK_WITH_REAL template <class A, class B, class T = std::enable_if_t<std::is_arithmetic_v<B>, std::common_type_t<A, B>>>
#define PK_OPERATOR(sign, with_complex, with_real, after_real)                                                      \
  PK_OF_TWO constexpr complex<T> operator sign(const complex<A>& a, const complex<B>& b) { return with_complex; }   \
  PK_WITH_REAL constexpr complex<T> operator sign(const complex<A>& a, const B& b) { return with_real; }            \
  PK_WITH_REAL constexpr complex<T> operator sign(const B& b, const complex<A>& a) { return after_real; }
PK_OPERATOR(+, complex<T>(a.real() + b.real(), a.imag() + b.imag()), complex<T>(a.real() + b, a.imag()), a + b)
PK_OPERATOR(-, complex<T>(a.real() - b.real(), a.imag() - b.imag()), complex<T>(a.real() - b, a.imag()), complex<T>(b - a.real(), -a.imag()))
PK_OPERATOR(*, complex<T>(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()),
            complex<T>(a.real() * b, a.imag() * b), a * b)

template <class T> constexpr T real(const complex<T>& z) { return z.real(); }
template <class T> constexpr T imag(const complex<T>& z) { return z.imag(); }
template <class T> constexpr T norm(const complex<T>& z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class T> constexpr complex<T> conj(const complex<T>& z) { return {z.real(), -z.imag()}; }
template <class T> constexpr complex<T> operator+(const complex<T>& z) { return z; }
template <class T> constexpr complex<T> operator-(const complex<T>& z) { return {-z.real(), -z.imag()}; }
template <class T> T abs(const complex<T>& z) { return std::hypot(z.real(), z.imag()); }
template <class T> T arg(const complex<T>& z) { return std::atan2(z.imag(), z.real()); }
PK_OF_TWO complex<T> polar(const A& size, const B& angle) { return {T(size * std::cos(angle)), T(size * std::sin(angle))}; }

// Both are scaled first, so that the divisor's square neither overflows nor vanishes.
template <class T>
complex<T> quotient(const complex<T>& a, const complex<T>& b) {
  const T scale = 1 / (std::abs(b.real()) + std::abs(b.imag()));
  return a * scale * conj(b * scale) * (1 / norm(b * scale));
}
PK_OPERATOR(/, quotient<T>(a, b), complex<T>(a.real() / b, a.imag() / b), quotient<T>(T(b), a))

PK_OF_TWO constexpr bool operator==(const complex<A>& a, const complex<B>& b) { return a.real() == b.real() && a.imag() == b.imag(); }
PK_OF_TWO constexpr bool operator!=(const complex<A>& a, const complex<B>& b) { return !(a == b); }
PK_WITH_REAL constexpr bool operator==(const complex<A>& a, const B& b) { return a == complex<T>(b); }
PK_WITH_REAL constexpr bool operator!=(const complex<A>& a, const B& b) { return a != complex<T>(b); }

#define PK_STANDARD(name) template <class T> complex<T> name(const complex<T>& z) { return std::name(std::complex<T>(z.real(), z.imag())); }
PK_STANDARD(exp) PK_STANDARD(log) PK_STANDARD(log10) PK_STANDARD(sqrt) PK_STANDARD(proj)
PK_STANDARD(sin) PK_STANDARD(cos) PK_STANDARD(tan) PK_STANDARD(sinh) PK_STANDARD(cosh) PK_STANDARD(tanh)
PK_STANDARD(asin) PK_STANDARD(acos) PK_STANDARD(atan) PK_STANDARD(asinh) PK_STANDARD(acosh) PK_STANDARD(atanh)
PK_OF_TWO complex<T> pow(const complex<A>& a, const complex<B>& b) { return exp(log(complex<T>(a)) * b); }
PK_WITH_REAL complex<T> pow(const complex<A>& a, const B& b) { return exp(log(complex<T>(a)) * b); }
PK_WITH_REAL complex<T> pow(const B& b, const complex<A>& a) { return exp(std::log(T(b)) * a); }
#undef PK_STANDARD
#undef PK_OPERATOR
#undef PK_WITH_REAL
#undef PK_OF_TWO

template <class T> std::ostream& operator<<(std::ostream& out, const complex<T>& z) { return out << '(' << z.real() << ',' << z.imag() << ')'; }

}  // namespace thrust
