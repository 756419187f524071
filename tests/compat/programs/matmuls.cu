// Whole matmuls on tensor cores, and fragments that are only used element by element. The numbers are small and
// whole, so that every sum is exact in any order.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include "harness.h"

using namespace nvcuda;

constexpr int TILE = 64, DEPTH = 32, PITCH = DEPTH + 8;

// Both have A by rows and B by columns. A block of four warps takes 64 x 64 of the result, and a warp 32 x 32.
__device__ inline void stage(half (*tile)[PITCH], const half* source, int k) {
#pragma unroll
  for (int pass = 0; pass < 2; ++pass) {
    const int row = pass * 32 + threadIdx.x / 4, column = threadIdx.x % 4 * 8;
    *(uint4*)&tile[row][column] = *(const uint4*)&source[row * k + column];
  }
}

__global__ void __launch_bounds__(128) wmma_matmul(const half* a, const half* b, float* c, int n, int k) {
  __shared__ __align__(32) half left[TILE][PITCH], right[TILE][PITCH];
  const int row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2][2];
  for (int i = 0; i < 4; ++i) wmma::fill_fragment(sums[i / 2][i % 2], 0.f);
#pragma unroll 1
  for (int start = 0; start < k; start += DEPTH) {
    stage(left, a + blockIdx.y * TILE * k + start, k);
    stage(right, b + blockIdx.x * TILE * k + start, k);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; step += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> rows[2];
      wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> columns[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        wmma::load_matrix_sync(rows[i], &left[row + 16 * i][step], PITCH);
        wmma::load_matrix_sync(columns[i], &right[column + 16 * i][step], PITCH);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) wmma::mma_sync(sums[i / 2][i % 2], rows[i / 2], columns[i % 2], sums[i / 2][i % 2]);
    }
    __syncthreads();
  }
  c += (blockIdx.y * TILE + row) * n + blockIdx.x * TILE + column;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    wmma::store_matrix_sync(c + i / 2 * 16 * n + i % 2 * 16, sums[i / 2][i % 2], n, wmma::mem_row_major);
}

__device__ inline void load_four(u32 (&held)[4], const half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(held[0]), "=r"(held[1]), "=r"(held[2]), "=r"(held[3])
               : "r"(u32(__cvta_generic_to_shared(row))));
}

__global__ void __launch_bounds__(128) mma_matmul(const half* a, const half* b, float* c, int n, int k) {
  __shared__ __align__(32) half left[TILE][PITCH], right[TILE][PITCH];
  const int row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32, lane = threadIdx.x % 32;
  float sums[2][4][4] = {};
#pragma unroll 1
  for (int start = 0; start < k; start += DEPTH) {
    stage(left, a + blockIdx.y * TILE * k + start, k);
    stage(right, b + blockIdx.x * TILE * k + start, k);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; step += 16) {
      u32 rows[2][4], columns[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        load_four(rows[i], &left[row + 16 * i + lane % 16][step + lane / 16 * 8]);
        load_four(columns[i], &right[column + 16 * i + lane / 16 * 8 + lane % 8][step + lane / 8 % 2 * 8]);
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float* sum = sums[i / 4][i % 4];
        const u32 *x = rows[i / 4], *y = columns[i / 2 % 2] + i % 2 * 2;
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                     : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
      }
    }
    __syncthreads();
  }
  c += (blockIdx.y * TILE + row + lane / 4) * n + blockIdx.x * TILE + column + lane % 4 * 2;
#pragma unroll
  for (int i = 0; i < 32; ++i) c[(i / 16 * 16 + i / 2 % 2 * 8) * n + i / 4 % 4 * 8 + i % 2] = sums[i / 16][i / 4 % 4][i % 4];
}

void multiply(const char* name, void (*kernel)(const half*, const half*, float*, int, int)) {
  const int m = 64, n = 128, k = 96;
  std::vector<half> operands((m + n) * k);
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = __float2half(int(mix(i) % 9) - 4);
  std::vector<float> result(m * n);
  half* a;
  float* c;
  CHECK(cudaMalloc(&a, operands.size() * sizeof(half)));
  CHECK(cudaMalloc(&c, result.size() * sizeof(float)));
  CHECK(cudaMemcpy(a, operands.data(), operands.size() * sizeof(half), cudaMemcpyHostToDevice));
  kernel<<<dim3(n / TILE, m / TILE), 128>>>(a, a + m * k, c, n, k);
  CHECK(cudaMemcpy(result.data(), c, result.size() * sizeof(float), cudaMemcpyDeviceToHost));
  u64 digest = 0;
  for (float value : result) digest = mix(digest + int(value));
  printf("%s\t%016llx\n", name, digest);
}

// The first wave's warps stay together, the second's part, and the last wave has one warp.
constexpr int WARPS = 5;

template <class T, class Sum, class LayoutA, class LayoutB>
__global__ void fragments(Recorder record, wmma::layout_t layout) {
  __shared__ __align__(32) char raw_a[WARPS * 512 * sizeof(T)], raw_c[WARPS * 256 * sizeof(Sum)];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  T* const a = (T*)raw_a + warp * 512;
  Sum* const c = (Sum*)raw_c + warp * 256;
  for (int i = lane; i < 512; i += 32) a[i] = T(int(mix(i + warp * 512) % 7) + (std::is_unsigned<T>::value ? 125 : -3));
  for (int i = lane; i < 256; i += 32) c[i] = Sum(int(mix(i + threadIdx.x) % 50));
  __syncwarp();
  // It must not reach the other warp of the wave.
  if (!std::is_integral<T>::value && threadIdx.x == 0) a[37] = a[300] = T(bit_cast<float>(0x7f800000));
  __syncwarp();
  wmma::fragment<wmma::matrix_a, 16, 16, 16, T, LayoutA> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, T, LayoutB> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, Sum> addend, result;
  if (warp % 2) wmma::load_matrix_sync(left, a + 256, 16);
  else wmma::load_matrix_sync(left, a, 16);
  wmma::load_matrix_sync(right, a + 256, 16);
  wmma::load_matrix_sync(addend, c, 16, layout);
  for (int i = 0; i < right.num_elements; ++i) right.x[i] = T(float(right.x[i]) + 1.f);
  wmma::mma_sync(result, left, right, addend);
  if (warp != 2) wmma::mma_sync(result, left, right, result);
  for (int i = 0; i < result.num_elements; ++i) result.x[i] = result.x[i] + Sum(warp) * addend.x[i];
  wmma::store_matrix_sync(c, result, 16, layout);
  __syncwarp();
  u64 digest = 0;
  for (int i = lane; i < 256; i += 32) digest = mix(digest + result_bits(float(c[i]) + 0.f));
  record("fragments", digest);
}

__device__ inline u64 digest_of(const u32 (&x)[4]) { return mix(x[0] + mix(x[1] + mix(x[2] + mix(x[3])))); }

__global__ void matrix_loads(Recorder record) {
  __shared__ __align__(16) u16 rows[128][8];
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) rows[i / 8][i % 8] = mix(i);
  __syncthreads();
  const u32 address = __cvta_generic_to_shared(rows[mix(threadIdx.x) % 128]);
  u32 x[4] = {};
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(x[0]) : "r"(address));
  record("x1", digest_of(x));
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];" : "=r"(x[0]) : "r"(address));
  record("x1.trans", digest_of(x));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(x[0]), "=r"(x[1]) : "r"(address));
  record("x2", digest_of(x));
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(x[0]), "=r"(x[1]) : "r"(address));
  record("x2.trans", digest_of(x));
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(address));
  record("x4", digest_of(x));
  if (threadIdx.x / 32 != 1)
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(address));
  record("x4.trans", digest_of(x));
}

void run_all() {
  using Rows = wmma::row_major;
  using Columns = wmma::col_major;
  multiply("WMMA", wmma_matmul);
  multiply("mma.sync", mma_matmul);
  run("half ", fragments<half, float, Rows, Rows>, 1, 32 * WARPS, wmma::mem_row_major);
  run("half by columns ", fragments<half, float, Columns, Columns>, 1, 32 * WARPS, wmma::mem_col_major);
  run("half into half ", fragments<half, half, Rows, Columns>, 1, 32 * WARPS, wmma::mem_row_major);
  run("bfloat16 ", fragments<__nv_bfloat16, float, Columns, Rows>, 1, 32 * WARPS, wmma::mem_col_major);
  run("s8 ", fragments<signed char, int, Rows, Rows>, 1, 32 * WARPS, wmma::mem_row_major);
  run("u8 ", fragments<unsigned char, int, Rows, Columns>, 1, 32 * WARPS, wmma::mem_col_major);
  run("", matrix_loads, 1, 96);
}
