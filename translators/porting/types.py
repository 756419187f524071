"""The types that a port gets from the compatibility headers under CUDA's own names, with all that works on them."""

import functools

from portkit.translators.porting.device_names import device_names
from portkit.translators.porting.draft import PortDraft

VECTORS = "portkit_vectors.h"
HALF = "portkit_half.h"
_COMPLEX = "portkit_complex.h"
_HEADERS = {
    "vectors": VECTORS,
    "half": HALF,
    "bfloat16": HALF,
    "fp8": "portkit_fp8.h",
    "complex": _COMPLEX,
}
# Other headers of CUDA's and of PyTorch's include these types' own, so a program need not.
_BROUGHT_BY = {
    HALF: frozenset({"blas", "blaslt", "sparse", "solver", "cub", "thrust", "nccl", "groups", "torch"}),
    _COMPLEX: frozenset({"blas", "blaslt", "sparse", "solver", "fft", "torch"}),
}


@functools.cache
def names_of(header: str) -> frozenset[str]:
    return frozenset(name for name, row in device_names().items() if _HEADERS.get(row.part) == header)


def first_use(draft: PortDraft, names: frozenset[str]) -> int | None:
    """A live use of one of the names, or else any."""
    uses = [token for token in draft.source.find(names & draft.source.vocabulary) if draft.is_ported(token)]
    return next((token for token in uses if draft.is_live(token)), next(iter(uses), None))


def include_types(draft: PortDraft) -> None:
    """For a file that gets them through some other header."""
    has_torch = any(name.startswith(("torch/", "ATen/", "c10/")) for name in draft.shared.headers)
    libraries = draft.shared.libraries | ({"torch"} if has_torch else set())
    included = {draft.tables.compat_includes.get(name) for name in draft.shared.headers}
    # The unit may include cuComplex.h only after it has used those types. Halves lead such a unit.
    for line in draft.source.includes if _COMPLEX in included else ():
        found = draft.tables.header(line.name)
        if (
            found
            and found.ported
            and found.library in _BROUGHT_BY[_COMPLEX] - {"torch"}
            and draft.is_ported(line.token)
        ):
            draft.need(_COMPLEX, line.token)
    for header in set(_HEADERS.values()) - {VECTORS} - included:
        is_brought = libraries & _BROUGHT_BY.get(header, frozenset())
        names = names_of(header) & draft.source.vocabulary
        names = frozenset(name for name in names if is_brought or (libraries and name.startswith("__")))
        # A variable may be called `half`.
        names = frozenset(name for name in names if not all(map(draft.is_own, draft.source.find({name}))))
        if (token := first_use(draft, names)) is not None:
            draft.need(header, token)
