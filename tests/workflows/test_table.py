import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from portkit.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(path, *cases):
    keys = ("kernel", "target", "profile", "status", "evidence", "message")
    rows = [dict(zip(keys, case, strict=True)) | {"source": case[0], "failure": None} for case in cases]
    Path(path).write_text(json.dumps({"cells": rows}))


def ci(*words):
    result = CliRunner().invoke(main, ["ci", *words], catch_exceptions=False)
    return result.exit_code, result.stdout.splitlines()


def test_the_strongest_evidence_stands_but_never_hides_a_failure():
    report(
        "cpu.json",
        ("a", "cuda", "hopper", "passed", "compiled", ""),
        ("a", "hip", "cdna3", "failed", "cpu", "x | y <is> wrong\nmore"),
        ("b", "hip", "cdna3", "skipped", "skipped", "no f64"),
    )
    report("gpu.json", ("a", "cuda", "hopper", "passed", "device", ""), ("a", "hip", "cdna3", "passed", "device", ""))
    assert ci("table", ".") == (
        1,
        [
            "| kernel | hopper | cdna3 |",
            "| --- | --- | --- |",
            "| `a` | cuda: ran on the device | hip: **FAILED** |",
            "| `b` | not run | hip: skipped |",
            "",
            "- `a` **failed** on hip/cdna3: x \\| y &lt;is&gt; wrong",
            "- `b` skipped on hip/cdna3: no f64",
        ],
    )
    assert ci("table", "gpu.json")[0] == 0
    assert ci("table", "gpu.json", "--kernel", "softmax", "--profile", "ascend")[1][2].count("not run") == 3


def test_a_real_report_goes_into_a_page_whose_other_text_stays():
    words = ["check", "swiglu", "--target", "interpreter", "--quick", "--json"]
    Path("real.json").write_text(CliRunner().invoke(main, words).stdout)
    page = Path("page.md")
    page.write_text("# Before\n")
    assert ci("table", "real.json", "-o", "page.md")[0] == 0
    page.write_text(written := page.read_text() + "After\n")
    ci("table", "real.json", "-o", "page.md")
    assert page.read_text() == written
    assert written.startswith("# Before\n") and "| `swiglu` | ran on the CPU\\* |" in written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a whole report"),
        ("[1]", "not a whole report"),
        ('{"error": {"message": "no kernel"}}', "holds an error: no kernel"),
        ('{"format": 2, "cells": []}', "has format 2"),
    ],
)
def test_a_report_that_cannot_be_read_fails_the_table(content, message):
    report("good.json", ("a", "cuda", "hopper", "passed", "device", ""))
    Path("bad.json").write_text(content)
    status, lines = ci("table", "good.json", "bad.json")
    assert (status, message in lines[-1]) == (1, True)


def test_the_summary_names_jobs_that_failed_or_never_ran():
    Path("pyproject.toml").write_text('[tool.portkit]\nspecs = ["k.py"]\nprofiles = ["hopper", "cdna3"]\n')
    for name in ("no-gpu", "device-hopper", "device-hopper.wheel"):
        report(f"{name}.json", ("a", "cuda", "hopper", "passed", "compiled", ""))
    endings = {"no-gpu": "success", "wheel": "failure", "device-hopper": "success", "device-cdna3": "failed"}
    for job, status in endings.items():
        Path(f"{job}.status").write_text(status)
    status, lines = ci("summary", ".")
    assert (status, lines[2]) == (1, "| `a` | cuda: compiled only | **device-cdna3: failed** |")
    assert [line.split(":")[:2] for line in lines[4:]] == [
        ["- **wheel**", " failed"],
        ["- **installed**", " missing"],
        ["- **device-cdna3**", " failed"],
    ]
