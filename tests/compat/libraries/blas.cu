// cuBLAS: each level, complex types, batches, mixed types, both pointer modes and a graph.
#include <cublas_v2.h>
#include <cuda_bf16.h>

#include "operands.h"

constexpr auto N = CUBLAS_OP_N, T = CUBLAS_OP_T, C = CUBLAS_OP_C;
constexpr auto LOWER = CUBLAS_FILL_MODE_LOWER, UPPER = CUBLAS_FILL_MODE_UPPER;
constexpr auto LEFT = CUBLAS_SIDE_LEFT, RIGHT = CUBLAS_SIDE_RIGHT;
constexpr auto UNIT = CUBLAS_DIAG_UNIT, GIVEN = CUBLAS_DIAG_NON_UNIT;
using Z = cuDoubleComplex;
cublasHandle_t h;
const int two = 2;
const float fa = 2, fb = -1;
const double da = 0.5, db = 3;
const cuComplex ca = {1, 2}, cb = {0, -1};
const Z za = {2, -1}, zb = {1, 1};
float* f = filled<float>(64, 1);
double* d = filled<double>(64, 2);
cuComplex* c = filled<cuComplex>(64, 3);
Z* z = filled<Z>(64, 4);

// The last operand is new each time.
#define CALL(Type, name, ...)                         \
  do {                                                \
    Type* out = filled<Type>(40, 5);                  \
    const int status = name(h, __VA_ARGS__);          \
    show(__func__, status, out, 40);                  \
  } while (0)

void vectors() {
  CALL(float, cublasSaxpy, 5, &fa, f, -2, out, 3);
  CALL(Z, cublasZaxpy, 5, &za, z, 1, out, 2);
  CALL(cuComplex, cublasCsscal, 6, &fa, out, 2);
  CALL(Z, cublasZscal, 6, &za, out, 1);
  CALL(double, cublasDcopy, 4, d, 2, out, -1);
  CALL(float, cublasSswap, 4, out + 20, 1, out, 2);
  CALL(float, cublasSrot, 4, out + 20, 1, out, 2, &fa, &fb);
  CALL(Z, cublasZdrot, 4, out + 20, 1, out, 2, &da, &db);
  CALL(cuComplex, cublasCdotc, 7, c, 1, c + 9, -1, out);
  CALL(Z, cublasZdotu, 7, z, 2, z + 9, 1, out);
  CALL(double, cublasDznrm2, 7, z, 2, out);
  CALL(float, cublasScasum, 7, c, 2, out);
  CALL(int, cublasIcamax, 9, c, 1, out);
  CALL(int, cublasIdamin, 9, d + 1, 2, out);
  CALL(double, cublasDrotg, out, out + 1, out + 2, out + 3);
  CALL(float, cublasSrotm, 4, out + 20, 1, out, 2, listed<float>({-1, 1, 2, 3, 4}));
  CALL(double, cublasDrotmg, listed({2.0}), listed({3.0}), listed({4.0}), listed({1.0}), out);
  CALL(double, cublasDaxpy_64, 5, &da, d, 1, out, 1);
  __half* halves = filled<__half>(9);
  CALL(__half, cublasDotEx, 8, halves, CUDA_R_16F, 1, halves + 1, CUDA_R_16F, 1, out, CUDA_R_16F, CUDA_R_32F);
  CALL(__half, cublasAxpyEx, 8, &fa, CUDA_R_32F, halves, CUDA_R_16F, 1, out, CUDA_R_16F, 2, CUDA_R_32F);
  CALL(__half, cublasScalEx, 8, &fa, CUDA_R_32F, out, CUDA_R_16F, 2, CUDA_R_32F);
  CALL(float, cublasNrm2Ex, 8, f, CUDA_R_32F, 2, out, CUDA_R_32F, CUDA_R_32F);
}

void matrices_and_vectors() {
  double* triangle = dominant<double>(4, 5);
  CALL(Z, cublasZgemv, C, 3, 4, &za, z, 5, z + 30, 2, &zb, out, -1);
  CALL(float, cublasSgemvStridedBatched, N, 3, 2, &fa, f, 3, 6, f + 30, 1, 2, &fb, out, 1, 4, 3);
  CALL(float, cublasSgbmv, N, 5, 4, 2, 1, &fa, f, 4, f + 30, 1, &fb, out, 1);
  CALL(double, cublasDsymv, UPPER, 4, &da, d, 5, d + 30, 1, &db, out, 2);
  CALL(cuComplex, cublasCsymv, LOWER, 4, &ca, c, 5, c + 30, 1, &cb, out, 2);
  CALL(cuComplex, cublasChemv, LOWER, 4, &ca, c, 5, c + 30, 1, &cb, out, 2);
  CALL(double, cublasDsbmv, LOWER, 5, 2, &da, d, 3, d + 30, 1, &db, out, 1);
  CALL(float, cublasSspmv, UPPER, 4, &fa, f, f + 30, 1, &fb, out, 1);
  CALL(float, cublasSger, 3, 4, &fa, f, 1, f + 9, 2, out, 5);
  CALL(Z, cublasZgerc, 3, 4, &za, z, 1, z + 9, 2, out, 5);
  CALL(double, cublasDsyr, LOWER, 4, &da, d, 1, out, 5);
  CALL(Z, cublasZher, UPPER, 4, &da, z, 1, out, 5);
  CALL(float, cublasSsyr2, UPPER, 4, &fa, f, 1, f + 9, 1, out, 4);
  CALL(float, cublasSspr, LOWER, 4, &fa, f, 2, out);
  CALL(double, cublasDspr2, UPPER, 4, &da, d, 2, d + 9, 1, out);
  CALL(double, cublasDtrmv, UPPER, T, UNIT, 4, triangle, 5, out, 2);
  CALL(double, cublasDtrsv, LOWER, N, GIVEN, 4, triangle, 5, out, 1);
  CALL(float, cublasStbmv, UPPER, N, GIVEN, 5, 1, f, 2, out, 1);
  CALL(float, cublasStbsv, LOWER, T, UNIT, 4, 1, f, 2, out, 1);
  CALL(float, cublasStpsv, LOWER, N, UNIT, 4, f, out, 1);
}

void matrices() {
  CALL(Z, cublasZgemm, C, T, 3, 4, 2, &za, z, 3, z + 20, 5, &zb, out, 4);
  CALL(cuComplex, cublasCgemmStridedBatched, N, C, 2, 3, 2, &ca, c, 2, 4, c + 20, 3, 0, &cb, out, 2, 7, 3);
  CALL(float, cublasSsymm, RIGHT, LOWER, 3, 4, &fa, f, 4, f + 20, 3, &fb, out, 5);
  CALL(Z, cublasZhemm, LEFT, UPPER, 3, 4, &za, z, 4, z + 20, 3, &zb, out, 5);
  CALL(double, cublasDsyrk, LOWER, T, 4, 3, &da, d, 3, &db, out, 5);
  CALL(Z, cublasZherk, UPPER, N, 4, 3, &da, z, 4, &db, out, 5);
  CALL(float, cublasSsyr2k, UPPER, N, 4, 2, &fa, f, 4, f + 20, 5, &fb, out, 4);
  CALL(cuComplex, cublasCher2k, LOWER, C, 4, 2, &ca, c, 2, c + 20, 3, &fb, out, 4);
  CALL(double, cublasDsyrkx, LOWER, N, 4, 2, &da, d, 4, d, 4, &db, out, 4);
  CALL(double, cublasDtrmm, RIGHT, UPPER, T, GIVEN, 3, 4, &da, d, 4, d + 20, 3, out, 5);
  CALL(float, cublasStrmm, LEFT, LOWER, N, UNIT, 3, 4, &fa, f, 4, out, 3, out, 3);
  CALL(float, cublasStrsm, LEFT, LOWER, T, GIVEN, 4, 3, &fa, dominant<float>(4, 5), 5, out, 6);
  CALL(Z, cublasZtrsm, RIGHT, UPPER, C, GIVEN, 3, 4, &za, dominant<Z>(4, 4), 4, out, 3);
  CALL(cuComplex, cublasCgeam, C, N, 3, 4, &ca, c, 4, &cb, c + 20, 3, out, 5);
  CALL(double, cublasDdgmm, RIGHT, 3, 4, d, 3, d + 20, 2, out, 4);
  CALL(int, cublasGemmEx, T, N, 4, 4, 8, &two, filled<int8_t>(32), CUDA_R_8I, 8, filled<int8_t>(32, 1), CUDA_R_8I,
       8, &two, out, CUDA_R_32I, 4, CUBLAS_COMPUTE_32I, CUBLAS_GEMM_DEFAULT);
  auto* brains = filled<__nv_bfloat16>(64);
  CALL(float, cublasGemmStridedBatchedEx, N, T, 2, 3, 4, &fa, brains, CUDA_R_16BF, 2, 8, brains + 16, CUDA_R_16BF, 3, 12,
       &fb, out, CUDA_R_32F, 2, 6, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT_TENSOR_OP);
}

void batches() {
  double *a = dominant<double>(3, 3), *b = listed<double>({0, 2, 1, 1, 1, 4, 3, 0, 1}), *x = filled<double>(18);
  double **both = listed({a, b}), **sides = listed({x, x + 9});
  int *pivots = filled<int>(6), *infos = filled<int>(2), info = 9;
  CALL(double, cublasDgemmBatched, N, T, 3, 3, 3, &da, both, 3, sides, 3, &db, listed({out, out + 9}), 3, 2);
  CALL(double, cublasDtrsmBatched, LEFT, UPPER, N, UNIT, 3, 2, &da, both, 3, listed({out, out + 9}), 3, 2);
  SHOW(b, 9, cublasDgetrfBatched, h, 3, both, 3, pivots, infos, 2);
  show("pivots", infos[0] + infos[1], pivots, 6);
  SHOW(x, 18, cublasDgetrsBatched, h, T, 3, 2, both, 3, pivots, sides, 3, &info, 2);
  SHOW(x, 18, cublasDgetriBatched, h, 3, both, 3, pivots, sides, 3, infos, 2);
  SHOW(a, 9, cublasDgetrfBatched, h, 3, both, 3, nullptr, infos, 1);
  float *singular = listed<float>({1, 2, 2, 4}), *tall = listed<float>({1, 1, 1, 1, 2, 4}), *y = filled<float>(3);
  SHOW(infos, 1, cublasSgetrfBatched, h, 2, listed({singular}), 2, pivots, infos, 1);
  SHOW(y, 2, cublasSgelsBatched, h, N, 3, 2, 1, listed({tall}), 3, listed({y}), 3, &info, infos, 1);
  SHOW(b, 9, cublasDgeqrfBatched, h, 3, 3, both, 3, sides, &info, 2);
  printf("info %d\n", info);
}

// A scalar on the host is read at the call, and one on the device when the graph runs.
void in_a_graph() {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  float *out = filled<float>(9), *on_device = listed({1.f}), on_host = 2;
  cudaStreamCreate(&stream), cublasSetStream(h, stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cublasSaxpy(h, 8, &on_host, f, 1, out, 1);
  cublasSetPointerMode(h, CUBLAS_POINTER_MODE_DEVICE);
  cublasSscal(h, 8, on_device, out, 1), cublasSasum(h, 8, out, 1, out + 8);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&runnable, graph, nullptr, nullptr, 0);
  on_host = 5, *on_device = 3;
  SHOW(out, 9, cudaGraphLaunch, runnable, stream);
}

int main() {
  cublasCreate(&h);
  vectors(), matrices_and_vectors(), matrices(), batches(), in_a_graph();
  return cublasDestroy(h);
}
