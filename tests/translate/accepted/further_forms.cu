// Other ways to write what the recorded programs do. It prints the line of each check that fails.
#include <cstdio>
#define EXPECT(test) if (!(test)) printf("line %d\n", __LINE__)

template <class T> struct Sum { T v; __device__ Sum() : v(7) {} };
struct Base { int n = 1; };
struct Derived : Base {};
#define TILE(T, name) __shared__ T name[64]
template <class T> __global__ void constructed(T* out) {
  __shared__ Sum<T> sums[64], total;
  TILE(Derived, tile);
  sums[threadIdx.x].v = tile[threadIdx.x].n = threadIdx.x;
  if (threadIdx.x == 0) total.v = 100;
  __syncthreads();
  out[threadIdx.x] = sums[63 - threadIdx.x].v + tile[1].n + total.v;
}

template <class T> struct Digits {
  template <int N> __device__ T get() const { return N; }
  template <class U> struct Other { typedef U type; };
};
template <class T> __global__ void dependent(T* out) {
  Digits<T> digits;
  typename Digits<T>::Other<int>::type ten = 10;
  *out = digits.get<3>() * ten + (&digits)->get<4>();
}

namespace narrow { constexpr int warpSize = 8; __device__ int lanes() { return warpSize; } }
template <int blockDim> __global__ void own_names(int* out) { *out = narrow::lanes() + warpSize + blockDim; }

// The thread's number gets to a barrier's condition through a result, a field, a reference and a lambda.
struct Where { int row; };
__device__ int me() { return threadIdx.x; }
__device__ void locate(int& place) { place = threadIdx.x; }
__device__ void reverse(int* data, Where where, int count) {
  __shared__ int tile[64];
  if (where.row < count) { tile[where.row] = data[where.row]; __syncthreads(); data[where.row] = tile[count - 1 - where.row]; }
}
__device__ void pass_on(int* data, int value) { reverse(data, Where{value}, 48); }
__global__ void by_field(int* data) { pass_on(data, me()); }
__global__ void by_reference(int* data) {
  __shared__ int tile[64];
  int place;
  locate(place);
  const auto is_out = [](int at) { return at >= 40; };
  if (is_out(place)) return;
  tile[place] = data[place];
  __syncthreads();
  data[place] = tile[39 - place];
}
__global__ void by_broadcast(int* data) {
  __shared__ int rounds, tile[64];
  if (threadIdx.x == 5) rounds = threadIdx.x - 2;
  __syncthreads();
  for (int i = 0; i < rounds; ++i) {
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[(threadIdx.x + 1) % 64];
    __syncthreads();
  }
}

struct Lock {
  int* word;
  __device__ void take() { while (atomicCAS(word, 0, 1)) {} }
  __device__ void give() { __threadfence(); atomicExch(word, 0); }
};
__global__ void locked(Lock lock, volatile int* count) {
  const bool is_first = !threadIdx.x;
  if (is_first) { lock.take(); *count += 1; lock.give(); }
}

struct OnHost { __host__ __device__ int get() const { return *new int(3); } };
struct OnDevice { int value; __host__ __device__ int get() const { return value; } };
#define DEFINE(name, step) __global__ void name##_kernel(int* out, OnDevice from) { *out = from.get() + step; } \
  void name(int* out) { name##_kernel<<<1, 1>>>(out, {OnHost().get()}); }
DEFINE(plus_two, 2)

template <class T> __host__ __device__ T widened(T v) { return v; }
template <> __device__ int widened<int>(int v) { return __popc(v); }
__global__ void lenient(int* out, void* bytes) {
  switch (*out) {
    case 0: int one = 1; *out = one; break;
    default: *out = 9;
  }
  bytes += 4;
  if (out > 0 && 0 < *out < 2) *(int*)(bytes + 4) = widened(7);
}

template <class... T> void unused(const T&...) {}
struct Helpers { static __forceinline__ __device__ int never_called(int* p) { unused(p); return threadIdx.x; } };
template <class T> inline T zero();
template <> inline __host__ __device__ int zero<int>() { return 0; }
template <class T> struct Summing {
  struct Plus { __device__ T operator()(T a, T b) const { return a + b; } };
  __device__ T twice(T v) const { return doubled(Summing<T>::Plus(), v); }
  template <class F> __device__ T doubled(F f, T v) const { return f(v, v); }
};
__global__ void unqualified(int* out) { *out = Summing<int>().twice(21) + zero<int>(); }
__global__ void referring(int x, int& out, const OnDevice& from) { out = from.get() - x; }

int main() {
  int* m;
  cudaMallocManaged(&m, 64 * sizeof(int));
  const auto reset = [&] { for (int i = 0; i < 64; ++i) m[i] = i; };
  constructed<<<1, 64>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 164 && m[63] == 101);
  dependent<<<1, 1>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 34);
  own_names<100><<<1, 1>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 140);
  reset(); by_field<<<1, 128>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 47 && m[40] == 7 && m[50] == 50);
  reset(); by_reference<<<1, 128>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 39 && m[35] == 4 && m[50] == 50);
  reset(); (m[0] ? by_field : by_broadcast)<<<1, 64>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 3 && m[63] == 2);
  reset(); locked<<<5, 64>>>({m}, m + 1); cudaDeviceSynchronize(); EXPECT(m[0] == 0 && m[1] == 6);
  plus_two(m); cudaDeviceSynchronize(); EXPECT(m[0] == 5);
  reset(); lenient<<<1, 1>>>(m, m); cudaDeviceSynchronize(); EXPECT(m[0] == 1 && m[2] == 3);
  unqualified<<<1, 1>>>(m); cudaDeviceSynchronize(); EXPECT(m[0] == 42);
  referring<<<1, 1>>>(2, m[1], *(OnDevice*)m); cudaDeviceSynchronize(); EXPECT(m[1] == 40);
  puts("checked");
}
