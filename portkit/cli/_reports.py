"""The options that name a file for a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from portkit.support.errors import OutputError
from portkit.support.outputs import Writer, is_stream, write_to_stream
from portkit.support.paths import real
from portkit.support.seals import sealed, sealed_state
from portkit.translators.project.suffixes import SOURCE_SUFFIXES


class ReportPath(click.Path):
    """Refuses the name of a source file, which `--html *.cu` gives when the report's own name is forgotten."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = Path(value)
        if {path.suffix.lower(), real(path).suffix.lower()} & {*SOURCE_SUFFIXES, ".py"}:
            option = param.opts[-1] if param else "the option"
            raise OutputError(f"{option} would write to {path}, a source file", f"put the output's name after {option}")
        return super().convert(value, param, ctx)


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    # How the seal is written, on the second line.
    comment: str
    # How the reports of portkit 0.1 begin. They have no seal.
    opening: str

    def suits(self, path: Path) -> bool:
        return real(path).suffix.lower() in self.suffixes

    def check(self, writer: Writer, path: Path) -> None:
        """So that no long run ends at a file that cannot take its report."""
        if not is_stream(path):
            writer.check(path, sealed_state(path, opening=self.opening))

    def write(self, writer: Writer, path: Path, report: str) -> None:
        if is_stream(path):
            write_to_stream(path, report.encode())
        else:
            text = sealed(report, self.comment, line=1)
            writer.write({path: (text.encode(), sealed_state(path, text, self.opening))})


JUNIT = Format(
    (".xml",), "<!-- %s -->", r'<\?xml .*\n<testsuites .*\n  <testsuite .* name="portkit check".*\n    <testcase '
)
HTML = Format((".html", ".htm"), "<!-- %s -->", r"<!DOCTYPE html>\n(<.*\n){5}<title>portkit: ")
MARKDOWN = Format((".md",), "<!-- %s -->", "")
CHART = Format((".svg",), "<!-- %s -->", r"<svg .*\n<rect .*\n<text .*>Speed of portkit over")
SARIF = Format(
    (".sarif", ".json"),
    '  "properties": {"comment": "%s"},',
    r'\{\n  "\$schema": .*\n(.*\n){5} +"name": "portkit",',
)
