"""Where a kernel is along each tile axis, and which of the tile's elements exist."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from portkit.backends.triton.arguments import Arguments
from portkit.backends.triton.elementwise import apply
from portkit.backends.triton.lines import Body
from portkit.backends.triton.operands import Binding, Operand, fits, literal, tuple_text, typed
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.dtypes import i32, i64
from portkit.ir.formulas import names_in
from portkit.ir.ranges import exactly
from portkit.ir.variant import Range

_ONE = literal(1, i32)
_BAND_ELEMENTS = 1024


@dataclass(frozen=True)
class Tile:
    start: Operand
    # The end of the whole loop or axis.
    stop: Operand
    positions: Operand
    # None if every element exists.
    exists: Operand | None


def subscript(operand: Operand, order: Sequence[int | None]) -> Operand:
    """With a new axis for each None."""
    if None not in order:
        return operand
    slices = ", ".join("None" if dim is None else ":" for dim in order)
    return replace(operand.respelled(f"{operand.within(Binding.ATOM)}[{slices}]"), simple=operand.simple)


class Axes:
    def __init__(self, body: Body, arguments: Arguments, def_use: DefUse, tiling: Tiling) -> None:
        self._body, self._arguments, self._def_use, self._sizes = body, arguments, def_use, tiling.sizes
        self._blocks: dict[ir.Axis, Operand] = {ir.UNIT: _ONE}
        self._tiles: dict[ir.Axis, Tile] = {}

    def block(self, axis: ir.Axis) -> Operand:
        if axis not in self._blocks:
            self._blocks[axis] = self._arguments.block(_label(axis), self._sizes[axis])
        return self._blocks[axis]

    def shape(self, axes: Sequence[ir.Axis]) -> str:
        return tuple_text([self.block(axis).text for axis in axes])

    def tile(self, axis: ir.Axis) -> Tile:
        if axis not in self._tiles and isinstance(axis, ir.WholeAxis):
            size = self._arguments.host(axis.size, i64)
            self._enter(axis, literal(0, i32), size, ragged=size.bounds.low < self._sizes.get(axis, 1))
        return self._tiles[axis]

    def exists(self, axes: Sequence[ir.Axis], dim: int) -> Operand | None:
        """The mask along `axes[dim]`, with the rank of `axes`."""
        mask = self.tile(axes[dim]).exists
        return mask and subscript(mask, [0 if other == dim else None for other in range(len(axes))])

    def edge(self, node: ir.TileEdge) -> Operand:
        tile = self.tile(node.axis)
        if node.edge == "start":
            return tile.start
        end = apply("add", i64, tile.start, self.block(node.axis))
        return apply("minimum", i64, end, tile.stop) if tile.exists else end

    @contextmanager
    def within_grid(self, grid: ir.Grid, in_turns: bool) -> Iterator[dict[ir.Value, Operand]]:
        """Gives the scalar indices. A program has one tile, or with `in_turns` loops over its share of them."""
        extents = [self._arguments.host(extent, i64) for extent in grid.extents]
        if not in_turns:
            yield self._enter_cell(grid, extents, "tl.program_id(0)")
            return
        turn, tile_count = self._body.names("turn"), self._arguments.tile_count()
        with self._body.block(f"for {turn} in range(tl.program_id(0), {tile_count}, tl.num_programs(0)):"):
            yield self._enter_cell(grid, extents, f"tl.full((), {turn}, tl.int32)")

    def _enter_cell(self, grid: ir.Grid, extents: Sequence[Operand], number: str) -> dict[ir.Value, Operand]:
        """Splits the tile's number among the indices, the last varying fastest."""
        narrow = all(self._is_narrow(index, _ONE, extent) for index, extent in zip(grid.indices, extents, strict=True))
        dtype = i32 if narrow else i64
        tile_id = typed(Operand(number, i32), dtype)
        if self._def_use.dots and [type(index) for index in grid.indices[-2:]] == [ir.LoopAxis] * 2:
            steps = [self._step(index) for index in grid.indices[-2:]]
            counts = (f"tl.cdiv({extent.text}, {step.text})" for extent, step in zip(extents[-2:], steps, strict=True))
            height = max(_BAND_ELEMENTS // steps[0].bounds.high, 1)
            tile_id = Operand(f"_in_bands({tile_id.text}, {', '.join(counts)}, {height})", dtype)
        tile_id = self._body.bind(tile_id, "tile_id") if len(extents) > 1 else tile_id
        scalars = {}
        for place in reversed(range(len(extents))):
            index, extent = grid.indices[place], extents[place]
            step = self._step(index)
            count = extent.text if step.bounds.high == 1 else f"tl.cdiv({extent.text}, {step.text})"
            text = f"{tile_id.text} % {count}" if place else tile_id.text
            if step.bounds.high > 1:
                text += f" * {step.text}"
            size = step.bounds.high
            at = Operand(text, dtype, known=Range(0, max(extent.bounds.high - 1, 0) // size * size, size))
            at = replace(self._body.bind(at, _counter(index)), below=frozenset(self._def_use.ceilings(index)))
            if place:
                self._body.add(f"{tile_id.text} // {count}", tile_id.text)
            if isinstance(index, ir.Value):
                scalars[index] = at
            else:
                self._enter(index, at, extent, ragged=extent.bounds.divisor % size != 0)
        return scalars

    def loop_header(self, loop: ir.Loop, start: Operand, stop: Operand, pipelined: bool) -> tuple[str, Operand]:
        """The `for` line, and its variable."""
        step = self._step(loop.index) if loop.step == 1 else literal(loop.step, i64)
        stride, first, last = step.bounds.low, start.bounds, stop.bounds
        is_narrow = self._is_narrow(loop.index, start, stop, abs(stride)) and start.dtype == stop.dtype == i32
        low, high = (first.low, last.high - 1) if stride > 0 else (last.low + 1, first.high)
        divisor = (first.divisor | abs(stride)) & -(first.divisor | abs(stride))
        ends = [end if is_narrow else typed(end, i64) for end in (start, stop)]
        arguments = ", ".join(one.text for one in (*ends, step)[: 2 if step.text == "1" else 3])
        call = f"range({arguments})" if pipelined else f"tl.range({arguments}, num_stages=1)"
        name = self._body.names(_counter(loop.index))
        counter = Operand(
            name,
            i32 if is_narrow else i64,
            known=Range(low, max(low, high), divisor),
            bare=True,
            simple=True,
            below=frozenset(self._def_use.ceilings(loop.index)),
        )
        return f"for {name} in {call}:", counter

    def enter_loop(self, axis: ir.LoopAxis, counter: Operand, start: Operand, stop: Operand) -> None:
        size = self._sizes[axis]
        self._enter(axis, counter, stop, ragged=bool(start.bounds.divisor % size or stop.bounds.divisor % size))

    def _step(self, index: ir.LoopAxis | ir.Value) -> Operand:
        return _ONE if isinstance(index, ir.Value) else self.block(index)

    def _is_narrow(self, index: ir.LoopAxis | ir.Value, start: Operand, stop: Operand, step: int = 1) -> bool:
        """Whether 32 bits can count to a step past either end, and hold the distance between the ends."""
        step = max(step, self._step(index).bounds.high)
        low, high = min(start.bounds.low, stop.bounds.low, 0), max(start.bounds.high, stop.bounds.high, 0)
        return fits(exactly(high - low + step), i32)

    def _enter(self, axis: ir.Axis, start: Operand, stop: Operand, ragged: bool) -> None:
        block, label, is_whole = self.block(axis), _label(axis), isinstance(axis, ir.WholeAxis)
        positions = Operand(f"tl.arange(0, {block.text})", i32, known=Range(0, block.bounds.high - 1))
        if not is_whole:
            positions = apply("add", i64, start, positions)
            # Only a tile that ends at the greatest i64 could wrap.
            positions = replace(positions, known=positions.known or Range(start.bounds.low, i64.limits[1]))
        positions = replace(positions, below=frozenset(self._def_use.ceilings(axis)))
        positions = self._body.bind(positions, f"{label}_index" if is_whole else label, first=is_whole)
        exists = None
        if ragged:
            exists = self._body.bind(apply("lt", i64, positions, stop), f"{label}_mask", first=is_whole)
        self._tiles[axis] = Tile(start, stop, positions, exists)


def _label(axis: ir.Axis) -> str:
    return axis.name if isinstance(axis, ir.LoopAxis) else "_".join(names_in(axis.size)) or f"n{axis.size}"


def _counter(index: ir.LoopAxis | ir.Value) -> str:
    return f"{index.name}_start" if isinstance(index, ir.LoopAxis) else index.name or "step"
