// cuSOLVER: factors, solves, eigenvalues and singular values. Vectors are shown without their signs, which are free.
#include <cusolverDn.h>
#include <cusolverSp.h>

#include "operands.h"

constexpr auto LOWER = CUBLAS_FILL_MODE_LOWER, UPPER = CUBLAS_FILL_MODE_UPPER;
constexpr auto VECTORS = CUSOLVER_EIG_MODE_VECTOR;
using Z = cuDoubleComplex;
cusolverDnHandle_t h;
int size, *info = filled<int>(2);

template <class T>
T* work() { return filled<T>(size); }
void show_sizes(double* values, int count) {
  for (int i = 0; i < count; ++i) values[i] = fabs(values[i]);
  show("  vectors", *info, values, count);
}
double* general() { return listed<double>({1, 5, 2, 0, 3, 1, -4, 2, 2, 0, 1, 6}); }

void factors() {
  double *lu = general(), *x = filled<double>(8);
  int* pivots = filled<int>(3);
  cusolverDnDgetrf_bufferSize(h, 3, 3, lu, 4, &size);
  SHOW(lu, 12, cusolverDnDgetrf, h, 3, 3, lu, 4, work<double>(), pivots, info);
  show("pivots", *info, pivots, 3);
  SHOW(x, 8, cusolverDnDgetrs, h, CUBLAS_OP_T, 3, 2, lu, 4, pivots, x, 4, info);
  lu = general();
  SHOW(lu, 12, cusolverDnDgetrf, h, 3, 3, lu, 4, work<double>(), nullptr, info);

  Z *cholesky = dominant<Z>(3, 3), *z = filled<Z>(3);
  cusolverDnZpotrf_bufferSize(h, LOWER, 3, cholesky, 3, &size);
  SHOW(cholesky, 3, cusolverDnZpotrf, h, LOWER, 3, cholesky, 3, work<Z>(), size, info);
  SHOW(z, 3, cusolverDnZpotrs, h, LOWER, 3, 1, cholesky, 3, z, 3, info);
  float *inverse = dominant<float>(3, 3), *indefinite = listed<float>({1, 3, 3, 1}), *y = filled<float>(3);
  SHOW(info, 1, cusolverDnSpotrfBatched, h, LOWER, 3, listed({inverse}), 3, info, 1);
  SHOW(y, 3, cusolverDnSpotrsBatched, h, LOWER, 3, 1, listed({inverse}), 3, listed({y}), 3, info, 1);
  cusolverDnSpotri_bufferSize(h, LOWER, 3, inverse, 3, &size);
  SHOW(inverse, 3, cusolverDnSpotri, h, LOWER, 3, inverse, 3, work<float>(), size, info);
  cusolverDnSpotrf_bufferSize(h, UPPER, 2, indefinite, 2, &size);
  SHOW(info, 1, cusolverDnSpotrf, h, UPPER, 2, indefinite, 2, work<float>(), size, info);

  double *qr = general(), *tau = filled<double>(3);
  cusolverDnDgeqrf_bufferSize(h, 4, 3, qr, 4, &size);
  SHOW(qr, 12, cusolverDnDgeqrf, h, 4, 3, qr, 4, tau, work<double>(), size, info);
  cusolverDnDormqr_bufferSize(h, CUBLAS_SIDE_LEFT, CUBLAS_OP_T, 4, 2, 3, qr, 4, tau, x, 4, &size);
  SHOW(x, 8, cusolverDnDormqr, h, CUBLAS_SIDE_LEFT, CUBLAS_OP_T, 4, 2, 3, qr, 4, tau, x, 4, work<double>(), size, info);
  cusolverDnDorgqr_bufferSize(h, 4, 3, 3, qr, 4, tau, &size);
  SHOW(qr, 12, cusolverDnDorgqr, h, 4, 3, 3, qr, 4, tau, work<double>(), size, info);

  size_t bytes;
  int steps;
  double *a = general(), *b = filled<double>(4), *solved = filled<double>(3);
  cusolverDnDDgesv_bufferSize(h, 3, 1, a, 4, pivots, b, 4, solved, 3, nullptr, &bytes);
  SHOW(solved, 3, cusolverDnDDgesv, h, 3, 1, a, 4, pivots, b, 4, solved, 3, filled<char>(bytes), bytes, &steps, info);
  show("  unchanged", 0, a, 12);
  cusolverDnDDgels_bufferSize(h, 4, 3, 1, a, 4, b, 4, solved, 3, nullptr, &bytes);
  SHOW(solved, 3, cusolverDnDDgels, h, 4, 3, 1, a, 4, b, 4, solved, 3, filled<char>(bytes), bytes, &steps, info);
  show("  unchanged", 0, b, 4);
}

void with_wide_sizes() {
  cusolverDnParams_t params;
  size_t on_device, on_host;
  const auto D = CUDA_R_64F;
  double *lu = general(), *x = filled<double>(3), *cholesky = dominant<double>(3, 3), *w = filled<double>(3);
  int64_t* pivots = filled<int64_t>(3);
  cusolverDnCreateParams(&params);
#define BUFFERS filled<char>(on_device), on_device, filled<char>(on_host), on_host, info
  cusolverDnXgetrf_bufferSize(h, params, 3, 3, D, lu, 4, D, &on_device, &on_host);
  SHOW(pivots, 3, cusolverDnXgetrf, h, params, 3, 3, D, lu, 4, pivots, D, BUFFERS);
  SHOW(x, 3, cusolverDnXgetrs, h, params, CUBLAS_OP_N, 3, 1, D, lu, 4, pivots, D, x, 3, info);
  cusolverDnXpotrf_bufferSize(h, params, LOWER, 3, D, cholesky, 3, D, &on_device, &on_host);
  SHOW(cholesky, 3, cusolverDnXpotrf, h, params, LOWER, 3, D, cholesky, 3, D, BUFFERS);
  SHOW(x, 3, cusolverDnXpotrs, h, params, LOWER, 3, 1, D, cholesky, 3, D, x, 3, info);
  double *a = general(), *u = filled<double>(16), *v = filled<double>(9);
  cusolverDnXsyevd_bufferSize(h, params, VECTORS, UPPER, 3, D, a, 4, D, w, D, &on_device, &on_host);
  SHOW(w, 3, cusolverDnXsyevd, h, params, VECTORS, UPPER, 3, D, a, 4, D, w, D, BUFFERS);
  double low = 0, high = 50;
  int64_t found;
  a = general();
  cusolverDnXsyevdx_bufferSize(h, params, VECTORS, CUSOLVER_EIG_RANGE_V, UPPER, 3, D, a, 4, &low, &high, 0, 0, &found, D, w, D,
                               &on_device, &on_host);
  SHOW(w, found, cusolverDnXsyevdx, h, params, VECTORS, CUSOLVER_EIG_RANGE_V, UPPER, 3, D, a, 4, &low, &high, 0, 0, &found, D, w,
       D, BUFFERS);
  a = general();
  cusolverDnXgesvd_bufferSize(h, params, 'S', 'A', 4, 3, D, a, 4, D, w, D, u, 4, D, v, 3, D, &on_device, &on_host);
  SHOW(w, 3, cusolverDnXgesvd, h, params, 'S', 'A', 4, 3, D, a, 4, D, w, D, u, 4, D, v, 3, D, BUFFERS);
  show_sizes(v, 9);
}

void spectra() {
  double *a = general(), *w = filled<double>(6), *u = filled<double>(16), *v = filled<double>(9);
  cusolverDnDsyevd_bufferSize(h, VECTORS, LOWER, 3, a, 4, w, &size);
  SHOW(w, 3, cusolverDnDsyevd, h, VECTORS, LOWER, 3, a, 4, w, work<double>(), size, info);
  show_sizes(a, 3);
  Z* hermitian = dominant<Z>(3, 3);
  cusolverDnZheevd_bufferSize(h, CUSOLVER_EIG_MODE_NOVECTOR, UPPER, 3, hermitian, 3, w, &size);
  SHOW(w, 3, cusolverDnZheevd, h, CUSOLVER_EIG_MODE_NOVECTOR, UPPER, 3, hermitian, 3, w, work<Z>(), size, info);
  double* metric = dominant<double>(3, 3);
  a = general();
  cusolverDnDsygvd_bufferSize(h, CUSOLVER_EIG_TYPE_2, VECTORS, LOWER, 3, a, 4, metric, 3, w, &size);
  SHOW(w, 3, cusolverDnDsygvd, h, CUSOLVER_EIG_TYPE_2, VECTORS, LOWER, 3, a, 4, metric, 3, w, work<double>(), size, info);
  int found;
  a = general();
  cusolverDnDsyevdx_bufferSize(h, VECTORS, CUSOLVER_EIG_RANGE_V, LOWER, 3, a, 4, 0, 50, 0, 0, &found, w, &size);
  SHOW(w, found, cusolverDnDsyevdx, h, VECTORS, CUSOLVER_EIG_RANGE_V, LOWER, 3, a, 4, 0, 50, 0, 0, &found, w,
       work<double>(), size, info);
  show_sizes(a, 3);

  a = general(), metric = dominant<double>(3, 3);
  const auto NUMBERED = CUSOLVER_EIG_RANGE_I;
  cusolverDnDsygvdx_bufferSize(h, CUSOLVER_EIG_TYPE_1, VECTORS, NUMBERED, UPPER, 3, a, 4, metric, 3, 0, 0, 2, 3, &found, w, &size);
  SHOW(w, found, cusolverDnDsygvdx, h, CUSOLVER_EIG_TYPE_1, VECTORS, NUMBERED, UPPER, 3, a, 4, metric, 3, 0, 0, 2, 3, &found, w,
       work<double>(), size, info);

  double *beside = filled<double>(3), *tau = filled<double>(6);
  a = general();
  cusolverDnDsytrd_bufferSize(h, LOWER, 3, a, 4, w, beside, tau, &size);
  SHOW(w, 3, cusolverDnDsytrd, h, LOWER, 3, a, 4, w, beside, tau, work<double>(), size, info);
  show_sizes(beside, 2);
  cusolverDnDgebrd_bufferSize(h, 4, 3, &size);
  cusolverDnDgebrd(h, 4, 3, general(), 4, w, beside, tau, tau + 3, work<double>(), size, info), cudaDeviceSynchronize();
  show_sizes(w, 3), show_sizes(beside, 2);

  syevjInfo_t jacobi;
  cusolverDnCreateSyevjInfo(&jacobi), cusolverDnXsyevjSetTolerance(jacobi, 1e-12);
  a = general();
  cusolverDnDsyevj_bufferSize(h, VECTORS, UPPER, 3, a, 4, w, &size, jacobi);
  SHOW(w, 3, cusolverDnDsyevj, h, VECTORS, UPPER, 3, a, 4, w, work<double>(), size, info, jacobi);
  a = general();
  cusolverDnDsyevjBatched_bufferSize(h, VECTORS, LOWER, 2, a, 2, w, &size, jacobi, 2);
  SHOW(w, 4, cusolverDnDsyevjBatched, h, VECTORS, LOWER, 2, a, 2, w, work<double>(), size, info, jacobi, 2);
  show_sizes(a, 8);

  a = general();
  cusolverDnDgesvd_bufferSize(h, 4, 3, &size);
  SHOW(w, 3, cusolverDnDgesvd, h, 'A', 'A', 4, 3, a, 4, w, u, 4, v, 3, work<double>(), size, nullptr, info);
  show_sizes(u, 16), show_sizes(v, 9);
  gesvdjInfo_t sweeps;
  cusolverDnCreateGesvdjInfo(&sweeps);
  a = general();
  cusolverDnDgesvdj_bufferSize(h, VECTORS, 1, 3, 4, a, 3, w, v, 3, u, 4, &size, sweeps);
  SHOW(w, 3, cusolverDnDgesvdj, h, VECTORS, 1, 3, 4, a, 3, w, v, 3, u, 4, work<double>(), size, info, sweeps);
  show_sizes(u, 12), show_sizes(v, 9);
  a = general(), v = filled<double>(8), u = filled<double>(18);
  cusolverDnDgesvdjBatched_bufferSize(h, VECTORS, 3, 2, a, 3, w, u, 3, v, 2, &size, sweeps, 2);
  SHOW(w, 4, cusolverDnDgesvdjBatched, h, VECTORS, 3, 2, a, 3, w, u, 3, v, 2, work<double>(), size, info, sweeps, 2);
  show_sizes(v, 8);
}

void sparse() {
  cusolverSpHandle_t solver;
  cusparseMatDescr_t kind;
  int *offsets = listed({0, 2, 5, 7}), *columns = listed({0, 1, 0, 1, 2, 1, 2}), singular;
  double *values = listed<double>({4, 1, 1, 5, -2, -2, 6}), *b = filled<double>(3), *x = filled<double>(3);
  cusolverSpCreate(&solver), cusparseCreateMatDescr(&kind);
  SHOW(x, 3, cusolverSpDcsrlsvchol, solver, 3, 7, kind, values, offsets, columns, b, 1e-12, 0, x, &singular);
  double on_host[3];
  SHOW(on_host, 3, cusolverSpDcsrlsvcholHost, solver, 3, 7, kind, values, offsets, columns, b, 1e-12, 1, on_host, &singular);
  values[1] = 3;
  SHOW(on_host, 3, cusolverSpDcsrlsvluHost, solver, 3, 7, kind, values, offsets, columns, b, 1e-12, 0, on_host, &singular);
  SHOW(x, 3, cusolverSpDcsrlsvqr, solver, 3, 7, kind, values, offsets, columns, b, 1e-12, 0, x, &singular);
  printf("singular %d\n", singular);
}

int main() {
  cusolverDnCreate(&h);
  factors(), with_wide_sizes(), spectra(), sparse();
  return cusolverDnDestroy(h);
}
