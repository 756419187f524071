// Launches, variables, streams, errors and printing.
#include <cassert>
#include <cub/cub.cuh>
#include <vector>

#include "show.h"

#define CONSTANT __constant__
#define COUNTER(name) __device__ int name##_count = 3
#define KERNEL(name) __global__ void name(int* v)
#define ANNOUNCED(kernel) (puts(#kernel), kernel)
#define GRID(grid, block) <<< grid, block >>>

struct Settings { int scale, shift[2]; };
CONSTANT Settings settings;
__constant__ float taps[] = {1, 2, 4}, bias;
__device__ const int primes[3] = {2, 3, 5};
__device__ int* target;
__managed__ int calls = 10;
COUNTER(visit);
namespace inner { __device__ int level = 6; }
namespace { __device__ int unnamed = 8; }

__device__ int shadowed(int bias) {
  int x = 1, taps = 2;
  return bias + taps + x;
}
__global__ void variables(int* v) {
  const int t = threadIdx.x;
  v[t] = v[t] * settings.scale + settings.shift[t & 1] + taps[t % 3] + bias + primes[t % 3] + inner::level + unnamed +
         shadowed(t) + sizeof taps;
  atomicAdd(&visit_count, 1), atomicAdd(&calls, 2);
  target[t] = t;
}

struct Owner {
  int* data;
  Owner(int* data) : data(data) {}
  Owner(const Owner&) = delete;
  operator int*() const { return data; }
};
__global__ void optional(int* v, const int* other, Settings with, int add = 4) { v[threadIdx.x] = !other + with.scale + add; }
__global__ void same_name(int* v, float x) { v[threadIdx.x] = 2 * x; }
__global__ void same_name(int* v, int x) { v[threadIdx.x] = 3 * x; }
template <int Step, class Function>
__global__ void each(int* v, Function function) { v[threadIdx.x * Step] = function(v[threadIdx.x * Step]); }
template <int By>
__global__ void add(int* v) { v[threadIdx.x] += By; }
namespace inner { __global__ void twice(int* v) { v[threadIdx.x] *= 2; } }
KERNEL(negate) { v[threadIdx.x] = -v[threadIdx.x]; }
struct Square { __host__ __device__ int operator()(int x) const { return x * x; } };

__global__ void slow_fill(int* v, int rounds) {
  unsigned x = threadIdx.x;
  for (int i = 0; i < rounds; ++i) x = x * x + 12345u + i;
  v[threadIdx.x] = x % 1000;
}

__global__ void blockwise(int* v) {
  using Reduce = cub::BlockReduce<int, 80>;
  using Scan = cub::BlockScan<int, 80>;
  __shared__ typename Reduce::TempStorage reducing;
  __shared__ typename Scan::TempStorage scanning;
  int pair[2] = {v[threadIdx.x], 1}, total;
  const int sum = Reduce(reducing).Sum(pair[0], 70);
  Scan(scanning).ExclusiveSum(pair, pair, total);
  v[threadIdx.x] = pair[1] + total + (threadIdx.x ? 0 : sum);
}

__global__ void speak(const char* text, int width) {
  printf("thread %u: %s|%*d|%5.2f|%lld|%c|%%|%#x|%e\n", threadIdx.x, text, width, -7, 2.5f, 1ll << 40, 'z', 255, 1e-3);
  if (threadIdx.x == 1) printf("%s\n", "literal");
}
__global__ void insist(int most) { assert(threadIdx.x < most); }

void CUDART_CB note(void* values) { printf("callback %d\n", *static_cast<int*>(values)); }

void symbols() {
  int *v = fresh(), visits, *level;
  const Settings chosen{3, {5, 7}};
  const float last = 9;
  int* upper = v + 512;
  cudaMemcpyToSymbol(settings, &chosen, sizeof chosen);
  cudaMemcpyToSymbol(taps, &last, sizeof last, 2 * sizeof last);
  cudaMemcpyToSymbol(target, &upper, sizeof upper);
  cudaGetSymbolAddress((void**)&level, inner::level);
  cudaMemset(level, 1, 1);
  calls += 5;
  variables<<<1, 64>>>(v);
  show("variables", v);
  cudaMemcpyFromSymbol(&visits, visit_count, sizeof visits);
  printf("%d %d %s\n", visits, calls, cudaGetErrorName(cudaMemcpyToSymbol(bias, &chosen, sizeof chosen)));
  cudaGetLastError();
}

void launches() {
  int* v = fresh();
  optional<<<1, 8>>>(Owner(v), 0, {2, {}}, 1);
  optional<<<1, 4>>>(v + 8, NULL, Settings{6});
  same_name<<<1, 2>>>(v + 12, 1.5f), same_name<<<1, 2>>>(v + 14, 5);
  each<2><<<1, 20>>>(v, Square());
  void (*table[])(int*) = {add<10>, &inner::twice};
  for (auto kernel : table) kernel<<<1, 40>>>(v);
  if (v) table[0] = ANNOUNCED(negate);
  table[0]<<<1, 3>>>(v);
  void* arguments[] = {&v};
  cudaLaunchKernel((void*)add<100>, 1, 34, arguments, 0, nullptr);
  if (v) ::inner::twice GRID(1, 5) (v);
  show("launches", v);
}

void streams() {
  int *v = fresh(), *device, *pinned;
  cudaStream_t first, second;
  cudaEvent_t start, filled;
  cudaMalloc(&device, count * sizeof(int)), cudaMallocHost(&pinned, count * sizeof(int));
  cudaStreamCreate(&first), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreate(&start), cudaEventCreate(&filled);
  cudaEventRecord(start);
  slow_fill<<<1, 64, 0, first>>>(device, 3000000);
  add<1><<<1, 64>>>(device);
  inner::twice<<<1, 64, 0, first>>>(device);
  cudaEventRecord(filled, first);
  cudaStreamWaitEvent(second, filled);
  cudaMemcpyAsync(pinned, device, 64 * sizeof(int), cudaMemcpyDeviceToHost, second);
  cudaLaunchHostFunc(second, note, pinned);
  cudaStreamSynchronize(second);
  float time = -1;
  const cudaError_t timed = cudaEventElapsedTime(&time, start, filled);
  printf("%d %d %d %d\n", timed, time > 0, cudaEventQuery(filled), cudaStreamQuery(second));

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal);
  add<10><<<1, 64, 0, first>>>(device);
  cudaStreamEndCapture(first, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, first);
  cudaMemcpy2D(v, 40, device, 32, 24, 8, cudaMemcpyDeviceToDevice);
  show("streams", v);
  cudaStreamDestroy(first), cudaStreamDestroy(second), cudaFreeHost(pinned), cudaFree(device);
}

void errors() {
  int *device, local[4];
  const auto say = [](cudaError_t error) { printf("%d %s: %s\n", error, cudaGetErrorName(error), cudaGetErrorString(error)); };
  say(cudaMalloc(&device, size_t(1) << 50));
  say(cudaPeekAtLastError()), say(cudaGetLastError()), say(cudaGetLastError());
  cudaMalloc(&device, 8);
  say(cudaMemcpy(nullptr, local, 16, cudaMemcpyHostToDevice)), say(cudaFree(local)), say(cudaSetDevice(99));
  cudaGetLastError();
  add<1><<<1, 2048>>>(device);
  printf("%d ", cudaGetLastError() != cudaSuccess);
  add<1><<<0, 1>>>(device);
  printf("%d\n", cudaGetLastError() != cudaSuccess);
  insist<<<1, 2>>>(2);
  say(cudaDeviceSynchronize());
  insist<<<1, 2>>>(1);
  say(cudaDeviceSynchronize()), say(cudaMalloc(&device, 8));
}

int main() {
  symbols(), launches(), streams();
  SHOW(blockwise, 1, 80);
  char* text;
  cudaMallocManaged(&text, 8);
  strcpy(text, "made");
  speak<<<1, 3>>>(text, 4);
  puts("the host is first");
  cudaDeviceSynchronize();
  errors();
}
