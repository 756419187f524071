// Shifts by the word's width or more, among other uses of the same symbols.
#include <cstdint>
#include <cstdio>
#include <sstream>

#define MASK(bits) ((1u << (bits)) - 1)
#define ROTATE(x, n) ((x) << (n) | (x) >> (32 - (n)))
#define BIT(n) (1 << n)
#if BIT(2) != 4
#error
#endif

template <class T>
struct Box {
  T value;
};
struct Fields {
  unsigned low : 20, high : 12;
  uint64_t wide;
};
struct Wide {
  unsigned shifted;
  __device__ Wide operator<<(int n) const { return {shifted + n}; }
  __device__ Wide& operator>>=(unsigned n) { return shifted -= n, *this; }
};
enum Flag { one = 1 };

__host__ __device__ constexpr unsigned below(int n) { return (1u << n) - 1; }
static_assert(below(4) == 15, "");
template <class T, class Count>
__device__ T left(T x, Count n) { return x << n; }
template <int Bits>
__device__ unsigned top(unsigned x) { return x >> (32 - Bits); }

__global__ void k(long long* out, int n, unsigned x, const int* counts) {
  Box<Box<int>> nested{{-8}};
  *out++ = MASK(n), *out++ = ROTATE(x, n - 32), *out++ = BIT(n), *out++ = below(n), *out++ = ~0u >> n;
  *out++ = nested.value.value >> n, *out++ = 1ull << 2 * n, *out++ = -1ll >> (n + n), *out++ = 1ull << n;
  *out++ = x << n + 1, *out++ = x << counts[0] << counts[1], *out++ = x >> -counts[0], *out++ = 1 << n < 1;
  *out++ = left(x, n), *out++ = left<uint64_t>(x, 64l + n), *out++ = left<uint8_t>(x, n), *out++ = one << n;
  *out++ = x << (n & 31), *out++ = x >> n % 32, *out++ = x << (threadIdx.x + n), *out++ = x << (n > 0 ? n : 0);
  *out++ = top<4>(x), *out++ = top<0>(x), *out++ = x << static_cast<unsigned char>(n + 256), *out++ = x << sizeof(x) * n;
  Fields fields{5, 6, 7};
  fields.low <<= n, fields.high >>= counts[0], fields.wide <<= 2 * n;
  *out++ = fields.low, *out++ = fields.high, *out++ = fields.wide, *out++ = fields.high << n;
  unsigned all[2] = {x, x}, *next = all;
  *next++ >>= n;
  *out++ = all[0], *out++ = next - all;
  volatile unsigned kept = x;
  kept <<= n;
  *out++ = kept;
  Wide wide = Wide{1} << n;
  wide >>= counts[0];
  *out++ = wide.shifted, *out++ = left(wide, n).shifted;
  *out++ = [=](int by) { return x >> by; }(n);
  *out++ = -1234;
}

int main(int argc, char**) {
  long long* out;
  int* counts;
  cudaMallocManaged(&out, 800), cudaMallocManaged(&counts, 8);
  counts[0] = 1, counts[1] = 40;
  k<<<1, 1>>>(out, 31 + argc, 0x80000011u, counts);
  cudaDeviceSynchronize();
  for (int i = 0; out[i] != -1234; ++i) printf("%d: %llx\n", i, out[i]);
  std::ostringstream text;
  text << MASK(argc + 2) << ' ' << below(argc);
  puts(text.str().c_str());
}
