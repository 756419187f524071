// Written by portkit. Overloads that CUDA has and HIP lacks. Without them a call fails, or computes in double.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

// Templates, so that the same overload from a newer HIP, or the program's own, is preferred and does not clash.
#define PK_OVERLOAD template <int = 0> PK_DEVICE

#define PK_OF_FLOAT(name) \
  PK_OVERLOAD float name(float x) { return name##f(x); }
PK_OF_FLOAT(rsqrt) PK_OF_FLOAT(rcbrt) PK_OF_FLOAT(exp10) PK_OF_FLOAT(sinpi) PK_OF_FLOAT(cospi)
PK_OF_FLOAT(erfinv) PK_OF_FLOAT(erfcinv) PK_OF_FLOAT(erfcx) PK_OF_FLOAT(normcdf) PK_OF_FLOAT(normcdfinv)
PK_OF_FLOAT(j0) PK_OF_FLOAT(j1) PK_OF_FLOAT(y0) PK_OF_FLOAT(y1) PK_OF_FLOAT(cyl_bessel_i0) PK_OF_FLOAT(cyl_bessel_i1)
#undef PK_OF_FLOAT
PK_OVERLOAD float jn(int order, float x) { return jnf(order, x); }
PK_OVERLOAD float yn(int order, float x) { return ynf(order, x); }
PK_OVERLOAD void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
PK_OVERLOAD void sincospi(float x, float* sine, float* cosine) { sincospif(x, sine, cosine); }

PK_OVERLOAD unsigned short atomicCAS(unsigned short* address, unsigned short expected, unsigned short value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, PK_DEVICE_SCOPE);
  return expected;
}

#define PK_OF_SIGNED(name)                                         \
  PK_OVERLOAD long long name(long long* address, long long bits) { \
    return name(reinterpret_cast<pk_u64*>(address), pk_u64(bits)); \
  }
PK_OF_SIGNED(atomicAnd) PK_OF_SIGNED(atomicOr) PK_OF_SIGNED(atomicXor)
PK_OF_SIGNED(atomicAnd_system) PK_OF_SIGNED(atomicOr_system) PK_OF_SIGNED(atomicXor_system)
#undef PK_OF_SIGNED

// CUDA's are atomic for each element, and not for the vector.
#define PK_OF_VECTORS(name)                                                                                     \
  PK_OVERLOAD float2 name(float2* to, float2 v) { return {name((float*)to, v.x), name((float*)to + 1, v.y)}; }  \
  PK_OVERLOAD float4 name(float4* to, float4 v) {                                                               \
    float* const at = (float*)to;                                                                               \
    return {name(at, v.x), name(at + 1, v.y), name(at + 2, v.z), name(at + 3, v.w)};                            \
  }
PK_OF_VECTORS(atomicAdd) PK_OF_VECTORS(atomicAdd_system)
#undef PK_OF_VECTORS

#undef PK_OVERLOAD

// threadIdx and its kin as values, which in CUDA convert to both uint3 and dim3.
struct pk_index : uint3 {
  PK_DEVICE operator dim3() const { return dim3(x, y, z); }
};
struct pk_extent : dim3 {
  PK_DEVICE operator uint3() const { return uint3(x, y, z); }
};
PK_DEVICE pk_index pk_value_of(decltype(threadIdx)& at) { return {uint3(at.x, at.y, at.z)}; }
PK_DEVICE pk_index pk_value_of(decltype(blockIdx)& at) { return {uint3(at.x, at.y, at.z)}; }
PK_DEVICE pk_extent pk_value_of(decltype(blockDim)& size) { return {dim3(size.x, size.y, size.z)}; }
PK_DEVICE pk_extent pk_value_of(decltype(gridDim)& size) { return {dim3(size.x, size.y, size.z)}; }
// The program's own variable of such a name.
template <class T>
PK_HOST_DEVICE constexpr T&& pk_value_of(T&& own) {
  return static_cast<T&&>(own);
}

#endif  // PK_KERNELS
