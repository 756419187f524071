"""What follows from a program's data flow for its inputs and its rounding."""

import functools
from collections.abc import Iterable

from portkit.ir import nodes as ir
from portkit.ir.analysis.dataflow import Dataflow, reduced_axis
from portkit.ir.formulas import Formula, names_in


class Flow(Dataflow):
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
    def carried_by_tiles(self) -> set[ir.Value]:
        """Computed once a tile, so that the schedule decides how often they are rounded."""
        return self._on_cycles(self.tile_loops)

    @functools.cached_property
    def tile_dependent(self) -> set[ir.Value]:
        """The values that another tile size changes by more than rounding, such as a running maximum."""
        carries = [carry for loop in self.tile_loops for carry in loop.carries]
        roots = {carry.inside for carry in carries}
        roots |= {value for value, node in self.definitions.items() if isinstance(_tile_axis(node), ir.LoopAxis)}
        finished = [carry.result for carry in carries]
        stored = {store.value for store in self.stores if not store.atomic and store.tensor.role != "scratch"}
        return {value for value in self.definitions.keys() - stored if roots & self.ancestors([value], finished)}

    @functools.cached_property
    def rounds_by_tiles(self) -> bool:
        """Whether it narrows what a loop has accumulated so far, as a chunked recurrence does its state."""
        narrowed = (value for value, node in self.definitions.items() if isinstance(node, ir.Cast))
        return any(x.dtype.is_float and x.dtype != x.dtype.compute and x in self.tile_dependent for x in narrowed)

    @property
    def is_deterministic(self) -> bool:
        shows_order = (store.old or (store.atomic == "sum" and store.tensor.dtype.is_float) for store in self.stores)
        return not self.scatters and not any(shows_order)

    @functools.cached_property
    def index_extents(self) -> dict[str, Formula]:
        """For each tensor that holds indices, the size of an axis that they index."""
        accesses: list[ir.Load | ir.Store] = [*self.loads.values(), *self.stores]
        taken = {
            name: axis.size
            for take in self.definitions.values()
            if isinstance(take, ir.Take)
            for index, axis in zip(take.indices, ir.crossed_axes(take), strict=True)
            if isinstance(axis, ir.WholeAxis)
            for name in self.tensors_behind(index)
        }
        return taken | {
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
        return whole | self.names_behind(*(loop.stop for loop in self.tile_loops))

    @functools.cached_property
    def quadratic_names(self) -> set[str]:
        """The sizes that a grid tiles and that each of its programs loops over again, as in self-attention."""
        found: set[str] = set()
        for grid in self.program.grids:
            stops = [loop.stop for loop in ir.walk(grid.body) if isinstance(loop, ir.Loop)]
            pairs = zip(grid.indices, grid.extents, strict=True)
            tiled = {name for index, extent in pairs if isinstance(index, ir.LoopAxis) for name in names_in(extent)}
            found |= tiled & self.names_behind(*stops)
        return found


def _tile_axis(node: ir.Expression) -> ir.Axis | None:
    """The axis whose extent decides the node's value."""
    return node.axis if isinstance(node, ir.TileEdge) else reduced_axis(node)
