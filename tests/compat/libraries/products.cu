// cuBLAS with halves and with a data type for its compute type, cuBLASLt, and the names that cuSOLVER's header brings.
#include <cublasLt.h>
#include <cusolverDn.h>

#include <cstdio>

template <class T>
T* counting(int count, int first) {
  T* values;
  cudaMallocManaged(&values, count * sizeof(T));
  for (int i = 0; i < count; ++i) values[i] = T(float((first + i) % 7 - 3));
  return values;
}

template <class T>
void show(int status, const T* values, int count) {
  cudaDeviceSynchronize();
  printf("%d", status);
  for (int i = 0; i < count; ++i) printf(" %.4f", float(values[i]));
  printf("\n");
}

template <class T>
void set(cublasLtMatmulDesc_t product, cublasLtMatmulDescAttributes_t attribute, T value) {
  cublasLtMatmulDescSetAttribute(product, attribute, &value, sizeof value);
}

cublasLtMatrixLayout_t two_of(cudaDataType type, int rows, int columns, cublasLtOrder_t order = CUBLASLT_ORDER_COL) {
  cublasLtMatrixLayout_t layout;
  const int count = 2;
  const int64_t stride = rows * columns;
  cublasLtMatrixLayoutCreate(&layout, type, rows, columns, order == CUBLASLT_ORDER_ROW ? columns : rows);
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order);
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
  return layout;
}

int main() {
  __half *a = counting<__half>(16, 0), *b = counting<__half>(24, 2), *h = counting<__half>(6, 0), one = 1.f, none = 0.f;
  float *c = counting<float>(12, 1), *d = counting<float>(12, 0), *bias = counting<float>(2, 4);
  float alpha = 0.25f, beta = 1;
  cublasHandle_t blas;
  cublasCreate(&blas);
  show(cublasHgemm(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 3, 4, &one, a, 4, b, 4, &none, h, 2), h, 6);
  show(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 3, 4, &alpha, a, CUDA_R_16F, 4, b, CUDA_R_16F, 4, &beta, d,
                    CUDA_R_32F, 2, CUDA_R_32F, CUBLAS_GEMM_DEFAULT),
       d, 6);

  cublasLtHandle_t light;
  cublasLtMatmulDesc_t product;
  cublasLtMatmulPreference_t preference;
  cublasLtMatmulHeuristicResult_t choice;
  int found = 0;
  cublasLtCreate(&light), cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulDescCreate(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  set(product, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  auto left = two_of(CUDA_R_16F, 4, 2), right = two_of(CUDA_R_16F, 4, 3, CUBLASLT_ORDER_ROW);
  auto sum = two_of(CUDA_R_32F, 2, 3);
  for (auto epilogue : {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU}) {
    set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue);
    set(product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue == CUBLASLT_EPILOGUE_RELU_BIAS ? bias : nullptr);
    cublasLtMatmulAlgoGetHeuristic(light, product, left, right, sum, sum, preference, 1, &choice, &found);
    show(cublasLtMatmul(light, product, &alpha, a, left, b, right, &beta, c, sum, d, sum, &choice.algo, nullptr, 0, 0),
         d, 12 * found);
  }

  syevjInfo_t jacobi = nullptr;
  gesvdjInfo_t svd = nullptr;
  return jacobi || svd;
}
