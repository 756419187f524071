// The WMMA API. The numbers are small and whole, so that every sum is exact in any order.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "harness.h"

using namespace nvcuda;

template <int M, int N, int K, class Use, class Stored, class Sum, class LayoutA, class LayoutB>
__global__ void product(Recorder record) {
  __shared__ __align__(32) char raw_a[2048 * sizeof(Stored)], raw_c[3 * 1024 * sizeof(Sum)];
  Stored* const a = (Stored*)raw_a;
  Sum* const c = (Sum*)raw_c + threadIdx.x / 32 * 1024;
  for (int i = threadIdx.x; i < 2048; i += 96) a[i] = Stored(int(mix(i) % 9) - (std::is_unsigned<Stored>::value ? 0 : 4));
  for (int i = threadIdx.x % 32; i < 1024; i += 32) c[i] = Sum(int(mix(i + threadIdx.x) % 50));
  __syncthreads();
  wmma::fragment<wmma::matrix_a, M, N, K, Use, LayoutA> left;
  wmma::fragment<wmma::matrix_b, M, N, K, Use, LayoutB> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> addend, result;
  wmma::load_matrix_sync(left, a + threadIdx.x / 32 * 64, 32);
  wmma::load_matrix_sync(right, a + 512, 32);
  wmma::load_matrix_sync(addend, c, 32, wmma::mem_col_major);
  // One warp of the first wave sits out.
  if (threadIdx.x / 32 != 1) wmma::mma_sync(result, left, right, addend);
  else wmma::fill_fragment(result, Sum(3));
  for (int i = 0; i < result.num_elements; ++i) result.x[i] = result.x[i] + addend.x[i];
  wmma::store_matrix_sync(c, result, 32, wmma::mem_row_major);
  __syncthreads();
  u64 digest = 0;
  for (int i = 0; i < 32; ++i) digest = mix(digest + int(float(c[i * 32 + threadIdx.x % 32])));
  record("product", digest);
  record("sizes", left.num_elements + 100 * right.num_elements + 10000 * result.num_elements);
  if (M == N) {
    digest = 0;
    for (int i = 0; i < result.num_elements; ++i) digest = mix(digest + int(float(result.x[i])));
    record("accumulator layout", digest);
  }
}

__global__ void rounding(Recorder record) { RECORD(wmma::__float_to_tf32(real(0))); }

void run_all() {
  using Rows = wmma::row_major;
  using Columns = wmma::col_major;
  run("half 16x16x16 ", product<16, 16, 16, half, half, float, Rows, Columns>, 1, 96);
  run("half 16x16x16 into half ", product<16, 16, 16, half, half, half, Columns, Rows>, 1, 96);
  run("half 32x8x16 ", product<32, 8, 16, half, half, float, Rows, Rows>, 1, 96);
  run("half 8x32x16 ", product<8, 32, 16, half, half, float, Columns, Columns>, 1, 96);
  run("bfloat16 16x16x16 ", product<16, 16, 16, __nv_bfloat16, __nv_bfloat16, float, Rows, Rows>, 1, 96);
  run("bfloat16 32x8x16 ", product<32, 8, 16, __nv_bfloat16, __nv_bfloat16, float, Columns, Rows>, 1, 96);
  run("tf32 16x16x8 ", product<16, 16, 8, wmma::precision::tf32, float, float, Rows, Columns>, 1, 96);
  run("u8 16x16x16 ", product<16, 16, 16, unsigned char, unsigned char, int, Rows, Columns>, 1, 96);
  run("s8 8x32x16 ", product<8, 32, 16, signed char, signed char, int, Columns, Rows>, 1, 96);
  run("double 8x8x4 ", product<8, 8, 4, double, double, double, Rows, Columns>, 1, 96);
  run("", rounding, 8, 256);
}
