// Reductions of rows and of whole arrays, by warps and by blocks.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>
#include <float.h>

namespace cg = cooperative_groups;

#define FULL_MASK 0xffffffff
constexpr int THREADS = 256;

__inline__ __device__ float warp_sum(float v) {
  for (int offset = warpSize / 2; offset > 0; offset /= 2) v += __shfl_down_sync(FULL_MASK, v, offset);
  return v;
}
template <typename T> __device__ T all_sum(T v) {
#pragma unroll
  for (int mask = 16; mask; mask >>= 1) v += __shfl_xor_sync(FULL_MASK, v, mask, 32);
  return v;
}
__device__ float all_max(float v) {
  for (int mask = 1; mask < 32; mask <<= 1) v = fmaxf(v, __shfl_xor_sync(~0u, v, mask));
  return v;
}
__device__ float block_sum(float v) {
  static __shared__ float partial[32];
  int lane = threadIdx.x % warpSize, wid = threadIdx.x / warpSize;
  v = warp_sum(v);
  if (lane == 0) partial[wid] = v;
  __syncthreads();
  v = (threadIdx.x < blockDim.x / warpSize) ? partial[lane] : 0;
  if (wid == 0) v = warp_sum(v);
  return v;
}
template <bool MAX> __device__ float block_all(float v, float* scratch) {
  v = MAX ? all_max(v) : all_sum(v);
  __syncthreads();
  if ((threadIdx.x & 31) == 0) scratch[threadIdx.x >> 5] = v;
  __syncthreads();
  v = (threadIdx.x & 31) < (blockDim.x + 31) / 32 ? scratch[threadIdx.x & 31] : MAX ? -FLT_MAX : 0.f;
  return MAX ? all_max(v) : all_sum(v);
}

__global__ void warp_per_row(const float* x, float* sums, int rows, int cols) {
  int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x & 31;
  if (row >= rows) return;
  float s = 0.f;
  for (int c = lane; c < cols; c += 32) s += x[row * cols + c];
  s = warp_sum(s);
  if (lane == 0) sums[row] = s;
}

__global__ void warp_gemv(const float* A, const float* x, float* y, int M, int K) {
  int row = blockIdx.x * blockDim.y + threadIdx.y;
  if (row < M) {
    float s = 0;
    for (int k = threadIdx.x; k < K; k += blockDim.x) s += A[row * K + k] * x[k];
    s = all_sum(s);
    if (threadIdx.x == 0) y[row] = s;
  }
}

__global__ void warp_softmax(const float* x, float* y, int rows, int cols) {
  int warps = blockDim.x / 32, lane = threadIdx.x % 32;
  for (int row = blockIdx.x * warps + threadIdx.x / 32; row < rows; row += gridDim.x * warps) {
    float m = -INFINITY, s = 0;
    for (int c = lane; c < cols; c += 32) m = fmaxf(m, x[row * cols + c]);
    m = all_max(m);
    for (int c = lane; c < cols; c += 32) s += __expf(x[row * cols + c] - m);
    s = __shfl_sync(FULL_MASK, warp_sum(s), 0);
    for (int c = lane; c < cols; c += 32) y[row * cols + c] = __expf(x[row * cols + c] - m) / s;
  }
}

__global__ void tree_row_max(const float* x, float* out, int cols) {
  __shared__ float best[THREADS];
  int tid = threadIdx.x;
  float m = -FLT_MAX;
  for (int c = tid; c < cols; c += THREADS) m = max(m, x[blockIdx.x * cols + c]);
  best[tid] = m;
  __syncthreads();
  for (int s = THREADS / 2; s > 0; s >>= 1) {
    if (tid < s && best[tid + s] > best[tid]) best[tid] = best[tid + s];
    __syncthreads();
  }
  if (tid == 0) out[blockIdx.x] = best[0];
}

__global__ void tree_softmax(const float* in, float* out, int rows, int cols) {
  extern __shared__ float buffer[];
  int row = blockIdx.x, tid = threadIdx.x;
  if (row >= rows) return;
  in += row * cols;
  out += row * cols;
  float m = -INFINITY;
  for (int i = tid; i < cols; i += blockDim.x) m = fmaxf(m, in[i]);
  buffer[tid] = m;
  __syncthreads();
  for (int s = blockDim.x / 2; s >= 1; s /= 2) {
    if (tid < s) buffer[tid] = fmaxf(buffer[tid], buffer[tid + s]);
    __syncthreads();
  }
  m = buffer[0];
  __syncthreads();
  float sum = 0;
  for (int i = tid; i < cols; i += blockDim.x) {
    float e = expf(in[i] - m);
    out[i] = e;
    sum += e;
  }
  buffer[tid] = sum;
  __syncthreads();
  for (int s = blockDim.x / 2; s >= 1; s /= 2) {
    if (tid < s) buffer[tid] += buffer[tid + s];
    __syncthreads();
  }
  for (int i = tid; i < cols; i += blockDim.x) out[i] /= buffer[0];
}

__global__ void rms_norm(const half* x, const half* w, half* y, int hidden, float eps) {
  __shared__ float inverse;
  float squares = 0.0f;
  for (int i = threadIdx.x; i < hidden; i += blockDim.x) {
    const float v = (float)x[blockIdx.x * hidden + i];
    squares += v * v;
  }
  squares = block_sum(squares);
  if (threadIdx.x == 0) inverse = rsqrtf(squares / hidden + eps);
  __syncthreads();
  for (int i = threadIdx.x; i < hidden; i += blockDim.x)
    y[blockIdx.x * hidden + i] = (half)((float)x[blockIdx.x * hidden + i] * inverse) * w[i];
}

__global__ void layer_norm(const float* x, const float* g, const float* b, float* y, float* means, int d, float eps) {
  __shared__ float scratch[32];
  const float* row = x + (size_t)blockIdx.x * d;
  float s = 0, v = 0;
  for (int i = threadIdx.x; i < d; i += blockDim.x) s += row[i];
  float mean = block_all<false>(s, scratch) / d;
  for (int i = threadIdx.x; i < d; i += blockDim.x) v += (row[i] - mean) * (row[i] - mean);
  float rstd = 1.0f / sqrtf(block_all<false>(v, scratch) / d + eps);
  if (threadIdx.x == 0) means[blockIdx.x] = mean;
  for (int i = threadIdx.x; i < d; i += blockDim.x) y[(size_t)blockIdx.x * d + i] = (row[i] - mean) * rstd * g[i] + b[i];
}

__global__ void cross_entropy(const float* logits, const int* target, float* loss, int classes) {
  __shared__ float scratch[32];
  const float* row = logits + blockIdx.x * classes;
  float m = -FLT_MAX, s = 0;
  for (int i = threadIdx.x; i < classes; i += blockDim.x) m = fmaxf(m, row[i]);
  m = block_all<true>(m, scratch);
  for (int i = threadIdx.x; i < classes; i += blockDim.x) s += expf(row[i] - m);
  s = block_all<false>(s, scratch);
  if (threadIdx.x == 0) loss[blockIdx.x] = logf(s) + m - row[target[blockIdx.x]];
}

__global__ void thread_per_column(const float* x, float* y, int cols) {
  __shared__ float scratch[32];
  int i = blockIdx.x * cols + threadIdx.x;
  float v = threadIdx.x < cols ? x[i] : 0.f;
  float norm = sqrtf(block_all<false>(v * v, scratch));
  if (threadIdx.x < cols) y[i] = v / norm;
}

__global__ void dot_product(const float* a, const float* b, float* result, int n) {
  float s = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) s += a[i] * b[i];
  s = block_sum(s);
  if (threadIdx.x == 0) atomicAdd(result, s);
}

__global__ void warp_atomics(const int* x, int* total, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int v = all_sum(i < n ? x[i] : 0);
  if (threadIdx.x % 32 == 0) atomicAdd(total, v);
}

__global__ void interleaved(const int* in, int* partial, unsigned n) {
  extern __shared__ int sdata[];
  unsigned tid = threadIdx.x, i = blockIdx.x * blockDim.x + threadIdx.x;
  sdata[tid] = i < n ? in[i] : 0;
  __syncthreads();
  for (unsigned s = 1; s < blockDim.x; s *= 2) {
    if (tid % (2 * s) == 0) sdata[tid] += sdata[tid + s];
    __syncthreads();
  }
  if (tid == 0) partial[blockIdx.x] = sdata[0];
}

__global__ void tree_then_shuffle(const float* x, float* out, int rows, int cols) {
  __shared__ float s[128];
  int t = threadIdx.x;
  for (int r = blockIdx.x; r < rows; r += gridDim.x) {
    float v = 0;
    for (int c = t; c < cols; c += 128) v += fabsf(x[r * cols + c]);
    s[t] = v;
    __syncthreads();
    if (t < 64) s[t] += s[t + 64];
    __syncthreads();
    if (t < 32) {
      v = warp_sum(s[t] + s[t + 32]);
      if (t == 0) out[r] = v / cols;
    }
    __syncthreads();
  }
}

__global__ void leader_adds_up(const float* x, float* mean, float* variance, int cols) {
  __shared__ float sums[THREADS], squares[THREADS];
  float a = 0, b = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) {
    float v = x[blockIdx.x * cols + c];
    a += v;
    b += v * v;
  }
  sums[threadIdx.x] = a;
  squares[threadIdx.x] = b;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int t = 1; t < blockDim.x; t++) a += sums[t], b += squares[t];
    mean[blockIdx.x] = a / cols;
    variance[blockIdx.x] = b / cols - (a / cols) * (a / cols);
  }
}

__global__ void shared_atomic_sum(const float* x, float* out, int cols) {
  __shared__ float total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  float s = 0;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) s += x[blockIdx.x * cols + c];
  s = warp_sum(s);
  if (threadIdx.x % 32 == 0) atomicAdd(&total, s);
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}

__global__ void group_mean(const float* x, float* out, int N, int C) {
  cg::thread_block block = cg::this_thread_block();
  cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
  int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
  if (row >= N) return;
  float s = 0.0f;
  for (int i = warp.thread_rank(); i < C; i += warp.size()) s += x[row * C + i];
  s = cg::reduce(warp, s, cg::plus<float>{});
  if (warp.thread_rank() == 0) out[row] = s / C;
}

__global__ void warp_spmv(int n, const int* ptr, const int* col, const float* val, const float* x, float* y) {
  int id = blockDim.x * blockIdx.x + threadIdx.x, row = id >> 5, lane = id & 31;
  float s = 0;
  if (row < n)
    for (int j = ptr[row] + lane; j < ptr[row + 1]; j += 32) s += val[j] * x[col[j]];
  s = warp_sum(s);
  if (lane == 0 && row < n) y[row] = s;
}

__global__ void vector_loads(const float* x, float* out, int cols) {
  const float4* row = reinterpret_cast<const float4*>(x + blockIdx.x * cols);
  float s = 0;
  for (int i = threadIdx.x; i < cols / 4; i += blockDim.x) {
    float4 v = row[i];
    s += v.x + v.y + v.z + v.w;
  }
  s = block_sum(s);
  if (threadIdx.x == 0) out[blockIdx.x] = s;
}

__global__ void row_argmax(const float* x, int* out, int cols) {
  __shared__ float values[THREADS];
  __shared__ int places[THREADS];
  int t = threadIdx.x, arg = 0;
  float best = -INFINITY;
  for (int c = t; c < cols; c += THREADS)
    if (x[blockIdx.x * cols + c] > best) best = x[blockIdx.x * cols + c], arg = c;
  values[t] = best;
  places[t] = arg;
  __syncthreads();
  for (int s = THREADS / 2; s > 0; s >>= 1) {
    if (t < s && (values[t + s] > values[t] || (values[t + s] == values[t] && places[t + s] < places[t]))) {
      values[t] = values[t + s];
      places[t] = places[t + s];
    }
    __syncthreads();
  }
  if (t == 0) out[blockIdx.x] = places[0];
}

__global__ void online_softmax(const float* x, float* y, int cols) {
  const float* row = x + blockIdx.x * cols;
  float m = -FLT_MAX, s = 0;
  for (int c = threadIdx.x; c < cols; c += 32) {
    float top = fmaxf(m, row[c]);
    s = s * expf(m - top) + expf(row[c] - top);
    m = top;
  }
  float top = all_max(m);
  s = all_sum(s * expf(m - top));
  for (int c = threadIdx.x; c < cols; c += 32) y[blockIdx.x * cols + c] = expf(row[c] - top) / s;
}

__global__ void few_turns_of_diffusion(const float* x, float* y) {
  float v = x[threadIdx.x];
  for (int t = 0; t < 2; t++) v = 0.75f * v + 0.25f * __shfl_sync(~0u, v, threadIdx.x + 1);
  y[threadIdx.x] = v;
}

__global__ void decayed_sums(const float* x, float* y, int n) {
  float weight = 1;
  for (int t = 0; t < n; t++) {
    float all = weight * x[t * 32 + threadIdx.x];
    for (int k = 16; k; k /= 2) all += __shfl_xor_sync(~0u, all, k);
    if (threadIdx.x == 0) y[t] = all;
    weight *= 0.99f;
  }
}

__global__ void neighbours_index(const float* x, float* y, int n) {
  for (int i = threadIdx.x; i < 32 * n; i += 32) y[i] = x[__shfl_xor_sync(~0u, i, 1)];
}

__global__ void residual_and_its_norm(float* r, float* x, const float* p, const float* q, float* norm, float a, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    x[i] += a * p[i];
    float v = r[i] - a * q[i];
    r[i] = v;
    sum += v * v;
  }
  sum = all_sum(sum);
  if (threadIdx.x % 32 == 0) atomicAdd(norm, sum);
}

__global__ void sum_and_clear(float* x, float* total, int n) {
  __shared__ float s[128];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  s[threadIdx.x] = i < n ? x[i] : 0;
  if (i < n) x[i] = 0;
  __syncthreads();
  for (int k = 64; k; k /= 2) {
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];
    __syncthreads();
  }
  if (threadIdx.x == 0) total[blockIdx.x] = s[0];
}

__global__ void old_mean_from_new_row(float* x, float* y, int n) {
  float* row = x + blockIdx.x * n;
  float before = 0, after = 0;
  for (int k = threadIdx.x; k < n; k += 32) before += row[k], row[k] *= 2;
  before = all_sum(before);
  for (int k = threadIdx.x; k < n; k += 32) after += row[k] - before / n;
  after = all_sum(after);
  if (threadIdx.x == 0) y[blockIdx.x] = after;
}

void launch(float* x, float* y, float** more, int* ids, half* h, half* normed, int rows, int cols) {
  warp_per_row<<<(rows + 3) / 4, 128>>>(x, y, rows, cols);
  dim3 block(32, 4);
  warp_gemv<<<(rows + block.y - 1) / block.y, block>>>(x, x, y, rows, cols);
  tree_row_max<<<rows, THREADS>>>(x, y, cols);
  tree_softmax<<<rows, 128, 128 * sizeof(float)>>>(x, y, rows, cols);
  rms_norm<<<rows, 512>>>(h, h, normed, cols, 1e-5f);
  tree_then_shuffle<<<64, 128>>>(x, y, rows, cols);
  row_argmax<<<rows, THREADS>>>(x, ids, cols);
  online_softmax<<<rows, 32>>>(x, y, cols);
  few_turns_of_diffusion<<<1, 32>>>(x, y);
  residual_and_its_norm<<<8, 128>>>(x, y, more[0], more[1], more[2], 0.5f, rows);
  sum_and_clear<<<(rows + 127) / 128, 128>>>(x, y, rows);
  old_mean_from_new_row<<<rows, 32>>>(x, y, cols);
  decayed_sums<<<1, 32>>>(x, y, rows);
  neighbours_index<<<1, 32>>>(x, y, rows);
}
