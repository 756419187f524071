"""Finds the calls of CUB's block-wide methods, which hold barriers. Its warp-wide classes use the same names."""

import re

from portkit.translators.sycl.draft import SyclDraft

_BLOCK_CLASSES = frozenset({"BlockReduce", "BlockScan", "BlockExchange", "BlockRadixSort"})
_WARP_CLASSES = frozenset({"WarpReduce", "WarpScan"})
_METHOD = re.compile(r"Sum|Reduce|(?:In|Ex)clusive(?:Sum|Scan)|Sort\w*|BlockedTo\w+|\w+ToBlocked")


def block_methods(draft: SyclDraft) -> list[int]:
    """Where such a method is named, unless its object is plainly a warp's."""
    source, words = draft.source, draft.words
    if not _BLOCK_CLASSES & source.vocabulary:
        return []
    named = source.find(set(filter(_METHOD.fullmatch, source.vocabulary)))
    return [token for token in named if words[token - 1] != "." or not _is_of_a_warp(draft, token - 2, frozenset())]


def _is_of_a_warp(draft: SyclDraft, end: int, seen: frozenset[str]) -> bool:
    """Whether the type, temporary or variable that ends at this token is of a warp-wide class."""
    source, words = draft.source, draft.words
    if words[end] in (")", "}"):
        return _is_of_a_warp(draft, source.partner[end] - 1, seen)
    if words[end] == ">":
        classes = (token for token in source.find(_WARP_CLASSES) if words[token + 1] == "<")
        return any(source.after_template(token + 1) == end + 1 for token in classes)
    if not words[end].isidentifier() or words[end] in seen or words[end - 1] in (".", "->", "::"):
        return False
    function = draft.outline.function_at(end)
    owners = {token: draft.outline.function_at(token) for token in source.find({words[end]})}
    # Scopes are not followed, so every declaration that might be meant has to agree.
    types = [_declared_type(draft, token) for token, owner in owners.items() if owner in (function, None)]
    declared = [one for one in types if one is not None]
    return bool(declared) and all(_is_of_a_warp(draft, one, seen | {words[end]}) for one in declared)


def _declared_type(draft: SyclDraft, name: int) -> int | None:
    """The last token of the type, if this is where a variable or an alias is declared."""
    words, before = draft.words, draft.words[name - 1]
    if before == "using":
        return draft.outline.statement_end(name - 1) - 2
    is_used = words[name + 1] in (".", "::", "<") or before in ("return", "else", "const")
    return name - 1 if not is_used and (before.isidentifier() or before in (">", "&", "*")) else None
