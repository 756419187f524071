// Written by portkit. AMD's matrix instructions: MFMA on CDNA 2 and later, and WMMA on RDNA 3 and 4.
#pragma once

#include "portkit_base.h"

#ifndef PORTKIT_SYCL
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define PK_CDNA
#define PK_MATRIX_CORES
#elif (defined(__GFX11__) || defined(__gfx1200__) || defined(__gfx1201__)) && \
    (!defined(__AMDGCN_WAVEFRONT_SIZE__) || __AMDGCN_WAVEFRONT_SIZE__ == 32)
#define PK_MATRIX_CORES
#endif
#endif

#ifdef PK_MATRIX_CORES

#include "portkit_ptx_float.h"
#include "portkit_warp.h"

namespace pk_detail {

template <class T, int Count>
using Vector = T __attribute__((ext_vector_type(Count)));

template <class T>
constexpr bool is_16_bit = std::is_same_v<T, pk_f16> || std::is_same_v<T, pk_bf16>;
template <class T>
constexpr bool is_double = std::is_same_v<T, double>;
template <class T>
constexpr bool is_byte = std::is_same_v<T, pk_s8> || std::is_same_v<T, pk_u8>;

#ifdef PK_CDNA

// MFMA ignores the exec mask, so it would overwrite the registers of a warp that is somewhere else.
// Callers ask twice and have no `else`, with which the compiler would keep two copies of every sum.
PK_DEVICE bool is_whole_wave() { return __builtin_expect(__builtin_amdgcn_ballot_w64(true) == ~0ull, true); }

#else

PK_DEVICE bool is_whole_wave() { return true; }

#ifdef __GFX11__
// How much of the depth of 16 a lane holds. On RDNA 3 both halves of the wave must hold the same.
constexpr int held_depth = 16;
#define PK_WMMA(name) __builtin_amdgcn_wmma_##name##_w32
#else
constexpr int held_depth = 8;
#define PK_WMMA(name) __builtin_amdgcn_wmma_##name##_w32_gfx12
#endif

// The row of the result that a register has, in the lower or the upper half of the wave.
PK_DEVICE unsigned result_row(unsigned index, unsigned half) {
  return held_depth == 16 ? 2 * index + half : 8 * half + index;
}

// A product of 16 x 16 x 16. Lane i and lane 16 + i have row i of A, and column i of B and of the result.
template <class A, class B, class Held, class Sums>
PK_DEVICE Sums wave_product(Held a, Held b, Sums sums) {
  if constexpr (std::is_same_v<A, pk_f16>) {
    using Operand = Vector<_Float16, held_depth>;
    return PK_WMMA(f32_16x16x16_f16)(pk_as<Operand>(a), pk_as<Operand>(b), sums);
  } else if constexpr (std::is_same_v<A, pk_bf16>) {
    using Operand = Vector<short, held_depth>;
    return PK_WMMA(f32_16x16x16_bf16)(pk_as<Operand>(a), pk_as<Operand>(b), sums);
  } else {
    using Operand = Vector<int, held_depth / 4>;
    return PK_WMMA(i32_16x16x16_iu8)(std::is_signed_v<A>, pk_as<Operand>(a), std::is_signed_v<B>, pk_as<Operand>(b),
                                     sums, false);
  }
}
#undef PK_WMMA

#endif

}  // namespace pk_detail

#endif  // PK_MATRIX_CORES
