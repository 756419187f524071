"""Runs a subject in a process of its own, so that a kernel that crashes or hangs takes nothing else with it."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from portkit.backends.protocol import Job
from portkit.checking.buffers import Buffer
from portkit.checking.subjects import Subject
from portkit.ir.operations import Array
from portkit.profiles import Profile
from portkit.support.errors import PortkitError
from portkit.support.evidence import Evidence
from portkit.support.workers import Worker, WorkerError

_COMPILE_SECONDS = 600


class Isolated:
    """A Subject. After a failure its process is replaced, since a fault can leave a GPU's context unusable."""

    def __init__(self, subject: Subject, run_seconds: float) -> None:
        self._subject, self._run_seconds, self._worker = subject, run_seconds, Worker()
        self._profile: Profile | None = None
        self._job: Job | None = None

    def open(self, profile: Profile | None) -> Profile:
        if not self._worker.is_running:
            self._worker.call(_adopt, self._subject, seconds=_COMPILE_SECONDS)
        self._profile = profile
        opened: Profile = self._ask("open", profile)
        return opened

    def load(self, job: Job) -> Evidence:
        if not self._worker.is_running:
            self.open(self._profile)
        self._job = job
        evidence: Evidence = self._ask("load", job)
        return evidence

    def run(self, buffers: Sequence[Buffer], values: Mapping[str, int | float]) -> list[Array] | None:
        if not self._worker.is_running and self._job:
            self.load(self._job)
        memories: list[Array] | None = self._ask("run", buffers, dict(values))
        return memories

    def take_device_notes(self) -> list[str]:
        with contextlib.suppress(PortkitError, WorkerError):
            return list(self._ask("take_device_notes")) if self._worker.is_running else []
        return []

    def close(self) -> None:
        self._worker.close()

    def _ask(self, method: str, *arguments: object) -> Any:
        seconds = self._run_seconds if method == "run" else _COMPILE_SECONDS
        try:
            return self._worker.call(_call_subject, method, arguments, seconds=seconds)
        except (PortkitError, WorkerError) as error:
            if method == "run" or isinstance(error, WorkerError):
                self._worker.stop()
            raise


# The subject of this process, if it is a worker.
_adopted: list[Subject] = []


def _adopt(subject: Subject) -> None:
    _adopted[:] = [subject]


def _call_subject(method: str, arguments: Sequence[object]) -> Any:
    return getattr(_adopted[0], method)(*arguments)
