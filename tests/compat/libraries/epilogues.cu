// cuBLASLt: the epilogues for training, whole numbers and transforms.
#include <cublasLt.h>

#include "operands.h"

cublasLtHandle_t h;
constexpr int M = 16, N = 8, K = 32;

template <class T>
void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, T value) {
  cublasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value);
}

cublasLtMatrixLayout_t layout(cudaDataType type, int rows, int columns) {
  cublasLtMatrixLayout_t made;
  return cublasLtMatrixLayoutCreate(&made, type, rows, columns, rows), made;
}

// The A or the B whose bias gets a gradient must lie along k.
void multiply(cublasLtEpilogue_t epilogue) {
  const bool is_b_turned = epilogue == CUBLASLT_EPILOGUE_BGRADB;
  float *a = filled<float>(M * K), *b = filled<float>(K * N, 1), *d = filled<float>(M * N, 2);
  float *bias = filled<float>(M, 3), *aux = filled<float>(M * N, 4), alpha = 0.125f, beta = 0;
  if (epilogue & (CUBLASLT_EPILOGUE_BGRADA | CUBLASLT_EPILOGUE_BGRADB)) alpha = 1;
  cublasLtMatmulDesc_t product;
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
  if (epilogue != CUBLASLT_EPILOGUE_DGELU) set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, aux);
  set(product, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t(M));
  set(product, CUBLASLT_MATMUL_DESC_TRANSB, is_b_turned ? CUBLAS_OP_T : CUBLAS_OP_N);
  auto right = is_b_turned ? layout(CUDA_R_32F, N, K) : layout(CUDA_R_32F, K, N), sum = layout(CUDA_R_32F, M, N);
  const int status = cublasLtMatmul(h, product, &alpha, a, layout(CUDA_R_32F, M, K), b, right, &beta,
                                    d, sum, d, sum, nullptr, filled<char>(1 << 20), 1 << 20, 0);
  show("d", status, d, M * N, 1), show("  bias", 0, bias, M, 1), show("  aux", 0, aux, M * N, 1);
}

int main() {
  cublasLtCreate(&h);
  for (auto epilogue : {CUBLASLT_EPILOGUE_GELU_AUX_BIAS, CUBLASLT_EPILOGUE_DGELU, CUBLASLT_EPILOGUE_DGELU_BGRAD,
                        CUBLASLT_EPILOGUE_BGRADA, CUBLASLT_EPILOGUE_BGRADB}) {
    multiply(epilogue);
  }

  cublasLtMatmulDesc_t product;
  int one = 1, *whole = filled<int>(M * N);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32I, CUDA_R_32I);
  set(product, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  auto sum = layout(CUDA_R_32I, M, N);
  SHOW(whole, M * N, cublasLtMatmul, h, product, &one, filled<int8_t>(M * K), layout(CUDA_R_8I, K, M),
       filled<int8_t>(K * N, 1), layout(CUDA_R_8I, K, N), &one, whole, sum, whole, sum, nullptr, nullptr, 0, 0);

  cublasLtMatrixTransformDesc_t transform;
  const cublasOperation_t turned = CUBLAS_OP_T;
  float alpha = 2, beta = -1, *moved = filled<float>(M * N);
  cublasLtMatrixTransformDescCreate(&transform, CUDA_R_32F);
  cublasLtMatrixTransformDescSetAttribute(transform, CUBLASLT_MATRIX_TRANSFORM_DESC_TRANSA, &turned, sizeof turned);
  SHOW(moved, M * N, cublasLtMatrixTransform, h, transform, &alpha, filled<float>(M * N, 1), layout(CUDA_R_32F, N, M),
       &beta, filled<float>(M * N, 2), layout(CUDA_R_32F, M, N), moved, layout(CUDA_R_32F, M, N), 0);
}
