"""The plans that one grid could have once its streamed axes are settled, and a search of them by the cost model."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

from portkit.compiler.options import Options
from portkit.compiler.planning.cost.demands import Counting, Demand
from portkit.compiler.planning.cost.extents import Extents, typical_values
from portkit.compiler.planning.cost.model import estimate, most_registers
from portkit.compiler.planning.cost.sketch import Sketch
from portkit.compiler.planning.estimates import Estimate
from portkit.compiler.planning.fuse_reductions import fused
from portkit.compiler.planning.matrix_plans import MatrixPlan
from portkit.compiler.planning.multicast import PAIR, paired_axis
from portkit.compiler.planning.shift_origins import Anchor
from portkit.compiler.planning.splitting import phases_of
from portkit.compiler.planning.stream_axes import streamed as stream
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import FreshNames
from portkit.ir.ranges import formula_range, next_power_of_two

# A value for each knob: the free axes, then the warps, the blocks on a multiprocessor and in a pair, and the split.
Point: TypeAlias = tuple[int, ...]
_SMALLEST_DOT_TILE, _LARGEST_DOT_TILE = 16, 256
_ODD_DOT_TILES = (96, 160, 192, 224)
_SHORTEST_SHIFTED_ROW = 512
_VECTOR_ELEMENTS = 8
_MOST_STAGES, _MOST_STORE_STAGES = 8, 2
_LARGEST_CLUSTER, _WARPS_IN_A_SHARED_BLOCK = 8, 8
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024)
_MOST_SPLIT_WAVES = 2
# A step must promise this much, so that plans which differ by nothing do not differ by chance.
_LEAST_GAIN = 1.001
_PENALTY = 1e18
# A plan that cannot shrink may take this much of a large register file. Streaming its rows would take more.
_LEAST_PLANS_ALLOWANCE = 1.25


class PlanSpace:
    def __init__(
        self,
        program: ir.Program,
        def_use: DefUse,
        options: Options,
        streamed: frozenset[ir.Axis],
        shifted: Mapping[ir.Axis, Anchor],
    ) -> None:
        self.program, self.def_use, self.options, self.streamed, self.shifted = (
            program,
            def_use,
            options,
            streamed,
            shifted,
        )
        self.profile, self.schedule, self.can = options.profile, options.schedule, options.capabilities
        self.shapes = [*(value.axes for value in def_use.definitions), *(store.axes for store in def_use.stores)]
        self.dot_axes = {axis for dot in def_use.dots.values() for axis in dot.left.axes + dot.right.axes} - {ir.UNIT}
        tiled = (index for index in (*def_use.grid.indices, *def_use.loops) if isinstance(index, ir.LoopAxis))
        menus = {
            axis: self._sizes_for(axis) for axis in dict.fromkeys([ir.UNIT, *tiled, *itertools.chain(*self.shapes)])
        }
        # Axes that have another's size.
        self.followers: dict[ir.Axis, ir.Axis] = self._frames()
        self.fixed = {axis: menu[0] for axis, menu in menus.items()}
        self.free = [axis for axis, menu in menus.items() if len(menu) > 1 and axis not in self.followers]

        fresh, trial = FreshNames(program), Tiling(self.fixed, streamed, 1, 1)
        ((grid, trial),) = fused(options, fresh, def_use.grid, trial)[0]
        ((grid, _),) = stream(fresh, grid, trial)[0]
        self.sketch = Sketch(final := DefUse(grid) if streamed else def_use, options)
        for index, loop in final.loops.items():
            if (
                isinstance(index, ir.LoopAxis)
                and index not in menus
                and isinstance(end := final.definitions[loop.stop], ir.Host)
            ):
                self.followers[index] = ir.WholeAxis(end.formula)
        self.extents = Extents(final, typical_values(program, options.variant))
        self.phases = phases_of(final) if final.loops and self.schedule.split != 1 else []
        self.menus = [
            *(menus[axis] for axis in self.free),
            self._warps(),
            self._blocks(),
            self._pairs(),
            self._splits(),
        ]
        self._plans: dict[object, MatrixPlan] = {}
        self._costs: dict[Point, float] = {}

    def shifted_by(self, shifted: Mapping[ir.Axis, Anchor]) -> "PlanSpace":
        return PlanSpace(self.program, self.def_use, self.options, self.streamed, shifted)

    def can_shift(self, axis: ir.Axis, anchor: Anchor) -> bool:
        """Each row has its own misalignment, so a tile takes one. Scratch memory is laid out by where tiles lie."""
        rows = (self._sizes_for(index)[0] for index in anchor.row if isinstance(index, ir.LoopAxis))
        is_long = min(self._bound(axis), self._sizes_for(axis)[-1]) >= _SHORTEST_SHIFTED_ROW
        return is_long and all(size == 1 for size in rows) and not (isinstance(axis, ir.LoopAxis) and self.streamed)

    def _bound(self, axis: ir.Axis) -> int:
        return min((formula_range(x, self.options.variant).high for x in self.def_use.lengths(axis)), default=1 << 62)

    def _sizes_for(self, axis: ir.Axis) -> list[int]:
        dots = self.def_use.dots.values()
        depths = [dot.left.dtype.bytes for dot in dots if dot.left.axes[1] == axis]
        least = _SMALLEST_DOT_TILE << (1 in depths) if axis in self.dot_axes else 1
        if isinstance(axis, ir.LoopAxis) and axis.name in self.schedule.tiles:
            return [self.schedule.tiles[axis.name]]
        if axis == ir.UNIT or any(axis in anchor.row for anchor in self.shifted.values()):
            return [1]
        if isinstance(axis, ir.WholeAxis) and axis not in self.streamed:
            if self.def_use.moves_elements:
                return [max(next_power_of_two(self._bound(axis)), least)]
            return [
                self._padded(max(self._bound(axis) + (self.shifted[axis].reach if axis in self.shifted else 0), least))
            ]
        most = min(
            next_power_of_two(self._bound(axis)), _LARGEST_DOT_TILE if axis in self.dot_axes else self._most_elements
        )
        most = min(most, next_power_of_two(self.schedule.hold or most)) if axis in self.streamed else most
        is_side = any(axis in value.axes for value in self.def_use.dots)
        if depths and not is_side:
            # Every dtype gets the same bytes of depth.
            most = min(
                most, self.profile.defaults.dot_tile[2] * (8 if self.can.warp_specialization else 2) // max(depths)
            )
        least = _SHORTEST_SHIFTED_ROW if axis in self.shifted else least
        sizes = [1 << bits for bits in range(least.bit_length() - 1, max(most, least).bit_length())]
        is_columns = any(axis == value.axes[1] for value in self.def_use.dots)
        is_odd = self.can.odd_tiles and is_columns and not depths and axis in self.def_use.grid.indices
        return sorted(
            [*sizes, *(size for size in _ODD_DOT_TILES if is_odd and size < most and self.can.warp_specialization)]
        )

    def _padded(self, length: int) -> int:
        padded = next_power_of_two(length)
        step = max(padded // 8, min(padded, 32)) if self.can.odd_tiles else padded
        if self.schedule.warps and not self.def_use.dots:
            # Each thread should get whole vectors, if that adds no more than a quarter.
            step = max(step, min(self.schedule.warps * self.profile.lanes * _VECTOR_ELEMENTS, padded // 4))
        return -(-length // step) * step

    @property
    def _most_elements(self) -> int:
        """Of a tile that could be smaller."""
        defaults = self.profile.defaults
        if self.def_use.dots:
            return defaults.dot_tile[0] * defaults.dot_tile[1] >> self.options.pressure
        return (
            defaults.tile_elements * (4 if self.can.cheap_blocks or self.can.lowers_to_threads else 1)
            >> self.options.pressure
        )

    def _frames(self) -> dict[ir.Axis, ir.Axis]:
        """The grid's axes that no tile has, and that only give a loop both its ends. Each takes that loop's tile."""
        def_use, found = self.def_use, dict[ir.Axis, ir.Axis]()
        for axis in def_use.grid.indices:
            if (
                isinstance(axis, ir.LoopAxis)
                and axis.name not in self.schedule.tiles
                and not any(axis in x for x in self.shapes)
            ):
                for index, loop in def_use.loops.items():
                    ends = ((ir.TileEdge(axis, "start"), loop.start), (ir.TileEdge(axis, "stop"), loop.stop))
                    if isinstance(index, ir.LoopAxis) and all(
                        edge in map(def_use.definitions.get, def_use.sources(end)) for edge, end in ends
                    ):
                        found.setdefault(axis, index)
        return found

    def _warps(self) -> list[int]:
        most = self.profile.max_threads // self.profile.lanes
        most = min(most, self.profile.defaults.dot_warps) if self.def_use.dots else most
        # Within one warp, Triton gathers by shuffling every register for every other.
        fewest = int(self.def_use.moves_elements and not self.can.lowers_to_threads and most > 1)
        return (
            [self.schedule.warps] if self.schedule.warps else [1 << bits for bits in range(fewest, most.bit_length())]
        )

    def _blocks(self) -> list[int]:
        """How many are to share a multiprocessor's shared memory, which decides their stages."""
        is_open = self.def_use.dots and self.sketch.def_use.loops and "async_copy" in self.profile.features
        return [self.schedule.resident or 1] if self.schedule.resident or not is_open else [1, 2, 3, 4]

    def _pairs(self) -> list[int]:
        """Multicast was measured to gain only where split sectors make the cache the limit."""
        loads = (access for level in self.sketch.levels.values() for access in level.accesses if access.is_staged)
        is_open = self.can.warp_specialization and not self.schedule.cluster and any(x.splits_sectors for x in loads)
        return [1, PAIR] if is_open and paired_axis(self.sketch.def_use, PAIR, self.profile) else [1]

    def _splits(self) -> list[int]:
        if not self.phases:
            return [1]
        return [min(self.schedule.split, _SPLITS[-1])] if self.schedule.split else list(_SPLITS)

    def tiling(self, point: Point) -> Tiling:
        *free, warps, blocks, pair, split = point
        sizes = self.fixed | dict(zip(self.free, free, strict=True))
        sizes |= {axis: sizes[leader] for axis, leader in self.followers.items()}
        shifted = {
            **self.shifted,
            **{x: self.shifted[leader] for x, leader in self.followers.items() if leader in self.shifted},
        }
        schedule, has_dots = self.schedule, bool(self.def_use.dots)
        cluster = schedule.cluster or (pair if has_dots else max(warps // _WARPS_IN_A_SHARED_BLOCK, 1))
        resident = schedule.resident or (blocks if blocks > 1 and warps > 4 else None)
        return Tiling(
            sizes,
            self.streamed,
            warps,
            schedule.stages or self.profile.defaults.stages,
            schedule.prefetch or 0,
            shifted,
            min(cluster, PAIR if has_dots else min(warps, _LARGEST_CLUSTER)) if self.can.clusters else 1,
            resident if self.can.register_caps else None,
            min(schedule.store_stages or 0, _MOST_STORE_STAGES) if has_dots else 0,
            split,
        )

    def counting(self, point: Point) -> Counting:
        """With as many stages as fit. With TMA, a stage costs only its memory, and small tiles need many."""
        counting = Counting(self.sketch, self.extents, tiling := self.tiling(point), self._plans)
        once, staged = counting.shared_bytes()
        if staged and not self.schedule.stages:
            room = (self._shared_room + 1024) // point[-3] - 2048 - once
            most = _MOST_STAGES if self.can.warp_specialization else tiling.stages
            stages = int(min(room // (staged / tiling.stages), most))
            counting.tiling = replace(tiling, stages=max(stages, min(tiling.stages, 2)))
        return counting

    @property
    def _shared_room(self) -> int:
        return self.profile.shared_bytes >> self.options.pressure

    def excess(self, counting: Counting, demand: Demand) -> float:
        """How many times over a plan takes what it may: 1 if it fits."""
        sizes, registers = counting.sizes, most_registers(self.profile, demand, counting.tiling.resident)
        grown = {axis for axis, menu in zip(self.free, self.menus, strict=False) if sizes[axis] > menu[0]}
        largest = max(
            (counting.elements(shape) for shape in self.distinct_shapes if not grown.isdisjoint(shape)), default=0
        )
        slack = (1 + self.can.register_slack) ** (len(self.def_use.dots) * self.sketch.whole_rows)
        slack += 0 if self.def_use.dots else self.can.plain_register_slack
        is_least = not grown and counting.tiling.warps == self._warps()[-1]
        if self.can.large_register_file and is_least and any(one.instruction for one in counting.plans.values()):
            slack /= _LEAST_PLANS_ALLOWANCE
        shared = 0 if self.can.aligned_row_transfers else demand.shared_bytes
        # The parts' workspace grows with the grid, so only a grid of few waves is split.
        split = 1 if self.schedule.split else counting.tiling.split
        waves = demand.programs / split / self.profile.units if split > 1 and self.def_use.dots else 0
        return (
            max(largest / self._most_elements, 1)
            * max(waves / _MOST_SPLIT_WAVES, 1)
            * max(shared / self._shared_room, 1)
            * max(demand.registers * slack / registers, 1)
        )

    @functools.cached_property
    def distinct_shapes(self) -> set[tuple[ir.Axis, ...]]:
        return set(self.shapes)

    @property
    def fits(self) -> bool:
        return self.holds(self.best_point)

    def holds(self, point: Point) -> bool:
        return self.cost(point) < _PENALTY

    def cost(self, point: Point) -> float:
        """In microseconds. A plan that does not fit costs more than any that does, by how far it is over."""
        if point not in self._costs:
            counting = self.counting(point)
            demands = counting.demands(self.phases)
            if (excess := self.excess(counting, demands[0])) > 1:
                self._costs[point] = _PENALTY * excess
            else:
                self._costs[point] = sum(one.microseconds for one in self._estimates(demands, counting.tiling))
        return self._costs[point]

    def _estimates(self, demands: list[Demand], tiling: Tiling) -> tuple[Estimate, ...]:
        return tuple(estimate(one, self.profile, self.can, tiling.resident) for one in demands)

    def best(self) -> tuple[float, Tiling]:
        return self.cost(self.best_point), self.plan(self.best_point)

    def plan(self, point: Point) -> Tiling:
        tiling = (counting := self.counting(point)).tiling
        if self.options.call_values:
            values = typical_values(self.program, self.options.variant) | dict(self.options.call_values)
            counting = Counting(self.sketch, Extents(self.sketch.def_use, values), tiling, self._plans)
        sizes = {axis: size for axis, size in tiling.sizes.items() if axis in self.fixed}
        return replace(
            tiling,
            sizes=sizes,
            shifted=self.shifted,
            can_split=bool(self.phases),
            microseconds=self.cost(point) if self.holds(point) else math.inf,
            estimates=self._estimates(counting.demands(self.phases), tiling),
        )

    @functools.cached_property
    def best_point(self) -> Point:
        return min(map(self._descend, dict.fromkeys(self._starts())), key=self.cost)

    def _starts(self) -> Iterator[Point]:
        """The profile's usual block, with small tiles and with large ones."""
        defaults = self.profile.defaults
        warps = defaults.dot_warps if self.def_use.dots else defaults.warps
        for tile in (64, 128) if self.def_use.dots else (16, 1024):
            wanted = [*[tile] * len(self.free), warps, 1, 1, 1]
            yield tuple(
                min(menu, key=lambda x: abs(math.log(x / near))) for menu, near in zip(self.menus, wanted, strict=True)
            )

    def _descend(self, point: Point) -> Point:
        while True:
            better = min(self.neighbours(point), key=self.cost, default=point)
            if self.cost(better) * _LEAST_GAIN >= self.cost(point):
                return point
            point = better

    def neighbours(self, point: Point) -> Iterator[Point]:
        """Any other value of one knob, or twice or half that of two: a larger tile may pay only with more warps."""
        for knob, menu in enumerate(self.menus):
            yield from ((*point[:knob], value, *point[knob + 1 :]) for value in menu if value != point[knob])
        steps = [
            (knob, x) for knob, menu in enumerate(self.menus) for x in (point[knob] * 2, point[knob] // 2) if x in menu
        ]
        for (first, one), (second, other) in itertools.combinations(steps, 2):
            if first != second:
                yield tuple(one if knob == first else other if knob == second else x for knob, x in enumerate(point))
