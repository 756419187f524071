"""Comments by which the author keeps portkit away from some lines, or accepts a diagnostic."""

import re
from bisect import bisect_right

from portkit.translators.frontend.model import Source

_COMMENT = re.compile(r"(?://|/\*)\s*portkit:\s*(ignore|off|on|allow)\b((?:[ ,]+[a-z][a-z-]*)*)")


class OptOuts:
    """`ignore` and `allow CODE` hold for their own line, or for the next when they stand alone."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._ignored: set[int] = set()
        self._allowed: set[tuple[int, str]] = set()
        if "portkit:" not in source.text:
            return
        spans = sorted(zip(source.starts, source.ends, strict=True))
        off_since = None
        for match in _COMMENT.finditer(source.text):
            before = spans[bisect_right(spans, (match.start(), match.start())) - 1]
            if before[1] > match.start():  # Inside a string.
                continue
            line = source.line_at(match.start())
            target = line + (before[1] == 0 or source.line_at(before[1]) < line)
            if match[1] == "ignore":
                self._ignored.add(target)
            elif match[1] == "allow":
                self._allowed |= {(target, code) for code in re.split("[ ,]+", match[2])}
            elif match[1] == "off":
                off_since = off_since or line
            elif off_since:
                self._ignored.update(range(off_since, line + 1))
                off_since = None
        if off_since:
            self._ignored.update(range(off_since, source.line_at(len(source.text)) + 1))

    def ignores(self, token: int) -> bool:
        return bool(self._ignored) and self._source.line_at(self._source.starts[token]) in self._ignored

    def allows(self, token: int, code: str) -> bool:
        return self.ignores(token) or (self._source.line_at(self._source.starts[token]), code) in self._allowed
