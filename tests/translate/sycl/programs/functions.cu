// Each mathematical function, in float and in double, under a branch.
#include <cstdio>

constexpr int points = 7, functions = 66;
#define KEEP(call) out[threadIdx.x] = call, out += points

__global__ void in_float(const double* in, double* out) {
  if (threadIdx.x >= points) return;
  float x = in[threadIdx.x], y = 0.75;
  int n = threadIdx.x - 3;
  KEEP(acosf(x)); KEEP(acoshf(x)); KEEP(asinf(x)); KEEP(asinhf(x)); KEEP(atanf(x)); KEEP(atanhf(x)); KEEP(cbrtf(x));
  KEEP(ceilf(x)); KEEP(cosf(x)); KEEP(coshf(x)); KEEP(cospif(x)); KEEP(erff(x)); KEEP(erfcf(x)); KEEP(erfcinvf(x));
  KEEP(erfcxf(x)); KEEP(erfinvf(x)); KEEP(expf(x)); KEEP(exp10f(x)); KEEP(exp2f(x)); KEEP(expm1f(x)); KEEP(fabsf(x));
  KEEP(floorf(x)); KEEP(ilogbf(x)); KEEP(lgammaf(x)); KEEP(llrintf(x)); KEEP(llroundf(x)); KEEP(logf(x));
  KEEP(log10f(x)); KEEP(log1pf(x)); KEEP(log2f(x)); KEEP(logbf(x)); KEEP(lrintf(x)); KEEP(lroundf(x));
  KEEP(nearbyintf(x)); KEEP(normcdff(x)); KEEP(normcdfinvf(x)); KEEP(rcbrtf(x)); KEEP(rintf(x)); KEEP(roundf(x));
  KEEP(rsqrtf(x)); KEEP(sinf(x)); KEEP(sinhf(x)); KEEP(sinpif(x)); KEEP(sqrtf(x)); KEEP(tanf(x)); KEEP(tanhf(x));
  KEEP(tgammaf(x)); KEEP(truncf(x)); KEEP(atan2f(x, y)); KEEP(copysignf(x, y)); KEEP(fdimf(x, y)); KEEP(fmaxf(x, y));
  KEEP(fminf(x, y)); KEEP(fmodf(x, y)); KEEP(hypotf(x, y)); KEEP(nextafterf(x, y)); KEEP(powf(x, y));
  KEEP(remainderf(x, y)); KEEP(rhypotf(x, y)); KEEP(ldexpf(x, n)); KEEP(scalbnf(x, n)); KEEP(scalblnf(x, n));
  KEEP(frexpf(x, &n)); KEEP(modff(x, &y)); KEEP(remquof(x, y, &n)); KEEP(fmaf(x, y, y));
}

__global__ void in_double(const double* in, double* out) {
  if (threadIdx.x >= points) return;
  double x = in[threadIdx.x], y = 0.75;
  int n = threadIdx.x - 3;
  KEEP(acos(x)); KEEP(acosh(x)); KEEP(asin(x)); KEEP(asinh(x)); KEEP(atan(x)); KEEP(atanh(x)); KEEP(cbrt(x));
  KEEP(ceil(x)); KEEP(cos(x)); KEEP(cosh(x)); KEEP(cospi(x)); KEEP(erf(x)); KEEP(erfc(x)); KEEP(erfcinv(x));
  KEEP(erfcx(x)); KEEP(erfinv(x)); KEEP(exp(x)); KEEP(exp10(x)); KEEP(exp2(x)); KEEP(expm1(x)); KEEP(fabs(x));
  KEEP(floor(x)); KEEP(ilogb(x)); KEEP(lgamma(x)); KEEP(llrint(x)); KEEP(llround(x)); KEEP(log(x)); KEEP(log10(x));
  KEEP(log1p(x)); KEEP(log2(x)); KEEP(logb(x)); KEEP(lrint(x)); KEEP(lround(x)); KEEP(nearbyint(x)); KEEP(normcdf(x));
  KEEP(normcdfinv(x)); KEEP(rcbrt(x)); KEEP(rint(x)); KEEP(round(x)); KEEP(rsqrt(x)); KEEP(sin(x)); KEEP(sinh(x));
  KEEP(sinpi(x)); KEEP(sqrt(x)); KEEP(tan(x)); KEEP(tanh(x)); KEEP(tgamma(x)); KEEP(trunc(x)); KEEP(atan2(x, y));
  KEEP(copysign(x, y)); KEEP(fdim(x, y)); KEEP(fmax(x, y)); KEEP(fmin(x, y)); KEEP(fmod(x, y)); KEEP(hypot(x, y));
  KEEP(nextafter(x, y)); KEEP(pow(x, y)); KEEP(remainder(x, y)); KEEP(rhypot(x, y)); KEEP(ldexp(x, n));
  KEEP(scalbn(x, n)); KEEP(scalbln(x, n)); KEEP(frexp(x, &n)); KEEP(modf(x, &y)); KEEP(remquo(x, y, &n));
  KEEP(fma(x, y, y));
}

int main() {
  const double inputs[points] = {-2.5, -0.3, 0, 1e-20, 0.6, 0.999, 9.25};
  double *in, *out;
  cudaMallocManaged(&in, sizeof inputs), cudaMallocManaged(&out, 2 * functions * sizeof inputs);
  cudaMemcpy(in, inputs, sizeof inputs, cudaMemcpyDefault);
  in_float<<<1, 32>>>(in, out);
  in_double<<<1, 32>>>(in, out + functions * points);
  if (cudaDeviceSynchronize()) return 1;
  for (int i = 0; i < 2 * functions * points; ++i) printf("%.17g%c", out[i], (i + 1) % points ? ' ' : '\n');
}
