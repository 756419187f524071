// Written by portkit. The distributions that are left to hipRAND, and so give other numbers than cuRAND's.
#pragma once

#include "portkit_half.h"
#include "portkit_rand.h"

#include <hiprand/hiprand_kernel.h>

namespace pk_detail {

template <class State, class Draw, class = typename State::base>
__device__ auto drawn(State* state, Draw draw, int) {
  return draw(state);
}

// One of portkit's states gives the key for one of hipRAND's.
template <class State, class Draw>
__device__ auto drawn(State* state, Draw draw, long) {
  const unsigned long long low = pk_rand(state), high = pk_rand(state);
  hiprandStatePhilox4_32_10_t theirs;
  hiprand_init(low | high << 32, 0, 0, &theirs);
  return draw(&theirs);
}

}  // namespace pk_detail

#define PK_DISTRIBUTION(name, Parameter)                                                                \
  template <class State>                                                                                \
  __device__ auto pk_rand_##name(State* state, Parameter parameter) {                                   \
    return pk_detail::drawn(state, [&](auto* theirs) { return hiprand_##name(theirs, parameter); }, 0); \
  }
PK_DISTRIBUTION(poisson, double)
PK_DISTRIBUTION(poisson4, double)
PK_DISTRIBUTION(discrete, hiprandDiscreteDistribution_t)
PK_DISTRIBUTION(discrete4, hiprandDiscreteDistribution_t)
#undef PK_DISTRIBUTION
