// Written by portkit. CUDA's warp matrix API. Fragments have NVIDIA's layout, on which many programs count. One that
// does not may define PORTKIT_OPAQUE_FRAGMENTS, and its fragments of 16 x 16 x 16 then have that of AMD's instructions.
#pragma once

#include "portkit_half.h"
#include "portkit_wmma_cores.h"

#ifdef PK_KERNELS

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
using tf32 = pk_tf32;
}

PK_DEVICE float __float_to_tf32(float x) { return pk_detail::to_tf32(x, pk_detail::Round::nearest_away); }

namespace detail {

// The element as the tensor core reads it.
template <class T>
using Number = std::conditional_t<std::is_same_v<T, __half>, pk_f16,
                                  std::conditional_t<std::is_same_v<T, __nv_bfloat16>, pk_bf16, T>>;

// NVIDIA computes an 8 x 32 tile as the transpose of a 32 x 8 one, and its elements lie in the lanes accordingly.
template <int M, int N>
constexpr bool is_transposed = M < N;

template <class Use>
using Transposed = std::conditional_t<std::is_same_v<Use, matrix_a>, matrix_b,
                                      std::conditional_t<std::is_same_v<Use, matrix_b>, matrix_a, Use>>;

using pk_detail::Place;

#if defined(PK_MATRIX_CORES) && defined(PORTKIT_OPAQUE_FRAGMENTS)
template <int M, int N, int K>
constexpr bool is_native = M == 16 && N == 16 && K == 16;
#else
template <int M, int N, int K>
constexpr bool is_native = false;
#endif

// How many different elements a lane holds.
template <class Use, int M, int N, int K>
constexpr int distinct_elements() {
  if (std::is_same_v<Use, accumulator>) return M * N / 32;
#ifdef PK_MATRIX_CORES
  if (is_native<M, N, K>)
    return std::is_same_v<Use, matrix_a> ? pk_detail::Fragments::a_count : pk_detail::Fragments::b_count;
#endif
  return (std::is_same_v<Use, matrix_a> ? M : N) * K / 32;
}

}  // namespace detail

template <class Use, int M, int N, int K, class T, class Layout = void>
struct fragment {
  using element_type = T;
  using storage_element_type = std::conditional_t<std::is_same_v<T, precision::tf32>, float, T>;

  static constexpr bool is_accumulator = std::is_same_v<Use, accumulator>;
  static constexpr int distinct = detail::distinct_elements<Use, M, N, K>();
  // CUDA's half operands always have 16 elements, which repeat.
  static constexpr int num_elements = !is_accumulator && std::is_same_v<T, __half> ? 16 : distinct;
  static constexpr int num_storage_elements = num_elements;

  alignas(8) storage_element_type x[num_elements];

  static PK_DEVICE detail::Place place(unsigned index) {
#ifdef PK_MATRIX_CORES
    if constexpr (detail::is_native<M, N, K>) {
      using pk_detail::Fragments;
      if constexpr (is_accumulator) return Fragments::in_result(index);
      else return std::is_same_v<Use, matrix_a> ? Fragments::in_a(index % distinct) : Fragments::in_b(index % distinct);
    }
#endif
    constexpr unsigned packed = is_accumulator ? 2 : pk_detail::Packing<detail::Number<T>>::count;
    const unsigned group = pk_lane_id() / 4, across = pk_lane_id() % 4 * packed + index % packed,
                   held = index % distinct / packed;
    if constexpr (detail::is_transposed<M, N>) {
      const detail::Place at = fragment<detail::Transposed<Use>, N, M, K, T>::place(index);
      return {at.column, at.row};
    } else if constexpr (std::is_same_v<Use, matrix_b>) {
      constexpr unsigned steps = K / (4 * packed);
      return {held % steps * 4 * packed + across, held / steps * 8 + group};
    } else {
      return {held % (M / 8) * 8 + group, held / (M / 8) * 4 * packed + across};
    }
  }

  static PK_DEVICE std::size_t offset(unsigned index, std::size_t stride, bool by_rows) {
    const detail::Place at = place(index);
    return by_rows ? at.row * stride + at.column : at.column * stride + at.row;
  }
};

template <class Fragment>
PK_DEVICE void fill_fragment(Fragment& target, const typename Fragment::storage_element_type& value) {
#pragma unroll
  for (auto& element : target.x) element = value;
}

// Loads and stores wait for the warp, so that each lane sees what the others stored before.

template <class Use, int M, int N, int K, class T, class Layout, class Stored>
PK_DEVICE void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& target, const Stored* source, unsigned stride,
                                layout_t layout) {
  static_assert(sizeof(Stored) == sizeof *target.x, "the fragment holds another type");
  pk_syncwarp();
#pragma unroll
  for (int i = 0; i < target.num_elements; ++i) {
    __builtin_memcpy(static_cast<void*>(&target.x[i]), source + target.offset(i, stride, layout == mem_row_major),
                     sizeof(Stored));
  }
  pk_syncwarp();
}

template <class Use, int M, int N, int K, class T, class Layout, class Stored>
PK_DEVICE void load_matrix_sync(fragment<Use, M, N, K, T, Layout>& target, const Stored* source, unsigned stride) {
  static_assert(!std::is_void_v<Layout>, "an accumulator needs its layout as an argument");
  load_matrix_sync(target, source, stride, std::is_same_v<Layout, row_major> ? mem_row_major : mem_col_major);
}

template <int M, int N, int K, class T>
PK_DEVICE void store_matrix_sync(T* target, const fragment<accumulator, M, N, K, T>& source, unsigned stride,
                                 layout_t layout) {
  pk_syncwarp();
#pragma unroll
  for (int i = 0; i < source.num_elements; ++i) target[source.offset(i, stride, layout == mem_row_major)] = source.x[i];
  pk_syncwarp();
}

template <int M, int N, int K, class D, class T, class LayoutA, class LayoutB, class C>
PK_DEVICE void mma_sync(fragment<accumulator, M, N, K, D>& d, const fragment<matrix_a, M, N, K, T, LayoutA>& a,
                        const fragment<matrix_b, M, N, K, T, LayoutB>& b, const fragment<accumulator, M, N, K, C>& c,
                        bool saturates = false) {
  using detail::Number;
#ifdef PK_MATRIX_CORES
  if constexpr (detail::is_native<M, N, K>) {
    pk_detail::Array<Number<T>, std::decay_t<decltype(a)>::distinct> left;
    pk_detail::Array<Number<T>, std::decay_t<decltype(b)>::distinct> right;
    __builtin_memcpy(static_cast<void*>(&left), a.x, sizeof left);
    __builtin_memcpy(static_cast<void*>(&right), b.x, sizeof right);
    const auto addend = pk_as<pk_detail::Array<Number<C>, 8>>(c);
    d = pk_as<std::decay_t<decltype(d)>>(pk_detail::multiply_fragments<Number<D>>(left, right, addend, saturates));
    return;
  }
#endif
  constexpr bool swaps = detail::is_transposed<M, N>;
  constexpr int Rows = swaps ? N : M, Columns = swaps ? M : N;
  pk_detail::Registers<Number<T>, Rows, K> left;
  pk_detail::Registers<Number<T>, Columns, K> right;
  pk_detail::Registers<Number<C>, Rows, Columns> addend;
  __builtin_memcpy(&left, swaps ? b.x : a.x, sizeof left);
  __builtin_memcpy(&right, swaps ? a.x : b.x, sizeof right);
  __builtin_memcpy(&addend, c.x, sizeof addend);
  const auto result = pk_detail::multiply_matrices<Rows, Columns, K, Number<D>, Number<T>, Number<T>, Number<C>>(
      left, right, addend, saturates);
  __builtin_memcpy(static_cast<void*>(d.x), &result, sizeof result);
}

}  // namespace nvcuda::wmma

#endif  // PK_KERNELS
