// Written by portkit. How a library's work takes its turn on a stream.
#pragma once

#include "portkit_base.h"
#include "portkit_sycl_launch.h"
#include "portkit_sycl_library_types.h"
#include "portkit_sycl_memory.h"

namespace pk_detail {

inline pk_error_t submit_to_library(const char* library, pk_stream_t stream, const Work& work) {
  return attempt([&] {
    prepare_kernels();
    submit(stream, [=](sycl::queue& queue) {
      try {
        return work(queue);
      } catch (const std::exception& error) {
        cannot(library, error.what());
      }
    });
  });
}

// Calls a routine of oneMKL's with the events that it must wait for. Without them, its `dot` overtakes even an in-order queue.
template <class Routine>
sycl::event in_sequence(sycl::queue& queue, Routine routine) {
  const std::vector<sycl::event> earlier{queue.ext_oneapi_submit_barrier()};
  return queue.ext_oneapi_submit_barrier({routine(earlier)});
}

// Device memory for the steps of one call. It waits for the queue before it goes.
template <class T>
class Scratch {
  sycl::queue& queue_;
  T* data_;

 public:
  Scratch(sycl::queue& queue, size_t count, sycl::usm::alloc kind = sycl::usm::alloc::device)
      : queue_(queue), data_(sycl::malloc<T>(count + !count, queue, kind)) {
    if (!data_) throw std::bad_alloc();
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { queue_.wait(), sycl::free(data_, queue_); }
  T* get() const { return data_; }
};

// What device memory holds once the queue's earlier work is done.
template <class T>
std::vector<T> fetch(sycl::queue& queue, const T* values, size_t count) {
  std::vector<T> fetched(count);
  queue.memcpy(fetched.data(), values, count * sizeof(T)).wait();
  return fetched;
}

// A real number of a type that is given at run time: a float, a half, a bfloat16 or, to be read only, an int8.
PK_DEVICE float load_real(cudaDataType type, const void* place) {
  return type == CUDA_R_16F    ? float(*static_cast<const sycl::half*>(place))
         : type == CUDA_R_16BF ? pk_as<float>(pk_u32(*static_cast<const pk_u16*>(place)) << 16)
         : type == CUDA_R_8I   ? float(*static_cast<const pk_s8*>(place))
                               : *static_cast<const float*>(place);
}
PK_DEVICE void store_real(cudaDataType type, void* place, float value) {
  const pk_u32 bits = pk_as<pk_u32>(value);
  if (type == CUDA_R_16F) *static_cast<sycl::half*>(place) = value;
  else if (type == CUDA_R_32F) *static_cast<float*>(place) = value;
  else *static_cast<pk_u16*>(place) = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Makes a kernel or a function object of any callable, under a name that is its unit's own.
template <class Body, unsigned long long Unit = this_unit>
struct Portable {
  Bytewise<Body> body;

  explicit Portable(const Body& body) : body(body) {}
  template <class... Arguments>
  PK_DEVICE auto operator()(Arguments&&... arguments) const {
    // Its call may change it, and other threads share the original.
    Bytewise<Body> own = body;
    return own.get()(static_cast<Arguments&&>(arguments)...);
  }
};

template <class Body>
struct EachIndex {
  Body body;
  size_t count;

  void operator()(sycl::nd_item<1> item) const {
    for (size_t i = item.get_global_id(0); i < count; i += item.get_global_range(0)) body(std::ptrdiff_t(i));
  }
};

template <class Body>
sycl::event each_index(sycl::queue& queue, size_t count, const Body& body) {
  constexpr size_t group = 256, most_groups = 1 << 22;
  const size_t groups = std::clamp<size_t>((count + group - 1) / group, 1, most_groups);
  static bool has_run = false;
  const EachIndex<Portable<Body>> kernel{Portable<Body>(body), count};
  return settled(queue.parallel_for(sycl::nd_range<1>(groups * group, group), kernel), &has_run);
}

}  // namespace pk_detail
