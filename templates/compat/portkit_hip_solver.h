// Written by portkit. The calls of cuSOLVER that hipSOLVER lacks, or does otherwise. It needs no more than C99.
#pragma once

#include <limits.h>

#include "portkit_hip_blas.h"
#include <hipsolver/hipsolver.h>

#define PK_SOLVER static inline hipsolverStatus_t

// cuSOLVER's gesv and gels may leave A as it was, and hipSOLVER's put its factors there. So they get a copy, which
// lies at the start of the workspace.

static inline size_t pk_solverRoom(int rows, int columns, size_t element) {
  return ((size_t)rows * columns * element + 255) / 256 * 256;
}
PK_SOLVER pk_solverCopy(hipsolverHandle_t handle, int rows, int columns, size_t element, const void* a, int lda,
                        void* work, size_t bytes) {
  hipStream_t stream;
  const hipsolverStatus_t status = hipsolverDnGetStream(handle, &stream);
  if (status) return status;
  if (rows < 0 || columns < 0 || lda < rows || bytes < pk_solverRoom(rows, columns, element))
    return HIPSOLVER_STATUS_INVALID_VALUE;
  return rows && columns &&
                 hipMemcpy2DAsync(work, rows * element, a, lda * element, rows * element, columns,
                                  hipMemcpyDeviceToDevice, stream)
             ? HIPSOLVER_STATUS_MAPPING_ERROR
             : HIPSOLVER_STATUS_SUCCESS;
}

#define PK_ALL(...) __VA_ARGS__
#define PK_DRIVER(name, T, rows, sizes, sized, pivots, pivoted)                                                        \
  PK_SOLVER pk_hipsolverDn##name##_bufferSize(hipsolverHandle_t handle, PK_ALL sizes, T* a, int lda,                   \
                                              PK_ALL pivots T* b, int ldb, T* x, int ldx, void* work, size_t* bytes) { \
    const hipsolverStatus_t status =                                                                                   \
        hipsolverDn##name##_bufferSize(handle, PK_ALL sized, a, lda, PK_ALL pivoted b, ldb, x, ldx, work, bytes);      \
    if (!status) *bytes += pk_solverRoom(rows, n, sizeof(T));                                                          \
    return status;                                                                                                     \
  }                                                                                                                    \
  PK_SOLVER pk_hipsolverDn##name(hipsolverHandle_t handle, PK_ALL sizes, T* a, int lda, PK_ALL pivots T* b, int ldb,   \
                                 T* x, int ldx, void* work, size_t bytes, int* steps, int* info) {                     \
    const size_t room = pk_solverRoom(rows, n, sizeof(T));                                                             \
    const hipsolverStatus_t status = pk_solverCopy(handle, rows, n, sizeof(T), a, lda, work, bytes);                   \
    if (steps) *steps = 0;                                                                                             \
    return status ? status                                                                                             \
                  : hipsolverDn##name(handle, PK_ALL sized, (T*)work, rows ? rows : 1, PK_ALL pivoted b, ldb, x, ldx,  \
                                      (char*)work + room, bytes - room, steps, info);                                  \
  }
#define PK_DRIVERS(letters, T)                                                                \
  PK_DRIVER(letters##gesv, T, n, (int n, int sides), (n, sides), (int* pivots, ), (pivots, )) \
  PK_DRIVER(letters##gels, T, m, (int m, int n, int sides), (m, n, sides), (), ())
PK_DRIVERS(SS, float)
PK_DRIVERS(DD, double)
PK_DRIVERS(CC, hipFloatComplex)
PK_DRIVERS(ZZ, hipDoubleComplex)

// Those of the interface with sizes of 64 bits, as long as an int holds each.

static inline size_t pk_solverWidth(hipDataType type) { return type == HIP_R_32F ? 4 : type == HIP_C_64F ? 16 : 8; }
static inline int pk_solverCount(size_t bytes, hipDataType type) {
  return bytes / pk_solverWidth(type) > INT_MAX ? INT_MAX : (int)(bytes / pk_solverWidth(type));
}
// `values` are real, and as precise as `type`. The sizes are joined by `|`.
static inline int pk_solverTakes(hipDataType type, hipDataType values, hipDataType compute, int64_t sizes) {
  const int is_single = type == HIP_R_32F || type == HIP_C_32F, is_double = type == HIP_R_64F || type == HIP_C_64F;
  return (is_single || is_double) && values == (is_single ? HIP_R_32F : HIP_R_64F) && compute == type &&
         sizes <= INT_MAX;
}
PK_SOLVER pk_solverSized(hipsolverStatus_t status, const int* count, hipDataType type, size_t* on_device,
                         size_t* on_host) {
  if (!on_device || !on_host) return HIPSOLVER_STATUS_INVALID_VALUE;
  *on_device = *count * pk_solverWidth(type), *on_host = 0;
  return status;
}
#define PK_BY_TYPE(CALL, real, complex)                                      \
  (type == HIP_R_32F   ? CALL(hipsolverDnS##real, float, float)              \
   : type == HIP_R_64F ? CALL(hipsolverDnD##real, double, double)            \
   : type == HIP_C_32F ? CALL(hipsolverDnC##complex, hipFloatComplex, float) \
                       : CALL(hipsolverDnZ##complex, hipDoubleComplex, double))
#define PK_BUFFERS void *work, size_t bytes, void *host_work, size_t host_bytes, int *info

#define PK_EIGEN(Pointer)                                                                                          \
  hipsolverHandle_t handle, hipsolverDnParams_t params, hipsolverEigMode_t job, hipblasFillMode_t half, int64_t n, \
      hipDataType type, Pointer a, int64_t lda, hipDataType w_type, Pointer w, hipDataType compute
#define PK_EIGEN_SIZE(function, T, Real) function(handle, job, half, (int)n, (T*)a, (int)lda, (Real*)w, &count)
#define PK_EIGEN_CALL(function, T, Real) \
  function(handle, job, half, (int)n, (T*)a, (int)lda, (Real*)w, (T*)work, pk_solverCount(bytes, type), info)
PK_SOLVER pk_hipsolverDnXsyevd_bufferSize(PK_EIGEN(const void*), size_t* on_device, size_t* on_host) {
  int count = 0;
  (void)params;
  if (!pk_solverTakes(type, w_type, compute, n | lda)) return HIPSOLVER_STATUS_NOT_SUPPORTED;
  return pk_solverSized(PK_BY_TYPE(PK_EIGEN_SIZE, syevd_bufferSize, heevd_bufferSize), &count, type, on_device,
                        on_host);
}
PK_SOLVER pk_hipsolverDnXsyevd(PK_EIGEN(void*), PK_BUFFERS) {
  (void)params, (void)host_work, (void)host_bytes;
  return pk_solverTakes(type, w_type, compute, n | lda) ? PK_BY_TYPE(PK_EIGEN_CALL, syevd, heevd)
                                                        : HIPSOLVER_STATUS_NOT_SUPPORTED;
}

#define PK_SOME(Pointer)                                                                                            \
  hipsolverHandle_t handle, hipsolverDnParams_t params, hipsolverEigMode_t job, hipsolverEigRange_t range,          \
      hipblasFillMode_t half, int64_t n, hipDataType type, Pointer a, int64_t lda, const void *low, const void *high, \
      int64_t first, int64_t last, int64_t *found, hipDataType w_type, Pointer w, hipDataType compute
#define PK_SOME_OF(T, Real)                                                                                          \
  handle, job, range, half, (int)n, (T*)a, (int)lda, low ? *(const Real*)low : 0, high ? *(const Real*)high : 0, \
      (int)first, (int)last, &few, (Real*)w
#define PK_SOME_SIZE(function, T, Real) function(PK_SOME_OF(T, Real), &count)
#define PK_SOME_CALL(function, T, Real) function(PK_SOME_OF(T, Real), (T*)work, pk_solverCount(bytes, type), info)
PK_SOLVER pk_hipsolverDnXsyevdx_bufferSize(PK_SOME(const void*), size_t* on_device, size_t* on_host) {
  int count = 0, few = 0;
  (void)params, (void)found;
  if (!pk_solverTakes(type, w_type, compute, n | lda)) return HIPSOLVER_STATUS_NOT_SUPPORTED;
  return pk_solverSized(PK_BY_TYPE(PK_SOME_SIZE, syevdx_bufferSize, heevdx_bufferSize), &count, type, on_device,
                        on_host);
}
PK_SOLVER pk_hipsolverDnXsyevdx(PK_SOME(void*), PK_BUFFERS) {
  int few = 0;
  (void)params, (void)host_work, (void)host_bytes;
  if (!found) return HIPSOLVER_STATUS_INVALID_VALUE;
  if (!pk_solverTakes(type, w_type, compute, n | lda)) return HIPSOLVER_STATUS_NOT_SUPPORTED;
  const hipsolverStatus_t status = PK_BY_TYPE(PK_SOME_CALL, syevdx, heevdx);
  return *found = few, status;
}

#define PK_SINGULAR(Pointer)                                                                                      \
  hipsolverHandle_t handle, hipsolverDnParams_t params, signed char of_u, signed char of_v, int64_t m, int64_t n, \
      hipDataType type, Pointer a, int64_t lda, hipDataType s_type, Pointer s, hipDataType u_type, Pointer u,     \
      int64_t ldu, hipDataType v_type, Pointer v, int64_t ldv, hipDataType compute
#define PK_SINGULAR_IS_KNOWN \
  (pk_solverTakes(type, s_type, compute, m | n | lda | ldu | ldv) && u_type == type && v_type == type)
#define PK_SINGULAR_SIZE(function, T, Real) function(handle, (int)m, (int)n, &count)
#define PK_SINGULAR_CALL(function, T, Real)                                                                           \
  function(handle, of_u, of_v, (int)m, (int)n, (T*)a, (int)lda, (Real*)s, (T*)u, (int)ldu, (T*)v, (int)ldv, (T*)work, \
           pk_solverCount(bytes, type), NULL, info)
PK_SOLVER pk_hipsolverDnXgesvd_bufferSize(PK_SINGULAR(const void*), size_t* on_device, size_t* on_host) {
  int count = 0;
  (void)params, (void)of_u, (void)of_v, (void)a, (void)s, (void)u, (void)v;
  if (!PK_SINGULAR_IS_KNOWN) return HIPSOLVER_STATUS_NOT_SUPPORTED;
  return pk_solverSized(PK_BY_TYPE(PK_SINGULAR_SIZE, gesvd_bufferSize, gesvd_bufferSize), &count, type, on_device,
                        on_host);
}
PK_SOLVER pk_hipsolverDnXgesvd(PK_SINGULAR(void*), PK_BUFFERS) {
  (void)params, (void)host_work, (void)host_bytes;
  return PK_SINGULAR_IS_KNOWN ? PK_BY_TYPE(PK_SINGULAR_CALL, gesvd, gesvd) : HIPSOLVER_STATUS_NOT_SUPPORTED;
}

// The sparse solves whose operands are the host's, on copies. LU has QR's solution, and may find another pivot too small.

#define PK_SPARSE_SYSTEM(T)                                                                                         \
  hipsolverSpHandle_t handle, int n, int count, hipsparseMatDescr_t kind, const T *values, const int *offsets,      \
      const int *indices, const T *b, T tolerance, int reorder, T *x, int *singular
#define PK_ON_HOST(letter, name, T)                                                                                 \
  PK_SOLVER pk_hipsolverSp##letter##name##Host(PK_SPARSE_SYSTEM(T)) {                                               \
    T* copies = NULL;                                                                                               \
    if (n < 0 || count < 0) return HIPSOLVER_STATUS_INVALID_VALUE;                                                  \
    const size_t numbers = (size_t)count + n + n, places = (size_t)count + n + 1;                                   \
    if (hipMalloc((void**)&copies, numbers * sizeof(T) + places * sizeof(int))) return HIPSOLVER_STATUS_ALLOC_FAILED; \
    T *sides = copies + count, *solved = sides + n;                                                                 \
    int* pattern = (int*)(solved + n);                                                                              \
    hipsolverStatus_t status =                                                                                      \
        hipMemcpy(copies, values, count * sizeof(T), hipMemcpyHostToDevice) ||                                      \
                hipMemcpy(sides, b, n * sizeof(T), hipMemcpyHostToDevice) ||                                        \
                hipMemcpy(pattern, indices, count * sizeof(int), hipMemcpyHostToDevice) ||                          \
                hipMemcpy(pattern + count, offsets, (n + 1) * sizeof(int), hipMemcpyHostToDevice)                   \
            ? HIPSOLVER_STATUS_MAPPING_ERROR                                                                        \
            : hipsolverSp##letter##name(handle, n, count, kind, copies, pattern + count, pattern, sides, tolerance, \
                                        reorder, solved, singular);                                                 \
    if (!status && (hipDeviceSynchronize() || hipMemcpy(x, solved, n * sizeof(T), hipMemcpyDeviceToHost)))          \
      status = HIPSOLVER_STATUS_MAPPING_ERROR;                                                                      \
    return (void)hipFree(copies), status;                                                                           \
  }
PK_ON_HOST(S, csrlsvchol, float)
PK_ON_HOST(D, csrlsvchol, double)
PK_ON_HOST(S, csrlsvqr, float)
PK_ON_HOST(D, csrlsvqr, double)
