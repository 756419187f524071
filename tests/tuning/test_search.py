import json
import math
import operator

import pytest
from click.testing import CliRunner
from support.tuning import SPEC, ScriptedTask, tile_of

from portkit import Schedule
from portkit.backends.cuda.nvrtc import cubin
from portkit.benchmarking.workloads import Workload
from portkit.cli import main
from portkit.ir.dtypes import bf16
from portkit.profiles import load_profile
from portkit.runtime.arrays import HOST
from portkit.support.errors import LaunchError
from portkit.support.pool import Pool
from portkit.tuning import search
from portkit.tuning.resources import spilled_bytes
from portkit.tuning.search import Search, Tally
from portkit.tuning.space import Space
from portkit.tuning.tuner import Tuner
from portkit.tuning.worker import TuningTask

HOPPER = load_profile("hopper")


@pytest.fixture(scope="module")
def workers():
    with Pool(1) as compilers, Pool(1) as timing:
        yield compilers, timing


@pytest.fixture
def run_search(tmp_path, workers):
    (tmp_path / "spec.py").write_text(SPEC)

    def run(faults, save=lambda choice: None, incumbent=None):
        workload = Workload(f"{tmp_path / 'spec.py'}:update", {"n": 512})
        task, tally = ScriptedTask(workload, "cuda", HOPPER, HOST, tuple(faults.items())), Tally()
        choice = Search(task, *workers, tally, save, least_patience=20).run(600, incumbent)
        return choice, {tile_of(schedule): failure.kind for schedule, failure in tally.faults}, tally

    return run


@pytest.mark.needs("torch")
class TestSearch:
    def test_only_a_sound_candidate_wins(self, run_search):
        faults = {4: "imprecise", 32: "tramples", 64: "crash", 256: "unwritten"} | dict.fromkeys((1, 2, 8), "spills")
        choice, seen, tally = run_search(faults, incumbent=Schedule(tiles={"i": 256}))
        assert tile_of(choice.schedule) == 16
        assert (choice.microseconds, choice.default_microseconds) == (26, 10009)
        assert seen == {256: "wrong", 32: "wrong", 64: "crashed", 4: "wrong"}
        assert tally.counts["spills"]

    def test_a_default_that_is_wrong_is_no_baseline(self, run_search):
        saved = []
        with pytest.raises(LaunchError, match="default schedule"):
            run_search({None: "imprecise"}, saved.append)
        assert not saved

    def test_progress_is_saved_before_the_search_ends(self, run_search, monkeypatch):
        monkeypatch.setattr(search, "_SAVE_EVERY_SECONDS", 0)
        saved = []
        choice, _, _ = run_search({}, saved.append)
        assert saved[-1] == choice
        assert saved[0].microseconds > choice.microseconds


def space_of(source, target="cuda", **sizes):
    task = TuningTask(Workload(source, sizes, bf16), target, HOPPER, None)
    return Space(task.job(Schedule()), target, task.call().values)


def test_a_matmuls_candidates_fit_the_chip():
    space = space_of("matmul", m=4096, n=4096, k=4096)
    schedules = [one for one in map(space.schedule, space.ranked) if one != Schedule()]
    assert len(schedules) > 30
    for one in schedules:
        i, j, k = (one.tiles[name] for name in "ijk")
        assert 2 * one.stages * k * (i + j) <= 227 * 1024
        assert i * j / (32 * one.warps) < 255
    assert all(math.prod(one.tiles[name] for name in "ij") >= 128 * 128 for one in schedules[:3])


def test_long_rows_are_tried_both_held_and_streamed():
    space = space_of("softmax", rows=4096, cols=32768)
    holds = {space.schedule(point).hold for point in space.ranked}
    assert {4096, 32768} <= holds


@pytest.mark.parametrize(("target", "expected"), [("cuda", {None, 1, 2, 4, 8}), ("triton", {None})])
def test_a_field_that_lists_its_values_is_tried_where_it_matters(target, expected):
    space = space_of("softmax", target, rows=4096, cols=1024)
    assert {space.schedule(point).prefetch for point in space.around(space.start, {})} - {0} == expected


@pytest.mark.needs("cuda")
def test_spills_are_read_from_the_binary():
    kernel = 'extern "C" __global__ void f(float* x, int* at) {{ {} }}'
    on_stack = "float a[256]; for (int i = 0; i < 256; ++i) a[i] = x[i]; a[at[0]] = 1; x[0] = a[at[1]];"
    lean, heavy = (cubin(kernel.format(body), "sm_90a") for body in ("x[0] = at[0];", on_stack))
    assert (spilled_bytes(lean), spilled_bytes(heavy), spilled_bytes(lean + heavy)) == (0, 1024, 1024)
    assert spilled_bytes(b"\xbb.private_segment_fixed_size\xcd\x04\x10") == 1040
    assert spilled_bytes(b"\x7fELF") is None


@pytest.mark.needs("cuda")
def test_with_no_device_a_project_gets_the_models_choices(tmp_path, monkeypatch):
    case = "import numpy as np\n@update.case(ship=[dict(length=4096), dict(length=70000, dtype='f16')])\n"
    case += "def inputs(rng, length=37, dtype='f32'):\n    return dict(x=rng.random(length), y=rng.random(length))\n"
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "spec.py").write_text(SPEC + case)
    (tmp_path / "pyproject.toml").write_text('[tool.portkit]\nspecs = ["kernels/spec.py"]\nprofiles = ["hopper"]\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Tuner, "gpu", "there is no GPU")
    result = CliRunner().invoke(main, ["tune", "--json"])
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)["results"]
    assert [(one["tuned"], one["evidence"], one["microseconds"]) for one in report] == [
        (False, "compiled only", None)
    ] * 4
    entries = json.loads((tmp_path / "portkit.lock").read_text())["entries"]
    assert [(one["kernel"], one["dtypes"], one["shape"], one["tuned"]) for one in entries] == [
        ("kernels/spec.py:update", "f16 f16 f16", {"n": 70000}, False),
        ("kernels/spec.py:update", "f32 f32 f32", {"n": 4096}, False),
        ("kernels/spec.py:update.backward@f16,f16,f16,+x,+y", "f16 f16 f16 f16", {"n": 70000}, False),
        ("kernels/spec.py:update.backward@f32,f32,f32,+x,+y", "f32 f32 f32 f32", {"n": 4096}, False),
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no kernel was given"),
        (["matmul"], "no shape to work at"),
        (["matmul", "--shape", "m=4"], "needs the size `k`"),
        (["softmax", "--shape", "rows=0,cols=4"], "nothing to time"),
        (["softmax", "--shape", "rows=4,cols=4", "--seconds", "0"], "positive"),
        (["softmax", "--shape", "rows=4,cols=4", "--lock", "nowhere/portkit.lock"], "cannot write"),
        (["softmax", "--shape", "rows=4,cols=4", "--profile", "hopper", "--target", "hip"], "cannot be built"),
    ],
)
def test_bad_usage(tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["tune", *words])
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_tuning_on_the_gpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["tune", "softmax", "--shape", "rows=4096,cols=1024", "--seconds", "3", "--json"])
    (report,) = json.loads(result.stdout)["results"]
    assert (report["tuned"], report["evidence"], report["faults"]) == (True, "ran on the device", [])


def test_pairs_of_steps_are_tried_in_the_order_of_what_each_cost_alone():
    space = space_of("layernorm", rows=4096, cols=32768)
    steps = {space.locate(Schedule(cluster=2)): 1.05, space.locate(Schedule(prefetch=4)): 1.02}
    pairs = [point for point in space.around(space.start, steps) if sum(map(operator.ne, point, space.start)) == 2]
    assert pairs[0] == space.locate(Schedule(cluster=2, prefetch=4))
