// Written by portkit. For a unit that includes ROCm's libraries, whose headers expect more of the vector and half types
// than CUDA's have. The layouts stay the same.
#pragma once

#define PORTKIT_HIP_LIBRARIES

// v[i] and v.data[i]. Neither member keeps a struct from being an aggregate.
#if defined(__cplusplus) && defined(__HIP__)
#define PK_FIFTH(a, b, c, d, fifth, ...) fifth
#define PK_ELEMENTS(T, ...)                                                                                      \
  using pk_elements = T[PK_FIFTH(__VA_ARGS__, 4, 3, 2, 1, )];                                                    \
  __host__ __device__ pk_elements& pk_data() { return *reinterpret_cast<pk_elements*>(this); }                   \
  __host__ __device__ const pk_elements& pk_data() const { return *reinterpret_cast<const pk_elements*>(this); } \
  __host__ __device__ T& operator[](size_t index) { return pk_data()[index]; }                                   \
  __host__ __device__ const T& operator[](size_t index) const { return pk_data()[index]; }                       \
  __declspec(property(get = pk_data)) pk_elements& data;
#endif

#include "portkit_vectors.h"

// It declares one of the runtime's functions again.
#if defined(__cplusplus) && defined(__HIP__)
#define dim3 pk_hip_dim3
#include <hip/hip_ext.h>
#undef dim3
#endif

// float2(x, y) becomes float2{x, y}, before C++20 allows it. What has no comma stays, as in `operator float2()`.
#if defined(__cplusplus) && !defined(__cpp_aggregate_paren_init)
#define PK_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define PK_BRACES(...) {__VA_ARGS__}
#define PK_ARGUMENTS(...) \
  PK_NINTH(__VA_ARGS__, PK_BRACES, PK_BRACES, PK_BRACES, PK_BRACES, PK_BRACES, PK_BRACES, PK_BRACES, , )(__VA_ARGS__)
#define float2(...) float2 PK_ARGUMENTS(__VA_ARGS__)
#define float4(...) float4 PK_ARGUMENTS(__VA_ARGS__)
#define double2(...) double2 PK_ARGUMENTS(__VA_ARGS__)
#endif
