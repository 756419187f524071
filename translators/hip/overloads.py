"""What HIP has under CUDA's name, but not for each of CUDA's types."""

from portkit.translators.hip.draft import HipDraft
from portkit.translators.porting.device_names import device_names
from portkit.translators.porting.types import VECTORS

_COORDINATES = frozenset({"threadIdx", "blockIdx", "blockDim", "gridDim"})


def offer_overloads(draft: HipDraft) -> None:
    source, words, declared = draft.source, draft.words, device_names()
    names = {word for word in source.vocabulary if word in declared and declared[word].part == "math"}
    for token in source.find(names - draft.tables.plain_names) if draft.shared.is_cuda else ():
        if words[token + 1] == "(" and words[token - 1] not in (".", "->") and draft.is_ported(token):
            draft.need("portkit_hip_math.h", token)


def copy_coordinates(draft: HipDraft) -> None:
    """CUDA's `threadIdx` and its kin are values. HIP's are objects that cannot be copied into a `uint3`."""
    source, words = draft.source, draft.words
    for token in source.find(_COORDINATES & source.vocabulary):
        if words[token + 1] not in (";", ",", ")", "}", ":"):
            continue
        is_argument = words[token - 1] in ("(", ",") and words[source.parent[token]] == "("
        is_value = is_argument or words[token - 1] in ("=", "return", "{", "?", ":")
        is_builtin = is_value and token not in draft.unrenamed and not draft.is_own(token)
        if is_builtin and draft.is_ported(token) and draft.is_on_device(token):
            draft.replace(token, f"pk_{words[token]}()", "compat")
            draft.need("portkit_hip.h", token)
            draft.need(VECTORS, token)
