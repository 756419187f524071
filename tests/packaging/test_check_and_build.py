"""`check` tries the kernels and calls that `build` ships. The profile ascend takes only Triton source."""

import json
import os
import zipfile
from pathlib import Path
from unittest import mock

import pytest
from support.porting import portkit
from support.wheels import unzip, write_project

from portkit.checking.plan import make_plan
from portkit.checking.recipes import Pins
from portkit.checking.trials import Flavour
from portkit.checking.wheels import binary_plan
from portkit.cli._workloads import read_workloads
from portkit.ir.dtypes import f32
from portkit.loading.sources import find_kernels
from portkit.packaging.listed import listed_kernels
from portkit.packaging.wheels import state_of_wheel
from portkit.runtime.wheels import manifest
from portkit.support.errors import InputError

SCALE = """
import portkit as pk

@pk.kernel("n -> n")
def NAME(x, out):
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * 2
"""
# The case's own length does not go with the groups that are shipped.
GROUPS = """
import numpy as np
import portkit as pk

@pk.kernel("n, n -> n", differentiable=False)
def grouped(x, w, out, *, groups: pk.Const[int] = 4):
    pk.require(x.shape[0] % groups == 0)
    for i in pk.grid(x.shape[0]):
        out[i] = x[i] * w[i] * groups

def reference(x, w, groups):
    return x * w * (groups + (groups == WRONG_AT))

@grouped.case(reference=reference, ship=[dict(length=320, groups=32)])
def inputs(rng, length=12, groups=4, dtype="f32"):
    return dict(x=rng.normal(size=length), w=rng.normal(size=length), groups=groups)
"""
BACKWARD = """
from . import gradients
from .groups import grouped

def helper(dy):
    return gradients.twice_backward(dy)

@twice.backward
def backward(dy):
    return helper(dy)
"""
SHIP = '[tool.portkit.ship]\ngrouped = [{ length = 70, groups = 7, w = "f16" }]\n'


def project(root, name, wrong_at=0, ship=SHIP):
    settings = f'[project]\nname = "{name}"\nversion = "1"\n[tool.setuptools]\npackages = ["{name}"]\n'
    settings += f'[tool.portkit]\nspecs = ["{name}/__init__.py"]\nprofiles = ["ascend"]\ndtypes = ["f32"]\n{ship}'
    files = {
        "pyproject.toml": settings,
        f"{name}/__init__.py": SCALE.replace("NAME", "twice") + BACKWARD,
        f"{name}/gradients.py": SCALE.replace("NAME", "twice_backward") + SCALE.replace("NAME", "unused"),
        f"{name}/groups.py": GROUPS.replace("WRONG_AT", str(wrong_at)),
    }
    return write_project(root, files)


def build(root, *words, status=0):
    # Huawei's compiler, where it is installed, would be asked about every variant's tiles.
    with mock.patch.dict(os.environ, PORTKIT_CACHE_DIR=str(root / "cache")):
        result = portkit("build", root, *words)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = project(tmp_path_factory.mktemp("project"), "agreed")
    report = json.loads(build(root, "--json").stdout)
    return root, report, root / report["wheel"]


@pytest.mark.slow
def test_check_lists_the_kernels_that_build_ships(built, monkeypatch):
    root, report, _ = built
    monkeypatch.chdir(root)
    cases = json.loads(portkit("check", "--quick", "--target", "interpreter", "--json").stdout)["cells"]
    shipped = {kernel["kernel"].rpartition(":")[2] for kernel in report["kernels"]}
    assert {case["kernel"] for case in cases} == shipped == {"twice", "twice_backward", "grouped"}
    assert report["warnings"] == []


@pytest.mark.slow
def test_every_binary_gets_trials_with_its_own_scalars_and_dtypes(built, tmp_path):
    root, _, wheel = built
    kernels = manifest.read(unzip(wheel, tmp_path) / "agreed/groups.portkit")
    binaries, (kernel,) = kernels[0].binaries, find_kernels(str(root / "agreed/groups.py")).values()
    assert {one.flavour for one in binaries} == {"(f32, f32, f32, groups=32)", "(f32, f16, f32, groups=7)"}
    plan = binary_plan(make_plan(kernel, Pins(), quick=True), binaries)
    assert ([group.binary for group in plan.groups], plan.notes) == (list(binaries), [])
    for group in plan.groups:
        assert {plan.sample(group.flavour, one).call.program.constants for one in group.trials} == {
            group.binary.constants
        }


def test_a_cases_shipped_call_is_tried_whole(tmp_path):
    (spec := tmp_path / "groups.py").write_text(GROUPS.replace("WRONG_AT", "0"))
    (kernel,) = find_kernels(str(spec)).values()
    plan = make_plan(kernel, Pins(), [f32])
    calls = [plan.sample(group.flavour, trial).call.values for group in plan.groups for trial in group.trials]
    assert {"n": 320, "groups": 32} in calls
    with pytest.raises(InputError, match="ships n=322, which it does not allow"):
        make_plan(kernel, Pins(shipped=(Flavour(f32, sizes={"n": 322}),)), [f32])


def test_check_finds_what_is_wrong_only_with_the_projects_scalars(tmp_path, monkeypatch):
    monkeypatch.chdir(project(tmp_path, "wrong", wrong_at=7))
    Path("pyproject.toml").write_text(Path("pyproject.toml").read_text().replace("__init__", "groups"))
    report = portkit("check", "--target", "interpreter", "--dtype", "f32", "--json")
    (case,) = json.loads(report.stdout)["cells"]
    again = portkit(*case["failure"]["reproduce"].split()[1:])
    assert (report.exit_code, again.exit_code, "by the reference" in again.stdout) == (1, 1, True)


def test_a_size_and_a_scalar_that_go_together_are_taken_together(tmp_path):
    (spec := tmp_path / "groups.py").write_text(GROUPS.replace("WRONG_AT", "0"))
    (workload,) = read_workloads([str(spec)], ["n=55"], [], ["groups=11"])
    assert workload.call().values == {"n": 55, "groups": 11}


@pytest.mark.slow
def test_a_call_that_cannot_be_shipped_is_explained_in_the_authors_own_files(tmp_path):
    root = project(tmp_path, "refused", ship=SHIP.replace("70", "71"))
    said = build(root, status=2).stderr
    assert "`(n % 7) == 0`, but n = 71" in said and f"requirement at {root}/refused/groups.py:7" in said, said


def test_a_file_stands_for_library_kernels_only_in_a_project(tmp_path):
    (spec := tmp_path / "mine.py").write_text("from portkit.library import swiglu" + SCALE.replace("NAME", "twice"))
    alone, in_project = (listed_kernels([str(spec)], with_library=choice) for choice in (False, True))
    assert [kernel.spec.name for kernel in alone.values()] == ["twice"]
    assert [kernel.spec.name for kernel in in_project.values()] == ["twice", "swiglu", "swiglu_backward"]


@pytest.mark.slow
def test_a_build_replaces_only_a_wheel_of_portkits_as_it_was_built(built, tmp_path):
    root, _, wheel = built
    assert state_of_wheel(wheel) == "stale"
    with zipfile.ZipFile(tmp_path / wheel.name, "w") as plain:
        plain.writestr("agreed/__init__.py", "")
    assert state_of_wheel(tmp_path / wheel.name) == "foreign"
    (edited := tmp_path / wheel.name).write_bytes(wheel.read_bytes())
    with zipfile.ZipFile(edited, "a") as archive:
        archive.writestr("agreed/mine.py", "")
    before = edited.read_bytes()
    assert "was edited" in build(root, "-o", tmp_path, status=2).stderr
    assert edited.read_bytes() == before
