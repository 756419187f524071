// Half, bfloat16 and vector types, mathematics, conversions and PTX, as programs usually spell them.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "show.h"

__global__ void halves(int* v) {
  const int t = threadIdx.x;
  __half a = __float2half(v[t] * 0.37f), b = 1.5f;
  half2 p = __floats2half2_rn(v[t], -0.3f), q = __half2half2(a);
  p = __hfma2(p, q, __float2half2_rn(0.5f));
  a = a / b + __hmax(a, b) - (half)2;
  a += __shfl_xor_sync(~0u, a, 1);
  q = __shfl_down_sync(~0u, p, 2);
  v[t] = __half_as_ushort(a) + (a > b) + (int)a + int(__half2float(q.x) + __high2float(p));
  v[t + 64] = *reinterpret_cast<int*>(&p);
  v[t + 128] = static_cast<float>(__hfma(a, b, a)) + (float)__hmul(a, b) + __hge(a, b) + (a == b) + (a ? 1 : 0);
  v[t + 192] = __half2int_rz(__float2half_rd(v[t] / 700.f)) + __half_as_short(__double2half(t / 3.0));
  atomicAdd(reinterpret_cast<half*>(v + 300) + t % 2, __int2half_rn(1));
  atomicAdd(reinterpret_cast<half2*>(v + 303), make_half2(1.f, 2.f));
}

template <class T>
__global__ void generic(int* v) {
  __shared__ T tile[64];
  tile[threadIdx.x] = T(v[threadIdx.x] * 0.11f);
  __syncthreads();
  T sum = 0;
  for (int i = 0; i < 4; ++i) sum += tile[(threadIdx.x + i) % 64];
  sum = sum < T(20) ? -sum : sum;
  v[threadIdx.x] = 64 * static_cast<float>(sum);
}

__global__ void brains(int* v) {
  const int t = threadIdx.x;
  __nv_bfloat162 p = __floats2bfloat162_rn(v[t] * 1.7f, 3.14159f), q = __float2bfloat162_rn(0.3f);
  p = __hfma2(p, q, __hmax2(p, q));
  const float2 wide = __bfloat1622float2(p * q);
  __nv_bfloat16 one = __int2bfloat16_rn(v[t] * 301);
  v[t] = wide.x * 100 + wide.y * 1000 + __bfloat16_as_ushort(one) + __bfloat162int_rz(__hneg(one)) + __hlt(p.x, p.y);
}

__host__ __device__ inline float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y + b.y, a.z + b.z); }
struct __align__(16) Particle { float3 at; unsigned char tag; };
__global__ void vectors(int* v) {
  const int t = threadIdx.x;
  const int4 four = __ldg(reinterpret_cast<const int4*>(v) + t);
  uchar4 bytes = make_uchar4(four.x, four.y * 9, four.z, four.w);
  Particle p{make_float3(four.x, 1, 2) + float3{1, 2, 3}, bytes.y};
  const double2 d = {p.at.x, p.at.z};
  const uint3 id = threadIdx;
  const dim3 size = blockDim;
  reinterpret_cast<uint2*>(v + 512)[t] = make_uint2(d.x * d.y + p.tag + sizeof p, id.x + size.x + *(unsigned*)&bytes);
}

__global__ void mathematics(int* v) {
  const int t = threadIdx.x;
  const float x = v[t] / 10.37f + 0.31f;
  int* out = v + 64 + 14 * t;
  int exponent;
  float whole;
  out[0] = 20 * (tanhf(x) + erff(x) + __logf(x) + __powf(x, 0.5f) + log1pf(x) + atan2f(x, 2));
  out[1] = 20 * (sqrt(x) + exp(-x) + fabs(-x) + pow(x, 2) + std::cos(x) + floor(x) + rsqrt(x));
  out[2] = 100 * (frexpf(x, &exponent) + modff(x, &whole)) + exponent + whole + ldexpf(x, 3) + scalbnf(x, 2);
  out[3] = __float2int_rn(x * 5) + __float2int_rd(-x) + __float2uint_rz(-x) + __float2int_rn(x * 1e12f) / 7;
  out[4] = 100 * __saturatef(x - 3) + fminf(x, FLT_MAX) + fmaxf(x, -INFINITY) + abs(t - 9) + abs(-x) + llabs(-t);
  out[5] = __float_as_int(__fmaf_rn(x, x, 1)) ^ __float_as_int(__fadd_rz(x, 0.1f)) ^ __float_as_int(__frcp_rn(x));
  out[6] = __byte_perm(t * 77777, ~t, 0x7351) ^ __brev(t) ^ __dp4a(t * 0x01020304, -t, 5) ^ __vadd4(t * 99999, 0xf0f0f0f0);
  out[7] = umin(t, 5) + umax(t, 9) + llmax(t, 3) + ullmin(t, 2) + min(t, 7u) + max(1.5, x) + __sad(t, 9, 1);
  out[8] = isfinite(x) + 2 * signbit(-x) + 4 * __isnanf(x) + 8 * (copysignf(1, -x) < 0) + remainderf(x, 2) * 10;
  out[9] = 20 * (erfinvf(x / 11) + normcdfinvf(x / 11) + erfcinvf(x / 11) + erfcxf(x));
  out[10] = 20 * (lgammaf(x) + cbrtf(x) + hypotf(x, 1) + sinhf(x / 4) + exp2f(x / 2) + fdimf(x, 3) + ilogbf(x));
  out[11] = 20 * (__frsqrt_rn(x) + __fsqrt_rn(x) + __fdividef(1, x) + __tanf(x / 9) + __dsqrt_rn(x) + __drcp_rn(x));
  out[12] = __popcll(t * 0x123456789ll) + __ffsll(1ll << t) + __mul24(t, -t) + __umul24(t, t) + nextafterf(x, 0);
  out[13] = 20 * (sin(double(x)) + log(double(x)) + erf(double(x)) + round(x * 2.5) + trunc(-x) + fmod(x, 0.7f));
}

__global__ void out_of_range(int* v) {
  const int t = threadIdx.x;
  v[t] = (1u << (t % 32 + 1)) - 1;
  v[t + 64] = 0xffffffffu >> (32 - t % 32);
}

__device__ __forceinline__ unsigned lanes_below() {
  unsigned mask;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(mask));
  return mask;
}
__global__ void assembly(int* v) {
  __shared__ __align__(128) int tile[256];
  const int t = threadIdx.x;
  const uint32_t at = static_cast<uint32_t>(__cvta_generic_to_shared(tile + 4 * t));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;\n" ::"r"(at), "l"(v + 4 * t));
  asm volatile("cp.async.commit_group;\ncp.async.wait_group 0;" ::: "memory");
  asm volatile("bar.sync 0;");
  unsigned low, high, read, moved, y;
  asm volatile("ld.shared.u32 %0, [%1+4];" : "=r"(read) : "r"(at ^ 16));
  asm("add.cc.u32 %0, %2, %3;\n\taddc.u32 %1, %3, 0;" : "=r"(low), "=r"(high) : "r"(0xfffffff0u), "r"(read));
  asm volatile("{ .reg .pred p; .reg .u32 r; shfl.sync.up.b32 r|p, %1, 1, 0, -1; @p add.u32 r, r, %1; mov.u32 %0, r; }"
               : "=r"(moved) : "r"(low));
  asm("bfi.b32 %0, %1, %2, 8, 4;" : "=r"(high) : "r"(t), "r"(high));
  asm("mov.u32 %0, %%ntid.x;" : "=r"(y));
  asm volatile("red.global.add.s32 [%0], %1;" ::"l"(v + 999), "r"(t));
  v[t + 512] = high + moved + __popc(lanes_below()) + y;
}

int main() {
  SHOW(halves, 1, 64);
  SHOW(generic<half>, 1, 64);
  using Brain = __nv_bfloat16;
  SHOW(generic<Brain>, 1, 64);
  SHOW(generic<double>, 1, 64);
  SHOW(brains, 1, 64);
  SHOW(vectors, 1, 64);
  SHOW(mathematics, 1, 16);
  SHOW(out_of_range, 1, 64);
  SHOW(assembly, 1, 64);
  printf("%g %g\n", __half2float(__float2half(0.1f)), float(__nv_bfloat16(0.1f)));
}
