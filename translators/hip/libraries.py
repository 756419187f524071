"""Where the ports of cuRAND, cuBLASLt and NVML take more than other names."""

import re

from portkit.translators.hip.draft import HipDraft

_OTHER_NUMBERS = re.compile(
    r"curand(?:CreateGenerator(?:Host)?|State(?:Mtgp32|(?:Scrambled)?Sobol\d+)(?:_t)?|_(?:poisson|discrete)4?)"
)
_HEADERS = {"rand": "hiprand/hiprand.h", "rand_kernel": "hiprand/hiprand_kernel.h"}
_OWN = ("portkit_rand.h", "portkit_hip_rand.h")


def check_random_numbers(draft: HipDraft) -> None:
    """portkit_rand.h takes the place of cuRAND's header for kernels, so hipRAND is included where it is still used."""
    if draft.shared.libraries.isdisjoint(_HEADERS):
        return
    table, reported = draft.tables, set()
    rows = {name: table.names[name] for name in draft.source.vocabulary.intersection(table.names)}
    for token in draft.source.find({name for name, row in rows.items() if row.library in _HEADERS and row.ported}):
        name = draft.words[token]
        if not draft.is_ported(token) or draft.is_own(token) or draft.words[token - 1] in (".", "->"):
            continue
        library, is_provided = rows[name].library, name in table.provided and table.provided[name].header in _OWN
        if not is_provided and (library == "rand_kernel" or "curand.h" not in draft.shared.headers):
            draft.lines[f"#include <{_HEADERS[library]}>"].append(token)
        if _OTHER_NUMBERS.fullmatch(name) and (place := (name, draft.source.branch_at(token))) not in reported:
            reported.add(place)
            message = f"`{name}` is left to hipRAND, which gives other numbers than cuRAND does from the same seed"
            help = "if any random numbers will do, pass --allow random-sequence"
            draft.report("error", "random-sequence", token, message, help)


def check_handles(draft: HipDraft) -> None:
    """cuBLASLt takes cuBLAS's handle too. Both of ROCm's are `void*`, so the same cast would build, and then crash."""
    words = draft.words
    for token in draft.source.find({"cublasLtHandle_t"}):
        is_cast = words[token - 2] == "reinterpret_cast" or words[token - 1 : token + 2 : 2] == ["(", ")"]
        has_other = not draft.source.vocabulary.isdisjoint(("cublasHandle_t", "getCurrentCUDABlasHandle"))
        if (
            is_cast
            and has_other
            and words[token - 2] != "sizeof"
            and words[token + 2] != ";"
            and draft.is_ported(token)
        ):
            message = "hipBLASLt cannot use a handle of hipBLAS's"
            draft.report("error", "signature", token, message, "make one with cublasLtCreate")


def share_capability(draft: HipDraft) -> None:
    """NVML must report the compute capability that the runtime's queries do."""
    for token in filter(draft.is_ported, draft.source.find({"nvmlDeviceGetCudaComputeCapability"})):
        draft.need(draft.language.device_queries, token)
