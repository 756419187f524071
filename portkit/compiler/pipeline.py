"""Every pass of the compiler, in the order in which they run. See docs/contributing/compiler.md for an example."""

from dataclasses import replace

from portkit.compiler.block.allocate_shared import allocate_shared
from portkit.compiler.block.build import build_blocks
from portkit.compiler.block.defer_sums import defer_sums
from portkit.compiler.block.fetch_scales import fetch_scales
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.block.ping_pong import ping_pong
from portkit.compiler.block.pipeline_loops import pipeline_loops
from portkit.compiler.block.place_barriers import place_barriers
from portkit.compiler.block.place_waits import place_waits
from portkit.compiler.block.prefetch_loads import prefetch_loads
from portkit.compiler.block.prefetch_vectors import prefetch_vectors
from portkit.compiler.block.remove_dead_values import remove_dead_values
from portkit.compiler.block.specialize_warps import specialize_warps
from portkit.compiler.block.spread_over_cluster import spread_over_cluster
from portkit.compiler.block.store_by_tma import store_by_tma
from portkit.compiler.options import Options
from portkit.compiler.passes.canonicalize import canonicalize
from portkit.compiler.passes.expand_argmax import expand_argmax
from portkit.compiler.passes.expand_sorts import expand_sorts
from portkit.compiler.passes.flatten_axes import flatten_axes
from portkit.compiler.passes.halve_operands import halve_operands
from portkit.compiler.passes.merge_loops import merge_loops
from portkit.compiler.passes.reindex_loads import reindex_loads
from portkit.compiler.passes.repack_operands import repack_operands
from portkit.compiler.passes.separate_operands import separate_operands
from portkit.compiler.passes.tile_scalar_indices import tile_scalar_indices
from portkit.compiler.passes.tile_whole_axes import tile_whole_axes
from portkit.compiler.passes.unbatch_dots import unbatch_dots
from portkit.compiler.passes.unroll_takes import unroll_takes
from portkit.compiler.passes.widen_operands import widen_operands
from portkit.compiler.passes.zero_atomic_outputs import zero_atomic_outputs
from portkit.compiler.planning.align_rows import align_rows
from portkit.compiler.planning.assign_layouts import assign_layouts
from portkit.compiler.planning.choose_tiles import choose_tiles
from portkit.compiler.planning.compact_loads import compact_loads
from portkit.compiler.planning.cut_held_axes import cut_held_axes
from portkit.compiler.planning.expand_combines import expand_combines
from portkit.compiler.planning.fold_scales import fold_scales
from portkit.compiler.planning.fuse_reductions import fuse_reductions
from portkit.compiler.planning.hoist_loads import hoist_loads
from portkit.compiler.planning.mark_read_once import mark_read_once
from portkit.compiler.planning.reverse_loops import reverse_loops
from portkit.compiler.planning.scale_exponents import scale_exponents
from portkit.compiler.planning.slow_paths import slow_paths
from portkit.compiler.planning.split_loops import split_loops
from portkit.compiler.planning.stream_axes import stream_axes
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.compiler.simulator.simulate import simulate
from portkit.compiler.stages import Trace, is_verifying
from portkit.compiler.symbolic.names import identifier
from portkit.compiler.symbolic.scope import GridPlan
from portkit.compiler.thread.launches import LaunchPlan, emit_threads
from portkit.compiler.thread.name_indices import name_indices
from portkit.compiler.thread.remove_unused import remove_unused
from portkit.compiler.thread.simplify_expressions import simplify_expressions
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.workspaces import with_workspaces
from portkit.support.errors import ScheduleError

# On the tile IR. A target with a compiler of its own, as Triton has, fits operands to its instructions itself.
FIRST_PASSES = (unbatch_dots, unroll_takes, expand_sorts, reindex_loads, canonicalize, merge_loops)
OPERAND_PASSES = (halve_operands, widen_operands, repack_operands, separate_operands)
TILE_PASSES = (zero_atomic_outputs, expand_argmax, flatten_axes, tile_whole_axes, tile_scalar_indices)
# After `choose_tiles`, on the tile IR with a size for every axis. Triton is written from their result.
PLANNING_PASSES = (
    align_rows,
    fuse_reductions,
    stream_axes,
    split_loops,
    # Again, for the parts that a split leaves to be joined.
    stream_axes,
    expand_combines,
    reverse_loops,
    scale_exponents,
    cut_held_axes,
    compact_loads,
    hoist_loads,
    mark_read_once,
    fold_scales,
)
# After `build_blocks`, on the block IR of one grid.
BLOCK_PASSES = (
    defer_sums,
    pipeline_loops,
    prefetch_loads,
    specialize_warps,
    fetch_scales,
    remove_dead_values,
    prefetch_vectors,
    place_waits,
    store_by_tma,
    spread_over_cluster,
    allocate_shared,
    place_barriers,
    ping_pong,
)
# After `emit_threads`, on the thread IR of one grid.
THREAD_PASSES = (remove_unused, simplify_expressions, name_indices)

_MOST_PRESSURE = 8
_SIMULATIONS = 3


def tile_program(program: ir.Program, options: Options, trace: Trace | None = None) -> TiledProgram:
    """The result has no argmax, zeroes its own atomic outputs, and may have more scratch tensors than the spec."""
    options.schedule.require_loops_of(program)
    trace = Trace() if trace is None else trace
    return _planned(trace.run((*FIRST_PASSES, *TILE_PASSES), program, options), options, trace)


def choose_plan(program: ir.Program, options: Options) -> TiledProgram:
    """No further than `choose_tiles`, so that each grid has its whole plan, and the cost model's time for that."""
    options.schedule.require_loops_of(program)
    return choose_tiles(Trace().run((*FIRST_PASSES, *TILE_PASSES), program, options), options)


def lower(program: ir.Program, options: Options, suffix: str = "kernel", trace: Trace | None = None) -> LaunchPlan:
    """The kernels are called NAME_`suffix`, and numbered if there are several."""
    options.schedule.require_loops_of(program)
    trace = Trace() if trace is None else trace
    program = trace.run((*FIRST_PASSES, *OPERAND_PASSES, *TILE_PASSES), program, options)
    tiled, kernels = _fitted(program, _knowing_workspaces(options, program), trace)
    launches, stem = [], f"{identifier(program.name).rstrip('_')}_{suffix}"
    for number, kernel in enumerate(kernels, 1):
        for seed in range(_SIMULATIONS if is_verifying() else 0):
            simulate(kernel, seed)
        launch = trace.record(emit_threads, emit_threads(kernel, f"{stem}{number}" if len(kernels) > 1 else stem))
        launches.append(trace.run(THREAD_PASSES, launch))
    return LaunchPlan(tiled.program, tuple(launches), slow_paths(tiled, options))


def traced(program: ir.Program, options: Options) -> Trace:
    """Through as many passes as the target takes."""
    trace = Trace()
    (lower if options.capabilities.lowers_to_threads else tile_program)(program, options, trace=trace)
    return trace


def _planned(program: ir.Program, options: Options, trace: Trace) -> TiledProgram:
    profile, schedule = options.profile, options.schedule
    if schedule.warps and schedule.warps * profile.lanes > profile.max_threads:
        raise ScheduleError(
            f"{schedule.warps} warps are more than a block on {profile.name} can have",
            f"use at most {profile.max_threads // profile.lanes}",
        )
    return trace.run(PLANNING_PASSES, trace.record(choose_tiles, choose_tiles(program, options)), options)


def _fitted(program: ir.Program, options: Options, trace: Trace) -> tuple[TiledProgram, list[Kernel]]:
    """Backs off, first to fewer stages and then to smaller tiles, until every grid fits shared memory."""
    profile, start = options.profile, len(trace)
    for pressure in range(_MOST_PRESSURE):
        del trace[start:]
        tiled = _planned(program, replace(options, pressure=pressure), trace)
        # Smaller tiles are better than no pipelining, as far as they go.
        fewest = options.schedule.stages or (2 if pressure < _MOST_PRESSURE - 1 else 1)
        known, pairs = _knowing_workspaces(options, tiled.program), zip(tiled.program.grids, tiled.tilings, strict=True)
        kernels = [_blocks(tiled.program, DefUse(grid), tiling, known, fewest, trace) for grid, tiling in pairs]
        if (needed := max((kernel.shared_bytes for kernel in kernels), default=0)) <= profile.shared_bytes:
            return tiled, kernels
    raise ScheduleError(
        f"`{program.name}` needs {needed} bytes of shared memory, and {profile.name} has {profile.shared_bytes}",
        "give the schedule smaller tiles or fewer stages",
        program.grids[0].location,
    )


def _blocks(
    program: ir.Program, def_use: DefUse, tiling: Tiling, options: Options, fewest_stages: int, trace: Trace
) -> Kernel:
    start = len(trace)
    while True:
        plan = GridPlan(program, def_use, tiling, assign_layouts(def_use, tiling, options), options)
        kernel = trace.run(BLOCK_PASSES, trace.record(build_blocks, build_blocks(plan)))
        if kernel.shared_bytes <= options.profile.shared_bytes or tiling.stages <= fewest_stages:
            return kernel
        del trace[start:]
        tiling = replace(tiling, stages=tiling.stages - 1)


def _knowing_workspaces(options: Options, program: ir.Program) -> Options:
    return replace(options, variant=with_workspaces(options.variant, program))
