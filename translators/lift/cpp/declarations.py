"""What a unit declares, by name. A declaration is parsed only when it is needed, so host code may be anything."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from portkit.translators.frontend.outline import CLASS_KEYS
from portkit.translators.frontend.tokens import is_name
from portkit.translators.lift.cpp import syntax
from portkit.translators.lift.cpp.expressions import ATTRIBUTES, BUILTIN_WORDS, QUALIFIERS
from portkit.translators.lift.cpp.parser import Parser
from portkit.translators.lift.cpp.unit import Unit

Kind = Literal["function", "prototype", "class", "enum", "alias", "variable", "other"]


@dataclass(eq=False)
class Declared:
    index: "Index"
    kind: Kind
    names: tuple[str, ...]
    tokens: range
    # Where it goes on after `template <...>`, and where its body or its initial value starts.
    start: int
    head_end: int
    namespaces: tuple[str, ...] = ()
    # The class of which it is a member.
    owner: "Declared | None" = None

    def has(self, *words: str) -> bool:
        return bool(self.index.unit.source.find(words, range(self.start, self.head_end)))

    @property
    def is_builtin(self) -> bool:
        return self.tokens.start < self.index.unit.start

    @property
    def is_template(self) -> bool:
        return self.start > self.tokens.start

    def parser(self) -> Parser:
        """At `start`, and aware of the template's parameters."""
        parser = self.index.parser(self.tokens.start)
        if self.owner:
            parser.declared = self.owner.parser().declared
            parser.declared |= {
                name: True for each in self.owner.members if each.kind == "alias" for name in each.names
            }
        if self.is_template:
            parser.template_head()
        return parser

    @cached_property
    def template(self) -> tuple[syntax.Variable, ...]:
        return self.index.parser(self.tokens.start).template_head() if self.is_template else ()

    @cached_property
    def function(self) -> syntax.Function:
        return self.parser().function(self.owner.names[0] if self.owner else "")

    @cached_property
    def signature(self) -> syntax.Function:
        return self.parser().function(self.owner.names[0] if self.owner else "", with_body=False)

    @cached_property
    def variables(self) -> tuple[syntax.Variable, ...]:
        return self.parser().variables()

    @cached_property
    def class_head(self) -> syntax.Class:
        return self.parser().class_head()

    @cached_property
    def members(self) -> list["Declared"]:
        return list(self.index.split(self.class_head.body, self.namespaces, self))


class Index:
    def __init__(self, unit: Unit) -> None:
        self.unit, self._source, self._words = unit, unit.source, unit.words
        self._functions = {each.body.start - 1: each for each in unit.outline.functions}
        self.launches = unit.outline.launches()
        self.all = list(self.split(unit.source.code, ()))
        self.by_name: dict[str, list[Declared]] = defaultdict(list)
        self.types: set[str] = set()
        for declared in self.all:
            for name in declared.names:
                self.by_name[name].append(declared)
            if declared.kind in ("class", "alias", "enum"):
                self.types.update(self.type_names(declared))
        self._templates = {name for each in self.all if each.is_template for name in each.names}
        self._templates |= {
            each.name
            for each in unit.outline.functions
            if each.owner == "" and any(self._words[i] == "template" for i in unit.outline.head(each.body.start - 1))
        }

    @cached_property
    def usings(self) -> list[tuple[list[str], Declared | None]]:
        """The words after each `using`, and the declaration that it is or stands in."""
        found = ((token, self.holding(token)) for token in self._source.find({"using"}))
        ends = self._source.find({";"})
        return [
            (self._words[token + 1 : ends[after]], holder)
            for token, holder in found
            if (after := bisect_right(ends, token + 1)) < len(ends)
        ]

    @cached_property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        """What each `namespace a = b::c` names."""
        words = self._words
        return {
            words[token + 1]: tuple(filter(is_name, words[token + 3 : words.index(";", token)]))
            for token in self._source.find({"namespace"})
            if words[token + 2] == "="
        }

    def parser(self, position: int) -> Parser:
        return Parser(self.unit.outline, position, self.types, self._templates)

    def type_names(self, declared: Declared) -> list[str]:
        if declared.kind != "enum":
            return list(declared.names)
        inside = self.enumerators(declared)
        return [name for name in declared.names if all(self._words[each.start] != name for each in inside)]

    def enumerators(self, declared: Declared) -> list[range]:
        return [each for each in self._source.split(self._source.inside(declared.head_end)) if each]

    def holding(self, token: int) -> Declared | None:
        found = self.all[bisect_right(self.all, token, key=lambda each: each.tokens.start) - 1]
        return found if token in found.tokens else None

    def split(self, tokens: range, namespaces: tuple[str, ...], owner: Declared | None = None) -> Iterator[Declared]:
        source, words, start = self._source, self._words, tokens.start
        for token in source.level(tokens.start, tokens.stop):
            head = words[start:token] if words[token] in ("{", ":") else []
            if words[token] == ":" and head in (["public"], ["private"], ["protected"]):
                start = token + 1
            elif words[token] == "{" and ("namespace" in head[:2] or head == ["extern", '""']):
                # What an inline namespace declares is found as if it stood outside.
                names = () if head[0] in ("extern", "inline") else "".join(head[1:]).split("::")
                yield from self.split(source.inside(token), (*namespaces, *names))
                start = source.partner[token] + 1
            elif words[token] == ";" or token in self._functions:
                end = max(source.partner[token], token) + 1
                if token > start:
                    yield self.describe(range(start, end), namespaces, owner)
                start = end

    def describe(self, tokens: range, namespaces: tuple[str, ...], owner: Declared | None) -> Declared:
        source, words, start = self._source, self._words, tokens.start
        if words[start : start + 2] == ["template", "<"]:
            start = source.after_template(start + 1)
        level = list(source.level(start, tokens.stop))
        head_end = next((i for i in level if words[i] in ("{", "=", ";") and words[i - 1] != "operator"), level[-1])
        keys = [words[i] for i in level if i < head_end and words[i] in (*CLASS_KEYS, "enum")]
        kind: Kind
        if function := self._functions.get(level[-1]):
            operator = next((i for i in level if words[i] == "operator"), 0)
            symbol = "" if is_name(words[operator + 1]) else words[operator + 1].replace("(", "()").replace("[", "[]")
            kind, names = "function", [f"operator{symbol}" if operator else function.name]
            head_end = level[-1]
            if function.owner:
                kind = "other"
        elif words[start] in ("namespace", "static_assert", "friend", "template"):
            kind, names = "other", []
        elif keys and words[head_end] == "{":
            kind = "enum" if "enum" in keys else "class"
            own = [words[i] for i in level if i < head_end and self._is_own_word(i)][:1]
            names = own + [words[i] for i in level if i > head_end and words[start] == "typedef" and is_name(words[i])]
            if kind == "enum":
                names += [words[each.start] for each in source.split(source.inside(head_end)) if each]
        elif words[start] == "using":
            kind, names = ("alias", [words[start + 1]]) if words[start + 2] == "=" else ("other", [])
        elif calls := [i for i in level if i < head_end and words[i] == "(" and words[i - 1] not in ATTRIBUTES]:
            kind, names = "prototype", [words[calls[0] - 1]]
        elif keys and words[start] in CLASS_KEYS and len(level) == 3:
            kind, names = "prototype", [words[start + 1]]
        else:
            kind, names = "alias" if words[start] == "typedef" else "variable", self._declarators(start, tokens.stop)
        return Declared(self, kind, tuple(dict.fromkeys(names)), tokens, start, head_end, namespaces, owner)

    def _is_own_word(self, token: int) -> bool:
        word = self._words[token]
        return is_name(word) and word not in QUALIFIERS | ATTRIBUTES | BUILTIN_WORDS | CLASS_KEYS

    def _declarators(self, start: int, stop: int) -> list[str]:
        words = self._words
        ends = (
            next((i for i in self._source.level(part.start, part.stop) if words[i] in ("=", "[", "{")), part.stop)
            for part in self._source.split(range(start, stop - 1))
        )
        return [words[end - 1] for end in ends if is_name(words[end - 1])]
