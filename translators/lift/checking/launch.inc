// Launches one kernel as the file argv[1] says, and then writes its memory there.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE* portkit_file;

static char* portkit_bytes(long count) {
  char* bytes = (char*)malloc(count + 1);
  if (fread(bytes, 1, count, portkit_file) != (size_t)count) exit(2);
  return bytes;
}

static long portkit_number() { return *(long*)portkit_bytes(sizeof(long)); }

static dim3 portkit_shape() {
  long* sizes = (long*)portkit_bytes(3 * sizeof(long));
  return dim3(sizes[0], sizes[1], sizes[2]);
}

int main(int, char** argv) {
  portkit_file = fopen(argv[1], "rb");
  const void* kernel = portkit_kernels[portkit_number()];
  dim3 grid = portkit_shape(), block = portkit_shape();
  long shared = portkit_number(), margin = portkit_number(), operands = portkit_number(), count = portkit_number();

  char** memory = new char*[operands];
  long* sizes = new long[operands];
  for (long i = 0; i < operands; i++) {
    long symbol = portkit_number();
    sizes[i] = portkit_number();
    if (symbol < 0) cudaMalloc((void**)&memory[i], sizes[i]);
    else portkit_symbol(symbol, (void**)&memory[i]);
    cudaMemcpy(memory[i], portkit_bytes(sizes[i]), sizes[i], cudaMemcpyHostToDevice);
  }
  void** arguments = new void*[count];
  for (long i = 0; i < count; i++) {
    arguments[i] = portkit_bytes(portkit_number());
    for (long left = portkit_number(); left > 0; left--) {
      long offset = portkit_number();
      char* address = memory[portkit_number()] + margin;
      memcpy((char*)arguments[i] + offset, &address, sizeof address);
    }
  }

  cudaError_t status = cudaLaunchKernel(kernel, grid, block, arguments, shared, 0);
  if (status == cudaSuccess) status = cudaDeviceSynchronize();
  if (status != cudaSuccess) return fputs(cudaGetErrorString(status), stderr), 1;
  portkit_file = fopen(argv[1], "wb");
  for (long i = 0; i < operands; i++) {
    char* copy = (char*)malloc(sizes[i]);
    cudaMemcpy(copy, memory[i], sizes[i], cudaMemcpyDeviceToHost);
    fwrite(copy, 1, sizes[i], portkit_file);
  }
  return fclose(portkit_file);
}
