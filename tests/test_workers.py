"""The worker processes that check, tune, bench, build and the Triton target share."""

import operator
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from portkit.support.errors import LaunchError, ScheduleError
from portkit.support.pool import Pool
from portkit.support.workers import Crashed, Raised, TimedOut, Worker

# It starts a program, writes both process ids, and then hangs in native code that holds the GIL.
HANG = """
import ctypes, os, subprocess
with open({path!r}, "w") as file:
    print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
ctypes.PyDLL(None).sleep(600)
"""
OWNERS = {
    "worker": "Worker().call(exec, hang)",
    "nested": "Worker().call(exec, f'from portkit.support.workers import *; Worker().call(exec, {hang!r})')",
    "pool": "with Pool(2) as pool: pool.submit(600, exec, hang).result()",
}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def hanging_processes(path):
    wait_until(lambda: path.exists() and path.read_text().endswith("\n"))
    return [psutil.Process(int(word)) for word in path.read_text().split()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def raising(error):
    return exec, "raise error", {"error": error}


def test_one_process_serves_every_call_until_it_is_stopped(tmp_path):
    with Worker({"COLOUR": "green"}, tmp_path) as worker:
        first = worker.call(os.getpid)
        assert (worker.call(os.getenv, "COLOUR"), worker.call(os.getcwd)) == ("green", str(tmp_path))
        with pytest.raises(LaunchError, match="no luck"):
            worker.call(*raising(LaunchError("no luck")))
        with pytest.raises(Raised, match=r"(?s)^ZeroDivisionError.*Traceback"):
            worker.call(operator.truediv, 1, 0)
        with pytest.raises(Raised, match="cannot pickle"):
            worker.call(open, os.devnull)
        assert worker.call(os.getpid) == first != os.getpid()
        worker.stop()
        assert not psutil.pid_exists(first) and worker.call(os.getpid) != first
    with pytest.raises(Crashed, match="interrupted"):
        worker.call(os.getpid)


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("os._exit(3)", "ended with status 3"),
        ("sys.exit(4)", "ended with status 4"),
        ("os.system('sleep 600 &'); os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
    ],
)
def test_a_crash_gives_its_cause_and_last_words(code, ending):
    with Worker() as worker:
        worker.call(print, "an earlier call")
        with pytest.raises(Crashed, match=f"^its process {ending}\nlast words$"):
            worker.call(exec, f"import os, sys; print('last words'); {code}", seconds=120)
        assert worker.call(abs, -1) == 1


def test_a_timeout_ends_what_the_worker_started():
    with Worker() as worker:
        program = psutil.Process(worker.call(eval, "__import__('subprocess').Popen(['sleep', '600']).pid"))
        with pytest.raises(TimedOut, match=r"no result after 0\.1 s"):
            worker.call(time.sleep, 600, seconds=0.1)
        wait_until(lambda: has_ended(program))
        assert worker.call(abs, -1) == 1


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=lambda one: one.name)
@pytest.mark.parametrize("owner", OWNERS)
def test_nothing_outlives_its_owner(owner, ending, tmp_path):
    lines = [
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); hang = sys.argv[1]",
        "from portkit.support.pool import Pool, Worker",
        OWNERS[owner],
    ]
    command = [sys.executable, "-c", "\n".join(lines), HANG.format(path=str(tmp_path / "ids"))]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        hanging = hanging_processes(tmp_path / "ids")
        everything = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
    assert set(hanging) < set(everything)
    wait_until(lambda: all(map(has_ended, everything)))


def test_a_forked_copy_starts_its_own_process_and_leaves_the_parents_alone():
    script = """
import os, sys
from portkit.support.workers import Worker
worker = Worker()
first = worker.call(os.getpid)
if not os.fork():
    sys.exit(worker.call(os.getpid) == first)
assert os.wait()[1] == 0 and worker.call(os.getpid) == first
"""
    done = subprocess.run([sys.executable, "-X", "dev", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_threads_share_a_worker():
    with Worker() as worker, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda number: worker.call(operator.neg, number), range(50))) == list(range(0, -50, -1))


def test_a_pool_gives_failures_as_results_and_replaces_what_may_be_spoiled(tmp_path):
    with Pool(1) as pool:
        assert pool.submit(120, os.abort).result().kind == "crashed"
        assert pool.submit(0.1, time.sleep, 600).result().kind == "hung"
        assert "ZeroDivisionError" in pool.submit(120, operator.truediv, 1, 0).result().message
        first = pool.submit(120, os.getpid).result()
        assert pool.submit(120, *raising(ScheduleError("too large"))).result().kind == "unfit"
        assert pool.submit(120, os.getpid).result() == first
        assert pool.submit(120, *raising(LaunchError("a fault"))).result().kind == "error"
        assert pool.submit(120, os.getpid).result() != first
        running, queued = (pool.submit(600, exec, HANG.format(path=str(tmp_path / "ids"))) for _ in range(2))
        hanging = hanging_processes(tmp_path / "ids")
    assert running.result().kind == "crashed" and queued.cancelled()
    wait_until(lambda: all(map(has_ended, hanging)))
