// Written by portkit. A warp's matrix product in the register layout of NVIDIA's tensor cores, done with shuffles.
// MFMA ignores which lanes are active, and the two warps of a wave need not be in the same place, so it is not used.
//
// Lane 4g + t holds row g and the t-th register's worth of columns of each 8-row slab of A, the same of B transposed,
// and row g, columns 2t and 2t + 1 of each 8x8 block of the result.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_ptx_float.h"
#include "portkit_warp.h"

template <int Width, bool Signed>
struct pk_packed_integer;
using pk_b1 = pk_packed_integer<1, false>;
using pk_s4 = pk_packed_integer<4, true>;
using pk_u4 = pk_packed_integer<4, false>;

namespace pk_detail {

// How elements of a type lie in a register.
template <class T>
struct Packing {
  using Register = Unsigned<sizeof(T) == 8 ? 8 : 4>;
  static constexpr int count = sizeof(Register) / sizeof(T);
  static PK_DEVICE auto element(Register packed, int index) {
    const T value = pk_as<T>(packed >> index * bits_in<T>);
    if constexpr (std::is_integral_v<T>) return int(value);
    else return widen(value);
  }
};

template <int Width, bool Signed>
struct Packing<pk_packed_integer<Width, Signed>> {
  using Register = pk_u32;
  static constexpr int count = 32 / Width;
  static PK_DEVICE int element(Register packed, int index) {
    return std::conditional_t<Signed, pk_s32, pk_u32>(packed << (32 - Width - index * Width)) >> (32 - Width);
  }
};

template <class T>
using RegisterOf = typename Packing<T>::Register;

// The registers that a lane holds of a matrix with this many rows.
template <class T, int Rows, int Depth>
constexpr int registers_of = Rows * Depth / 32 / Packing<T>::count;

// Adds A times B to `sums`. Registers of A and blocks of the result go down first; registers of B go along K first.
template <int Rows, int Columns, int Depth, class A, class B, bool ExclusiveOr = false, class Sum>
PK_DEVICE void accumulate_product(Sum* sums, const RegisterOf<A>* a, const RegisterOf<B>* b) {
  constexpr int slabs = Rows / 8, steps = registers_of<A, 8, Depth>;
  const unsigned row = pk_lane_id() / 4, column = pk_lane_id() % 4 * 2;
#pragma unroll
  for (int step = 0; step < steps; ++step) {
#pragma nounroll
    for (unsigned holder = 0; holder < 4; ++holder) {
      RegisterOf<A> left[slabs];
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) left[slab] = read_lane(a[step * slabs + slab], row * 4 + holder);
#pragma unroll
      for (int j = 0; j < Columns / 4; ++j) {
        const auto right = read_lane(b[j / 2 * steps + step], (column + j % 2) * 4 + holder);
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab) {
          Sum& total = sums[(j / 2 * slabs + slab) * 2 + j % 2];
          if constexpr (std::is_same_v<A, pk_b1>) {
            total += __builtin_popcount(ExclusiveOr ? left[slab] ^ right : left[slab] & right);
          } else {
#pragma unroll
            for (int k = 0; k < Packing<A>::count; ++k)
              total += Packing<A>::element(left[slab], k) * Packing<B>::element(right, k);
          }
        }
      }
    }
  }
}

template <class T, int Rows, int Depth>
using Registers = Array<RegisterOf<T>, registers_of<T, Rows, Depth>>;

// A * B + addend. Integer products cannot overflow by themselves, so the addend comes last and may saturate.
// It is kept out of line, since kernels unroll hundreds of products and each is long.
template <int Rows, int Columns, int Depth, class D, class A, class B, class C, bool ExclusiveOr = false>
PK_OUT_OF_LINE Registers<D, Rows, Columns> multiply_matrices(Registers<A, Rows, Depth> a,
                                                                                   Registers<B, Columns, Depth> b,
                                                                                   Registers<C, Rows, Columns> c,
                                                                                   bool saturates) {
  constexpr int count = Rows * Columns / 32;
  constexpr bool is_integer = std::is_integral_v<D>;
  const auto addend = pk_as<Array<C, count>>(c);
  std::conditional_t<is_integer, int, decltype(widen(D{}))> sums[count];
#pragma unroll
  for (int i = 0; i < count; ++i) sums[i] = is_integer ? 0 : widen(addend.at[i]);
  accumulate_product<Rows, Columns, Depth, A, B, ExclusiveOr>(sums, a.at, b.at);
  Array<D, count> result;
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if constexpr (is_integer) {
      const pk_s64 total = pk_s64(sums[i]) + addend.at[i];
      result.at[i] = saturates ? saturate<int>(total) : int(total);
    } else {
      result.at[i] = narrow<D>(sums[i]);
    }
  }
  return pk_as<Registers<D, Rows, Columns>>(result);
}

}  // namespace pk_detail

#endif  // PK_KERNELS
