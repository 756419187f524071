"""Processes that run functions for this one. A worker that crashes or hangs is replaced, and takes nothing with it."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, Literal, Self, TypeVar

from portkit.support.errors import CompileError, InputError, PortkitError, ScheduleError, UnsupportedError

_Result = TypeVar("_Result")
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; from portkit.benchmarking.workers import serve; serve(int(sys.argv[1]))"
)
# The workers are the parallelism, so their libraries start no pools of their own.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
# Raised before anything is launched. Any other error may have left the GPU's context unusable.
_HARMLESS = (CompileError, InputError, ScheduleError, UnsupportedError)
_MOST_WORKERS = 16


@dataclass(frozen=True)
class Failed:
    kind: Literal["unfit", "wrong", "error", "crashed", "hung"]
    message: str
    # The error, if it was one meant for users.
    error: PortkitError | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def failure_of(error: Exception) -> Failed:
    if isinstance(error, PortkitError):
        kind: Literal["unfit", "error"] = "unfit" if isinstance(error, ScheduleError | UnsupportedError) else "error"
        return Failed(kind, error.diagnostic.message, error)
    return Failed("error", f"{type(error).__name__}: {str(error).strip()[:600]}")


def spare_cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST_WORKERS)


class _Process:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        self._log: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            # A session of its own keeps Ctrl-C from it, and lets its compilers be ended with it.
            self._child = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD,
                start_new_session=True,
            )

    def kill(self) -> None:
        if self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def end(self) -> str:
        """Returns how it ended, and the last thing that it said."""
        self.kill()
        self._child.communicate()
        with self.connection, self._log as log:
            log.seek(0)
            said = log.read().decode(errors="replace").strip().splitlines()[-1:]
        return "; ".join([f"its process ended with status {self._child.returncode}", *said])


class Workers:
    """Up to `count` processes, each started when it is first needed. Functions and their results are pickled."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._threads = ThreadPoolExecutor(count)
        self._idle: queue.SimpleQueue[_Process] = queue.SimpleQueue()
        self._alive: set[_Process] = set()
        self._lock, self._closed = threading.Lock(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            for process in self._alive:
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in list(self._alive):
            self._retire(process)

    def submit(self, seconds: float, function: Callable[..., _Result], *arguments: Any) -> "Future[_Result | Failed]":
        return self._threads.submit(self._run, seconds, function, arguments)

    def _run(self, seconds: float, function: Callable[..., _Result], arguments: tuple[Any, ...]) -> _Result | Failed:
        with self._lock:
            if self._closed:
                return Failed("error", "it was interrupted")
            process = _Process() if self._idle.empty() else self._idle.get()
            self._alive.add(process)
        try:
            process.connection.send((function, arguments))
            if not process.connection.poll(seconds):
                self._retire(process)
                return Failed("hung", f"no result after {seconds:.0f} s")
            reply: tuple[_Result | Failed, bool] = process.connection.recv()
        except (EOFError, OSError):
            return Failed("crashed", self._retire(process))
        answer, is_sound = reply
        self._idle.put(process) if is_sound else self._retire(process)
        return answer

    def _retire(self, process: _Process) -> str:
        with self._lock:
            self._alive.discard(process)
        return process.end()


def serve(descriptor: int) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    while True:
        function, arguments = connection.recv()
        try:
            connection.send((function(*arguments), True))
        except Exception as error:
            connection.send((failure_of(error), isinstance(error, _HARMLESS)))
