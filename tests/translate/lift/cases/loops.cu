// Gathers, atomics, and loops that each thread runs for itself.
#include <cuda_runtime.h>
#include <float.h>

#define BINS 256
#define RADIUS 2

__constant__ float taps[2 * RADIUS + 1];

__global__ void gather(const float* src, const int* idx, float* dst, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) dst[i] = src[idx[i]];
}

__global__ void scatter(const float* src, const long* where, float* dst, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) dst[where[i]] = src[i];
}

__global__ void embedding(const float* table, const int* ids, float* out, int tokens, int dim) {
  int t = blockIdx.x;
  const float* row = table + (size_t)ids[t] * dim;
  for (int d = threadIdx.x; d < dim; d += blockDim.x) out[t * dim + d] = row[d];
}

__global__ void flat_embedding(float* out, const int* inp, const float* wte, const float* wpe, int B, int T, int C) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x;
  if (idx < B * T * C) {
    int bt = idx / C, b = bt / T, t = bt % T, c = idx % C;
    out[b * T * C + t * C + c] = wte[inp[b * T + t] * C + c] + wpe[t * C + c];
  }
}

__global__ void checked_gather(const float* src, int m, const int* idx, float* dst, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int j = idx[i];
  dst[i] = (j >= 0 && j < m) ? __ldg(&src[j]) : -1.0f;
}

__global__ void pick_label(const float* probs, const int* labels, float* loss, int n, int classes) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) loss[i] = -logf(probs[i * classes + labels[i]]);
}

__global__ void histogram(const unsigned char* data, unsigned int* bins, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&bins[data[i]], 1);
}

__global__ void float_histogram(const float* x, int* bins, int n, int count, float lo, float width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    int b = (int)floorf((x[i] - lo) / width);
    if (b >= 0 && b < count) atomicAdd(bins + b, 1);
  }
}

__global__ void shared_histogram(const unsigned char* data, long size, unsigned int* histo) {
  __shared__ unsigned int local[BINS];
  for (int b = threadIdx.x; b < BINS; b += blockDim.x) local[b] = 0;
  __syncthreads();
  for (int i = threadIdx.x + blockIdx.x * blockDim.x; i < size; i += blockDim.x * gridDim.x) atomicAdd(&local[data[i]], 1u);
  __syncthreads();
  for (int b = threadIdx.x; b < BINS; b += blockDim.x)
    if (local[b] > 0) atomicAdd(&histo[b], local[b]);
}

__global__ void scatter_rows(const float* grad, const int* ids, float* table, int n, int dim) {
  int d = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
  if (r < n && d < dim) atomicAdd(&table[ids[r] * dim + d], grad[r * dim + d]);
}

__global__ void count_inside(const float* x, const float* y, int n, unsigned long long* hits) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && x[i] * x[i] + y[i] * y[i] <= 4.f) atomicAdd(hits, 1ULL);
}

__global__ void private_sum(const float* x, float* total, int n) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += x[i] * x[i];
  atomicAdd(total, sum);
}

__global__ void spmv_coo(const int* rows, const int* cols, const float* vals, const float* x, float* y, int nnz) {
  int e = blockIdx.x * blockDim.x + threadIdx.x;
  if (e < nnz) atomicAdd(&y[rows[e]], vals[e] * x[cols[e]]);
}

__global__ void spmv_csr(int n, const int* ptr, const int* col, const float* val, const float* x, float* y) {
  int row = blockDim.x * blockIdx.x + threadIdx.x;
  if (row < n) {
    float dot = 0;
    for (int j = ptr[row]; j < ptr[row + 1]; j++) dot += val[j] * x[col[j]];
    y[row] = dot;
  }
}

__global__ void matvec(const float* A, const float* x, float* y, int m, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < m) {
    y[i] = 0;
    for (int j = 0; j < n; ++j) y[i] += A[i * n + j] * x[j];
  }
}

__global__ void column_mean(const float* A, float* mean, int rows, int cols) {
  int c = blockIdx.x * blockDim.x + threadIdx.x;
  if (c >= cols) return;
  double sum = 0.0;
  for (int r = 0; r < rows; r++) sum += A[r * cols + c];
  mean[c] = (float)(sum / rows);
}

__global__ void horner(const float* x, const float* c, float* y, int n, int degree) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float v = x[i] / 4, r = c[degree];
    for (int k = degree - 1; k >= 0; --k) r = fmaf(r, v, c[k]);
    y[i] = r;
  }
}

__global__ void convolve(const float* in, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float sum = 0.0f;
  for (int k = -RADIUS; k <= RADIUS; k++)
    if (i + k >= 0 && i + k < n) sum += in[i + k] * taps[k + RADIUS];
  out[i] = sum;
}

__global__ void convolve_2d(const float* in, const float* mask, float* out, int w, int h, int k) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= w || y >= h) return;
  float acc = 0;
  for (int dy = 0; dy < k; ++dy)
    for (int dx = 0; dx < k; ++dx) {
      int sx = min(max(x + dx - k / 2, 0), w - 1), sy = min(max(y + dy - k / 2, 0), h - 1);
      acc += in[sy * w + sx] * mask[dy * k + dx];
    }
  out[y * w + x] = acc;
}

__global__ void blur(const unsigned char* in, unsigned char* out, int w, int h) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  if (col < w && row < h) {
    int total = 0, pixels = 0;
    for (int r = row - 1; r <= row + 1; ++r)
      for (int c = col - 1; c <= col + 1; ++c) {
        if (r < 0 || r >= h || c < 0 || c >= w) continue;
        total += in[r * w + c];
        pixels++;
      }
    out[row * w + col] = total / pixels;
  }
}

__global__ void max_pool(const float* in, float* out, int C, int H, int W) {
  int ow = blockIdx.x * blockDim.x + threadIdx.x, oh = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.z;
  if (ow >= W / 2 || oh >= H / 2) return;
  float best = -FLT_MAX;
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 2; j++) best = fmaxf(best, in[(c * H + 2 * oh + i) * W + 2 * ow + j]);
  out[(c * (H / 2) + oh) * (W / 2) + ow] = best;
}

__global__ void nearest_centre(const float* points, const float* centres, int* label, int n, int k, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float best = FLT_MAX;
  int arg = 0;
  for (int c = 0; c < k; c++) {
    float dist = 0;
    for (int j = 0; j < d; j++) {
      float diff = points[i * d + j] - centres[c * d + j];
      dist += diff * diff;
    }
    if (dist < best) {
      best = dist;
      arg = c;
    }
  }
  label[i] = arg;
}

__global__ void thread_softmax(const float* in, float* out, int N, int C) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < N) {
    const float* x = in + i * C;
    float* y = out + i * C;
    float top = -INFINITY;
    for (int j = 0; j < C; j++)
      if (x[j] > top) top = x[j];
    float sum = 0.0f;
    for (int j = 0; j < C; j++) {
      y[j] = expf(x[j] - top);
      sum += y[j];
    }
    for (int j = 0; j < C; j++) y[j] /= sum;
  }
}

__global__ void running_sum(const float* in, float* out, int rows, int cols) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= rows) return;
  float run = 0;
  for (int c = 0; c < cols; c++) out[r * cols + c] = run += in[r * cols + c];
}

__global__ void escape_time(const int* start, int* steps, int n, int most) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  int v = start[i], count = 0;
  while (v > 1 && count < most) {
    v = v % 2 ? 3 * v + 1 : v / 2;
    ++count;
  }
  steps[i] = count;
}

__global__ void first_above(const float* x, int* found, int rows, int cols, float level) {
  int r = blockIdx.x * blockDim.x + threadIdx.x;
  if (r >= rows) return;
  int at = -1;
  for (int c = 0; c < cols; c++)
    if (x[r * cols + c] > level) {
      at = c;
      break;
    }
  found[r] = at;
}

__global__ void gravity(const float4* bodies, float3* pull, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i < n) {
    float fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
      float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y, dz = bodies[j].z - bodies[i].z;
      float inv = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f), s = bodies[j].w * inv * inv * inv;
      fx += dx * s, fy += dy * s, fz += dz * s;
    }
    pull[i] = make_float3(fx, fy, fz);
  }
}

__global__ void newton(const float* a, float* root, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i >= n) return;
  float v = fabsf(a[i]) + 1, r = v;
  int turn = 0;
  do r = 0.5f * (r + v / r);
  while (++turn < 6);
  root[i] = r;
}

__global__ void lower_triangle(const float* L, const float* x, float* y, int n) {
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i >= n) return;
  const float* p = L + i * n;
  float s = 0;
  for (int j = 0; j <= i; j++) s += *p++ * x[j];
  y[i] = s;
}

__global__ void own_array(const float* x, float* y, int n) {
  const float weights[3] = {0.25f, 0.5f, 0.25f};
  int i = blockDim.x * blockIdx.x + threadIdx.x;
  if (i >= n) return;
  float window[3];
  for (int k = 0; k < 3; k++) window[k] = x[3 * i + k];
  float s = 0;
  for (int k = 0; k < 3; k++) s += weights[k] * window[k];
  y[i] = s;
}

// With too small a pitch these would race, so the check must not try one.
__global__ void pitched_volume(unsigned char* surface, int width, int height, int depth, size_t pitch, size_t slice) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  for (int z = 0; z < depth; z++) {
    unsigned char* pixel = surface + z * slice + y * pitch + 2 * x;
    pixel[0] = x + y + z, pixel[1] = 255;
  }
}

__global__ void clears_above_the_diagonal(const float* x, float* y, int n, int batch, long row_stride, long stride) {
  int row = blockIdx.x, b = blockIdx.y;
  if (row >= n || b >= batch) return;
  float* out = y + b * stride + row * row_stride;
  for (int c = threadIdx.x; c < row; c += blockDim.x) out[c] = x[(b * n + row) * n + c];
  for (int c = row + threadIdx.x; c < n; c += blockDim.x) out[c] = 0;
}
