// Written by portkit. cuBLAS's LU and QR factors of many small matrices, and what is solved with them: a thread for each.
// A port includes this only where it calls for it, as its kernels take time to build. It needs no more than C99.
#pragma once

#include "portkit_sycl_blas.h"

#ifdef PK_DEFINES_LIBRARIES
namespace pk_blas {

template <class T>
PK_DEVICE T conjugate(T x, bool wanted) {
  if constexpr (std::is_floating_point_v<T>) return x;
  else return wanted ? std::conj(x) : x;
}

// Pivots count from 1, and are chosen as by iamax. Gives the first column with no pivot, also from 1, or else 0.
template <class T>
PK_DEVICE int factor(Index n, T* a, Index ld, int* pivots) {
  const auto magnitude = [](T x) { return sycl::fabs(std::real(x)) + sycl::fabs(std::imag(x)); };
  int singular = 0;
  for (Index j = 0; j < n; ++j) {
    Index best = j;
    for (Index i = j + 1; pivots && i < n; ++i) best = magnitude(a[j * ld + i]) > magnitude(a[j * ld + best]) ? i : best;
    if (pivots) pivots[j] = best + 1;
    for (Index column = 0; column < n; ++column) std::swap(a[column * ld + j], a[column * ld + best]);
    if (a[j * ld + j] == T(0)) {
      singular = singular ? singular : j + 1;
      continue;
    }
    for (Index i = j + 1; i < n; ++i) {
      const T ratio = a[j * ld + i] /= a[j * ld + j];
      for (Index column = j + 1; column < n; ++column) a[column * ld + i] -= ratio * a[column * ld + j];
    }
  }
  return singular;
}

template <class T>
PK_DEVICE void solve(cublasOperation_t op, Index n, const T* a, Index ld, const int* pivots, T* x) {
  const auto at = [&](Index i, Index j) { return conjugate(op ? a[i * ld + j] : a[j * ld + i], op == CUBLAS_OP_C); };
  for (Index i = 0; pivots && !op && i < n; ++i) std::swap(x[i], x[pivots[i] - 1]);
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j < i; ++j) x[i] -= at(i, j) * x[j];
    if (op) x[i] /= at(i, i);
  }
  for (Index i = n; i--;) {
    for (Index j = i + 1; j < n; ++j) x[i] -= at(i, j) * x[j];
    if (!op) x[i] /= at(i, i);
  }
  for (Index i = n; pivots && op && i--;) std::swap(x[i], x[pivots[i] - 1]);
}

template <class T>
struct Factoring {
  Index n, ld;
  T* const* a;
  int *pivots, *info;

  void operator()(Index i) const {
    const int singular = factor(n, a[i], ld, pivots ? pivots + i * n : nullptr);
    if (info) info[i] = singular;
  }
};

// With `info`, the right-hand sides start as the identity.
template <class T>
struct Solving {
  cublasOperation_t op;
  Index n, columns, lda, ldb;
  const T* const* a;
  const int* pivots;
  T* const* b;
  int* info;

  void operator()(Index index) const {
    const Index i = index / columns, column = index % columns;
    T* const x = b[i] + column * ldb;
    for (Index row = 0; info && row < n; ++row) x[row] = T(row == column);
    solve(op, n, a[i], lda, pivots ? pivots + i * n : nullptr, x);
    if (!info || column) return;
    info[i] = 0;
    for (Index j = n; j--;) info[i] = a[i][j * lda + j] == T(0) ? j + 1 : info[i];
  }
};

// Householder's QR, stored as LAPACK stores it. With `b`, it goes on to the least squares of each of its columns.
template <class T>
struct Reflecting {
  Index m, n, lda, columns, ldb;
  T *const *a, *const *taus, *const *b;
  int* info;

  // Turns the `count` numbers into the diagonal's element and the rest of the reflector, and gives its factor.
  static PK_DEVICE T reflector(T* x, Index count) {
    auto largest = std::abs(x[0]), rest = 0 * largest;
    for (Index i = 1; i < count; ++i) largest = sycl::fmax(largest, std::abs(x[i]));
    for (Index i = 1; i < count && largest > 0; ++i) rest += std::norm(x[i] / largest);
    if (rest == 0 && std::imag(x[0]) == 0) return 0;
    const T first = x[0];
    const auto diagonal = -sycl::copysign(largest * sycl::sqrt(rest + std::norm(first / largest)), std::real(first));
    for (Index i = 1; i < count; ++i) x[i] /= first - diagonal;
    return x[0] = diagonal, (diagonal - first) / diagonal;
  }
  static PK_DEVICE void reflect(const T* v, T tau, T* x, Index count) {
    T along = x[0];
    for (Index i = 1; i < count; ++i) along += conjugate(v[i], true) * x[i];
    x[0] -= along *= conjugate(tau, true);
    for (Index i = 1; i < count; ++i) x[i] -= along * v[i];
  }

  void operator()(Index member) const {
    T* const r = a[member];
    int singular = 0;
    for (Index j = 0; j < std::min(m, n); ++j) {
      T* const v = r + j * lda + j;
      const T tau = reflector(v, m - j);
      if (taus) taus[member][j] = tau;
      if (*v == T(0) && !singular) singular = j + 1;
      for (Index column = j + 1; column < n; ++column) reflect(v, tau, r + column * lda + j, m - j);
      for (Index column = 0; column < columns; ++column) reflect(v, tau, b[member] + column * ldb + j, m - j);
    }
    if (info) info[member] = singular;
    for (Index column = 0; column < columns && !singular; ++column) {
      T* const x = b[member] + column * ldb;
      for (Index i = n; i--; x[i] /= r[i * lda + i]) {
        for (Index j = i + 1; j < n; ++j) x[i] -= r[j * lda + i] * x[j];
      }
    }
  }
};

template <class Kernel>
cublasStatus_t for_each_member(cublasHandle_t handle, bool is_valid, Index count, Kernel kernel) {
  return submit(handle, is_valid, !count, [=](sycl::queue& queue) { return pk_detail::each_index(queue, count, kernel); });
}

template <class C, class T = NumberOf<C>>
cublasStatus_t getrf(cublasHandle_t handle, Index n, C* const* a, Index ld, int* pivots, int* info, Index count) {
  const bool is_valid = n >= 0 && count >= 0 && lead(ld, n).is_valid;
  return for_each_member(handle, is_valid, count, Factoring<T>{n, ld, (T* const*)a, pivots, info});
}

template <class C, class T = NumberOf<C>>
cublasStatus_t getrs(cublasHandle_t handle, cublasOperation_t op, Index n, Index columns, const C* const* a, Index lda,
                     const int* pivots, C* const* b, Index ldb, int* info, Index count) {
  const bool is_valid = passed(op).is_valid && std::min({n, columns, count}) >= 0 && lead(std::min(lda, ldb), n).is_valid;
  const Solving<T> kernel{op, n, columns, lda, ldb, (const T* const*)a, pivots, (T* const*)b, info};
  return for_each_member(handle, is_valid, count * columns, kernel);
}

// The host's `info` gets the place of the first bad argument.
inline cublasStatus_t blame(cublasStatus_t status, int* info, cublasOperation_t op, Index n, Index columns, Index lda, Index ldb) {
  if (info) *info = !passed(op).is_valid ? -1 : n < 0 ? -2 : columns < 0 ? -3 : lda < n ? -5 : ldb < n ? -8 : 0;
  return status;
}

template <class C, class T = NumberOf<C>>
cublasStatus_t matinv(cublasHandle_t handle, Index n, const C* const* a, Index lda, C* const* b, Index ldb, int* info, Index count) {
  const bool is_valid = n >= 0 && n <= 32 && count >= 0 && lead(std::min(lda, ldb), n).is_valid;
  return submit(handle, is_valid, !n || !count, [=](sycl::queue& queue) {
    const Scratch<T> factors(queue, count * n * n);
    const Scratch<T*> list(queue, count, sycl::usm::alloc::host);
    const Scratch<int> pivots(queue, count * n);
    const std::vector<const C*> originals = fetch(queue, a, count);
    for (Index i = 0; i < count; ++i)
      copy_matrix(queue, n, n, (const T*)originals[i], lda, list.get()[i] = factors.get() + i * n * n, n);
    pk_detail::each_index(queue, count, Factoring<T>{n, n, list.get(), pivots.get(), nullptr});
    return pk_detail::each_index(queue, count * n, Solving<T>{CUBLAS_OP_N, n, n, n, ldb, list.get(), pivots.get(), (T* const*)b, info});
  });
}

template <class C, class T = NumberOf<C>>
cublasStatus_t geqrf(cublasHandle_t handle, Index m, Index n, C* const* a, Index ld, C* const* taus, int* info, Index count) {
  if (info) *info = m < 0 ? -1 : n < 0 ? -2 : !lead(ld, m).is_valid ? -4 : count < 0 ? -7 : 0;
  return for_each_member(handle, info && !*info, count, Reflecting<T>{m, n, ld, 0, 0, (T* const*)a, (T* const*)taus});
}

template <class C, class T = NumberOf<C>>
cublasStatus_t gels(cublasHandle_t handle, cublasOperation_t op, Index m, Index n, Index columns, C* const* a, Index lda, C* const* b,
                    Index ldb, int* info, int* infos, Index count) {
  if (info) *info = m < 0 ? -2 : n < 0 ? -3 : columns < 0 ? -4 : !lead(lda, m).is_valid ? -6 : !lead(ldb, m).is_valid ? -8 : count < 0 ? -11 : 0;
  if (handle && info && !*info && (op || m < n)) return CUBLAS_STATUS_NOT_SUPPORTED;
  return for_each_member(handle, info && !*info, count, Reflecting<T>{m, n, lda, columns, ldb, (T* const*)a, nullptr, (T* const*)b, infos});
}

}  // namespace pk_blas
#endif

#define PK_BLAS_LU(P, T)                                                                                                \
  PK_BLAS_ONE(P##getrfBatched, (int n, T* const* a, int lda, int* pivots, int* info, int count),                        \
              (getrf(h, n, a, lda, pivots, info, count)))                                                               \
  PK_BLAS_ONE(P##getrsBatched,                                                                                          \
              (PK_OP op, int n, int columns, const T* const* a, int lda, const int* pivots, T* const* b, int ldb, int* info, \
               int count),                                                                                              \
              (blame(getrs(h, op, n, columns, a, lda, pivots, b, ldb, nullptr, count), info, op, n, columns, lda, ldb))) \
  PK_BLAS_ONE(P##getriBatched, (int n, const T* const* a, int lda, const int* pivots, T* const* c, int ldc, int* info, int count), \
              (getrs(h, CUBLAS_OP_N, n, n, a, lda, pivots, c, ldc, info, count)))                                       \
  PK_BLAS_ONE(P##matinvBatched, (int n, const T* const* a, int lda, T* const* c, int ldc, int* info, int count),        \
              (matinv(h, n, a, lda, c, ldc, info, count)))                                                              \
  PK_BLAS_ONE(P##geqrfBatched, (int m, int n, T* const* a, int lda, T* const* taus, int* info, int count),              \
              (geqrf(h, m, n, a, lda, taus, info, count)))                                                              \
  PK_BLAS_ONE(P##gelsBatched,                                                                                           \
              (PK_OP op, int m, int n, int columns, T* const* a, int lda, T* const* b, int ldb, int* info, int* infos, int count), \
              (gels(h, op, m, n, columns, a, lda, b, ldb, info, infos, count)))
PK_BLAS_LU(S, float) PK_BLAS_LU(D, double) PK_BLAS_LU(C, cuComplex) PK_BLAS_LU(Z, cuDoubleComplex)
