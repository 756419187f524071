import json
import socket
import subprocess
import sys
import time

import pytest
from click.testing import CliRunner
from support import ray_cluster

from portkit.cli import main

pytestmark = pytest.mark.needs("ray")

HELPERS = """
import os
from pathlib import Path

def note_visit():
    if node := os.environ.get("TEST_NODE"):
        with Path({visits!r}).open("a") as visits:
            print(node, __file__, file=visits)
    return node
"""
SPECS = """
import numpy as np
import portkit as pk
from helpers import note_visit

def inputs(rng, rows=9, cols=50):
    node = note_visit()
    return dict(x=rng.standard_normal((rows, cols)).astype("f4"))

@pk.kernel("rows cols -> rows", differentiable=False)
def total(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.sum(x[r, :], axis=1)

@pk.kernel("rows cols -> rows", differentiable=False)
def wrong(x, out):
    for r in pk.grid(x.shape[0]):
        out[r] = pk.max(x[r, :], axis=1)

for kernel in (total, wrong):
    kernel.case(reference=lambda x: x.sum(1))(inputs)
"""


@pytest.fixture
def cluster():
    with ray_cluster.start() as started:
        yield started


@pytest.fixture
def project(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPERS.format(visits=str(tmp_path / "visits")))
    (tmp_path / "specs.py").write_text(SPECS)
    return tmp_path


def start(cluster, project, *words):
    command = [sys.executable, "-P", "-m", "portkit", *words, "--ray", cluster.address, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=project, env=cluster.env, text=True, **pipes)


def finish(process):
    report, progress = process.communicate()
    assert report, progress
    return process.returncode, json.loads(report), progress


def visits(project):
    path = project / "visits"
    return [line.split(" ", 1) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.mark.needs("cuda")
def test_tuning_goes_to_the_worker_with_the_accelerator_and_reports_a_profile_that_none_has(cluster, project):
    words = ["specs.py:total", "--shape", "rows=64,cols=256", "--profile", "blackwell", "--profile", "cdna3"]
    status, report, _ = finish(start(cluster, project, "tune", *words))
    results = {result["profile"]: result for result in report["results"]}
    assert status == 1
    assert "no worker has the accelerator of cdna3 (the cluster has blackwell, hopper)" in results["cdna3"]["reason"]
    assert {node for node, _ in visits(project)} == {"second"}
    (entry,) = json.loads((project / "portkit.lock").read_text())["entries"]
    assert (entry["kernel"], entry["profile"]) == ("specs.py:total", "blackwell")
    assert entry["schedule"] == results["blackwell"]["schedule"]


@pytest.mark.needs("cuda")
def test_a_killed_nodes_job_runs_again_from_shipped_files(cluster, project):
    # The second node hangs in its job, and the head waits for that, so that each has one.
    hold = """
    while node and (node == "second" or "second" not in open({visits!r}).read()):
        __import__("time").sleep(0.1)
    return dict("""
    # Once the command has read it, this file differs from what any worker finds on its disk.
    change = """
if not note_visit():
    import portkit.fleet.cluster as cluster
    def knock(address, knock=cluster._knock):
        open(__file__, "w").write("raise SystemExit")
        knock(address)
    cluster._knock = knock
"""
    held = hold.format(visits=str(project / "visits"))
    (project / "specs.py").write_text(SPECS.replace("\n    return dict(", held) + change)
    targets = [
        "--target",
        "interpreter",
        "--target",
        "cuda",
        "--target",
        "hip",
        "--profile",
        "hopper",
        "--profile",
        "cdna3",
    ]
    process = start(cluster, project, "check", str(project / "specs.py"), "--quick", *targets)
    while process.poll() is None and sum(node == "second" for node, _ in visits(project)) < 2:
        time.sleep(0.1)
    cluster.kill_second_node()
    status, report, progress = finish(process)

    assert "will be run again" in progress
    assert not any(file.startswith(str(project)) for _, file in visits(project))
    assert status == 1
    assert [(case["kernel"], case["profile"], case["status"]) for case in report["cells"][:4]] == [
        ("total", None, "passed"),
        ("total", "hopper", "passed"),
        ("total", "cdna3", "skipped"),
        ("wrong", None, "failed"),
    ]
    assert report["cells"][3]["failure"]["kind"] == "reference"
    assert report["cells"][4]["evidence"] != "skipped"
    assert "no worker has the accelerator of cdna3" in report["cells"][2]["message"]


@pytest.mark.parametrize("words", [["check", "softmax"], ["tune", "softmax", "--shape", "rows=4,cols=4"]])
def test_a_bad_address_is_explained(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        for address, message in ((closed, "no Ray cluster answers"), ("local", "is not an address")):
            result = CliRunner().invoke(main, [*words, "--ray", address])
            assert (result.exit_code, message in result.stderr) == (2, True)
