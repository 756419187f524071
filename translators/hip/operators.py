"""The author's overloads of the functions that CUDA leaves undefined and HIP defines."""

import re

from portkit.translators.frontend.tokens import is_name
from portkit.translators.hip.draft import HipDraft
from portkit.translators.porting import leniency
from portkit.translators.porting.draft import NVCC_OVERLOADS

_ATOMIC = re.compile(r"atomic(?:Add|Sub|Min|Max|Exch|CAS|And|Or|Xor)(?:_system)?")
_NUMBER = re.compile(r"float|double|u?int|unsigned|u?short|long|u?int\d+_t|size_t")
# Between two functions that fit equally well, Clang takes the one that has this.
_PREFERRED = "PK_PREFERRED"


def prefer_own_atomics(draft: HipDraft) -> None:
    """Many programs have their own `atomicMax(float*, float)`, which would be a second definition of HIP's."""
    source, words = draft.source, draft.words
    for token in source.find({word for word in source.vocabulary if _ATOMIC.fullmatch(word)}, source.code):
        parameters = source.arguments(token)
        if not parameters or draft.function_at(token) or not draft.is_ported(token):
            continue
        type = next((words[i] for i in parameters[0] if words[i] != "const"), "")
        start = next((i for i in source.head(token) if words[i] != "["), token)
        is_plain = words[start] not in ("template", "extern") and _PREFERRED not in words[start:token]
        if _NUMBER.fullmatch(type) and is_name(words[token - 1]) and is_plain:
            draft.wrap(range(start, token), f"{_PREFERRED} ", "", "operator")
            draft.need(leniency.HEADER, token)


def prefer_own_extremes(draft: HipDraft) -> None:
    """HIP has templates of `min` and `max` for any type, and CUDA has none."""
    if NVCC_OVERLOADS.isdisjoint(draft.source.vocabulary) or draft.is_native:
        return
    named = (each for name in NVCC_OVERLOADS for each in draft.program.candidates(name, draft.source))
    templates = (each for each in named if each.source is draft.source and each.is_template and not each.owner)
    own = (each for each in templates if each.has("__device__") and each.template and not each.signature.owner)
    places = (draft.program.written(range(each.start, each.tokens.stop)) for each in own)
    for start in sorted({each.start for each in places if each}):
        if draft.is_ported(start) and draft.words[start] != _PREFERRED:
            draft.before(start, f"{_PREFERRED} ", "operator")
            draft.need(leniency.HEADER, start)
