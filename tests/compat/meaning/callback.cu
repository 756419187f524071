// A callback runs beside the host.
#include <atomic>
#include <cstdio>

std::atomic<int> stage{0};
void hold(void*) {
  while (stage != 1) {
  }
  stage = 2;
}

int main() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaLaunchHostFunc(stream, hold, nullptr);
  const cudaError_t pending = cudaStreamQuery(stream);
  printf("%s, then %s\n", cudaGetErrorName(pending), cudaGetErrorName(cudaGetLastError()));
  stage = 1;
  cudaStreamSynchronize(stream);
  printf("stage %d\n", stage.load());
}
