// One thread for each element, in the ways that people write it.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>

#define CUDA_KERNEL_LOOP(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define AT(r, c, ld) ((r) * (ld) + (c))

__global__ void saxpy(int n, float a, const float* __restrict__ x, float* __restrict__ y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}

__global__ void early_return(const float* a, const float* b, float* c, size_t n) {
  const size_t i = (size_t)blockDim.x * blockIdx.x + threadIdx.x;
  if (i >= n) return;
  c[i] = a[i] * b[i] - 1.0f;
}

__global__ void unguarded(float* out, const float* in) {
  unsigned i = threadIdx.x + blockIdx.x * blockDim.x;
  out[i] = in[i] * in[i];
}

__global__ void grid_stride(const double* x, double* y, double scale, long long n) {
  long long stride = (long long)gridDim.x * blockDim.x;
  for (long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x; i < n; i += stride) y[i] = scale * sqrt(fabs(x[i]));
}

__global__ void while_stride(int* a, const int* b, unsigned n) {
  unsigned tid = threadIdx.x + blockIdx.x * blockDim.x;
  while (tid < n) {
    a[tid] += b[tid] / 3 - b[tid] % 5;
    tid += blockDim.x * gridDim.x;
  }
}

__global__ void macro_loop(const int n, const float* in, float* out, float slope) {
  CUDA_KERNEL_LOOP(index, n) { out[index] = in[index] > 0 ? in[index] : in[index] * slope; }
}

__global__ void matrix_add(const float* A, const float* B, float* C, int rows, int cols) {
  int col = blockIdx.x * blockDim.x + threadIdx.x;
  int row = blockIdx.y * blockDim.y + threadIdx.y;
  if (row < rows && col < cols) {
    int idx = row * cols + col;
    C[idx] = A[idx] + B[idx];
  }
}

__global__ void pitched(const float* src, int lds, float* dst, int ldd, int m, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i >= m || j >= n) return;
  dst[AT(j, i, ldd)] = 2 * src[AT(j, i, lds)];
}

__global__ void byte_pitch(float* image, size_t pitch, int width, int height, float gain) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width && y < height) {
    float* row = (float*)((char*)image + y * pitch);
    row[x] *= gain;
  }
}

__global__ void transpose(float* out, const float* in, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < width)
    if (y < height) out[x * height + y] = in[y * width + x];
}

__global__ void volume(const float* u, float* v, int nx, int ny, int nz, float dt) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  int j = blockIdx.y * blockDim.y + threadIdx.y;
  int k = blockIdx.z * blockDim.z + threadIdx.z;
  if (i < nx && j < ny && k < nz) v[(k * ny + j) * nx + i] = u[i + nx * j + nx * ny * k] + dt * (i - j + 2 * k);
}

__global__ void stride_2d(float* a, const float* bias, int h, int w) {
  for (int y = blockIdx.y * blockDim.y + threadIdx.y; y < h; y += blockDim.y * gridDim.y)
    for (int x = blockIdx.x * blockDim.x + threadIdx.x; x < w; x += blockDim.x * gridDim.x) a[y * w + x] += bias[x];
}

__global__ void flat_bias(const float* x, const float* bias, float* y, int rows, int cols) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < rows * cols) y[i] = fmaxf(x[i] + bias[i % cols], 0.f);
}

__global__ void channel_scale(const float* x, const float* gamma, float* y, int total, int C, int HW) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < total) y[i] = x[i] * gamma[(i / HW) % C];
}

__global__ void nchw_to_nhwc(const float* in, float* out, int N, int C, int H, int W) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x;
  if (idx >= N * C * H * W) return;
  int w = idx % W, h = (idx / W) % H, c = (idx / (W * H)) % C, n = idx / (W * H * C);
  out[((n * H + h) * W + w) * C + c] = in[idx];
}

__global__ void remainder_by_hand(const float* in, float* out, int rows, int cols) {
  int idx = blockIdx.x * blockDim.x + threadIdx.x;
  if (idx < rows * cols) {
    int r = idx / cols;
    int c = idx - r * cols;
    out[c * rows + r] = in[idx];
  }
}

__global__ void grid_of_2d_blocks(float* a, int n) {
  int block = blockIdx.y * gridDim.x + blockIdx.x;
  int i = block * (blockDim.x * blockDim.y) + threadIdx.y * blockDim.x + threadIdx.x;
  if (i < n) a[i] = i * 0.5f;
}

__global__ void piecewise(const float* x, float* y, int* kind, int n, float lo, float hi) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    float v = x[i];
    if (v < lo) {
      y[i] = lo;
      kind[i] = -1;
    } else if (v > hi) {
      y[i] = hi + logf(1 + v - hi);
      kind[i] = 1;
    } else {
      y[i] = v;
      kind[i] = 0;
    }
  }
}

__global__ void only_some(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n && x[i] > 1.0f) y[i] = x[i];
}

__global__ void by_mode(const float* a, const float* b, float* c, int n, int mode) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  switch (mode) {
    case 0: c[i] = a[i] + b[i]; break;
    case 1: c[i] = a[i] - b[i]; break;
    default: c[i] = a[i] * b[i];
  }
}

__device__ __forceinline__ float sigmoid(float x) { return 1.0f / (1.0f + __expf(-x)); }
__device__ float gelu(float x) {
  const float k = sqrtf(2.0f / M_PI);
  return 0.5f * x * (1.0f + tanhf(k * (x + 0.044715f * x * x * x)));
}
template <typename T> __host__ __device__ inline T clamp(T v, T lo, T hi) {
  if (v < lo) return lo;
  if (v > hi) return hi;
  return v;
}
static __device__ void rotate(float& x, float& y, float angle) {
  float s, c;
  sincosf(angle, &s, &c);
  float t = x * c - y * s;
  y = x * s + y * c;
  x = t;
}
__device__ inline int global_id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void gated(const float* x, const float* g, float* y, int n) {
  int i = global_id();
  if (i < n) y[i] = clamp(gelu(x[i]) * sigmoid(g[i]), -1.f, 1.f);
}

__global__ void rotate_pairs(float* xy, const float* angle, int n) {
  int i = global_id();
  if (i < n) rotate(xy[2 * i], xy[2 * i + 1], angle[i]);
}

__global__ void grey(const unsigned char* rgb, unsigned char* out, int w, int h) {
  int x = threadIdx.x + blockIdx.x * blockDim.x, y = threadIdx.y + blockIdx.y * blockDim.y;
  if (x < w && y < h) {
    int p = y * w + x;
    out[p] = (unsigned char)((77 * rgb[3 * p] + 150 * rgb[3 * p + 1] + 29 * rgb[3 * p + 2]) >> 8);
  }
}

__global__ void vectors(const float4* a, const float* b, float4* c, int n4) {
  int i = global_id();
  if (i < n4) {
    float4 p = a[i], q = reinterpret_cast<const float4*>(b)[i];
    c[i] = make_float4(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w);
  }
}

__global__ void halves(const __half* x, const __nv_bfloat16* w, __half* y, int n) {
  int i = global_id();
  if (i < n) y[i] = __float2half(__half2float(x[i]) * __bfloat162float(w[i]));
}

struct Particle {
  float3 position, velocity;
};
struct Step {
  float dt;
  int count;
};
__global__ void advance(Particle* particles, Step step) {
  int i = global_id();
  if (i >= step.count) return;
  Particle& p = particles[i];
  p.velocity.z -= 9.81f * step.dt;
  p.position.x += p.velocity.x * step.dt;
  p.position.z += p.velocity.z * step.dt;
}

__global__ void hash(const uint32_t* keys, uint32_t* out, int n, uint32_t seed) {
  int i = global_id();
  if (i < n) {
    uint32_t h = keys[i] ^ seed;
    h ^= h >> 16;
    h *= 0x85ebca6bu;
    h = (h << 13) | (h >> 19);
    out[i] = h + i * 2654435761u;
  }
}

__global__ void quantize(const float* x, int8_t* q, float scale, int n) {
  int i = global_id();
  if (i < n) q[i] = static_cast<int8_t>(max(-127, min(127, __float2int_rn(x[i] * scale * 50))));
}

__global__ void adam(float* p, float* m, float* v, const float* g, int n, float lr, float b1, float b2, int t) {
  int i = global_id();
  if (i >= n) return;
  m[i] = b1 * m[i] + (1 - b1) * g[i];
  v[i] = b2 * v[i] + (1 - b2) * g[i] * g[i];
  p[i] -= lr * (m[i] / (2 - powf(b1, 0.1f * t))) / (sqrtf(fabsf(v[i])) + 1e-8f);
}

template <int PER_THREAD> __global__ void coarsened(const float* x, float* y, int n) {
  int base = blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x;
#pragma unroll
  for (int k = 0; k < PER_THREAD; ++k) {
    int i = base + k * blockDim.x;
    if (i < n) y[i] = x[i] + 1;
  }
}
template __global__ void coarsened<4>(const float*, float*, int);

__global__ void chunks(const float* x, float* y, int n) {
  int start = global_id() * 4;
  for (int i = start; i < start + 4 && i < n; i++) y[i] = -x[i];
}

__global__ void heat(const float* u, float* next, int nx, int ny, float alpha) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y * blockDim.y + threadIdx.y;
  if (i > 0 && i < nx - 1 && j > 0 && j < ny - 1) {
    int c = j * nx + i;
    next[c] = u[c] + alpha * (u[c - 1] + u[c + 1] + u[c - nx] + u[c + nx] - 4 * u[c]);
  }
}

__global__ void shifted_interior(const float* u, float* v, int n) {
  int i = global_id() + 1;
  if (i < n - 1) v[i] = 0.5f * (u[i + 1] - u[i - 1]);
}

__global__ void periodic(const float* u, float* v, int n) {
  int i = global_id();
  if (i < n) v[i] = u[(i + 1) % n] - u[(i - 1 + n) % n];
}

__global__ void edges(const float* u, float* v, int n) {
  int i = global_id();
  if (i >= n) return;
  float left = i == 0 ? 0.f : u[i - 1];
  float right = i == n - 1 ? 0.f : u[i + 1];
  v[i] = left + right;
}

__global__ void reverse(const int* in, int* out, int n) {
  int i = global_id();
  if (i < n) out[n - 1 - i] = in[i];
}

__global__ void optional_bias(const float* x, const float* bias, float* y, int n, bool relu) {
  int i = global_id();
  if (i >= n) return;
  float v = x[i];
  if (bias != nullptr) v += bias[i];
  y[i] = relu && v < 0 ? 0 : v;
}

__global__ void masked_fill(float* x, const bool* mask, float value, int64_t n) {
  for (int64_t i = global_id(); i < n; i += blockDim.x * gridDim.x) {
    if (!mask[i]) continue;
    x[i] = value;
  }
}

__global__ void with_lambda(const float* x, float* y, int n, float k) {
  auto softplus = [=](float v) { return log1pf(expf(k * v)) / k; };
  int i = global_id();
  if (i < n) y[i] = softplus(x[i]);
}

__global__ void angles(const float* x, const float* y, float* out, int n) {
  int i = global_id();
  if (i < n) out[i] = atan2f(y[i], x[i]) + hypotf(x[i], y[i]) + fmodf(x[i], 0.75f) + acosf(x[i] / 4) + cbrtf(y[i]);
}

__global__ void causal_mask(float* scores, int heads, int t) {
  int col = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y, head = blockIdx.z;
  if (col < t && col > row) scores[(head * t + row) * t + col] = -INFINITY;
}

__global__ void rope(float* x, const float* cosines, const float* sines, int tokens, int dim) {
  int t = blockIdx.x, half_dim = dim / 2;
  for (int d = threadIdx.x; d < half_dim; d += blockDim.x) {
    float a = x[t * dim + d], b = x[t * dim + d + half_dim];
    float c = cosines[t * half_dim + d], s = sines[t * half_dim + d];
    x[t * dim + d] = a * c - b * s;
    x[t * dim + d + half_dim] = a * s + b * c;
  }
}
