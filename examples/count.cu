// Counts the positive numbers among -15 to 48 by a warp vote, which assumes that a warp has 32 lanes.
#include <cstdio>

__global__ void count_positive(const int* x, int* total) {
  unsigned votes = __ballot_sync(__activemask(), x[threadIdx.x] > 0);
  if (threadIdx.x % 32 == 0) atomicAdd(total, __popc(votes));
}

int main() {
  int *x, *total;
  cudaMallocManaged(&x, 64 * sizeof(int));
  cudaMallocManaged(&total, sizeof(int));
  for (int i = 0; i < 64; ++i) x[i] = i - 15;
  *total = 0;
  count_positive<<<1, 64>>>(x, total);
  cudaDeviceSynchronize();
  printf("%d positive\n", *total);
}
