"""From a spec's program to one that every target can spell: every tile has a size and fits on the chip."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from portkit.compiler.passes.building import FreshNames, loop_axes
from portkit.compiler.passes.choose_tiles import Tiling, choose_tiles
from portkit.compiler.passes.cut_held_axes import cut_held_axes
from portkit.compiler.passes.expand_argmax import expand_argmax
from portkit.compiler.passes.scale_exponents import scale_exponents
from portkit.compiler.passes.split_sums import split_sums
from portkit.compiler.passes.stream_axes import stream_axes
from portkit.compiler.passes.zero_atomic_outputs import zero_atomic_outputs
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.variant import Variant
from portkit.profiles.model import Profile
from portkit.support.errors import ScheduleError

PASSES = (zero_atomic_outputs, expand_argmax, scale_exponents)


@dataclass(frozen=True)
class TiledProgram:
    """It has no argmax, zeroes its own atomic outputs, and may have more scratch tensors than the spec."""

    program: ir.Program
    # One for each grid. A held axis is padded to its size there; the padding does not exist, as past a loop's end.
    tilings: tuple[Tiling, ...]


def tile_program(
    program: ir.Program,
    variant: Variant,
    profile: Profile,
    schedule: Schedule,
    *,
    powers_of_two: bool = False,
    pressure: int = 0,
    refit: Callable[[ir.Grid, Tiling], Tiling] | None = None,
) -> TiledProgram:
    """A caller whose result overflows the chip tries again with `pressure` one higher, which halves the tiles.

    `refit` adapts each grid's tiles to limits that only the target knows.
    """
    require_tiled_loops(program, schedule)
    _require_warps(profile, schedule)
    for rewrite in PASSES:
        program = rewrite(program)
    fresh = FreshNames(program)
    grids, tilings, tensors = [], [], list(program.tensors)

    def choose(grid: ir.Grid, schedule: Schedule) -> Tiling:
        return choose_tiles(grid, variant, profile, schedule, powers_of_two=powers_of_two, pressure=pressure)

    for whole in program.grids:
        pieces = [(whole, choose(whole, schedule))]
        if split := split_sums(*pieces[0], variant, profile, schedule.split, fresh):
            partial_sums, totals, scratch = split
            # A shifted origin needs a loop that starts at 0.
            pieces = [(partial_sums, replace(pieces[0][1], shifted={})), (totals, choose(totals, Schedule()))]
            tensors += scratch
        for piece, tiling in pieces:
            grid, tiling, scratch = stream_axes(piece, refit(piece, tiling) if refit else tiling, fresh)
            if powers_of_two and profile.vendor == "nvidia":
                grid, tiling = cut_held_axes(grid, tiling, variant, profile, schedule)
            grids.append(grid)
            tilings.append(tiling)
            tensors += scratch
    return TiledProgram(replace(program, grids=tuple(grids), tensors=tuple(tensors)), tuple(tilings))


def require_tiled_loops(program: ir.Program, schedule: Schedule) -> None:
    names = [axis.name for axis in loop_axes(program)]
    for name in schedule.tiles:
        if name not in names:
            advice = f"its tiled loops are {', '.join(names)}" if names else "it has no tiled loop"
            raise ScheduleError(f"the schedule sizes `{name}`, which is not a tiled loop of {program.name}", advice)


def _require_warps(profile: Profile, schedule: Schedule) -> None:
    if schedule.warps and schedule.warps * profile.lanes > profile.max_threads:
        raise ScheduleError(
            f"{schedule.warps} warps are more than a block on {profile.name} can have",
            f"use at most {profile.max_threads // profile.lanes}",
        )
