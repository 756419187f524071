"""One source file: its text and tokens, which brackets pair up, and which branch of an #if each token is in."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from portkit.support.diagnostics import Location
from portkit.support.lazy import cached_property
from portkit.support.text import Encoding, printable
from portkit.translators.frontend.brackets import OPENER, Bracketed
from portkit.translators.frontend.tokens import INCLUDES, Directive, grouped, lex

OPENS_IF = frozenset({"if", "ifdef", "ifndef"})
CONTINUES_IF = frozenset({"elif", "elifdef", "elifndef", "else"})
_OPENERS = frozenset(OPENER.values())
_LINE_END = re.compile(r"\r\n?|\n")
_EXCERPT = 400
_LONGEST_HEAD = 2000


@dataclass(frozen=True, eq=False)
class Branch:
    """The text that one #if, #elif or #else governs. The whole file is a branch too, with no directive."""

    directive: Directive | None = None
    parent: "Branch | None" = None
    # The branch before it in the same #if.
    previous: "Branch | None" = None
    # The first of that #if.
    first: "Branch" = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "first", self.previous.first if self.previous else self)


@dataclass(frozen=True)
class Include:
    name: str
    quoted: bool
    token: int
    directive: Directive


class Source(Bracketed):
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
    def newline(self) -> str:
        match = _LINE_END.search(self.text)
        return match[0] if match else "\n"

    def find(self, wanted: Collection[str], within: range | None = None) -> list[int]:
        """The tokens that spell one of `wanted`, in code and directives alike."""
        lists = [self._occurrences[word] for word in self.vocabulary.intersection(wanted)]
        if within is not None:
            lists = [each[bisect_left(each, within.start) : bisect_left(each, within.stop)] for each in lists]
        return sorted(chain.from_iterable(lists))

    @cached_property
    def _occurrences(self) -> "dict[str, array[int]]":
        return grouped(self.words, count())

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
        """For each directive, the branch that holds the text after it."""
        branch, branches = self.whole, []
        for directive in self.directives:
            if directive.keyword in OPENS_IF:
                branch = Branch(directive, branch)
            elif branch.parent and directive.keyword in CONTINUES_IF:
                branch = Branch(directive, branch.parent, branch)
            elif branch.parent and directive.keyword == "endif":
                branch = branch.parent
            branches.append(branch)
        return tuple(branches)

    def branch_at(self, token: int) -> Branch:
        """A condition's own tokens are in the branch around its #if."""
        branch = self.branch_at_offset(self.starts[token])
        return branch.parent if branch.parent and branch.directive and token in branch.directive.tokens else branch

    def branch_at_offset(self, offset: int) -> Branch:
        index = bisect_left(self._directive_starts, offset) - 1
        return self.branches[index] if index >= 0 else self.whole

    def directive_before(self, token: int) -> Directive | None:
        """The one that stands right before a token of code."""
        index = bisect_left(self._directive_starts, self.starts[token]) - 1
        return self.directives[index] if index >= 0 and self.directives[index].next_code == token else None

    @cached_property
    def _brackets(self) -> "tuple[array[int], array[int], array[int]]":
        words = self.words
        partner, parent = array("l", [0]) * len(words), array("l", [0]) * len(words)
        around = array("l")

        def pair(tokens: range, top: int) -> int:
            for i in tokens:
                if (word := words[i]) in OPENER:
                    opener = top
                    if word == "}" and words[top] != "{":  # Recover from a parenthesis that was left open.
                        opener = parent[top] if words[parent[top]] == "{" else parent[parent[top]]
                    if words[opener] == OPENER[word]:
                        partner[i], partner[opener], top = opener, i, parent[opener]
                parent[i] = top
                if word in _OPENERS:
                    top = i
            return top

        # Branches are alternatives: each starts from the brackets that were open at the #if, and the first one counts.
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
    def partner(self) -> "array[int]":  # type: ignore[override]
        return self._brackets[0]

    @cached_property
    def parent(self) -> "array[int]":
        """For each token the bracket that is open around it, or 0."""
        return self._brackets[1]

    def is_at_file_scope(self, directive: Directive) -> bool:
        return self._brackets[2][bisect_left(self._directive_starts, directive.start)] == 0

    def head(self, token: int) -> list[int]:
        """The tokens back from `token` to a `;` or a brace, without what brackets hold. It serves in macros too."""
        words, partner = self.words, self.partner
        found: list[int] = []
        i = token - 1
        while words[i] not in ("", ";", "{", "}", "(", "[") and len(found) < _LONGEST_HEAD:
            i = partner[i] if 0 < partner[i] < i else i
            found.append(i)
            i -= 1
        return found[::-1]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, _LINE_END.finditer(self.text))]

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


# A token of a file.
Place = tuple[Source, int]
