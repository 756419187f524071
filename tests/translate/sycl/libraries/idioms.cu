// The libraries as programs for CUDA 13 use them: with libcu++, lambdas, structures and a captured graph that is changed.
#include <cub/cub.cuh>
#include <cuda/functional>
#include <cuda/std/functional>
#include <cuda_fp16.h>
#include <curand_kernel.h>
#include <nvtx3/nvtx3.hpp>
#include <thrust/count.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/sort.h>
#include <thrust/transform_reduce.h>

#include <cstdio>

#include "ranges.h"

struct Body {
  float3 place;
  int id;
  __host__ __device__ bool operator<(const Body& other) const { return place.x < other.place.x; }
};
struct Spread {
  using Pair = thrust::pair<float, float>;
  __host__ __device__ Pair operator()(const Body& body) const { return thrust::make_pair(body.place.y, body.place.y); }
  __host__ __device__ Pair operator()(Pair a, Pair b) const { return {thrust::min(a.first, b.first), thrust::max(a.second, b.second)}; }
};
struct RowSum {
  const int* values;
  __host__ __device__ int operator()(int row) const { return thrust::reduce(thrust::device, values + row * 4, values + row * 4 + 4); }
};
__constant__ int bias;
__global__ void shift(int* values, int by) { values[threadIdx.x] += by; }

void with_thrust() {
  NVTX3_FUNC_RANGE();
  thrust::device_vector<Body> bodies(9);
  thrust::transform(thrust::counting_iterator<int>(0), thrust::counting_iterator<int>(9), bodies.begin(), [] __device__(int i) {
    curandState state;
    curand_init(5, i, 0, &state);
    return Body{make_float3(curand_uniform(&state), sqrtf(i * i), 0), i};
  });
  thrust::sort(bodies.begin(), bodies.end());
  const auto ids = thrust::make_transform_iterator(bodies.begin(), cuda::proclaim_return_type<int>([] __device__(const Body& b) { return b.id; }));
  show("ids", Ints(ids, ids + 9));
  const auto spread = thrust::transform_reduce(bodies.begin(), bodies.end(), Spread(), Spread::Pair(9, -9), Spread());
  const Body last = *thrust::max_element(bodies.begin(), bodies.end());
  printf("%g %g %d\n", spread.first, spread.second, last.id);

  const int two = 2;
  cudaMemcpyToSymbol(bias, &two, sizeof two);
  Ints values = mixed(12, 5), sums(3);
  thrust::transform(values.begin(), values.end(), values.begin(), [] __device__(int x) { return max(x - bias, 0); });
  thrust::transform(thrust::make_counting_iterator(0), thrust::make_counting_iterator(3), sums.begin(), RowSum{values.data().get()});
  show("rows", sums);
  thrust::device_vector<__half> halves(4, __float2half(1.5f));
  const auto widen = [] __host__ __device__(__half h) -> float { return __half2float(h); };
  printf("%d %g\n", int(thrust::count_if(values.begin(), values.end(), cuda::std::identity{})),
         thrust::transform_reduce(halves.begin(), halves.end(), widen, 0.0f, cuda::std::plus<float>{}));
}

void with_cub() {
  nvtx3::scoped_range range{"cub", nvtx3::rgb{0, 255, 0}, nvtx3::payload{3}};
  Ints A{1, 4, 4, 9, 12, 20}, B{0, 4, 10, 10, 11, 30}, out(12);
  const int *a = A.data().get(), *b = B.data().get();
  thrust::device_vector<char> storage(1 << 20);
  void* room = storage.data().get();
  size_t bytes = storage.size();
  cub::DeviceMerge::MergeKeys(room, bytes, a, 6, b, 6, out.begin()), show("merged", out);
  cub::DeviceTransform::Transform(cuda::std::make_tuple(a, b), out.begin(), 6, cuda::std::multiplies<>{}), show("products", out);
  cub::DeviceReduce::Reduce(room, bytes, a, out.data().get(), 6, cuda::maximum<>{}, cuda::std::numeric_limits<int>::lowest());
  int *bins[] = {out.data().get() + 1, out.data().get() + 4}, levels[] = {4, 3}, low[] = {0, 0}, high[] = {12, 10};
  cub::DeviceHistogram::MultiHistogramEven<3, 2>(room, bytes, a, bins, levels, low, high, 2), show("channels", out);
}

void with_a_graph() {
  nvtx3::mark("graph");
  Ints values(4);
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream), cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  shift<<<1, 4, 0, stream>>>(values.data().get(), 1);
  cudaStreamEndCapture(stream, &graph), cudaGraphInstantiate(&executable, graph, 0), cudaGraphLaunch(executable, stream);
  cudaGraphNode_t node;
  size_t count = 1;
  cudaKernelNodeParams is;
  cudaGraphGetNodes(graph, &node, &count), cudaGraphKernelNodeGetParams(node, &is);
  printf("%d %u %d ", is.func == (void*)shift, is.blockDim.x, *(int*)is.kernelParams[1]);
  int by = 10;
  void* arguments[] = {is.kernelParams[0], &by};
  is.kernelParams = arguments, is.blockDim.x = 2;
  cudaGraphExecKernelNodeSetParams(executable, node, &is), cudaGraphLaunch(executable, stream);
  printf("%d %d ", cudaGraphDebugDotPrint(graph, "/dev/null", 0), cudaGraphDebugDotPrint(graph, "/", 0));
  show("changed", values);
}

int main() { with_thrust(), with_cub(), with_a_graph(); }
