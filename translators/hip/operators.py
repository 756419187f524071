"""The author's operators on float2 and its kin, which CUDA leaves undefined and HIP defines element by element."""

import re
from collections.abc import Iterator

from portkit.translators.hip.draft import HipDraft
from portkit.translators.source.tokens import is_name

_VECTOR = re.compile(r"(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]|cu(?:fft)?(?:Float|Double)?Complex")
# The ones that HIP defines as no template, so that a call would be ambiguous.
_CLASHING = frozenset({"*", "/", "+=", "-=", "*=", "/=", "++", "--"})
# Clang prefers a function that has this. Dropping the author's would be wrong: `*` may be a complex product.
_PREFERRED = '__attribute__((enable_if(true, ""))) '


def vector_aliases(draft: HipDraft) -> Iterator[str]:
    words = draft.words
    for token in draft.source.find({word for word in draft.source.vocabulary if _VECTOR.fullmatch(word)}):
        if words[token - 1] == "typedef":
            yield words[token + 1]
        elif words[token - 1] == "=" and words[token - 3] == "using":
            yield words[token - 2]
        elif words[token - 2] == words[token + 1] == "":
            yield words[token - 1]


def prefer_own_operators(draft: HipDraft) -> None:
    source, words = draft.source, draft.words
    for token in source.find({"operator"} & source.vocabulary):
        symbol, parameters, function = words[token + 1], source.arguments(token + 1), draft.outline.function_at(token)
        in_macro = function is not None and function.is_macro
        if not parameters or (function and not in_macro) or not draft.is_ported(token):
            continue
        if symbol not in _CLASHING and not (in_macro and is_name(symbol)):
            continue
        types = {next((words[i] for i in parameter if words[i] != "const"), "") for parameter in parameters}
        if symbol in ("++", "--"):
            types.discard("int")
        elif len(parameters) != 2:
            continue
        name = types.pop() if len(types) == 1 else ""
        stands_for_any = function is not None and name in words[function.parameters.start : function.parameters.stop]
        head = [i for i in draft.outline.head(token) if not function or i in function.body]
        if head and (_VECTOR.fullmatch(name) or name in draft.shared.vector_aliases or stands_for_any):
            start = next((i for i in head if words[i] != "["), token)
            if words[start] != "template" and "enable_if" not in words[start:token]:
                draft.wrap(range(start, token), _PREFERRED, "", "operator")
