"""A C++ lexer that accepts any text in linear time.

A token is an index into parallel lists, since real projects have millions of them. The code's tokens come first and
each directive's after them, so that `words[i + 1]` steps over directives. An empty word separates these runs, and
makes it safe to look a few tokens past either end.
"""

import contextlib
import re
import sys
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TypeVar

K = TypeVar("K")

PADDING = 4
_SPLICE = r"\\(?:\r\n?|\n)"
_BLANK = rf"[^\S\r\n]++|{_SPLICE}|//(?:[^\\\r\n]++|{_SPLICE}|\\)*+|/\*(?s:.*?)(?:\*/|\Z)"
_BLANKS = re.compile(rf"(?:{_BLANK})*+")
# Its groups: what is blank, the token, and a raw string's fence.
_TOKEN = re.compile(
    rf"""
    (\s*+(?:(?=[\\/])(?:\s++|{_BLANK})*+|))
    (
        [A-Za-z_]\w*+(?!["'\\$]) | [(),;\[\]{{}}]
      | (?:u8|[uUL])?R"([^\s()\\]{{0,16}})\((?s:.*?)(?:\)\3"|\Z)
      | (?:u8|[uUL])?"(?:[^"\\\r\n]++|{_SPLICE}|\\.?)*+"?
      | (?:u8|[uUL])?'(?:[^'\\\r\n]|\\.){{1,16}}+'
      | \.?\d(?:[eEpP][+-]|[\w.]|'\w)*+
      | [\w$]++(?:{_SPLICE}[\w$]++)*+
      | <<<|::|->|\#\#|\.\.\.|<<=?|>>=?|&&|\|\||\+\+|--|[-+*/%&|^<>=!]=
      | (?s:.) | \Z
    )""",
    re.VERBOSE,
)
_SPLICES = re.compile(_SPLICE)
INCLUDES = frozenset({"include", "include_next", "import"})
# A word, where it starts and where it ends.
_Token = tuple[str, int, int]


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
    # No Python runs for each token of code, which would take a third of a translation's time.
    parts = _TOKEN.split(text)
    blanks, spelled = parts[1::4], parts[2::4]
    count = spelled.index("")
    both = blanks + spelled
    both[::2], both[1::2] = blanks, spelled
    offsets = array("l", list(accumulate(map(len, both))))
    all_starts, all_ends = offsets[::2], offsets[1::2]
    if "\\" in text and _SPLICES.search(" ".join(spelled)):
        spelled = [_SPLICES.sub("", word) for word in spelled]
    all_words = list(map(sys.intern, spelled))

    words, starts, ends = [""] * PADDING, array("l", [0] * PADDING), array("l", [0] * PADDING)
    lines: list[tuple[list[_Token], int, int]] = []
    position = 0
    for mark in [*places_of("#", all_words, range(count)), count]:
        if 0 < mark < count and not _line_end(blanks[mark]):
            continue
        words += all_words[position:mark]
        starts += all_starts[position:mark]
        ends += all_ends[position:mark]
        if mark < count:
            position = mark + 1
            while position < count and not _line_end(blanks[position]):
                position += 1
            line = zip(all_words[mark:position], all_starts[mark:position], all_ends[mark:position], strict=True)
            end = all_ends[position - 1] + (_line_end(blanks[position]) or len(blanks[position]))
            lines.append((_with_header_names(list(line), text), end, len(words)))

    code = range(PADDING, len(words))
    padding = [("", len(text), len(text))] * PADDING
    rest, directives = list(padding), []
    for tokens, end, next_code in lines:
        first = code.stop + len(rest)
        keyword = tokens[1][0] if len(tokens) > 1 else ""
        directives.append(Directive(keyword, range(first, first + len(tokens[2:])), tokens[0][1], end, next_code))
        rest += [*tokens[2:], ("", tokens[-1][2], tokens[-1][2])]
    for word, start, end in rest + padding:
        words.append(word)
        starts.append(start)
        ends.append(end)
    return Tokens(words, starts, ends, code, tuple(directives))


def _line_end(blank: str) -> int:
    """How far into some blanks the next line starts, or 0. Comments and splices end no line."""
    if blank in ("", " "):
        return 0
    same_line = _BLANKS.match(blank)
    at = same_line.end() if same_line else 0
    return 0 if at == len(blank) else at + 1 + blank.startswith("\r\n", at)


def places_of(word: str, words: list[str], within: range) -> list[int]:
    found, start = [], within.start
    with contextlib.suppress(ValueError):
        while True:
            found.append(at := words.index(word, start, within.stop))
            start = at + 1
    return found


def grouped(keys: Iterable[K], tokens: Iterable[int]) -> "dict[K, array[int]]":
    """The tokens by their keys, with no Python run for each."""
    found: dict[K, array[int]] = defaultdict(partial(array, "i"))
    deque(map(array.append, map(found.__getitem__, keys), tokens), maxlen=0)
    return found


def _with_header_names(line: list[_Token], text: str) -> list[_Token]:
    """Makes one token of each `<name>` that an #include or __has_include takes."""
    joined: list[_Token] = []
    opened = None
    for token in line:
        if token[0] == "<" and len(joined) > 1:
            is_included = len(joined) == 2 and joined[1][0] in INCLUDES
            opened = len(joined) if is_included or joined[-2][0] == "__has_include" else None
        elif token[0] == ">" and opened:
            start = joined[opened][1]
            del joined[opened:]
            token, opened = (text[start : token[2]], start, token[2]), None
        joined.append(token)
    return joined
