// A little of each library, in turn on one stream.
#include <cub/device/device_reduce.cuh>
#include <cublas_v2.h>
#include <cufft.h>
#include <nvtx3/nvToolsExt.h>
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/host_vector.h>
#include <thrust/sequence.h>

#include <cstdio>

int main() {
  nvtxRangePushA("all");
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  thrust::device_vector<float> signal(18), product(16), total(1);
  thrust::device_vector<int> peak(1);
  float *x = signal.data().get(), *y = product.data().get();
  thrust::sequence(thrust::cuda::par_nosync.on(stream), signal.begin(), signal.end(), -5.0f);

  cublasHandle_t handle;
  const float one = 1, zero = 0;
  cublasCreate(&handle), cublasSetStream(handle, stream);
  cublasSgemm(handle, CUBLAS_OP_T, CUBLAS_OP_N, 4, 4, 4, &one, x, 4, x + 1, 4, &zero, y, 4);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  cublasIsamax(handle, 16, y, 1, peak.data().get());

  size_t bytes;
  cub::DeviceReduce::Sum(nullptr, bytes, y, total.begin(), 16, stream);
  thrust::device_vector<char> storage(bytes);
  cub::DeviceReduce::Sum(storage.data().get(), bytes, y, total.begin(), 16, stream);
  cublasSaxpy(handle, 16, total.data().get(), y, 1, x, 1);

  cufftHandle plan;
  cufftPlan1d(&plan, 4, CUFFT_R2C, 3), cufftSetStream(plan, stream);
  cufftExecR2C(plan, x, (cufftComplex*)x);
  cudaStreamSynchronize(stream);
  printf("%d %.0f:", int(peak[0]), float(total[0]));
  for (const float value : thrust::host_vector<float>(signal)) printf(" %.0f", value + 0.0f);
  printf("\n");
  nvtxRangePop();
}
