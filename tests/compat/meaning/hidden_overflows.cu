// Shifts and casts that are out of range, in the places where real code hides them.
#include <cstdint>
#include <cstdio>
#include <algorithm>
#include <type_traits>
#include <cuda_fp16.h>
#ifndef __CUDACC__
#define __host__
#define __device__
#endif
#if defined(__NVCC__)
#define HD __host__ __device__ __forceinline__
#else
#define HD inline
#endif
#ifdef __CUDA_ARCH__
#define ON_DEVICE __device__
#else
#define ON_DEVICE __host__ __device__
#endif
#define NOTE(...) out[count++] = (long long)(__VA_ARGS__), lines[count - 1] = __LINE__ - first
#define LOW_BITS(n) ((1u << (n)) - 1)
#define TRUNC(T, x) static_cast<T>(x)

typedef float real;
using index_t = int;
enum Width : int { wide = 32 };
struct Box { float lo[2]; float3 size; real scale; __device__ float area() const { return size.x * size.y; } };
struct Cell { int i, j; };
template <class T> struct Vec { T v[2]; HD T operator[](int i) const { return v[i]; } HD T& at(int i) { return v[i]; } };
template <class T> struct Traits { using type = int; using real = T; };
namespace util { namespace detail { HD unsigned low(int n) { return (1u << n) - 1; } } HD int cell(real x) { return x; } }
ON_DEVICE int rounded(float x) { return x + 0.5f; }
template <class To, class From> __device__ To convert(From x) { return x; }
template <class T> __device__ typename Traits<T>::type quantize(T x) { return x; }
template <class T> __device__ auto truncated(T x) -> int { return x; }
template <class T> __device__ float through(T x) { return typename Traits<T>::type(x) + typename Traits<T>::real(x / 4); }
template <class T> __device__ float member(float x) { typename T::type i = x; return i + std::decay_t<int>(-x) / 2; }
__device__ void store(int* p, int v = 0) { *p = v; }
__device__ void out_param(float x, int& i, unsigned char* c) { i = x; *c = x; }
struct Base { int n; __device__ explicit Base(int n) : n(n) {} };
struct Derived : Base { __device__ Derived(float x) : Base(x) {} };
struct Rotate { unsigned v; __device__ unsigned operator()(int n) const { return v << n | v >> (32 - n); } };
__constant__ float table[2] = {3e10f, -3e10f};
__device__ float global_nan;

__global__ void far(long long* out, int* lines, float big, float minus, float nan, int n32, int n64, const float* memory, Box box) {
  int count = 0, first = __LINE__;
  NOTE(util::detail::low(n32));
  NOTE(util::cell(big));
  NOTE(rounded(nan));
  NOTE(LOW_BITS(n32));
  NOTE(TRUNC(index_t, big));
  NOTE(convert<int>(big));
  NOTE((convert<unsigned, double>(minus)));
  NOTE(quantize(big));
  NOTE(through(big));
  NOTE(member<Traits<int>>(big));
  NOTE(truncated(-big));
  NOTE(Derived(big).n);
  NOTE(Rotate{0x80000001}(n32 - 32));
  NOTE((int)table[n32 & 1]);
  NOTE(int(box.area()));
  NOTE((unsigned)box.lo[1]);
  NOTE(index_t(floorf(big)));
  NOTE((int)std::floor(big));
  NOTE((int)fminf(big, 4e9f));
  NOTE((int)__ldg(memory));
  NOTE((int)__shfl_sync(1, big, 0));
  NOTE((uint32_t)(n32 ? minus : 1));
  NOTE((size_t)minus);
  NOTE((int64_t)(big * big * big));
  NOTE((int)__half2float(__float2half(big)));
  NOTE(~0ull >> n64);
  NOTE(-8 >> n32);
  NOTE(uint8_t(1) << n32);
  NOTE(1 << (Width)n32);
  { int i; store(&i, big); NOTE(i); }
  { int i; unsigned char c; out_param(big, i, &c); NOTE(i); }
  { Cell c; c.i = big; c.j = c.i = nan; NOTE(c.j); }
  { Cell c[1] = {{(int)big, static_cast<int>(-big)}}; NOTE(c[0].j); }
  { int2 p = make_int2(big, nan); NOTE(p.x); }
  { int3 p; p.z = box.size.x; NOTE(p.z); }
  { Vec<float> v{{big, nan}}; int i = v[0]; NOTE(i); }
  { Vec<int> v; v.at(0) = big; NOTE(v[0]); }
  { Vec<int> v; v.v[1] = big; NOTE(v[1]); }
  { auto x = big * 2; const auto& y = x; int i = y; NOTE(i); }
  { decltype(n32) i = big; NOTE(i); }
  { std::conditional<true, int, long>::type i = big; NOTE(i); }
  { std::make_unsigned_t<int> u = minus; NOTE(u); }
  { Traits<float>::type i = big; NOTE(i); }
  { Traits<float>::real x = big; int i = x; NOTE(i); }
  { int i = 2; i *= big; NOTE(i); }
  { unsigned u = 1; u -= 2.5f * n32; NOTE(u); }
  { int a[2], *p = a; *p++ = big; *(p + 0) = -big; NOTE(a[0]); NOTE(a[1]); }
  { __shared__ int s[2][2]; s[1][0] = big; NOTE(s[1][0]); }
  { auto f = [](auto x) { return (int)x; }; NOTE(f(big)); }
  { auto f = [&]() -> unsigned { return minus; }; NOTE(f()); }
  { int i = 0; for (float x : box.lo) i = x; NOTE(i); }
  { int i = n32 > 0 ? big : 0; NOTE(i); }
  { int i = min(big, 5e9f), j = max(n32, (int)nan); NOTE(i); NOTE(j); }
  { int i = sqrtf(minus); NOTE(i); }
  { int i = std::max(big, 1.f); NOTE(i); }
  { int i = n32 / (float)(n32 - 32); NOTE(i); }
  { int i = big * threadIdx.x + big; NOTE(i); }
  { int i = 1e10 * n32; NOTE(i); }
  { union { float f; int i; } u; u.f = big; u.i = u.f; NOTE(u.i); }
  { float4 v = *reinterpret_cast<const float4*>(memory); int i = v.x; NOTE(i); }
  { int i = atomicAdd(&global_nan, 0.f) + big; NOTE(i); }
  { int* p = lines + 200; *p = 0; atomicMax(p, big); NOTE(*p); }
  { unsigned m = ~0u; m >>= n32; NOTE(m); }
  { uint2 v{1, 2}; v.y <<= n32 + 1; NOTE(v.y); }
  { uint64_t w = 1u << n32; NOTE(w); }
  { switch ((int)nan) { case 0: NOTE(1); break; default: NOTE(2); } }
  { int i{}; i = (i = 3, big); NOTE(i); }
  { volatile float v = big; volatile int i = v; NOTE(i); }
  { int i = __float2int_rz(big) + 0.f; NOTE(i); }
  { double d = minus; unsigned long u = d * 3; NOTE(u); }
  lines[count] = 0;
}

int main() {
  long long* out; int* lines; float* memory;
  cudaMallocManaged(&out, 2048); cudaMallocManaged(&lines, 1024); cudaMallocManaged(&memory, 16);
  memory[0] = 3e10f;
  far<<<1, 1>>>(out, lines, 3e10f, -7.5f, __builtin_nanf(""), 32, 64, memory, Box{{1, -5e12f}, {4e9f, 2, 0}, 1});
  cudaDeviceSynchronize();
  for (int i = 0; lines[i]; ++i) printf("line %d: %lld\n", lines[i], out[i]);
}
