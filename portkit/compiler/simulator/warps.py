"""Some of a block's warps, which run block IR in step with each other but not with the rest."""

from collections import defaultdict
from dataclasses import dataclass

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import Mode, memory_effects, used_values
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.simulator.hardware import Barrier, Block, Cluster, Mbarrier, Task
from portkit.compiler.simulator.memory import Accesses, Position, Region, Step, SynchronisationFault
from portkit.ir import nodes as ir


@dataclass
class _MmaInFlight:
    reads: Accesses
    # The values that name the registers which it writes, and the buffer of registers that it reads.
    registers: set[ir.Value | b.Buffer]


class Warps:
    """`group` numbers the `groups` equal parts of the warps that work on tiles. The producer has none."""

    def __init__(self, kernel: Kernel, cluster: Cluster, block: Block, group: int | None, groups: int) -> None:
        self.kernel, self.cluster, self.block, self.group, self.groups = kernel, cluster, block, group, groups
        self.peers, self.barrier = block.members, block.block_barrier
        self.position: Position = ()
        self.trips = 0
        self.node = b.Node()
        self.ended: Accesses = 0
        self.own_accesses: Accesses = 0
        self.cursors: dict[b.Pipeline, int] = {}
        self.has_previous: set[b.Pipeline] = set()
        # The last group of cp.async copies is still open.
        self.copy_groups: list[Accesses] = [0]
        self.stores: Accesses = 0
        self.mmas: list[_MmaInFlight] = []
        self.fetched: dict[b.Fetch, Position] = {}
        self.aliases: dict[ir.Value, tuple[ir.Value, ...]] = {}
        self.meetings: dict[int, int] = defaultdict(int)

    def __str__(self) -> str:
        return f"{'the producer' if self.group is None else f'group {self.group}'}, in {self.step}"

    @property
    def step(self) -> Step:
        return Step(id(self.node), self.position, type(self.node).__name__)

    def run(self) -> Task:
        yield from self._body(self.kernel.body)
        self.cluster.running.remove(self)

    def _body(self, body: b.Body) -> Task:
        for node in body:
            self.node = node
            self._mind_mmas(node)
            if node.BODIES:
                yield from self._control_flow(node)
            elif isinstance(node, b.Synchronisation):
                yield from self._synchronise(node)
            else:
                self._work(node)

    def _control_flow(self, node: b.Node) -> Task:
        position, trips = self.position, self.trips
        match node:
            case b.Roles(producer, consumers):
                self.peers = [one for one in self.peers if isinstance(one, Warps) and one.group is not None]
                self.barrier = self.block.consumer_barrier
                yield from self._body(producer if self.group is None else consumers)
            case b.Programs(body, is_persistent):
                for number in range(max(self._count_trips(node), 1) if is_persistent else 1):
                    self.position = ((None, number),)
                    yield from self._body(body)
            case b.Loop():
                yield from self._loop(node)
            case b.Fill(iterations, body):
                yield from self._fill(iterations, body)
            case b.Ahead(lead, body, is_unconditional):
                *outer, (loop, number) = position
                self.position = (*outer, (loop, number + lead))
                yield from self._body(body if is_unconditional or number + lead < trips else ())
            case b.If(_, body, otherwise):
                yield from self._body(body if self.cluster.is_taken(node, position) else otherwise)
            case b.IfPrevious(pipeline, body):
                yield from self._body(body if pipeline in self.has_previous else ())
            case b.OneThread(body):
                yield from self._body(body if self.group == 0 else ())
        self.position, self.trips = position, trips

    def _count_trips(self, loop: b.Loop | b.Programs) -> int:
        stages = (node.pipeline.stages for node in loop.body if isinstance(node, b.Advance))
        return self.cluster.trips(loop, self.position, max(stages, default=1))

    def _loop(self, loop: b.Loop) -> Task:
        outer, self.trips = self.position, self._count_trips(loop)
        first = loop.peeled or loop.body
        bodies = [first, *[loop.body] * (self.trips - 1)] if self.trips else []
        bodies.append(loop.epilogue if self.trips or not loop.peeled else ())
        for number, body in [(0, loop.prologue), *enumerate(bodies)]:
            self.position = (*outer, (loop.source.index, number))
            yield from self._body(body)

    def _fill(self, iterations: range, body: b.Body) -> Task:
        *outer, (loop, _) = self.position
        effects = (effect.memory for node in b.walk(body) for effect in memory_effects(node, self.kernel.plan))
        pipelines = {slot.buffer.pipeline for slot in effects if isinstance(slot, b.Slot) and slot.buffer.pipeline}
        for number in iterations:
            self.position = (*outer, (loop, number))
            self.cursors |= dict.fromkeys(pipelines, number)
            yield from self._body(body)

    def _work(self, node: b.Node) -> None:
        match node:
            case b.OpenPipeline(pipeline):
                self.cursors[pipeline] = 0
            case b.TrackPrevious(pipeline):
                self.has_previous.discard(pipeline)
            case b.Advance(pipeline):
                self.cursors[pipeline] += 1
                self.has_previous.add(pipeline)
            case b.Declare(names):
                self.aliases |= dict.fromkeys(names, names)
            case b.StartFetch(fetch):
                self.fetched[fetch] = self.position
            case b.TakeFetch(fetch):
                if self.position[-1][1] < self.trips and self.fetched.get(fetch) != self.position:
                    raise SynchronisationFault(f"{self}, takes what was fetched for another iteration")
            case b.AsyncCopy(target=slot):
                self.copy_groups[-1] |= self._write(self.block, slot)
            case b.TmaCopy(target=slot, is_multicast=is_multicast, arrival=b.Slot() as arrival):
                blocks = self.cluster.blocks if is_multicast else [self.block]
                for block in blocks:
                    block.memory.require_fenced_reads(self._region(slot), self.step, self.ended)
                self._send(blocks, slot, arrival, slot.buffer.bytes // slot.buffer.stages // len(blocks))
            case b.WritePartials(_, b.Exchange(slot), b.Slot() as arrival):
                blocks = self.cluster.blocks
                self._send(blocks, slot, arrival, slot.buffer.bytes / (len(blocks) * self.groups))
            case b.TmaStore(boxes=slot):
                self.stores |= self.block.memory.access(self._region(slot), Mode.READ, self.step, self.ended)
            case b.ClearTail(target=slot):
                # Every group writes the same zeros, so it is ordered as a reader is. It has its own fence.
                self.ended |= self._read(slot) * 0b11
            case b.Mma():
                self._multiply(node)
            case _:
                for effect in memory_effects(node, self.kernel.plan):
                    self.ended |= self._use(effect.memory, effect.mode)

    def _use(self, memory: b.Slot | ir.Tensor, mode: Mode) -> Accesses:
        if isinstance(memory, b.Slot) and mode is not Mode.ATOMIC:
            return self._read(memory) if mode is Mode.READ else self._write(self.block, memory)
        region = self._region(memory) if isinstance(memory, b.Slot) else Region(memory, self.position[0][1])
        return self.block.memory.access(region, mode, self.step, self.ended)

    def _region(self, slot: b.Slot) -> Region:
        cursor = self.cursors[slot.buffer.pipeline] if slot.buffer.pipeline else 0
        return Region(slot.buffer, (cursor + slot.offset) % slot.buffer.stages)

    def _read(self, slot: b.Slot, *, is_async: bool = False) -> Accesses:
        memory, region = self.block.memory, self._region(slot)
        access = memory.access(region, Mode.READ, self.step, self.ended, is_async=is_async)
        memory.require_contents(region, self.step, slot.offset)
        if not is_async:
            memory.thread_reads[region] |= access
            self.own_accesses |= access
        return access

    def _write(self, block: Block, slot: b.Slot, *, is_async: bool = False) -> Accesses:
        access = block.memory.access(region := self._region(slot), Mode.WRITE, self.step, self.ended, is_async=is_async)
        block.memory.contents[region][self] = self.position
        self.own_accesses |= 0 if is_async else access
        return access

    def _send(self, blocks: list[Block], slot: b.Slot, arrival: b.Slot, count: float) -> None:
        """Starts a write to each block, which ends at some later time, and then counts its bytes off."""

        def landing(mbarrier: Mbarrier, accesses: Accesses) -> Task:
            yield lambda: True
            mbarrier.update(accesses, expected_bytes=-count)

        for block in blocks:
            mbarrier, use = self._mbarrier(block, arrival, is_async=True)
            self.cluster.started.append(landing(mbarrier, use | self._write(block, slot, is_async=True)))

    def _mbarrier(self, block: Block, slot: b.Slot, *, is_async: bool = False) -> tuple[Mbarrier, Accesses]:
        if (region := self._region(slot)) not in block.mbarriers:
            raise SynchronisationFault(f"{self}, uses {region} before it is initialised")
        return block.mbarriers[region], block.memory.access(
            region, Mode.ATOMIC, self.step, self.ended, is_async=is_async
        )

    def _multiply(self, mma: b.Mma) -> None:
        slots, reads = [slot for slot in (mma.left, mma.right) if slot], 0
        held = {slot.buffer for slot in slots if slot.buffer.space is b.Space.REGISTERS}
        for slot in slots:
            if slot.buffer not in held:
                reads |= self._read(slot, is_async=self.kernel.plan.layouts.matrices[mma.value].reads_shared)
        if mma.is_asynchronous:
            result = mma.variable or mma.value
            self.mmas.append(_MmaInFlight(reads, {*held, *self.aliases.get(result, (result,))}))
        else:
            self.ended |= reads

    def _mind_mmas(self, node: b.Node) -> None:
        """Only another MMA may touch the registers of one in flight. An assignment may give them another name."""
        used: set[ir.Value | b.Buffer] = {*used_values(node, self.kernel.plan)} if self.mmas else set()
        for mma in self.mmas:
            touched = used & mma.registers
            if isinstance(node, b.PrepareMma) and node.held and node.variable:
                touched |= mma.registers.intersection((node.held.buffer, node.variable))
            elif isinstance(node, b.PrepareMma) and node.in_place:
                touched -= {self.kernel.plan.def_use.dots[node.value].accumulator}
            elif isinstance(node, b.Assign):
                mma.registers.update(
                    name for one, source in node.pairs if source in touched for name in self.aliases[one]
                )
                touched = set()
            if touched:
                raise SynchronisationFault(f"{self}, uses the registers of an MMA that is still in flight")

    def _synchronise(self, node: b.Synchronisation) -> Task:
        block = self.block
        match node:
            case b.Barrier(fences_async):
                if fences_async:
                    self._fence()
                self.barrier.arrive(self, self.ended)
                yield from self._meet(self.barrier, self.peers)
            case b.ArriveAtCluster():
                self._fence()
                self.cluster.barrier.arrive(self, self.ended)
            case b.WaitForCluster():
                yield from self._meet(self.cluster.barrier, self.cluster.running)
            case b.CommitCopies():
                self.copy_groups.append(0)
            case b.WaitCopies(pending):
                while len(self.copy_groups) > pending + 1:
                    self.ended |= self.copy_groups.pop(0)
            case b.WaitMma(pending):
                while len(self.mmas) > pending:
                    self.ended |= self.mmas.pop(0).reads
            case b.WaitStores():
                self.ended |= self.stores
            case b.InitBarrier(buffer, arrivals):
                for region in (Region(buffer, stage) for stage in range(buffer.stages)):
                    block.mbarriers[region] = Mbarrier(arrivals, arrivals)
                    access = block.memory.access(region, Mode.WRITE, self.step, self.ended)
                    self.ended, self.own_accesses = self.ended | access, self.own_accesses | access
            case b.ExpectBytes(slot, count):
                self._arrive(block, slot, count)
            case b.Arrive(slot, fences_async):
                if fences_async:
                    self._fence()
                is_paired = slot.buffer.pipeline and slot.buffer.pipeline.is_multicast
                for target in self.cluster.blocks if is_paired else [block]:
                    for _ in range(self.kernel.plan.tiling.warps // self.groups):
                        self._arrive(target, slot)
            case b.WaitPhase(slot, of_last_trip):
                mbarrier, use = self._mbarrier(block, slot)
                trip = self.cursors[slot.buffer.pipeline] // slot.buffer.stages if slot.buffer.pipeline else 0
                # The hardware knows only the parity of a phase.
                yield lambda: mbarrier.phases % 2 != (trip - of_last_trip) % 2
                self.ended |= use | mbarrier.ended
            case b.TakeTurn() if self.group is not None:
                yield lambda: self.group in block.turns
                block.turns.remove(self.group)
            case b.PassTurn() | b.StartPingPong() if self.group == 1 or isinstance(node, b.PassTurn):
                if (other := int(self.group == 0)) in block.turns:
                    raise SynchronisationFault(f"{self}, passes a second turn before the first is taken")
                block.turns.add(other)
        yield lambda: True

    def _fence(self) -> None:
        self.ended |= (self.ended & self.own_accesses) << 1

    def _arrive(self, block: Block, slot: b.Slot, expected_bytes: int = 0) -> None:
        mbarrier, use = self._mbarrier(block, slot)
        self.ended |= use
        mbarrier.update(self.ended, arrivals=1, expected_bytes=expected_bytes)

    def _meet(self, barrier: Barrier, members: list[object] | set[object]) -> Task:
        times = self.meetings[id(barrier)] = self.meetings[id(barrier)] + 1
        yield lambda: barrier.has_met(members, times)
        self.ended |= barrier.ended(times)
