"""Functions, statements and launches, found on tokens so that macros and syntax errors hide none of them."""

import re
from bisect import bisect_right
from collections.abc import Container
from dataclasses import dataclass

from portkit.translators.frontend.macros import body_of
from portkit.translators.frontend.model import Source
from portkit.translators.frontend.tokens import is_name

DEVICE_MARKS = frozenset({"__device__", "__global__"})
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
CLASS_KEYS = frozenset({"struct", "class", "union"})
_NOT_A_FUNCTION = frozenset(
    [
        "__launch_bounds__",
        "__attribute__",
        "__align__",
        "__declspec",
        "alignas",
        "decltype",
        "noexcept",
        "throw",
        "requires",
        "__cluster_dims__",
        "__maxnreg__",
        "sizeof",
        "__builtin_align__",
    ]
)
_DEVICE_LIKE = re.compile(r"[A-Z0-9_]*(?:DEVICE|GLOBAL|KERNEL)[A-Z0-9_]*")
_LONGEST_HEAD = 2000


@dataclass(frozen=True)
class Function:
    """A function's definition, or a macro's."""

    name: str
    # The class in `Class::name`, if it is defined outside one.
    owner: str
    parameters: range
    body: range
    on_device: bool
    is_macro: bool = False


@dataclass(frozen=True)
class Control:
    """An if, a switch, a loop or a `?:`."""

    keyword: int
    # For a `for`, all three parts.
    condition: range
    body: range
    otherwise: range = range(0)


@dataclass(frozen=True)
class Launch:
    # `<<<` and `>>>`, which may have been written with spaces inside.
    opener: range
    closer: range
    configuration: tuple[range, ...]


class Outline:
    def __init__(self, source: Source, device_macros: Container[str] = ()) -> None:
        self.source, self._device_macros = source, device_macros
        self._statement_ends: dict[int, int] = {}
        self.functions = self._find_functions() + [
            Function(source.words[line.tokens.start], "", range(line.tokens.start + 1, body.start), body, False, True)
            for line in source.directives
            if line.keyword == "define" and (body := body_of(source, line))
        ]
        self._starts = [function.body.start for function in self.functions]

    def function_at(self, token: int) -> Function | None:
        index = bisect_right(self._starts, token) - 1
        return self.functions[index] if index >= 0 and token in self.functions[index].body else None

    def is_on_device(self, token: int) -> bool:
        """Whether the token is in a device function or a device lambda."""
        if (function := self.function_at(token)) is None:
            return False
        opener = self.source.parent[token]
        for _ in range(64):
            if function.on_device or opener < function.body.start:
                break
            if self.source.words[opener] == "{" and any(self._marks(i) for i in self.head(opener)):
                return True
            opener = self.source.parent[opener]
        return function.on_device

    def head(self, token: int) -> list[int]:
        """The tokens from the start of a statement up to `token`, without what brackets hold."""
        words, partner = self.source.words, self.source.partner
        found: list[int] = []
        i = token - 1
        while words[i] not in ("", ";", "{", "(", "[") and len(found) < _LONGEST_HEAD:
            if words[i] == "}" and not self._is_member_initializer(partner[i]):
                break
            i = partner[i] if 0 < partner[i] < i else i
            found.append(i)
            i -= 1
        return found[::-1]

    def _is_member_initializer(self, brace: int) -> bool:
        words = self.source.words
        follows = words[self.source.partner[brace] + 1]
        return words[brace - 2] in (":", ",") and is_name(words[brace - 1]) and follows in (",", "{")

    def _marks(self, token: int) -> bool:
        word = self.source.words[token]
        return word in DEVICE_MARKS or word in self._device_macros

    def _find_functions(self) -> list[Function]:
        source, words = self.source, self.source.words
        found: list[Function] = []
        resume = 0
        for brace in source.find({"{"}, source.code):
            if brace < resume or words[source.parent[brace]] == "(" or self._is_member_initializer(brace):
                continue
            head = self.head(brace)
            calls = [i for i in head if words[i] == "(" and words[i - 1] not in _NOT_A_FUNCTION]
            if not calls or any(words[i] == "namespace" or self._opens_class(i, calls[-1]) for i in head):
                continue
            colon = next((i for i in head if words[i] == ":" and i > calls[0]), brace)
            opener = [i for i in calls if i < colon][-1]
            name = self._name_before(opener)
            owner = words[self._name_before(name - 1)] if words[name - 1] == "::" else ""
            marked = any(self._marks(i) or _DEVICE_LIKE.fullmatch(words[i]) for i in head if i < name)
            marked |= self._marks(name)  # A macro that is the whole head.
            resume = source.partner[brace] or source.code.stop
            found.append(Function(words[name], owner, source.inside(opener), range(brace + 1, resume), marked))
        return found

    def _opens_class(self, token: int, last_call: int) -> bool:
        return token > last_call and self.source.words[token] in CLASS_KEYS

    def _name_before(self, token: int) -> int:
        words, i, depth = self.source.words, token - 1, 0
        while words[i] and token - i < 200 and (depth or words[i] in (">", ">>")):
            depth = max(0, depth + {">": 1, ">>": 2, "<": -1}.get(words[i], 0))
            i -= 1
        return i if is_name(words[i]) else token - 1

    def controls(self, tokens: range) -> list[Control]:
        """In the order of their keywords."""
        source, words = self.source, self.source.words
        found, tails = [], set()
        for keyword in source.find({"if", "for", "while", "switch", "do"}, tokens):
            if words[keyword] == "do":
                end = self.statement_end(keyword + 1)
                if words[end] == "while":
                    tails.add(end)
                    found.append(Control(keyword, source.inside(end + 1), range(keyword + 1, end)))
            elif keyword not in tails and (start := self._after_condition(keyword)):
                end = self.statement_end(start)
                has_else = words[keyword] == "if" and words[end] == "else"
                otherwise = range(end + 1, self.statement_end(end + 1) if has_else else 0)
                found.append(Control(keyword, source.inside(source.partner[start - 1]), range(start, end), otherwise))
        return found

    def choices(self, tokens: range) -> list[Control]:
        """Each `a ? b : c`."""
        source, words = self.source, self.source.words
        found = []
        for mark in source.find({"?"}, tokens):
            head = self.head(mark)
            cuts = [i for i in head if words[i] in (",", "?", ":", "return", "else") or words[i] in ASSIGNMENTS]
            rest = list(source.level(mark + 1, mark + _LONGEST_HEAD))
            colon = next((i for i in rest if words[i] == ":"), None)
            if head and colon:
                stop = next((i for i in rest if words[i] == ";"), max(rest[-1], source.partner[rest[-1]]) + 1)
                test = range(cuts[-1] + 1 if cuts else head[0], mark)
                found.append(Control(mark, test, range(mark + 1, colon), range(colon + 1, stop)))
        return found

    def _after_condition(self, keyword: int) -> int:
        opener = keyword + 1 + (self.source.words[keyword + 1] == "constexpr")
        closer = self.source.partner[opener]
        return closer + 1 if self.source.words[opener] == "(" and closer else 0

    def statement_end(self, start: int) -> int:
        """The token after the statement that begins at `start`."""
        words, ends = self.source.words, self._statement_ends
        waiting: list[tuple[int, str]] = []
        i = start
        while True:
            while i not in ends and words[i] in ("if", "for", "while", "switch", "do"):
                if not (inner := i + 1 if words[i] == "do" else self._after_condition(i)):
                    break
                waiting.append((i, words[i]))
                i = inner
            i = ends.get(i) or self._simple_end(i)
            while waiting:
                begun, keyword = waiting.pop()
                if keyword == "if" and words[i] == "else":
                    waiting.append((begun, "else"))
                    i += 1
                    break
                i = ends[begun] = self._simple_end(i) if keyword == "do" else i
            else:
                return i

    def _simple_end(self, start: int) -> int:
        end = start
        for i in self.source.level(start):
            end = max(i, self.source.partner[i]) + 1
            if self.source.words[i] == ";" or self.source.words[start] == "{":
                break
        return end

    def launches(self) -> list[Launch]:
        source, words = self.source, self.source.words
        found = []
        for i in source.find({"<<<", "<<", "<"}):
            size = next((n for n in (1, 2, 3) if "".join(words[i : i + n]) == "<<<"), 0)
            if not size or words[i - 1] == "operator" or not words[i + size - 1]:
                continue
            for end in source.level(i + size, i + 400):
                if words[end] in (">", ">>") and words[end + 1] not in (">", ">>"):
                    count = next((n for n in (2, 3) if "".join(words[end + 1 - n : end + 1]) == ">>>"), 0)
                    if count:
                        closer = range(end + 1 - count, end + 1)
                        found.append(Launch(range(i, i + size), closer, (*source.split(range(i + size, closer[0])),)))
                        break
        return found
