// The symbols of one of hipBLAS's routines. Before HIP 7, those that take HIP's own complex and data types end in _v2.
#pragma once
#include "cpu_libraries.h"

#if HIP_VERSION_MAJOR < 7
#define ALSO_V2(name, ...) EXPORT_AS(name##_v2, __VA_ARGS__)
#define ALSO_V2_64(name, ...) EXPORT_AS(name##_v2_64, __VA_ARGS__)
#else
#define ALSO_V2(...)
#define ALSO_V2_64(...)
#endif

#define BLAS(name, function, ...) \
    EXPORT_AS(hipblas##name, function, int, ##__VA_ARGS__) EXPORT_AS(hipblas##name##_64, function, Size, ##__VA_ARGS__)
#define BLAS_V2(name, function, ...) \
    ALSO_V2(hipblas##name, function, int, ##__VA_ARGS__) ALSO_V2_64(hipblas##name, function, Size, ##__VA_ARGS__)
#define BLAS_BOTH(name, function, type) BLAS(name, function, type) BLAS_V2(name, function, type)
#define BLAS_REAL(name, function) BLAS(S##name, function, HIP_R_32F) BLAS(D##name, function, HIP_R_64F)
#define BLAS_COMPLEX(name, function) BLAS_BOTH(C##name, function, HIP_C_32F) BLAS_BOTH(Z##name, function, HIP_C_64F)
#define BLAS_ALL(name, function) BLAS_REAL(name, function) BLAS_COMPLEX(name, function)

// The older symbols of these take other numbers for the types.
#if HIP_VERSION_MAJOR < 7
#define BLAS_MIXED BLAS_V2
#else
#define BLAS_MIXED BLAS
#endif

namespace portkit::libraries::hipblas {

constexpr Result kNotSupported = 7;

// Most routines for complex Hermitian matrices differ from those for symmetric ones only in name, and in having some
// real scalars.
enum Symmetry { kSymmetric, kHermitian };

template <Symmetry symmetry> const char* either(const char* symmetric, const char* hermitian) {
    return symmetry == kSymmetric ? symmetric : hermitian;
}
template <Symmetry symmetry> Type on_diagonal(Type type) { return symmetry == kSymmetric ? type : real_of(type); }

}  // namespace portkit::libraries::hipblas
