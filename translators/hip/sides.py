"""Which branches of an #if the author has already given to AMD, or kept for NVIDIA."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum

from portkit.translators.frontend.conditions import condition_words, decide
from portkit.translators.frontend.constants import evaluate
from portkit.translators.frontend.macros import Macro, definition
from portkit.translators.frontend.model import Branch, Source
from portkit.translators.frontend.tokens import Directive


class Side(Enum):
    SHARED = "shared"
    AMD = "amd"
    NVIDIA = "nvidia"


_HIP_MACROS = ("__HIP__", "__HIPCC__", "__HIP_PLATFORM_AMD__", "__HIP_PLATFORM_HCC__")
_HIP_DEVICE = ("__HIP_DEVICE_COMPILE__", "__AMDGCN__", "__AMDGPU__", "__AMDGCN_WAVEFRONT_SIZE", "__HIPCC_RTC__")
_HIP_ON_NVIDIA = ("__HIP_PLATFORM_NVIDIA__", "__HIP_PLATFORM_NVCC__")
_CUDA_MACROS = ("__CUDACC__", "__NVCC__", "__CUDA_ARCH__", "__CUDA__", "__CUDACC_RTC__", "__CUDACC_VER_MAJOR__")
_AWARE = frozenset(_HIP_MACROS + _HIP_DEVICE + _HIP_ON_NVIDIA)
_ON_AMD = dict.fromkeys(_HIP_ON_NVIDIA + _CUDA_MACROS) | dict.fromkeys(_HIP_MACROS, 1)
_ON_NVIDIA = dict.fromkeys(_HIP_MACROS + _HIP_DEVICE)
# A project's own switch, such as USE_ROCM.
_SWITCH = re.compile(
    r"(?!(?:\w*_)?(?:NO|NOT|DONT)_)\w*?(?:(?:USE|HAVE|HAS|WITH|ENABLE|BACKEND)_(?:HIP|ROCM)|(?:HIP|ROCM)_(?:ENABLED|BACKEND))_*"
)
_MOST_ROUNDS = 3
# The value of a macro that is no number.
_OTHER = -1
_Known = dict[str, int | None]
PREDEFINED = _HIP_MACROS


@dataclass(frozen=True)
class _Builds:
    """What is known of macros in a build for each vendor: an integer if one is defined, and None if it is not."""

    on_amd: Mapping[str, int | None]
    on_nvidia: Mapping[str, int | None]
    # The project's own macros for AMD builds, which are off on NVIDIA and may be either way on AMD.
    switches: Container[str]


class Sides:
    def __init__(self, source: Source, builds: _Builds) -> None:
        self.of_branch = {source.whole: Side.SHARED}
        # Branches of an #if that tests HIP's own macros, and whose tests of CUDA's therefore mean NVIDIA.
        self.aware: set[Branch] = set()
        # Those that every AMD build compiles, and those of an #if that turns on a switch which was not given.
        self.sure_on_amd, self.switched = {source.whole}, set[Branch]()
        # Where conditions name such a switch.
        self.switch_tokens: list[int] = []
        branches = [branch for branch in dict.fromkeys(source.branches) if branch.directive]
        conditions = {each: condition_words(source, each.directive) for each in branches if each.directive}
        aware = {each.first for each in branches if _AWARE.intersection(conditions[each])}
        aware |= _twins(source, aware, conditions) | _choosing_runtime(source, conditions)
        settled: dict[Branch | None, tuple[bool, bool]] = {None: (False, False)}
        for branch in branches:
            words, parent = conditions[branch], branch.parent or source.whole
            self.aware.update([branch] if branch.first in aware else [])
            switches = {word for word in words if word in builds.switches or _SWITCH.fullmatch(word)}
            on_amd = {**(_ON_AMD if branch in self.aware else {}), **builds.on_amd}
            on_nvidia = {**_ON_NVIDIA, **dict.fromkeys(switches), **builds.on_nvidia}
            verdicts, before = (_verdict(words, on_amd), _verdict(words, on_nvidia)), settled[branch.previous]
            for_amd, for_nvidia = (not done and each is not False for done, each in zip(before, verdicts, strict=True))
            settled[branch] = (before[0] or verdicts[0] is True, before[1] or verdicts[1] is True)
            own = Side.SHARED if for_amd == for_nvidia else Side.AMD if for_amd else Side.NVIDIA
            self.of_branch[branch] = combine(self.of_branch[parent], own)
            is_open = any(word in on_nvidia and word not in on_amd and word not in _AWARE for word in words)
            if is_open or branch.previous in self.switched or parent in self.switched:
                self.switched.add(branch)
            elif for_amd and verdicts[0] and (parent in self.sure_on_amd or self.of_branch[parent] is Side.SHARED):
                self.sure_on_amd.add(branch)
            if branch.directive:
                self.switch_tokens += source.among(
                    switches - on_amd.keys() - builds.on_nvidia.keys(), branch.directive.tokens
                )


def find_sides(sources: Sequence[Source], given: Mapping[str, Macro]) -> dict[Source, Sides]:
    """`given` are the macros of every unit's build. One that a vendor's branches define tells the vendor too."""
    switches = {name for source in sources for name in vendor_switches(source)}
    switched_on = {name: _value(macro) for name, macro in given.items() if name in switches or _SWITCH.fullmatch(name)}
    builds = _Builds(switched_on, {}, switches)
    sides = {source: Sides(source, builds) for source in sources}
    for _ in range(_MOST_ROUNDS):
        on_amd, on_nvidia = _derived(sides, given)
        fresh = (on_amd.keys() - builds.on_amd.keys()) | (on_nvidia.keys() - builds.on_nvidia.keys())
        builds = _Builds({**on_amd, **switched_on}, on_nvidia, switches)
        if not (changed := [each for each in sources if any(_tests(each, line, fresh) for line in each.directives)]):
            break
        sides |= {source: Sides(source, builds) for source in changed}
    return sides


def _tests(source: Source, line: Directive, names: Set[str]) -> bool:
    return line.keyword.startswith(("if", "elif")) and not names.isdisjoint(
        source.words[line.tokens.start : line.tokens.stop]
    )


@dataclass(frozen=True)
class _Definition:
    """Or an #undef, which has no macro."""

    macro: Macro | None
    branch: Branch
    side: Side
    is_sure_on_amd: bool


def _derived(sides: Mapping[Source, Sides], given: Container[str]) -> tuple[_Known, _Known]:
    """The macros that only one vendor's branches define, or that each's define otherwise."""
    found: dict[str, list[_Definition]] = defaultdict(list)
    for source, own in sides.items():
        for line, branch in zip(source.directives, source.branches, strict=True):
            if line.keyword in ("define", "undef"):
                macro = definition(source, line) if line.keyword == "define" else None
                found[source.words[line.tokens.start]].append(
                    _Definition(macro, branch, own.of_branch[branch], branch in own.sure_on_amd)
                )
    on_amd: _Known = {}
    on_nvidia: _Known = {}

    def value(macro: Macro) -> int:
        """One that names a vendor, as in `#define VENDOR VENDOR_AMD`, is tested along with that name."""
        named = found.get(macro.body[0], []) if len(macro.body) == 1 else []
        if len(named) == 1 and named[0].macro and (number := _value(named[0].macro)) != _OTHER:
            on_amd[macro.body[0]] = on_nvidia[macro.body[0]] = number
            return number
        return _value(macro)

    for name, places in found.items():
        amds = [each for each in places if each.side is Side.AMD]
        # The other branch of an open switch is NVIDIA's, whatever else may compile it.
        chains = {each.branch.first for each in amds}
        nvidias = [
            each
            for each in places
            if each.side is Side.NVIDIA or (each.side is Side.SHARED and each.branch.first in chains)
        ]
        if (
            name in given
            or len(amds) + len(nvidias) < len(places)
            or len(nvidias) > 1
            or not all(each.macro for each in places)
        ):
            continue
        amd, nvidia = (next((value(one.macro) for one in each if one.macro), None) for each in (amds, nvidias))
        if not amds:  # NVIDIA's build may not define it either, so what it leaves out is for both.
            on_amd[name] = None
        elif nvidia not in (amd, _OTHER):
            on_nvidia[name] = nvidia
            on_amd |= {name: amd} if len(amds) == 1 and amds[0].is_sure_on_amd and amd != _OTHER else {}
    return on_amd, on_nvidia


def _value(macro: Macro) -> int:
    value = evaluate(macro.body or ("1",), lambda _: None)
    return _OTHER if value is None else value


def _choosing_runtime(source: Source, conditions: Mapping[Branch, list[str]]) -> set[Branch]:
    """An #if with HIP's runtime in its #else tests for NVIDIA, and so does one that defines what it tests."""
    branches = (source.branch_at(line.token) for line in source.includes if line.name.startswith("hip/hip_runtime"))
    found = {each.first for each in branches if each.previous}
    tested = {word for each in found for word in conditions[each]}
    defining = (
        branch.first
        for line, branch in zip(source.directives, source.branches, strict=True)
        if line.keyword == "define" and source.words[line.tokens.start] in tested
    )
    return {each for each in (*found, *defining) if not set(conditions.get(each, ())).isdisjoint(_CUDA_MACROS)}


def vendor_switches(source: Source) -> Iterator[str]:
    """The macros, whatever their names, under which a file includes HIP's runtime and otherwise CUDA's."""
    branches = [(source.branch_at(include.token), include.name) for include in source.includes]
    before_cuda = {branch.previous for branch, name in branches if name.startswith("cuda")}
    for branch, name in branches:
        if name.startswith("hip/") and branch in before_cuda and branch.directive:
            words = [word for word in condition_words(source, branch.directive) if word not in ("defined", "(", ")")]
            if len(words) == 1:
                yield words[0]


def combine(outer: Side, inner: Side) -> Side:
    return outer if inner is Side.SHARED or outer is Side.NVIDIA else inner


def _verdict(words: list[str], known: Mapping[str, int | None]) -> bool | None:
    return decide(
        words,
        lambda name: known[name] is not None if name in known else None,
        lambda name: known[name] or 0 if name in known else None,
    )


def _twins(source: Source, aware: set[Branch], conditions: dict[Branch, list[str]]) -> set[Branch]:
    """`#ifdef __CUDACC__ ... #endif` right beside `#ifdef __HIPCC__ ... #endif` is an #if and its #else."""
    found = set()
    for index in range(1, len(source.directives) - 1):
        closing, opening = source.directives[index : index + 2]
        if closing.keyword == "endif" and opening.keyword[:2] == "if" and closing.next_code == opening.next_code:
            pair = [source.branches[index - 1].first, source.branches[index + 1].first]
            for mine, other in (pair, pair[::-1]):
                if other in aware and {"__CUDACC__", "__NVCC__"} & set(conditions.get(mine, ())):
                    found.add(mine)
    return found
