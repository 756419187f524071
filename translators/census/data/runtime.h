// What the cases about the runtime's errors work with.
#pragma once

__device__ int symbol[4];
__global__ void idle(int* out) {
  if (out) *out = 1;
}

struct Things {
  int *device, *pinned, *managed, plain[64];
  cudaStream_t stream;
  cudaEvent_t timed, untimed, unrecorded;
};

inline Things& things() {
  static Things made;
  if (!made.device) {
    cudaMalloc(&made.device, 256), cudaMallocHost(&made.pinned, 256), cudaMallocManaged(&made.managed, 256);
    cudaStreamCreate(&made.stream), cudaEventCreate(&made.timed), cudaEventCreate(&made.unrecorded);
    cudaEventCreateWithFlags(&made.untimed, cudaEventDisableTiming);
    cudaEventRecord(made.timed), cudaEventRecord(made.untimed), cudaDeviceSynchronize();
  }
  cudaGetLastError();
  return made;
}

// What a call returned; what cudaPeekAtLastError and then cudaGetLastError say after a launch and calls that
// succeed; and what is left after that.
inline int4 aftermath(cudaError_t returned) {
  int device;
  cudaGetDevice(&device);
  idle<<<1, 1>>>(nullptr);
  cudaDeviceSynchronize();
  const int peeked = cudaPeekAtLastError(), taken = cudaGetLastError();
  return make_int4(returned, peeked, taken, cudaGetLastError());
}

inline unsigned hash(const char* text) { return *text ? hash(text + 1) * 16777619u ^ *text : 0; }
