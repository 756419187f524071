// Levels 1 to 3 of BLAS in each precision, with scalars on the host and on the device.
#include <cublas_v2.h>

#include "numbers.h"

cublasHandle_t handle;
constexpr auto N = CUBLAS_OP_N, Tr = CUBLAS_OP_T, H = CUBLAS_OP_C;
constexpr auto lower = CUBLAS_FILL_MODE_LOWER, upper = CUBLAS_FILL_MODE_UPPER;
constexpr auto left = CUBLAS_SIDE_LEFT, right = CUBLAS_SIDE_RIGHT;
constexpr auto unit = CUBLAS_DIAG_UNIT, stored = CUBLAS_DIAG_NON_UNIT;

// Where the pointer mode wants it.
template <class T>
struct Scalars {
  std::vector<T> host;
  Array<T> device;
  bool on_device;

  Scalars(std::vector<T> values, bool on_device) : host(values), device(values), on_device(on_device) {}
  operator T*() { return on_device ? device.at : host.data(); }
  double digest() { return on_device ? device.digest() : Array<T>(host).digest(); }
};

#define CALL(name, ...)                                                                   \
  {                                                                                       \
    Array<T> a(160, 1), b(160, 2), c(160, 3);                                             \
    Scalars<T> out({number<T>(9)}, on_device);                                            \
    Scalars<R> size({9}, on_device);                                                      \
    Scalars<int> index({9}, on_device);                                                   \
    const int status = name(handle, __VA_ARGS__);                                         \
    const double sum = b.digest() + 3 * c.digest() + out.digest() + size.digest() + index.digest(); \
    printf("%s %d %.2f\n", #name, status, sum + 0.0);                                     \
  }

#define SCALARS(Type, Real)                                                                               \
  using T = Type;                                                                                         \
  using R = Real;                                                                                         \
  Scalars<T> alpha({number<T>(2, -1)}, on_device), beta({number<T>(-3, 2)}, on_device);                   \
  Scalars<R> two({2}, on_device), three({3}, on_device), flags({-1, 2, 3, -1, 4}, on_device);

#define EVERY(P, I)                                                               \
  CALL(cublasI##I##amax, 20, a, 2, index) CALL(cublasI##I##amin, 20, a + 1, 1, index) \
  CALL(cublasI##I##amax, 0, a, 1, index) CALL(cublasI##I##amax, 5, a, -1, index)  \
  CALL(cublas##P##axpy, 9, alpha, a, 2, b, -3) CALL(cublas##P##scal, 9, alpha, b, 2) \
  CALL(cublas##P##copy, 9, a, -1, b, 2) CALL(cublas##P##swap, 9, b, 1, c, 2)      \
  CALL(cublas##P##gemv, N, 4, 5, alpha, a, 6, b, 2, beta, c, 1)                   \
  CALL(cublas##P##gemv, H, 4, 5, alpha, a, 6, b, 1, beta, c, -2)                  \
  CALL(cublas##P##gbmv, Tr, 6, 5, 1, 2, alpha, a, 5, b, 1, beta, c, 1)            \
  CALL(cublas##P##symv, upper, 5, alpha, a, 6, b, 1, beta, c, 2)                  \
  CALL(cublas##P##syr, lower, 5, alpha, a, 2, c, 6)                               \
  CALL(cublas##P##syr2, upper, 5, alpha, a, 1, b, 2, c, 6)                        \
  CALL(cublas##P##trmv, lower, H, stored, 5, a, 6, b, 1) CALL(cublas##P##trsv, upper, N, unit, 4, a, 6, b, 2) \
  CALL(cublas##P##tbmv, upper, N, stored, 6, 2, a, 4, b, 1) CALL(cublas##P##tbsv, lower, Tr, unit, 4, 1, a, 3, b, 1) \
  CALL(cublas##P##tpmv, upper, Tr, unit, 5, a, b, 1) CALL(cublas##P##tpsv, lower, N, unit, 4, a, b, 1) \
  CALL(cublas##P##gemm, N, N, 4, 5, 3, alpha, a, 6, b, 7, beta, c, 8)             \
  CALL(cublas##P##gemm, H, Tr, 4, 5, 3, alpha, a, 6, b, 7, beta, c, 8)            \
  CALL(cublas##P##gemm, N, N, 4, 5, 0, alpha, a, 6, b, 7, beta, c, 8)             \
  CALL(cublas##P##symm, right, lower, 4, 5, alpha, a, 6, b, 7, beta, c, 8)        \
  CALL(cublas##P##syrk, upper, Tr, 4, 3, alpha, a, 6, beta, c, 5)                 \
  CALL(cublas##P##syr2k, lower, N, 4, 3, alpha, a, 6, b, 7, beta, c, 5)           \
  CALL(cublas##P##syrkx, lower, Tr, 4, 3, alpha, a, 6, a, 6, beta, c, 5)          \
  CALL(cublas##P##trmm, left, upper, H, stored, 4, 5, alpha, a, 6, b, 7, c, 8)    \
  CALL(cublas##P##trmm, right, lower, N, unit, 4, 5, alpha, a, 6, b, 7, b, 7)     \
  CALL(cublas##P##trsm, left, lower, N, unit, 4, 3, alpha, a, 6, b, 7)            \
  CALL(cublas##P##geam, H, N, 4, 5, alpha, a, 6, beta, b, 7, c, 8)                \
  CALL(cublas##P##geam, N, Tr, 4, 5, alpha, c, 8, beta, b, 7, c, 8)               \
  CALL(cublas##P##dgmm, left, 4, 5, a, 6, b, 2, c, 8) CALL(cublas##P##dgmm, right, 4, 5, a, 6, b, -1, c, 8) \
  CALL(cublas##P##gemmStridedBatched, N, Tr, 3, 4, 2, alpha, a, 4, 20, b, 5, 0, beta, c, 3, 30, 3) \
  CALL(cublas##P##gemvStridedBatched, Tr, 3, 4, alpha, a, 4, 20, b, 1, 5, beta, c, 2, 30, 3) \
  CALL(cublas##P##gemmBatched, Tr, N, 3, 4, 2, alpha, THREE(a), 4, THREE(b), 5, beta, THREE(c), 3, 3) \
  CALL(cublas##P##gemvBatched, N, 3, 4, alpha, THREE(a), 4, THREE(b), 1, beta, THREE(c), 2, 3) \
  CALL(cublas##P##trsmBatched, right, upper, N, unit, 3, 4, alpha, THREE(a), 4, THREE(b), 5, 3) \
  CALL(cublas##P##tpttr, upper, 4, a, c, 6) CALL(cublas##P##trttp, lower, 4, a, 6, c)
#define THREE(x) Array<T*>({x + 100, x + 0, x + 40}).at

#define REAL(P)                                                                                          \
  CALL(cublas##P##asum, 20, a, 2, size) CALL(cublas##P##nrm2, 20, a, 3, size) CALL(cublas##P##nrm2, 0, a, 1, size) \
  CALL(cublas##P##dot, 20, a, 2, b, -1, out) CALL(cublas##P##dot, 0, a, 1, b, 1, out)                    \
  CALL(cublas##P##rot, 9, b, 1, c, 2, two, three) CALL(cublas##P##rotm, 9, b, 1, c, 2, flags)            \
  CALL(cublas##P##ger, 4, 5, alpha, a, 1, b, 2, c, 6) CALL(cublas##P##sbmv, lower, 6, 2, alpha, a, 4, b, 1, beta, c, 1) \
  CALL(cublas##P##spmv, upper, 5, alpha, a, b, 1, beta, c, 1) CALL(cublas##P##spr, lower, 5, alpha, a, 1, c) \
  CALL(cublas##P##spr2, upper, 5, alpha, a, 1, b, 1, c)                                                  \
  {                                                                                                      \
    Scalars<T> x({3}, on_device), y({4}, on_device), cosine({0}, on_device), sine({0}, on_device);       \
    const int status = cublas##P##rotg(handle, x, y, cosine, sine);                                      \
    printf("rotg %d %.3f %.3f %.3f %.3f\n", status, x.digest(), y.digest(), cosine.digest(), sine.digest()); \
    Scalars<T> d1({4}, on_device), d2({2}, on_device), x1({2}, on_device), y1({1}, on_device), h({0, 0, 0, 0, 0}, on_device); \
    cublas##P##rotmg(handle, d1, d2, x1, y1, h);                                                         \
    printf("rotmg %.3f %.3f %.3f %.3f\n", d1.digest(), d2.digest(), x1.digest(), h.digest());            \
  }

#define COMPLEX(P, Rp, Pr)                                                                               \
  CALL(cublas##Rp##asum, 20, a, 2, size) CALL(cublas##Rp##nrm2, 20, a, 3, size)                          \
  CALL(cublas##P##dotu, 20, a, 2, b, 1, out) CALL(cublas##P##dotc, 20, a, 2, b, 1, out)                  \
  CALL(cublas##Pr##scal, 9, two, b, 2) CALL(cublas##Pr##rot, 9, b, 1, c, 2, two, three)                  \
  CALL(cublas##P##rot, 9, b, 1, c, 2, two, alpha)                                                        \
  CALL(cublas##P##geru, 4, 5, alpha, a, 1, b, 2, c, 6) CALL(cublas##P##gerc, 4, 5, alpha, a, 1, b, 2, c, 6) \
  CALL(cublas##P##hemv, lower, 5, alpha, a, 6, b, 1, beta, c, 1) CALL(cublas##P##hbmv, upper, 6, 2, alpha, a, 4, b, 1, beta, c, 1) \
  CALL(cublas##P##hpmv, upper, 5, alpha, a, b, 1, beta, c, 1) CALL(cublas##P##her, lower, 5, two, a, 1, c, 6) \
  CALL(cublas##P##her2, upper, 5, alpha, a, 1, b, 1, c, 6) CALL(cublas##P##hpr, lower, 5, two, a, 1, c)  \
  CALL(cublas##P##hpr2, upper, 5, alpha, a, 1, b, 1, c) CALL(cublas##P##hemm, left, upper, 4, 5, alpha, a, 6, b, 7, beta, c, 8) \
  CALL(cublas##P##herk, lower, H, 4, 3, two, a, 6, three, c, 5) CALL(cublas##P##her2k, upper, N, 4, 3, alpha, a, 6, b, 7, three, c, 5) \
  CALL(cublas##P##gemm3m, N, H, 4, 5, 3, alpha, a, 6, b, 7, beta, c, 8)                                  \
  {                                                                                                      \
    Scalars<T> real({number<T>(2)}, on_device);                                                          \
    CALL(cublas##P##herkx, upper, N, 4, 3, real, a, 6, a, 6, three, c, 5)                                \
  }

void in_float(bool on_device) { SCALARS(float, float) EVERY(S, s) REAL(S) }
void in_double(bool on_device) { SCALARS(double, double) EVERY(D, d) REAL(D) }
void in_complex(bool on_device) { SCALARS(cuComplex, float) EVERY(C, c) COMPLEX(C, Sc, Cs) }
void in_double_complex(bool on_device) { SCALARS(cuDoubleComplex, double) EVERY(Z, z) COMPLEX(Z, Dz, Zd) }

int main() {
  cublasCreate(&handle);
  for (const bool on_device : {false, true}) {
    cublasSetPointerMode(handle, on_device ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST);
    in_float(on_device), in_double(on_device), in_complex(on_device), in_double_complex(on_device);
  }
  return cublasDestroy(handle);
}
