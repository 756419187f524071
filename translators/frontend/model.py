"""One source file: its text and tokens, which brackets pair up, and which arm of an #if each token is in."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from pathlib import Path

from portkit.support.diagnostics import Location
from portkit.support.text import Encoding, printable
from portkit.translators.frontend.tokens import INCLUDES, Directive, is_name, lex

OPENS_IF = frozenset({"if", "ifdef", "ifndef"})
CONTINUES_IF = frozenset({"elif", "elifdef", "elifndef", "else"})
_OPENER = {")": "(", "]": "[", "}": "{"}
_OPENERS = frozenset(_OPENER.values())
_LINE_END = re.compile(r"\r\n?|\n")
_EXCERPT = 400


@dataclass(frozen=True, eq=False)
class Branch:
    """The text that one #if, #elif or #else governs. The whole file is an arm too, with no directive."""

    directive: Directive | None = None
    parent: "Branch | None" = None
    # The arm before it in the same #if.
    previous: "Branch | None" = None


@dataclass(frozen=True)
class Include:
    name: str
    quoted: bool
    token: int
    directive: Directive


class Source:
    def __init__(self, text: str, path: Path = Path("<source>"), encoding: Encoding | None = None) -> None:
        self.text, self.path, self.encoding = text, path, encoding or Encoding()
        tokens = lex(text)
        self.words, self.starts, self.ends = tokens.words, tokens.starts, tokens.ends
        self.code, self.directives = tokens.code, tokens.directives
        self.whole = Branch()
        self._directive_starts = [directive.start for directive in self.directives]
        self._directive_tokens = [directive.tokens.start for directive in self.directives]

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def occurrences(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for token, word in enumerate(self.words):
            found.setdefault(word, []).append(token)
        return found

    @cached_property
    def newline(self) -> str:
        match = _LINE_END.search(self.text)
        return match[0] if match else "\n"

    def find(self, wanted: Collection[str], within: range | None = None) -> list[int]:
        """The tokens that spell one of `wanted`, in code and directives alike."""
        if self.vocabulary.isdisjoint(wanted):
            return []
        if within is None:
            return list(compress(count(), map(wanted.__contains__, self.words)))
        return list(compress(within, map(wanted.__contains__, self.words[within.start : within.stop])))

    def spelling(self, tokens: range) -> str:
        return self.text[self.starts[tokens.start] : self.ends[tokens.stop - 1]] if tokens else ""

    def directive_at(self, token: int) -> Directive | None:
        if token < self.code.stop or not self.directives:
            return None
        return self.directives[max(0, bisect_right(self._directive_tokens, token) - 1)]

    @cached_property
    def includes(self) -> tuple[Include, ...]:
        found = []
        for directive in self.directives:
            word = self.words[directive.tokens.start]
            if directive.keyword in INCLUDES and len(word) > 2 and word[0] + word[-1] in ('""', "<>"):
                name = re.sub(r"\\+", "/", word[1:-1])
                found.append(Include(name, word[0] == '"', directive.tokens.start, directive))
        return tuple(found)

    @cached_property
    def branches(self) -> tuple[Branch, ...]:
        """For each directive, the arm that holds the text after it."""
        arm, arms = self.whole, []
        for directive in self.directives:
            if directive.keyword in OPENS_IF:
                arm = Branch(directive, arm)
            elif arm.parent and directive.keyword in CONTINUES_IF:
                arm = Branch(directive, arm.parent, arm)
            elif arm.parent and directive.keyword == "endif":
                arm = arm.parent
            arms.append(arm)
        return tuple(arms)

    def branch_at(self, token: int) -> Branch:
        """A condition's own tokens are in the arm around its #if."""
        index = bisect_left(self._directive_starts, self.starts[token]) - 1
        if index < 0:
            return self.whole
        arm = self.branches[index]
        return arm.parent if arm.parent and arm.directive and token in arm.directive.tokens else arm

    @cached_property
    def _brackets(self) -> "tuple[array[int], array[int], array[int]]":
        words = self.words
        partner, parent = array("l", [0]) * len(words), array("l", [0]) * len(words)
        around = array("l")

        def pair(tokens: range, top: int) -> int:
            for i in tokens:
                word = words[i]
                if word in _OPENER:
                    opener = top
                    if word == "}" and words[top] != "{":  # Recover from a parenthesis that was left open.
                        opener = parent[top] if words[parent[top]] == "{" else parent[parent[top]]
                    if words[opener] == _OPENER[word]:
                        partner[i], partner[opener], top = opener, i, parent[opener]
                parent[i] = top
                if word in _OPENERS:
                    top = i
            return top

        # Arms are alternatives: each starts from the brackets that were open at the #if, and the first one counts.
        top, position = 0, self.code.start
        entered: list[list[int]] = []
        for directive in self.directives:
            top, position = pair(range(position, directive.next_code), top), directive.next_code
            if directive.keyword in OPENS_IF:
                entered.append([top])
            elif entered and directive.keyword in CONTINUES_IF:
                entered[-1].append(top)
                top = entered[-1][0]
            elif entered and directive.keyword == "endif":
                top = (*entered.pop(), top)[1]
            around.append(top)
            pair(directive.tokens, 0)
        pair(range(position, self.code.stop), top)
        return partner, parent, around

    @cached_property
    def partner(self) -> "array[int]":
        """For each bracket the one that pairs with it, and 0 for any other token."""
        return self._brackets[0]

    @cached_property
    def parent(self) -> "array[int]":
        """For each token the bracket that is open around it, or 0."""
        return self._brackets[1]

    def is_at_file_scope(self, directive: Directive) -> bool:
        return self._brackets[2][bisect_left(self._directive_starts, directive.start)] == 0

    def inside(self, opener: int) -> range:
        return range(opener + 1, max(self.partner[opener], opener + 1))

    def level(self, start: int, stop: int | None = None) -> Iterator[int]:
        """The tokens from `start` to the end of the brackets around it, leaving out what nested brackets hold."""
        i, stop = start, len(self.words) if stop is None else stop
        while i < stop and (word := self.words[i]) and word not in _OPENER:
            yield i
            i = max(i, self.partner[i]) + 1

    def split(self, tokens: range, separator: str = ",") -> list[range]:
        """`tokens` cut at each separator that is neither in brackets nor among template arguments."""
        parts, start, skip_to = [], tokens.start, 0
        for i in self.level(tokens.start, tokens.stop):
            if i < skip_to:
                continue
            if self.words[i] == "<" and is_name(self.words[i - 1]):
                skip_to = self.after_template(i)
            elif self.words[i] == separator:
                parts.append(range(start, i))
                start = i + 1
        return [*parts, range(start, tokens.stop)] if tokens else []

    def arguments(self, name: int) -> list[range] | None:
        """The arguments of a call to the token `name`, or None if it is not called."""
        opener = self.after_template(name + 1)
        if self.words[opener] != "(" or not self.partner[opener]:
            return None
        return self.split(self.inside(opener))

    def after_template(self, token: int) -> int:
        """The token after the template arguments that start at `token`; `token` itself if none do."""
        if self.words[token] != "<":
            return token
        depth = 0
        for i in self.level(token, token + 400):
            word = self.words[i]
            depth += {"<": 1, ">": -1, ">>": -2}.get(word, 0)
            if depth <= 0:
                return i + 1
            if word in (";", "{", "<<<"):
                break
        return token

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_END.finditer(self.text))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def locate(self, first: int, last: int | None = None) -> Location:
        return self.locate_text(self.starts[first], self.ends[last or first])

    def locate_text(self, start: int, end: int) -> Location:
        line = self.line_at(start)
        line_start = self._line_starts[line - 1]
        column = start - line_start + 1
        text = _LINE_END.split(self.text[line_start : line_start + _EXCERPT], 1)[0] if column < _EXCERPT else ""
        width = max(1, min(end - start, len(text) - column + 1))
        return Location(printable(str(self.path)), line, column, width, printable(text))
