// Written by portkit. Unless it is given -fp-model=precise, icpx turns these functions into the device's "native" ones,
// whose error has no bound, and no pragma stops it. In device code, the overloads below are preferred to the library's.
#pragma once

#include <math.h>

#ifdef __SYCL_DEVICE_ONLY__
#if __has_attribute(sycl_device_only)

// On std's overloads, sycl_device_only would make taking their address in host code ambiguous.
#define PK_ACCURATE(name, parameters, ...)                                                           \
  extern "C" inline __attribute__((sycl_device_only, always_inline)) float name##f parameters {      \
    return __spirv_ocl_##name(__VA_ARGS__);                                                          \
  }                                                                                                  \
  namespace std {                                                                                    \
  using ::name##f;                                                                                   \
  inline __attribute__((always_inline)) float name parameters __attribute__((enable_if(true, ""))) { \
    return __spirv_ocl_##name(__VA_ARGS__);                                                          \
  }                                                                                                  \
  }                                                                                                  \
  using std::name;

PK_ACCURATE(sin, (float x), x)
PK_ACCURATE(cos, (float x), x)
PK_ACCURATE(tan, (float x), x)
PK_ACCURATE(exp, (float x), x)
PK_ACCURATE(exp2, (float x), x)
PK_ACCURATE(log, (float x), x)
PK_ACCURATE(log2, (float x), x)
PK_ACCURATE(log10, (float x), x)
PK_ACCURATE(sqrt, (float x), x)
PK_ACCURATE(pow, (float x, float y), x, y)
PK_ACCURATE(fmod, (float x, float y), x, y)

#undef PK_ACCURATE

#else
#warning "with this compiler, sinf, expf and the like are only accurate under -fp-model=precise"
#endif
#endif
