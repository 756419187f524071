"""Runs a subject in a process of its own, so that a kernel that crashes or hangs takes nothing else with it."""

import contextlib
import io
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection, Pipe
from typing import Any

from portkit.backends.protocol import Job
from portkit.checking.buffers import Buffer
from portkit.checking.subjects import Subject
from portkit.ir.dtypes import DTYPES
from portkit.ir.nodes import UNIT
from portkit.ir.operations import Array
from portkit.profiles import Profile
from portkit.support.errors import PortkitError
from portkit.support.evidence import Evidence

_COMPILE_SECONDS = 600
_LAST_LINES = 12
# They cross by name, so that each stays the one object that it is in any process.
_SINGLETONS: dict[str, object] = {**DTYPES, "UNIT": UNIT}
_SINGLETON_NAMES = {id(value): name for name, value in _SINGLETONS.items()}


class Crashed(Exception):
    pass


class TimedOut(Exception):
    pass


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> str | None:
        return _SINGLETON_NAMES.get(id(value))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        return _SINGLETONS[name]


def dumps(message: object) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(message)
    return stream.getvalue()


def loads(pickled: bytes) -> Any:
    return _Unpickler(io.BytesIO(pickled)).load()


def _send(connection: Connection, message: object) -> None:
    connection.send_bytes(dumps(message))


def _receive(connection: Connection) -> Any:
    return loads(connection.recv_bytes())


class Isolated:
    """A Subject. After a failure its process is replaced, since a fault can leave a GPU's context unusable."""

    def __init__(self, subject: Subject, run_seconds: float) -> None:
        self._subject, self._run_seconds = subject, run_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._profile: Profile | None = None
        self._job: Job | None = None

    def open(self, profile: Profile | None) -> Profile:
        self._profile = profile
        opened: Profile = self._ask("open", profile) if self._process else self._start()
        return opened

    def load(self, job: Job) -> Evidence:
        if self._process is None:
            self._start()
        self._job = job
        evidence: Evidence = self._ask("load", job)
        return evidence

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array] | None:
        if self._process is None and self._job:
            self.load(self._job)
        memories: list[Array] | None = self._ask("run", buffers, dict(values))
        return memories

    def close(self) -> None:
        if self._process is None:
            return
        # The group holds only this worker, and the compilers that it has started.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._connection.close()
        self._log.close()
        self._process = None

    def _start(self) -> Any:
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "faulthandler", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        _send(self._connection, sys.path)
        _send(self._connection, self._subject)
        return self._ask("open", self._profile)

    def _ask(self, method: str, *arguments: object) -> Any:
        seconds = self._run_seconds if method == "run" else _COMPILE_SECONDS
        try:
            _send(self._connection, (method, arguments))
            if not self._connection.poll(seconds):
                self.close()
                raise TimedOut(f"no result after {seconds:g} s")
            answer = _receive(self._connection)
        except (EOFError, OSError):
            answer = Crashed(self._cause_of_death())
        if isinstance(answer, Exception):
            if method == "run" or isinstance(answer, Crashed):
                self.close()
            raise answer
        return answer

    def _cause_of_death(self) -> str:
        assert self._process
        status = self._process.wait()
        cause = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").partition("Fatal Python error")[0]
        return "\n".join([f"the process {cause}", *said.splitlines()[-_LAST_LINES:]])


def _serve(connection: Connection) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=end_with_parent, daemon=True).start()
    sys.path[:] = _receive(connection)
    subject = _receive(connection)
    while True:
        method, arguments = _receive(connection)
        try:
            answer = getattr(subject, method)(*arguments)
        except PortkitError as error:
            answer = error
        except Exception:
            answer = Crashed("\n".join(traceback.format_exc().splitlines()[-_LAST_LINES:]))
        _send(connection, answer)


if __name__ == "__main__":
    # By its real name, so that the exceptions that it sends are the ones that the parent catches.
    from portkit.checking import isolation

    isolation._serve(Connection(int(sys.argv[1])))
