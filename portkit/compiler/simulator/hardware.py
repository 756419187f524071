"""What threads meet at, as the PTX manual defines it. Each passes on what those who arrive know to have ended."""

import random
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.simulator.memory import Accesses, Memory, Position, Region, Step

# Runs until it must wait, and then yields the condition on which it can go on.
Task: TypeAlias = Iterator[Callable[[], bool]]
# Past this many loops and branches, each loop turns once, so that deep nests end soon.
_MOST_CHOICES = 24


@dataclass
class Mbarrier:
    expected: int
    pending: int
    pending_bytes: float = 0
    phases: int = 0
    arrived: Accesses = 0
    # As of the last completed phase.
    ended: Accesses = 0

    def update(self, ended: Accesses, *, arrivals: int = 0, expected_bytes: float = 0) -> None:
        self.arrived |= ended
        self.pending -= arrivals
        self.pending_bytes += expected_bytes
        if self.pending == self.pending_bytes == 0:
            self.phases, self.pending, self.ended = self.phases + 1, self.expected, self.arrived


@dataclass
class Barrier:
    """What each member knew at each of its arrivals."""

    arrivals: dict[object, list[Accesses]] = field(default_factory=dict)

    def arrive(self, member: object, ended: Accesses) -> None:
        self.arrivals.setdefault(member, []).append(ended)

    def has_met(self, members: Collection[object], times: int) -> bool:
        return all(len(self.arrivals.get(member, ())) >= times for member in members)

    def ended(self, times: int) -> Accesses:
        union = 0
        for arrivals in self.arrivals.values():
            union |= arrivals[times - 1] if len(arrivals) >= times else 0
        return union


class Block:
    def __init__(self, kernel: Kernel, log: list[Step]) -> None:
        self.memory = Memory(kernel, log)
        self.mbarriers: dict[Region, Mbarrier] = {}
        self.block_barrier, self.consumer_barrier = Barrier(), Barrier()
        # The warp groups that have been passed a turn, and have not taken it yet.
        self.turns: set[int] = set()
        self.members: list[object] = []


class Cluster:
    """Its blocks, and the choices that data would make: how often a loop turns, and which arm a branch takes."""

    def __init__(self, kernel: Kernel, rng: random.Random) -> None:
        log: list[Step] = []
        self.blocks = [Block(kernel, log) for _ in range(kernel.cluster)]
        self.barrier = Barrier()
        self.running: set[object] = set()
        # Copies in flight, which the scheduler takes over.
        self.started: list[Task] = []
        self._rng = rng
        self._choices: dict[tuple[object, Position], int] = {}

    def trips(self, loop: b.Loop | b.Programs, position: Position, stages: int) -> int:
        """The first run of a loop goes round its pipeline and more. The others may be short, or empty."""
        name = loop.source.index if isinstance(loop, b.Loop) else None
        if (name, position) not in self._choices:
            is_first = all(other is not name for other, _ in self._choices)
            counts = [stages + 1, 2 * stages + 1] if is_first and self._rng.random() < 0.8 else [0, 1, 2, stages + 1]
            self._choices[name, position] = self._rng.choice(counts) if len(self._choices) < _MOST_CHOICES else 1
        return self._choices[name, position]

    def is_taken(self, branch: b.If, position: Position) -> bool:
        return bool(self._choices.setdefault((branch.condition, position), self._rng.randrange(2)))
