// A program's own operators, overloads and forward declarations, beside CUDA's types.
struct __half;
struct __nv_fp8_e4m3;

#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <algorithm>
#include <cstdio>

#define VECTOR(type, count) type##count

__device__ float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
__device__ float2 operator*(float2 a, float b) { return {a.x * b, -a.y}; }
__device__ bool operator==(const int2& a, const int2& b) { return a.x == b.x; }
template <class T>
__device__ T add(T a, T b) { return a + b; }
__host__ __device__ float4 make_float4(float all) { return make_float4(all, all, all, all); }

union Word {
  half2 halves;
  uchar4 bytes;
  __device__ Word() {}
};

__global__ void k(float* out, const __half* in, float x) {
  const float2 product = float2{1, 2} * float2{3, 4} * 2;
  VECTOR(short, 4) few{1, 2};
  Word word;
  word.halves = {in[0], in[1]};
  volatile __half_raw raw{0x4200};
  const uint3 size = blockDim;
  const dim3 place = threadIdx;
  const float all[] = {product.x, product.y, float(int2{1, 2} == int2{1, 3}), float(few.y + few.w), add(in[0], in[1]),
                       float(word.bytes.y), float(raw.x), float(size.x + place.y), float(__nv_fp8_e4m3(x)),
                       make_float4(x).w, float(sizeof(pow(x, 2))), float(pow(x * 1e30f, 2) > 1e60), jnf(9, 0.5f) * 1e12f};
  std::size_t i = 0;
  for (float one : all) out[i++] = one;
}

int main() {
  float *out, values[] = {1.5f, -2.25f};
  __half* in;
  cudaMallocManaged(&out, 64), cudaMallocManaged(&in, 4);
  std::transform(values, values + 2, in, __float2half);
  k<<<1, 1>>>(out, in, 3.3f);
  cudaDeviceSynchronize();
  for (int i = 0; i < 13; ++i) printf("%.3g ", out[i]);
  printf("| %g %g %g %d\n", double(abs(values[1])), rsqrt(4.0), double(in[0] * in[1]), int(sizeof(sqrt(values[0]))));
}
