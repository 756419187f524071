"""Looks for a tiny input on which a program's result changes with its tile sizes, or with the order of its blocks.

The interpreter runs it in float64, so a difference is not rounding. A spec may rely on facts about its arguments that
it does not state, so the input has the usual ones: positive floats, and offsets and indices that ascend. Where scalars
or the order of a tensor could excuse a difference, it must show in each arrangement of them.
"""

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.analysis.dataflow import Dataflow
from portkit.ir.formulas import Formula, apply, evaluate, names_in, parts_of
from portkit.ir.interpreter import Machine, convert
from portkit.ir.operations import Array

Values = Mapping[str, int | float]
# In "together", no block sees what another has stored.
Order = Literal["forward", "backward", "together"]

# Three tiles of two, the last one ragged or not.
_TILED_SIZES, _OTHER_SIZES = (5, 6), (2, 3)
# What is added to those for a spec that looks wrong, or that has a branch which one input may not take.
_SECOND_LOOKS = (3, 6)
# Far enough apart that, when the least is a length and the others are offsets, the ranges do not meet.
_OFFSETS = (2, 5, 9, 14)
_FLOATS = (0.5, 0.25, 0.75, 1.0, 2.0, 0.0, 8.0)
_MOST_DRAWS = 300
_MOST_ELEMENTS = 1 << 20
_MOST_STATEMENTS = 20_000
# That take as long as starting one does.
_ELEMENTS_A_STATEMENT = 1024
_TOLERANCE = 1e-4
_UNWRITTEN = 77


@dataclass(frozen=True)
class Counterexample:
    # Whether the order of the blocks is enough to change the result.
    is_race: bool
    values: Values
    tensor: str
    place: tuple[int, ...]
    results: tuple[float, float]


class _Inconclusive(Exception):
    pass


def find_counterexample(flow: Dataflow, *, may_race: bool, is_suspect: bool) -> Counterexample | None:
    """None proves nothing: the sizes are tiny, and a program that is too large at any size is not run."""
    search = _Search(flow, may_race)
    lengthenings = {0, search.reach() if may_race else 0, *(_SECOND_LOOKS if is_suspect or flow.branches else ())}
    return next(filter(None, map(search.in_every_setting, sorted(lengthenings))), None)


def _showing_order(flow: Dataflow) -> set[ir.Tensor]:
    """Atomics may come in any order, which shows in the tensors that their old values reach."""
    deciders = [branch.condition for branch in flow.branches]
    deciders += [one for loop in flow.loops for one in (loop.start, loop.stop, loop.condition) if one]
    values, tensors = {store.old for store in flow.stores if store.old}, set[ir.Tensor]()
    while values:
        if not values.isdisjoint(flow.ancestors(deciders)):
            return {store.tensor for store in flow.stores}
        reached = {store.tensor for store in flow.stores if not values.isdisjoint(flow.ancestors(ir.uses(store)))}
        values = {value for value, load in flow.loads.items() if load.tensor in reached - tensors}
        tensors |= reached
    return tensors


class _Search:
    def __init__(self, flow: Dataflow, may_race: bool) -> None:
        self.flow, self.program, self.may_race = flow, flow.program, may_race
        self.parameters = [tensor for tensor in self.program.tensors if tensor.role != "scratch"]
        bounds = [bound for loop in flow.loops for bound in (loop.start, loop.stop)]
        self.unordered = _showing_order(flow)
        self.steering = flow.tensors_behind(*bounds, *(branch.condition for branch in flow.branches))
        # Indices and what is tested for equality, such as the ids of segments, may have to be sorted too.
        nodes = flow.definitions.values()
        compared = [x for node in nodes if getattr(node, "operation", "") in ("eq", "ne") for x in ir.operands(node)]
        indices = [index for load in flow.loads.values() for index in load.indices]
        indices += [index for store in flow.stores for index in store.indices]
        integers = {tensor.name for tensor in self.parameters if tensor.dtype.is_integer}
        self.sortable = self.steering | (flow.tensors_behind(*indices, *compared) & integers)
        edges = {value for value, node in flow.definitions.items() if isinstance(node, ir.TileEdge)}
        # `lengths[i.start]` stands for its whole tile if they are sorted, whichever way that is.
        at_edges = {load.tensor.name for load in flow.loads.values() if edges & flow.ingredients(*load.indices)}
        self.sortable |= at_edges
        self.directions = (1, -1) if at_edges else (1,)
        written = {store.tensor for store in flow.stores}
        accesses: list[ir.Load | ir.Store] = [*flow.stores, *(x for x in flow.loads.values() if x.tensor in written)]
        self.addresses = [*bounds, *(index for access in accesses for index in access.indices)]
        extents = [pair for grid in self.program.grids for pair in zip(grid.indices, grid.extents, strict=True)]
        # The sizes that must be long enough to cut.
        self.tiled = {
            name for index, extent in extents if may_race or isinstance(index, ir.LoopAxis) for name in names_in(extent)
        }
        self.tiled |= flow.names_behind(*(loop.stop for loop in flow.tile_loops))
        self.integers = [name for name, dtype in self.program.scalars if dtype.is_integer]
        addressing = flow.names_behind(*self.addresses) | self.tiled
        self.offsets = [name for name in self.integers if name in addressing][: len(_OFFSETS)]

    def reach(self) -> int:
        """How far apart a constant or a scalar may put a load from a store."""
        nodes = map(self.flow.definitions.get, self.flow.ancestors(self.addresses))
        literals = [abs(x) for node in nodes if isinstance(node, ir.Host) for x in _literals(node.formula)]
        furthest = max([*literals, *_OFFSETS[: len(self.offsets)]], default=0)
        return furthest if furthest >= min(_TILED_SIZES) - 1 else 0

    def in_every_setting(self, reach: int) -> Counterexample | None:
        found = None
        for turn in range(len(self.offsets) or 1):
            for direction in self.directions:
                try:
                    values = self._values(turn, reach)
                    if not (found := self._compare(values, self._arrays(values, direction, reach))):
                        return None
                except _Inconclusive:
                    return None
        return found

    def _values(self, turn: int, reach: int) -> Values:
        program, draws = self.program, random.Random(0)
        long, short = itertools.cycle(_TILED_SIZES), itertools.cycle(_OTHER_SIZES)
        values: dict[str, int | float] = {
            name: next(long) + reach if name in self.tiled else next(short) for name in (*program.sizes, *self.integers)
        }
        if len(self.offsets) > 1:
            values |= zip(self.offsets[turn:] + self.offsets[:turn], _OFFSETS, strict=False)
        floats = [name for name, dtype in program.scalars if dtype.is_float]
        values |= dict.fromkeys(floats, _FLOATS[0])
        conditions = [requirement.condition for requirement in program.requirements]
        conditions += [apply(">", size, 0) for tensor in self.parameters for size in tensor.shape if names_in(size)]
        for draw in range(_MOST_DRAWS):
            unmet = next((condition for condition in conditions if not evaluate(condition, values)), None)
            if unmet is None:
                return values
            # Longer sizes first, since one tile can hide any mistake.
            least = min(_TILED_SIZES) if draw < _MOST_DRAWS // 2 else 1
            near = [abs(x) * times + more for x in _literals(unmet) for times in (1, 2, 3) for more in (0, 1)]
            for name in draws.sample(names_in(unmet), min(1, len(names_in(unmet)))):
                sizes = [size for size in (*range(1, 9), 12, 16, *near) if size >= least or name not in self.tiled]
                values[name] = draws.choice(_FLOATS) if name in floats else draws.choice(sizes)
        raise _Inconclusive

    def _arrays(self, values: Values, direction: int, seed: int) -> list[Array]:
        shapes = [[evaluate(size, values) for size in tensor.shape] for tensor in self.program.tensors]
        longest = max((size for shape in shapes for size in shape), default=1)
        for axes in {value.axes for value in self.flow.definitions}:
            shapes.append([evaluate(axis.size, values) if isinstance(axis, ir.WholeAxis) else longest for axis in axes])
        if max(map(prod, shapes)) > _MOST_ELEMENTS:
            raise _Inconclusive
        rng, arrays = np.random.default_rng(seed), []
        for tensor in self.parameters:
            shape = [evaluate(size, values) for size in tensor.shape]
            count = prod(shape)
            elements: Array
            if tensor.role == "output":
                elements = np.full(count, _UNWRITTEN)
            elif tensor.dtype.is_float:
                elements = rng.uniform(0.2, 1.0, count)
            elif tensor.dtype.kind == "bool":
                elements = (rng.permutation(count) + seed) % 2
            elif tensor.name in self.steering:
                elements = (3 + seed) * np.arange(count) if count > 1 else np.array([min(_TILED_SIZES) + seed])
            elif tensor.name in self.sortable:
                elements = np.arange(count) + (np.arange(count) > 0)
            else:
                elements = 2 ** rng.uniform(0, 6, count)
            if tensor.name in self.sortable:
                elements = np.sort(elements)[::direction]
            typed = elements.astype(np.float64) if tensor.dtype.is_float else convert(elements, tensor.dtype)
            arrays.append(typed.reshape(shape))
        return arrays

    def _compare(self, values: Values, arrays: list[Array]) -> Counterexample | None:
        def run(is_cut: bool, order: Order) -> list[Array]:
            copies = [array.copy() for array in arrays]
            _Probe(self.flow, values, is_cut, order).run(self.program, copies)
            return copies

        usual = run(True, "forward")
        others: list[tuple[bool, Order]] = [(True, "backward"), (True, "together")] if self.may_race else []
        for is_cut, order in [*others, (False, "forward")]:
            for tensor, one, other in zip(self.parameters, usual, run(is_cut, order), strict=True):
                if tensor not in self.unordered and (place := _first_difference(one, other)) is not None:
                    return Counterexample(is_cut, values, tensor.name, place, (one[place].item(), other[place].item()))
        return None


class _Probe(Machine):
    """Takes each loop whole, or cuts it into about three tiles."""

    def __init__(self, flow: Dataflow, values: Values, is_cut: bool, order: Order) -> None:
        super().__init__(values, exact=True)
        self.flow, self.is_cut, self.order = flow, is_cut, order
        self.allowed = _MOST_STATEMENTS
        self.scattered: dict[int, set[tuple[int, ...]]] = {
            id(store): set() for store in flow.scatters if store.tensor.name not in flow.tensors_behind(store.value)
        }

    def tile_size(self, axis: ir.LoopAxis, length: int) -> int:
        return 1 << max(-(-length // 3) - 1, 0).bit_length() if self.is_cut else max(length, 1)

    def blocks(self, grid: ir.Grid) -> Iterable[tuple[range, ...]]:
        blocks = list(itertools.islice(super().blocks(grid), _MOST_STATEMENTS + 1))
        if self.order == "together":
            return self._in_isolation(grid, blocks)
        return blocks if self.order == "forward" else blocks[::-1]

    def _in_isolation(self, grid: ir.Grid, blocks: list[tuple[range, ...]]) -> Iterator[tuple[range, ...]]:
        stores = [store for store in ir.walk(grid.body) if isinstance(store, ir.Store)]
        names = {store.tensor.name for store in stores} - {store.tensor.name for store in stores if store.atomic}
        final = {name: self.memory[name] for name in names}
        before = {name: array.copy() for name, array in final.items()}
        for block in blocks:
            self.allowed -= sum(array.size for array in before.values()) // _ELEMENTS_A_STATEMENT
            self.memory |= {name: array.copy() for name, array in before.items()}
            yield block
            for name, array in final.items():
                after = self.memory[name]
                np.copyto(array, after, where=(after != before[name]) & (after == after))
        self.memory |= final

    def run_body(self, body: tuple[ir.Statement, ...]) -> None:
        if self.allowed < 0:
            raise _Inconclusive
        super().run_body(body)
        elements = sum(self.tiles[let.result].size for let in body if isinstance(let, ir.Let))
        self.allowed -= len(body) + 1 + elements // _ELEMENTS_A_STATEMENT

    def store(self, store: ir.Store) -> None:
        """Where a scatter stores twice to one place, the language lets either value win."""
        if (seen := self.scattered.get(id(store))) is not None:
            indices, inside = self.address(store.tensor, store.indices)
            *indices, inside = np.broadcast_arrays(*indices, True if inside is None else inside)
            places, count = list(zip(*(index[inside].tolist() for index in indices), strict=True)), len(seen)
            seen.update(places)
            if len(seen) < count + len(places):
                raise _Inconclusive
        super().store(store)


def _first_difference(one: Array, other: Array) -> tuple[int, ...] | None:
    differs = one != other
    if one.dtype.kind == "f":
        # Where an overflow or a NaN reaches may change with the tiles, as rounding does.
        finite = np.isfinite(one) & np.isfinite(other)
        one, other = np.where(finite, one, 0), np.where(finite, other, 0)
        differs = np.abs(one - other) > _TOLERANCE * (np.abs(one) + _TOLERANCE * max(np.abs(one).max(initial=0), 1))
    return tuple(np.argwhere(differs)[0].tolist()) if np.any(differs) else None


def _literals(formula: Formula) -> list[int]:
    return [part for part in parts_of(formula) if type(part) is int]
