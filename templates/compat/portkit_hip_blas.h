// Written by portkit. The calls of cuBLAS that hipBLAS lacks or refuses. It needs no more than C99.
#pragma once

#ifndef HIPBLAS_V2
#define HIPBLAS_V2
#endif
#ifndef HIPBLAS_USE_HIP_HALF
#define HIPBLAS_USE_HIP_HALF
#endif
#include <hipblas/hipblas.h>

// hipBLAS can keep its own.
static inline hipblasStatus_t pk_hipblasSetWorkspace(hipblasHandle_t handle, void* memory, size_t bytes) {
  (void)memory, (void)bytes;
  return handle ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_NOT_INITIALIZED;
}

// rocBLAS refuses each of cuBLAS's other modes. They allow or forbid less precision, which its default never has.
static inline hipblasStatus_t pk_hipblasSetMathMode(hipblasHandle_t handle, hipblasMath_t mode) {
  (void)mode;
  return hipblasSetMathMode(handle, HIPBLAS_DEFAULT_MATH);
}

static inline hipblasStatus_t pk_hipblasSgemmEx(hipblasHandle_t handle, hipblasOperation_t on_a,
                                                hipblasOperation_t on_b, int m, int n, int k, const void* alpha,
                                                const void* a, hipDataType a_type, int lda, const void* b,
                                                hipDataType b_type, int ldb, const void* beta, void* c,
                                                hipDataType c_type, int ldc) {
  return hipblasGemmEx(handle, on_a, on_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc,
                       HIPBLAS_COMPUTE_32F, HIPBLAS_GEMM_DEFAULT);
}
