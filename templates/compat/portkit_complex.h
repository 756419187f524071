// Written by portkit. <cuComplex.h>, under CUDA's own names. HIP's moduli and quotients overflow long before these do.
// It needs no more than C99 or C++11.
#pragma once

#include "portkit_vectors.h"

#include <math.h>

#define PORTKIT_COMPLEX

typedef float2 cuFloatComplex;
typedef double2 cuDoubleComplex;
typedef cuFloatComplex cuComplex;

#define PK_FUNCTION PK_ANYWHERE static inline
#define PK_COMPLEX(Complex, T, f)                                                                              \
  PK_FUNCTION Complex make_##Complex(T real, T imaginary) { return make_##T##2(real, imaginary); }             \
  PK_FUNCTION T cuCreal##f(Complex z) { return z.x; }                                                          \
  PK_FUNCTION T cuCimag##f(Complex z) { return z.y; }                                                          \
  PK_FUNCTION T cuCabs##f(Complex z) { return z.x != z.x || z.y != z.y ? z.x + z.y : hypot##f(z.x, z.y); }     \
  PK_FUNCTION Complex cuConj##f(Complex z) { return make_##Complex(z.x, -z.y); }                               \
  PK_FUNCTION Complex cuCadd##f(Complex a, Complex b) { return make_##Complex(a.x + b.x, a.y + b.y); }         \
  PK_FUNCTION Complex cuCsub##f(Complex a, Complex b) { return make_##Complex(a.x - b.x, a.y - b.y); }         \
  PK_FUNCTION Complex cuCmul##f(Complex a, Complex b) {                                                        \
    return make_##Complex(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);                                       \
  }                                                                                                            \
  PK_FUNCTION Complex cuCfma##f(Complex a, Complex b, Complex c) {                                             \
    return make_##Complex(a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x);                           \
  }                                                                                                            \
  /* Both are scaled first, so that the divisor's square neither overflows nor vanishes. */                    \
  PK_FUNCTION Complex cuCdiv##f(Complex a, Complex b) {                                                        \
    const T scale = 1 / (fabs##f(b.x) + fabs##f(b.y));                                                         \
    a = make_##Complex(a.x * scale, a.y * scale), b = make_##Complex(b.x * scale, b.y * scale);                \
    const T inverse = 1 / (b.x * b.x + b.y * b.y);                                                             \
    return make_##Complex((a.x * b.x + a.y * b.y) * inverse, (a.y * b.x - a.x * b.y) * inverse);               \
  }
PK_COMPLEX(cuFloatComplex, float, f)
PK_COMPLEX(cuDoubleComplex, double, )
#undef PK_COMPLEX

PK_FUNCTION cuComplex make_cuComplex(float real, float imaginary) { return make_float2(real, imaginary); }
PK_FUNCTION cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return make_double2(z.x, z.y); }
PK_FUNCTION cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return make_float2((float)z.x, (float)z.y); }
#undef PK_FUNCTION
