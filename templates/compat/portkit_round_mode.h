// Written by portkit. The rounding direction as an argument.
#pragma once

#include "portkit_rounding.h"

enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

namespace pk_detail {

PK_HOST_DEVICE Round round_of(cudaRoundMode mode) {
  return mode == cudaRoundZero     ? Round::zero
         : mode == cudaRoundPosInf ? Round::up
         : mode == cudaRoundMinInf ? Round::down
                                   : Round::nearest;
}

}  // namespace pk_detail
