// Written by portkit. cuDNN's operations on tensors, and its layers other than convolutions.
#pragma once

#include <float.h>
#include <stdint.h>

#include "portkit_hip_dnn_staging.h"

PK_DNN cudnnAddTensor(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(a), const void* beta, PK_DNN_OUT(c)) {
  PK_DNN_BEGIN(alpha && beta && c_data && pk_dnnSpreads(a_layout, c_layout));
  PK_DNN_READ(a);
  return pk_dnnWrite(call, alpha, a, beta, c_layout, c_data), pk_dnnEnd(call);
}
PK_DNN cudnnTransformTensor(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(x), const void* beta, PK_DNN_OUT(y)) {
  PK_DNN_REQUIRE(pk_dnnSpreads(y_layout, x_layout));
  return cudnnAddTensor(handle, alpha, x_layout, x_data, beta, y_layout, y_data);
}
PK_DNN cudnnScaleTensor(cudnnHandle_t handle, PK_DNN_OUT(y), const void* alpha) {
  return cudnnAddTensor(handle, alpha, y_layout, y_data, &pk_dnnZero, y_layout, y_data);
}
PK_DNN cudnnSetTensor(cudnnHandle_t handle, PK_DNN_OUT(y), const void* value) {
  PK_DNN_BEGIN(y_layout && y_data && value);
  const miopenTensorDescriptor_t shape = pk_dnnShape(call, *y_layout);
  return PK_DNN_STEP(call, miopenSetTensor(handle->theirs, shape, y_data, value)), pk_dnnEnd(call);
}

// The two libraries number these operations alike, and the reductions and the kinds of softmax too.
PK_DNN cudnnOpTensor(cudnnHandle_t handle, cudnnOpTensorDescriptor_t described, const void* of_a, PK_DNN_IN(a), const void* of_b, PK_DNN_IN(b), const void* beta, PK_DNN_OUT(c)) {
  const void* alpha = &pk_dnnOne;
  PK_DNN_BEGIN(described && of_a && of_b && beta && c_data && PK_DNN_ALIKE(a, c) && pk_dnnSpreads(b_layout, c_layout));
  PK_DNN_READ(a);
  PK_DNN_READ(b);
  const pk_dnnTensor c = pk_dnnZeros(call, c_layout);
  PK_DNN_STEP(call, miopenOpTensor(handle->theirs, (miopenTensorOp_t)described->operation, of_a, a.shape, a.data, of_b, b.shape, b.data, &pk_dnnZero, c.shape, c.data));
  return PK_DNN_FINISH(c);
}

// A call takes its own from the stream's pool. Programs may refuse a size of 0.
PK_DNN pk_dnnWorkspace(size_t* bytes) {
  PK_DNN_REQUIRE(bytes);
  return *bytes = 256, CUDNN_STATUS_SUCCESS;
}

#define PK_DNN_REDUCTION cudnnHandle_t handle, cudnnReduceTensorDescriptor_t reduction
PK_DNN cudnnGetReductionWorkspaceSize(PK_DNN_REDUCTION, cudnnTensorDescriptor_t a, cudnnTensorDescriptor_t c, size_t* bytes) {
  PK_DNN_REQUIRE(handle && reduction && pk_dnnSpreads(c, a));
  return pk_dnnWorkspace(bytes);
}
PK_DNN cudnnGetReductionIndicesSize(PK_DNN_REDUCTION, cudnnTensorDescriptor_t a, cudnnTensorDescriptor_t c, size_t* bytes) {
  PK_DNN_REQUIRE(handle && reduction && pk_dnnSpreads(c, a) && bytes);
  *bytes = reduction->indices ? sizeof(int) : 0;
  for (int i = 0; i < c->rank; i++) *bytes *= c->sizes[i];
  return CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnReduceTensor(PK_DNN_REDUCTION, void* indices, size_t index_bytes, void* workspace, size_t bytes, const void* alpha, PK_DNN_IN(a), const void* beta, PK_DNN_OUT(c)) {
  miopenReduceTensorDescriptor_t theirs = NULL;
  PK_DNN_BEGIN(reduction && alpha && beta && pk_dnnSpreads(c_layout, a_layout));
  PK_DNN_READ(a);
  PK_DNN_TARGET(c);
  PK_DNN_STEP(call, miopenCreateReduceTensorDescriptor(&theirs));
  PK_DNN_STEP(call, miopenSetReduceTensorDescriptor(theirs, (miopenReduceTensorOp_t)reduction->operation, miopenFloat, (miopenNanPropagation_t)reduction->nans, (miopenReduceTensorIndices_t)reduction->indices, MIOPEN_32BIT_INDICES));
  PK_DNN_STEP(call, miopenGetReductionWorkspaceSize(handle->theirs, theirs, a.shape, c.shape, &bytes));
  workspace = pk_dnnAllocate(call, bytes);
  PK_DNN_STEP(call, miopenReduceTensor(handle->theirs, theirs, indices, index_bytes, workspace, bytes, &pk_dnnOne, a.shape, a.data, &pk_dnnZero, c.shape, c.data));
  if (theirs) (void)miopenDestroyReduceTensorDescriptor(theirs);
  return PK_DNN_FINISH(c);
}

#define PK_DNN_FORWARD const void *alpha, PK_DNN_IN(x), const void *beta, PK_DNN_OUT(y)
#define PK_DNN_BACKWARD const void *alpha, PK_DNN_IN(y), PK_DNN_IN(dy), PK_DNN_IN(x), const void *beta, PK_DNN_OUT(dx)
#define PK_DNN_FITS_BACKWARD (alpha && beta && PK_DNN_ALIKE(y, dy) && PK_DNN_ALIKE(x, dx))

static inline miopenActivationDescriptor_t pk_dnnActivation(pk_dnnCall* call, cudnnActivationDescriptor_t ours) {
  static const miopenActivationMode_t modes[] = {miopenActivationLOGISTIC, miopenActivationRELU, miopenActivationTANH, miopenActivationCLIPPEDRELU, miopenActivationELU, miopenActivationPASTHRU};
  const int has_coefficient = ours->mode == CUDNN_ACTIVATION_CLIPPED_RELU || ours->mode == CUDNN_ACTIVATION_ELU;
  miopenActivationDescriptor_t theirs = NULL;
  PK_DNN_STEP(call, miopenCreateActivationDescriptor(&theirs));
  PK_DNN_STEP(call, miopenSetActivationDescriptor(theirs, modes[ours->mode], has_coefficient ? ours->coefficient : 1, 1, 1));
  return theirs;
}
PK_DNN cudnnActivationForward(cudnnHandle_t handle, cudnnActivationDescriptor_t activation, PK_DNN_FORWARD) {
  PK_DNN_BEGIN(activation && alpha && beta && PK_DNN_ALIKE(x, y));
  PK_DNN_READ(x);
  call->input_count = 0;  // It can work in place.
  PK_DNN_TARGET(y);
  const miopenActivationDescriptor_t theirs = pk_dnnActivation(call, activation);
  PK_DNN_STEP(call, miopenActivationForward(handle->theirs, theirs, &pk_dnnOne, x.flat, x.data, &pk_dnnZero, y.flat, y.data));
  if (theirs) (void)miopenDestroyActivationDescriptor(theirs);
  return PK_DNN_FINISH(y);
}
// At 0, ELU has the slope of its right side in cuDNN, and of its left in MIOpen. This moves a 0 just to the right.
static inline pk_dnnTensor pk_dnnNudged(pk_dnnCall* call, pk_dnnTensor x) {
  const float least = FLT_MIN;
  const uint16_t least_bits = x.layout.type == CUDNN_DATA_HALF ? 1 : 0x80;
  const pk_dnnTensor step = pk_dnnPacked(call, &x.layout, NULL), moved = pk_dnnZeros(call, &x.layout);
  PK_DNN_STEP(call, miopenSetTensor(call->handle->theirs, step.shape, step.data, x.layout.type == CUDNN_DATA_FLOAT ? (const void*)&least : (const void*)&least_bits));
  PK_DNN_STEP(call, miopenOpTensor(call->handle->theirs, miopenTensorOpAdd, &pk_dnnOne, x.shape, x.data, &pk_dnnOne, step.shape, step.data, &pk_dnnZero, moved.shape, moved.data));
  return moved;
}
PK_DNN cudnnActivationBackward(cudnnHandle_t handle, cudnnActivationDescriptor_t activation, PK_DNN_BACKWARD) {
  PK_DNN_BEGIN(activation && PK_DNN_FITS_BACKWARD && PK_DNN_ALIKE(x, y));
  PK_DNN_READ(y);
  PK_DNN_READ(dy);
  pk_dnnTensor x = pk_dnnRead(call, x_layout, x_data);
  if (activation->mode == CUDNN_ACTIVATION_ELU && activation->coefficient != 1) x = pk_dnnNudged(call, x);
  call->input_count = 0;
  PK_DNN_TARGET(dx);
  const miopenActivationDescriptor_t theirs = pk_dnnActivation(call, activation);
  PK_DNN_STEP(call, miopenActivationBackward(handle->theirs, theirs, &pk_dnnOne, y.flat, y.data, dy.flat, dy.data, x.flat, x.data, &pk_dnnZero, dx.flat, dx.data));
  if (theirs) (void)miopenDestroyActivationDescriptor(theirs);
  return PK_DNN_FINISH(dx);
}

#define PK_DNN_SOFTMAX cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t kind, cudnnSoftmaxMode_t mode
PK_DNN cudnnSoftmaxForward(PK_DNN_SOFTMAX, PK_DNN_FORWARD) {
  PK_DNN_BEGIN(alpha && beta && PK_DNN_ALIKE(x, y));
  PK_DNN_READ(x);
  PK_DNN_TARGET(y);
  PK_DNN_STEP(call, miopenSoftmaxForward_V2(handle->theirs, &pk_dnnOne, x.flat, x.data, &pk_dnnZero, y.flat, y.data, (miopenSoftmaxAlgorithm_t)kind, (miopenSoftmaxMode_t)mode));
  return PK_DNN_FINISH(y);
}
PK_DNN cudnnSoftmaxBackward(PK_DNN_SOFTMAX, const void* alpha, PK_DNN_IN(y), PK_DNN_IN(dy), const void* beta, PK_DNN_OUT(dx)) {
  PK_DNN_BEGIN(alpha && beta && PK_DNN_ALIKE(y, dy) && PK_DNN_ALIKE(y, dx));
  PK_DNN_READ(y);
  PK_DNN_READ(dy);
  PK_DNN_TARGET(dx);
  PK_DNN_STEP(call, miopenSoftmaxBackward_V2(handle->theirs, &pk_dnnOne, y.flat, y.data, dy.flat, dy.data, &pk_dnnZero, dx.flat, dx.data, (miopenSoftmaxAlgorithm_t)kind, (miopenSoftmaxMode_t)mode));
  return PK_DNN_FINISH(dx);
}

// MIOpen's backward passes for pools and LRN need what a forward pass noted, and cuDNN's have no place for that. So
// each runs the forward pass again.

static inline miopenPoolingDescriptor_t pk_dnnPool(pk_dnnCall* call, cudnnPoolingDescriptor_t ours) {
  static const miopenPoolingMode_t modes[] = {miopenPoolingMax, miopenPoolingAverageInclusive, miopenPoolingAverage, miopenPoolingMax};
  miopenPoolingDescriptor_t theirs = NULL;
  pk_dnnExpect(call, (unsigned)ours->mode <= CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_STATUS_BAD_PARAM);
  PK_DNN_STEP(call, miopenCreatePoolingDescriptor(&theirs));
  PK_DNN_STEP(call, miopenSetNdPoolingDescriptor(theirs, modes[ours->mode], ours->window.rank, ours->window.extents, ours->window.pads, ours->window.strides));
  PK_DNN_STEP(call, miopenSetPoolingIndexType(theirs, miopenIndexUint32));
  PK_DNN_STEP(call, miopenSetPoolingWorkSpaceIndexMode(theirs, miopenPoolingWorkspaceIndexImage));
  return theirs;
}
static inline int pk_dnnPools(cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y) {
  return pool && x && y && x->type == y->type && x->rank == pool->window.rank + 2 && y->rank == x->rank && !memcmp(x->sizes, y->sizes, 2 * sizeof(int));
}
PK_DNN cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool, PK_DNN_FORWARD) {
  PK_DNN_BEGIN(alpha && beta && pk_dnnPools(pool, x_layout, y_layout));
  PK_DNN_READ(x);
  PK_DNN_TARGET(y);
  const miopenPoolingDescriptor_t theirs = pk_dnnPool(call, pool);
  PK_DNN_STEP(call, miopenPoolingForward(handle->theirs, theirs, &pk_dnnOne, x.shape, x.data, &pk_dnnZero, y.shape, y.data, false, NULL, 0));
  if (theirs) (void)miopenDestroyPoolingDescriptor(theirs);
  return PK_DNN_FINISH(y);
}
// An average needs neither x nor y, which may then be null.
PK_DNN cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pool, PK_DNN_BACKWARD) {
  size_t bytes = 0;
  (void)y_layout, (void)y_data;
  PK_DNN_BEGIN(alpha && beta && pk_dnnPools(pool, dx_layout, dy_layout));
  const int is_max = pool->mode == CUDNN_POOLING_MAX || pool->mode == CUDNN_POOLING_MAX_DETERMINISTIC;
  PK_DNN_REQUIRE(!is_max || PK_DNN_ALIKE(x, dx));
  PK_DNN_READ(dy);
  const pk_dnnTensor x = is_max ? pk_dnnRead(call, x_layout, x_data) : pk_dnnZeros(call, dx_layout), y = pk_dnnPacked(call, dy_layout, NULL);
  PK_DNN_TARGET(dx);
  const miopenPoolingDescriptor_t theirs = pk_dnnPool(call, pool);
  PK_DNN_STEP(call, miopenPoolingGetWorkSpaceSizeV2(theirs, y.shape, &bytes));
  void* noted = pk_dnnAllocate(call, bytes);
  if (is_max) PK_DNN_STEP(call, miopenPoolingForward(handle->theirs, theirs, &pk_dnnOne, x.shape, x.data, &pk_dnnZero, y.shape, y.data, true, noted, bytes));
  PK_DNN_STEP(call, miopenPoolingBackward(handle->theirs, theirs, &pk_dnnOne, y.shape, y.data, dy.shape, dy.data, x.shape, x.data, &pk_dnnZero, dx.shape, dx.data, noted));
  if (theirs) (void)miopenDestroyPoolingDescriptor(theirs);
  return PK_DNN_FINISH(dx);
}

#define PK_DNN_LRN cudnnHandle_t handle, cudnnLRNDescriptor_t lrn, cudnnLRNMode_t mode
static inline miopenLRNDescriptor_t pk_dnnLrn(pk_dnnCall* call, cudnnLRNDescriptor_t ours) {
  miopenLRNDescriptor_t theirs = NULL;
  PK_DNN_STEP(call, miopenCreateLRNDescriptor(&theirs));
  PK_DNN_STEP(call, miopenSetLRNDescriptor(theirs, miopenLRNCrossChannel, ours->width, ours->alpha, ours->beta, ours->k));
  return theirs;
}
PK_DNN cudnnLRNCrossChannelForward(PK_DNN_LRN, PK_DNN_FORWARD) {
  PK_DNN_BEGIN(lrn && lrn->width && !mode && alpha && beta && PK_DNN_ALIKE(x, y));
  PK_DNN_READ(x);
  PK_DNN_TARGET(y);
  const miopenLRNDescriptor_t theirs = pk_dnnLrn(call, lrn);
  PK_DNN_STEP(call, miopenLRNForward(handle->theirs, theirs, &pk_dnnOne, x.flat, x.data, &pk_dnnZero, y.flat, y.data, false, NULL));
  if (theirs) (void)miopenDestroyLRNDescriptor(theirs);
  return PK_DNN_FINISH(y);
}
PK_DNN cudnnLRNCrossChannelBackward(PK_DNN_LRN, PK_DNN_BACKWARD) {
  size_t bytes = 0;
  PK_DNN_BEGIN(lrn && lrn->width && !mode && PK_DNN_FITS_BACKWARD && PK_DNN_ALIKE(x, y));
  PK_DNN_READ(y);
  PK_DNN_READ(dy);
  PK_DNN_READ(x);
  PK_DNN_TARGET(dx);
  const miopenLRNDescriptor_t theirs = pk_dnnLrn(call, lrn);
  PK_DNN_STEP(call, miopenLRNGetWorkSpaceSize(y.flat, &bytes));
  void* noted = pk_dnnAllocate(call, bytes);
  PK_DNN_STEP(call, miopenLRNForward(handle->theirs, theirs, &pk_dnnOne, x.flat, x.data, &pk_dnnZero, dx.flat, dx.data, true, noted));
  PK_DNN_STEP(call, miopenLRNBackward(handle->theirs, theirs, &pk_dnnOne, y.flat, y.data, dy.flat, dy.data, x.flat, x.data, &pk_dnnZero, dx.flat, dx.data, noted));
  if (theirs) (void)miopenDestroyLRNDescriptor(theirs);
  return PK_DNN_FINISH(dx);
}

// The scales, biases and statistics go to MIOpen as they are, so they must be packed.
static inline int pk_dnnNormalizes(cudnnBatchNormMode_t mode, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t each) {
  struct cudnnTensorStruct derived;
  return !cudnnDeriveBNTensorDescriptor(&derived, x, mode) && pk_dnnAreAlike(&derived, each);
}
#define PK_DNN_NORM cudnnHandle_t handle, cudnnBatchNormMode_t mode, const void *alpha, const void *beta
#define PK_DNN_BEGIN_NORM(out)                                                                                \
  PK_DNN_BEGIN(alpha && beta && scale && PK_DNN_ALIKE(x, out) && pk_dnnNormalizes(mode, x_layout, each_layout)); \
  PK_DNN_SUPPORTS(pk_dnnIsPacked(each_layout));                                                               \
  const miopenBatchNormMode_t theirs = mode == CUDNN_BATCHNORM_PER_ACTIVATION ? miopenBNPerActivation : miopenBNSpatial; \
  const pk_dnnTensor each = pk_dnnPacked(call, each_layout, scale);                                           \
  float one = 1, zero = 0;                                                                                    \
  PK_DNN_READ(x)
PK_DNN cudnnBatchNormalizationForwardTraining(PK_DNN_NORM, PK_DNN_IN(x), PK_DNN_OUT(y), cudnnTensorDescriptor_t each_layout, const void* scale, const void* bias, double factor, void* mean, void* variance, double epsilon, void* saved_mean, void* saved_inverse) {
  PK_DNN_BEGIN_NORM(y);
  PK_DNN_TARGET(y);
  PK_DNN_STEP(call, miopenBatchNormalizationForwardTraining(handle->theirs, theirs, &one, &zero, x.flat, x.data, y.flat, y.data, each.flat, each.data, (void*)bias, factor, mean, variance, epsilon, saved_mean, saved_inverse));
  return PK_DNN_FINISH(y);
}
PK_DNN cudnnBatchNormalizationForwardInference(PK_DNN_NORM, PK_DNN_IN(x), PK_DNN_OUT(y), cudnnTensorDescriptor_t each_layout, const void* scale, const void* bias, const void* mean, const void* variance, double epsilon) {
  PK_DNN_BEGIN_NORM(y);
  PK_DNN_TARGET(y);
  PK_DNN_STEP(call, miopenBatchNormalizationForwardInference(handle->theirs, theirs, &one, &zero, x.flat, x.data, y.flat, y.data, each.flat, each.data, (void*)bias, (void*)mean, (void*)variance, epsilon));
  return PK_DNN_FINISH(y);
}
PK_DNN cudnnBatchNormalizationBackward(PK_DNN_NORM, const void* each_alpha, const void* each_beta, PK_DNN_IN(x), PK_DNN_IN(dy), PK_DNN_OUT(dx), cudnnTensorDescriptor_t each_layout, const void* scale, void* to_scale, void* to_bias, double epsilon, const void* saved_mean, const void* saved_inverse) {
  PK_DNN_REQUIRE(each_alpha && each_beta && PK_DNN_ALIKE(x, dy));
  PK_DNN_BEGIN_NORM(dx);
  PK_DNN_READ(dy);
  PK_DNN_TARGET(dx);
  const pk_dnnTensor of_scale = pk_dnnTarget(call, each_alpha, each_beta, each_layout, to_scale);
  const pk_dnnTensor of_bias = pk_dnnTarget(call, each_alpha, each_beta, each_layout, to_bias);
  PK_DNN_STEP(call, miopenBatchNormalizationBackward(handle->theirs, theirs, &one, &zero, &one, &zero, x.flat, x.data, dy.flat, dy.data, dx.flat, dx.data, each.flat, each.data, of_scale.data, of_bias.data, epsilon, saved_mean, saved_inverse));
  pk_dnnWrite(call, each_alpha, of_scale, each_beta, each_layout, to_scale);
  pk_dnnWrite(call, each_alpha, of_bias, each_beta, each_layout, to_bias);
  return PK_DNN_FINISH(dx);
}
