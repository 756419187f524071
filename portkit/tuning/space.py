"""The schedules worth trying for one call, from its loops and its chip, and the order to try them in."""

import contextlib
import dataclasses
import functools
import heapq
import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from portkit.backends.protocol import Job, backend
from portkit.compiler.pipeline import choose_plan
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.formulas import evaluate
from portkit.ir.ranges import next_power_of_two
from portkit.runtime.locks.lock import schedule_data
from portkit.support.errors import ScheduleError

# One index into the values of each knob.
Point = tuple[int, ...]
_DOT_TILES = (16, 256)
_LONGEST_TILE = 1 << 15
_CHUNKS = (1024, 2048, 4096)
_MOST_STAGES = 8
# The fields of a schedule whose whole effect shows in the grids and their tilings.
_SIZING = ("tiles", "hold")
_COPIED = [field.name for field in dataclasses.fields(Tiling) if hasattr(Schedule, field.name)]
_EXPLORED = 150
# The defaults know things that the model does not, so each step away from them must promise this much.
_STEP_PENALTY = 1.04
# The model is not so wrong that a schedule this much slower than the default could win.
_HOPELESS = 2.5
# Of a step that did not fit, spilled or changed nothing.
_UNTIMED_SLOWDOWN = 1.15


class Space:
    """A field of Schedule becomes a knob by listing its values, the default first: `metadata={"tune": (None, 2)}`."""

    def __init__(self, job: Job, target: str, values: Mapping[str, int | float]) -> None:
        self._job, self._target, self._values = job, target, values
        # Each knob's values and the compiler's own choice, by the field and, for a tile, the loop.
        self._knobs: dict[tuple[str, str], tuple[list[Any], Any]] = {}
        # The knobs that the model knows nothing of. Any of their values is one step from any other.
        self._unordered: set[int] = set()
        default = self._tiled(Schedule())
        self._add_knobs(default)
        self.start: Point = tuple(choices.index(usual) for choices, usual in self._knobs.values())
        self._facts: dict[Point, tuple[float, object]] = {}
        # Left to itself, a target takes fewer stages where the usual number does not fit.
        while math.isinf(self.cost(self.start)) and (stages := self._schedule_at(self.start).stages or 1) > 1:
            self.start = self.locate(dataclasses.replace(self._schedule_at(self.start), stages=stages - 1))
        self._default_identities = {self._identity(default, Schedule()), self.identity(self.start)}

    def schedule(self, point: Point) -> Schedule:
        """What is no different from the default is written as the default, which later compilers may improve."""
        return Schedule() if self.identity(point) in self._default_identities else self._schedule_at(point)

    def identity(self, point: Point) -> object:
        """Points with the same one compile to the same code."""
        return self._study(point)[1]

    def cost(self, point: Point) -> float:
        gaps = (abs(index - usual) for index, usual in zip(point, self.start, strict=True))
        steps = sum(min(gap, 1) if n in self._unordered else gap for n, gap in enumerate(gaps))
        return self._study(point)[0] * _STEP_PENALTY**steps

    def locate(self, schedule: Schedule) -> Point:
        wanted = (schedule.tiles.get(loop) if loop else getattr(schedule, name) for name, loop in self._knobs)
        knobs = zip(wanted, self._knobs.values(), strict=True)
        return tuple(choices.index(value if value in choices else usual) for value, (choices, usual) in knobs)

    @functools.cached_property
    def ranked(self) -> list[Point]:
        """Best first by the model. The whole space may be vast, so it is explored outwards from the default."""
        seen = {self.start, *self._best_for_each_hold()}
        frontier = sorted((self.cost(point), point) for point in seen)
        while frontier and len(seen) < _EXPLORED:
            for point in set(self._steps(heapq.heappop(frontier)[1])) - seen:
                seen.add(point)
                heapq.heappush(frontier, (self.cost(point), point))
        return self._promising(seen)

    def around(self, point: Point, slowdowns: Mapping[Point, float]) -> list[Point]:
        """One step away, and then two: a larger tile often pays only with more warps or fewer stages.

        Pairs of steps come in the order of what each cost alone, which `slowdowns` gives for the points tried so far.
        """
        near = set(self._steps(point))
        farther = {other for one in near for other in self._steps(one)} - near - {point}

        def expected(other: Point) -> float:
            alone = ((*point[:n], index, *point[n + 1 :]) for n, index in enumerate(other) if index != point[n])
            return math.prod(slowdowns.get(one, _UNTIMED_SLOWDOWN) for one in alone)

        return self._promising(near) + sorted(self._promising(farther), key=expected)

    def _best_for_each_hold(self) -> Iterator[Point]:
        """A streamed row wants other tiles and warps than a held one, so no single step leads from one to the other."""
        for hold in self._knobs.get(("hold", ""), ([], None))[0]:
            with contextlib.suppress(ScheduleError):
                tilings = self._tiled(Schedule(hold=hold)).tilings
                tiles = ChainMap(*(tiling.named_sizes for tiling in tilings))
                named = {loop: tiles[loop] for _, loop in self._knobs if tiles.get(loop, 0).bit_count() == 1}
                yield self.locate(Schedule(tiles=named, warps=max(tiling.warps for tiling in tilings), hold=hold))

    def _promising(self, points: Iterable[Point]) -> list[Point]:
        limit = _HOPELESS * self.cost(self.start)
        return sorted((point for point in points if self.cost(point) < limit), key=lambda one: (self.cost(one), one))

    def _steps(self, point: Point) -> Iterator[Point]:
        for n, (choices, _) in enumerate(self._knobs.values()):
            for index in range(len(choices)):
                if abs(index - point[n]) == 1 or (n in self._unordered and index != point[n]):
                    yield (*point[:n], index, *point[n + 1 :])

    def _schedule_at(self, point: Point) -> Schedule:
        chosen = {knob: choices[n] for (knob, (choices, _)), n in zip(self._knobs.items(), point, strict=True)}
        # A schedule cannot ask for an odd tile, which only the compiler picks.
        tiles = {loop: value for (_, loop), value in chosen.items() if loop and value.bit_count() == 1}
        return Schedule(tiles=tiles, **{name: value for (name, loop), value in chosen.items() if not loop})

    def _study(self, point: Point) -> tuple[float, object]:
        if point not in self._facts:
            try:
                tiled = self._tiled(schedule := self._schedule_at(point))
                self._facts[point] = sum(one.microseconds for one in tiled.tilings), self._identity(tiled, schedule)
            except ScheduleError:
                self._facts[point] = math.inf, point
        return self._facts[point]

    def _tiled(self, schedule: Schedule) -> TiledProgram:
        return choose_plan(self._job.program, replace(self._job, schedule=schedule).options(self._target))

    def _identity(self, tiled: TiledProgram, schedule: Schedule) -> object:
        others = {name: x for name, x in schedule_data(schedule).items() if name not in (*_SIZING, *_COPIED)}
        tilings = [
            (sorted(map(str, one.sizes.items())), [getattr(one, name) for name in _COPIED]) for one in tiled.tilings
        ]
        return repr((tilings, [sorted(map(str, one.streamed)) for one in tiled.tilings], others))

    def _add_knobs(self, default: TiledProgram) -> None:
        profile, usual = self._job.profile, ChainMap(*(dict(tiling.sizes) for tiling in default.tilings))
        def_uses = [DefUse(grid) for grid in self._job.program.grids]
        longest_whole = 0
        for def_use in def_uses:
            in_dots = {axis for dot in def_use.dots.values() for axis in dot.left.axes + dot.right.axes}
            for axis in (*def_use.grid.indices, *def_use.loops):
                if isinstance(axis, ir.LoopAxis) and axis in usual:
                    low, high = _DOT_TILES if axis in in_dots else (1, _LONGEST_TILE)
                    length = min([high, *(int(evaluate(size, self._values)) for size in def_use.ceilings(axis))])
                    self._add("tiles", axis.name, _powers(low, next_power_of_two(length)), usual[axis])
            whole = {axis for value in def_use.definitions for axis in value.axes if isinstance(axis, ir.WholeAxis)}
            longest_whole = max([longest_whole, *(int(evaluate(axis.size, self._values)) for axis in whole - in_dots)])

        warps = max((tiling.warps for tiling in default.tilings), default=1)
        self._add("warps", "", _powers(1, profile.max_threads // profile.lanes), warps)
        if any(def_use.dots and def_use.loops for def_use in def_uses):
            stages = max(tiling.stages for tiling in default.tilings)
            self._add("stages", "", range(1, max(_MOST_STAGES, stages) + 1), stages)
        if longest_whole > _CHUNKS[0]:
            holds = [chunk for chunk in _CHUNKS if chunk < longest_whole]
            holds += [next_power_of_two(longest_whole)] if longest_whole > profile.defaults.hold else []
            is_streamed = longest_whole <= profile.defaults.hold and any(one.streamed for one in default.tilings)
            self._add("hold", "", holds, holds[-1] if is_streamed else profile.defaults.hold)
        for field in dataclasses.fields(Schedule):
            if (choices := field.metadata.get("tune")) and self._heeds(Schedule(**{field.name: choices[-1]})):
                self._unordered.add(len(self._knobs))
                self._knobs[field.name, ""] = list(choices), choices[0]

    def _heeds(self, schedule: Schedule) -> bool:
        """Triton decides much for itself, and its repeats cannot be told by their binaries as others' are."""
        if self._target != "triton":
            return True
        jobs = (self._job, dataclasses.replace(self._job, schedule=schedule))
        return len({backend(self._target).render([job]) for job in jobs}) > 1

    def _add(self, name: str, loop: str, choices: Iterable[int], usual: int) -> None:
        self._knobs[name, loop] = sorted({*choices, usual}), usual


def _powers(low: int, high: int) -> list[int]:
    return [1 << bits for bits in range(high.bit_length()) if 1 << bits >= low]
