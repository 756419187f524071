// CUDA's functions that specs lack. Each result has a column of its own.
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define ROW(T, columns) \
  int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= n) return; \
  T* row = out + i * columns

template <class T> __global__ void special(const T* xs, const T* ys, T* out, int n) {
  ROW(T, 10);
  T x = xs[i], y = ys[i], whole, sine, cosine;
  row[0] = log(erfc(2 * x));
  row[1] = log(normcdf(3 * x));
  row[2] = asinh(x * 100);
  row[3] = acosh(1 + y * y + T(0.01));
  row[4] = ldexp(x, i % 7 - 3);
  row[5] = modf(3 * x, &whole);
  row[6] = whole;
  sincospi(x, &sine, &cosine);
  row[7] = sine + 2 * cosine;
  row[8] = lround(x * 8) + 3 * llrint(y * 8);
  row[9] = scalbn(y, 2);
}
template __global__ void special<float>(const float*, const float*, float*, int);
template __global__ void special<double>(const double*, const double*, double*, int);

__global__ void lengths(const float4* points, float* out, int n) {
  ROW(float, 6);
  float4 p = points[i];
  row[0] = norm3df(p.x, p.y, p.z), row[1] = rnorm3df(p.x, p.y, p.z), row[2] = rhypotf(p.x, p.y);
  row[3] = norm4df(p.x, p.y, p.z, p.w), row[4] = rnorm4df(p.x, p.y, p.z, p.w), row[5] = rcbrtf(p.x);
}

__global__ void roundings(const double* xs, double* out, int n) {
  ROW(double, 6);
  double x = xs[i] * 16;
  row[0] = __double2int_rn(x), row[1] = __double2ll_rd(x), row[2] = __double2uint_ru(fabs(x));
  row[3] = __float2ll_rz(x), row[4] = __fma_rn(__dadd_rn(x, 1), __drcp_rn(x), __dsqrt_rn(fabs(x)));
  row[5] = __longlong_as_double(__double_as_longlong(x) & 0x7ff0000000000000);
}

__global__ void bits(const unsigned* seeds, unsigned* out, int n) {
  ROW(unsigned, 13);
  unsigned a = (seeds[i] + i) * 0x9e3779b9u, b = (a ^ a >> 15) * 0x85ebca6bu, c = (b ^ b >> 13) * 0xc2b2ae35u;
  long long wide = (long long)(int)a * (c >> 1) >> (b >> 26);
  row[0] = __brev(a), row[1] = __funnelshift_l(a, b, c), row[2] = __funnelshift_r(a, b, c);
  row[3] = __byte_perm(a, b, c & 0x7777), row[4] = __sad(a, b, c), row[5] = __usad(a, b, c), row[6] = __mulhi(a, b);
  row[7] = __dp4a((int)a, (int)b, i), row[8] = __dp4a(a, b, c), row[12] = __hadd((int)a, (int)b);
  row[9] = __popcll(wide), row[10] = __clzll(wide), row[11] = __ffsll(wide * 256);
}

__global__ void complex_numbers(const cuComplex* as, const cuComplex* bs, cuComplex* out, int n) {
  ROW(cuComplex, 3);
  cuComplex a = as[i], b = bs[i];
  row[0] = cuCdivf(a, b);
  row[1] = cuCfmaf(a, cuConjf(b), cuCsubf(a, b));
  row[2] = make_cuFloatComplex(cuCabsf(a), cuCimagf(cuCmulf(a, b)));
}

__global__ void half_pairs(const half2* as, const half2* bs, half2* out, int n) {
  ROW(half2, 8);
  half2 a = as[i], b = bs[i];
  row[0] = h2rcp(__hadd2(__float2half2_rn(1), h2exp(-a)));
  row[1] = __h2div(__hmin2(a, b), h2sqrt(__habs2(b)));
  row[2] = __hgt2(a, b);
  row[3] = __lows2half2(h2floor(a), h2rint(b));
  row[4] = __lowhigh2highlow(h2sin(a));
  row[5] = __halves2half2(__int2half_rn(__half2int_rd(a.x)), hlog2(__habs(b.y)));
  a *= b, b += a;
  row[6] = a, row[7] = b;
}

__global__ void bfloat_functions(const __nv_bfloat16* xs, __nv_bfloat16* out, int n) {
  ROW(__nv_bfloat16, 3);
  row[0] = hcos(xs[i]), row[1] = hexp2(xs[i]), row[2] = __hisnan(xs[i]) ? xs[i] : htrunc(xs[i]);
}
