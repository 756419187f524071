// Written by portkit. The generators of cuRAND's host API, which portkit_rand_host.h declares. It needs only C++11.
//
// A generator is a row of the device API's states, one for each subsequence. They take turns to make one draw, which
// is a number, a pair of normal numbers, or Philox's four of either. A call goes on where the one before it ended.
#pragma once

#include "portkit_rand.h"
#include "portkit_rand_host.h"

#ifdef SYCL_LANGUAGE_VERSION
#include "portkit_sycl_memory.h"
#define PK_RUNTIME(hip_name, sycl) pk_##sycl
#define PK_DRAWS inline __attribute__((always_inline))
#else
#define PK_RUNTIME(hip_name, sycl) hip##hip_name
#define PK_DRAWS PK_ANYWHERE inline
#endif

namespace pk_detail {
namespace {  // A unit with kernels and one without may be in one program.

using RandStream = PK_RUNTIME(Stream_t, stream_t);

#if defined(PORTKIT_RAND_WITHOUT_KERNELS) || !(defined(__HIP__) || defined(SYCL_LANGUAGE_VERSION))
constexpr bool rand_has_kernels = false;
template <class Work>
bool rand_launch(RandStream, unsigned, Work) {
  return false;
}
#elif defined(SYCL_LANGUAGE_VERSION)
constexpr bool rand_has_kernels = true;
template <class Work>
bool rand_launch(RandStream stream, unsigned count, Work work) {
  const auto each = [=](sycl::item<1> item) { work(unsigned(item[0])); };
  return submit(stream, [=](sycl::queue& queue) { return queue.parallel_for(sycl::range<1>(count), each); }), true;
}
#else
constexpr bool rand_has_kernels = true;
template <class Work>
__global__ void __launch_bounds__(256) rand_kernel(unsigned count, Work work) {
  const unsigned index = blockIdx.x * 256 + threadIdx.x;
  if (index < count) work(index);
}
template <class Work>
bool rand_launch(RandStream stream, unsigned count, Work work) {
  void* arguments[] = {&count, &work};
  const void* kernel = reinterpret_cast<const void*>(rand_kernel<Work>);
  return !hipLaunchKernel(kernel, {(count + 255) / 256}, {256}, arguments, 0, stream);
}
#endif

template <class State>
struct RandSeeding {
  State* states;
  unsigned long long seed, rounds;
  // The streams before `turn` are a round ahead.
  unsigned turn, step;

  PK_DRAWS void operator()(unsigned index) const {
    pk_rand_init(seed, index, (rounds + (index < turn)) * step, states + index);
  }
};

// The number at which the chances, summed outward from the likeliest, reach `uniform`.
PK_DRAWS unsigned rand_poisson(double uniform, double mean, double likeliest) {
  unsigned low = unsigned(mean), high = low;
  double below = likeliest, above = likeliest;
  for (uniform -= likeliest; uniform > 0 && above > 0;) {
    if (low && (uniform -= below *= low-- / mean) <= 0) return low;
    uniform -= above *= mean / ++high;
  }
  return uniform > 0 ? unsigned(mean) : high;
}

template <class State>
PK_DRAWS double rand_uniform_double(State* state, unsigned, double&) {
  return pk_rand_uniform_double(state);
}
PK_DRAWS double rand_uniform_double(pk_randStatePhilox4_32_10* state, unsigned place, double& spare) {
  if (place & 1) return spare;
  const double2 pair = pk_rand_uniform2_double(state);
  return spare = pair.y, pair.x;
}

template <class State>
struct RandDrawing {
  State* states;
  pk_randRequest request;
  // `width` values make a draw.
  unsigned streams, turn, used, width;

  // Every kind of value fits a double. Pairs leave their second in `spare`.
  PK_DRAWS double next(State* state, unsigned place, double& spare) const {
    const pk_randKind kind = request.kind;
    if (kind == pk_randBits) return pk_rand(state);
    if (kind == pk_randUniform) return pk_rand_uniform(state);
    if (kind == pk_randUniformDouble) return rand_uniform_double(state, place, spare);
    if (kind == pk_randPoisson) return rand_poisson(pk_rand_uniform_double(state), request.mean, request.deviation);
    if (kind == pk_randNormal || kind == pk_randLogNormal) {
      float2 pair = {float(spare), 0};
      if (!(place & 1)) pair = pk_rand_normal2(state), spare = pair.y;
      const float value = fmaf(pair.x, float(request.deviation), float(request.mean));
      return kind == pk_randNormal ? value : expf(value);
    }
    double2 pair = {spare, 0};
    if (!(place & 1)) pair = pk_rand_normal2_double(state), spare = pair.y;
    const double value = fma(pair.x, request.deviation, request.mean);
    return kind == pk_randNormalDouble ? value : exp(value);
  }

  PK_DRAWS void operator()(unsigned index) const {
    State* const home = states + (turn + index) % streams;
    State state = *home, kept = state;
    const size_t end = used + request.count;
    for (size_t first = size_t(index) * width; first < end; first += size_t(streams) * width) {
      double spare = 0;
      for (unsigned place = 0; place < width; ++place) {
        const double value = next(&state, place, spare);
        const size_t at = first + place - used;
        if (at >= request.count) continue;
        if (is_double()) static_cast<double*>(request.output)[at] = value;
        else if (request.kind != pk_randBits && request.kind != pk_randPoisson) static_cast<float*>(request.output)[at] = float(value);
        else static_cast<unsigned*>(request.output)[at] = unsigned(value);
      }
      if (first + width <= end) kept = state;  // A draw that is not used up is made again.
    }
    *home = kept;
  }

  PK_DRAWS bool is_double() const { return request.kind & 1; }
};

inline bool rand_is_on_cpu(curandGenerator_t generator) { return generator->is_on_host || !rand_has_kernels; }

inline void rand_release(curandGenerator_t generator) {
  if (rand_is_on_cpu(generator)) free(generator->states);
  else if (generator->states) (void)PK_RUNTIME(Free, free)(generator->states);
}

template <class Work>
bool rand_run(curandGenerator_t generator, unsigned count, Work work) {
  if (!rand_is_on_cpu(generator)) return rand_launch(RandStream(generator->stream), count, work);
  for (unsigned index = 0; index < count; ++index) work(index);
  return true;
}

// Where there are no kernels, the device's numbers are drawn on the CPU.
template <class State>
bool rand_run_and_copy(curandGenerator_t generator, unsigned count, RandDrawing<State> work) {
  void* const output = work.request.output;
  const size_t bytes = work.request.count * (work.is_double() ? 8 : 4);
  const RandStream stream = RandStream(generator->stream);
  const bool is_done = (work.request.output = malloc(bytes)) && rand_run(generator, count, work) &&
                       !PK_RUNTIME(MemcpyAsync, memcpyAsync)(output, work.request.output, bytes,
                                                             PK_RUNTIME(MemcpyDefault, memcpyDefault), stream) &&
                       !PK_RUNTIME(StreamSynchronize, streamSynchronize)(stream);
  return free(work.request.output), is_done;
}

template <class State, unsigned most_streams, unsigned least_width>
curandStatus_t rand_generate(curandGenerator_t generator, pk_randRequest request) {
  const bool is_legacy = generator->ordering == CURAND_ORDERING_PSEUDO_LEGACY && least_width == 1;
  const bool is_normal = request.kind >= pk_randNormal && request.kind <= pk_randLogNormalDouble;
  const unsigned streams = is_legacy ? 4096 : most_streams, width = is_normal && least_width == 1 ? 2 : least_width;
  if (request.kind == pk_randLongBits) return CURAND_STATUS_TYPE_ERROR;
  if (width == 2 && request.count % 2) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
  if (!generator->states) {
    if (rand_is_on_cpu(generator)) generator->states = malloc(most_streams * sizeof(State));
    else (void)PK_RUNTIME(Malloc, malloc)(&generator->states, most_streams * sizeof(State));
    if (!generator->states) return CURAND_STATUS_ALLOCATION_FAILED;
  }
  State* const states = static_cast<State*>(generator->states);
  if (!generator->is_started) {
    const unsigned long long draws = generator->offset / least_width;
    generator->turn = draws % streams, generator->used = generator->offset % least_width;
    const RandSeeding<State> seeding = {states, generator->seed, draws / streams, generator->turn, least_width};
    if (!(generator->is_started = rand_run(generator, streams, seeding))) return CURAND_STATUS_LAUNCH_FAILURE;
  }
  if (!request.count) return CURAND_STATUS_SUCCESS;
  if (request.kind == pk_randPoisson) {
    const double likeliest = floor(request.mean);
    request.deviation = exp(likeliest * log(request.mean) - request.mean - lgamma(likeliest + 1));
  }
  const size_t end = generator->used + request.count, draws = (end + width - 1) / width;
  const unsigned count = draws < streams ? unsigned(draws) : streams;
  const RandDrawing<State> drawing = {states, request, streams, generator->turn, generator->used, width};
  const bool is_direct = rand_has_kernels || generator->is_on_host;
  if (!(is_direct ? rand_run(generator, count, drawing) : rand_run_and_copy(generator, count, drawing))) {
    return CURAND_STATUS_LAUNCH_FAILURE;
  }
  generator->offset += end / width;
  generator->turn = (generator->turn + end / width) % streams, generator->used = end % width;
  return CURAND_STATUS_SUCCESS;
}

// Templates, so that only a unit that makes a generator has the kernels.
template <class Xorwow, class Mrg = pk_randStateMRG32k3a, class Philox = pk_randStatePhilox4_32_10>
curandStatus_t rand_create(curandGenerator_t* generator, curandRngType_t type, int is_on_host) {
  curandStatus_t (*generate)(curandGenerator_t, pk_randRequest) = nullptr;
  if (type == CURAND_RNG_PSEUDO_DEFAULT || type == CURAND_RNG_PSEUDO_XORWOW) generate = rand_generate<Xorwow, 4096, 1>;
  if (type == CURAND_RNG_PSEUDO_MRG32K3A) generate = rand_generate<Mrg, 81920, 1>;
  // It stands in for the Mersenne twisters too, where any numbers will do.
  if (type == CURAND_RNG_PSEUDO_PHILOX4_32_10 || type == CURAND_RNG_PSEUDO_MTGP32 || type == CURAND_RNG_PSEUDO_MT19937) {
    generate = rand_generate<Philox, 65536, 4>;
  }
  if (type >= CURAND_RNG_QUASI_DEFAULT) {
    fputs("portkit: a quasirandom generator needs HIP, and its type named in the file that creates it\n", stderr);
  }
  const curandStatus_t status = generate ? pk_randNew(generator, type, is_on_host) : CURAND_STATUS_TYPE_ERROR;
  if (!status) (*generator)->generate = generate, (*generator)->release = rand_release;
  return status;
}

}  // namespace
}  // namespace pk_detail

#undef PK_DRAWS
#undef PK_RUNTIME

template <class State = pk_randStateXORWOW>
static curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
  return pk_detail::rand_create<State>(generator, type, 0);
}
template <class State = pk_randStateXORWOW>
static curandStatus_t curandCreateGeneratorHost(curandGenerator_t* generator, curandRngType_t type) {
  return pk_detail::rand_create<State>(generator, type, 1);
}
