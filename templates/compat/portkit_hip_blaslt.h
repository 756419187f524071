// Written by portkit. cuBLASLt's descriptors, which only hold what they are told, and the calls that make hipBLASLt's
// from them. hipBLASLt's product takes a row-major layout for a column-major one, and lacks several attributes.
#pragma once

#include <cstdlib>
#include <cstring>
#include <utility>

#include "portkit_half.h"
#include "portkit_hip_blas.h"
#include <hipblaslt/hipblaslt.h>

// hipBLASLt leaves these numbers unused. The last two only tune.
constexpr auto PK_LT_COMPUTE_TYPE = hipblasLtMatmulDescAttributes_t(40), PK_LT_SCALE_TYPE = hipblasLtMatmulDescAttributes_t(41),
               PK_LT_FAST_ACCUM = hipblasLtMatmulDescAttributes_t(42), PK_LT_SM_COUNT_TARGET = hipblasLtMatmulDescAttributes_t(43);
// hipBLASLt is told only of the workspace.
enum pk_ltPreferred {
  PK_LT_SEARCH_MODE, PK_LT_MAX_WORKSPACE_BYTES, PK_LT_MIN_ALIGNMENT_A_BYTES, PK_LT_MIN_ALIGNMENT_B_BYTES,
  PK_LT_MIN_ALIGNMENT_C_BYTES, PK_LT_MIN_ALIGNMENT_D_BYTES, PK_LT_MAX_WAVES_COUNT
};

namespace pk_detail {

// Each attribute's value in the low bytes of a word.
template <int count>
struct LtAttributes {
  uint64_t values[count], given;

  void put(int attribute, uint64_t value) { values[attribute] = value, given |= uint64_t(1) << attribute; }
  hipblasStatus_t set(unsigned attribute, const void* value, size_t bytes, size_t width) {
    if (attribute >= count || !value || bytes < width) return HIPBLAS_STATUS_INVALID_VALUE;
    return put(attribute, 0), memcpy(values + attribute, value, width), HIPBLAS_STATUS_SUCCESS;
  }
  hipblasStatus_t get(unsigned attribute, void* value, size_t bytes, size_t* written, size_t width) const {
    if (attribute >= count || (bytes ? !value || bytes < width : !written)) return HIPBLAS_STATUS_INVALID_VALUE;
    if (written) *written = width;
    if (bytes) memcpy(value, values + attribute, width);
    return HIPBLAS_STATUS_SUCCESS;
  }
};

}  // namespace pk_detail

struct pk_ltLayout : pk_detail::LtAttributes<HIPBLASLT_MATRIX_LAYOUT_LD + 1> {
  static size_t width(int attribute) {
    return attribute == HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET || attribute >= HIPBLASLT_MATRIX_LAYOUT_ROWS ? 8 : 4;
  }
};
struct pk_ltProduct : pk_detail::LtAttributes<PK_LT_SM_COUNT_TARGET + 1> {
  static size_t width(int attribute) {
    if (attribute == PK_LT_FAST_ACCUM) return 1;
    const bool is_wide = attribute >= HIPBLASLT_MATMUL_DESC_BIAS_POINTER && attribute <= HIPBLASLT_MATMUL_DESC_AMAX_D_POINTER;
    return is_wide && attribute != HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE && attribute != HIPBLASLT_MATMUL_DESC_POINTER_MODE ? 8 : 4;
  }
};
struct pk_ltPreference : pk_detail::LtAttributes<PK_LT_MAX_WAVES_COUNT + 1> {
  static size_t width(int attribute) { return attribute == PK_LT_MAX_WORKSPACE_BYTES ? 8 : 4; }
};

#define PK_LT static inline hipblasStatus_t
#define PK_LT_ALL(...) __VA_ARGS__
// It ends with the head of the function that fills a new `one`.
#define PK_LT_DESCRIPTOR(Name, T, Attribute, parameters, arguments)                                                    \
  typedef T* T##_t;                                                                                                    \
  static inline void pk_ltFill(T* one PK_LT_ALL parameters);                                                           \
  PK_LT pk_hipblasLt##Name##Init(T* one PK_LT_ALL parameters) {                                                        \
    return one ? (*one = T(), pk_ltFill(one PK_LT_ALL arguments), HIPBLAS_STATUS_SUCCESS) : HIPBLAS_STATUS_INVALID_VALUE; \
  }                                                                                                                    \
  PK_LT pk_hipblasLt##Name##Create(T** made PK_LT_ALL parameters) {                                                    \
    if (made && !(*made = (T*)malloc(sizeof(T)))) return HIPBLAS_STATUS_ALLOC_FAILED;                                  \
    return pk_hipblasLt##Name##Init(made ? *made : nullptr PK_LT_ALL arguments);                                       \
  }                                                                                                                    \
  PK_LT pk_hipblasLt##Name##Destroy(T* one) { return free(one), HIPBLAS_STATUS_SUCCESS; }                              \
  PK_LT pk_hipblasLt##Name##SetAttribute(T* one, Attribute attribute, const void* value, size_t bytes) {               \
    return one ? one->set(attribute, value, bytes, T::width(attribute)) : HIPBLAS_STATUS_INVALID_VALUE;                \
  }                                                                                                                    \
  PK_LT pk_hipblasLt##Name##GetAttribute(T* one, Attribute attribute, void* value, size_t bytes, size_t* written) {    \
    return one ? one->get(attribute, value, bytes, written, T::width(attribute)) : HIPBLAS_STATUS_INVALID_VALUE;       \
  }                                                                                                                    \
  static inline void pk_ltFill(T* one PK_LT_ALL parameters)

PK_LT_DESCRIPTOR(MatrixLayout, pk_ltLayout, hipblasLtMatrixLayoutAttribute_t,
                 (, hipDataType type, uint64_t rows, uint64_t columns, int64_t lead), (, type, rows, columns, lead)) {
  one->values[HIPBLASLT_MATRIX_LAYOUT_TYPE] = type, one->values[HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1;
  one->values[HIPBLASLT_MATRIX_LAYOUT_ROWS] = rows, one->values[HIPBLASLT_MATRIX_LAYOUT_COLS] = columns;
  one->values[HIPBLASLT_MATRIX_LAYOUT_LD] = lead;
}
PK_LT_DESCRIPTOR(MatmulDesc, pk_ltProduct, hipblasLtMatmulDescAttributes_t,
                 (, hipblasComputeType_t compute, hipDataType scalars), (, compute, scalars)) {
  one->values[PK_LT_COMPUTE_TYPE] = compute, one->values[PK_LT_SCALE_TYPE] = scalars;
  one->put(HIPBLASLT_MATMUL_DESC_TRANSA, HIPBLAS_OP_N), one->put(HIPBLASLT_MATMUL_DESC_TRANSB, HIPBLAS_OP_N);
  one->put(HIPBLASLT_MATMUL_DESC_EPILOGUE, HIPBLASLT_EPILOGUE_DEFAULT);
  one->values[HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE] = uint32_t(-1);
}
PK_LT_DESCRIPTOR(MatmulPreference, pk_ltPreference, pk_ltPreferred, (), ()) {
  for (int each = PK_LT_MIN_ALIGNMENT_A_BYTES; each <= PK_LT_MIN_ALIGNMENT_D_BYTES; each++) one->values[each] = 256;
}

namespace pk_detail {

// hipBLASLt's descriptors, for the length of one call. After a failure, the other steps do nothing.
struct LtCall {
  hipblasStatus_t status = HIPBLAS_STATUS_SUCCESS;
  hipblasLtMatmulDesc_t product = nullptr;
  hipblasLtMatrixLayout_t layouts[4] = {};
  bool swaps_factors = false, has_half_scalars = false;

  ~LtCall() {
    if (product) (void)hipblasLtMatmulDescDestroy(product);
    for (hipblasLtMatrixLayout_t layout : layouts)
      if (layout) (void)hipblasLtMatrixLayoutDestroy(layout);
  }

  void lay_out(int place, const pk_ltLayout& ours) {
    const uint64_t* values = ours.values;
    if (!status)
      status = hipblasLtMatrixLayoutCreate(layouts + place, hipDataType(values[HIPBLASLT_MATRIX_LAYOUT_TYPE]), values[HIPBLASLT_MATRIX_LAYOUT_ROWS],
                                           values[HIPBLASLT_MATRIX_LAYOUT_COLS], values[HIPBLASLT_MATRIX_LAYOUT_LD]);
    for (auto each : {HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, HIPBLASLT_MATRIX_LAYOUT_ORDER})
      if (!status) status = hipblasLtMatrixLayoutSetAttribute(layouts[place], each, values + each, ours.width(each));
  }

  // A row-major matrix is its own transpose by columns. So a row-major D is had as op(B)' op(A)'.
  hipblasStatus_t describe(const pk_ltProduct* given, const pk_ltLayout* a, const pk_ltLayout* b, const pk_ltLayout* c, const pk_ltLayout* d) {
    if (!given || !a || !b || !c || !d) return HIPBLAS_STATUS_INVALID_VALUE;
    pk_ltProduct ours = *given;
    pk_ltLayout operands[] = {*a, *b, *c, *d};
    uint64_t *values = ours.values, *operations = values + HIPBLASLT_MATMUL_DESC_TRANSA;
    swaps_factors = d->values[HIPBLASLT_MATRIX_LAYOUT_ORDER] == HIPBLASLT_ORDER_ROW;
    for (int place = 0; place < 4; place++) {
      uint64_t* layout = operands[place].values;
      const bool is_by_rows = layout[HIPBLASLT_MATRIX_LAYOUT_ORDER] == HIPBLASLT_ORDER_ROW;
      if (layout[HIPBLASLT_MATRIX_LAYOUT_ORDER] > HIPBLASLT_ORDER_ROW) return HIPBLAS_STATUS_NOT_SUPPORTED;
      if (is_by_rows) std::swap(layout[HIPBLASLT_MATRIX_LAYOUT_ROWS], layout[HIPBLASLT_MATRIX_LAYOUT_COLS]);
      layout[HIPBLASLT_MATRIX_LAYOUT_ORDER] = HIPBLASLT_ORDER_COL;
      if (is_by_rows == swaps_factors) continue;
      if (place > 1 || has_scale_tensors(ours)) return HIPBLAS_STATUS_NOT_SUPPORTED;
      operations[place] = operations[place] == HIPBLAS_OP_N ? HIPBLAS_OP_T : HIPBLAS_OP_N;
    }
    if (swaps_factors) {
      if (!treats_axes_alike(ours)) return HIPBLAS_STATUS_NOT_SUPPORTED;
      std::swap(operands[0], operands[1]), std::swap(operations[0], operations[1]);
      std::swap(values[HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER], values[HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER]);
    }
    for (int place = 0; place < 4; place++) lay_out(place, operands[place]);
    return create(ours), status;
  }

 private:
  // The modes of A's and B's scales, which older releases have no names for.
  static bool has_scale_tensors(const pk_ltProduct& ours) { return ours.values[31] || ours.values[32]; }

  static bool treats_axes_alike(const pk_ltProduct& ours) {
    const uint64_t epilogue = ours.values[HIPBLASLT_MATMUL_DESC_EPILOGUE];
    return (epilogue == HIPBLASLT_EPILOGUE_DEFAULT || epilogue == HIPBLASLT_EPILOGUE_RELU || epilogue == HIPBLASLT_EPILOGUE_GELU) &&
           ours.values[HIPBLASLT_MATMUL_DESC_POINTER_MODE] <= HIPBLASLT_POINTER_MODE_DEVICE && !has_scale_tensors(ours);
  }

  // Every chip has the plain ways to compute, which keep to the fast and the pedantic ones. Halves are summed in f32.
  void create(const pk_ltProduct& ours) {
    uint64_t compute = ours.values[PK_LT_COMPUTE_TYPE], scalars = ours.values[PK_LT_SCALE_TYPE];
    has_half_scalars = scalars == HIP_R_16F;
    if (has_half_scalars && ours.values[HIPBLASLT_MATMUL_DESC_POINTER_MODE]) status = HIPBLAS_STATUS_NOT_SUPPORTED;
    compute = compute < HIPBLAS_COMPUTE_64F ? HIPBLAS_COMPUTE_32F : compute < HIPBLAS_COMPUTE_32I ? HIPBLAS_COMPUTE_64F : HIPBLAS_COMPUTE_32I;
    if (!status) status = hipblasLtMatmulDescCreate(&product, hipblasComputeType_t(compute), has_half_scalars ? HIP_R_32F : hipDataType(scalars));
    for (int each = 0; each < PK_LT_COMPUTE_TYPE && !status; each++) {
      const bool is_type = each == HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE || each == 22;  // The auxiliary output's.
      if (is_type ? (ours.given >> each & 1) && int32_t(ours.values[each]) >= 0 : ours.values[each] != 0)
        status = hipblasLtMatmulDescSetAttribute(product, hipblasLtMatmulDescAttributes_t(each), ours.values + each, ours.width(each));
    }
  }
};

}  // namespace pk_detail

PK_LT pk_hipblasLtMatmulAlgoGetHeuristic(hipblasLtHandle_t handle, pk_ltProduct* product, pk_ltLayout* a, pk_ltLayout* b, pk_ltLayout* c,
                                         pk_ltLayout* d, pk_ltPreference* preference, int wanted,
                                         hipblasLtMatmulHeuristicResult_t* choices, int* found) {
  pk_detail::LtCall call;
  hipblasLtMatmulPreference_t theirs = nullptr;
  if (found) *found = 0;
  hipblasStatus_t status = preference ? call.describe(product, a, b, c, d) : HIPBLAS_STATUS_INVALID_VALUE;
  if (status || (status = hipblasLtMatmulPreferenceCreate(&theirs))) return status;
  status = hipblasLtMatmulPreferenceSetAttribute(theirs, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, preference->values + PK_LT_MAX_WORKSPACE_BYTES, 8);
  if (!status)
    status = hipblasLtMatmulAlgoGetHeuristic(handle, call.product, call.layouts[0], call.layouts[1], call.layouts[2], call.layouts[3], theirs,
                                             wanted, choices, found);
  return (void)hipblasLtMatmulPreferenceDestroy(theirs), status;
}

// With no C, beta is 0 and D stands for it.
PK_LT pk_hipblasLtMatmul(hipblasLtHandle_t handle, pk_ltProduct* product, const void* alpha, const void* a, pk_ltLayout* a_layout, const void* b,
                         pk_ltLayout* b_layout, const void* beta, const void* c, pk_ltLayout* c_layout, void* d, pk_ltLayout* d_layout,
                         const hipblasLtMatmulAlgo_t* algorithm, void* workspace, size_t bytes, hipStream_t stream) {
  pk_detail::LtCall call;
  if (!alpha || !beta) return HIPBLAS_STATUS_INVALID_VALUE;
  if (const hipblasStatus_t status = call.describe(product, a_layout, b_layout, c_layout ? c_layout : d_layout, d_layout)) return status;
  float scalars[2];
  if (call.has_half_scalars) {
    scalars[0] = __half2float(*(const __half*)alpha), scalars[1] = __half2float(*(const __half*)beta);
    alpha = scalars, beta = scalars + 1;
  }
  if (call.swaps_factors) std::swap(a, b);
  return hipblasLtMatmul(handle, call.product, alpha, a, call.layouts[0], b, call.layouts[1], beta, c ? c : d, call.layouts[2], d, call.layouts[3],
                         algorithm, workspace, bytes, stream);
}

PK_LT pk_hipblasLtMatrixTransform(hipblasLtHandle_t handle, hipblasLtMatrixTransformDesc_t transform, const void* alpha, const void* a,
                                  pk_ltLayout* a_layout, const void* beta, const void* b, pk_ltLayout* b_layout, void* c, pk_ltLayout* c_layout,
                                  hipStream_t stream) {
  pk_detail::LtCall call;
  const pk_ltLayout* const operands[] = {a_layout, b_layout, c_layout};
  for (int place = 0; place < 3; place++)
    if (operands[place]) call.lay_out(place, *operands[place]);
  return call.status ? call.status
                     : hipblasLtMatrixTransform(handle, transform, alpha, a, call.layouts[0], beta, b, call.layouts[1], c, call.layouts[2], stream);
}
