// cuDNN: the layers of a convolutional network, forward and backward, in both layouts, plain and blended.
#include <cuda_fp16.h>
#include <cudnn.h>

#include "operands.h"

cudnnHandle_t h;
cudnnTensorFormat_t format;
float alpha, beta;
const float one = 1, none = 0;
constexpr int MOST = 600;

cudnnTensorDescriptor_t tensor(int n, int c, int height, int width, cudnnDataType_t type = CUDNN_DATA_FLOAT) {
  cudnnTensorDescriptor_t made;
  return cudnnCreateTensorDescriptor(&made), cudnnSetTensor4dDescriptor(made, format, type, n, c, height, width), made;
}
float* data(int seed) { return filled<float>(MOST, seed); }
float* distinct() {
  float* values = data(0);
  for (int i = 0; i < MOST; ++i) values[i] = (i * 37 % 601 - 300) / 128.f;
  return values;
}
#define CALL(name, ...)                           \
  do {                                            \
    float* out = data(6);                         \
    const int status = name(h, __VA_ARGS__);      \
    show(#name, status, out, MOST, 1);            \
  } while (0)

void convolutions(cudnnConvolutionMode_t mode, int groups) {
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t conv;
  cudnnActivationDescriptor_t relu;
  cudnnConvolutionFwdAlgoPerf_t forward;
  cudnnConvolutionBwdDataAlgoPerf_t to_data;
  cudnnConvolutionBwdFilterAlgoPerf_t to_filter;
  int n, c, height, width, found;
  size_t bytes;
  auto x = tensor(2, 4, 6, 7);
  cudnnCreateFilterDescriptor(&w), cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, format, 6, 4 / groups, 3, 2);
  cudnnCreateConvolutionDescriptor(&conv), cudnnSetConvolution2dDescriptor(conv, 1, 0, 2, 1, 1, groups, mode, CUDNN_DATA_FLOAT);
  cudnnSetConvolutionGroupCount(conv, groups), cudnnSetConvolutionMathType(conv, CUDNN_FMA_MATH);
  cudnnGetConvolution2dForwardOutputDim(conv, x, w, &n, &c, &height, &width);
  printf("%d %d %d %d\n", n, c, height, width);
  auto y = tensor(n, c, height, width), bias = tensor(1, c, 1, 1);
  cudnnGetConvolutionForwardAlgorithm_v7(h, x, w, conv, y, 1, &found, &forward);
  cudnnGetConvolutionForwardWorkspaceSize(h, x, w, conv, y, forward.algo, &bytes);
  CALL(cudnnConvolutionForward, &alpha, x, data(0), w, data(1), conv, forward.algo, filled<char>(bytes), bytes, &beta, y, out);
  cudnnGetConvolutionBackwardDataAlgorithm_v7(h, w, y, conv, x, 1, &found, &to_data);
  cudnnGetConvolutionBackwardDataWorkspaceSize(h, w, y, conv, x, to_data.algo, &bytes);
  CALL(cudnnConvolutionBackwardData, &alpha, w, data(1), y, data(2), conv, to_data.algo, filled<char>(bytes), bytes, &beta, x, out);
  cudnnFindConvolutionBackwardFilterAlgorithm(h, x, y, conv, w, 1, &found, &to_filter);
  bytes = to_filter.memory;
  CALL(cudnnConvolutionBackwardFilter, &alpha, x, data(0), y, data(2), conv, to_filter.algo, filled<char>(bytes), bytes, &beta, w, out);
  if (groups > 1) return;
  CALL(cudnnConvolutionBackwardBias, &alpha, y, data(2), &beta, bias, out);
  CALL(cudnnAddTensor, &alpha, bias, data(3), &beta, y, out);
  const auto fused = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  cudnnCreateActivationDescriptor(&relu), cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0);
  cudnnGetConvolutionForwardWorkspaceSize(h, x, w, conv, y, fused, &bytes);
  CALL(cudnnConvolutionBiasActivationForward, &alpha, x, data(0), w, data(1), conv, fused, filled<char>(bytes), bytes, &beta,
       y, data(4), bias, data(3), relu, y, out);
}

void activations() {
  auto x = tensor(2, 3, 4, 5);
  float *in = distinct(), *y = data(0);
  for (auto mode : {CUDNN_ACTIVATION_SIGMOID, CUDNN_ACTIVATION_RELU, CUDNN_ACTIVATION_TANH, CUDNN_ACTIVATION_CLIPPED_RELU,
                    CUDNN_ACTIVATION_ELU}) {
    cudnnActivationDescriptor_t kind;
    cudnnCreateActivationDescriptor(&kind), cudnnSetActivationDescriptor(kind, mode, CUDNN_NOT_PROPAGATE_NAN, 1.3);
    CALL(cudnnActivationForward, kind, &alpha, x, out, &beta, x, out);
    cudnnActivationForward(h, kind, &one, x, in, &none, x, y), cudaDeviceSynchronize();
    CALL(cudnnActivationBackward, kind, &alpha, x, y, x, data(1), x, in, &beta, x, out);
  }
  for (auto kind : {CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_LOG}) {
    for (auto mode : {CUDNN_SOFTMAX_MODE_INSTANCE, CUDNN_SOFTMAX_MODE_CHANNEL}) {
      CALL(cudnnSoftmaxForward, kind, mode, &alpha, x, in, &beta, x, out);
      cudnnSoftmaxForward(h, kind, mode, &one, x, in, &none, x, y), cudaDeviceSynchronize();
      CALL(cudnnSoftmaxBackward, kind, mode, &alpha, x, y, x, data(1), &beta, x, out);
    }
  }
}

void pools() {
  auto x = tensor(2, 3, 6, 7);
  float* pooled = data(0);
  for (auto mode : {CUDNN_POOLING_MAX, CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING, CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING}) {
    cudnnPoolingDescriptor_t pool;
    int n, c, height, width;
    float* in = distinct();
    cudnnCreatePoolingDescriptor(&pool), cudnnSetPooling2dDescriptor(pool, mode, CUDNN_PROPAGATE_NAN, 3, 2, 1, 0, 2, 2);
    cudnnGetPooling2dForwardOutputDim(pool, x, &n, &c, &height, &width);
    auto y = tensor(n, c, height, width);
    CALL(cudnnPoolingForward, pool, &alpha, x, in, &beta, y, out);
    cudnnPoolingForward(h, pool, &one, x, in, &none, y, pooled), cudaDeviceSynchronize();
    CALL(cudnnPoolingBackward, pool, &alpha, y, pooled, y, data(1), x, in, &beta, x, out);
  }
}

void normalizations() {
  auto x = tensor(4, 6, 2, 3);
  float *in = distinct(), *y = data(0);
  cudnnLRNDescriptor_t lrn;
  cudnnCreateLRNDescriptor(&lrn), cudnnSetLRNDescriptor(lrn, 5, 0.5, 0.75, 2);
  CALL(cudnnLRNCrossChannelForward, lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, &alpha, x, in, &beta, x, out);
  cudnnLRNCrossChannelForward(h, lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, &one, x, in, &none, x, y), cudaDeviceSynchronize();
  CALL(cudnnLRNCrossChannelBackward, lrn, CUDNN_LRN_CROSS_CHANNEL_DIM1, &alpha, x, y, x, data(1), x, in, &beta, x, out);
  for (auto mode : {CUDNN_BATCHNORM_SPATIAL, CUDNN_BATCHNORM_PER_ACTIVATION}) {
    cudnnTensorDescriptor_t each;
    cudnnCreateTensorDescriptor(&each), cudnnDeriveBNTensorDescriptor(each, x, mode);
    float *mean = data(2), *variance = data(3), *saved = data(0), *inverse = data(0), *to_scale = data(4), *to_bias = data(5);
    for (int i = 0; i < MOST; ++i) variance[i] += 4;
    CALL(cudnnBatchNormalizationForwardTraining, mode, &alpha, &beta, x, in, x, out, each, data(0), data(1), 0.25, mean,
         variance, 1e-3, saved, inverse);
    show("  mean", 0, mean, 36), show("  variance", 0, variance, 36), show("  inverse", 0, inverse, 36);
    CALL(cudnnBatchNormalizationForwardInference, mode, &alpha, &beta, x, in, x, out, each, data(0), data(1), mean, variance, 1e-3);
    CALL(cudnnBatchNormalizationBackward, mode, &alpha, &beta, &alpha, &beta, x, in, x, data(2), x, out, each, data(0),
         to_scale, to_bias, 1e-3, saved, inverse);
    show("  scale", 0, to_scale, 36), show("  bias", 0, to_bias, 36);
  }
}

void tensors() {
  auto x = tensor(2, 3, 4, 5), row = tensor(1, 3, 1, 5);
  cudnnTensorDescriptor_t spread;
  cudnnCreateTensorDescriptor(&spread), cudnnSetTensor4dDescriptorEx(spread, CUDNN_DATA_FLOAT, 2, 3, 4, 5, 200, 1, 40, 4);
  CALL(cudnnTransformTensor, &alpha, x, data(0), &beta, spread, out);
  CALL(cudnnSetTensor, spread, out, &alpha);
  CALL(cudnnScaleTensor, x, out, &alpha);
  for (auto kind : {CUDNN_OP_TENSOR_MUL, CUDNN_OP_TENSOR_MAX}) {
    cudnnOpTensorDescriptor_t operation;
    cudnnCreateOpTensorDescriptor(&operation), cudnnSetOpTensorDescriptor(operation, kind, CUDNN_DATA_FLOAT, CUDNN_PROPAGATE_NAN);
    CALL(cudnnOpTensor, operation, &alpha, x, data(0), &one, row, data(1), &beta, x, out);
  }
  for (auto kind : {CUDNN_REDUCE_TENSOR_AVG, CUDNN_REDUCE_TENSOR_NORM2, CUDNN_REDUCE_TENSOR_MAX}) {
    cudnnReduceTensorDescriptor_t reduction;
    size_t bytes;
    unsigned* places = filled<unsigned>(15);
    const auto indices = kind == CUDNN_REDUCE_TENSOR_MAX ? CUDNN_REDUCE_TENSOR_FLATTENED_INDICES : CUDNN_REDUCE_TENSOR_NO_INDICES;
    cudnnCreateReduceTensorDescriptor(&reduction);
    cudnnSetReduceTensorDescriptor(reduction, kind, CUDNN_DATA_FLOAT, CUDNN_PROPAGATE_NAN, indices, CUDNN_32BIT_INDICES);
    cudnnGetReductionWorkspaceSize(h, reduction, x, row, &bytes);
    CALL(cudnnReduceTensor, reduction, places, 60, filled<char>(bytes), bytes, &alpha, x, distinct(), &beta, row, out);
    if (kind == CUDNN_REDUCE_TENSOR_MAX) show("  places", 0, places, 15);
  }
}

// Where a maximum is shared, and where an input is just at a kink.
void ties() {
  auto x = tensor(2, 3, 6, 6), y = tensor(2, 3, 3, 3);
  float *in = data(0), *after = data(0);
  cudnnPoolingDescriptor_t pool;
  cudnnCreatePoolingDescriptor(&pool), cudnnSetPooling2dDescriptor(pool, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 3, 3, 1, 1, 2, 2);
  cudnnPoolingForward(h, pool, &one, x, in, &none, y, after), cudaDeviceSynchronize();
  CALL(cudnnPoolingBackward, pool, &one, y, after, y, data(1), x, in, &none, x, out);
  for (auto mode : {CUDNN_ACTIVATION_RELU, CUDNN_ACTIVATION_CLIPPED_RELU, CUDNN_ACTIVATION_ELU}) {
    cudnnActivationDescriptor_t kind;
    cudnnCreateActivationDescriptor(&kind), cudnnSetActivationDescriptor(kind, mode, CUDNN_PROPAGATE_NAN, 2);
    cudnnActivationForward(h, kind, &one, x, in, &none, x, after), cudaDeviceSynchronize();
    CALL(cudnnActivationBackward, kind, &one, x, after, x, data(1), x, in, &none, x, out);
    CALL(cudnnActivationBackward, kind, &one, x, after, x, data(1), x, after, &none, x, out);
  }
}

void halves_in_three_dimensions() {
  const int in[] = {1, 2, 3, 4, 4}, taps[] = {2, 2, 2, 2, 2}, ones[] = {1, 1, 1}, pads[] = {0, 1, 0};
  int sizes[5];
  size_t bytes;
  cudnnTensorDescriptor_t x, y;
  cudnnFilterDescriptor_t w;
  cudnnConvolutionDescriptor_t conv;
  cudnnCreateTensorDescriptor(&x), cudnnCreateTensorDescriptor(&y), cudnnCreateFilterDescriptor(&w);
  cudnnSetTensorNdDescriptorEx(x, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, 5, in);
  cudnnSetFilterNdDescriptor(w, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 5, taps), cudnnCreateConvolutionDescriptor(&conv);
  cudnnSetConvolutionNdDescriptor(conv, 3, pads, ones, ones, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  cudnnGetConvolutionNdForwardOutputDim(conv, x, w, 5, sizes);
  cudnnSetTensorNdDescriptorEx(y, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, 5, sizes);
  const auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  __half* halves = filled<__half>(60);
  cudnnGetConvolutionForwardWorkspaceSize(h, x, w, conv, y, algorithm, &bytes);
  SHOW(halves, 60, cudnnConvolutionForward, h, &alpha, x, filled<__half>(96), w, filled<__half>(32, 1), conv, algorithm,
       filled<char>(bytes), bytes, &beta, y, halves);
}

int main() {
  cudnnCreate(&h);
  for (int round = 0; round < 3; ++round) {
    format = round == 2 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, alpha = round ? 0.5f : 1, beta = round == 1 ? 2 : 0;
    convolutions(CUDNN_CROSS_CORRELATION, 1), convolutions(CUDNN_CONVOLUTION, 2);
    activations(), pools(), normalizations(), tensors(), halves_in_three_dimensions();
  }
  format = CUDNN_TENSOR_NCHW, ties();
  printf("%s\n", cudnnGetErrorString(cudnnSetTensor4dDescriptor(tensor(1, 1, 1, 1), format, CUDNN_DATA_FLOAT, 1, -1, 1, 1)));
  return cudnnDestroy(h);
}
