"""A message that gives the place, the cause and what to do."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Location:
    """A span within one source line. Lines and columns count from 1, in characters."""

    path: str
    line: int
    column: int = 1
    width: int = 1
    text: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The line, with carets under the span."""
        text = self.text.rstrip()
        indent = "".join(char if char == "\t" else " " for char in text[: self.column - 1])
        carets = "^" * max(1, min(self.width, len(text) - len(indent)))
        number = f"{self.line:>5}"
        return f"{number} | {text}\n{' ' * len(number)} | {indent}{carets}"


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    code: str
    message: str
    location: Location | None = None
    help: str = ""

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [f"{place}{self.severity}[{self.code}]: {self.message}"]
        if self.location and self.location.text:
            lines.append(self.location.excerpt())
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n".join(lines)
