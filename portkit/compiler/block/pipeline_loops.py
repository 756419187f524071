"""Software pipelining: gives a loop's operands several stages, and moves their copies ahead of the MMAs that read them.

Each kind of copy says only which steps it takes, and how many iterations ahead. `_expanded` makes the prologue, the
steady state and the epilogue from those. No wait is placed here. A TMA copy runs ahead once it has its own role.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.compiler.block import copies, tma
from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import slots_in
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.overlap import Overlap, choose_overlap, shared_operands
from portkit.compiler.planning.multicast import programs_are_alike
from portkit.ir import nodes as ir
from portkit.ir.layouts import Layout

# Up to this size, the next program's loop-invariant tiles have a stage of their own to arrive in.
_MOST_DOUBLED_BYTES = 16 * 1024
_MOST_REGISTERS_IN_FLIGHT = 48
# An MMA that runs on holds a stage, which must leave two for copies in flight.
_FEWEST_STAGES_TO_SHARE = 4


@dataclass(frozen=True)
class _Feed:
    """How one pipeline is kept full."""

    pipeline: b.Pipeline
    buffers: Mapping[ir.Value, b.Buffer]
    # What an iteration does for it before its own work, and after.
    before: Sequence[b.Ahead] = ()
    after: Sequence[b.Ahead] = ()
    setup: Sequence[b.Node] = ()


def pipeline_loops(kernel: Kernel) -> Kernel:
    return kernel if kernel.plan.tiling.stages < 2 else replace(kernel, body=_Pipeliner(kernel).programs())


class _Pipeliner:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.plan, self.facts = kernel, kernel.plan, kernel.facts
        self.def_use, self.layouts, self.stages = self.plan.def_use, self.plan.layouts, self.plan.tiling.stages

    def programs(self) -> b.Body:
        """What a program loads once for all its loops goes through a pipeline too, which turns with the programs."""
        (programs,), facts = self.kernel.body, self.facts
        assert isinstance(programs, b.Programs)
        has_producer = facts.can.warp_specialization and facts.threads < facts.profile.max_threads
        body, loops = programs.body, [node for node in programs.body if isinstance(node, b.Loop)]
        looped = {x for mma in b.walk(loops) if isinstance(mma, b.Mma) for x in shared_operands(self.plan, mma.value)}
        loads = [value for value in self.staged_loads(self.def_use.grid.body) if value in looped]
        loads = [value for value in loads if has_producer and tma.can_copy(facts, value)]
        if loads and programs_are_alike(facts.def_use):
            feed = self.by_tma(loads, self.stages_for_invariants(loads))
            body = self.reading_from(body, feed.buffers)
            reads = [any(x.buffer.pipeline is feed.pipeline for x in slots_in([node], self.plan)) for node in body]
            end = len(body) - reads[::-1].index(True)
            body = (*body[:end], b.Advance(feed.pipeline), *body[end:])
        return (replace(programs, body=self.nested(body, has_producer)),)

    def nested(self, body: b.Body, has_producer: bool) -> b.Body:
        """A producer can follow the consumers into loops whose bounds it can work out, but not into a branch."""

        def pipelined(node: b.Node) -> b.Node:
            if not isinstance(node, b.Loop):
                return node.with_bodies(lambda arm: self.nested(arm, False))
            follows = has_producer and copies.one_thread_can_compute(self.facts, (node.source.start, node.source.stop))
            return self.loop(node, follows)

        return tuple(pipelined(node) if node.BODIES else node for node in body)

    def staged_loads(self, body: tuple[ir.Statement, ...]) -> list[ir.Value]:
        lets = (let for let in body if isinstance(let, ir.Let) and isinstance(let.expression, ir.Load))
        return [let.result for let in lets if let.result in self.layouts.staged]

    def loop(self, loop: b.Loop, has_producer: bool) -> b.Loop:
        source, facts = loop.source, self.facts
        loads = [
            x for x in self.staged_loads(source.body) if source.step > 0 and copies.can_run_ahead(facts, source, x)
        ]
        by_tma = [value for value in loads if has_producer and tma.can_copy(facts, value)]
        by_cp_async = [x for x in loads if x not in by_tma and copies.can_copy_asynchronously(facts, x)]
        overlap = choose_overlap(self.plan, loop, by_tma + by_cp_async * (self.stages >= _FEWEST_STAGES_TO_SHARE))
        feeds: list[_Feed] = []
        if by_cp_async:
            is_held = any(x in by_cp_async for mma in overlap.late for x in shared_operands(self.plan, mma))
            feeds.append(self.by_cp_async(loop, by_cp_async, lead=self.stages - 1 - is_held))
        direct = [value for value in loads if copies.can_load_directly(facts, value)]
        if source.step > 0 and (feed := self.double_buffered(loop, direct, {*by_tma, *by_cp_async, *direct})):
            feeds.append(feed)
        if by_tma:
            has_inner_mmas = any(isinstance(x, b.Mma) for x in b.walk(n for n in loop.body if isinstance(n, b.Loop)))
            # An inner loop of MMAs has more use for the memory.
            stages = self.stages_for_invariants(by_tma) if has_inner_mmas else self.stages
            feeds += [self.by_tma(group, stages) for group in self.released_together(loop, by_tma, overlap)]
        body = self.reading_from(loop.body, {value: one for feed in feeds for value, one in feed.buffers.items()})
        expanded = _expanded(replace(loop, body=self.nested(body, has_producer), running=overlap.running), feeds)
        expanded = expanded if overlap.late else _copying_under_mma(expanded)
        expanded = self.deferring(expanded, overlap.deferred) if overlap.deferred else expanded
        return replace(self.tracking_previous(expanded, overlap), unrolled_over=self.unrolled_over(source, feeds))

    def released_together(self, loop: b.Loop, loads: list[ir.Value], overlap: Overlap) -> list[list[ir.Value]]:
        """A deferred MMA holds its stage for an iteration more. Of two stages, that leaves the others none to fill."""
        if not overlap.deferred or self.stages > 2:
            return [loads]
        first, last = (shared_operands(self.plan, node.value) for node in loop.body if isinstance(node, b.Mma))
        held = [value for value in loads if value in last and value not in first]
        return [group for group in ([value for value in loads if value not in held], held) if group]

    def by_tma(self, loads: Sequence[ir.Value], stages: int) -> _Feed:
        is_multicast = any(tma.is_multicast(self.facts, value) for value in loads)
        pipeline = b.Pipeline(self.name_for(loads), b.CopyKind.TMA, stages, is_multicast)
        return _Feed(pipeline, self.buffers(loads, pipeline))

    def by_cp_async(self, loop: b.Loop, loads: Sequence[ir.Value], lead: int) -> _Feed:
        buffers = self.buffers(loads, pipeline := b.Pipeline(self.name_for(loads), b.CopyKind.CP_ASYNC, self.stages))
        started = (b.AsyncCopy(value, b.Slot(buffer, lead)) for value, buffer in buffers.items())
        return _Feed(pipeline, buffers, before=[b.Ahead(lead, (*self.indices_of(loop, loads), *started))])

    def double_buffered(self, loop: b.Loop, direct: Sequence[ir.Value], taken: Collection[ir.Value]) -> _Feed | None:
        """An iteration reads one stage, writes the other from registers, and loads those for the iteration after.

        The `direct` operands need no registers, and arrive in the other stage meanwhile.
        """
        source, room = loop.source, _MOST_REGISTERS_IN_FLIGHT
        operands: list[ir.Value] = []
        fetches: dict[tuple[ir.Value, Layout], b.Fetch] = {}
        for value in (node.value for node in loop.body if isinstance(node, b.WriteOperand | b.AsyncCopy)):
            if value in taken or not copies.can_run_ahead(self.facts, source, value):
                continue
            own = {key: copies.new_fetch(self.facts, *key) for key in copies.loads_to_fetch(self.facts, source, value)}
            if 0 < (registers := sum(fetch.slot.buffer.elements for fetch in own.values())) <= room:
                operands.append(value)
                fetches, room = fetches | own, room - registers
        if not (operands or direct):
            return None
        pipeline = b.Pipeline(self.name_for([*direct, *operands]), b.CopyKind.REGISTERS, 2)
        buffers = self.buffers(direct, pipeline)
        started = (b.AsyncCopy(value, b.Slot(buffer, 1)) for value, buffer in buffers.items())
        before = [b.Ahead(1, (*self.indices_of(loop, direct), *started))] if direct else []
        feed = self.through_registers(loop, pipeline, operands, list(fetches.values())) if operands else None
        return replace(
            feed or _Feed(pipeline, {}), buffers={**buffers, **(feed.buffers if feed else {})}, before=before
        )

    def through_registers(
        self, loop: b.Loop, pipeline: b.Pipeline, operands: Sequence[ir.Value], in_flight: Sequence[b.Fetch]
    ) -> _Feed:
        loads, buffers = {fetch.value for fetch in in_flight}, self.buffers(operands, pipeline)
        computed = [value for value in operands if value not in loads]
        needed = {one for value in computed for one in copies.down_to_loads(loop.source, value)}
        writing: list[b.Node] = [b.TakeFetch(fetch) for fetch in in_flight]
        writing += [
            node for node in _definitions(loop, needed) if not (isinstance(node, b.Compute) and node.value in loads)
        ]
        for value, buffer in buffers.items():
            writing += [b.PrepareOperand(value)] * (value in computed) + [b.WriteOperand(value, b.Slot(buffer, 1))]
        # Writing a stage that nothing will read is harmless and spares a branch, unless that takes working out.
        write = b.Ahead(1, tuple(writing), is_unconditional=not computed)
        load = b.Ahead(2, (*self.indices_of(loop, loads), *map(b.StartFetch, in_flight)))
        setup = [b.Allocate(fetch.slot.buffer, fetch) for fetch in in_flight]
        return _Feed(pipeline, buffers, after=[write, load], setup=setup)

    def name_for(self, operands: Sequence[ir.Value]) -> str:
        return "_".join(dict.fromkeys(copies.operand_name(self.facts, value) for value in operands[:2]))

    def buffers(self, values: Iterable[ir.Value], pipeline: b.Pipeline) -> dict[ir.Value, b.Buffer]:
        return {value: copies.operand_buffer(self.facts, value, pipeline) for value in values}

    def stages_for_invariants(self, loads: Sequence[ir.Value]) -> int:
        size = sum(math.prod(self.plan.tiling.shape(load.axes)) * load.dtype.bytes for load in loads)
        return 2 if size <= _MOST_DOUBLED_BYTES else 1

    def indices_of(self, loop: b.Loop, loads: Collection[ir.Value]) -> list[b.Node]:
        return _definitions(loop, {source for load in loads for source in self.def_use.sources(load) - {load}})

    def reading_from(self, body: b.Body, buffers: Mapping[ir.Value, b.Buffer]) -> b.Body:
        """With the values' own copies gone, and their readers turned to `buffers`. A TMA copy stays where it was."""

        def rule(node: b.Node) -> list[b.Node] | None:
            match node:
                case b.Compute(value) if value in buffers and self.layouts.staged[value].is_optional:
                    reads = (b.ReadTile(value, one, b.Slot(buffers[value])) for one in self.layouts.computed[value])
                    return [*self.tma_steps(value, buffers[value]), *reads]
                case b.PrepareOperand(value) if value in buffers:
                    return []
                case b.WriteOperand(value) | b.AsyncCopy(value) if value in buffers:
                    return self.tma_steps(value, buffers[value])
                case b.Mma(value, left, right):
                    *lefts, root = shared_operands(self.plan, value)
                    left = b.Slot(buffers[lefts[0]]) if lefts and lefts[0] in buffers else left
                    return [replace(node, left=left, right=b.Slot(buffers[root]) if root in buffers else right)]
            return None

        overrun = (x for x, buffer in buffers.items() if _is_filled_by_tma(buffer) and tma.overrun_dims(self.facts, x))
        return (*(b.ClearTail(value, b.Slot(buffers[value])) for value in overrun), *b.rewrite(body, rule))

    def tma_steps(self, value: ir.Value, buffer: b.Buffer) -> list[b.Node]:
        return [tma.tma_copy(self.facts, value, buffer)] if _is_filled_by_tma(buffer) else []

    def deferring(self, loop: b.Loop, carry: ir.Carry) -> b.Loop:
        """Moves the last MMA one iteration later. The first iteration is peeled, since it has none to issue."""
        first, last = (node for node in loop.body if isinstance(node, b.Mma))
        left, layout = self.def_use.dots[last.value].left, self.layouts.matrices[last.value].whole_left
        assert layout
        held = b.Slot(b.Buffer(f"{self.def_use.name_of(left)}_held", left.dtype, layout.size, b.Space.REGISTERS))
        right = replace(last.right, offset=-1 if loop.turns(last.right) else 0)
        late = replace(last, left=held, right=right, variable=carry.inside)
        peeled = tuple(
            replace(node, held=held, variable=carry.inside)
            if isinstance(node, b.PrepareMma) and node.value is last.value
            else node
            for node in loop.body
            if node is not last
        )
        after_first = peeled.index(first) + 1
        return replace(
            loop,
            prologue=(*loop.prologue, b.Allocate(held.buffer)),
            peeled=peeled,
            body=(*peeled[:after_first], late, *peeled[after_first:]),
            epilogue=(late,),
        )

    def tracking_previous(self, loop: b.Loop, overlap: Overlap) -> b.Loop:
        late = [node for node in loop.body if isinstance(node, b.Mma) and node.value in overlap.late]
        held = dict.fromkeys(slot.buffer.pipeline for slot in slots_in(late, self.plan) if loop.turns(slot))
        tracked = (x for x in held if x and (x.kind is b.CopyKind.TMA or overlap.deferred))
        return replace(loop, prologue=(*loop.prologue, *map(b.TrackPrevious, tracked)))

    def unrolled_over(self, loop: ir.Loop, feeds: Sequence[_Feed]) -> b.Pipeline | None:
        """AMD's compiler would add the stage's offset to every address anew."""
        bounds = self.facts.bounds_of(loop)
        is_even = all(end.range.divisor % (2 * bounds.step) == 0 for end in (bounds.start, bounds.stop))
        pipelines = (feed.pipeline for feed in feeds if feed.pipeline.kind is b.CopyKind.REGISTERS)
        return next(pipelines, None) if is_even and copies.places_own_waits(self.facts) else None


def _is_filled_by_tma(buffer: b.Buffer) -> bool:
    return buffer.pipeline is not None and buffer.pipeline.kind is b.CopyKind.TMA


def _expanded(loop: b.Loop, feeds: Sequence[_Feed]) -> b.Loop:
    """The prologue is the iterations before the first, each with just the steps that reach into the loop."""
    prologue: list[b.Node] = []
    for feed in feeds:
        steps = [*feed.before, *feed.after]
        prologue += feed.setup
        iterations = range(-max((step.lead for step in steps), default=0), 0)
        for due, run in itertools.groupby(iterations, lambda at: tuple(x for x in steps if at + x.lead >= 0)):  # noqa: B023
            times = list(run)
            prologue.append(b.Fill(range(times[0], times[-1] + 1), due))
        if steps:
            prologue.append(b.OpenPipeline(feed.pipeline))
    before = (step for feed in feeds for step in feed.before)
    after = (step for feed in reversed(feeds) for step in (*feed.after, b.Advance(feed.pipeline)))
    return replace(loop, prologue=tuple(prologue), body=(*before, *loop.body, *after))


def _copying_under_mma(loop: b.Loop) -> b.Loop:
    """Where no MMA runs on from the iteration before, the threads start their copies while this one's runs."""
    ahead, *rest = loop.body or (None,)
    mma = next((node for node in rest if isinstance(node, b.Mma)), None)
    is_copy = isinstance(ahead, b.Ahead) and any(isinstance(node, b.AsyncCopy) for node in ahead.body)
    if not (ahead and is_copy and mma and mma.is_asynchronous):
        return loop
    place = loop.body.index(mma) + 1
    return replace(loop, body=(*loop.body[1:place], ahead, *loop.body[place:]))


def _definitions(loop: b.Loop, values: Collection[ir.Value]) -> list[b.Node]:
    """The loop's nodes that put these values in registers."""
    kinds = b.Compute | b.Shuffle | b.WriteTile | b.ReadTile
    return [node for node in loop.body if isinstance(node, kinds) and node.value in values]
