"""Completes a schedule for one grid with the plan that the cost model finds fastest.

A plan has the tile sizes, warps and stages, which whole axes are streamed, and among how many blocks loops are split.
"""

import itertools
import math
from collections.abc import Iterator, Mapping

from portkit.compiler.options import Options
from portkit.compiler.planning.fold_scales import with_scales_folded
from portkit.compiler.planning.plan_space import PlanSpace
from portkit.compiler.planning.shift_origins import Anchor, find_anchors
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.ranges import formula_range
from portkit.support.errors import ScheduleError

# A shorter axis is streamed only if the plan that holds it does not fit.
_SHORTEST_WORTH_STREAMING, _SHORTEST_STREAMED = 257, 17
_MOST_ELEMENTS_ON_CHIP = 1 << 17


def choose_tiles(program: ir.Program, options: Options) -> TiledProgram:
    tilings = tuple(tiling_for(program, grid, options) for grid in program.grids)
    if (options.schedule.split or 1) > 1 and all(tiling.split == 1 for tiling in tilings):
        raise ScheduleError(
            f"the schedule has split={options.schedule.split}, and {program.name} has no loop that can be split",
            "leave `split` out; a loop can be split if it carries only sums, maxima, minima or an online softmax",
        )
    return TiledProgram(program, tilings)


def tiling_for(program: ir.Program, grid: ir.Grid, options: Options) -> Tiling:
    spaces = list(plan_spaces(program, grid, options))
    if (options.schedule.split or 1) > 1:
        spaces = [space for space in spaces if space.phases] or spaces
    return min((space.best() for space in spaces), key=lambda found: found[0])[1]


def plan_spaces(program: ir.Program, grid: ir.Grid, options: Options) -> Iterator[PlanSpace]:
    """One for each choice of streamed axes, with and without a shifted origin."""
    def_use, schedule, usual = (
        DefUse(with_scales_folded(grid, options)),
        options.schedule,
        options.profile.defaults.hold,
    )
    shapes = [*(value.axes for value in def_use.definitions), *(store.axes for store in def_use.stores)]
    whole = dict.fromkeys(
        axis for shape in shapes for axis in shape if isinstance(axis, ir.WholeAxis) and axis != ir.UNIT
    )
    bounds = {axis: formula_range(axis.size, options.variant).high for axis in whole}
    streamed = frozenset(axis for axis in whole if bounds[axis] > (schedule.hold or usual >> options.pressure))
    held = sorted((axis for axis in whole if axis not in streamed), key=bounds.__getitem__)
    # Streaming one of these sends the tile through memory each time that elements are picked from it.
    picked = {axis for one in def_use.definitions.values() if isinstance(one, ir.Take) for axis in ir.crossed_axes(one)}
    is_pinned = schedule.hold not in (None, usual)
    while True:
        largest = max((math.prod(bounds[axis] for axis in shape if axis in held) for shape in shapes), default=1)
        if largest > _MOST_ELEMENTS_ON_CHIP and is_pinned:
            raise ScheduleError(
                f"hold={schedule.hold} would keep a tile of {largest} elements on chip, which has no room for it",
                f"give a `hold` below {bounds[held[-1]]}, or none",
                grid.location,
            )
        fits = is_owed_a_split = False
        if largest <= _MOST_ELEMENTS_ON_CHIP or bounds[held[-1]] < _SHORTEST_STREAMED:
            space = PlanSpace(program, def_use, options, streamed, {})
            yield space
            yield from (space.shifted_by(anchor) for anchor in itertools.islice(_anchors(space), 1))
            fits, is_owed_a_split = space.fits, (schedule.split or 1) > 1 and not space.phases
            # A lock names the usual `hold` too, and its rows were timed as held, whatever the model makes of them.
            is_pinned |= schedule.hold is not None and not (def_use.dots or is_owed_a_split)
        shortest = 0 if is_owed_a_split else _SHORTEST_WORTH_STREAMING if fits else _SHORTEST_STREAMED
        if is_pinned or not held or bounds[held[-1]] < shortest or (fits and held[-1] in picked):
            return
        streamed |= {held.pop()}


def _anchors(space: PlanSpace) -> Iterator[Mapping[ir.Axis, Anchor]]:
    if space.options.capabilities.shifted_origins and not space.def_use.dots:
        anchors = find_anchors(space.def_use, space.options.variant)
        yield from ({axis: anchor} for axis, anchor in anchors.items() if space.can_shift(axis, anchor))
