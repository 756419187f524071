"""From a program to its launch plan, backing off until every launch fits the chip's shared memory."""

from dataclasses import replace

from portkit.errors import ScheduleError
from portkit.ir import nodes as ir
from portkit.lowering.code import identifier
from portkit.lowering.context import Context
from portkit.lowering.launches import lower_grid
from portkit.lowering.plan import Launch, LaunchPlan
from portkit.passes.pipeline import TiledProgram, tile_program
from portkit.profiles.model import Profile
from portkit.schedule import Schedule
from portkit.variant import Variant

_MOST_PRESSURE = 8


def lower(
    program: ir.Program, variant: Variant, profile: Profile, schedule: Schedule, suffix: str = "kernel"
) -> LaunchPlan:
    """The kernels are called NAME_`suffix`, and numbered if there are several."""
    for pressure in range(_MOST_PRESSURE):
        tiled = tile_program(program, variant, profile, schedule, pressure=pressure)
        # Smaller tiles are better than no pipelining, as far as they go.
        fewest = schedule.stages or (2 if pressure < _MOST_PRESSURE - 1 else 1)
        launches = tuple(_fit(tiled, n, variant, profile, fewest, suffix) for n in range(len(tiled.tilings)))
        needed = max((launch.shared_bytes for launch in launches), default=0)
        if needed <= profile.shared_bytes:
            return LaunchPlan(tiled.program, launches)
    raise ScheduleError(
        f"`{program.name}` needs {needed} bytes of shared memory, and {profile.name} has {profile.shared_bytes}",
        "give the schedule smaller tiles or fewer stages",
        program.grids[0].location,
    )


def _fit(
    tiled: TiledProgram, number: int, variant: Variant, profile: Profile, fewest_stages: int, suffix: str
) -> Launch:
    program, tiling = tiled.program, tiled.tilings[number]
    name = f"{identifier(program.name).rstrip('_')}_{suffix}{number + 1 if len(program.grids) > 1 else ''}"
    while True:
        launch = lower_grid(Context(program, program.grids[number], tiling, variant, profile), name)
        if launch.shared_bytes <= profile.shared_bytes or tiling.stages <= fewest_stages:
            return launch
        tiling = replace(tiling, stages=tiling.stages - 1)
