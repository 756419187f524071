// Written by portkit. The macros that CUB's headers define, under their own names.
#pragma once

#include "portkit_base.h"

#include <cstdio>
#include <cstdlib>

#include "portkit_errors.h"

#ifdef PORTKIT_SYCL
#include "portkit_sycl_errors.h"
#define PK_TAKE_LAST_ERROR pk_getLastError()
#define CUB_RUNTIME_FUNCTION
#else
#define PK_TAKE_LAST_ERROR hipGetLastError()
#define CUB_RUNTIME_FUNCTION __host__
#endif

// As in CUB, this also takes the last error, which stands in for a success.
inline auto pk_cubDebug(int status, [[maybe_unused]] const char* file, [[maybe_unused]] int line) {
  const auto last = PK_TAKE_LAST_ERROR;
  const auto error = status ? decltype(last)(status) : last;
#ifdef CUB_STDERR
  if (error) fprintf(stderr, "CUDA error %d [%s, %d]: %s\n", int(error), file, line, pk_getErrorString(error));
#endif
  return error;
}
#undef PK_TAKE_LAST_ERROR

#define CubDebug(status) pk_cubDebug(int(status), __FILE__, __LINE__)
#define CubDebugExit(status) \
  if (CubDebug(status)) {    \
    exit(1);                 \
  }

#define CUB_MAX(a, b) ((b) > (a) ? (b) : (a))
#define CUB_MIN(a, b) ((b) < (a) ? (b) : (a))
#define CUB_QUOTIENT_FLOOR(x, y) ((x) / (y))
#define CUB_QUOTIENT_CEILING(x, y) (((x) + (y) - 1) / (y))
#define CUB_ROUND_DOWN_NEAREST(x, y) (CUB_QUOTIENT_FLOOR(x, y) * (y))
#define CUB_ROUND_UP_NEAREST(x, y) (CUB_QUOTIENT_CEILING(x, y) * (y))
#define CUB_LOG_WARP_THREADS(arch) 5
#define CUB_WARP_THREADS(arch) 32
