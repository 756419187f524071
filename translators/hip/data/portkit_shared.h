// Written by portkit. Shared memory that clang would not declare as it stands. As under nvcc, no constructor runs.
#ifndef PORTKIT_SHARED_H
#define PORTKIT_SHARED_H

#define PK_ALIGNED_SHARED(alignment, ...)                                                      \
  (*static_cast<__typeof__(__VA_ARGS__)*>([] {                                                 \
    alignas(alignment) alignas(__VA_ARGS__) __shared__ unsigned char bytes[sizeof(__VA_ARGS__)]; \
    return static_cast<void*>(bytes);                                                          \
  }()))
#define PK_SHARED(...) PK_ALIGNED_SHARED(1, __VA_ARGS__)

#define PK_DYNAMIC_SHARED(...)                                            \
  (*static_cast<__typeof__(__VA_ARGS__)*>([] {                            \
    extern __shared__ __attribute__((aligned(16))) char pk_dynamic_bytes[]; \
    return static_cast<void*>(pk_dynamic_bytes);                          \
  }()))

#endif
