"""Ports one unit and its headers into texts that the compiler reads in their place, under their names and lines."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from portkit.support.diagnostics import Diagnostic
from portkit.support.text import read_verbatim
from portkit.toolkit.reading import Reading
from portkit.toolkit.results import Result
from portkit.toolkit.settings import Toolkit
from portkit.translators.frontend.model import Source
from portkit.translators.hip.tables import tables as cuda_tables
from portkit.translators.porting.draft import Settings
from portkit.translators.project.compile_commands import Flags, absolute
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request
from portkit.translators.result import PortedFile
from portkit.translators.targets import TARGETS

_CUDA_PREFIXES = ("__", "cub", "cuda", "nvcuda", "cooperative_groups", "threadIdx", "blockIdx", "blockDim", "gridDim")
# Left as they are, these stay undefined.
_OF_NVCC = frozenset(
    {"__NVCC__", "__CUDACC__", "__CUDA_ARCH__", "__CUDA_ARCH_LIST__"}
    | {f"__CUDACC_{name}__" for name in ("VER_MAJOR", "VER_MINOR", "VER_BUILD", "EXTENDED_LAMBDA", "RELAXED_CONSTEXPR")}
)
_BREAK = re.compile(r"\r\n?|\n")


def port_unit(toolkit: Toolkit, reading: Reading, strays: Sequence[str]) -> Result:
    """Its content is the JSON of the texts by absolute path. `strays` are headers that no #include is seen to reach."""
    flags = Flags(tuple(map(Path, reading.searched)), reading.defines, is_cuda=not reading.is_for_host)
    root, preamble = absolute(reading.source), _preamble(reading)
    overlay = {root: "".join(f"{line}\n" for line in preamble) + read_verbatim(root)[0]} if preamble else {}
    request = Request((root, *map(Path, strays)), flags, overlay=overlay)
    settings = Settings(
        reading.cuda_arch,
        keep=_OF_NVCC if reading.is_for_host else frozenset(),
        cuda_version=toolkit.cuda_version,
        is_whole_program=False,
        is_relocatable=reading.is_relocatable,
    )
    port = TARGETS[toolkit.target].port(request, Placement(support=toolkit.support), settings)
    texts = {
        str(file.destination): _with_original_lines(file, len(preamble) * (file.destination == root))
        for file in port.files
        if file.after != file.before or file.destination in overlay
    }
    texts |= {str(path): content.decode() for path, content in port.support.items() if not path.exists()}
    # The compiler tells of a header that is missing, and one that it finds is then ported as a stray.
    found = (found for found in port.diagnostics if found.code != "missing-include")
    shown = [_as_shown(each, toolkit, root, len(preamble)) for each in found]
    notes = {kind: [str(found) for found in shown if found.severity == kind] for kind in ("error", "warning")}
    return Result(json.dumps(texts).encode(), [os.fspath(file.destination) for file in port.files], notes)


def _preamble(reading: Reading) -> list[str]:
    """A macro from the command line is defined again here if its value needs a port too."""
    lines = []
    for name, _, value in (define.partition("=") for define in reading.defines):
        words = re.findall(r"\w+", re.sub(r'"(?:\\.|[^"\\])*"', "", value))
        if any(word in cuda_tables().plain_names or word.startswith(_CUDA_PREFIXES) for word in words):
            lines += [f"#undef {name.partition('(')[0]}", f"#define {name} {value}"]
    lines += reading.preamble
    return [*lines, "#line 1"] if lines else []


def _as_shown(found: Diagnostic, toolkit: Toolkit, root: Path, preamble_lines: int) -> Diagnostic:
    if (place := found.location) and absolute(place.path) == root:
        found = replace(found, location=replace(place, line=max(place.line - preamble_lines, 1)))
    return replace(found, severity="warning") if found.code in toolkit.allowed and found.severity == "error" else found


def _with_original_lines(file: PortedFile, preamble_lines: int) -> str:
    """The port, with a #line after each change that moved the lines that follow it."""
    # Where the count changes: the first line of the port that is affected, and by how much it is then ahead.
    shifts: dict[int, int] = {}
    ahead = 0
    for change in file.changes:
        new, old = _BREAK.split(change.new), _BREAK.split(change.old)
        if len(new) != len(old):
            ends_on = change.line + ahead + len(new) - 1
            ahead += len(new) - len(old)
            shifts[ends_on + bool(new[-1] or len(new) == 1)] = ahead
    if not shifts:
        return file.after
    source = Source(file.after)
    starts = [0, *(match.end() for match in _BREAK.finditer(file.after))]
    # A #line in a branch that is skipped has no effect, so each later branch says it again.
    ends = (line.end for line in source.directives if line.keyword.startswith(("el", "endif")))
    wanted = {*shifts, *(number for end in ends if (number := bisect_left(starts, end) + 1) > min(shifts))}
    spans = sorted([*zip(source.starts, source.ends, strict=True), *((at.start, at.end) for at in source.directives)])
    pieces, ahead, is_due, covered, span = [], 0, False, 0, 0
    for number, (start, stop) in enumerate(zip(starts, [*starts[1:], len(file.after)], strict=True), start=1):
        ahead, is_due = shifts.get(number, ahead), is_due or number in wanted
        while span < len(spans) and spans[span][0] < start:
            covered, span = max(covered, spans[span][1]), span + 1
        if is_due and covered <= start < stop and not _ends_in_comment(file.after[covered:start]):
            pieces.append(f"#line {max(number - ahead - preamble_lines, 1)}\n")
            is_due = False
        pieces.append(file.after[start:stop])
    return "".join(pieces)


def _ends_in_comment(between_tokens: str) -> bool:
    return "/*" in re.sub(r"//[^\r\n]*|/\*.*?\*/", "", between_tokens, flags=re.DOTALL)
