// What the programs that call libraries share: operands of small whole numbers, and one line for each result.
#pragma once
#include <cuComplex.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <initializer_list>

template <class T>
void put(T& to, float real, float) { to = T(real); }
inline void put(cuComplex& to, float real, float imaginary) { to = {real, imaginary}; }
inline void put(cuDoubleComplex& to, float real, float imaginary) { to = {real, imaginary}; }

template <class T>
double plain(T value) { return float(value); }
inline double plain(double value) { return value; }
inline double plain(cuComplex value) { return value.x + 0.6 * value.y; }
inline double plain(cuDoubleComplex value) { return value.x + 0.6 * value.y; }

template <class T>
T* filled(int count, int seed = 0) {
  T* values;
  cudaMallocManaged(&values, (count ? count : 1) * sizeof(T));
  for (int i = 0; i < count; ++i) put(values[i], (i * i + 3 * i + seed * 5) % 7 - 3 + i % 2, (i + seed) % 3 - 1);
  return values;
}

template <class T>
T* listed(std::initializer_list<T> given) {
  T* values;
  cudaMallocManaged(&values, given.size() * sizeof(T));
  for (size_t i = 0; i < given.size(); ++i) values[i] = given.begin()[i];
  return values;
}

// Either triangle is well conditioned, and makes a positive definite matrix.
template <class T>
T* dominant(int n, int lead, int seed = 0) {
  T* values = filled<T>(n * lead, seed);
  for (int i = 0; i < n; ++i) put(values[i * lead + i], 4 * n + i, 0);
  return values;
}

// The weights tell each place from the others.
template <class T>
void show(const char* name, int status, const T* values, int count, int digits = 2) {
  cudaDeviceSynchronize();
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += plain(values[i]) * sin(1 + i * 0.7);
  printf("%s %d %.*f\n", name, status, digits, fabs(sum) < 1e-4 ? 0 : sum);
}

// `out` is given its value before the call.
#define SHOW(out, count, function, ...)            \
  do {                                             \
    const int status = function(__VA_ARGS__);      \
    show(#out, status, out, count);                \
  } while (0)
