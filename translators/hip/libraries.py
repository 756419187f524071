"""Where the ports of cuRAND, cuBLASLt and NVML take more than other names."""

from portkit.translators.hip.draft import HipDraft
from portkit.translators.porting.random_numbers import report_other_numbers

_HEADERS = {"rand": "hiprand/hiprand.h", "rand_kernel": "hiprand/hiprand_kernel.h"}


def include_hiprand(draft: HipDraft) -> None:
    """portkit's headers take the place of cuRAND's, so hipRAND is included where it is still used."""
    if draft.shared.libraries.isdisjoint(_HEADERS):
        return
    table = draft.tables
    rows = {name: table.names[name] for name in draft.source.vocabulary.intersection(table.names)}
    left = {name for name, row in rows.items() if row.library in _HEADERS and row.ported and name not in table.provided}
    for token in draft.source.find(left):
        if draft.is_ported(token) and not draft.is_own(token) and draft.words[token - 1] not in (".", "->"):
            draft.lines[f"#include <{_HEADERS[rows[draft.words[token]].library]}>"].append(token)
    if draft.source.path.suffix == ".c":
        names = {"curandCreateGenerator", "curandCreateGeneratorHost"}
        message = "is left to hipRAND in a C file, and gives other numbers than cuRAND does from the same seed"
        for token in report_other_numbers(draft, names, message, "create it in a C++ file, use `portkit exec`, or "):
            draft.need("portkit_hip_rand_host.h", token)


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
