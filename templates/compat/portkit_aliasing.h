// Written by portkit. Device code here reads memory as another type than it was written with. nvcc allows that, and
// Clang does only under a flag. No macro tells of the flag, so this asks the optimiser.
#pragma once

#if defined(__HIP__) || defined(SYCL_LANGUAGE_VERSION)

#ifdef __HIP__
#define PK_EACH_SIDE __attribute__((host, device))
#else
#define PK_EACH_SIDE
#endif

__attribute__((error("compile this with -fno-strict-aliasing, or its pointer casts would differ from CUDA's")))
PK_EACH_SIDE void pk_needs_no_strict_aliasing();

PK_EACH_SIDE __attribute__((used)) static inline void pk_check_aliasing(int* whole, float* real) {
  *whole = 1, *real = 0;
  if (__builtin_constant_p(*whole)) pk_needs_no_strict_aliasing();
}

#undef PK_EACH_SIDE

#endif
