// CUDA's types among ROCm's libraries and HIP's own headers. It is compiled, and not run.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cufft.h>
#include <curand_kernel.h>
#include <thrust/device_vector.h>

#include <cub/cub.cuh>

#ifdef USE_ROCM
#include <hip/hip_bf16.h>
#include <hip/hip_complex.h>
#include <hip/hip_ext.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>
typedef __hip_bfloat16 __nv_bfloat16;

__device__ float4 for_hip(float4 a, half2 h) {
  a += float4(1, 2, 3, a.data[0]) * 2;
  return a + float(static_cast<__half2_raw>(h).data.x) + float(__half(__hip_cvt_fp8_to_halfraw(1, __HIP_E4M3_FNUZ)));
}
#endif

static_assert(float4{3}.y == 0 && alignof(double4) == 16, "");

__global__ void k(float4* out, half* halves, cufftComplex* z) {
  curandStatePhilox4_32_10_t state;
  curand_init(1, 0, 0, &state);
  out[0] = curand_normal4(&state);
  using Reduce = cub::BlockReduce<half, 64>;
  __shared__ Reduce::TempStorage storage;
  halves[0] = Reduce(storage).Sum(halves[threadIdx.x]);
  z[0] = cuCmulf(z[1], cufftComplex{1});
}

cudaError_t on_host(cublasHandle_t blas, cufftHandle plan, cuComplex* z) {
  cublasCscal(blas, 1, z, z, 1);
  cufftExecC2C(plan, z, z, CUFFT_FORWARD);
  thrust::device_vector<float2> pairs(3, float2{1});
  return cudaGetLastError();
}
