// Written by portkit. The part of cuRAND's host API that is left to hipRAND. It needs no more than C99.
#pragma once

#include "portkit_rand_host.h"

#ifdef __cplusplus
#include "portkit_half.h"
#endif
#include <hiprand/hiprand.h>

// The two libraries number their statuses alike.
#define curandCreatePoissonDistribution(...) ((curandStatus_t)hiprandCreatePoissonDistribution(__VA_ARGS__))
#define curandDestroyDistribution(...) ((curandStatus_t)hiprandDestroyDistribution(__VA_ARGS__))
#define curandGetDirectionVectors32(...) ((curandStatus_t)hiprandGetDirectionVectors32(__VA_ARGS__))
#define curandGetDirectionVectors64(...) ((curandStatus_t)hiprandGetDirectionVectors64(__VA_ARGS__))
#define curandGetScrambleConstants32(out) ((curandStatus_t)hiprandGetScrambleConstants32((const unsigned**)(out)))
#define curandGetScrambleConstants64(out) \
  ((curandStatus_t)hiprandGetScrambleConstants64((const unsigned long long**)(out)))

static inline hiprandStatus_t pk_hiprandGenerate(curandGenerator_t ours, pk_randRequest request) {
  const hiprandGenerator_t theirs = (hiprandGenerator_t)ours->states;
  const size_t count = request.count;
  const double mean = request.mean, deviation = request.deviation;
  float* const floats = (float*)request.output;
  double* const doubles = (double*)request.output;
  hiprandStatus_t status = hiprandSetStream(theirs, (hipStream_t)ours->stream);
  if (!status && !ours->is_started) {
    status = ours->type >= CURAND_RNG_QUASI_DEFAULT ? hiprandSetQuasiRandomGeneratorDimensions(theirs, ours->dimensions)
                                                    : hiprandSetPseudoRandomGeneratorSeed(theirs, ours->seed);
    // The Mersenne twisters take no offset.
    if (!status && (ours->offset || ours->used)) status = hiprandSetGeneratorOffset(theirs, ours->offset);
    ours->is_started = !status, ours->used = ours->offset || ours->type >= CURAND_RNG_QUASI_DEFAULT;
  }
  if (status || !count) return status;
  switch (request.kind) {
    case pk_randBits: return hiprandGenerate(theirs, (unsigned*)request.output, count);
    case pk_randLongBits: return hiprandGenerateLongLong(theirs, (unsigned long long*)request.output, count);
    case pk_randUniform: return hiprandGenerateUniform(theirs, floats, count);
    case pk_randUniformDouble: return hiprandGenerateUniformDouble(theirs, doubles, count);
    case pk_randNormal: return hiprandGenerateNormal(theirs, floats, count, (float)mean, (float)deviation);
    case pk_randNormalDouble: return hiprandGenerateNormalDouble(theirs, doubles, count, mean, deviation);
    case pk_randLogNormal: return hiprandGenerateLogNormal(theirs, floats, count, (float)mean, (float)deviation);
    case pk_randLogNormalDouble: return hiprandGenerateLogNormalDouble(theirs, doubles, count, mean, deviation);
    default: return hiprandGeneratePoisson(theirs, (unsigned*)request.output, count, mean);
  }
}

static inline curandStatus_t pk_hiprandServe(curandGenerator_t ours, pk_randRequest request) {
  return (curandStatus_t)pk_hiprandGenerate(ours, request);
}
static inline void pk_hiprandRelease(curandGenerator_t ours) {
  (void)hiprandDestroyGenerator((hiprandGenerator_t)ours->states);
}

static inline curandStatus_t pk_hiprandCreate(curandGenerator_t* ours, curandRngType_t type, int is_on_host) {
  hiprandRngType_t same = (hiprandRngType_t)type;
  hiprandGenerator_t theirs;
#if defined(__cplusplus) || defined(PORTKIT_HAS_CALLS)
  if (type < CURAND_RNG_QUASI_DEFAULT) {
    return is_on_host ? curandCreateGeneratorHost(ours, type) : curandCreateGenerator(ours, type);
  }
#else  // portkit's generators are in C++.
  if (type <= CURAND_RNG_PSEUDO_XORWOW) same = HIPRAND_RNG_PSEUDO_XORWOW;
  if (type == CURAND_RNG_PSEUDO_MRG32K3A) same = HIPRAND_RNG_PSEUDO_MRG32K3A;
  if (type == CURAND_RNG_PSEUDO_PHILOX4_32_10) same = HIPRAND_RNG_PSEUDO_PHILOX4_32_10;
#endif
  curandStatus_t status = (curandStatus_t)(is_on_host ? hiprandCreateGeneratorHost : hiprandCreateGenerator)(&theirs, same);
  if (status || (status = pk_randNew(ours, type, is_on_host))) return status;
  (*ours)->generate = pk_hiprandServe, (*ours)->release = pk_hiprandRelease, (*ours)->states = theirs;
  return status;
}
#define curandCreateGenerator(generator, type) pk_hiprandCreate(generator, type, 0)
#define curandCreateGeneratorHost(generator, type) pk_hiprandCreate(generator, type, 1)
