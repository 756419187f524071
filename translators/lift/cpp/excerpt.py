"""Cuts kernels out of their unit, with the declarations that they need, as a file that compiles alone."""

from collections.abc import Iterable

from portkit.translators.lift.cpp.declarations import Declared, Index

_HEADERS = {
    "cuda_fp16.h": ("half", "__half", "half2", "__half2", "__float2half", "__half2float"),
    "cuda_bf16.h": ("nv_bfloat16", "__nv_bfloat16", "nv_bfloat162", "__nv_bfloat162"),
    "cuComplex.h": ("cuComplex", "cuFloatComplex", "cuDoubleComplex", "cufftComplex"),
    "cooperative_groups.h": ("this_thread_block", "thread_block", "thread_block_tile", "this_grid"),
    "cooperative_groups/reduce.h": ("tiled_partition",),
    "cub/block/block_reduce.cuh": ("BlockReduce",),
    "cub/warp/warp_reduce.cuh": ("WarpReduce",),
}
# NVRTC has no standard library but its own, which lacks some of <cmath> and <algorithm>.
_STANDARD = """#ifdef __CUDACC_RTC__
#include <cuda/std/cmath>
#include <cuda/std/cstdint>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
namespace std {
using namespace cuda::std;
using ::erf, ::erfc, ::fdim, ::fma, ::fmod, ::modf, ::remainder, ::remquo;
using ::erff, ::erfcf, ::fdimf, ::fmaf, ::fmodf, ::modff, ::remainderf, ::remquof;
template <class T> __device__ constexpr const T& min(const T& a, const T& b) { return b < a ? b : a; }
template <class T> __device__ constexpr const T& max(const T& a, const T& b) { return a < b ? b : a; }
template <class T> __device__ constexpr const T& clamp(const T& x, const T& low, const T& high) {
  return x < low ? low : high < x ? high : x;
}
}
#else
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#endif"""
_INTEGERS = """#ifdef __CUDACC_RTC__
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t, ushort; typedef unsigned uint32_t, uint;
typedef unsigned long long uint64_t; typedef unsigned long ulong; typedef long ssize_t;
#else
#include <cuda_runtime.h>
#include <stdint.h>
#endif"""


def needed(index: Index, kernels: Iterable[Declared], words: Iterable[str] = ()) -> list[Declared]:
    """The kernels, and what they and `words` mention that device code can use."""
    found, seen, pending = set(kernels), set[str](), set(words)
    pending.update(*map(_mentions, found))
    # An operator is not named where it is used, so it comes with its types.
    operators = {
        each: index.types.intersection(index.unit.words[each.start : each.head_end]) - {"uint"}
        for each in index.all
        if each.names[:1] and each.names[0].startswith("operator")
    }
    while pending:
        seen |= pending
        wanted = [each for word in pending for each in index.by_name.get(word, ())]
        wanted += [each for each, types in operators.items() if types <= seen]
        fresh = {each for each in wanted if each not in found and not each.is_builtin and _is_for_device(each)}
        found |= fresh
        pending = set[str]().union(*map(_mentions, fresh)) - seen
    return sorted(found, key=lambda each: each.tokens.start)


def _mentions(declared: Declared) -> list[str]:
    words = declared.index.unit.words
    return [words[token] for token in declared.tokens if words[token - 1] not in (".", "->")]


def _is_for_device(declared: Declared) -> bool:
    if declared.kind == "variable":
        is_constant = declared.has("const", "constexpr") and not declared.has("*", "extern")
        return is_constant or declared.has("__constant__", "__device__", "__shared__", "__managed__")
    if declared.kind in ("function", "prototype"):
        return declared.has("__device__", "constexpr") or declared.index.unit.words[declared.start] in (
            "struct",
            "class",
        )
    return True


def excerpt(index: Index, kernels: Iterable[Declared], words: Iterable[str] = ()) -> str:
    """Macros are expanded in it."""
    unit, found = index.unit, needed(index, kernels, words)
    vocabulary = {*words, *(word for each in found for word in _mentions(each))}
    lines = [_INTEGERS, *(f"#include <{name}>" for name, marks in _HEADERS.items() if vocabulary.intersection(marks))]
    lines += [_STANDARD] * ("std" in vocabulary) + ["typedef float2 cufftComplex;"] * ("cufftComplex" in vocabulary)
    spaces = {name for each in found for name in each.namespaces}
    spaces |= {"cooperative_groups"} if "#include <cooperative_groups.h>" in lines else set()
    usings = [
        each
        for each in index.all
        if each.kind == "other" and each.has("namespace") and unit.words[each.tokens.stop - 2] in spaces
    ]
    lines += [
        f"namespace {name} {{}}"
        for name in sorted(spaces)
        if name and any(unit.words[each.tokens.stop - 2] == name for each in usings)
    ]
    members = {(each.namespaces[-1], "::", name) for each in found if each.namespaces for name in each.names}
    usings += [each for used, each in index.usings if each and each.kind == "other" and tuple(used[-3:]) in members]
    for declared in sorted({*found, *usings}, key=lambda each: each.tokens.start):
        text, last = "", None
        for token in declared.tokens:
            source, written = unit.origin(token)
            line = source, source.line_at(source.starts[written])
            word = unit.strings.get(token, unit.words[token])
            text, last = text + (" " if line == last else "\n") + word, line
        opening = "".join(f"namespace {name} {{ " for name in declared.namespaces)
        lines.append(opening + text + " }" * len(declared.namespaces))
    return "\n".join(lines) + "\n"
