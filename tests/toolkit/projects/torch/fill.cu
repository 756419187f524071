#include <c10/cuda/CUDAException.h>
#include <c10/util/Half.h>

#ifdef USE_ROCM
#error "a CUDA project's branches for ROCm stay off"
#endif

__global__ void fill_kernel(c10::Half* values) { values[threadIdx.x] = __shfl_xor_sync(~0u, float(threadIdx.x), 1); }

void fill(c10::Half* values, cudaStream_t stream) {
  fill_kernel<<<1, 64, 0, stream>>>(values);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
