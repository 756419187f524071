"""Launches, and the calls that take a kernel. HIP keeps CUDA's <<<>>>, so most of them stay as they are."""

import math
import re
from collections import Counter

from portkit.translators.frontend.outline import Function
from portkit.translators.frontend.values import constant, size_of
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.tables import tables
from portkit.translators.porting.hazards import check_launch_site

SHARED_LIMIT = 64 * 1024
# Where CUDA takes any kernel and HIP only `const void*`: the kernel's position among the arguments.
_TAKES_KERNEL = {
    "cudaFuncSetAttribute": 0,
    "cudaFuncSetCacheConfig": 0,
    "cudaFuncSetSharedMemConfig": 0,
    "cudaFuncGetAttributes": 1,
    "cudaLaunchKernel": 0,
}
# The position from which a call's arguments are lists of strings.
_TAKES_STRINGS = {"nvrtcCompileProgram": 2, "nvrtcCreateProgram": 4}
_LAUNCH = re.compile(r"<\s*<\s*<")
_SHRINK = "use smaller tiles or fewer stages"


def port_calls(draft: HipDraft) -> None:
    source = draft.source
    for launch in draft.outline.launches() if _LAUNCH.search(source.text) else ():
        token = launch.opener.start
        if not draft.is_ported(token):
            continue
        draft.replace(token, "<<<", "launch", launch.opener[-1])
        draft.replace(launch.closer.start, ">>>", "launch", launch.closer[-1])
        check_launch_site(draft, token, launch.closer[-1])
        if len(launch.configuration) > 2 and launch.configuration[2]:
            _check_shared(draft, launch.configuration[2], warn_if_unknown=False)
    for token in source.find(draft.surroundings.launch_macros & source.vocabulary, source.code):
        check_launch_site(draft, token, token)
    _check_static_shared(draft)
    for token in source.find(set(_TAKES_KERNEL) & source.vocabulary):
        name, arguments = draft.words[token], source.arguments(token)
        if not arguments or len(arguments) < 2 or not draft.is_ported(token) or not draft.outline.function_at(token):
            continue
        kernel = arguments[_TAKES_KERNEL[name]]
        if kernel and name not in tables().provided and "void" not in draft.words[kernel.start : kernel.start + 5]:
            draft.wrap(kernel, "reinterpret_cast<const void*>(", ")", "launch")
        if source.spelling(arguments[-2]).endswith("MaxDynamicSharedMemorySize") and arguments[-1]:
            _check_shared(draft, arguments[-1], warn_if_unknown=True)


def port_string_lists(draft: HipDraft) -> None:
    """NVRTC takes `const char* const*`, where HIP 6 takes `const char**` and so refuses a `char**`."""
    for token in draft.source.find(_TAKES_STRINGS):
        arguments = draft.source.arguments(token) or []
        for strings in filter(None, arguments[_TAKES_STRINGS[draft.words[token]] :]):
            is_null = draft.source.spelling(strings) in ("0", "NULL", "nullptr")
            if not is_null and draft.is_ported(token) and draft.outline.function_at(token):
                draft.wrap(strings, "const_cast<const char**>(static_cast<const char* const*>(", "))", "nvrtc")


def _check_static_shared(draft: HipDraft) -> None:
    source, words = draft.source, draft.words
    totals: Counter[Function | None] = Counter()
    for token in source.find({"__shared__"} & source.vocabulary, source.code):
        statement = range(token, draft.outline.statement_end(token))
        brackets = [i for i in source.level(token, statement.stop) if words[i] == "["]
        if not brackets or not draft.is_ported(token) or not draft.is_live(token):
            continue
        element = size_of(words[token : brackets[0] - 1]) or 0
        for part in source.split(statement):
            sizes = [source.inside(i) for i in brackets if i in part]
            counts = [constant(draft.outline, size, draft.surroundings.macros) or 0 for size in sizes]
            totals[draft.outline.function_at(token)] += element * math.prod(counts)
        if (total := totals[draft.outline.function_at(token)]) > SHARED_LIMIT:
            _too_much(draft, total, statement)


def _too_much(draft: HipDraft, size: int, tokens: range) -> None:
    message = f"this asks for {size} bytes of shared memory, and a gfx942 block has {SHARED_LIMIT}"
    draft.report("error", "shared-memory", tokens.start, message, _SHRINK, tokens[-1])


def _check_shared(draft: HipDraft, size: range, warn_if_unknown: bool) -> None:
    value = constant(draft.outline, size, draft.surroundings.macros)
    if value is not None and value > SHARED_LIMIT:
        _too_much(draft, value, size)
    elif value is None and warn_if_unknown:
        message = (
            f"this raises the limit on shared memory, and will fail above the {SHARED_LIMIT} bytes that gfx942 has"
        )
        draft.report("warning", "shared-memory", size.start, message, f"check the size, and {_SHRINK}", size[-1])
