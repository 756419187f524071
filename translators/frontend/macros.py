"""Macro definitions, and their expansion."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from operator import itemgetter

from portkit.translators.frontend.graphs import reachable
from portkit.translators.frontend.limits import DEEPEST_NESTING, LONGEST_EXPANSION
from portkit.translators.frontend.model import Place, Source
from portkit.translators.frontend.tokens import Directive, is_name, lex

# A word, its token in the file, its place in a macro's body if it has one, and the macros that gave it.
Piece = tuple[str, int, Place | None, frozenset[str]]
_ONE_TOKEN = re.compile(r"""[\w$.]+|\w*["'].*|[-+*/%&|^<>=!]=|<<=?|>>=?|&&|\|\||\+\+|--|::|->""")
_WORD = itemgetter(0)
_NO_MACROS = frozenset[str]()


@dataclass(frozen=True)
class Macro:
    name: str
    # None for an object-like macro. A variadic one ends in the name that its body uses for the rest.
    parameters: tuple[str, ...] | None
    body: tuple[str, ...]
    variadic: bool = False
    # Where the body starts.
    place: Place | None = field(default=None, repr=False)

    @functools.cached_property
    def origins(self) -> list[Place]:
        source, start = self.place or (_COMMAND_LINE, 0)
        return [(source, start + index * bool(self.place)) for index in range(len(self.body))]

    @functools.cached_property
    def active(self) -> list[int]:
        """The places in the body that an expansion does not simply copy."""
        body, special = self.body, {"#", "##", *(self.parameters or ())}
        return [at for at, word in enumerate(body) if word in special or "##" in body[max(at - 1, 0) : at + 2]]


_COMMAND_LINE = Source("")


@functools.lru_cache(maxsize=4096)
def given_macro(define: str) -> Macro:
    """From what follows a -D."""
    head, equals, value = define.partition("=")
    if "(" in head:
        source = Source(f"#define {head} {value if equals else 1}")
        return definition(source, source.directives[0])
    tokens = lex(value if equals else "1")
    return Macro(head, None, tuple(tokens.words[tokens.code.start : tokens.code.stop]))


def given_macros(defines: Iterable[str]) -> dict[str, Macro]:
    return {macro.name: macro for macro in map(given_macro, defines)}


def body_of(source: Source, directive: Directive) -> range:
    name, stop = directive.tokens.start, directive.tokens.stop
    if source.words[name + 1] == "(" and source.starts[name + 1] == source.ends[name]:
        return range(next((i + 1 for i in directive.tokens if source.words[i] == ")"), stop), stop)
    return range(name + 1, max(name + 1, stop))


def definition(source: Source, directive: Directive) -> Macro:
    name, body = directive.tokens.start, body_of(source, directive)
    words, place = tuple(source.words[body.start : body.stop]), (source, body.start)
    if body.start == name + 1:
        return Macro(source.words[name], None, words, place=place)
    listed = source.words[name + 2 : body.start - 1]
    parameters = [word for word in listed if is_name(word)]
    variadic = listed[-1:] == ["..."]
    if variadic and (len(listed) == 1 or listed[-2] == ","):
        parameters.append("__VA_ARGS__")
    return Macro(source.words[name], tuple(parameters), words, variadic, place)


def reaching(macros: Iterable[Macro], words: Iterable[str]) -> set[str]:
    """The names of the macros that hold one of `words`, or use a macro that does."""
    users: dict[str, set[str]] = {}
    for macro in macros:
        for word in macro.body:
            users.setdefault(word, set()).add(macro.name)
    direct = (name for word in words for name in users.get(word, ()))
    return set(reachable(direct, lambda name: users.get(name, ())))


@dataclass(frozen=True)
class Paste:
    """A word that ## made, out of `parts` in the body of `macro`."""

    word: str
    parts: tuple[str, ...]
    macro: str


class Expansion:
    """Expands macros within a budget, so that no definition can make it hang. Past that, words stay as they are."""

    def __init__(self, macros: Mapping[str, Macro], budget: int = LONGEST_EXPANSION) -> None:
        self._macros, self.budget = macros, budget
        self.is_too_deep = False
        self.pastes: list[Paste] = []
        # The strings that # made, and the words in each.
        self.quotes: dict[str, list[str]] = {}
        # Every word whose being a macro, or not, bore on the result.
        self.consulted: set[str] = set()

    def expand(self, words: Sequence[str]) -> list[str]:
        pending: list[Piece] = [(word, 0, None, _NO_MACROS) for word in reversed(words)]
        return [piece[0] for piece in self._rescan(pending, 0)]

    def call(self, words: Sequence[str], sites: Sequence[int], start: int) -> tuple[list[Piece], int]:
        """What the macro at `start` gives, and where the words that it did not take begin."""
        stop = start + 1

        def following() -> Iterator[list[Piece]]:
            nonlocal stop
            while stop < len(words) and words[stop] == "(":
                end, depth = stop + 1, 1
                while depth and end < len(words):
                    depth += (words[end] == "(") - (words[end] == ")")
                    end += 1
                if depth:
                    self.budget -= end - stop
                    return
                listed: list[Piece] = list(zip(words[stop:end], sites[stop:end], repeat(None), repeat(_NO_MACROS)))
                stop = end
                yield listed[::-1]

        return self._rescan([(words[start], sites[start], None, _NO_MACROS)], 0, following()), stop

    def _rescan(self, pending: list[Piece], depth: int, following: Iterator[list[Piece]] | None = None) -> list[Piece]:
        """`pending` has the next word last. `following` gives the lists of arguments that come after all of it."""
        done: list[Piece] = []
        macros, consult = self._macros, self.consulted.add
        while pending:
            word, site, _, hidden = piece = pending.pop()
            consult(word)
            macro = macros.get(word)
            if macro is None or word in hidden or self.budget < 0:
                done.append(piece)
                if word == "defined":
                    done += (pending.pop() for _ in pending[-3 if pending and pending[-1][0] == "(" else -1 :])
                continue
            if macro.parameters is not None and not pending and following:
                pending = next(following, [])
            if macro.parameters is not None and not (pending and pending[-1][0] == "("):
                done.append(piece)
            elif max(depth, len(hidden)) >= DEEPEST_NESTING:
                self.is_too_deep, self.budget = True, -1
                done.append(piece)
            else:
                arguments = [] if macro.parameters is None else _take_arguments(pending, macro)
                self.budget -= sum(map(len, arguments))
                body = self._substitute(macro, arguments, site, hidden | {word}, depth)
                self.budget -= len(body) + 1
                if self._is_final(body):
                    done += body
                else:
                    pending += body[::-1]
        return done

    def _is_final(self, pieces: list[Piece]) -> bool:
        words = set(map(_WORD, pieces))
        self.consulted |= words
        return "defined" not in words and not any(map(self._macros.__contains__, words))

    def _substitute(
        self, macro: Macro, arguments: list[list[Piece]], site: int, hidden: frozenset[str], depth: int
    ) -> list[Piece]:
        body: list[Piece] = list(zip(macro.body, repeat(site), macro.origins, repeat(hidden)))
        if not macro.parameters and "##" not in macro.body:
            return body
        given = dict(zip(macro.parameters or (), arguments, strict=False))
        if "__VA_OPT__" in macro.body:
            body = _with_options(body, bool(arguments[-1:] and arguments[-1]))
        words = ["", *map(_WORD, body), ""]
        expanded: dict[str, list[Piece]] = {}
        done: list[Piece] = []
        parts: list[Piece] = []
        position = 0
        for at in range(len(body)) if "__VA_OPT__" in macro.body else macro.active:
            done += body[position:at]
            (before, word, after), piece, position = words[at : at + 3], body[at], at + 1
            if word == "##" or (word == "#" and after in given) or len(done) > self.budget:
                continue
            if before == "#" and word in given:
                done.append((self._quote([part[0] for part in given[word]]), *piece[1:]))
            elif before == "##" or after == "##":
                operand = list(given.get(word, [piece])) or [("", *piece[1:])]
                if before == "##" and macro.variadic and [part[0] for part in parts] == [","]:
                    done, parts = done + parts * bool(operand[0][0]), []  # GCC's comma, which goes if nothing follows.
                elif before == "##":
                    parts.append(operand.pop(0))
                if parts and (operand or after != "##"):
                    done += self._paste(parts, macro, piece)
                    parts = []
                if operand and after == "##":
                    parts = [operand.pop()]
                done += (part for part in operand if part[0])
            elif word in given:
                if word not in expanded:
                    expanded[word] = self._argument(given[word], hidden, depth)
                done += expanded[word]
            else:
                done.append(piece)
        return done + body[position:]

    def _argument(self, pieces: list[Piece], hidden: frozenset[str], depth: int) -> list[Piece]:
        macros = self._macros
        if self._is_final(pieces):
            return pieces
        return [
            (*piece[:3], piece[3] | hidden) if piece[0] in macros else piece
            for piece in self._rescan(pieces[::-1], depth + 1)
        ]

    def _quote(self, words: list[str]) -> str:
        text = " ".join(words).replace("\\", "\\\\").replace('"', '\\"')[:1024].rstrip("\\")
        self.quotes[f'"{text}"'] = words
        return f'"{text}"'

    def _paste(self, parts: list[Piece], macro: Macro, last: Piece) -> list[Piece]:
        """The word is placed at the last of its parts in the macro's body."""
        spelled = tuple(part[0] for part in parts)
        word = "".join(spelled)[:1024]
        if not _ONE_TOKEN.fullmatch(word):
            return [part for part in parts if part[0]]
        self.pastes.append(Paste(word, spelled, macro.name))
        return [(word, *last[1:])]


def _take_arguments(pending: list[Piece], macro: Macro) -> list[list[Piece]]:
    count = len(macro.parameters or ())
    arguments: list[list[Piece]] = [[]]
    depth = 0
    pending.pop()
    while pending:
        word = (piece := pending.pop())[0]
        depth += (word == "(") - (word == ")")
        if depth < 0:
            break
        if word == "," and depth == 0 and not (macro.variadic and len(arguments) == count):
            arguments.append([])
        else:
            arguments[-1].append(piece)
    return arguments + [[] for _ in range(count - len(arguments))]


def _with_options(body: list[Piece], has_rest: bool) -> list[Piece]:
    """With each `__VA_OPT__(...)` replaced by what it holds, or by nothing."""
    kept, depth = [], None
    for piece in body:
        if piece[0] == "__VA_OPT__":
            depth = 0
        elif depth is None:
            kept.append(piece)
        else:
            was, depth = depth, depth + (piece[0] == "(") - (piece[0] == ")")
            kept += [piece] * bool(has_rest and was and depth)
            depth = depth or None
    return kept
