// Written by portkit. PTX's mma.sync, and the instructions that move its operands.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_matrix.h"
#include "portkit_ptx_memory.h"

namespace pk_detail {

template <pk_ptx_modifier... M>
constexpr int matrix_count = has<pk_X4, M...>   ? 4
                             : has<pk_X2, M...> ? 2
                                                : 1;

template <pk_ptx_modifier... M>
constexpr int mma_rows = ((M >= pk_M8N8K4 && M <= pk_M8N8K128) || ...) ? 8 : 16;

template <pk_ptx_modifier... M>
constexpr int mma_depth = has<pk_M8N8K4, M...> || has<pk_M16N8K4, M...>       ? 4
                          : has<pk_M16N8K8, M...>                             ? 8
                          : has<pk_M8N8K16, M...> || has<pk_M16N8K16, M...>   ? 16
                          : has<pk_M8N8K32, M...> || has<pk_M16N8K32, M...>   ? 32
                          : has<pk_M16N8K64, M...>                            ? 64
                          : has<pk_M8N8K128, M...> || has<pk_M16N8K128, M...> ? 128
                                                                              : 256;

// The address of this lane's two elements of one 8x8 matrix, whose rows are named by eight other lanes.
template <pk_ptx_modifier... M>
PK_DEVICE pk_u64 matrix_address(pk_u64 row_address, int matrix) {
  using Address = std::conditional_t<has<pk_SHARED, M...>, pk_u32, pk_u64>;
  return read_lane(Address(row_address), matrix * 8 + pk_lane_id() / 4) + pk_lane_id() % 4 * 4;
}

}  // namespace pk_detail

PK_PTX_OF(class T) pk_u32 pk_ptx_movmatrix(pk_u32 pair) {
  const unsigned row = pk_lane_id() / 4, source = pk_lane_id() % 4 * 8 + row / 2, shift = row % 2 * 16;
  return T(pk_detail::read_lane(pair, source) >> shift) | pk_detail::read_lane(pair, source + 4) >> shift << 16;
}

// Both wait for the warp, so that each lane sees what the others stored before.

PK_PTX_OF(class T) auto pk_ptx_ldmatrix(pk_u64 row_address) {
  pk_detail::Array<pk_u32, pk_detail::matrix_count<M...>> pairs;
  pk_syncwarp();
#pragma unroll
  for (int i = 0; i < pk_detail::matrix_count<M...>; ++i) {
    const pk_u32 pair = pk_ptx_ld<pk_u32, M...>(pk_detail::matrix_address<M...>(row_address, i));
    pairs.at[i] = pk_detail::has<pk_TRANS, M...> ? pk_ptx_movmatrix<T>(pair) : pair;
  }
  pk_syncwarp();
  return pairs;
}

PK_PTX_OF(class T)
void pk_ptx_stmatrix(pk_u64 row_address, pk_detail::Array<pk_u32, pk_detail::matrix_count<M...>> pairs) {
  pk_syncwarp();
#pragma unroll
  for (int i = 0; i < pk_detail::matrix_count<M...>; ++i) {
    const pk_u32 pair = pk_detail::has<pk_TRANS, M...> ? pk_ptx_movmatrix<T>(pairs.at[i]) : pairs.at[i];
    pk_ptx_st<pk_u32, M...>(pk_detail::matrix_address<M...>(row_address, i), pair);
  }
  pk_syncwarp();
}

PK_PTX_OF(class D, class A, class B, class C)
auto pk_ptx_mma(pk_detail::Registers<A, pk_detail::mma_rows<M...>, pk_detail::mma_depth<M...>> a,
                pk_detail::Registers<B, 8, pk_detail::mma_depth<M...>> b,
                pk_detail::Registers<C, pk_detail::mma_rows<M...>, 8> c) {
  using pk_detail::has, pk_detail::mma_depth, pk_detail::mma_rows;
  return pk_detail::multiply_matrices<mma_rows<M...>, 8, mma_depth<M...>, D, A, B, C, has<pk_XOR, M...>>(
      a, b, c, has<pk_SATFINITE, M...>);
}

// Volta's m8n8k4: lanes 4q to 4q + 3 and the four lanes 16 above them work on a product of their own.
template <class D, class A, class B, class C, pk_ptx_modifier LayoutA, pk_ptx_modifier LayoutB>
PK_OUT_OF_LINE auto pk_ptx_mma_quad_pairs(pk_detail::Array<pk_u32, 2> a,
                                                                pk_detail::Array<pk_u32, 2> b,
                                                                pk_detail::Registers<C, 32, 8> c) {
  static_assert(std::is_same_v<D, C>, "mma.m8n8k4 is ported only where the addend has the type of the result");
  const unsigned lane = pk_lane_id();
  // Element k of row or column `index`. A lane holds either one whole index, or one k of four of them.
  const auto fetch = [lane](pk_u64 held, bool holds_index, unsigned index, unsigned k) {
    const pk_u64 four = pk_detail::read_lane(held, (lane & 12) | (index & 4) << 2 | (holds_index ? index & 3 : k));
    return float(pk_as<pk_f16>(four >> 16 * (holds_index ? k : index & 3)));
  };
  auto result = pk_as<pk_detail::Array<C, 8>>(c);
#pragma unroll
  for (unsigned i = 0; i < 8; ++i) {
    const unsigned row = (sizeof(C) == 2 ? lane & 3 : (lane & 1) | (i & 2)) | (lane & 16) >> 2;
    const unsigned column = sizeof(C) == 2 ? i : (i & 5) | (lane & 2);
    float total = result.at[i];
    for (unsigned k = 0; k < 4; ++k) {
      total +=
          fetch(pk_as<pk_u64>(a), LayoutA == pk_ROW, row, k) * fetch(pk_as<pk_u64>(b), LayoutB == pk_COL, column, k);
    }
    result.at[i] = C(total);
  }
  return pk_as<decltype(c)>(result);
}

#endif  // PK_KERNELS
