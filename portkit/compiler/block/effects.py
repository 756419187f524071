"""What each node of the block IR reads and writes: values in registers, and memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir


class Mode(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()
    # An asynchronous write starts, and later has ended as far as its own thread can see.
    ISSUE = auto()
    LAND = auto()
    # It is ordered by mbarriers or within a warp, so barriers of the block need not mind it.
    UNORDERED = auto()


@dataclass(frozen=True)
class MemoryEffect:
    memory: b.Slot | ir.Tensor
    mode: Mode


def memory_effects(node: b.Node, plan: GridPlan) -> list[MemoryEffect]:
    """The node's own, without those of its bodies. A tensor that the grid never writes is left out."""
    return [
        MemoryEffect(memory, mode)
        for mode, memories in _effects(node, plan)
        for memory in memories
        if isinstance(memory, b.Slot) or memory in plan.def_use.written
    ]


def _effects(node: b.Node, plan: GridPlan) -> Iterator[tuple[Mode, Iterable[b.Slot | ir.Tensor | None]]]:
    match node:
        case b.Compute(value) | b.PrepareOperand(value) if isinstance(
            load := plan.def_use.definitions.get(value), ir.Load
        ):
            yield Mode.READ, [load.tensor]
        case b.Store(store):
            yield Mode.ATOMIC if store.commutes else Mode.WRITE, [store.tensor]
        case b.WriteTile(target=slot) | b.WriteOperand(target=slot) | b.ClearSums(sums=slot):
            yield Mode.WRITE, [slot]
        case b.WriteSource(target=slot) | b.WriteOld(_, b.Exchange(slot)):
            yield Mode.WRITE, [slot]
        case b.ReadTaken(source=slot) | b.ReadOld(_, b.Exchange(slot)):
            yield Mode.READ, [slot]
        case b.WritePartials(_, exchange, arrival):
            yield Mode.UNORDERED if arrival else Mode.WRITE, [exchange.slot]
        case b.ReadTile(source=slot) | b.JoinPartials(_, b.Exchange(slot)) | b.WidenScan(_, _, b.Exchange(slot)):
            yield Mode.READ, [slot]
        case b.AddToSums(sums=slot):
            yield Mode.ATOMIC, [slot]
        case b.FlushSums(store, slot):
            yield from ((Mode.READ, [slot]), (Mode.ATOMIC, [store.tensor]))
        case b.Mma(_, left, right):
            yield Mode.READ, [left, right]
        case b.WaitMma(freed=slots):
            yield Mode.READ, slots
        case b.AsyncCopy(target=slot):
            yield Mode.ISSUE, [slot]
        case b.WaitCopies(landed=slots):
            yield Mode.LAND, slots
        case b.TmaCopy(target=slot) | b.ClearTail(target=slot) | b.TmaStore(boxes=slot):
            yield Mode.UNORDERED, [slot]
        case b.InitBarrier(barrier):
            yield Mode.UNORDERED, [b.Slot(barrier)]


def slots_in(body: Iterable[b.Node], plan: GridPlan) -> Iterator[b.Slot]:
    effects = (effect for node in b.walk(body) for effect in memory_effects(node, plan))
    return (effect.memory for effect in effects if isinstance(effect.memory, b.Slot))


def used_values(node: b.Node, plan: GridPlan) -> tuple[ir.Value, ...]:
    """The values whose registers the node itself reads."""
    definitions = plan.def_use.definitions
    match node:
        case b.PrepareOperand(value) if not isinstance(definitions.get(value), ir.Load):
            return (value,)
        case (
            b.Compute(value)
            | b.ReduceInWarps(value)
            | b.StartScan(value)
            | b.PrepareOperand(value)
            | b.AsyncCopy(value)
            | b.Prefetch(value)
            | b.StartFetch(b.Fetch(value))
        ):
            return ir.operands(definitions[value])
        case b.TmaCopy(value) | b.PrefetchVector(value):
            # These read no tile, and work out each index from the scalars behind it.
            return tuple(source for source in plan.def_use.sources(value) - {value} if not source.axes)
        case b.Reroute(value) | b.WriteSource(value):
            return ir.operands(definitions[value])[:1]
        case b.ReadTaken(value):
            return ir.operands(definitions[value])[1:]
        case b.Shuffle(value) | b.WriteTile(value) | b.JoinLanes(variable=value):
            return (value,)
        case b.PrepareMma(value):
            dot, scaled = plan.def_use.dots[value], plan.layouts.scaled_sums.get(value)
            starts = (scaled.addend, *scaled.scales) if scaled else (dot.accumulator,)
            return (*starts, dot.left) if value in plan.layouts.left_in_registers else starts
        case b.Mma(value) if isinstance(scaled_dot := definitions[value], ir.ScaledDot):
            return scaled_dot.scales
        case b.Store(store) | b.AddToSums(store) | b.TmaStore(store):
            return ir.uses(store)
        case b.Assign(pairs):
            return tuple(source for _, source in pairs)
        case b.Loop(source):
            return source.start, source.stop
        case b.If(condition):
            return (condition,)
    return ()


def used_within(body: Iterable[b.Node], plan: GridPlan) -> set[ir.Value]:
    return {value for node in b.walk(body) for value in used_values(node, plan)}


def defined_values(node: b.Node) -> tuple[ir.Value, ...]:
    match node:
        case b.PrepareMma(scaled_sum=ir.Value() as total):
            return (total,)
        case (
            b.Compute(value)
            | b.ReduceInWarps(value)
            | b.StartScan(value)
            | b.Reroute(value)
            | b.ReadTaken(value)
            | b.PrepareMma(value)
            | b.TakeFetch(b.Fetch(value))
            | b.ReadTile(value, strides=())
        ):
            return (value,)
        case b.Store(store):
            return ir.variables(store)
        case b.Declare(names):
            return names
    return ()
