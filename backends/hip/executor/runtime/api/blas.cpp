// hipBLAS's common real functions, as plain loops that sum in double precision. Operands are checked against their
// allocations. Not every toolchain has hipBLAS's headers, so their numbers are repeated here.
#include "matrices.h"

namespace portkit {
namespace blas {

struct Handle {
    hipStream_t stream = nullptr;
    int scalars_are_on_device = 0, math_mode = 0, atomics_mode = 0;
};

template <class T> constexpr hipDataType kTypeOf = sizeof(T) == 8 ? HIP_R_64F : sizeof(T) == 4 ? HIP_R_32F : HIP_R_16F;

// With a negative step, BLAS starts at the far end.
template <class T> Matrix vector(const T* start, int count, int step) {
    return Matrix{start, kTypeOf<T>, count, 1, step}.moved(step < 0 && count > 0 ? i64(1 - count) * step : 0);
}

Scalar scalar(const Handle* handle, const void* address, hipDataType type) {
    return handle && address ? scalar_at(address, type, handle->scalars_are_on_device) : Scalar();
}

Result queue(const Handle* handle, bool is_well_formed, Work work) {
    if (!handle) return kNotInitialized;
    return is_well_formed && !enqueue(handle->stream, hipGraphNodeTypeKernel, std::move(work)) ? kSuccess : kInvalidValue;
}

// What is multiplied by zero is not read, so it may hold NaN.
void add(double alpha, Matrix a, double beta, Matrix b, Matrix c) {
    if (alpha) checked(a);
    if (beta) checked(b);
    checked(c);
    for (i64 j = 0; j < c.columns; j++)
        for (i64 i = 0; i < c.rows; i++) {
            double first = alpha ? alpha * a.get(i, j) : 0;
            c.set(i, j, beta ? first + beta * b.get(i, j) : first);
        }
}

void multiply(double alpha, Matrix a, Matrix b, double beta, Matrix c) { multiply_into(alpha, a, b, beta, checked(c)); }

// Matrices that lie `stride` apart, or whose addresses `start` lists.
struct Batch {
    const void* start;
    hipDataType type;
    int lead;
    i64 stride = 0;
    bool is_list = false;

    Matrix member(int index, int rows, int columns, Operation operation) const {
        auto entry = static_cast<const void* const*>(start) + index * is_list;
        if (is_list) require_allocated(entry, sizeof *entry);
        return matrix(is_list ? *entry : start, type, rows, columns, lead, operation).moved(index * stride);
    }
};

Result gemm(const Handle* handle, Operation on_a, Operation on_b, int m, int n, int k, const void* alpha_at, Batch a,
            Batch b, const void* beta_at, Batch c, int count, hipDataType scalars) {
    Scalar alpha = scalar(handle, alpha_at, scalars), beta = scalar(handle, beta_at, scalars);
    bool fit = is_valid(m, k, a.lead, on_a) && is_valid(k, n, b.lead, on_b) && is_valid(m, n, c.lead) && count >= 0;
    return queue(handle, fit && alpha && beta, [=] {
        for (int i = 0; i < count; i++)
            multiply(alpha(), a.member(i, m, k, on_a), b.member(i, k, n, on_b), beta(), c.member(i, m, n, kPlain));
    });
}

// Of a hipblasComputeType_t.
hipDataType scalars_of(int compute) {
    if (compute > 8) stop("unsupported", "the CPU executor's hipBLAS computes only in floats of 16, 32 and 64 bits");
    return compute < 2 ? HIP_R_16F : compute < 7 ? HIP_R_32F : HIP_R_64F;
}

// A result for the host is there when the call returns.
template <class T, class Compute> Result reduce(const Handle* handle, T* result, Compute compute) {
    if (handle && !handle->scalars_are_on_device && result) return *result = compute(), waited(), kSuccess;
    return queue(handle, result, [=] { require_allocated(result, sizeof(T)), *result = compute(); });
}

// The functions of one vector take a step that is not positive for an empty vector.
template <class T> Matrix forward(const T* start, int count, int step) { return vector(start, step > 0 ? count : 0, step); }

template <class Step> double fold(Matrix x, Step step) {
    double total = 0;
    for (double value : by_rows(checked(x))) total = step(total, value);
    return total;
}

double dot(Matrix x, Matrix y) {
    double sum = 0;
    checked(x), checked(y);
    for (i64 i = 0; i < x.rows; i++) sum += x.get(i) * y.get(i);
    return sum;
}

// The first of the largest magnitude, or with a sign of -1 of the smallest. It counts from 1.
int extreme(Matrix x, int sign) {
    std::vector<double> values = by_rows(checked(x));
    auto is_less = [=](double a, double b) { return sign * std::fabs(a) < sign * std::fabs(b); };
    return values.empty() ? 0 : std::max_element(values.begin(), values.end(), is_less) - values.begin() + 1;
}

Result copy(int rows, int columns, int width, const void* from, int from_lead, void* to, int to_lead,
            hipMemcpyKind kind, hipStream_t stream) {
    if (rows < 0 || columns < 0 || width <= 0 || from_lead < rows || to_lead < rows) return kInvalidValue;
    size_t unit = width;
    return hipMemcpy2DAsync(to, to_lead * unit, from, from_lead * unit, rows * unit, columns, kind, stream) ? kMappingError
                                                                                                            : kSuccess;
}

BLAS(hipblasCreate, (Handle** handle)) { return handle ? (*handle = new Handle, kSuccess) : kInvalidValue; }
BLAS(hipblasDestroy, (Handle* handle)) { return handle ? (delete handle, kSuccess) : kNotInitialized; }

#define SETTING(Name, Type, member)                                                                      \
    BLAS(hipblasSet##Name, (Handle* handle, Type value)) {                                               \
        return handle ? (handle->member = value, kSuccess) : kNotInitialized;                            \
    }                                                                                                    \
    BLAS(hipblasGet##Name, (Handle* handle, Type* value)) {                                              \
        return !handle ? kNotInitialized : value ? (*value = handle->member, kSuccess) : kInvalidValue; \
    }
SETTING(Stream, hipStream_t, stream)
SETTING(PointerMode, int, scalars_are_on_device)
SETTING(MathMode, int, math_mode)
SETTING(AtomicsMode, int, atomics_mode)

FUNCTION(const char*, hipblasStatusToString, (Result status)) {
    return status == kSuccess          ? "HIPBLAS_STATUS_SUCCESS"
           : status == kNotInitialized ? "HIPBLAS_STATUS_NOT_INITIALIZED"
           : status == kInvalidValue   ? "HIPBLAS_STATUS_INVALID_VALUE"
           : status == kMappingError   ? "HIPBLAS_STATUS_MAPPING_ERROR"
                                       : "HIPBLAS_STATUS_UNKNOWN";
}

#define ENDS int width, const void *from, int from_step, void *to, int to_step
#define COPIES(Verb, kind)                                                                         \
    BLAS(hipblas##Verb##MatrixAsync, (int rows, int columns, ENDS, hipStream_t stream)) {          \
        return copy(rows, columns, width, from, from_step, to, to_step, kind, stream);             \
    }                                                                                              \
    BLAS(hipblas##Verb##Matrix, (int rows, int columns, ENDS)) {                                   \
        return waited(), copy(rows, columns, width, from, from_step, to, to_step, kind, nullptr);  \
    }                                                                                              \
    BLAS(hipblas##Verb##VectorAsync, (int count, ENDS, hipStream_t stream)) {                      \
        return copy(1, count, width, from, from_step, to, to_step, kind, stream);                  \
    }                                                                                              \
    BLAS(hipblas##Verb##Vector, (int count, ENDS)) {                                               \
        return waited(), copy(1, count, width, from, from_step, to, to_step, kind, nullptr);       \
    }
COPIES(Set, hipMemcpyHostToDevice)
COPIES(Get, hipMemcpyDeviceToHost)

#define ONE_VECTOR(T) Handle *handle, int n, T *x, int x_step
#define VECTOR_FUNCTIONS(S, s, T)                                                                                    \
    BLAS(hipblas##S##axpy, (Handle* handle, int n, T* factor, T* x, int x_step, T* y, int y_step)) {                 \
        Scalar alpha = scalar(handle, factor, kTypeOf<T>);                                                           \
        Matrix sum = vector(y, n, y_step);                                                                           \
        return queue(handle, bool(alpha), [=] { add(alpha(), vector(x, n, x_step), 1, sum, sum); });                 \
    }                                                                                                                \
    BLAS(hipblas##S##scal, (Handle* handle, int n, T* factor, T* x, int x_step)) {                                   \
        Scalar alpha = scalar(handle, factor, kTypeOf<T>);                                                           \
        Matrix all = forward(x, n, x_step);                                                                          \
        return queue(handle, bool(alpha), [=] {                                                                      \
            checked(all);                                                                                            \
            for (i64 i = 0; i < all.rows; i++) all.set(i, 0, alpha() * all.get(i));                                  \
        });                                                                                                          \
    }                                                                                                                \
    BLAS(hipblas##S##copy, (ONE_VECTOR(T), T* y, int y_step)) {                                                      \
        return queue(handle, true, [=] {                                                                             \
            Matrix from = checked(vector(x, n, x_step)), to = checked(vector(y, n, y_step));                         \
            for (int i = 0; i < n; i++) to.at<T>(i, 0) = from.at<T>(i, 0);                                           \
        });                                                                                                          \
    }                                                                                                                \
    BLAS(hipblas##S##swap, (ONE_VECTOR(T), T* y, int y_step)) {                                                      \
        return queue(handle, true, [=] {                                                                             \
            Matrix one = checked(vector(x, n, x_step)), other = checked(vector(y, n, y_step));                       \
            for (int i = 0; i < n; i++) std::swap(one.at<T>(i, 0), other.at<T>(i, 0));                               \
        });                                                                                                          \
    }                                                                                                                \
    BLAS(hipblas##S##dot, (ONE_VECTOR(T), T* y, int y_step, T* result)) {                                            \
        return reduce(handle, result, [=] { return dot(vector(x, n, x_step), vector(y, n, y_step)); });              \
    }                                                                                                                \
    BLAS(hipblas##S##nrm2, (ONE_VECTOR(T), T* result)) {                                                             \
        auto step = [](double total, double value) { return std::hypot(total, value); };                             \
        return reduce(handle, result, [=] { return fold(forward(x, n, x_step), step); });                            \
    }                                                                                                                \
    BLAS(hipblas##S##asum, (ONE_VECTOR(T), T* result)) {                                                             \
        auto step = [](double total, double value) { return total + std::fabs(value); };                             \
        return reduce(handle, result, [=] { return fold(forward(x, n, x_step), step); });                            \
    }                                                                                                                \
    BLAS(hipblasI##s##amax, (ONE_VECTOR(T), int* result)) {                                                          \
        return reduce(handle, result, [=] { return extreme(forward(x, n, x_step), 1); });                            \
    }                                                                                                                \
    BLAS(hipblasI##s##amin, (ONE_VECTOR(T), int* result)) {                                                          \
        return reduce(handle, result, [=] { return extreme(forward(x, n, x_step), -1); });                           \
    }
VECTOR_FUNCTIONS(S, s, float)
VECTOR_FUNCTIONS(D, d, double)

#define MATRIX_FUNCTIONS(S, T)                                                                                       \
    BLAS(hipblas##S##gemv, (Handle* handle, Operation on_a, int m, int n, T* alpha_at, T* a, int lead, T* x,         \
                            int x_step, T* beta_at, T* y, int y_step)) {                                             \
        Scalar alpha = scalar(handle, alpha_at, kTypeOf<T>), beta = scalar(handle, beta_at, kTypeOf<T>);             \
        int rows = on_a == kPlain ? m : n, columns = on_a == kPlain ? n : m;                                         \
        Matrix left = matrix(a, kTypeOf<T>, rows, columns, lead, on_a);                                              \
        return queue(handle, is_valid(rows, columns, lead, on_a) && x_step && y_step && alpha && beta, [=] {         \
            if (columns) multiply(alpha(), left, vector(x, columns, x_step), beta(), vector(y, rows, y_step));       \
        });                                                                                                          \
    }                                                                                                                \
    BLAS(hipblas##S##ger, (Handle* handle, int m, int n, T* factor, T* x, int x_step, T* y, int y_step, T* a,        \
                           int lead)) {                                                                              \
        Scalar alpha = scalar(handle, factor, kTypeOf<T>);                                                           \
        Matrix sum = matrix(a, kTypeOf<T>, m, n, lead);                                                              \
        return queue(handle, is_valid(m, n, lead) && x_step && y_step && alpha,                                      \
                     [=] { multiply(alpha(), vector(x, m, x_step), vector(y, n, y_step).transposed(), 1, sum); });   \
    }                                                                                                                \
    BLAS(hipblas##S##geam, (Handle* handle, Operation on_a, Operation on_b, int m, int n, T* alpha_at, T* a,         \
                            int a_lead, T* beta_at, T* b, int b_lead, T* c, int c_lead)) {                           \
        Scalar alpha = scalar(handle, alpha_at, kTypeOf<T>), beta = scalar(handle, beta_at, kTypeOf<T>);             \
        bool fit = is_valid(m, n, a_lead, on_a) && is_valid(m, n, b_lead, on_b) && is_valid(m, n, c_lead);           \
        bool overlaps = (a == c && (on_a != kPlain || a_lead != c_lead)) ||                                          \
                        (b == c && (on_b != kPlain || b_lead != c_lead));                                            \
        return queue(handle, fit && !overlaps && alpha && beta, [=] {                                                \
            add(alpha(), matrix(a, kTypeOf<T>, m, n, a_lead, on_a), beta(),                                          \
                matrix(b, kTypeOf<T>, m, n, b_lead, on_b), matrix(c, kTypeOf<T>, m, n, c_lead));                     \
        });                                                                                                          \
    }
MATRIX_FUNCTIONS(S, float)
MATRIX_FUNCTIONS(D, double)

// A product's three forms differ in how each operand is given, and in whether there is a count.
#define SHAPE Handle *handle, Operation on_a, Operation on_b, int m, int n, int k, const void *alpha
#define PRODUCTS(name, batched, strided, OPERAND, TYPE, scalars, ...)                                                \
    BLAS(name, (SHAPE, OPERAND(a), OPERAND(b), const void* beta, OPERAND(c), ##__VA_ARGS__)) {                       \
        return gemm(handle, on_a, on_b, m, n, k, alpha, {a, TYPE(a), a_lead}, {b, TYPE(b), b_lead}, beta,            \
                    {c, TYPE(c), c_lead}, 1, scalars);                                                               \
    }                                                                                                                \
    BLAS(batched, (SHAPE, OPERAND(a), OPERAND(b), const void* beta, OPERAND(c), int count, ##__VA_ARGS__)) {         \
        return gemm(handle, on_a, on_b, m, n, k, alpha, {a, TYPE(a), a_lead, 0, true}, {b, TYPE(b), b_lead, 0, true}, \
                    beta, {c, TYPE(c), c_lead, 0, true}, count, scalars);                                            \
    }                                                                                                                \
    BLAS(strided, (SHAPE, OPERAND(a), i64 a_stride, OPERAND(b), i64 b_stride, const void* beta, OPERAND(c),          \
                   i64 c_stride, int count, ##__VA_ARGS__)) {                                                        \
        return gemm(handle, on_a, on_b, m, n, k, alpha, {a, TYPE(a), a_lead, a_stride},                              \
                    {b, TYPE(b), b_lead, b_stride}, beta, {c, TYPE(c), c_lead, c_stride}, count, scalars);           \
    }
#define TYPE_OF_POINTER(x) kTypeOf<std::remove_pointer_t<decltype(x)>>
#define OF_HALF(x) u16 *x, int x##_lead
#define OF_FLOAT(x) float *x, int x##_lead
#define OF_DOUBLE(x) double *x, int x##_lead
PRODUCTS(hipblasHgemm, hipblasHgemmBatched, hipblasHgemmStridedBatched, OF_HALF, TYPE_OF_POINTER, HIP_R_16F)
PRODUCTS(hipblasSgemm, hipblasSgemmBatched, hipblasSgemmStridedBatched, OF_FLOAT, TYPE_OF_POINTER, HIP_R_32F)
PRODUCTS(hipblasDgemm, hipblasDgemmBatched, hipblasDgemmStridedBatched, OF_DOUBLE, TYPE_OF_POINTER, HIP_R_64F)

#define TYPE_GIVEN(x) x##_type
#define OF_ANY(x) void *x, hipDataType x##_type, int x##_lead
// Before HIP 7, the plain names take other types, and ports use these.
#if HIP_VERSION_MAJOR < 7
PRODUCTS(hipblasGemmEx_v2, hipblasGemmBatchedEx_v2, hipblasGemmStridedBatchedEx_v2, OF_ANY, TYPE_GIVEN,
         scalars_of(compute), int compute)
#else
PRODUCTS(hipblasGemmEx, hipblasGemmBatchedEx, hipblasGemmStridedBatchedEx, OF_ANY, TYPE_GIVEN, scalars_of(compute),
         int compute)
#endif

}  // namespace blas
}  // namespace portkit
