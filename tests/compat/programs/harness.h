// Runs a kernel over edge-case inputs and prints one line for each thing that it records: a hash of every thread's
// value, or, after `~`, some values to compare within a tolerance, or, after `=`, how many threads got another
// value than they expected. Given any argument, it prints every value instead.
#pragma once
#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;

template <class To, class From>
__host__ __device__ To bit_cast(const From& from) {
  To to{};
  memcpy((void*)&to, (const void*)&from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

__host__ __device__ inline u64 mix(u64 x) {
  x = (x + 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 29) * 0x94d049bb133111eb;
  return x ^ x >> 32;
}

__device__ inline u32 thread() { return (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
__device__ inline u64 random_bits(u32 stream) { return mix(thread() * 131ull + stream); }

// The first 1024 threads try every pair of 32 edge values as operands 0 and 1, and the others try random ones.
template <class T>
__device__ T pick(const T (&edges)[32], u32 operand, T random) {
  const u32 t = thread();
  return t >= 1024 ? random : edges[operand == 0 ? t % 32 : operand == 1 ? t / 32 : random_bits(operand) % 32];
}

__device__ const u32 word_edges[32] = {
    0, 1, 2, 3, 7, 8, 16, 31, 32, 33, 0x7f, 0x80, 0xff, 0x100, 0x7fff, 0x8000, 0xffff, 0x800000, 0xffffff, 0x1000001,
    0x7fffffff, 0x80000000, 0x80000001, 0xffffffff, 0xfffffffe, 0x80808080, 0x7f7f7f7f, 0x7fff8000, 0x80007fff, 0x01ff807f,
    0x12345678, 0xdeadbeef};
__device__ const u32 float_edges[32] = {
    0, 0x80000000, 1, 0x807fffff, 0x00800000, 0x3f800000, 0xbf800000, 0x3f000000, 0xbfc00000, 0x40200000, 0x3f800001,
    0x3f7fffff, 0x3f801000, 0x3f808000, 0x33800000, 0xb3000000, 0x3dcccccd, 0x43e80000, 0xc3e88000, 0x47700000, 0x477ff000,
    0x4f000000, 0xcf000001, 0x4f800000, 0x5f000000, 0x5f800000, 0x7f7fffff, 0xff7fffff, 0x7f800000, 0xff800000, 0x7fc00000,
    0x3a800000};
__device__ const u64 double_edges[32] = {
    0, 1ull << 63, 1, 0x800fffffffffffff, 1ull << 52, 0x3ff0ull << 48, 0xbff0ull << 48, 0x3fe0ull << 48, 0xbff8ull << 48,
    0x4004ull << 48, 0x3ff0000000000001, 0x3fefffffffffffff, 0x3ff0020000000001, 0x3ff0100000000001, 0x3ff0000010000000,
    0x3ca0ull << 48, 0x3fb999999999999a, 0x3690ull << 48, 0x1ff5555555555555, 0x40effe0000000000, 0x47effffff0000000,
    0x41dfffffffe00000, 0xc1e0000000100000, 0x41f0ull << 48, 0x43e0ull << 48, 0x43f0ull << 48, 0x7fefffffffffffff,
    0xffefffffffffffff, 0x7ff0ull << 48, 0xfff0ull << 48, 0x7ff8ull << 48, 0x4008ull << 48};
// These bits are edges both as half and as bfloat16.
__device__ const u16 half_edges[32] = {
    0, 0x8000, 1, 0x83ff, 0x0400, 0x007f, 0x0080, 0x3c00, 0xbc00, 0x3800, 0xbe00, 0x4100, 0x3c01, 0x1000, 0x3f80, 0xbf80,
    0x3f00, 0x4020, 0x3f81, 0x3b80, 0x4f00, 0x5f40, 0x7800, 0x7bff, 0x7c00, 0xfc00, 0x7e00, 0x7f7f, 0x7f80, 0xff80, 0x7fc0, 0xd804};

__device__ inline u32 word(u32 operand) { return pick(word_edges, operand, u32(random_bits(operand))); }
__device__ inline u16 short_word(u32 operand) { return word(operand) ^ word(operand) >> 16; }
__device__ inline u64 long_word(u32 operand) {
  const u64 w = word(operand);
  return thread() >= 1024 ? random_bits(operand) >> random_bits(9) % 3 * 9 : w >> 31 ? w << 32 | u32(-(w & 1)) : w == 0x7fffffff ? ~0ull >> 1 : w;
}
__device__ inline u32 count(u32 operand) { return thread() % 3 ? random_bits(operand + 20) % 70 : word(operand) & 0xff; }
__device__ inline float real(u32 operand) { return bit_cast<float>(pick(float_edges, operand, u32(random_bits(operand)) % 0x0c000000 + 0x39000000 | thread() >> operand << 31)); }
__device__ inline double long_real(u32 operand) {
  return bit_cast<double>(pick(double_edges, operand, random_bits(operand) % (0x028ull << 52) + (0x3f0ull << 52) | u64(thread() >> operand) << 63));
}
__device__ inline u16 half_bits(u32 operand) { return pick(half_edges, operand, u16(random_bits(operand) % 0x1800 + 0x3000 | thread() >> operand << 15)); }
__device__ inline u32 half_pair_bits(u32 operand) { return half_bits(operand) | half_bits(operand < 2 ? 1 - operand : 7) << 16; }
// Between 0.25 and 3.2, for functions that are only approximate.
__device__ inline float tame() { return 0.25f + thread() % 48 / 16.0f; }

// No promise is made about which NaN an operation gives.
__device__ inline u32 any_nan(u32 pair, u32 infinity) {
  return ((pair & 0x7fff) > infinity ? 0x7fff : pair & 0xffff) | ((pair >> 16 & 0x7fff) > infinity ? 0x7fff : pair >> 16) << 16;
}
__device__ inline u32 as_halves(u32 pair) { return any_nan(pair, 0x7c00); }
__device__ inline u32 as_bfloats(u32 pair) { return any_nan(pair, 0x7f80); }
__device__ inline u64 result_bits(float x) { return x != x ? 0x7fffffff : bit_cast<u32>(x); }
__device__ inline u64 result_bits(double x) { return x != x ? ~0ull >> 1 : bit_cast<u64>(x); }
template <class T>
__device__ u64 result_bits(T x) { return u64(x); }

constexpr int name_size = 96, most_records = 1024;

struct Recorder {
  u64* values;
  char* names;
  u32 threads, next;

  __device__ __noinline__ static void put(u64* value, char* slot, const char* name, u64 bits) {
    *value = bits;
    for (int i = 0; thread() == 0 && i < name_size - 1 && name[i]; ++i) slot[i] = name[i];
  }
  template <class T>
  __device__ void operator()(const char* name, T value) {
    put(values + next * threads + thread(), names + next * name_size, name, result_bits(value));
    ++next;
  }
};

#define RECORD(...) record(#__VA_ARGS__, __VA_ARGS__)
#define EXPECT(name, actual, ...) record("=" name, result_bits(actual) != result_bits(__VA_ARGS__))
#define RECORD_NEAR(...) record("~" #__VA_ARGS__, float(__VA_ARGS__))

inline void check(cudaError_t status, int line) {
  if (status != cudaSuccess) printf("error %d at line %d\n", int(status), line), exit(1);
}
#define CHECK(...) check(__VA_ARGS__, __LINE__)

inline bool prints_every_value;

template <class... Arguments>
void run(const char* label, void (*kernel)(Recorder, Arguments...), u32 blocks, dim3 block, Arguments... arguments) {
  Recorder record{nullptr, nullptr, blocks * block.x * block.y, 0};
  std::vector<char> names(most_records * name_size);
  std::vector<u64> values(record.threads);
  CHECK(cudaMalloc(&record.values, most_records * record.threads * sizeof(u64)));
  CHECK(cudaMalloc(&record.names, names.size()));
  CHECK(cudaMemset(record.names, 0, names.size()));
  kernel<<<blocks, block>>>(record, arguments...);
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpy(names.data(), record.names, names.size(), cudaMemcpyDeviceToHost));
  for (int i = 0; names[i * name_size]; ++i) {
    const char* name = &names[i * name_size];
    CHECK(cudaMemcpy(values.data(), record.values + i * record.threads, record.threads * sizeof(u64), cudaMemcpyDeviceToHost));
    printf("%s%s\t", label, name);
    u64 hash = 0;
    for (u32 t = 0; t < record.threads; ++t) {
      hash = *name == '=' ? hash + values[t] : mix(hash ^ values[t]);
      if (prints_every_value) printf("%llx ", values[t]);
      else if (*name == '~' && t < 24) printf("%.6g ", bit_cast<float>(values[t * 2]));
    }
    if (prints_every_value || *name == '~') printf("\n");
    else printf("%016llx\n", hash);
  }
  CHECK(cudaFree(record.values));
  CHECK(cudaFree(record.names));
}

void run_all();

int main(int argc, char**) {
  prints_every_value = argc > 1;
  run_all();
}
