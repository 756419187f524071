// Runs a kernel on a managed array, and prints a hash of what it leaves there.
#pragma once
#include <cuda_runtime.h>

#include <cstdio>

constexpr int count = 1024;

inline int* fresh() {
  static int* values = nullptr;
  if (!values) cudaMallocManaged(&values, count * sizeof(int));
  for (int i = 0; i < count; ++i) values[i] = (i * 37 + 11) % 101;
  return values;
}

inline void show(const char* label, const int* values) {
  const cudaError_t launched = cudaGetLastError(), ran = cudaDeviceSynchronize();
  unsigned hash = 0;
  for (int i = 0; i < count; ++i) hash = hash * 1000003u + values[i];
  printf("%s %d %d: %d %d %08x\n", label, launched, ran, values[0], values[33], hash);
}

#define SHOW(kernel, grid, block, ...)                      \
  do {                                                      \
    int* v = fresh();                                       \
    kernel<<<grid, block, 4096>>>(v, ##__VA_ARGS__);        \
    show(#kernel, v);                                       \
  } while (0)
