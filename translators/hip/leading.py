"""The headers that must come before any of HIP's, since they put CUDA's types and errors in the place of HIP's."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from portkit.translators.frontend.model import Include, Source
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.sides import Side
from portkit.translators.hip.tables import LAST_ERROR
from portkit.translators.porting.includes import SYSTEM_HEADER
from portkit.translators.porting.types import HALF, VECTORS, first_use, names_of

_BRANCHES = "portkit_hip_branches.h"
_LIBRARIES = "portkit_hip_libraries.h"
# Their interfaces hold vectors under other names, such as cufftComplex.
_WITH_VECTORS = frozenset({"blas", "blaslt", "fft", "rand", "rand_kernel", "solver", "sparse"})
# These include HIP's half types.
_ROCM_LIBRARIES = _WITH_VECTORS | {"cub", "thrust", "nccl", "torch"}
_ROCM_HEADER = re.compile(r"(?:torch|ATen|c10|hip\w+|roc\w+)/|hip/hip_(?:bf|fp|ext)")
_READS_LAST_ERROR = frozenset({"cudaGetLastError", "cudaPeekAtLastError", "CubDebug", "CubDebugExit"})
_HALF_OPTION = re.compile(r"(?:__)?CUDA_NO_(?:HALF|BFLOAT16)\w*")


@dataclass(frozen=True)
class _Uses:
    """What one file brings to each unit that holds it."""

    vectors: bool
    halves: bool
    hip_branches: bool
    half_options: Sequence[str]


def settle_leading(units: Mapping[HipDraft, Sequence[HipDraft]]) -> None:
    """A unit that needs none of them is left with HIP's plain header."""
    ported = {root: unit for root, unit in units.items() if root.shared.libraries and not root.is_native}
    uses = {draft: _uses_of(draft) for draft in {draft for unit in ported.values() for draft in unit}}
    # An error that one unit makes may be read in another.
    keeps_last_error = any(first_use(draft, _READS_LAST_ERROR) is not None for draft in uses)
    for root, unit in ported.items():
        _settle_types(root, [uses[draft] for draft in unit])
        root.leading += [LAST_ERROR] * (keeps_last_error or not root.settings.is_whole_program)


def lead_from_headers(
    units: Mapping[HipDraft, Sequence[HipDraft]], outside: Mapping[Source, Sequence[Include]]
) -> None:
    """A host file that meets CUDA only in the project's headers needs no change, if those can lead in its place."""
    wanted: dict[HipDraft, set[tuple[str, ...]]] = defaultdict(set)
    for root, unit in units.items():
        for draft in unit:
            wanted[draft].add((*root.leading_options, *root.leading))
    names = {draft: [line.name for line in outside[draft.source]] for draft in wanted}
    meeting = {draft for draft in wanted if _meets_cuda(draft, names[draft])}
    # Any header that is neither the project's nor the system's might include HIP's.
    unsure = {draft for draft in wanted.keys() - meeting if not all(map(SYSTEM_HEADER.fullmatch, names[draft]))}
    for root, unit in units.items():
        headers = meeting.intersection(unit)
        if not headers or root.shared.is_cuda or root.leading_options or unsure.intersection(unit):
            continue
        can_lead = all(len(wanted[each]) == 1 and each not in units and not each.is_native for each in headers)
        if can_lead and (root.source.path.suffix == ".c" or not any(map(_gets_in_the_way, unit))):
            for header in headers:
                header.leading = root.leading
            root.leading = []


def _gets_in_the_way(draft: HipDraft) -> bool:
    """Of C++ that comes later: it includes a header inside `extern "C"` or the like, or has a macro that may clash."""
    source = draft.source
    defined = (draft.words[line.tokens.start] for line in source.directives if line.keyword == "define")
    clashes = any(name in draft.tables.words and name[:1] != "_" for name in defined)
    return clashes or not all(source.is_at_file_scope(line.directive) for line in source.includes)


def _meets_cuda(draft: HipDraft, included: Sequence[str]) -> bool:
    return any(draft.needs.values()) or bool(draft.compat_includes) or any(map(draft.tables.header, included))


def _uses_of(draft: HipDraft) -> _Uses:
    # HIP's dim3 will do by itself. A macro may paste any name together.
    if names_vectors := first_use(draft, names_of(VECTORS) - {"dim3"} | {"##"}) is not None:
        _include_vectors(draft)
    needed = draft.tables.closure(name for name in draft.headers if name in draft.tables.support)
    has_branches = draft.side is Side.AMD or Side.AMD in draft.sides.of_branch.values()
    return _Uses(names_vectors or VECTORS in needed, _uses_halves(draft), has_branches, _half_options(draft))


def _settle_types(root: HipDraft, uses: Sequence[_Uses]) -> None:
    if not (any(each.vectors for each in uses) or root.shared.libraries & _WITH_VECTORS):
        return
    has_branches = any(each.hip_branches for each in uses)
    has_rocm = bool(root.shared.libraries & _ROCM_LIBRARIES) or any(map(_ROCM_HEADER.match, root.shared.headers))
    root.leading = [_BRANCHES if has_branches else _LIBRARIES if has_rocm else VECTORS]
    # A library that portkit does not know might include HIP's half types too.
    may_meet_hips = has_branches or any("/" in name for name in root.shared.headers)
    if has_rocm or (may_meet_hips and any(each.halves for each in uses)):
        root.leading.append(HALF)
        root.leading_options = [line for each in uses for line in each.half_options]


def leading_lines(root: HipDraft, is_cuda: bool, path_to: Callable[[str], str]) -> str:
    lines = [*root.leading_options, *(f'#include "{path_to(name)}"' for name in root.leading)]
    # Host code may also be built with no GPU in mind.
    return "\n".join(lines if is_cuda else ["#if defined(__HIP__) || defined(__HIP_PLATFORM_AMD__)", *lines, "#endif"])


def _include_vectors(draft: HipDraft) -> None:
    """So that a unit which was not translated along with this file gets them too, or fails to build."""
    for include in draft.source.includes:
        header = draft.tables.header(include.name)
        if header and header.library == "runtime" and draft.is_ported(include.token):
            start = draft.source.starts[include.token]
            draft.edits = [edit for edit in draft.edits if edit.start != start]
            draft.compat_includes[include.token] = VECTORS


def _uses_halves(draft: HipDraft) -> bool:
    uses = [
        *draft.compat_includes.items(),
        *((token, name) for name, tokens in draft.needs.items() for token in tokens),
    ]
    headers = {name for token, name in uses if name in draft.tables.support and draft.is_live(token)}
    return HALF in draft.tables.closure(headers)


def _half_options(draft: HipDraft) -> list[str]:
    """The header now comes ahead of the lines that configure it. PyTorch's build sets HIP's macros in CUDA's place."""
    lines = []
    for directive in draft.source.directives:
        token = directive.tokens.start
        name = draft.words[token]
        if _HALF_OPTION.fullmatch(name) and draft.is_ported(token) and draft.is_live(token):
            if directive.keyword == "undef":
                lines += [f"#undef {name}", f"#undef {name.replace('CUDA', 'HIP')}"]
            elif directive.keyword == "define":
                lines += [f"#undef {name}", draft.source.text[directive.start : directive.end].strip()]
    return lines
