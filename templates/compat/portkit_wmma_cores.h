// Written by portkit. WMMA's fragments of 16 x 16 x 16 as AMD's matrix instructions want them. Each stays within its
// own warp, and lane i has row i % 16 of A and of the result. The instructions compute the transpose.
#pragma once

#include "portkit_matrix.h"

namespace pk_detail {

struct Place {
  unsigned row, column;
};

#ifdef PK_MATRIX_CORES
#ifdef PK_CDNA

// MFMA's 16 blocks of 4 x 4 x 4, one for each quad of lanes. A quad loads a quarter of the depth of 8 columns of B,
// and the four quads of a row of lanes hand those round. MFMA's broadcast would save that, but AMD's manuals disagree
// on what it does with fewer than all the blocks.
struct Fragments {
  static constexpr int a_count = 16, b_count = 8;

  static PK_DEVICE Place in_a(unsigned i) { return {lane() % 16, (lane() / 4 - i / 4) % 4 * 4 + i % 4}; }
  static PK_DEVICE Place in_b(unsigned i) {
    return {lane() / 4 % 4 * 4 + i % 4, lane() / 16 * 8 + lane() % 4 * 2 + i / 4};
  }
  static PK_DEVICE Place in_result(unsigned i) { return {lane() % 16, lane() / 16 * 8 + i % 4 * 2 + i / 4}; }

  template <class T, class Sum, int Words>
  static PK_DEVICE Vector<Sum, 8> multiply(Vector<pk_u32, 2 * Words> a, Vector<pk_u32, Words> b, Vector<Sum, 8> sums) {
    if (!is_whole_wave()) sums = by_shuffles<T, Sum, Words>(a, b, sums);
    if (is_whole_wave()) sums = in_blocks<true, T, Sum, Words>(a, b, sums);
    return sums;
  }

 private:
  template <class T, class Sum, int Words>
  static PK_OUT_OF_LINE Vector<Sum, 8> by_shuffles(Vector<pk_u32, 2 * Words> a, Vector<pk_u32, Words> b,
                                                   Vector<Sum, 8> sums) {
    return in_blocks<false, T, Sum, Words>(a, b, sums);
  }

  template <bool OnCores, class T, class Sum, int Words>
  static PK_DEVICE Vector<Sum, 8> in_blocks(Vector<pk_u32, 2 * Words> a, Vector<pk_u32, Words> b, Vector<Sum, 8> sums) {
    using Four = Unsigned<4 * sizeof(T)>;
    const auto rows = pk_as<Array<Four, 4>>(a);
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const auto columns = pk_as<Array<Four, 2>>(b);
      sums.lo = block<OnCores, T>(columns.at[0], rows.at[step], Vector<Sum, 4>(sums.lo));
      sums.hi = block<OnCores, T>(columns.at[1], rows.at[step], Vector<Sum, 4>(sums.hi));
#pragma unroll
      for (int word = 0; word < Words; ++word)
        b[word] = __builtin_amdgcn_mov_dpp(int(b[word]), 0x124, 15, 15, true);  // row_ror:4
    }
    return sums;
  }

  // Adds to sum r the product of this lane's `own` with the `shared` of lane r of its quad.
  template <bool OnCores, class T, class Four, class Sums>
  static PK_DEVICE Sums block(Four shared, Four own, Sums sums) {
    if constexpr (!OnCores) {
#pragma nounroll
      for (int r = 0; r < 4; ++r) {
        const auto x = pk_as<Array<T, 4>>(read_lane(shared, (lane() & ~3u) + r)), y = pk_as<Array<T, 4>>(own);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          if constexpr (is_byte<T>) sums[r] = pk_u32(sums[r]) + x.at[k] * y.at[k];
          else sums[r] += widen(x.at[k]) * widen(y.at[k]);
        }
      }
      return sums;
    } else if constexpr (std::is_same_v<T, pk_f16>) {
      using Operand = Vector<_Float16, 4>;
      return __builtin_amdgcn_mfma_f32_4x4x4f16(pk_as<Operand>(shared), pk_as<Operand>(own), sums, 0, 0, 0);
    } else if constexpr (std::is_same_v<T, pk_bf16>) {
      using Operand = Vector<short, 4>;
      return __builtin_amdgcn_mfma_f32_4x4x4bf16_1k(pk_as<Operand>(shared), pk_as<Operand>(own), sums, 0, 0, 0);
    } else if constexpr (std::is_signed_v<T>) {
      return __builtin_amdgcn_mfma_i32_4x4x4i8(shared, own, sums, 0, 0, 0);
    } else {
      // MFMA's bytes are signed. With x = x' + 128, x y is x' y' - (-128) x' + 128 y.
      constexpr pk_u32 tops = 0x80808080;
      const Sums alone = __builtin_amdgcn_mfma_i32_4x4x4i8(shared ^ tops, tops, Sums{}, 0, 0, 0);
      sums = __builtin_amdgcn_mfma_i32_4x4x4i8(shared ^ tops, own ^ tops, sums, 0, 0, 0);
      return sums - alone + 128 * int((own & 255) + (own >> 8 & 255) + (own >> 16 & 255) + (own >> 24));
    }
  }
};

#else

struct Fragments {
  static constexpr int a_count = held_depth, b_count = held_depth;

  static PK_DEVICE Place in_a(unsigned i) { return {lane() % 16, held_depth == 16 ? i : lane() / 16 * 8 + i}; }
  static PK_DEVICE Place in_b(unsigned i) { return {in_a(i).column, lane() % 16}; }
  static PK_DEVICE Place in_result(unsigned i) { return {lane() % 16, result_row(i, lane() / 16)}; }

  template <class T, class Sum, int Words>
  static PK_DEVICE Vector<Sum, 8> multiply(Vector<pk_u32, Words> a, Vector<pk_u32, Words> b, Vector<Sum, 8> sums) {
    return wave_product<T, T>(b, a, sums);
  }
};

#endif

// A * B + C, from the elements of the fragments.
template <class D, class T, class C>
PK_DEVICE Array<D, 8> multiply_fragments(Array<T, Fragments::a_count> a, Array<T, Fragments::b_count> b, Array<C, 8> c,
                                         bool saturates) {
  using Sum = std::conditional_t<is_byte<T>, int, float>;
  return with_product<D>(c, saturates, [&](Sum* sums) {
    Vector<Sum, 8> held;
    __builtin_memcpy(&held, sums, sizeof held);
    held = Fragments::multiply<T, Sum, sizeof b / 4>(pk_as<Vector<pk_u32, sizeof a / 4>>(a),
                                                     pk_as<Vector<pk_u32, sizeof b / 4>>(b), held);
    __builtin_memcpy(sums, &held, sizeof held);
  });
}

#endif  // PK_MATRIX_CORES

}  // namespace pk_detail
