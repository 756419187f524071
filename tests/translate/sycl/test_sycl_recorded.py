"""The programs of tests/compat, ported to SYCL, print what an NVIDIA H100 did. Parts that SYCL refuses are left out."""

import re
import shutil
from pathlib import Path

import pytest
from support.ptx_programs import PROGRAMS
from support.recordings import agrees
from support.sycl_porting import build_and_run, port_file

COMPAT = Path(__file__).parents[2] / "compat"
NAMES = sorted(path.stem for path in (COMPAT / "recorded").glob("*.txt"))
# The CPU's driver takes minutes to compile each of these.
ONLY_PORTED = ("ptx_floats", "ptx_integers", "ptx_products", "warps")
NOTHING = r"\Z", r"\Z"
# The source that is cut, and the labels of what it would have printed.
LEFT_OUT = {
    "warps": (
        r"  run\(\"tile of (?:64|128) [^\n]*\n|#pragma nv_diag_suppress.*?with roles\", total\);",
        r"tile of (?:64|128) |cuda::(?:barrier|pipeline)",
    ),
    "memory": (r"  RECORD\(__isShared[^\n]*", "__isShared"),
}


def port_of(name, folder):
    cut, _ = LEFT_OUT.get(name, NOTHING)
    shutil.copy(COMPAT / "programs/harness.h", folder)
    source = folder / f"{name}.cu"
    text = PROGRAMS.get(name) or (COMPAT / "programs" / source.name).read_text()
    source.write_text(re.sub(cut, "", text, flags=re.DOTALL))
    return port_file(source)


@pytest.mark.parametrize("name", NAMES)
def test_a_program_is_ported_without_an_error(name, tmp_path):
    assert "<<<" not in port_of(name, tmp_path).read_text()


@pytest.mark.needs("sycl")
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ONLY_PORTED])
def test_a_port_prints_what_nvidia_printed(name, tmp_path):
    _, unprinted = LEFT_OUT.get(name, NOTHING)
    actual = [line.split("\t") for line in build_and_run([port_of(name, tmp_path)]).splitlines()]
    recorded = (COMPAT / "recorded" / f"{name}.txt").read_text().splitlines()
    expected = [line.split("\t") for line in recorded if not re.match(unprinted, line)]
    pairs = zip(actual, expected, strict=True)
    assert [(label, got, wanted) for (_, got), (label, wanted) in pairs if not agrees(label, got, wanted)] == []
