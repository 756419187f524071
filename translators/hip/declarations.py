"""What a vendor's headers declare, in every branch of their #ifs: each name's kind, and a function's arity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.tokens import is_name


@dataclass(frozen=True)
class Declared:
    # Of "function", "type" and "value". A macro may be any, and then has none.
    kinds: frozenset[str] = frozenset()
    # The fewest and most arguments.
    arity: tuple[int, int] | None = None

    def __or__(self, other: "Declared") -> "Declared":
        counts = [*(self.arity or ()), *(other.arity or ())]
        return Declared(self.kinds | other.kinds, (min(counts), max(counts)) if counts else None)

    def is_like(self, other: "Declared") -> bool:
        return not (self.kinds and other.kinds) or bool(self.kinds & other.kinds)

    def takes_all_of(self, other: "Declared") -> bool:
        return not (self.arity and other.arity) or self.arity[0] <= other.arity[1] <= self.arity[1]


_TYPE, _VALUE = Declared(frozenset({"type"})), Declared(frozenset({"value"}))


def declared(sources: Iterable[Source]) -> dict[str, Declared]:
    """Outside classes and functions."""
    found: dict[str, Declared] = {}
    aliases = {}
    for source in sources:
        for name, one in _declarations(source):
            found[name] = found.get(name, one) | one
        for directive in (line for line in source.directives if line.keyword == "define"):
            name, body = source.words[directive.tokens.start], body_of(source, directive)
            words = [word for word in source.words[body.start : body.stop] if word not in "(-)"]
            is_number = len(words) == 1 and words[0][0].isdigit()
            found[name] = found.get(name, Declared()) | (_VALUE if is_number else Declared())
            if len(body) == 1:
                aliases[name] = words and words[0]
    for name, other in aliases.items():
        if other and other in found:
            found[name] |= Declared(found[other].kinds)
    return found


def _declarations(source: Source) -> Iterator[tuple[str, Declared]]:
    words, parent = source.words, source.parent
    open_scopes, enumerations = {0: True}, set()
    for i in source.code:
        if not is_name(words[i]):
            continue
        scope = parent[i]
        if scope not in open_scopes:
            head = {words[k] for k in source.head(scope)}
            open_scopes[scope] = words[scope] == "{" and bool(head & {"enum", "namespace", '"C"', '"C++"'})
            open_scopes[scope] &= open_scopes.get(parent[scope], True) and (
                words[scope - 1] != ")" or "namespace" in head
            )
            enumerations |= {scope} if "enum" in head else set()
        if open_scopes[scope]:
            arguments = source.arguments(i) if words[i - 1] != "typedef" and words[i + 2] != "*" else None
            if scope in enumerations or arguments is None:
                yield words[i], _VALUE if scope in enumerations else _TYPE
            else:
                yield words[i], Declared(frozenset({"function"}), _arity(source, arguments))
        elif words[scope] == "(" and (words[i - 1], words[i + 1], words[i + 2]) == ("*", ")", "("):
            yield words[i], _TYPE
        elif words[scope] == "(" and words[scope - 1].startswith("DEFINE_") and i == scope + 1:
            yield from ((words[i], _TYPE), (f"{words[i]}_t", _TYPE))


def _arity(source: Source, parameters: list[range]) -> tuple[int, int]:
    spelled = [source.words[part.start : part.stop] for part in parameters if source.spelling(part) != "void"]
    return sum(not {"=", "__dparm", "__dv"} & set(words) for words in spelled), len(spelled)
