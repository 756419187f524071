"""The nodes of the block IR. Each is a step that a whole block, or one of its roles, takes together.

Values are those of the tile IR, and live in registers. A value may be defined again in a nested body, for another
iteration or another role. Everything else that a step uses is a `Slot` of a `Buffer`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar, Self, TypeAlias

from portkit.compiler.symbolic.arguments import TensorMap
from portkit.compiler.symbolic.shared_layouts import SharedLayout
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.ir.layouts import Digit, Layout


class Space(Enum):
    SHARED = "shared"
    REGISTERS = "registers"


class CopyKind(Enum):
    """How a tile gets from global to shared memory."""

    TMA = "tma"
    CP_ASYNC = "cp.async"
    REGISTERS = "registers"


@dataclass(frozen=True, eq=False)
class Pipeline:
    """A cursor that goes round the stages of some buffers, one step for each iteration of a loop."""

    name: str
    kind: CopyKind
    stages: int
    # A pair of blocks fills it together, so a stage is free only when both have finished with it.
    is_multicast: bool = False


@dataclass(frozen=True, eq=False)
class Buffer:
    """Shared buffers whose lifetimes do not meet share bytes."""

    name: str
    dtype: DType
    # Of one stage.
    elements: int
    space: Space = Space.SHARED
    pipeline: Pipeline | None = None
    layout: SharedLayout | None = None
    alignment: int = 16
    # Other warps use it out of step with the consumers, so it lives as long as the kernel.
    is_permanent: bool = False
    # The tensor cores read it themselves, which a plain barrier does not order.
    is_read_asynchronously: bool = False

    @property
    def stages(self) -> int:
        return self.pipeline.stages if self.pipeline else 1

    @property
    def bytes(self) -> int:
        return self.stages * self.elements * self.dtype.bytes


@dataclass(frozen=True)
class Slot:
    """A buffer, or the stage of it that is `offset` iterations past its pipeline's cursor."""

    buffer: Buffer
    offset: int = 0


@dataclass(frozen=True)
class Node:
    # The fields that hold nested bodies, in the order in which they first run.
    BODIES: ClassVar[tuple[str, ...]] = ()

    @property
    def bodies(self) -> tuple["Body", ...]:
        return tuple(getattr(self, name) for name in self.BODIES)

    def with_bodies(self, change: Callable[["Body"], Iterable["Node"]]) -> Self:
        return replace(self, **{name: tuple(change(getattr(self, name))) for name in self.BODIES})


Body: TypeAlias = tuple[Node, ...]


def walk(body: Iterable[Node]) -> Iterator[Node]:
    for node in body:
        yield node
        for nested in node.bodies:
            yield from walk(nested)


def rewrite(body: Body, rule: Callable[[Node], Iterable[Node] | None]) -> Body:
    """From the inside out, with each node replaced as `rule` says, or kept for None."""
    result: list[Node] = []
    for old in body:
        node = old.with_bodies(lambda nested: rewrite(nested, rule)) if old.BODIES else old
        result += [node] if (replacement := rule(node)) is None else replacement
    return tuple(result)


# Work in registers and on global memory.


@dataclass(frozen=True)
class Comment(Node):
    text: str


@dataclass(frozen=True)
class Compute(Node):
    """A scalar, an elementwise tile or a load, in every layout that it is wanted in."""

    value: ir.Value


@dataclass(frozen=True)
class Shuffle(Node):
    """Converts a tile to a layout that differs only within warps."""

    value: ir.Value
    layout: Layout


@dataclass(frozen=True)
class Store(Node):
    store: ir.Store


@dataclass(frozen=True)
class Declare(Node):
    """One variable, which each of `names` stands for."""

    names: tuple[ir.Value, ...]


@dataclass(frozen=True)
class Assign(Node):
    """Sets each variable to its source, all at once."""

    pairs: tuple[tuple[ir.Value, ir.Value], ...]


@dataclass(frozen=True)
class Prefetch(Node):
    """Asks L2 for what a load will read."""

    value: ir.Value


@dataclass(frozen=True)
class PrefetchVector(Node):
    """Asks the multiprocessor's own cache for a load of one dimension. Each thread works out one element's place."""

    value: ir.Value
    by_one_thread: bool = False


# Work through shared memory.


@dataclass(frozen=True)
class Stride:
    """A tile's address grows by `elements` for `every` so many steps along `dim`."""

    dim: int
    elements: int
    every: int = 1


@dataclass(frozen=True)
class WriteTile(Node):
    """With `ReadTile`, converts a tile to any layout. `strides` place its elements."""

    value: ir.Value
    target: Slot
    strides: tuple[Stride, ...]


@dataclass(frozen=True)
class ReadTile(Node):
    """With no `strides`, the buffer has an operand's layout."""

    value: ir.Value
    layout: Layout
    source: Slot
    strides: tuple[Stride, ...] = ()


@dataclass(frozen=True)
class Exchange:
    """Each warp's partial results, laid out for the warps that differ from it in `across`."""

    slot: Slot
    across: tuple[Digit, ...]
    # Who holds the partial results, and the digits of their places in the buffer.
    owners: Layout
    places: tuple[Digit, ...]


@dataclass(frozen=True)
class ReduceInWarps(Node):
    value: ir.Value
    # Each thread keeps its own share, until a `JoinLanes`.
    stops_at_threads: bool = False


@dataclass(frozen=True)
class JoinLanes(Node):
    """Takes up a sum whose shares a loop has added to `variable`. `order` has the sum's dimension for each of its."""

    value: ir.Value
    variable: ir.Value
    order: tuple[int | None, ...]


@dataclass(frozen=True)
class StartScan(Node):
    value: ir.Value


@dataclass(frozen=True)
class WritePartials(Node):
    """With an `arrival` mbarrier, they go to every block of the cluster."""

    value: ir.Value
    exchange: Exchange
    arrival: Slot | None = None


@dataclass(frozen=True)
class JoinPartials(Node):
    value: ir.Value
    exchange: Exchange


@dataclass(frozen=True)
class WidenScan(Node):
    """Gives each element the totals of the groups before its own along one digit. A digit of warps needs `exchange`."""

    value: ir.Value
    digit: Digit
    exchange: Exchange | None


@dataclass(frozen=True)
class Reroute(Node):
    """A take that stays in registers and shuffles."""

    value: ir.Value


@dataclass(frozen=True)
class WriteSource(Node):
    """Puts a take's source in shared memory, with these strides for its dimensions."""

    value: ir.Value
    target: Slot
    strides: tuple[Stride, ...]


@dataclass(frozen=True)
class ReadTaken(Node):
    value: ir.Value
    source: Slot
    strides: tuple[Stride, ...]


@dataclass(frozen=True)
class WriteOld(Node):
    """Of the threads that hold copies of an element, one does the atomic. It passes the others what that gave."""

    store: ir.Store
    exchange: Exchange


@dataclass(frozen=True)
class ReadOld(Node):
    store: ir.Store
    exchange: Exchange


@dataclass(frozen=True)
class Privatized(Node):
    """A step of a privatized atomic addition, whose `sums` have an element for each one within `extents`."""

    store: ir.Store
    sums: Slot
    extents: tuple[int, ...]


class ClearSums(Privatized):
    pass


class AddToSums(Privatized):
    pass


class FlushSums(Privatized):
    pass


# Copies of the operands of matmuls.


@dataclass(frozen=True)
class PrepareOperand(Node):
    """Loads an operand into registers, or masks a computed one there, for `WriteOperand`."""

    value: ir.Value


@dataclass(frozen=True)
class WriteOperand(Node):
    value: ir.Value
    target: Slot


@dataclass(frozen=True)
class AsyncCopy(Node):
    """cp.async: every thread starts its share. A thread's own has landed after `CommitCopies` and `WaitCopies`."""

    value: ir.Value
    target: Slot


@dataclass(frozen=True)
class TmaCopy(Node):
    """One thread starts all of it, and its bytes are counted off on the `arrival` mbarrier."""

    value: ir.Value
    target: Slot
    tensor_map: TensorMap
    is_multicast: bool
    # No other block reads it, so it may be the first to leave L2.
    is_read_once: bool
    arrival: Slot | None = None


@dataclass(frozen=True)
class ClearTail(Node):
    """Zeroes the rows that TMA has brought from past a loop's end, but within their tensor."""

    value: ir.Value
    target: Slot


@dataclass(frozen=True)
class Fetch:
    """A load in one layout, which waits in a buffer of registers."""

    value: ir.Value
    layout: Layout
    slot: Slot
    # If set, an address is the tile's corner, which all lanes share, plus an offset for each vector of this width.
    corner_width: int | None


@dataclass(frozen=True)
class StartFetch(Node):
    fetch: Fetch


@dataclass(frozen=True)
class TakeFetch(Node):
    """Defines the fetch's value from its buffer."""

    fetch: Fetch


@dataclass(frozen=True)
class TmaStore(Node):
    """Each warp sends its rows out through its own boxes in `boxes`, and may leave `in_flight` of them unfinished."""

    store: ir.Store
    boxes: Slot
    tensor_map: TensorMap
    in_flight: int


# Matrix instructions.


@dataclass(frozen=True)
class PrepareMma(Node):
    """Readies the accumulator, and a left operand that stays in registers.

    With `held`, the `Mma` comes in a later iteration: the operand waits there, and the accumulator in `variable`.
    """

    value: ir.Value
    # Nothing else needs the accumulator's registers.
    in_place: bool
    held: Slot | None = None
    variable: ir.Value | None = None
    # What the accumulator becomes, where the `Mma` scales its parts and adds them.
    scaled_sum: ir.Value | None = None


@dataclass(frozen=True)
class Mma(Node):
    """`left` is None where `PrepareMma` has just left it in registers. An asynchronous one ends at a `WaitMma`."""

    value: ir.Value
    left: Slot | None
    right: Slot
    is_asynchronous: bool
    # Where a deferred one accumulates.
    variable: ir.Value | None = None


# Synchronisation.


@dataclass(frozen=True)
class Synchronisation(Node):
    """Orders other steps, and does no work of its own."""


@dataclass(frozen=True)
class Barrier(Synchronisation):
    """Of the whole block, or inside a role of its threads."""

    # Also orders this thread's writes to shared memory before the tensor cores' reads.
    fences_async: bool = False


@dataclass(frozen=True)
class CommitCopies(Synchronisation):
    """Closes a group of cp.async copies."""


@dataclass(frozen=True)
class WaitCopies(Synchronisation):
    """Until no more than the latest `pending` groups are in flight, by when `landed` holds this thread's share."""

    pending: int
    landed: tuple[Slot, ...]


@dataclass(frozen=True)
class WaitMma(Synchronisation):
    """Until only the latest `pending` are in flight. The others have then read `freed` and written `results`."""

    pending: int
    results: tuple[ir.Value, ...]
    freed: tuple[Slot, ...]


@dataclass(frozen=True)
class WaitFetches(Synchronisation):
    """Where a chip's compiler would wait for each load by itself, and too early."""

    fetches: tuple[Fetch, ...]


@dataclass(frozen=True)
class WaitStores(Synchronisation):
    """Until TMA has read all that this warp gave it to store."""


@dataclass(frozen=True)
class Pin(Synchronisation):
    """Keeps the compiler from putting off the work on these values until after the next wait."""

    values: tuple[ir.Value, ...]


@dataclass(frozen=True)
class InitBarrier(Synchronisation):
    """Sets how many arrivals complete a phase of each of a buffer's mbarriers."""

    barrier: Buffer
    arrivals: int


@dataclass(frozen=True)
class ExpectBytes(Synchronisation):
    """Arrives, and keeps the phase open until that many bytes have too."""

    barrier: Slot
    bytes: int


@dataclass(frozen=True)
class Arrive(Synchronisation):
    """Once for each warp; in both blocks, for a multicast pipeline."""

    barrier: Slot
    # A thread's load of shared memory may still be under way when it arrives. Only a proxy fence keeps TMA behind it.
    fences_async: bool = False


@dataclass(frozen=True)
class WaitPhase(Synchronisation):
    """Until the mbarrier has completed the phase of this trip round its pipeline, or of the trip before."""

    barrier: Slot
    of_last_trip: bool = False


@dataclass(frozen=True)
class ArriveAtCluster(Synchronisation):
    pass


@dataclass(frozen=True)
class WaitForCluster(Synchronisation):
    pass


@dataclass(frozen=True)
class StartPingPong(Synchronisation):
    """Gives the first of two warp groups the turn at the tensor cores."""


@dataclass(frozen=True)
class TakeTurn(Synchronisation):
    pass


@dataclass(frozen=True)
class PassTurn(Synchronisation):
    pass


# Pipelines and control flow.


@dataclass(frozen=True)
class Allocate(Node):
    """Declares a buffer of registers, which lasts through the loop that follows."""

    buffer: Buffer
    fetch: Fetch | None = None


@dataclass(frozen=True)
class OpenPipeline(Node):
    """Puts its cursor at the first stage."""

    pipeline: Pipeline


@dataclass(frozen=True)
class TrackPrevious(Node):
    """From here to the end of the loop that follows, `Advance` remembers the stage that it leaves. None is yet."""

    pipeline: Pipeline


@dataclass(frozen=True)
class Advance(Node):
    pipeline: Pipeline


@dataclass(frozen=True)
class IfPrevious(Node):
    """Runs unless `TrackPrevious` has seen no stage yet."""

    pipeline: Pipeline
    body: Body
    BODIES = ("body",)


@dataclass(frozen=True)
class Ahead(Node):
    """Runs as if the innermost loop were `lead` iterations on, if it gets that far."""

    lead: int
    body: Body
    # The body needs no position, and does no harm past the loop's end.
    is_unconditional: bool = False
    # Past the loop's end it runs for the current iteration. With no branch, the assembler can put it under an MMA.
    is_clamped: bool = False
    BODIES = ("body",)


@dataclass(frozen=True)
class Fill(Node):
    """Part of a prologue: runs at each of these iterations before the first, which are negative."""

    iterations: range
    body: Body
    BODIES = ("body",)


@dataclass(frozen=True)
class Loop(Node):
    """The prologue, then a `peeled` first iteration if there is one, the other iterations, and the epilogue.

    If an iteration is peeled, the epilogue runs only if it did.
    """

    source: ir.Loop
    body: Body
    prologue: Body = ()
    peeled: Body = ()
    epilogue: Body = ()
    unroll: int = 1
    # The loop is written out once for each stage of this pipeline, so that each has constant addresses.
    unrolled_over: Pipeline | None = None
    # The asynchronous MMAs that run on into the next iteration.
    running: frozenset[ir.Value] = field(default_factory=frozenset)
    BODIES = ("prologue", "peeled", "body", "epilogue")

    def turns(self, slot: Slot) -> bool:
        """Whether the slot is in one of this loop's own pipelines."""
        return slot.buffer.pipeline is not None and Advance(slot.buffer.pipeline) in self.body


@dataclass(frozen=True)
class If(Node):
    condition: ir.Value
    body: Body
    otherwise: Body
    BODIES = ("body", "otherwise")


@dataclass(frozen=True)
class Programs(Node):
    """Runs for the block's own program of the grid, or for a persistent block, for one after another."""

    body: Body
    is_persistent: bool = False
    BODIES = ("body",)


@dataclass(frozen=True)
class LaterProgram(Node):
    """Runs as the program that starts `waves` waves later, if there is one."""

    waves: int
    body: Body
    BODIES = ("body",)


@dataclass(frozen=True)
class OneThread(Node):
    body: Body
    BODIES = ("body",)


@dataclass(frozen=True)
class Roles(Node):
    """Warp specialization: one extra thread runs `producer`, beside the warps that run `consumers`."""

    producer: Body
    consumers: Body
    # The consumers take most of the registers of a whole warp group of producers.
    moves_registers: bool
    BODIES = ("producer", "consumers")
