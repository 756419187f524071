// cuBLAS beyond BLAS: mixed precision, batched LU, streams and graphs, transfers, and bad arguments.
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "numbers.h"

cublasHandle_t handle;
constexpr auto N = CUBLAS_OP_N, Tr = CUBLAS_OP_T;

template <class In, class Out, class Scale>
void mixed(const char* label, cudaDataType in, cudaDataType out, cublasComputeType_t compute) {
  Array<In> a(256, 1), b(256, 2);
  Array<Out> c(256, 3);
  const Scale alpha = number<Scale>(2, 1), beta = number<Scale>(-1);
  int status = cublasGemmEx(handle, Tr, N, 4, 8, 4, &alpha, a, in, 8, b, in, 4, &beta, c, out, 8, compute, CUBLAS_GEMM_DEFAULT);
  printf("%s %d %.1f", label, status, c.digest());
  status = cublasGemmStridedBatchedEx(handle, Tr, N, 4, 4, 8, &alpha, a, in, 8, 64, b, in, 8, 32, &beta, c, out, 4, 16, 3, compute,
                                      CUBLAS_GEMM_DEFAULT_TENSOR_OP);
  printf(" %d %.1f", status, c.digest());
  Array<void*> as({a + 64, a + 0}), bs({b + 0, b + 128}), cs({c + 128, c + 64});
  status = cublasGemmBatchedEx(handle, Tr, N, 4, 4, 4, &alpha, as, in, 4, bs, in, 4, &beta, cs, out, 4, 2, compute, CUBLAS_GEMM_DEFAULT);
  printf(" %d %.1f\n", status, c.digest());
}

template <class T, class Scale>
void vectors(const char* label, cudaDataType type, cudaDataType scale) {
  Array<T> x(32, 1), y(32, 2);
  const Scale alpha = number<Scale>(2, 1);
  T dot, conjugated;
  int status = cublasAxpyEx(handle, 9, &alpha, scale, x, type, 2, y, type, 1, scale);
  status += cublasScalEx(handle, 5, &alpha, scale, y, type, 3, scale);
  status += cublasDotEx(handle, 9, x, type, 1, y, type, 2, &dot, type, scale);
  status += cublasDotcEx(handle, 9, x, type, 1, y, type, 2, &conjugated, type, scale);
  printf("%s %d %.1f %.1f %.1f\n", label, status, y.digest(), weight(dot), weight(conjugated));
}

void halves() {
  Array<__half> a(64, 1), b(64, 2), c(64, 3);
  const __half alpha = 2.0f, beta = 1.0f;
  const float wide = 2, none = 0;
  int status = cublasHgemm(handle, N, Tr, 4, 4, 4, &alpha, a, 4, b, 4, &beta, c, 4);
  status += cublasHgemmStridedBatched(handle, N, N, 2, 2, 2, &alpha, a, 2, 4, b, 2, 4, &beta, c + 16, 2, 4, 4);
  status += cublasSgemmEx(handle, N, N, 4, 4, 4, &wide, a, CUDA_R_16F, 4, b, CUDA_R_16F, 4, &none, c + 32, CUDA_R_16F, 4);
  status += cublasGemmEx(handle, N, N, 4, 4, 4, &wide, a, CUDA_R_16F, 4, b, CUDA_R_16F, 4, &none, c + 48, CUDA_R_16F, 4, CUDA_R_32F,
                         CUBLAS_GEMM_DEFAULT);
  __half norm;
  status += cublasNrm2Ex(handle, 16, a, CUDA_R_16F, 1, &norm, CUDA_R_16F, CUDA_R_32F);
  printf("halves %d %.1f %.2f\n", status, c.digest(), float(norm));
}

void factors() {
  Array<double> a({1, 4, 2, 2, 0, 8, 3, 2, 1, /* singular */ 1, 2, 4, 2, 4, 8, 1, 0, 1}), inverse(9, 1), b(6, 2), again(9, 1);
  Array<double*> as({a + 0, a + 9}), inverses({inverse + 0}), bs({b + 0}), agains({again + 0});
  Array<int> pivots(6, 1), info(2, 1);
  int status = cublasDgetrfBatched(handle, 3, as, 3, pivots, info, 2), host_info = 7;
  printf("getrf %d, pivots", status);
  for (const int pivot : pivots.read()) printf(" %d", pivot);
  printf(", info %d %d\n", info.read()[0], info.read()[1]);
  status = cublasDgetriBatched(handle, 3, as, 3, pivots, inverses, 3, info, 1);
  status += cublasDgetrsBatched(handle, N, 3, 1, as, 3, pivots, bs, 3, &host_info, 1);
  status += cublasDgetrsBatched(handle, Tr, 3, 2, as, 3, pivots, bs, 3, &host_info, 1);
  status += cublasDmatinvBatched(handle, 3, inverses, 3, agains, 3, info, 1);
  printf("solved %d %d %.4f %.4f %.4f\n", status, host_info, inverse.digest(), b.digest(), again.digest());
  Array<cuComplex> z(9, 2), w(3, 1);
  Array<cuComplex*> zs({z + 0}), ws({w + 0});
  status = cublasCgetrfBatched(handle, 3, zs, 3, pivots, info, 1);
  status += cublasCgetrsBatched(handle, CUBLAS_OP_C, 3, 1, zs, 3, pivots, ws, 3, &host_info, 1);
  printf("complex %d %.2f %.2f\n", status, z.digest(), w.digest());
  Array<float> plain({4, 2, 1, 3});
  status = cublasSgetrfBatched(handle, 2, Array<float*>({plain + 0}), 2, nullptr, info, 1);
  printf("unpivoted %d %.2f\n", status, plain.digest());
}

__global__ void slowly_add(float* value, int steps) {
  for (int i = 0; i < steps; ++i) atomicAdd(value, 1.0f);
}

void in_order() {
  cudaStream_t stream, given;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  Array<float> x(64, 1), y(64, 2), scale(std::vector<float>{0});
  cudaDeviceSynchronize();
  cublasSetStream(handle, stream), cublasGetStream(handle, &given);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE);
  slowly_add<<<1, 1, 0, stream>>>(scale, 5000);
  cublasSaxpy(handle, 64, scale, x, 1, y, 1);
  cublasSdot(handle, 4, x, 1, x, 1, scale);
  cublasSscal(handle, 8, scale, x, 1);
  printf("stream %d %.1f %.1f\n", given == stream, x.digest(), y.digest());

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  float factor = 2;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  slowly_add<<<1, 1, 0, stream>>>(scale, 1);
  cublasSaxpy(handle, 64, scale, x, 1, y, 1);
  cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_HOST);
  cublasSscal(handle, 64, &factor, x, 1);
  factor = 100;
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream), cudaGraphLaunch(executable, stream);
  printf("graph %.1f %.1f\n", x.digest(), y.digest());
  cublasSetStream(handle, nullptr);
}

// What a result held before plays no part.
template <class T, class Real, class Dot, class Sum, class Place>
void overwritten(Dot dot, Sum nrm2, Sum asum, Place iamax) {
  for (const int n : {7, 30000}) {
    Array<T> x(n, 1), y(n, 2);
    T product = number<T>(1000, 1000);
    Real norm = 1000, sum = 1000;
    int place = 1000;
    dot(handle, n, x, 1, y, 1, &product), nrm2(handle, n, x, 1, &norm), asum(handle, n, x, 1, &sum), iamax(handle, n, x, 1, &place);
    printf("over %.1f %.1f %.1f %d\n", weight(product), norm, sum, place);
  }
}

void edges() {
  Array<float> a(64, 1), b(64, 2), c(std::vector<float>(16, NAN));
  const float one = 1, zero = 0;
  std::vector<float> host = Array<float>::pattern(64, 5);
  int status = cublasSetVector(5, 4, host.data(), 2, a, 3) + cublasSetMatrix(3, 4, 4, host.data(), 5, b, 6);
  status += cublasGetVector(4, 4, b, 1, host.data(), 3) + cublasGetMatrix(2, 3, 4, a, 4, host.data() + 20, 7);
  printf("transfers %d %.1f %.1f %.1f\n", status, a.digest(), b.digest(), Array<float>(host).digest());
  status = cublasSgemm(handle, N, N, 4, 4, 4, &one, a, 4, b, 4, &zero, c, 4);
  printf("over NaN %d %.1f\n", status, c.digest());
  status = cublasSgeam(handle, Tr, N, 4, 4, &one, a, 4, &zero, nullptr, 4, c, 4);
  printf("transposed %d %.1f\n", status, c.digest());
  int64_t index = 0;
  status = cublasIsamax_64(handle, 40, a, 1, &index) + cublasSaxpy_64(handle, 9, &one, a, 1, b, 1) + cublasSscal_v2(handle, 2, &zero, b, 1);
  printf("wide %d %d %.1f\n", status, int(index), b.digest());
  printf("empty %d %d\n", cublasSgemm(handle, N, N, 0, 4, 4, &one, a, 1, b, 4, &zero, c, 1), cublasSaxpy(handle, -1, &one, a, 1, b, 1));
  const int bad[] = {
      cublasSgemm(handle, N, N, 4, 4, 4, &one, a, 3, b, 4, &zero, c, 4),
      cublasSgemm(handle, N, N, -1, 4, 4, &one, a, 4, b, 4, &zero, c, 4),
      cublasStrsm(handle, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, N, CUBLAS_DIAG_UNIT, 4, 2, &one, a, 2, c, 4),
      cublasSgemmStridedBatched(handle, N, N, 4, 4, 4, &one, a, 4, 0, b, 4, 0, &zero, c, 2, 16, 1),
      cublasSscal(nullptr, 4, &one, a, 1),
      cublasGemmEx(handle, N, N, 2, 2, 2, &one, a, CUDA_R_32F, 2, b, CUDA_R_16F, 2, &zero, c, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F,
                   CUBLAS_GEMM_DEFAULT)};
  for (const int status : bad) printf("%d ", status);
  printf("left %.1f %d\n", c.digest(), cudaGetLastError());

  // An increment of 0 repeats one element.
  const Array<float> two(std::vector<float>{2, 5, 7});
  float sum = 77;
  status = cublasSgemv(handle, Tr, 5, 4, &one, a, 5, two, 0, &one, c, 1);
  printf("repeated %d %.1f", status, c.digest());
  status = cublasSaxpy(handle, 9, &one, two, 0, c, 1) + cublasScopy(handle, 3, two, 0, c, 2);
  status += cublasSdot(handle, 30, a, 1, two, 0, &sum);
  printf(" %d %.1f %.1f\n", status, c.digest(), sum);
  for (const int code : {0, 1, 3, 7, 8, 11, 13, 14, 15, 16})
    printf("%s: %s\n", cublasGetStatusName(cublasStatus_t(code)), cublasGetStatusString(cublasStatus_t(code)));
  cublasMath_t mode;
  cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH), cublasGetMathMode(handle, &mode);
  printf("mode %d\n", mode);
}

int main() {
  cublasCreate(&handle);
  mixed<__half, __half, __half>("half", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_16F);
  mixed<__half, __half, float>("half in float", CUDA_R_16F, CUDA_R_16F, CUBLAS_COMPUTE_32F);
  mixed<__half, float, float>("half to float", CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  mixed<__nv_bfloat16, __nv_bfloat16, float>("bfloat16", CUDA_R_16BF, CUDA_R_16BF, CUBLAS_COMPUTE_32F);
  mixed<__nv_bfloat16, float, float>("bfloat16 to float", CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  mixed<int8_t, int, int>("int8", CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I);
  mixed<int8_t, float, float>("int8 to float", CUDA_R_8I, CUDA_R_32F, CUBLAS_COMPUTE_32F);
  mixed<float, float, float>("tf32", CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32);
  mixed<double, double, double>("double", CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F);
  mixed<cuComplex, cuComplex, cuComplex>("complex", CUDA_C_32F, CUDA_C_32F, CUBLAS_COMPUTE_32F);
  vectors<float, float>("floats", CUDA_R_32F, CUDA_R_32F);
  vectors<__half, float>("halves", CUDA_R_16F, CUDA_R_32F);
  vectors<__nv_bfloat16, float>("bfloat16s", CUDA_R_16BF, CUDA_R_32F);
  vectors<cuDoubleComplex, cuDoubleComplex>("complexes", CUDA_C_64F, CUDA_C_64F);
  overwritten<float, float>(cublasSdot, cublasSnrm2, cublasSasum, cublasIsamax);
  overwritten<double, double>(cublasDdot, cublasDnrm2, cublasDasum, cublasIdamax);
  overwritten<cuComplex, float>(cublasCdotc, cublasScnrm2, cublasScasum, cublasIcamax);
  halves(), factors(), in_order(), edges();
  return cublasDestroy(handle);
}
