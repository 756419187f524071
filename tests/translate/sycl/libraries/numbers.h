// Arrays of small whole numbers, on which every library's arithmetic is exact, and a digest of them.
#pragma once
#include <cuComplex.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <vector>

template <class T> T number(double real, double = 0) { return T(real); }
template <> inline cuComplex number(double real, double imaginary) { return make_cuComplex(real, imaginary); }
template <> inline cuDoubleComplex number(double real, double imaginary) { return make_cuDoubleComplex(real, imaginary); }
template <class T> double weight(T x) { return double(x); }
inline double weight(cuComplex z) { return z.x + 3.0 * z.y; }
inline double weight(cuDoubleComplex z) { return z.x + 3.0 * z.y; }

template <class T>
struct Array {
  T* at;
  int count;

  Array(const std::vector<T>& values) : count(values.size()) {
    cudaMalloc(&at, count * sizeof(T));
    cudaMemcpy(at, values.data(), count * sizeof(T), cudaMemcpyHostToDevice);
  }
  Array(int count, int seed) : Array(pattern(count, seed)) {}
  Array(const Array&) = delete;
  ~Array() { cudaFree(at); }
  operator T*() const { return at; }

  static std::vector<T> pattern(int count, int seed) {
    std::vector<T> values;
    for (int i = 0; i < count; ++i) values.push_back(number<T>((i * i + 3 * i * seed + seed) % 7 - 3, (i * seed + i / 3) % 5 - 2));
    return values;
  }
  std::vector<T> read() const {
    std::vector<T> values(count);
    cudaDeviceSynchronize();
    cudaMemcpy(values.data(), at, count * sizeof(T), cudaMemcpyDeviceToHost);
    return values;
  }
  double digest() const {
    double total = 0, place = 0;
    for (const T& value : read()) total += weight(value) * (1 + fmod(++place * 7, 13));
    return total;
  }
};
