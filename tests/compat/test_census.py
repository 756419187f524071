"""The census covers CUDA's headers, and ports agree with what an NVIDIA H200 gave for it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from support import sycl_porting
from support.porting import port, portkit

from portkit.backends.toolchains import hip
from portkit.translators.census import replay
from portkit.translators.census.accuracy import disagreeing
from portkit.translators.census.cases import cases, select
from portkit.translators.census.results import recording
from portkit.translators.porting.device_names import device_names

UNCOVERED = sorted(name for name, row in device_names().items() if not row.is_covered)


def census(*arguments):
    result = portkit("census", *arguments, "--jobs", "1", "--json")
    return result.exit_code, json.loads(result.stdout)


def faults(report):
    return [finding for finding in report["findings"] if finding["outcome"] != "is refused"]


def test_every_case_is_recorded_and_nearly_every_name_has_one():
    recorded, _ = recording()
    assert {(str(case), side) for case in cases() for side in case.sides} == recorded.keys()
    used = {word for case in cases() for word in re.findall(r"\w+", str(case))}
    assert sorted(device_names().keys() - used) == UNCOVERED
    assert len(UNCOVERED) <= 0.02 * len(device_names())


@pytest.mark.needs("cuda")
def test_the_names_are_those_that_the_installed_headers_declare():
    from portkit.backends.toolchains import cuda
    from portkit.translators.census.declarations import read_declarations

    _, origin = recording()
    if f"nvcc {cuda.require().release}." not in origin:
        pytest.skip(f"the census was derived with another release: {origin}")
    assert read_declarations().names == {name: row.part for name, row in device_names().items()}


@pytest.mark.parametrize("porter", [port, sycl_porting.port], ids=["hip", "sycl"])
def test_a_name_with_no_case_is_refused(porter, tmp_path):
    ported = porter(tmp_path, "".join(f"__device__ void f{i}() {{ {name}(); }}\n" for i, name in enumerate(UNCOVERED)))
    assert {line for _, line in ported.found()} == set(range(1, len(UNCOVERED) + 1))


@pytest.mark.needs("hip")
@pytest.mark.parametrize(("release", "arch"), [("", "gfx942"), ("7.2", "gfx1100")])
def test_the_quick_census_agrees_as_hip(release, arch, monkeypatch):
    if release:
        monkeypatch.setenv("PORTKIT_HIP_VERSION", release)
    if not hip.find(for_cpu=True):
        pytest.skip(f"HIP {release} is not installed")
    status, report = census("--to", "hip", "--arch", arch, "--quick")
    assert (faults(report), status, report["arch"]) == ([], 0, arch)
    assert report["counts"]["agrees"] > 450


@pytest.mark.needs("sycl")
def test_the_quick_census_agrees_as_sycl():
    status, report = census("--to", "sycl", "--quick")
    assert (faults(report), status) == ([], 0)
    assert report["counts"]["agrees"] > 450


@pytest.mark.needs("hip")
def test_a_case_that_differs_is_shown_with_its_operands(monkeypatch):
    recorded, origin = recording()
    key = str(select(["__popc"])[0]), "device"
    wrong = recorded | {key: replace(recorded[key], values=recorded[key].values + 1)}
    monkeypatch.setattr(replay, "recording", lambda: (wrong, origin))
    result = portkit("census", "__popc", "__clz", "--to", "hip")
    assert result.exit_code == 1
    assert "__popc differs: on the device, (0) gives 0, and CUDA 1 (768 of 768 samples differ)" in result.stdout
    assert "agrees: 1" in result.stdout


@pytest.mark.parametrize(("name", "allowed", "too_many"), [("sinf", 4, 5), ("sqrtf", 0, 1), ("__fmaf_rz", 0, 1)])
def test_no_more_error_passes_than_cuda_documents_for_each_side(name, allowed, too_many):
    case = select([name])[0]
    wanted = recording()[0][str(case), "device"]
    is_plain = (abs(wanted.values) > 1e-3) & (abs(wanted.values) < 1e30)

    def fails(ulps):
        moved = np.where(is_plain, (wanted.values.view("i4") - ulps).view("f4"), wanted.values)
        return disagreeing(case, "device", wanted.element, wanted.values, moved).any()

    assert (fails(allowed), fails(too_many)) == (False, True)


def test_an_unknown_name_is_a_usage_error():
    result = portkit("census", "sinff", "--to", "hip")
    assert (result.exit_code, "the census has no case for sinff" in result.stderr) == (2, True)
