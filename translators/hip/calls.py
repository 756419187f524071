"""Launches, and the calls that take a kernel. HIP keeps CUDA's <<<>>>, so most of them stay as they are."""

import re

from portkit.translators.frontend import syntax
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.shared_memory import check_dynamic_size
from portkit.translators.hip.tables import tables
from portkit.translators.porting.hazards import check_launch_site

# Where CUDA takes any kernel and HIP only `const void*`: the kernel's position among the arguments.
_TAKES_KERNEL = {
    "cudaFuncSetAttribute": 0,
    "cudaFuncSetCacheConfig": 0,
    "cudaFuncSetSharedMemConfig": 0,
    "cudaFuncGetAttributes": 1,
    "cudaLaunchKernel": 0,
}
# Where CUDA takes a device's variable and HIP only its address.
_TAKES_SYMBOL = {
    f"cudaGraph{call}{direction}Symbol": position + (direction == "From")
    for call, position in (("AddMemcpyNode", 4), ("MemcpyNodeSetParams", 1), ("ExecMemcpyNodeSetParams", 2))
    for direction in ("To", "From")
}
# The position from which a call's arguments are lists of strings.
_TAKES_STRINGS = {"nvrtcCompileProgram": 2, "nvrtcCreateProgram": 4}
_LAUNCH = re.compile(r"<\s*<\s*<")


def port_calls(draft: HipDraft) -> None:
    source = draft.source
    for launch in source.launches(range(len(source.words))) if _LAUNCH.search(source.text) else ():
        token = launch.opener.start
        if not draft.is_ported(token):
            continue
        draft.replace(token, "<<<", "launch", launch.opener[-1])
        draft.replace(launch.closer.start, ">>>", "launch", launch.closer[-1])
        check_launch_site(draft, token, launch.closer[-1])
        configuration = source.split(range(launch.opener.stop, launch.closer.start))
        for size in (each for each in configuration[:2] if draft.words[each.start] == "{"):
            draft.before(size.start, "dim3", "launch")
        if configuration[2:] and source.spelling(configuration[2]) != "0":
            _check_shared(draft, token, 2, warn_if_unknown=False)
    for token in source.find(draft.surroundings.launch_macros & source.vocabulary, source.code):
        check_launch_site(draft, token, token)
    for token in source.find(set(_TAKES_KERNEL) & source.vocabulary):
        name, arguments = draft.words[token], source.arguments(token)
        if not arguments or len(arguments) < 2 or not draft.is_ported(token) or not draft.is_in_body(token):
            continue
        kernel = arguments[_TAKES_KERNEL[name]]
        if kernel and name not in tables().provided and "void" not in draft.words[kernel.start : kernel.start + 5]:
            draft.wrap(kernel, "reinterpret_cast<const void*>(", ")", "launch")
        if source.spelling(arguments[-2]).endswith("MaxDynamicSharedMemorySize") and arguments[-1]:
            _check_shared(draft, token, -1, warn_if_unknown=True)


def port_symbols(draft: HipDraft) -> None:
    for token in draft.source.find(_TAKES_SYMBOL) if draft.shared.is_cuda else ():
        for symbol in (draft.source.arguments(token) or [])[_TAKES_SYMBOL[draft.words[token]] :][:1]:
            if symbol and draft.is_ported(token) and draft.is_in_body(token):
                draft.wrap(symbol, "pk_symbol(", ")", "compat")
                draft.need("portkit_runtime.h", token)


def port_string_lists(draft: HipDraft) -> None:
    """NVRTC takes `const char* const*`, where HIP 6 takes `const char**` and so refuses a `char**`."""
    for token in draft.source.find(_TAKES_STRINGS):
        arguments = draft.source.arguments(token) or []
        for strings in filter(None, arguments[_TAKES_STRINGS[draft.words[token]] :]):
            is_null = draft.source.spelling(strings) in ("0", "NULL", "nullptr")
            if not is_null and draft.is_ported(token) and draft.is_in_body(token):
                draft.wrap(strings, "const_cast<const char**>(static_cast<const char* const*>(", "))", "nvrtc")


def _check_shared(draft: HipDraft, token: int, position: int, warn_if_unknown: bool) -> None:
    """`token` starts a launch's brackets, or a call, among whose arguments the size is."""
    for use in draft.uses(token):
        if (function := draft.analysis.function_at(use)) is None or not function.outermost.is_live:
            continue
        lists = [each.configuration for each in function.find(syntax.Launch) if each.token == use]
        lists += [each.arguments for each in function.find(syntax.Call) if each.token == use]
        for size in (each[position] for each in lists if len(each) > 2):
            check_dynamic_size(draft.surroundings.drafts[function.source], function, size, warn_if_unknown)
