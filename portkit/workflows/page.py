"""portkit's section of a user's Markdown page. The rest of the page keeps its bytes."""

import re
from pathlib import Path

from portkit.support.errors import OutputError
from portkit.support.outputs import Writer, is_stream, write_to_stream
from portkit.support.paths import real
from portkit.support.seals import is_edited, sealed
from portkit.support.text import Encoding, read_verbatim

_OPENING, _CLOSING = "<!-- portkit table -->", "<!-- end of portkit table -->"
# A CI's own summary file has no suffix.
_PAGE_SUFFIXES = ("", ".md", ".markdown", ".mdx", ".txt")
_CODE_BLOCK = r"(?P<fence>`{3,}(?=[^`\r\n]*[\r\n])|~{3,})(?s:.*?)[\r\n] *(?P=fence)[`~]*"
_MARK_OR_BLOCK = re.compile(rf"(?<![^\r\n]) *(?:(?P<mark>{_OPENING}|{_CLOSING})|{_CODE_BLOCK})[ \t]*(?:\r\n|\r|\n|\Z)")


def write_section(markdown: str, path: Path, writer: Writer) -> None:
    if is_stream(path):
        write_to_stream(path, with_section("", markdown).encode())
        return
    writer.check_not_input(path)
    page, encoding = read_verbatim(path) if path.exists() else ("", Encoding())
    span = _section_of(page)
    if page and not span and real(path).suffix.lower() not in _PAGE_SUFFIXES:
        raise OutputError(f"{path} is not a Markdown page", "put the page's name after -o")
    was_edited = span and is_edited(page[span])
    writer.write({path: (encoding.encode(with_section(page, markdown)), "edited" if was_edited else "stale")})


def with_section(page: str, markdown: str) -> str:
    """In place of the earlier one, or else at the end."""
    newline = found[0] if (found := re.search(r"\r\n|\r|\n", page)) else "\n"
    section = sealed(f"\n{markdown}\n", "<!-- %s -->").replace("\n", newline)
    if span := _section_of(page):
        return page[: span.start] + section + page[span.stop :]
    gap = newline * (1 + (page[-1] not in "\r\n")) if page else ""
    return f"{page}{gap}{_OPENING}{newline}{section}{_CLOSING}{newline}"


def _section_of(page: str) -> slice | None:
    """What lies between the two marks. Those that the page only quotes, in a line or a block of code, do not count."""
    start = None
    for found in _MARK_OR_BLOCK.finditer(page):
        if found["mark"] == _OPENING:
            start = found.end()
        elif found["mark"] == _CLOSING and start is not None:
            return slice(start, found.start())
    return None
