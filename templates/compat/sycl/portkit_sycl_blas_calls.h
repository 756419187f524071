// Written by portkit. How cuBLAS's calls are checked and passed on to oneMKL. Include portkit_sycl_blas.h, not this.
#pragma once

#include "portkit_sycl_library.h"

#if !__has_include(<oneapi/mkl/blas.hpp>)
#error "cuBLAS is ported to oneMKL: compile this with -qmkl, or with the file of flags that `portkit setup sycl` names"
#endif
#include <oneapi/mkl/blas.hpp>

struct cublasContext {
  pk_stream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cublasAtomicsMode_t atomics_mode = CUBLAS_ATOMICS_NOT_ALLOWED;
  int multiprocessors = 0;
};

namespace pk_blas {

namespace mkl = ::oneapi::mkl;
using Index = std::int64_t;
using pk_detail::fetch, pk_detail::Scratch;

// oneMKL's type for each of CUDA's.
template <class T> struct Number { using type = T; };
template <> struct Number<cuComplex> { using type = std::complex<float>; };
template <> struct Number<cuDoubleComplex> { using type = std::complex<double>; };
template <class T> struct Number<const T> { using type = const typename Number<T>::type; };
template <class T> using NumberOf = typename Number<T>::type;

// Arguments. One that is not valid fails the call, and one that is empty leaves it nothing to do.

template <class T>
struct Argument {
  T value;
  bool is_valid = true, is_empty = false;
};

inline Argument<Index> size(Index count) { return {count, count >= 0, count == 0}; }
inline Argument<Index> depth(Index count) { return {count, count >= 0}; }
inline Argument<Index> length(Index count) { return {count, true, count <= 0}; }
inline Argument<Index> step(Index increment) { return {increment, increment != 0}; }
inline Argument<Index> lead(Index stride, Index rows) { return {stride, stride >= std::max<Index>(rows, 1)}; }

// One on the host is read at once, and one on the device in the stream's order.
template <class T>
using Scalar = mkl::value_or_pointer<T>;
template <class T>
Argument<Scalar<NumberOf<T>>> scalar(cublasHandle_t handle, const T* address) {
  const auto* const number = reinterpret_cast<const NumberOf<T>*>(address);
  if (!handle || !address || handle->pointer_mode) return {number, address != nullptr};
  return {*number};
}
template <class T>
T value_of(sycl::queue& queue, const Scalar<T>& scalar) {
  return scalar.fixed() ? scalar.get_fixed_value() : fetch(queue, scalar.get_pointer(), 1)[0];
}

template <class T> Argument<T> passed(Argument<T> argument) { return argument; }
template <class T> Argument<NumberOf<T>*> passed(T* address) { return {reinterpret_cast<NumberOf<T>*>(address)}; }
inline Argument<Index> passed(Index number) { return {number}; }
inline Argument<mkl::transpose> passed(cublasOperation_t op) {
  return {op == CUBLAS_OP_C ? mkl::transpose::C : op ? mkl::transpose::T : mkl::transpose::N, unsigned(op) <= CUBLAS_OP_C};
}
inline Argument<mkl::uplo> passed(cublasFillMode_t half) { return {half ? mkl::uplo::U : mkl::uplo::L, unsigned(half) < 2}; }
inline Argument<mkl::diag> passed(cublasDiagType_t unit) { return {unit ? mkl::diag::U : mkl::diag::N, unsigned(unit) < 2}; }
inline Argument<mkl::side> passed(cublasSideMode_t side) { return {side ? mkl::side::R : mkl::side::L, unsigned(side) < 2}; }

inline cublasStatus_t status_of(pk_error_t error) { return error ? CUBLAS_STATUS_EXECUTION_FAILED : CUBLAS_STATUS_SUCCESS; }

inline cublasStatus_t submit(cublasHandle_t handle, bool is_valid, bool is_empty, const pk_detail::Work& work) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  return is_empty ? CUBLAS_STATUS_SUCCESS : status_of(pk_detail::submit_to_library("cuBLAS", handle->stream, work));
}

template <class Routine, class... T>
cublasStatus_t call_with(cublasHandle_t handle, Routine routine, Argument<T>... arguments) {
  return submit(handle, (arguments.is_valid && ...), (arguments.is_empty || ...),
                [=](sycl::queue& queue) { return routine(queue, arguments.value...); });
}
template <class Routine, class... T>
cublasStatus_t call(cublasHandle_t handle, Routine routine, T... arguments) {
  return call_with(handle, routine, passed(arguments)...);
}

// Results, and other small arrays that lie where the pointer mode says. The host's go through USM, and the call waits.

struct Staged {
  void* address;
  size_t bytes;
  bool is_written;
};
template <class T>
struct StagedOf : Staged {};
template <class T>
StagedOf<T> staged(T* address, size_t count = 1) {
  return {{const_cast<std::remove_const_t<T>*>(address), count * sizeof(T), !std::is_const_v<T>}};
}

class Stage {
  cublasHandle_t handle_;
  std::vector<std::pair<Staged, void*>> copies_;

 public:
  explicit Stage(cublasHandle_t handle) : handle_(handle) {}

  void* reach(const Staged& array) {
    if (!handle_ || handle_->pointer_mode || !array.address) return array.address;
    void* const copy = sycl::malloc_host(array.bytes, pk_queue());
    return memcpy(copies_.emplace_back(array, copy).second, array.address, array.bytes);
  }
  template <class T>
  Argument<NumberOf<T>*> operator()(StagedOf<T> array) {
    return {static_cast<NumberOf<T>*>(reach(array)), array.address != nullptr};
  }
  template <class T>
  T operator()(T other) { return other; }

  cublasStatus_t finish(cublasStatus_t status) {
    if (!status && !copies_.empty()) status = status_of(pk_streamSynchronize(handle_->stream));
    for (const auto& [array, copy] : copies_) {
      if (!status && array.is_written) memcpy(array.address, copy, array.bytes);
      // A graph that has captured the call may still run it.
      if (status != CUBLAS_STATUS_EXECUTION_FAILED) sycl::free(copy, pk_queue());
    }
    return status;
  }
};

template <class Routine, class... T>
cublasStatus_t call_staged(cublasHandle_t handle, Routine routine, T... arguments) {
  Stage stage(handle);
  return stage.finish(call(handle, routine, stage(arguments)...));
}

inline constexpr auto zero = [](sycl::queue& queue, auto* result) { return queue.memset(result, 0, sizeof *result); };

template <class Routine, class Result, class... T>
cublasStatus_t reduce(cublasHandle_t handle, Routine routine, bool has_elements, Result* result, T... arguments) {
  return has_elements ? call_staged(handle, routine, arguments..., staged(result)) : call_staged(handle, zero, staged(result));
}

// Batches, whose members lie at a stride or are listed in device memory.

template <class T>
struct Each {
  T* first;
  Index stride;
  T* const* list;

  std::vector<T*> addresses(sycl::queue& queue, Index count) const {
    if (list) return fetch(queue, list, count);
    std::vector<T*> found(count);
    for (Index i = 0; i < count; ++i) found[i] = first + i * stride;
    return found;
  }
};
template <class T>
Argument<Each<NumberOf<T>>> each(T* const* list) { return {{nullptr, 0, reinterpret_cast<NumberOf<T>* const*>(list)}}; }
template <class T>
Argument<Each<NumberOf<T>>> each(T* first, Index stride) { return {{reinterpret_cast<NumberOf<T>*>(first), stride, nullptr}}; }

template <class T>
auto members(sycl::queue&, Index, T shared) { return [=](Index) { return shared; }; }
template <class T>
auto members(sycl::queue& queue, Index count, Each<T> batch) {
  return [all = batch.addresses(queue, count)](Index i) { return all[i]; };
}
template <class Routine>
struct Batched {
  Routine routine;

  template <class... T>
  sycl::event operator()(sycl::queue& queue, Index count, T... arguments) const {
    return [&](const auto&... member) {
      sycl::event last;
      for (Index i = 0; i < count; ++i) last = routine(queue, member(i)...);
      return last;
    }(members(queue, count, arguments)...);
  }
};
template <class Routine>
Batched<Routine> batched(Routine routine) { return {routine}; }

// The routines. Most of oneMKL's take the same arguments in the same order.

#define PK_MKL(routine, ...) \
  pk_detail::in_sequence(queue, [&](const auto& earlier) { return mkl::blas::routine(queue, __VA_ARGS__, earlier); })
#define PK_ROUTINE(name, own) \
  inline constexpr auto name = [](sycl::queue& queue, auto... arguments) { return PK_MKL(own, arguments...); };
#define PK_SAME(a, b, c, d) PK_ROUTINE(a, a) PK_ROUTINE(b, b) PK_ROUTINE(c, c) PK_ROUTINE(d, d)
PK_SAME(asum, nrm2, axpy, scal) PK_SAME(dot, dotu, dotc, trsm) PK_SAME(rot, rotg, rotm, rotmg) PK_SAME(dgmm, ger, geru, gerc)
PK_SAME(symv, syr, syr2, symm) PK_SAME(hemv, her, her2, hemm) PK_SAME(syrk, syr2k, herk, her2k)
PK_SAME(sbmv, spmv, spr, spr2) PK_SAME(hbmv, hpmv, hpr, hpr2) PK_SAME(trmv, tbmv, tpmv, gbmv)
PK_ROUTINE(trsv, trsv) PK_ROUTINE(tbsv, tbsv) PK_ROUTINE(tpsv, tpsv) PK_ROUTINE(syrkx, gemmt)
PK_ROUTINE(copy_vector, copy) PK_ROUTINE(swap_vectors, swap)
#undef PK_SAME
#undef PK_ROUTINE

// cuBLAS repeats the one element of an `x` whose increment is 0, which BLAS refuses.
inline constexpr auto gemv = [](sycl::queue& queue, mkl::transpose op, Index m, Index n, auto alpha, auto* a, Index lda, auto* x,
                                Index incx, auto beta, auto* y, Index incy) {
  if (incx) return PK_MKL(gemv, op, m, n, alpha, a, lda, x, incx, beta, y, incy);
  const Index count = op == mkl::transpose::N ? n : m;
  const Scratch<std::remove_pointer_t<decltype(y)>> repeated(queue, count);
  copy_vector(queue, count, x, 0, repeated.get(), 1);
  return PK_MKL(gemv, op, m, n, alpha, a, lda, repeated.get(), 1, beta, y, incy);
};

inline constexpr auto iamax = [](sycl::queue& queue, auto... arguments) {
  return PK_MKL(iamax, arguments..., mkl::index_base::one);
};
inline constexpr auto iamin = [](sycl::queue& queue, auto... arguments) {
  return PK_MKL(iamin, arguments..., mkl::index_base::one);
};

template <class T>
sycl::event copy_matrix(sycl::queue& queue, Index m, Index n, const T* from, Index from_lead, T* to, Index to_lead) {
  return PK_MKL(omatcopy, mkl::transpose::N, m, n, T(1), from, from_lead, to, to_lead);
}

inline constexpr auto trmm = [](sycl::queue& queue, auto side, auto half, auto op, auto unit, Index m, Index n, auto alpha,
                                auto* a, Index lda, auto* b, Index ldb, auto* c, Index ldc) {
  if (b != c) copy_matrix(queue, m, n, b, ldb, c, ldc);
  return PK_MKL(trmm, side, half, op, unit, m, n, alpha, a, lda, c, ldc);
};

// Its beta is real, and so is the diagonal that it leaves.
inline constexpr auto herkx = [](sycl::queue& queue, auto half, auto opa, auto opb, Index n, Index k, auto alpha, auto* a,
                                 Index lda, auto* b, Index ldb, auto beta, auto* c, Index ldc) {
  const std::complex factor(value_of(queue, beta));
  PK_MKL(gemmt, half, opa, opb, n, k, alpha, a, lda, b, ldb, factor, c, ldc);
  auto* const imaginary = reinterpret_cast<decltype(factor.real())*>(c) + 1;
  return PK_MKL(scal, n, 0, imaginary, 2 * (ldc + 1));
};

// A term whose factor is 0 is not read, and the result may take the place of either term.
inline constexpr auto geam = [](sycl::queue& queue, auto opa, auto opb, Index m, Index n, auto alpha, auto* a, Index lda,
                                auto beta, auto* b, Index ldb, auto* c, Index ldc) {
  using T = std::remove_pointer_t<decltype(c)>;
  const T first = value_of(queue, alpha), second = value_of(queue, beta), none = 0;
  std::optional<Scratch<T>> apart;
  if (a == c || b == c) apart.emplace(queue, m * n);
  T* const sum = apart ? apart->get() : c;
  const Index lds = apart ? m : ldc;
  sycl::event done;
  if (first != none && second != none) done = PK_MKL(omatadd, opa, opb, m, n, first, a, lda, second, b, ldb, sum, lds);
  else if (first != none) done = PK_MKL(omatcopy, opa, m, n, first, a, lda, sum, lds);
  else if (second != none) done = PK_MKL(omatcopy, opb, m, n, second, b, ldb, sum, lds);
  else for (Index column = 0; column < n; ++column) done = queue.memset(sum + column * lds, 0, m * sizeof(T));
  return apart ? copy_matrix(queue, m, n, sum, lds, c, ldc) : done;
};

inline constexpr auto repack = [](sycl::queue& queue, mkl::uplo half, Index n, auto* packed, auto* full, Index ld, Index packs) {
  sycl::event last;
  for (Index column = 0; column < n; ++column) {
    const Index row = half == mkl::uplo::U ? 0 : column, count = half == mkl::uplo::U ? column + 1 : n - column;
    auto* const part = full + column * ld + row;
    last = packs ? queue.copy(part, packed, count) : queue.copy(packed, part, count);
    packed += count;
  }
  return last;
};

// The handle, and transfers.

template <class T>
cublasStatus_t set(cublasHandle_t handle, T cublasContext::*member, T value) {
  return handle ? (handle->*member = value, CUBLAS_STATUS_SUCCESS) : CUBLAS_STATUS_NOT_INITIALIZED;
}
template <class T>
cublasStatus_t get(cublasHandle_t handle, T cublasContext::*member, T* value) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  return value ? (*value = handle->*member, CUBLAS_STATUS_SUCCESS) : CUBLAS_STATUS_INVALID_VALUE;
}

inline cublasStatus_t transfer(Index rows, Index columns, Index bytes, const void* from, Index from_lead, void* to,
                               Index to_lead, std::optional<pk_stream_t> stream = {}) {
  if (rows < 0 || columns < 0 || bytes <= 0 || from_lead <= 0 || to_lead <= 0) return CUBLAS_STATUS_INVALID_VALUE;
  const pk_error_t error = pk_detail::copy({to, size_t(to_lead * bytes)}, {from, size_t(from_lead * bytes)},
                                           {size_t(rows * bytes), size_t(columns), 1}, stream.value_or(nullptr), !stream);
  return error ? CUBLAS_STATUS_MAPPING_ERROR : CUBLAS_STATUS_SUCCESS;
}

inline std::pair<const char*, const char*> described(cublasStatus_t status) {
  switch (status) {
#define PK_STATUS(name, text) case CUBLAS_STATUS_##name: return {"CUBLAS_STATUS_" #name, text};
    PK_STATUS(SUCCESS, "success")
    PK_STATUS(NOT_INITIALIZED, "the library was not initialized")
    PK_STATUS(ALLOC_FAILED, "the resource allocation failed")
    PK_STATUS(INVALID_VALUE, "an unsupported value or parameter was passed to the function")
    PK_STATUS(ARCH_MISMATCH, "the function requires an architectural feature absent from the device")
    PK_STATUS(MAPPING_ERROR, "an access to GPU memory space failed")
    PK_STATUS(EXECUTION_FAILED, "the function failed to launch on the GPU")
    PK_STATUS(INTERNAL_ERROR, "an internal operation failed")
    PK_STATUS(NOT_SUPPORTED, "the requested functionality is not supported")
    PK_STATUS(LICENSE_ERROR, "the license check failed")
#undef PK_STATUS
  }
  return {"<unknown>", "<unknown>"};
}

}  // namespace pk_blas

#include "portkit_sycl_blas_mixed.h"
