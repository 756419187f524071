// Written by portkit. A warp's matrix product in the register layout of NVIDIA's tensor cores. It runs on matrix cores
// where the chip has them for its types and the whole wave is there, and else on shuffles.
//
// Lane 4g + t holds row g and the t-th register's worth of columns of each 8-row slab of A, the same of B transposed,
// and row g, columns 2t and 2t + 1 of each 8x8 block of the result.
#pragma once

#include "portkit_base.h"

#ifdef PK_KERNELS

#include "portkit_matrix_cores.h"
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

#ifdef PK_MATRIX_CORES

template <class T>
PK_DEVICE T read_wave(T value, unsigned lane) {
  auto words = pk_as<Array<int, sizeof(T) / 4>>(value);
#pragma unroll
  for (int& word : words.at) word = __builtin_amdgcn_ds_bpermute(lane << 2, word);
  return pk_as<T>(words);
}

// An instruction of 16 x 16 computes the transpose of one 8x8 block of the result. Its columns are the rows of a slab
// of A, twice over, and its rows the columns of B, so ordered that each lane ends with one pair of neighbours in a row.
// Nothing is padded with zeros, since an infinity in one warp's operands would then spoil the other's sums.
#ifdef PK_CDNA

// The first copy of the slab is one warp's, and the second the other's. A quarter of the wave stands for each t.
struct Blocks {
  template <class A, class B>
  static constexpr bool serves = !std::is_same_v<A, pk_b1>;

  static PK_DEVICE unsigned holder(unsigned warp, unsigned vector) { return 32 * warp + 4 * vector + wave_lane() / 16; }

  template <class T, int Steps>
  static PK_DEVICE auto gather(const RegisterOf<T>* registers, int stride, bool is_b) {
    // Row 4q + r of the result is register r in quarter q. For doubles it is row 4r + q.
    const unsigned i = wave_lane() % 16, q = is_double<T> ? i % 4 : i / 4, r = is_double<T> ? i / 4 : i % 4;
    const unsigned source = is_b ? holder(r / 2, 2 * q + r % 2) : holder(i / 8, i % 8);
    Array<RegisterOf<T>, Steps> held;
#pragma unroll
    for (int step = 0; step < Steps; ++step) held.at[step] = read_wave(registers[step * stride], source);
    return held;
  }

  template <class A, class B, class Sum, class Register, int Steps>
  static PK_DEVICE Array<Sum, 2> multiply(Array<Register, Steps> a, Array<Register, Steps> b) {
    constexpr bool is_signed_bytes = std::is_same_v<A, pk_s8> && std::is_same_v<B, pk_s8>;
    constexpr bool takes_pairs = is_16_bit<A> || is_signed_bytes;
    // The other integers and fp8 are exact as floats, and so are the sums of the integers.
    Vector<std::conditional_t<is_signed_bytes || is_double<A>, Sum, float>, 4> sums = {};
#pragma unroll
    for (int step = 0; step < Steps; step += 1 + takes_pairs) {
      if constexpr (takes_pairs) {
        const Vector<pk_u32, 2> x = {b.at[step], Steps > 1 ? b.at[(step + 1) % Steps] : 0};
        const Vector<pk_u32, 2> y = {a.at[step], Steps > 1 ? a.at[(step + 1) % Steps] : 0};
        if constexpr (std::is_same_v<A, pk_f16>) {
          using Four = Vector<_Float16, 4>;
          sums = __builtin_amdgcn_mfma_f32_16x16x16f16(pk_as<Four>(x), pk_as<Four>(y), sums, 0, 0, 0);
        } else if constexpr (std::is_same_v<A, pk_bf16>) {
          using Four = Vector<short, 4>;
          sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(pk_as<Four>(x), pk_as<Four>(y), sums, 0, 0, 0);
        } else {
#ifdef __gfx90a__
          for (int i = 0; i < lesser(Steps, 2); ++i)
            sums = __builtin_amdgcn_mfma_i32_16x16x16i8(x[i], y[i], sums, 0, 0, 0);
#else
          sums = __builtin_amdgcn_mfma_i32_16x16x32_i8(pk_as<pk_s64>(x), pk_as<pk_s64>(y), sums, 0, 0, 0);
#endif
        }
      } else {
#pragma unroll
        for (int k = 0; k < Packing<A>::count; ++k) {
          const auto x = Packing<B>::element(b.at[step], k), y = Packing<A>::element(a.at[step], k);
          if constexpr (is_double<A>) sums = __builtin_amdgcn_mfma_f64_16x16x4f64(x, y, sums, 0, 0, 0);
          else sums = __builtin_amdgcn_mfma_f32_16x16x4f32(x, y, sums, 0, 0, 0);
        }
      }
    }
    const unsigned lane = wave_lane();
    const Array<Sum, 2> pair = {{Sum(lane & 8 ? sums[2] : sums[0]), Sum(lane & 8 ? sums[3] : sums[1])}};
    return read_wave(pair, lane % 4 * 16 + lane / 4);
  }
};

#else

// The copy of the slab and the half of the wave together stand for t.
struct Blocks {
  template <class A, class B>
  static constexpr bool serves = is_16_bit<A> || (is_byte<A> && is_byte<B>);

  static constexpr int holders = held_depth / 4;

  template <class T, int Steps>
  static PK_DEVICE auto gather(const pk_u32* registers, int stride, bool is_b) {
    const unsigned i = lane() % 16;
    const unsigned vector = !is_b ? i % 8 : held_depth == 16 ? i % 2 * 4 + i / 2 % 4 : i / 8 * 4 + i % 4;
    const unsigned first = 4 * vector + (holders == 2 ? lane() / 16 * 2 : 0);
    Array<pk_u32, Steps * holders> held;
#pragma unroll
    for (int n = 0; n < Steps * holders; ++n)
      held.at[n] = read_wave(registers[n / holders * stride], first + n % holders);
    return held;
  }

  template <class A, class B, class Sum, int Count>
  static PK_DEVICE Array<Sum, 2> multiply(Array<pk_u32, Count> a, Array<pk_u32, Count> b) {
    constexpr int width = held_depth / Packing<A>::count;
    Vector<Sum, 8> sums = {};
#pragma unroll
    for (int first = 0; first < Count; first += width) {
      Vector<pk_u32, width> x = {}, y = {};
#pragma unroll
      for (int n = 0; n < lesser(width, Count); ++n) x[n] = b.at[first + n], y[n] = a.at[first + n];
      sums = wave_product<B, A>(x, y, sums);
    }
    const Array<Sum, 2> pair = {{lane() & 8 ? sums[2] : sums[0], lane() & 8 ? sums[3] : sums[1]}};
    return read_wave(pair, lane() % 4 * 8 + lane() / 4);
  }
};

#endif

// As accumulate_product, for a whole wave.
template <int Rows, int Columns, int Depth, class A, class B, class Sum>
PK_DEVICE void accumulate_on_cores(Sum* sums, const RegisterOf<A>* a, const RegisterOf<B>* b) {
  constexpr int slabs = Rows / 8, steps = registers_of<A, 8, Depth>;
#pragma unroll
  for (int block = 0; block < slabs * Columns / 8; ++block) {
    const auto pair = Blocks::multiply<A, B, Sum>(Blocks::gather<A, steps>(a + block % slabs, slabs, false),
                                                  Blocks::gather<B, steps>(b + block / slabs * steps, 1, true));
    sums[2 * block] += pair.at[0], sums[2 * block + 1] += pair.at[1];
  }
}

#endif  // PK_MATRIX_CORES

template <class T, int Rows, int Depth>
using Registers = Array<RegisterOf<T>, registers_of<T, Rows, Depth>>;

// Integer products cannot overflow by themselves, so the addend comes last and may saturate.
template <class D, class C, int Count, class Accumulate>
PK_DEVICE Array<D, Count> with_product(Array<C, Count> addend, bool saturates, Accumulate accumulate) {
  constexpr bool is_integer = std::is_integral_v<D>;
  std::conditional_t<is_integer, int, decltype(widen(D{}))> sums[Count];
#pragma unroll
  for (int i = 0; i < Count; ++i) sums[i] = is_integer ? 0 : widen(addend.at[i]);
  accumulate(sums);
  Array<D, Count> result;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if constexpr (is_integer) {
      const pk_s64 total = pk_s64(sums[i]) + addend.at[i];
      result.at[i] = saturates ? saturate<int>(total) : int(total);
    } else {
      result.at[i] = narrow<D>(sums[i]);
    }
  }
  return result;
}

// It is kept out of line, since kernels unroll hundreds of products and each is long.
template <int Rows, int Columns, int Depth, class D, class A, class B, class C, bool ExclusiveOr>
PK_OUT_OF_LINE Registers<D, Rows, Columns> multiply_by_shuffles(Registers<A, Rows, Depth> a,
                                                                Registers<B, Columns, Depth> b,
                                                                Registers<C, Rows, Columns> c, bool saturates) {
  return pk_as<Registers<D, Rows, Columns>>(
      with_product<D>(pk_as<Array<C, Rows * Columns / 32>>(c), saturates, [&](auto* sums) {
        accumulate_product<Rows, Columns, Depth, A, B, ExclusiveOr>(sums, a.at, b.at);
      }));
}

// A * B + C.
template <int Rows, int Columns, int Depth, class D, class A, class B, class C, bool ExclusiveOr = false>
PK_DEVICE Registers<D, Rows, Columns> multiply_matrices(Registers<A, Rows, Depth> a, Registers<B, Columns, Depth> b,
                                                        Registers<C, Rows, Columns> c, bool saturates) {
#ifdef PK_MATRIX_CORES
  if constexpr (Blocks::serves<A, B>) {
    Registers<D, Rows, Columns> d = {};
    if constexpr (std::is_same_v<D, C>) d = c;
    if (!is_whole_wave()) d = multiply_by_shuffles<Rows, Columns, Depth, D, A, B, C, ExclusiveOr>(a, b, c, saturates);
    if constexpr (std::is_same_v<D, C>) c = d;
    if (is_whole_wave()) {
      d = pk_as<decltype(d)>(with_product<D>(pk_as<Array<C, Rows * Columns / 32>>(c), saturates, [&](auto* sums) {
        accumulate_on_cores<Rows, Columns, Depth, A, B>(sums, a.at, b.at);
      }));
    }
    return d;
  }
#endif
  return multiply_by_shuffles<Rows, Columns, Depth, D, A, B, C, ExclusiveOr>(a, b, c, saturates);
}

}  // namespace pk_detail

#endif  // PK_KERNELS
