// Narrow floats, conversions, atomics and integer intrinsics, where HIP's own differ or are missing.
#include "show.h"
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <math_constants.h>
KERNEL(bfloat_operators) {
  int v = in[threadIdx.x];
  nv_bfloat16 a = v * 1.37f, b = 50, c = -a;
  c += a * b / nv_bfloat16(3.0);
  __nv_bfloat162 p = __floats2bfloat162_rn(v, 100 - v), q = __bfloat162bfloat162(b), r = {a, b};
  out[threadIdx.x] = int(c) * 64 + (p < q) + 2 * (p > q) + 4 * (r >= p) + 8 * (p != r) + 16 * (a <= b) + 32 * (p <= r);
  float2 f = __bfloat1622float2((p - r) * q);
  out[128 + threadIdx.x] = f.x + f.y + __bfloat16_as_ushort(__hfma(a, b, c)) + static_cast<__nv_bfloat16_raw>(a).x;
}
KERNEL(half_operators) {
  int v = in[threadIdx.x];
  half a = v * 1.37f, b = 50;
  half2 p = make_half2(v, 100 - v), q = __half2half2(b), r = __hmax2(p, q);
  p.x = __hmin(p.x, a + CUDART_ONE_FP16);
  out[threadIdx.x] = __half2int_rd(-a) * 64 + (p < q) + 2 * (r >= q) + 4 * (p != r) + 8 * __hisinf(-a * a * b) + 16 * (p == r);
  out[128 + threadIdx.x] = __hgt2_mask(p, q) % 1000 + __half_as_short(__hfma_relu(a, b, -2000)) + (int)hrint(a);
  out[256 + threadIdx.x] = __high2float(__shfl_xor_sync(~0u, p, 1)) + float(__shfl_down_sync(~0u, a, 20));
}
KERNEL(eight_bits) {
  float x = (in[threadIdx.x] - 30) * 9.1f;
  __nv_fp8_e4m3 a(x);
  __nv_fp8x2_e5m2 b(make_float2(x, 1 / x));
  out[threadIdx.x] = a.__x + 256 * b.__x + int(float(a)) + __nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E4M3);
}
KERNEL(conversions) {
  float x = (in[threadIdx.x] - 50) * 1e8f, y = in[threadIdx.x] * 0.5f - 20;
  out[threadIdx.x] = int(x) / 7 + unsigned(y) + __float2uint_rn(y) + __float2int_ru(y) + __float2ll_rz(x * 1e10f) % 1000;
  out[128 + threadIdx.x] = __saturatef(y) * 10 + lrintf(y) + fminf(y, CUDART_NAN_F) + (-CUDART_INF_F < x) + min(-1, 5u);
  out[256 + threadIdx.x] = __byte_perm(x > 0, in[threadIdx.x], 0x4c04) + __vsubss4(in[threadIdx.x] << 1, 0x7f) + __mul24(-3, y) + __sad(y, 3, 1);
}
KERNEL(atomics) {
  __shared__ half2 pair;
  __shared__ nv_bfloat16 single;
  __shared__ unsigned short small;
  __shared__ long long wide;
  if (threadIdx.x == 0) pair = __float2half2_rn(0), single = 0, small = 0, wide = 0;
  __syncthreads();
  atomicAdd(&pair, make_half2(1, 2));
  atomicAdd(&single, nv_bfloat16(1));
  atomicCAS(&small, (unsigned short)0, (unsigned short)9);
  atomicMin(&wide, -(long long)in[threadIdx.x]);
  atomicInc((unsigned*)out + 200, 9);
  atomicDec((unsigned*)out + 201, 9);
  atomicMax_block(out + 202, in[threadIdx.x]);
  atomicAdd_system(out + 203, 2);
  __syncthreads();
  out[threadIdx.x] = float(pair.y) + float(single) * 1000 + small + wide * 1000000;
}
KERNEL(overloads) {
  float sine, cosine, x = in[threadIdx.x] + 1;
  sincos(x, &sine, &cosine);
  atomicXor((long long*)(out + 200), -(long long)x);
  atomicAdd((float2*)(out + 202), make_float2(1, x));
  out[threadIdx.x] = lrintf(100 * (sine * sine + cosine * cosine)) + sizeof(rsqrt(x)) * 1000 + sizeof(normcdf(x)) * 10000;
}
__device__ static float atomicMax(float* address, float value);
__device__ static float atomicMax(float* address, float value) {
  return __int_as_float(atomicMax((int*)address, __float_as_int(value + 0.5f)));
}
static __inline__ __device__ void atomicMin(double* address, double value) {
  atomicMin((long long*)address, __double_as_longlong(-value));
}
__device__ unsigned flat(uint3 at, const dim3& size) { return at.y * size.x + at.x; }
KERNEL(own_atomics) {
  const uint3 id = threadIdx, size = blockDim;
  dim3 block = blockIdx;
  auto grid = gridDim;
  atomicMax((float*)out + 200, in[flat(threadIdx, blockDim)]);
  atomicMin((double*)(out + 202), in[id.x] + 1);
  out[flat(id, blockDim)] = block.x + grid.y + size.y;
}
int main() {
  SHOW(own_atomics, dim3(16, 8));
  SHOW(overloads);
  SHOW(bfloat_operators);
  SHOW(half_operators);
  SHOW(eight_bits);
  SHOW(conversions);
  SHOW(atomics);
}
