"""Follows each tutorial as a reader would, in an empty folder that has the examples.

A block with a title is saved under that name, a `diff` is applied to that file, and any other Python is run.
Each `$` line of a `console` block must succeed and print what follows it, where `...` stands for any text.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# An `sh` block is not run, so it may only install or call `make`.
NOT_RUN = re.compile(r"make \w+|python3 -m venv |pip install |portkit setup |\. \.venv/")
NEEDS = {
    "README.md": ("hip",),
    "docs/from-hipify.md": ("hip",),
    "docs/from-triton.md": (),
    "docs/tutorials/kernel.md": ("cuda", "hip", "torch"),
    "docs/tutorials/port.md": ("hip", "sycl"),
    "docs/tutorials/project.md": ("hip",),
    "docs/tutorials/wheel.md": ("cuda", "hip", "sycl"),
}


def run(command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # The pages show a machine with no GPU.
    env = os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": "", "PYTHONUNBUFFERED": "1"}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def is_shown(printed, shown):
    parts = re.split(r"(?m)^\.\.\.\n|\.\.\.", shown)
    return re.fullmatch(".*".join(map(re.escape, parts)), printed, re.DOTALL) is not None


def apply_diff(diff, file):
    old, new = ("".join(line[1:] for line in diff.splitlines(True) if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize("page", [pytest.param(page, marks=pytest.mark.needs(*needs)) for page, needs in NEEDS.items()])
def test_the_page_works_as_written(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns(".venv", "build", "dist"))
    monkeypatch.chdir(tmp_path)
    blocks = BLOCK.findall((ROOT / page).read_text())
    assert blocks
    for language, title, text in blocks:
        if language == "diff":
            apply_diff(text, Path(title))
        elif title:
            Path(title).parent.mkdir(exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            Path("block.py").write_text(text)
            run([sys.executable, "block.py"])
        elif language == "sh":
            assert all(NOT_RUN.match(line) for line in text.splitlines())
        elif language == "console":
            for command, shown in STEP.findall(text):
                printed = run(["bash", "-c", command])
                assert is_shown(printed, shown), f"$ {command}\n{printed}"


@pytest.mark.slow
def test_the_demo_runs(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    printed = run(["make", "-f", ROOT / "Makefile", "--old-file=setup", f"BIN={Path(sys.executable).parent}", "demo"])
    assert "matches float64 NumPy" in printed
    assert {".hip", ".cu", ".cpp", ".py"} <= {file.suffix for file in Path("build/demo").iterdir()}


def test_no_tutorial_is_left_out():
    assert {str(page.relative_to(ROOT)) for page in (ROOT / "docs/tutorials").iterdir()} <= NEEDS.keys()
