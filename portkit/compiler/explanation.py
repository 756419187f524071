"""What one call of a program would do on a chip, launch by launch. It needs no GPU and no vendor's compiler."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from portkit.compiler.block import nodes as b
from portkit.compiler.block.kernel import Kernel
from portkit.compiler.options import Options
from portkit.compiler.pipeline import BLOCK_PASSES, THREAD_PASSES, traced
from portkit.compiler.planning.slow_paths import slow_paths
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.compiler.thread.launches import Launch
from portkit.ir import nodes as ir
from portkit.ir.formulas import evaluate
from portkit.support.diagnostics import Diagnostic, Location

_COPIES = {b.TmaCopy: "TMA", b.TmaStore: "TMA stores", b.AsyncCopy: "cp.async", b.Roles: "warp specialization"}


@dataclass(frozen=True)
class LaunchFacts:
    location: Location | None
    programs: int
    blocks: int
    warps: int
    # The blocks on a multiprocessor at once, and the share of the multiprocessors that get one.
    resident: int
    share_of_chip: float
    tiles: dict[str, int]
    # The next two are None where the target's own compiler decides.
    instructions: list[str] | None
    shared_bytes: int | None
    # The rest are the cost model's estimates.
    registers: int
    memory_bytes: int
    microseconds: float
    roofline_microseconds: float
    bound: str


@dataclass(frozen=True)
class Explanation:
    launches: list[LaunchFacts]
    workspace_bytes: dict[str, int]
    slow_paths: tuple[Diagnostic, ...]


def explain(program: ir.Program, options: Options, values: Mapping[str, int | float]) -> Explanation:
    """`values` has every size and run-time scalar of the call."""
    trace = traced(program, options := replace(options, call_values=tuple(values.items())))
    tiled = [stage for _, stage in trace if isinstance(stage, TiledProgram)][-1]
    kernels = [one for one in trace.after(BLOCK_PASSES[-1].__name__) if isinstance(one, Kernel)]
    emitted = [one for one in trace.after(THREAD_PASSES[-1].__name__) if isinstance(one, Launch)]

    def facts(number: int, grid: ir.Grid, tiling: Tiling) -> LaunchFacts:
        extents = zip(grid.indices, grid.extents, strict=True)
        programs = math.prod(-(-max(int(evaluate(size, values)), 0) // tiling.step(index)) for index, size in extents)
        blocks, (estimate,) = int(evaluate(emitted[number].blocks, values)) if emitted else programs, tiling.estimates
        return LaunchFacts(
            grid.location,
            programs,
            blocks,
            emitted[number].threads // emitted[number].lanes if emitted else tiling.warps,
            estimate.resident,
            min(blocks / options.profile.units, 1),
            tiling.named_sizes,
            list(dict.fromkeys(_instructions(kernels[number]))) if kernels else None,
            emitted[number].shared_bytes if emitted else None,
            round(estimate.registers),
            round(estimate.memory_bytes),
            estimate.microseconds,
            estimate.roofline,
            estimate.bound,
        )

    pairs = zip(tiled.program.grids, tiled.tilings, strict=True)
    workspaces = {
        tensor.name: math.prod(max(int(evaluate(size, values)), 0) for size in tensor.shape) * tensor.dtype.bytes
        for tensor in tiled.program.tensors
        if tensor.role == "scratch"
    }
    return Explanation([facts(n, *pair) for n, pair in enumerate(pairs)], workspaces, slow_paths(tiled, options))


def _instructions(kernel: Kernel) -> Iterator[str]:
    for plan in kernel.plan.layouts.matrices.values():
        one = plan.instruction
        yield f"{one.family} on {one.operand}" if one else "multiply-adds"
    for node in b.walk(kernel.body):
        is_direct = isinstance(node, b.AsyncCopy) and "direct_loads" in kernel.facts.profile.features
        yield from ["loads to LDS" if is_direct else _COPIES[type(node)]] if type(node) in _COPIES else ()
        yield from [f"{node.pipeline.stages} stages"] if isinstance(node, b.OpenPipeline) else ()
    yield from [f"clusters of {kernel.cluster} blocks"] * (kernel.cluster > 1)
