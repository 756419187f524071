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

// Each quad of lanes moves one row of every 8x8 matrix, and each lane as wide a piece of one as there are matrices.
// The rows are named by other lanes.
template <pk_ptx_modifier... M>
PK_DEVICE auto* matrix_piece(pk_u64 row_address) {
  using Address = std::conditional_t<has<pk_SHARED, M...>, pk_u32, pk_u64>;
  constexpr unsigned count = matrix_count<M...>;
  const unsigned lane = pk_lane_id(), matrix = lane % count;
  const Address row = read_lane(Address(row_address), matrix * 8 + lane / 4);
  return pointer<Bytes<4 * count>, M...>(row + (lane % 4 - matrix) * 4);
}

// The value of the lane whose number differs from this one's in that bit, 1 or 2.
template <int Bit>
PK_DEVICE pk_u32 from_neighbour(pk_u32 word) {
#ifdef PORTKIT_SYCL
  return read_lane(word, pk_lane_id() ^ Bit);
#else
  return __builtin_amdgcn_mov_dpp(int(word), Bit == 1 ? 0xb1 : 0x4e, 15, 15, true);  // quad_perm
#endif
}

// Lets a bit of the lane's number change places with that bit of the word's.
template <int Bit, int Count>
PK_DEVICE Array<pk_u32, Count> transposed_in_quad(Array<pk_u32, Count> words) {
  Array<pk_u32, Count> result = words;
  if constexpr (Bit < Count) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const pk_u32 other = from_neighbour<Bit>(words.at[i ^ Bit]);
      result.at[i] = (pk_lane_id() ^ i) & Bit ? other : words.at[i];
    }
  }
  return result;
}

}  // namespace pk_detail

PK_PTX_OF(class T) pk_u32 pk_ptx_movmatrix(pk_u32 pair) {
  const unsigned row = pk_lane_id() / 4, source = pk_lane_id() % 4 * 8 + row / 2, shift = row % 2 * 16;
  return T(pk_detail::read_lane(pair, source) >> shift) | pk_detail::read_lane(pair, source + 4) >> shift << 16;
}

// Both wait for the warp, so that each lane sees what the others stored before.

PK_PTX_OF(class T) auto pk_ptx_ldmatrix(pk_u64 row_address) {
  using namespace pk_detail;
  pk_syncwarp();
  auto pairs = pk_as<Array<pk_u32, matrix_count<M...>>>(*matrix_piece<M...>(row_address));
  pk_syncwarp();
  pairs = transposed_in_quad<2>(transposed_in_quad<1>(pairs));
#pragma unroll
  for (pk_u32& pair : pairs.at) pair = has<pk_TRANS, M...> ? pk_ptx_movmatrix<T>(pair) : pair;
  return pairs;
}

PK_PTX_OF(class T)
void pk_ptx_stmatrix(pk_u64 row_address, pk_detail::Array<pk_u32, pk_detail::matrix_count<M...>> pairs) {
  using namespace pk_detail;
#pragma unroll
  for (pk_u32& pair : pairs.at) pair = has<pk_TRANS, M...> ? pk_ptx_movmatrix<T>(pair) : pair;
  pairs = transposed_in_quad<2>(transposed_in_quad<1>(pairs));
  pk_syncwarp();
  *matrix_piece<M...>(row_address) = pk_as<Bytes<sizeof pairs>>(pairs);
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
