"""A Python process that runs functions for this one, so that a crash or a hang takes nothing else with it.

`multiprocessing` and the pools built on it will not do: they import the user's main script again, and cannot end the
compilers that a hung worker has started.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
import weakref
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, Self, TypeVar

from portkit.support.errors import PortkitError
from portkit.support.processes import ProcessGroup, describe_exit

_Result = TypeVar("_Result")
_START = f"import sys; sys.path[:] = sys.argv[2:] or sys.path; from {__name__} import serve; serve(int(sys.argv[1]))"
_EXIT_SECONDS = 10
_LAST_LINES = 12


class WorkerError(Exception):
    """A call gave no result, for a cause that is no PortkitError."""

    def __init__(self, summary: str, output: str = "", trace: str = "") -> None:
        """`output` is what the process printed during the call, and `trace` the exception's traceback."""
        super().__init__(summary, output, trace)
        self.summary, self.output, self.trace = summary, output, trace

    def __str__(self) -> str:
        return "\n".join([self.summary, *(self.trace or self.output).strip().splitlines()[-_LAST_LINES:]])


class Raised(WorkerError):
    """The function raised an exception."""


class Crashed(WorkerError):
    """The process ended."""


class TimedOut(WorkerError):
    """The time was up, and the process has been ended."""


class Worker:
    """Its process starts at the first call, and again after it has ended. It takes one call at a time."""

    def __init__(
        self,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        *,
        share_path: bool = True,
        show_output: bool = False,
    ) -> None:
        """`env` adds to this process's variables. `share_path` passes on `sys.path`. Output is shown on stderr."""
        self._env, self._cwd, self._share_path, self._show_output = env or {}, cwd, share_path, show_output
        self._group: ProcessGroup | None = None
        self._resources = contextlib.ExitStack()
        self._lock, self._is_closed = threading.Lock(), False
        _WORKERS.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        group = self._group
        return group is not None and group.process.poll() is None

    def call(self, function: Callable[..., _Result], *arguments: Any, seconds: float | None = None) -> _Result:
        """Raises the function's PortkitError, or a WorkerError. The function, arguments and result are pickled."""
        request = pickle.dumps((function, arguments))
        with self._lock:
            try:
                reply = self._exchange(request, seconds)
            except BaseException:  # An exchange that Ctrl-C broke off cannot be taken up again either.
                self._release()
                raise
            answer: _Result | PortkitError | Raised = pickle.loads(reply)
            if isinstance(answer, Raised):
                raise Raised(answer.summary, self._output(), answer.trace)
        if isinstance(answer, PortkitError):
            raise answer
        return answer

    def stop(self) -> None:
        """Ends the process and all that it started. A call that another thread has under way raises Crashed."""
        if group := self._group:
            group.kill()
        with self._lock:
            self._release()

    def close(self) -> None:
        """Stops it for good."""
        self._is_closed = True
        self.stop()

    def _exchange(self, request: bytes, seconds: float | None) -> bytes:
        if not self.is_running and not self._is_closed:
            self._start()
        # Checked again, since `close` cannot kill a process that is still being started.
        if self._is_closed or self._group is None:
            raise Crashed("it was interrupted")
        self._log.seek(0)
        self._log.truncate()
        try:
            self._connection.send_bytes(request)
            if not self._connection.poll(seconds):
                raise TimedOut(f"no result after {seconds:.4g} s")
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            # Python closes the connection a moment before it exits.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._group.process.wait(_EXIT_SECONDS)
            self._group.kill()
            raise Crashed(f"its process {describe_exit(self._group.process.wait())}", self._output()) from None

    def _start(self) -> None:
        self._release()
        self._log = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        ours, theirs = Pipe()
        self._connection = self._resources.enter_context(ours)
        path = map(str, sys.path) if self._share_path else ()
        with theirs:
            group = ProcessGroup(
                [sys.executable, "-P", "-u", "-c", _START, str(theirs.fileno()), *path],
                stdout=2 if self._show_output else self._log,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **self._env},
                cwd=self._cwd,
            )
        self._group = self._resources.enter_context(group)

    def _output(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def _release(self) -> None:
        self._group = None
        self._resources.close()

    def _leave_to_parent(self) -> None:
        if self._group:
            self._group.disown()
        self._release()
        self._lock = threading.Lock()


_WORKERS: "weakref.WeakSet[Worker]" = weakref.WeakSet()


def _stop_all() -> None:
    for worker in list(_WORKERS):
        worker.stop()


def _after_fork() -> None:
    for worker in list(_WORKERS):
        worker._leave_to_parent()


atexit.register(_stop_all)
os.register_at_fork(after_in_child=_after_fork)


def summarize(error: BaseException) -> str:
    """With its first cause, which compilers such as Triton wrap in one error for each function that it was in."""
    cause = error
    while cause.__cause__:
        cause = cause.__cause__
    return "\n".join(f"{type(one).__name__}: {str(one).strip()}" for one in dict.fromkeys((error, cause)))


def serve(descriptor: int) -> None:
    """The worker's side."""
    # If a program that it starts held the connection open, a crash would look like a hang.
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    while True:
        request = connection.recv_bytes()
        try:
            function, arguments = pickle.loads(request)
            reply = pickle.dumps(function(*arguments))
        except PortkitError as error:
            reply = pickle.dumps(error)
        except Exception as error:
            reply = pickle.dumps(Raised(summarize(error), trace=traceback.format_exc()))
        connection.send_bytes(reply)
