"""Macro definitions, and their expansion: for conditions, constants and the names that ## makes."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from portkit.translators.frontend.model import Source
from portkit.translators.frontend.tokens import Directive, is_name, lex

_MAX_NESTING = 40
_MAX_STEPS = 20_000


@dataclass(frozen=True)
class Macro:
    name: str
    # None for an object-like macro. A variadic one ends in the name that its body uses for the rest.
    parameters: tuple[str, ...] | None
    body: tuple[str, ...]
    variadic: bool = False


@functools.lru_cache(maxsize=4096)
def given_macro(define: str) -> Macro:
    """From what follows a -D."""
    name, equals, value = define.partition("=")
    tokens = lex(value if equals else "1")
    return Macro(name, None, tuple(tokens.words[tokens.code.start : tokens.code.stop]))


def body_of(source: Source, directive: Directive) -> range:
    name = directive.tokens.start
    if source.words[name + 1] == "(" and source.starts[name + 1] == source.ends[name]:
        return range((source.partner[name + 1] or directive.tokens.stop - 1) + 1, directive.tokens.stop)
    return range(name + 1, max(name + 1, directive.tokens.stop))


def definition(source: Source, directive: Directive) -> Macro:
    name, body = directive.tokens.start, body_of(source, directive)
    words = tuple(source.words[body.start : body.stop])
    if body.start == name + 1:
        return Macro(source.words[name], None, words)
    listed = source.words[name + 2 : body.start - 1]
    parameters = [word for word in listed if is_name(word)]
    variadic = listed[-1:] == ["..."]
    if variadic and (len(listed) == 1 or listed[-2] == ","):
        parameters.append("__VA_ARGS__")
    return Macro(source.words[name], tuple(parameters), words, variadic)


def reaching(macros: Iterable[Macro], words: Iterable[str]) -> set[str]:
    """The names of the macros that hold one of `words`, or use a macro that does."""
    users: dict[str, set[str]] = {}
    for macro in macros:
        for word in macro.body:
            users.setdefault(word, set()).add(macro.name)
    found: set[str] = set()
    pending = list(words)
    while pending:
        fresh = users.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found


@dataclass(frozen=True)
class Paste:
    """A word that ## made, out of `parts` in the body of `macro`."""

    word: str
    parts: tuple[str, ...]
    macro: str


class Expansion:
    """Expands macros within a fixed budget, so that no definition can make it hang."""

    def __init__(self, macros: Mapping[str, Macro]) -> None:
        self._macros, self._steps = macros, 0
        self.pastes: list[Paste] = []
        # The strings that # made, and the words in each.
        self.quotes: dict[str, list[str]] = {}
        # Every word whose being a macro, or not, bore on the result.
        self.consulted: set[str] = set()

    def expand(self, words: Sequence[str], active: frozenset[str] = frozenset(), depth: int = 0) -> list[str]:
        pending = [(word, active) for word in reversed(words)]
        done: list[str] = []
        while pending:
            word, hidden = pending.pop()
            self._steps += 1
            macro = self._macros.get(word)
            self.consulted.add(word)
            if word == "defined":
                done += self._defined(pending)
            elif macro is None or word in hidden or self._steps > _MAX_STEPS or depth + len(hidden) > _MAX_NESTING:
                done.append(word)
            elif macro.parameters is None or (pending and pending[-1][0] == "("):
                arguments = [] if macro.parameters is None else _take_arguments(pending, macro)
                self._steps += sum(map(len, arguments))
                body, inner = self._substitute(macro, arguments, hidden, depth), hidden | {word}
                self._steps += len(body)
                pending += [(part, inner) for part in reversed(body)]
            else:
                done.append(word)
        return done

    @staticmethod
    def _defined(pending: list[tuple[str, frozenset[str]]]) -> list[str]:
        count = 3 if pending and pending[-1][0] == "(" else 1
        return ["defined", *(pending.pop()[0] for _ in range(min(count, len(pending))))]

    def _substitute(self, macro: Macro, arguments: list[list[str]], hidden: frozenset[str], depth: int) -> list[str]:
        given = dict(zip(macro.parameters or (), arguments, strict=False))
        body = ("", *macro.body, "")
        done: list[str] = []
        parts: list[str] = []
        for before, word, after in zip(body, body[1:], body[2:], strict=False):
            if self._steps + len(done) > _MAX_STEPS:
                break
            if word == "##" or (word == "#" and after in given):
                continue
            if before == "#" and word in given:
                done.append(self._quote(given[word]))
            elif "##" not in (before, after):
                done += self.expand(given[word], hidden, depth + 1) if word in given else [word]
            else:
                operand = list(given.get(word, [word])) or [""]
                if before == "##":
                    parts.append(operand.pop(0))
                if parts and (operand or after != "##"):
                    done += self._paste(parts, macro)
                    parts = []
                if operand and after == "##":
                    parts = [operand.pop()]
                done += operand
        return done

    def _quote(self, words: list[str]) -> str:
        text = " ".join(words).replace("\\", "\\\\").replace('"', '\\"')[:1024].rstrip("\\")
        self.quotes[f'"{text}"'] = words
        return f'"{text}"'

    def _paste(self, parts: list[str], macro: Macro) -> list[str]:
        word = "".join(parts)[:1024]
        if not word.replace("_", "").isalnum():
            return [part for part in parts if part]
        self.pastes.append(Paste(word, tuple(parts), macro.name))
        return [word]


def _take_arguments(pending: list[tuple[str, frozenset[str]]], macro: Macro) -> list[list[str]]:
    count = len(macro.parameters or ())
    arguments: list[list[str]] = [[]]
    depth = 0
    pending.pop()
    while pending:
        word = pending.pop()[0]
        depth += (word == "(") - (word == ")")
        if depth < 0:
            break
        if word == "," and depth == 0 and not (macro.variadic and len(arguments) == count):
            arguments.append([])
        else:
            arguments[-1].append(word)
    return arguments + [[] for _ in range(count - len(arguments))]
