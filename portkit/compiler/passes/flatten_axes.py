"""Runs an elementwise grid over its dense tensors as one long row, where their own rows are short or misaligned."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse, Slice
from portkit.ir.analysis.exponentials import has_distinct_axes
from portkit.ir.building import FreshNames, Writer
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import boolean, i32, i64
from portkit.ir.formulas import Formula, apply, product
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES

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
        if isinstance(access, ir.Store) and access.atomic:
            return None
        (flat if is_flat else others).update([access.tensor] * bool(axes or is_flat))
    if others and formula_range(shape[-1], variant).high > _LONGEST_ROW_WITH_BROADCASTS:
        return None
    length = product(shape)
    if all(variant.tensor(tensor).small for tensor in flat) and not formula_range(length, variant).fits_i32:
        length = apply("min", length, i32.limits[1])
    axis, writer = ir.LoopAxis(fresh("element")), Writer()

    def body_for(run: int) -> tuple[tuple[ir.Statement, ...], list[Formula]]:
        flattener = _Flattener(axis, [one for one in dimensions if one], shape, length, flat, run)
        flattener.write(grid.body)
        return tuple(flattener.writer.statements), flattener.slow_strides

    # A target's own compiler would not see that a run's elements share their loads.
    run = VECTOR_BYTES // max(def_use.stores[0].tensor.dtype.bytes, 2) if options.capabilities.lowers_to_threads else 1
    body, strides = body_for(run)
    if strides:
        are_long = writer.host(apply(">=", functools.reduce(functools.partial(apply, "min"), strides), run), boolean)
        body = (*writer.statements, ir.Branch(are_long, body, body_for(1)[0], (), grid.location))
    return ir.Grid((axis,), (length,), without_dead_values(body), grid.location)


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
        run: int,
    ) -> None:
        super().__init__()
        writer, self.axis = self.writer, axis
        self.rows = {tensor: replace(tensor, shape=(length,), flattens=tensor) for tensor in flat}
        self.position = writer.let(ir.Positions(), i64, (axis,))
        self.dimensions, self.run = dimensions, run
        self.strides = [apply("min", product(shape[place + 1 :]), length) for place in range(len(shape))]
        self.sizes = shape
        # Those that must be at least as long as a run.
        self.slow_strides: list[Formula] = []
        self.coordinates: dict[_Dimension, ir.Value] = {ir.UNIT: writer.host(0)}
        self.coordinates |= {one: self.coordinate(one, self.position) for one in dimensions}
        self.values |= {index: at for index, at in self.coordinates.items() if isinstance(index, ir.Value)}

    def coordinate(self, dimension: _Dimension, position: ir.Value) -> ir.Value:
        writer, place = self.writer, self.dimensions.index(dimension)
        steps = (
            writer.apply("floordiv", position, writer.host(self.strides[place]))
            if self.sizes[place + 1 :]
            else position
        )
        return writer.apply("mod", steps, writer.host(self.sizes[place])) if place else steps

    def by_runs(self, value: ir.Value, load: ir.Load, dimensions: Sequence[_Dimension]) -> ir.Value:
        """What changes at most once within a thread's run of elements is loaded for the run's two ends alone."""
        writer, axes = self.writer, (self.axis,)
        stride = self.strides[max(map(self.dimensions.index, dimensions))]

        def loaded(position: ir.Value) -> ir.Value:
            indices = tuple(self.coordinate(one, position) for one in dimensions)
            return writer.let(replace(load, indices=indices), value.dtype, axes)

        self.slow_strides += [stride] * (stride not in self.slow_strides)
        run, position = writer.host(self.run), self.position
        first = writer.apply("mul", writer.apply("floordiv", position, run), run)
        left = writer.apply("sub", writer.host(stride), writer.apply("mod", first, writer.host(stride)))
        is_early = writer.apply("lt", writer.apply("mod", position, run), left)
        ends = loaded(first), loaded(writer.apply("add", first, writer.host(self.run - 1)))
        return writer.apply("where", is_early, *ends, name=value.name or f"{load.tensor.name}_tile")

    def slow_dimensions(self, load: ir.Load) -> list[_Dimension]:
        """Those of its indices, if each is a coordinate and none is the last."""
        by_value = {self.coordinates[one]: one for one in self.dimensions[:-1]}
        is_slow = self.run > 1 and all(index in by_value for index in load.indices)
        return [by_value[index] for index in load.indices] if is_slow else []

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
            case ir.Load() if dimensions := self.slow_dimensions(expression):
                self.values[value] = self.by_runs(value, expression, dimensions)
                return
        axes = (self.axis,) if any(operand.axes for operand in ir.operands(expression)) else ()
        self.values[value] = self.writer.let(expression, value.dtype, axes, value.name)

    def store(self, store: ir.Store) -> None:
        flat = ir.Store(
            self.rows[store.tensor], (self.position,), self(store.value), (self.axis,), location=store.location
        )
        self.writer.statements.append(flat)
