// Which declaration a name means, and C++'s shorthands.
#include <cuda_runtime.h>

#define ROW(T, columns) \
  int i = blockIdx.x * blockDim.x + threadIdx.x; \
  if (i >= n) return; \
  T* row = out + i * columns

namespace own {
template <class T> __device__ void swap(T& a, T& b) { a += b, b -= a; }
__device__ float erfc(float x) { return 2 * ::erfc(x); }
__device__ float ldexp(float x, int power) { return x + power; }
__device__ float rhypot(float x, float y) { return x - y; }
}

__global__ void namesakes(const float* xs, float* out, int n) {
  ROW(float, 2);
  float a = own::erfc(xs[i]), b = own::rhypot(own::ldexp(xs[i], 3), a);
  own::swap(a, b);
  row[0] = a, row[1] = b;
}

namespace opened {
struct Pair { float a, b; };
__device__ float weigh(int x) { return x + 1; }
__device__ float hypot(Pair pair) { return pair.a * pair.b; }
}
__device__ float weigh(float x) { return x / 2; }
using opened::weigh;

__global__ void overloads_from_a_namespace(const float* xs, float* out, int n) {
  ROW(float, 2);
  row[0] = weigh(i) + ::weigh(xs[i]);
  row[1] = hypot(opened::Pair{xs[i], 3}) + std::erfc(xs[i]);
}

constexpr float K = 7;
namespace outer {
constexpr float K = 2;
__device__ float shape(float x) { return x - K; }
namespace inner {
constexpr float K = 3;
__device__ float shape(float x) { return x * K + ::outer::K; }
}
}
namespace other::inner {
__device__ float shape(float x) { return 5 * x + erfc(x); }
}
namespace shortcut = outer::inner;

namespace outer {
__global__ void qualified(const float* xs, float* out, int n) {
  ROW(float, 5);
  row[0] = shape(xs[i]), row[1] = inner::shape(xs[i]), row[2] = other::inner::shape(xs[i]);
  row[3] = shortcut::shape(xs[i] + 1), row[4] = ::K * xs[i] + K;
}
}

struct Span { float low, high; };

__global__ void shorthands(const float* xs, Span* spans, float* out, int n) {
  ROW(float, 2);
  float weights[3] = {0.25f, 0.5f, xs[i]}, sum = 0;
  for (auto& weight : weights) weight *= 2;
  for (float weight : weights) sum = sum * 3 + weight;
  for (int step : {-1, 0, 2}) {
    if (i + step < 0 || i + step >= n) continue;
    sum += xs[i + step];
  }
  auto [first, second] = spans[i];
  auto& [low, high] = spans[i];
  first += 1, high = low - sum;
  row[0] = sum, row[1] = first * second;
}

struct Tally {
  float sum = 1, twice = 2 * sum;
  int count;
};
struct Scale {
  float by = 3, offset = 4;
  __device__ Scale() {}
  __device__ Scale(float by) : by(by) {}
};
struct Both {
  Tally tally;
  Scale scale;
};

__global__ void defaults(const float* xs, float* out, int n, Tally given) {
  ROW(float, 3);
  Tally plain, listed{xs[i]};
  Scale scales[2], own(xs[i]);
  Both both{};
  row[0] = plain.twice + listed.twice + listed.count + given.sum;
  row[1] = scales[1].by * own.by + own.offset;
  row[2] = both.tally.twice * xs[i] + both.scale.offset + both.tally.count;
}
