"""Cuts kernels out of their unit, with the declarations that they need, as a file that compiles alone."""

from collections.abc import Iterable

from portkit.translators.frontend.declarations import Declaration
from portkit.translators.frontend.syntax import Using
from portkit.translators.lift.cpp.unit import Unit, is_builtin

_HEADERS = {
    "cuda_fp16.h": ("half", "__half", "half2", "__half2", "__float2half", "__half2float"),
    "cuda_bf16.h": ("nv_bfloat16", "__nv_bfloat16", "nv_bfloat162", "__nv_bfloat162"),
    "mma.h": ("wmma", "mma_sync"),
    "cuda_pipeline.h": ("__pipeline_memcpy_async",),
    "cuda/barrier": ("arrive_and_wait",),
    "cuda/pipeline": ("make_pipeline",),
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


def needed(unit: Unit, kernels: Iterable[Declaration], words: Iterable[str] = ()) -> list[Declaration]:
    """The kernels, and what they and `words` mention that device code can use."""
    found, seen, pending = set(kernels), set[str](), set(words)
    pending.update(*map(_mentions, found))
    # An operator is not named where it is used, so it comes with its types.
    operators = {
        each: set(filter(unit.is_type, unit.words[each.start : each.brace or each.tokens.stop])) - {"uint"}
        for each in unit.declarations
        if each.may_declare("operator+")
    }
    while pending:
        seen |= pending
        wanted = [each for word in pending for each in unit.named(word)]
        wanted += [each for each, types in operators.items() if types <= seen]
        fresh = {each for each in wanted if each not in found and not is_builtin(each) and _is_for_device(each)}
        found |= fresh
        pending = set[str]().union(*map(_mentions, fresh)) - seen
    return [each for each in unit.declarations if each in found]


def _mentions(declared: Declaration) -> list[str]:
    words = declared.text.words
    return [words[token] for token in declared.tokens if words[token - 1] not in (".", "->")]


def _is_for_device(declared: Declaration) -> bool:
    if declared.kind == "variable":
        is_constant = declared.has("const", "constexpr") and not declared.has("*", "extern")
        return is_constant or declared.has("__constant__", "__device__", "__shared__", "__managed__")
    if declared.kind in ("function", "prototype"):
        return declared.has("__device__", "constexpr") or declared.class_head is not None
    return True


def excerpt(unit: Unit, kernels: Iterable[Declaration], words: Iterable[str] = ()) -> str:
    """Macros are expanded in it."""
    found = needed(unit, kernels, words)
    vocabulary = {*words, *(word for each in found for word in _mentions(each))}
    vocabulary |= {"arrive_and_wait", "make_pipeline"} & {word for each in found for word in each.vocabulary}
    lines = [_INTEGERS, *(f"#include <{name}>" for name, marks in _HEADERS.items() if vocabulary.intersection(marks))]
    lines += [_STANDARD] * ("std" in vocabulary) + ["typedef float2 cufftComplex;"] * ("cufftComplex" in vocabulary)
    spaces = {name for each in found for name in each.namespaces}
    spaces |= {"cooperative_groups"} if "#include <cooperative_groups.h>" in lines else set()
    spaces |= {"nvcuda", "wmma"} if "#include <mma.h>" in lines else set()
    usings = {
        each: node
        for each in unit.declarations
        if each.has("using", "namespace")
        for node in each.nodes
        if isinstance(node, Using)
    }
    members = {(each.namespaces[-1], name) for each in found if each.namespaces for name in each.names}
    opened = {
        each: node.target.word for each, node in usings.items() if node.is_namespace and node.target.word in spaces
    }
    lines += [f"namespace {name} {{}}" for name in sorted(set(opened.values()) - {"wmma"})]
    wanted = {*found, *opened, *(each for each, node in usings.items() if node.alias and node.target.word in spaces)}
    wanted.update(
        each
        for each, node in usings.items()
        if node.target.owner and (node.target.owner.word, node.target.word) in members
    )
    for declared in filter(wanted.__contains__, unit.declarations):
        text, last, source = "", None, declared.source
        for token in declared.tokens:
            line = source.line_at(source.starts[unit.text.sites[token]])
            text, last = text + (" " if line == last else "\n") + unit.words[token], line
        opening = "".join(f"namespace {name} {{ " for name in declared.namespaces)
        lines.append(opening + text + " }" * len(declared.namespaces))
    return "\n".join(lines) + "\n"
