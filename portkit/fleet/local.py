"""Slots that are processes of this machine."""

import contextlib
from collections.abc import Iterator

from portkit.fleet.dispatch import Lost, Slot, answer
from portkit.support.pool import ONE_THREAD, failure_of
from portkit.support.workers import Worker, WorkerError


class _Process:
    archs: frozenset[str] = frozenset()

    def __init__(self, name: str, worker: Worker) -> None:
        self.name, self._worker = name, worker

    def start(self) -> None:
        """Its first task starts it."""

    def run(self, request: bytes) -> bytes:
        try:
            return self._worker.call(answer, request)
        except WorkerError as error:
            raise Lost(failure_of(error).message) from None


@contextlib.contextmanager
def local_slots(count: int) -> Iterator[list[Slot]]:
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(ONE_THREAD)) for _ in range(count)]
        yield [_Process(f"process {number}", worker) for number, worker in enumerate(workers, 1)]
