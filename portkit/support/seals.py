"""A seal is a line of a generated text with a digest of all its other lines. It shows whether the text was edited."""

import hashlib
import re
from pathlib import Path

from portkit.support.errors import InputError
from portkit.support.outputs import State
from portkit.support.text import MEGABYTE, read_verbatim, with_plain_newlines

_SEAL = re.compile(r"^[^\n]{0,40}Written by `?portkit\b[^\n]{0,200} Digest: ([0-9a-f]{12})[^\w\n]*\n", re.MULTILINE)
_LARGEST = 1024 * MEGABYTE


def sealed(text: str, comment: str, line: int = 0, words: str = "Written by portkit.") -> str:
    """`comment` is a comment in the text's language, with `%s` for its words. The seal goes after `line` lines."""
    lines = text.split("\n", line)
    lines.insert(line, comment % f"{words} Digest: {_digest(text)}")
    return "\n".join(lines)


def is_edited(text: str) -> bool:
    """False for a text that has no seal."""
    digest, body = _opened(text)
    return digest not in (None, _digest(body))


def sealed_state(path: Path, wanted: str | None = None, opening: str | None = None) -> State:
    """`wanted` is the sealed text that is to go there. `opening` is a pattern for portkit's files that have no seal."""
    if not path.exists():
        return "missing"
    try:
        present = with_plain_newlines(read_verbatim(path, _LARGEST)[0])
    except InputError:
        return "foreign"
    if not present or present == wanted:
        return "current" if present else "missing"
    if _opened(present)[0]:
        return "edited" if is_edited(present) else "stale"
    is_ours = (wanted and present == _opened(wanted)[1]) or (opening and re.match(opening, present))
    return "stale" if is_ours else "foreign"


def has_same_seal(path: Path, wanted: str) -> bool:
    """Whether the file was `wanted` before any edits."""
    return _opened(with_plain_newlines(read_verbatim(path, _LARGEST)[0]))[0] == _opened(wanted)[0]


def _opened(text: str) -> tuple[str | None, str]:
    """The seal's digest, and the other lines."""
    text = with_plain_newlines(text)
    seal = _SEAL.search(text)
    return (seal[1], text[: seal.start()] + text[seal.end() :]) if seal else (None, text)


def _digest(text: str) -> str:
    # git may change the line ends on checkout, and that is no edit.
    return hashlib.sha256(with_plain_newlines(text).encode(errors="surrogatepass")).hexdigest()[:12]
