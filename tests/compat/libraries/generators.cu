// cuRAND's host API: the order of its results, and how a call goes on from the one before.
#include <curand.h>

#include <cstdio>
#include <cstring>
#include <vector>

template <class T>
T* buffer() {
  static T* values = nullptr;
  if (!values) cudaMallocManaged(&values, 270000 * sizeof(T));
  return values;
}

template <class T>
void exact(curandStatus_t (*generate)(curandGenerator_t, T*, size_t), curandGenerator_t generator, size_t count) {
  const int status = generate(generator, buffer<T>(), count);
  cudaDeviceSynchronize();
  std::vector<unsigned> words(count * sizeof(T) / 4);
  memcpy(words.data(), buffer<T>(), count * sizeof(T));
  unsigned hash = 0;
  for (unsigned word : words) hash = hash * 1000003 + word;
  printf(" %d:%08x", status, hash);
}

template <class T>
void near(curandStatus_t (*generate)(curandGenerator_t, T*, size_t, T, T), curandGenerator_t generator, size_t count) {
  const int status = generate(generator, buffer<T>(), count, 0.5, 0.25);
  cudaDeviceSynchronize();
  const T* x = buffer<T>();
  status ? printf(" %d", status) : printf(" %.*f", sizeof(T) == 4 ? 2 : 9, x[0] + 2 * x[1] + 3 * x[count - 1]);
}

void show(curandRngType_t type, curandOrdering_t ordering, bool is_on_host) {
  curandGenerator_t g;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  printf("%d %d %d:", type, ordering, is_on_host ? curandCreateGeneratorHost(&g, type) : curandCreateGenerator(&g, type));
  curandSetGeneratorOrdering(g, ordering), curandSetStream(g, stream);
  exact(curandGenerate, g, 3), exact(curandGenerateUniform, g, 270000), exact(curandGenerateUniformDouble, g, 4099);
  near(curandGenerateNormal, g, 8200), near(curandGenerateNormalDouble, g, 6), near(curandGenerateNormal, g, 3);
  near(curandGenerateLogNormal, g, 10), near(curandGenerateLogNormalDouble, g, 4), exact(curandGenerate, g, 5001);
  printf("\n  seed");
  curandSetPseudoRandomGeneratorSeed(g, 0x123456789abcull), exact(curandGenerate, g, 7);
  curandSetPseudoRandomGeneratorSeed(g, 0x123456789abcull), exact(curandGenerateUniformDouble, g, 2);
  curandSetGeneratorOffset(g, 5000000003ull), exact(curandGenerateUniformDouble, g, 5000);
  near(curandGenerateNormal, g, 4), curandGenerateSeeds(g), exact(curandGenerateUniform, g, 9);
  printf(" %d", curandSetQuasiRandomGeneratorDimensions(g, 2));
  printf(" %d", curandGenerateLongLong(g, buffer<unsigned long long>(), 2));
  printf(" %d\n", curandDestroyGenerator(g));
}

int main() {
  for (bool is_on_host : {false, true}) {
    show(CURAND_RNG_PSEUDO_DEFAULT, CURAND_ORDERING_PSEUDO_DEFAULT, is_on_host);
    show(CURAND_RNG_PSEUDO_MRG32K3A, is_on_host ? CURAND_ORDERING_PSEUDO_LEGACY : CURAND_ORDERING_PSEUDO_BEST, is_on_host);
    show(CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_ORDERING_PSEUDO_DEFAULT, is_on_host);
  }
}
