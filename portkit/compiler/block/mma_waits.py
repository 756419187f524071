"""Waits for asynchronous MMAs. They end in the order in which they were issued, so a wait is a count of later ones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import defined_values, used_within
from portkit.compiler.symbolic.scope import GridPlan
from portkit.ir import nodes as ir
from portkit.ir.dtypes import f32


@dataclass(frozen=True)
class _InFlight:
    mma: b.Mma
    # The value that names its accumulator's registers; None once a later MMA accumulates there.
    result: ir.Value | None
    # It is from the iteration before.
    is_carried: bool = False


def place_mma_waits(plan: GridPlan, body: b.Body) -> b.Body:
    return tuple(_Queue(plan, None).through(body))


class _Queue:
    """The MMAs in flight at a point of one body. Outside a loop's own body, each is waited for at once."""

    def __init__(self, plan: GridPlan, loop: b.Loop | None, carried: Collection[_InFlight] = ()) -> None:
        self.plan, self.loop, self.in_flight = plan, loop, list(carried)
        # An MMA has ended since the last was issued, so the threads work on its result under the rest.
        self.is_draining = False

    def through(self, body: b.Body, running: Collection[ir.Value] = ()) -> Iterator[b.Node]:
        """At the end, only `running` are left in flight."""
        for place, node in enumerate(body):
            needed = [entry for entry in self.in_flight if self._must_end_before(entry, node, running)]
            if any(entry.mma.variable for entry in needed):
                yield self._overlapped(body, place)
            elif needed and self.is_draining and (overlapped := self._overlapped(body, place)).values:
                yield overlapped
            yield from self._wait_for(needed)
            yield self._with_inner_waits(node) if node.BODIES else node
            if isinstance(node, b.Mma) and node.is_asynchronous:
                accumulator = self.plan.def_use.dots[node.value].accumulator
                self.in_flight = [replace(x, result=None) if x.result is accumulator else x for x in self.in_flight]
                self.in_flight.append(_InFlight(node, node.variable or node.value))
                self.is_draining = False
                if self.loop is None:
                    yield from self._wait_for(self.in_flight)
        yield from self._wait_for([x for x in self.in_flight if x.is_carried or x.mma.value not in running])

    def _must_end_before(self, entry: _InFlight, node: b.Node, running: Collection[ir.Value]) -> bool:
        mma, dots = entry.mma, self.plan.def_use.dots
        runs_on = mma.value in running and not entry.is_carried
        match node:
            case b.Assign() if runs_on and self.loop and node is _update_of(self.loop):
                return False
            case b.Advance() | b.Ahead() if node in _tail_of(self.loop):
                return not runs_on
            case b.PrepareMma(value, in_place=True, held=None) if dots[value].accumulator is entry.result:
                # One MMA may add to what another of the same shape is still writing.
                matrices, left = self.plan.layouts.matrices, dots[value].left
                is_alike = (matrices[value].instruction, matrices[value].accumulator) == (
                    matrices[mma.value].instruction,
                    matrices[mma.value].accumulator,
                )
                return not (is_alike and matrices[value].is_asynchronous) or left is entry.result
            case b.Loop() | b.If() if any(isinstance(one, b.Mma) for one in b.walk([node])):
                return True
        # The operand of a deferred MMA is overwritten by the next one's.
        overwrites = mma.variable is not None and not {dots[mma.value].left, mma.value}.isdisjoint(defined_values(node))
        return overwrites or entry.result in used_within([node], self.plan)

    def _wait_for(self, needed: Collection[_InFlight]) -> Iterator[b.WaitMma]:
        if not needed:
            return
        count = max(map(self.in_flight.index, needed)) + 1
        ended, self.in_flight = self.in_flight[:count], self.in_flight[count:]
        self.is_draining = not any(entry.is_carried for entry in ended)
        results = tuple(entry.result for entry in ended if entry.result)
        yield b.WaitMma(len(self.in_flight), results, tuple(slot for entry in ended for slot in self._operands(entry)))

    def _operands(self, entry: _InFlight) -> Iterator[b.Slot]:
        for slot in filter(None, (entry.mma.left, entry.mma.right)):
            yield replace(slot, offset=-1) if entry.is_carried and self.loop and self.loop.turns(slot) else slot

    def _overlapped(self, body: b.Body, place: int) -> b.Pin:
        """The f32 tiles that have been worked out under the last MMA, and are needed after it."""
        start = max(n for n, node in enumerate(body[:place]) if isinstance(node, b.Mma))
        later = {held for used in used_within(body[place:], self.plan) for held in self._held_sources(used)}
        defined = (value for node in body[start + 1 : place] for value in defined_values(node))
        return b.Pin(tuple(value for value in defined if value in later and value.dtype == f32))

    def _held_sources(self, value: ir.Value) -> set[ir.Value]:
        """The tiles in registers that reading `value` reads."""
        if self.plan.layouts.computed.get(value):
            return {value}
        operands = ir.operands(expression) if (expression := self.plan.def_use.definitions.get(value)) else ()
        return {source for operand in operands if operand.axes for source in self._held_sources(operand)}

    def _with_inner_waits(self, node: b.Node) -> b.Node:
        if not isinstance(node, b.Loop):
            return node.with_bodies(lambda body: place_mma_waits(self.plan, body))
        variables = {carry.updated: carry.inside for carry in node.source.carries}
        mmas = (mma for mma in node.body if isinstance(mma, b.Mma) and mma.value in node.running)
        carried = [_InFlight(mma, variables[mma.value], is_carried=True) for mma in mmas]
        return replace(
            node,
            peeled=tuple(_Queue(self.plan, node).through(node.peeled)),
            body=tuple(_Queue(self.plan, node, carried).through(node.body, node.running)),
            epilogue=tuple(_Queue(self.plan, node, carried).through(node.epilogue)),
        )


def _update_of(loop: b.Loop) -> b.Node | None:
    """The assignment that ends an iteration. An MMA that runs on only changes its accumulator's name there."""
    return next((node for node in reversed(loop.body) if isinstance(node, b.Assign)), None)


def _tail_of(loop: b.Loop | None) -> list[b.Node]:
    """The steps by which an iteration hands its stages on."""
    tail: list[b.Node] = []
    for node in reversed(loop.body if loop else ()):
        if not isinstance(node, b.Advance | b.Ahead):
            break
        tail.append(node)
    return tail
