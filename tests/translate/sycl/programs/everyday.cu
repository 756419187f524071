// Programs as people write them: error macros, classes that launch, tiles in two dimensions, and CUB.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <device_launch_parameters.h>

#include <algorithm>
#include <cub/cub.cuh>
#include <iostream>
#include <memory>
#include <numeric>
#include <vector>

#include "show.h"

using namespace std;

#define CHECK(call)                                                              \
  do {                                                                           \
    cudaError_t status = (call);                                                 \
    if (status != cudaSuccess) {                                                 \
      cerr << #call << ": " << cudaGetErrorString(status) << endl;               \
      exit(EXIT_FAILURE);                                                        \
    }                                                                            \
  } while (0)
#define GRID_STRIDE(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

template <int TILE>
__global__ void matmul(const float* __restrict__ a, const float* __restrict__ b, float* c, int m, int n, int k) {
  __shared__ float left[TILE][TILE], right[TILE][TILE + 1];
  int row = blockIdx.y * TILE + threadIdx.y, col = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int at = 0; at < k; at += TILE) {
    left[threadIdx.y][threadIdx.x] = row < m && at + threadIdx.x < k ? a[row * k + at + threadIdx.x] : 0;
    right[threadIdx.y][threadIdx.x] = col < n && at + threadIdx.y < k ? b[(at + threadIdx.y) * n + col] : 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < TILE; ++i) sum += left[threadIdx.y][i] * right[i][threadIdx.x];
    __syncthreads();
  }
  if (row < m && col < n) c[row * n + col] = sum;
}

template <class T>
struct Dynamic {
  __device__ inline operator T*() {
    extern __shared__ __align__(sizeof(T)) unsigned char memory[];
    return reinterpret_cast<T*>(memory);
  }
};
template <class T>
__global__ void bitonic(T* data) {
  T* s = Dynamic<T>();
  const unsigned t = threadIdx.x;
  s[t] = data[t];
  __syncthreads();
  for (unsigned k = 2; k <= blockDim.x; k *= 2)
    for (unsigned j = k / 2; j > 0; j /= 2) {
      const unsigned other = t ^ j;
      if (other > t && (s[t] > s[other]) == !(t & k)) {
        T kept = s[t];
        s[t] = s[other], s[other] = kept;
      }
      __syncthreads();
    }
  data[t] = s[t];
}

__device__ float atomicMax(float* address, float value) {
  int old = __float_as_int(*address), assumed;
  do {
    assumed = old;
    old = atomicCAS((int*)address, assumed, __float_as_int(fmaxf(value, __int_as_float(assumed))));
  } while (assumed != old);
  return __int_as_float(old);
}
__device__ float largest = -1.f;
__device__ unsigned long long histogram[2][4];
__constant__ struct { int low, high; } bounds = {10, 90};
extern "C" __global__ void survey(int* v, size_t n) {
  GRID_STRIDE(i, n) {
    if (v[i] < bounds.low || v[i] > bounds.high) continue;
    atomicMax(&largest, v[i] * 0.5f);
    atomicAdd(&histogram[i & 1][v[i] % 4], 1);
  }
}

template <class F>
__global__ void for_each(int n, F f) {
  GRID_STRIDE(i, n) f(i);
}
class Buffer {
 public:
  explicit Buffer(int n) : n_(n) { CHECK(cudaMalloc(reinterpret_cast<void**>(&data_), n * sizeof(float))); }
  ~Buffer() { cudaFree(data_); }
  void fill(int period) {
    float* data = data_;
    for_each<<<(n_ + 63) / 64, 64>>>(n_, [=] __device__(int i) { data[i] = i % period - 2; });
  }
  vector<float> read() const {
    vector<float> host(n_);
    CHECK(cudaMemcpy(host.data(), data_, n_ * sizeof(float), cudaMemcpyDeviceToHost));
    return host;
  }
  float* get() { return data_; }

 private:
  float* data_;
  int n_;
};

struct Highest {
  __device__ int operator()(int a, int b) const { return max(a, b); }
};
__global__ void cub_blocks(int* v) {
  typedef cub::BlockLoad<int, 64, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE> Load;
  typedef cub::BlockStore<int, 64, 4, cub::BLOCK_STORE_TRANSPOSE> Store;
  typedef cub::BlockScan<int, 64> Scan;
  typedef cub::BlockRadixSort<int, 64, 4> Sort;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    Scan::TempStorage scan;
    Sort::TempStorage sort;
  } storage;
  int items[4];
  Load(storage.load).Load(v, items, 250, -3);
  __syncthreads();
  Sort(storage.sort).Sort(items);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items);
  __syncthreads();
  Store(storage.store).Store(v + 256, items, 253);
  __shared__ cub::WarpReduce<int, 8>::TempStorage eights[8];
  const int top = cub::WarpReduce<int, 8>(eights[threadIdx.x / 8]).Reduce(v[threadIdx.x], Highest());
  if (threadIdx.x % 8 == 0) v[600 + threadIdx.x] = top;
}

int main() {
  cudaDeviceProp properties;
  CHECK(cudaGetDeviceProperties(&properties, 0));
  cout << properties.warpSize << ' ' << properties.maxThreadsPerBlock << endl;
  const int m = 21, n = 37, k = 19;
  auto a = make_unique<Buffer>(m * k);
  Buffer b(k * n), c(m * n);
  a->fill(7), b.fill(5);
  dim3 block(16, 16), grid((n + block.x - 1) / block.x, (m + block.y - 1) / block.y);
  matmul<16><<<grid, block>>>(a->get(), b.get(), c.get(), m, n, k);
  CHECK(cudaPeekAtLastError());
  const vector<float> product = c.read();
  cout << accumulate(product.begin(), product.end(), 0.0) << ' ' << product[100] << ' ' << max(m, n) << endl;
  SHOW(bitonic, 1, 512);
  SHOW(survey, 4, 96, 1000);
  float top;
  unsigned long long counts[2][4];
  CHECK(cudaMemcpyFromSymbol(&top, largest, sizeof(float)));
  CHECK(cudaMemcpyFromSymbol(counts, histogram, sizeof(counts)));
  cout << top << ' ' << counts[0][1] << ' ' << counts[1][3] << endl;
  SHOW(cub_blocks, 1, 64);
}
