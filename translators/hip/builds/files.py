"""Ports a build system's file, and points at each line of it that is left."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.errors import InputError
from portkit.support.paths import shown
from portkit.support.text import read_verbatim
from portkit.translators.frontend.edits import Edit, apply, outermost
from portkit.translators.frontend.model import Source
from portkit.translators.hip.builds import cmake, makefiles
from portkit.translators.porting.draft import Settings
from portkit.translators.project.suffixes import is_cmake_file
from portkit.translators.result import Change, PortedFile

USUAL_ARCH = "gfx942"
_HELP = "write this line for hipcc and ROCm, or build the original under `portkit exec --to hip`"


def port_build_file(path: Path, destination: Path, settings: Settings) -> PortedFile | None:
    """None for a file that is to be copied as it is."""
    is_makefile = path.suffix == ".mk" or path.name.lower().partition(".")[0] in ("makefile", "gnumakefile")
    if not (is_cmake_file(path) or is_makefile):
        return None
    try:
        text, encoding = read_verbatim(path)
    except InputError:
        return None
    source, arch = Source(text, shown(path)), settings.arch or USUAL_ARCH
    if not re.fullmatch(r"gfx[\w:+,-]+", arch):
        raise InputError(f"{arch!r} is not an architecture for hip", f"give one such as {USUAL_ARCH}")
    if not is_makefile:
        arch = f'"{arch.replace(",", ";")}"' if "," in arch else arch
        is_open = not cmake.knows_hip(text) and bool(re.search(r"(?i)cuda|\.cu\b|nvcc|gencode", text))
        edits = outermost(cmake.cmake_edits(source, path.suffix == ".txt", settings, arch) if is_open else ())
        left = _left(source, edits, cmake.code_of(text) if is_open else (), cmake.UNPORTED)
    elif makefiles.is_for_cuda(text):
        edits = outermost(makefiles.makefile_edits(text, arch))
        left = _left(source, edits, makefiles.code_of(text), makefiles.UNPORTED)
    else:
        return None
    changes = (Change(edit.rule, source.line_at(edit.start), text[edit.start : edit.end], edit.text) for edit in edits)
    return PortedFile(shown(path), destination, text, apply(text, edits), encoding, tuple(changes), tuple(left))


def _left(
    source: Source, edits: list[Edit], code: Iterable[tuple[int, int]], unported: re.Pattern[str]
) -> Iterator[Diagnostic]:
    """Of what no edit has replaced, the first on each line."""
    replacing = {at: edit.text for edit in edits for at in range(edit.start, edit.end)}
    lines = set()
    for found in (found for span in code for found in unported.finditer(source.text, *span)):
        left = unported.search(replacing[found.start()]) if found.start() in replacing else found
        if left and (line := source.line_at(found.start())) not in lines:
            lines.add(line)
            place = source.locate_text(*found.span())
            yield Diagnostic("warning", "build", f"`{left[0]}` is not ported", place, _HELP)
