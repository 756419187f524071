"""Runs `portkit translate` in this process."""

import json
import re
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


def joined_program(programs, folder):
    """One program that runs all these, and what they print. Most of a build is the headers, so this saves time."""
    includes, parts, calls = [], [], []
    for path in programs:
        includes += re.findall(r"(?m)^#include.*\n", path.read_text())
        body = (
            re.sub(r"(?m)^#include.*\n", "", path.read_text())
            .replace("int main(", "int run(")
            .rstrip()
            .removesuffix("}")
        )
        parts.append(f"namespace {path.stem}_case {{\n{body}\nreturn 0;\n}}\n}}\n")
        calls.append(f"{path.stem}_case::run({'' if 'int run()' in body else 'count, words'})")
    main = f"int main(int count, char** words) {{ return {' || '.join(calls)}; }}"
    recorded = "".join(path.with_suffix(".expected").read_text() for path in programs)
    make_files(folder, {"all.cu": "".join([*includes, *parts, main]).encode(), "all.txt": recorded.encode()})
    return folder / "all.cu", folder / "all.txt"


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
