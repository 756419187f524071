import ast
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import diagnostics
import pytest
import reference

from portkit.support.errors import PortkitError

ROOT = Path(__file__).parents[2]
ENTRIES = diagnostics.entries()
COMMANDS = {tuple(re.findall(r"\b[a-z]+\b", one.command_path)): one.command for one in reference.commands()}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def by_code(entry):
    marks = [] if entry.needs in ("", "shell") else [pytest.mark.needs(entry.needs)]
    return pytest.param(entry, id=entry.code, marks=marks)


@pytest.mark.parametrize("entry", [by_code(entry) for entry in ENTRIES if entry.needs != "more"])
def test_the_example_gives_its_diagnostic_and_the_fix_clears_it(entry, tmp_path):
    if entry.needs:
        (folder := tmp_path / "project").mkdir()
        (folder / entry.file).write_text(entry.example)
        script = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n{entry.command}'
        output = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True).stderr
    else:
        output = diagnostics.output_of(entry, entry.example)
    assert diagnostics.first_with_code(entry.code, output), output
    if entry.fixed:
        assert not re.search(r"(error|warning)\[", diagnostics.output_of(entry, entry.fixed))


def codes_in(tree):
    """Those that follow a severity in a call, and those of the lifter's and the PTX reader's refusals."""
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        first, second, *_ = [*(getattr(argument, "value", None) for argument in call.args), None, None]
        prefix = {"Refusal": "lift-", "Unportable": ""}.get(ast.unparse(call.func))
        if first in ("error", "warning", "note") and isinstance(second, str):
            yield second
        elif prefix is not None and isinstance(first, str):
            yield prefix + first


def test_every_code_has_an_entry():
    codes = {error.code for error in PortkitError.__subclasses__() if error.__module__ == PortkitError.__module__}
    for path in (*(ROOT / "translators").rglob("*.py"), *(ROOT / "portkit/compiler").rglob("*.py")):
        codes.update(codes_in(ast.parse(path.read_text())))
    for path in (ROOT / "translators").rglob("refusals.tsv"):
        codes.update(line.split("\t")[1] for line in path.read_text().splitlines() if line and line[0] != "#")
    assert len(codes) > 40
    # Only a language model is told of that one.
    assert codes - {entry.code for entry in ENTRIES} == {"lift-candidate"}


def unknown_options(line):
    words = shlex.split(line, comments=True)
    words = words[: words.index("--")] if "--" in words else words
    command = COMMANDS.get(tuple(words[:3])) or COMMANDS[tuple(words[:2])]
    known = {name for one in command.get_params(click.Context(command)) for name in one.opts + one.secondary_opts}
    return [word for word in words if re.match(r"-+\w", word) and not {word.partition("=")[0], word[:2]} & known]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_that_a_page_shows_exist(page):
    blocks = "\n".join(re.findall(r"^```.*?^```", page.read_text(), re.MULTILINE | re.DOTALL))
    lines = re.findall(r"^(?:\$ )?(?:[A-Z_]+=\S+ )*(portkit [a-z]+\b[^|;&\\\n]*)", blocks, re.MULTILINE)
    assert {line: options for line in lines if (options := unknown_options(line))} == {}


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "spin-loop" in (tmp_path / "search/search_index.json").read_text()
