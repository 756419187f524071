"""Arithmetic on a CUdeviceptr, which is an integer in CUDA and a `void*` in HIP."""

from collections.abc import Iterator

from portkit.translators.frontend.declarations import declarations
from portkit.translators.frontend.tokens import is_name
from portkit.translators.hip.draft import HipDraft

_TYPE = "CUdeviceptr"
_INTEGER_ONLY = frozenset({"%", "&", "|", "^", "/", "*", "<<", ">>", "%=", "&=", "|=", "^=", "++", "--"})
# After these, the pointer is the left operand of what follows it, and no cast or sign comes first.
_BEFORE = frozenset({"(", ",", "=", "{", "}", ";", "?", ":", "return", "<", ">", "<=", ">=", "==", "!=", "+"})


def port_device_pointers(draft: HipDraft) -> None:
    words = draft.words
    values = list(_values(draft)) if _TYPE in draft.source.vocabulary else []
    starts = {value.start for value in values}
    for value in values:
        before, after = words[value.start - 1], words[value.stop]
        is_subtracted = before == "-" and any(other.stop == value.start - 1 for other in values)
        if not draft.is_ported(value.start) or not (before in _BEFORE or is_subtracted):
            continue
        if after in ("+", "-") or is_subtracted or before == "+":
            draft.wrap(value, "(char*)", "", "driver")
        elif after in ("+=", "-=") and value.stop + 1 not in starts:
            draft.wrap(value, "(char*&)", "", "driver")
        elif after in _INTEGER_ONLY:
            message = f"`{after}` needs an integer, and HIP's `hipDeviceptr_t` is a pointer"
            draft.report("error", "signature", value.start, message, "cast it to uintptr_t, and the result back")


def _values(draft: HipDraft) -> Iterator[range]:
    """Each `p`, `*p`, `p[i]` or `a.p` that is a CUdeviceptr by this file's declarations."""
    source, words = draft.source, draft.words
    types = {token: _declared_after(draft, token) for token in source.find({_TYPE}, source.code)}
    depths = {name: depth for declared in types.values() for name, depth in declared}
    names = {words[token] for token in depths}
    found = {one.token: one for one in declarations(draft.outline, names, draft.tree.is_declared_at)}
    for use in source.find(names, source.code):
        is_member = words[use - 1] in (".", "->")
        visible = [
            token
            for token, one in found.items()
            if one.name == words[use] and (bool(one.owner) if is_member else _reaches(one.scopes, use))
        ]
        if use in found or not visible or not depths.keys() >= set(visible if is_member else visible[-1:]):
            continue
        start, stop, depth = use, use + 1, depths[visible[-1]]
        while words[start - 1] in (".", "->"):
            start -= 2
            while words[start] in ("]", ")") and source.partner[start]:
                start = source.partner[start] - 1
        while words[stop] == "[" and source.partner[stop]:
            stop, depth = source.partner[stop] + 1, depth - 1
        while depth > 0 and words[start - 1] == "*":
            start, depth = start - 1, depth - 1
        if depth == 0:
            yield range(start, stop)


def _reaches(scopes: tuple[range, ...], use: int) -> bool:
    return not scopes or any(use in scope for scope in scopes)


def _declared_after(draft: HipDraft, type_name: int) -> list[tuple[int, int]]:
    """The variables of the declaration, each with how many `*` and `[]` stand between it and a value."""
    source, words = draft.source, draft.words
    end = next((i for i in source.level(type_name + 1) if words[i] in (";", "{")), None)
    is_parameter = words[source.parent[type_name]] == "(" or end is None
    parts = source.split(range(type_name + 1, end or source.partner[source.parent[type_name]]))
    found = []
    for part in parts[:1] if is_parameter else parts:
        name = next((i for i in part if words[i] not in ("*", "&", "const")), part.stop)
        if name < part.stop and is_name(words[name]) and words[name + 1] != "(":
            found.append((name, words[part.start : name].count("*") + (words[name + 1] == "[")))
    return found
