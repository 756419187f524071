import importlib
import json
import runpy
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from portkit.benchmarking.probes import make_probe
from portkit.benchmarking.results import Benchmark, Result, Score
from portkit.benchmarking.work import least_work
from portkit.benchmarking.workloads import Workload
from portkit.checking.flow import Flow
from portkit.cli import main
from portkit.ir.dtypes import bf16
from portkit.runtime.locks import lock

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks"
SPECS = """
import portkit as pk


@pk.kernel("n!, n -> n")
def update(x, y, out, *, factor: float = 2.0):
    for i in pk.grid(x.shape[0]):
        x[i] = x[i] + y[i]
        out[i] = y[i] * factor


@pk.kernel("n!, n -> n")
def mistaken(x, y, out, *, factor: float = 2.0):
    for i in pk.grid(x.shape[0] - 1):
        x[i] = x[i] + y[i]
        out[i] = y[i] * factor


def in_torch(x, y, factor):
    return x.add_(y), y * factor
"""


@pytest.fixture
def suite(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    yield runpy.run_path(str(BENCHMARKS / "suite.py"))
    sys.modules.pop("launch_cost")
    sys.modules.pop("tuning_quality")


ATTENTION = {"b": 4, "h": 32, "s": 4096, "t": 4096, "d": 128}


@pytest.mark.parametrize(
    ("source", "sizes", "numbers", "elements", "flops"),
    [
        ("add_rmsnorm", {"rows": 8192, "cols": 5003}, {}, 4 * 8192 * 5003 + 5003, 0),
        ("matmul", {"m": 4095, "n": 97, "k": 99}, {}, 4095 * (97 + 99) + 97 * 99, 2 * 4095 * 97 * 99),
        ("attention", ATTENTION, {"causal": False}, 4 * 128 * 4096 * 128, 4 * 128 * 4096**2 * 128),
        ("attention", ATTENTION, {"causal": True}, 4 * 128 * 4096 * 128, 2 * 128 * 4096**2 * 128),
    ],
)
def test_work_is_counted_as_the_textbook_does(source, sizes, numbers, elements, flops):
    call = Workload(source, sizes, bf16, numbers).call()
    assert least_work(call.program, call.values) == (2 * elements, flops)


def test_a_probe_is_small_and_keeps_its_rows_whole():
    probe = make_probe(Workload("softmax", {"rows": 8191, "cols": 5003}, bf16))
    rows, cols = probe.arguments["x"].shape
    assert (1 < rows < 256, rows % 2, cols) == (True, 1, 5003)


@pytest.mark.needs("torch")
@pytest.mark.parametrize("fault", [None, "element", "unwritten", "scale"])
def test_results_are_compared_element_by_element(fault):
    import torch

    from portkit.benchmarking.agreement import disagreement, poison

    expected = torch.randn(512, 512, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    found = (expected * (1.02 if fault == "scale" else 1)).bfloat16()
    if fault == "element":
        found[7, 9] += 0.25
    if fault == "unwritten":
        poison(found[-1, -1:])
    flow = Flow(Workload("swiglu", {"rows": 1, "cols": 1}, bf16).call().program)
    assert (disagreement(flow, {"out": found}, {"out": expected}) is None) == (fault is None)


@pytest.mark.needs("torch")
def test_contenders_take_turns_and_get_their_own_medians():
    from portkit.benchmarking.timers import HostTimer

    order = []

    class Scripted(HostTimer):
        def _microseconds(self, replays):
            order[:] = [replay() for replay in replays]
            return [1e6, *order[1:]]

    timings = Scripted().time([lambda: 1, lambda: 2, lambda: 3], 0)
    assert [timing.microseconds for timing in timings] == [1, 2, 3]
    assert order[:9] == [1, 2, 3, 2, 3, 1, 3, 1, 2]


@pytest.mark.needs("torch")
def test_a_wrong_kernel_gets_no_time_and_stops_nothing(tmp_path):
    specs, chart = tmp_path / "specs.py", tmp_path / "chart.svg"
    specs.write_text(SPECS)
    words = [
        f"{specs}:mistaken",
        f"{specs}:update",
        "--shape",
        "n=300",
        "--set",
        "factor=3",
        "--against",
        f"{specs}:in_torch",
    ]
    result = CliRunner().invoke(main, ["bench", *words, "--cpu", "--json", "--chart", str(chart)])
    assert result.exit_code == 1, result.output
    report = json.loads(result.stdout)
    assert report["machine"]["evidence"] == "ran on the CPU"
    (wrong, _), (ours, peer) = (one["scores"] for one in report["results"])
    assert (wrong["microseconds"], "in 1 of 300 elements" in wrong["problem"]) == (None, True)
    assert ours["speedup"] == peer["microseconds"] / ours["microseconds"]
    assert "failed" in [text.text for text in ElementTree.parse(chart).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.needs("torch")
def test_every_kernel_of_the_suite_agrees_with_its_peer(suite):
    worker = importlib.import_module("portkit.benchmarking.worker")
    cases = list(suite["benchmarks"]())
    assert len(cases) == 21 + 2 + 6 + 4
    for case in {case.workload.source: case for case in cases}.values():
        result = worker.run(suite["in_miniature"](case), False, 0)
        assert [score.problem for score in result.scores] == [None, None], case.name


@pytest.mark.needs("torch")
def test_every_workload_agrees_with_its_peer():
    worker = importlib.import_module("portkit.benchmarking.worker")
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "workloads.py"))
    for workload in map(script["in_miniature"], script["WORKLOADS"]):
        result = worker.run(Benchmark(workload.source, workload), False, 0)
        assert [score.problem for score in result.scores] == [None, None], workload.source


def test_a_goal_is_met_only_if_every_case_of_it_ran(suite):
    def attention(name, ours):
        return Result(name, (Score("portkit cuda", ours), Score("FlashAttention", 300), Score("cuDNN", 160)))

    names = [case.name for case in suite["benchmarks"]() if "attention" in case.name]
    results = [attention(name, ours) for name, ours in zip(names, (100, 200, 150, 120), strict=True)]
    assert [(goal["reached"], goal["met"]) for goal in suite["verdicts"](results)] == [(1.5, True), (0.8, False)]
    results[1] = attention(names[1], None)
    assert [(goal["cases"], goal["met"]) for goal in suite["verdicts"](results)] == [("3 of 4", False)] * 2


def test_tuning_is_held_against_every_schedule_in_the_librarys_lock(suite):
    known = [case.known[0] for case in suite["tuning_cases"]()]
    assert Counter(known) >= Counter(entry.schedule for entry in lock.read(lock.LIBRARY / lock.NAME))


@pytest.mark.parametrize(
    ("last", "met"),
    [
        ({"seconds": 59, "tuned": 102.9}, True),
        ({"seconds": 59, "tuned": 103.1}, False),
        ({"seconds": 61, "tuned": 90}, False),
        ({"problem": "crashed"}, False),
    ],
)
def test_tuning_must_come_close_in_time(suite, last, met):
    quality = suite["tuning_quality"]
    tunings = [quality.Tuning(case.name, 10, tuned=100, best_known=100) for case in suite["tuning_cases"]()]
    tunings[-1] = quality.Tuning("last", best_known=100, **last)
    assert [goal["met"] for goal in suite["verdicts"]([], tunings)] == [met]
    assert "last" in quality.as_markdown(tunings)


@pytest.mark.gpu
def test_on_the_gpu():
    worker = importlib.import_module("portkit.benchmarking.worker")
    workload = Workload("matmul", {"m": 512, "n": 256, "k": 384}, bf16)
    result = worker.run(Benchmark("matmul", workload, (None, "triton")), True, 0.01)
    assert [score.problem for score in result.scores] == [None] * 4
