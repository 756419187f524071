// Written by portkit. Those of cuDNN's types and constants that portkit_hip_dnn.h has a use for, with cuDNN 9's numbers.
#pragma once

#include <hip/hip_runtime_api.h>
#ifndef __cplusplus
typedef struct miopenTensorArgument_t miopenTensorArgument_t;  // MIOpen's header counts on C++ for this.
#endif
#include <miopen/miopen.h>

#include "portkit_hip_versions.h"

#define CUDNN_DIM_MAX 8
#define CUDNN_BN_MIN_EPSILON 0.0
#define CUDNN_LRN_MIN_N 1
#define CUDNN_LRN_MAX_N 16
#define CUDNN_LRN_MIN_K 1e-5
#define CUDNN_LRN_MIN_BETA 0.01
#define CUDNNWINAPI

#define PK_DNN_STATUSES(EACH)                                                                                       \
  EACH(CUDNN_STATUS_SUCCESS, 0) EACH(CUDNN_STATUS_NOT_INITIALIZED, 1001) EACH(CUDNN_STATUS_VERSION_MISMATCH, 1002)  \
  EACH(CUDNN_STATUS_LICENSE_ERROR, 1005) EACH(CUDNN_STATUS_RUNTIME_IN_PROGRESS, 1006)                               \
  EACH(CUDNN_STATUS_RUNTIME_FP_OVERFLOW, 1007) EACH(CUDNN_STATUS_BAD_PARAM, 2000)                                   \
  EACH(CUDNN_STATUS_INVALID_VALUE, 2001) EACH(CUDNN_STATUS_NOT_SUPPORTED, 3000)                                     \
  EACH(CUDNN_STATUS_ARCH_MISMATCH, 3007) EACH(CUDNN_STATUS_RUNTIME_PREREQUISITE_MISSING, 3008)                      \
  EACH(CUDNN_STATUS_INTERNAL_ERROR, 4000) EACH(CUDNN_STATUS_ALLOC_FAILED, 4003)                                     \
  EACH(CUDNN_STATUS_MAPPING_ERROR, 4006) EACH(CUDNN_STATUS_EXECUTION_FAILED, 5000)
#define PK_DNN_NUMBERED(name, number) name = number,
typedef enum { PK_DNN_STATUSES(PK_DNN_NUMBERED) } cudnnStatus_t;

// MIOpen's layers take no doubles.
typedef enum { CUDNN_DATA_FLOAT = 0, CUDNN_DATA_HALF = 2, CUDNN_DATA_BFLOAT16 = 9 } cudnnDataType_t;
typedef enum { CUDNN_TENSOR_NCHW, CUDNN_TENSOR_NHWC } cudnnTensorFormat_t;
typedef enum { CUDNN_NOT_PROPAGATE_NAN, CUDNN_PROPAGATE_NAN } cudnnNanPropagation_t;
typedef enum { CUDNN_NON_DETERMINISTIC, CUDNN_DETERMINISTIC } cudnnDeterminism_t;
typedef enum { CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, CUDNN_FMA_MATH } cudnnMathType_t;

typedef enum { CUDNN_OP_TENSOR_ADD, CUDNN_OP_TENSOR_MUL, CUDNN_OP_TENSOR_MIN, CUDNN_OP_TENSOR_MAX } cudnnOpTensorOp_t;
typedef enum { CUDNN_REDUCE_TENSOR_ADD, CUDNN_REDUCE_TENSOR_MUL, CUDNN_REDUCE_TENSOR_MIN, CUDNN_REDUCE_TENSOR_MAX,
  CUDNN_REDUCE_TENSOR_AMAX, CUDNN_REDUCE_TENSOR_AVG, CUDNN_REDUCE_TENSOR_NORM1, CUDNN_REDUCE_TENSOR_NORM2 } cudnnReduceTensorOp_t;
typedef enum { CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_REDUCE_TENSOR_FLATTENED_INDICES } cudnnReduceTensorIndices_t;
typedef enum { CUDNN_32BIT_INDICES } cudnnIndicesType_t;

typedef enum { CUDNN_ACTIVATION_SIGMOID, CUDNN_ACTIVATION_RELU, CUDNN_ACTIVATION_TANH, CUDNN_ACTIVATION_CLIPPED_RELU,
  CUDNN_ACTIVATION_ELU, CUDNN_ACTIVATION_IDENTITY } cudnnActivationMode_t;
typedef enum { CUDNN_SOFTMAX_FAST, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_LOG } cudnnSoftmaxAlgorithm_t;
typedef enum { CUDNN_SOFTMAX_MODE_INSTANCE, CUDNN_SOFTMAX_MODE_CHANNEL } cudnnSoftmaxMode_t;
typedef enum { CUDNN_POOLING_MAX, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
  CUDNN_POOLING_MAX_DETERMINISTIC } cudnnPoolingMode_t;
typedef enum { CUDNN_LRN_CROSS_CHANNEL_DIM1 } cudnnLRNMode_t;
typedef enum { CUDNN_BATCHNORM_PER_ACTIVATION, CUDNN_BATCHNORM_SPATIAL, CUDNN_BATCHNORM_SPATIAL_PERSISTENT } cudnnBatchNormMode_t;

typedef enum { CUDNN_CONVOLUTION, CUDNN_CROSS_CORRELATION } cudnnConvolutionMode_t;
typedef enum { CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
  CUDNN_CONVOLUTION_FWD_ALGO_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, CUDNN_CONVOLUTION_FWD_ALGO_FFT,
  CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED,
  CUDNN_CONVOLUTION_FWD_ALGO_COUNT } cudnnConvolutionFwdAlgo_t;
typedef enum { CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT,
  CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD,
  CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED, CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT } cudnnConvolutionBwdDataAlgo_t;
typedef enum { CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT,
  CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED,
  CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT } cudnnConvolutionBwdFilterAlgo_t;
// Gone from cuDNN 8, and still in use.
typedef enum { CUDNN_CONVOLUTION_FWD_NO_WORKSPACE, CUDNN_CONVOLUTION_FWD_PREFER_FASTEST,
  CUDNN_CONVOLUTION_FWD_SPECIFY_WORKSPACE_LIMIT } cudnnConvolutionFwdPreference_t;
typedef enum { CUDNN_CONVOLUTION_BWD_DATA_NO_WORKSPACE, CUDNN_CONVOLUTION_BWD_DATA_PREFER_FASTEST,
  CUDNN_CONVOLUTION_BWD_DATA_SPECIFY_WORKSPACE_LIMIT } cudnnConvolutionBwdDataPreference_t;
typedef enum { CUDNN_CONVOLUTION_BWD_FILTER_NO_WORKSPACE, CUDNN_CONVOLUTION_BWD_FILTER_PREFER_FASTEST,
  CUDNN_CONVOLUTION_BWD_FILTER_SPECIFY_WORKSPACE_LIMIT } cudnnConvolutionBwdFilterPreference_t;

typedef struct cudnnContext {
  miopenHandle_t theirs;
  hipStream_t stream;
}* cudnnHandle_t;

typedef struct cudnnTensorStruct {
  cudnnDataType_t type;
  int rank, sizes[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
}* cudnnTensorDescriptor_t;

typedef struct cudnnFilterStruct {
  struct cudnnTensorStruct tensor;
  cudnnTensorFormat_t format;
}* cudnnFilterDescriptor_t;

// Along each axis of an image. `extents` are a convolution's dilations, or the sizes of a pool.
typedef struct {
  int rank, pads[3], strides[3], extents[3];
} pk_dnnWindow;

typedef struct cudnnConvolutionStruct {
  pk_dnnWindow window;
  cudnnConvolutionMode_t mode;
  cudnnDataType_t type;
  cudnnMathType_t math;
  int more_groups;
}* cudnnConvolutionDescriptor_t;

typedef struct cudnnPoolingStruct {
  pk_dnnWindow window;
  cudnnPoolingMode_t mode;
  cudnnNanPropagation_t nans;
}* cudnnPoolingDescriptor_t;

typedef struct cudnnActivationStruct {
  cudnnActivationMode_t mode;
  cudnnNanPropagation_t nans;
  double coefficient;
}* cudnnActivationDescriptor_t;

typedef struct cudnnLRNStruct {
  unsigned width;
  double alpha, beta, k;
}* cudnnLRNDescriptor_t;

typedef struct cudnnOpTensorStruct {
  cudnnOpTensorOp_t operation;
}* cudnnOpTensorDescriptor_t;

typedef struct cudnnReduceTensorStruct {
  cudnnReduceTensorOp_t operation;
  cudnnNanPropagation_t nans;
  cudnnReduceTensorIndices_t indices;
}* cudnnReduceTensorDescriptor_t;
