"""What the PTX translator has to say about a statement. The caller knows where the statement is, and adds the place."""

from dataclasses import dataclass

from portkit.support.diagnostics import Severity

# In a message, this stands for the devices that the port runs on.
HARDWARE = "{hardware}"


@dataclass(frozen=True)
class Problem:
    severity: Severity
    code: str
    message: str
    help: str = ""


class Unportable(Exception):
    """Ends the translation of one statement."""

    def __init__(self, code: str, message: str, help: str) -> None:
        super().__init__(message)
        self.problem = Problem("error", code, message, help)


def malformed(message: str) -> Unportable:
    return Unportable("ptx-syntax", message, "check that nvcc accepts this statement, or rewrite it in C++")


def shorten(text: str) -> str:
    """Source text on one line, short enough to quote in a message."""
    line = " ".join(text.split())
    return line if len(line) <= 80 else line[:77] + "..."
