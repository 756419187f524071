"""Stations that are processes of this machine."""

import contextlib
from collections.abc import Iterator

from portkit.benchmarking.workers import Failed, Workers
from portkit.fleet.dispatch import Lost, Station, answer

# A task sets its own limits on the calls that it makes.
_A_WEEK = 7 * 86400


class _Process:
    archs: frozenset[str] = frozenset()

    def __init__(self, name: str, worker: Workers) -> None:
        self.name, self._worker = name, worker

    def start(self) -> None:
        """Its first task starts it."""

    def run(self, request: bytes) -> bytes:
        reply = self._worker.submit(_A_WEEK, answer, request).result()
        if isinstance(reply, Failed):
            raise Lost(reply.message)
        return reply


@contextlib.contextmanager
def local_stations(count: int) -> Iterator[list[Station]]:
    with contextlib.ExitStack() as stack:
        yield [_Process(f"process {number + 1}", stack.enter_context(Workers(1))) for number in range(count)]
