"""Places a barrier wherever a memory effect conflicts with one that has happened since the last barrier."""

from dataclasses import dataclass, replace
from typing import TypeAlias

from portkit.compiler.block import nodes as b
from portkit.compiler.block.effects import Mode, memory_effects
from portkit.compiler.block.kernel import Kernel
from portkit.ir.nodes import Tensor

_COMMUTING = ({Mode.READ}, {Mode.ATOMIC})


@dataclass(frozen=True)
class _Access:
    memory: b.Buffer | Tensor
    mode: Mode
    # Counted from its pipeline's cursor. None for any.
    stage: int | None = None


_Pending: TypeAlias = frozenset[_Access]


def place_barriers(kernel: Kernel) -> Kernel:
    return replace(kernel, body=_Placer(kernel).body(kernel.body, frozenset())[0])


class _Placer:
    def __init__(self, kernel: Kernel) -> None:
        self.plan, self.offsets = kernel.plan, kernel.offsets

    def body(self, body: b.Body, pending: _Pending) -> tuple[b.Body, _Pending]:
        result: list[b.Node] = []
        for node in body:
            # A barrier that a step ahead needs is wanted even where that step is skipped.
            accesses = self.accesses(node, within=isinstance(node, b.Ahead | b.Fill))
            barrier, pending = self.settled(_anywhere(accesses) if isinstance(node, b.Fill) else accesses, pending)
            node, pending = self.node(node, pending)
            result += [*barrier, node]
        return tuple(result), pending

    def node(self, node: b.Node, pending: _Pending) -> tuple[b.Node, _Pending]:
        match node:
            case b.Barrier(fences_async):
                return node if fences_async else _barrier(pending), frozenset()
            case b.Advance(pipeline):
                return node, frozenset(_moved(access, pipeline, -1) for access in pending)
            case b.OpenPipeline(pipeline):
                return node, frozenset(_moved(access, pipeline, None) for access in pending)
            case b.Loop():
                return self.loop(node, pending)
            case b.Fill(iterations, body) if len(iterations) > 1:
                body, pending = self.repeated(body, pending)
                return replace(node, body=body), pending
            case b.Programs(body, is_persistent=True):
                # Programs need no order in global memory.
                body, pending = self.repeated(body, pending, keeps_tensors=False)
                return replace(node, body=body), pending
        if not node.BODIES:
            return node, pending | {access for access in self.accesses(node) if access.mode is not Mode.ISSUE}
        arms = {name: self.body(arm, pending) for name, arm in zip(node.BODIES, node.bodies, strict=True)}
        skipped = frozenset() if isinstance(node, b.If) else pending
        placed = replace(node, **{name: arm for name, (arm, _) in arms.items()})
        return placed, skipped.union(*(after for _, after in arms.values()))

    def loop(self, loop: b.Loop, pending: _Pending) -> tuple[b.Loop, _Pending]:
        prologue, pending = self.body(loop.prologue, pending)
        peeled, entering = self.body(loop.peeled, pending)
        # What came before a loop is settled before it, not in every iteration.
        inside = [access for node in loop.body for access in self.accesses(node, within=True)]
        outside = frozenset(x for x in entering if not (peeled and _is_staged(x, loop)))
        barrier, _ = self.settled(_anywhere(inside), outside)
        body, leaving = self.repeated(loop.body, frozenset() if barrier else entering)
        # A pipelined loop's own barrier may come early enough to serve.
        if barrier and b.Advance in map(type, body) and self.body(body, entering)[0] == body:
            barrier, leaving = (), leaving | entering
        barrier = barrier and (_barrier(entering),)
        epilogue, leaving = self.body(loop.epilogue, leaving)
        if peeled:
            return replace(
                loop, prologue=prologue, peeled=(*peeled, *barrier), body=body, epilogue=epilogue
            ), leaving | pending
        return replace(loop, prologue=(*prologue, *barrier), body=body, epilogue=epilogue), leaving

    def repeated(self, body: b.Body, pending: _Pending, *, keeps_tensors: bool = True) -> tuple[b.Body, _Pending]:
        """For any number of iterations, none included."""
        while True:
            placed, after = self.body(body, pending)
            carried = frozenset(access for access in after if keeps_tensors or isinstance(access.memory, b.Buffer))
            if carried <= pending:
                return placed, pending
            pending |= carried

    def accesses(self, node: b.Node, *, within: bool = False) -> list[_Access]:
        found = []
        for effect in (x for one in (b.walk([node]) if within else [node]) for x in memory_effects(one, self.plan)):
            if isinstance(slot := effect.memory, Tensor):
                found.append(_Access(slot, effect.mode))
            elif slot.buffer.space is b.Space.SHARED and effect.mode is not Mode.UNORDERED:
                found.append(_Access(slot.buffer, effect.mode, slot.offset % slot.buffer.stages))
        return found

    def settled(self, accesses: list[_Access], pending: _Pending) -> tuple[b.Body, _Pending]:
        """The barrier that they need, if any, and what is pending after it."""
        if any(self.conflict(access, earlier) for access in accesses for earlier in pending):
            return (_barrier(pending),), frozenset()
        return (), pending

    def conflict(self, access: _Access, earlier: _Access) -> bool:
        if access.mode is Mode.LAND or {access.mode, earlier.mode} in _COMMUTING:
            return False
        one, other = access.memory, earlier.memory
        if one is not other and isinstance(one, b.Buffer) and isinstance(other, b.Buffer):
            first, second = self.offsets[one], self.offsets[other]
            return first < second + other.bytes and second < first + one.bytes
        return one == other and (access.stage == earlier.stage or None in (access.stage, earlier.stage))


def _barrier(pending: _Pending) -> b.Barrier:
    written = (access.memory for access in pending if access.mode is not Mode.READ)
    return b.Barrier(any(isinstance(memory, b.Buffer) and memory.is_read_asynchronously for memory in written))


def _anywhere(accesses: list[_Access]) -> list[_Access]:
    return [replace(access, stage=None) for access in accesses]


def _is_staged(access: _Access, loop: b.Loop) -> bool:
    return isinstance(access.memory, b.Buffer) and loop.turns(b.Slot(access.memory))


def _moved(access: _Access, pipeline: b.Pipeline, steps: int | None) -> _Access:
    if not isinstance(access.memory, b.Buffer) or access.memory.pipeline is not pipeline:
        return access
    is_known = steps is not None and access.stage is not None
    return replace(access, stage=((access.stage or 0) + (steps or 0)) % pipeline.stages if is_known else None)
