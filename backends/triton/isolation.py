"""Runs Triton in a child process.

Triton chooses between its interpreter and its compiler once, when it is imported, and the interpreter patches the
language for the whole process. A child for each leaves the caller's own Triton as it is.
"""

import atexit
import contextlib
import os
import pickle
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from portkit.support.errors import PortkitError

_Result = TypeVar("_Result")
_START = "import sys; sys.path[:] = sys.argv[1:]; from portkit.backends.triton.worker import serve; serve()"


class Child:
    """Starts at the first call, and again after a crash."""

    _process: subprocess.Popen[bytes] | None
    _resources: contextlib.ExitStack
    _lock: threading.Lock

    def __init__(self, interpreting: bool) -> None:
        self._interpreting = interpreting
        self._forget()
        os.register_at_fork(after_in_child=self._forget)
        atexit.register(self._stop)

    def call(self, error: type[PortkitError], what: str, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """`function(*arguments)`. `what` completes "Triton could not ..."."""
        with self._lock:
            process = self._process if self._process and self._process.poll() is None else self._start()
            assert process.stdin and process.stdout
            self._log.truncate(0)
            try:
                pickle.dump((function, arguments), process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()
                succeeded, reply = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                succeeded, reply = False, f"its process ended with status {process.wait()}"
            except BaseException:  # An interrupted exchange cannot be taken up again.
                self._stop()
                raise
            if not succeeded:
                raise error("\n".join([f"Triton could not {what}: {reply}", *self._complaints()]))
        result: _Result = reply
        return result

    def _complaints(self) -> list[str]:
        """Triton's passes print why they failed, among pages of IR, and then raise an error that does not say."""
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return [line[:300] for line in lines if re.search(r"[Ee]rror\b|ERROR|Assertion", line)][:5]

    def _start(self) -> subprocess.Popen[bytes]:
        self._stop()
        self._log = self._resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"TRITON_INTERPRET": str(int(self._interpreting))},
        )
        self._process = self._resources.enter_context(process)
        self._resources.callback(process.kill)
        return process

    def _stop(self) -> None:
        self._process = None
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()

    def _forget(self) -> None:
        self._process = None
        self._resources = contextlib.ExitStack()
        self._lock = threading.Lock()


INTERPRETER = Child(interpreting=True)
COMPILER = Child(interpreting=False)
