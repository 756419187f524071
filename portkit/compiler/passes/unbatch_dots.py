"""Takes each batched `dot` one matrix at a time: in its own program or iteration, or else in a new loop."""

from collections.abc import Iterable
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.passes.tile_whole_axes import is_parallel
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid, spanned_axes
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i64


def unbatch_dots(program: ir.Program, options: Options) -> ir.Program:
    return replace(program, grids=tuple(map(_unbatched, program.grids)))


def _unbatched(grid: ir.Grid) -> ir.Grid:
    while batched := [value for value in DefUse(grid).dots if len(value.axes) > 2]:
        axis = batched[0].axes[0]
        index = ir.Value(i64, (), axis.name if isinstance(axis, ir.LoopAxis) else "batch")
        if isinstance(axis, ir.WholeAxis):
            if axis == ir.UNIT or not is_parallel(DefUse(grid), axis):
                grid = _in_a_loop(grid, batched[0])
                continue
            grid = replace(grid, indices=(index, *grid.indices), extents=(axis.size, *grid.extents))
        indices = tuple(index if one == axis else one for one in grid.indices)
        grid = replace(grid, indices=indices, body=without_dead_values(_Squeezer(axis, index).body(grid.body)))
    return grid


def _in_a_loop(grid: ir.Grid, value: ir.Value) -> ir.Grid:
    def rule(let: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(let, ir.Let) and let.result is value and isinstance(dot := let.expression, ir.Dot)):
            return False
        index, inside, rest = ir.Value(i64, (), "batch"), replace(value), tuple(range(1, len(value.axes)))
        with writer.nested() as body:
            parts = (writer.take(tile, 0, index) for tile in ir.operands(dot))
            matrices = [writer.let(ir.Rearrange(part, rest), part.dtype, part.axes[1:]) for part in parts]
            product = writer.let(ir.with_operands(dot, matrices), value.dtype, value.axes[1:])
            raised = writer.let(ir.Rearrange(product, (None, *range(len(rest)))), value.dtype, (ir.UNIT, *product.axes))
            updated = writer.apply("where", writer.apply("eq", writer.positions(value.axes, 0), index), raised, inside)
        carry = ir.Carry(writer.full(0, value.dtype, value.axes), inside, updated, value)
        bounds = writer.host(0), writer.length(value.axes[0])
        writer.statements.append(ir.Loop(index, *bounds, tuple(body), (carry,), 1, let.location))
        return True

    return rewrite_grid(grid, rule)


class _Squeezer(Copier):
    """Drops an axis from every tile, and puts a scalar index in its place."""

    def __init__(self, axis: ir.Axis, index: ir.Value) -> None:
        super().__init__()
        self.axis, self.index = axis, index
        # What each new view shows: a scalar, or a tile that is not itself a view, with the order of its dimensions.
        self.views: dict[ir.Value, tuple[ir.Value, tuple[int | None, ...]]] = {}

    def shape(self, axes: Iterable[ir.Axis]) -> tuple[ir.Axis, ...]:
        return tuple(axis for axis in axes if axis != self.axis)

    def rearranged(self, value: ir.Value, order: tuple[int | None, ...]) -> ir.Value:
        source, earlier = self.views.get(value, (value, tuple(range(len(value.axes)))))
        order = tuple(None if dim is None else earlier[dim] for dim in order)
        if order == tuple(range(len(source.axes))):
            return source
        axes = tuple(ir.UNIT if dim is None else source.axes[dim] for dim in order)
        view = self.writer.let(ir.Rearrange(source, order) if source.axes else ir.Broadcast(source), source.dtype, axes)
        self.views[view] = source, order
        return view

    def showing(self, value: ir.Value, dims: list[int | None]) -> ir.Value:
        """The copy of `value` over those of the original's dimensions, with UNIT for the axis."""
        kept = [dim for dim, axis in enumerate(value.axes) if axis != self.axis]
        return self.rearranged(self(value), tuple(kept.index(dim) if dim in kept else None for dim in dims))

    def beside(self, value: ir.Value, axes: tuple[ir.Axis, ...]) -> ir.Value:
        """As an operand of what had `axes`. It is a scalar if it can be, as TMA's indices must."""
        if not value.axes:
            return self(value)
        tile = self.showing(value, [dim for dim, axis in enumerate(axes) if axis != self.axis])
        source = self.views.get(tile, (tile,))[0]
        return tile if source.axes else source

    def let(self, let: ir.Let) -> None:
        writer, value, node, shape = self.writer, let.result, let.expression, self.shape(let.result.axes)
        involved = [one for one in (value, *ir.operands(node)) if self.axis in one.axes]
        match node:
            case ir.TileEdge(axis, edge) if axis == self.axis:
                copy = self.index if edge == "start" else writer.apply("add", self.index, writer.host(1))
            case ir.Positions() if involved:
                copy = self.index
            case ir.Rearrange(source, order):
                copy = self.showing(source, [dim for dim in order if dim is None or source.axes[dim] != self.axis])
            case _ if not involved:
                super().let(let)
                return
            case ir.Broadcast(source):
                copy = writer.spread(self.beside(source, value.axes), shape)
            case ir.Dot() if self.axis in value.axes[:-2] and all(x.axes.count(self.axis) == 1 for x in involved):
                copy = writer.let(self.expression(node), value.dtype, shape, value.name)
            case _ if isinstance(node, ir.Collective):
                operands = [self.showing(one, list(range(len(one.axes)))) for one in ir.operands(node)]
                axes = [ir.UNIT if axis == self.axis else axis for axis in value.axes]
                whole = writer.let(ir.with_operands(node, operands), value.dtype, axes, value.name)
                copy = self.rearranged(whole, tuple(dim for dim, axis in enumerate(value.axes) if axis != self.axis))
            case _:
                operands = [self.beside(operand, value.axes) for operand in ir.operands(node)]
                copy = writer.let(ir.with_operands(node, operands), value.dtype, spanned_axes(operands), value.name)
                copy = copy if copy.axes else self.rearranged(copy, (None,) * len(shape))
        self.values[value] = copy

    def store(self, store: ir.Store) -> None:
        *indices, value = (self.beside(operand, store.axes) for operand in ir.uses(store))
        axes, old = self.shape(store.axes), store.old and self.new(store.old)
        if indices and not any(index.axes for index in indices):
            indices[0] = self.writer.spread(indices[0], axes)
        self.writer.statements.append(replace(store, indices=tuple(indices), value=value, axes=axes, old=old))

    def loop(self, loop: ir.Loop) -> None:
        if loop.index == self.axis:
            ends = [loop.start, loop.stop]
            if loop.is_reversed:
                ends = [self.writer.apply("sub", self(end), self.writer.host(1)) for end in reversed(ends)]
            step = -1 if loop.is_reversed else 1
            loop = replace(loop, index=self.index, start=ends[0], stop=ends[1], step=step, is_reversed=False)
        super().loop(loop)
