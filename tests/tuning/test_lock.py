import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from support.tuning import SPEC, Faulty

from portkit import CompileError, InputError, Schedule, ScheduleError
from portkit.benchmarking.workloads import Workload
from portkit.cli import main
from portkit.ir.dtypes import DTYPES
from portkit.library import softmax
from portkit.loading.sources import find_kernels
from portkit.profiles import load_profile
from portkit.runtime.locks import lock, lookup
from portkit.support.pool import Pool
from portkit.tuning.worker import TuningTask

TUNED = Schedule(tiles={"i": 64}, warps=2)


def job_of(kernel, n=8192, dtype=np.float32, step=1):
    return kernel.job(np.ones(n * step, dtype)[::step], np.ones(n, dtype))


def save(path, job, schedule=TUNED, tuned=True, name="below/spec.py:update"):
    lock.save(path, name, job, lock.Entry(lock.key_of(job, "cuda"), schedule, tuned), {})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "portkit.lock"


@pytest.fixture
def spec_file(tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "below" / "spec.py").write_text(SPEC)
    return tmp_path / "below" / "spec.py"


def kernel_in(spec_file):
    return next(iter(find_kernels(str(spec_file)).values())).using(target="cuda")


@pytest.fixture
def kernel(spec_file, path):
    save(path, job_of(kernel := kernel_in(spec_file)))
    return kernel


def change(path, **changes):
    data = json.loads(path.read_text())
    data["entries"][0] |= changes
    path.write_text(json.dumps(data))


def test_each_card_keeps_its_own_entry(spec_file, path):
    kernel = kernel_in(spec_file)

    def tune(card, warps):
        job = job_of(kernel)
        lock.save(path, "update", job, lock.Entry(lock.key_of(job, "cuda"), Schedule(warps=warps), True, card), {})

    def warps_on(card):
        return job_of(kernel.using(profile=replace(load_profile("hopper"), card=card))).schedule.warps

    save(path, job_of(kernel), tuned=False, name="update")
    for card, warps in (("H100", 1), ("H200", 4), ("H100", 8)):
        tune(card, warps)
    assert (warps_on("H100"), warps_on("H200"), len(lock.read(path))) == (8, 4, 2)
    assert warps_on("H800") in (8, 4)


def test_an_entry_under_an_architecture_serves_that_chips_profile(spec_file, path):
    kernel = kernel_in(spec_file)
    save(path, job_of(kernel.using(profile="ada")))
    change(path, profile="sm_89")
    found = [job_of(kernel.using(profile=name)).schedule for name in ("sm_89", "ada", "sm_86")]
    assert found == [TUNED, TUNED, Schedule()]


@pytest.mark.filterwarnings("error")
def test_an_entry_serves_calls_like_its_own_and_no_others(kernel):
    assert {job_of(kernel, n).schedule for n in (8192, 4800, 1 << 18)} == {TUNED}
    others = [
        job_of(kernel, 100),
        job_of(kernel, dtype=np.float16),
        job_of(kernel, step=2),
        job_of(kernel.using(target="triton")),
        job_of(kernel.using(profile="blackwell")),
    ]
    assert {job.schedule for job in others} == {Schedule()}
    assert job_of(kernel.using(schedule=Schedule(warps=8))).schedule == Schedule(warps=8)


def test_the_nearest_bucket_and_the_nearest_lock_count(kernel, path, spec_file):
    save(path, job_of(kernel, 65536), Schedule(warps=1))
    assert [job_of(kernel, n).schedule for n in (16384, 32768)] == [TUNED, Schedule(warps=1)]
    save(spec_file.with_name("portkit.lock"), job_of(kernel), Schedule(warps=16))
    assert job_of(kernel).schedule == Schedule(warps=16)


def test_an_entry_outlives_a_comment_but_not_a_change(kernel, path, spec_file):
    spec_file.write_text(f"# A remark.\n{SPEC}")
    assert job_of(kernel_in(spec_file)).schedule == TUNED
    spec_file.write_text(SPEC.replace("* 2", "* 30"))
    with pytest.warns(UserWarning, match="tuned for another version of the spec"):
        assert job_of(kernel_in(spec_file)).schedule == Schedule()
    save(path, job_of(kernel_in(spec_file)))
    assert len(lock.read(path)) == 1


def test_an_entry_outlives_portkits_version(kernel, path):
    change(path, compiler="0.0.1")
    assert job_of(kernel).schedule == TUNED


def test_a_projects_lock_holds_library_kernels_too(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    kernel, x = softmax.using(target="cuda"), np.ones((64, 96), np.float32)
    save(path, kernel.job(x), Schedule(tiles={"r": 2}))
    assert kernel.job(x).schedule == Schedule(tiles={"r": 2})


def test_the_model_never_displaces_a_measurement(kernel, path):
    save(path, job_of(kernel), Schedule(warps=1), tuned=False)
    assert [(entry.schedule, entry.tuned) for entry in lock.read(path)] == [(TUNED, True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"spec": "0"},
        {"schedule": {"tiles": {"gone": 64}}},
        {"schedule": {"tiles": {"i": 1 << 40}}},
        {"schedule": {"warps": 3}},
        {"schedule": {"warps": 1024}},
        {"schedule": {"from_the_future": 1}},
        {"schedule": None},
        {"bucket": {"n": "8192"}},
        {"bucket": {"n": -1}},
    ],
)
def test_an_unusable_entry_is_passed_over_and_kept(kernel, path, changes):
    change(path, **changes)
    assert job_of(kernel).schedule == Schedule()
    with pytest.warns(UserWarning, match="the schedule of update in portkit.lock is passed over"):
        job_of(kernel)
    save(path, job_of(kernel, 100))
    assert len(json.loads(path.read_text())["entries"]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "damaged"), ("<<<<<<< HEAD\n{}", "merge conflict"), ('{"format": 2}', "format 2"), ("[]", "not a lock")],
)
def test_a_damaged_lock_warns_calls_and_is_not_overwritten(kernel, path, text, message):
    path.write_text(text)
    with pytest.warns(UserWarning, match=message):
        job = job_of(kernel)
    assert job.schedule == Schedule()
    with pytest.raises(InputError, match=message):
        save(path, job)
    assert path.read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_on_windows(kernel, path, encoding):
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert job_of(kernel).schedule == TUNED


def test_whole_numbers_may_have_a_point(kernel, path):
    change(path, bucket={"n": 8192.0}, schedule={"tiles": {"i": 64.0}, "warps": 2.0})
    assert job_of(kernel).schedule == TUNED


@pytest.mark.parametrize("when", ["never", "load", "launch"])
def test_a_call_survives_a_schedule_that_its_target_refuses(kernel, monkeypatch, when, recwarn):
    ran = []

    class Target(Faulty):
        def run(self, arrays, values):
            if when == "launch" and self.job.schedule == TUNED:
                raise CompileError("too many registers")
            ran.append(self.job.schedule)
            super().run(arrays, values)

    def load(job, place):
        if when == "load" and job.schedule == TUNED:
            raise ScheduleError("too much shared memory")
        return Target(job, None)

    monkeypatch.setattr(lookup.backend("cuda"), "load", load)
    x, y = np.zeros(8192, np.float32), np.arange(8192, dtype=np.float32)
    np.testing.assert_array_equal(kernel(x, y), 2 * y)
    np.testing.assert_array_equal(x, y)
    assert (ran, len(recwarn)) == (([TUNED], 0) if when == "never" else ([Schedule()], 1))


def test_render_uses_the_lock(kernel, spec_file, tmp_path):
    words = ["render", str(spec_file), "--to", "cuda", "--shape", "n=8192", "-o", str(tmp_path)]
    assert CliRunner().invoke(main, words).exit_code == 0
    fast = lookup.backend("cuda").kernels(job_of(kernel.using(schedule=TUNED)))[0].launches[0]
    assert fast.threads == 64
    assert fast.summary in (tmp_path / "update.cu").read_text()


def test_two_tuners_lose_nothing(kernel, path):
    job = job_of(kernel)
    entries = [lock.Entry(replace(lock.key_of(job, "cuda"), bucket={"n": n}), TUNED, True) for n in range(60)]
    with Pool(2) as workers:
        saves = [workers.submit(120, lock.save, path, "update", job, entry, {}) for entry in entries]
        assert {one.result() for one in saves} == {None}
    assert {entry.key.bucket["n"] for entry in lock.read(path)} == {*range(60), 8192}
    assert {file.name for file in path.parent.iterdir()} == {"below", "portkit.lock"}


def test_an_interrupted_write_leaves_the_old_lock(kernel, path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(path, job_of(kernel, 100))
    assert path.read_bytes() == before
    assert {file.name for file in path.parent.iterdir()} == {"below", "portkit.lock"}


def test_the_librarys_lock_is_not_stale():
    path = lock.LIBRARY / lock.NAME
    if not path.exists():
        pytest.skip("the library has no lock")
    for record in json.loads(path.read_text())["entries"]:
        workload = Workload(record["kernel"], record["shape"], DTYPES[record["dtypes"].split()[0]], record["constants"])
        job = TuningTask(workload, record["target"], load_profile(record["profile"]), None).job(Schedule())
        assert vars(lock.key_of(job, record["target"])).items() <= record.items(), f"tune {workload.label} again"
        assert lock.schedule_data(lookup.with_locked_schedule(job, record["target"]).schedule) == record["schedule"]
