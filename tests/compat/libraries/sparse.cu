// cuSPARSE: products and solves in three formats and both bases, conversions, and incomplete factors.
#include <cusparse.h>

#include "operands.h"

constexpr auto N = CUSPARSE_OPERATION_NON_TRANSPOSE, T = CUSPARSE_OPERATION_TRANSPOSE;
constexpr auto ZERO = CUSPARSE_INDEX_BASE_ZERO, ONE = CUSPARSE_INDEX_BASE_ONE;
constexpr auto I32 = CUSPARSE_INDEX_32I, I64 = CUSPARSE_INDEX_64I;
constexpr auto F = CUDA_R_32F;
cusparseHandle_t h;
const float alpha = 2, beta = -1, none = 0;
size_t bytes;
// A symmetric matrix of 4 x 4.
int *offsets = listed({0, 3, 5, 8, 10}), *rows = listed({0, 0, 0, 1, 1, 2, 2, 2, 3, 3});
int* columns = listed({0, 1, 2, 0, 1, 0, 2, 3, 2, 3});
float* entries() { return listed<float>({8, 1, -2, 1, 5, -2, 9, 3, 3, 7}); }
void* buffer() { return filled<char>(bytes); }

cusparseSpMatDescr_t csr(float* values) {
  cusparseSpMatDescr_t made;
  return cusparseCreateCsr(&made, 4, 4, 10, offsets, columns, values, I32, I32, ZERO, F), made;
}
cusparseDnVecDescr_t vector(void* values, int count = 4, cudaDataType type = F) {
  cusparseDnVecDescr_t made;
  return cusparseCreateDnVec(&made, count, values, type), made;
}
cusparseDnMatDescr_t dense(float* values, int height, int width, cusparseOrder_t order = CUSPARSE_ORDER_COL) {
  cusparseDnMatDescr_t made;
  return cusparseCreateDnMat(&made, height, width, order == CUSPARSE_ORDER_COL ? height : width, values, F, order), made;
}

void products() {
  cusparseSpMatDescr_t coo, csc, complex;
  cusparseCreateCoo(&coo, 4, 4, 10, rows, columns, filled<float>(10), I32, ZERO, F);
  cusparseCreateCsc(&csc, 4, 4, 3, listed<int64_t>({1, 2, 2, 3, 4}), listed<int64_t>({4, 1, 2}), filled<float>(3), I64,
                    I64, ONE, F);
  for (auto a : {csr(filled<float>(10)), coo, csc}) {
    for (auto operation : {N, T}) {
      float* y = filled<float>(12, 1);
      auto from = vector(filled<float>(4, 2)), to = vector(y);
      cusparseSpMV_bufferSize(h, operation, &alpha, a, from, &beta, to, F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
      SHOW(y, 4, cusparseSpMV, h, operation, &alpha, a, from, &beta, to, F, CUSPARSE_SPMV_ALG_DEFAULT, buffer());
      auto b = dense(filled<float>(12, 3), 3, 4, CUSPARSE_ORDER_ROW), c = dense(y, 4, 3, CUSPARSE_ORDER_ROW);
      cusparseSpMM_bufferSize(h, operation, T, &alpha, a, b, &beta, c, F, CUSPARSE_SPMM_ALG_DEFAULT, &bytes);
      SHOW(y, 12, cusparseSpMM, h, operation, T, &alpha, a, b, &beta, c, F, CUSPARSE_SPMM_ALG_DEFAULT, buffer());
    }
  }
  auto *z = filled<cuComplex>(4), one = cuComplex{1, 1};
  auto from = vector(filled<cuComplex>(4, 1), 4, CUDA_C_32F), to = vector(z, 4, CUDA_C_32F);
  const auto C = CUSPARSE_OPERATION_CONJUGATE_TRANSPOSE;
  cusparseCreateCsr(&complex, 4, 4, 10, offsets, columns, filled<cuComplex>(10), I32, I32, ZERO, CUDA_C_32F);
  cusparseSpMV_bufferSize(h, C, &one, complex, from, &one, to, CUDA_C_32F, CUSPARSE_SPMV_ALG_DEFAULT, &bytes);
  SHOW(z, 4, cusparseSpMV, h, C, &one, complex, from, &one, to, CUDA_C_32F, CUSPARSE_SPMV_ALG_DEFAULT, buffer());

  float* sampled = entries();
  auto left = dense(filled<float>(8), 4, 2), right = dense(filled<float>(8, 1), 2, 4);
  auto mask = csr(sampled);
  cusparseSDDMM_bufferSize(h, N, N, &alpha, left, right, &beta, mask, F, CUSPARSE_SDDMM_ALG_DEFAULT, &bytes);
  SHOW(sampled, 10, cusparseSDDMM, h, N, N, &alpha, left, right, &beta, mask, F, CUSPARSE_SDDMM_ALG_DEFAULT, buffer());
}

// Gives a matrix the room that a call has found it to need, and shows it after `fill`.
template <class Fill>
void receive(cusparseSpMatDescr_t matrix, int* starts, Fill fill) {
  int64_t height, width, count;
  cusparseSpMatGetSize(matrix, &height, &width, &count);
  int* places = filled<int>(count);
  float* values = filled<float>(count);
  cusparseCsrSetPointers(matrix, starts, places, values);
  SHOW(values, count, fill, );
  show("  places", count, places, count), show("  starts", 0, starts, height + 1);
}

void sparse_results() {
  int* starts = filled<int>(5);
  cusparseSpMatDescr_t a = csr(entries()), b = csr(filled<float>(10)), c;
  cusparseSpGEMMDescr_t plan;
  const auto usual = CUSPARSE_SPGEMM_DEFAULT;
  cusparseCreateCsr(&c, 4, 4, 0, starts, nullptr, nullptr, I32, I32, ZERO, F), cusparseSpGEMM_createDescr(&plan);
  cusparseSpGEMM_workEstimation(h, N, N, &alpha, a, b, &none, c, F, usual, plan, &bytes, nullptr);
  cusparseSpGEMM_workEstimation(h, N, N, &alpha, a, b, &none, c, F, usual, plan, &bytes, buffer());
  cusparseSpGEMM_compute(h, N, N, &alpha, a, b, &none, c, F, usual, plan, &bytes, nullptr);
  cusparseSpGEMM_compute(h, N, N, &alpha, a, b, &none, c, F, usual, plan, &bytes, buffer());
  receive(c, starts, [&] { return cusparseSpGEMM_copy(h, N, N, &alpha, a, b, &none, c, F, usual, plan); });

  float* whole = filled<float>(16);
  auto all = dense(whole, 4, 4);
  cusparseSparseToDense_bufferSize(h, b, all, CUSPARSE_SPARSETODENSE_ALG_DEFAULT, &bytes);
  SHOW(whole, 16, cusparseSparseToDense, h, b, all, CUSPARSE_SPARSETODENSE_ALG_DEFAULT, buffer());
  cusparseCreateCsr(&c, 4, 4, 0, starts, nullptr, nullptr, I32, I32, ZERO, F);
  cusparseDenseToSparse_bufferSize(h, all, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, &bytes);
  void* work = buffer();
  cusparseDenseToSparse_analysis(h, all, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, work);
  receive(c, starts, [&] { return cusparseDenseToSparse_convert(h, all, c, CUSPARSE_DENSETOSPARSE_ALG_DEFAULT, work); });
}

void solves() {
  for (auto fill : {CUSPARSE_FILL_MODE_LOWER, CUSPARSE_FILL_MODE_UPPER}) {
    auto a = csr(entries());
    auto diagonal = fill == CUSPARSE_FILL_MODE_LOWER ? CUSPARSE_DIAG_TYPE_UNIT : CUSPARSE_DIAG_TYPE_NON_UNIT;
    auto operation = fill == CUSPARSE_FILL_MODE_LOWER ? N : T;
    cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_FILL_MODE, &fill, sizeof fill);
    cusparseSpMatSetAttribute(a, CUSPARSE_SPMAT_DIAG_TYPE, &diagonal, sizeof diagonal);
    float* y = filled<float>(8);
    auto from = vector(filled<float>(4, 1)), to = vector(y);
    cusparseSpSVDescr_t one;
    cusparseSpSV_createDescr(&one);
    cusparseSpSV_bufferSize(h, operation, &alpha, a, from, to, F, CUSPARSE_SPSV_ALG_DEFAULT, one, &bytes);
    cusparseSpSV_analysis(h, operation, &alpha, a, from, to, F, CUSPARSE_SPSV_ALG_DEFAULT, one, buffer());
    SHOW(y, 4, cusparseSpSV_solve, h, operation, &alpha, a, from, to, F, CUSPARSE_SPSV_ALG_DEFAULT, one);
    auto b = dense(filled<float>(8, 2), 4, 2), c = dense(y, 4, 2);
    cusparseSpSMDescr_t many;
    cusparseSpSM_createDescr(&many);
    cusparseSpSM_bufferSize(h, operation, N, &alpha, a, b, c, F, CUSPARSE_SPSM_ALG_DEFAULT, many, &bytes);
    cusparseSpSM_analysis(h, operation, N, &alpha, a, b, c, F, CUSPARSE_SPSM_ALG_DEFAULT, many, buffer());
    SHOW(y, 8, cusparseSpSM_solve, h, operation, N, &alpha, a, b, c, F, CUSPARSE_SPSM_ALG_DEFAULT, many);
  }
  double *below = listed<double>({0, 1, 2, 1}), *on = listed<double>({4, 5, 6, 7}), *above = listed<double>({1, -1, 2, 0});
  double* x = filled<double>(8);
  cusparseDgtsv2_bufferSizeExt(h, 4, 2, below, on, above, x, 4, &bytes);
  SHOW(x, 8, cusparseDgtsv2, h, 4, 2, below, on, above, x, 4, buffer());
  cusparseDgtsv2StridedBatch_bufferSizeExt(h, 4, below, on, above, x, 1, 4, &bytes);
  SHOW(x, 8, cusparseDgtsv2StridedBatch, h, 4, below, on, above, x, 1, 4, buffer());
}

void factors() {
  cusparseMatDescr_t general;
  csrilu02Info_t lu;
  csric02Info_t cholesky;
  const auto policy = CUSPARSE_SOLVE_POLICY_USE_LEVEL;
  int size, pivot;
  float *ilu = entries(), *ic = entries();
  cusparseCreateMatDescr(&general), cusparseCreateCsrilu02Info(&lu), cusparseCreateCsric02Info(&cholesky);
  cusparseScsrilu02_bufferSize(h, 4, 10, general, ilu, offsets, columns, lu, &size);
  void* work = filled<char>(size);
  cusparseScsrilu02_analysis(h, 4, 10, general, ilu, offsets, columns, lu, policy, work);
  SHOW(ilu, 10, cusparseScsrilu02, h, 4, 10, general, ilu, offsets, columns, lu, policy, work);
  const int status = cusparseXcsrilu02_zeroPivot(h, lu, &pivot);
  printf("pivot %d %d\n", status, pivot);
  cusparseScsric02_bufferSize(h, 4, 10, general, ic, offsets, columns, cholesky, &size);
  work = filled<char>(size);
  cusparseScsric02_analysis(h, 4, 10, general, ic, offsets, columns, cholesky, policy, work);
  SHOW(ic, 10, cusparseScsric02, h, 4, 10, general, ic, offsets, columns, cholesky, policy, work);

  int *starts = filled<int>(5), *places = filled<int>(10), count;
  float *a = entries(), *sum = filled<float>(10);
  int *one_each = listed({0, 1, 1, 1, 1}), *first = listed({1});
  cusparseScsrgeam2_bufferSizeExt(h, 4, 4, &alpha, general, 10, a, offsets, columns, &beta, general, 1, a, one_each, first,
                                  general, sum, starts, places, &bytes);
  work = buffer();
  cusparseXcsrgeam2Nnz(h, 4, 4, general, 10, offsets, columns, general, 1, one_each, first, general, starts, &count, work);
  SHOW(sum, count, cusparseScsrgeam2, h, 4, 4, &alpha, general, 10, a, offsets, columns, &beta, general, 1, a, one_each,
       first, general, sum, starts, places, work);
}

void conversions() {
  int *starts = filled<int>(5), *places = filled<int>(10), *order = filled<int>(10);
  float *values = filled<float>(10), *turned = filled<float>(10, 1);
  SHOW(starts, 5, cusparseXcoo2csr, h, rows, 10, 4, starts, ZERO);
  SHOW(places, 10, cusparseXcsr2coo, h, offsets, 10, 4, places, ZERO);
  cusparseCsr2cscEx2_bufferSize(h, 4, 4, 10, values, offsets, columns, turned, starts, places, F, CUSPARSE_ACTION_NUMERIC,
                                ZERO, CUSPARSE_CSR2CSC_ALG1, &bytes);
  SHOW(turned, 10, cusparseCsr2cscEx2, h, 4, 4, 10, values, offsets, columns, turned, starts, places, F,
       CUSPARSE_ACTION_NUMERIC, ZERO, CUSPARSE_CSR2CSC_ALG1, buffer());
  int *down = listed({2, 0, 3, 1}), *across = listed({1, 3, 0, 2});
  cusparseXcoosort_bufferSizeExt(h, 4, 4, 4, down, across, &bytes), cusparseCreateIdentityPermutation(h, 4, order);
  SHOW(order, 4, cusparseXcoosortByRow, h, 4, 4, 4, down, across, order, buffer());
  show("across", 0, across, 4);

  cusparseSpVecDescr_t few;
  float *picked = filled<float>(3), dot;
  auto all = vector(values, 10);
  cusparseCreateSpVec(&few, 10, 3, listed({1, 4, 8}), picked, I32, ZERO, F);
  SHOW(values, 10, cusparseScatter, h, few, all);
  SHOW(values, 10, cusparseAxpby, h, &alpha, few, &beta, all);
  SHOW(picked, 3, cusparseGather, h, vector(turned, 10), few);
  cusparseSpVV_bufferSize(h, N, few, all, &dot, F, &bytes);
  SHOW(&dot, 1, cusparseSpVV, h, N, few, all, &dot, F, buffer());
}

void blocks() {
  cusparseMatDescr_t general;
  cusparseCreateMatDescr(&general);
  for (auto direction : {CUSPARSE_DIRECTION_ROW, CUSPARSE_DIRECTION_COLUMN}) {
    int *starts = filled<int>(7), *places = filled<int>(36), *block_starts = filled<int>(3), *block_places = filled<int>(4), count;
    float *squares = filled<float>(36), *values = filled<float>(36), *y = filled<float>(6);
    SHOW(block_starts, 3, cusparseXcsr2bsrNnz, h, direction, 4, 4, general, offsets, columns, 3, general, block_starts, &count);
    SHOW(squares, count * 9, cusparseScsr2bsr, h, direction, 4, 4, general, filled<float>(10), offsets, columns, 3, general, squares,
         block_starts, block_places);
    SHOW(y, 6, cusparseSbsrmv, h, direction, N, 2, 2, count, &alpha, general, squares, block_starts, block_places, 3,
         filled<float>(6, 1), &beta, y);
    SHOW(values, 36, cusparseSbsr2csr, h, direction, 2, 2, general, squares, block_starts, block_places, 3, general, values, starts, places);
    show("  places", 0, places, 36), show("  starts", 0, starts, 7);
  }
}

int main() {
  cusparseCreate(&h);
  products(), sparse_results(), solves(), factors(), conversions(), blocks();
  return cusparseDestroy(h);
}
