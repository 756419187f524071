"""Kernels in the styles that people write lift to specs that match them, and near misses are refused at their line."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.porting import make_files, portkit, snapshot
from support.random_row_kernels import source_of

from portkit.loading.sources import import_file
from portkit.support.evidence import Evidence
from portkit.translators.lift import check
from portkit.translators.lift.checking import on_gpu
from portkit.translators.lift.lifting import Attempt
from portkit.translators.lift.port import port_to_spec
from portkit.translators.porting.draft import Settings
from portkit.translators.project.compile_commands import Flags
from portkit.translators.project.layout import Placement
from portkit.translators.project.loading import Request

CASES = Path(__file__).parent / "cases"
STYLES = ["agreement", "elementwise", "functions", "loops", "products", "punning", "reductions", "scopes", "styles"]
SAXPY = """
    __global__ void saxpy(int n, float a, const float* x, float* y) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] = a * x[i] + y[i];
    }
"""
RACY = "__global__ void last(const float* x, float* y) { y[0] = x[blockIdx.x * blockDim.x + threadIdx.x]; }\n"


def lift(source, output, *options, to="spec"):
    result = portkit("translate", source, "--to", to, "-o", output, "--json", *options)
    return result.exit_code, json.loads(result.stdout)["diagnostics"]


def assert_all_match(name, output, evidence, *options, to="spec"):
    status, found = lift(CASES / f"{name}.cu", output, "--check", *options, to=to)
    assert [one["message"] for one in found if one["severity"] == "error"] == []
    matching = {one["location"]["line"] for one in found if f"matches the original ({evidence})" in one["message"]}
    assert (status, len(matching)) == (0, len(re.findall(r"__global__[^;{]*{", (CASES / f"{name}.cu").read_text())))


@pytest.mark.needs("hip")
@pytest.mark.parametrize("name", STYLES)
def test_each_spec_matches_its_original_as_hip(name, tmp_path):
    assert_all_match(name, tmp_path, Evidence.CPU, "--arch", "gfx942")


@pytest.mark.needs("cuda")
@pytest.mark.parametrize(
    "value",
    [
        "std::clamp(std::fmod(x[i], a), std::min(a, 0.f), std::max(std::erf(a), 1.f))",
        "(float2{x[i], a} + float2{a, a}).x",
        "(-(float2{x[i], a} + float2{a, a})).y",
    ],
)
def test_an_original_compiles_for_its_check_on_a_gpu_with_all_that_it_uses(value, tmp_path):
    operators = """
        __device__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
        __device__ float2 operator-(float2 a) { return {-a.x, -a.y}; }
    """
    request = Request((make_files(tmp_path, {"a.cu": operators + SAXPY.replace("a * x[i]", value)}) / "a.cu",), Flags())
    (attempt,) = port_to_spec(request, Placement(tmp_path), Settings()).kernels
    assert attempt.lift and on_gpu.compile_original(attempt.cuda, "saxpy", "sm_90").startswith(b"\x7fELF")


@pytest.mark.gpu
@pytest.mark.parametrize("name", STYLES)
def test_each_spec_matches_its_original_on_the_gpu(name, tmp_path):
    assert_all_match(name, tmp_path, Evidence.DEVICE)


@pytest.mark.parametrize(
    ("evidence", "options"),
    [
        pytest.param(Evidence.CPU, ["--arch", "gfx942"], marks=pytest.mark.needs("hip")),
        pytest.param(Evidence.DEVICE, [], marks=pytest.mark.gpu),
    ],
)
def test_each_fast_matmul_is_one_dot_that_matches_its_original(evidence, options, tmp_path):
    assert_all_match("matmuls", tmp_path, evidence, *options)
    assert {each.count("pk.dot(") for each in (tmp_path / "matmuls_spec.py").read_text().split("@pk.kernel")[1:]} == {1}


@pytest.mark.gpu
def test_triton_matches_its_original_on_the_gpu(tmp_path):
    assert_all_match("products", tmp_path, Evidence.DEVICE, to="triton")


@pytest.mark.needs("hip")
def test_random_kernels_that_update_their_rows_match(tmp_path):
    source = make_files(tmp_path, {"random.cu": source_of(range(30))}) / "random.cu"
    status, found = lift(source, tmp_path, "--check", "--arch", "gfx942")
    assert [one["message"] for one in found if one["code"] != "lift-checked"] == []
    assert (status, len(found)) == (0, 30)


def test_each_near_miss_is_refused_at_its_line(tmp_path):
    lines = (CASES / "refused.cu").read_text().splitlines()
    marks = ((number, re.search(r"  // (\w+)$", line)) for number, line in enumerate(lines, 1))
    status, found = lift(CASES / "refused.cu", tmp_path)
    assert sorted((one["location"]["line"], one["code"]) for one in found) == [
        (number, f"lift-{mark[1]}") for number, mark in marks if mark
    ]
    assert (status, list(tmp_path.glob("*.py"))) == (1, [])


def test_a_refusal_leaves_the_other_kernels_as_specs_that_run(tmp_path):
    status, found = lift(make_files(tmp_path, {"both.cu": SAXPY + RACY}) / "both.cu", tmp_path, "--no-check")
    assert (status, [one["code"] for one in found]) == (1, ["lift-race"])
    module, x, y = import_file(tmp_path / "both_spec.py"), np.arange(5, dtype=np.float32), np.ones(5, np.float32)
    module.saxpy(x, y, a=2.0)
    assert y.tolist() == [1, 3, 5, 7, 9] and not hasattr(module, "last")


@pytest.mark.parametrize("target", ["cuda", "hip", "sycl", "triton"])
def test_a_lifted_product_is_a_dot_that_renders(target, tmp_path):
    lift(CASES / "products.cu", tmp_path, "--no-check")
    assert "acc = pk.dot(A[row, k], B[k, col], acc)" in (tmp_path / "products_spec.py").read_text()
    result = portkit("render", f"{tmp_path / 'products_spec.py'}:tiled", "--to", target, "-o", tmp_path / "out")
    assert result.exit_code == 0 and any(b"tiled" in text for text in snapshot(tmp_path / "out").values())


def test_a_product_whose_last_tile_may_be_stale_lifts_for_whole_tiles_alone(tmp_path):
    source = "__global__" + (CASES / "products.cu").read_text().split("__global__")[-1]
    lift(make_files(tmp_path, {"a.cu": source}) / "a.cu", tmp_path, "--no-check")
    assert "pk.require(n % 16 == 0)" in (tmp_path / "a_spec.py").read_text()


@pytest.mark.needs("hip", "triton")
def test_triton_is_checked_too(tmp_path):
    status, found = lift(make_files(tmp_path, {"a.cu": SAXPY}) / "a.cu", tmp_path, "--arch", "gfx942", to="triton")
    assert (status, [one["code"] for one in found]) == (0, ["lift-checked"])
    assert "as triton" in found[0]["message"] and "@triton.jit" in (tmp_path / "a_triton.py").read_text()


@pytest.mark.needs("hip")
def test_a_spec_that_differs_from_its_original_is_not_written(tmp_path, monkeypatch):
    source, right = make_files(tmp_path, {"a.cu": SAXPY}) / "a.cu", Attempt.spec.fget
    monkeypatch.setattr(Attempt, "spec", property(lambda attempt: right(attempt).replace(" + ", " - ")))
    status, found = lift(source, tmp_path / "out", "--arch", "gfx942")
    assert (status, [one["code"] for one in found]) == (1, ["lift-mismatch"])
    assert not (tmp_path / "out/a_spec.py").exists()


@pytest.mark.parametrize(("is_required", "severity"), [(False, "warning"), (True, "error")])
def test_with_nothing_to_run_the_original_on_the_spec_is_called_unchecked(is_required, severity, tmp_path, monkeypatch):
    monkeypatch.setattr(check.hip, "find", lambda **_: None)
    request = Request((make_files(tmp_path, {"a.cu": SAXPY}) / "a.cu",), Flags())
    port = check.checked(port_to_spec(request, Placement(tmp_path), Settings()), "gfx942", is_required)
    assert [(one.code, one.severity) for one in port.diagnostics] == [("lift-unchecked", severity)]
    assert port.evidence is Evidence.SKIPPED and len(port.files) == 1


@pytest.mark.parametrize("before", ["void host() {", "void host(int a,"])
def test_a_kernel_after_a_stray_bracket_is_reported(before, tmp_path):
    source = make_files(tmp_path, {"a.cu": f"{SAXPY}{before}\n{RACY}"}) / "a.cu"
    status, found = lift(source, tmp_path, "--no-check")
    assert (status, [one["code"] for one in found]) == (1, ["lift-unknown"])
    assert "void last" in source.read_text().splitlines()[found[0]["location"]["line"] - 1]
    assert "def saxpy" in (tmp_path / "a_spec.py").read_text()


@pytest.mark.parametrize("target", ["spec", "triton"])
def test_the_example_in_the_docs_lifts(target, tmp_path):
    assert lift(Path(__file__).parents[3] / "examples/saxpy.cu", tmp_path, "--no-check", to=target) == (0, [])
    assert "def saxpy" in (tmp_path / f"saxpy_{target}.py").read_text()


def test_a_file_whose_kernels_are_all_refused_counts_as_read(tmp_path):
    result = portkit("translate", make_files(tmp_path, {"a.cu": RACY}) / "a.cu", "--to", "spec")
    assert "1 file read, 0 ported, 1 error" in result.output


def test_a_file_with_no_kernel_is_an_error(tmp_path):
    result = portkit("translate", make_files(tmp_path, {"a.cu": "int main() {}"}) / "a.cu", "--to", "spec")
    assert result.exit_code == 2 and "no __global__ function" in result.output
