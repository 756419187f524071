"""Results that one case of a check passes on to another, where both would interpret the same code on the same bytes."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, runtime_checkable

from portkit.checking.buffers import Buffer
from portkit.ir.operations import Array

_MOST_KEPT_BYTES = 512 << 20


@runtime_checkable
class Interpreted(Protocol):
    @property
    def interpreted_code(self) -> str:
        """All of an executable that its results depend on."""


class Repeats:
    def __init__(self) -> None:
        self._known: dict[bytes, list[Array]] = {}
        self._bytes = 0

    def memories(
        self, code: str, buffers: Sequence[Buffer], values: Mapping[str, int | float], run: Callable[[], list[Array]]
    ) -> list[Array]:
        """The guard bands are part of the key, so a trial's repeat on its second poison does run."""
        layouts = [(each.dtype, each.geometry, each.offset, each.memory.size) for each in buffers]
        digest = hashlib.sha256(repr((code, layouts, sorted(values.items()))).encode())
        for buffer in buffers:
            digest.update(buffer.memory.data)
        key = digest.digest()
        memories = self._known[key] if key in self._known else run()
        if key not in self._known and self._bytes < _MOST_KEPT_BYTES:
            self._known[key] = memories
            self._bytes += sum(memory.nbytes for memory in memories)
        return memories
