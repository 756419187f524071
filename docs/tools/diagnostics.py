"""Reads diagnostics.toml, and runs its examples."""

import contextlib
import itertools
import re
import runpy
import shlex
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

import portkit
from portkit.cli import main
from portkit.support.errors import PortkitError


@dataclass(frozen=True)
class Entry:
    section: str
    code: str
    means: str
    command: str
    fix: str
    file: str = "k.cu"
    example: str = ""
    fixed: str = ""
    needs: str = ""


def entries() -> list[Entry]:
    sections = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    return [
        Entry(section["title"], code, **{"command": section.get("command")} | fields)
        for section in sections.values()
        for code, fields in section["codes"].items()
    ]


def output_of(entry: Entry, source: str) -> str:
    """Runs the entry's command in this process, in an empty folder whose only file holds `source`."""
    words = shlex.split(entry.command)
    variables = dict(word.split("=") for word in itertools.takewhile(lambda word: "=" in word, words))
    program, *arguments = words[len(variables) :]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path(entry.file).write_text(source.strip() + "\n")
        if program == "portkit":
            output = CliRunner(env=variables).invoke(main, arguments, catch_exceptions=False).output
        else:
            output = _error_of_script(arguments[0])
        return output.replace(f"{Path.cwd()}/", "").replace(f"{Path(portkit.__file__).parents[1]}/", "")


def _error_of_script(file: str) -> str:
    try:
        runpy.run_path(file)
    except PortkitError as error:
        return f"{error}\n"
    return ""


def first_with_code(code: str, output: str) -> str | None:
    """That diagnostic, with its excerpt and its help."""
    found = re.search(rf"^.*\b(?:error|warning|note)\[{code}\]: .*\n(?:(?: +\d* \||help:).*\n)*", output, re.MULTILINE)
    return found[0] if found else None
