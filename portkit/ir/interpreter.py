"""Runs the tile IR in NumPy. This is the definition of what every node means."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from portkit.ir import movement
from portkit.ir import nodes as ir
from portkit.ir.building import identity
from portkit.ir.dtypes import DTYPES, DType, i64
from portkit.ir.formulas import Apply, Formula, evaluate
from portkit.ir.operations import OPERATIONS, Array

_NUMPY = {dtype: np.dtype(getattr(ml_dtypes, dtype.array_name, dtype.array_name)) for dtype in DTYPES.values()}
_FOLDS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}
_ELEMENTS_PER_TILE = 1 << 21
_LONGEST_TILE = 1 << 16


def run(
    program: ir.Program,
    arrays: Sequence[Array],
    values: Mapping[str, int | float],
    *,
    tile: int | Mapping[str, int] | None = None,
    exact: bool = False,
) -> None:
    """Runs `program` on its tensor parameters, in order, and writes the outputs in place.

    `values` has the sizes and run-time scalars. `tile` is every loop's tile size, or some by name; the rest are large.
    With `exact`, every float is a float64 and casts between floats do not round, though fp8 still saturates.
    The array of a float tensor may then be float64 too, to keep the unrounded result.
    """
    Machine(values, exact, tile).run(program, arrays)


def convert(array: Array, dtype: DType) -> Array:
    """The meaning of a cast: rounds to nearest even, and saturates to fp8 and integers."""
    target = _NUMPY[dtype]
    if array.dtype == target:
        return array
    is_float = array.dtype.kind not in "iub"
    if is_float and array.dtype.itemsize < 4:
        array = array.astype(np.float32)
    if dtype.kind == "bool":
        return np.asarray(array != 0)
    if dtype.is_float:
        narrowed = _round_to_odd(_saturate(array.astype(np.float64), dtype)) if dtype.bytes < 4 else array
        return narrowed.astype(target)
    low, high = dtype.limits
    if not is_float:
        return np.asarray(np.clip(array.astype(np.int64), low, high)).astype(target)
    rounded = np.rint(np.nan_to_num(array.astype(np.float64)))
    # The greatest i64 is not a float64, so the top is set apart.
    over = rounded >= float(high)
    return np.where(over, target.type(high), np.where(over, 0, np.maximum(rounded, float(low))).astype(target))


def _saturate(array: Array, dtype: DType) -> Array:
    if dtype.bytes > 1:
        return array
    greatest = float(ml_dtypes.finfo(_NUMPY[dtype]).max)
    return np.asarray(np.clip(array, -greatest, greatest))


def _round_to_odd(array: Array) -> Array:
    """To float32, such that rounding again to a narrower float gives what rounding once would."""
    nearest = array.astype(np.float32)
    truncated = np.where(np.abs(nearest) > np.abs(array), np.nextafter(nearest, np.float32(0)), nearest)
    return np.asarray(truncated.view(np.uint32) | (truncated != array).astype(np.uint32)).view(np.float32)


def _large_tile(grid: ir.Grid, values: Mapping[str, int | float]) -> int:
    tile = _LONGEST_TILE
    for axes in {statement.result.axes for statement in ir.walk(grid.body) if isinstance(statement, ir.Let)}:
        whole = [max(1, evaluate(axis.size, values)) for axis in axes if isinstance(axis, ir.WholeAxis)]
        while tile > 1 and len(whole) < len(axes):
            if math.prod(whole) * tile ** (len(axes) - len(whole)) <= _ELEMENTS_PER_TILE:
                break
            tile //= 2
    return tile


def _wrapped(number: int | float, dtype: DType) -> int:
    low, high = dtype.limits
    return (int(number) - low) % (high - low + 1) + low


def evaluate_wrapping(formula: Formula, values: Mapping[str, int | float]) -> Any:
    """Wraps at every step, as `(seed * 1000003) % n` does in a kernel."""
    if isinstance(formula, Apply):
        formula = Apply(formula.operator, tuple(evaluate_wrapping(operand, values) for operand in formula.operands))
    number = evaluate(formula, values)
    return _wrapped(number, i64) if isinstance(number, int) else number


def _reduce(kind: str, source: Array, dim: int) -> Any:
    if kind == "sum":
        # NumPy sums pairwise only along a contiguous axis.
        return np.expand_dims(np.ascontiguousarray(np.moveaxis(source, dim, -1)).sum(-1, source.dtype), dim)
    if kind == "argmax":
        return source.argmax(dim, keepdims=True) if source.shape[dim] else source.sum(dim, keepdims=True)
    is_float = source.dtype.kind == "f"
    if kind == "max":
        return source.max(dim, keepdims=True, initial=-math.inf if is_float else np.iinfo(source.dtype).min)
    return source.min(dim, keepdims=True, initial=math.inf if is_float else np.iinfo(source.dtype).max)


class Machine:
    """A tile holds only the elements that exist, so a ragged edge is just a shorter array."""

    def __init__(
        self, values: Mapping[str, int | float], exact: bool, tile: int | Mapping[str, int] | None = None
    ) -> None:
        self.values, self.exact, self.tile = values, exact, tile
        self.memory: dict[str, Array] = {}
        self.tiles: dict[ir.Value, Array] = {}
        self.spans: dict[ir.LoopAxis, range] = {}
        self.default_tile = 1
        self.rules: dict[type, Callable[[Any, ir.Value], Any]] = {
            ir.Host: self.host,
            ir.Positions: self.positions,
            ir.TileEdge: lambda node, _: getattr(self.spans[node.axis], node.edge),
            ir.Elementwise: lambda node, _: OPERATIONS[node.operation].meaning(*map(self.tiles.get, node.operands)),
            ir.Cast: self.cast,
            ir.Bitcast: self.bitcast,
            ir.Rearrange: self.rearrange,
            ir.Broadcast: lambda node, result: np.broadcast_to(self.tiles[node.source], self.shape(result.axes)),
            ir.Repeat: lambda node, result: self.tiles[node.source].take(
                np.arange(self.shape(result.axes)[node.dim]) // node.times, node.dim
            ),
            ir.Reduce: lambda node, _: _reduce(node.kind, self.tiles[node.source], node.dim),
            ir.Scan: self.scan,
            ir.Combine: self.combine,
            ir.Take: self.take,
            ir.ArgSort: self.argsort,
            ir.Dot: self.dot,
            ir.ScaledDot: self.dot,
            ir.Load: self.load,
        }

    def run(self, program: ir.Program, arrays: Sequence[Array]) -> None:
        parameters = [tensor for tensor in program.tensors if tensor.role != "scratch"]
        self.memory = {tensor.name: array for tensor, array in zip(parameters, arrays, strict=True)}
        statements = [statement for grid in program.grids for statement in ir.walk(grid.body)]
        folds = {store.tensor: store.atomic for store in statements if isinstance(store, ir.Store) and store.atomic}
        with np.errstate(all="ignore"):
            for tensor in program.tensors:
                if tensor.role == "scratch":
                    # Poisoned, since no target promises what unwritten scratch holds.
                    shape = [max(0, evaluate(size, self.values)) for size in tensor.shape]
                    poison = math.nan if tensor.dtype.is_float else tensor.dtype.limits[1]
                    self.memory[tensor.name] = np.full(shape, poison, self.held_as(tensor.dtype))
                if tensor in folds and tensor.role != "inplace":
                    self.memory[tensor.name][...] = identity(folds[tensor], tensor.dtype)
            for grid in program.grids:
                self.default_tile = self.tile if isinstance(self.tile, int) else _large_tile(grid, self.values)
                self.run_grid(grid)

    def array(self, tensor: ir.Tensor) -> Array:
        return self.memory[tensor.name].reshape(-1) if tensor.flattens else self.memory[tensor.name]

    def held_as(self, dtype: DType) -> np.dtype[Any]:
        return np.dtype(np.float64) if self.exact and dtype.is_float else _NUMPY[dtype]

    def span(self, axis: ir.Axis) -> range:
        return self.spans[axis] if isinstance(axis, ir.LoopAxis) else range(evaluate(axis.size, self.values))

    def shape(self, axes: tuple[ir.Axis, ...]) -> tuple[int, ...]:
        return tuple(len(self.span(axis)) for axis in axes)

    def tile_size(self, axis: ir.LoopAxis, length: int) -> int:
        return self.tile.get(axis.name, self.default_tile) if isinstance(self.tile, Mapping) else self.default_tile

    def steps(self, index: ir.LoopAxis | ir.Value, start: int, stop: int, step: int = 1) -> Iterable[range]:
        """What the index covers at each turn of its loop."""
        if isinstance(index, ir.Value):
            return (range(at, at + 1) for at in range(start, stop, step))
        size = self.tile_size(index, stop - start)
        return (range(at, min(at + size, stop)) for at in range(start, stop, size))

    def move(self, index: ir.LoopAxis | ir.Value, span: range) -> None:
        if isinstance(index, ir.Value):
            self.tiles[index] = np.array(span.start, np.int64)
        else:
            self.spans[index] = span

    def blocks(self, grid: ir.Grid) -> Iterable[tuple[range, ...]]:
        """What each of the grid's indices covers in each block, in the order in which they run."""
        extents = [evaluate(extent, self.values) for extent in grid.extents]
        if any(extent <= 0 for extent in extents):
            return ()
        return itertools.product(*(self.steps(index, 0, n) for index, n in zip(grid.indices, extents, strict=True)))

    def run_grid(self, grid: ir.Grid) -> None:
        for block in self.blocks(grid):
            for index, span in zip(grid.indices, block, strict=True):
                self.move(index, span)
            self.run_body(grid.body)

    def run_body(self, body: tuple[ir.Statement, ...]) -> None:
        for statement in body:
            if isinstance(statement, ir.Let):
                result = self.rules[type(statement.expression)](statement.expression, statement.result)
                self.tiles[statement.result] = np.asarray(result, self.held_as(statement.result.dtype))
            elif isinstance(statement, ir.Store):
                self.store(statement)
            elif isinstance(statement, ir.Loop):
                self.run_loop(statement)
            else:
                taken = bool(self.tiles[statement.condition])
                self.run_body(statement.if_true if taken else statement.if_false)
                for merge in statement.merges:
                    self.tiles[merge.result] = self.tiles[merge.if_true if taken else merge.if_false]

    def run_loop(self, loop: ir.Loop) -> None:
        carried = [self.tiles[carry.initial] for carry in loop.carries]
        spans = self.steps(loop.index, int(self.tiles[loop.start]), int(self.tiles[loop.stop]), loop.step)
        condition = loop.condition
        for span in reversed(list(spans)) if loop.is_reversed else spans:
            self.move(loop.index, span)
            self.tiles.update(zip((carry.inside for carry in loop.carries), carried, strict=True))
            if condition and not self.tiles[condition]:
                break
            self.run_body(loop.body)
            carried = [self.tiles[carry.updated] for carry in loop.carries]
        self.tiles.update(zip((carry.result for carry in loop.carries), carried, strict=True))

    def host(self, node: ir.Host, result: ir.Value) -> Any:
        if result.dtype.is_integer:
            return _wrapped(evaluate_wrapping(node.formula, self.values), result.dtype)
        return np.asarray(float(evaluate(node.formula, self.values))).astype(self.held_as(result.dtype))

    def positions(self, node: ir.Positions, result: ir.Value) -> Array:
        span = self.span(result.axes[0])
        return np.arange(span.start, span.stop)

    def cast(self, node: ir.Cast, result: ir.Value) -> Array:
        source = self.tiles[node.source]
        if self.exact and result.dtype.is_float:
            return _saturate(source.astype(np.float64), result.dtype)
        return convert(source, result.dtype)

    def bitcast(self, node: ir.Bitcast, result: ir.Value) -> Array:
        return convert(self.tiles[node.source], node.source.dtype).view(_NUMPY[result.dtype])

    def rearrange(self, node: ir.Rearrange, result: ir.Value) -> Array:
        source = self.tiles[node.source]
        kept = [dim for dim in node.order if dim is not None]
        moved = source.transpose(kept + [dim for dim in range(source.ndim) if dim not in kept])
        return moved.reshape([1 if dim is None else source.shape[dim] for dim in node.order])

    def scan(self, node: ir.Scan, result: ir.Value) -> Array:
        # Targets scan as a tree. A float32 running sum would be far less accurate than they are.
        return np.cumsum(
            self.tiles[node.source], node.dim, np.float64 if result.dtype.is_float else _NUMPY[result.dtype]
        )

    def combine(self, node: ir.Combine, result: ir.Value) -> Array:
        combiner, parts = node.combiner, [np.moveaxis(self.tiles[one], node.dim, 0).copy() for one in node.sources]
        for places, partners in movement.scan_steps(len(parts[0]), node.kind == "reverse"):
            for first, then, part in zip(combiner.firsts, combiner.thens, parts, strict=True):
                self.tiles[first], self.tiles[then] = part[partners], part[places]
            self.run_body(combiner.body)
            for part, combined in zip(parts, combiner.results, strict=True):
                part[places] = self.tiles[combined]
        scanned = np.moveaxis(parts[node.part], 0, node.dim)
        last = np.array(len(parts[0]) - 1)
        return movement.take(scanned, [node.dim], [last], self.shape(result.axes)) if node.kind == "reduce" else scanned

    def take(self, node: ir.Take, result: ir.Value) -> Array:
        indices = [self.tiles[index] for index in node.indices]
        return movement.take(self.tiles[node.source], node.dims, indices, self.shape(result.axes))

    def argsort(self, node: ir.ArgSort, result: ir.Value) -> Array:
        order = movement.argsort(self.tiles[node.source], node.dim, node.descending)
        return order[tuple(map(slice, self.shape(result.axes)))]

    def dot(self, node: ir.Dot, result: ir.Value) -> Any:
        # Sums of i8 products are exact in float64, which has a fast matmul.
        working = self.held_as(result.dtype) if result.dtype.is_float else np.dtype(np.float64)
        product = self.tiles[node.left].astype(working) @ self.tiles[node.right].astype(working)
        if result.dtype.is_integer:
            product = product.astype(np.int64).astype(_NUMPY[result.dtype])
        if isinstance(node, ir.ScaledDot):
            codes = [np.where(self.tiles[scale] == 255, np.nan, self.tiles[scale] - 127.0) for scale in node.scales]
            product = (product * np.exp2(codes[0] + codes[1])).astype(working)
        return self.tiles[node.accumulator] + product

    def address(self, tensor: ir.Tensor, indices: tuple[ir.Value, ...]) -> tuple[list[Array], Array | None]:
        """The indices, and which of them are in range unless all are."""
        arrays, inside = [self.tiles[index] for index in indices], None
        for array, size in zip(arrays, self.array(tensor).shape, strict=True):
            fits = (array >= 0) & (array < size)
            if not fits.all():
                inside = fits if inside is None else inside & fits
        return arrays, inside

    def load(self, node: ir.Load, result: ir.Value) -> Any:
        memory = self.array(node.tensor)
        indices, inside = self.address(node.tensor, node.indices)
        if inside is None:
            return memory[tuple(indices)]
        tile = np.zeros(self.shape(result.axes), memory.dtype)
        inside = np.broadcast_to(inside, tile.shape)
        tile[inside] = memory[tuple(np.broadcast_to(index, tile.shape)[inside] for index in indices)]
        return tile

    def store(self, store: ir.Store) -> None:
        memory, value = self.array(store.tensor), self.tiles[store.value]
        indices, inside = self.address(store.tensor, store.indices)
        if value.dtype != memory.dtype:
            value = value if memory.dtype == np.float64 else convert(value, store.tensor.dtype)
        shape = self.shape(store.axes)
        value = np.broadcast_to(value, shape)
        if inside is not None:
            inside = np.broadcast_to(inside, shape)
            indices, value = [np.broadcast_to(index, shape)[inside] for index in indices], value[inside]
        if store.atomic and store.old:
            self.tiles[store.old] = old = np.zeros(shape, self.held_as(store.old.dtype))
            old[... if inside is None else inside] = _fold_in_turn(_FOLDS[store.atomic], memory, indices, value)
        elif store.atomic:
            _FOLDS[store.atomic].at(memory, tuple(indices), value)
        else:
            memory[tuple(indices)] = value


def _fold_in_turn(fold: np.ufunc, memory: Array, indices: Sequence[Array], value: Array) -> Array:
    """Gives what each element found."""
    places, found = [np.broadcast_to(index, value.shape) for index in indices], np.empty(value.shape, memory.dtype)
    for element in np.ndindex(value.shape):
        place = tuple(index[element] for index in places)
        found[element] = memory[place]
        memory[place] = fold(memory[place], value[element])
    return found
