// Written by portkit. Launches a function as an nd_range kernel with sub-groups of 32:
//
//   scale<float><<<grid, block>>>(x, 2);   becomes   pk_launch(PK_KERNEL(scale<float>), grid, block)(x, 2);
#pragma once

#include <map>

#include "portkit_sycl_runtime.h"

namespace pk_detail {

struct Shape {
  dim3 grid, block;
  size_t shared_bytes;
  pk_stream_t stream;
};

// CUDA passes any object to a kernel as its bytes, and runs no constructor on the way.
template <class T>
struct Bytewise {
  alignas(T) char bytes[sizeof(T)];

  explicit Bytewise(const T& value) { __builtin_memcpy(bytes, static_cast<const void*>(&value), sizeof bytes); }
  PK_DEVICE T& get() const { return *const_cast<T*>(reinterpret_cast<const T*>(bytes)); }
};
template <class T>
struct Bytewise<T&> {
  T* address;

  explicit Bytewise(T& value) : address(__builtin_addressof(value)) {}
  PK_DEVICE T& get() const { return *address; }
};
template <class T>
struct Plain {
  T value;

  PK_DEVICE const T& get() const { return value; }
};
template <class T>
using Passed = std::conditional_t<std::is_arithmetic_v<T> || (std::is_pointer_v<T> && std::is_object_v<std::remove_pointer_t<T>>),
                                  Plain<T>, Bytewise<T>>;

template <class Body, unsigned long long Unit>
struct Kernel {
  Body body;
  sycl::local_accessor<char> dynamic_shared;

  void operator()(sycl::nd_item<3>) const {
    set_dynamic_shared(dynamic_shared);
    // In a kernel with no call on the sub-group, a CPU may run the lanes of a warp one after the other.
    ballot(true);
    body();
  }
  auto get(oneapi::properties_tag) const { return oneapi::properties{oneapi::sub_group_size<32>}; }
};

inline pk_error_t check(const Shape& shape) {
  const dim3 grid = shape.grid, block = shape.block;
  const unsigned long long threads = 1ull * block.x * block.y * block.z;
  if (threads - 1 >= 1024 || block.z > 64 || grid.x - 1 >= INT_MAX || grid.y - 1 >= 65535 || grid.z - 1 >= 65535)
    return pk_errorInvalidValue;
  static const size_t most_shared = runtime().device.get_info<sycl::info::device::local_mem_size>() - dynamic_alignment;
  return shape.shared_bytes > most_shared ? pk_errorInvalidValue : pk_success;
}

inline bool has_device_globals = false;

inline void prepare_kernels() {
  for (const auto& prepare : std::exchange(preparations(), {})) prepare(), has_device_globals = true;
}

// A first launch sets up device_globals. DPC++ frees the wrong events if another finds that half done.
inline sycl::event settled(sycl::event done, bool* has_run) {
  if (has_device_globals && !std::exchange(*has_run, true)) done.wait();
  return done;
}

inline pk_error_t start(const Shape& shape, bool* has_run, const std::function<void(sycl::handler&)>& command) {
  return attempt([&] {
    if (const pk_error_t error = check(shape)) return error;
    prepare_kernels();
    submit(shape.stream, [command, has_run](sycl::queue& queue) { return settled(queue.submit(command), has_run); });
    return pk_success;
  });
}

template <class Function, class... Arguments>
pk_error_t launch(const Shape& shape, Function function, Arguments... arguments) {
  const auto body = [=] { function.get()(arguments.get()...); };
  static bool has_run = false;
  return start(shape, &has_run, [=](sycl::handler& handler) {
    const sycl::local_accessor<char> dynamic_shared(shape.shared_bytes + dynamic_alignment, handler);
    handler.parallel_for(range_of(shape.grid, shape.block), Kernel<decltype(body), this_unit>{body, dynamic_shared});
  });
}

// SYCL cannot call through a pointer, so each kernel whose address is taken leaves a way to launch it here.

struct Launcher {
  pk_error_t (*launch)(const Shape&, void** arguments);
  std::vector<size_t> parameter_sizes;
};

inline std::map<const void*, Launcher>& launchers() {
  static std::map<const void*, Launcher> known;
  return known;
}

template <auto Function>
struct Call {
  template <class... Arguments>
  PK_DEVICE void operator()(Arguments&&... arguments) const {
    Function(arguments...);
  }
};

template <auto Function, class... Parameters, size_t... Index>
Launcher launcher_of(std::index_sequence<Index...>) {
  const auto unpack = [](const Shape& shape, void** arguments) {
    return launch(shape, Bytewise(Call<Function>()), Passed<Parameters>{*static_cast<Parameters*>(arguments[Index])}...);
  };
  return {unpack, {sizeof(Parameters)...}};
}
template <auto Function, class... Parameters>
bool enrol(void (*)(Parameters...)) {
  const Launcher launcher = launcher_of<Function, Parameters...>(std::index_sequence_for<Parameters...>());
  return launchers().emplace(reinterpret_cast<const void*>(Function), launcher).second;
}
template <auto Function>
inline const bool is_enrolled = enrol<Function>(Function);

// What a graph's node tells of its kernel. The arguments are copies, which the program may read and change.
inline std::shared_ptr<pk_kernelNodeParams> described(const void* address, const Shape& shape, void** arguments) {
  struct Copy : pk_kernelNodeParams {
    std::vector<std::vector<char>> values;
    std::vector<void*> addresses;
  };
  const auto kept = std::make_shared<Copy>(Copy{{const_cast<void*>(address), shape.grid, shape.block, unsigned(shape.shared_bytes)}});
  for (const size_t size : launchers()[address].parameter_sizes) {
    const char* const value = static_cast<char*>(arguments[kept->values.size()]);
    kept->addresses.push_back(kept->values.emplace_back(value, value + size).data());
  }
  return kept->kernelParams = kept->addresses.data(), kept;
}

inline pk_error_t launch_at(const void* address, const Shape& shape, void** arguments) {
  const auto found = launchers().find(address);
  if (!address) return fail(pk_errorInvalidDeviceFunction);
  if (found == launchers().end()) cannot("A launch", "a pointer to a kernel did not come from pk_kernel<NAME>");
  return attempt([&] {
    const pk_error_t error = found->second.launch(shape, arguments);
    const pk_stream_st& stream = resolve(shape.stream);
    if (!error && stream.is_capturing()) stream.tails[0]->parameters = described(address, shape, arguments);
    return error;
  });
}

// What stands before <<<: one function, a pointer to one, or a name that only the arguments can resolve.

template <class... Parameters>
struct OneFunction {};
struct ManyFunctions {};

struct Classify {
  template <class... Parameters>
  OneFunction<Parameters...> operator()(void (&)(Parameters...)) const {
    return {};
  }
  template <class Pointer, class = std::enable_if_t<std::is_pointer_v<Pointer>>>
  Pointer operator()(const Pointer& pointer) const {
    return pointer;
  }
};

template <class Function, class Kind = ManyFunctions>
struct Launch {
  Function function;
  Shape shape;

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    static_assert(std::is_invocable_v<const Function&, Arguments...> || !std::is_invocable_v<const Function&, Arguments&...>,
                  "this kernel would write to a copy: pass a pointer, or spell out its template arguments");
    launch(shape, Bytewise(function), Passed<Arguments>{arguments}...);
  }
};

// Knowing the parameters, the host can convert what the device could not: a 0 or braces, an object, a double.
template <class Function, class... Parameters>
struct Launch<Function, OneFunction<Parameters...>> {
  Function function;
  Shape shape;

  template <class... Arguments>
  static constexpr bool travel_as_they_are() {
    if constexpr (sizeof...(Arguments) != sizeof...(Parameters)) return true;
    else if constexpr ((std::is_lvalue_reference_v<Parameters> || ...)) return false;
    else if constexpr (!std::is_invocable_v<const Function&, Arguments&...>) return false;
    else if constexpr (!(std::is_convertible_v<Arguments&, Parameters> && ...)) return true;
    else return !((std::is_class_v<Arguments> || (std::is_same_v<Arguments, double> && std::is_same_v<Parameters, float>)) || ...);
  }

  template <class... Arguments, std::enable_if_t<travel_as_they_are<Arguments...>(), int> = 0>
  void operator()(Arguments... arguments) const {
    launch(shape, Bytewise(function), Passed<Arguments>{arguments}...);
  }
  void operator()(Parameters... arguments) const { launch(shape, Bytewise(function), Passed<Parameters>{arguments}...); }
};

template <class... Parameters>
auto launch_through(void (*kernel)(Parameters...), Shape shape) {
  return [=](Parameters... arguments) {
    void* addresses[] = {(void*)&arguments..., nullptr};
    launch_at(reinterpret_cast<const void*>(kernel), shape, addresses);
  };
}

}  // namespace pk_detail

// This is expanded under the program's macros, and headers shared with C may define `auto`.
#pragma clang diagnostic ignored "-Wc++20-extensions"
#define PK_KERNEL(...)                                                                                                  \
  [&]<class... pk_Types>(pk_Types&&... pk_arguments) -> decltype(__VA_ARGS__(static_cast<pk_Types&&>(pk_arguments)...)) { \
    __VA_ARGS__(pk_arguments...);                                                                                       \
  },                                                                                                                    \
  [&]<class pk_Type>(pk_Type pk_classify) -> decltype(pk_classify(__VA_ARGS__)) { return pk_classify(__VA_ARGS__); }

template <class Function, class Inspect>
auto pk_launch(Function function, Inspect inspect, dim3 grid, dim3 block, size_t shared_bytes = 0,
               pk_stream_t stream = nullptr) {
  using namespace pk_detail;
  const Shape shape{grid, block, shared_bytes, stream};
  if constexpr (!std::is_invocable_v<Inspect, Classify>) return Launch<Function>{function, shape};
  else if constexpr (std::is_pointer_v<decltype(inspect(Classify()))>) return launch_through(inspect(Classify()), shape);
  else return Launch<Function, decltype(inspect(Classify()))>{function, shape};
}

// The address of a kernel, by which it can be launched.
template <auto Function>
constexpr auto pk_kernel = (static_cast<void>(&pk_detail::is_enrolled<Function>), Function);

template <class Kernel>
pk_error_t pk_launchKernel(Kernel* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes = 0,
                           pk_stream_t stream = nullptr) {
  return pk_detail::launch_at((const void*)kernel, {grid, block, shared_bytes, stream}, arguments);
}

// Attributes that only affect speed. Each launch waits for the whole of the one before, which is always allowed.
enum pk_launchAttributeID {
  pk_launchAttributeIgnore,
  pk_launchAttributeProgrammaticStreamSerialization = 6,
  pk_launchAttributePriority = 8
};
union pk_launchAttributeValue {
  int programmaticStreamSerializationAllowed, priority;
};
struct pk_launchAttribute {
  pk_launchAttributeID id;
  pk_launchAttributeValue val;
};
struct pk_launchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  pk_stream_t stream;
  pk_launchAttribute* attrs;
  unsigned numAttrs;
};
PK_DEVICE void pk_gridDependencySynchronize() {}
PK_DEVICE void pk_triggerProgrammaticLaunchCompletion() {}

inline pk_error_t pk_launchKernelExC(const pk_launchConfig_t* how, const void* kernel, void** arguments) {
  return pk_launchKernel(kernel, how->gridDim, how->blockDim, arguments, how->dynamicSmemBytes, how->stream);
}
template <class... Parameters>
pk_error_t pk_launchKernelEx(const pk_launchConfig_t* how, void (*kernel)(Parameters...),
                             std::enable_if_t<true, Parameters>... arguments) {
  void* addresses[] = {(void*)&arguments..., nullptr};
  return pk_launchKernelExC(how, (const void*)kernel, addresses);
}
