// Written by portkit. cuFFT's types and calls, under their own names. It needs no more than C99.
#pragma once

#include "portkit_complex.h"
#include "portkit_sycl_library_types.h"

#define PORTKIT_FFT
#define CUFFT_VER_MAJOR 12
#define CUFFT_VER_MINOR 0
#define CUFFT_VER_PATCH 0
#define CUFFT_VERSION 12000
#define CUFFT_FORWARD (-1)
#define CUFFT_INVERSE 1

typedef enum cufftResult_t {
  CUFFT_SUCCESS, CUFFT_INVALID_PLAN, CUFFT_ALLOC_FAILED, CUFFT_INVALID_TYPE, CUFFT_INVALID_VALUE, CUFFT_INTERNAL_ERROR,
  CUFFT_EXEC_FAILED, CUFFT_SETUP_FAILED, CUFFT_INVALID_SIZE, CUFFT_UNALIGNED_DATA, CUFFT_INCOMPLETE_PARAMETER_LIST,
  CUFFT_INVALID_DEVICE, CUFFT_PARSE_ERROR, CUFFT_NO_WORKSPACE, CUFFT_NOT_IMPLEMENTED, CUFFT_LICENSE_ERROR,
  CUFFT_NOT_SUPPORTED, CUFFT_MISSING_DEPENDENCY, CUFFT_NVRTC_FAILURE, CUFFT_NVJITLINK_FAILURE, CUFFT_NVSHMEM_FAILURE
} cufftResult;
typedef enum cufftType_t {
  CUFFT_C2C = 0x29, CUFFT_R2C = 0x2a, CUFFT_C2R = 0x2c, CUFFT_Z2Z = 0x69, CUFFT_D2Z = 0x6a, CUFFT_Z2D = 0x6c
} cufftType;
typedef int cufftHandle;
typedef float cufftReal;
typedef double cufftDoubleReal;
typedef cuComplex cufftComplex;
typedef cuDoubleComplex cufftDoubleComplex;

// Each row below is a call's name, its parameters, and what it does in the words of portkit_sycl_fft_plans.h.
#ifdef PK_DEFINES_LIBRARIES
#include "portkit_sycl_fft_plans.h"
#define PK_FFT(name, parameters, ...) \
  PK_LIBRARY_CALL cufftResult cufft##name parameters { using namespace pk_fft; return __VA_ARGS__; }
#else
#define PK_FFT(name, parameters, ...) PK_LIBRARY_CALL cufftResult cufft##name parameters;
#endif

// Each way to give a shape serves four calls. oneMKL keeps its own workspace.
#define PK_FFT_SIZED(name, shape, ...)                                                     \
  PK_FFT(MakePlan##name, (cufftHandle plan, __VA_ARGS__, size_t* bytes), make(plan, shape, bytes)) \
  PK_FFT(GetSize##name, (cufftHandle plan, __VA_ARGS__, size_t* bytes), estimate(shape, bytes))
#define PK_FFT_SHAPE(name, shape, ...)                                 \
  PK_FFT_SIZED(name, shape, __VA_ARGS__)                               \
  PK_FFT(Plan##name, (cufftHandle* plan, __VA_ARGS__), create(plan, shape)) \
  PK_FFT(Estimate##name, (__VA_ARGS__, size_t* bytes), estimate(shape, bytes))
#define PK_FFT_MANY(I) int rank, I* n, I* inembed, I istride, I idist, I* onembed, I ostride, I odist, cufftType type, I batch
#define PK_FFT_LAID_OUT(type) laid_out(rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch)
PK_FFT_SHAPE(1d, dense({nx}, type, batch), int nx, cufftType type, int batch)
PK_FFT_SHAPE(2d, dense({nx, ny}, type), int nx, int ny, cufftType type)
PK_FFT_SHAPE(3d, dense({nx, ny, nz}, type), int nx, int ny, int nz, cufftType type)
PK_FFT_SHAPE(Many, PK_FFT_LAID_OUT(type), PK_FFT_MANY(int))
PK_FFT_SIZED(Many64, PK_FFT_LAID_OUT(type), PK_FFT_MANY(long long))
#define PK_FFT_TYPED                                                                                                    \
  (cufftHandle plan, int rank, long long* n, long long* inembed, long long istride, long long idist, cudaDataType input, \
   long long* onembed, long long ostride, long long odist, cudaDataType output, long long batch, size_t* bytes,         \
   cudaDataType compute)
PK_FFT(XtMakePlanMany, PK_FFT_TYPED, make(plan, typed(PK_FFT_LAID_OUT(CUFFT_C2C), input, output), bytes))
PK_FFT(XtGetSizeMany, PK_FFT_TYPED, estimate(typed(PK_FFT_LAID_OUT(CUFFT_C2C), input, output), bytes))

PK_FFT(ExecC2C, (cufftHandle plan, cufftComplex* in, cufftComplex* out, int sign), execute(plan, in, out, sign, CUFFT_C2C))
PK_FFT(ExecR2C, (cufftHandle plan, cufftReal* in, cufftComplex* out), execute(plan, in, out, 0, CUFFT_R2C))
PK_FFT(ExecC2R, (cufftHandle plan, cufftComplex* in, cufftReal* out), execute(plan, in, out, 0, CUFFT_C2R))
PK_FFT(ExecZ2Z, (cufftHandle plan, cufftDoubleComplex* in, cufftDoubleComplex* out, int sign), execute(plan, in, out, sign, CUFFT_Z2Z))
PK_FFT(ExecD2Z, (cufftHandle plan, cufftDoubleReal* in, cufftDoubleComplex* out), execute(plan, in, out, 0, CUFFT_D2Z))
PK_FFT(ExecZ2D, (cufftHandle plan, cufftDoubleComplex* in, cufftDoubleReal* out), execute(plan, in, out, 0, CUFFT_Z2D))
PK_FFT(XtExec, (cufftHandle plan, void* in, void* out, int sign), execute(plan, in, out, sign, {}))

PK_FFT(Create, (cufftHandle* plan), create(plan))
PK_FFT(Destroy, (cufftHandle plan), destroy(plan))
PK_FFT(SetStream, (cufftHandle plan, struct pk_stream_st* stream), set_stream(plan, stream))
PK_FFT(SetAutoAllocation, (cufftHandle plan, int is_automatic), check(plan))
PK_FFT(SetWorkArea, (cufftHandle plan, void* memory), check(plan))
PK_FFT(GetSize, (cufftHandle plan, size_t* bytes), *bytes = work_bytes, check(plan))
PK_FFT(GetVersion, (int* version), *version = CUFFT_VERSION, CUFFT_SUCCESS)
PK_FFT(GetProperty, (libraryPropertyType part, int* value), *value = part ? 0 : CUFFT_VER_MAJOR, CUFFT_SUCCESS)
