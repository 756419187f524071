// Written by portkit. Streams as in-order queues on SYCL's default device, and events.
#pragma once

#include "portkit_sycl_errors.h"

#define PORTKIT_SYCL_RUNTIME

namespace pk_detail {

// SYCL finds a kernel by its mangled name, which the static functions and lambdas of two units may share. So each name
// also holds this number, which is the unit's own.
constexpr unsigned long long hash_of(const char* text) { return *text ? hash_of(text + 1) * 1099511628211ull + *text : 0; }
static constexpr int unit_marker = 0;
static constexpr unsigned long long this_unit = hash_of(__builtin_sycl_unique_stable_id(unit_marker));

using Work = std::function<sycl::event(sycl::queue&)>;
struct Capture;

}  // namespace pk_detail

enum pk_graphNodeType {
  pk_graphNodeTypeKernel,
  pk_graphNodeTypeMemcpy,
  pk_graphNodeTypeMemset,
  pk_graphNodeTypeHost,
  pk_graphNodeTypeGraph,
  pk_graphNodeTypeEmpty,
  pk_graphNodeTypeWaitEvent,
  pk_graphNodeTypeEventRecord,
  pk_graphNodeTypeMemAlloc = 10,
  pk_graphNodeTypeMemFree
};
struct pk_kernelNodeParams {
  void* func;
  dim3 gridDim, blockDim;
  unsigned sharedMemBytes;
  void **kernelParams, **extra;
};
struct pk_graph_st;
struct pk_graphNode_st {
  pk_graphNodeType type;
  pk_detail::Work work;
  // What it was made from, where that is known.
  std::shared_ptr<void> parameters;
  std::shared_ptr<pk_graph_st> child;
  std::vector<pk_graphNode_st*> dependencies;
  pk_graph_st* graph = nullptr;
  const pk_graphNode_st* copied_from = nullptr;
  bool is_enabled = true;
};
using pk_graph_t = pk_graph_st*;
using pk_graphNode_t = pk_graphNode_st*;
struct pk_graph_st {
  std::vector<std::unique_ptr<pk_graphNode_st>> nodes;

  pk_graphNode_t add(pk_graphNode_st node) {
    node.graph = this;
    return nodes.emplace_back(new pk_graphNode_st(std::move(node))).get();
  }
};

struct pk_detail::Capture {
  // Null once the capture has ended.
  pk_graph_t graph;
  unsigned long long id;
};

struct pk_stream_st {
  sycl::queue queue;
  unsigned flags = 0;
  // Its last work, and when that was submitted.
  sycl::event last;
  unsigned long long ticket = 0;
  std::shared_ptr<pk_detail::Capture> capture;
  // The nodes on which the next captured work depends.
  std::vector<pk_graphNode_t> tails;

  bool is_capturing() const { return capture && capture->graph; }
  void follow(const std::vector<pk_graphNode_t>& nodes) {
    for (const pk_graphNode_t node : nodes) {
      if (!std::count(tails.begin(), tails.end(), node)) tails.push_back(node);
    }
  }
  void add_captured(pk_graphNode_st node) {
    node.dependencies = tails;
    tails = {capture->graph->add(std::move(node))};
  }
};
struct pk_event_st {
  unsigned flags = 0;
  std::optional<sycl::event> recorded;
  std::shared_ptr<pk_detail::Capture> capture;
  std::vector<pk_graphNode_t> tails;
};
using pk_stream_t = pk_stream_st*;
using pk_event_t = pk_event_st*;
using pk_hostFn_t = void (*)(void*);
using pk_streamCallback_t = void (*)(pk_stream_t, pk_error_t, void*);

#define pk_streamDefault 0u  // A literal, as CUDA's is, since programs also pass it as the null stream.
constexpr unsigned pk_streamNonBlocking = 1;
constexpr unsigned pk_eventDefault = 0, pk_eventBlockingSync = 1, pk_eventDisableTiming = 2;
constexpr unsigned pk_eventRecordDefault = 0, pk_eventRecordExternal = 1, pk_eventWaitDefault = 0, pk_eventWaitExternal = 1;
inline const pk_stream_t pk_streamLegacy = reinterpret_cast<pk_stream_t>(1);
inline const pk_stream_t pk_streamPerThread = reinterpret_cast<pk_stream_t>(2);

namespace pk_detail {

// What other headers need done before the first kernel, and after each wait.
inline std::vector<std::function<void()>>& preparations() {
  static std::vector<std::function<void()>> pending;
  return pending;
}
inline void (*after_waiting)() = nullptr;

// CUDA would have done what was asked, so a program may not look at the status, and must not go on.
[[noreturn]] inline void cannot(const char* part, const char* reason) {
  fprintf(stderr, "%s on SYCL: %s\n", part, reason);
  fflush(nullptr), abort();
}

// A kernel that this device cannot run would have run in CUDA, so the program may not ask, and must not go on.
inline pk_error_t explain(const sycl::exception& error) {
  fprintf(stderr, "SYCL: %s\n", error.what());
  if (error.code() == sycl::errc::build || error.code() == sycl::errc::kernel_not_supported) fflush(nullptr), abort();
  return error.code() == sycl::errc::memory_allocation ? pk_errorMemoryAllocation
         : error.code() == sycl::errc::nd_range        ? pk_errorInvalidConfiguration
                                                       : pk_errorUnknown;
}

struct Runtime {
  sycl::device device;
  // The first is the default stream.
  std::vector<pk_stream_t> streams;
  unsigned long long tickets = 0;

  pk_stream_t add_stream(unsigned flags) {
    const auto on_failure = [](const sycl::exception_list& errors) {
      for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
    };
    const sycl::property_list properties{sycl::property::queue::in_order(), sycl::property::queue::enable_profiling()};
    return streams.emplace_back(new pk_stream_st{sycl::queue(device, on_failure, properties), flags});
  }
  sycl::queue& queue() { return streams.front()->queue; }
  void wait() {
    for (const pk_stream_t stream : streams) stream->queue.wait_and_throw();
  }
};

// It is never destroyed, since a program's own destructors may still free memory.
inline Runtime& runtime() {
  static Runtime& state = []() -> Runtime& {
    Runtime* const fresh = new Runtime;
    fresh->add_stream(pk_streamDefault);
    atexit([] {
      for (const pk_stream_t stream : runtime().streams) stream->queue.wait();
    });
    return *fresh;
  }();
  return state;
}

inline std::recursive_mutex runtime_lock;

// Runs a call of the runtime, and turns its outcome into CUDA's kind of error.
template <class Call>
pk_error_t attempt(Call call) {
  const std::lock_guard<std::recursive_mutex> held(runtime_lock);
  pk_error_t error = lasting_error;
  try {
    if constexpr (std::is_void_v<decltype(call())>) {
      if (!error) call();
    } else {
      if (!error) error = call();
    }
  } catch (const sycl::exception& thrown) {
    error = explain(thrown);
  }
  return error && error != pk_errorNotReady ? fail(error) : error;
}

inline pk_stream_st& resolve(pk_stream_t stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  if (!stream) stream = pk_streamPerThread;
#endif
  if (stream == pk_streamPerThread) {
    thread_local const pk_stream_t own = runtime().add_stream(pk_streamDefault);
    return *own;
  }
  return stream && stream != pk_streamLegacy ? *stream : *runtime().streams.front();
}

// The default stream and the other blocking ones wait for each other's earlier work.
inline pk_stream_st& in_turn(pk_stream_t handle) {
  Runtime& state = runtime();
  pk_stream_st& stream = resolve(handle);
  std::vector<sycl::event> earlier;
  for (const pk_stream_t other : state.streams) {
    const bool meets = &stream == state.streams.front() || other == state.streams.front();
    if (meets && !((stream.flags | other->flags) & pk_streamNonBlocking) && other->ticket > stream.ticket)
      earlier.push_back(other->last);
  }
  if (!earlier.empty()) stream.last = stream.queue.ext_oneapi_submit_barrier(earlier);
  return stream;
}

inline void submit(pk_stream_t handle, const Work& work, pk_graphNodeType type = pk_graphNodeTypeKernel) {
  if (resolve(handle).is_capturing()) return resolve(handle).add_captured({type, work});
  pk_stream_st& stream = in_turn(handle);
  stream.last = work(stream.queue);
  stream.ticket = ++runtime().tickets;
}

inline pk_error_t waited() {
  if (after_waiting) after_waiting();
  return lasting_error;
}

inline pk_error_t status_of(const sycl::event& event) {
  const auto status = event.get_info<sycl::info::event::command_execution_status>();
  return status == sycl::info::event_command_status::complete ? pk_success : pk_errorNotReady;
}

// A graph's own node for an event, which is seen outside the graph.
inline pk_graphNode_st event_node(pk_event_t event, pk_graphNodeType type) {
  const auto work = [=](sycl::queue& queue) {
    if (type == pk_graphNodeTypeEventRecord) return *(event->recorded = queue.ext_oneapi_submit_barrier());
    return event->recorded ? queue.ext_oneapi_submit_barrier({*event->recorded}) : queue.ext_oneapi_submit_barrier();
  };
  return {type, work, std::make_shared<pk_event_t>(event)};
}
inline pk_error_t capture_event(pk_stream_t handle, pk_event_t event, pk_graphNodeType type) {
  return attempt([&] {
    pk_stream_st& stream = resolve(handle);
    return stream.is_capturing() ? (stream.add_captured(event_node(event, type)), pk_success) : pk_errorIllegalState;
  });
}

// What earlier kernels have printed comes first.
inline pk_error_t call_in_order(pk_stream_t stream, const std::function<void()>& call) {
  return attempt([&] {
    const auto work = [call](sycl::queue& queue) {
      waited();
      return queue.submit([&](sycl::handler& handler) { handler.host_task([call] { call(); }); });
    };
    submit(stream, work, pk_graphNodeTypeHost);
  });
}

}  // namespace pk_detail

// For SYCL code that is added to a port.
inline sycl::queue& pk_queue(pk_stream_t stream = nullptr) { return pk_detail::resolve(stream).queue; }

inline pk_error_t pk_deviceSynchronize() {
  return pk_detail::attempt([] { return pk_detail::runtime().wait(), pk_detail::waited(); });
}
inline pk_error_t pk_threadSynchronize() { return pk_deviceSynchronize(); }

// Streams. They all have one priority.

inline pk_error_t pk_streamCreateWithFlags(pk_stream_t* stream, unsigned flags) {
  if (!stream || flags > pk_streamNonBlocking) return pk_detail::fail(pk_errorInvalidValue);
  return pk_detail::attempt([&] { *stream = pk_detail::runtime().add_stream(flags); });
}
inline pk_error_t pk_streamCreate(pk_stream_t* stream) { return pk_streamCreateWithFlags(stream, pk_streamDefault); }
inline pk_error_t pk_streamCreateWithPriority(pk_stream_t* stream, unsigned flags, int) {
  return pk_streamCreateWithFlags(stream, flags);
}
inline pk_error_t pk_streamGetPriority(pk_stream_t, int* priority) { return *priority = 0, pk_success; }
inline pk_error_t pk_deviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = 0;
  return pk_success;
}
inline pk_error_t pk_streamGetFlags(pk_stream_t stream, unsigned* flags) {
  return pk_detail::attempt([&] { *flags = pk_detail::resolve(stream).flags; });
}

inline pk_error_t pk_streamDestroy(pk_stream_t stream) {
  return pk_detail::attempt([&] {
    std::vector<pk_stream_t>& streams = pk_detail::runtime().streams;
    const auto place = std::find(streams.begin(), streams.end(), stream);
    if (place == streams.end()) return pk_errorInvalidResourceHandle;
    stream->queue.wait_and_throw();
    streams.erase(place);
    delete stream;
    return pk_success;
  });
}

inline pk_error_t pk_streamSynchronize(pk_stream_t stream) {
  return pk_detail::attempt([&] {
    if (pk_detail::resolve(stream).is_capturing()) return pk_errorStreamCaptureUnsupported;
    pk_detail::in_turn(stream).queue.wait_and_throw();
    return pk_detail::waited();
  });
}
inline pk_error_t pk_streamQuery(pk_stream_t stream) {
  return pk_detail::attempt([&] { return pk_detail::status_of(pk_detail::resolve(stream).last); });
}

// Hints about what to keep in the cache, which only affect speed.
enum pk_accessProperty { pk_accessPropertyNormal, pk_accessPropertyStreaming, pk_accessPropertyPersisting };
struct pk_accessPolicyWindow {
  void* base_ptr;
  size_t num_bytes;
  float hitRatio;
  pk_accessProperty hitProp, missProp;
};
enum pk_streamAttrID { pk_streamAttributeAccessPolicyWindow = 1, pk_streamAttributePriority = 8 };
union pk_streamAttrValue {
  pk_accessPolicyWindow accessPolicyWindow;
  int priority;
};
inline pk_error_t pk_streamSetAttribute(pk_stream_t, pk_streamAttrID, const pk_streamAttrValue*) { return pk_success; }
inline pk_error_t pk_ctxResetPersistingL2Cache() { return pk_success; }

inline pk_error_t pk_launchHostFunc(pk_stream_t stream, pk_hostFn_t function, void* data) {
  return pk_detail::call_in_order(stream, [=] { function(data); });
}
inline pk_error_t pk_streamAddCallback(pk_stream_t stream, pk_streamCallback_t function, void* data, unsigned) {
  return pk_detail::call_in_order(stream, [=] { function(stream, pk_detail::lasting_error, data); });
}

// Events.

inline pk_error_t pk_eventCreate(pk_event_t* event, unsigned flags = pk_eventDefault) {
  if (!event || flags > (pk_eventBlockingSync | pk_eventDisableTiming)) return pk_detail::fail(pk_errorInvalidValue);
  return pk_detail::attempt([&] { *event = new pk_event_st{flags}; });
}
inline pk_error_t pk_eventCreateWithFlags(pk_event_t* event, unsigned flags) { return pk_eventCreate(event, flags); }
inline pk_error_t pk_eventDestroy(pk_event_t event) {
  delete event;
  return event ? pk_success : pk_detail::fail(pk_errorInvalidResourceHandle);
}

inline pk_error_t pk_eventRecord(pk_event_t event, pk_stream_t stream = nullptr) {
  if (!event) return pk_detail::fail(pk_errorInvalidResourceHandle);
  return pk_detail::attempt([&] {
    const pk_stream_st& on = pk_detail::resolve(stream);
    event->capture = on.is_capturing() ? on.capture : nullptr;
    if (event->capture) return void(event->tails = on.tails);
    pk_detail::submit(stream, [](sycl::queue& queue) { return queue.ext_oneapi_submit_barrier(); });
    event->recorded = on.last;
  });
}

inline pk_error_t pk_eventRecordWithFlags(pk_event_t event, pk_stream_t stream = nullptr, unsigned flags = 0) {
  return event && flags ? pk_detail::capture_event(stream, event, pk_graphNodeTypeEventRecord) : pk_eventRecord(event, stream);
}

inline pk_error_t pk_streamWaitEvent(pk_stream_t stream, pk_event_t event, unsigned flags = 0) {
  if (!event) return pk_detail::fail(pk_errorInvalidResourceHandle);
  if (flags) return pk_detail::capture_event(stream, event, pk_graphNodeTypeWaitEvent);
  return pk_detail::attempt([&] {
    pk_stream_st& on = pk_detail::resolve(stream);
    if (event->capture && event->capture->graph) {
      if (std::exchange(on.capture, event->capture) != event->capture) on.tails.clear();
      on.follow(event->tails);
    } else if (const auto recorded = event->recorded) {
      const auto work = [=](sycl::queue& queue) { return queue.ext_oneapi_submit_barrier({*recorded}); };
      pk_detail::submit(stream, work, pk_graphNodeTypeWaitEvent);
    }
  });
}

inline pk_error_t pk_eventSynchronize(pk_event_t event) {
  if (!event) return pk_detail::fail(pk_errorInvalidResourceHandle);
  return pk_detail::attempt([&] {
    if (event->recorded) event->recorded->wait_and_throw();
    return pk_detail::waited();
  });
}
inline pk_error_t pk_eventQuery(pk_event_t event) {
  if (!event) return pk_detail::fail(pk_errorInvalidResourceHandle);
  return pk_detail::attempt([&] { return event->recorded ? pk_detail::status_of(*event->recorded) : pk_success; });
}

inline pk_error_t pk_eventElapsedTime(float* milliseconds, pk_event_t start, pk_event_t end) {
  return pk_detail::attempt([&] {
    if (!start || !end || !start->recorded || !end->recorded || (start->flags | end->flags) & pk_eventDisableTiming)
      return pk_errorInvalidResourceHandle;
    const auto time = [](pk_event_t event) -> long long {
      return event->recorded->get_profiling_info<sycl::info::event_profiling::command_end>();
    };
    *milliseconds = (time(end) - time(start)) * 1e-6f;
    return pk_success;
  });
}
