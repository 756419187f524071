"""Places the waits for asynchronous copies and MMAs, each as late as the work that depends on it allows.

The barriers among a block's own threads come later, from `place_barriers`.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from portkit.compiler.block import nodes as b
from portkit.compiler.block.copies import places_own_waits
from portkit.compiler.block.effects import slots_in
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.mma_waits import place_mma_waits
from portkit.compiler.planning.multicast import PAIR
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir.dtypes import i64

_Repeated: TypeAlias = b.Loop | b.Programs


@dataclass(frozen=True)
class _Handshake:
    """Each TMA stage has a `full` mbarrier that its copies complete, and an `empty` one for its readers."""

    full: b.Buffer
    empty: b.Buffer


def place_waits(kernel: Kernel) -> Kernel:
    kernel = replace(kernel, body=place_mma_waits(kernel.plan, kernel.body))
    kernel = kernel.rewritten(_for_direct_loads if places_own_waits(kernel.facts) else _for_pipelined_copies)
    kernel = kernel.rewritten(lambda node: [node.with_bodies(functools.partial(_for_single_copies, kernel.plan))])
    if places_own_waits(kernel.facts):
        kernel = kernel.rewritten(_for_fetches)
    return _for_tma(kernel, kernel.roles) if kernel.roles else kernel


def _for_single_copies(plan: GridPlan, body: b.Body) -> Iterator[b.Node]:
    """Those that no pipeline brings ahead of time are at least in flight together."""
    in_flight: list[b.Slot] = []
    for node in body:
        is_reader = isinstance(node, b.PrepareMma) or not set(in_flight).isdisjoint(slots_in([node], plan))
        if in_flight and (is_reader or node.BODIES):
            yield from (b.CommitCopies(), b.WaitCopies(0, tuple(in_flight)))
            in_flight = []
        yield node
        if isinstance(node, b.AsyncCopy) and not node.target.buffer.pipeline:
            in_flight.append(node.target)
    if in_flight:
        yield from (b.CommitCopies(), b.WaitCopies(0, tuple(in_flight)))


def _for_pipelined_copies(node: b.Node) -> list[b.Node] | None:
    """Every iteration commits a group, even an empty one past the loop's end, so the count in flight never varies."""
    if not isinstance(node, b.Loop | b.Fill):
        return None

    def committing(body: b.Body) -> Iterator[b.Node]:
        copying = {x: [one for one in x.body if isinstance(one, b.AsyncCopy)] for x in body if isinstance(x, b.Ahead)}
        # The wait comes before the new copies and the readers, so that one barrier serves both.
        for ahead, copies in copying.items():
            if copies and isinstance(node, b.Loop):
                yield b.WaitCopies(ahead.lead - 1, tuple(b.Slot(copy.target.buffer) for copy in copies))
        for step in body:
            yield from (step, b.CommitCopies()) if isinstance(step, b.Ahead) and copying[step] else (step,)

    return [node.with_bodies(committing)]


def _for_direct_loads(node: b.Node) -> list[b.Node] | None:
    """One counter covers all of a wave's loads, so the wait comes before those of the iteration after are started."""
    if not isinstance(node, b.Loop | b.Fill):
        return None

    def waiting(body: b.Body) -> Iterator[b.Node]:
        wait: list[b.Node] = []
        for step in body:
            if isinstance(step, b.Ahead | b.Advance):
                yield from wait
                wait = []
            yield step
            if isinstance(step, b.Ahead) and (slots := [x.target for x in step.body if isinstance(x, b.AsyncCopy)]):
                yield b.CommitCopies()
                wait = [b.Ahead(step.lead, (b.WaitCopies(0, tuple(slots)),), is_unconditional=True)]
        yield from wait

    return [node.with_bodies(waiting)]


def _for_fetches(node: b.Node) -> list[b.Node] | None:
    def waiting(body: b.Body) -> Iterator[b.Node]:
        for step in body:
            if isinstance(step, b.Ahead) and (taken := [x.fetch for x in step.body if isinstance(x, b.TakeFetch)]):
                yield b.WaitFetches(tuple(taken))
            yield step

    return [node.with_bodies(waiting)] if isinstance(node, b.Loop) else None


def _for_tma(kernel: Kernel, roles: b.Roles) -> Kernel:
    handshakes: dict[b.Pipeline, _Handshake] = {}
    setup: list[b.Node] = []
    for buffer in (node.target.buffer for node in b.walk(roles.producer) if isinstance(node, b.TmaCopy)):
        if (pipeline := buffer.pipeline) and pipeline not in handshakes:
            full, empty = (
                b.Buffer(f"{pipeline.name}_{x}", i64, 1, pipeline=pipeline, is_permanent=True)
                for x in ("full", "empty")
            )
            handshakes[pipeline], readers = _Handshake(full, empty), kernel.plan.tiling.warps
            readers *= PAIR if pipeline.is_multicast else 1
            setup += [b.OpenPipeline(pipeline), b.OneThread((b.InitBarrier(full, 1), b.InitBarrier(empty, readers)))]
    # Neither block of a pair may use the other's shared memory before it is ready, or after it has gone.
    meeting = (b.ArriveAtCluster(), b.WaitForCluster()) if kernel.cluster > 1 else ()
    producer = b.rewrite(roles.producer, lambda node: [node.with_bodies(lambda body: _filling(body, handshakes))])
    consumers = _Consumers(kernel.plan, handshakes).body(roles.consumers)
    roles = replace(roles, producer=producer, consumers=(*consumers, *meeting))
    return replace(kernel, body=(*setup, b.Barrier(fences_async=True), *meeting, roles))


def _filling(body: b.Body, handshakes: Mapping[b.Pipeline, _Handshake]) -> Iterator[b.Node]:
    for node in body:
        if isinstance(node, b.TmaCopy) and (pipeline := node.target.buffer.pipeline):
            copies = [x for x in body if isinstance(x, b.TmaCopy) and x.target.buffer.pipeline is pipeline]
            full, empty = b.Slot(handshakes[pipeline].full), b.Slot(handshakes[pipeline].empty)
            if node is copies[0]:
                yield b.WaitPhase(empty, of_last_trip=True)
                yield b.ExpectBytes(full, sum(copy.target.buffer.bytes for copy in copies) // pipeline.stages)
            node = replace(node, arrival=full)
        yield node


class _Consumers:
    """They wait for a stage before its first use, and release it after its last, which may be an iteration later."""

    def __init__(self, plan: GridPlan, handshakes: Mapping[b.Pipeline, _Handshake]) -> None:
        self.plan, self.handshakes = plan, handshakes

    def body(self, body: b.Body) -> b.Body:
        return b.rewrite(body, lambda node: [self.around(node)] if isinstance(node, b.Loop | b.Programs) else None)

    def around(self, loop: _Repeated) -> b.Node:
        for pipeline in [x.pipeline for x in loop.body if isinstance(x, b.Advance) and x.pipeline in self.handshakes]:
            loop = self.handing_over(loop, pipeline)
        return loop

    def is_of_tensor_cores(self, node: b.Node) -> bool:
        """`ClearTail` has a fence of its own."""
        is_in_place = isinstance(node, b.Mma) and self.plan.layouts.matrices[node.value].reads_shared
        return is_in_place or isinstance(node, b.WaitMma | b.ClearTail)

    def handing_over(self, loop: _Repeated, pipeline: b.Pipeline) -> _Repeated:
        is_tracked = isinstance(loop, b.Loop) and b.TrackPrevious(pipeline) in loop.prologue
        is_certain = isinstance(loop, b.Loop) and bool(loop.peeled)
        full, empty = b.Slot(self.handshakes[pipeline].full), self.handshakes[pipeline].empty

        def offsets(nodes: Iterable[b.Node]) -> set[int]:
            return {slot.offset for slot in slots_in(nodes, self.plan) if slot.buffer.pipeline is pipeline}

        is_read_by_threads = any(
            offsets([node]) and not self.is_of_tensor_cores(node) for node in b.walk([loop]) if not node.BODIES
        )

        def with_waits(body: b.Body) -> Iterator[b.Node]:
            # A stage that is only used an iteration late is waited for before the cursor leaves it.
            first_use = next((node for node in body if 0 in offsets([node]) or node == b.Advance(pipeline)), None)
            if isinstance(first_use, b.Mma):
                # A wait is a branch, which must not come between an MMA and the pinning of its registers.
                first_use = next(x for x in body if isinstance(x, b.PrepareMma) and x.value is first_use.value)
            last_late_use = next((node for node in reversed(body) if -1 in offsets([node])), None)
            for node in body:
                if node is first_use:
                    yield b.WaitPhase(full)
                if node == b.Advance(pipeline) and not is_tracked:
                    yield b.Arrive(b.Slot(empty), is_read_by_threads)
                yield node
                if isinstance(node, b.Pin) and not isinstance(first_use, b.Advance):
                    # This returns at once, but it is a branch, and the assembler moves no wait up across one.
                    yield b.WaitPhase(full)
                if node is last_late_use:
                    release = b.Arrive(b.Slot(empty, -1), is_read_by_threads)
                    yield release if is_certain else b.IfPrevious(pipeline, (release,))

        return loop.with_bodies(with_waits)
