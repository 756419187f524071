"""Runs an elementwise grid over its dense tensors as one long row, where their own rows are short or misaligned."""

from collections.abc import Sequence
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse, Slice
from portkit.ir.analysis.exponentials import has_distinct_axes
from portkit.ir.building import FreshNames
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i32, i64
from portkit.ir.formulas import Formula, apply, product
from portkit.ir.ranges import formula_range

# Other operands are then found by division, which costs more than a longer row wastes.
_LONGEST_ROW_WITH_BROADCASTS = 512
_Dimension = ir.Axis | ir.Value


def flatten_axes(program: ir.Program, options: Options) -> ir.Program:
    fresh = FreshNames(program)
    return replace(program, grids=tuple(_flattened(DefUse(grid), options, fresh) or grid for grid in program.grids))


def _flattened(def_use: DefUse, options: Options, fresh: FreshNames) -> ir.Grid | None:
    grid, variant = def_use.grid, options.variant
    kinds = ir.Host | ir.Positions | ir.Elementwise | ir.Cast | ir.Bitcast | ir.Rearrange | ir.Broadcast | ir.Load
    is_elementwise = len(def_use.lets) + len(def_use.stores) == len(def_use.statements) and all(
        isinstance(expression, kinds) and has_distinct_axes(value) for value, expression in def_use.definitions.items()
    )
    is_scheduled = any(isinstance(axis, ir.LoopAxis) and axis.name in options.schedule.tiles for axis in grid.indices)
    if not is_elementwise or is_scheduled or not def_use.stores:
        return None
    dimensions, shape = _dimensions(def_use, def_use.stores[0]), def_use.stores[0].tensor.shape
    is_whole = all(
        one is not None and def_use.ceilings(one) == {size} for one, size in zip(dimensions, shape, strict=True)
    )
    if not (is_whole and len(set(dimensions)) == len(dimensions) and set(grid.indices) <= set(dimensions)):
        return None
    flat, others = set[ir.Tensor](), set[ir.Tensor]()
    for access, axes in def_use.accesses():
        is_flat = (_dimensions(def_use, access), access.tensor.shape) == (dimensions, shape) and variant.tensor(
            access.tensor
        ).dense
        if not is_flat and (isinstance(access, ir.Store) or len(access.indices) >= len(shape)):
            return None
        if isinstance(access, ir.Store) and access.atomic_add:
            return None
        (flat if is_flat else others).update([access.tensor] * bool(axes or is_flat))
    if others and formula_range(shape[-1], variant).high > _LONGEST_ROW_WITH_BROADCASTS:
        return None
    length = product(shape)
    if all(variant.tensor(tensor).small for tensor in flat) and not formula_range(length, variant).fits_i32:
        length = apply("min", length, i32.limits[1])
    flattener = _Flattener(ir.LoopAxis(fresh("element")), [one for one in dimensions if one], shape, length, flat)
    flattener.write(grid.body)
    return ir.Grid((flattener.axis,), (length,), without_dead_values(tuple(flattener.writer.statements)), grid.location)


def _dimensions(def_use: DefUse, access: ir.Load | ir.Store) -> list[_Dimension | None]:
    def dimension(index: ir.Value) -> _Dimension | None:
        along = def_use.as_slice(index)
        return (
            index.axes[along.dim]
            if along and along == Slice(along.dim)
            else index
            if index in def_use.grid.indices
            else None
        )

    return list(map(dimension, access.indices))


class _Flattener(Copier):
    def __init__(
        self,
        axis: ir.LoopAxis,
        dimensions: Sequence[_Dimension],
        shape: Sequence[Formula],
        length: Formula,
        flat: set[ir.Tensor],
    ) -> None:
        super().__init__()
        writer, self.axis = self.writer, axis
        self.rows = {tensor: replace(tensor, shape=(length,), flattens=tensor) for tensor in flat}
        self.position = writer.let(ir.Positions(), i64, (axis,))
        self.coordinates: dict[_Dimension, ir.Value] = {ir.UNIT: writer.host(0)}
        for place, dimension in enumerate(dimensions):
            stride = apply("min", product(shape[place + 1 :]), length)
            steps = (
                writer.apply("floordiv", self.position, writer.host(stride)) if shape[place + 1 :] else self.position
            )
            self.coordinates[dimension] = writer.apply("mod", steps, writer.host(shape[place])) if place else steps
        self.values |= {index: at for index, at in self.coordinates.items() if isinstance(index, ir.Value)}

    def let(self, let: ir.Let) -> None:
        value, expression = let.result, self.expression(let.expression)
        match expression:
            case ir.Positions():
                self.values[value] = self.coordinates[value.axes[0]]
                return
            case ir.Rearrange(source) | ir.Broadcast(source):
                self.values[value] = source
                return
            case ir.Load(tensor) if tensor in self.rows:
                expression = ir.Load(self.rows[tensor], (self.position,))
        axes = (self.axis,) if any(operand.axes for operand in ir.operands(expression)) else ()
        self.values[value] = self.writer.let(expression, value.dtype, axes, value.name)

    def store(self, store: ir.Store) -> None:
        flat = ir.Store(
            self.rows[store.tensor], (self.position,), self(store.value), (self.axis,), location=store.location
        )
        self.writer.statements.append(flat)
