"""Thrust keeps its names in a port, which leaves what the headers lack, and the policy that a kernel cannot have."""

import functools
import re

from portkit.translators.porting.names import is_qualified, refuse
from portkit.translators.porting.shared_facts import chain
from portkit.translators.sycl.draft import SyclDraft
from portkit.translators.sycl.tables import THRUST, tables

# In a kernel, Thrust runs these in the calling thread.
_PARALLEL = (["device"], ["cuda", "par"])
# The headers have these words, though not in these scopes.
_ELSEWHERE = re.compile(r"(?:cpp::)?(?:execution_policy|optional|pointer|reference|vector)|\w+::detail|bad_alloc")


@functools.cache
def _names() -> frozenset[str]:
    parts = (header for header in tables().closure([THRUST]) if "thrust" in header)
    return frozenset(word for header in parts for word in tables().words_in(header))


def _lacks(path: list[str]) -> bool:
    return path[-1] not in _names() or bool(_ELSEWHERE.fullmatch("::".join(path)))


def port_thrust(draft: SyclDraft) -> None:
    words, has_header = draft.words, "thrust" in draft.shared.libraries
    if not has_header and "cub" not in draft.shared.libraries:
        return
    aliases = {alias for alias, space in draft.shared.namespace_aliases.items() if space == "thrust"}
    for token in draft.source.find({"thrust", *aliases} & draft.source.vocabulary):
        if is_qualified(draft, token) or words[token + 1] != "::" or not draft.is_ported(token):
            continue
        tokens = chain(words, token)
        spelled = [words[i] for i in tokens[1:]]
        if not has_header:  # CUB's headers include Thrust's.
            draft.need(THRUST, token)
        if lacking := next((count for count in range(1, min(len(spelled), 3) + 1) if _lacks(spelled[:count])), None):
            refuse(draft, "::".join(["thrust", *spelled[:lacking]]), token, tokens[lacking])
        elif spelled in _PARALLEL and words[tokens[-1] + 1] == "," and _is_in_kernel(draft, token):
            draft.replace(tokens[1], "pk_this_thread()", "thrust", tokens[-1])


def _is_in_kernel(draft: SyclDraft, token: int) -> bool:
    """A function for both sides counts if a kernel uses it, or if Thrust may be given it."""
    function = draft.function_at(token)
    if not (function and draft.runs_on_device(token)):
        return False
    return not function.has("__host__") or function.name == "operator()" or function in draft.analysis.used_by_kernels
