"""Several workers that take calls side by side. A call that fails gives a typed result, and the others go on."""

import os
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from portkit.support.errors import CompileError, InputError, PortkitError, ScheduleError, UnsupportedError
from portkit.support.workers import Crashed, Raised, TimedOut, Worker, WorkerError, summarize

_Result = TypeVar("_Result")
# The workers are the parallelism, so their libraries start no pools of their own.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
# Raised before anything is launched. Any other error may have left the GPU's context unusable.
_HARMLESS = (CompileError, InputError, ScheduleError, UnsupportedError)
_MOST_WORKERS = 16
_LONGEST_MESSAGE = 600


@dataclass(frozen=True)
class Failed:
    kind: Literal["unfit", "wrong", "error", "crashed", "hung"]
    message: str
    # The error, if it was one meant for users.
    error: PortkitError | None = None

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def failure_of(error: Exception) -> Failed:
    match error:
        case ScheduleError() | UnsupportedError():
            return Failed("unfit", error.diagnostic.message, error)
        case PortkitError():
            return Failed("error", error.diagnostic.message, error)
        case TimedOut():
            return Failed("hung", error.summary)
        case Crashed():
            return Failed("crashed", "; ".join([error.summary, *error.output.strip().splitlines()[-1:]]))
    return Failed("error", (error.summary if isinstance(error, Raised) else summarize(error))[:_LONGEST_MESSAGE])


def spare_cores() -> int:
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST_WORKERS)


class Pool:
    """Up to `count` processes, each started when it is first needed."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._threads = ThreadPoolExecutor(count)
        self._workers = [Worker(ONE_THREAD) for _ in range(count)]
        # Last in, first out, so that a worker that has started is used before a new one.
        self._idle: queue.LifoQueue[Worker] = queue.LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()

    def submit(self, seconds: float, function: Callable[..., _Result], *arguments: Any) -> "Future[_Result | Failed]":
        return self._threads.submit(self._run, seconds, function, arguments)

    def _run(self, seconds: float, function: Callable[..., _Result], arguments: tuple[Any, ...]) -> _Result | Failed:
        worker = self._idle.get()
        try:
            return worker.call(function, *arguments, seconds=seconds)
        except (PortkitError, WorkerError) as error:
            if not isinstance(error, _HARMLESS):
                worker.stop()
            return failure_of(error)
        finally:
            self._idle.put(worker)
