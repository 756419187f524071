"""The names that model-written code may use without declaring them."""

import re

from portkit.translators.hip.tables import tables

# What prints, ends the program or starts another. Any other system call fails for not being ordinary.
EFFECTS = frozenset(
    re.findall(
        r"\w+",
        """printf fprintf vprintf vfprintf dprintf puts fputs putchar putc fputc fwrite perror cout cerr clog stdout
        stderr exit _exit _Exit quick_exit atexit abort terminate longjmp raise throw assert system popen __trap
        __brkpt __builtin_trap""",
    )
)
_ORDINARY = re.compile(
    r"""
    threadIdx | blockIdx | blockDim | gridDim | warpSize | NULL | NAN | INFINITY | M_[A-Z0-9_]+ | CHAR_BIT
    | (?:U?(?:INT|LONG|LLONG|SHRT|CHAR)\d*|FLT|DBL|SIZE)_(?:MIN|MAX|EPSILON) | U?INT\d+_C
    | u?int\d+_t | u?intptr_t | size_t | (?:make_)?(?:u?(?:char|short|int|long|longlong)|float|double|half)[1-4]? | dim3
    | (?:static|reinterpret|const)_cast | __(?:shared|restrict|device|host)__ | __align__
    | atomic[A-Z]\w+ | mem(?:cpy|set|move) | (?:u|ll|ull)?(?:min|max) | l{0,2}abs | clamp | swap | lowest
    | is(?:nan|inf|finite) | signbit
    | (?: a?(?:sin|cos|tan)(?:h|pi)? | atan2 | sincos | exp(?:2|10|m1)? | log(?:2|10|1p|b)? | pow | r?sqrt | r?cbrt
        | r?hypot | f(?:abs|min|max|ma|mod|dim|divide) | floor | ceil | trunc | l{0,2}(?:round|rint) | nearbyint
        | copysign | ldexp | frexp | scalbn | ilogb | modf | remainder | nextafter | erfc? | [lt]gamma | normcdf )f?
    | __(?: (?:clz|ffs|popc|brev)(?:ll)? | fns | byte_perm | funnelshift_[lr]c? | u?mul(?:24|hi|64hi) | u?sad
        | u?r?hadd | dp[24]a\w* | sync(?:threads|warp)\w* | threadfence\w* | nanosleep | activemask
        | (?:shfl|ballot|any|all|match|reduce)(?:_\w+)? | ld(?:g|c[agsv]|lu) | \w+_r[nzud] | \w+_as_\w+
        | (?:exp|exp10|log|log2|log10|sin|cos|tan|sincos|pow|saturate|fdivide)f )
    | __builtin_(?: (?:popcount|clz|ctz|ffs|parity)l{0,2} | (?:bswap|bitreverse|rotateleft|rotateright)\d+
        | memcpy | bit_cast | (?:add|sub|mul)_overflow )
    | sync | this_thread_block | this_grid | tiled_partition | coalesced_threads
    """,
    re.VERBOSE,
)


def is_ordinary(name: str) -> bool:
    """Whether it is one of CUDA's, or a function of the language that only computes."""
    return bool(_ORDINARY.fullmatch(name)) or name in tables().plain_names
