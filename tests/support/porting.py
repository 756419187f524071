"""Runs `portkit translate` in this process."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from portkit.cli import main


def portkit(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def translate(*arguments):
    return portkit("translate", "--to", "hip", *arguments)


def make_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
    return root


def snapshot(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@dataclass
class Ported:
    path: Path
    exit_status: int
    diagnostics: list

    @property
    def text(self):
        return self.path.read_text()

    def found(self, severity="error"):
        """The code and line of each diagnostic."""
        return [(one["code"], one["location"]["line"]) for one in self.diagnostics if one["severity"] == severity]


def port(folder, code, *options, **headers):
    make_files(folder, {"main.cu": code} | {name.replace("_h", ".h"): text for name, text in headers.items()})
    result = translate(folder / "main.cu", "-o", folder / "out", "--json", *options)
    return Ported(folder / "out/main.hip", result.exit_code, json.loads(result.stdout)["diagnostics"])
