// Memory that is written as one type and read as another.
#include <cstdio>

struct alignas(16) Eight {
  short at[8];
};

template <class Vector, class T>
__device__ void copy(T* to, const T* from) {
  *reinterpret_cast<Vector*>(to) = *reinterpret_cast<const Vector*>(from);
}

__device__ void bump(int* bits, float* real) {
  *real = 1;
  *bits += 1 << 23;
  *real += 1;
}

__global__ void k(float* data, int n) {
  alignas(16) float own[4], twice[4];
  copy<Eight>(own, data);
  for (int i = 0; i < n; ++i) twice[i] = 2 * own[i];
  copy<Eight>(data + 4, twice);
  bump((int*)data + 2 * n, data + 8);
  long long* wide = (long long*)(data + 10);
  data[10] = 5, data[11] = 6;
  wide[n - 4] = 0;
  data[9] = data[10] + data[11];
}

int main(int argc, char**) {
  float* data;
  cudaMallocManaged(&data, 64);
  for (int i = 0; i < 16; ++i) data[i] = i;
  k<<<1, 1>>>(data, 3 + argc);
  cudaDeviceSynchronize();
  for (int i = 4; i < 12; ++i) printf("%g ", data[i]);
  puts("");
}
