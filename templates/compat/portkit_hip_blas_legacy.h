// Written by portkit. <cublas.h>, the interface with no handles, for real types. It needs no more than C99.
#pragma once

#ifndef HIPBLAS_V2
#define HIPBLAS_V2
#endif
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>

typedef hipblasStatus_t cublasStatus;

// Weak, so that all the units of a program share them.
#define PK_BLAS_DEVICES 64
__attribute__((weak)) hipblasHandle_t pk_blas_handles[PK_BLAS_DEVICES];
__attribute__((weak)) hipblasStatus_t pk_blas_status;

static inline hipblasHandle_t* pk_blas_place(void) {
  int device = 0;
  return hipGetDevice(&device) == hipSuccess && device < PK_BLAS_DEVICES ? pk_blas_handles + device : NULL;
}
static inline cublasStatus cublasInit(void) {
  hipblasHandle_t* handle = pk_blas_place();
  return !handle ? HIPBLAS_STATUS_NOT_INITIALIZED : *handle ? HIPBLAS_STATUS_SUCCESS : hipblasCreate(handle);
}
static inline cublasStatus cublasShutdown(void) {
  hipblasHandle_t* handle = pk_blas_place();
  if (!handle || !*handle) return HIPBLAS_STATUS_SUCCESS;
  const cublasStatus status = hipblasDestroy(*handle);
  *handle = NULL;
  return status;
}
// A program need not call cublasInit.
static inline hipblasHandle_t pk_blas(void) { return cublasInit() == HIPBLAS_STATUS_SUCCESS ? *pk_blas_place() : NULL; }

static inline cublasStatus cublasGetError(void) {
  const cublasStatus status = pk_blas_status;
  pk_blas_status = HIPBLAS_STATUS_SUCCESS;
  return status;
}
static inline cublasStatus cublasSetKernelStream(hipStream_t stream) { return hipblasSetStream(pk_blas(), stream); }
static inline cublasStatus cublasAlloc(int count, int size, void** memory) {
  if (count <= 0 || size <= 0) return HIPBLAS_STATUS_INVALID_VALUE;
  return hipMalloc(memory, (size_t)count * size) == hipSuccess ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_ALLOC_FAILED;
}
static inline cublasStatus cublasFree(void* memory) {
  return hipFree(memory) == hipSuccess ? HIPBLAS_STATUS_SUCCESS : HIPBLAS_STATUS_INTERNAL_ERROR;
}

// Any other letter gives a value that the library refuses.
static inline hipblasOperation_t pk_blas_op(char letter) {
  const int small = letter | 32;
  return small == 'n' ? HIPBLAS_OP_N : small == 't' ? HIPBLAS_OP_T : small == 'c' ? HIPBLAS_OP_C : (hipblasOperation_t)0;
}

#define PK_BLAS(name, parameters, ...) \
  static inline void pk_blas_##name parameters { pk_blas_status = hipblas##name(pk_blas(), __VA_ARGS__); }
#define PK_BLAS_GIVING(Result, name, parameters, ...)                \
  static inline Result pk_blas_##name parameters {                   \
    Result result = 0;                                               \
    pk_blas_status = hipblas##name(pk_blas(), __VA_ARGS__, &result); \
    return result;                                                   \
  }
#define PK_BLAS_FOR(T, S, s)                                                                                         \
  PK_BLAS_GIVING(T, S##asum, (int n, const T* x, int incx), n, x, incx)                                              \
  PK_BLAS_GIVING(T, S##nrm2, (int n, const T* x, int incx), n, x, incx)                                              \
  PK_BLAS_GIVING(T, S##dot, (int n, const T* x, int incx, const T* y, int incy), n, x, incx, y, incy)                \
  PK_BLAS_GIVING(int, I##s##amax, (int n, const T* x, int incx), n, x, incx)                                         \
  PK_BLAS_GIVING(int, I##s##amin, (int n, const T* x, int incx), n, x, incx)                                         \
  PK_BLAS(S##scal, (int n, T alpha, T* x, int incx), n, &alpha, x, incx)                                             \
  PK_BLAS(S##axpy, (int n, T alpha, const T* x, int incx, T* y, int incy), n, &alpha, x, incx, y, incy)              \
  PK_BLAS(S##copy, (int n, const T* x, int incx, T* y, int incy), n, x, incx, y, incy)                               \
  PK_BLAS(S##swap, (int n, T* x, int incx, T* y, int incy), n, x, incx, y, incy)                                     \
  PK_BLAS(S##ger, (int m, int n, T alpha, const T* x, int incx, const T* y, int incy, T* a, int lda), m, n, &alpha,  \
          x, incx, y, incy, a, lda)                                                                                  \
  PK_BLAS(S##gemv, (char op, int m, int n, T alpha, const T* a, int lda, const T* x, int incx, T beta, T* y,         \
                    int incy), pk_blas_op(op), m, n, &alpha, a, lda, x, incx, &beta, y, incy)                        \
  PK_BLAS(S##gemm, (char op_a, char op_b, int m, int n, int k, T alpha, const T* a, int lda, const T* b, int ldb,    \
                    T beta, T* c, int ldc), pk_blas_op(op_a), pk_blas_op(op_b), m, n, k, &alpha, a, lda, b, ldb,     \
          &beta, c, ldc)
PK_BLAS_FOR(float, S, s)
PK_BLAS_FOR(double, D, d)
#undef PK_BLAS_FOR
#undef PK_BLAS_GIVING
#undef PK_BLAS

// The two interfaces share their names, so a port calls these by hipBLAS's.
#define hipblasSasum pk_blas_Sasum
#define hipblasSnrm2 pk_blas_Snrm2
#define hipblasSdot pk_blas_Sdot
#define hipblasSscal pk_blas_Sscal
#define hipblasSaxpy pk_blas_Saxpy
#define hipblasScopy pk_blas_Scopy
#define hipblasSswap pk_blas_Sswap
#define hipblasSger pk_blas_Sger
#define hipblasSgemv pk_blas_Sgemv
#define hipblasSgemm pk_blas_Sgemm
#define hipblasDasum pk_blas_Dasum
#define hipblasDnrm2 pk_blas_Dnrm2
#define hipblasDdot pk_blas_Ddot
#define hipblasDscal pk_blas_Dscal
#define hipblasDaxpy pk_blas_Daxpy
#define hipblasDcopy pk_blas_Dcopy
#define hipblasDswap pk_blas_Dswap
#define hipblasDger pk_blas_Dger
#define hipblasDgemv pk_blas_Dgemv
#define hipblasDgemm pk_blas_Dgemm
#define hipblasIsamax pk_blas_Isamax
#define hipblasIsamin pk_blas_Isamin
#define hipblasIdamax pk_blas_Idamax
#define hipblasIdamin pk_blas_Idamin
