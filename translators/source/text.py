"""Source files as people save them: bytes to text, and back to the same bytes."""

import codecs
import stat
from dataclasses import dataclass
from pathlib import Path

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


def read_text(path: Path, size_limit: int = SIZE_LIMIT) -> tuple[str, Encoding]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a regular file")
        if status.st_size > size_limit:
            raise InputError(
                f"{path} has {status.st_size / MEGABYTE:.1f} MB, over the limit of {size_limit / MEGABYTE:g} MB",
                "raise the limit with --max-size, or leave the file out with --exclude-files",
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    encoding = _detect(data)
    try:
        text = encoding.decode(data)
    except UnicodeDecodeError:
        raise InputError(f"{path} begins as {encoding.codec} text but is not", "save it as UTF-8") from None
    if "\0" in text:
        raise InputError(f"{path} is a binary file, not source text")
    return text, encoding


def printable(text: str) -> str:
    """`text` for a report, with bytes that were not UTF-8 read as Latin-1. Columns stay where they were."""
    return text if text.isascii() else "".join(map(_printable, text))


def _printable(char: str) -> str:
    code = ord(char)
    if 0xDC80 <= code <= 0xDCFF:
        return chr(code - 0xDC00)
    return "\ufffd" if 0xD800 <= code <= 0xDFFF else char


def _detect(data: bytes) -> Encoding:
    for mark, codec in _MARKS:
        if data.startswith(mark):
            return Encoding(codec, mark)
    head = data[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if len(data) % 2 == 0 and max(even, odd) > len(head) * 0.4 and min(even, odd) < len(head) * 0.02:
        return Encoding("utf-16-le" if odd > even else "utf-16-be")
    return Encoding()
