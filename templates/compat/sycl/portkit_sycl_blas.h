// Written by portkit. cuBLAS's types and calls, under their own names. It needs no more than C99.
#pragma once

#include "portkit_complex.h"
#include "portkit_sycl_library_types.h"

#define PORTKIT_BLAS
#define CUBLAS_VER_MAJOR 13
#define CUBLAS_VER_MINOR 0
#define CUBLAS_VER_PATCH 0
#define CUBLAS_VERSION 130000

typedef enum {
  CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_NOT_INITIALIZED = 1, CUBLAS_STATUS_ALLOC_FAILED = 3,
  CUBLAS_STATUS_INVALID_VALUE = 7, CUBLAS_STATUS_ARCH_MISMATCH = 8, CUBLAS_STATUS_MAPPING_ERROR = 11,
  CUBLAS_STATUS_EXECUTION_FAILED = 13, CUBLAS_STATUS_INTERNAL_ERROR = 14, CUBLAS_STATUS_NOT_SUPPORTED = 15,
  CUBLAS_STATUS_LICENSE_ERROR = 16
} cublasStatus_t;
typedef enum { CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER, CUBLAS_FILL_MODE_FULL } cublasFillMode_t;
typedef enum { CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT } cublasDiagType_t;
typedef enum { CUBLAS_SIDE_LEFT, CUBLAS_SIDE_RIGHT } cublasSideMode_t;
typedef enum { CUBLAS_OP_N, CUBLAS_OP_T, CUBLAS_OP_C, CUBLAS_OP_HERMITAN = 2, CUBLAS_OP_CONJG } cublasOperation_t;
typedef enum { CUBLAS_POINTER_MODE_HOST, CUBLAS_POINTER_MODE_DEVICE } cublasPointerMode_t;
typedef enum { CUBLAS_ATOMICS_NOT_ALLOWED, CUBLAS_ATOMICS_ALLOWED } cublasAtomicsMode_t;
typedef enum {
  CUBLAS_DEFAULT_MATH, CUBLAS_TENSOR_OP_MATH, CUBLAS_PEDANTIC_MATH, CUBLAS_TF32_TENSOR_OP_MATH,
  CUBLAS_FP32_EMULATED_BF16X9_MATH, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
} cublasMath_t;
typedef enum {
  CUBLAS_COMPUTE_16F = 64, CUBLAS_COMPUTE_16F_PEDANTIC, CUBLAS_COMPUTE_32F = 68, CUBLAS_COMPUTE_32F_PEDANTIC,
  CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_64F_PEDANTIC, CUBLAS_COMPUTE_32I, CUBLAS_COMPUTE_32I_PEDANTIC,
  CUBLAS_COMPUTE_32F_FAST_16F, CUBLAS_COMPUTE_32F_FAST_16BF, CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
  CUBLAS_COMPUTE_32F_EMULATED_16BFX9
} cublasComputeType_t;
#define PK_EIGHT(before, after, a, b, c, d, e, f, g, h)                                                           \
  before##a##after, before##b##after, before##c##after, before##d##after, before##e##after, before##f##after, \
      before##g##after, before##h##after
#define PK_SIXTEEN(after) \
  PK_EIGHT(CUBLAS_GEMM_ALGO, after, 0, 1, 2, 3, 4, 5, 6, 7), PK_EIGHT(CUBLAS_GEMM_ALGO, after, 8, 9, 10, 11, 12, 13, 14, 15)
typedef enum {
  CUBLAS_GEMM_DFALT = -1, CUBLAS_GEMM_DEFAULT = -1, PK_SIXTEEN(), PK_EIGHT(CUBLAS_GEMM_ALGO, , 16, 17, 18, 19, 20, 21, 22, 23),
  CUBLAS_GEMM_DFALT_TENSOR_OP = 99, CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99, PK_SIXTEEN(_TENSOR_OP), CUBLAS_GEMM_AUTOTUNE = 999
} cublasGemmAlgo_t;
#undef PK_SIXTEEN
#undef PK_EIGHT
typedef cudaDataType cublasDataType_t;
typedef struct cublasContext* cublasHandle_t;
struct __half;

// Each row below is a call's name, its parameters after the handle, and in brackets what it does. That is written in the
// words of portkit_sycl_blas_calls.h, where most of a call's meaning lies in how each argument is passed on to oneMKL.
#define PK_UNWRAPPED(...) __VA_ARGS__
#ifdef PK_DEFINES_LIBRARIES
#include "portkit_sycl_blas_calls.h"
#define PK_BLAS_BODY(...) { using namespace pk_blas; return __VA_ARGS__; }
#else
#define PK_BLAS_BODY(...) ;
#endif
#define PK_BLAS_FREE(name, parameters, body) PK_LIBRARY_CALL cublasStatus_t cublas##name parameters PK_BLAS_BODY body
#define PK_BLAS_ONE(name, parameters, body) PK_BLAS_FREE(name, (cublasHandle_t h, PK_UNWRAPPED parameters), body)
// `W` is empty or _64, as `I` is int or int64_t. The calls that are older than handles also have a name with _v2.
#define PK_BLAS_NEW(name, W, parameters, body) PK_BLAS_ONE(name##W, parameters, body)
#define PK_BLAS(name, W, parameters, body) PK_BLAS_ONE(name##W, parameters, body) PK_BLAS_ONE(name##_v2##W, parameters, body)

#define PK_OP cublasOperation_t
#define PK_FILL cublasFillMode_t
#define PK_SIDE cublasSideMode_t
#define PK_TRIANGLE PK_FILL uplo, PK_OP op, cublasDiagType_t diag

// Shapes of call that several routines have. `T` is the element, and `R` its real part.

#define PK_BLAS_SUM(name, routine, Result, T, I, W) \
  PK_BLAS(name, W, (I n, const T* x, I incx, Result* result), (reduce(h, routine, n > 0 && incx > 0, result, n, x, incx)))
#define PK_BLAS_DOT(P, routine, T, I, W)                                          \
  PK_BLAS(P##routine, W, (I n, const T* x, I incx, const T* y, I incy, T* result), \
          (reduce(h, routine, n > 0, result, n, x, incx, y, incy)))
#define PK_BLAS_SCAL(P, Scale, T, I, W) \
  PK_BLAS(P##scal, W, (I n, const Scale* alpha, T* x, I incx), (call(h, scal, length(n), scalar(h, alpha), x, length(incx))))
#define PK_BLAS_ROT(P, Sine, T, R, I, W)                                            \
  PK_BLAS(P##rot, W, (I n, T* x, I incx, T* y, I incy, const R* c, const Sine* s), \
          (call(h, rot, length(n), x, incx, y, incy, scalar(h, c), scalar(h, s))))
#define PK_BLAS_GER(P, routine, T, I, W)                                                                 \
  PK_BLAS(P##routine, W, (I m, I n, const T* alpha, const T* x, I incx, const T* y, I incy, T* a, I lda), \
          (call(h, routine, size(m), size(n), scalar(h, alpha), x, step(incx), y, step(incy), a, lead(lda, m))))
#define PK_BLAS_PRODUCT(T, I) const T* x, I incx, const T* beta, T* y, I incy
#define PK_BLAS_PRODUCT_PASSED x, step(incx), scalar(h, beta), y, step(incy)
#define PK_BLAS_SYMMETRIC(P, mv, r, r2, mm, rk, r2k, rkx, adjoint, T, R, I, W)                                           \
  PK_BLAS(P##mv, W, (PK_FILL uplo, I n, const T* alpha, const T* a, I lda, PK_BLAS_PRODUCT(T, I)),                       \
          (call(h, mv, uplo, size(n), scalar(h, alpha), a, lead(lda, n), PK_BLAS_PRODUCT_PASSED)))                       \
  PK_BLAS(P##r, W, (PK_FILL uplo, I n, const R* alpha, const T* x, I incx, T* a, I lda),                                 \
          (call(h, r, uplo, size(n), scalar(h, alpha), x, step(incx), a, lead(lda, n))))                                 \
  PK_BLAS(P##r2, W, (PK_FILL uplo, I n, const T* alpha, const T* x, I incx, const T* y, I incy, T* a, I lda),            \
          (call(h, r2, uplo, size(n), scalar(h, alpha), x, step(incx), y, step(incy), a, lead(lda, n))))                 \
  PK_BLAS(P##mm, W, (PK_SIDE side, PK_FILL uplo, I m, I n, PK_BLAS_PAIR(T, I), const T* beta, T* c, I ldc),              \
          (call(h, mm, side, uplo, size(m), size(n), PK_BLAS_PAIR_PASSED(side ? n : m, m), scalar(h, beta), c,           \
                lead(ldc, m))))                                                                                          \
  PK_BLAS(P##rk, W, (PK_FILL uplo, PK_OP op, I n, I k, const R* alpha, const T* a, I lda, const R* beta, T* c, I ldc),   \
          (call(h, rk, uplo, op, size(n), depth(k), scalar(h, alpha), a, lead(lda, op ? k : n), scalar(h, beta), c,      \
                lead(ldc, n))))                                                                                          \
  PK_BLAS(P##r2k, W, (PK_FILL uplo, PK_OP op, I n, I k, PK_BLAS_PAIR(T, I), const R* beta, T* c, I ldc),                 \
          (call(h, r2k, uplo, op, size(n), depth(k), PK_BLAS_PAIR_PASSED(op ? k : n, op ? k : n), scalar(h, beta), c,    \
                lead(ldc, n))))                                                                                          \
  PK_BLAS_NEW(P##rkx, W, (PK_FILL uplo, PK_OP op, I n, I k, PK_BLAS_PAIR(T, I), const R* beta, T* c, I ldc),             \
              (call(h, rkx, uplo, op ? adjoint : op, op ? CUBLAS_OP_N : adjoint, size(n), depth(k),                      \
                    PK_BLAS_PAIR_PASSED(op ? k : n, op ? k : n), scalar(h, beta), c, lead(ldc, n))))
#define PK_BLAS_PAIR(T, I) const T* alpha, const T* a, I lda, const T* b, I ldb
#define PK_BLAS_PAIR_PASSED(a_rows, b_rows) scalar(h, alpha), a, lead(lda, a_rows), b, lead(ldb, b_rows)
#define PK_BLAS_COMPACT(P, bmv, pmv, pr, pr2, T, R, I, W)                                                     \
  PK_BLAS(P##bmv, W, (PK_FILL uplo, I n, I k, const T* alpha, const T* a, I lda, PK_BLAS_PRODUCT(T, I)),      \
          (call(h, bmv, uplo, size(n), depth(k), scalar(h, alpha), a, lead(lda, k + 1), PK_BLAS_PRODUCT_PASSED))) \
  PK_BLAS(P##pmv, W, (PK_FILL uplo, I n, const T* alpha, const T* a, PK_BLAS_PRODUCT(T, I)),                  \
          (call(h, pmv, uplo, size(n), scalar(h, alpha), a, PK_BLAS_PRODUCT_PASSED)))                         \
  PK_BLAS(P##pr, W, (PK_FILL uplo, I n, const R* alpha, const T* x, I incx, T* a),                            \
          (call(h, pr, uplo, size(n), scalar(h, alpha), x, step(incx), a)))                                   \
  PK_BLAS(P##pr2, W, (PK_FILL uplo, I n, const T* alpha, const T* x, I incx, const T* y, I incy, T* a),       \
          (call(h, pr2, uplo, size(n), scalar(h, alpha), x, step(incx), y, step(incy), a)))
#define PK_BLAS_TRIANGULAR(P, full, banded, packed, T, I, W)                              \
  PK_BLAS(P##full, W, (PK_TRIANGLE, I n, const T* a, I lda, T* x, I incx),                \
          (call(h, full, uplo, op, diag, size(n), a, lead(lda, n), x, step(incx))))       \
  PK_BLAS(P##banded, W, (PK_TRIANGLE, I n, I k, const T* a, I lda, T* x, I incx),         \
          (call(h, banded, uplo, op, diag, size(n), depth(k), a, lead(lda, k + 1), x, step(incx)))) \
  PK_BLAS(P##packed, W, (PK_TRIANGLE, I n, const T* a, T* x, I incx), (call(h, packed, uplo, op, diag, size(n), a, x, step(incx))))

// Every product of matrices is one call of `multiply`.
#define PK_BLAS_SHAPE(I) PK_OP opa, PK_OP opb, I m, I n, I k
#define PK_BLAS_MULTIPLY(a, b, c, count, compute) (multiply(h, {opa, opb, m, n, k, count}, compute, alpha, a, b, beta, c))
#define PK_BLAS_GEMM(name, ROW, type, T, I, W)                                                                           \
  ROW(name, W, (PK_BLAS_SHAPE(I), PK_BLAS_PAIR(T, I), const T* beta, T* c, I ldc),                                       \
      PK_BLAS_MULTIPLY(matrices(a, type, lda), matrices(b, type, ldb), matrices(c, type, ldc), 1, type))                 \
  PK_BLAS_NEW(name##Batched, W,                                                                                          \
              (PK_BLAS_SHAPE(I), const T* alpha, const T* const* a, I lda, const T* const* b, I ldb, const T* beta,      \
               T* const* c, I ldc, I count),                                                                             \
              PK_BLAS_MULTIPLY(listed(a, type, lda), listed(b, type, ldb), listed(c, type, ldc), count, type))           \
  PK_BLAS_NEW(name##StridedBatched, W,                                                                                   \
              (PK_BLAS_SHAPE(I), const T* alpha, const T* a, I lda, long long sa, const T* b, I ldb, long long sb,       \
               const T* beta, T* c, I ldc, long long sc, I count),                                                       \
              PK_BLAS_MULTIPLY(matrices(a, type, lda, sa), matrices(b, type, ldb, sb), matrices(c, type, ldc, sc), count, type))
#define PK_BLAS_TYPED(x, Pointer, I) Pointer x, cudaDataType x##type, I ld##x
#define PK_BLAS_GEMM_EX(name, Scale, compute, I, W)                                                                     \
  PK_BLAS_NEW(name, W,                                                                                                  \
              (PK_BLAS_SHAPE(I), const Scale* alpha, PK_BLAS_TYPED(a, const void*, I), PK_BLAS_TYPED(b, const void*, I), \
               const Scale* beta, PK_BLAS_TYPED(c, void*, I)),                                                          \
              PK_BLAS_MULTIPLY(matrices(a, atype, lda), matrices(b, btype, ldb), matrices(c, ctype, ldc), 1, compute))
#define PK_BLAS_MIXED(ROW, Compute, I, W)                                                                               \
  ROW(GemmEx, W,                                                                                                        \
      (PK_BLAS_SHAPE(I), const void* alpha, PK_BLAS_TYPED(a, const void*, I), PK_BLAS_TYPED(b, const void*, I),         \
       const void* beta, PK_BLAS_TYPED(c, void*, I), Compute compute, cublasGemmAlgo_t algorithm),                      \
      PK_BLAS_MULTIPLY(matrices(a, atype, lda), matrices(b, btype, ldb), matrices(c, ctype, ldc), 1, scale(compute, ctype))) \
  ROW(GemmBatchedEx, W,                                                                                                 \
      (PK_BLAS_SHAPE(I), const void* alpha, PK_BLAS_TYPED(a, const void* const*, I),                                    \
       PK_BLAS_TYPED(b, const void* const*, I), const void* beta, PK_BLAS_TYPED(c, void* const*, I), I count,           \
       Compute compute, cublasGemmAlgo_t algorithm),                                                                    \
      PK_BLAS_MULTIPLY(listed(a, atype, lda), listed(b, btype, ldb), listed(c, ctype, ldc), count, scale(compute, ctype))) \
  ROW(GemmStridedBatchedEx, W,                                                                                          \
      (PK_BLAS_SHAPE(I), const void* alpha, PK_BLAS_TYPED(a, const void*, I), long long sa,                             \
       PK_BLAS_TYPED(b, const void*, I), long long sb, const void* beta, PK_BLAS_TYPED(c, void*, I), long long sc,      \
       I count, Compute compute, cublasGemmAlgo_t algorithm),                                                           \
      PK_BLAS_MULTIPLY(matrices(a, atype, lda, sa), matrices(b, btype, ldb, sb), matrices(c, ctype, ldc, sc), count,    \
                       scale(compute, ctype)))

// The routines, by the precisions that have them. `P` is the prefix, `Ip` that of an index, and `PR` of a real result.

#define PK_BLAS_EVERY(P, Ip, PR, type, T, R, I, W)                                                                       \
  PK_BLAS_SUM(Ip##amax, iamax, I, T, I, W) PK_BLAS_SUM(Ip##amin, iamin, I, T, I, W)                                      \
  PK_BLAS_SUM(PR##asum, asum, R, T, I, W) PK_BLAS_SUM(PR##nrm2, nrm2, R, T, I, W)                                        \
  PK_BLAS_SCAL(P, T, T, I, W) PK_BLAS_ROT(P, T, T, R, I, W)                                                              \
  PK_BLAS(P##axpy, W, (I n, const T* alpha, const T* x, I incx, T* y, I incy),                                           \
          (call(h, axpy, length(n), scalar(h, alpha), x, incx, y, incy)))                                                \
  PK_BLAS(P##copy, W, (I n, const T* x, I incx, T* y, I incy), (call(h, copy_vector, length(n), x, incx, y, incy)))      \
  PK_BLAS(P##swap, W, (I n, T* x, I incx, T* y, I incy), (call(h, swap_vectors, length(n), x, incx, y, incy)))           \
  PK_BLAS(P##gemv, W, (PK_OP op, I m, I n, const T* alpha, const T* a, I lda, PK_BLAS_PRODUCT(T, I)),                    \
          (call(h, gemv, op, size(m), size(n), scalar(h, alpha), a, lead(lda, m), x, incx, scalar(h, beta), y, step(incy)))) \
  PK_BLAS_NEW(P##gemvBatched, W,                                                                                         \
              (PK_OP op, I m, I n, const T* alpha, const T* const* a, I lda, const T* const* x, I incx, const T* beta,   \
               T* const* y, I incy, I count),                                                                            \
              (call(h, batched(gemv), size(count), op, size(m), size(n), scalar(h, alpha), each(a), lead(lda, m), each(x), \
                    incx, scalar(h, beta), each(y), step(incy))))                                                        \
  PK_BLAS_NEW(P##gemvStridedBatched, W,                                                                                  \
              (PK_OP op, I m, I n, const T* alpha, const T* a, I lda, long long sa, const T* x, I incx, long long sx,    \
               const T* beta, T* y, I incy, long long sy, I count),                                                      \
              (call(h, batched(gemv), size(count), op, size(m), size(n), scalar(h, alpha), each(a, sa), lead(lda, m),    \
                    each(x, sx), incx, scalar(h, beta), each(y, sy), step(incy))))                                       \
  PK_BLAS(P##gbmv, W, (PK_OP op, I m, I n, I kl, I ku, const T* alpha, const T* a, I lda, PK_BLAS_PRODUCT(T, I)),        \
          (call(h, gbmv, op, size(m), size(n), depth(kl), depth(ku), scalar(h, alpha), a, lead(lda, kl + ku + 1),        \
                PK_BLAS_PRODUCT_PASSED)))                                                                                \
  PK_BLAS_TRIANGULAR(P, trmv, tbmv, tpmv, T, I, W) PK_BLAS_TRIANGULAR(P, trsv, tbsv, tpsv, T, I, W)                      \
  PK_BLAS_SYMMETRIC(P, symv, syr, syr2, symm, syrk, syr2k, syrkx, CUBLAS_OP_T, T, T, I, W)                               \
  PK_BLAS_GEMM(P##gemm, PK_BLAS, type, T, I, W)                                                                          \
  PK_BLAS(P##trmm, W, (PK_SIDE side, PK_TRIANGLE, I m, I n, PK_BLAS_PAIR(T, I), T* c, I ldc),                            \
          (call(h, trmm, side, uplo, op, diag, size(m), size(n), PK_BLAS_PAIR_PASSED(side ? n : m, m), c, lead(ldc, m)))) \
  PK_BLAS(P##trsm, W, (PK_SIDE side, PK_TRIANGLE, I m, I n, const T* alpha, const T* a, I lda, T* b, I ldb),             \
          (call(h, trsm, side, uplo, op, diag, size(m), size(n), PK_BLAS_PAIR_PASSED(side ? n : m, m))))                 \
  PK_BLAS_NEW(P##trsmBatched, W,                                                                                         \
              (PK_SIDE side, PK_TRIANGLE, I m, I n, const T* alpha, const T* const* a, I lda, T* const* b, I ldb, I count), \
              (call(h, batched(trsm), size(count), side, uplo, op, diag, size(m), size(n), scalar(h, alpha), each(a),    \
                    lead(lda, side ? n : m), each(b), lead(ldb, m))))                                                    \
  PK_BLAS_NEW(P##geam, W,                                                                                                \
              (PK_OP opa, PK_OP opb, I m, I n, const T* alpha, const T* a, I lda, const T* beta, const T* b, I ldb, T* c, I ldc), \
              (call(h, geam, opa, opb, size(m), size(n), scalar(h, alpha), a, lead(lda, opa ? n : m), scalar(h, beta), b, \
                    lead(ldb, opb ? n : m), c, lead(ldc, m))))                                                           \
  PK_BLAS_NEW(P##dgmm, W, (PK_SIDE side, I m, I n, const T* a, I lda, const T* x, I incx, T* c, I ldc),                  \
              (call(h, dgmm, side, size(m), size(n), a, lead(lda, m), x, incx, c, lead(ldc, m))))
#define PK_BLAS_REAL(P, Ip, type, T, I, W)                                                    \
  PK_BLAS_EVERY(P, Ip, P, type, T, T, I, W) PK_BLAS_DOT(P, dot, T, I, W) PK_BLAS_GER(P, ger, T, I, W) \
  PK_BLAS_COMPACT(P, sbmv, spmv, spr, spr2, T, T, I, W)                                       \
  PK_BLAS(P##rotm, W, (I n, T* x, I incx, T* y, I incy, const T* param),                      \
          (call_staged(h, rotm, length(n), x, incx, y, incy, staged(param, 5))))
#define PK_BLAS_COMPLEX(P, Ip, PR, Pr, type, T, R, I, W)                                                               \
  PK_BLAS_EVERY(P, Ip, PR, type, T, R, I, W) PK_BLAS_DOT(P, dotu, T, I, W) PK_BLAS_DOT(P, dotc, T, I, W)               \
  PK_BLAS_SCAL(Pr, R, T, I, W) PK_BLAS_ROT(Pr, R, T, R, I, W) PK_BLAS_GER(P, geru, T, I, W) PK_BLAS_GER(P, gerc, T, I, W) \
  PK_BLAS_SYMMETRIC(P, hemv, her, her2, hemm, herk, her2k, herkx, CUBLAS_OP_C, T, R, I, W)                             \
  PK_BLAS_COMPACT(P, hbmv, hpmv, hpr, hpr2, T, R, I, W) PK_BLAS_GEMM(P##gemm3m, PK_BLAS_NEW, type, T, I, W)

#define PK_BLAS_VECTOR(x, Pointer, I) Pointer x, cudaDataType x##type, I inc##x
#define PK_BLAS_DOT_EX(name, conjugates, I, W)                                                                      \
  PK_BLAS_NEW(name, W,                                                                                              \
              (I n, PK_BLAS_VECTOR(x, const void*, I), PK_BLAS_VECTOR(y, const void*, I), void* result,             \
               cudaDataType type, cudaDataType compute),                                                            \
              (dot_ex(h, conjugates, n, matrices(x, xtype, incx), matrices(y, ytype, incy), result, type, compute)))
#define PK_BLAS_TRANSFERS(name, I, W)                                                                                   \
  PK_BLAS_FREE(name##Vector##W, (I n, I bytes, const void* x, I incx, void* y, I incy),                                 \
               (transfer(1, n, bytes, x, incx, y, incy)))                                                               \
  PK_BLAS_FREE(name##VectorAsync##W, (I n, I bytes, const void* x, I incx, void* y, I incy, struct pk_stream_st* stream), \
               (transfer(1, n, bytes, x, incx, y, incy, stream)))                                                       \
  PK_BLAS_FREE(name##Matrix##W, (I m, I n, I bytes, const void* a, I lda, void* b, I ldb),                              \
               (transfer(m, n, bytes, a, lda, b, ldb)))                                                                 \
  PK_BLAS_FREE(name##MatrixAsync##W, (I m, I n, I bytes, const void* a, I lda, void* b, I ldb, struct pk_stream_st* stream), \
               (transfer(m, n, bytes, a, lda, b, ldb, stream)))

#define PK_BLAS_ALL(I, W)                                                                                               \
  PK_BLAS_REAL(S, Is, CUDA_R_32F, float, I, W) PK_BLAS_REAL(D, Id, CUDA_R_64F, double, I, W)                            \
  PK_BLAS_COMPLEX(C, Ic, Sc, Cs, CUDA_C_32F, cuComplex, float, I, W)                                                    \
  PK_BLAS_COMPLEX(Z, Iz, Dz, Zd, CUDA_C_64F, cuDoubleComplex, double, I, W)                                             \
  PK_BLAS_GEMM(Hgemm, PK_BLAS_NEW, CUDA_R_16F, struct __half, I, W)                                                     \
  PK_BLAS_GEMM_EX(SgemmEx, float, CUDA_R_32F, I, W) PK_BLAS_GEMM_EX(CgemmEx, cuComplex, CUDA_C_32F, I, W)               \
  PK_BLAS_MIXED(PK_BLAS_NEW, cublasComputeType_t, I, W) PK_BLAS_DOT_EX(DotEx, false, I, W) PK_BLAS_DOT_EX(DotcEx, true, I, W) \
  PK_BLAS_NEW(Nrm2Ex, W, (I n, PK_BLAS_VECTOR(x, const void*, I), void* result, cudaDataType type, cudaDataType compute), \
              (nrm2_ex(h, n, matrices(x, xtype, incx), result, type, compute)))                                         \
  PK_BLAS_NEW(AxpyEx, W,                                                                                                \
              (I n, const void* alpha, cudaDataType type, PK_BLAS_VECTOR(x, const void*, I), PK_BLAS_VECTOR(y, void*, I), \
               cudaDataType compute),                                                                                   \
              (axpy_ex(h, n, alpha, type, matrices(x, xtype, incx), matrices(y, ytype, incy))))                         \
  PK_BLAS_NEW(ScalEx, W, (I n, const void* alpha, cudaDataType type, PK_BLAS_VECTOR(x, void*, I), cudaDataType compute), \
              (scal_ex(h, n, alpha, type, matrices(x, xtype, incx))))                                                   \
  PK_BLAS_TRANSFERS(Set, I, W) PK_BLAS_TRANSFERS(Get, I, W)
PK_BLAS_ALL(int, )
PK_BLAS_ALL(int64_t, _64)

#define PK_BLAS_UNSIZED(P, T, R)                                                                                        \
  PK_BLAS(P##rotg, , (T* a, T* b, R* c, T* s), (call_staged(h, rotg, staged(a), staged(b), staged(c), staged(s))))      \
  PK_BLAS_ONE(P##tpttr, (PK_FILL uplo, int n, const T* packed, T* a, int lda),                                          \
              (call(h, repack, uplo, size(n), const_cast<T*>(packed), a, lead(lda, n), false)))                         \
  PK_BLAS_ONE(P##trttp, (PK_FILL uplo, int n, const T* a, int lda, T* packed),                                          \
              (call(h, repack, uplo, size(n), packed, const_cast<T*>(a), lead(lda, n), true)))
#define PK_BLAS_ROTMG(P, T)                                          \
  PK_BLAS(P##rotmg, , (T* d1, T* d2, T* x1, const T* y1, T* param), \
          (call_staged(h, rotmg, staged(d1), staged(d2), staged(x1), scalar(h, y1), staged(param, 5))))
PK_BLAS_UNSIZED(S, float, float) PK_BLAS_UNSIZED(D, double, double)
PK_BLAS_UNSIZED(C, cuComplex, float) PK_BLAS_UNSIZED(Z, cuDoubleComplex, double)
PK_BLAS_ROTMG(S, float) PK_BLAS_ROTMG(D, double)

// Before CUDA 11 the type of the arithmetic was a cudaDataType, and C++ may still give one.
#ifdef __cplusplus
#define PK_BLAS_OVERLOAD(name, W, parameters, body) \
  extern "C++" PK_BLAS_INLINE cublasStatus_t cublas##name(cublasHandle_t h, PK_UNWRAPPED parameters) PK_BLAS_BODY body
#if defined(PK_DEFINES_LIBRARIES) && !defined(PORTKIT_BUILDING_LIBRARY)
#define PK_BLAS_INLINE inline
#else
#define PK_BLAS_INLINE
#endif
PK_BLAS_MIXED(PK_BLAS_OVERLOAD, cudaDataType, int, )
#endif

// The handle. oneMKL chooses its own algorithms and workspace, and computes in no less than the precision that is asked.

#define PK_BLAS_SETTING(name, Type, member)                                 \
  PK_BLAS(Set##name, , (Type value), (set(h, &cublasContext::member, value))) \
  PK_BLAS(Get##name, , (Type* value), (get(h, &cublasContext::member, value)))
PK_BLAS_SETTING(Stream, struct pk_stream_st*, stream)
PK_BLAS_SETTING(PointerMode, cublasPointerMode_t, pointer_mode)
PK_BLAS_SETTING(MathMode, cublasMath_t, math_mode)
PK_BLAS_SETTING(AtomicsMode, cublasAtomicsMode_t, atomics_mode)
PK_BLAS_SETTING(SmCountTarget, int, multiprocessors)
PK_BLAS(SetWorkspace, , (void* memory, size_t bytes), (h ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED))
PK_BLAS(GetVersion, , (int* version), (*version = CUBLAS_VERSION, CUBLAS_STATUS_SUCCESS))
PK_BLAS_FREE(GetProperty, (libraryPropertyType part, int* value), (*value = part ? 0 : CUBLAS_VER_MAJOR, CUBLAS_STATUS_SUCCESS))
PK_BLAS_FREE(Create, (cublasHandle_t* h), (*h = new cublasContext, CUBLAS_STATUS_SUCCESS))
PK_BLAS_FREE(Create_v2, (cublasHandle_t* h), (cublasCreate(h)))
PK_BLAS_FREE(Destroy, (cublasHandle_t h), (h ? (delete h, CUBLAS_STATUS_SUCCESS) : CUBLAS_STATUS_NOT_INITIALIZED))
PK_BLAS_FREE(Destroy_v2, (cublasHandle_t h), (cublasDestroy(h)))
PK_LIBRARY_CALL const char* cublasGetStatusName(cublasStatus_t status) PK_BLAS_BODY(described(status).first)
PK_LIBRARY_CALL const char* cublasGetStatusString(cublasStatus_t status) PK_BLAS_BODY(described(status).second)

// Where calls are only declared, these cost nothing.
#ifndef PK_DEFINES_LIBRARIES
#include "portkit_sycl_blas_lu.h"
#endif
