// Written by portkit. cuDNN's handles and descriptors, which only hold what they are told.
#pragma once

#include <limits.h>
#include <stdlib.h>

#include "portkit_hip_dnn_types.h"

#define PK_DNN static inline cudnnStatus_t
#define PK_DNN_REQUIRE(condition) \
  if (!(condition)) return CUDNN_STATUS_BAD_PARAM
#define PK_DNN_SUPPORTS(condition) \
  if (!(condition)) return CUDNN_STATUS_NOT_SUPPORTED
#define PK_DNN_GIVE(place, value) \
  if (place) *(place) = (value)

static inline size_t cudnnGetVersion(void) { return CUDNN_VERSION; }
static inline size_t cudnnGetCudartVersion(void) { return 12000; }
PK_DNN cudnnGetProperty(hipLibraryPropertyType part, int* value) {
  return pk_tells(value, pk_versionPart(part, CUDNN_MAJOR, CUDNN_MINOR)) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}
#define PK_DNN_NAMED(name, number) \
  case name: return #name;
static inline const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) { PK_DNN_STATUSES(PK_DNN_NAMED) }
  return "CUDNN_UNKNOWN_STATUS";
}

PK_DNN pk_dnnStatus(miopenStatus_t status) {
  return status == miopenStatusSuccess                                               ? CUDNN_STATUS_SUCCESS
         : status == miopenStatusBadParm || status == miopenStatusInvalidValue       ? CUDNN_STATUS_BAD_PARAM
         : status == miopenStatusNotImplemented || status == miopenStatusUnsupportedOp ? CUDNN_STATUS_NOT_SUPPORTED
         : status == miopenStatusAllocFailed ? CUDNN_STATUS_ALLOC_FAILED : CUDNN_STATUS_EXECUTION_FAILED;
}

#define PK_DNN_OBJECT(Type, create, destroy)                                                          \
  PK_DNN create(Type* made) {                                                                         \
    PK_DNN_REQUIRE(made);                                                                             \
    return (*made = (Type)calloc(1, sizeof **made)) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_ALLOC_FAILED; \
  }                                                                                                   \
  PK_DNN destroy(Type object) { return free(object), CUDNN_STATUS_SUCCESS; }
PK_DNN_OBJECT(cudnnHandle_t, pk_dnnNewHandle, pk_dnnFreeHandle)
PK_DNN_OBJECT(cudnnTensorDescriptor_t, cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor)
PK_DNN_OBJECT(cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)
PK_DNN_OBJECT(cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)
PK_DNN_OBJECT(cudnnPoolingDescriptor_t, cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor)
PK_DNN_OBJECT(cudnnActivationDescriptor_t, cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor)
PK_DNN_OBJECT(cudnnLRNDescriptor_t, cudnnCreateLRNDescriptor, cudnnDestroyLRNDescriptor)
PK_DNN_OBJECT(cudnnOpTensorDescriptor_t, cudnnCreateOpTensorDescriptor, cudnnDestroyOpTensorDescriptor)
PK_DNN_OBJECT(cudnnReduceTensorDescriptor_t, cudnnCreateReduceTensorDescriptor, cudnnDestroyReduceTensorDescriptor)

// The stream is named, since MIOpen would otherwise be free to make one of its own.
PK_DNN cudnnCreate(cudnnHandle_t* handle) {
  cudnnStatus_t status = pk_dnnNewHandle(handle);
  if (!status && (status = pk_dnnStatus(miopenCreateWithStream(&(*handle)->theirs, NULL)))) free(*handle), *handle = NULL;
  return status;
}
PK_DNN cudnnDestroy(cudnnHandle_t handle) {
  if (handle) (void)miopenDestroy(handle->theirs);
  return pk_dnnFreeHandle(handle);
}
PK_DNN cudnnSetStream(cudnnHandle_t handle, hipStream_t stream) {
  PK_DNN_REQUIRE(handle);
  return pk_dnnStatus(miopenSetStream(handle->theirs, handle->stream = stream));
}
PK_DNN cudnnGetStream(cudnnHandle_t handle, hipStream_t* stream) {
  PK_DNN_REQUIRE(handle && stream);
  return *stream = handle->stream, CUDNN_STATUS_SUCCESS;
}

// Tensors and filters.

static inline void pk_dnnCopyInts(int* to, const int* from, int count, int room) {
  for (int i = 0; to && i < count && i < room; i++) to[i] = from[i];
}
static inline size_t pk_dnnWidth(cudnnTensorDescriptor_t tensor) { return tensor->type == CUDNN_DATA_FLOAT ? 4 : 2; }

PK_DNN cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank, const int* sizes, const int* strides) {
  double count = 1;
  PK_DNN_REQUIRE(tensor && sizes && strides && rank > 0 && rank <= CUDNN_DIM_MAX);
  for (int i = 0; i < rank; count *= sizes[i++]) PK_DNN_REQUIRE(sizes[i] > 0 && strides[i] > 0);
  PK_DNN_SUPPORTS(count <= INT_MAX && (type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16));
  tensor->type = type, tensor->rank = rank;
  pk_dnnCopyInts(tensor->sizes, sizes, rank, rank), pk_dnnCopyInts(tensor->strides, strides, rank, rank);
  return CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int rank, const int* sizes) {
  int strides[CUDNN_DIM_MAX];
  double step = 1;
  PK_DNN_REQUIRE(sizes && rank > 0 && rank <= CUDNN_DIM_MAX);
  PK_DNN_SUPPORTS(format == CUDNN_TENSOR_NCHW || format == CUDNN_TENSOR_NHWC);
  for (int place = rank - 1; place >= 0; place--) {
    const int axis = format == CUDNN_TENSOR_NCHW || !place ? place : place == rank - 1 ? 1 : place + 1;
    PK_DNN_REQUIRE(sizes[axis] > 0);
    PK_DNN_SUPPORTS(step <= INT_MAX);
    strides[axis] = (int)step, step *= sizes[axis];
  }
  return cudnnSetTensorNdDescriptor(tensor, type, rank, sizes, strides);
}
PK_DNN cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  const int sizes[] = {n, c, h, w};
  return cudnnSetTensorNdDescriptorEx(tensor, format, type, 4, sizes);
}
PK_DNN cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int n, int c, int h, int w, int n_stride, int c_stride, int h_stride, int w_stride) {
  const int sizes[] = {n, c, h, w}, strides[] = {n_stride, c_stride, h_stride, w_stride};
  return cudnnSetTensorNdDescriptor(tensor, type, 4, sizes, strides);
}
PK_DNN cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int room, cudnnDataType_t* type, int* rank, int* sizes, int* strides) {
  PK_DNN_REQUIRE(tensor);
  PK_DNN_GIVE(type, tensor->type);
  PK_DNN_GIVE(rank, tensor->rank);
  pk_dnnCopyInts(sizes, tensor->sizes, tensor->rank, room), pk_dnnCopyInts(strides, tensor->strides, tensor->rank, room);
  return CUDNN_STATUS_SUCCESS;
}
PK_DNN pk_dnnGiveFour(const int* values, int* n, int* c, int* h, int* w) {
  PK_DNN_REQUIRE(n && c && h && w);
  return *n = values[0], *c = values[1], *h = values[2], *w = values[3], CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnGetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t* type, int* n, int* c, int* h, int* w, int* n_stride, int* c_stride, int* h_stride, int* w_stride) {
  PK_DNN_REQUIRE(tensor && tensor->rank == 4 && !pk_dnnGiveFour(tensor->sizes, n, c, h, w));
  PK_DNN_GIVE(type, tensor->type);
  return pk_dnnGiveFour(tensor->strides, n_stride, c_stride, h_stride, w_stride);
}
PK_DNN cudnnGetTensorSizeInBytes(cudnnTensorDescriptor_t tensor, size_t* bytes) {
  PK_DNN_REQUIRE(tensor && bytes);
  *bytes = pk_dnnWidth(tensor);
  for (int i = 0; i < tensor->rank; i++) *bytes += pk_dnnWidth(tensor) * (tensor->sizes[i] - 1) * tensor->strides[i];
  return CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t derived, cudnnTensorDescriptor_t x, cudnnBatchNormMode_t mode) {
  int sizes[CUDNN_DIM_MAX];
  PK_DNN_REQUIRE(x);
  for (int i = 0; i < x->rank; i++) sizes[i] = i == 1 || (i && mode == CUDNN_BATCHNORM_PER_ACTIVATION) ? x->sizes[i] : 1;
  return cudnnSetTensorNdDescriptorEx(derived, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, x->rank, sizes);
}

PK_DNN cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type, cudnnTensorFormat_t format, int rank, const int* sizes) {
  PK_DNN_REQUIRE(filter);
  return cudnnSetTensorNdDescriptorEx(&filter->tensor, filter->format = format, type, rank, sizes);
}
PK_DNN cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type, cudnnTensorFormat_t format, int k, int c, int h, int w) {
  const int sizes[] = {k, c, h, w};
  return cudnnSetFilterNdDescriptor(filter, type, format, 4, sizes);
}
PK_DNN cudnnGetFilterNdDescriptor(cudnnFilterDescriptor_t filter, int room, cudnnDataType_t* type, cudnnTensorFormat_t* format, int* rank, int* sizes) {
  PK_DNN_REQUIRE(filter);
  PK_DNN_GIVE(format, filter->format);
  return cudnnGetTensorNdDescriptor(&filter->tensor, room, type, rank, sizes, NULL);
}
PK_DNN cudnnGetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t* type, cudnnTensorFormat_t* format, int* k, int* c, int* h, int* w) {
  PK_DNN_REQUIRE(!cudnnGetFilterNdDescriptor(filter, 0, type, format, NULL, NULL) && filter->tensor.rank == 4);
  return pk_dnnGiveFour(filter->tensor.sizes, k, c, h, w);
}
PK_DNN cudnnGetFilterSizeInBytes(cudnnFilterDescriptor_t filter, size_t* bytes) {
  return cudnnGetTensorSizeInBytes(filter ? &filter->tensor : NULL, bytes);
}

// Convolutions and pools.

PK_DNN pk_dnnSetWindow(pk_dnnWindow* window, int rank, const int* pads, const int* strides, const int* extents) {
  PK_DNN_REQUIRE(pads && strides && extents);
  PK_DNN_SUPPORTS(rank == 2 || rank == 3);
  for (int i = 0; i < rank; i++) {
    PK_DNN_REQUIRE(pads[i] >= 0 && strides[i] > 0 && extents[i] > 0);
    window->pads[i] = pads[i], window->strides[i] = strides[i], window->extents[i] = extents[i];
  }
  return window->rank = rank, CUDNN_STATUS_SUCCESS;
}
PK_DNN pk_dnnGetWindow(const pk_dnnWindow* window, int room, int* rank, int* pads, int* strides, int* extents) {
  PK_DNN_GIVE(rank, window->rank);
  pk_dnnCopyInts(pads, window->pads, window->rank, room), pk_dnnCopyInts(strides, window->strides, window->rank, room);
  return pk_dnnCopyInts(extents, window->extents, window->rank, room), CUDNN_STATUS_SUCCESS;
}
PK_DNN pk_dnnGetPlane(const pk_dnnWindow* window, int* pad_h, int* pad_w, int* stride_h, int* stride_w, int* extent_h, int* extent_w) {
  PK_DNN_REQUIRE(window->rank == 2 && pad_h && pad_w && stride_h && stride_w && extent_h && extent_w);
  *pad_h = window->pads[0], *pad_w = window->pads[1], *stride_h = window->strides[0], *stride_w = window->strides[1];
  return *extent_h = window->extents[0], *extent_w = window->extents[1], CUDNN_STATUS_SUCCESS;
}
// The sizes of the result. With no filter, it is a pool's.
PK_DNN pk_dnnSlide(const pk_dnnWindow* window, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t filter, int rank, int* sizes) {
  PK_DNN_REQUIRE(x && sizes && x->rank == rank && rank == window->rank + 2 && (!filter || filter->rank == rank));
  sizes[0] = x->sizes[0], sizes[1] = filter ? filter->sizes[0] : x->sizes[1];
  for (int i = 0; i < window->rank; i++) {
    const int span = filter ? (filter->sizes[i + 2] - 1) * window->extents[i] + 1 : window->extents[i];
    sizes[i + 2] = 1 + (x->sizes[i + 2] + 2 * window->pads[i] - span) / window->strides[i];
  }
  return CUDNN_STATUS_SUCCESS;
}

PK_DNN cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int rank, const int* pads, const int* strides, const int* dilations, cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  PK_DNN_REQUIRE(convolution);
  convolution->mode = mode, convolution->type = type;
  return pk_dnnSetWindow(&convolution->window, rank, pads, strides, dilations);
}
PK_DNN cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h, int pad_w, int stride_h, int stride_w, int dilation_h, int dilation_w, cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  const int pads[] = {pad_h, pad_w}, strides[] = {stride_h, stride_w}, dilations[] = {dilation_h, dilation_w};
  return cudnnSetConvolutionNdDescriptor(convolution, 2, pads, strides, dilations, mode, type);
}
PK_DNN cudnnGetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int room, int* rank, int* pads, int* strides, int* dilations, cudnnConvolutionMode_t* mode, cudnnDataType_t* type) {
  PK_DNN_REQUIRE(convolution);
  PK_DNN_GIVE(mode, convolution->mode);
  PK_DNN_GIVE(type, convolution->type);
  return pk_dnnGetWindow(&convolution->window, room, rank, pads, strides, dilations);
}
PK_DNN cudnnGetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int* pad_h, int* pad_w, int* stride_h, int* stride_w, int* dilation_h, int* dilation_w, cudnnConvolutionMode_t* mode, cudnnDataType_t* type) {
  PK_DNN_REQUIRE(!cudnnGetConvolutionNdDescriptor(convolution, 0, NULL, NULL, NULL, NULL, mode, type));
  return pk_dnnGetPlane(&convolution->window, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w);
}
PK_DNN cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  PK_DNN_REQUIRE(convolution && groups > 0);
  return convolution->more_groups = groups - 1, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnGetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int* groups) {
  PK_DNN_REQUIRE(convolution && groups);
  return *groups = convolution->more_groups + 1, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t math) {
  PK_DNN_REQUIRE(convolution);
  return convolution->math = math, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnGetConvolutionMathType(cudnnConvolutionDescriptor_t convolution, cudnnMathType_t* math) {
  PK_DNN_REQUIRE(convolution && math);
  return *math = convolution->math, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnGetConvolutionNdForwardOutputDim(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter, int rank, int* sizes) {
  PK_DNN_REQUIRE(convolution && x && filter && x->sizes[1] == filter->tensor.sizes[1] * (convolution->more_groups + 1));
  return pk_dnnSlide(&convolution->window, x, &filter->tensor, rank, sizes);
}
PK_DNN cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t filter, int* n, int* c, int* h, int* w) {
  int sizes[5] = {0, 0, 0, 0, 0};
  PK_DNN_REQUIRE(!cudnnGetConvolutionNdForwardOutputDim(convolution, x, filter, 4, sizes));
  return pk_dnnGiveFour(sizes, n, c, h, w);
}

PK_DNN cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t pool, cudnnPoolingMode_t mode, cudnnNanPropagation_t nans, int rank, const int* sizes, const int* pads, const int* strides) {
  PK_DNN_REQUIRE(pool);
  return pool->mode = mode, pool->nans = nans, pk_dnnSetWindow(&pool->window, rank, pads, strides, sizes);
}
PK_DNN cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t pool, cudnnPoolingMode_t mode, cudnnNanPropagation_t nans, int h, int w, int pad_h, int pad_w, int stride_h, int stride_w) {
  const int sizes[] = {h, w}, pads[] = {pad_h, pad_w}, strides[] = {stride_h, stride_w};
  return cudnnSetPoolingNdDescriptor(pool, mode, nans, 2, sizes, pads, strides);
}
PK_DNN cudnnGetPoolingNdDescriptor(cudnnPoolingDescriptor_t pool, int room, cudnnPoolingMode_t* mode, cudnnNanPropagation_t* nans, int* rank, int* sizes, int* pads, int* strides) {
  PK_DNN_REQUIRE(pool);
  PK_DNN_GIVE(mode, pool->mode);
  PK_DNN_GIVE(nans, pool->nans);
  return pk_dnnGetWindow(&pool->window, room, rank, pads, strides, sizes);
}
PK_DNN cudnnGetPooling2dDescriptor(cudnnPoolingDescriptor_t pool, cudnnPoolingMode_t* mode, cudnnNanPropagation_t* nans, int* h, int* w, int* pad_h, int* pad_w, int* stride_h, int* stride_w) {
  PK_DNN_REQUIRE(!cudnnGetPoolingNdDescriptor(pool, 0, mode, nans, NULL, NULL, NULL, NULL));
  return pk_dnnGetPlane(&pool->window, pad_h, pad_w, stride_h, stride_w, h, w);
}
PK_DNN cudnnGetPoolingNdForwardOutputDim(cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t x, int rank, int* sizes) {
  PK_DNN_REQUIRE(pool);
  return pk_dnnSlide(&pool->window, x, NULL, rank, sizes);
}
PK_DNN cudnnGetPooling2dForwardOutputDim(cudnnPoolingDescriptor_t pool, cudnnTensorDescriptor_t x, int* n, int* c, int* h, int* w) {
  int sizes[5] = {0, 0, 0, 0, 0};
  PK_DNN_REQUIRE(!cudnnGetPoolingNdForwardOutputDim(pool, x, 4, sizes));
  return pk_dnnGiveFour(sizes, n, c, h, w);
}

// The other layers.

PK_DNN cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation, cudnnActivationMode_t mode, cudnnNanPropagation_t nans, double coefficient) {
  PK_DNN_REQUIRE(activation);
  PK_DNN_SUPPORTS((unsigned)mode <= CUDNN_ACTIVATION_IDENTITY);
  return activation->mode = mode, activation->nans = nans, activation->coefficient = coefficient, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnGetActivationDescriptor(cudnnActivationDescriptor_t activation, cudnnActivationMode_t* mode, cudnnNanPropagation_t* nans, double* coefficient) {
  PK_DNN_REQUIRE(activation && mode && nans && coefficient);
  return *mode = activation->mode, *nans = activation->nans, *coefficient = activation->coefficient, CUDNN_STATUS_SUCCESS;
}
// MIOpen does not say on which side a window of even width is the longer.
PK_DNN cudnnSetLRNDescriptor(cudnnLRNDescriptor_t lrn, unsigned width, double alpha, double beta, double k) {
  PK_DNN_REQUIRE(lrn && width >= CUDNN_LRN_MIN_N && width <= CUDNN_LRN_MAX_N && k >= CUDNN_LRN_MIN_K && beta >= CUDNN_LRN_MIN_BETA);
  PK_DNN_SUPPORTS(width % 2);
  return lrn->width = width, lrn->alpha = alpha, lrn->beta = beta, lrn->k = k, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnSetOpTensorDescriptor(cudnnOpTensorDescriptor_t described, cudnnOpTensorOp_t operation, cudnnDataType_t type, cudnnNanPropagation_t nans) {
  (void)type, (void)nans;
  PK_DNN_REQUIRE(described);
  PK_DNN_SUPPORTS((unsigned)operation <= CUDNN_OP_TENSOR_MAX);
  return described->operation = operation, CUDNN_STATUS_SUCCESS;
}
PK_DNN cudnnSetReduceTensorDescriptor(cudnnReduceTensorDescriptor_t reduction, cudnnReduceTensorOp_t operation, cudnnDataType_t type, cudnnNanPropagation_t nans, cudnnReduceTensorIndices_t indices, cudnnIndicesType_t index_type) {
  const int picks_one = operation >= CUDNN_REDUCE_TENSOR_MIN && operation <= CUDNN_REDUCE_TENSOR_AMAX;
  (void)type, (void)index_type;
  PK_DNN_REQUIRE(reduction);
  PK_DNN_SUPPORTS((unsigned)operation <= CUDNN_REDUCE_TENSOR_NORM2);
  reduction->operation = operation, reduction->nans = nans;
  return reduction->indices = picks_one ? indices : CUDNN_REDUCE_TENSOR_NO_INDICES, CUDNN_STATUS_SUCCESS;
}
