"""Hands each task to a slot that can take it, and to another if that one is lost."""

import pickle
import queue
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from portkit.support.errors import PortkitError

_Result = TypeVar("_Result")
# A task that takes its workers down with it must not go round for ever.
_MOST_ATTEMPTS = 3


@dataclass(frozen=True)
class Task(Generic[_Result]):
    name: str
    # It is pickled, and so is what it returns.
    work: Callable[[], _Result]
    # Of the accelerator that it needs.
    arch: str | None = None
    # A slot keeps to one topic while it can, since those tasks share their preparation.
    topic: str = ""


@dataclass(frozen=True)
class Unfinished:
    reason: str


class Lost(Exception):
    """A slot's process or machine is gone, or never came."""


class Slot(Protocol):
    """A place where one task runs at a time."""

    name: str
    archs: frozenset[str]

    def start(self) -> None:
        """Is called before the first task, and after a loss. If it raises Lost, the slot is given up."""

    def run(self, request: bytes) -> bytes:
        """Has `answer` called there. May raise Lost."""


def answer(request: bytes) -> bytes:
    try:
        return pickle.dumps(pickle.loads(request)())
    except PortkitError as error:
        return pickle.dumps(error)


def dispatch(
    tasks: Sequence[Task[_Result]], slots: Sequence[Slot], say: Callable[[str], None]
) -> Iterator[tuple[int, _Result | Unfinished]]:
    """Each task's index and result, as they come. An error in one ends them all."""
    board = _Board(tasks, slots, say)
    for slot in slots:
        threading.Thread(target=board.serve, args=(slot,), daemon=True).start()
    try:
        for _ in tasks:
            index, result = board.results.get()
            if isinstance(result, Exception):
                raise result
            yield index, result
    finally:
        board.close()


class _Board(Generic[_Result]):
    def __init__(self, tasks: Sequence[Task[_Result]], slots: Sequence[Slot], say: Callable[[str], None]) -> None:
        self.results: queue.SimpleQueue[tuple[int, _Result | Unfinished | Exception]] = queue.SimpleQueue()
        self._tasks, self._slots, self._say = tasks, list(slots), say
        self._waiting = list(range(len(tasks)))
        self._attempts: Counter[int] = Counter()
        self._topics: dict[Slot, str] = {}
        self._changed, self._is_closed = threading.Condition(), False
        self._drop_unserved("no worker can take it")

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def serve(self, slot: Slot) -> None:
        is_started = False
        try:
            while self._wait_for_work(slot):
                # It takes no task until it is up, so that a busy machine holds none back.
                if not is_started:
                    slot.start()
                index = self._take(slot)
                is_started = index is None or self._attempt(slot, index)
        except Lost as error:
            with self._changed:
                self._slots.remove(slot)
                self._tell(f"{slot.name} is left out: {error}")
                self._drop_unserved(f"no worker is left to take it; {slot.name}: {error}")
        except Exception as error:
            self.results.put((-1, error))

    def _attempt(self, slot: Slot, index: int) -> bool:
        task = self._tasks[index]
        try:
            self.results.put((index, pickle.loads(slot.run(pickle.dumps(task.work)))))
        except Lost as error:
            with self._changed:
                self._attempts[index] += 1
                if self._attempts[index] == _MOST_ATTEMPTS:
                    self.results.put((index, Unfinished(f"its worker was lost {_MOST_ATTEMPTS} times: {error}")))
                else:
                    self._tell(f"{slot.name} was lost ({error}); {task.name} will be run again")
                    self._waiting.insert(0, index)
                    self._changed.notify_all()
            return False
        return True

    def _wait_for_work(self, slot: Slot) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed or self._open_to(slot))
            return not self._is_closed

    def _take(self, slot: Slot) -> int | None:
        with self._changed:
            own, in_hand = self._topics.get(slot), set(self._topics.values())

            def rank(index: int) -> tuple[bool, ...]:
                task = self._tasks[index]
                return task.arch is None, task.topic != own, task.topic in in_hand

            index = min(self._open_to(slot), key=rank, default=None)
            if index is not None:
                self._waiting.remove(index)
                self._topics[slot] = self._tasks[index].topic
            return index

    def _open_to(self, slot: Slot) -> list[int]:
        return [index for index in self._waiting if self._tasks[index].arch in (None, *slot.archs)]

    def _drop_unserved(self, reason: str) -> None:
        for index in set(self._waiting).difference(*map(self._open_to, self._slots)):
            self._waiting.remove(index)
            self.results.put((index, Unfinished(reason)))

    def _tell(self, news: str) -> None:
        if not self._is_closed:
            self._say(news)
