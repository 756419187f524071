"""The files of `render`, `check`, `bench`, `ci` and `tune`, and those that portkit 0.1.0 wrote."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.disks import full_disk
from support.porting import make_files, portkit, snapshot

from portkit.cli._reports import CHART
from portkit.support.errors import OutputError
from portkit.support.outputs import Writer

RELEASED = Path(__file__).parent / "released"
CHECK = "check double.py --quick --target interpreter"
# By output: the command, and the file whose change makes the output another.
COMMANDS = {
    "double.cu": ("render double.py --to cuda", "double.py", "* 2", "* 3"),
    "report.html": ("translate src --to hip --dry-run --html report.html", "src/a.cu", "e;", "f;"),
    "report.sarif": ("translate src --to hip --dry-run --sarif report.sarif", "src/a.cu", "e;", 'e;\n#include "x.h"'),
    "github.yml": ("ci --provider github", "pyproject.toml", "hopper", "cdna3"),
    "gitlab.yml": ("ci --provider gitlab", "pyproject.toml", "hopper", "cdna3"),
    "src-hip/a.cu": ("translate src --to hip", "src/a.cu", "e;", "f;"),
}


@pytest.fixture(autouse=True)
def project(here):
    shutil.copytree(RELEASED, here, dirs_exist_ok=True)


def run(line):
    return portkit(*line.split())


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_is_replaced_whole_with_its_mode_unless_it_was_edited(here, name):
    path, (command, source, old, new) = Path(name), COMMANDS[name]
    path.unlink()
    assert run(command).exit_code == 0
    first = path.read_bytes()
    path.chmod(0o640)
    edit(source, old, new)

    before = snapshot(here)
    with full_disk(16):
        assert run(command).exit_code == 2
    assert snapshot(here) == before

    assert run(command).exit_code == 0
    second = path.read_bytes()
    assert (second != first, path.stat().st_mode & 0o777) == (True, 0o640)
    for mine in (second + b"// mine\n", b"// mine\n" + second, b"mine", b"\0"):
        path.write_bytes(mine)
        result = run(command)
        assert (result.exit_code, "--force" in result.stderr, path.read_bytes()) == (2, True, mine)
    assert (run(f"{command} --force").exit_code, path.read_bytes()) == (0, second)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "double.cu"])
def test_what_the_last_release_wrote_is_replaced_unasked(name):
    command, source, old, new = COMMANDS[name]
    edit(source, old, new)
    assert run(command).exit_code == 0
    assert Path(name).read_bytes() != (RELEASED / name).read_bytes()


@pytest.mark.parametrize("name", ["double.cu", "github.yml", "gitlab.yml", "src-hip/a.cu"])
def test_an_edit_to_what_the_last_release_wrote_is_kept(name):
    Path(name).write_text(mine := Path(name).read_text() + "# mine\n")
    assert (run(COMMANDS[name][0]).exit_code, Path(name).read_text()) == (2, mine)


def test_a_checkout_with_other_line_ends_is_no_edit():
    run("render double.py --to hip")
    for path in (Path("double.hip"), Path("gitlab.yml")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert run("render double.py --to hip --dtype f16").exit_code == run("ci").exit_code == 0


def test_render_writes_nothing_if_one_file_is_in_the_way(here):
    before = snapshot(make_files(here, {"k/CMakeLists.txt": "mine"}))
    assert (run("render double.py --to cuda --cmake -o k").exit_code, snapshot(here)) == (2, before)


def test_an_edited_cmake_list_stays_and_takes_more_kernels():
    run("render double.py --to cuda --cmake -o k")
    edit("k/CMakeLists.txt", "endforeach()", "endforeach()\n# mine")
    assert run("render double.py --to hip --cmake -o k").exit_code == 0
    assert "# mine" in Path("k/CMakeLists.txt").read_text() and Path("k/double_hip.cmake").exists()


def test_force_does_not_reach_a_spec_or_the_projects_settings(here):
    shutil.copy("double.py", "double_triton.py")
    edit("pyproject.toml", "gitlab.yml", "pyproject.toml")
    before = snapshot(here)
    assert run("render double_triton.py --to triton --force").exit_code == run("ci --force").exit_code == 2
    assert snapshot(here) == before


def test_junit_replaces_only_a_report_of_portkits_as_it_was_written():
    for _ in range(2):
        assert run(f"{CHECK} --junit report.xml").exit_code == 0
        assert ElementTree.parse("report.xml").getroot().get("tests") == "1"
    edit("report.xml", "</testsuites>", "<!-- mine --></testsuites>")
    result = run(f"{CHECK} --junit report.xml")
    assert (result.exit_code, "[1/1]" in result.stderr, "mine" in Path("report.xml").read_text()) == (2, False, True)


def test_a_chart_replaces_only_a_chart_of_portkits_as_it_was_written():
    chart = Path("chart.svg")
    for _ in range(2):
        CHART.write(Writer(), chart, (RELEASED / chart).read_text())
        assert ElementTree.parse(chart).getroot().tag.endswith("svg")
    edit(chart, "white", "black")
    with pytest.raises(OutputError, match="was edited"):
        CHART.write(Writer(), chart, (RELEASED / chart).read_text())
    result = run("bench double.py --shape n=64 --cpu --chart chart.svg")
    assert (result.exit_code, "was edited" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "line",
    [
        "check --junit __init__.py double.py",
        "check --junit double.py double.py",
        "check --junit pyproject.toml double.py",
        "check --junit hard.xml double.py",
        "check --junit double.py/report.xml double.py",
        "bench --shape n=64 --chart __init__.py double.py",
        "tune --shape n=64 --lock __init__.py double.py",
        "tune --shape n=64 --lock report.json double.py",
        "ci table --force -o report.json other.json",
        "ci table --force -o hard.md report.json",
        "ci table --force -o double.py report.json",
        "ci summary --force -o pyproject.toml .",
    ],
)
def test_a_file_that_is_given_as_an_output_by_mistake_is_not_lost(here, line):
    make_files(here, {"__init__.py": "", "other.json": Path("report.json").read_bytes()})
    os.link("double.py", "hard.xml")
    os.link("report.json", "hard.md")
    before = snapshot(here)
    assert (run(line).exit_code, snapshot(here)) == (2, before)


def test_a_report_goes_through_a_link_into_an_empty_file_or_down_a_pipe():
    Path("empty").touch()
    Path("link.sarif").symlink_to("empty")
    assert run("translate src --to hip --sarif link.sarif").exit_code == 0
    assert Path("link.sarif").is_symlink() and json.loads(Path("empty").read_text())["version"] == "2.1.0"
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert run("translate src --to hip --sarif pipe").exit_code == 0
        assert Path("pipe").is_fifo() and json.load(pipe)["version"] == "2.1.0"


def test_a_report_joins_the_log_that_standard_output_goes_to():
    with Path("log").open("w") as log:
        print("earlier", file=log, flush=True)
        words = ["-m", "portkit", "translate", "src", "--to", "hip", "--sarif", "/dev/fd/1"]
        subprocess.run([sys.executable, *words], stdout=log, check=True)
    earlier, _, report = Path("log").read_text().partition("\n")
    assert (earlier, json.loads(report)["version"]) == ("earlier", "2.1.0")


MARKS = "<!-- portkit table -->\n", "<!-- end of portkit table -->\n"
PAGES = {
    "crlf and a mark": "# Café\r\n\r\nMine\r\n".encode("utf-8-sig"),
    "latin-1": "# Café".encode("latin-1"),
    "utf-16": "# Café\n".encode("utf-16"),
    "quoted in a line": f"It goes after `{MARKS[0].strip()}`.\n\nMine\n".encode(),
    "quoted in a block": f"```\n{MARKS[0]}Mine\n{MARKS[1]}```\n".encode(),
    "never closed": f"{MARKS[0]}Mine\n".encode(),
    "block never closed": b"```\nMine\n",
}


@pytest.mark.parametrize("form", PAGES)
def test_a_page_keeps_its_bytes_and_gets_one_table(form):
    (page := Path("mine.md")).write_bytes(PAGES[form])
    assert run("ci table report.json -o mine.md").exit_code == 0
    once = page.read_bytes()
    assert run("ci table report.json -o mine.md").exit_code == 0
    assert page.read_bytes() == once and once.startswith(PAGES[form])
    text = once.decode("utf-16" if form == "utf-16" else "latin-1")
    assert text.count("| `double` | ran on the CPU") == 1
    assert text.count("\r\n") in (0, text.count("\n"))


def test_a_table_replaces_the_last_releases_but_no_edit_and_survives_a_full_disk(here):
    command, before = "ci table report.json --profile hopper -o page.md", snapshot(here)
    with full_disk(64):
        assert run(command).exit_code == 2
    assert snapshot(here) == before
    assert run(command).exit_code == 0
    page = Path("page.md").read_text()
    assert (page[:7], page[-9:], page.count("| kernel |"), "hopper" in page) == ("# Mine\n", "Mine too\n", 1, True)
    edit("page.md", "not run", "we have none")
    assert (run(command).exit_code, "we have none" in Path("page.md").read_text()) == (2, True)
    assert (run(f"{command} --force").exit_code, Path("page.md").read_text()) == (0, page)


READERS = {
    "report.json": "ci table report.json",
    "pyproject.toml": "ci --check --provider gitlab --json",
    "chip.toml": "profiles chip.toml",
    "portkit.lock": "tune double.py --shape n=64 --profile cdna3 --seconds 0.01",
    "compile_commands.json": "translate compile_commands.json --to hip --diff",
    "src/a.cu": "translate src/a.cu --to hip --dry-run --json",
}


@pytest.mark.parametrize("name", READERS)
def test_every_reader_goes_by_the_byte_order_mark_and_guesses_nothing(here, name):
    database = json.dumps([{"directory": "src", "file": "a.cu", "command": "nvcc a.cu"}])
    make_files(here, {"chip.toml": 'format = 1\nextends = "hopper"\n', "compile_commands.json": database})
    make_files(here, {"portkit.lock": '{"format": 2}'})
    text, plain = Path(name).read_text(), run(READERS[name])
    for encoding in ("utf-8-sig", "utf-16", "utf-32"):
        Path(name).write_text(text, encoding, newline="\r\n")
        assert run(READERS[name]).output == plain.output
    Path(name).write_text(text, "utf-16-le")
    result = run(READERS[name])
    assert result.exit_code and "UTF-16 with no byte-order mark" in result.output


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_spec_that_python_cannot_read_is_explained(encoding):
    Path("double.py").write_text(Path("double.py").read_text(), encoding)
    result = run("render double.py --ir")
    assert (result.exit_code, "save it as UTF-8" in result.stderr) == (2, True)
