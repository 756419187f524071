import json
import shlex
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from portkit.cli import main

SPECS = """
import numpy as np
import portkit as pk

def inputs(rng, rows=9, width=50):
    print("making inputs")
    return dict(x=rng.standard_normal((rows, width)).astype("f4"))

@pk.kernel("rows cols -> rows")
def right(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.sum(x[r, :], axis=1)

@pk.kernel("rows cols -> rows")
def shifted(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.sum(x[r, pk.arange(x.shape[1]) + 1], axis=1)

@pk.kernel("rows cols -> rows")
def narrow(x, out):
    for r in pk.grid(x.shape[0]):
        total = pk.zeros(r)
        for c in pk.tiles(x.shape[1]):
            total = (total + pk.sum(x[r, c], axis=1)).to(pk.f16).to(pk.f32)
        out[r] = total

@pk.kernel("rows cols -> rows")
def short(x, out):
    for r in pk.grid(x.shape[0] - 1):
        out[r] = pk.sum(x[r, :], axis=1)

@pk.kernel("rows cols -> rows")
def overflowing(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.log(pk.sum(pk.exp(x[r, :]), axis=1))

for kernel in (right, shifted, narrow, short):
    kernel.case(reference=lambda x: x.sum(1), ship=[dict(rows=64, width=64)])(inputs)
overflowing.case(reference=lambda x: np.logaddexp.reduce(x, 1))(inputs)
"""


@pytest.fixture
def specs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs.py").write_text(SPECS)
    return tmp_path / "specs.py"


def check(*words):
    result = CliRunner().invoke(main, ["check", *words, "--json"], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


def test_wrong_specs_fail_against_their_reference_and_the_rest_go_on(specs):
    status, report = check("specs.py", "--target", "interpreter", "--seed", "5", "--junit", "out/report.xml")
    cases = {case["kernel"]: case for case in report["cells"]}
    kinds = {name: case["failure"] and case["failure"]["kind"] for name, case in cases.items()}
    assert (status, report["passed"]) == (1, False)
    assert kinds == {
        "right": None,
        "shifted": "reference",
        "narrow": "value",
        "short": "unwritten",
        "overflowing": "reference",
    }
    assert cases["shifted"]["failure"]["sizes"] == {"rows": 1, "cols": 1}
    assert "rounds an accumulator" in cases["narrow"]["message"]
    assert cases["overflowing"]["failure"]["values"] == "large"

    suite = ElementTree.parse("out/report.xml").find("testsuite")
    assert (suite.get("tests"), len(suite.findall("testcase/failure"))) == ("5", 4)

    status, again = check(*shlex.split(cases["shifted"]["failure"]["reproduce"])[2:])
    assert (status, again["cells"][0]["message"]) == (1, cases["shifted"]["message"])


def test_weaker_evidence_than_required_fails(specs):
    words = ("specs.py:right", "--target", "interpreter", "--shape", "rows=3,cols=4")
    assert check(*words, "--require", "cpu")[0] == 0
    status, report = check(*words, "--require", "device")
    assert (status, report["cells"][0]["status"], report["cells"][0]["evidence"]) == (1, "failed", "cpu")


@pytest.mark.needs("triton")
def test_a_run_that_skips_everything_does_not_pass():
    status, report = check("swiglu", "--profile", "ascend", "--dtype", "f64")
    (case,) = report["cells"]
    assert (status, case["status"], "ascend lacks" in case["message"]) == (1, "skipped", True)


def test_specs_come_from_pyproject(specs):
    assert check()[0] == 2
    specs.with_name("pyproject.toml").write_text('[tool.portkit]\nspecs = ["specs.py:right"]\n')
    result = CliRunner().invoke(main, ["check", "--target", "interpreter"])
    assert result.exit_code == 0
    assert result.stdout.splitlines()[1].split(None, 1) == ["right", "ran on the CPU"]


@pytest.mark.parametrize(
    ("edit", "words", "message"),
    [
        (("x.sum(1)", "x.sum(0)"), [], "the shape (50,)"),
        (("x.sum(1)", "x.summ(1)"), [], "the reference of right raised AttributeError"),
        (("dict(x=", "dict(y="), [], "no parameter `y`"),
        (('print("making inputs")', "1 / 0"), [], "the case of right raised ZeroDivisionError"),
        (("import numpy as np", "import nump"), [], "raised ModuleNotFoundError"),
        (("", ""), ["--shape", "depth=3"], "neither a size nor a scalar"),
        (("", ""), ["--dtype", "f17"], "no dtype"),
        (("", ""), ["--replay", "usual"], "not a trial"),
        (("", ""), ["--profile", "cdna3"], "cannot be built for interpreter"),
    ],
)
def test_bad_input_is_explained(specs, edit, words, message):
    specs.write_text(SPECS.replace(*edit))
    status, report = check("specs.py:right", "--target", "interpreter", *words)
    assert status == 2
    assert message in report["error"]["message"]


@pytest.mark.parametrize(
    ("target", "profile", "evidence"),
    [
        pytest.param("hip", "cdna3", "cpu", marks=pytest.mark.needs("hip")),
        pytest.param("sycl", "xe-hpc", "cpu", marks=pytest.mark.needs("sycl")),
        pytest.param("triton", "ascend", "cpu", marks=pytest.mark.needs("triton")),
        pytest.param("cuda", "sm_75", "compiled", marks=pytest.mark.needs("cuda")),
    ],
)
def test_a_target_runs_a_strided_trial_with_its_evidence(target, profile, evidence):
    trial = "strided.f32:nan:sliced:rows=5,cols=70"
    status, report = check(
        "softmax", "--target", target, "--profile", profile, "--replay", trial, "--require", evidence
    )
    assert status == 0, report
    assert report["cells"][0]["evidence"] in (evidence, "device")


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["cuda", "triton"])
@pytest.mark.parametrize("kernel", ["softmax", "matmul"])
def test_kernels_pass_on_the_gpu(kernel, target):
    status, report = check(kernel, "--target", target, "--require", "device")
    assert status == 0, report
