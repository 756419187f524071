"""Walks a program, keeping an interval for each value and for each element of memory."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from portkit.checking.flow import Flow
from portkit.checking.oracle import elementwise, intervals, movement, reductions
from portkit.checking.oracle.intervals import Interval, finite, format_of, hull, loosen, point, select
from portkit.ir import nodes as ir
from portkit.ir.building import identity
from portkit.ir.dtypes import DType, f32, f64
from portkit.ir.formulas import evaluate
from portkit.ir.interpreter import evaluate_wrapping
from portkit.ir.operations import Array
from portkit.runtime.arrays import numpy_dtype

_MOST_STATEMENTS = 150_000
# Of one tile's atomic additions whose place rounding decides.
_MOST_UNSURE = 20_000


class Undecidable(Exception):
    """No bounds can be given: the message says why."""


@dataclass(frozen=True)
class Expected:
    """What one written tensor may hold after a call."""

    bounds: Interval
    # The elements of an output that the spec never stores to.
    untouched: Array


@dataclass(frozen=True)
class Reading:
    """How the oracle reads a spec."""

    grid_tile: int
    loop_tile: int
    # The bounds also hold what would come of never rounding, which is what an author's reference computes.
    spans_unrounded: bool = False
    # An accumulator that the spec keeps in 16 bits or fewer may lose what that loses.
    forgives_accumulators: bool = True


def expect(
    flow: Flow, arrays: Mapping[str, Array], values: Mapping[str, int | float], reading: Reading
) -> dict[str, Expected]:
    """`arrays` has the inputs by name."""
    with np.errstate(all="ignore"):
        machine = _Machine(flow, arrays, values, reading)
        for grid in flow.program.grids:
            machine.run_grid(grid)
    written = (tensor.name for tensor in flow.program.tensors if tensor.role in ("output", "inplace"))
    return {name: Expected(machine.memory[name].bounds, machine.memory[name].untouched) for name in written}


class _Memory:
    """One tensor."""

    def __init__(self, dtype: DType, start: Interval, is_set: bool) -> None:
        self.dtype, self.bounds = dtype, Interval(start.low.copy(), start.high.copy())
        self.shape: tuple[int, ...] = start.low.shape
        self.untouched = np.full(start.low.shape, not is_set)
        self.hits: dict[int, Array] = {}
        # Of the atomic additions to each element: how many, and the sum of their sizes.
        self.terms, self.sizes = np.zeros(start.low.shape), np.zeros(start.low.shape)
        self._added_to: Interval | None = None

    def address(self, indices: Sequence[Interval], shape: Sequence[int]) -> tuple[Array, Array]:
        """Each element's flat place, and whether it is in range."""
        flat, inside = np.zeros(shape, np.int64), np.ones(shape, bool)
        for index, size in zip(indices, self.shape, strict=True):
            flat, inside = flat * size + index.low, inside & (index.low >= 0) & (index.low < size)
        return np.asarray(flat), np.asarray(inside)

    def load(self, indices: Sequence[Interval], shape: Sequence[int]) -> Interval:
        if not self.untouched.size:
            return point(np.zeros(shape, self.bounds.low.dtype))
        flat, inside = self.address(indices, shape)
        tile = self.bounds.map(lambda end: np.where(inside, end.take(flat, mode="clip"), end.dtype.type(0)))
        for index in indices:
            tile = tile.forget(index.varies)
        return Interval(tile.low, tile.low) if tile.is_exact else tile

    def store(self, store: ir.Store, indices: Sequence[Interval], tile: Interval, may_race: bool) -> None:
        flat, inside = self.address(indices, tile.low.shape)
        if not all(index.is_exact for index in indices):
            unsure = np.any([np.broadcast_to(index.varies, flat.shape) for index in indices], axis=0)
            if store.atomic != "sum" or np.count_nonzero(unsure) > _MOST_UNSURE:
                self.bounds, self.untouched = self.bounds.forget(True), np.zeros_like(self.untouched)
                return
            places = [index.map(lambda end: np.broadcast_to(end, unsure.shape)[unsure]) for index in indices]
            self._maybe_add(places, tile.map(lambda end: end[unsure]))
            inside = inside & ~unsure
        flat, tile = flat[inside], tile.map(lambda end: end[inside])
        self.untouched.put(flat, False)
        if store.atomic in ("max", "min"):
            was_unknown = np.array(self.bounds.unknown)
            was_unknown.put(flat[tile.unknown], True)
            for memory, end in ((self.bounds.low, tile.low), (self.bounds.high, tile.high)):
                (np.maximum if store.atomic == "max" else np.minimum).at(memory.reshape(-1), flat, end)
            self.bounds = self.bounds.forget(was_unknown)
            return
        if store.atomic:
            self._begin_adding()
            np.add.at(self.terms.reshape(-1), flat, 1)
            np.add.at(self.sizes.reshape(-1), flat, tile.map(lambda end: end.astype(np.float64)).magnitude)
        elif may_race:
            hits = self.hits.setdefault(id(store), np.zeros(self.untouched.size, np.int64))
            np.add.at(hits, flat, 1)
            tile = tile.forget(hits[flat] > 1)
        for memory, end in ((self.bounds.low, tile.low), (self.bounds.high, tile.high)):
            if store.atomic:
                np.add.at(memory.reshape(-1), flat, end)
            else:
                memory.put(flat, end)

    def _maybe_add(self, places: Sequence[Interval], terms: Interval) -> None:
        """Each term may or may not be added to each element that its indices could name."""
        self._begin_adding()
        terms = hull(terms, point(np.zeros_like(terms.low)))
        for n, size in enumerate(terms.map(lambda end: end.astype(np.float64)).magnitude):
            box = tuple(slice(max(int(place.low[n]), 0), max(int(place.high[n]) + 1, 0)) for place in places)
            self.bounds.low[box] += terms.low[n]
            self.bounds.high[box] += terms.high[n]
            self.terms[box] += 1
            self.sizes[box] += size
            self.untouched[box] = False

    def _begin_adding(self) -> None:
        """An integer that is not known exactly may wrap, so what it holds counts among the terms."""
        if not self.dtype.is_float and self.bounds is not self._added_to:
            held = self.bounds.map(lambda end: end.astype(np.float64)).magnitude
            self.sizes += np.where(self.bounds.varies, np.where(held >= self.dtype.limits[1], np.inf, held), 0)
            self._added_to = self.bounds

    def round_additions(self) -> None:
        """Charges a grid's atomic additions for their rounding, in whatever order they came."""
        if not self.terms.any():
            return
        if self.dtype.is_float:
            # What the element held before is no larger than the total and the terms together.
            sizes, error = point(2 * self.sizes + self.bounds.magnitude), reductions.growth(self.terms, self.dtype)
            limits = format_of(self.dtype)
            underflow = self.terms * limits.smallest_normal * (1 if self.dtype.bytes > 2 else 2 * limits.roundoff)
            added = reductions.with_summing_error(loosen(self.bounds, 0, underflow), sizes, error, self.dtype)
        else:
            may_wrap = (self.bounds.low != self.bounds.high) & (self.sizes > self.dtype.limits[1])
            added = self.bounds.forget(may_wrap | np.isinf(self.sizes))
        self.bounds = select(self.terms > 0, added, self.bounds).map(np.array)
        self.terms, self.sizes = np.zeros_like(self.terms), np.zeros_like(self.sizes)


class _Machine:
    def __init__(
        self, flow: Flow, arrays: Mapping[str, Array], values: Mapping[str, int | float], reading: Reading
    ) -> None:
        self.flow, self.values, self.reading = flow, values, reading
        self.tiles: dict[ir.Value, Interval] = {}
        self.spans: dict[ir.LoopAxis, range] = {}
        self.allowed = _MOST_STATEMENTS
        self.added = {store.value for store in flow.stores if store.atomic == "sum"}
        self.memory = {tensor.name: self._initial(tensor, arrays) for tensor in flow.program.tensors}

    def _initial(self, tensor: ir.Tensor, arrays: Mapping[str, Array]) -> _Memory:
        if tensor.role in ("input", "inplace"):
            return _Memory(tensor.dtype, point(arrays[tensor.name]), True)
        shape = [max(0, evaluate(size, self.values)) for size in tensor.shape]
        for store in self.flow.stores:
            if store.atomic and store.tensor == tensor:
                start = np.full(shape, identity(store.atomic, tensor.dtype), numpy_dtype(tensor.dtype))
                return _Memory(tensor.dtype, point(start), True)
        return _Memory(tensor.dtype, intervals.unknown(shape, tensor.dtype), False)

    def _span(self, axis: ir.Axis) -> range:
        return self.spans[axis] if isinstance(axis, ir.LoopAxis) else range(evaluate(axis.size, self.values))

    def _shape(self, axes: Sequence[ir.Axis]) -> list[int]:
        return [len(self._span(axis)) for axis in axes]

    def _spread(self, tile: Interval, axes: Sequence[ir.Axis]) -> Interval:
        return tile.map(lambda end: np.broadcast_to(end, self._shape(axes)))

    def _enter(self, index: ir.LoopAxis | ir.Value, iterations: range, at: int) -> None:
        if isinstance(index, ir.LoopAxis):
            self.spans[index] = range(at, min(at + iterations.step, iterations.stop))
        else:
            self.tiles[index] = point(np.int64(at))

    def _spend(self, statements: int) -> None:
        self.allowed -= statements
        if self.allowed < 0:
            raise Undecidable("its loops are too long to follow")

    def _decide(self, value: ir.Value) -> int:
        if not self.tiles[value].is_exact:
            raise Undecidable("rounding decides a branch or a loop's bound")
        return int(self.tiles[value].low)

    def run_grid(self, grid: ir.Grid) -> None:
        axes = [
            range(0, evaluate(extent, self.values), self.reading.grid_tile if isinstance(index, ir.LoopAxis) else 1)
            for index, extent in zip(grid.indices, grid.extents, strict=True)
        ]
        self._spend(math.prod(map(len, axes)) * len(grid.body))
        for corner in itertools.product(*axes) if all(axes) else ():
            for index, iterations, at in zip(grid.indices, axes, corner, strict=True):
                self._enter(index, iterations, at)
            self._run(grid.body)
        for memory in self.memory.values():
            memory.round_additions()

    def _run(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            match statement:
                case ir.Let():
                    self.tiles[statement.result] = self._evaluate(statement.expression, statement.result)
                case ir.Store():
                    tile = self._spread(self.tiles[statement.value], statement.axes)
                    indices = [self.tiles[index] for index in statement.indices]
                    self.memory[statement.tensor.name].store(statement, indices, tile, statement in self.flow.scatters)
                    if statement.old:
                        self.tiles[statement.old] = intervals.unknown(tile.low.shape, statement.old.dtype)
                case ir.Loop():
                    self._loop(statement)
                case ir.Branch():
                    taken = self._decide(statement.condition)
                    self._run(statement.if_true if taken else statement.if_false)
                    for merge in statement.merges:
                        self.tiles[merge.result] = self.tiles[merge.if_true if taken else merge.if_false]

    def _loop(self, loop: ir.Loop) -> None:
        step = self.reading.loop_tile if isinstance(loop.index, ir.LoopAxis) else loop.step
        iterations = range(self._decide(loop.start), self._decide(loop.stop), step)
        condition, cost = loop.condition, len(loop.body) + 1
        self._spend(0 if condition else len(iterations[: _MOST_STATEMENTS + 1]) * cost)
        state = [self.tiles[carry.initial] for carry in loop.carries]
        for at in reversed(iterations) if loop.is_reversed else iterations:
            self._enter(loop.index, iterations, at)
            for carry, tile in zip(loop.carries, state, strict=True):
                self.tiles[carry.inside] = tile
            if condition:
                if not self._decide(condition):
                    break
                self._spend(sum(1 for _ in ir.walk(loop.body)))
            self._run(loop.body)
            state = [self.tiles[carry.updated] for carry in loop.carries]
        for carry, tile in zip(loop.carries, state, strict=True):
            self.tiles[carry.result] = tile

    def _evaluate(self, node: ir.Expression, result: ir.Value) -> Interval:
        operands = [self.tiles[operand] for operand in ir.operands(node)]
        match node:
            case ir.Host():
                return self._host(evaluate_wrapping(node.formula, self.values), result.dtype)
            case ir.Positions():
                span = self._span(result.axes[0])
                return point(np.arange(span.start, span.stop, dtype=np.int64))
            case ir.TileEdge():
                return point(np.int64(getattr(self.spans[node.axis], node.edge)))
            case ir.Elementwise():
                tile = elementwise.apply(node.operation, operands, result.dtype)
                if node.operation in ("add", "sub") and result.dtype.is_float and result in self.flow.carried:
                    # The terms of a carried sum may be added in another order.
                    sizes = operands[0].magnitude + operands[1].magnitude
                    return loosen(tile, absolute=2 * format_of(result.dtype).roundoff * sizes)
                return tile
            case ir.Cast():
                return self._cast(operands[0], node.source.dtype, result)
            case ir.Bitcast():
                return intervals.bitcast(operands[0], node.source.dtype, result.dtype)
            case ir.Rearrange():
                order = [dim for dim in node.order if dim is not None]
                order += [dim for dim in range(len(node.source.axes)) if dim not in order]
                return operands[0].map(lambda end: end.transpose(order).reshape(self._shape(result.axes)))
            case ir.Broadcast():
                return self._spread(operands[0], result.axes)
            case ir.Reduce():
                return reductions.reduce(node.kind, operands[0], node.dim, node.source.dtype)
            case ir.Scan():
                return reductions.scan(operands[0], node.dim, result.dtype)
            case ir.Combine():
                combine = functools.partial(self._combine, node.combiner)
                return movement.scan(node, operands, combine, self._shape(result.axes))
            case ir.Take():
                return movement.take(node, operands[0], operands[1:], self._shape(result.axes))
            case ir.ArgSort():
                return movement.argsort(node, operands[0], self._shape(result.axes))
            case ir.Dot():
                return reductions.dot(node, *operands)
            case ir.Load():
                return self.memory[node.tensor.name].load(operands, self._shape(result.axes))
            case ir.Repeat():
                raise AssertionError("the oracle runs a spec before it is planned")

    def _combine(self, combiner: ir.Combiner, firsts: Sequence[Interval], thens: Sequence[Interval]) -> list[Interval]:
        self.tiles.update(zip(combiner.firsts + combiner.thens, (*firsts, *thens), strict=True))
        self._run(combiner.body)
        return [self.tiles[result] for result in combiner.results]

    def _host(self, number: Any, dtype: DType) -> Interval:
        if not dtype.is_float:
            wrapped = int(number) % (1 << 64) if dtype.is_integer else bool(number)
            return point(np.array(wrapped, np.uint64).astype(numpy_dtype(dtype)))
        exact = point(float(number))
        held = intervals.rounded(exact, dtype)
        return hull(held, exact) if self.reading.spans_unrounded else held

    def _cast(self, x: Interval, source: DType, result: ir.Value) -> Interval:
        dtype = result.dtype
        tile = intervals.cast(x, source, dtype)
        if not dtype.is_float or dtype == f64 or tile is x:
            return tile
        unrounded = x.map(lambda end: end.astype(np.float64))
        if source.is_float and result in self.flow.tile_dependent:
            if result in self.flow.carried_by_tiles and not self.reading.forgives_accumulators and dtype.bytes < 4:
                return unrounded
            # Another tile size rounds other numbers.
            limits = format_of(dtype)
            loose = loosen(x, limits.roundoff, limits.smallest_normal * limits.roundoff * (x.magnitude > 0))
            if result in self.added:
                # It also adds more partial sums, each in this dtype, so their error grows to this dtype's.
                coarser = limits.roundoff / format_of(source if source.bytes >= 4 else f32).roundoff
                loose = loosen(loose, absolute=finite(x.high - x.low) * coarser)
            return hull(loose, tile)
        return hull(tile, unrounded) if self.reading.spans_unrounded else tile
