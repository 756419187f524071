// WMMA, and the asynchronous copies that feed a matmul, for the lifter. execution/fragments.py has the rest.

struct matrix_a {};
struct matrix_b {};
struct accumulator {};
struct row_major {};
struct col_major {};
struct tf32 { float bits; };
enum layout_t { mem_row_major, mem_col_major };

template <class T> struct portkit_stored { typedef T type; };
template <> struct portkit_stored<tf32> { typedef float type; };
template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
  typedef typename portkit_stored<T>::type element_type;
  static constexpr bool portkit_by_rows = is_same_v<Layout, row_major>;
  static constexpr int num_elements = is_same_v<Use, accumulator> ? M * N / 32
                                      : is_same_v<T, __half> ? 16
                                      : is_same_v<Use, matrix_a> ? M * K / 32 : N * K / 32;
  static constexpr int num_storage_elements = num_elements;
  element_type x[num_elements];
};

template <class F, class T> void fill_fragment(F& f, T value) {
  for (int i = 0; i < f.num_elements; ++i) f.x[i] = value;
}
template <class F, class T> void load_matrix_sync(F& f, const T* p, unsigned stride) {
  __portkit_load_fragment(&f, p, stride, f.portkit_by_rows);
}
template <class F, class T> void load_matrix_sync(F& f, const T* p, unsigned stride, layout_t layout) {
  __portkit_load_fragment(&f, p, stride, layout == mem_row_major);
}
template <class F, class T> void store_matrix_sync(T* p, F& f, unsigned stride, layout_t layout) {
  __portkit_store_fragment(&f, p, stride, layout == mem_row_major);
}
template <class D, class A, class B, class C> void mma_sync(D& d, A& a, B& b, C& c) {
  __portkit_multiply_fragments(&d, &a, &b, &c);
}
float __float_to_tf32(float x) { return __uint_as_float((__float_as_uint(x) + 0x1000u) & 0xffffe000u); }

template <class T, class U> void __pipeline_memcpy_async(T* to, const U* from, size_t bytes, size_t zeros = 0) {
  __portkit_copy_async(to, from, bytes, bytes - zeros);
}
void __pipeline_commit() {}
void __pipeline_wait_prior(size_t) {}

enum thread_scope { thread_scope_system, thread_scope_device, thread_scope_block, thread_scope_thread };
template <size_t N> struct aligned_size_t {
  size_t value;
  aligned_size_t(size_t bytes) : value(bytes) {}
  operator size_t() { return value; }
};
template <int Scope> struct barrier {
  long state;
  void arrive_and_wait() { __syncthreads(); }
};
template <int Scope> void init(barrier<Scope>*, long count) { __portkit_expect_whole_block(count); }
// Only a thread's own pipeline is known, which waits for no other thread.
template <int Scope> struct pipeline {
  int state;
  void producer_acquire() {}
  void producer_commit() {}
  void consumer_wait() {}
  void consumer_release() {}
};
pipeline<thread_scope_thread> make_pipeline() { return {}; }
template <int Prior> void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {}
template <class T, class U, class Size, class Done> void memcpy_async(T* to, const U* from, Size bytes, Done&) {
  __portkit_copy_async(to, from, (size_t)bytes, (size_t)bytes);
}
