"""What a translation comes to, before anything is written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from portkit.support.diagnostics import Diagnostic, Location
from portkit.support.evidence import Evidence
from portkit.support.text import Encoding
from portkit.translators.draft import Draft
from portkit.translators.frontend.edits import apply, outermost
from portkit.translators.project.compile_commands import Flags


@dataclass(frozen=True)
class Change:
    rule: str
    line: int
    old: str
    new: str


@dataclass(frozen=True)
class PortedFile:
    source: Path
    destination: Path
    before: str
    after: str
    encoding: Encoding
    changes: tuple[Change, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    # How to compile the port, if it is a file to give a compiler.
    flags: Flags | None = None


def ported_file(draft: Draft, destination: Path, flags: Flags | None) -> PortedFile:
    source = draft.source
    changes = tuple(
        Change(edit.rule, source.line_at(edit.start), source.text[edit.start : edit.end], edit.text)
        for edit in outermost(draft.edits)
    )
    after = apply(source.text, draft.edits)
    return PortedFile(source.path, destination, source.text, after, source.encoding, changes, draft.diagnostics, flags)


AssistStatus = Literal["applied", "unverified", "failed"]


@dataclass(frozen=True)
class Assist:
    """What came of asking a language model for one function."""

    function: str
    location: Location
    model: str
    status: AssistStatus
    evidence: Evidence
    reason: str
    replies: int
    code: str = ""
    # Where an unverified answer is offered. It is among the port's support files.
    patch: Path | None = None


@dataclass(frozen=True)
class Port:
    target: str
    files: tuple[PortedFile, ...]
    # The output folders.
    roots: tuple[Path, ...]
    # By destination: what the ports need beside them, the files that are copied as they are, and symbolic links.
    support: Mapping[Path, bytes] = field(default_factory=dict)
    copies: Mapping[Path, Path] = field(default_factory=dict)
    links: Mapping[Path, Path] = field(default_factory=dict)
    # About files that could not be read, written or compiled.
    problems: tuple[Diagnostic, ...] = ()
    # The GPU for which it was checked, and how.
    checked_for: str | None = None
    evidence: Evidence = Evidence.SKIPPED
    assists: tuple[Assist, ...] = ()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [*(found for file in self.files for found in file.diagnostics), *self.problems]

    @property
    def files_read(self) -> int:
        return len(self.files)

    def count(self, severity: str) -> int:
        return sum(found.severity == severity for found in self.diagnostics)

    @property
    def exit_status(self) -> int:
        codes = {found.code for found in self.diagnostics if found.severity == "error"}
        return 2 if codes & {"input", "output"} else int(bool(codes))
