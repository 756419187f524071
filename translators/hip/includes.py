"""What including one of ROCm's libraries takes, beyond the name of its header."""

from collections.abc import Iterable

from portkit.translators.frontend.model import Include
from portkit.translators.hip.draft import HipDraft

# hipBLAS takes cuBLAS's data, compute and half types only if asked.
_BLAS_OPTIONS = ("HIPBLAS_V2", "HIPBLAS_USE_HIP_HALF")
_THRUST_HEADERS = frozenset(
    {"count", "equal", "find", "gather", "generate", "merge", "partition", "reduce", "remove", "replace", "reverse"}
    | {"scan", "scatter", "sequence", "sort", "tabulate", "transform", "transform_reduce", "unique"}
)


def prepare_libraries(draft: HipDraft, not_local: Iterable[Include]) -> None:
    for include in not_local:
        token, header = include.token, draft.tables.header(include.name)
        if header is None or draft.is_foreign(token) or draft.opt_outs.ignores(token):
            continue
        if header.library == "blas" or "hipblas/hipblas.h" in header.ported:
            for option in _BLAS_OPTIONS:
                draft.lines[f"#ifndef {option}\n#define {option}\n#endif"].append(token)
        if header.library == "nvrtc" and draft.is_ported(token):
            help = "put that source in a file and translate it too, and check the options given to the compiler"
            message = "source text that is compiled at run time is not ported"
            draft.report("warning", "runtime-source", token, message, help)


def include_thrust_algorithms(draft: HipDraft) -> None:
    """Code often gets these through another Thrust header, and rocThrust's headers include fewer of each other."""
    for token in draft.source.find({"thrust"}) if "thrust" in draft.shared.libraries else ():
        name = draft.words[token + 2].removesuffix("_by_key").removeprefix("stable_")
        header = f"thrust/{'scan' if name in ('inclusive_scan', 'exclusive_scan') else name}.h"
        if header[7:-2] in _THRUST_HEADERS and header not in draft.shared.headers and draft.is_ported(token):
            draft.lines[f"#include <{header}>"].append(token)
