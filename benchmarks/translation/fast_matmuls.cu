// Matmuls with the tiles that people use, in the steps that tutorials take and in some others.
// `portkit translate fast_matmuls.cu --to spec --check` lifts them all.
#include <cassert>
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define FLOAT4(x) (reinterpret_cast<float4*>(&(x))[0])
#define GEMM int M, int N, int K, float alpha, float *A, float *B, float beta, float *C

namespace wmma = nvcuda::wmma;

template <const int BM, const int BN, const int BK, const int TM, const int TN>
__global__ void __launch_bounds__((BM * BN) / (TM * TN), 1) register_tiles(GEMM) {
  const uint threads = BM * BN / (TM * TN);
  assert(threads == blockDim.x);
  const int x = threadIdx.x % (BN / TN), y = threadIdx.x / (BN / TN);
  __shared__ float left[BM * BK];
  __shared__ float right[BK * BN];
  A += blockIdx.y * BM * K;
  B += blockIdx.x * BN;
  C += blockIdx.y * BM * N + blockIdx.x * BN;
  const uint a_row = threadIdx.x / BK, a_column = threadIdx.x % BK, b_row = threadIdx.x / BN, b_column = threadIdx.x % BN;
  float sums[TM * TN] = {0.0}, a[TM] = {0.0}, b[TN] = {0.0};
  for (uint start = 0; start < K; start += BK) {
    for (uint at = 0; at < BM; at += threads / BK) left[(a_row + at) * BK + a_column] = A[(a_row + at) * K + a_column];
    for (uint at = 0; at < BK; at += threads / BN) right[(b_row + at) * BN + b_column] = B[(b_row + at) * N + b_column];
    __syncthreads();
    A += BK;
    B += BK * N;
    for (uint k = 0; k < BK; ++k) {
      for (uint i = 0; i < TM; ++i) a[i] = left[(y * TM + i) * BK + k];
      for (uint j = 0; j < TN; ++j) b[j] = right[k * BN + x * TN + j];
      for (uint i = 0; i < TM; ++i)
        for (uint j = 0; j < TN; ++j) sums[i * TN + j] += a[i] * b[j];
    }
    __syncthreads();
  }
  for (uint i = 0; i < TM; ++i)
    for (uint j = 0; j < TN; ++j)
      C[(y * TM + i) * N + x * TN + j] = alpha * sums[i * TN + j] + beta * C[(y * TM + i) * N + x * TN + j];
}

// B's tile is shuffled so that the threads of a warp read neighbours.
__global__ void shuffled_tile(GEMM) {
  __shared__ float left[8 * 128], right[8 * 128];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  const uint a_row = threadIdx.x / 2, a_four = threadIdx.x % 2, b_row = threadIdx.x / 32, b_four = threadIdx.x % 32;
  A += blockIdx.y * 128 * K;
  B += blockIdx.x * 128;
  C += blockIdx.y * 128 * N + blockIdx.x * 128;
  float sums[8][8] = {}, a[8], b[8];
  for (uint start = 0; start < K; start += 8) {
    float four[4];
    FLOAT4(four) = FLOAT4(A[a_row * K + a_four * 4]);
    for (int i = 0; i < 4; ++i) left[(a_four * 4 + i) * 128 + a_row] = four[i];
    FLOAT4(four[0]) = FLOAT4(B[b_row * N + b_four * 4]);
    for (int i = 0; i < 4; ++i) right[(b_four % 2 * 4 + b_row * 8 + i) * 16 + b_four / 2] = four[i];
    __syncthreads();
    A += 8;
    B += 8 * N;
    for (uint k = 0; k < 8; ++k) {
      for (uint i = 0; i < 8; ++i) a[i] = left[k * 128 + y * 8 + i], b[i] = right[(k * 8 + i) * 16 + x];
      for (uint i = 0; i < 8; ++i)
        for (uint j = 0; j < 8; ++j) sums[i][j] += a[i] * b[j];
    }
    __syncthreads();
  }
  for (uint i = 0; i < 8; ++i) {
    for (uint j = 0; j < 8; ++j) {
      float* target = &C[(y * 8 + i) * N + x * 8 + j];
      if (beta == 0) *target = alpha * sums[i][j];
      else *target = alpha * sums[i][j] + beta * *target;
    }
  }
}

// A block takes 128 x 128, a warp 64 x 64 in four strips, and a lane 8 x 4 of each strip.
namespace warps {

constexpr int SIDE = 128, DEPTH = 16, STRIPS = 4, TM = 8, TN = 4;

template <int THREADS>
__device__ void stage(int N, int K, const float* A, const float* B, float* left, float* right, int thread) {
  for (uint row = 0; row + THREADS / 4 <= SIDE; row += THREADS / 4) {
    const float4 four = reinterpret_cast<const float4*>(&A[(thread / 4 + row) * K + thread % 4 * 4])[0];
    float* target = &left[thread % 4 * 4 * SIDE + thread / 4 + row];
    target[0] = four.x, target[SIDE] = four.y, target[2 * SIDE] = four.z, target[3 * SIDE] = four.w;
  }
  for (uint row = 0; row + THREADS / 32 <= DEPTH; row += THREADS / 32) {
    FLOAT4(right[(thread / 32 + row) * SIDE + thread % 32 * 4]) =
        reinterpret_cast<const float4*>(&B[(thread / 32 + row) * N + thread % 32 * 4])[0];
  }
}

__device__ uint first_row() { return threadIdx.x / 64 * 64 + threadIdx.x % 32 / 4 * TM; }
__device__ uint first_column() { return threadIdx.x / 32 % 2 * 64 + threadIdx.x % 4 * TN; }

__device__ void multiply(float* a, float* b, float* sums, const float* left, const float* right, uint row, uint column) {
  for (uint k = 0; k < DEPTH; ++k) {
    for (uint i = 0; i < TM; ++i) a[i] = left[k * SIDE + row + i];
    for (uint strip = 0; strip < STRIPS; ++strip)
      for (uint j = 0; j < TN; ++j) b[strip * TN + j] = right[k * SIDE + column + strip * 16 + j];
    for (uint strip = 0; strip < STRIPS; ++strip)
      for (uint i = 0; i < TM; ++i)
        for (uint j = 0; j < TN; ++j) sums[i * (STRIPS * TN) + strip * TN + j] += a[i] * b[strip * TN + j];
  }
}

__device__ void finish(int N, float alpha, float beta, const float* sums, float* C) {
  C += (blockIdx.y * SIDE + first_row()) * N + blockIdx.x * SIDE + first_column();
  for (uint strip = 0; strip < STRIPS; ++strip) {
    for (uint i = 0; i < TM; ++i) {
      float4 old = FLOAT4(C[i * N + strip * 16]);
      const int at = i * (STRIPS * TN) + strip * TN;
      old.x = alpha * sums[at] + beta * old.x;
      old.y = alpha * sums[at + 1] + beta * old.y;
      old.z = alpha * sums[at + 2] + beta * old.z;
      old.w = alpha * sums[at + 3] + beta * old.w;
      FLOAT4(C[i * N + strip * 16]) = old;
    }
  }
}

}  // namespace warps

using namespace warps;

__global__ void __launch_bounds__(128) warp_tiles(GEMM) {
  __shared__ __align__(16) float left[DEPTH * SIDE], right[DEPTH * SIDE];
  A += blockIdx.y * SIDE * K;
  B += blockIdx.x * SIDE;
  float sums[TM * STRIPS * TN] = {0.0}, a[TM] = {0.0}, b[STRIPS * TN] = {0.0};
  for (uint start = 0; start < K; start += DEPTH) {
    stage<128>(N, K, A, B, left, right, threadIdx.x);
    __syncthreads();
    multiply(a, b, sums, left, right, first_row(), first_column());
    A += DEPTH;
    B += DEPTH * N;
    __syncthreads();
  }
  finish(N, alpha, beta, sums, C);
}

// Each half of the block fills a buffer of its own, and the halves wait at different barriers.
__global__ void __launch_bounds__(128) halves_take_turns(GEMM) {
  constexpr int TILE = DEPTH * SIDE;
  __shared__ __align__(16) float left[2 * TILE], right[2 * TILE];
  const bool is_second = threadIdx.x >= 64;
  const uint row = first_row(), column = first_column();
  A += blockIdx.y * SIDE * K;
  B += blockIdx.x * SIDE;
  float sums[TM * STRIPS * TN] = {0.0}, a[TM] = {0.0}, b[STRIPS * TN] = {0.0};
  if (is_second == 0) stage<64>(N, K, A, B, left, right, threadIdx.x % 64);
  __syncthreads();
  for (uint start = 0; start < K; start += 2 * DEPTH) {
    if (is_second == 0) {
      multiply(a, b, sums, left, right, row, column);
      __syncthreads();
      if (start + DEPTH < K) multiply(a, b, sums, left + TILE, right + TILE, row, column);
      __syncthreads();
      if (start + 2 * DEPTH < K) stage<64>(N, K, A + 2 * DEPTH, B + 2 * DEPTH * N, left, right, threadIdx.x % 64);
    } else {
      if (start + DEPTH < K) stage<64>(N, K, A + DEPTH, B + DEPTH * N, left + TILE, right + TILE, threadIdx.x % 64);
      __syncthreads();
      multiply(a, b, sums, left, right, row, column);
      __syncthreads();
      if (start + DEPTH < K) multiply(a, b, sums, left + TILE, right + TILE, row, column);
    }
    A += 2 * DEPTH;
    B += 2 * DEPTH * N;
    __syncthreads();
  }
  finish(N, alpha, beta, sums, C);
}

template <class Barrier>
__device__ void start_copies(int N, int K, float* A, float* B, float* left, float* right, Barrier& done) {
  for (uint at = threadIdx.x; at < SIDE * DEPTH; at += 128) {
    cuda::memcpy_async(&left[at % DEPTH * SIDE + at / DEPTH], &A[at / DEPTH * K + at % DEPTH],
                       cuda::aligned_size_t<sizeof(float)>(sizeof(float)), done);
  }
  for (uint at = threadIdx.x * 4; at < SIDE * DEPTH; at += 512)
    cuda::memcpy_async(&right[at], &B[at / SIDE * N + at % SIDE], cuda::aligned_size_t<sizeof(float4)>(sizeof(float4)), done);
}

// Asynchronous copies, with two barriers that change places. The last tile comes after the loop.
__global__ void __launch_bounds__(128) two_barriers(GEMM) {
  constexpr int TILE = DEPTH * SIDE;
  auto block = cooperative_groups::this_thread_block();
  __shared__ cuda::barrier<cuda::thread_scope::thread_scope_block> one;
  __shared__ cuda::barrier<cuda::thread_scope::thread_scope_block> other;
  auto front = &one;
  auto back = &other;
  if (block.thread_rank() == 0) {
    init(&one, block.size());
    init(&other, block.size());
  }
  __syncthreads();
  __shared__ __align__(16) float left[2 * TILE], right[2 * TILE];
  A += blockIdx.y * SIDE * K;
  B += blockIdx.x * SIDE;
  float sums[TM * STRIPS * TN] = {0.0}, a[TM] = {0.0}, b[STRIPS * TN] = {0.0};
  int buffer = 0;
  start_copies(N, K, A, B, left, right, *front);
  for (uint start = 0; start < K - DEPTH; start += DEPTH) {
    start_copies(N, K, A + DEPTH, B + DEPTH * N, left + (1 - buffer) * TILE, right + (1 - buffer) * TILE, *back);
    (*front).arrive_and_wait();
    multiply(a, b, sums, left + buffer * TILE, right + buffer * TILE, first_row(), first_column());
    A += DEPTH;
    B += DEPTH * N;
    buffer = 1 - buffer;
    auto kept = front;
    front = back;
    back = kept;
    __syncthreads();
  }
  (*front).arrive_and_wait();
  multiply(a, b, sums, left + buffer * TILE, right + buffer * TILE, first_row(), first_column());
  finish(N, alpha, beta, sums, C);
}

// Matrices by columns, vectors that are guarded as a whole, and shared arrays whose pointers change places.
__global__ void by_columns(int M, int N, int K, const float* __restrict__ A, const float* __restrict__ B, float* C) {
  __shared__ __align__(16) float first[2 * 8 * 64], second[2 * 8 * 64];
  float *now = first, *next = second;
  const int t = threadIdx.x, top = blockIdx.x << 6, side = blockIdx.y << 6;
  const float4 zero = make_float4(0, 0, 0, 0);
  float4 sums[8];
  for (int j = 0; j < 8; ++j) sums[j] = zero;
  auto fill = [&](float* tile, int start) {
    const int m = top + (t & 15) * 4, k = start + (t >> 4), n = side + (t >> 1), depth = start + (t & 1) * 4;
    ((float4*)tile)[t] = m < M && k < K ? ((const float4*)A)[k * (M / 4) + m / 4] : zero;
    const float4 four = n < N && depth < K ? __ldg((const float4*)(B + (size_t)n * K + depth)) : zero;
    float* target = tile + 512 + (t & 1) * 256 + (t >> 1);
    target[0] = four.x, target[64] = four.y, target[128] = four.z, target[192] = four.w;
  };
  fill(now, 0);
  int start = 0;
  do {
    __syncthreads();
    start += 8;
    fill(next, start);
    for (int k = 0; k < 8; ++k) {
      const float4 a = ((float4*)now)[k * 16 + (t & 15)];
      for (int j = 0; j < 8; ++j) {
        const float b = now[512 + k * 64 + (t >> 4) * 8 + j];
        sums[j].x += a.x * b, sums[j].y += a.y * b, sums[j].z += a.z * b, sums[j].w += a.w * b;
      }
    }
    float* kept = now;
    now = next, next = kept;
  } while (start < K);
  for (int j = 0; j < 8; ++j) {
    const int m = top + (t & 15) * 4, n = side + (t >> 4) * 8 + j;
    if (n >= N) break;
    if (m < M) FLOAT4(C[n * M + m]) = sums[j];
  }
}

// Three stages of asynchronous copies into dynamic shared memory, which the sums then use, and a GELU.
__global__ void __launch_bounds__(256) three_stages(const __nv_bfloat16* A, const __nv_bfloat16* B, const float* bias,
                                                    __nv_bfloat16* C, int M, int N, int K) {
  extern __shared__ __align__(128) char memory[];
  constexpr int PITCH = 40, STAGE = 256 * PITCH;
  __nv_bfloat16* tiles = reinterpret_cast<__nv_bfloat16*>(memory);
  const int warp = threadIdx.x / 32, count = K / 32;
  auto copy = [&](int tile) {
    for (int at = threadIdx.x; at < 512; at += 256) {
      __nv_bfloat16* target = tiles + tile % 3 * STAGE + at / 4 * PITCH + at % 4 * 8;
      __pipeline_memcpy_async(target, A + (blockIdx.y * 128 + at / 4) * K + tile * 32 + at % 4 * 8, 16);
      __pipeline_memcpy_async(target + 128 * PITCH, B + (blockIdx.x * 128 + at / 4) * K + tile * 32 + at % 4 * 8, 16);
    }
  };
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2][4];
  for (int i = 0; i < 8; ++i) wmma::fill_fragment(sums[i / 4][i % 4], 0.f);
  for (int tile = 0; tile < 2; ++tile) {
    if (tile < count) copy(tile);
    __pipeline_commit();
  }
  for (int tile = 0; tile < count; ++tile) {
    __pipeline_wait_prior(1);
    __syncthreads();
    if (tile + 2 < count) copy(tile + 2);
    __pipeline_commit();
    const __nv_bfloat16* held = tiles + tile % 3 * STAGE;
    for (int k = 0; k < 32; k += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, __nv_bfloat16, wmma::row_major> a[2];
      wmma::fragment<wmma::matrix_b, 16, 16, 16, __nv_bfloat16, wmma::col_major> b[4];
      for (int i = 0; i < 2; ++i) wmma::load_matrix_sync(a[i], held + (warp / 2 * 32 + i * 16) * PITCH + k, PITCH);
      for (int j = 0; j < 4; ++j) wmma::load_matrix_sync(b[j], held + (128 + warp % 2 * 64 + j * 16) * PITCH + k, PITCH);
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j) wmma::mma_sync(sums[i][j], a[i], b[j], sums[i][j]);
    }
  }
  __syncthreads();
  float* own = reinterpret_cast<float*>(memory) + warp * 256;
  for (int i = 0; i < 8; ++i) {
    wmma::store_matrix_sync(own, sums[i / 4][i % 4], 16, wmma::mem_row_major);
    __syncwarp();
    for (int at = threadIdx.x % 32; at < 256; at += 32) {
      const int m = blockIdx.y * 128 + warp / 2 * 32 + i / 4 * 16 + at / 16;
      const int n = blockIdx.x * 128 + warp % 2 * 64 + i % 4 * 16 + at % 16;
      const float x = own[at] + bias[n];
      C[m * N + n] = __float2bfloat16(0.5f * x * (1 + erff(x * 0.70710678f)));
    }
    __syncwarp();
  }
}

// One warp a block, and sums in halves.
__global__ void half_sums(const half* __restrict__ A, const half* __restrict__ B, half* __restrict__ C, size_t M, size_t N,
                          size_t K) {
  const size_t row = blockIdx.y * 32, column = blockIdx.x * 8;
  if (row >= M || column >= N) return;
  wmma::fragment<wmma::accumulator, 32, 8, 16, half> sums;
  wmma::fill_fragment(sums, 0.0);
  for (size_t tile = 0; tile < CEIL_DIV(K, 16); ++tile) {
    wmma::fragment<wmma::matrix_a, 32, 8, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 32, 8, 16, half, wmma::row_major> b;
    wmma::load_matrix_sync(a, A + row * K + tile * 16, K);
    wmma::load_matrix_sync(b, B + tile * 16 * N + column, N);
    wmma::mma_sync(sums, a, b, sums);
  }
  wmma::store_matrix_sync(C + row * N + column, sums, N, wmma::mem_row_major);
}

// Any sizes, through padded tiles, with the next tile's halves waiting in registers.
__global__ void ragged_fragments(const half* A, const half* B, float* C, int M, int N, int K) {
  __shared__ __align__(32) half left[32][24], right[16][40];
  __shared__ __align__(32) float result[32][32];
  const int t = threadIdx.x, warp = t / 32, top = blockIdx.y * 32, side = blockIdx.x * 32;
  uint2 waiting;
  auto fetch = [&](int start) {
    const int m = top + t / 4, k = start + t % 4 * 4;
    waiting = m < M && k < K ? *(const uint2*)&A[m * K + k] : make_uint2(0, 0);
  };
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
  wmma::fill_fragment(sums, 0.f);
  fetch(0);
  for (int start = 0; start < K; start += 16) {
    *(uint2*)&left[t / 4][t % 4 * 4] = waiting;
    for (int at = t; at < 512; at += blockDim.x) {
      const int k = start + at / 32, n = side + at % 32;
      right[at / 32][at % 32] = k < K && n < N ? B[k * N + n] : __float2half(0.f);
    }
    __syncthreads();
    fetch(start + 16);
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
    wmma::load_matrix_sync(a, &left[warp / 2 * 16][0], 24);
    wmma::load_matrix_sync(b, &right[0][warp % 2 * 16], 40);
    wmma::mma_sync(sums, a, b, sums);
    __syncthreads();
  }
  wmma::store_matrix_sync(&result[warp / 2 * 16][warp % 2 * 16], sums, 32, wmma::mem_row_major);
  __syncthreads();
  for (int at = t; at < 1024; at += blockDim.x)
    if (top + at / 32 < M && side + at % 32 < N) C[(top + at / 32) * N + side + at % 32] = result[at / 32][at % 32];
}

// The body of the kernels below, which differ in where their sizes and their tiles come from.
__device__ void small_tile(const float* A, const float* B, float* C, int M, int N, int K, int top, int side) {
  __shared__ float left[2][16][64], right[2][16][64];
  const int x = threadIdx.x, y = threadIdx.y, t = y * 16 + x;
  float sums[4][4] = {};
  for (int tile = 0; tile <= CEIL_DIV(K, 16); ++tile) {
    for (int i = 0; i < 4; ++i) {
      const int m = min(top + y + 16 * i, M - 1), k = tile * 16 + t / 64 + 4 * i, n = side + t % 64;
      left[tile & 1][x][y + 16 * i] = tile * 16 + x < K ? A[m * K + tile * 16 + x] : 0;
      right[tile & 1][t / 64 + 4 * i][t % 64] = k < K && n < N ? B[k * N + n] : 0;
    }
    for (int k = 0; k < 16 && tile > 0; ++k)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j) sums[i][j] += left[(tile - 1) & 1][k][y * 4 + i] * right[(tile - 1) & 1][k][x * 4 + j];
    __syncthreads();
  }
  for (int i = 0; i < 4 && top + y * 4 + i < M; ++i)
    for (int j = 0; j < 4 && side + x * 4 + j < N; ++j) C[(top + y * 4 + i) * N + side + x * 4 + j] = sums[i][j];
}

__global__ void square(const float* A, const float* B, float* C, int n) {
  small_tile(A, B, C, n, n, n, blockIdx.y * 64, blockIdx.x * 64);
}

__global__ void fixed_sizes(const float* A, const float* B, float* C) {
  small_tile(A, B, C, 200, 256, 512, blockIdx.y * 64, blockIdx.x * 64);
}

// No shared memory at all.
__global__ void registers_alone(const double* A, const double* B, double* C, int M, int N, int K) {
  const int top = (blockIdx.y * blockDim.y + threadIdx.y) * 4, side = (blockIdx.x * blockDim.x + threadIdx.x) * 4;
  if (top >= M || side >= N) return;
  double sums[4][4] = {};
  for (int k = 0; k < K; ++k)
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 4; ++j) sums[i][j] += A[(top + i) * K + k] * B[k * N + side + j];
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) C[(top + i) * N + side + j] = sums[i][j];
}

// Two buffers, a prefetch into registers, guards on every edge, and rows of any pitch. A's tile is swizzled.
__global__ void two_buffers(const float* A, int lda, const float* B, int ldb, float* C, int ldc, int M, int N, int K) {
  __shared__ float left[2][8][32], right[2][8][32];
  const int t = threadIdx.y * 8 + threadIdx.x, top = blockIdx.y * 32, first = blockIdx.x * 32;
  float a[4], b[4], sums[4][4] = {};
  auto fetch = [&](int start) {
    for (int i = 0; i < 4; ++i) {
      const int m = top + i * 8 + t / 8, k = start + i * 2 + t / 32;
      a[i] = m < M && start + t % 8 < K ? A[m * lda + start + t % 8] : 0.f;
      b[i] = k < K && first + t % 32 < N ? B[k * ldb + first + t % 32] : 0.f;
    }
  };
  auto keep = [&](int buffer) {
    for (int i = 0; i < 4; ++i) {
      left[buffer][t % 8][(i * 8 + t / 8) ^ (t % 8 * 4)] = a[i];
      right[buffer][i * 2 + t / 32][t % 32] = b[i];
    }
  };
  fetch(0);
  keep(0);
  __syncthreads();
  int current = 0;
  for (int tile = 0; tile < CEIL_DIV(K, 8); ++tile) {
    const bool has_next = (tile + 1) * 8 < K;
    if (has_next) fetch((tile + 1) * 8);
    for (int k = 0; k < 8; ++k)
      for (int i = 0; i < 4; ++i)
        for (int j = 0; j < 4; ++j)
          sums[i][j] += left[current][k][(threadIdx.y * 4 + i) ^ (k * 4)] * right[current][k][threadIdx.x + j * 8];
    current ^= 1;
    if (has_next) keep(current);
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) {
      const int m = top + threadIdx.y * 4 + i, n = first + threadIdx.x + j * 8;
      if (m < M && n < N) C[m * ldc + n] = sums[i][j];
    }
  }
}

__global__ void tf32_fragments(const float* a, const float* b, float* c, int M, int N, int K) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 16, col = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
  if (row >= M || col >= N) return;
  wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> fa;
  wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::row_major> fb;
  wmma::fragment<wmma::accumulator, 16, 16, 8, float> acc;
  wmma::fill_fragment(acc, 0.0f);
  for (int k = 0; k < K; k += 8) {
    wmma::load_matrix_sync(fa, a + row * K + k, K);
    wmma::load_matrix_sync(fb, b + k * N + col, N);
    for (int i = 0; i < fa.num_elements; i++) fa.x[i] = wmma::__float_to_tf32(fa.x[i]);
    for (int i = 0; i < fb.num_elements; i++) fb.x[i] = wmma::__float_to_tf32(fb.x[i]);
    wmma::mma_sync(acc, fa, fb, acc);
  }
  wmma::store_matrix_sync(c + row * N + col, acc, N, wmma::mem_row_major);
}

__global__ void byte_fragments(const signed char* a, const signed char* b, int* c, int M, int N, int K) {
  const int row = blockIdx.y * 16, col = blockIdx.x * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, signed char, wmma::row_major> fa;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, signed char, wmma::col_major> fb;
  wmma::fragment<wmma::accumulator, 16, 16, 16, int> acc;
  wmma::load_matrix_sync(acc, c + row * N + col, N, wmma::mem_row_major);
  for (int k = 0; k < K; k += 16) {
    wmma::load_matrix_sync(fa, a + row * K + k, K);
    wmma::load_matrix_sync(fb, b + col * K + k, K);
    wmma::mma_sync(acc, fa, fb, acc);
  }
  wmma::store_matrix_sync(c + row * N + col, acc, N, wmma::mem_row_major);
}

void launch(float* a, float* b, float* c, half* x, half* y, half* z, __nv_bfloat16* u, __nv_bfloat16* v, __nv_bfloat16* w,
            float* bias, double* p, double* q, double* r, signed char* s, signed char* t, int* sums, int m, int n, int k) {
  const dim3 large(CEIL_DIV(n, 128), CEIL_DIV(m, 128)), small(CEIL_DIV(n, 64), CEIL_DIV(m, 64)), threads(16, 16);
  register_tiles<128, 128, 8, 8, 8><<<large, 256>>>(m, n, k, 2, a, b, 1, c);
  shuffled_tile<<<large, 256>>>(m, n, k, 2, a, b, 1, c);
  warp_tiles<<<large, 128>>>(m, n, k, 2, a, b, 1, c);
  halves_take_turns<<<large, 128>>>(m, n, k, 2, a, b, 1, c);
  two_barriers<<<large, 128>>>(m, n, k, 2, a, b, 1, c);
  by_columns<<<dim3(small.y, small.x), 128>>>(m, n, k, a, b, c);
  three_stages<<<large, 256, 3 * 256 * 40 * 2>>>(u, v, bias, w, m, n, k);
  half_sums<<<dim3(CEIL_DIV(n, 8), CEIL_DIV(m, 32)), 32>>>(x, y, z, m, n, k);
  ragged_fragments<<<dim3(CEIL_DIV(n, 32), CEIL_DIV(m, 32)), 128>>>(x, y, c, m, n, k);
  square<<<dim3(small.x, small.x), threads>>>(a, b, c, n);
  fixed_sizes<<<dim3(4, 4), threads>>>(a, b, c);
  two_buffers<<<dim3(CEIL_DIV(n, 32), CEIL_DIV(m, 32)), dim3(8, 8)>>>(a, k, b, n, c, n, m, n, k);
  tf32_fragments<<<dim3(CEIL_DIV(m, 32), CEIL_DIV(n, 32)), dim3(64, 2)>>>(a, b, c, m, n, k);
  byte_fragments<<<dim3(n / 16, m / 16), 32>>>(s, t, sums, m, n, k);
  registers_alone<<<small, threads>>>(p, q, r, m, n, k);
}
