// Written by portkit. Most of MIOpen's layers take only packed tensors in NCHW's order, an alpha of 1 and a beta of 0.
// cuDNN's take any. So a tensor of another layout is packed first, and a result is blended into its place afterwards.
#pragma once

#include <string.h>

#include "portkit_hip_dnn_descriptors.h"

#define PK_DNN_MOST_HELD 24

// One call of cuDNN's. After its first failure, its other steps do nothing.
typedef struct {
  cudnnHandle_t handle;
  cudnnStatus_t status;
  int shape_count, memory_count, input_count;
  miopenTensorDescriptor_t shapes[PK_DNN_MOST_HELD];
  void* memory[PK_DNN_MOST_HELD];
  const void* inputs[PK_DNN_MOST_HELD];
} pk_dnnCall;

// A packed tensor. `flat` describes it with four axes, for the layers that treat all those of an image alike.
typedef struct {
  struct cudnnTensorStruct layout;
  miopenTensorDescriptor_t shape, flat;
  void* data;
} pk_dnnTensor;

static const float pk_dnnOne = 1, pk_dnnZero = 0;
#define PK_DNN_FLOAT(scalar) (*(const float*)(scalar))
#define PK_DNN_STEP(call, step) ((call)->status = (call)->status ? (call)->status : pk_dnnStatus(step))
#define PK_DNN_HIP_STEP(call, step) PK_DNN_STEP(call, (step) == hipSuccess ? miopenStatusSuccess : miopenStatusAllocFailed)

static inline void pk_dnnExpect(pk_dnnCall* call, int holds, cudnnStatus_t otherwise) {
  if (!call->status && !holds) call->status = otherwise;
}
#define PK_DNN_BEGIN(is_valid)         \
  pk_dnnCall frame, *call = &frame;    \
  PK_DNN_REQUIRE(handle && (is_valid)); \
  memset(call, 0, sizeof frame), frame.handle = handle

PK_DNN pk_dnnEnd(pk_dnnCall* call) {
  while (call->shape_count) (void)miopenDestroyTensorDescriptor(call->shapes[--call->shape_count]);
  while (call->memory_count) (void)hipFreeAsync(call->memory[--call->memory_count], call->handle->stream);
  return call->status;
}

static inline void* pk_dnnAllocate(pk_dnnCall* call, size_t bytes) {
  if (!bytes || PK_DNN_HIP_STEP(call, hipMallocAsync(call->memory + call->memory_count, bytes, call->handle->stream))) return NULL;
  return call->memory[call->memory_count++];
}

static inline miopenTensorDescriptor_t pk_dnnShape(pk_dnnCall* call, struct cudnnTensorStruct layout) {
  const miopenDataType_t type = layout.type == CUDNN_DATA_FLOAT ? miopenFloat : layout.type == CUDNN_DATA_HALF ? miopenHalf : miopenBFloat16;
  miopenTensorDescriptor_t* shape = call->shapes + call->shape_count;
  for (; layout.rank < 4; layout.rank++) layout.sizes[layout.rank] = layout.strides[layout.rank] = 1;
  pk_dnnExpect(call, layout.rank <= 5, CUDNN_STATUS_NOT_SUPPORTED);
  if (PK_DNN_STEP(call, miopenCreateTensorDescriptor(shape))) return NULL;
  call->shape_count++, PK_DNN_STEP(call, miopenSetTensorDescriptor(*shape, type, layout.rank, layout.sizes, layout.strides));
  return *shape;
}

static inline int pk_dnnAreAlike(cudnnTensorDescriptor_t a, cudnnTensorDescriptor_t b) {
  return a && b && a->type == b->type && a->rank == b->rank && !memcmp(a->sizes, b->sizes, a->rank * sizeof(int));
}
// Whether each size of `a` is that of `b`, or 1.
static inline int pk_dnnSpreads(cudnnTensorDescriptor_t a, cudnnTensorDescriptor_t b) {
  int spreads = a && b && a->rank == b->rank;
  for (int i = 0; spreads && i < a->rank; i++) spreads = a->sizes[i] == 1 || a->sizes[i] == b->sizes[i];
  return spreads;
}
static inline int pk_dnnIsPacked(cudnnTensorDescriptor_t tensor) {
  for (int i = tensor->rank - 1, step = 1; i >= 0; step *= tensor->sizes[i--])
    if (tensor->sizes[i] > 1 && tensor->strides[i] != step) return 0;
  return 1;
}
static inline size_t pk_dnnBytes(const pk_dnnTensor* packed) {
  return pk_dnnWidth((cudnnTensorDescriptor_t)&packed->layout) * packed->layout.sizes[0] * packed->layout.strides[0];
}

// With no `data`, it gets memory of its own.
static inline pk_dnnTensor pk_dnnPacked(pk_dnnCall* call, cudnnTensorDescriptor_t like, const void* data) {
  pk_dnnTensor packed;
  memset(&packed, 0, sizeof packed);
  pk_dnnExpect(call, !cudnnSetTensorNdDescriptorEx(&packed.layout, CUDNN_TENSOR_NCHW, like->type, like->rank, like->sizes), CUDNN_STATUS_BAD_PARAM);
  packed.shape = packed.flat = pk_dnnShape(call, packed.layout);
  if (like->rank == 5) {
    struct cudnnTensorStruct flat = packed.layout;
    (void)cudnnSetTensor4dDescriptor(&flat, CUDNN_TENSOR_NCHW, like->type, like->sizes[0], like->sizes[1], like->sizes[2] * like->sizes[3], like->sizes[4]);
    packed.flat = pk_dnnShape(call, flat);
  }
  packed.data = data ? (void*)data : pk_dnnAllocate(call, pk_dnnBytes(&packed));
  return packed;
}
static inline pk_dnnTensor pk_dnnZeros(pk_dnnCall* call, cudnnTensorDescriptor_t like) {
  const pk_dnnTensor zeros = pk_dnnPacked(call, like, NULL);
  PK_DNN_HIP_STEP(call, hipMemsetAsync(zeros.data, 0, pk_dnnBytes(&zeros), call->handle->stream));
  return zeros;
}

// MIOpen's transform is used only to copy, as it reads other factors in the tensor's own type.
static inline pk_dnnTensor pk_dnnRead(pk_dnnCall* call, cudnnTensorDescriptor_t tensor, const void* data) {
  const pk_dnnTensor packed = pk_dnnPacked(call, tensor, pk_dnnIsPacked(tensor) ? data : NULL);
  pk_dnnExpect(call, data != NULL, CUDNN_STATUS_BAD_PARAM);
  call->inputs[call->input_count++] = packed.data;
  if (packed.data != data) {
    const miopenTensorDescriptor_t given = pk_dnnShape(call, *tensor);
    PK_DNN_STEP(call, miopenTransformTensor(call->handle->theirs, &pk_dnnOne, given, data, &pk_dnnZero, packed.shape, packed.data));
  }
  return packed;
}

// Where a layer puts the result that `pk_dnnWrite` then takes. That is the user's tensor, if nothing is against it.
static inline pk_dnnTensor pk_dnnTarget(pk_dnnCall* call, const void* alpha, const void* beta, cudnnTensorDescriptor_t tensor, void* data) {
  int is_direct = PK_DNN_FLOAT(alpha) == 1 && PK_DNN_FLOAT(beta) == 0 && pk_dnnIsPacked(tensor);
  for (int i = 0; i < call->input_count; i++) is_direct &= call->inputs[i] != data;
  pk_dnnExpect(call, data != NULL, CUDNN_STATUS_BAD_PARAM);
  return pk_dnnPacked(call, tensor, is_direct ? data : NULL);
}

// tensor = alpha result + beta tensor, with `result` spread along its axes of size 1.
static inline void pk_dnnWrite(pk_dnnCall* call, const void* alpha, pk_dnnTensor result, const void* beta, cudnnTensorDescriptor_t tensor, void* data) {
  pk_dnnExpect(call, result.layout.type == tensor->type, CUDNN_STATUS_NOT_SUPPORTED);
  if (PK_DNN_FLOAT(alpha) != 1 || PK_DNN_FLOAT(beta) != 0 || !pk_dnnAreAlike(&result.layout, tensor)) {
    const pk_dnnTensor sum = PK_DNN_FLOAT(beta) != 0 ? pk_dnnRead(call, tensor, data) : pk_dnnZeros(call, tensor);
    PK_DNN_STEP(call, miopenOpTensor(call->handle->theirs, miopenTensorOpAdd, beta, sum.shape, sum.data, alpha, result.shape, result.data, &pk_dnnZero, sum.shape, sum.data));
    result = sum;
  }
  if (result.data != data) {
    const miopenTensorDescriptor_t given = pk_dnnShape(call, *tensor);
    PK_DNN_STEP(call, miopenTransformTensor(call->handle->theirs, &pk_dnnOne, result.shape, result.data, &pk_dnnZero, given, data));
  }
}

// A tensor among a call's parameters, and what becomes of it.
#define PK_DNN_IN(name) cudnnTensorDescriptor_t name##_layout, const void* name##_data
#define PK_DNN_OUT(name) cudnnTensorDescriptor_t name##_layout, void* name##_data
#define PK_DNN_READ(name) const pk_dnnTensor name = pk_dnnRead(call, name##_layout, name##_data)
#define PK_DNN_TARGET(name) const pk_dnnTensor name = pk_dnnTarget(call, alpha, beta, name##_layout, name##_data)
#define PK_DNN_FINISH(name) (pk_dnnWrite(call, alpha, name, beta, name##_layout, name##_data), pk_dnnEnd(call))
#define PK_DNN_ALIKE(a, b) pk_dnnAreAlike(a##_layout, b##_layout)
