"""What a value depends on, as the bits of an integer, and what CUDA's own functions do to that.

The lowest four bits say how it depends on the thread. Each further four are for one parameter, and say what has been
done to it since: nothing, anything, a division by whole warps, or a vote of the warp. So one pass over a function
serves all its calls.
"""

import re
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

# `threadIdx.x` plus an offset; anything else that differs from lane to lane; from warp to warp; and who knows.
INDEX, LANE, WARP, UNKNOWN = 1, 2, 4, 8

_VARIES = INDEX | LANE | WARP
_MOST_PARAMETERS = 63
_UNCHANGED = int("1" * (_MOST_PARAMETERS + 1), 16)
_RANKS = {"thread_rank": INDEX, "thread_index": LANE, "LaneId": LANE, "meta_group_rank": WARP, "WarpId": WARP}
_RANKS |= {"__activemask": WARP, "clock": UNKNOWN, "clock64": UNKNOWN}
_SAME_IN_BLOCK = re.compile(
    r"__syncthreads\w*|this_(?:thread_block|grid)|tiled_partition|(?:num|dim)_(?:threads|blocks)|meta_group_size"
    r"|(?:group|block)_(?:index|dim|rank)"
)
_SAME_IN_WARP = re.compile(r"__(?:any|all|uni|ballot|reduce_\w+)(?:_sync)?")
_METHODS_SAME_IN_WARP = frozenset({"any", "all", "ballot"})
_EACH_ITS_OWN = re.compile(
    r"atomic[A-Z]\w+|fetch_\w+|(?:compare_)?exchange\w*|Sum|Reduce|(?:In|Ex)clusive\w+|(?:in|ex)clusive_scan|LaneMask\w+"
)
# What a function must hold, or call, for its results to depend on more than its arguments.
THREAD_WORDS = re.compile(
    rf"threadIdx|_*asm_*|{'|'.join(_RANKS)}|{_EACH_ITS_OWN.pattern}|__shared__|__syncthreads\w+|__\w+_sync"
)


def either(values: Iterable[int]) -> int:
    return reduce(or_, values, 0)


def of_parameter(place: int) -> int:
    return INDEX << 4 * (place + 1) if place < _MOST_PARAMETERS else UNKNOWN


def parameters_in(value: int) -> list[int]:
    return [place for place in range((value.bit_length() - 1) // 4) if value >> 4 * (place + 1) & 15]


def varies(value: int) -> bool:
    return bool(value & _VARIES)


def is_indexed(value: int) -> bool:
    """Whether it may be the thread's index."""
    return bool(value & _UNCHANGED)


def scrambled(value: int) -> int:
    same = value & _UNCHANGED
    return value ^ same | same << 1


def divided(value: int) -> int:
    """By whole warps."""
    same = value & _UNCHANGED
    return value ^ same | same << 2


def by_warps(value: int) -> int:
    """After a warp's lanes have agreed on it."""
    lanes = (value | value >> 1) & _UNCHANGED
    return value & ~(lanes * 3) | (lanes & ~INDEX) << 3 | WARP * (lanes & INDEX)


def unsure(value: int) -> int:
    return UNKNOWN if value else 0


def mixed(values: Iterable[int]) -> int:
    """Of an object with these in its fields. If they differ, any one field may be of either kind."""
    kinds = set(values)
    return either(kinds) if len(kinds) < 2 or all(map(varies, kinds)) else UNKNOWN


def substituted(value: int, arguments: Sequence[int]) -> int:
    """With these for the parameters. One that is left out is a default."""
    found = value & 15
    for argument in arguments:
        value >>= 4
        if argument and (uses := value & 15):
            forms = argument, scrambled(argument), divided(argument), by_warps(argument)
            found |= either(form for bit, form in enumerate(forms) if uses >> bit & 1)
    return found


def of_builtin(name: str, arguments: Sequence[int], owner: int | None) -> int:
    """The result of a function that the program does not define. `owner` is the object, if it is a method."""
    given = either(arguments)
    if name in _RANKS:
        return _RANKS[name]
    if _SAME_IN_BLOCK.fullmatch(name):
        return 0
    if _SAME_IN_WARP.fullmatch(name) or (owner is not None and name in _METHODS_SAME_IN_WARP):
        return by_warps(given)
    if name == "__shfl_sync" and len(arguments) == 3:
        return by_warps(arguments[1]) | scrambled(arguments[2])
    if _EACH_ITS_OWN.fullmatch(name):
        return LANE
    if name.startswith("make_"):
        return mixed(arguments)
    if name == "reduce":
        return unsure(given)
    return scrambled(given | (owner or 0)) if arguments or owner is not None else UNKNOWN
