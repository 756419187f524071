// hipBLAS's routines of a matrix and vectors.
#include "blas.h"

namespace portkit::libraries::hipblas {

// Each parameter, and what BLAS is given for it.
#define A Address a, Size lead
#define X Address x, Size x_step
#define Y Address y, Size y_step
#define X_OF(count) stepped(x, type, count, x_step)
#define Y_OF(count) stepped(y, type, count, y_step)
#define SCALAR(name) Scalar(handle, name, type)
#define SQUARE matrix(a, type, n, n, lead)
#define BANDS(count) matrix(a, type, count, n, lead)
#define PACKED array(a, type, n*(n + 1) / 2)

#define PRODUCT Type type, Handle *handle, Operation on_a, Size m, Size n
Result gemv_members(PRODUCT, Address alpha, Batch a, Size lead, Batch x, Size x_step, Address beta, Batch y,
                    Size y_step, Size count) {
    i64 from = on_a == kPlain ? n : m, to = on_a == kPlain ? m : n;
    return blas(handle, type, "gemv",
                {on_a, m, n, SCALAR(alpha), matrix(a, type, m, n, lead), X_OF(from), SCALAR(beta), Y_OF(to)}, count);
}
Result gemv(PRODUCT, Address alpha, A, X, Address beta, Y) {
    return gemv_members(type, handle, on_a, m, n, alpha, a, lead, x, x_step, beta, y, y_step, 1);
}
Result gemv_listed(PRODUCT, Address alpha, A, X, Address beta, Y, Size count) {
    return gemv_members(type, handle, on_a, m, n, alpha, listed(a), lead, listed(x), x_step, beta, listed(y), y_step,
                        count);
}
Result gemv_strided(PRODUCT, Address alpha, A, Stride a_stride, X, Stride x_stride, Address beta, Y, Stride y_stride,
                    Size count) {
    return gemv_members(type, handle, on_a, m, n, alpha, {a, a_stride}, lead, {x, x_stride}, x_step, beta,
                        {y, y_stride}, y_step, count);
}
Result gbmv(PRODUCT, Size below, Size above, Address alpha, A, X, Address beta, Y) {
    i64 from = on_a == kPlain ? n : m, to = on_a == kPlain ? m : n;
    return blas(
        handle, type, "gbmv",
        {on_a, m, n, below, above, SCALAR(alpha), BANDS(below + above + 1), X_OF(from), SCALAR(beta), Y_OF(to)});
}
BLAS_ALL(gemv, gemv)
BLAS_ALL(gemvBatched, gemv_listed)
BLAS_ALL(gemvStridedBatched, gemv_strided)
BLAS_ALL(gbmv, gbmv)

template <bool conjugates> Result ger(Type type, Handle* handle, Size m, Size n, Address alpha, X, Y, A) {
    const char* routine = !is_complex(type) ? "ger" : conjugates ? "gerc" : "geru";
    return blas(handle, type, routine, {m, n, SCALAR(alpha), X_OF(m), Y_OF(n), matrix(a, type, m, n, lead)});
}
BLAS_REAL(ger, ger<false>)
BLAS_COMPLEX(geru, ger<false>)
BLAS_COMPLEX(gerc, ger<true>)

#define SYMMETRIC(real, complex, parameters, ...)                                                                   \
    template <Symmetry symmetry> Result real(Type type, Handle* handle, Triangle half, Size n, UNPACK parameters) { \
        return blas(handle, type, either<symmetry>(#real, #complex), {half, n, __VA_ARGS__});                       \
    }                                                                                                               \
    BLAS_REAL(real, real<kSymmetric>) BLAS_COMPLEX(complex, real<kHermitian>)
#define REAL_IF_HERMITIAN(name) Scalar(handle, name, on_diagonal<symmetry>(type))
SYMMETRIC(symv, hemv, (Address alpha, A, X, Address beta, Y), SCALAR(alpha), SQUARE, X_OF(n), SCALAR(beta), Y_OF(n))
SYMMETRIC(sbmv, hbmv, (Size k, Address alpha, A, X, Address beta, Y), k, SCALAR(alpha), BANDS(k + 1), X_OF(n),
          SCALAR(beta), Y_OF(n))
SYMMETRIC(spmv, hpmv, (Address alpha, Address a, X, Address beta, Y), SCALAR(alpha), PACKED, X_OF(n), SCALAR(beta),
          Y_OF(n))
SYMMETRIC(syr, her, (Address alpha, X, A), REAL_IF_HERMITIAN(alpha), X_OF(n), SQUARE)
SYMMETRIC(spr, hpr, (Address alpha, X, Address a), REAL_IF_HERMITIAN(alpha), X_OF(n), PACKED)
SYMMETRIC(syr2, her2, (Address alpha, X, Y, A), SCALAR(alpha), X_OF(n), Y_OF(n), SQUARE)
SYMMETRIC(spr2, hpr2, (Address alpha, X, Y, Address a), SCALAR(alpha), X_OF(n), Y_OF(n), PACKED)
BLAS_COMPLEX(symv, symv<kSymmetric>)
BLAS_COMPLEX(syr, syr<kSymmetric>)

#define TRIANGULAR(name, parameters, ...)                                                            \
    Result name(Type type, Handle* handle, Triangle half, Operation on_a, Diagonal diagonal, Size n, \
                UNPACK parameters, X) {                                                              \
        return blas(handle, type, #name, {half, on_a, diagonal, n, __VA_ARGS__, X_OF(n)});           \
    }                                                                                                \
    BLAS_ALL(name, name)
TRIANGULAR(trmv, (A), SQUARE)
TRIANGULAR(trsv, (A), SQUARE)
TRIANGULAR(tbmv, (Size k, A), k, BANDS(k + 1))
TRIANGULAR(tbsv, (Size k, A), k, BANDS(k + 1))
TRIANGULAR(tpmv, (Address a), PACKED)
TRIANGULAR(tpsv, (Address a), PACKED)

#undef A
#undef X
#undef Y
#undef SCALAR
#undef PRODUCT

}  // namespace portkit::libraries::hipblas
