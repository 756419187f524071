"""Which arms of an #if the author has already given to AMD, or kept for NVIDIA."""

import re
from collections.abc import Container, Iterator
from enum import Enum

from portkit.translators.frontend.conditions import condition_words, decide
from portkit.translators.frontend.model import Branch, Source


class Side(Enum):
    SHARED = "shared"
    AMD = "amd"
    NVIDIA = "nvidia"


_HIP_MACROS = ("__HIP__", "__HIPCC__", "__HIP_PLATFORM_AMD__", "__HIP_PLATFORM_HCC__")
_HIP_DEVICE = ("__HIP_DEVICE_COMPILE__", "__AMDGCN__", "__AMDGPU__", "__AMDGCN_WAVEFRONT_SIZE", "__HIPCC_RTC__")
_HIP_ON_NVIDIA = ("__HIP_PLATFORM_NVIDIA__", "__HIP_PLATFORM_NVCC__")
_CUDA_MACROS = ("__CUDACC__", "__NVCC__", "__CUDA_ARCH__", "__CUDA__", "__CUDACC_RTC__", "__CUDACC_VER_MAJOR__")
_AWARE = frozenset(_HIP_MACROS + _HIP_DEVICE + _HIP_ON_NVIDIA)
_ON_AMD = dict.fromkeys(_HIP_MACROS, True) | dict.fromkeys(_HIP_ON_NVIDIA + _CUDA_MACROS, False)
_ON_NVIDIA = dict.fromkeys(_HIP_MACROS + _HIP_DEVICE, False)
# A project's own switch, such as USE_ROCM.
_SWITCH = re.compile(
    r"(?!(?:\w*_)?(?:NO|NOT|DONT)_)\w*?(?:(?:USE|HAVE|HAS|WITH|ENABLE|BACKEND)_(?:HIP|ROCM)|(?:HIP|ROCM)_(?:ENABLED|BACKEND))_*"
)
PREDEFINED = _HIP_MACROS


class Sides:
    def __init__(self, source: Source, own_switches: Container[str]) -> None:
        self.of_branch = {source.whole: Side.SHARED}
        # Arms of an #if that tests HIP's own macros, and whose tests of CUDA's therefore mean NVIDIA.
        self.aware: set[Branch] = set()
        arms = [arm for arm in dict.fromkeys(source.branches) if arm.directive]
        conditions = {arm: condition_words(source, arm.directive) for arm in arms if arm.directive}
        heads: dict[Branch, Branch] = {}
        for arm in arms:
            heads[arm] = heads[arm.previous] if arm.previous else arm
        aware_heads = {heads[arm] for arm in arms if _AWARE.intersection(conditions[arm])}
        aware_heads |= _twins(source, heads, aware_heads, conditions)
        settled: dict[Branch | None, tuple[bool, bool]] = {None: (False, False)}
        for arm in arms:
            if heads[arm] in aware_heads:
                self.aware.add(arm)
            words, is_aware = conditions[arm], arm in self.aware
            switches = [word for word in words if word in own_switches or _SWITCH.fullmatch(word)]
            # An NVIDIA build has the switches off. One for AMD may have them either way.
            verdicts = (
                _verdict(words, _ON_AMD if is_aware else {}),
                _verdict(words, _ON_NVIDIA | dict.fromkeys(switches, False)),
            )
            before = settled[arm.previous]
            on_amd, on_nvidia = (
                not done and verdict is not False for done, verdict in zip(before, verdicts, strict=True)
            )
            settled[arm] = (before[0] or verdicts[0] is True, before[1] or verdicts[1] is True)
            own = Side.SHARED if on_amd == on_nvidia else Side.AMD if on_amd else Side.NVIDIA
            self.of_branch[arm] = combine(self.of_branch[arm.parent or source.whole], own)


def vendor_switches(source: Source) -> Iterator[str]:
    """The macros, whatever their names, under which a file includes HIP's runtime and otherwise CUDA's."""
    arms = [(source.branch_at(include.token), include.name) for include in source.includes]
    before_cuda = {arm.previous for arm, name in arms if name.startswith("cuda")}
    for arm, name in arms:
        if name.startswith("hip/") and arm in before_cuda and arm.directive:
            words = [word for word in condition_words(source, arm.directive) if word not in ("defined", "(", ")")]
            if len(words) == 1:
                yield words[0]


def combine(outer: Side, inner: Side) -> Side:
    return outer if inner is Side.SHARED or outer is Side.NVIDIA else inner


def _verdict(words: list[str], known: dict[str, bool]) -> bool | None:
    return decide(words, known.get, lambda name: int(known[name]) if name in known else None)


def _twins(
    source: Source, heads: dict[Branch, Branch], aware: set[Branch], conditions: dict[Branch, list[str]]
) -> set[Branch]:
    """`#ifdef __CUDACC__ ... #endif` right beside `#ifdef __HIPCC__ ... #endif` is an #if and its #else."""
    found = set()
    for index in range(1, len(source.directives) - 1):
        closing, opening = source.directives[index : index + 2]
        pair = [heads.get(source.branches[index - 1]), heads.get(source.branches[index + 1])]
        touches = closing.keyword == "endif" and opening.keyword[:2] == "if" and closing.next_code == opening.next_code
        for mine, other in (pair, pair[::-1]):
            if touches and mine and other in aware and {"__CUDACC__", "__NVCC__"} & set(conditions[mine]):
                found.add(mine)
    return found
