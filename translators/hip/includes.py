"""Replaces CUDA's headers with HIP's."""

from collections.abc import Iterable

from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.sides import Side
from portkit.translators.hip.tables import tables
from portkit.translators.source.model import Include
from portkit.translators.source.tokens import is_name

_CAVEATS = {
    "rand": ("random-sequence", "hipRAND may give other numbers than cuRAND does from the same seed"),
    "nvrtc": ("runtime-source", "source text that is compiled at run time is not ported"),
}
_CAVEATS["rand_kernel"] = _CAVEATS["rand"]
_HELP = {
    "random-sequence": "compare statistics, not values",
    "runtime-source": "put that source in a file and translate it too, and check the options given to the compiler",
}
_THRUST_HEADERS = frozenset(
    {"count", "equal", "find", "gather", "generate", "merge", "partition", "reduce", "remove", "replace", "reverse"}
    | {"scan", "scatter", "sequence", "sort", "tabulate", "transform", "transform_reduce", "unique"}
)


def port_includes(draft: HipDraft, not_local: Iterable[Include]) -> None:
    source = draft.source
    for include in not_local:
        token, header = include.token, tables().header(include.name)
        if draft.side_at(token) is Side.NVIDIA or draft.opt_outs.ignores(token):
            continue
        if header is None:
            if (
                (include.quoted or include.name.endswith((".cu", ".cuh")))
                and draft.is_live(token)
                and not include.name.startswith(("portkit_", "hip/"))
            ):
                message = f"`{include.name}` was not found, so it is not ported"
                draft.report(
                    "warning", "missing-include", token, message, "if it holds CUDA code, give its folder with -I"
                )
        elif header.is_compat and draft.is_ported(token):
            draft.compat_includes[token] = header.hip[0]
        elif hip := (tables().header(include.name, compat=False) or header).hip:
            if hip != (include.name,):
                lines = f"{source.newline}#include ".join(f"<{name}>" for name in hip)
                draft.replace(token, lines, "include")
            if header.library == "blas":
                # hipBLAS 2 takes cuBLAS's data and compute types only if asked.
                draft.lines["#ifndef HIPBLAS_V2\n#define HIPBLAS_V2\n#endif"].append(token)
        elif draft.is_ported(token):
            help = "replace what uses it, or keep it for NVIDIA under `#ifndef __HIP_PLATFORM_AMD__`"
            draft.report("error", "unsupported-header", token, f"<{include.name}> has no counterpart in HIP", help)
        if header and header.library in _CAVEATS and draft.is_ported(token):
            code, message = _CAVEATS[header.library]
            draft.report("warning", code, token, message, _HELP[code])
    for line in source.directives:
        token = line.tokens.start
        if line.keyword == "include" and is_name(draft.words[token]) and draft.is_ported(token):
            message = "a header that a macro names is not followed"
            draft.report("warning", "missing-include", token, message, "translate it too, or its whole folder")
    if "__has_include" in source.vocabulary:
        for token in source.find({"__has_include"}):
            header = tables().header(draft.words[token + 2][1:-1], compat=False)
            if header and header.hip and draft.words[token + 2][0] == "<" and draft.is_ported(token):
                draft.replace(token + 2, f"<{header.hip[0]}>", "include")


def include_thrust_algorithms(draft: HipDraft) -> None:
    """Code often gets these through another Thrust header, and rocThrust's headers include fewer of each other."""
    for token in draft.source.find({"thrust"}) if "thrust" in draft.shared.libraries else ():
        name = draft.words[token + 2].removesuffix("_by_key").removeprefix("stable_")
        header = f"thrust/{'scan' if name in ('inclusive_scan', 'exclusive_scan') else name}.h"
        if header[7:-2] in _THRUST_HEADERS and header not in draft.shared.headers and draft.is_ported(token):
            draft.lines[f"#include <{header}>"].append(token)
