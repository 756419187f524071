"""Breaks the long lines of generated C++ and Python, at the loosest operator that it can."""

import re
import textwrap
from collections.abc import Iterator

WIDTH = 120
_CONTINUATION = "    "
# A shorter first part than this is not worth a line.
_LEAST_COLUMNS = 16
# Loosest first. A line breaks after each of these.
_LEVELS = (
    "; ",
    ', | ::?(?=")',
    " [-+*|&]?= ",
    r" \? | : ",
    r" \|\| | or ",
    " && | and ",
    " [|^&] ",
    " [<>=!]=? ",
    " [-+] ",
    " [*/%] | // ",
)
_STRING = r'"(?:[^"\\]|\\.)*"'
_OPERATORS = "|".join(f"(?P<level{number}>{level})" for number, level in enumerate(_LEVELS))
# Short lists of template arguments stay whole.
_TOKEN = re.compile(rf"(?P<string>{_STRING})|\w<[\w:, ]{{1,40}}>|{_OPERATORS}|[][(){{}}]")
_PYTHON_STATEMENT = re.compile(r"(\s*(?:[\w, ]+ [-+*|&]?= |return |(?:el)?if ))(.*?)(:?)")


def wrap_cpp(source: str) -> str:
    return "\n".join(part for line in source.split("\n") for part in _wrapped(line, "//", 0))


def wrap_python(source: str) -> str:
    """Python breaks only inside brackets, so an expression that has too few is put in a pair."""
    lines = []
    for line in source.split("\n"):
        parts = _wrapped(line, "#", 1)
        is_flat = len(line) > WIDTH and sum(depth == 0 for _, depth, _ in _breaks(line, 0)) > 1
        if is_flat and (statement := _PYTHON_STATEMENT.fullmatch(line)) and "#" not in line:
            parts = _wrapped("{}({}){}".format(*statement.groups()), "#", 1)
        lines += parts
    return "\n".join(lines)


def _wrapped(line: str, comment_mark: str, least_depth: int) -> list[str]:
    if len(line) <= WIDTH:
        return [line]
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    if text.startswith(comment_mark):
        lead = f"{indent}{comment_mark} "
        return textwrap.wrap(text[len(comment_mark) :].strip(), WIDTH, initial_indent=lead, subsequent_indent=lead)
    if commented := re.fullmatch(rf'((?:{_STRING}|[^"])*?)  ({comment_mark} .*)', text):
        return [part for own in commented.groups()[::-1] for part in _wrapped(indent + own, comment_mark, least_depth)]
    if text.startswith("#"):
        return [line]
    breaks = [one for one in _breaks(text, len(_LEVELS)) if one[1] >= least_depth]
    parts, start, prefix = [], 0, indent
    while len(prefix) + len(text) - start > WIDTH:
        end = start + WIDTH - len(prefix) - 1
        near = [one for one in breaks if start < one[0] <= end and (least_depth == 0 or one[2] < len(_LEVELS))]
        if not near:
            break
        place, _, level = min(near, key=lambda one: (one[0] - start < _LEAST_COLUMNS, one[1], one[2], -one[0]))
        quote = '"' * (level == len(_LEVELS))
        parts.append(prefix + (text[start:place] + quote).rstrip())
        start, prefix = place, indent + _CONTINUATION + quote
    return [*parts, prefix + text[start:]]


def _breaks(text: str, string_level: int) -> Iterator[tuple[int, int, int]]:
    """Each place, its depth in brackets, and how tightly it binds. C++ joins the parts of a broken string again."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "string":
            spaces = re.finditer(r"(?<!\\)[ ,](?=[^ ])", token[0]) if string_level else ()
            yield from ((token.start() + space.end(), depth + 1, string_level) for space in spaces)
        elif token.lastgroup:
            yield token.end(), depth, int(token.lastgroup.removeprefix("level"))
        elif token[0] in "([{":
            depth += 1
            yield token.end(), depth, 1
        elif token[0] in ")]}":
            depth -= 1
