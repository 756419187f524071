// Prints ranges of numbers, wherever they lie.
#pragma once
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>

#include <iostream>

using Ints = thrust::device_vector<int>;

template <class Iterator>
void show(const char* label, Iterator first, Iterator last) {
  std::cout << label << ":";
  for (; first != last; ++first) std::cout << " " << *first;
  std::cout << "\n";
}
template <class Range>
void show(const char* label, const Range& range) { show(label, range.begin(), range.end()); }

inline thrust::host_vector<int> mixed(int count, int below) {
  thrust::host_vector<int> values(count);
  for (int i = 0; i < count; ++i) values[i] = (i * 2654435761u >> 7) % below;
  return values;
}
template <class T>
unsigned digest(const thrust::device_vector<T>& values) {
  unsigned hash = 0;
  for (const T value : thrust::host_vector<T>(values)) hash = hash * 1000003u + unsigned(value);
  return hash;
}

struct Odd {
  __host__ __device__ bool operator()(int x) const { return x % 2; }
};
