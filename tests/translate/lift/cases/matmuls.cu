// Fast matmuls: register-tiled, vectorised, warp-tiled, and on tensor cores.
#include <cstdint>
#include <cuda_fp16.h>
#include <mma.h>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define FLOAT4(x) (reinterpret_cast<float4*>(&(x))[0])

// Each thread has a column of sums, and the pointers move.
template <int BM, int BN, int BK, int TM>
__global__ void columns(int M, int N, int K, float alpha, const float* A, const float* B, float beta, float* C) {
  __shared__ float left[BM * BK], right[BK * BN];
  const uint column = threadIdx.x % BN, band = threadIdx.x / BN;
  A += blockIdx.y * BM * K;
  B += blockIdx.x * BN;
  C += blockIdx.y * BM * N + blockIdx.x * BN;
  float sums[TM] = {0.0};
  for (uint start = 0; start < K; start += BK) {
    left[threadIdx.x] = A[threadIdx.x / BK * K + threadIdx.x % BK];
    right[threadIdx.x] = B[band * N + column];
    __syncthreads();
    A += BK;
    B += BK * N;
    for (uint k = 0; k < BK; ++k) {
      float held = right[k * BN + column];
      for (uint i = 0; i < TM; ++i) sums[i] += left[(band * TM + i) * BK + k] * held;
    }
    __syncthreads();
  }
  for (uint i = 0; i < TM; ++i) C[(band * TM + i) * N + column] = alpha * sums[i] + beta * C[(band * TM + i) * N + column];
}

// float4 loads, A's tile transposed and B's padded, and an epilogue in vectors.
template <int BM, int BN, int BK, int TM, int TN>
__global__ void vectors(int M, int N, int K, float alpha, float* A, float* B, float beta, float* C) {
  constexpr int PITCH = BN + 5;
  __shared__ float left[BK * BM], right[BK * PITCH];
  const int x = threadIdx.x % (BN / TN), y = threadIdx.x / (BN / TN);
  const uint a_row = threadIdx.x / (BK / 4), a_column = threadIdx.x % (BK / 4) * 4;
  const uint b_row = threadIdx.x / (BN / 4), b_column = threadIdx.x % (BN / 4) * 4;
  A += blockIdx.y * BM * K;
  B += blockIdx.x * BN;
  C += (blockIdx.y * BM + y * TM) * N + blockIdx.x * BN + x * TN;
  float sums[TM * TN] = {0.0}, a[TM], b[TN];
  for (uint start = 0; start < K; start += BK, A += BK, B += BK * N) {
    float4 four = FLOAT4(A[a_row * K + a_column]);
    left[a_column * BM + a_row] = four.x;
    left[(a_column + 1) * BM + a_row] = four.y;
    left[(a_column + 2) * BM + a_row] = four.z;
    left[(a_column + 3) * BM + a_row] = four.w;
    four = FLOAT4(B[b_row * N + b_column]);
    float* target = &right[b_row * PITCH + b_column];
    target[0] = four.x, target[1] = four.y, target[2] = four.z, target[3] = four.w;
    __syncthreads();
    for (uint k = 0; k < BK; ++k) {
      for (uint i = 0; i < TM; ++i) a[i] = left[k * BM + y * TM + i];
      for (uint j = 0; j < TN; ++j) b[j] = right[k * PITCH + x * TN + j];
      for (uint i = 0; i < TM; ++i)
        for (uint j = 0; j < TN; ++j) sums[i * TN + j] += a[i] * b[j];
    }
    __syncthreads();
  }
  for (uint i = 0; i < TM; ++i) {
    for (uint j = 0; j < TN; j += 4) {
      float4 old = FLOAT4(C[i * N + j]);
      const float* sum = &sums[i * TN + j];
      old.x = alpha * sum[0] + beta * old.x;
      old.y = alpha * sum[1] + beta * old.y;
      old.z = alpha * sum[2] + beta * old.z;
      old.w = alpha * sum[3] + beta * old.w;
      FLOAT4(C[i * N + j]) = old;
    }
  }
}

namespace warps {

template <int BM, int BN, int BK, int THREADS>
__device__ void stage(int N, int K, const float* A, const float* B, float* left, float* right) {
  for (int at = threadIdx.x * 4; at < BM * BK; at += THREADS * 4) {
    const float4 four = *reinterpret_cast<const float4*>(&A[at / BK * K + at % BK]);
    float* target = &left[at % BK * BM + at / BK];
    target[0] = four.x, target[BM] = four.y, target[2 * BM] = four.z, target[3 * BM] = four.w;
  }
  for (int at = threadIdx.x * 4; at < BK * BN; at += THREADS * 4)
    FLOAT4(right[at]) = *reinterpret_cast<const float4*>(&B[at / BN * N + at % BN]);
}

// A warp takes 32 x 32 as two strips, and a lane 4 x 4 of each.
template <int BM, int BN, int BK>
__device__ void multiply(float* sums, const float* left, const float* right) {
  for (int k = 0; k < BK; ++k) {
    float a[4], b[8];
    FLOAT4(a[0]) = *reinterpret_cast<const float4*>(&left[k * BM]);
    for (int j = 0; j < 8; ++j) b[j] = right[k * BN + j / 4 * 16 + j % 4];
    for (int i = 0; i < 4; ++i)
      for (int j = 0; j < 8; ++j) sums[i * 8 + j] = fmaf(a[i], b[j], sums[i * 8 + j]);
  }
}

}  // namespace warps

template <int BM, int BN, int BK>
__global__ void __launch_bounds__(BM * BN / 32)
    warp_tiles(const float* A, const float* B, const float* bias, float* C, int M, int N, int K) {
  __shared__ __align__(16) float left[BK * BM], right[BK * BN];
  const int warp = threadIdx.x / warpSize, lane = threadIdx.x % warpSize;
  const int row = warp / (BN / 32) * 32 + lane / 4 * 4, column = warp % (BN / 32) * 32 + lane % 4 * 4;
  float sums[32] = {};
  for (int start = 0; start < K; start += BK) {
    warps::stage<BM, BN, BK, BM * BN / 32>(N, K, A + blockIdx.y * BM * K + start, B + start * N + blockIdx.x * BN, left, right);
    __syncthreads();
    warps::multiply<BM, BN, BK>(sums, left + row, right + column);
    __syncthreads();
  }
  for (int i = 0; i < 32; ++i) {
    const int m = blockIdx.y * BM + row + i / 8, n = blockIdx.x * BN + column + i / 4 % 2 * 16 + i % 4;
    C[m * N + n] = fmaxf(sums[i] + bias[n], 0.f);
  }
}

using namespace nvcuda;

// A warp for each tile of the result, straight from global memory.
__global__ void fragments(half* a, half* b, float* c, int M, int N, int K, float alpha, float beta) {
  const int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 16;
  const int column = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums, old;
  wmma::fill_fragment(sums, 0.0f);
  for (int k = 0; k < K; k += 16) {
    if (row < M && column < N) {
      wmma::load_matrix_sync(left, a + row * K + k, K);
      wmma::load_matrix_sync(right, b + column * K + k, K);
      wmma::mma_sync(sums, left, right, sums);
    }
  }
  if (row < M && column < N) {
    wmma::load_matrix_sync(old, c + row * N + column, N, wmma::mem_row_major);
    for (int i = 0; i < old.num_elements; i++) old.x[i] = alpha * sums.x[i] + beta * old.x[i];
    wmma::store_matrix_sync(c + row * N + column, old, N, wmma::mem_row_major);
  }
}

// Batches of halves moved eight at a time. The sums leave through shared memory, and are rounded to halves.
__global__ void staged_fragments(const half* A, const half* B, half* C, int M, int N, int K) {
  __shared__ __align__(32) half left[32][40], right[32][40];
  __shared__ __align__(32) float result[32][32];
  const int warp = threadIdx.x / 32;
  A += (blockIdx.z * M + blockIdx.y * 32) * K;
  B += blockIdx.z * K * N + blockIdx.x * 32;
  C += (blockIdx.z * M + blockIdx.y * 32) * N + blockIdx.x * 32;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[2];
  for (int j = 0; j < 2; ++j) wmma::fill_fragment(sums[j], 0.f);
  for (int start = 0; start < K; start += 32) {
    for (int pass = 0; pass < 2; ++pass) {
      const int row = pass * 16 + threadIdx.x / 4, column = threadIdx.x % 4 * 8;
      *(uint4*)&left[row][column] = *(const uint4*)&A[row * K + start + column];
      *(float4*)&right[row][column] = *(const float4*)&B[(start + row) * N + column];
    }
    __syncthreads();
    for (int k = 0; k < 32; k += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
      wmma::load_matrix_sync(a, &left[warp * 16][k], 40);
      for (int j = 0; j < 2; ++j) {
        wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
        wmma::load_matrix_sync(b, &right[k][j * 16], 40);
        wmma::mma_sync(sums[j], a, b, sums[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < 2; ++j) wmma::store_matrix_sync(&result[warp * 16][j * 16], sums[j], 32, wmma::mem_row_major);
  __syncthreads();
  for (int at = threadIdx.x; at < 1024; at += blockDim.x) C[at / 32 * N + at % 32] = __float2half(result[at / 32][at % 32]);
}

// `cp.async`, `ldmatrix` and `mma.sync`.
__global__ void inline_ptx(const half* A, const half* B, float* C, int M, int N, int K) {
  __shared__ __align__(16) half sa[32][24], sb[16][24];
  const int t = threadIdx.x, lane = t % 32, warp = t / 32;
  float c[2][4] = {};
  for (int k = 0; k < K; k += 16) {
    uint32_t to = __cvta_generic_to_shared(&sa[t / 2][t % 2 * 8]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;\n" ::"r"(to), "l"(&A[(blockIdx.y * 32 + t / 2) * K + k + t % 2 * 8]));
    if (t < 32) *(int4*)&sb[t / 2][t % 2 * 8] = *(const int4*)&B[(k + t / 2) * N + blockIdx.x * 16 + t % 2 * 8];
    asm volatile("cp.async.commit_group;\n" ::);
    asm volatile("cp.async.wait_group %0;\n" ::"n"(0));
    __syncthreads();
    uint32_t a[4], b[2];
    uint32_t pa = __cvta_generic_to_shared(&sa[warp * 16 + lane % 16][lane / 16 * 8]);
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0,%1,%2,%3}, [%4];" : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(pa));
    for (int j = 0; j < 2; ++j) {
      uint32_t pb = __cvta_generic_to_shared(&sb[lane % 16][j * 8]);
      asm volatile("ldmatrix.sync.aligned.x2.trans.m8n8.shared.b16 {%0,%1}, [%2];" : "=r"(b[0]), "=r"(b[1]) : "r"(pb));
      asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    }
    __syncthreads();
  }
  for (int j = 0; j < 2; ++j) for (int h = 0; h < 2; ++h)
    *(float2*)&C[(blockIdx.y * 32 + warp * 16 + lane / 4 + h * 8) * N + blockIdx.x * 16 + j * 8 + lane % 4 * 2] = make_float2(c[j][2 * h], c[j][2 * h + 1]);
}

template <int N, int K>
__global__ void constant_sizes(const half* A, const half* B, float* C) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;
  wmma::fill_fragment(c, 0.f);
  for (int k = 0; k < K; k += 16) {
    wmma::load_matrix_sync(a, A + blockIdx.y * 16 * K + k, K);
    wmma::load_matrix_sync(b, B + k * N + blockIdx.x * 16, N);
    wmma::mma_sync(c, a, b, c);
  }
  wmma::store_matrix_sync(C + blockIdx.y * 16 * N + blockIdx.x * 16, c, N, wmma::mem_row_major);
}

void launch(float* a, float* b, float* c, float* bias, half* x, half* y, half* z, int m, int n, int k, int batches) {
  columns<32, 32, 4, 8><<<dim3(CEIL_DIV(n, 32), CEIL_DIV(m, 32)), 128>>>(m, n, k, 2.f, a, b, 1.f, c);
  vectors<32, 32, 8, 4, 4><<<dim3(CEIL_DIV(n, 32), CEIL_DIV(m, 32)), 64>>>(m, n, k, 2.f, a, b, 1.f, c);
  warp_tiles<64, 64, 8><<<dim3(n / 64, m / 64), 128>>>(a, b, bias, c, m, n, k);
  fragments<<<dim3(CEIL_DIV(m, 32), CEIL_DIV(n, 32)), dim3(64, 2)>>>(x, y, c, m, n, k, 2.f, 1.f);
  constant_sizes<48, 1024><<<dim3(3, m / 16), 32>>>(x, y, c);
  inline_ptx<<<dim3(n / 16, m / 32), 64>>>(x, y, c, m, n, k);
  staged_fragments<<<dim3(n / 32, m / 32, batches), 64>>>(x, y, z, m, n, k);
}
