// What CUDA's headers declare, said in the C++ that the lifter reads. The headers beside it have the mathematics,
// and execution/builtins.py has the rest.

#define __CUDACC__ 1
#define __NVCC__ 1
#define __linux__ 1
#define __x86_64__ 1
#define __LP64__ 1
#define __GNUC__ 12
#define __cplusplus 201703L
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0

#define assert(...) ((void)0)
#define _Pragma(text)
#define NULL nullptr
#define INFINITY __int_as_float(0x7f800000)
#define HUGE_VALF INFINITY
#define NAN __int_as_float(0x7fc00000)
#define CUDART_INF_F INFINITY
#define CUDART_NAN_F NAN
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-7f
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.220446049250313e-16
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT_MAX 4294967295u
#define UINT32_MAX UINT_MAX
#define INT64_MAX 9223372036854775807ll
#define LLONG_MAX INT64_MAX
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_E 2.7182818284590452354
#define M_LN2 0.69314718055994530942
#define M_LOG2E 1.4426950408889634074
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_LN10 2.30258509299404568402
#define M_LOG10E 0.43429448190325182765
#define INT8_MAX 127
#define INT8_MIN (-128)
#define SCHAR_MAX INT8_MAX
#define SCHAR_MIN INT8_MIN
#define UINT8_MAX 255
#define UCHAR_MAX UINT8_MAX
#define INT16_MAX 32767
#define INT16_MIN (-32768)
#define SHRT_MAX INT16_MAX
#define SHRT_MIN INT16_MIN
#define UINT16_MAX 65535
#define USHRT_MAX UINT16_MAX
#define INT64_MIN (-INT64_MAX - 1)
#define LLONG_MIN INT64_MIN
#define LONG_MAX INT64_MAX
#define LONG_MIN INT64_MIN
#define HUGE_VAL CUDART_INF
#define CUDART_INF ((double)INFINITY)
#define CUDART_PI M_PI
#define CUDART_PI_F 3.141592654f

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t, ushort;
typedef int int32_t;
typedef unsigned uint32_t, uint;
typedef long int64_t, ptrdiff_t, ssize_t, clock_t;
typedef unsigned long uint64_t, size_t, ulong;
typedef __half half;
typedef __nv_bfloat16 nv_bfloat16;

constexpr int warpSize = 32;

#define PORTKIT_VECTORS(name, T) \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
  struct name##3 { T x, y, z; }; \
  struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  name##2 make_##name##2(T x, T y) { return {x, y}; } \
  name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
  name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
PORTKIT_VECTORS(char, signed char)
PORTKIT_VECTORS(uchar, unsigned char)
PORTKIT_VECTORS(short, short)
PORTKIT_VECTORS(ushort, unsigned short)
PORTKIT_VECTORS(int, int)
PORTKIT_VECTORS(uint, unsigned)
PORTKIT_VECTORS(long, long)
PORTKIT_VECTORS(longlong, long)
PORTKIT_VECTORS(float, float)
PORTKIT_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned a = 1, unsigned b = 1, unsigned c = 1) : x(a), y(b), z(c) {}
};

template <class T> T __ldg(const T* p) { return *p; }
template <class T> T __ldca(const T* p) { return *p; }
template <class T> T __ldcg(const T* p) { return *p; }
template <class T> T __ldcs(const T* p) { return *p; }
template <class T> T __ldlu(const T* p) { return *p; }
template <class T> void __stcs(T* p, T x) { *p = x; }
template <class T> void __stcg(T* p, T x) { *p = x; }
template <class T> void __stwb(T* p, T x) { *p = x; }
template <class T> void __stwt(T* p, T x) { *p = x; }
template <class T> void swap(T& a, T& b) { T kept = a; a = b; b = kept; }
template <class T, class U> T atomicSub(T* p, U x) { return atomicAdd(p, -(T)x); }

template <class T> T __shfl_sync(unsigned, T x, int lane, int width = 32) {
  return __portkit_from(x, __portkit_rank() / width * width + (lane & (width - 1)));
}
template <class T> T __shfl_down_sync(unsigned, T x, int delta, int width = 32) {
  int rank = __portkit_rank();
  return __portkit_from(x, rank % width + delta < width ? rank + delta : rank);
}
template <class T> T __shfl_up_sync(unsigned, T x, int delta, int width = 32) {
  int rank = __portkit_rank();
  return __portkit_from(x, rank % width >= delta ? rank - delta : rank);
}
template <class T> T __shfl_xor_sync(unsigned, T x, int bits, int width = 32) {
  int rank = __portkit_rank(), other = rank ^ (bits & 31);
  return __portkit_from(x, other / width <= rank / width ? other : rank);
}

// Cooperative groups. Namespaces play no part in finding a name.
struct thread_block {
  void sync() { __syncthreads(); }
  unsigned thread_rank() { return __portkit_rank(); }
  unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  unsigned num_threads() { return size(); }
  dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
  dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
  dim3 group_dim() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
};
thread_block this_thread_block() { return {}; }
struct grid_group {
  void sync() { __portkit_sync_of_a_grid(); }
  long thread_rank() { return (long)blockIdx.x * blockDim.x + threadIdx.x; }
  long size() { return (long)gridDim.x * blockDim.x; }
};
grid_group this_grid() { return {}; }
template <int N> struct thread_block_tile {
  void sync() { if (N <= 32) __syncwarp(); else __portkit_sync_of_several_warps(); }
  unsigned thread_rank() { return __portkit_rank() % N; }
  unsigned size() { return N; }
  unsigned num_threads() { return N; }
  unsigned meta_group_rank() { return __portkit_rank() / N; }
  unsigned meta_group_size() { return (this_thread_block().size() + N - 1) / N; }
  template <class T> T shfl(T x, int lane) { return __shfl_sync(0, x, lane, N); }
  template <class T> T shfl_down(T x, int delta) { return __shfl_down_sync(0, x, delta, N); }
  template <class T> T shfl_up(T x, int delta) { return __shfl_up_sync(0, x, delta, N); }
  template <class T> T shfl_xor(T x, int bits) { return __shfl_xor_sync(0, x, bits, N); }
};
template <int N> thread_block_tile<N> tiled_partition(thread_block) { return {}; }
template <class Group> void sync(Group group) { group.sync(); }
template <class T> struct plus { T operator()(T a, T b) { return a + b; } };
template <class T> struct greater { T operator()(T a, T b) { return a < b ? b : a; } };
template <class T> struct less { T operator()(T a, T b) { return b < a ? b : a; } };
template <int N, class T, class Join> T portkit_reduce(T x, Join join, unsigned mask = ~0u) {
  for (int bits = 1; bits < N; bits *= 2) x = join(x, __portkit_from(x, __portkit_rank() ^ bits));
  return __portkit_within(mask, x);
}
template <int N, class T, class J> T reduce(thread_block_tile<N>, T x, J join) { return portkit_reduce<N>(x, join); }
template <class T> T __reduce_add_sync(unsigned mask, T x) { return portkit_reduce<32>(x, plus<T>(), mask); }
template <class T> T __reduce_max_sync(unsigned mask, T x) { return portkit_reduce<32>(x, greater<T>(), mask); }
template <class T> T __reduce_min_sync(unsigned mask, T x) { return portkit_reduce<32>(x, less<T>(), mask); }

// CUB's reductions. Only the first thread has their result.
#define PORTKIT_JOIN(name, result) struct name { template <class U> U operator()(U a, U b) { return result; } };
PORTKIT_JOIN(Sum, a + b)
PORTKIT_JOIN(Max, a < b ? b : a)
PORTKIT_JOIN(Min, b < a ? b : a)
template <class T = void> PORTKIT_JOIN(maximum, a < b ? b : a)
template <class T = void> PORTKIT_JOIN(minimum, b < a ? b : a)
#define PORTKIT_CUB(name, count) \
  template <class T, int N = 32> struct name { \
    typedef int TempStorage; \
    name(int&) {} \
    template <class Join> T Reduce(T x, Join join) { \
      return portkit_reduce<N>(x, join, count == N && __portkit_rank() % N == 0 ? ~0u : 0u); \
    } \
    T Sum(T x) { return Reduce(x, plus<T>()); } \
  };
PORTKIT_CUB(WarpReduce, N)
PORTKIT_CUB(BlockReduce, this_thread_block().size())

template <class A, class B> struct is_same { static constexpr bool value = false; };
template <class A> struct is_same<A, A> { static constexpr bool value = true; };
template <class A, class B> constexpr bool is_same_v = is_same<A, B>::value;
template <class T> struct numeric_limits;
template <> struct numeric_limits<float> {
  static float infinity() { return INFINITY; }
  static float max() { return FLT_MAX; }
  static float lowest() { return -FLT_MAX; }
  static float min() { return FLT_MIN; }
  static float epsilon() { return FLT_EPSILON; }
};
template <> struct numeric_limits<double> {
  static double infinity() { return INFINITY; }
  static double max() { return DBL_MAX; }
  static double lowest() { return -DBL_MAX; }
};
template <> struct numeric_limits<int> {
  static int max() { return INT_MAX; }
  static int lowest() { return INT_MIN; }
  static int min() { return INT_MIN; }
};
