"""Every row of the name tables is put to the HIP compiler."""

import re
import subprocess

import pytest

from portkit.backends.toolchains import hip
from portkit.translators.hip.tables import tables
from portkit.translators.porting.tables import COMPAT

pytestmark = pytest.mark.needs("hip")
# These need OpenGL, RCCL or PyTorch for ROCm, which the toolchain does not hold.
ABSENT = {"gl", "nccl", "torch"}


def test_every_hip_name_header_and_guard_exists(tmp_path):
    table, toolchain = tables(), hip.require()
    wanted = (name for _, row in table.headers if row.library not in ABSENT for name in row.ported if "*" not in name)
    lines = ["#define HIPBLAS_V2", *(f"#include <{name}>" for name in dict.fromkeys(wanted))]
    lines += ["#include <thrust/execution_policy.h>", "#include <thrust/system/hip/error.h>"]
    names = {
        row.ported for row in table.names.values() if row.library not in ABSENT and re.match(r"[A-Za-z_]", row.ported)
    }
    for name in sorted(names):
        is_namespace = name == "hipcub" or name.endswith("::hip")
        use = f"using namespace {name};" if is_namespace else f"using ::{name};"
        lines += [f"#ifndef {name.rpartition(':')[2]}", f"namespace probe {{ {use} }}", "#endif"]
    for row in table.guards.values():
        if row.library and not row.ported.startswith("PORTKIT_"):
            lines += [f"#ifndef {row.ported}", f"#error {row.ported}", "#endif"]
    (tmp_path / "names.hip").write_text("\n".join(lines))
    command = [*toolchain.command("gfx942"), "-std=c++17", "-w", "-ferror-limit=0", "--cuda-host-only", "-fsyntax-only"]
    done = subprocess.run([*command, tmp_path / "names.hip"], env=toolchain.env, capture_output=True, text=True)
    assert len(names) > 2500
    assert (re.findall(r"error: .*", done.stderr), done.returncode) == ([], 0)


def test_every_compatibility_header_is_shipped():
    table = tables()
    headers = {row.header for row in table.provided.values()} | set(table.compat_includes.values())
    assert [name for name in headers if name and not (COMPAT / name).is_file()] == []
