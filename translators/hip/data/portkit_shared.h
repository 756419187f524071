// Written by portkit. Shared memory for a type that has a constructor. As under nvcc, the constructor does not run.
#ifndef PORTKIT_SHARED_H
#define PORTKIT_SHARED_H

#define PK_ALIGNED_SHARED(alignment, ...)                                                      \
  (*static_cast<__typeof__(__VA_ARGS__)*>([] {                                                 \
    alignas(alignment) alignas(__VA_ARGS__) __shared__ unsigned char bytes[sizeof(__VA_ARGS__)]; \
    return static_cast<void*>(bytes);                                                          \
  }()))
#define PK_SHARED(...) PK_ALIGNED_SHARED(1, __VA_ARGS__)

#endif
