// Written by portkit. What a CUDA kernel knows of its thread, block and warp, in terms of SYCL's work-items.
// A block is a work-group, a warp is a sub-group of 32, and CUDA's x is SYCL's last dimension.
#pragma once

#ifndef SYCL_LANGUAGE_VERSION
#error "compile this with icpx -fsycl -fp-model=precise"
#endif

// By default icpx drops the sign of a zero, flushes subnormal numbers and approximates functions and divisions. No
// pragma stops that in device code. This macro is the one trace that its default leaves.
#if defined(__INTEL_LLVM_COMPILER) && defined(__NO_MATH_ERRNO__)
#error "compile this with -fp-model=precise, or its arithmetic would differ from CUDA's"
#endif

// nvcc fuses multiplications with additions, in device code alone.
#ifdef __SYCL_DEVICE_ONLY__
#pragma clang fp contract(fast)
#define PK_IN_DEVICE_CODE
#else
#pragma clang fp contract(off)
#endif

// These take half as long to compile as <sycl/sycl.hpp>, which a program is free to include as well.
#include <sycl/accessor.hpp>
#include <sycl/atomic_fence.hpp>
#include <sycl/atomic_ref.hpp>
#include <sycl/ext/oneapi/free_function_queries.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>
#include <sycl/group_barrier.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>
#include <sycl/sub_group.hpp>
#include <sycl/usm.hpp>

// nvcc includes these unasked.
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PORTKIT_SYCL
#define PK_KERNELS
#define PK_DEVICE inline __attribute__((always_inline))
#define PK_HOST_DEVICE PK_DEVICE
#define PK_DEVICE_CALL inline
#define PK_OUT_OF_LINE inline

#include "portkit_vectors.h"

// In CUDA's fmin and fmax, -0 is less than 0. Of two functions that fit equally well, Clang takes the one with
// enable_if.
#ifdef __SYCL_DEVICE_ONLY__
#define PK_INSTEAD __attribute__((enable_if(true, ""))) PK_DEVICE
#define PK_EXTREME(name, takes_negative)                                                                      \
  template <class A, class B, class = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>>>   \
  PK_INSTEAD auto name(A first, B second) {                                                                   \
    using T = std::conditional_t<std::is_same_v<A, float> && std::is_same_v<B, float>, float, double>;        \
    const T a = first, b = second;                                                                            \
    return a == b ? (bool(__builtin_signbit(a)) == takes_negative ? a : b) : __spirv_ocl_##name(a, b);        \
  }                                                                                                           \
  PK_INSTEAD float name(float a, float b) { return name<float, float, void>(a, b); }                          \
  PK_INSTEAD double name(double a, double b) { return name<double, double, void>(a, b); }                     \
  PK_INSTEAD float name##f(float a, float b) { return name(a, b); }                                           \
  namespace std {                                                                                             \
  using ::name, ::name##f;                                                                                    \
  }
PK_EXTREME(fmin, true)
PK_EXTREME(fmax, false)
#undef PK_EXTREME
#undef PK_INSTEAD
#endif

namespace pk_detail {

namespace oneapi = sycl::ext::oneapi::experimental;

PK_DEVICE sycl::nd_item<3> item() { return sycl::ext::oneapi::this_work_item::get_nd_item<3>(); }
PK_DEVICE unsigned thread_in_block() { return item().get_local_linear_id(); }
PK_DEVICE unsigned threads_in_block() { return item().get_local_range().size(); }

template <class Index>
PK_DEVICE uint3 reversed(Index index) {
  return {unsigned(index[2]), unsigned(index[1]), unsigned(index[0])};
}

// Some devices end a sub-group with each row of a work-group, while a warp runs on into the next. So a block whose
// rows are not whole warps is launched as one row, and its real width and height travel as the launch's offset.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
inline sycl::nd_range<3> range_of(dim3 grid, dim3 block) {
  const bool is_folded = block.x % 32 && block.y * block.z > 1;
  const auto local = is_folded ? sycl::range<3>(1, 1, block.x * block.y * block.z)
                               : sycl::range<3>(block.z, block.y, block.x);
  return {sycl::range<3>(grid.z, grid.y, grid.x) * local, local,
          is_folded ? sycl::id<3>(0, block.y, block.x) : sycl::id<3>()};
}
PK_DEVICE uint3 folded_shape() { return reversed(item().get_offset()); }
#pragma clang diagnostic pop

}  // namespace pk_detail

PK_DEVICE uint3 pk_threadIdx() {
  const uint3 local = pk_detail::reversed(pk_detail::item().get_local_id()), folded = pk_detail::folded_shape();
  return folded.x ? uint3{local.x % folded.x, local.x / folded.x % folded.y, local.x / folded.x / folded.y} : local;
}
PK_DEVICE dim3 pk_blockDim() {
  const uint3 local = pk_detail::reversed(pk_detail::item().get_local_range()), folded = pk_detail::folded_shape();
  return folded.x ? uint3{folded.x, folded.y, local.x / folded.x / folded.y} : local;
}
PK_DEVICE uint3 pk_blockIdx() { return pk_detail::reversed(pk_detail::item().get_group().get_group_id()); }
PK_DEVICE dim3 pk_gridDim() { return pk_detail::reversed(pk_detail::item().get_group_range()); }

// Shared memory. These are references to the memory, so a declaration reads `auto& tile = PK_SHARED(float[32][33]);`.

namespace pk_detail {

constexpr std::size_t dynamic_alignment = 128;

template <std::size_t Size, std::size_t Alignment>
struct alignas(Alignment) SharedBytes {
  char at[Size];
};
template <class Bytes, class Place>
oneapi::work_group_static<Bytes> shared_storage;

// Each lambda has a type of its own, and so each declaration its own memory. Arrays are often read as wider vectors.
template <class T, std::size_t Asked, class Place>
PK_DEVICE void* shared_at(Place) {
  constexpr std::size_t alignment = std::max({Asked, alignof(T), std::size_t(sizeof(T) < 16 ? 1 : 16)});
  return &shared_storage<SharedBytes<sizeof(T), alignment>, Place>;
}

// Dynamic shared memory is a local_accessor, whose address each thread leaves here for the functions that it calls.
// DPC++'s work_group_scratch_memory does the same with a pointer, on which the CPU's compiler can loop for ever.
PK_DEVICE std::uintptr_t& dynamic_address() {
  return *static_cast<std::uintptr_t*>(shared_at<std::uintptr_t, 1>(nullptr));
}
using LocalBytes = sycl::decorated_local_ptr<char>::pointer;

PK_DEVICE void set_dynamic_shared(const sycl::local_accessor<char>& memory) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.get_multi_ptr<sycl::access::decorated::yes>().get());
  dynamic_address() = start + -start % dynamic_alignment;
}
PK_DEVICE void* dynamic_shared() { return (char*)reinterpret_cast<LocalBytes>(dynamic_address()); }

// PTX keeps a shared address in 32 bits. Here that is its distance from a point well below the block's memory.
// The low bits stay as they are, since swizzles work on them.
PK_DEVICE std::uintptr_t shared_origin() {
  return (reinterpret_cast<std::uintptr_t>(&dynamic_address()) & ~std::uintptr_t(0xffff)) - (1u << 30);
}
PK_DEVICE unsigned shared_offset(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - shared_origin();
}
PK_DEVICE void* shared_address(unsigned offset) { return reinterpret_cast<void*>(shared_origin() + offset); }

}  // namespace pk_detail

#define PK_ALIGNED_SHARED(alignment, ...) \
  (*static_cast<std::add_pointer_t<__VA_ARGS__>>(pk_detail::shared_at<__VA_ARGS__, (alignment)>([] {})))
#define PK_SHARED(...) PK_ALIGNED_SHARED(1, __VA_ARGS__)
#define PK_DYNAMIC_SHARED(...) (*static_cast<std::add_pointer_t<__VA_ARGS__>>(pk_detail::dynamic_shared()))
#define PK_DECLARE_SHARED(name, ...) auto& name = PK_SHARED(__VA_ARGS__)

// Barriers and fences.

#define PK_BLOCK_SCOPE int(sycl::memory_scope::work_group)
#define PK_DEVICE_SCOPE int(sycl::memory_scope::device)
#define PK_SYSTEM_SCOPE int(sycl::memory_scope::system)
#define PK_FENCE(order, scope) sycl::atomic_fence(pk_detail::sycl_order(order), sycl::memory_scope(scope))

namespace pk_detail {

constexpr sycl::memory_order sycl_order(int order) {
  return order == __ATOMIC_RELAXED   ? sycl::memory_order::relaxed
         : order == __ATOMIC_RELEASE ? sycl::memory_order::release
         : order == __ATOMIC_ACQ_REL ? sycl::memory_order::acq_rel
         : order == __ATOMIC_SEQ_CST ? sycl::memory_order::seq_cst
                                     : sycl::memory_order::acquire;
}

}  // namespace pk_detail

PK_DEVICE void pk_threadfence_block() { PK_FENCE(__ATOMIC_ACQ_REL, PK_BLOCK_SCOPE); }
PK_DEVICE void pk_threadfence() { PK_FENCE(__ATOMIC_SEQ_CST, PK_DEVICE_SCOPE); }
PK_DEVICE void pk_threadfence_system() { PK_FENCE(__ATOMIC_SEQ_CST, PK_SYSTEM_SCOPE); }

PK_DEVICE void pk_syncthreads() { sycl::group_barrier(pk_detail::item().get_group()); }

PK_DEVICE int pk_syncthreads_count(int predicate) {
  pk_syncthreads();
#ifdef __SYCL_DEVICE_ONLY__
  return __spirv_GroupIAdd(__spv::Scope::Workgroup, unsigned(__spv::GroupOperation::Reduce), int(predicate != 0));
#else
  abort();
#endif
}
PK_DEVICE int pk_syncthreads_or(int predicate) { return pk_syncthreads_count(predicate) != 0; }
PK_DEVICE int pk_syncthreads_and(int predicate) { return !pk_syncthreads_or(!predicate); }

// In SYCL every thread of a block must reach each barrier. One that would have left stays on and does nothing.
#define PK_IF_ACTIVE(active, ...) ((active) ? (__VA_ARGS__) : std::decay_t<decltype(__VA_ARGS__)>{})

// Lanes. SYCL's functions on a sub-group are undefined unless all of it calls them. These are the SPIR-V instructions
// behind DPC++'s non-uniform groups, which are defined for whichever lanes take a branch together.

namespace pk_detail {

PK_DEVICE unsigned lane() { return item().get_sub_group().get_local_linear_id(); }

#ifdef __SYCL_DEVICE_ONLY__
PK_DEVICE unsigned ballot(bool predicate) {
  return __spirv_GroupNonUniformBallot(__spv::Scope::Subgroup, predicate)[0];
}
PK_DEVICE int read_word(int word, unsigned lane) {
  return __spirv_GroupNonUniformShuffle(__spv::Scope::Subgroup, word, lane & 31);
}
#else
// Device functions are compiled for the host too, where nothing calls them.
inline unsigned ballot(bool) { abort(); }
inline int read_word(int, unsigned) { abort(); }
#endif

// Part of a sub-group has no barrier. Its lanes run in step, so a fence does, as in DPC++'s own non-uniform groups.
PK_DEVICE void order_lanes() {
  if (ballot(true) == ~0u) sycl::group_barrier(item().get_sub_group());
  else sycl::atomic_fence(sycl::memory_order::acq_rel, sycl::memory_scope::sub_group);
}

// CUDA promises only a pause of between none and twice the time.
PK_DEVICE void sleep(unsigned) {}

}  // namespace pk_detail
