// CUDA's mathematics and its intrinsics on numbers, for the lifter.

// The functions that specs lack, from those that they have. These are called when no overload of the author's fits.
template <class T> T portkit_nearbyint(T x) { return rint(x); }
template <class T> T portkit_exp10(T x) { return pow(T(10), x); }
template <class T> T portkit_log10(T x) { return log2(x) * T(0.30102999566398119521); }
template <class T> T portkit_fma(T a, T b, T c) { return a * b + c; }
template <class T> T portkit_fdivide(T a, T b) { return a / b; }
template <class T> T portkit_fdim(T a, T b) { return a <= b ? T(0) : a - b; }
template <class T> T portkit_saturate(T x) { return fmin(fmax(x, T(0)), T(1)); }
template <class T> T portkit_atan(T x) { return atan2(x, T(1)); }
template <class T> T portkit_asin(T x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
template <class T> T portkit_acos(T x) { return atan2(sqrt((1 - x) * (1 + x)), x); }
template <class T> T portkit_atanh(T x) { return (log1p(x) - log1p(-x)) / 2; }
template <class T> T portkit_sinpi(T x) { return sin(T(M_PI) * fmod(x, T(2))); }
template <class T> T portkit_cospi(T x) { return cos(T(M_PI) * fmod(x, T(2))); }
template <class T> T portkit_asinh(T x) {
  T size = fabs(x);
  return copysign(size > 1e9f ? log(size) + T(M_LN2) : log1p(size + size * size / (1 + sqrt(1 + size * size))), x);
}
template <class T> T portkit_acosh(T x) { return x > 1e9f ? log(x) + T(M_LN2) : log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)); }
template <class T> T portkit_normcdf(T x) { return erfc(-x * T(M_SQRT1_2)) / 2; }
template <class T> T portkit_rcbrt(T x) { return 1 / cbrt(x); }
template <class T> T portkit_rhypot(T a, T b) { return 1 / hypot(a, b); }
template <class T> T portkit_norm3d(T a, T b, T c) { return hypot(hypot(a, b), c); }
template <class T> T portkit_rnorm3d(T a, T b, T c) { return 1 / norm3d(a, b, c); }
template <class T> T portkit_norm4d(T a, T b, T c, T d) { return hypot(hypot(a, b), hypot(c, d)); }
template <class T> T portkit_rnorm4d(T a, T b, T c, T d) { return 1 / norm4d(a, b, c, d); }
template <class T> long portkit_lrint(T x) { return rint(x); }
template <class T> long portkit_llrint(T x) { return rint(x); }
template <class T> long portkit_lround(T x) { return round(x); }
template <class T> long portkit_llround(T x) { return round(x); }
// In two steps, since the power alone may overflow where the result does not.
template <class T> T ldexp(T x, int power) { return x * exp2(T(power >> 1)) * exp2(T(power - (power >> 1))); }
template <class T> T scalbn(T x, int power) { return ldexp(x, power); }
float ldexpf(float x, int power) { return ldexp(x, power); }
float scalbnf(float x, int power) { return ldexp(x, power); }
template <class T> T modf(T x, T* whole) { *whole = trunc(x); return isinf(x) ? T(0) : x - *whole; }
float modff(float x, float* whole) { return modf(x, whole); }
template <class T> void sincospi(T x, T* s, T* c) { *s = sinpi(x); *c = cospi(x); }
void sincospif(float x, float* s, float* c) { sincospi(x, s, c); }
template <class T> bool signbit(T x) { return x < 0 || 1 / x < 0; }
template <class T> T clamp(T x, T low, T high) { return x < low ? low : high < x ? high : x; }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isinf(T x) { return fabs(x) == INFINITY; }
template <class T> bool isfinite(T x) { return fabs(x) < INFINITY; }
template <class T> void sincos(T x, T* s, T* c) { *s = sin(x); *c = cos(x); }
void sincosf(float x, float* s, float* c) { sincos(x, s, c); }
void __sincosf(float x, float* s, float* c) { sincos(x, s, c); }

#define PORTKIT_ROUNDED(T, letter) \
  T __##letter##add_rn(T a, T b) { return a + b; } \
  T __##letter##sub_rn(T a, T b) { return a - b; } \
  T __##letter##mul_rn(T a, T b) { return a * b; } \
  T __##letter##div_rn(T a, T b) { return a / b; } \
  T __##letter##rcp_rn(T x) { return 1 / x; } \
  T __##letter##sqrt_rn(T x) { return sqrt(x); }
PORTKIT_ROUNDED(float, f)
PORTKIT_ROUNDED(double, d)
float __fmaf_rn(float a, float b, float c) { return a * b + c; }
double __fma_rn(double a, double b, double c) { return a * b + c; }
float __frsqrt_rn(float x) { return rsqrtf(x); }

#define PORTKIT_CONVERSIONS(F, I, integer) \
  F __##integer##2##F##_rn(I x) { return x; } \
  I __##F##2##integer##_rz(F x) { return x; } \
  I __##F##2##integer##_rn(F x) { return rint(x); } \
  I __##F##2##integer##_rd(F x) { return floor(x); } \
  I __##F##2##integer##_ru(F x) { return ceil(x); }
PORTKIT_CONVERSIONS(float, int, int)
PORTKIT_CONVERSIONS(float, unsigned, uint)
PORTKIT_CONVERSIONS(float, long, ll)
PORTKIT_CONVERSIONS(double, int, int)
PORTKIT_CONVERSIONS(double, unsigned, uint)
PORTKIT_CONVERSIONS(double, long, ll)
float __double2float_rn(double x) { return x; }
double __longlong_as_double(long x) { return *(double*)&x; }
long __double_as_longlong(double x) { return *(long*)&x; }
float __int_as_float(int x) { return *(float*)&x; }
float __uint_as_float(unsigned x) { return *(float*)&x; }
int __float_as_int(float x) { return *(int*)&x; }
unsigned __float_as_uint(float x) { return *(unsigned*)&x; }

int __mulhi(int a, int b) { return (long)a * b >> 32; }
unsigned __umulhi(unsigned a, unsigned b) { return (a * (long)(b >> 16) + (a * (long)(b & 0xffff) >> 16)) >> 16; }
int __popc(unsigned x) {
  x -= (x >> 1) & 0x55555555u;
  x = (x & 0x33333333u) + ((x >> 2) & 0x33333333u);
  return (((x + (x >> 4)) & 0x0f0f0f0fu) * 0x01010101u) >> 24;
}
int __clz(unsigned x) {
  x |= x >> 1, x |= x >> 2, x |= x >> 4, x |= x >> 8, x |= x >> 16;
  return 32 - __popc(x);
}
int __ffs(unsigned x) { return x ? __popc(x ^ (x - 1)) : 0; }
int __popcll(long x) { return __popc(x) + __popc(x >> 32); }
int __clzll(long x) { return x >> 32 ? __clz(x >> 32) : 32 + __clz(x); }
int __ffsll(long x) { return (unsigned)x ? __ffs(x) : x ? 32 + __ffs(x >> 32) : 0; }
unsigned __brev(unsigned x) {
  x = x >> 1 & 0x55555555u | (x & 0x55555555u) << 1;
  x = x >> 2 & 0x33333333u | (x & 0x33333333u) << 2;
  x = x >> 4 & 0x0f0f0f0fu | (x & 0x0f0f0f0fu) << 4;
  x = x >> 8 & 0x00ff00ffu | (x & 0x00ff00ffu) << 8;
  return x >> 16 | x << 16;
}
unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return high << (by & 31) | low >> 1 >> (~by & 31); }
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return low >> (by & 31) | high << 1 << (~by & 31); }
unsigned portkit_byte(unsigned low, unsigned high, unsigned at) { return (at & 4 ? high : low) >> 8 * (at & 3) & 255; }
unsigned __byte_perm(unsigned a, unsigned b, unsigned at) {
  return portkit_byte(a, b, at) | portkit_byte(a, b, at >> 4) << 8 | portkit_byte(a, b, at >> 8) << 16 |
         portkit_byte(a, b, at >> 12) << 24;
}
unsigned __sad(int a, int b, unsigned sum) { return (a < b ? (unsigned)b - a : (unsigned)a - b) + sum; }
unsigned __usad(unsigned a, unsigned b, unsigned sum) { return (a < b ? b - a : a - b) + sum; }
// The shifts extend a byte's sign if T has one.
#define PORTKIT_BYTE_PRODUCT(shift) (a << shift >> 24) * (b << shift >> 24)
template <class T> T portkit_dp4a(T a, T b) {
  return PORTKIT_BYTE_PRODUCT(0) + PORTKIT_BYTE_PRODUCT(8) + PORTKIT_BYTE_PRODUCT(16) + PORTKIT_BYTE_PRODUCT(24);
}
int __dp4a(int a, int b, int sum) { return sum + portkit_dp4a(a, b); }
unsigned __dp4a(unsigned a, unsigned b, unsigned sum) { return sum + portkit_dp4a(a, b); }
int __dp4a(char4 a, char4 b, int sum) { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

typedef float2 cuComplex, cuFloatComplex, cufftComplex;
typedef double2 cuDoubleComplex;
#define PORTKIT_COMPLEX(T, C, suffix) \
  C make_##C(T real, T imaginary) { return {real, imaginary}; } \
  T cuCreal##suffix(C a) { return a.x; } \
  T cuCimag##suffix(C a) { return a.y; } \
  T cuCabs##suffix(C a) { return hypot(a.x, a.y); } \
  C cuConj##suffix(C a) { return {a.x, -a.y}; } \
  C cuCadd##suffix(C a, C b) { return {a.x + b.x, a.y + b.y}; } \
  C cuCsub##suffix(C a, C b) { return {a.x - b.x, a.y - b.y}; } \
  C cuCmul##suffix(C a, C b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  C cuCfma##suffix(C a, C b, C c) { return cuCadd##suffix(cuCmul##suffix(a, b), c); } \
  C cuCdiv##suffix(C a, C b) { \
    T size = cuCabs##suffix(b); \
    return cuCmul##suffix(make_##C(a.x / size, a.y / size), make_##C(b.x / size, -b.y / size)); \
  }
PORTKIT_COMPLEX(float, cuFloatComplex, f)
PORTKIT_COMPLEX(double, cuDoubleComplex, )
cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
