#include <cuda_runtime.h>

void fill_with_squares(int* values, int count);

int main() {
  int* values;
  cudaMallocManaged(&values, 100 * sizeof(int));
  fill_with_squares(values, 100);
  return cudaDeviceSynchronize() != cudaSuccess || values[99] != 9801;
}
