"""The original and its port side by side, as one HTML page that needs nothing else."""

import difflib
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import jinja2

from portkit.support.diagnostics import Diagnostic
from portkit.support.paths import shown
from portkit.support.text import printable
from portkit.translators.reports.text import lines_of, summary
from portkit.translators.result import Port, PortedFile

_CONTEXT = 3
_LONGEST_MARKED_LINE = 500


@dataclass(frozen=True)
class Cell:
    number: int
    # Pieces of the line, and whether each was changed.
    pieces: list[tuple[str, bool]]


@dataclass(frozen=True)
class Row:
    before: Cell | None
    after: Cell | None
    changed: bool
    diagnostics: list[Diagnostic]


def as_html(port: Port) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    files = [file for file in port.files if file.changes or file.diagnostics]
    files.sort(key=lambda file: not any(found.severity == "error" for found in file.diagnostics))
    sections = [(file, shown(file.destination), _rows(file)) for file in files]
    return printable(template.render(port=port, summary=summary(port, written=False), sections=sections))


def _rows(file: PortedFile) -> list[Row | None]:
    """None stands for lines that are left out."""
    before, after = ([line.rstrip("\r\n") for line in lines_of(text)] for text in (file.before, file.after))
    by_line = defaultdict(list)
    for diagnostic in file.diagnostics:
        by_line[diagnostic.location.line if diagnostic.location else 1].append(diagnostic)
    rows = []
    for kind, old_start, old_stop, new_start, new_stop in difflib.SequenceMatcher(None, before, after).get_opcodes():
        for old, new in zip_longest(range(old_start, old_stop), range(new_start, new_stop)):
            left, right = _pieces("" if old is None else before[old], "" if new is None else after[new])
            cells = (
                None if index is None else Cell(index + 1, pieces) for index, pieces in ((old, left), (new, right))
            )
            rows.append(Row(next(cells), next(cells), kind != "equal", [] if old is None else by_line[old + 1]))
    wanted = [index for index, row in enumerate(rows) if row.changed or row.diagnostics]
    near = {index + step for index in wanted for step in range(-_CONTEXT, _CONTEXT + 1)}
    return [row if index in near else None for index, row in enumerate(rows) if index in near or index - 1 in near]


def _pieces(old: str, new: str) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
    if old == new or len(old) + len(new) > _LONGEST_MARKED_LINE:
        return [(old, False)], [(new, False)]
    left, right = (re.findall(r"\w+|.", line, re.DOTALL) for line in (old, new))
    opcodes = difflib.SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
    return (
        [("".join(left[start:stop]), kind != "equal") for kind, start, stop, _, _ in opcodes],
        [("".join(right[start:stop]), kind != "equal") for kind, _, _, start, stop in opcodes],
    )
