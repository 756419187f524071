// Counts the bytes of a text, in shared memory.
#include <cstdio>
#include <cstring>

__global__ void count(const unsigned char* text, int length, unsigned* counts) {
  __shared__ unsigned own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < length; i += blockDim.x) atomicAdd(&own[text[i]], 1);
  __syncthreads();  // Every thread has counted.
  counts[threadIdx.x] = own[threadIdx.x];
}

int main() {
  const char words[] = "abracadabra";
  unsigned char* text;
  unsigned* counts;
  cudaMallocManaged(&text, sizeof words);
  cudaMallocManaged(&counts, 256 * sizeof *counts);
  std::memcpy(text, words, sizeof words);
  count<<<1, 256>>>(text, std::strlen(words), counts);
  cudaDeviceSynchronize();
  std::printf("a: %u, b: %u\n", counts['a'], counts['b']);
  return counts['a'] != 5;
}
