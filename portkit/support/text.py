"""The one reader of users' text. It is UTF-8, unless a byte-order mark says otherwise."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from portkit.support.diagnostics import Location
from portkit.support.errors import InputError

MEGABYTE = 1 << 20
SIZE_LIMIT = 16 * MEGABYTE

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_UNDECODED = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    codec: str = "utf-8"
    mark: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.codec != "utf-8"

    @property
    def _errors(self) -> str:
        # Escapes carry the bytes of Latin-1, Shift JIS or a mixture through unchanged, with no guess at which it is.
        return "surrogatepass" if self.is_wide else "surrogateescape"

    def decode(self, data: bytes) -> str:
        return data.removeprefix(self.mark).decode(self.codec, self._errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, self._errors)


def read_text(path: Path) -> str:
    """For a file that is parsed, such as TOML or JSON. Its lines end in `\\n`. It may be a pipe."""
    text = with_plain_newlines(_read(path)[0])
    if undecoded := _UNDECODED.search(text):
        place = Location(str(path), text.count("\n", 0, undecoded.start()) + 1)
        raise InputError(f"{path} is not UTF-8 text", "save it as UTF-8", place)
    return text


def read_verbatim(path: Path, size_limit: int = SIZE_LIMIT) -> tuple[str, Encoding]:
    """For a file that is written back, such as source: its encoding turns the text into the same bytes again."""
    return _read(path, size_limit)


def read_code(path: Path) -> str:
    """For source that a compiler will read too, in any encoding and of any size. Its lines end in `\\n`."""
    return with_plain_newlines(_read(path)[0])


def _read(path: Path, size_limit: int | None = None) -> tuple[str, Encoding]:
    try:
        if size_limit is not None:
            _require_size(path, size_limit)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    encoding = next((Encoding(codec, mark) for mark, codec in _MARKS if data.startswith(mark)), Encoding())
    try:
        text = encoding.decode(data)
    except UnicodeDecodeError:
        raise InputError(f"{path} begins as {encoding.codec} text but is not", "save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is binary, or UTF-16 with no byte-order mark", "if it is text, save it as UTF-8")
    return text, encoding


def _require_size(path: Path, limit: int) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{path} is not a regular file")
    if size > limit:
        raise InputError(
            f"{path} has {size / MEGABYTE:.1f} MB, over the limit of {limit / MEGABYTE:g} MB",
            "for a source file, raise the limit with --max-size, or leave it out with --exclude-files",
        )


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def printable(text: str) -> str:
    """`text` for a report, with bytes that were not UTF-8 read as Latin-1. Columns stay where they were."""
    return text if text.isascii() else _UNDECODED.sub(_printable, text)


def _printable(undecoded: re.Match[str]) -> str:
    code = ord(undecoded[0])
    return chr(code - 0xDC00) if 0xDC80 <= code <= 0xDCFF else "\ufffd"
