// Matrix products, naive and tiled, and other tiles in shared memory.
#include <cuda_fp16.h>

#define TILE 16

__global__ void naive(const float* A, const float* B, float* C, int M, int N, int K) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < M && col < N) {
    float sum = 0.0f;
    for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
    C[row * N + col] = sum;
  }
}

__global__ void column_major(int m, int n, int k, double alpha, const double* A, int lda, const double* B, int ldb,
                             double beta, double* C, int ldc) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= m || j >= n) return;
  double t = 0;
  for (int l = 0; l < k; l++) t = fma(A[i + l * lda], B[l + j * ldb], t);
  C[i + j * ldc] = alpha * t + beta * C[i + j * ldc];
}

__global__ void linear(const half* x, const half* w, const float* bias, half* y, int batch, int in, int out) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x;
  if (idx >= batch * out) return;
  int b = idx / out, o = idx % out;
  float acc = bias[o];
  for (int i = 0; i < in; i++) acc += __half2float(x[b * in + i]) * __half2float(w[o * in + i]);
  y[idx] = __float2half(fmaxf(acc, 0.f));
}

__global__ void batched(const float* A, const float* B, float* C, int M, int N, int K) {
  A += blockIdx.z * M * K, B += blockIdx.z * K * N, C += blockIdx.z * M * N;
  int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= M || col >= N) return;
  float sum = 0;
  for (int k = 0; k < K; ++k) sum += A[row * K + k] * B[k * N + col];
  C[row * N + col] = sum;
}

__global__ void integers(const int* a, const int* b, int* c, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
  c[row * n + col] = 0;
  for (int k = 0; k < n; k++) c[row * n + col] += a[row * n + k] * b[k * n + col];
}

__global__ void tiled(const float* A, const float* B, float* C, int M, int N, int K) {
  __shared__ float As[TILE][TILE];
  __shared__ float Bs[TILE][TILE];
  int tx = threadIdx.x, ty = threadIdx.y;
  int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float acc = 0.0f;
  for (int t = 0; t < (K + TILE - 1) / TILE; ++t) {
    As[ty][tx] = (row < M && t * TILE + tx < K) ? A[row * K + t * TILE + tx] : 0.0f;
    if (t * TILE + ty < K && col < N) Bs[ty][tx] = B[(t * TILE + ty) * N + col];
    else Bs[ty][tx] = 0.0f;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < TILE; ++k) acc += As[ty][k] * Bs[k][tx];
    __syncthreads();
  }
  if (row < M && col < N) C[row * N + col] = acc;
}

__global__ void square_tiles(float* M, float* N, float* P, int Width) {
  __shared__ float Mds[TILE][TILE], Nds[TILE][TILE + 1];
  int Row = blockIdx.y * blockDim.y + threadIdx.y, Col = blockIdx.x * blockDim.x + threadIdx.x;
  float Pvalue = 0;
  for (int ph = 0; ph < Width / TILE; ++ph) {
    Mds[threadIdx.y][threadIdx.x] = M[Row * Width + ph * TILE + threadIdx.x];
    Nds[threadIdx.y][threadIdx.x] = N[(ph * TILE + threadIdx.y) * Width + Col];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) Pvalue += Mds[threadIdx.y][k] * Nds[k][threadIdx.x];
    __syncthreads();
  }
  P[Row * Width + Col] = Pvalue;
}

__global__ void float_ceiling(const float* A, const float* B, float* C, int n) {
  __shared__ float a[TILE * TILE], b[TILE * TILE];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float acc = 0;
  for (int ph = 0; ph < ceil(n / (float)TILE); ph++) {
    a[ty * TILE + tx] = b[ty * TILE + tx] = 0;
    if (row < n && ph * TILE + tx < n) a[ty * TILE + tx] = A[row * n + ph * TILE + tx];
    if (col < n && ph * TILE + ty < n) b[ty * TILE + tx] = B[(ph * TILE + ty) * n + col];
    __syncthreads();
    for (int k = 0; k < TILE; k++) acc += a[ty * TILE + k] * b[k * TILE + tx];
    __syncthreads();
  }
  if (row < n && col < n) C[row * n + col] = acc;
}

template <int BS> __global__ void moving_pointers(int M, int N, int K, const float* A, const float* B, float* C) {
  __shared__ float As[BS * BS], Bs[BS * BS];
  const unsigned c = threadIdx.x % BS, r = threadIdx.x / BS;
  A += blockIdx.x * BS * K;
  B += blockIdx.y * BS;
  C += blockIdx.x * BS * N + blockIdx.y * BS;
  float t = 0;
  for (int k0 = 0; k0 < K; k0 += BS) {
    As[r * BS + c] = A[r * K + c];
    Bs[r * BS + c] = B[r * N + c];
    __syncthreads();
    A += BS;
    B += BS * N;
    for (int k = 0; k < BS; ++k) t += As[r * BS + k] * Bs[k * BS + c];
    __syncthreads();
  }
  C[r * N + c] = t;
}

__global__ void short_last_tile(const float* A, const float* Bt, float* C, int M, int N, int K) {
  extern __shared__ float tiles[];
  float *a = tiles, *b = tiles + TILE * TILE;
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
  float acc = 0;
  for (int k0 = 0; k0 < K; k0 += TILE) {
    if (row < M && k0 + tx < K) a[ty * TILE + tx] = A[row * K + k0 + tx];
    if (blockIdx.x * TILE + ty < N && k0 + tx < K) b[ty * TILE + tx] = Bt[(blockIdx.x * TILE + ty) * K + k0 + tx];
    __syncthreads();
    for (int k = 0; k < min(TILE, K - k0); k++) acc += a[ty * TILE + k] * b[tx * TILE + k];
    __syncthreads();
  }
  if (row < M && col < N) C[row * N + col] = acc;
}

template <int BM, int BN, int BK, int TM, int TN>
__global__ void register_tiles(const float* A, const float* B, float* C, int M, int N, int K) {
  __shared__ float As[BM][BK], Bs[BK][BN];
  const int tx = threadIdx.x, ty = threadIdx.y, tid = ty * blockDim.x + tx, threads = blockDim.x * blockDim.y;
  const int m0 = blockIdx.y * BM, n0 = blockIdx.x * BN;
  float acc[TM][TN] = {};
  for (int k0 = 0; k0 < K; k0 += BK) {
    for (int e = tid; e < BM * BK; e += threads) {
      int r = e / BK, c = e % BK;
      As[r][c] = m0 + r < M && k0 + c < K ? A[(m0 + r) * K + k0 + c] : 0.f;
    }
    for (int e = tid; e < BK * BN; e += threads) {
      int r = e / BN, c = e % BN;
      Bs[r][c] = k0 + r < K && n0 + c < N ? B[(k0 + r) * N + n0 + c] : 0.f;
    }
    __syncthreads();
    for (int k = 0; k < BK; k++)
      for (int i = 0; i < TM; i++)
        for (int j = 0; j < TN; j++) acc[i][j] += As[ty * TM + i][k] * Bs[k][tx * TN + j];
    __syncthreads();
  }
  for (int i = 0; i < TM; i++)
    for (int j = 0; j < TN; j++) {
      int r = m0 + ty * TM + i, c = n0 + tx * TN + j;
      if (r < M && c < N) C[r * N + c] = acc[i][j];
    }
}

__global__ void tiled_transpose(float* out, const float* in, int width, int height) {
  __shared__ float tile[32][33];
  int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < width && y + j < height) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
  __syncthreads();
  x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8)
    if (x < height && y + j < width) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
}

__global__ void halo(const float* in, float* out, int n) {
  __shared__ float s[128 + 2];
  int i = blockIdx.x * 128 + threadIdx.x, l = threadIdx.x + 1;
  s[l] = i < n ? in[i] : 0;
  if (threadIdx.x == 0) s[0] = i > 0 ? in[i - 1] : 0;
  if (threadIdx.x == 127) s[129] = i + 1 < n ? in[i + 1] : 0;
  __syncthreads();
  if (i < n) out[i] = s[l - 1] + s[l] + s[l + 1];
}

void launch(float* a, float* b, float* c, int m, int n, int k) {
  dim3 block(TILE, TILE), grid((n + TILE - 1) / TILE, (m + TILE - 1) / TILE);
  tiled<<<grid, block>>>(a, b, c, m, n, k);
  short_last_tile<<<grid, block, 2 * TILE * TILE * sizeof(float)>>>(a, b, c, m, n, k);
  moving_pointers<16><<<dim3(m / 16, n / 16), 256>>>(m, n, k, a, b, c);
  register_tiles<32, 32, 8, 4, 2><<<dim3((n + 31) / 32, (m + 31) / 32), dim3(16, 8)>>>(a, b, c, m, n, k);
  tiled_transpose<<<dim3((n + 31) / 32, (m + 31) / 32), dim3(32, 8)>>>(c, a, n, m);
  halo<<<(n + 127) / 128, 128>>>(a, c, n);
}

// A last tile that is not whole would keep elements of the one before.
__global__ void stale_tiles(const float* A, const float* B, float* C, int n) {
  __shared__ float a[16][16], b[16][16];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
  float acc = 0;
  for (int t = 0; t < n; t += 16) {
    if (t + tx < n) a[ty][tx] = A[row * n + t + tx];
    if (t + ty < n) b[ty][tx] = B[(t + ty) * n + col];
    __syncthreads();
    for (int k = 0; k < 16; k++) acc += a[ty][k] * b[k][tx];
    __syncthreads();
  }
  C[row * n + col] = acc;
}
