// The runtime as programs use it: error texts and codes, symbols, pitches, events, graphs and queries.
#include <cstdio>
#include <memory>
#include <string>
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>
#define CUDA_CHECK(call) \
  do { \
    cudaError_t status = (call); \
    if (status != cudaSuccess) printf("failed: %s\n", cudaGetErrorString(status)), fprintf(stderr, "%s\n", #call); \
  } while (0)
#define SAY(value) printf(#value " = %d\n", int(value))
#define TEXT(name) #name
#define EXPANDED_TEXT(name) TEXT(name)
#define NAME_CASE(name) case name: return #name
static const char* name_of(cudaMemcpyKind kind) {
  switch (kind) { NAME_CASE(cudaMemcpyHostToDevice); NAME_CASE(cudaMemcpyDefault); default: return TEXT(cudaLaunchDevice); }
}
__device__ int counter = 5;
__managed__ int managed[2];
namespace tables { __constant__ float scale[2] = {1, 2}; }
struct Free { void operator()(void* p) const { cudaFree(p); } };
__global__ void __launch_bounds__(64, 2) bump(int* cells, size_t pitch, const __grid_constant__ int step) {
  int* row = (int*)((char*)cells + blockIdx.x * pitch);
  row[threadIdx.x] += step * tables::scale[1];
  atomicAdd(&counter, 1);
  managed[1] = warpSize;
}
__global__ void greet() { printf("thread %d of %d, %5.2f %s\n", threadIdx.x, warpSize, 1.5f, "cudaMalloc"); }
static void CUDART_CB done(void* text) { *static_cast<std::string*>(text) += "done"; }
int main() {
  int *cells, host[3][5] = {}, lanes, count, step = 3;
  size_t pitch;
  CUDA_CHECK(cudaMallocPitch(&cells, &pitch, sizeof host[0], 3));
  std::unique_ptr<int, Free> owner(cells);
  CUDA_CHECK(cudaMemset2D(cells, pitch, 0, sizeof host[0], 3));
  cudaStream_t stream;
  CUDA_CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CUDA_CHECK(cudaDeviceSynchronize());
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  bump<<<3, 5, 0, stream>>>(cells, pitch, 1);
  CUDA_CHECK(cudaStreamEndCapture(stream, &graph));
  CUDA_CHECK(cudaGraphInstantiate(&executable, graph));
  for (int i = 0; i < 2; ++i) CUDA_CHECK(cudaGraphLaunch(executable, stream));
  void* arguments[] = {&cells, &pitch, &step};
  CUDA_CHECK(cudaLaunchKernel(bump, 2, 4, arguments, 0, stream));
  std::string text;
  CUDA_CHECK(cudaLaunchHostFunc(stream, done, &text));
  int* scratch;
  CUDA_CHECK(cudaMallocAsync(&scratch, 64, stream));
  CUDA_CHECK(cudaFreeAsync(scratch, stream));
  CUDA_CHECK(cudaStreamSynchronize(stream));
  CUDA_CHECK(cudaMemcpy2D(host, sizeof host[0], cells, pitch, sizeof host[0], 3, cudaMemcpyDefault));
  CUDA_CHECK(cudaMemcpyFromSymbol(&count, counter, sizeof count));
  CUDA_CHECK(cudaDeviceGetAttribute(&lanes, cudaDevAttrWarpSize, 0));
  printf("%d %d %d %d %d %s\n", host[0][0], host[2][4], count, lanes, managed[1], text.c_str());
  cudaPointerAttributes attributes;
  CUDA_CHECK(cudaPointerGetAttributes(&attributes, cells));
  SAY(attributes.type == cudaMemoryTypeDevice);
  SAY(attributes.type);
  SAY(cudaMemcpyDeviceToHost);
  printf("%s %s %s\n", name_of(cudaMemcpyDefault), name_of(cudaMemcpyHostToHost), EXPANDED_TEXT(cudaFree));
  printf("%s %s\n", cudaGetErrorName(cudaErrorMemoryAllocation), cudaGetErrorName(cudaErrorNotReady));
  greet<<<1, 1>>>();
  CUDA_CHECK(cudaDeviceSynchronize());
  CUDA_CHECK(cudaSetDevice(99));
  cudaError_t last = cudaGetLastError();
  printf("%d %s, then %s: %s\n", last, cudaGetErrorName(last), cudaGetErrorName(cudaGetLastError()), cudaGetErrorString(cudaSuccess));
}
