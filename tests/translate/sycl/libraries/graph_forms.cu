// CUDA 12's calls for any kind of node, capture into a graph, and events that are seen outside it.
#include "numbers.h"

__global__ void scale(int* values, int by) { values[threadIdx.x] = values[threadIdx.x] * by + threadIdx.x; }
void count(void* calls) { ++*static_cast<int*>(calls); }

int main() {
  const Array<int> values(4, 1);
  int *address = values, by = 3, calls = 0, *seen;
  void* arguments[] = {&address, &by};
  cudaStream_t stream, other;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaGraphNode_t fill, kernel, host;
  cudaMallocHost(&seen, 4 * sizeof(int)), cudaEventCreate(&event), cudaGraphCreate(&graph, 0);
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);

  cudaGraphNodeParams fills = {cudaGraphNodeTypeMemset}, scales = {}, counts = {cudaGraphNodeTypeHost};
  fills.memset.dst = address, fills.memset.value = 7, fills.memset.elementSize = 4, fills.memset.width = 4, fills.memset.height = 1;
  scales.type = cudaGraphNodeTypeKernel, scales.kernel.func = (void*)scale, scales.kernel.kernelParams = arguments;
  scales.kernel.gridDim = dim3(1), scales.kernel.blockDim = dim3(4);
  counts.host.fn = count, counts.host.userData = &calls;
  printf("%d ", cudaGraphAddNode(&fill, graph, nullptr, nullptr, 0, &fills));
  printf("%d ", cudaGraphAddNode(&kernel, graph, &fill, nullptr, 1, &scales));
  printf("%d ", cudaGraphAddNode(&host, graph, &kernel, nullptr, 1, &counts));

  cudaGraph_t same;
  printf("%d ", cudaStreamBeginCaptureToGraph(stream, graph, &host, nullptr, 1, cudaStreamCaptureModeGlobal));
  scale<<<1, 4, 0, stream>>>(address, 2);
  printf("%d ", cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
  cudaStreamEndCapture(stream, &same);
  size_t nodes = 0, roots = 0;
  cudaGraphGetNodes(graph, nullptr, &nodes), cudaGraphGetRootNodes(graph, nullptr, &roots);
  printf("%d %zu %zu\n", same == graph, nodes, roots);

  cudaGraphExec_t executable;
  cudaGraphInstantiateParams how = {cudaGraphInstantiateFlagUpload | cudaGraphInstantiateFlagAutoFreeOnLaunch, stream};
  unsigned long long flags = 0;
  cudaGraphInstantiateWithParams(&executable, graph, &how), cudaGraphExecGetFlags(executable, &flags);
  printf("%d %llu\n", how.result_out, flags);
  for (by = 4; by < 6; ++by) {
    cudaGraphLaunch(executable, stream), cudaStreamWaitEvent(other, event);
    cudaMemcpyAsync(seen, address, 4 * sizeof(int), cudaMemcpyDeviceToHost, other), cudaStreamSynchronize(other);
    printf("%d: %d %d\n", calls, seen[0], seen[3]);
    cudaGraphExecNodeSetParams(executable, kernel, &scales);
  }
  printf("%s\n", cudaGetErrorName(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal)));
}
