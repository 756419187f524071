"""Completes a schedule for one grid: tile sizes, which whole axes are streamed, warps and stages."""

import math
from collections.abc import Iterable, Sequence

from portkit.compiler.options import Options
from portkit.compiler.planning.dot_tiles import SHALLOW, SMALLEST_DOT_TILE, DotNeeds
from portkit.compiler.planning.shift_origins import Anchor, find_anchors
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.compiler.planning.traffic import RAGGED_TILE, VECTOR_ELEMENTS, Traffic
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.ranges import formula_range, next_power_of_two

_UNBOUNDED = 1 << 62
_LONGEST_HELD_DOT_AXIS = 256
_SHORTEST_COALESCED_ROW = 64
_SHORTEST_SHIFTED_ROW = 512
_MOST_STORE_STAGES = 2
_MOST_SINGLE_LOADS = 16
_LARGEST_CLUSTER, _WARPS_IN_A_SHARED_BLOCK = 8, 8


def choose_tiles(program: ir.Program, options: Options) -> TiledProgram:
    return TiledProgram(program, tuple(tiling_for(grid, options) for grid in program.grids))


def tiling_for(grid: ir.Grid, options: Options) -> Tiling:
    return _Chooser(DefUse(grid), options).choose()


class _Chooser:
    def __init__(self, def_use: DefUse, options: Options) -> None:
        self.def_use, self.variant, self.profile = def_use, options.variant, options.profile
        self.schedule, self.can, self.pressure = options.schedule, options.capabilities, options.pressure
        self.shapes = list(dict.fromkeys([*(v.axes for v in def_use.definitions), *(s.axes for s in def_use.stores)]))
        self.grid_axes = [index for index in def_use.grid.indices if isinstance(index, ir.LoopAxis)]
        looped = [index for index in def_use.loops if isinstance(index, ir.LoopAxis)]
        self.axes = list(dict.fromkeys([*self.grid_axes, *looped, *(axis for shape in self.shapes for axis in shape)]))
        self.dot_axes = {axis for dot in def_use.dots.values() for axis in dot.left.axes + dot.right.axes} - {ir.UNIT}
        self.sizes: dict[ir.Axis, int] = {ir.UNIT: 1}
        self.streamed: set[ir.Axis] = set()
        self.fixed: set[ir.Axis] = {ir.UNIT}
        self.needs = DotNeeds(def_use, options, self.sizes)
        self.traffic = Traffic(def_use, options)

    @property
    def _is_serial(self) -> bool:
        return bool(self.def_use.loops or self.streamed)

    def choose(self) -> Tiling:
        defaults = self.profile.defaults
        hold = self.schedule.hold or defaults.hold
        for axis in self.axes:
            self._start(axis, min(hold, _LONGEST_HELD_DOT_AXIS) if axis in self.dot_axes else hold)
        framed = self._framed_loops()
        self.fixed.update(framed)
        budget = max(hold, defaults.tile_elements) >> self.pressure
        while large := [shape for shape in self.shapes if self._elements(shape) > budget]:
            if not self._shrink(axis for shape in large for axis in shape):
                break
        if self.def_use.dots:
            self._fit_dots()
        shifted = self._shift_origins() if self.can.shifted_origins and not self.def_use.dots else {}
        self._grow_other_axes(self.traffic.tile_elements(is_serial=self._is_serial) >> self.pressure)
        self.sizes |= {frame: self.sizes[loop] for frame, loop in framed.items()}
        warps = self.schedule.warps or min(self._warps(), self.profile.max_threads // self.profile.lanes)
        resident = self._fit_blocks(warps) if self.can.register_caps else None
        return Tiling(
            self.sizes,
            frozenset(self.streamed),
            warps,
            self.schedule.stages or self.needs.stages(resident or 1),
            self.schedule.prefetch or 0,
            shifted,
            self._cluster(warps),
            resident,
            min(self.schedule.store_stages or 0, _MOST_STORE_STAGES) if self.def_use.dots else 0,
        )

    def _fit_blocks(self, warps: int) -> int | None:
        """How many blocks are to share a multiprocessor, with the tiles made small enough for that."""
        is_open = self.schedule.resident in (None, 2) and warps == self.profile.defaults.dot_warps
        if not (is_open and self._blocks() >= 2 * self.profile.units and (link := self.needs.shallow_link())):
            return self.schedule.resident
        if self._is_free(link):
            self.sizes[link] = min(self.sizes[link], SHALLOW)
        return 2 if self.sizes[link] == SHALLOW else self.schedule.resident

    def _warps(self) -> int:
        if self.def_use.dots:
            return self.needs.warps()
        elements = max(map(self._elements, self.shapes), default=1)
        warps = self.traffic.warps(elements, is_serial=self._is_serial)
        is_by_element = self.can.scalar_misaligned_loads and self.traffic.is_misaligned
        fewest = next_power_of_two(elements // (self.profile.lanes * _MOST_SINGLE_LOADS)) if is_by_element else 1
        return max(warps, fewest)

    def _cluster(self, warps: int) -> int:
        if not self.can.clusters:
            return 1
        if self.def_use.dots:
            return min(self.schedule.cluster or 1, 2)
        return min(self.schedule.cluster or max(warps // _WARPS_IN_A_SHARED_BLOCK, 1), warps, _LARGEST_CLUSTER)

    def _start(self, axis: ir.Axis, hold: int) -> None:
        if axis == ir.UNIT:
            return
        self.sizes[axis] = self._smallest(axis)
        if isinstance(axis, ir.LoopAxis):
            if axis.name in self.schedule.tiles:
                self.sizes[axis] = self.schedule.tiles[axis.name]
                self.fixed.add(axis)
        elif self._bound(axis) > hold:
            self.streamed.add(axis)
        else:
            self.sizes[axis] = self._padded(max(self._bound(axis), self.sizes[axis]))

    def _framed_loops(self) -> dict[ir.Axis, ir.LoopAxis]:
        """The grid's axes that no tile has, and that only give a loop both its ends. Each takes that loop's tile."""
        def_use, found = self.def_use, dict[ir.Axis, ir.LoopAxis]()
        for axis in self.grid_axes:
            for index, loop in def_use.loops.items():
                ends = ((ir.TileEdge(axis, "start"), loop.start), (ir.TileEdge(axis, "stop"), loop.stop))
                is_framed = all(edge in map(def_use.definitions.get, def_use.sources(end)) for edge, end in ends)
                if is_framed and isinstance(index, ir.LoopAxis) and self._is_free(axis):
                    found.setdefault(axis, index)
        return {axis: index for axis, index in found.items() if not any(axis in shape for shape in self.shapes)}

    def _padded(self, length: int) -> int:
        padded = next_power_of_two(length)
        step = max(padded // 8, min(padded, 32)) if self.can.odd_tiles else padded
        if self.schedule.warps and not self.def_use.dots:
            # Each thread should get whole vectors, if that adds no more than a quarter.
            step = max(step, min(self.schedule.warps * self.profile.lanes * VECTOR_ELEMENTS, padded // 4))
        return -(-length // step) * step

    def _shift_origins(self) -> dict[ir.Axis, Anchor]:
        for axis, anchor in find_anchors(self.def_use, self.variant).items():
            rows = [index for index in anchor.row if isinstance(index, ir.LoopAxis)]
            is_long = min(self._bound(axis), self._largest(axis)) >= _SHORTEST_SHIFTED_ROW
            # Scratch memory for streamed values is laid out by where the loops' tiles lie.
            is_pinned = axis in self.fixed and self.sizes[axis] < _SHORTEST_SHIFTED_ROW
            is_pinned |= isinstance(axis, ir.LoopAxis) and bool(self.streamed)
            # Each row has its own misalignment, so a tile takes one.
            if is_pinned or not is_long or any(self.sizes[row] > 1 for row in rows):
                continue
            before = self.sizes[axis]
            if self._is_free(axis):
                self.sizes[axis] = _SHORTEST_SHIFTED_ROW
                if any(
                    axis in shape and self._elements(shape) > self.profile.defaults.tile_elements
                    for shape in self.shapes
                ):
                    self.sizes[axis] = before
                    continue
                if axis in self.grid_axes:
                    self._double(
                        axis, self.traffic.row_elements(), self.traffic.tile_elements(is_serial=self._is_serial)
                    )
                    self.fixed.add(axis)
            elif isinstance(axis, ir.WholeAxis):
                self.sizes[axis] = self._padded(self._bound(axis) + anchor.reach)
            self.fixed.update(rows)
            return {axis: anchor}
        return {}

    def _bound(self, axis: ir.Axis | ir.Value) -> int:
        return min((formula_range(size, self.variant).high for size in self.def_use.lengths(axis)), default=_UNBOUNDED)

    def _largest(self, axis: ir.Axis) -> int:
        longest = next_power_of_two(self._bound(axis))
        if axis in self.streamed and self.schedule.hold:
            longest = min(longest, next_power_of_two(self.schedule.hold))
        return max(longest, self._smallest(axis))

    def _smallest(self, axis: ir.Axis) -> int:
        if any(dot.left.axes[1] == axis and dot.left.dtype.bytes == 1 for dot in self.def_use.dots.values()):
            return 2 * SMALLEST_DOT_TILE
        return SMALLEST_DOT_TILE if axis in self.dot_axes else 1

    def _is_free(self, axis: ir.Axis) -> bool:
        return axis not in self.fixed and (isinstance(axis, ir.LoopAxis) or axis in self.streamed)

    def _elements(self, shape: Sequence[ir.Axis]) -> int:
        return math.prod(self.sizes[axis] for axis in shape)

    def _blocks(self) -> int:
        return math.prod(
            -(-max(self._bound(index), 1) // (self.sizes[index] if isinstance(index, ir.LoopAxis) else 1))
            for index in self.def_use.grid.indices
        )

    def _shrink(self, among: Iterable[ir.Axis]) -> bool:
        """Halves the largest tile, or failing that streams the largest held axis. Later axes go first in a tie."""
        candidates = [axis for axis in dict.fromkeys(among) if axis not in self.fixed]
        candidates = [axis for axis in reversed(candidates) if self.sizes[axis] > self._smallest(axis)]
        if not candidates:
            return False
        axis = max(candidates, key=lambda axis: (self._is_free(axis), self.sizes[axis]))
        if not self._is_free(axis):
            self.streamed.add(axis)
        self.sizes[axis] = next_power_of_two(self.sizes[axis]) // 2
        return True

    def _fit_dots(self) -> None:
        needs = self.needs
        for dot in self.def_use.dots.values():
            for axis, size in zip((dot.left.axes[0], *dot.right.axes[::-1]), needs.largest_tile(dot), strict=True):
                if self._is_free(axis):
                    self.sizes[axis] = max(self.sizes[axis], min(size, self._largest(axis)))
        area = needs.accumulator_room() >> self.pressure
        while sum(map(self._elements, needs.accumulators)) > area:
            if not self._shrink(axis for shape in needs.accumulators for axis in shape):
                break
        room = needs.operand_room() >> self.pressure
        while needs.operand_bytes() > room:
            if not self._shrink(axis for operand in needs.operands for axis in operand.axes):
                break
        while large := [shape for shape in self.shapes if self._elements(shape) > max(area, room // 2)]:
            if not self._shrink(axis for shape in large for axis in shape):
                break
        # Idle multiprocessors cost more than a smaller tile does.
        while self._blocks() < needs.fewest_blocks():
            if not self._shrink(axis for axis in self.grid_axes[::-1] if self.sizes[axis] > _SHORTEST_COALESCED_ROW):
                break

    def _grow_other_axes(self, budget: int) -> None:
        free = [axis for axis in reversed(self.axes) if self._is_free(axis) and axis not in self.dot_axes]
        ragged = [axis for axis in free if axis in self.traffic.ragged_axes]
        free, along_memory = [axis for axis in free if axis not in ragged], self.traffic.axes_along_memory
        contiguous = [axis for axis in free if axis in along_memory]
        across = [axis for axis in free if axis not in along_memory]
        row = self.traffic.row_elements()
        for axes, cap in ((ragged, RAGGED_TILE), (contiguous, row), (across, row), (free, _UNBOUNDED)):
            grew = True
            while grew:
                grew = False
                for axis in axes:
                    floor = _SHORTEST_COALESCED_ROW if axis in contiguous else 1
                    starves = axis in self.grid_axes and self._blocks() < 8 * self.profile.units
                    if not (self._is_serial and starves and self.sizes[axis] >= floor):
                        grew |= self._double(axis, cap, budget)
        # Only where the rows are too few to fill a block.
        while any(self._double(axis, _UNBOUNDED, budget // 4) for axis in ragged):
            pass

    def _double(self, axis: ir.Axis, cap: int, budget: int) -> bool:
        if self.sizes[axis] >= min(cap, self._largest(axis), budget):
            return False
        self.sizes[axis] *= 2
        if any(axis in shape and self._elements(shape) > budget for shape in self.shapes):
            self.sizes[axis] //= 2
            return False
        return True
