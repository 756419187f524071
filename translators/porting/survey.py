"""Gathers what a file declares and includes, for the other files of its translation units."""

from collections import defaultdict

from portkit.translators.frontend.declarations import Declaration, declarations
from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.tokens import is_name
from portkit.translators.porting.draft import PortDraft, Shared
from portkit.translators.porting.tables import IMPLICIT, Tables

WARP_HEADER = "portkit_warp.h"
# Everyday names, which are CUDA's only where nvcc sees them called.
NVCC_OVERLOADS = frozenset({"min", "max"})


def survey(draft: PortDraft, libraries: set[str]) -> Shared:
    """`libraries` are those whose headers its units include."""
    shared, source = Shared(), draft.source
    candidates = (draft.tables.plain_names & source.vocabulary) - NVCC_OVERLOADS
    candidates |= {"texture", "surface", *draft.tables.scoped_names.get("cub", ())} & source.vocabulary
    scopes: dict[str, list[range]] = defaultdict(list)
    if candidates:
        for found in declarations(draft.outline, candidates, lambda token: draft.tree.is_declared_at(token)):
            scopes[found.name] += found.scopes
            if found.owner:
                shared.own_members[found.owner].add(found.name)
            if (
                not found.scopes
                and draft.is_live(found.token)
                and _is_own_at_file_scope(found, libraries, draft.tables)
            ):
                shared.own_names.add(found.name)
    for directive in source.directives:
        token = directive.tokens.start
        if directive.keyword != "define":
            continue
        for name in candidates.intersection(source.words[token + 1 : body_of(source, directive).start]):
            scopes[name].append(directive.tokens)
        row = draft.tables.provided.get(source.words[token])
        if row and row.header == WARP_HEADER and draft.is_live(token) and draft.is_adapted(token):
            shared.has_own_warp_layer |= "__syncwarp" not in source.words[token]
    for name, ranges in scopes.items():
        draft.own(name, ranges)
    _namespaces(draft, shared)
    return shared


def _is_own_at_file_scope(found: Declaration, libraries: set[str], tables: Tables) -> bool:
    """If an included header declares the name too, this is an overload, a forward declaration or a stand-in."""
    row, is_provided = tables.names.get(found.name), found.name in tables.provided
    if row is None:
        return not (is_provided and libraries)
    is_included = row.library in libraries or (row.library in IMPLICIT and bool(libraries))
    return not (is_included and (row.ported or is_provided))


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
