// Thrust's algorithms but for sorting, on the device and on the host.
#include <thrust/adjacent_difference.h>
#include <thrust/binary_search.h>
#include <thrust/count.h>
#include <thrust/equal.h>
#include <thrust/execution_policy.h>
#include <thrust/extrema.h>
#include <thrust/find.h>
#include <thrust/gather.h>
#include <thrust/generate.h>
#include <thrust/inner_product.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/logical.h>
#include <thrust/mismatch.h>
#include <thrust/partition.h>
#include <thrust/reduce.h>
#include <thrust/remove.h>
#include <thrust/replace.h>
#include <thrust/reverse.h>
#include <thrust/scan.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/tabulate.h>
#include <thrust/transform_reduce.h>
#include <thrust/transform_scan.h>
#include <thrust/unique.h>

#include "ranges.h"

#define ALL(v) v.begin(), v.end()

// Composing maps is associative, and not commutative.
struct Compose {
  __host__ __device__ int operator()(int f, int g) const { return (f / 100 * (g / 100)) % 97 * 100 + (f % 100 * (g / 100) + g % 100) % 97; }
};
struct Five {
  __host__ __device__ int operator()() const { return 5; }
};

using Host = thrust::host_vector<int>;
const Host values = mixed(12, 9), runs = std::vector<int>{1, 1, 2, 2, 2, 5, 1, 1, 7, 8, 8, 8};

template <class V>
void reductions() {
  const V a = values, keys = runs;
  std::cout << thrust::reduce(ALL(a)) << " " << thrust::reduce(ALL(a), 0.5) << " " << thrust::reduce(ALL(a), -1, thrust::maximum<int>()) << " "
            << thrust::transform_reduce(ALL(a), thrust::negate<int>(), 3, thrust::plus<int>()) << " " << thrust::inner_product(ALL(a), keys.begin(), 0)
            << " " << thrust::count(ALL(keys), 1) << " " << thrust::count_if(ALL(a), Odd()) << " " << thrust::reduce(a.begin(), a.begin(), 4) << "\n";
  const auto extremes = thrust::minmax_element(ALL(keys));
  std::cout << thrust::min_element(ALL(keys)) - keys.begin() << " " << thrust::max_element(ALL(keys)) - keys.begin() << " "
            << extremes.first - keys.begin() << " " << *extremes.second << " " << thrust::find(ALL(keys), 5) - keys.begin() << " "
            << thrust::find_if_not(ALL(keys), Odd()) - keys.begin() << " " << thrust::find(ALL(keys), 99) - keys.begin() << " "
            << thrust::all_of(ALL(a), Odd()) << thrust::any_of(ALL(a), Odd()) << thrust::none_of(ALL(a), Odd())
            << thrust::equal(ALL(a), a.begin()) << thrust::is_partitioned(ALL(a), Odd()) << " "
            << thrust::mismatch(keys.begin(), keys.end() - 1, keys.begin() + 1).first - keys.begin() << "\n";
}

template <class V>
void scans() {
  const V a = values, keys = runs;
  V b(12), c(12);
  thrust::inclusive_scan(ALL(a), b.begin()), show("inclusive", b);
  thrust::exclusive_scan(ALL(b), b.begin(), 7), show("exclusive in place", b);
  thrust::transform_exclusive_scan(ALL(a), b.begin(), thrust::negate<int>(), 0, thrust::minimum<int>()), show("transformed", b);
  thrust::inclusive_scan_by_key(ALL(keys), a.begin(), b.begin()), show("by key", b);
  b = keys, thrust::exclusive_scan_by_key(ALL(b), a.begin(), b.begin(), 100), show("over its keys", b);
  auto ends = thrust::reduce_by_key(ALL(keys), a.begin(), b.begin(), c.begin());
  show("keys", b.begin(), ends.first), show("sums", c.begin(), ends.second);
  show("runs", c.begin(), thrust::reduce_by_key(ALL(keys), thrust::make_constant_iterator(1), thrust::make_discard_iterator(), c.begin()).second);
  b = a, thrust::adjacent_difference(ALL(b), b.begin()), show("differences", b);
}

template <class V>
void selections() {
  const V a = values, keys = runs;
  V b(12), c(12);
  show("copy_if", b.begin(), thrust::copy_if(ALL(a), b.begin(), Odd()));
  show("by stencil", b.begin(), thrust::copy_if(ALL(a), keys.begin(), b.begin(), Odd()));
  b = a, show("remove_if", b.begin(), thrust::remove_if(ALL(b), Odd()));
  b = keys, show("remove", b.begin(), thrust::remove(ALL(b), 1));
  show("remove_copy", b.begin(), thrust::remove_copy(ALL(keys), b.begin(), 8));
  b = keys, show("unique", b.begin(), thrust::unique(ALL(b)));
  b = keys, c = a, show("unique_by_key", c.begin(), thrust::unique_by_key(ALL(b), c.begin()).second);
  b = a, std::cout << thrust::stable_partition(ALL(b), Odd()) - b.begin() << " " << thrust::unique_count(ALL(keys)) << " ", show("partition", b);
  show("others", c.begin(), thrust::stable_partition_copy(ALL(a), b.begin(), c.begin(), Odd()).second);
}

template <class V>
void moves() {
  const V a = values, keys = runs;
  V b(12), c(12);
  thrust::gather(ALL(keys), a.begin(), b.begin()), show("gather", b);
  thrust::sequence(ALL(c)), thrust::reverse(ALL(c)), thrust::scatter_if(ALL(a), c.begin(), keys.begin(), b.begin(), Odd()), show("scatter", b);
  thrust::replace(ALL(b), 0, -5), thrust::replace_if(ALL(b), keys.begin(), Odd(), 50), show("replace", b);
  thrust::tabulate(ALL(b), thrust::negate<int>()), thrust::generate_n(b.begin(), 2, Five()), thrust::fill_n(b.begin() + 9, 2, 6);
  thrust::transform_if(ALL(a), b.begin(), thrust::negate<int>(), Odd()), thrust::swap_ranges(b.begin(), b.begin() + 3, c.begin()), show("filled", b);
  thrust::inclusive_scan(ALL(a), c.begin());
  thrust::lower_bound(ALL(c), ALL(keys), b.begin()), show("lower", b);
  thrust::upper_bound(ALL(c), ALL(c), b.begin()), show("upper", b);
  thrust::binary_search(ALL(c), ALL(keys), b.begin()), show("present", b);
  std::cout << thrust::lower_bound(ALL(c), 20) - c.begin() << " " << thrust::binary_search(ALL(c), -1) << " "
            << thrust::equal_range(ALL(c), int(c[4])).second - c.begin() << "\n";
}

__global__ void in_a_thread(const int* values, int* out) {
  int own[8];
  thrust::exclusive_scan(thrust::seq, values, values + 8, own);
  out[threadIdx.x] = thrust::reduce(thrust::device, values, values + threadIdx.x) * 100 + (thrust::upper_bound(thrust::seq, own, own + 8, 9) - own);
}

int main() {
  reductions<Ints>(), reductions<Host>();
  scans<Ints>(), scans<Host>();
  selections<Ints>(), selections<Host>();
  moves<Ints>(), moves<Host>();
  Ints large = mixed(100003, 9700), out(100003);
  thrust::inclusive_scan(ALL(large), out.begin(), Compose());
  std::cout << digest(out) << " " << thrust::reduce(ALL(large)) << " " << thrust::max_element(ALL(large)) - large.begin() << " ";
  out.erase(thrust::copy_if(ALL(large), out.begin(), Odd()), out.end());
  std::cout << digest(out) << "\n";

  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  int* raw = large.data().get();
  thrust::sequence(thrust::cuda::par_nosync.on(stream), raw, raw + 64);
  in_a_thread<<<1, 4, 0, stream>>>(raw, raw + 64);
  std::cout << thrust::reduce(thrust::cuda::par.on(stream), raw + 64, raw + 68) << "\n";
}
