// cuBLASLt: every mix of rows and columns, descriptors on the stack, hints, halves for scalars, and fp8 with scales.
#include <cublasLt.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include "operands.h"

cublasLtHandle_t h;
constexpr int M = 32, N = 16, K = 48;
constexpr auto BY_COLUMNS = CUBLASLT_ORDER_COL, BY_ROWS = CUBLASLT_ORDER_ROW;
size_t room = 1 << 20;
char* workspace = filled<char>(room);

template <class T>
void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, T value) {
  cublasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value);
}

cublasLtMatrixLayoutOpaque_t layout(cudaDataType type, int rows, int columns, cublasLtOrder_t order = BY_COLUMNS) {
  cublasLtMatrixLayoutOpaque_t made = {};
  cublasLtMatrixLayoutInit(&made, type, rows, columns, (order == BY_ROWS ? columns : rows) + 16);
  return cublasLtMatrixLayoutSetAttribute(&made, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order), made;
}

template <class In, class Out, class Scalar>
void multiply(cublasLtMatmulDesc_t product, Scalar alpha, cublasLtMatrixLayoutOpaque_t a, cublasLtMatrixLayoutOpaque_t b,
              Scalar beta, cublasLtMatrixLayoutOpaque_t d) {
  cublasLtMatmulPreferenceOpaque_t preference = {};
  cublasLtMatmulHeuristicResult_t choice = {};
  const uint32_t alignment = 16;
  int found = 0;
  Out* out = filled<Out>(2048, 2);
  cublasLtMatmulPreferenceInit(&preference);
  cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &room, sizeof room);
  cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &alignment, sizeof alignment);
  cublasLtMatmulAlgoGetHeuristic(h, product, &a, &b, &d, &d, &preference, 1, &choice, &found);
  const bool fails = !found || cublasLtMatmul(h, product, &alpha, filled<In>(4096), &a, filled<In>(4096, 1), &b, &beta, out, &d,
                                              out, &d, &choice.algo, workspace, room, 0);
  show("d", fails, out, 2048, 1);
}

int main() {
  const auto F = CUDA_R_32F, H = CUDA_R_16F;
  cublasLtMatmulDescOpaque_t product = {};
  cublasLtCreate(&h);
  for (int mix = 0; mix < 16; ++mix) {
    const auto order = [=](int bit) { return mix >> bit & 1 ? BY_ROWS : BY_COLUMNS; };
    const bool turns = mix & 8;
    cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F_FAST_TF32, F);
    set(&product, CUBLASLT_MATMUL_DESC_TRANSA, turns ? CUBLAS_OP_T : CUBLAS_OP_N), set(&product, CUBLASLT_MATMUL_DESC_SCALE_TYPE, F);
    multiply<float, float>(&product, 0.5f, layout(F, turns ? K : M, turns ? M : K, order(0)), layout(F, K, N, order(1)), 2.f,
                           layout(F, M, N, order(2)));
  }
  for (auto order : {BY_COLUMNS, BY_ROWS}) {  // The second is refused.
    cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, F);
    set(&product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, filled<float>(M, 3));
    multiply<float, float>(&product, 1.f, layout(F, M, K, BY_ROWS), layout(F, K, N, BY_ROWS), 0.f, layout(F, M, N, order));
  }

  cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_16F, H);
  multiply<__half, __half>(&product, __half(0.5f), layout(H, M, K), layout(H, K, N), __half(-2.f), layout(H, M, N));

  const auto E4M3 = CUDA_R_8F_E4M3;
  cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, F);
  set(&product, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T), set(&product, CUBLASLT_MATMUL_DESC_FAST_ACCUM, int8_t(1));
  set(&product, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, listed({0.5f})), set(&product, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, listed({4.f}));
  multiply<__nv_fp8_e4m3, __nv_bfloat16>(&product, 1.f, layout(E4M3, K, M), layout(E4M3, K, N), 0.f, layout(CUDA_R_16BF, M, N));

  cublasOperation_t on_a;
  size_t written;
  int major = 0;
  cublasLtMatmulDescGetAttribute(&product, CUBLASLT_MATMUL_DESC_TRANSA, &on_a, sizeof on_a, &written);
  cublasLtGetProperty(MAJOR_VERSION, &major);
  printf("%d %zu %d %d\n", on_a == CUBLAS_OP_T, written, major == CUBLAS_VER_MAJOR, cublasLtGetVersion() >= 120000);
  return cublasLtDestroy(h);
}
