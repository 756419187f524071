"""One block's memory, which knows who has used each part of it, and for which iteration."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TypeAlias

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import Mode
from portkit.compiler.block.kernel import Kernel
from portkit.ir import nodes as ir

# A set of accesses, a bit for each. The bit above a thread's access stands for the proxy fence after it.
Accesses: TypeAlias = int
# The number of the program, then of the iteration in each enclosing loop.
Position: TypeAlias = tuple[tuple[object, int], ...]


class SynchronisationFault(AssertionError):
    pass


@dataclass(frozen=True)
class Region:
    """A stage of a buffer, or a tensor as the program `number` sees it."""

    memory: b.Buffer | ir.Tensor
    number: int

    def __str__(self) -> str:
        return f"{self.memory.name}[{self.number}]"


@dataclass(frozen=True)
class Step:
    """One run of a node. The threads that share in it work on different elements, so they do not race."""

    node_id: int
    position: Position
    kind: str

    def __str__(self) -> str:
        return f"{self.kind} at {'.'.join(str(number) for _, number in self.position)}"


class Memory:
    def __init__(self, kernel: Kernel, log: list[Step]) -> None:
        """The blocks of a cluster share `log`, which numbers their accesses."""
        self.kernel, self.log = kernel, log
        self.accesses: dict[Region, dict[Mode, Accesses]] = {}
        self.by_step: dict[Step, Accesses] = defaultdict(int)
        self.thread_writes: dict[Region, Accesses] = defaultdict(int)
        self.thread_reads: dict[Region, Accesses] = defaultdict(int)
        # For which position each writer has written its share.
        self.contents: dict[Region, dict[object, Position]] = defaultdict(dict)
        self._overlaps: dict[Region, list[Region]] = {}

    def access(self, region: Region, mode: Mode, step: Step, ended: Accesses, *, is_async: bool = False) -> Accesses:
        """`ended` are the accesses that the caller knows to be over. `is_async` is for TMA and the tensor cores."""
        for other in self._overlapping(region):
            for earlier_mode, earlier in self.accesses[other].items():
                if mode is Mode.WRITE or earlier_mode is not mode:
                    self._require(earlier & ~self.by_step[step], ended, f"{step} uses {region}, and races with")
            if mode is Mode.WRITE and other != region:
                self.contents.pop(other, None)
        if is_async and mode is not Mode.WRITE:
            self._require(self.thread_writes[region] << 1, ended, f"{step} uses {region}, with no proxy fence after")
        bit = 1 << 2 * len(self.log)
        self.log.append(step)
        self.accesses[region][mode] |= bit
        self.by_step[step] |= bit
        if mode is Mode.WRITE and not is_async:
            self.thread_writes[region] |= bit
        return bit

    def require_fenced_reads(self, region: Region, step: Step, ended: Accesses) -> None:
        for other in self._overlapping(region):
            self._require(self.thread_reads[other] << 1, ended, f"{step} writes {region}, with no proxy fence after")

    def require_contents(self, region: Region, step: Step, offset: int) -> None:
        """They must be for the reader's position, or one that encloses it, `offset` iterations on."""
        if not self.contents[region]:
            raise SynchronisationFault(f"{step} reads {region}, which is not written yet, or is overwritten")
        for *outer, (loop, number) in self.contents[region].values():
            if step.position[: len(outer) + 1] != (*outer, (loop, number - offset)):
                raise SynchronisationFault(f"{step} reads {region}, which holds iteration {number}")

    def require_quiet(self, ended: Accesses) -> None:
        for region, by_mode in self.accesses.items():
            self._require(sum(by_mode.values()), ended, f"the block may exit while {region} is in use by")

    def _require(self, accesses: Accesses, ended: Accesses, complaint: str) -> None:
        if unordered := accesses & ~ended:
            raise SynchronisationFault(f"{complaint} {self.log[(unordered.bit_length() - 1) // 2]}")

    def _overlapping(self, region: Region) -> list[Region]:
        if region not in self._overlaps:
            own = self._bytes(region)
            met = [one for one in self._overlaps if (x := self._bytes(one)).start < own.stop and own.start < x.stop]
            for other in met:
                self._overlaps[other].append(region)
            self._overlaps[region], self.accesses[region] = [region, *met], defaultdict(int)
        return self._overlaps[region]

    def _bytes(self, region: Region) -> range:
        if isinstance(buffer := region.memory, ir.Tensor):
            return range(0)
        size = buffer.bytes // buffer.stages
        start = self.kernel.offsets[buffer] + region.number * size
        return range(start, start + size)
