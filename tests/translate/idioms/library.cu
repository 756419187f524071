// libcu++, pipelines, and WMMA in other shapes and types.
#include "show.h"
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/std/array>
#include <cuda/std/bit>
#include <cuda/std/cmath>
#include <cuda/std/limits>
#include <cuda/std/numeric>
#include <cuda/std/tuple>
#include <cuda/std/utility>
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>
namespace wm = nvcuda::wmma;
KERNEL(standard_parts) {
  cuda::std::array<int, 3> three{in[threadIdx.x], 2, 3};
  auto [a, b] = cuda::std::make_tuple(three[0], three.size());
  cuda::std::pair<int, float> pair{a, b};
  cuda::std::swap(three[0], three[2]);
  three.fill(three[0] + three[2]);
  cuda::atomic_ref<int, cuda::thread_scope_device>(out[200]).fetch_max(a, cuda::memory_order_relaxed);
  out[threadIdx.x] = three[1] + pair.second + cuda::std::numeric_limits<short>::max() + cuda::std::popcount(unsigned(a)) +
                     cuda::std::bit_cast<int>(float(a)) % 1000 + cuda::std::sqrt(float(a * a));
  const unsigned char bits = a * 2;
  auto [first, second, third] = three;
  out[300 + threadIdx.x] = cuda::std::countl_zero(bits) + 10 * cuda::std::countr_one(unsigned(a)) + 100 * cuda::std::rotr(bits, a) +
                           100000 * cuda::std::bit_ceil(unsigned(a)) + cuda::std::bit_floor(bits) + third +
                           cuda::std::accumulate(three.begin(), three.end(), 0) + cuda::std::get<1>(three);
}
KERNEL(barriers) {
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int staged[128];
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  __pipeline_memcpy_async(&staged[threadIdx.x], &in[threadIdx.x], sizeof(int));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  barrier.arrive_and_wait();
  out[threadIdx.x] = staged[127 - threadIdx.x];
}
template <class In, class Sum, int M, int N>
__global__ void product(const int* in, int* out) {
  __shared__ __align__(32) In a[512];
  __shared__ __align__(32) Sum c[256];
  for (int i = threadIdx.x; i < 512; i += blockDim.x) a[i] = In(float(in[i] % 7 - 3));
  __syncthreads();
  if (threadIdx.x / warpSize == 1) {
    wm::fragment<wm::matrix_a, M, N, 16, In, wm::row_major> left;
    wm::fragment<wm::matrix_b, M, N, 16, In, wm::col_major> right;
    wm::fragment<wm::accumulator, M, N, 16, Sum> sum;
    wm::fill_fragment(sum, 0);
    wm::load_matrix_sync(left, a, 16);
    wm::load_matrix_sync(right, a, 16);
    wm::mma_sync(sum, left, right, sum);
    wm::store_matrix_sync(c, sum, M, wm::mem_col_major);
    for (int i = 0; i < sum.num_elements; ++i) out[256 + threadIdx.x * 8 + i] = int(sum.x[i]);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += blockDim.x) out[i] = int(c[i]);
}
int main() {
  SHOW(standard_parts);
  SHOW(barriers);
  show("bfloat16 32x8", product<__nv_bfloat16, float, 32, 8>, 96);
  show("half 8x32", product<half, half, 8, 32>, 96);
  show("int8 8x32", product<signed char, int, 8, 32>, 96);
  show("bfloat16 8x32", product<__nv_bfloat16, float, 8, 32>, 96);
  show("int8 16x16", product<signed char, int, 16, 16>, 96);
}
