"""The words that C++ and CUDA reserve."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


BUILTIN_TYPES = _words("void bool char short int long signed unsigned float double auto")
CLASS_KEYS = _words("struct class union")
MEMORY_SPACES = _words("__shared__ __constant__ __device__ __managed__")
# Those that say nothing of a declaration's grammar, and may stand almost anywhere in it.
EXTENSIONS = MEMORY_SPACES | _words(
    """__host__ __global__ __forceinline__ __forceinline __noinline__ __inline__ __inline __inline_hint__
    __grid_constant__ __restrict__ __restrict __extension__ _Complex __complex__
    __cdecl __stdcall CUDART_CB CUDARTAPI CUDA_CB"""
)
QUALIFIERS = EXTENSIONS | _words(
    "const volatile static extern inline constexpr register typedef explicit mutable virtual friend thread_local"
)
ALIGNMENTS = _words("__align__ __builtin_align__ alignas")
# These take arguments.
ATTRIBUTES = ALIGNMENTS | _words(
    "__attribute__ __attribute __declspec __launch_bounds__ __cluster_dims__ __maxnreg__ _Pragma __pragma"
)
# CUDA's headers define these, so an #if finds them defined. They are read as keywords, and never expanded.
KEYWORD_MACROS = MEMORY_SPACES | _words("__host__ __global__ __forceinline__ __align__ __launch_bounds__")
ASSEMBLY = _words("asm __asm __asm__")
COORDINATES = _words("threadIdx blockIdx blockDim gridDim")
KEYWORDS = (
    BUILTIN_TYPES
    | CLASS_KEYS
    | QUALIFIERS
    | ASSEMBLY
    | _words(
        """alignof and break case catch continue decltype default delete do else enum false final for goto if namespace
        new noexcept not nullptr operator or override private protected public requires return sizeof static_assert
        switch template this throw true try typename using while xor"""
    )
)
# The types that a program has without declaring them.
KNOWN_TYPE = re.compile(
    r"(?:u?int(?:\d+|ptr)|s?size|ptrdiff)_t|u?(?:char|short|int|long|longlong)[1-4]?|(?:float|double)[1-4]|dim3"
    r"|(?:__)?(?:half2?|nv_bfloat162?)"
)
