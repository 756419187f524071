"""What including one of ROCm's libraries takes, beyond the name of its header."""

from collections.abc import Iterable

from portkit.translators.frontend.model import Include
from portkit.translators.hip.draft import HipDraft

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


def prepare_libraries(draft: HipDraft, not_local: Iterable[Include]) -> None:
    for include in not_local:
        token, header = include.token, draft.tables.header(include.name)
        if header is None or draft.is_foreign(token) or draft.opt_outs.ignores(token):
            continue
        if header.library == "blas":
            # hipBLAS 2 takes cuBLAS's data and compute types only if asked.
            draft.lines["#ifndef HIPBLAS_V2\n#define HIPBLAS_V2\n#endif"].append(token)
        if header.library in _CAVEATS and draft.is_ported(token):
            code, message = _CAVEATS[header.library]
            draft.report("warning", code, token, message, _HELP[code])


def include_thrust_algorithms(draft: HipDraft) -> None:
    """Code often gets these through another Thrust header, and rocThrust's headers include fewer of each other."""
    for token in draft.source.find({"thrust"}) if "thrust" in draft.shared.libraries else ():
        name = draft.words[token + 2].removesuffix("_by_key").removeprefix("stable_")
        header = f"thrust/{'scan' if name in ('inclusive_scan', 'exclusive_scan') else name}.h"
        if header[7:-2] in _THRUST_HEADERS and header not in draft.shared.headers and draft.is_ported(token):
            draft.lines[f"#include <{header}>"].append(token)
