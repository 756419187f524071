"""What a program's values depend on, and what follows from that for its inputs and its rounding."""

import functools
from collections import defaultdict
from collections.abc import Iterable

from portkit.ir import nodes as ir
from portkit.ir.formulas import Formula, names_in


class Flow:
    def __init__(self, program: ir.Program) -> None:
        self.program = program
        statements = [statement for grid in program.grids for statement in ir.walk(grid.body)]
        self.definitions = {let.result: let.expression for let in statements if isinstance(let, ir.Let)}
        self.stores = [store for store in statements if isinstance(store, ir.Store)]
        self.loops = [loop for loop in statements if isinstance(loop, ir.Loop)]
        self._sources: dict[ir.Value, tuple[ir.Value, ...]] = defaultdict(tuple)
        self._sources.update({value: ir.operands(node) for value, node in self.definitions.items()})
        for loop in self.loops:
            for carry in loop.carries:
                self._sources[carry.inside] = self._sources[carry.result] = (carry.initial, carry.updated)
            for index in (loop.index, *self._along(loop.index)):
                if isinstance(index, ir.Value):
                    self._sources[index] = (loop.start, loop.stop)
        for branch in statements:
            for merge in branch.merges if isinstance(branch, ir.Branch) else ():
                self._sources[merge.result] = (merge.if_true, merge.if_false, *ir.uses(branch)[:1])

    def _along(self, axis: ir.LoopAxis | ir.Value) -> list[ir.Value]:
        return [
            value
            for value, node in self.definitions.items()
            if (isinstance(node, ir.Positions) and value.axes[0] == axis)
            or (isinstance(node, ir.TileEdge) and node.axis == axis)
        ]

    def ancestors(self, values: Iterable[ir.Value], stop_at: Iterable[ir.Value] = ()) -> set[ir.Value]:
        """The values and all that they are made from, but for what lies behind `stop_at`."""
        found, pending, stops = set(), list(values), set(stop_at)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += () if value in stops else self._sources[value]
        return found

    @functools.cached_property
    def loads(self) -> dict[ir.Value, ir.Load]:
        return {value: node for value, node in self.definitions.items() if isinstance(node, ir.Load)}

    def tensors_behind(self, *values: ir.Value) -> set[str]:
        """The tensors whose elements, not just whose indices, the values are made from."""
        return {self.loads[value].tensor.name for value in self.ancestors(values, self.loads) if value in self.loads}

    def names_behind(self, *values: ir.Value) -> set[str]:
        nodes = (self.definitions.get(value) for value in self.ancestors(values, self.loads))
        return {name for node in nodes if isinstance(node, ir.Host) for name in names_in(node.formula)}

    def _on_cycles(self, loops: Iterable[ir.Loop]) -> set[ir.Value]:
        """The values on the way from a carry to its own update."""
        return {
            value
            for loop in loops
            for carry in loop.carries
            for value in self.ancestors([carry.updated], [carry.inside])
            if carry.inside in self.ancestors([value], [other.inside for other in loop.carries])
        }

    @functools.cached_property
    def carried(self) -> set[ir.Value]:
        return self._on_cycles(self.loops)

    @functools.cached_property
    def _tile_loops(self) -> list[ir.Loop]:
        return [loop for loop in self.loops if isinstance(loop.index, ir.LoopAxis)]

    @functools.cached_property
    def carried_by_tiles(self) -> set[ir.Value]:
        """Computed once a tile, so that the schedule decides how often they are rounded."""
        return self._on_cycles(self._tile_loops)

    @functools.cached_property
    def tile_dependent(self) -> set[ir.Value]:
        """The values that another tile size changes by more than rounding, such as a running maximum."""
        carries = [carry for loop in self._tile_loops for carry in loop.carries]
        roots = {carry.inside for carry in carries}
        roots |= {value for value, node in self.definitions.items() if isinstance(_tile_axis(node), ir.LoopAxis)}
        finished = [carry.result for carry in carries]
        stored = {store.value for store in self.stores if not store.atomic_add and store.tensor.role != "scratch"}
        return {value for value in self.definitions.keys() - stored if roots & self.ancestors([value], finished)}

    @functools.cached_property
    def scatters(self) -> list[ir.Store]:
        """The plain stores at indices that come from data, where two elements may race for one place."""
        return [store for store in self.stores if not store.atomic_add and self.tensors_behind(*store.indices)]

    @property
    def is_deterministic(self) -> bool:
        return not self.scatters and not any(store.atomic_add and store.tensor.dtype.is_float for store in self.stores)

    @functools.cached_property
    def index_extents(self) -> dict[str, Formula]:
        """For each tensor that holds indices, the size of an axis that they index."""
        accesses: list[ir.Load | ir.Store] = [*self.loads.values(), *self.stores]
        return {
            name: size
            for access in accesses
            for index, size in zip(access.indices, access.tensor.shape, strict=True)
            for name in self.tensors_behind(index)
        }

    @functools.cached_property
    def bound_tensors(self) -> set[str]:
        """The tensors that hold the bounds of loops."""
        return self.tensors_behind(*(bound for loop in self.loops for bound in (loop.start, loop.stop)))

    @functools.cached_property
    def range_tensors(self) -> set[str]:
        """Those of them whose loops take one index at a time."""
        return self.tensors_behind(*(loop.stop for loop in self.loops if isinstance(loop.index, ir.Value)))

    @functools.cached_property
    def each_names(self) -> set[str]:
        """The sizes of which a grid takes one index at a time."""
        pairs = (pair for grid in self.program.grids for pair in zip(grid.indices, grid.extents, strict=True))
        return {name for index, extent in pairs if isinstance(index, ir.Value) for name in names_in(extent)}

    @functools.cached_property
    def range_names(self) -> set[str]:
        """The sizes of which a loop takes one index at a time."""
        return self.names_behind(*(loop.stop for loop in self.loops if isinstance(loop.index, ir.Value)))

    @functools.cached_property
    def dots(self) -> list[ir.Dot]:
        return [node for node in self.definitions.values() if isinstance(node, ir.Dot)]

    @functools.cached_property
    def dot_depth_names(self) -> set[str]:
        """The sizes of the whole axes that take part in a `dot`."""
        axes = (axis for dot in self.dots for axis in dot.left.axes + dot.right.axes)
        return {name for axis in axes if isinstance(axis, ir.WholeAxis) for name in names_in(axis.size)}

    @functools.cached_property
    def serial_names(self) -> set[str]:
        """The sizes that one block walks through: whole axes and loops of tiles."""
        axes = (axis for value in self.definitions for axis in value.axes)
        whole = {name for axis in axes if isinstance(axis, ir.WholeAxis) for name in names_in(axis.size)}
        return whole | self.names_behind(*(loop.stop for loop in self._tile_loops))

    @functools.cached_property
    def quadratic_names(self) -> set[str]:
        """The sizes that a grid tiles and that each of its cells loops over again, as in self-attention."""
        found: set[str] = set()
        for grid in self.program.grids:
            stops = [loop.stop for loop in ir.walk(grid.body) if isinstance(loop, ir.Loop)]
            pairs = zip(grid.indices, grid.extents, strict=True)
            tiled = {name for index, extent in pairs if isinstance(index, ir.LoopAxis) for name in names_in(extent)}
            found |= tiled & self.names_behind(*stops)
        return found


def _tile_axis(node: ir.Expression) -> ir.Axis | None:
    """The axis whose extent decides the node's value."""
    if isinstance(node, ir.Reduce | ir.Scan):
        return node.source.axes[node.dim]
    if isinstance(node, ir.Dot):
        return node.left.axes[1]
    return node.axis if isinstance(node, ir.TileEdge) else None
