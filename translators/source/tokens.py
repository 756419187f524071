"""A C++ lexer that accepts any text in linear time.

A token is an index into parallel lists, since real projects have millions of them. The code's tokens come first and
each directive's after them, so that `words[i + 1]` steps over directives. An empty word separates these runs, and
makes it safe to look a few tokens past either end.
"""

import re
import sys
from array import array
from dataclasses import dataclass

PADDING = 4
_SPLICE = r"\\(?:\r\n?|\n)"
_TOKEN = re.compile(
    rf"""
    (?:[^\S\r\n]++ | {_SPLICE} | //(?:[^\\\r\n]++|{_SPLICE}|\\)*+ | /\*(?s:.*?)(?:\*/|\Z))*+
    (?:
        (?P<newline>[\r\n]++|\Z)
      | (?P<literal>
            (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{{0,16}})\((?s:.*?)(?:\)(?P=fence)"|\Z)
          | (?:u8|[uUL])?"(?:[^"\\\r\n]++|{_SPLICE}|\\.?)*+"?
          | (?:u8|[uUL])?'(?:[^'\\\r\n]|\\.){{1,16}}+'
        )
      | (?P<word>
            \.?\d(?:[eEpP][+-]|[\w.]|'\w)*+
          | [\w$]++(?:{_SPLICE}[\w$]++)*+
          | <<<|::|->|\#\#|\.\.\.|<<=?|>>=?|&&|\|\||\+\+|--|[-+*/%&|^<>=!]=
          | (?s:.)
        )
    )""",
    re.VERBOSE,
)
_HEADER_NAME = re.compile(r"<[^>\r\n]{1,1024}>")
_SPLICES = re.compile(_SPLICE)
INCLUDES = frozenset({"include", "include_next", "import"})


@dataclass(frozen=True)
class Directive:
    keyword: str
    # The tokens after the keyword.
    tokens: range
    # Where its `#` is, and where the next line starts.
    start: int
    end: int
    # The first token of code after it.
    next_code: int


@dataclass(frozen=True)
class Tokens:
    words: list[str]
    starts: "array[int]"
    ends: "array[int]"
    code: range
    directives: tuple[Directive, ...]


def is_name(word: str) -> bool:
    return word.isidentifier() or ("$" in word and word.replace("$", "_").isidentifier())


def lex(text: str) -> Tokens:
    words, starts, ends = [""] * PADDING, array("l", [0] * PADDING), array("l", [0] * PADDING)
    lines: list[tuple[list[tuple[str, int, int]], int, int]] = []
    directive: list[tuple[str, int, int]] | None = None
    line_start, position, size = True, 0, len(text)
    scan = _TOKEN.match
    while match := scan(text, position):
        kind = match.lastgroup or ""
        start, position = match.span(kind)
        if kind == "newline":
            if directive is not None:
                lines.append((directive, start + (2 if text.startswith("\r\n", start) else start < size), len(words)))
            if position == size:
                break
            directive, line_start = None, True
            continue
        word = text[start:position]
        if "\\" in word and len(word) > 1:
            word = _SPLICES.sub("", word)
        if line_start and word == "#":
            directive = []
        line_start = False
        if directive is None:
            words.append(sys.intern(word))
            starts.append(start)
            ends.append(position)
            continue
        if word == "<" and _wants_header(directive) and (name := _HEADER_NAME.match(text, start)):
            word, position = name[0], name.end()
        directive.append((sys.intern(word), start, position))

    code = range(PADDING, len(words))
    padding = [("", size, size)] * PADDING
    rest, directives = list(padding), []
    for line, end, next_code in lines:
        first = code.stop + len(rest)
        keyword = line[1][0] if len(line) > 1 else ""
        directives.append(Directive(keyword, range(first, first + len(line[2:])), line[0][1], end, next_code))
        rest += [*line[2:], ("", line[-1][2], line[-1][2])]
    for word, start, end in rest + padding:
        words.append(word)
        starts.append(start)
        ends.append(end)
    return Tokens(words, starts, ends, code, tuple(directives))


def _wants_header(line: list[tuple[str, int, int]]) -> bool:
    if len(line) == 2:
        return line[1][0] in INCLUDES
    return len(line) > 3 and line[-1][0] == "(" and line[-2][0] == "__has_include"
