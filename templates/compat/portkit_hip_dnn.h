// Written by portkit. <cudnn.h> on MIOpen, for the calls that can mean the same there. It needs no more than C99.
// This file has the convolutions. MIOpen chooses their algorithms, whichever of cuDNN's is named.
#pragma once

#include "portkit_hip_dnn_layers.h"

// MIOpen has only cross-correlation. A true convolution is that with the filter's taps in reverse.
static inline pk_dnnTensor pk_dnnReversed(pk_dnnCall* call, pk_dnnTensor filter) {
  const pk_dnnTensor reversed = pk_dnnPacked(call, &filter.layout, NULL);
  const size_t width = pk_dnnWidth(&filter.layout), pitch = width * filter.layout.strides[1];
  for (size_t tap = 0; tap < pitch; tap += width)
    PK_DNN_HIP_STEP(call, hipMemcpy2DAsync((char*)reversed.data + tap, pitch, (char*)filter.data + pitch - width - tap, pitch, width, pk_dnnBytes(&filter) / pitch, hipMemcpyDeviceToDevice, call->handle->stream));
  return reversed;
}
static inline pk_dnnTensor pk_dnnReadFilter(pk_dnnCall* call, cudnnConvolutionDescriptor_t convolution, cudnnFilterDescriptor_t filter, const void* data) {
  const pk_dnnTensor packed = pk_dnnRead(call, &filter->tensor, data);
  return convolution->mode == CUDNN_CONVOLUTION ? pk_dnnReversed(call, packed) : packed;
}

static inline int pk_dnnConvolves(cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y) {
  int sizes[CUDNN_DIM_MAX];
  return handle && y && !cudnnGetConvolutionNdForwardOutputDim(convolution, x, w, y->rank, sizes) && !memcmp(sizes, y->sizes, y->rank * sizeof(int));
}

// Runs one of MIOpen's three passes, each of which makes `out` from `first` and `second`.
#define PK_DNN_PASS(name, Pass)                                                                                        \
  static inline void name(pk_dnnCall* call, cudnnConvolutionDescriptor_t ours, pk_dnnTensor first, pk_dnnTensor second, pk_dnnTensor out) { \
    miopenConvolutionDescriptor_t theirs = NULL;                                                                       \
    miopenConvSolution_t best;                                                                                         \
    size_t found = 0;                                                                                                  \
    pk_dnnExpect(call, first.layout.type == out.layout.type && second.layout.type == out.layout.type, CUDNN_STATUS_NOT_SUPPORTED); \
    PK_DNN_STEP(call, miopenCreateConvolutionDescriptor(&theirs));                                                     \
    PK_DNN_STEP(call, miopenInitConvolutionNdDescriptor(theirs, ours->window.rank, ours->window.pads, ours->window.strides, ours->window.extents, miopenConvolution)); \
    PK_DNN_STEP(call, miopenSetConvolutionGroupCount(theirs, ours->more_groups + 1));                                  \
    PK_DNN_STEP(call, miopenConvolution##Pass##GetSolution(call->handle->theirs, first.shape, second.shape, theirs, out.shape, 1, &found, &best)); \
    pk_dnnExpect(call, found > 0, CUDNN_STATUS_NOT_SUPPORTED);                                                         \
    void* workspace = call->status ? NULL : pk_dnnAllocate(call, best.workspace_size);                                 \
    PK_DNN_STEP(call, miopenConvolution##Pass##Immediate(call->handle->theirs, first.shape, first.data, second.shape, second.data, theirs, out.shape, out.data, workspace, best.workspace_size, best.solution_id)); \
    if (theirs) (void)miopenDestroyConvolutionDescriptor(theirs);                                                      \
  }
PK_DNN_PASS(pk_dnnForward, Forward)
PK_DNN_PASS(pk_dnnToData, BackwardData)
PK_DNN_PASS(pk_dnnToFilter, BackwardWeights)

#define PK_DNN_FILTER cudnnFilterDescriptor_t filter, const void* w_data
#define PK_DNN_HOW(Algorithm) cudnnConvolutionDescriptor_t convolution, Algorithm algorithm, void *workspace, size_t bytes
#define PK_DNN_BEGIN_PASS(x, y)                   \
  (void)algorithm, (void)workspace, (void)bytes; \
  PK_DNN_BEGIN(alpha && beta && pk_dnnConvolves(handle, x##_layout, filter, convolution, y##_layout))

PK_DNN cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(x), PK_DNN_FILTER, PK_DNN_HOW(cudnnConvolutionFwdAlgo_t), const void* beta, PK_DNN_OUT(y)) {
  PK_DNN_BEGIN_PASS(x, y);
  PK_DNN_READ(x);
  const pk_dnnTensor w = pk_dnnReadFilter(call, convolution, filter, w_data);
  PK_DNN_TARGET(y);
  return pk_dnnForward(call, convolution, w, x, y), PK_DNN_FINISH(y);
}
PK_DNN cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, PK_DNN_FILTER, PK_DNN_IN(dy), PK_DNN_HOW(cudnnConvolutionBwdDataAlgo_t), const void* beta, PK_DNN_OUT(dx)) {
  PK_DNN_BEGIN_PASS(dx, dy);
  PK_DNN_READ(dy);
  const pk_dnnTensor w = pk_dnnReadFilter(call, convolution, filter, w_data);
  PK_DNN_TARGET(dx);
  return pk_dnnToData(call, convolution, dy, w, dx), PK_DNN_FINISH(dx);
}
PK_DNN cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(x), PK_DNN_IN(dy), PK_DNN_HOW(cudnnConvolutionBwdFilterAlgo_t), const void* beta, cudnnFilterDescriptor_t filter, void* dw_data) {
  PK_DNN_BEGIN_PASS(x, dy);
  PK_DNN_READ(x);
  PK_DNN_READ(dy);
  const cudnnTensorDescriptor_t dw_layout = &filter->tensor;
  pk_dnnTensor dw = pk_dnnTarget(call, alpha, beta, dw_layout, dw_data);
  pk_dnnToFilter(call, convolution, dy, x, dw);
  if (convolution->mode == CUDNN_CONVOLUTION) dw = pk_dnnReversed(call, dw);
  return PK_DNN_FINISH(dw);
}
PK_DNN cudnnConvolutionBackwardBias(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(dy), const void* beta, PK_DNN_OUT(db)) {
  PK_DNN_BEGIN(alpha && beta && pk_dnnSpreads(db_layout, dy_layout) && db_layout->type == dy_layout->type);
  PK_DNN_READ(dy);
  PK_DNN_TARGET(db);
  pk_dnnExpect(call, pk_dnnBytes(&db) == pk_dnnWidth(db_layout) * dy_layout->sizes[1], CUDNN_STATUS_BAD_PARAM);
  PK_DNN_STEP(call, miopenConvolutionBackwardBias(handle->theirs, &pk_dnnOne, dy.flat, dy.data, &pk_dnnZero, db.flat, db.data));
  return PK_DNN_FINISH(db);
}

// y = activation(alpha convolution + of_z z + bias), in steps.
PK_DNN cudnnConvolutionBiasActivationForward(cudnnHandle_t handle, const void* alpha, PK_DNN_IN(x), PK_DNN_FILTER, PK_DNN_HOW(cudnnConvolutionFwdAlgo_t), const void* of_z, PK_DNN_IN(z), PK_DNN_IN(bias), cudnnActivationDescriptor_t activation, PK_DNN_OUT(y)) {
  PK_DNN_BEGIN(of_z && y_layout);
  pk_dnnTensor sum = pk_dnnPacked(call, y_layout, NULL);
  cudnnStatus_t status = call->status;
  if (!status) status = cudnnConvolutionForward(handle, alpha, x_layout, x_data, filter, w_data, convolution, algorithm, workspace, bytes, &pk_dnnZero, &sum.layout, sum.data);
  if (!status && PK_DNN_FLOAT(of_z) != 0) status = cudnnAddTensor(handle, of_z, z_layout, z_data, &pk_dnnOne, &sum.layout, sum.data);
  if (!status) status = cudnnAddTensor(handle, &pk_dnnOne, bias_layout, bias_data, &pk_dnnOne, &sum.layout, sum.data);
  if (!status) status = cudnnActivationForward(handle, activation, &pk_dnnOne, &sum.layout, sum.data, &pk_dnnZero, y_layout, y_data);
  return (void)pk_dnnEnd(call), status;
}

// The queries of one pass, whose operands are `first`, `second` and `out`. Each search finds one algorithm, untimed.
#define PK_DNN_QUERIES(Algorithm, Result, Preference, First, Second, Out, x, w, y, most, choose, guess, find, find_with, size) \
  typedef struct {                                                                                                    \
    Algorithm algo;                                                                                                   \
    cudnnStatus_t status;                                                                                             \
    float time;                                                                                                       \
    size_t memory;                                                                                                    \
    cudnnDeterminism_t determinism;                                                                                   \
    cudnnMathType_t mathType;                                                                                         \
    int reserved[3];                                                                                                  \
  } Result;                                                                                                           \
  PK_DNN most(cudnnHandle_t handle, int* count) {                                                                     \
    PK_DNN_REQUIRE(handle && count);                                                                                  \
    return *count = 1, CUDNN_STATUS_SUCCESS;                                                                          \
  }                                                                                                                   \
  PK_DNN size(PK_DNN_OPERANDS(First, Second, Out), Algorithm algorithm, size_t* bytes) {                              \
    (void)algorithm;                                                                                                  \
    PK_DNN_REQUIRE(pk_dnnConvolves(handle, x, w, convolution, y));                                                    \
    return pk_dnnWorkspace(bytes);                                                                                    \
  }                                                                                                                   \
  PK_DNN choose(PK_DNN_OPERANDS(First, Second, Out), Preference preference, size_t limit, Algorithm* algorithm) {     \
    (void)preference, (void)limit;                                                                                    \
    PK_DNN_REQUIRE(pk_dnnConvolves(handle, x, w, convolution, y) && algorithm);                                       \
    return *algorithm = (Algorithm)0, CUDNN_STATUS_SUCCESS;                                                           \
  }                                                                                                                   \
  PK_DNN guess(PK_DNN_OPERANDS(First, Second, Out), int wanted, int* found, Result* results) {                        \
    PK_DNN_REQUIRE(pk_dnnConvolves(handle, x, w, convolution, y) && wanted > 0 && found && results);                  \
    memset(results, 0, sizeof *results), results->mathType = convolution->math, *found = 1;                           \
    return pk_dnnWorkspace(&results->memory);                                                                         \
  }                                                                                                                   \
  PK_DNN find(PK_DNN_OPERANDS(First, Second, Out), int wanted, int* found, Result* results) {                         \
    return guess(handle, first, second, convolution, out, wanted, found, results);                                    \
  }                                                                                                                   \
  PK_DNN find_with(cudnnHandle_t handle, First first, const void* a, Second second, const void* b, cudnnConvolutionDescriptor_t convolution, Out out, void* c, int wanted, int* found, Result* results, void* workspace, size_t bytes) { \
    (void)a, (void)b, (void)c, (void)workspace, (void)bytes;                                                          \
    return guess(handle, first, second, convolution, out, wanted, found, results);                                    \
  }
#define PK_DNN_OPERANDS(First, Second, Out) cudnnHandle_t handle, First first, Second second, cudnnConvolutionDescriptor_t convolution, Out out
PK_DNN_QUERIES(cudnnConvolutionFwdAlgo_t, cudnnConvolutionFwdAlgoPerf_t, cudnnConvolutionFwdPreference_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, first, second, out,
  cudnnGetConvolutionForwardAlgorithmMaxCount, cudnnGetConvolutionForwardAlgorithm, cudnnGetConvolutionForwardAlgorithm_v7, cudnnFindConvolutionForwardAlgorithm, cudnnFindConvolutionForwardAlgorithmEx, cudnnGetConvolutionForwardWorkspaceSize)
PK_DNN_QUERIES(cudnnConvolutionBwdDataAlgo_t, cudnnConvolutionBwdDataAlgoPerf_t, cudnnConvolutionBwdDataPreference_t, cudnnFilterDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, out, first, second,
  cudnnGetConvolutionBackwardDataAlgorithmMaxCount, cudnnGetConvolutionBackwardDataAlgorithm, cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnFindConvolutionBackwardDataAlgorithm, cudnnFindConvolutionBackwardDataAlgorithmEx, cudnnGetConvolutionBackwardDataWorkspaceSize)
PK_DNN_QUERIES(cudnnConvolutionBwdFilterAlgo_t, cudnnConvolutionBwdFilterAlgoPerf_t, cudnnConvolutionBwdFilterPreference_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t, first, out, second,
  cudnnGetConvolutionBackwardFilterAlgorithmMaxCount, cudnnGetConvolutionBackwardFilterAlgorithm, cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnFindConvolutionBackwardFilterAlgorithm, cudnnFindConvolutionBackwardFilterAlgorithmEx, cudnnGetConvolutionBackwardFilterWorkspaceSize)
