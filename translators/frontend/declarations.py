"""Where the author declares a name of their own that a vendor also uses, and how far it reaches."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from portkit.translators.frontend.outline import CLASS_KEYS, Outline
from portkit.translators.frontend.tokens import is_name

Kind = Literal["value", "function", "type"]

_NOT_A_TYPE = CLASS_KEYS | frozenset(
    [
        "return",
        "else",
        "case",
        "goto",
        "new",
        "delete",
        "throw",
        "sizeof",
        "do",
        "enum",
        "typename",
        "const",
        "volatile",
        "static",
        "extern",
        "inline",
        "constexpr",
        "typedef",
        "using",
        "namespace",
        "friend",
        "virtual",
        "and",
        "or",
        "not",
        "__device__",
        "__host__",
        "__global__",
        "__shared__",
        "__constant__",
        "__forceinline__",
        "__inline__",
        "defined",
    ]
)
_DECORATIONS = frozenset({"*", "&", "&&", "const", "volatile", "__restrict__", "__restrict"})
_ENDS_DECLARATOR = frozenset({"=", ";", ",", ")", "[", "{", ":", "(", ">"})
_STARTS_DECLARATION = frozenset({"", ";", "{", "}", "(", ",", "::"})


@dataclass(frozen=True)
class Declaration:
    name: str
    token: int
    kind: Kind
    # Where the name means this declaration. Empty at file scope, from which it reaches other files too.
    scopes: tuple[range, ...]
    # The class of which it is a member.
    owner: str = ""


def declarations(
    outline: Outline, names: Collection[str], is_declared_at: Callable[[int], bool | None]
) -> Iterator[Declaration]:
    source, words = outline.source, outline.source.words
    for token in source.find(names):
        if kind := _kind(outline, token, is_declared_at):
            scopes, owner = _reach(outline, token)
            yield Declaration(words[token], token, kind, scopes, owner)


def _kind(outline: Outline, token: int, is_declared_at: Callable[[int], bool | None]) -> Kind | None:
    words, scope = outline.source.words, outline.source.parent[token]
    before, after = words[token - 1], words[token + 1]
    if (before in (*CLASS_KEYS, "enum") and after in ("{", ":")) or (before == "using" and after == "="):
        return "type"
    if after not in _ENDS_DECLARATOR or before in (".", "->", "::"):
        return None
    if before in ("{", ",") and words[scope] == "{" and any(words[i] == "enum" for i in outline.head(scope)):
        return "value"
    if before == "}" and after == ";":
        return "type"
    start = token - 1
    while words[start] in _DECORATIONS:
        start -= 1
    typed = is_name(words[start]) and words[start] not in _NOT_A_TYPE
    if typed and not {"*", "&", "&&"} & set(words[start:token]):
        declared = start == token - 1 and not (words[start].isupper() and is_declared_at(token) is False)
    elif (
        (words[start] == "," and (words[scope] != "(" or words[scope - 1] == "for"))
        or after == "="
        or (typed and (words[start - 1] in _STARTS_DECLARATION or is_name(words[start - 1])))
    ):
        declared = bool(is_declared_at(token))
    else:
        declared = words[start] == ">" and after != ")" and bool(is_declared_at(token))
    if not declared:
        return None
    if any(words[i] == "typedef" for i in outline.head(token)):
        return "type"
    return "function" if after == "(" and outline.function_at(token) is None else "value"


def _reach(outline: Outline, token: int) -> tuple[tuple[range, ...], str]:
    source, words = outline.source, outline.source.words
    if directive := source.directive_at(token):
        return (range(token, directive.tokens.stop),), ""
    scope = source.parent[token]
    if words[scope] == "(" or _is_template_parameter(outline, token):
        start = source.partner[scope] + 1 if words[scope] == "(" else token
        ends = (i for i in source.level(start) if words[i] == ";" or (words[i] == "{" and not _initializes(outline, i)))
        end = next(ends, start)
        return (range(token, max(end, source.partner[end]) + 1),), ""
    if outline.function_at(token):
        return (range(token, source.partner[scope] or source.code.stop),), ""
    while scope:
        head = [words[i] for i in outline.head(scope)]
        if "namespace" in head[:-1]:
            return (source.inside(scope),), ""
        if keys := [index for index, word in enumerate(head) if word in CLASS_KEYS]:
            return (source.inside(scope),), (*head, "")[keys[-1] + 1]
        scope = source.parent[scope]
    return (), ""


def _initializes(outline: Outline, brace: int) -> bool:
    return outline.source.words[outline.source.partner[brace] + 1] in (",", "{")


def _is_template_parameter(outline: Outline, token: int) -> bool:
    source = outline.source
    return any(source.words[i] == "template" and source.after_template(i + 1) > token for i in outline.head(token))
