// cuRAND's generators for kernels.
#include <curand_kernel.h>

#include <cstdio>
#include <cstring>

struct Results {
  unsigned long long exact;
  double normals[4];

  template <class T>
  __device__ void add(T value) {
    unsigned words[sizeof value / 4];
    memcpy(words, &value, sizeof value);
    for (unsigned word : words) exact = exact * 1000003 + word;
  }
};

__device__ void own_calls(curandState*, Results&, unsigned long long) {}
__device__ void own_calls(curandStateMRG32k3a* state, Results& out, unsigned long long far) {
  skipahead_subsequence(far >> 14, state);
  out.add(curand_MRG32k3a(state));
}
__device__ void own_calls(curandStatePhilox4_32_10_t* state, Results& out, unsigned long long) {
  out.add(curand4(state)), out.add(curand_uniform4(state)), out.add(curand_uniform2_double(state));
  out.add(curand_uniform4_double(state));
  float4 a = curand_normal4(state), b = curand_log_normal4(state, 0.5f, 0.25f);
  double4 c = curand_normal4_double(state), d = curand_log_normal4_double(state, 0.5, 0.25);
  out.normals[3] = a.x - a.y / 2 + a.z / 3 + a.w / 4 + b.y - b.z + c.x - c.w / 2 + d.y - d.z;
}

template <class State>
__device__ void draw(unsigned i, Results& out) {
  // Numbers of every length, the largest too.
  const unsigned long long far = i == 1 ? ~0ull : (i * 0x9e3779b97f4a7c15ull) >> (i * 9 % 64);
  State state;
  out = {};
  curand_init(i % 3 ? far * 77 : i, i % 2 ? i : far >> 13, i % 4 < 2 ? i : far, &state);
  out.add(curand(&state)), out.add(curand_uniform(&state)), out.add(curand_uniform_double(&state));
  skipahead(far, &state), out.add(curand(&state));
  skipahead_sequence(far, &state), out.add(curand(&state));
  own_calls(&state, out, far);
  // An odd number of each, so that one kind meets the spare of another.
#pragma unroll 1
  for (int k = 0; k < 6; ++k) {
    out.normals[0] += (k < 3 ? curand_normal(&state) : curand_log_normal(&state, 0.5f, 0.25f)) / (k + 1);
    out.normals[1] += (k < 3 ? curand_normal_double(&state) : curand_log_normal_double(&state, 0.5, 0.25)) / (k + 1);
  }
  float2 a = curand_normal2(&state), b = curand_log_normal2(&state, 0.5f, 0.25f);
  double2 c = curand_normal2_double(&state), d = curand_log_normal2_double(&state, 0.5, 0.25);
  out.normals[2] = a.x - a.y / 2 + b.x - b.y / 2 + c.x - c.y / 2 + d.x - d.y / 2;
  out.add(curand(&state));
}

template <class State>
__global__ void draw_all(Results* results) {
  draw<State>(threadIdx.x, results[threadIdx.x]);
}

template <class State>
void show(const char* name) {
  Results results[16];
  Results* on_device;
  cudaMalloc(&on_device, sizeof results);
  draw_all<State><<<1, 16>>>(on_device);
  cudaMemcpy(results, on_device, sizeof results, cudaMemcpyDeviceToHost);
  printf("%s has %zu bytes\n", name, sizeof(State));
  for (const Results& one : results) {
    printf("%016llx %.3f %.10f %.3f %.3f\n", one.exact, one.normals[0], one.normals[1], one.normals[2], one.normals[3]);
  }
}

int main() {
  show<curandState_t>("XORWOW"), show<curandStateMRG32k3a_t>("MRG32k3a"), show<curandStatePhilox4_32_10_t>("Philox");
}
