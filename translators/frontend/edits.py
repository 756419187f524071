"""Changes to a text, which leave the rest of it as it was."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str
    # The rule that made it, for statistics.
    rule: str


def outermost(edits: Iterable[Edit]) -> list[Edit]:
    """In order, without those that lie within another. Insertions at one place keep the order they were made in."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.start != edit.end, -edit.end)):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


def apply(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` after `edits`, all of which lie within it."""
    pieces = []
    for edit in outermost(edits):
        pieces += [text[start : edit.start], edit.text]
        start = edit.end
    return "".join([*pieces, text[start:end]])


class Edited:
    """Reads parts of a text as the edits made so far leave them."""

    def __init__(self, text: str, edits: Iterable[Edit]) -> None:
        self._text, self._edits = text, sorted(edits, key=lambda edit: edit.start)
        self._starts = [edit.start for edit in self._edits]

    def between(self, start: int, end: int) -> str:
        within = self._edits[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
        return apply(self._text, within, start, end)
