"""Gathers what a file includes and opens, for the other files of its translation units."""

from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import PortDraft, Shared

WARP_HEADER = "portkit_warp.h"


def shared_facts(draft: PortDraft) -> Shared:
    shared = Shared(has_own_warp_layer=any(map(draft.is_live, own_warp_functions(draft))))
    _namespaces(draft, shared)
    return shared


def own_warp_functions(draft: PortDraft) -> list[int]:
    """Where the author's code for the port's language defines one of CUDA's warp functions as a macro."""
    names = (line.tokens.start for line in draft.source.directives if line.keyword == "define")
    return [
        token
        for token in names
        if (row := draft.tables.provided.get(draft.words[token])) and row.header == WARP_HEADER
        if draft.is_adapted(token) and "__syncwarp" not in draft.words[token]
    ]


def _namespaces(draft: PortDraft, shared: Shared) -> None:
    words = draft.words
    for token in draft.source.find({"namespace"}):
        is_alias = words[token + 2] == "="
        if not (is_alias or words[token - 1] == "using") or draft.is_foreign(token) or draft.is_adapted(token):
            continue
        start = token + (3 if is_alias else 1)
        parts = [words[i] for i in chain(words, start + (words[start] == "::"))]
        if parts:
            name = "::".join([shared.namespace_aliases.get(parts[0], parts[0]), *parts[1:]])
            if is_alias:
                shared.namespace_aliases[words[token + 1]] = name
            else:
                shared.used_namespaces.add(name)


def chain(words: list[str], start: int) -> list[int]:
    """The names in `a::b::c`."""
    found = []
    while is_name(words[start]):
        found.append(start)
        if words[start + 1] != "::":
            break
        start += 2
    return found
