"""Ports whole programs, runs them on the CPU executor, and compares with what an NVIDIA H100 printed (record.sh)."""

import shutil
from pathlib import Path

import pytest
from support.porting import translate
from support.ptx_programs import PROGRAMS
from support.recordings import agrees

from portkit.backends.programs import run_program

pytestmark = pytest.mark.needs("hip")

HERE = Path(__file__).parent
RECORDED = sorted(path.stem for path in (HERE / "recorded").glob("*.txt") if path.stem != "self_checks")
ON_RDNA = [("warps", "gfx1100"), ("ptx_products", "gfx1100")]


def printed(name, arch, folder):
    shutil.copy(HERE / "programs/harness.h", folder)
    source = folder / f"{name}.cu"
    source.write_text(PROGRAMS.get(name) or (HERE / "programs" / source.name).read_text())
    ported = translate(source, "-o", folder / "out")
    assert ported.exit_code == 0, ported.output
    result = run_program([folder / "out" / f"{name}.hip"], arch=arch, timeout=300)
    assert result.exit_status == 0, result.stdout[-200:] + result.stderr
    return [line.split("\t") for line in result.stdout.splitlines()]


@pytest.mark.parametrize(("name", "arch"), [*((name, "gfx942") for name in RECORDED), *ON_RDNA])
def test_a_port_prints_what_nvidia_printed(name, arch, tmp_path):
    actual = printed(name, arch, tmp_path)
    expected = [line.split("\t") for line in (HERE / "recorded" / f"{name}.txt").read_text().splitlines()]
    # Labels are the stringified source, which the port renames.
    pairs = zip(actual, expected, strict=True)
    assert [(label, got, wanted) for (_, got), (label, wanted) in pairs if not agrees(label, got, wanted)] == []


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_ported_ptx_agrees_with_plain_cpp(arch, tmp_path):
    lines = printed("self_checks", arch, tmp_path)
    assert lines[-1][0] == "=grid.sync"
    assert [label for label, wrong_threads in lines if int(wrong_threads, 16)] == []
