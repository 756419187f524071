// Thrust's sorts, merges and operations on sets.
#include <thrust/execution_policy.h>
#include <thrust/iterator/zip_iterator.h>
#include <thrust/merge.h>
#include <thrust/sequence.h>
#include <thrust/set_operations.h>
#include <thrust/sort.h>

#include "ranges.h"

#define ALL(v) v.begin(), v.end()

struct ByLastDigit {
  __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; }
};

template <class V>
void everything() {
  V a = mixed(14, 40), b(14), out(30), values(30);
  thrust::sequence(ALL(b));
  thrust::stable_sort_by_key(ALL(a), b.begin(), ByLastDigit()), show("keys", a), show("values", b);
  thrust::sort_by_key(ALL(a), b.begin(), thrust::greater<int>()), show("descending", a);
  std::cout << thrust::is_sorted(ALL(a)) << " " << thrust::is_sorted_until(ALL(a), thrust::greater<int>()) - a.begin() << "\n";
  a = mixed(14, 4), b = mixed(14, 11);
  thrust::sort(thrust::make_zip_iterator(a.begin(), b.begin()), thrust::make_zip_iterator(a.end(), b.end())), show("pairs", b);
  b = mixed(9, 7), thrust::sort(ALL(b)), show("a", a), show("b", b);
  show("merge", out.begin(), thrust::merge(ALL(a), ALL(b), out.begin()));
  show("union", out.begin(), thrust::set_union(ALL(a), ALL(b), out.begin()));
  show("intersection", out.begin(), thrust::set_intersection(ALL(a), ALL(b), out.begin()));
  show("difference", out.begin(), thrust::set_difference(ALL(a), ALL(b), out.begin()));
  show("symmetric", out.begin(), thrust::set_symmetric_difference(ALL(a), ALL(b), out.begin()));
  const thrust::counting_iterator<int> low(0), high(100);
  show("merged values", values.begin(), thrust::merge_by_key(ALL(a), ALL(b), low, high, out.begin(), values.begin()).second);
  show("united values", values.begin(), thrust::set_union_by_key(ALL(a), ALL(b), low, high, out.begin(), values.begin()).second);
  show("common values", values.begin(), thrust::set_intersection_by_key(ALL(a), ALL(b), low, out.begin(), values.begin()).second);
}

__global__ void rows(int* values) { thrust::sort(thrust::seq, values + threadIdx.x * 6, values + threadIdx.x * 6 + 6); }

int main() {
  everything<Ints>(), everything<thrust::host_vector<int>>();
  thrust::device_vector<float> reals{2.5f, -0.0f, -7, 0.0f, 1e30f, -0.0f, -1e-30f};
  thrust::stable_sort(ALL(reals)), show("reals", reals);
  Ints large = mixed(50021, 1000), order(50021), small = mixed(12, 50);
  thrust::sequence(ALL(order));
  thrust::stable_sort_by_key(thrust::device, large.data().get(), large.data().get() + large.size(), order.data().get());
  std::cout << digest(large) << " " << digest(order) << " ";
  thrust::stable_sort(ALL(order), ByLastDigit());
  std::cout << digest(order) << "\n";
  rows<<<1, 2>>>(small.data().get()), show("rows", small);
}
