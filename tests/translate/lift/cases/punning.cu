// Numbers that are read or written as a type of another size.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define AS(T, value) (*reinterpret_cast<T*>(&(value)))

__global__ void eight_halves(const half* x, half* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n / 8) return;
  uint4 packed = reinterpret_cast<const uint4*>(x)[i];
  half2* pairs = reinterpret_cast<half2*>(&packed);
  for (int k = 0; k < 4; ++k) pairs[k] = __hmul2(pairs[k], pairs[k]);
  reinterpret_cast<uint4*>(y)[i] = packed;
}

__global__ void through_float4(half* a, half* b, half* c, int n) {
  int i = 8 * (blockIdx.x * blockDim.x + threadIdx.x);
  half left[8], right[8], sum[8];
  if (i + 7 < n) {
    AS(float4, left[0]) = AS(float4, a[i]);
    AS(float4, right[0]) = AS(float4, b[i]);
    for (int k = 0; k < 8; ++k) sum[k] = __hadd(left[k], right[k]);
    AS(float4, c[i]) = AS(float4, sum[0]);
  } else {
    for (; i < n; ++i) c[i] = __hadd(a[i], b[i]);
  }
}

template <class T> __global__ void in_a_union(const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n / 4) return;
  union { uint2 bits; T values[4]; } in, out;
  in.bits = reinterpret_cast<const uint2*>(x)[i];
  for (int k = 0; k < 4; ++k) {
    out.values[k] = in.values[3 - k];
    if (float(in.values[k]) > 0) out.values[k] = in.values[k];
  }
  reinterpret_cast<uint2*>(y)[i] = out.bits;
}
template __global__ void in_a_union<__nv_bfloat16>(const __nv_bfloat16*, __nv_bfloat16*, int);

__global__ void bytes_of_a_word(const unsigned* words, unsigned* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned word = (words[i] + i) * 0x9e3779b9u;
  signed char* bytes = reinterpret_cast<signed char*>(&word);
  bytes[1] = bytes[3] / 2 + bytes[0];
  out[i] = word + AS(ushort2, word).y;
}

__global__ void words_of_a_double(const double* x, int* high, double* cut, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int2 words;
  memcpy(&words, x + i, sizeof(double));
  high[i] = words.y;
  words.x &= 0x80000000;
  memcpy(&cut[i], &words, sizeof words);
}

__global__ void bits_of_halves(const half* x, unsigned short* bits, unsigned* pairs, half* negated, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  bits[i] = __half_as_ushort(x[i]) >> 1 | 0x8000;
  negated[i] = __ushort_as_half(__half_as_ushort(x[i]) ^ 0x8000);
  half2 pair = __halves2half2(x[i], negated[i]);
  pairs[i] = AS(unsigned, pair) + 1;
}

__global__ void unsigned_shorts(const unsigned short* x, unsigned short* y, float* z, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  y[i] = x[i] - 40;
  z[i] = y[i] / 3;
}

__global__ void staged(const half* x, float* y, int rows) {
  __shared__ __align__(16) half tile[256];
  if (threadIdx.x < 32) reinterpret_cast<uint4*>(tile)[threadIdx.x] = reinterpret_cast<const uint4*>(x + blockIdx.x * 256)[threadIdx.x];
  __syncthreads();
  y[blockIdx.x * 256 + threadIdx.x] = tile[255 - threadIdx.x];
}
void stage(const half* x, float* y, int rows) { staged<<<rows, 256>>>(x, y, rows); }

__global__ void add_pairs(const half2* x, half2* sums, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&sums[i], x[i]);
}
