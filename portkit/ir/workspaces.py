"""Scratch tensors: how they lie in memory, and how one grid hands a value to a later one through them."""

from dataclasses import replace

from portkit.ir import nodes as ir
from portkit.ir.building import Writer
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Apply, Formula, apply, ceil_div, product
from portkit.ir.ranges import formula_range
from portkit.ir.variant import LINE_BYTES, VECTOR_BYTES, TensorFacts, Variant

# TMA is much slower on rows that straddle cache lines. Padding adds at most an eighth to a row this long.
_LINES_IN_A_LONG_ROW = 8


def allocated_shape(tensor: ir.Tensor) -> tuple[Formula, ...]:
    """The dense shape that a tensor's strides come from. A workspace's rows are padded to vectors, or to lines."""
    if tensor.role != "scratch" or not tensor.shape:
        return tensor.shape
    *rows, length = map(_at_least_zero, tensor.shape)
    per_vector, per_line = VECTOR_BYTES // tensor.dtype.bytes, LINE_BYTES // tensor.dtype.bytes
    in_vectors, in_lines = (apply("*", ceil_div(length, step), step) for step in (per_vector, per_line))
    if not rows:
        return (in_vectors,)
    is_long = apply("min", apply("//", length, _LINES_IN_A_LONG_ROW * per_line), 1)
    return (*rows, apply("max", in_vectors, apply("*", is_long, in_lines)))


def _at_least_zero(size: Formula) -> Formula:
    is_clamped = isinstance(size, Apply) and size.operator == "max" and 0 in size.operands
    return size if is_clamped else apply("max", size, 0)


def with_workspaces(variant: Variant, program: ir.Program) -> Variant:
    """With the facts of the program's scratch tensors, which portkit allocates."""

    def facts(tensor: ir.Tensor) -> TensorFacts:
        small = formula_range(product(allocated_shape(tensor)), variant).fits_i32
        return replace(variant.tensor(tensor), aligned=True, small=small, forward=True)

    workspaces = {tensor.name: facts(tensor) for tensor in program.tensors if tensor.role == "scratch"}
    return replace(variant, tensors=tuple((dict(variant.tensors) | workspaces).items()))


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
