// Written by portkit. cuBLAS's calls whose types are given at run time: products of matrices, and the Ex calls on vectors.
// Include portkit_sycl_blas.h, not this.
#pragma once

#include "portkit_sycl_blas_calls.h"

namespace pk_blas {

// One matrix or a batch. A vector is a matrix of one row, whose leading dimension is its increment.
struct Matrices {
  cudaDataType type;
  Index ld;
  Each<char> batch;

  template <class T>
  Each<T> as() const { return {reinterpret_cast<T*>(batch.first), batch.stride, reinterpret_cast<T* const*>(batch.list)}; }
};
inline Matrices matrices(const void* first, cudaDataType type, Index ld, Index stride = 0) {
  return {type, ld, {(char*)first, stride, nullptr}};
}
inline Matrices listed(const void* list, cudaDataType type, Index ld) { return {type, ld, {nullptr, 0, (char* const*)list}}; }

// The type of alpha and beta.
inline cudaDataType scale(cudaDataType compute, cudaDataType) { return compute; }
inline cudaDataType scale(cublasComputeType_t compute, cudaDataType result) {
  const bool is_complex = result == CUDA_C_32F || result == CUDA_C_64F;
  switch (compute) {
    case CUBLAS_COMPUTE_16F: case CUBLAS_COMPUTE_16F_PEDANTIC: return CUDA_R_16F;
    case CUBLAS_COMPUTE_32I: case CUBLAS_COMPUTE_32I_PEDANTIC: return CUDA_R_32I;
    case CUBLAS_COMPUTE_64F: case CUBLAS_COMPUTE_64F_PEDANTIC: return is_complex ? CUDA_C_64F : CUDA_R_64F;
    default: return is_complex ? CUDA_C_32F : CUDA_R_32F;
  }
}

// Calls `use` with a zero of one of BLAS's four types.
template <class Use>
cublasStatus_t with_type(cudaDataType type, Use use) {
  switch (type) {
    case CUDA_R_32F: return use(float());
    case CUDA_R_64F: return use(double());
    case CUDA_C_32F: return use(std::complex<float>());
    case CUDA_C_64F: return use(std::complex<double>());
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

// Narrow types. oneMKL has them on some devices only, and not with each type of scalar, so they are computed as floats.

inline bool is_half(cudaDataType type) { return type == CUDA_R_16F || type == CUDA_R_16BF; }
inline size_t bytes_in(cudaDataType type) { return is_half(type) ? 2 : type == CUDA_R_8I ? 1 : 4; }

// to = alpha * from + beta * to, over a batch of matrices. Both are int32, or neither is.
struct Blend {
  Matrices from, to;
  Index m, n;
  float alpha, beta;
  int whole_alpha, whole_beta;

  static PK_DEVICE char* at(const Matrices& x, Index row, Index column, Index member) {
    char* const first = x.batch.list ? x.batch.list[member] : x.batch.first + member * x.batch.stride * Index(bytes_in(x.type));
    return first + (column * x.ld + row) * Index(bytes_in(x.type));
  }
  void operator()(Index i) const {
    const Index row = i % m, column = i / m % n, member = i / m / n;
    char *const source = at(from, row, column, member), *const target = at(to, row, column, member);
    if (to.type == CUDA_R_32I) {
      pk_u32& sum = *reinterpret_cast<pk_u32*>(target);
      sum = whole_alpha * *reinterpret_cast<pk_u32*>(source) + whole_beta * sum;
      return;
    }
    float sum = alpha * pk_detail::load_real(from.type, source);
    if (beta != 0) sum += beta * pk_detail::load_real(to.type, target);
    pk_detail::store_real(to.type, target, sum);
  }
};
inline sycl::event blend(sycl::queue& queue, Matrices from, Matrices to, Index m, Index n, Index count = 1, double alpha = 1,
                         double beta = 0) {
  const bool is_whole = to.type == CUDA_R_32I;
  return pk_detail::each_index(queue, m * n * count, Blend{from, to, m, n, float(alpha), float(beta),
                                                           is_whole ? int(alpha) : 0, is_whole ? int(beta) : 0});
}

// A dense copy of a batch, as floats.
struct Widened {
  Scratch<float> memory;
  Matrices copy;

  Widened(sycl::queue& queue, const Matrices& narrow, Index m, Index n, Index count = 1)
      : memory(queue, m * n * count), copy(matrices(memory.get(), CUDA_R_32F, std::max<Index>(m, 1), m * n)) {
    blend(queue, narrow, copy, m, n, count);
  }
};

// A scalar of type half, float or int32.
inline std::function<double(sycl::queue&)> real_scalar(cublasHandle_t handle, const void* address, cudaDataType type) {
  const auto of = [&](auto* typed) {
    return [value = scalar(handle, typed).value](sycl::queue& queue) { return double(value_of(queue, value)); };
  };
  if (type == CUDA_R_16F) return of(static_cast<const sycl::half*>(address));
  if (type == CUDA_R_32I) return of(static_cast<const int*>(address));
  return of(static_cast<const float*>(address));
}

// Products.

struct Product {
  cublasOperation_t opa, opb;
  Index m, n, k, count;
};

template <class In, class Out, class Scale>
sycl::event gemm(sycl::queue& queue, const Product& p, Scalar<Scale> alpha, const Matrices& a, const Matrices& b,
                 Scalar<Scale> beta, const Matrices& c) {
  const mkl::transpose opa = passed(p.opa).value, opb = passed(p.opb).value;
  const auto as = a.as<const In>(), bs = b.as<const In>();
  const auto cs = c.as<Out>();
  const bool is_strided = !as.list && !bs.list && !cs.list;
  if (is_strided && p.count == 1)
    return PK_MKL(gemm, opa, opb, p.m, p.n, p.k, alpha, as.first, a.ld, bs.first, b.ld, beta, cs.first, c.ld);
  // cuBLAS also lets the results interleave, as the heads of attention do.
  if (is_strided && as.stride >= 0 && bs.stride >= 0 && cs.stride >= c.ld * p.n)
    return PK_MKL(gemm_batch, opa, opb, p.m, p.n, p.k, alpha, as.first, a.ld, as.stride, bs.first, b.ld, bs.stride,
                                 beta, cs.first, c.ld, cs.stride, p.count);
  const Scale first = value_of(queue, alpha), second = value_of(queue, beta);
  const Scratch<void*> lists(queue, 3 * p.count, sycl::usm::alloc::host);
  const auto list = [&](int place, const auto& batch) {
    const auto found = batch.addresses(queue, p.count);
    return static_cast<decltype(batch.first)*>(memcpy(lists.get() + place * p.count, found.data(), p.count * sizeof(void*)));
  };
  return PK_MKL(gemm_batch, &opa, &opb, &p.m, &p.n, &p.k, &first, list(0, as), &a.ld, list(1, bs), &b.ld, &second,
                               list(2, cs), &c.ld, 1, &p.count);
}

// The sums are formed in 32 bits, then scaled and rounded once.
inline sycl::event narrow_gemm(sycl::queue& queue, const Product& p, double alpha, const Matrices& a, const Matrices& b,
                               double beta, const Matrices& c) {
  const Scratch<float> memory(queue, p.m * p.n * p.count);
  const Matrices sums = matrices(memory.get(), c.type == CUDA_R_32I ? c.type : CUDA_R_32F, p.m, p.m * p.n);
  if (!p.k || !alpha) {
    queue.memset(memory.get(), 0, p.m * p.n * p.count * sizeof(float));
  } else if (c.type == CUDA_R_32I) {
    gemm<std::int8_t, std::int32_t, float>(queue, p, 1, a, b, 0, sums);
  } else if (a.type == CUDA_R_16F && queue.get_device().is_gpu()) {
    gemm<sycl::half, float, float>(queue, p, 1, a, b, 0, sums);
  } else if (a.type == CUDA_R_16BF && queue.get_device().is_gpu()) {
    gemm<mkl::bfloat16, float, float>(queue, p, 1, a, b, 0, sums);
  } else {
    const Widened left(queue, a, p.opa ? p.k : p.m, p.opa ? p.m : p.k, p.count);
    const Widened right(queue, b, p.opb ? p.n : p.k, p.opb ? p.k : p.n, p.count);
    gemm<float, float, float>(queue, p, 1, left.copy, right.copy, 0, sums);
  }
  return blend(queue, sums, c, p.m, p.n, p.count, alpha, beta);
}

inline cublasStatus_t multiply(cublasHandle_t handle, Product p, cudaDataType scale, const void* alpha, Matrices a, Matrices b,
                               const void* beta, Matrices c) {
  const bool is_valid = passed(p.opa).is_valid && passed(p.opb).is_valid && std::min({p.m, p.n, p.k, p.count}) >= 0 &&
                        lead(a.ld, p.opa ? p.k : p.m).is_valid && lead(b.ld, p.opb ? p.n : p.k).is_valid &&
                        lead(c.ld, p.m).is_valid && alpha && beta;
  const bool is_empty = !p.m || !p.n || !p.count;
  if (!handle || !is_valid) return submit(handle, false, false, {});
  if (a.type != b.type) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (a.type == c.type && a.type == scale && !is_half(scale)) {
    return with_type(scale, [&](auto zero) {
      using T = decltype(zero);
      const Scalar<T> first = scalar(handle, (const T*)alpha).value, second = scalar(handle, (const T*)beta).value;
      return submit(handle, true, is_empty, [=](sycl::queue& queue) { return gemm<T, T, T>(queue, p, first, a, b, second, c); });
    });
  }
  if (a.type == CUDA_C_8I || a.type == CUDA_R_8F_E4M3 || a.type == CUDA_R_8F_E5M2)
    pk_detail::cannot("cuBLAS", "products of fp8 or of complex int8 are not ported");
  const bool is_known = scale == CUDA_R_16F   ? a.type == scale && c.type == scale
                        : scale == CUDA_R_32I ? a.type == CUDA_R_8I && c.type == scale
                        : scale != CUDA_R_32F ? false
                        : c.type == scale     ? is_half(a.type) || a.type == CUDA_R_8I
                                              : is_half(a.type) && c.type == a.type;
  if (!is_known) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto first = real_scalar(handle, alpha, scale), second = real_scalar(handle, beta, scale);
  return submit(handle, true, is_empty,
                [=](sycl::queue& queue) { return narrow_gemm(queue, p, first(queue), a, b, second(queue), c); });
}

// Vectors.

// With a negative increment, the first element is the last in memory.
inline Matrices from_first(Matrices x, Index n) {
  if (x.ld < 0) x.batch.first -= (n - 1) * x.ld * Index(bytes_in(x.type));
  return x;
}

inline cublasStatus_t axpy_ex(cublasHandle_t handle, Index n, const void* alpha, cudaDataType scale, Matrices x, Matrices y) {
  if (x.type != y.type || scale != (is_half(x.type) ? CUDA_R_32F : x.type)) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (is_half(x.type)) {
    return submit(handle, alpha, n <= 0, [=, factor = real_scalar(handle, alpha, scale)](sycl::queue& queue) {
      return blend(queue, from_first(x, n), from_first(y, n), 1, n, 1, factor(queue), 1);
    });
  }
  return with_type(x.type, [&](auto zero) {
    using T = decltype(zero);
    return call(handle, axpy, length(n), scalar(handle, (const T*)alpha), x.as<const T>().first, x.ld, y.as<T>().first, y.ld);
  });
}

inline cublasStatus_t scal_ex(cublasHandle_t handle, Index n, const void* alpha, cudaDataType scale, Matrices x) {
  if (is_half(x.type) && scale == CUDA_R_32F) {
    return submit(handle, alpha, n <= 0 || x.ld <= 0, [=, factor = real_scalar(handle, alpha, scale)](sycl::queue& queue) {
      return blend(queue, x, x, 1, n, 1, factor(queue));
    });
  }
  return with_type(x.type, [&](auto zero) {
    const auto by = [&](auto* factor) {
      return call(handle, scal, length(n), scalar(handle, factor), x.as<decltype(zero)>().first, length(x.ld));
    };
    if (scale == x.type) return by((const decltype(zero)*)alpha);
    const bool is_real_part = (x.type == CUDA_C_32F && scale == CUDA_R_32F) || (x.type == CUDA_C_64F && scale == CUDA_R_64F);
    return is_real_part ? by((const decltype(std::abs(zero))*)alpha) : CUBLAS_STATUS_NOT_SUPPORTED;
  });
}

// The dot product of two vectors of halves, or with no `y` the norm of one.
inline cublasStatus_t reduce_halves(cublasHandle_t handle, Index n, Matrices x, std::optional<Matrices> y, void* result,
                                    cudaDataType type) {
  if (type != x.type) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto routine = [=](sycl::queue& queue, pk_u16* rounded) {
    const Widened first(queue, from_first(x, n), 1, n), second(queue, from_first(y.value_or(x), n), 1, y ? n : 0);
    const Scratch<float> wide(queue, 1);
    if (y) PK_MKL(dot, n, first.memory.get(), 1, second.memory.get(), 1, wide.get());
    else PK_MKL(nrm2, n, first.memory.get(), 1, wide.get());
    return blend(queue, matrices(wide.get(), CUDA_R_32F, 1), matrices(rounded, type, 1), 1, 1);
  };
  return reduce(handle, routine, n > 0 && (y || x.ld > 0), static_cast<pk_u16*>(result));
}

inline cublasStatus_t dot_ex(cublasHandle_t handle, bool conjugates, Index n, Matrices x, Matrices y, void* result,
                             cudaDataType type, cudaDataType) {
  if (x.type != y.type || type != x.type) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (is_half(x.type)) return reduce_halves(handle, n, x, y, result, type);
  return with_type(type, [&](auto zero) {
    using T = decltype(zero);
    const auto by = [&](auto routine) {
      return reduce(handle, routine, n > 0, (T*)result, n, x.as<const T>().first, x.ld, y.as<const T>().first, y.ld);
    };
    if constexpr (std::is_floating_point_v<T>) return by(dot);
    else return conjugates ? by(dotc) : by(dotu);
  });
}

inline cublasStatus_t nrm2_ex(cublasHandle_t handle, Index n, Matrices x, void* result, cudaDataType type, cudaDataType) {
  if (is_half(x.type)) return reduce_halves(handle, n, x, {}, result, type);
  if (type != (x.type == CUDA_C_32F ? CUDA_R_32F : x.type == CUDA_C_64F ? CUDA_R_64F : x.type)) return CUBLAS_STATUS_NOT_SUPPORTED;
  return with_type(x.type, [&](auto zero) {
    using T = decltype(zero);
    return reduce(handle, nrm2, n > 0 && x.ld > 0, (decltype(std::abs(zero))*)result, n, x.as<const T>().first, x.ld);
  });
}

}  // namespace pk_blas
