"""The author's overloads of what CUDA leaves undefined and HIP defines: operators on vectors, and atomics."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from portkit.translators.frontend.tokens import is_name
from portkit.translators.hip.draft import HipDraft
from portkit.translators.hip.tables import tables

_VECTOR = re.compile(r"(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]|cu(?:fft)?(?:Float|Double)?Complex")
# The ones that HIP defines as no template, so that a call would be ambiguous.
_CLASHING = frozenset({"*", "/", "+=", "-=", "*=", "/=", "++", "--"})
_ARITHMETIC = frozenset({"+", "-", "*", "/", "+=", "-=", "*=", "/="})
_SCALAR = re.compile(r"float|double|u?int|unsigned|u?short|long|u?int\d+_t")
_ATOMIC = re.compile(r"atomic(?:Add|Sub|Min|Max|Exch|CAS|And|Or|Xor)(?:_system)?")
_NUMBER = re.compile(rf"{_SCALAR.pattern}|size_t|(?:__)?half2?|(?:__)?nv_bfloat162?")
_PREFERRED = "PK_PREFERRED"
_HEADER = "portkit_operators.h"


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
        symbol, parameters = words[token + 1], source.arguments(token + 1)
        in_macro = draft.is_in_macro(token)
        if not parameters or (draft.function_at(token) and not in_macro) or not draft.is_ported(token):
            continue
        if symbol not in _CLASHING and not (in_macro and is_name(symbol)):
            continue
        types = {_type_name(draft, parameter) for parameter in parameters}
        if symbol in ("++", "--"):
            types.discard("int")
        elif len(parameters) != 2:
            continue
        name = types.pop() if len(types) == 1 else ""
        stands_for_any = any(words[i] == name and draft.is_macro_parameter(i) for i in parameters[0])
        if _VECTOR.fullmatch(name) or name in draft.shared.vector_aliases or stands_for_any:
            _prefer(draft, token, [i for i in source.head(token) if not in_macro or draft.is_in_macro(i)])


def prefer_own_atomics(draft: HipDraft) -> None:
    """Many programs have their own `atomicMax(float*, float)`, which would be a second definition of HIP's."""
    source, words = draft.source, draft.words
    for token in source.find({word for word in source.vocabulary if _ATOMIC.fullmatch(word)}, source.code):
        parameters = source.arguments(token)
        if not parameters or draft.function_at(token) or not draft.is_ported(token):
            continue
        if _NUMBER.fullmatch(_type_name(draft, parameters[0])) and is_name(words[token - 1]):
            _prefer(draft, token, source.head(token))


def _prefer(draft: HipDraft, name: int, head: Sequence[int]) -> None:
    start = next((i for i in head if draft.words[i] != "["), name)
    if head and draft.words[start] not in ("template", "extern") and _PREFERRED not in draft.words[start:name]:
        draft.wrap(range(start, name), f"{_PREFERRED} ", "", "operator")
        draft.need(_HEADER, name)


def forward_scalars(draft: HipDraft) -> None:
    """Has an operator between a vector and a scalar serve every type of scalar, as it does in CUDA."""
    source, words = draft.source, draft.words
    if "operator" not in source.vocabulary or any(word.startswith("PK_SCALAR_ON") for word in source.vocabulary):
        return
    found: dict[tuple[str, str, int], list[tuple[int, list[str]]]] = defaultdict(list)
    for symbol in (token + 1 for token in source.find({"operator"}, source.code)):
        parameters, body = source.arguments(symbol) or [], source.partner[symbol + 1] + 1
        if words[symbol] not in _ARITHMETIC or len(parameters) != 2 or words[body] != "{":
            continue
        types = [_type_name(draft, parameter) for parameter in parameters]
        for side in (0, 1):
            is_vector = _VECTOR.fullmatch(types[side]) or types[side] in draft.shared.vector_aliases
            if is_vector and _SCALAR.fullmatch(types[1 - side]) and draft.is_ported(symbol):
                found[words[symbol], types[side], side].append((source.partner[body], types))
    for (operator, vector, side), overloads in found.items():
        # With overloads for two scalars, the author has chosen among them.
        for closer, types in overloads if len({types[1 - side] for _, types in overloads}) == 1 else ():
            ported = tables().names[vector].ported if vector in tables().names else vector
            left = f"{ported}&" if operator.endswith("=") else ported
            call = f"LEFT({types[0]}, {operator}, {ported})" if side else f"RIGHT({left}, {operator}, {types[1]})"
            draft.wrap(range(closer, closer + 1), "", f" PK_SCALAR_ON_{call}", "operator")
            draft.need(_HEADER, closer)


def _type_name(draft: HipDraft, parameter: range) -> str:
    return next((draft.words[i] for i in parameter if draft.words[i] != "const"), "")
