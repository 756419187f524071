// Floats that do not fit their integers, converted in each way that C++ has.
#include <cstdint>
#include <cstdio>

#define QUANTISE(x) ((uint8_t)((x) * 2))
#define STORE(to, x) to = (x)
typedef unsigned long long Count;
using Real = float;
enum Level : short { low, high };

struct Pixel {
  unsigned char grey;
  int depth : 12;
  long long sum;
  float weight;
  __device__ Pixel(float x) : grey(x), depth(0), sum{0}, weight(x) {}
  __device__ float twice() const { return 2 * weight; }
  __device__ void add(float x) { sum += x; }
};
struct Plain {
  long long first;
  unsigned second;
};
template <class T>
struct Box {
  T value;
};

__device__ long long whole(double x) { return x; }
__device__ long long same(long long x) { return x; }
__device__ float same(float x, int) { return x; }
__host__ __device__ int anywhere(float x) { return (int)x; }
template <class To, class From>
__device__ To convert(From x) { return static_cast<To>(x); }
template <class To, class From>
__device__ void store(To* to, const From* from) { to[0] = from[0]; }
template <class To>
__device__ To scaled(float x) {
  To result = x * 2;
  return result;
}

__global__ void k(long long* out, const float* in, Real big, double huge) {
  const float negative = in[0], nan = in[1], over = in[2];
  *out++ = (int)big, *out++ = int(-big), *out++ = static_cast<unsigned>(negative), *out++ = (size_t)negative;
  *out++ = (Count)huge, *out++ = (int64_t)-huge, *out++ = (long long)nan, *out++ = (int)nan, *out++ = (int)(double)nan;
  *out++ = (unsigned char)over, *out++ = (unsigned char)negative, *out++ = (short)big, *out++ = (signed char)-big;
  *out++ = (long)floorf(big), *out++ = (int)in[3] / 2, *out++ = unsigned(big + 1), *out++ = QUANTISE(negative);
  *out++ = convert<long long>(big), *out++ = convert<uint16_t>(huge), *out++ = convert<int>(7), *out++ = anywhere(big);
  *out++ = (bool)big + (int)high + (int)threadIdx.x;

  int initialised = big;
  const int64_t one = big, two(-big), three = over > 0 ? huge : 0;
  *out++ = initialised, *out++ = one, *out++ = two, *out++ = three;
  *out++ = big;
  *out++ = whole(-huge), *out++ = same(big * 2), *out++ = same(over, big) == over;
  unsigned counts[2] = {1, 2};
  counts[0] = negative, counts[1] *= big;
  *out++ = counts[0], *out++ = counts[1];
  Pixel pixel(negative);
  *out++ = pixel.grey;
  pixel.add(big), pixel.depth = big, pixel.grey = pixel.twice();
  *out++ = pixel.sum, *out++ = pixel.depth, *out++ = pixel.grey;
  uchar4 colour = make_uchar4(negative, over, big, 1);
  colour.w = -big;
  *out++ = colour.x, *out++ = colour.y, *out++ = colour.z, *out++ = colour.w;
  auto product = big * 3;
  Count total;
  total = product;
  *out++ = total;
  STORE(total, negative);
  *out++ = total;
  store(&total, &huge), store(out++, in + 3);
  *out++ = total, *out++ = scaled<long long>(big), *out++ = scaled<float>(over);
  Box<long long> box;
  box.value = fmaxf(big, 0);
  *out++ = box.value;
  const auto lambda = [=](long long x) -> unsigned { return x * negative; };
  *out++ = lambda(big);
  for (long long i = big; i > 0; i = 0) *out++ = i;
  *out++ = -1234;
}

int main() {
  long long* out;
  float* in;
  cudaMallocManaged(&out, 800), cudaMallocManaged(&in, 16);
  in[0] = -4.5f, in[1] = nanf(""), in[2] = 300.5f, in[3] = 1e25f;
  k<<<1, 1>>>(out, in, 1e30f, 1e300);
  cudaDeviceSynchronize();
  for (int i = 0; out[i] != -1234; ++i) printf("%d: %lld\n", i, out[i]);
  printf("host: %d\n", anywhere(in[2]));
}
