"""Scratch tensors through which one grid hands a value to a later one, whatever tiles each of them has."""

from portkit.ir import nodes as ir
from portkit.ir.building import Writer
from portkit.ir.dtypes import i64
from portkit.ir.formulas import apply


class Workspace:
    """It has `value` for every program of `grid`, and with `copies`, that many times over."""

    def __init__(self, grid: ir.Grid, value: ir.Value, name: str, copies: int | None = None) -> None:
        self.grid, self.value = grid, value
        self.scalars = [index for index in grid.indices if isinstance(index, ir.Value)]
        extents = dict(zip(grid.indices, grid.extents, strict=True))
        shape = [extents[index] for index in self.scalars]
        shape += [
            axis.size if isinstance(axis, ir.WholeAxis) else extents[axis] for axis in value.axes if axis != ir.UNIT
        ]
        sizes = [copies] * (copies is not None) + [apply("max", size, 0) for size in shape]
        self.tensor = ir.Tensor(name, value.dtype, tuple(size for size in sizes if size is not None), "scratch")

    def store(self, writer: Writer, *copy: ir.Value) -> None:
        """Of the programs that hold the same elements, only the first writes them."""
        axes = tuple(axis for axis in self.value.axes if axis != ir.UNIT)
        value = writer.aligned(self.value, axes)
        store: ir.Statement = ir.Store(self.tensor, (*copy, *self._indices(writer, axes, 0)), value, axes)
        for index in self.grid.indices:
            if isinstance(index, ir.LoopAxis) and index not in axes:
                is_first = writer.apply("eq", writer.let(ir.TileEdge(index, "start"), i64), writer.host(0))
                store = ir.Branch(is_first, (store,))
        writer.statements.append(store)

    def load(self, writer: Writer, *copies: ir.Axis) -> ir.Value:
        """With an axis for the copies, all of them along it."""
        axes = (*copies, *self.value.axes)
        indices = [*(writer.positions(axes, 0) for _ in copies), *self._indices(writer, axes, len(copies))]
        if not any(index.axes for index in indices):
            scalar = writer.let(ir.Load(self.tensor, tuple(indices)), self.value.dtype)
            return writer.let(ir.Broadcast(scalar), scalar.dtype, axes) if axes else scalar
        return writer.let(ir.Load(self.tensor, tuple(indices)), self.value.dtype, axes, self.value.name)

    def _indices(self, writer: Writer, axes: tuple[ir.Axis, ...], first: int) -> list[ir.Value]:
        return [
            *self.scalars,
            *(writer.positions(axes, dim) for dim in range(first, len(axes)) if axes[dim] != ir.UNIT),
        ]
