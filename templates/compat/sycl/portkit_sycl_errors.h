// Written by portkit. The type of CUDA's errors, and the last one.
#pragma once

#include "portkit_sycl.h"

#include "portkit_errors.h"

#define PK_ENUMERATOR(cuda_name, name, number, text) name = number,
enum pk_error : int { PK_ERRORS(PK_ENUMERATOR) };
#undef PK_ENUMERATOR
using pk_error_t = pk_error;

namespace pk_detail {

inline thread_local pk_error_t last_error = pk_success;
// A kernel has failed, and every later call says so.
inline std::atomic<pk_error_t> lasting_error{pk_success};

inline pk_error_t fail(pk_error_t error) { return last_error = error; }

}  // namespace pk_detail

inline pk_error_t pk_peekAtLastError() {
  return pk_detail::lasting_error ? pk_detail::lasting_error.load() : pk_detail::last_error;
}
inline pk_error_t pk_getLastError() {
  const pk_error_t error = pk_peekAtLastError();
  pk_detail::last_error = pk_success;
  return error;
}
