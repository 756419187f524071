"""Every row of the name tables is put to the HIP compiler."""

import re
import subprocess

import pytest
from support.cuda_declarations import INCLUDES, declarations
from support.porting import port

from portkit.backends.toolchains import hip
from portkit.translators.hip.tables import tables
from portkit.translators.porting.tables import COMPAT

# These need OpenGL, RCCL or PyTorch for ROCm, which the toolchain does not hold.
ABSENT = {"gl", "nccl", "torch"}
# HIP's take narrower flags, which must be 0.
NARROWED = {"cuMemPoolExportToShareableHandle", "cuMemPoolImportFromShareableHandle"}


def errors_in(path, *options):
    toolchain = hip.require()
    command = [*toolchain.command("gfx942"), "-std=c++17", "-ferror-limit=0", "--cuda-host-only", "-fsyntax-only"]
    done = subprocess.run([*command, *options, path], env=toolchain.env, capture_output=True, text=True)
    errors = re.findall(r"(?m)^(.*?):(\d+):\d+: (?:fatal )?error: (.*)", done.stderr)
    assert bool(errors) == bool(done.returncode), done.stderr
    return errors


def use_of(number, name, kind, type):
    if kind == "type":
        return f"{name}* use_{number};"
    if kind == "value":
        return f"void use_{number}() {{ {type or 'auto'} value = {name}; }}"
    result, _, listed = type.removesuffix(")").partition("(")
    types = [each for each in re.split(r", (?![^()]*\))", listed) if each not in ("", "void")]
    parameters = ", ".join(f"Same<{each}> a{place}" for place, each in enumerate(types))
    return f"{result} use_{number}({parameters}) {{ return {name}({', '.join(f'a{n}' for n in range(len(types)))}); }}"


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """The port of one use of each name, and the diagnostics of each use."""
    head = f"{INCLUDES}template <class T> using Same = T;\n"
    head += "".join(f'#pragma clang diagnostic error "-W{name}"\n' for name in ("shorten-64-to-32", "float-conversion"))
    lines = {name: use_of(number, name, *row) for number, (name, row) in enumerate(declarations().items())}
    ported = port(tmp_path_factory.mktemp("uses"), head + "".join(f"{use}  // {name}\n" for name, use in lines.items()))
    names, codes = [None] * (head.count("\n") + 1) + [*lines], {name: set() for name in lines}
    for code, line in ported.found("error") + ported.found("warning"):
        codes.get(names[line], set()).add(code)
    return ported, codes


@pytest.mark.needs("hip")
@pytest.mark.parametrize("release", ["6.4", "7.2"])
def test_each_name_keeps_its_kind_and_takes_cudas_arguments(release, uses, monkeypatch):
    monkeypatch.setenv("PORTKIT_HIP_VERSION", release)
    if not hip.find():
        pytest.skip(f"HIP {release} is not installed")
    ported, codes = uses
    lines, table = ported.text.splitlines(), tables()
    new = {name for name, row in table.names.items() if row.is_new and name not in table.provided and release == "6.4"}
    excused = {name for name, found in codes.items() if found & {"unsupported-name", "signature", "cluster"}}
    excused |= {name for name, (_, type) in declarations().items() if new & {name, *re.findall(r"\w+", type)}}
    excused |= NARROWED
    errors = errors_in(ported.path, "-Wno-everything")
    failed = {
        lines[int(line) - 1].rpartition("// ")[2] if path == str(ported.path) else path: message
        for path, line, message in errors
    }
    assert {name: message for name, message in failed.items() if name not in excused} == {}
    assert len(codes.keys() - excused) > 3000


@pytest.mark.needs("hip")
def test_every_other_name_header_and_guard_exists(tmp_path):
    table, declared = tables(), declarations()
    wanted = (name for _, row in table.headers if row.library not in ABSENT for name in row.ported if "*" not in name)
    lines = ["#define HIPBLAS_V2", *(f"#include <{name}>" for name in dict.fromkeys(wanted))]
    lines += ["#include <thrust/execution_policy.h>", "#include <thrust/system/hip/error.h>"]
    rows = (row for name, row in table.names.items() if not (name in declared or row.library in ABSENT or row.is_new))
    names = {row.ported for row in rows if re.match(r"[A-Za-z_]", row.ported)}
    for name in sorted(names):
        is_namespace = name == "hipcub" or name.endswith("::hip")
        use = f"using namespace {name};" if is_namespace else f"using ::{name};"
        lines += [f"#ifndef {name.rpartition(':')[2]}", f"namespace probe {{ {use} }}", "#endif"]
    for row in table.guards.values():
        if row.library and not row.ported.startswith("PORTKIT_"):
            lines += [f"#ifndef {row.ported}", f"#error {row.ported}", "#endif"]
    (tmp_path / "names.hip").write_text("\n".join(lines))
    assert errors_in(tmp_path / "names.hip", "-w") == []
    assert len(names) < 200, "list CUDA's declarations again, so that the other test has the new names"


def test_every_compatibility_header_is_shipped():
    table = tables()
    headers = {row.header for row in table.provided.values()} | set(table.compat_includes.values())
    assert [name for name in headers if name and not (COMPAT / name).is_file()] == []
