// The same kinds of kernel, with more of C++ in them and in less tidy hands.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>
#include <cub/cub.cuh>
#include <limits>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define FLOAT4(v) (reinterpret_cast<float4*>(&(v))[0])
#define N 96

namespace ops {
enum class Activation { None, Relu, Silu };
using index_t = long long;

struct Square {
  template <typename T> __device__ T operator()(T v) const { return v * v; }
};
struct Affine {
  float scale, shift;
  __host__ __device__ float operator()(float v) const { return v * scale + shift; }
};
struct Matrix {
  int rows, cols;
  float* data;
  __device__ float& at(int r, int c) const { return data[r * cols + c]; }
};

template <typename T, typename F> __global__ void transform(const T* in, T* out, index_t n, F f) {
  for (auto i = static_cast<index_t>(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += index_t(gridDim.x) * blockDim.x)
    out[i] = f(in[i]);
}

template <Activation A> __global__ void __launch_bounds__(256) activate(float* __restrict__ x, const int n) {
  const int i{static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x)};
  if (!(i < n)) return;
  if constexpr (A == Activation::Relu) x[i] = MAX(x[i], 0.f);
  else if constexpr (A == Activation::Silu) x[i] = x[i] / (1.f + std::exp(-x[i]));
}

__global__ void struct_product(const Matrix a, const Matrix b, Matrix c) {
  int r = blockIdx.y * blockDim.y + threadIdx.y, col = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= c.rows || col >= c.cols) return;
  float s = 0;
  for (int k = 0; k < a.cols; k++) s += a.at(r, k) * b.at(k, col);
  c.at(r, col) = s;
}
}  // namespace ops

extern "C" __global__ void fixed_rows(float a[N][N], const float (*b)[N]) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i < N && j < N) a[i][j] += b[j][i];
}

__global__ void one_block_each(const int* a, int* b) { b[blockIdx.x] = a[blockIdx.x] << 2 | 1; }

__global__ void one_block_in_all(float* x, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] *= 2.0;
}

__global__ void vector_with_tail(float* x, float* y, int n) {
  int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  if (i + 3 < n) {
    float4 v = FLOAT4(x[i]);
    v.x = fmaxf(0.f, v.x), v.y = fmaxf(0.f, v.y), v.z = fmaxf(0.f, v.z), v.w = fmaxf(0.f, v.w);
    FLOAT4(y[i]) = v;
  } else {
    for (; i < n; i++) y[i] = fmaxf(0.f, x[i]);
  }
}

__global__ void pairs_of_halves(const half2* a, const half2* b, half2* c, half scale, int pairs) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < pairs) c[i] = __hfma2(a[i], __half2half2(scale), b[i]);
}

__global__ void own_share(const float* x, float* y, int n) {
  int threads = gridDim.x * blockDim.x, share = CEIL_DIV(n, threads);
  int begin = (blockIdx.x * blockDim.x + threadIdx.x) * share, end = min(begin + share, n);
  for (int i = begin; i < end; i++) y[i] = 3 * x[i];
}

__global__ void luminance(const uchar3* in, unsigned char* out, int width, int height) {
  const uint2 p = make_uint2(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
  if (p.x >= width || p.y >= height) return;
  uchar3 c = in[p.y * width + p.x];
  out[p.y * width + p.x] = 0.299f * c.x + 0.587f * c.y + 0.114f * c.z;
}

__global__ void to_bytes(const float* in, unsigned char* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = (unsigned char)(in[i] * 255.0f + 0.5f);
}

__global__ void mandelbrot(int* out, int w, int h, int most) {
  int px = blockIdx.x * blockDim.x + threadIdx.x, py = blockIdx.y * blockDim.y + threadIdx.y;
  if (px >= w || py >= h) return;
  float cr = -2.0f + 3.0f * px / w, ci = -1.5f + 3.0f * py / h, zr = 0, zi = 0;
  int it;
  for (it = 0; it < most; it++) {
    if (zr * zr + zi * zi > 4.0f) break;
    float t = zr * zr - zi * zi + cr;
    zi = 2 * zr * zi + ci;
    zr = t;
  }
  out[py * w + px] = it;
}

__global__ void bilinear(const float* src, int sw, int sh, float* dst, int dw, int dh) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= dw || y >= dh) return;
  float fx = x * (float)(sw - 1) / dw, fy = y * (float)(sh - 1) / dh;
  int x0 = (int)fx, y0 = (int)fy, x1 = min(x0 + 1, sw - 1), y1 = min(y0 + 1, sh - 1);
  float u = fx - x0, v = fy - y0;
  dst[y * dw + x] = (1 - v) * ((1 - u) * src[y0 * sw + x0] + u * src[y0 * sw + x1]) +
                    v * ((1 - u) * src[y1 * sw + x0] + u * src[y1 * sw + x1]);
}

__device__ int find(const int* keys, int count, int key) {
  for (int k = 0; k < count; k++)
    if (keys[k] == key) return k;
  return -1;
}
__global__ void look_up(const int* keys, int count, const int* wanted, int* at, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) at[i] = find(keys, count, wanted[i]);
}

__global__ void convolution_layer(const float* x, const float* w, float* y, int B, int C, int H, int W, int M, int K,
                                  int stride, int pad, int OH, int OW) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x;
  if (idx >= B * M * OH * OW) return;
  int ow = idx % OW;
  int t = idx / OW;
  int oh = t % OH;
  t /= OH;
  int m = t % M, b = t / M;
  float acc = 0;
  for (int c = 0; c < C; c++)
    for (int p = 0; p < K; p++) {
      int ih = oh * stride - pad + p;
      if (ih < 0 || ih >= H) continue;
      for (int q = 0; q < K; q++) {
        int iw = ow * stride - pad + q;
        if ((unsigned)iw < (unsigned)W) acc += x[((b * C + c) * H + ih) * W + iw] * w[((m * C + c) * K + p) * K + q];
      }
    }
  y[idx] = acc;
}

__global__ void laplacian(const double* u, double* out, int nx, int ny, int nz) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  size_t k = blockIdx.z * blockDim.z + threadIdx.z, plane = (size_t)nx * ny, c = k * plane + j * nx + i;
  if (i >= nx || j >= ny || k >= nz) return;
  if (i == 0 || j == 0 || k == 0 || i == nx - 1 || j == ny - 1 || k == nz - 1) {
    out[c] = 0;
    return;
  }
  out[c] = u[c - 1] + u[c + 1] + u[c - nx] + u[c + nx] + u[c - plane] + u[c + plane] - 6 * u[c];
}

__global__ void life(const char* now, char* next, int n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= n || y >= n) return;
  int alive = 0;
  for (int dy = -1; dy <= 1; dy++)
    for (int dx = -1; dx <= 1; dx++)
      if (dx || dy) alive += now[((y + dy + n) % n) * n + (x + dx + n) % n] & 1;
  next[y * n + x] = alive == 3 || (alive == 2 && now[y * n + x] & 1);
}

__global__ void concatenate(const float* a, const float* b, float* out, int rows, int ca, int cb) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, width = ca + cb;
  if (i >= rows * width) return;
  int r = i / width, c = i % width;
  out[i] = c < ca ? a[r * ca + c] : b[r * cb + c - ca];
}

__global__ void dropout(const float* x, float* y, unsigned long long seed, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned long long z = seed + (i + 1) * 0x9E3779B97F4A7C15ULL;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL;
  z ^= z >> 31;
  y[i] = (z >> 40) / 16777216.0f < 0.25f ? 0.f : x[i] / 0.75f;
}

__global__ void count_bits(const unsigned* x, int* bits, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) bits[i] = __popc(x[i]) + __clz(x[i]) + __ffs(x[i]);
}

__global__ void unpack_nibbles(const uint8_t* q, const float* scales, __nv_bfloat16* out, size_t n) {
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i < n) out[i] = __float2bfloat16((((q[i / 2] >> (4 * (i & 1))) & 0xF) - 8) * scales[i / 32]);
}

__global__ void cluster_sums(const float* points, const int* label, float* sums, int* counts, int n, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int c = label[i];
  for (int j = 0; j < d; ++j) atomicAdd(&sums[c * d + j], points[i * d + j]);
  atomicAdd(&counts[c], 1);
}

__global__ void block_bins(const int* keys, int* bins, int n) {
  __shared__ int local[64];
  if (threadIdx.x < 64) local[threadIdx.x] = 0;
  __syncthreads();
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) atomicAdd(&local[keys[i] & 63], 1);
  __syncthreads();
  if (threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

__global__ void dynamic_bins(const int* keys, int* bins, int n, int count) {
  extern __shared__ int counters[];
  for (int b = threadIdx.x; b < count; b += blockDim.x) counters[b] = 0;
  __syncthreads();
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
    int key = keys[i];
    if (key >= 0 && key < count) atomicAdd(&counters[key], 1);
  }
  __syncthreads();
  for (int b = threadIdx.x; b < count; b += blockDim.x) atomicAdd(&bins[b], counters[b]);
}

template <int THREADS> __global__ void with_cub(const float* x, float* y, int cols) {
  using Reduce = cub::BlockReduce<float, THREADS>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ float total;
  float s = 0;
  for (int c = threadIdx.x; c < cols; c += THREADS) s += fabsf(x[blockIdx.x * cols + c]);
  s = Reduce(storage).Sum(s);
  if (threadIdx.x == 0) total = s;
  __syncthreads();
  for (int c = threadIdx.x; c < cols; c += THREADS) y[blockIdx.x * cols + c] = x[blockIdx.x * cols + c] / total;
}

template <unsigned B> __device__ void last_warp(volatile float* s, unsigned t) {
  if (B >= 64) s[t] += s[t + 32];
  s[t] += s[t + 16];
  s[t] += s[t + 8];
  s[t] += s[t + 4];
  s[t] += s[t + 2];
  s[t] += s[t + 1];
}
template <unsigned B> __global__ void unrolled_tree(const float* x, float* total, unsigned n) {
  __shared__ float s[B];
  unsigned t = threadIdx.x, i = blockIdx.x * B * 2 + t;
  s[t] = 0;
  while (i < n) {
    s[t] += x[i];
    if (i + B < n) s[t] += x[i + B];
    i += B * 2 * gridDim.x;
  }
  __syncthreads();
  if (B >= 128) {
    if (t < 64) s[t] += s[t + 64];
    __syncthreads();
  }
  if (t < 32) last_warp<B>(s, t);
  if (t == 0) atomicAdd(total, s[0]);
}

__global__ void partial_dots(const float* a, const float* b, float* partial, int n) {
  __shared__ float cache[64];
  float s = 0;
  for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < n; i += blockDim.x * gridDim.x) s += a[i] * b[i];
  cache[threadIdx.x] = s;
  __syncthreads();
  int half = blockDim.x / 2;
  while (half != 0) {
    if (threadIdx.x < half) cache[threadIdx.x] += cache[threadIdx.x + half];
    __syncthreads();
    half /= 2;
  }
  if (threadIdx.x == 0) partial[blockIdx.x] = cache[0];
}

__global__ void range_of_rows(const double* x, double* range, int rows, int cols) {
  __shared__ double low[4][32], high[4][32];
  int r = blockIdx.x * 4 + threadIdx.y, t = threadIdx.x;
  double lo = std::numeric_limits<double>::max(), hi = -DBL_MAX;
  for (int c = t; r < rows && c < cols; c += 32) lo = fmin(lo, x[r * cols + c]), hi = fmax(hi, x[r * cols + c]);
  low[threadIdx.y][t] = lo, high[threadIdx.y][t] = hi;
  for (int s = 16; s; s >>= 1) {
    __syncthreads();
    if (t < s) {
      low[threadIdx.y][t] = fmin(low[threadIdx.y][t], low[threadIdx.y][t + s]);
      high[threadIdx.y][t] = MAX(high[threadIdx.y][t], high[threadIdx.y][t + s]);
    }
  }
  if (t == 0 && r < rows) range[r] = high[threadIdx.y][0] - low[threadIdx.y][0];
}

__global__ void column_sums(const float* x, float* out, int rows, int cols) {
  __shared__ float part[8][33];
  int c = blockIdx.x * 32 + threadIdx.x;
  float s = 0;
  if (c < cols)
    for (int r = threadIdx.y; r < rows; r += 8) s += x[r * cols + c];
  part[threadIdx.y][threadIdx.x] = s;
  __syncthreads();
  if (threadIdx.y == 0 && c < cols) {
    for (int k = 1; k < 8; k++) s += part[k][threadIdx.x];
    out[c] = s;
  }
}

__global__ void cached_row(const float* x, float* y, int cols) {
  extern __shared__ float row[];
  float m = -INFINITY, s = 0;
  for (int c = threadIdx.x; c < cols; c += 32) {
    row[c] = x[blockIdx.x * cols + c];
    m = fmaxf(m, row[c]);
  }
  for (int k = 16; k > 0; k >>= 1) m = fmaxf(m, __shfl_xor_sync(~0u, m, k));
  for (int c = threadIdx.x; c < cols; c += 32) s += row[c] = expf(row[c] - m);
  for (int k = 16; k > 0; k >>= 1) s += __shfl_xor_sync(~0u, s, k);
  for (int c = threadIdx.x; c < cols; c += 32) y[blockIdx.x * cols + c] = row[c] / s;
}

__global__ void row_in_registers(const float* x, float* y, int rows, int cols) {
  int row = blockIdx.x * 4 + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (row >= rows) return;
  float v[4], s = 0;
  for (int k = 0; k < 4; k++) {
    v[k] = lane + 32 * k < cols ? x[row * cols + lane + 32 * k] : 0.f;
    s += v[k];
  }
  for (int k = 16; k > 0; k >>= 1) s += __shfl_xor_sync(~0u, s, k);
  for (int k = 0; k < 4; k++)
    if (lane + 32 * k < cols) y[row * cols + lane + 32 * k] = v[k] - s / cols;
}

__global__ void add_and_normalise(float* x, float* residual, const float* w, int d) {
  __shared__ float warps[8];
  float* h = residual + blockIdx.x * d;
  float s = 0;
  for (int c = threadIdx.x; c < d; c += 256) {
    h[c] += x[blockIdx.x * d + c];
    s += h[c] * h[c];
  }
  auto tile = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block());
  for (int k = tile.size() / 2; k > 0; k /= 2) s += tile.shfl_down(s, k);
  if (tile.thread_rank() == 0) warps[threadIdx.x / 32] = s;
  __syncthreads();
  s = 0;
  for (int k = 0; k < 8; k++) s += warps[k];
  for (int c = threadIdx.x; c < d; c += 256) x[blockIdx.x * d + c] = h[c] * rsqrtf(s / d + 1e-6f) * w[c];
}

__global__ void seeded_maximum(const float* x, float* out, int cols) {
  const float* row = x + blockIdx.x * cols;
  float m = row[0];
  for (int c = threadIdx.x; c < cols; c += 32) m = m < row[c] ? row[c] : m;
  for (int k = 16; k > 0; k >>= 1) {
    float other = __shfl_down_sync(~0u, m, k);
    if (other >= m) m = other;
  }
  if (!threadIdx.x) out[blockIdx.x] = m;
}

__global__ void tiled_matvec(const float* A, const float* x, float* y, int m, int n) {
  __shared__ float part[64];
  int r = blockIdx.x * 64 + threadIdx.x;
  float s = 0;
  for (int start = 0; start < n; start += 64) {
    part[threadIdx.x] = start + threadIdx.x < n ? x[start + threadIdx.x] : 0;
    __syncthreads();
    if (r < m)
      for (int k = 0; k < 64 && start + k < n; k++) s += A[r * n + start + k] * part[k];
    __syncthreads();
  }
  if (r < m) y[r] = s;
}

__global__ void two_buffers(const float* A, const float* B, float* C, int n) {
  __shared__ float a[2][16][16], b[2][16][16];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
  float acc = 0;
  for (int t = 0; t < n / 16; t++) {
    a[t & 1][ty][tx] = A[row * n + t * 16 + tx];
    b[t & 1][ty][tx] = B[(t * 16 + ty) * n + col];
    __syncthreads();
    for (int k = 0; k < 16; k++) acc += a[t & 1][ty][k] * b[t & 1][k][tx];
    __syncthreads();
  }
  C[row * n + col] = acc;
}

void launch(float* x, float* y, int* k, int* bins, double* d, double* range, int n) {
  ops::transform<<<64, 256>>>(x, y, n, ops::Square{});
  ops::transform<float, ops::Affine><<<64, 256>>>(x, y, n, {2, 1});
  ops::activate<ops::Activation::Silu><<<CEIL_DIV(n, 256), 256>>>(x, n);
  const int threads = 128;
  block_bins<<<CEIL_DIV(n, threads), threads>>>(k, bins, n);
  dynamic_bins<<<8, threads, 4096>>>(k, bins, n, 100);
  with_cub<threads><<<n, threads>>>(x, y, n);
  unrolled_tree<threads><<<16, threads>>>(x, y, n);
  range_of_rows<<<CEIL_DIV(n, 4), dim3(32, 4)>>>(d, range, n, n);
  row_in_registers<<<CEIL_DIV(n, 4), 128>>>(x, y, n, 100);
}
