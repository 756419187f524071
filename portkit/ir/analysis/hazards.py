"""The places where a program's result could come to depend on its tile sizes, or on the order of its blocks.

Some are mistakes by their data flow alone. For the others, `counterexamples` looks for an input that shows one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from portkit.ir import nodes as ir
from portkit.ir.analysis.dataflow import Dataflow, reduced_axis
from portkit.support.diagnostics import Location

# What combines the results of two tiles, and what may stand between a tile's result and that.
_COMBINERS = {"sum": ("add", "sub"), "max": ("maximum",), "min": ("minimum",)}
_SCALINGS = ("mul", "div", "neg")


class Kind(Enum):
    """From the likeliest cause of a wrong result to the least likely."""

    # A store that pairs each element of a tile with every other.
    OUTER_STORE = auto()
    # An update of an output that nothing has written yet.
    UNSET_UPDATE = auto()
    # A reduction along a tiled axis, whose result does not go straight into the same reduction over the tiles.
    REDUCTION = auto()
    # A carry or an atomic addition that takes no part of the tile, and so counts tiles.
    ONCE_A_TILE = auto()
    ARGMAX = auto()
    SCAN = auto()
    COMBINE = auto()
    # A `break` from a loop of tiles.
    BREAK = auto()
    # A use, inside a loop, of what it has accumulated so far.
    RUNNING_VALUE = auto()
    EDGE = auto()
    ACCUMULATION = auto()
    # A load from a tensor that the same grid writes.
    READ_OF_WRITTEN = auto()


@dataclass(frozen=True)
class Hazard:
    kind: Kind
    location: Location | None
    # The names of the tensors that it can reach, directly or through others.
    reaches: frozenset[str]
    axis: ir.LoopAxis | None = None
    # Whether the axis is a grid's, whose tiles cannot be combined in a variable.
    is_parallel: bool = False
    # The operation, or the tensor.
    subject: str = ""
    is_mistake: bool = False


def find_hazards(flow: Dataflow) -> list[Hazard]:
    found = [hazard for grid in flow.program.grids for hazard in _Finder(flow, grid).hazards()]
    return sorted(found, key=lambda hazard: (not hazard.is_mistake, hazard.kind.value))


@dataclass(frozen=True)
class _Write:
    store: ir.Store
    enclosing: tuple[ir.Loop | ir.Branch, ...]
    # All that decides what it stores, where, and whether.
    ancestors: set[ir.Value]


class _Finder:
    def __init__(self, flow: Dataflow, grid: ir.Grid) -> None:
        self.flow, self.grid = flow, grid
        statements = list(ir.walk(grid.body))
        self.lets = [let for let in statements if isinstance(let, ir.Let)]
        self.loops = {loop.index: loop for loop in statements if isinstance(loop, ir.Loop)}
        self.writes = list(self._writes(grid.body, ()))
        written = {write.store.tensor for write in self.writes}
        self.rereads = {
            let.result: let
            for let in self.lets
            if isinstance(let.expression, ir.Load) and let.expression.tensor in written
        }

    def _writes(self, body: tuple[ir.Statement, ...], enclosing: tuple[ir.Loop | ir.Branch, ...]) -> Iterator[_Write]:
        for statement in body:
            if isinstance(statement, ir.Store):
                controls = [value for outer in enclosing for value in _controls(outer)]
                yield _Write(statement, enclosing, self._ancestors(*ir.uses(statement), *controls))
            elif isinstance(statement, ir.Loop):
                yield from self._writes(statement.body, (*enclosing, statement))
            elif isinstance(statement, ir.Branch):
                yield from self._writes(statement.if_true + statement.if_false, (*enclosing, statement))

    def _ancestors(self, *values: ir.Value) -> set[ir.Value]:
        """With the bounds of the loops that they come out of."""
        found = self.flow.ancestors(values)
        ended = [loop for loop in self.loops.values() if any(carry.result in found for carry in loop.carries)]
        return found | self.flow.ancestors(bound for loop in ended for bound in _controls(loop))

    def hazards(self) -> Iterator[Hazard]:
        for let in self.lets:
            node = let.expression
            if isinstance(axis := reduced_axis(node), ir.LoopAxis) and not self._has_one_element(axis):
                yield self._partial_result(let, axis)
            elif isinstance(node, ir.TileEdge):
                yield self._hazard(Kind.EDGE, let.location, let.result, node.axis, node.edge)
            elif isinstance(node, ir.Load) and let.result in self.rereads:
                yield self._hazard(Kind.READ_OF_WRITTEN, let.location, let.result, subject=node.tensor.name)
        for loop in self.loops.values():
            if isinstance(loop.index, ir.LoopAxis):
                yield from self._carries(loop, loop.index)
        for write in self.writes:
            yield from self._store_hazards(write)

    def _hazard(
        self,
        kind: Kind,
        location: Location | None,
        origin: ir.Value | ir.Store,
        axis: ir.LoopAxis | None = None,
        subject: str = "",
    ) -> Hazard:
        stores = [write.store for write in self.writes if origin is write.store or origin in write.ancestors]
        reached = {store.tensor.name for store in stores}
        if any(load.tensor.name in reached for load in self.flow.loads.values()):
            reached = {store.tensor.name for store in self.flow.stores}
        return Hazard(kind, location, frozenset(reached), axis, axis in self.grid.indices, subject)

    def _has_one_element(self, axis: ir.LoopAxis) -> bool:
        return (axis, 1) in zip(self.grid.indices, self.grid.extents, strict=True)

    def _partial_result(self, let: ir.Let, axis: ir.LoopAxis) -> Hazard:
        node = let.expression
        name: str = node.kind if isinstance(node, ir.Reduce) else "dot" if isinstance(node, ir.Dot) else "cumsum"
        kind = {"argmax": Kind.ARGMAX, "cumsum": Kind.SCAN}.get(name, Kind.REDUCTION)
        if isinstance(node, ir.Combine):
            name, kind = "reduce" if node.kind == "reduce" else "scan", Kind.COMBINE
        is_mistake = self._is_never_combined(let.result, axis)
        if kind is Kind.REDUCTION and not is_mistake and self._is_accumulated(let, axis):
            terms = self.flow.ancestors(ir.operands(node)[:2])
            kind = Kind.RUNNING_VALUE if terms & self._running(axis) else Kind.ACCUMULATION
        return replace(self._hazard(kind, let.location, let.result, axis, name), is_mistake=is_mistake)

    def _running(self, axis: ir.LoopAxis) -> set[ir.Value]:
        return {carry.inside for carry in self.loops[axis].carries} if axis in self.loops else set()

    def _is_never_combined(self, partial: ir.Value, axis: ir.LoopAxis) -> bool:
        """Whether it is stored, or kept past its loop, with nothing that could tell of the other tiles."""
        loop = self.loops.get(axis)
        writes = [write for write in self.writes if not loop or any(outer is loop for outer in write.enclosing)]
        # The tile's edges, what the loop carries, and what it has stored.
        of_others = {value for value in self.flow.definitions if self._is_edge(value, axis)} | self._running(axis)
        if loop:
            written = {write.store.tensor for write in writes}
            of_others |= {value for value in self.rereads if self.flow.loads[value].tensor in written}
        sinks = [(carry.updated, self._ancestors(carry.updated)) for carry in (loop.carries if loop else ())]
        for write in writes:
            conditions = [outer.condition for outer in write.enclosing if isinstance(outer, ir.Branch)]
            if not write.store.atomic and not self._varies_with(axis, self.flow.ancestors(conditions)):
                sinks.append((write.store.value, write.ancestors))
        return any(not known & of_others and partial in self.flow.ingredients(value) for value, known in sinks)

    def _is_edge(self, value: ir.Value, axis: ir.LoopAxis) -> bool:
        return isinstance(node := self.flow.definitions.get(value), ir.TileEdge) and node.axis == axis

    def _is_accumulated(self, let: ir.Let, axis: ir.LoopAxis) -> bool:
        node = let.expression
        kind = node.kind if isinstance(node, ir.Reduce) else "sum"
        if isinstance(node, ir.Dot) and self.flow.ingredients(node.accumulator) & self._running(axis):
            return True
        alike = {let.result}
        for user in self.lets:
            if alike.isdisjoint(ir.uses(user)):
                continue
            match user.expression:
                case ir.Elementwise(operation) if operation in _COMBINERS[kind]:
                    return True
                case ir.Elementwise(operation) if operation in _SCALINGS:
                    alike.add(user.result)
                case ir.Rearrange() | ir.Cast() | ir.Broadcast():
                    alike.add(user.result)
                case ir.Reduce(other) if other == kind:
                    alike.add(user.result)
        return any(write.store.atomic == kind and write.store.value in alike for write in self.writes)

    def _carries(self, loop: ir.Loop, axis: ir.LoopAxis) -> Iterator[Hazard]:
        for carry in loop.carries:
            if carry.is_condition:
                stored = frozenset(store.tensor.name for store in self.flow.stores)
                yield Hazard(Kind.BREAK, loop.location, stored, axis)
            elif not self._varies_with(axis, self.flow.ancestors([carry.updated])):
                yield self._hazard(Kind.ONCE_A_TILE, loop.location, carry.result, axis, carry.inside.name)
        for write in self.writes:
            if any(outer is loop for outer in write.enclosing) and write.ancestors & self._running(axis):
                yield self._hazard(Kind.RUNNING_VALUE, write.store.location, write.store, axis)

    def _varies_with(self, axis: ir.LoopAxis, values: set[ir.Value]) -> bool:
        return any(axis in value.axes or self._is_edge(value, axis) for value in values)

    def _store_hazards(self, write: _Write) -> Iterator[Hazard]:
        store = write.store
        tiled = [axis for axis in store.axes if isinstance(axis, ir.LoopAxis)]
        for axis in {axis for axis in tiled if tiled.count(axis) > 1}:
            yield Hazard(
                Kind.OUTER_STORE, store.location, frozenset(), axis, subject=store.tensor.name, is_mistake=True
            )
        if self._updates_what_is_unset(write):
            yield Hazard(Kind.UNSET_UPDATE, store.location, frozenset(), subject=store.tensor.name, is_mistake=True)
        if store.atomic or write.ancestors & self.rereads.keys():
            loops = [outer.index for outer in write.enclosing if isinstance(outer, ir.Loop)]
            for index in (*self.grid.indices, *loops):
                if isinstance(index, ir.LoopAxis) and not self._varies_with(index, write.ancestors):
                    yield self._hazard(Kind.ONCE_A_TILE, store.location, store, index, store.tensor.name)

    def _updates_what_is_unset(self, write: _Write) -> bool:
        """`out[i] += ...` as the first store to a tensor that starts undefined."""
        store, flow = write.store, self.flow
        stores = [other for other in flow.stores if other.tensor == store.tensor]
        if store.tensor.role == "inplace" or stores[0] is not store or any(other.atomic for other in stores):
            return False
        selections = [value for value, node in flow.definitions.items() if getattr(node, "operation", "") == "where"]
        read = flow.ingredients(store.value, stop_at=[*selections, *flow.alternatives])
        is_always = not any(isinstance(outer, ir.Branch) for outer in write.enclosing)
        loads = (flow.loads[value] for value in read & self.rereads.keys())
        return is_always and any(
            load.tensor == store.tensor and all(map(self._is_same, load.indices, store.indices)) for load in loads
        )

    def _is_same(self, one: ir.Value, other: ir.Value) -> bool:
        """Pure expressions are shared, but each subscript loads its indices anew."""
        first, second = self.flow.definitions.get(one), self.flow.definitions.get(other)
        if one is other or first is None or second is None or one.axes != other.axes:
            return one is other
        operands = ir.operands(first)
        return (
            type(first) is type(second)
            and len(operands) == len(ir.operands(second))
            and first == ir.with_operands(second, operands)
            and all(map(self._is_same, operands, ir.operands(second)))
        )


def _controls(statement: ir.Loop | ir.Branch) -> tuple[ir.Value, ...]:
    return (statement.start, statement.stop) if isinstance(statement, ir.Loop) else (statement.condition,)
