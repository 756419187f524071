// Graphs that are built node by node, captured, inspected, changed and updated, and NVTX's ranges.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <vector>

__global__ void affine(int* values, int times, int plus) { values[threadIdx.x] = values[threadIdx.x] * times + plus; }
template <class T>
__global__ void add(T* to, const T* from) { to[threadIdx.x] += from[threadIdx.x]; }
__device__ int table[4];

int *a, *b, *pinned;
cudaStream_t stream, side;

void CUDART_CB report(void* label) { printf("%s saw %d %d\n", (const char*)label, pinned[0], pinned[7]); }

void run(const char* label, cudaGraphExec_t executable) {
  const int status = cudaGraphLaunch(executable, stream);
  int host[16];
  cudaStreamSynchronize(stream);
  cudaMemcpy(host, a, 32, cudaMemcpyDeviceToHost), cudaMemcpy(host + 8, b, 32, cudaMemcpyDeviceToHost);
  printf("%s %d: %d %d %d %d\n", label, status, host[0], host[7], host[8], host[15]);
}

void describe(const char* label, cudaGraph_t graph) {
  size_t count, roots, edges;
  cudaGraphGetNodes(graph, nullptr, &count), cudaGraphGetRootNodes(graph, nullptr, &roots);
  cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
  std::vector<cudaGraphNode_t> nodes(count);
  cudaGraphGetNodes(graph, nodes.data(), &count);
  printf("%s: %zu roots, %zu edges, types", label, roots, edges);
  for (const cudaGraphNode_t node : nodes) {
    cudaGraphNodeType type;
    size_t before, after;
    cudaGraphNodeGetType(node, &type);
    cudaGraphNodeGetDependencies(node, nullptr, nullptr, &before), cudaGraphNodeGetDependentNodes(node, nullptr, nullptr, &after);
    printf(" %d(%zu,%zu)", type, before, after);
  }
  printf("\n");
}

void by_nodes() {
  cudaGraph_t graph, copy, outer;
  cudaGraphNode_t fill, scale, other, join, sum, back, host, child, found;
  cudaGraphCreate(&graph, 0);
  int times = 3, plus = 1;
  void* arguments[] = {&a, &times, &plus};
  cudaKernelNodeParams kernel = {};
  kernel.func = (void*)affine, kernel.gridDim = dim3(1), kernel.blockDim = dim3(8), kernel.kernelParams = arguments;
  cudaGraphAddKernelNode(&scale, graph, nullptr, 0, &kernel);
  cudaMemsetParams set = {};
  set.dst = a, set.value = 1000, set.elementSize = 4, set.width = 8, set.height = 1;
  cudaGraphAddMemsetNode(&fill, graph, nullptr, 0, &set);
  cudaGraphAddDependencies(graph, &fill, &scale, nullptr, 1);
  arguments[0] = &b, times = 2, plus = 5;
  cudaGraphAddKernelNode(&other, graph, nullptr, 0, &kernel);
  cudaGraphNode_t both[] = {scale, other};
  cudaGraphAddEmptyNode(&join, graph, both, 2);
  void* pair[] = {&a, &b};
  cudaKernelNodeParams adding = {(void*)add<int>, dim3(1), dim3(8), 0, pair, nullptr};
  cudaGraphAddKernelNode(&sum, graph, &join, 1, &adding);
  cudaMemcpy3DParms move = {0};
  move.srcPtr = make_cudaPitchedPtr(a, 32, 8, 1), move.dstPtr = make_cudaPitchedPtr(pinned, 32, 8, 1);
  move.extent = make_cudaExtent(32, 1, 1), move.kind = cudaMemcpyDeviceToHost;
  cudaGraphAddMemcpyNode(&back, graph, &sum, 1, &move);
  cudaHostNodeParams call = {report, (void*)"host"};
  cudaGraphAddHostNode(&host, graph, &back, 1, &call);
  describe("built", graph);

  cudaGraphExec_t executable, second;
  cudaGraphInstantiate(&executable, graph, nullptr, nullptr, 0);
  run("first", executable), run("again", executable);
  plus = 100;
  printf("set %d\n", cudaGraphExecKernelNodeSetParams(executable, other, &kernel));
  run("changed", executable);
  cudaKernelNodeParams kept;
  cudaGraphKernelNodeGetParams(other, &kept);
  printf("kept %d %u %d\n", kept.func == (void*)affine, kept.blockDim.x, *(int*)kept.kernelParams[2]);
  cudaGraphNodeSetEnabled(executable, scale, 0);
  run("disabled", executable);

  cudaGraphClone(&copy, graph), cudaGraphNodeFindInClone(&found, fill, copy);
  set.value = 7, set.elementSize = 2, set.width = 2, set.height = 4, set.pitch = 8;
  cudaGraphMemsetNodeSetParams(found, &set);
  cudaGraphNodeFindInClone(&found, host, copy), cudaGraphDestroyNode(found);
  describe("cloned", copy);
  cudaGraphCreate(&outer, 0);
  cudaGraphAddChildGraphNode(&child, outer, nullptr, 0, copy);
  cudaGraphAddMemcpyNode1D(&back, outer, &child, 1, b, a + 7, 4, cudaMemcpyDeviceToDevice);
  cudaGraphAddMemcpyNodeToSymbol(&sum, outer, &back, 1, table, a, 8, 4, cudaMemcpyDeviceToDevice);
  cudaGraphAddMemcpyNodeFromSymbol(&found, outer, &sum, 1, b + 7, table, 4, 8, cudaMemcpyDeviceToDevice);
  cudaEvent_t done;
  cudaEventCreate(&done), cudaGraphAddEventRecordNode(&join, outer, &found, 1, done);
  cudaGraphDestroy(copy), cudaGraphInstantiateWithFlags(&second, outer, 0), cudaGraphDestroy(outer);
  run("nested", second);
  printf("event %d\n", cudaEventQuery(done));

  cudaGraphAddDependencies(graph, &host, &fill, nullptr, 1);
  printf("cycle %d", cudaGraphInstantiate(&second, graph, 0));
  printf(", twice %d", cudaGraphAddDependencies(graph, &host, &fill, nullptr, 1));
  printf(", removed %d\n", cudaGraphRemoveDependencies(graph, &host, &fill, nullptr, 1));
  cudaGetLastError();
}

cudaGraph_t captured(int plus, bool is_longer) {
  cudaGraph_t graph;
  cudaEvent_t fork, join;
  cudaEventCreate(&fork), cudaEventCreate(&join);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMemsetAsync(a, 0, 32, stream);
  cudaEventRecord(fork, stream), cudaStreamWaitEvent(side, fork);
  affine<<<1, 8, 0, side>>>(b, 0, plus);
  affine<<<1, 8, 0, stream>>>(a, 1, 2);
  cudaEventRecord(join, side), cudaStreamWaitEvent(stream, join);
  add<<<1, 8, 0, stream>>>(a, b);
  if (is_longer) cudaMemcpyAsync(pinned, a, 32, cudaMemcpyDeviceToHost, stream), cudaLaunchHostFunc(stream, report, (void*)"captured");
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

void by_capture() {
  cudaGraphExec_t executable;
  cudaGraphExecUpdateResultInfo result;
  describe("captured", captured(1, true));
  cudaGraphInstantiate(&executable, captured(10, false));
  run("replayed", executable);
  int status = cudaGraphExecUpdate(executable, captured(20, false), &result);
  printf("update %d %d\n", status, result.result);
  run("updated", executable);
  status = cudaGraphExecUpdate(executable, captured(30, true), &result);
  printf("other shape %d %d\n", status, result.result);
  cudaGetLastError();
  run("as before", executable);

  cudaGraph_t graph;
  cudaStreamCaptureStatus state;
  const cudaGraphNode_t* last;
  size_t count;
  int* scratch;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&scratch, 32, stream);
  cudaMemcpyAsync(scratch, a, 32, cudaMemcpyDeviceToDevice, stream);
  cudaStreamGetCaptureInfo(stream, &state, nullptr, &graph, &last, nullptr, &count);
  void* pair[] = {&b, &scratch};
  cudaKernelNodeParams adding = {(void*)add<int>, dim3(1), dim3(8), 0, pair, nullptr};
  cudaGraphNode_t node;
  cudaGraphAddKernelNode(&node, graph, last, count, &adding);
  cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1, cudaStreamSetCaptureDependencies);
  cudaFreeAsync(scratch, stream);
  cudaStreamEndCapture(stream, &graph);
  describe("mixed", graph);
  cudaGraphInstantiate(&executable, graph);
  run("mixed", executable), run("mixed", executable);
}

void with_memory() {
  cudaGraph_t graph;
  cudaGraphNode_t made, copied, freed;
  cudaGraphExec_t executable;
  cudaMemAllocNodeParams wanted = {};
  wanted.bytesize = 32, wanted.poolProps.allocType = cudaMemAllocationTypePinned;
  wanted.poolProps.location.type = cudaMemLocationTypeDevice;
  cudaGraphCreate(&graph, 0), cudaGraphAddMemAllocNode(&made, graph, nullptr, 0, &wanted);
  cudaGraphAddMemcpyNode1D(&copied, graph, &made, 1, wanted.dptr, b, 32, cudaMemcpyDeviceToDevice);
  cudaGraphInstantiate(&executable, graph);
  for (int turn = 0; turn < 2; ++turn) {
    cudaGraphLaunch(executable, stream);
    add<<<1, 8, 0, stream>>>(b, (int*)wanted.dptr);
    printf("freed outside %d\n", cudaFreeAsync(wanted.dptr, stream));
  }
  cudaGraphExecDestroy(executable), cudaGraphDestroy(graph);
  cudaGraphCreate(&graph, 0), cudaGraphAddMemAllocNode(&made, graph, nullptr, 0, &wanted);
  cudaGraphAddMemFreeNode(&freed, graph, &made, 1, wanted.dptr), cudaGraphInstantiate(&executable, graph);
  run("freed inside", executable);
}

int main() {
  nvtxRangePushA("graphs");
  cudaMalloc(&a, 32), cudaMalloc(&b, 32), cudaMallocHost(&pinned, 32), cudaMemset(b, 0, 32);
  cudaStreamCreate(&stream), cudaStreamCreate(&side);
  by_nodes(), by_capture(), with_memory();
  nvtxRangePop();
  return cudaDeviceSynchronize();
}
