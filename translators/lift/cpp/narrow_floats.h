// The functions of cuda_fp16.h and cuda_bf16.h, for the lifter.

#define PORTKIT_PAIRED(P, name, single) P name(P a, P b) { return {single(a.x, b.x), single(a.y, b.y)}; }
#define PORTKIT_OPERATOR(T, P, op, name, paired) \
  T name(T a, T b) { return a op b; } \
  P operator op(P a, P b) { return {a.x op b.x, a.y op b.y}; } \
  P& operator op##=(P& a, P b) { a = a op b; return a; } \
  PORTKIT_PAIRED(P, paired, name)
#define PORTKIT_COMPARISON(T, P, op, name) \
  bool __h##name(T a, T b) { return a op b; } \
  P __h##name##2(P a, P b) { return {T(a.x op b.x), T(a.y op b.y)}; }
#define PORTKIT_UNARY(T, P, name, paired, result) \
  T name(T narrow) { float x = narrow; return result; } \
  P paired(P a) { return {name(a.x), name(a.y)}; }
#define PORTKIT_FUNCTION(T, P, name) PORTKIT_UNARY(T, P, h##name, h2##name, name##f(x))
#define PORTKIT_NARROW(T, P, name) \
  struct __align__(4) P { T x, y; }; \
  typedef P name##2; \
  P make_##name##2(T x, T y) { return {x, y}; } \
  T __float2##name(float x) { return x; } \
  T __float2##name##_rn(float x) { return x; } \
  T __double2##name(double x) { return x; } \
  T __int2##name##_rn(int x) { return x; } \
  T __uint2##name##_rn(unsigned x) { return x; } \
  T __short2##name##_rn(short x) { return x; } \
  int __##name##2int_rn(T x) { return rintf(x); } \
  int __##name##2int_rz(T x) { return (float)x; } \
  int __##name##2int_rd(T x) { return floorf(x); } \
  int __##name##2int_ru(T x) { return ceilf(x); } \
  short __##name##_as_short(T x) { return *(short*)&x; } \
  ushort __##name##_as_ushort(T x) { return *(ushort*)&x; } \
  T __short_as_##name(short x) { return *(T*)&x; } \
  T __ushort_as_##name(ushort x) { return *(T*)&x; } \
  P atomicAdd(P* p, P a) { return {atomicAdd(&p->x, a.x), atomicAdd(&p->y, a.y)}; } \
  P __float2##name##2_rn(float x) { return {x, x}; } \
  P __floats2##name##2_rn(float x, float y) { return {x, y}; } \
  P __float22##name##2_rn(float2 a) { return {a.x, a.y}; } \
  float __##name##2float(T x) { return x; } \
  float2 __##name##22float2(P a) { return {a.x, a.y}; } \
  float __low2float(P a) { return a.x; } \
  float __high2float(P a) { return a.y; } \
  T __low2##name(P a) { return a.x; } \
  T __high2##name(P a) { return a.y; } \
  P __low2##name##2(P a) { return {a.x, a.x}; } \
  P __high2##name##2(P a) { return {a.y, a.y}; } \
  P __lows2##name##2(P a, P b) { return {a.x, b.x}; } \
  P __highs2##name##2(P a, P b) { return {a.y, b.y}; } \
  P __lowhigh2highlow(P a) { return {a.y, a.x}; } \
  P __halves2##name##2(T x, T y) { return {x, y}; } \
  P __##name##2##name##2(T x) { return {x, x}; } \
  PORTKIT_OPERATOR(T, P, +, __hadd, __hadd2) \
  PORTKIT_OPERATOR(T, P, -, __hsub, __hsub2) \
  PORTKIT_OPERATOR(T, P, *, __hmul, __hmul2) \
  PORTKIT_OPERATOR(T, P, /, __hdiv, __h2div) \
  PORTKIT_COMPARISON(T, P, >, gt) PORTKIT_COMPARISON(T, P, >=, ge) PORTKIT_COMPARISON(T, P, ==, eq) \
  PORTKIT_COMPARISON(T, P, <, lt) PORTKIT_COMPARISON(T, P, <=, le) \
  bool __hne(T a, T b) { return a < b || b < a; } \
  bool __hisnan(T a) { return a != a; } \
  int __hisinf(T a) { return ((float)a == INFINITY) - ((float)a == -INFINITY); } \
  T __hmax(T a, T b) { return fmaxf(a, b); } \
  T __hmin(T a, T b) { return fminf(a, b); } \
  PORTKIT_PAIRED(P, __hmax2, __hmax) \
  PORTKIT_PAIRED(P, __hmin2, __hmin) \
  T __hfma(T a, T b, T c) { return (float)a * (float)b + (float)c; } \
  P __hfma2(P a, P b, P c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  PORTKIT_UNARY(T, P, __habs, __habs2, fabsf(x)) \
  PORTKIT_UNARY(T, P, __hneg, __hneg2, -x) \
  PORTKIT_UNARY(T, P, hrcp, h2rcp, 1 / x) \
  P operator-(P a) { return __hneg2(a); } \
  PORTKIT_FUNCTION(T, P, exp) PORTKIT_FUNCTION(T, P, exp2) PORTKIT_FUNCTION(T, P, exp10) \
  PORTKIT_FUNCTION(T, P, log) PORTKIT_FUNCTION(T, P, log2) PORTKIT_FUNCTION(T, P, log10) \
  PORTKIT_FUNCTION(T, P, sqrt) PORTKIT_FUNCTION(T, P, rsqrt) \
  PORTKIT_FUNCTION(T, P, sin) PORTKIT_FUNCTION(T, P, cos) PORTKIT_FUNCTION(T, P, tanh) \
  PORTKIT_FUNCTION(T, P, floor) PORTKIT_FUNCTION(T, P, ceil) PORTKIT_FUNCTION(T, P, trunc) PORTKIT_FUNCTION(T, P, rint)
PORTKIT_NARROW(__half, __half2, half)
PORTKIT_NARROW(__nv_bfloat16, __nv_bfloat162, bfloat16)

// On integers, the name means their mean.
int __hadd(int a, int b) { return ((long)a + b) >> 1; }
