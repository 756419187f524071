// Written by portkit. PTX's warp-wide instructions, block barriers and control of a thread.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_ptx.h"
#include "portkit_warp.h"

PK_PTX_OF(class T) pk_detail::Array<T, 2> pk_ptx_shfl(T value, pk_u32 operand, pk_u32 bounds) {
  using pk_detail::has, pk_detail::Shuffle;
  constexpr Shuffle mode = has<pk_UP, M...>     ? Shuffle::up
                           : has<pk_DOWN, M...> ? Shuffle::down
                           : has<pk_BFLY, M...> ? Shuffle::butterfly
                                                : Shuffle::index;
  const auto source = pk_detail::shuffle_source(mode, operand, bounds >> 8 & 31, bounds & 31);
  return {{pk_detail::read_lane(value, source.lane), source.in_range}};
}

PK_PTX_OF(class T) T pk_ptx_vote(bool predicate, pk_u32 mask) {
  if constexpr (pk_detail::has<pk_ALL, M...>) return pk_all_sync(mask, predicate);
  else if constexpr (pk_detail::has<pk_ANY, M...>) return pk_any_sync(mask, predicate);
  else if constexpr (pk_detail::has<pk_UNI, M...>) return pk_uni_sync(mask, predicate);
  else return pk_ballot_sync(mask, predicate);
}
PK_PTX_OF(class T) T pk_ptx_vote_active(bool predicate) {
  return pk_ptx_vote<T, M...>(predicate, pk_detail::all_lanes);
}
PK_PTX_OF(class T) T pk_ptx_activemask() { return pk_activemask(); }

PK_PTX_OF(class T) pk_detail::Array<pk_u32, 2> pk_ptx_match(T value, pk_u32 mask) {
  int all_same = 0;
  const pk_u32 peers =
      pk_detail::has<pk_ALL, M...> ? pk_match_all_sync(mask, value, &all_same) : pk_match_any_sync(mask, value);
  return {{peers, pk_u32(all_same)}};
}

PK_PTX_OF(class T) T pk_ptx_redux(T value, pk_u32 mask) {
  if constexpr (pk_detail::has<pk_ADD, M...>) return pk_reduce_add_sync(mask, value);
  else if constexpr (pk_detail::has<pk_MIN, M...>) return pk_reduce_min_sync(mask, value);
  else if constexpr (pk_detail::has<pk_MAX, M...>) return pk_reduce_max_sync(mask, value);
  else if constexpr (pk_detail::has<pk_AND, M...>) return pk_reduce_and_sync(mask, value);
  else if constexpr (pk_detail::has<pk_OR, M...>) return pk_reduce_or_sync(mask, value);
  else return pk_reduce_xor_sync(mask, value);
}

PK_DEVICE pk_detail::Array<pk_u32, 2> pk_ptx_elect(pk_u32 mask) {
  const pk_u32 leader = __builtin_ctz(mask & pk_activemask());
  return {{leader, pk_lane_id() == leader}};
}

PK_DEVICE void pk_ptx_bar_warp() { pk_syncwarp(); }
PK_DEVICE void pk_ptx_bar() { pk_syncthreads(); }

PK_PTX_OF(class T) T pk_ptx_bar_red(bool predicate) {
  if constexpr (pk_detail::has<pk_AND, M...>) return pk_syncthreads_and(predicate);
  else if constexpr (pk_detail::has<pk_OR, M...>) return pk_syncthreads_or(predicate);
  else return pk_syncthreads_count(predicate);
}

PK_PTX_OF(class T) void pk_ptx_nanosleep(T nanoseconds) { pk_nanosleep(nanoseconds); }
#ifndef PORTKIT_SYCL
PK_DEVICE void pk_ptx_trap() { __builtin_trap(); }
PK_DEVICE void pk_ptx_brkpt() { __builtin_debugtrap(); }
#endif

#endif  // PK_KERNELS
