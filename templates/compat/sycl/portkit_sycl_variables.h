// Written by portkit. __constant__, __device__ and __managed__ variables. As in CUDA, the declared variable is the
// host's name for one in USM, which starts with its value. Kernels reach that through a device_global:
//
//   __constant__ float taps[3];   becomes   static float taps[3]; PK_DEVICE_VARIABLE(taps);
//   taps[i]                       becomes   taps_on_device()[i]
#pragma once

#include "portkit_sycl_memory.h"

#include <sycl/ext/oneapi/device_global/device_global.hpp>

namespace pk_detail {

using Address = oneapi::device_global<void*>;

struct Variable {
  size_t size;
  pk_memoryType type;
  void* memory;
};

inline std::map<const void*, Variable>& variables() {
  static auto& known = *new std::map<const void*, Variable>;
  return known;
}

// Null unless `name` is a variable. A managed one also goes by its memory.
inline const Variable* variable_named(const volatile void* name) {
  const std::lock_guard<std::recursive_mutex> held(runtime_lock);
  for (auto& [original, variable] : variables()) {
    if (original != name && (!variable.memory || variable.memory != name)) continue;
    if (!variable.memory && !allocate(&variable.memory, variable.size, variable.type))
      runtime().queue().memcpy(variable.memory, original, variable.size).wait();
    return &variable;
  }
  return nullptr;
}

inline bool define_variable(const volatile void* name, size_t size, pk_memoryType type) {
  return variables().insert({const_cast<const void*>(name), {size, type, nullptr}}).second;
}

template <class Body, unsigned long long Unit>
struct Task {
  Body body;

  void operator()() const { body(); }
};

// `store` gives a kernel that writes the address. Only one that a kernel uses has a place on the device.
template <class Store>
bool publish(const volatile void* name, Store store) {
  using Storing = Task<decltype(store(nullptr)), this_unit>;
  preparations().push_back([=] { runtime().queue().single_task(Storing{store(variable_named(name)->memory)}).wait(); });
  return true;
}

template <class Symbol>
const volatile void* name_of(const Symbol& symbol) {
  if constexpr (std::is_same_v<Symbol, void*> || std::is_same_v<Symbol, const void*>) {
    if (!variable_named(&symbol)) return symbol;
  }
  return &symbol;
}

template <class Symbol, class Use>
pk_error_t with_symbol(const Symbol& symbol, size_t offset, size_t count, Use use) {
  return attempt([&] {
    const Variable* const variable = variable_named(name_of(symbol));
    if (!variable) return pk_errorInvalidSymbol;
    if (offset > variable->size || count > variable->size - offset) return pk_errorInvalidValue;
    return use(static_cast<char*>(variable->memory) + offset, variable->size);
  });
}

}  // namespace pk_detail

#ifdef __SYCL_DEVICE_ONLY__
#define PK_MEMORY_OF(name) name##_address_on_device.get()
#else
#define PK_MEMORY_OF(name) (name##_is_managed ? pk_detail::variable_named(&name)->memory : (void*)&name)
#endif

#define PK_DECLARE_VARIABLE(name, type)                                                                 \
  static pk_detail::Address name##_address_on_device;                                                   \
  [[maybe_unused]] static constexpr bool name##_is_managed = type == pk_memoryTypeManaged;              \
  static inline auto& name##_on_device() { return *static_cast<decltype(name)*>(PK_MEMORY_OF(name)); }  \
  [[maybe_unused]] static const bool name##_is_published =                                              \
      pk_detail::publish(&name, [](void* pk_memory) { return [=] { name##_address_on_device.get() = pk_memory; }; })
#define PK_DEFINE_VARIABLE(name, type) \
  [[maybe_unused]] static const bool name##_is_defined = pk_detail::define_variable(&name, sizeof name, type)

#define PK_DEVICE_VARIABLE(name) \
  PK_DEFINE_VARIABLE(name, pk_memoryTypeDevice); PK_DECLARE_VARIABLE(name, pk_memoryTypeDevice)
#define PK_MANAGED_VARIABLE(name) \
  PK_DEFINE_VARIABLE(name, pk_memoryTypeManaged); PK_DECLARE_VARIABLE(name, pk_memoryTypeManaged)

template <class Symbol>
pk_error_t pk_memcpyToSymbol(const Symbol& symbol, const void* source, size_t count, size_t offset = 0,
                             pk_memcpyKind kind = pk_memcpyHostToDevice) {
  return pk_detail::with_symbol(symbol, offset, count, [&](void* at, size_t) { return pk_memcpy(at, source, count, kind); });
}
template <class Symbol>
pk_error_t pk_memcpyFromSymbol(void* target, const Symbol& symbol, size_t count, size_t offset = 0,
                               pk_memcpyKind kind = pk_memcpyDeviceToHost) {
  return pk_detail::with_symbol(symbol, offset, count, [&](void* at, size_t) { return pk_memcpy(target, at, count, kind); });
}
template <class Symbol>
pk_error_t pk_memcpyToSymbolAsync(const Symbol& symbol, const void* source, size_t count, size_t offset = 0,
                                  pk_memcpyKind kind = pk_memcpyHostToDevice, pk_stream_t stream = nullptr) {
  return pk_detail::with_symbol(symbol, offset, count,
                                [&](void* at, size_t) { return pk_memcpyAsync(at, source, count, kind, stream); });
}
template <class Symbol>
pk_error_t pk_memcpyFromSymbolAsync(void* target, const Symbol& symbol, size_t count, size_t offset = 0,
                                    pk_memcpyKind kind = pk_memcpyDeviceToHost, pk_stream_t stream = nullptr) {
  return pk_detail::with_symbol(symbol, offset, count,
                                [&](void* at, size_t) { return pk_memcpyAsync(target, at, count, kind, stream); });
}
template <class Symbol>
pk_error_t pk_getSymbolAddress(void** address, const Symbol& symbol) {
  return pk_detail::with_symbol(symbol, 0, 0, [&](void* at, size_t) { return *address = at, pk_success; });
}
template <class Symbol>
pk_error_t pk_getSymbolSize(size_t* size, const Symbol& symbol) {
  return pk_detail::with_symbol(symbol, 0, 0, [&](void*, size_t whole) { return *size = whole, pk_success; });
}
