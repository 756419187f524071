// Written by portkit. libcu++'s barriers, pipelines and asynchronous copies. A copy is finished when its call returns.
//
// The two warps of a 64-lane wave run in step, so one cannot wait in one branch for the other to arrive in another.
#pragma once

#include "portkit_atomic.h"
#include "portkit_warp.h"

#ifdef PK_KERNELS

namespace cuda {

template <::std::size_t Alignment>
struct aligned_size_t {
  static constexpr ::std::size_t align = Alignment;
  ::std::size_t value;
  PK_HOST_DEVICE explicit constexpr aligned_size_t(::std::size_t bytes) : value(bytes) {}
  PK_HOST_DEVICE constexpr operator ::std::size_t() const { return value; }
};

}  // namespace cuda

namespace pk_detail {

template <class Size>
constexpr std::size_t promised_alignment = 1;
template <std::size_t Alignment>
constexpr std::size_t promised_alignment<cuda::aligned_size_t<Alignment>> = lesser<std::size_t>(Alignment, 16);

template <std::size_t Width>
PK_DEVICE void copy_words(std::size_t rank, std::size_t threads, void* target, const void* source, std::size_t bytes) {
  struct alignas(Width) __attribute__((may_alias)) Word {
    char bytes[Width];
  };
  for (std::size_t i = rank; i < bytes / Width; i += threads)
    static_cast<Word*>(target)[i] = static_cast<const Word*>(source)[i];
}

// One thread's share of a copy.
template <class Size>
PK_DEVICE void copy_together(std::size_t rank, std::size_t threads, void* target, const void* source, Size bytes) {
  if constexpr (promised_alignment<Size> >= 4)
    copy_words<promised_alignment<Size>>(rank, threads, target, source, bytes);
  else if ((std::uintptr_t(target) | std::uintptr_t(source) | bytes) % 4 == 0)
    copy_words<4>(rank, threads, target, source, bytes);
  else copy_words<1>(rank, threads, target, source, bytes);
}

struct NoCompletion {
  PK_HOST_DEVICE void operator()() const {}
};

}  // namespace pk_detail

namespace cuda {

template <thread_scope Scope = thread_scope_system, class Completion = pk_detail::NoCompletion>
class barrier {
  static constexpr unsigned phase_bit = 1u << 31;
  atomic<unsigned, Scope> phase_and_pending_, expected_;
  Completion completion_;

 public:
  using arrival_token = pk_u64;

  barrier() = default;
  PK_HOST_DEVICE explicit barrier(::std::ptrdiff_t expected, Completion completion = {})
      : phase_and_pending_(expected), expected_(expected), completion_(completion) {}

  friend PK_HOST_DEVICE void init(barrier* self, ::std::ptrdiff_t expected) {
    self->phase_and_pending_ = self->expected_ = expected;
  }
  friend PK_HOST_DEVICE void init(barrier* self, ::std::ptrdiff_t expected, Completion completion) {
    __builtin_memcpy(static_cast<void*>(&self->completion_), &completion, sizeof completion);
    init(self, expected);
  }

  PK_DEVICE arrival_token arrive(::std::ptrdiff_t count = 1) {
    const unsigned old = phase_and_pending_.fetch_sub(count, memory_order_acq_rel);
    if ((old & ~phase_bit) == count) {
      completion_();
      phase_and_pending_.store((~old & phase_bit) | expected_.load(memory_order_relaxed), memory_order_release);
    }
    pk_syncwarp();  // The last lane must have opened the barrier before its neighbours start to poll.
    return old / phase_bit;
  }

  PK_DEVICE void wait_parity(bool parity) const {
    while (phase_and_pending_.load(memory_order_acquire) / phase_bit == parity) pk_detail::pause();
  }
  PK_DEVICE void wait(arrival_token&& token) const { wait_parity(token); }
  PK_DEVICE void arrive_and_wait() { wait(arrive()); }
  PK_DEVICE void arrive_and_drop() {
    expected_.fetch_sub(1, memory_order_relaxed);
    arrive();
  }
};

enum class pipeline_role { producer, consumer };

template <thread_scope Scope>
struct pipeline_stage {
  barrier<Scope> filled, emptied;
};

template <thread_scope Scope, pk_u8 Stages>
struct pipeline_shared_state {
  pipeline_stage<Scope> stages[Stages];
  atomic<unsigned, Scope> producers;
};

template <thread_scope Scope>
class pipeline {
  pipeline_stage<Scope>* stages_;
  unsigned count_, produced_ = 0, consumed_ = 0;

 public:
  PK_DEVICE pipeline(pipeline_stage<Scope>* stages, unsigned count) : stages_(stages), count_(count) {}

  PK_DEVICE void producer_acquire() { stages_[produced_ % count_].emptied.wait_parity(produced_ / count_ % 2 == 0); }
  PK_DEVICE void producer_commit() { stages_[produced_++ % count_].filled.arrive(); }
  PK_DEVICE void consumer_wait() { stages_[consumed_ % count_].filled.wait_parity(consumed_ / count_ % 2); }
  PK_DEVICE void consumer_release() { stages_[consumed_++ % count_].emptied.arrive(); }
};

template <>
class pipeline<thread_scope_thread> {
 public:
  PK_DEVICE void producer_acquire() {}
  PK_DEVICE void producer_commit() {}
  PK_DEVICE void consumer_wait() {}
  PK_DEVICE void consumer_release() {}
};

PK_DEVICE pipeline<thread_scope_thread> make_pipeline() { return {}; }

template <pk_u8 Pending>
PK_DEVICE void pipeline_consumer_wait_prior(pipeline<thread_scope_thread>&) {}
template <thread_scope Scope>
PK_DEVICE void pipeline_producer_commit(pipeline<thread_scope_thread>&, barrier<Scope>&) {}

template <class Group, thread_scope Scope, pk_u8 Stages>
PK_DEVICE pipeline<Scope> start_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state,
                                         unsigned producers, unsigned consumers) {
  if (group.thread_rank() == 0) {
    for (auto& stage : state->stages) init(&stage.filled, producers), init(&stage.emptied, consumers);
  }
  group.sync();
  return {state->stages, Stages};
}

template <class Group, thread_scope Scope, pk_u8 Stages>
PK_DEVICE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state) {
  return start_pipeline(group, state, group.size(), group.size());
}

template <class Group, thread_scope Scope, pk_u8 Stages>
PK_DEVICE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state,
                                        ::std::size_t producers) {
  return start_pipeline(group, state, producers, group.size() - producers);
}

template <class Group, thread_scope Scope, pk_u8 Stages>
PK_DEVICE pipeline<Scope> make_pipeline(const Group& group, pipeline_shared_state<Scope, Stages>* state,
                                        pipeline_role role) {
  if (group.thread_rank() == 0) state->producers = 0;
  group.sync();
  if (role == pipeline_role::producer) ++state->producers;
  group.sync();
  return make_pipeline(group, state, ::std::size_t(state->producers.load()));
}

template <class Group, class Size, class Tracker>
PK_DEVICE void memcpy_async(const Group& group, void* target, const void* source, Size bytes, Tracker&) {
  pk_detail::copy_together(group.thread_rank(), group.size(), target, source, bytes);
}

template <class Size, class Tracker>
PK_DEVICE void memcpy_async(void* target, const void* source, Size bytes, Tracker&) {
  pk_detail::copy_together(0, 1, target, source, bytes);
}

namespace std {
template <class Completion = pk_detail::NoCompletion>
using barrier = cuda::barrier<thread_scope_system, Completion>;
}

}  // namespace cuda

// The C interface of <cuda_pipeline.h>.

PK_DEVICE void pk_pipeline_memcpy_async(void* target, const void* source, std::size_t bytes, std::size_t zeros = 0) {
  if (zeros == 0 && bytes == 16) return pk_detail::copy_words<16>(0, 1, target, source, 16);
  pk_detail::copy_together(0, 1, target, source, bytes - zeros);
  for (std::size_t i = bytes - zeros; i < bytes; ++i) static_cast<char*>(target)[i] = 0;
}
PK_DEVICE void pk_pipeline_commit() {}
PK_DEVICE void pk_pipeline_wait_prior(std::size_t) {}

#endif  // PK_KERNELS
