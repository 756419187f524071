// CUB's device-wide algorithms, each asked first for its storage and then run on a stream.
#include <cub/cub.cuh>

#include "ranges.h"

cudaStream_t stream;

#define RUN(algorithm, ...)                                                       \
  {                                                                               \
    void* storage = nullptr;                                                      \
    size_t bytes = 0;                                                             \
    CubDebugExit(cub::algorithm(storage, bytes, __VA_ARGS__, stream));            \
    cudaMalloc(&storage, bytes);                                                  \
    CubDebugExit(cub::algorithm(storage, bytes, __VA_ARGS__, stream));            \
    cudaFree(storage);                                                            \
    std::cout << #algorithm << " ";                                               \
  }

struct Larger {
  __device__ int operator()(int a, int b) const { return a > b ? a : b; }
};
struct ByLastDigit {
  __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

int main() {
  cudaStreamCreate(&stream);
  Ints A = mixed(12, 90), K{1, 1, 2, 2, 2, 5, 1, 1, 7, 8, 8, 8}, F{1, 0, 0, 1, 1, 0, 1, 0, 0, 0, 1, 1}, O{0, 5, 5, 11}, B(12), C(12), N(1);
  int *a = A.data().get(), *keys = K.data().get(), *flags = F.data().get(), *offsets = O.data().get();
  int *b = B.data().get(), *c = C.data().get(), *n = N.data().get();
  const auto counted = [&](const Ints& values) { show("", values.begin(), values.begin() + N[0]); };

  RUN(DeviceReduce::Sum, a, n, 12) show("", N);
  RUN(DeviceReduce::Min, a + 1, n, 11) show("", N);
  RUN(DeviceReduce::Max, a, n, 0) show("", N);
  RUN(DeviceReduce::Reduce, A.begin(), n, 12, Larger(), -1) show("", N);
  RUN(DeviceReduce::TransformReduce, a, n, 12, Larger(), thrust::negate<int>(), -100) show("", N);
  thrust::device_vector<cub::KeyValuePair<int, int>> best(3);
  const auto show_best = [&](int count) {
    for (int i = 0; i < count; ++i) std::cout << cub::KeyValuePair<int, int>(best[i]).key << "=" << cub::KeyValuePair<int, int>(best[i]).value << " ";
    std::cout << "\n";
  };
  RUN(DeviceReduce::ArgMax, keys, best.data().get(), 12) show_best(1);
  RUN(DeviceReduce::ArgMin, keys + 2, b, n, 10) show("", N);
  thrust::device_vector<unsigned char> narrow(300, 200);
  RUN(DeviceReduce::Sum, narrow.data().get(), n, 300) show("", N);
  RUN(DeviceReduce::ReduceByKey, keys, b, a, c, n, Larger(), 12) counted(B), counted(C);
  RUN(DeviceSegmentedReduce::Sum, a, b, 3, offsets, offsets + 1) show("", B.begin(), B.begin() + 3);
  RUN(DeviceSegmentedReduce::Min, a, b, 3, offsets, offsets + 1) show("", B.begin(), B.begin() + 3);
  RUN(DeviceSegmentedReduce::ArgMax, a, best.data().get(), 3, offsets, offsets + 1) show_best(3);
  RUN(DeviceScan::ExclusiveSum, a, b, 12) show("", B);
  RUN(DeviceScan::InclusiveSum, b, 12) show("", B);
  RUN(DeviceScan::InclusiveSum, narrow.data().get(), b, 12) show("", B);
  RUN(DeviceScan::ExclusiveSum, narrow.data().get(), b, 12) show("", B);
  RUN(DeviceScan::InclusiveScan, a, b, Larger(), 12) show("", B);
  RUN(DeviceScan::ExclusiveScan, a, b, Larger(), 30, 12) show("", B);
  RUN(DeviceScan::ExclusiveSumByKey, keys, a, b, 12, thrust::equal_to<int>()) show("", B);
  RUN(DeviceScan::InclusiveScanByKey, keys, a, b, Larger(), 12, thrust::equal_to<int>()) show("", B);
  RUN(DeviceSelect::Flagged, a, flags, b, n, 12) counted(B);
  RUN(DeviceSelect::If, a, b, n, 12, Odd()) counted(B);
  B = A;
  RUN(DeviceSelect::If, b, n, 12, Odd()) counted(B);
  RUN(DeviceSelect::Unique, keys, b, n, 12) counted(B);
  RUN(DeviceSelect::UniqueByKey, keys, a, b, c, n, 12) counted(C);
  RUN(DevicePartition::If, a, b, n, 12, Odd()) show("", B);
  RUN(DevicePartition::Flagged, a, flags, b, n, 12) show("", B);
  RUN(DeviceRunLengthEncode::Encode, keys, b, c, n, 12) counted(B), counted(C);
  RUN(DeviceRunLengthEncode::NonTrivialRuns, keys, b, c, n, 12) counted(B), counted(C);
  RUN(DeviceHistogram::HistogramEven, a, b, 8, 10, 80, 12) show("", B.begin(), B.begin() + 7);
  RUN(DeviceHistogram::HistogramRange, keys, b, 4, offsets, 12) show("", B.begin(), B.begin() + 3);
  RUN(DeviceAdjacentDifference::SubtractLeftCopy, a, b, 12, thrust::minus<int>()) show("", B);
  RUN(DeviceAdjacentDifference::SubtractRight, b, 12, thrust::minus<int>()) show("", B);
  RUN(DeviceRadixSort::SortKeys, a, b, 12, 0, 32) show("", B);
  RUN(DeviceRadixSort::SortPairsDescending, keys, b, a, c, 12, 1, 3) show("", B), show("", C);
  thrust::device_vector<double> reals{2.5, -0.0, -7, 0.0, 1e300, -1e-300}, sorted(6);
  RUN(DeviceRadixSort::SortKeysDescending, reals.data().get(), sorted.data().get(), 6, 0, 64) show("", sorted);
  B = A;
  cub::DoubleBuffer<int> buffer(b, c);
  RUN(DeviceRadixSort::SortKeys, buffer, 12, 0, 32) show("", buffer.Current() == b ? B : C);
  B = C = K;
  RUN(DeviceSegmentedRadixSort::SortPairs, a, b, flags, c, 12, 3, offsets, offsets + 1, 0, 32) show("", B), show("", C);
  RUN(DeviceSegmentedSort::StableSortKeysDescending, a, b, 12, 3, offsets, offsets + 1) show("", B);
  B = A, C = K;
  RUN(DeviceMergeSort::StableSortPairs, b, c, 12, ByLastDigit()) show("", B), show("", C);

  cub::CachingDeviceAllocator allocator;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  void* storage = nullptr;
  size_t bytes;
  cub::DeviceScan::InclusiveSum(storage, bytes, flags, flags, 12, stream);
  allocator.DeviceAllocate(&storage, bytes);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  cub::DeviceScan::InclusiveSum(storage, bytes, flags, flags, 12, stream);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphLaunch(executable, stream), cudaGraphLaunch(executable, stream);
  show("graph", F);
  return allocator.DeviceFree(storage);
}
