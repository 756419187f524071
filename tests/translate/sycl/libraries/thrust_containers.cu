// Thrust's containers, pointers, iterators, function objects, complex numbers and generators.
#include <thrust/complex.h>
#include <thrust/copy.h>
#include <thrust/device_free.h>
#include <thrust/device_malloc.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/functional.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/iterator_adaptor.h>
#include <thrust/iterator/permutation_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/random.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>
#include <thrust/universal_vector.h>
#include <thrust/zip_function.h>

#include <cstdio>
#include <iterator>
#include <list>
#include <vector>

#include "ranges.h"

struct Square {
  __host__ __device__ int operator()(int x) const { return x * x; }
};
struct Fused {
  template <class Tuple>
  __host__ __device__ void operator()(Tuple t) { thrust::get<2>(t) = thrust::get<0>(t) * thrust::get<1>(t) + thrust::get<2>(t); }
};
struct Point {
  int x = 4;
  float y = 0.5f;
};
struct Draw {
  __host__ __device__ float operator()(int n) const {
    thrust::default_random_engine engine(7);
    thrust::uniform_real_distribution<float> uniform(-1, 1);
    engine.discard(n * 1000);
    return uniform(engine);
  }
};

template <class Iterator>
class Repeated : public thrust::iterator_adaptor<Repeated<Iterator>, Iterator> {
 public:
  using Base = thrust::iterator_adaptor<Repeated<Iterator>, Iterator>;
  __host__ __device__ Repeated(Iterator start, int times) : Base(start), start(start), times(times) {}
  friend class thrust::iterator_core_access;

 private:
  Iterator start;
  int times;
  __host__ __device__ typename Base::reference dereference() const { return *(start + (this->base() - start) / times); }
};

__global__ void bump(thrust::device_ptr<int> values, int* raw) { values[threadIdx.x] += raw[0]; }

void containers() {
  Ints v(4, 7), listed{1, 2, 3};
  v[1] = 3, v[2] += v[1], ++v[3], v.push_back(9), v.insert(v.begin() + 1, 2, -1), v.erase(v.begin());
  v.insert(v.end(), listed.begin(), listed.end()), v.resize(11), v.pop_back();
  show("edited", v);
  std::cout << v.front() << " " << v.back() << " " << v.size() << " " << (v == listed) << (v != listed) << (Ints(v) == v) << "\n";
  show("reversed", v.rbegin(), v.rend());
  std::list<int> chain{5, 6, 7};
  std::vector<double> plain{1.5, 2.5};
  Ints from_list(chain.begin(), chain.end()), from_plain = plain;
  thrust::device_vector<float> converted = from_list;
  show("from a list", converted), show("from doubles", from_plain);
  v.swap(listed), v.reserve(100), v.assign(2, 8), v[0] = listed[0];
  thrust::copy(v.begin(), v.end(), std::ostream_iterator<int>(std::cout, ","));
  thrust::copy(from_list.begin(), from_list.end(), std::back_inserter(plain));
  show("appended", plain);
  thrust::device_vector<Point> points(3);
  const Point point = points[2];
  std::cout << point.x << " " << point.y << "\n";

  thrust::device_ptr<int> memory = thrust::device_malloc<int>(4);
  thrust::sequence(memory, memory + 4, 10, 5);
  bump<<<1, 4>>>(memory, thrust::raw_pointer_cast(from_list.data()));
  show("kernel", thrust::device_pointer_cast(memory.get()), memory + 4);
  std::cout << (thrust::raw_pointer_cast(&from_list[1]) - from_list.data().get()) << "\n";
  thrust::device_free(memory);
  thrust::universal_vector<int> shared(3, 2);
  thrust::transform(shared.begin(), shared.end(), shared.begin(), Square());
  show("universal", shared);
}

void iterators() {
  using namespace thrust::placeholders;
  Ints a = mixed(6, 10), b(6), places{5, 0, 3};
  thrust::counting_iterator<int> count(2);
  thrust::copy(count, count + 6, b.begin());
  auto zipped = thrust::make_zip_iterator(thrust::make_tuple(a.begin(), thrust::make_constant_iterator(3), b.begin()));
  thrust::for_each(zipped, zipped + 6, Fused());
  show("zipped", b);
  thrust::tuple<int, int, int> third = zipped[2];
  std::cout << thrust::get<0>(third) << " " << thrust::get<2>(*(zipped + 1)) << "\n";
  auto squares = thrust::make_transform_iterator(a.begin(), Square());
  show("squares", squares, squares + 6);
  thrust::host_vector<int> on_host(squares, squares + 6);
  show("on the host", on_host);
  thrust::copy_n(count, 3, thrust::make_permutation_iterator(b.begin(), places.begin()));
  show("permuted", b);
  thrust::copy(a.rbegin(), a.rend(), thrust::make_transform_output_iterator(b.begin(), Square()));
  show("written", b);
  std::cout << thrust::copy(a.begin(), a.end(), thrust::make_discard_iterator()) - thrust::make_discard_iterator() << "\n";
  thrust::transform(a.begin(), a.end(), b.begin(), b.begin(), 2 * _1 + _2 % 7 - 1);
  thrust::for_each(b.begin(), b.end(), _1 += 100);
  show("placeholders", b);
  auto pairs = thrust::make_zip_iterator(a.begin(), b.begin());
  thrust::transform(pairs, pairs + 6, b.begin(), thrust::make_zip_function(thrust::maximum<int>()));
  thrust::transform(thrust::device, count, count + 6, pairs, [] __device__(int i) { return thrust::make_tuple(i, -i); });
  thrust::for_each_n(a.begin(), 2, [] __device__(int& x) { x *= 10; });
  show("first", a), show("second", b);
  Repeated<Ints::iterator> repeated(a.begin(), 3);
  thrust::copy(repeated, repeated + 6, b.begin());
  show("adapted", b);
  thrust::for_each(thrust::device, count, count + 1, [] __device__(int i) { printf("printed %d\n", i); });
}

template <class Engine>
void engine(const char* label) {
  Engine plain, seeded(42);
  seeded.discard(1000);
  thrust::uniform_int_distribution<int> die(-3, 60);
  thrust::uniform_real_distribution<double> uniform(2, 5);
  thrust::normal_distribution<float> normal(1, 2);
  std::cout << label << " " << plain() << " " << seeded() << " " << die(seeded) << " " << uniform(seeded);
  for (int i = 0; i < 3; ++i) printf(" %.3f", normal(seeded));
  printf("\n");
}

void numbers() {
  using Complex = thrust::complex<float>;
  thrust::device_vector<Complex> z(2, Complex(3, -4));
  thrust::transform(z.begin(), z.end(), z.begin(), [] __device__(Complex w) { return thrust::conj(w) * w / 5.0 + thrust::sqrt(w) + thrust::abs(w); });
  const Complex w = z[1], e = thrust::exp(thrust::polar(1.0f, 0.5f));
  printf("%.3f %.3f %.3f %.3f %zu\n", w.real(), w.imag(), e.real(), thrust::arg(e), alignof(Complex));
  engine<thrust::minstd_rand>("minstd"), engine<thrust::minstd_rand0>("minstd0"), engine<thrust::taus88>("taus88");
  engine<thrust::ranlux24>("ranlux24"), engine<thrust::ranlux48>("ranlux48");
  thrust::device_vector<float> drawn(4);
  thrust::transform(thrust::make_counting_iterator(0), thrust::make_counting_iterator(4), drawn.begin(), Draw());
  show("drawn", drawn);
}

int main() {
  containers(), iterators(), numbers();
  try {
    thrust::device_vector<char> huge(size_t(1) << 50);
  } catch (const std::bad_alloc&) {
    printf("too large\n");
  }
}
