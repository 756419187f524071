// Written by portkit. The releases of NVIDIA's libraries that ported code is told it has. It needs no more than C99.
#pragma once

#include <hip/library_types.h>
#include <stddef.h>

#define CUBLAS_VER_MAJOR 12
#define CUBLAS_VER_MINOR 0
#define CUBLAS_VER_PATCH 0
#define CUBLAS_VERSION 120000
#define CUFFT_VER_MAJOR 11
#define CUFFT_VER_MINOR 0
#define CUFFT_VER_PATCH 0
#define CUFFT_VERSION 11000
#define CUSPARSE_VER_MAJOR 12
#define CUSPARSE_VER_MINOR 0
#define CUSPARSE_VER_PATCH 0
#define CUSPARSE_VERSION 12000
#define CUSOLVER_VER_MAJOR 11
#define CUSOLVER_VER_MINOR 4
#define CUSOLVER_VER_PATCH 0
#define CUSOLVER_VERSION 11400
#define CUDNN_MAJOR 9
#define CUDNN_MINOR 0
#define CUDNN_PATCHLEVEL 0
#define CUDNN_VERSION 90000

#if !defined(MAJOR_VERSION) && !defined(MINOR_VERSION) && !defined(PATCH_LEVEL)
static const hipLibraryPropertyType MAJOR_VERSION = HIP_LIBRARY_MAJOR_VERSION, MINOR_VERSION = HIP_LIBRARY_MINOR_VERSION,
                                    PATCH_LEVEL = HIP_LIBRARY_PATCH_LEVEL;
#endif

// The calls are macros, since the libraries' status types may be declared only later.
static inline int pk_tells(int* place, int value) { return place && value >= 0 ? (*place = value, 1) : 0; }
static inline int pk_versionPart(int part, int major, int minor) { return part == 0 ? major : part == 1 ? minor : part == 2 ? 0 : -1; }
#define PK_TELL(place, value, STATUS) (pk_tells(place, value) ? STATUS##_SUCCESS : STATUS##_INVALID_VALUE)
#define PK_TELL_PART(part, place, PREFIX, STATUS) PK_TELL(place, pk_versionPart(part, PREFIX##_MAJOR, PREFIX##_MINOR), STATUS)

#define pk_hipblasGetVersion(handle, place) ((void)(handle), PK_TELL(place, CUBLAS_VERSION, HIPBLAS_STATUS))
#define pk_hipblasLtGetVersion() ((size_t)CUBLAS_VERSION)
#define pk_hipblasGetCudartVersion() ((size_t)12000)
#define pk_hipfftGetVersion(place) PK_TELL(place, CUFFT_VERSION, HIPFFT)
#define pk_hipsparseGetVersion(handle, place) ((void)(handle), PK_TELL(place, CUSPARSE_VERSION, HIPSPARSE_STATUS))
#define pk_hipsolverGetVersion(place) PK_TELL(place, CUSOLVER_VERSION, HIPSOLVER_STATUS)
#define pk_hipblasGetProperty(part, place) PK_TELL_PART(part, place, CUBLAS_VER, HIPBLAS_STATUS)
#define pk_hipfftGetProperty(part, place) PK_TELL_PART(part, place, CUFFT_VER, HIPFFT)
#define pk_hipsparseGetProperty(part, place) PK_TELL_PART(part, place, CUSPARSE_VER, HIPSPARSE_STATUS)
#define pk_hipsolverGetProperty(part, place) PK_TELL_PART(part, place, CUSOLVER_VER, HIPSOLVER_STATUS)
