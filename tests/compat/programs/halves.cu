// Half, bfloat16, fp8 and fp4.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "harness.h"

__device__ u64 result_bits(__half x) { return as_halves(bit_cast<u16>(x)); }
__device__ u64 result_bits(__half2 x) { return as_halves(bit_cast<u32>(x)); }
__device__ u64 result_bits(__nv_bfloat16 x) { return as_bfloats(bit_cast<u16>(x)); }
__device__ u64 result_bits(__nv_bfloat162 x) { return as_bfloats(bit_cast<u32>(x)); }

template <class Half, class Two>
__global__ void arithmetic(Recorder record, Two* totals) {
  const Half a = bit_cast<Half>(half_bits(0)), b = bit_cast<Half>(half_bits(1)), c = bit_cast<Half>(half_bits(2));
  const Two x = bit_cast<Two>(half_pair_bits(0)), y = bit_cast<Two>(half_pair_bits(1)), z = bit_cast<Two>(half_pair_bits(2));
  RECORD(__hadd_rn(__hmul_rn(a, b), c));
  RECORD(__hisinf(a));
  RECORD(__hisnan2(x));
  RECORD(__hcmadd(x, y, z));
  RECORD(__hne(a, b));
  RECORD(__ldcg(totals) + __ldcs(totals) + __ldg(totals));
  RECORD_NEAR(htanh(Half(tame())));
  RECORD_NEAR(h2tanh(Two(Half(tame()), Half(-tame()))).y);
  RECORD(__hadd_rn(a, b)); RECORD(__hadd_sat(a, b)); RECORD(__hsub_rn(a, b)); RECORD(__hsub_sat(a, b));
  RECORD(__hmul_rn(a, b)); RECORD(__hmul_sat(a, b)); RECORD(__hmin(a, b)); RECORD(__hmin_nan(a, b));
  RECORD(__hmax(a, b)); RECORD(__hmax_nan(a, b)); RECORD(__heq(a, b)); RECORD(__hequ(a, b)); RECORD(__hlt(a, b));
  RECORD(__hltu(a, b)); RECORD(__hge(a, b)); RECORD(__hgeu(a, b)); RECORD(__hneu(a, b));
  RECORD(__hfma(a, b, c)); RECORD(__hfma_relu(a, b, c)); RECORD(__hfma_sat(a, b, c));
  RECORD(__hadd2(x, y)); RECORD(__hadd2_rn(x, y)); RECORD(__hadd2_sat(x, y)); RECORD(__hsub2(x, y));
  RECORD(__hsub2_rn(x, y)); RECORD(__hsub2_sat(x, y)); RECORD(__hmul2(x, y)); RECORD(__hmul2_rn(x, y));
  RECORD(__hmul2_sat(x, y)); RECORD(__hmin2(x, y)); RECORD(__hmin2_nan(x, y)); RECORD(__hmax2(x, y));
  RECORD(__hmax2_nan(x, y)); RECORD(__heq2(x, y)); RECORD(__heq2_mask(x, y)); RECORD(__hequ2(x, y));
  RECORD(__hequ2_mask(x, y)); RECORD(__hne2(x, y)); RECORD(__hne2_mask(x, y)); RECORD(__hneu2(x, y));
  RECORD(__hneu2_mask(x, y)); RECORD(__hlt2(x, y)); RECORD(__hlt2_mask(x, y)); RECORD(__hltu2(x, y));
  RECORD(__hltu2_mask(x, y)); RECORD(__hle2(x, y)); RECORD(__hle2_mask(x, y)); RECORD(__hleu2(x, y));
  RECORD(__hleu2_mask(x, y)); RECORD(__hgt2(x, y)); RECORD(__hgt2_mask(x, y)); RECORD(__hgtu2(x, y));
  RECORD(__hgtu2_mask(x, y)); RECORD(__hge2(x, y)); RECORD(__hge2_mask(x, y)); RECORD(__hgeu2(x, y));
  RECORD(__hgeu2_mask(x, y)); RECORD(__hbeq2(x, y)); RECORD(__hbequ2(x, y)); RECORD(__hbne2(x, y));
  RECORD(__hbneu2(x, y)); RECORD(__hblt2(x, y)); RECORD(__hbltu2(x, y)); RECORD(__hble2(x, y)); RECORD(__hbleu2(x, y));
  RECORD(__hbgt2(x, y)); RECORD(__hbgtu2(x, y)); RECORD(__hbge2(x, y)); RECORD(__hbgeu2(x, y));
  RECORD(__hfma2_relu(x, y, z)); RECORD(__hfma2_sat(x, y, z));
  __shared__ __align__(4) char storage[8];
  Two* const pair = (Two*)storage;
  if (threadIdx.x < 2) pair[threadIdx.x] = Two(Half(0.f), Half(0.f));
  __syncthreads();
  atomicAdd(pair, Two(Half(1.f), Half(threadIdx.x % 2 * -0.5f)));
  atomicAdd((Half*)&pair[1] + (threadIdx.x % 3 == 0), Half(1.f));
  __syncthreads();
  record("atomicAdd", pair[threadIdx.x % 2]);
}

__global__ void conversions(Recorder record) {
  const __half h = __ushort_as_half(half_bits(0));
  const __nv_bfloat16 b = __ushort_as_bfloat16(half_bits(0));
  const float f = real(0), g = real(1);
  const double d = long_real(0);
  const u32 w = word(0);
  const u64 l = long_word(0);
  RECORD(__bfloat16_as_short(b) + __bfloat16_as_ushort(__short_as_bfloat16(w)));
  RECORD(__floats2bfloat162_rn(f, g));
  RECORD(__float2bfloat162_rn(f));
  RECORD(make_bfloat162(b, __float2bfloat16(g)));
  RECORD(__half2short_rn(h)); RECORD(__half2short_rz(h)); RECORD(__half2short_rd(h)); RECORD(__half2short_ru(h));
  RECORD(__half2ushort_rn(h)); RECORD(__half2ushort_rz(h)); RECORD(__half2ushort_rd(h)); RECORD(__half2ushort_ru(h));
  RECORD(__half2int_rn(h)); RECORD(__half2int_rz(h)); RECORD(__half2int_rd(h)); RECORD(__half2int_ru(h));
  RECORD(__half2uint_rn(h)); RECORD(__half2uint_rz(h)); RECORD(__half2uint_rd(h)); RECORD(__half2uint_ru(h));
  RECORD(__half2ll_rn(h)); RECORD(__half2ll_rz(h)); RECORD(__half2ll_rd(h)); RECORD(__half2ll_ru(h));
  RECORD(__half2ull_rn(h)); RECORD(__half2ull_rz(h)); RECORD(__half2ull_rd(h)); RECORD(__half2ull_ru(h));
  RECORD(__half2char_rz(h)); RECORD(__half2uchar_rz(h));
  RECORD(__bfloat162short_rn(b)); RECORD(__bfloat162short_rz(b)); RECORD(__bfloat162short_rd(b));
  RECORD(__bfloat162short_ru(b)); RECORD(__bfloat162ushort_rn(b)); RECORD(__bfloat162ushort_rz(b));
  RECORD(__bfloat162ushort_rd(b)); RECORD(__bfloat162ushort_ru(b)); RECORD(__bfloat162int_rn(b));
  RECORD(__bfloat162int_rz(b)); RECORD(__bfloat162int_rd(b)); RECORD(__bfloat162int_ru(b));
  RECORD(__bfloat162uint_rn(b)); RECORD(__bfloat162uint_rz(b)); RECORD(__bfloat162uint_rd(b));
  RECORD(__bfloat162uint_ru(b)); RECORD(__bfloat162ll_rn(b)); RECORD(__bfloat162ll_rz(b)); RECORD(__bfloat162ll_rd(b));
  RECORD(__bfloat162ll_ru(b)); RECORD(__bfloat162ull_rn(b)); RECORD(__bfloat162ull_rz(b)); RECORD(__bfloat162ull_rd(b));
  RECORD(__bfloat162ull_ru(b)); RECORD(__bfloat162char_rz(b)); RECORD(__bfloat162uchar_rz(b));
  RECORD(__short2half_rn(w)); RECORD(__short2half_rz(w)); RECORD(__short2half_rd(w)); RECORD(__short2half_ru(w));
  RECORD(__short2bfloat16_rn(w)); RECORD(__short2bfloat16_rz(w)); RECORD(__short2bfloat16_rd(w));
  RECORD(__short2bfloat16_ru(w)); RECORD(__ushort2half_rn(w)); RECORD(__ushort2half_rz(w)); RECORD(__ushort2half_rd(w));
  RECORD(__ushort2half_ru(w)); RECORD(__ushort2bfloat16_rn(w)); RECORD(__ushort2bfloat16_rz(w));
  RECORD(__ushort2bfloat16_rd(w)); RECORD(__ushort2bfloat16_ru(w)); RECORD(__int2half_rn(w)); RECORD(__int2half_rz(w));
  RECORD(__int2half_rd(w)); RECORD(__int2half_ru(w)); RECORD(__int2bfloat16_rn(w)); RECORD(__int2bfloat16_rz(w));
  RECORD(__int2bfloat16_rd(w)); RECORD(__int2bfloat16_ru(w)); RECORD(__uint2half_rn(w)); RECORD(__uint2half_rz(w));
  RECORD(__uint2half_rd(w)); RECORD(__uint2half_ru(w)); RECORD(__uint2bfloat16_rn(w)); RECORD(__uint2bfloat16_rz(w));
  RECORD(__uint2bfloat16_rd(w)); RECORD(__uint2bfloat16_ru(w));
  RECORD(__ll2half_rn(l)); RECORD(__ll2half_rz(l)); RECORD(__ll2half_rd(l)); RECORD(__ll2half_ru(l));
  RECORD(__ll2bfloat16_rn(l)); RECORD(__ll2bfloat16_rz(l)); RECORD(__ll2bfloat16_rd(l)); RECORD(__ll2bfloat16_ru(l));
  RECORD(__ull2half_rn(l)); RECORD(__ull2half_rz(l)); RECORD(__ull2half_rd(l)); RECORD(__ull2half_ru(l));
  RECORD(__ull2bfloat16_rn(l)); RECORD(__ull2bfloat16_rz(l)); RECORD(__ull2bfloat16_rd(l));
  RECORD(__ull2bfloat16_ru(l));
  RECORD(__float2half_rn(f)); RECORD(__float2half_rz(f)); RECORD(__float2half_rd(f)); RECORD(__float2half_ru(f));
  RECORD(__float2bfloat16_rn(f)); RECORD(__float2bfloat16_rz(f)); RECORD(__float2bfloat16_rd(f));
  RECORD(__float2bfloat16_ru(f));
  RECORD(__double2half(d)); RECORD(__double2bfloat16(d));
}

template <class One, class Two, class Four>
__global__ void tiny(Recorder record) {
  const __half2 h = bit_cast<__half2>(half_pair_bits(0));
  const __nv_bfloat162 b = bit_cast<__nv_bfloat162>(half_pair_bits(0));
  const float f = real(0), g = real(1);
  const One one = bit_cast<One>(thread());
  RECORD(One(f).__x);
  RECORD(One(long_real(0)).__x);
  RECORD(One(h.x).__x);
  RECORD(One(b.x).__x);
  RECORD(One(int(thread()) - 600).__x);
  RECORD(Two(make_float2(f, g)).__x);
  RECORD(Two(h).__x);
  RECORD(Four(make_float4(f, g, 1.3f, real(2))).__x);
  RECORD(Four(h, __lowhigh2highlow(h)).__x);
  RECORD(float(one));
  RECORD(__half(one));
  RECORD(int(one));
  RECORD(__half2(bit_cast<Two>(word(0))));
  RECORD(float2(bit_cast<Two>(word(0))).y);
  RECORD(float4(bit_cast<Four>(word(0))).z);
}

__global__ void raw(Recorder record, __nv_saturation_t saturation, __nv_fp8_interpretation_t format) {
  RECORD(__nv_cvt_float_to_fp8(real(0), saturation, format));
  RECORD(__nv_cvt_double2_to_fp8x2(make_double2(long_real(0), long_real(1)), saturation, format));
  RECORD(__nv_cvt_halfraw2_to_fp8x2(bit_cast<__half2_raw>(half_pair_bits(0)), saturation, format));
  RECORD(__nv_cvt_bfloat16raw_to_fp8(bit_cast<__nv_bfloat16_raw>(half_bits(0)), saturation, format));
  RECORD(__half2(__nv_cvt_fp8x2_to_halfraw2(thread() * 257 + 3, format)));
  RECORD(__half2(__nv_cvt_fp4x2_to_halfraw2(thread(), __NV_E2M1)));
  RECORD(__nv_bfloat16(__nv_cvt_e8m0_to_bf16raw(thread())));
}

void run_all() {
  void* totals;
  CHECK(cudaMalloc(&totals, 4));
  CHECK(cudaMemset(totals, 0x3c, 4));
  run("half ", arithmetic<__half, __half2>, 8, 256, (__half2*)totals);
  run("bfloat16 ", arithmetic<__nv_bfloat16, __nv_bfloat162>, 8, 256, (__nv_bfloat162*)totals);
  run("", conversions, 8, 256);
  run("e4m3 ", tiny<__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3>, 8, 256);
  run("e5m2 ", tiny<__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2>, 8, 256);
  run("e4m3 unsaturated ", raw, 8, 256, __NV_NOSAT, __NV_E4M3);
  run("e5m2 unsaturated ", raw, 8, 256, __NV_NOSAT, __NV_E5M2);
  run("e5m2 saturated ", raw, 8, 256, __NV_SATFINITE, __NV_E5M2);
}
