// What a kernel prints appears when the host waits.
#include <cstdio>

__global__ void greet(int n) { printf("kernel %d\n", n); }

int main() {
  greet<<<1, 1>>>(1);
  printf("launched\n");
  cudaDeviceSynchronize();
  printf("waited\n");
}
