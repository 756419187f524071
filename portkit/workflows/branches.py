"""GitHub's patterns of branch names, and the regular expressions that mean the same to GitLab."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from portkit.support.errors import InputError

_WILDCARDS = {"**/": r"(.*\/)?", "**": ".*", "*": r"[^\/]*"}
_PART = re.compile(
    r"""
    (?P<wildcard> (?<![^/]) \*\*/ | \*\* | \* )
    | (?: (?P<set> \[ (?: [a-z]-[a-z] | [A-Z]-[A-Z] | [0-9]-[0-9] | [a-zA-Z0-9] )+ \] )
        | \\ (?P<escaped> [*?+\[\]!\\] )
        | (?P<plain> [^*?+\[\]\\\s~^:] )
      ) (?P<repeat> [?+]? )
    """,
    re.VERBOSE,
)
_HELP = (
    r"use a name, `*`, `**`, `[0-9]`, a `?` or `+` after a character, and a leading `!`; `\` makes one of them plain"
)


@dataclass(frozen=True)
class BranchPattern:
    text: str
    # In RE2's syntax, to stand between slashes.
    regex: str
    excludes: bool


def read_patterns(texts: Sequence[str]) -> tuple[BranchPattern, ...]:
    patterns = tuple(map(_read, texts))
    if patterns and all(pattern.excludes for pattern in patterns):
        raise InputError("`branches` only excludes, so no branch is left", 'put "**" first')
    return patterns


def _read(text: str) -> BranchPattern:
    body = text.removeprefix("!")
    parts = list(_PART.finditer(body))
    is_backwards = any(low > high for part in parts for low, high in re.findall(r"(.)-(.)", part["set"] or ""))
    if not body or "".join(part[0] for part in parts) != body or is_backwards:
        raise InputError(f"{text!r} in `branches` is not a pattern of branch names", _HELP)
    return BranchPattern(text, "".join(map(_regex, parts)), excludes=body != text)


def _regex(part: re.Match[str]) -> str:
    if part["wildcard"]:
        return _WILDCARDS[part["wildcard"]]
    return (part["set"] or re.escape(part["escaped"] or part["plain"]).replace("/", r"\/")) + part["repeat"]
