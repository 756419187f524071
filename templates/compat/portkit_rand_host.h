// Written by portkit. cuRAND's host API, with its numbers for XORWOW, MRG32k3a and Philox. It needs no more than C99.
#pragma once

#define PORTKIT_RAND_HOST

#include <stdio.h>
#include <stdlib.h>

#include "portkit_vectors.h"

#define CURAND_VER_MAJOR 10
#define CURAND_VER_MINOR 4
#define CURAND_VER_PATCH 0
#define CURAND_VERSION 10400

typedef enum curandStatus {
  CURAND_STATUS_SUCCESS = 0,
  CURAND_STATUS_VERSION_MISMATCH = 100,
  CURAND_STATUS_NOT_INITIALIZED,
  CURAND_STATUS_ALLOCATION_FAILED,
  CURAND_STATUS_TYPE_ERROR,
  CURAND_STATUS_OUT_OF_RANGE,
  CURAND_STATUS_LENGTH_NOT_MULTIPLE,
  CURAND_STATUS_DOUBLE_PRECISION_REQUIRED,
  CURAND_STATUS_LAUNCH_FAILURE = 201,
  CURAND_STATUS_PREEXISTING_FAILURE,
  CURAND_STATUS_INITIALIZATION_FAILED,
  CURAND_STATUS_ARCH_MISMATCH,
  CURAND_STATUS_INTERNAL_ERROR = 999
} curandStatus_t;

// What gives other numbers has another value than in cuRAND, so that it takes its name, which the user has allowed.
typedef enum curandRngType {
  CURAND_RNG_TEST = 0,
  CURAND_RNG_PSEUDO_DEFAULT = 100,
  CURAND_RNG_PSEUDO_XORWOW,
  CURAND_RNG_PSEUDO_MRG32K3A = 121,
  CURAND_RNG_PSEUDO_PHILOX4_32_10 = 161,
  CURAND_RNG_PSEUDO_MTGP32 = 403,
  CURAND_RNG_PSEUDO_MT19937,
  CURAND_RNG_QUASI_DEFAULT = 500,
  CURAND_RNG_QUASI_SOBOL32,
  CURAND_RNG_QUASI_SCRAMBLED_SOBOL32,
  CURAND_RNG_QUASI_SOBOL64,
  CURAND_RNG_QUASI_SCRAMBLED_SOBOL64
} curandRngType_t;

typedef enum curandOrdering {
  CURAND_ORDERING_PSEUDO_BEST = 100,
  CURAND_ORDERING_PSEUDO_DEFAULT,
  CURAND_ORDERING_PSEUDO_LEGACY = 103,
  CURAND_ORDERING_QUASI_DEFAULT = 201,
  CURAND_ORDERING_PSEUDO_SEEDED = 402,
  CURAND_ORDERING_PSEUDO_DYNAMIC
} curandOrdering_t;

// The odd ones have 64 bits.
typedef enum pk_randKind {
  pk_randBits,
  pk_randLongBits,
  pk_randUniform,
  pk_randUniformDouble,
  pk_randNormal,
  pk_randNormalDouble,
  pk_randLogNormal,
  pk_randLogNormalDouble,
  pk_randPoisson
} pk_randKind;

typedef struct pk_randRequest {
  pk_randKind kind;
  void* output;
  size_t count;
  double mean, deviation;
} pk_randRequest;

// A generator carries its functions, so a unit can use one that another kind of compiler's unit made.
typedef struct curandGenerator_st {
  curandStatus_t (*generate)(struct curandGenerator_st*, pk_randRequest);
  void (*release)(struct curandGenerator_st*);
  curandRngType_t type;
  curandOrdering_t ordering;
  int is_on_host, is_started;
  // The stream whose turn it is, and how many of the values of its next draw have been given out.
  unsigned dimensions, turn, used;
  unsigned long long seed, offset;
  void *stream, *states;
}* curandGenerator_t;

static inline curandStatus_t pk_randNew(curandGenerator_t* generator, curandRngType_t type, int is_on_host) {
  if (!generator) return CURAND_STATUS_INITIALIZATION_FAILED;
  if (!(*generator = (curandGenerator_t)calloc(1, sizeof **generator))) return CURAND_STATUS_ALLOCATION_FAILED;
  (*generator)->type = type, (*generator)->is_on_host = is_on_host, (*generator)->dimensions = 1;
  (*generator)->ordering = CURAND_ORDERING_PSEUDO_DEFAULT;
  return CURAND_STATUS_SUCCESS;
}

#if defined(__cplusplus) && !defined(PORTKIT_HAS_CALLS)
#include "portkit_rand_streams.h"
#else
// `portkit exec` has this in a library.
curandStatus_t portkit_randCreate(curandGenerator_t*, curandRngType_t, int is_on_host) __asm__("portkit_randCreate");
static inline curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
  return portkit_randCreate(generator, type, 0);
}
static inline curandStatus_t curandCreateGeneratorHost(curandGenerator_t* generator, curandRngType_t type) {
  return portkit_randCreate(generator, type, 1);
}
#endif

#define PK_OF_GENERATOR(name, parameters, status, ...)     \
  static inline curandStatus_t name parameters {           \
    if (!generator) return CURAND_STATUS_NOT_INITIALIZED;  \
    const int is_quasi = generator->type >= CURAND_RNG_QUASI_DEFAULT; \
    const curandStatus_t checked = status;                 \
    if (!checked) __VA_ARGS__;                             \
    return (void)is_quasi, checked;                        \
  }
#define PK_UNLESS(condition, error) (condition) ? CURAND_STATUS_SUCCESS : CURAND_STATUS_##error
PK_OF_GENERATOR(curandDestroyGenerator, (curandGenerator_t generator), CURAND_STATUS_SUCCESS,
                generator->release(generator), free(generator))
PK_OF_GENERATOR(curandSetStream, (curandGenerator_t generator, const void* stream), CURAND_STATUS_SUCCESS,
                generator->stream = (void*)stream)
// As in cuRAND, only a new offset goes back: a new seed or ordering goes on from the offset that has been reached.
PK_OF_GENERATOR(curandSetGeneratorOffset, (curandGenerator_t generator, unsigned long long offset),
                CURAND_STATUS_SUCCESS, generator->offset = offset, generator->is_started = 0)
PK_OF_GENERATOR(curandSetPseudoRandomGeneratorSeed, (curandGenerator_t generator, unsigned long long seed),
                PK_UNLESS(!is_quasi, TYPE_ERROR), generator->is_started &= generator->seed == seed,
                generator->seed = seed)
PK_OF_GENERATOR(curandSetGeneratorOrdering, (curandGenerator_t generator, curandOrdering_t ordering),
                PK_UNLESS(is_quasi ? ordering == CURAND_ORDERING_QUASI_DEFAULT
                                   : ordering == CURAND_ORDERING_PSEUDO_BEST ||
                                         ordering == CURAND_ORDERING_PSEUDO_DEFAULT ||
                                         ordering == CURAND_ORDERING_PSEUDO_LEGACY ||
                                         ordering >= CURAND_ORDERING_PSEUDO_SEEDED,
                          OUT_OF_RANGE),
                generator->is_started &= is_quasi || generator->ordering == ordering, generator->ordering = ordering)
PK_OF_GENERATOR(curandSetQuasiRandomGeneratorDimensions, (curandGenerator_t generator, unsigned dimensions),
                !is_quasi ? CURAND_STATUS_TYPE_ERROR : PK_UNLESS(dimensions - 1 < 20000, OUT_OF_RANGE),
                generator->dimensions = dimensions, generator->is_started = 0)
#undef PK_UNLESS
#undef PK_OF_GENERATOR

static inline curandStatus_t pk_randGenerate(curandGenerator_t generator, pk_randKind kind, void* output, size_t count,
                                             double mean, double deviation) {
  const pk_randRequest request = {kind, output, count, mean, deviation};
  return generator ? generator->generate(generator, request) : CURAND_STATUS_NOT_INITIALIZED;
}

#define PK_PLAIN(name, kind, T)                                                             \
  static inline curandStatus_t name(curandGenerator_t generator, T* output, size_t count) { \
    return pk_randGenerate(generator, kind, output, count, 0, 0);                           \
  }
#define PK_NORMAL(name, kind, T)                                                                                  \
  static inline curandStatus_t name(curandGenerator_t generator, T* output, size_t count, T mean, T deviation) { \
    return pk_randGenerate(generator, kind, output, count, mean, deviation);                                      \
  }
PK_PLAIN(curandGenerate, pk_randBits, unsigned)
PK_PLAIN(curandGenerateLongLong, pk_randLongBits, unsigned long long)
PK_PLAIN(curandGenerateUniform, pk_randUniform, float)
PK_PLAIN(curandGenerateUniformDouble, pk_randUniformDouble, double)
PK_NORMAL(curandGenerateNormal, pk_randNormal, float)
PK_NORMAL(curandGenerateNormalDouble, pk_randNormalDouble, double)
PK_NORMAL(curandGenerateLogNormal, pk_randLogNormal, float)
PK_NORMAL(curandGenerateLogNormalDouble, pk_randLogNormalDouble, double)
#undef PK_NORMAL
#undef PK_PLAIN

static inline curandStatus_t curandGeneratePoisson(curandGenerator_t generator, unsigned* output, size_t count,
                                                   double mean) {
  if (!(mean > 0 && mean <= 400000)) return CURAND_STATUS_OUT_OF_RANGE;
  return pk_randGenerate(generator, pk_randPoisson, output, count, mean, 0);
}
static inline curandStatus_t curandGenerateSeeds(curandGenerator_t generator) {
  if (generator && generator->type < CURAND_RNG_QUASI_DEFAULT) generator->is_started = 0;
  return curandGenerate(generator, NULL, 0);
}
static inline curandStatus_t curandGetVersion(int* version) { return *version = CURAND_VERSION, CURAND_STATUS_SUCCESS; }
