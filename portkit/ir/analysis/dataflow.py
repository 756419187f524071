"""What each value and store of a program depends on."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable

from portkit.ir import nodes as ir
from portkit.ir.formulas import names_in


class Dataflow:
    def __init__(self, program: ir.Program) -> None:
        self.program = program
        statements = [statement for grid in program.grids for statement in ir.walk(grid.body)]
        self.definitions = {let.result: let.expression for let in statements if isinstance(let, ir.Let)}
        self.stores = [store for store in statements if isinstance(store, ir.Store)]
        self.loops = [loop for loop in statements if isinstance(loop, ir.Loop)]
        self.branches = [branch for branch in statements if isinstance(branch, ir.Branch)]
        # A carried or merged variable is one of two values, and the control flow decides which.
        self.alternatives: dict[ir.Value, tuple[ir.Value, ir.Value]] = {}
        self._deciders: dict[ir.Value, tuple[ir.Value, ...]] = {}
        along = defaultdict(list)
        for value, node in self.definitions.items():
            if isinstance(node, ir.Positions | ir.TileEdge):
                along[node.axis if isinstance(node, ir.TileEdge) else value.axes[0]].append(value)
        for loop in self.loops:
            for carry in loop.carries:
                self.alternatives[carry.inside] = self.alternatives[carry.result] = (carry.initial, carry.updated)
            for index in [loop.index] if isinstance(loop.index, ir.Value) else along[loop.index]:
                self._deciders[index] = (loop.start, loop.stop)
        self._deciders |= {store.old: ir.uses(store) for store in self.stores if store.old}
        for branch in self.branches:
            for merge in branch.merges:
                self.alternatives[merge.result] = (merge.if_true, merge.if_false)
                self._deciders[merge.result] = (branch.condition,)

    def ancestors(self, values: Iterable[ir.Value], stop_at: Iterable[ir.Value] = ()) -> set[ir.Value]:
        """The values and all that they depend on, but for what lies behind `stop_at`."""
        return _closure(values, lambda value: self._operands(value) + self._deciders.get(value, ()), stop_at)

    def ingredients(self, *values: ir.Value, stop_at: Iterable[ir.Value] = ()) -> set[ir.Value]:
        """The ancestors that go into their arithmetic, without those that only address, choose or bound something."""

        def inputs(one: ir.Value) -> tuple[ir.Value, ...]:
            match self.definitions.get(one):
                case ir.Load():
                    return ()
                case ir.Elementwise("where", operands):
                    return operands[1:]
                case ir.Take(source):
                    return (source,)
            return self._operands(one)

        return _closure(values, inputs, stop_at)

    def _operands(self, value: ir.Value) -> tuple[ir.Value, ...]:
        node = self.definitions.get(value)
        return self.alternatives.get(value, ()) if node is None else ir.operands(node)

    @functools.cached_property
    def loads(self) -> dict[ir.Value, ir.Load]:
        return {value: node for value, node in self.definitions.items() if isinstance(node, ir.Load)}

    def tensors_behind(self, *values: ir.Value) -> set[str]:
        """The tensors whose elements, not just whose indices, the values are made from."""
        return {self.loads[value].tensor.name for value in self.ancestors(values, self.loads) if value in self.loads}

    def names_behind(self, *values: ir.Value) -> set[str]:
        nodes = (self.definitions.get(value) for value in self.ancestors(values, self.loads))
        return {name for node in nodes if isinstance(node, ir.Host) for name in names_in(node.formula)}

    @functools.cached_property
    def tile_loops(self) -> list[ir.Loop]:
        return [loop for loop in self.loops if isinstance(loop.index, ir.LoopAxis)]

    @functools.cached_property
    def scatters(self) -> list[ir.Store]:
        """The plain stores at indices that come from data, where two elements may race for one place."""
        return [store for store in self.stores if not store.atomic and self.tensors_behind(*store.indices)]


def _closure(
    values: Iterable[ir.Value], step: Callable[[ir.Value], Iterable[ir.Value]], stop_at: Iterable[ir.Value]
) -> set[ir.Value]:
    found, pending, stops = set(), list(values), set(stop_at)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += () if value in stops else step(value)
    return found


def reduced_axis(node: ir.Expression) -> ir.Axis | None:
    """The axis along which a node combines elements."""
    return None if isinstance(node, ir.Take) else next(iter(ir.crossed_axes(node)), None)
