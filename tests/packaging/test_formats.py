"""A spec's fingerprint, and launch plans as data."""

import json
from dataclasses import fields

import pytest

from portkit.backends.cpp.hostplan import HostLaunch, HostPlan, host_plan
from portkit.backends.protocol import Job, backend
from portkit.compiler.schedule import Schedule
from portkit.compiler.symbolic.arguments import TensorMap
from portkit.ir.dtypes import bf16
from portkit.library import matmul
from portkit.loading.sources import find_kernels, import_file
from portkit.profiles import load_profile
from portkit.runtime.default_variants import fast_variant, typed_program
from portkit.runtime.wheels.fingerprint import fingerprint
from portkit.runtime.wheels.plans import plan_data, read_plan
from portkit.support.errors import InputError

SPEC = """
import enum
from math import sqrt as root
import numpy as np
import portkit as pk
from portkit import exp as grow

class Mode(enum.Enum):
    ON, OFF = "a", "b"

class Settings:
    unused, gain = 100, 101
    def __init__(self):
        self.table, self.parent = {"bias": (102, 103)}, self

MODE, SETTINGS, WIDE, LIMIT = Mode.ON, Settings(), pk.f32, np.float32(104)

@pk.inline
def finish(x, settings, power=105):
    return x * settings.gain + settings.parent.table["bias"][1] + power

def make(offset):
    @pk.kernel("n -> n")
    def example(x, out, *, scale: float = 106):
        for i in pk.grid(x.shape[0]):
            value = grow(x[i].to(WIDE)) * root(LIMIT) * scale + offset
            out[i] = finish(value, SETTINGS) if MODE == Mode.ON else value
    return example

example = make(107)
"""


def fingerprint_of(text, folder):
    (folder / "spec.py").write_text(text)
    spec = import_file(folder / "spec.py").example.spec
    typed_program(spec, None, {}, {})
    return fingerprint(spec)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((str(number), "7") for number in (101, 103, 104, 105, 107)),
        ("= Mode.ON, S", "= Mode.OFF, S"),
        ("pk.f32", "pk.f16"),
        ("exp as", "log as"),
        ("sqrt as", "exp as"),
        ("n -> n", "n -> n:f16"),
        ("scale: float", "scale: int"),
        ("* scale +", "* scale -"),
    ],
)
def test_whatever_changes_the_program_changes_the_fingerprint(old, new, tmp_path):
    assert old in SPEC
    assert fingerprint_of(SPEC.replace(old, new), tmp_path) != fingerprint_of(SPEC, tmp_path)


@pytest.mark.parametrize(("old", "new"), [("100", "7"), ("106", "7"), ("import enum", "import enum\n\n# Moved.")])
def test_nothing_else_does(old, new, tmp_path):
    assert fingerprint_of(SPEC.replace(old, new), tmp_path) == fingerprint_of(SPEC, tmp_path)


def test_a_plan_with_tensor_maps_and_workspaces_comes_back_whole():
    program = typed_program(matmul.spec, bf16, {}, {})
    job = Job(program, fast_variant(program, {"m": 4096, "k": 4095, "n": 4096}), load_profile("hopper"), Schedule())
    plan = host_plan(backend("cuda").kernels(job)[0])
    found = read_plan(json.loads(json.dumps(plan_data(plan))))
    assert plan.workspaces and "M" in plan.entries[-1].parameters
    assert (found.tensors, found.allocations, found.entries) == (plan.tensors, plan.allocations, plan.entries)
    for ours, original in zip(found.launches, plan.launches, strict=True):
        assert ours.blocks == original.blocks
        assert [x for x in ours.arguments if isinstance(x, TensorMap)] == [
            x for x in original.arguments if isinstance(x, TensorMap)
        ]


def test_a_plan_has_no_field_that_format_1_would_drop():
    stored = {
        HostPlan: "tensors allocations scalars launches",
        HostLaunch: "name arguments blocks threads shared_bytes",
        TensorMap: "tensor axes box swizzle_bytes",
    }
    assert {kind: " ".join(field.name for field in fields(kind)) for kind in stored} == stored


def test_format_1_writes_a_tensor_map_so():
    launch = {"name": "k", "blocks": 1, "threads": 32, "shared_bytes": 0}
    tensor = {"name": "a", "dtype": "bf16", "shape": ["m", "k"], "role": "input"}
    launch["arguments"] = [["tensor_map", 0, [1, 0], [64, 128], 128]]
    plan = read_plan({"tensors": [tensor], "allocations": [], "scalars": [], "launches": [launch]})
    assert plan.launches[0].arguments == (TensorMap(plan.tensors[0], axes=(1, 0), box=(64, 128), swizzle_bytes=128),)


def test_kernels_are_found_by_module_and_in_a_package_with_relative_imports(tmp_path):
    (package := tmp_path / "found_by_file").mkdir()
    (package / "__init__.py").write_text("OFFSET = 1")
    (package / "spec.py").write_text("from . import OFFSET" + SPEC.replace("107", "OFFSET"))
    (by_file,) = find_kernels(str(package / "spec.py")).values()
    assert find_kernels("found_by_file.spec") == {"found_by_file.spec:example": by_file}
    with pytest.raises(InputError, match="No module named"):
        find_kernels("found_by_file.absent:example")
