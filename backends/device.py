"""What a launch plan needs from a GPU, or from the CPU standing in for one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from portkit.profiles.model import Profile
from portkit.support.evidence import Evidence


@dataclass(frozen=True)
class Entry:
    """How one kernel of a source file is called. Grids and blocks have one dimension."""

    name: str
    # One `struct` code a parameter: P for a device pointer, i, q, f and d for numbers. CUDA adds M for a tensor map.
    parameters: tuple[str, ...]
    threads: int
    # Dynamic shared memory. In SYCL, a non-zero size adds a last parameter: `work_group_memory<char[]>`.
    shared_bytes: int = 0


@dataclass(frozen=True)
class Limits:
    """A driver's own figures for the profile's fields of these names. None where it gives none."""

    units: int | None = None
    shared_bytes: int | None = None
    card: str | None = None

    def applied_to(self, profile: Profile) -> Profile:
        """An architecture comes in cards of many sizes. The name stays, so that a lock still serves."""
        return replace(profile, **{name: figure for name, figure in vars(self).items() if figure})


class Function(Protocol):
    def __call__(self, blocks: int, arguments: Sequence[int | float], stream: int, /) -> None:
        """Queues one launch on `stream`, where 0 is the default. A pointer is passed as its address."""


class Device(Protocol):
    @property
    def evidence(self) -> Evidence: ...

    def load(self, source: str, arch: str, entries: Sequence[Entry]) -> Sequence[Function]:
        """Compiles `source` through the cache, and gives one function for each entry."""

    def allocate(self, size: int) -> int:
        """The address of `size` uninitialised bytes, aligned to at least 16."""

    def free(self, address: int) -> None: ...

    def upload(self, address: int, host_address: int, size: int) -> None: ...

    def download(self, host_address: int, address: int, size: int) -> None:
        """Waits for the launches on the default stream, then copies."""


class BinaryDevice(Device, Protocol):
    """Any device but the CPU executor for HIP, which works from source."""

    def load_binary(self, image: bytes, entries: Sequence[Entry]) -> Sequence[Function]:
        """Like `load`, for kernels that are compiled already."""
