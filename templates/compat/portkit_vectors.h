// Written by portkit. CUDA's vector types: plain structs with its members and layout, the same for every compiler.
// It needs no more than C99 or C++11.
#pragma once

// Host code for a SYCL port defines this itself.
#if defined(SYCL_LANGUAGE_VERSION) && !defined(PORTKIT_WITHOUT_HIP)
#define PORTKIT_WITHOUT_HIP
#endif

#ifdef PORTKIT_WITHOUT_HIP
#define PK_ANYWHERE
#else
#include "portkit_hip_runtime.h"
#define PK_ANYWHERE __host__ __device__
#endif

// Kernels move every kind of data through these types.
#ifdef __clang__
#define PK_LAYOUT(alignment) __attribute__((aligned(alignment), may_alias))
#else
#define PK_LAYOUT(alignment) __attribute__((aligned(alignment)))
#endif

#ifdef __cplusplus
#define PK_MAKER(name, parameters, ...) \
  PK_ANYWHERE constexpr name make_##name parameters { return {__VA_ARGS__}; }
#else
#define PK_MAKER(name, parameters, ...) \
  static inline name make_##name parameters { return (name){__VA_ARGS__}; }
#endif

#ifndef PK_ELEMENTS
#define PK_ELEMENTS(T, ...)
#endif

#define PK_VECTOR(name, T, alignment, parameters, ...)                                          \
  typedef struct PK_LAYOUT(alignment) name { T __VA_ARGS__; PK_ELEMENTS(T, __VA_ARGS__) } name; \
  PK_MAKER(name, parameters, __VA_ARGS__)
#define PK_FOUR(name, T, alignment) PK_VECTOR(name, T, alignment, (T x, T y, T z, T w), x, y, z, w)
#define PK_VECTORS(name, T)                                  \
  PK_VECTOR(name##1, T, sizeof(T), (T x), x)                 \
  PK_VECTOR(name##2, T, 2 * sizeof(T), (T x, T y), x, y)     \
  PK_VECTOR(name##3, T, sizeof(T), (T x, T y, T z), x, y, z) \
  PK_FOUR(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)
#define PK_WIDE_VECTORS(name, T) PK_VECTORS(name, T) PK_FOUR(name##4_16a, T, 16) PK_FOUR(name##4_32a, T, 32)
PK_VECTORS(char, signed char)
PK_VECTORS(uchar, unsigned char)
PK_VECTORS(short, short)
PK_VECTORS(ushort, unsigned short)
PK_VECTORS(int, int)
PK_VECTORS(uint, unsigned)
PK_VECTORS(float, float)
PK_WIDE_VECTORS(long, long)
PK_WIDE_VECTORS(ulong, unsigned long)
PK_WIDE_VECTORS(longlong, long long)
PK_WIDE_VECTORS(ulonglong, unsigned long long)
PK_WIDE_VECTORS(double, double)
#undef PK_WIDE_VECTORS
#undef PK_VECTORS
#undef PK_FOUR
#undef PK_VECTOR
#undef PK_MAKER

#ifdef __cplusplus

struct dim3 {
  unsigned x, y, z;

  PK_ANYWHERE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  PK_ANYWHERE constexpr dim3(uint3 sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  PK_ANYWHERE constexpr operator uint3() const { return {x, y, z}; }
#ifndef PORTKIT_WITHOUT_HIP
  // Templates, so that a list in braces has only CUDA's constructors to choose from.
  template <class T, class = typename std::enable_if<std::is_same<T, pk_hip_dim3>::value>::type>
  PK_ANYWHERE constexpr dim3(T sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
  PK_ANYWHERE constexpr operator pk_hip_dim3() const { return {x, y, z}; }
#endif
};

#ifndef PORTKIT_WITHOUT_HIP
#include "portkit_hip_vectors.h"
#endif

#elif defined(PORTKIT_WITHOUT_HIP)
typedef uint3 dim3;
#else
typedef pk_hip_dim3 dim3;
#endif
