// Written by portkit. How ported inline PTX is called:
//
//   bfe.u32 %0, %1, 5, 9;   becomes   pk_ptx_to(field) = pk_ptx<pk_ptx_bfe<pk_u32>>(word, 5, 9);
//
// An instruction is a function template over its types and modifiers. Registers are untyped, so `pk_ptx` and
// `pk_ptx_to` pass bits and never convert.
#pragma once

#include "portkit_base.h"

enum pk_ptx_modifier {
  // Rounding and ranges.
  pk_RN, pk_RZ, pk_RM, pk_RP, pk_RNA, pk_RNI, pk_RZI, pk_RMI, pk_RPI, pk_APPROX, pk_FULL,
  pk_FTZ, pk_SAT, pk_SATFINITE, pk_RELU,
  // Comparisons and tests.
  pk_EQ, pk_NE, pk_LT, pk_LE, pk_GT, pk_GE, pk_LO, pk_LS, pk_HI, pk_HS,
  pk_EQU, pk_NEU, pk_LTU, pk_LEU, pk_GTU, pk_GEU, pk_NUM, pk_NAN,
  pk_FINITE, pk_INFINITE, pk_NUMBER, pk_NOTANUMBER, pk_NORMAL, pk_SUBNORMAL,
  // Operations.
  pk_ADD, pk_MIN, pk_MAX, pk_AND, pk_OR, pk_XOR, pk_EXCH, pk_INC, pk_DEC, pk_POPC, pk_CC,
  pk_L, pk_R, pk_CLAMP, pk_WRAP, pk_SHIFTAMT, pk_F4E, pk_B4E, pk_RC8, pk_ECL, pk_ECR, pk_RC16,
  // Memory.
  pk_GLOBAL, pk_SHARED, pk_CONST, pk_LOCAL, pk_TO, pk_V2, pk_V4, pk_CA, pk_CG, pk_CS, pk_LU, pk_CV, pk_WB, pk_WT,
  pk_VOLATILE, pk_RELAXED, pk_ACQUIRE, pk_RELEASE, pk_ACQ_REL, pk_CTA, pk_GPU, pk_GL, pk_SYS,
  // Warps and matrices.
  pk_UP, pk_DOWN, pk_BFLY, pk_IDX, pk_ALL, pk_ANY, pk_UNI, pk_BALLOT, pk_X1, pk_X2, pk_X4, pk_TRANS, pk_ROW, pk_COL,
  pk_M8N8K4, pk_M8N8K16, pk_M8N8K32, pk_M8N8K128,
  pk_M16N8K4, pk_M16N8K8, pk_M16N8K16, pk_M16N8K32, pk_M16N8K64, pk_M16N8K128, pk_M16N8K256,
};

namespace pk_detail {

template <pk_ptx_modifier Wanted, pk_ptx_modifier... Given>
constexpr bool has = ((Wanted == Given) || ...);

// Two values in one register.
template <class T>
struct Pair {
  using Element = T;
  T low, high;
};

template <class T>
constexpr bool is_pair = false;
template <class T>
constexpr bool is_pair<Pair<T>> = true;

template <class T>
constexpr bool is_array = false;
template <class T, int Count>
constexpr bool is_array<Array<T, Count>> = true;

template <class T, int Count, int Given>
PK_HOST_DEVICE void read_registers(Array<T, Count>& to, const Array<pk_u64, Given>& from) {
  static_assert(Count == Given, "this PTX instruction takes another number of registers");
#pragma unroll
  for (int i = 0; i < Count; ++i) to.at[i] = pk_as<T>(from.at[i]);
}

template <class T, class From>
PK_HOST_DEVICE T read_operand(From from) {
  if constexpr (is_array<T>) {
    T to;
    read_registers(to, from);
    return to;
  } else {
    return pk_as<T>(from);
  }
}

template <class Function>
struct Signature;
template <class Result, class... Parameters>
struct Signature<Result (*)(Parameters...)> {
  template <auto Function, class... Sources>
  static PK_DEVICE Result call(Sources... sources) {
    return Function(read_operand<Parameters>(sources)...);
  }
};

template <class... Registers>
struct Results {
  PK_HOST_DEVICE void put(const void*) {}
};
template <class First, class... Rest>
struct Results<First, Rest...> {
  First& first;
  Results<Rest...> rest;

  PK_HOST_DEVICE Results(First& first, Rest&... rest) : first(first), rest{rest...} {}

  template <class T>
  PK_HOST_DEVICE void put(const T* values) {
    first = pk_as<std::remove_cv_t<First>>(*values);
    rest.put(values + 1);
  }

  template <class T>
  PK_HOST_DEVICE void operator=(T value) {
    if constexpr (is_array<T>) {
      static_assert(sizeof...(Rest) < sizeof value.at / sizeof *value.at, "this PTX instruction has fewer results");
      put(value.at);
    } else {
      static_assert(sizeof...(Rest) == 0, "this PTX instruction has one result");
      put(&value);
    }
  }
};

}  // namespace pk_detail

using pk_pred = bool;
using pk_b8 = pk_u8;
using pk_b16 = pk_u16;
using pk_b32 = pk_u32;
using pk_b64 = pk_u64;
using pk_b128 = unsigned __int128;
using pk_s16x2 = pk_detail::Pair<pk_s16>;
using pk_u16x2 = pk_detail::Pair<pk_u16>;
using pk_f32 = float;
using pk_f64 = double;

// The result `_`.
using pk_ptx_sink = pk_u64;

template <auto Instruction, class... Sources>
PK_DEVICE auto pk_ptx(Sources... sources) {
  return pk_detail::Signature<decltype(Instruction)>::template call<Instruction>(sources...);
}

template <class... Registers>
PK_HOST_DEVICE pk_detail::Results<std::remove_reference_t<Registers>...> pk_ptx_to(Registers&&... registers) {
  return {registers...};
}

// `{a, b}`.
template <class... Sources>
PK_HOST_DEVICE pk_detail::Array<pk_u64, sizeof...(Sources)> pk_ptx_list(Sources... sources) {
  return {{pk_as<pk_u64>(sources)...}};
}

// `[base + offset]`.
template <class Base>
PK_HOST_DEVICE pk_u64 pk_ptx_offset(Base base, pk_s64 offset) {
  return pk_as<pk_u64>(base) + offset;
}

#define PK_PTX_OF(...) template <__VA_ARGS__, pk_ptx_modifier... M> PK_DEVICE
