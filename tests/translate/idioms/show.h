// Runs a kernel on fixed inputs, and prints a line of what it wrote.
#pragma once
#include <cstdio>
#include <cuda_runtime.h>

inline void show(const char* name, void (*kernel)(const int*, int*), dim3 block = 128, dim3 grid = 1, int shared = 0) {
  const int n = 1024;
  int host[n], *in, *out;
  for (int i = 0; i < n; ++i) host[i] = (i * 37 + 11) % 101;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemset(out, 0, sizeof host);
  kernel<<<grid, block, shared>>>(in, out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  unsigned hash = cudaGetLastError();
  for (int value : host) hash = (hash ^ value) * 16777619u + (hash >> 13);
  printf("%s: %d %d %d %d ... %08x\n", name, host[0], host[1], host[33], host[70], hash);
  cudaFree(in);
  cudaFree(out);
}
#define KERNEL(name) __global__ void name(const int* in, int* out)
#define SHOW(name, ...) show(#name, name, ##__VA_ARGS__)
