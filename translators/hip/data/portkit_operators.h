// Written by portkit. CUDA leaves the operators of float2 and its kin to the author, and HIP defines them element by
// element. These keep the author's in force, since they may mean something else, such as a complex product.
#pragma once

#ifdef __clang__

// Between two functions that fit equally well, Clang takes the one that has this.
#define PK_PREFERRED __attribute__((enable_if(true, "")))

// HIP's templates take any scalar, and would win wherever the author's operator needs a conversion, as in `v * 2`.
#define PK_FOR_ANY_SCALAR \
  template <class PkScalar> __attribute__((enable_if(__is_arithmetic(PkScalar), ""))) __host__ __device__ inline
#define PK_SCALAR_ON_RIGHT(Vector, symbol, Scalar) \
  PK_FOR_ANY_SCALAR decltype(auto) operator symbol(Vector a, PkScalar b) { return a symbol static_cast<Scalar>(b); }
#define PK_SCALAR_ON_LEFT(Scalar, symbol, Vector) \
  PK_FOR_ANY_SCALAR decltype(auto) operator symbol(PkScalar a, Vector b) { return static_cast<Scalar>(a) symbol b; }

#else

#define PK_PREFERRED
#define PK_SCALAR_ON_RIGHT(Vector, symbol, Scalar)
#define PK_SCALAR_ON_LEFT(Scalar, symbol, Vector)

#endif
