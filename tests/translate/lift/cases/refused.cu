// Near misses. Each kernel must be refused, with the code in the comment and at its line.
#include <cuda_runtime.h>

#include <cstdio>

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void shift_in_place(float* x, int n) {
  if (id() + 1 < n) x[id()] = x[id() + 1];  // dependence
}

__global__ void reverse_in_place(float* x, int n) {
  if (id() < n) x[id()] = x[n - 1 - id()];  // dependence
}

__global__ void transpose_in_place(float* a, int n) {
  int x = id(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < n && y < n) a[y * n + x] = a[x * n + y];  // dependence
}

__global__ void relax_in_place(float* u, int w, int h) {
  int x = id(), y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x > 0 && y > 0 && x < w && y < h) u[y * w + x] = u[y * w + x - 1] + u[(y - 1) * w + x];  // dependence
}

__global__ void scale_by_first(float* x, int n) {
  if (id() < n) x[id()] /= x[0];  // dependence
}

__global__ void sum_without_atomics(const float* x, float* total, int n) {
  if (id() < n) *total += x[id()];  // dependence
}

__global__ void histogram_without_atomics(const int* keys, int* bins, int n) {
  if (id() < n) bins[keys[id()]]++;  // dependence
}

__global__ void permute_in_place(float* x, const int* from, int n) {
  if (id() < n) x[id()] = x[from[id()]];  // dependence
}

__global__ void all_to_one(const float* x, float* last, int n) {
  if (id() < n) last[0] = x[id()];  // race
}

__global__ void pairs_collide(const float* x, float* y, int n) {
  if (id() < n) y[id() / 2] = x[id()];  // race
}

__global__ void stride_of_one_block(float* x, int n) {
  for (int i = id(); i < n; i += blockDim.x) x[i] += 1;  // dependence
}

__global__ void overlapping_vectors(float* x, int n) {
  if (id() >= n) return;
  x[2 * id()] += 1;  // dependence
  x[2 * id() + 1] += 1;
  x[2 * id() + 2] += 1;
}

__global__ void compact(const float* x, float* out, int* count, int n) {
  if (id() < n && x[id()] > 0) out[atomicAdd(count, 1)] = x[id()];  // atomic
}

__global__ void read_while_adding(const float* x, float* total, float* y, int n) {
  if (id() >= n) return;
  atomicAdd(total, x[id()]);  // dependence
  y[id()] = x[id()] / *total;
}

__global__ void zero_then_add(const float* x, float* total, int n) {
  if (id() == 0) *total = 0;  // dependence
  __syncthreads();
  if (id() < n) atomicAdd(total, x[id()]);
}

__global__ void swap_if_free(int* slots, int n) {
  if (id() < n) atomicCAS(&slots[id() % 7], 0, id());  // unsupported
}

__global__ void tree_without_barrier(const float* x, float* out) {
  __shared__ float s[256];
  s[threadIdx.x] = x[id()];
  __syncthreads();
  for (int k = 128; k > 0; k /= 2)
    if (threadIdx.x < k) s[threadIdx.x] += s[threadIdx.x + k];  // race
  if (threadIdx.x == 0) out[blockIdx.x] = s[0];
}

__global__ void reused_without_barrier(const float* x, float* y) {
  __shared__ float s[64];
  s[threadIdx.x] = x[id()];
  __syncthreads();
  float v = s[63 - threadIdx.x];
  s[threadIdx.x] = 2 * v;  // race
  __syncthreads();
  y[id()] = s[0];
}

__global__ void tiles_without_second_barrier(const float* A, const float* B, float* C, int n) {
  __shared__ float a[16][16], b[16][16];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
  float acc = 0;
  for (int t = 0; t < n; t += 16) {
    a[ty][tx] = A[row * n + t + tx];  // race
    b[ty][tx] = B[(t + ty) * n + col];
    __syncthreads();
    for (int k = 0; k < 16; k++) acc += a[ty][k] * b[k][tx];
  }
  C[row * n + col] = acc;
}

__global__ void unwritten_partials(const float* x, float* out) {
  __shared__ float partial[32];
  float v = x[id()];
  for (int k = 16; k > 0; k /= 2) v += __shfl_down_sync(~0u, v, k);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
  __syncthreads();
  v = partial[threadIdx.x % 32];  // shared
  for (int k = 16; k > 0; k /= 2) v += __shfl_down_sync(~0u, v, k);
  if (threadIdx.x == 0) out[blockIdx.x] = v;
}

__global__ void every_lane_uses_lane_zeros_sum(const float* x, float* y) {
  float v = x[id()];
  for (int k = 16; k > 0; k /= 2) v += __shfl_down_sync(~0u, v, k);
  y[id()] = x[id()] / v;  // exchange
}

__global__ void shuffle_after_return(const float* x, float* total, int n) {
  if (id() >= n) return;
  float v = x[id()];
  for (int k = 16; k > 0; k /= 2) v += __shfl_down_sync(~0u, v, k);  // shuffle
  if (threadIdx.x % 32 == 0) atomicAdd(total, v);
}

__global__ void tree_of_differences(const float* x, float* out) {
  float v = x[id()];
  for (int k = 16; k > 0; k /= 2) v -= __shfl_xor_sync(~0u, v, k);
  if (threadIdx.x == 0) out[blockIdx.x] = v;  // exchange
}

__global__ void scan(const int* x, int* y) {
  int v = x[id()];
  for (int k = 1; k < 32; k *= 2) {
    int below = __shfl_up_sync(~0u, v, k);
    if (threadIdx.x % 32 >= k) v += below;
  }
  y[id()] = v;  // exchange
}

__global__ void argmax_with_ties_left_open(const float* x, int* out) {
  float v = x[id()];
  int at = threadIdx.x;
  for (int k = 16; k > 0; k /= 2) {
    float other = __shfl_down_sync(~0u, v, k);
    int its = __shfl_down_sync(~0u, at, k);
    if (other > v) v = other, at = its;
  }
  if (threadIdx.x == 0) out[blockIdx.x] = at;  // exchange
}

__global__ void sums_so_far(const float* x, float* y, int n) {
  float own = 0;
  for (int t = 0; t < n; t++) {  // loop
    own += x[t * 32 + threadIdx.x];
    float all = own;
    for (int k = 16; k; k /= 2) all += __shfl_xor_sync(~0u, all, k);
    if (threadIdx.x == 0) y[t] = all;
  }
}

__global__ void diffuses_by_shuffles(const float* x, float* y, int n) {
  float v = x[threadIdx.x];
  for (int t = 0; t < n; t++) v = 0.75f * v + 0.25f * __shfl_sync(~0u, v, threadIdx.x + 1);  // loop
  y[threadIdx.x] = v;
}

__global__ void diffuses_in_shared_memory(const float* x, float* y, int n) {
  __shared__ float s[32];
  float v = x[threadIdx.x];
  for (int t = 0; t < n; t++) {  // loop
    s[threadIdx.x] = v;
    __syncthreads();
    v = 0.75f * v + 0.25f * s[(threadIdx.x + 1) % 32];
    __syncthreads();
  }
  y[threadIdx.x] = v;
}

__global__ void hands_on_a_count(int* y, int n) {
  int v = threadIdx.x;
  for (int t = 0; t < n; t++) v = __shfl_sync(~0u, v, threadIdx.x + 1) + 1;  // loop
  y[threadIdx.x] = v;
}

__global__ void rotates_in_an_inner_loop(const float* x, float* y, int n, int m) {
  float v = x[threadIdx.x];
  for (int t = 0; t < n; t++) {
    float w = v;
    for (int k = 0; k < m; k++) w = 0.5f * __shfl_sync(~0u, w, threadIdx.x + 1);  // loop
    y[t * 32 + threadIdx.x] = w;
    v = 0.5f * v + 1;
  }
}

__global__ void adds_what_it_carries(const float* x, float* y, int n) {
  __shared__ float total;
  float own = 0;
  for (int t = 0; t < n; t++) {  // loop
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    own += x[t * 32 + threadIdx.x];
    atomicAdd(&total, own);
    __syncthreads();
    if (threadIdx.x == 0) y[t] = total;
    __syncthreads();
  }
}

__global__ void total_of_old_and_new(float* x, float* total, int n) {
  float old = id() < n ? x[id()] : 0;
  if (id() < n) x[id()] = old * old;  // dependence
  __syncthreads();
  float sum = id() < n ? x[id()] - old : 0;
  for (int k = 16; k; k /= 2) sum += __shfl_xor_sync(~0u, sum, k);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

__global__ void unbounded(const int* next, int* root, int n) {
  if (id() >= n) return;
  int at = id();
  while (next[at] != at) at = next[at];  // loop
  root[id()] = at;
}

__global__ void rows_by_pointer(float** rows, int n) {
  if (id() < n) rows[blockIdx.y][id()] = 0;  // pointer
}

__global__ void ballots(const int* x, unsigned* bits) {
  bits[id()] = __ballot_sync(~0u, x[id()] > 0);  // unsupported
}

__global__ void prints(const float* x, float* y) {
  y[id()] = x[id()];
  if (id() == 0) printf("%f\n", x[0]);  // unsupported
}

__global__ void assembly(unsigned* x) {
  asm("brev.b32 %0, %0;" : "+r"(x[id()]));  // unsupported
}

__global__ void textured(cudaTextureObject_t image, float* y) {  // unsupported
  y[id()] = tex1Dfetch<float>(image, id());
}

__device__ float elsewhere(float);
__global__ void calls_elsewhere(float* x) {
  x[id()] = elsewhere(x[id()]);  // unknown
}

__global__ void never_set(float* y) {
  float sum;
  y[id()] = sum + 1;  // undefined
}

__global__ void before_the_start(const float* x, float* y, int n) {
  if (id() < n) y[id()] = x[id()] - x[id() - 1];  // bounds
}

__global__ void too_few_threads(float* x) {
  if (id() < 1000) x[id()] = 1;
}

void launch(float* x, float* y, int* k, int n) {
  tree_without_barrier<<<n, 256>>>(x, y);
  reused_without_barrier<<<n, 64>>>(x, y);
  unwritten_partials<<<n, 256>>>(x, y);
  argmax_with_ties_left_open<<<n, 32>>>(x, k);
  sums_so_far<<<1, 32>>>(x, y, n);
  diffuses_by_shuffles<<<1, 32>>>(x, y, n);
  diffuses_in_shared_memory<<<1, 32>>>(x, y, n);
  hands_on_a_count<<<1, 32>>>(k, n);
  rotates_in_an_inner_loop<<<1, 32>>>(x, y, n, n);
  adds_what_it_carries<<<1, 32>>>(x, y, n);
  total_of_old_and_new<<<(n + 31) / 32, 32>>>(x, y, n);
  too_few_threads<<<3, 256>>>(x);  // launch
}

__global__ void __launch_bounds__(128) lanes_that_differ_store(float* out, const float* in, int cols) {  // exchange
  __shared__ float part[4];
  float s = 0;
  for (int c = threadIdx.x; c < cols; c += 128) s += in[blockIdx.x * cols + c];
  for (int d = 16; d; d /= 2) s += __shfl_down_sync(~0u, s, d);
  part[threadIdx.x / 32] = s;
  __syncthreads();
  if (threadIdx.x == 0) out[blockIdx.x] = part[0] + part[1] + part[2] + part[3];
}
