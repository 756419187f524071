// Thrust's shuffles and writing iterators, and CUB's batched copies, images and partitions in three.
#include <cub/cub.cuh>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_input_output_iterator.h>
#include <thrust/random.h>
#include <thrust/sequence.h>
#include <thrust/shuffle.h>

#include "ranges.h"

struct Backwards {
  int* last;
  __host__ __device__ void operator()(std::ptrdiff_t place, int value) const { last[-place] = value; }
};
struct Times {
  int factor;
  __host__ __device__ int operator()(int x) const { return x * factor; }
};
struct Above {
  int limit;
  __host__ __device__ bool operator()(int x) const { return x > limit; }
};
struct SameTens {
  __host__ __device__ bool operator()(int a, int b) const { return a / 10 == b / 10; }
};
struct Later {
  using Pair = cub::KeyValuePair<std::ptrdiff_t, int>;
  __host__ __device__ int operator()(Pair pair) const { return pair.key * 100 + pair.value; }
};

void with_thrust() {
  thrust::default_random_engine engine(3);
  Ints few(11), many(5000);
  thrust::host_vector<int> on_host(40);
  thrust::sequence(few.begin(), few.end()), thrust::sequence(on_host.begin(), on_host.end());
  thrust::shuffle(few.begin(), few.end(), engine), show("shuffled", few);
  thrust::shuffle(thrust::host, on_host.begin(), on_host.end(), engine), show("on the host", on_host);
  thrust::shuffle_copy(thrust::make_counting_iterator(0), thrust::make_counting_iterator(5000), many.begin(), engine);
  std::cout << digest(many) << " " << engine() << "\n";

  Ints other(11);
  thrust::copy(few.begin(), few.end(), thrust::make_tabulate_output_iterator(Backwards{other.data().get() + 10}));
  other[0] = other[1], show("tabulated", other);
  const auto scaled = thrust::make_transform_input_output_iterator(other.begin(), Times{2}, Times{-5});
  thrust::copy(scaled, scaled + 4, scaled + 5), show("both ways", other);
}

void with_cub() {
  Ints A = mixed(12, 90), B(12), C(12), D(12), N(2), sizes{5, 0, 3}, bounds{0, 10, 50, 80};
  int *a = A.data().get(), *b = B.data().get(), *c = C.data().get(), *n = N.data().get(), *limits = bounds.data().get();
  thrust::device_vector<char> storage(1 << 20);
  void* room = storage.data().get();
  size_t bytes = storage.size();
  cub::DevicePartition::If(room, bytes, a, b, c, D.begin(), n, 12, Above{60}, Odd());
  show("parts", N), show("first", B), show("second", C), show("others", D);
  cub::DeviceSelect::UniqueByKey(room, bytes, limits, a, b, c, n, 4, SameTens()), show("unique", N), show("values", C);
  cub::DeviceScan::ExclusiveScan(room, bytes, a, b, thrust::plus<int>(), cub::FutureValue<int>(n), 12), show("from the future", B);
  cub::DeviceSelect::FlaggedIf(room, bytes, b, a, n, 12, Odd()), show("in place", B.begin(), B.begin() + N[0]);
  cub::DeviceTransform::Transform(cub::ArgIndexInputIterator<int*>(a) + 2, b, 10, Later()), show("indexed", B.begin(), B.begin() + 10);

  const thrust::device_vector<int*> sources{a, a, a + 8}, targets{b + 4, b, b + 1};
  thrust::fill(B.begin(), B.end(), 0);
  cub::DeviceCopy::Batched(room, bytes, sources.data().get(), targets.data().get(), sizes.data().get(), 3), show("copied", B);
  thrust::fill(B.begin(), B.end(), 0);
  cub::DeviceMemcpy::Batched(room, bytes, sources.data().get(), targets.data().get(), sizes.data().get(), 3), show("bytes", B);

  cub::DeviceHistogram::HistogramEven(room, bytes, a, b, 4, 0, 90, 3, 3, 4 * sizeof(int)), show("rows", B.begin(), B.begin() + 3);
  cub::DeviceHistogram::HistogramRange(room, bytes, a, b, 4, limits, 5, 2, 6 * sizeof(int)), show("bounds", B.begin(), B.begin() + 3);
  int *bins[] = {b, b + 3}, levels[] = {4, 3}, *lists[] = {limits, limits + 1};
  cub::DeviceHistogram::MultiHistogramRange<3, 2>(room, bytes, a, bins, levels, lists, 4), show("channels", B.begin(), B.begin() + 5);
}

int main() { with_thrust(), with_cub(); }
