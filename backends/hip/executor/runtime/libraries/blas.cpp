// hipBLAS's handles and copies.
#include "blas.h"

namespace portkit::libraries::hipblas {

template <hipMemcpyKind kind>
Result copy_matrix(Size rows, Size columns, int width, Address from, Size from_lead, void* to, Size to_lead,
                   hipStream_t stream) {
    constexpr Result kMappingError = 4;
    if (rows < 0 || columns < 0 || width <= 0 || from_lead < rows || to_lead < rows) return refused();
    return hipMemcpy2DAsync(to, to_lead * width, from, from_lead * width, rows * width, columns, kind, stream)
               ? kMappingError
               : kSuccess;
}

#define ENDS int width, Address from, Size from_step, void *to, Size to_step
#define COPIES(Verb, kind)                                                                               \
    EXPORT_AS(hipblas##Verb##MatrixAsync, copy_matrix<kind>, int)                                        \
    CALL(hipblas##Verb##Matrix, (Size rows, Size columns, ENDS)) {                                       \
        return waited(), copy_matrix<kind>(rows, columns, width, from, from_step, to, to_step, nullptr); \
    }                                                                                                    \
    CALL(hipblas##Verb##VectorAsync, (Size count, ENDS, hipStream_t stream)) {                           \
        return copy_matrix<kind>(1, count, width, from, from_step, to, to_step, stream);                 \
    }                                                                                                    \
    CALL(hipblas##Verb##Vector, (Size count, ENDS)) {                                                    \
        return waited(), copy_matrix<kind>(1, count, width, from, from_step, to, to_step, nullptr);      \
    }
COPIES(Set, hipMemcpyHostToDevice)
COPIES(Get, hipMemcpyDeviceToHost)

const char* status_text(unsigned status) {
    static const char* const texts[] = {"HIPBLAS_STATUS_SUCCESS",        "HIPBLAS_STATUS_NOT_INITIALIZED",
                                        "HIPBLAS_STATUS_ALLOC_FAILED",   "HIPBLAS_STATUS_INVALID_VALUE",
                                        "HIPBLAS_STATUS_MAPPING_ERROR",  "HIPBLAS_STATUS_EXECUTION_FAILED",
                                        "HIPBLAS_STATUS_INTERNAL_ERROR", "HIPBLAS_STATUS_NOT_SUPPORTED"};
    return status < std::size(texts) ? texts[status] : "HIPBLAS_STATUS_UNKNOWN";
}

EXPORT(hipblasStatusToString, status_text)
EXPORT(hipblasCreate, create_plain<Handle>)
EXPORT(hipblasDestroy, destroy<Handle>)
EXPORT(hipblasSetWorkspace, nothing)
SETTING(hipblasSetStream, hipblasGetStream, Handle, stream)
SETTING(hipblasSetPointerMode, hipblasGetPointerMode, Handle, scalars_are_on_device)
EXPORT(hipblasGetMathMode, get_member<Handle, &Handle::math_mode, int>)
CALL(hipblasSetMathMode, (Handle* handle, unsigned mode)) {
    return mode > 1 ? refused("rocBLAS does not have this mode", kNotSupported)
                    : set_member<Handle, &Handle::math_mode>(handle, mode);
}
SETTING(hipblasSetAtomicsMode, hipblasGetAtomicsMode, Handle, atomics_mode)

}  // namespace portkit::libraries::hipblas
