// Written by portkit. <cuComplex.h>, under CUDA's own names.
#pragma once

#include "portkit_sycl.h"

using cuFloatComplex = float2;
using cuDoubleComplex = double2;
using cuComplex = cuFloatComplex;

#define PK_COMPLEX(Complex, T, f)                                                                     \
  PK_DEVICE Complex make_##Complex(T real, T imaginary) { return {real, imaginary}; }                 \
  PK_DEVICE T cuCreal##f(Complex z) { return z.x; }                                                   \
  PK_DEVICE T cuCimag##f(Complex z) { return z.y; }                                                   \
  PK_DEVICE T cuCabs##f(Complex z) { return std::hypot(z.x, z.y); }                                   \
  PK_DEVICE Complex cuConj##f(Complex z) { return {z.x, -z.y}; }                                      \
  PK_DEVICE Complex cuCadd##f(Complex a, Complex b) { return {a.x + b.x, a.y + b.y}; }                \
  PK_DEVICE Complex cuCsub##f(Complex a, Complex b) { return {a.x - b.x, a.y - b.y}; }                \
  PK_DEVICE Complex cuCmul##f(Complex a, Complex b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; } \
  PK_DEVICE Complex cuCfma##f(Complex a, Complex b, Complex c) {                                      \
    return {a.x * b.x + c.x - a.y * b.y, a.x * b.y + c.y + a.y * b.x};                                \
  }                                                                                                   \
  /* Both are scaled first, so that the divisor's square neither overflows nor vanishes. */           \
  PK_DEVICE Complex cuCdiv##f(Complex a, Complex b) {                                                 \
    const T scale = 1 / (std::fabs(b.x) + std::fabs(b.y));                                            \
    a = {a.x * scale, a.y * scale}, b = {b.x * scale, b.y * scale};                                   \
    const T inverse = 1 / (b.x * b.x + b.y * b.y);                                                    \
    return {(a.x * b.x + a.y * b.y) * inverse, (a.y * b.x - a.x * b.y) * inverse};                    \
  }
PK_COMPLEX(cuFloatComplex, float, f)
PK_COMPLEX(cuDoubleComplex, double, )
#undef PK_COMPLEX

PK_DEVICE cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
PK_DEVICE cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
PK_DEVICE cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
