// Written by portkit. CUDA's device, pinned and managed memory as USM's device, host and shared allocations.
#pragma once

#include <map>

#include "portkit_sycl_runtime.h"

enum pk_memcpyKind {
  pk_memcpyHostToHost,
  pk_memcpyHostToDevice,
  pk_memcpyDeviceToHost,
  pk_memcpyDeviceToDevice,
  pk_memcpyDefault
};
enum pk_memoryType { pk_memoryTypeUnregistered, pk_memoryTypeHost, pk_memoryTypeDevice, pk_memoryTypeManaged };
enum pk_memoryAdvise {
  pk_memAdviseSetReadMostly = 1,
  pk_memAdviseUnsetReadMostly,
  pk_memAdviseSetPreferredLocation,
  pk_memAdviseUnsetPreferredLocation,
  pk_memAdviseSetAccessedBy,
  pk_memAdviseUnsetAccessedBy
};
enum pk_memLocationType { pk_memLocationTypeInvalid, pk_memLocationTypeDevice, pk_memLocationTypeHost };

constexpr unsigned pk_hostAllocDefault = 0, pk_hostAllocPortable = 1, pk_hostAllocMapped = 2;
constexpr unsigned pk_hostAllocWriteCombined = 4;
constexpr unsigned pk_hostRegisterDefault = 0, pk_hostRegisterPortable = 1, pk_hostRegisterMapped = 2;
constexpr unsigned pk_memAttachGlobal = 1, pk_memAttachHost = 2, pk_memAttachSingle = 4;
constexpr int pk_cpuDeviceId = -1, pk_invalidDeviceId = -2;

struct pk_memLocation {
  pk_memLocationType type;
  int id;
};
struct pk_pointerAttributes {
  pk_memoryType type;
  int device;
  void *devicePointer, *hostPointer;
};
struct pk_extent {
  size_t width, height, depth;
};
struct pk_pos {
  size_t x, y, z;
};
struct pk_pitchedPtr {
  void* ptr;
  size_t pitch, xsize, ysize;
};

inline pk_extent pk_makeExtent(size_t width, size_t height, size_t depth) { return {width, height, depth}; }
inline pk_pos pk_makePos(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline pk_pitchedPtr pk_makePitchedPtr(void* data, size_t pitch, size_t x, size_t y) { return {data, pitch, x, y}; }

namespace pk_detail {

constexpr size_t allocation_alignment = 512;

// Memory that a graph allocates keeps its address for as long as a graph may use it, however often it is freed.
struct Lease {
  void* memory;
  bool is_allocated = false;

  inline ~Lease();
};

struct Allocation {
  size_t size;
  pk_memoryType type;
  // The program's own memory, which it has only registered.
  bool is_borrowed;
  std::weak_ptr<Lease> lease;
};

inline std::map<const char*, Allocation>& allocations() {
  static auto& known = *new std::map<const char*, Allocation>;
  return known;
}

// What is left of the allocation that holds an address.
inline Allocation allocation_at(const void* address) {
  const char* const byte = static_cast<const char*>(address);
  auto place = allocations().upper_bound(byte);
  if (place == allocations().begin() || (--place, size_t(byte - place->first) >= place->second.size))
    return {~size_t(0), pk_memoryTypeUnregistered, true};
  return {place->second.size - (byte - place->first), place->second.type, place->second.is_borrowed};
}

template <class T>
pk_error_t allocate(T** result, size_t size, pk_memoryType type) {
  return attempt([&] {
    if (!result) return pk_errorInvalidValue;
    const auto kind = type == pk_memoryTypeHost     ? sycl::usm::alloc::host
                      : type == pk_memoryTypeDevice ? sycl::usm::alloc::device
                                                    : sycl::usm::alloc::shared;
    void* const memory = size ? sycl::aligned_alloc(allocation_alignment, size, runtime().queue(), kind) : nullptr;
    *result = static_cast<T*>(memory);
    if (memory) allocations()[static_cast<char*>(memory)] = {size, type, false};
    return memory || !size ? pk_success : pk_errorMemoryAllocation;
  });
}

inline pk_error_t release(void* memory, bool is_pinned) {
  return attempt([&] {
    const auto place = allocations().find(static_cast<char*>(memory));
    if (place == allocations().end() || place->second.is_borrowed || (place->second.type == pk_memoryTypeHost) != is_pinned)
      return memory ? pk_errorInvalidValue : pk_success;
    runtime().wait();
    if (const auto lease = place->second.lease.lock()) return lease->is_allocated = false, waited();
    sycl::free(memory, runtime().queue());
    allocations().erase(place);
    return waited();
  });
}

Lease::~Lease() {
  if (!is_allocated) release(memory, false);
}

// The node that allocates or frees `memory`.
inline pk_graphNode_st memory_node(void* memory, bool allocates) {
  std::weak_ptr<Lease>& kept = allocations().at(static_cast<char*>(memory)).lease;
  const auto lease = kept.expired() ? std::shared_ptr<Lease>(new Lease{memory, !allocates}) : kept.lock();
  kept = lease;
  return {allocates ? pk_graphNodeTypeMemAlloc : pk_graphNodeTypeMemFree,
          [=](sycl::queue& queue) { return lease->is_allocated = allocates, queue.ext_oneapi_submit_barrier(); }};
}

// Rows of bytes, in slices.
struct Box {
  const void* data;
  size_t pitch, slice;

  char* row(size_t y, size_t z) const { return const_cast<char*>(static_cast<const char*>(data)) + y * pitch + z * slice; }
  bool holds(pk_extent size) const {
    return data && size_t(row(size.height - 1, size.depth - 1) - row(0, 0)) + size.width <= allocation_at(data).size;
  }
  bool is_dense(pk_extent size) const {
    return (size.height == 1 || pitch == size.width) && (size.depth == 1 || slice == size.width * size.height);
  }
};

// Calls `operation` on each row, or once if the rows touch.
template <class Operation>
pk_error_t on_rows(Box target, Box source, pk_extent size, pk_stream_t stream, bool waits, pk_graphNodeType type,
                   Operation operation) {
  if (!size.width || !size.height || !size.depth) return pk_success;
  if (size.height > 1 && size.width > std::min(target.pitch, source.pitch)) return fail(pk_errorInvalidPitchValue);
  if (target.is_dense(size) && source.is_dense(size)) size = {size.width * size.height * size.depth, 1, 1};
  return attempt([&] {
    if (!target.holds(size) || !source.holds(size)) return pk_errorInvalidValue;
    const auto work = [=](sycl::queue& queue) {
      sycl::event last;
      for (size_t z = 0; z < size.depth; ++z) {
        for (size_t y = 0; y < size.height; ++y) last = operation(queue, target.row(y, z), source.row(y, z), size.width);
      }
      return last;
    };
    submit(stream, work, type);
    // Even an asynchronous copy is done with pageable memory when it returns.
    const bool is_pageable = allocation_at(target.data).is_borrowed || allocation_at(source.data).is_borrowed;
    if (!(waits || is_pageable) || resolve(stream).is_capturing()) return pk_success;
    resolve(stream).queue.wait_and_throw();
    return waits ? waited() : pk_success;
  });
}

inline pk_error_t copy(Box target, Box source, pk_extent size, pk_stream_t stream, bool waits) {
  return on_rows(target, source, size, stream, waits, pk_graphNodeTypeMemcpy,
                 [](sycl::queue& queue, void* to, void* from, size_t count) { return queue.memcpy(to, from, count); });
}

inline pk_error_t fill(Box target, int value, pk_extent size, pk_stream_t stream, bool waits) {
  return on_rows(target, target, size, stream, waits, pk_graphNodeTypeMemset,
                 [=](sycl::queue& queue, void* to, void*, size_t count) { return queue.memset(to, value, count); });
}

}  // namespace pk_detail

// Allocation.

template <class T>
pk_error_t pk_malloc(T** memory, size_t size) {
  return pk_detail::allocate(memory, size, pk_memoryTypeDevice);
}
template <class T>
pk_error_t pk_mallocAsync(T** memory, size_t size, pk_stream_t stream) {
  return pk_detail::attempt([&] {
    pk_stream_st& on = pk_detail::resolve(stream);
    const pk_error_t error = pk_malloc(memory, size);
    if (!error && size && on.is_capturing()) on.add_captured(pk_detail::memory_node((void*)*memory, true));
    return error;
  });
}
template <class T>
pk_error_t pk_mallocManaged(T** memory, size_t size, unsigned = pk_memAttachGlobal) {
  return pk_detail::allocate(memory, size, pk_memoryTypeManaged);
}
template <class T>
pk_error_t pk_mallocHost(T** memory, size_t size, unsigned = 0) {
  return pk_detail::allocate(memory, size, pk_memoryTypeHost);
}
template <class T>
pk_error_t pk_hostAlloc(T** memory, size_t size, unsigned) {
  return pk_mallocHost(memory, size);
}
template <class T>
pk_error_t pk_mallocPitch(T** memory, size_t* pitch, size_t width, size_t height) {
  *pitch = width + -width % pk_detail::allocation_alignment;
  return pk_malloc(memory, *pitch * height);
}
inline pk_error_t pk_malloc3D(pk_pitchedPtr* memory, pk_extent size) {
  *memory = {nullptr, 0, size.width, size.height};
  return pk_mallocPitch(&memory->ptr, &memory->pitch, size.width, size.height * size.depth);
}

inline pk_error_t pk_free(void* memory) { return pk_detail::release(memory, false); }
inline pk_error_t pk_freeHost(void* memory) { return pk_detail::release(memory, true); }
inline pk_error_t pk_freeAsync(void* memory, pk_stream_t stream) {
  return pk_detail::attempt([&] {
    pk_stream_st& on = pk_detail::resolve(stream);
    if (!memory || !on.is_capturing()) return pk_free(memory);
    if (!pk_detail::allocations().count(static_cast<char*>(memory))) return pk_errorInvalidValue;
    return on.add_captured(pk_detail::memory_node(memory, false)), pk_success;
  });
}

// Freed memory goes straight back to SYCL, so the one pool has nothing to set.
using pk_memPool_t = struct pk_memPool_st*;
enum pk_memPoolAttr { pk_memPoolAttrReleaseThreshold = 4 };
inline pk_error_t pk_deviceGetDefaultMemPool(pk_memPool_t* pool, int) { return *pool = nullptr, pk_success; }
inline pk_error_t pk_memPoolSetAttribute(pk_memPool_t, pk_memPoolAttr, void*) { return pk_success; }
inline pk_error_t pk_memPoolTrimTo(pk_memPool_t, size_t) { return pk_success; }
enum pk_memAccessFlags { pk_memAccessFlagsProtNone, pk_memAccessFlagsProtRead, pk_memAccessFlagsProtReadWrite = 3 };
struct pk_memAccessDesc {
  pk_memLocation location;
  pk_memAccessFlags flags;
};
inline pk_error_t pk_memPoolSetAccess(pk_memPool_t, const pk_memAccessDesc* wanted, size_t count) {
  const auto is_other = [](const pk_memAccessDesc& one) { return one.location.id != 0; };
  return std::any_of(wanted, wanted + count, is_other) ? pk_detail::fail(pk_errorInvalidDevice) : pk_success;
}

inline pk_error_t pk_hostRegister(void* memory, size_t size, unsigned) {
  return pk_detail::attempt([&] {
    if (pk_detail::allocation_at(memory).type) return pk_errorHostMemoryAlreadyRegistered;
    pk_detail::allocations()[static_cast<char*>(memory)] = {size, pk_memoryTypeHost, true};
    return pk_success;
  });
}
inline pk_error_t pk_hostUnregister(void* memory) {
  return pk_detail::attempt([&] {
    const bool was_known = pk_detail::allocation_at(memory).is_borrowed && pk_detail::allocations().erase((char*)memory);
    return was_known ? pk_success : pk_errorHostMemoryNotRegistered;
  });
}

template <class T>
pk_error_t pk_hostGetDevicePointer(T** mapped, void* memory, unsigned) {
  return pk_detail::attempt([&] {
    const pk_detail::Allocation allocation = pk_detail::allocation_at(memory);
    const sycl::device& device = pk_detail::runtime().device;
    if (!allocation.type) return pk_errorInvalidValue;
    if (allocation.is_borrowed && !device.is_cpu() && !device.has(sycl::aspect::usm_system_allocations))
      return pk_errorNotSupported;
    *mapped = static_cast<T*>(memory);
    return pk_success;
  });
}

inline pk_error_t pk_pointerGetAttributes(pk_pointerAttributes* attributes, const void* address) {
  return pk_detail::attempt([&] {
    const pk_memoryType type = pk_detail::allocation_at(address).type;
    void* const pointer = const_cast<void*>(address);
    *attributes = {type, type ? 0 : pk_invalidDeviceId, type ? pointer : nullptr,
                   type == pk_memoryTypeDevice ? nullptr : pointer};
  });
}

inline pk_error_t pk_memGetInfo(size_t* unused, size_t* total) {
  return pk_detail::attempt([&] {
    *unused = *total = pk_detail::runtime().device.get_info<sycl::info::device::global_mem_size>();
    for (const auto& [_, one] : pk_detail::allocations()) *unused -= one.type == pk_memoryTypeHost ? 0 : one.size;
  });
}

// Copies and fills. USM knows where each pointer lies.

inline pk_error_t pk_memcpy(void* target, const void* source, size_t count, pk_memcpyKind kind) {
  if (kind > pk_memcpyDefault) return pk_detail::fail(pk_errorInvalidMemcpyDirection);
  return pk_detail::copy({target}, {source}, {count, 1, 1}, nullptr, true);
}
inline pk_error_t pk_memcpyAsync(void* target, const void* source, size_t count, pk_memcpyKind kind,
                                 pk_stream_t stream = nullptr) {
  if (kind > pk_memcpyDefault) return pk_detail::fail(pk_errorInvalidMemcpyDirection);
  return pk_detail::copy({target}, {source}, {count, 1, 1}, stream, false);
}
inline pk_error_t pk_memcpyPeer(void* target, int, const void* source, int, size_t count) {
  return pk_memcpy(target, source, count, pk_memcpyDefault);
}
inline pk_error_t pk_memcpyPeerAsync(void* target, int, const void* source, int, size_t count,
                                     pk_stream_t stream = nullptr) {
  return pk_memcpyAsync(target, source, count, pk_memcpyDefault, stream);
}
inline pk_error_t pk_memcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch, size_t width,
                              size_t height, pk_memcpyKind) {
  return pk_detail::copy({target, target_pitch}, {source, source_pitch}, {width, height, 1}, nullptr, true);
}
inline pk_error_t pk_memcpy2DAsync(void* target, size_t target_pitch, const void* source, size_t source_pitch,
                                   size_t width, size_t height, pk_memcpyKind, pk_stream_t stream = nullptr) {
  return pk_detail::copy({target, target_pitch}, {source, source_pitch}, {width, height, 1}, stream, false);
}

inline pk_error_t pk_memset(void* target, int value, size_t count) {
  return pk_detail::fill({target}, value, {count, 1, 1}, nullptr, true);
}
inline pk_error_t pk_memsetAsync(void* target, int value, size_t count, pk_stream_t stream = nullptr) {
  return pk_detail::fill({target}, value, {count, 1, 1}, stream, false);
}
inline pk_error_t pk_memset2D(void* target, size_t pitch, int value, size_t width, size_t height) {
  return pk_detail::fill({target, pitch}, value, {width, height, 1}, nullptr, true);
}
inline pk_error_t pk_memset2DAsync(void* target, size_t pitch, int value, size_t width, size_t height,
                                   pk_stream_t stream = nullptr) {
  return pk_detail::fill({target, pitch}, value, {width, height, 1}, stream, false);
}
inline pk_error_t pk_memset3D(pk_pitchedPtr target, int value, pk_extent size) {
  return pk_detail::fill({target.ptr, target.pitch, target.pitch * target.ysize}, value, size, nullptr, true);
}

// Hints about where managed memory should lie. It moves when it is used.

template <class... Where>
pk_error_t pk_memPrefetchAsync(const void*, size_t, Where...) {
  return pk_success;
}
template <class Where>
pk_error_t pk_memAdvise(const void*, size_t, pk_memoryAdvise, Where) {
  return pk_success;
}
inline pk_error_t pk_streamAttachMemAsync(pk_stream_t, const void*, size_t = 0, unsigned = 0) { return pk_success; }
