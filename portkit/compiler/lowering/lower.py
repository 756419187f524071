"""From a program to its launch plan, backing off until every launch fits the chip's shared memory."""

from dataclasses import replace

from portkit.compiler.lowering import statements as st
from portkit.compiler.lowering.clusters import can_spread
from portkit.compiler.lowering.code import identifier
from portkit.compiler.lowering.context import Context
from portkit.compiler.lowering.launches import lower_grid
from portkit.compiler.lowering.plan import Launch, LaunchPlan, allocated_shape
from portkit.compiler.lowering.tensor_stores import stored_by_engine
from portkit.compiler.passes.halve_operands import halve_operands
from portkit.compiler.passes.hoist_loads import hoist_loads
from portkit.compiler.passes.pipeline import TiledProgram, tile_program
from portkit.compiler.passes.ranges import formula_range
from portkit.compiler.passes.repack_operands import repack_operands
from portkit.compiler.passes.separate_operands import separate_operands
from portkit.compiler.passes.survey import Survey
from portkit.compiler.passes.widen_operands import widen_operands
from portkit.compiler.schedule import Schedule
from portkit.ir import nodes as ir
from portkit.ir.formulas import product
from portkit.ir.variant import TensorFacts, Variant
from portkit.profiles.model import Profile
from portkit.support.errors import ScheduleError

_MOST_PRESSURE = 8


def lower(
    program: ir.Program,
    variant: Variant,
    profile: Profile,
    schedule: Schedule,
    suffix: str = "kernel",
    *,
    powers_of_two: bool = False,
) -> LaunchPlan:
    """The kernels are called NAME_`suffix`, and numbered if there are several."""
    program = widen_operands(halve_operands(program, profile), profile)
    program = separate_operands(repack_operands(program, variant, profile), profile)
    for pressure in range(_MOST_PRESSURE):
        tiled = tile_program(
            program,
            _with_workspaces(variant, program),
            profile,
            schedule,
            powers_of_two=powers_of_two,
            pressure=pressure,
        )
        known = _with_workspaces(variant, tiled.program)
        # Smaller tiles are better than no pipelining, as far as they go.
        fewest = schedule.stages or (2 if pressure < _MOST_PRESSURE - 1 else 1)
        launches = tuple(_fit(tiled, n, known, profile, fewest, suffix) for n in range(len(tiled.tilings)))
        needed = max((launch.shared_bytes for launch in launches), default=0)
        if needed <= profile.shared_bytes:
            return LaunchPlan(tiled.program, launches)
    raise ScheduleError(
        f"`{program.name}` needs {needed} bytes of shared memory, and {profile.name} has {profile.shared_bytes}",
        "give the schedule smaller tiles or fewer stages",
        program.grids[0].location,
    )


def _with_workspaces(variant: Variant, program: ir.Program) -> Variant:
    def facts(tensor: ir.Tensor) -> TensorFacts:
        small = formula_range(product(allocated_shape(tensor)), variant).fits_i32
        return replace(variant.tensor(tensor), aligned=True, small=small, forward=True)

    workspaces = ((tensor.name, facts(tensor)) for tensor in program.tensors if tensor.role == "scratch")
    return replace(variant, tensors=(*variant.tensors, *workspaces))


def _fit(
    tiled: TiledProgram, number: int, variant: Variant, profile: Profile, fewest_stages: int, suffix: str
) -> Launch:
    program, tiling = tiled.program, tiled.tilings[number]
    name = f"{identifier(program.name).rstrip('_')}_{suffix}{number + 1 if len(program.grids) > 1 else ''}"
    while True:
        grid = program.grids[number]
        is_spread = tiling.cluster > 1 and can_spread(Survey(grid))
        ctx = Context(program, hoist_loads(grid) if is_spread else grid, tiling, variant, profile)
        launch = lower_grid(ctx, name)
        if is_spread and any(isinstance(statement, st.Barrier) for statement in st.walk(launch.body)):
            # A barrier holds only one block.
            tiling = replace(tiling, cluster=1)
        elif launch.shared_bytes > profile.shared_bytes and tiling.stages > fewest_stages:
            tiling = replace(tiling, stages=tiling.stages - 1)
        elif not tiling.stored_by_engine and (tensors := stored_by_engine(ctx, launch)):
            tiling = replace(tiling, stored_by_engine=tensors)
        else:
            return launch
