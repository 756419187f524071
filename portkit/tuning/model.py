"""A roofline and occupancy model. It only orders candidates: its times are not reported."""

import math
from collections.abc import Mapping

from portkit.benchmarking.work import count, least_bytes
from portkit.compiler.planning.tiling import TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.profiles import Profile

# What profiles do not say is about the same on every recent GPU, once it is counted by the lane or the unit.
_REGISTERS_PER_LANE, _THREADS_PER_UNIT, _BLOCKS_PER_UNIT = 2048, 2048, 32
_BASE_REGISTERS = 28
_OPERATIONS_PER_MICROSECOND = 2e5
_CACHE_OVER_MEMORY = 2.5
# In flight on one unit, to cover the latency of memory.
_SATURATING_BYTES = 48 * 1024
_LAUNCH_MICROSECONDS, _STEP_MICROSECONDS = 3, 0.04
_ASSUMED_TB_PER_S, _ASSUMED_TFLOPS = 1.5, 200
# A matmul whose tile has this many operations for each element that it loads runs at half the peak.
_HALF_RATE_REUSE = 20


def estimate(tiled: TiledProgram, values: Mapping[str, int | float], profile: Profile) -> float:
    """In microseconds, or infinite if a block cannot fit the chip."""
    return sum(_grid_time(*pair, values, profile) for pair in zip(tiled.program.grids, tiled.tilings, strict=True))


def _grid_time(grid: ir.Grid, tiling: Tiling, values: Mapping[str, int | float], profile: Profile) -> float:
    def_use, work, threads = DefUse(grid), count(grid, values, tiling.sizes), tiling.warps * profile.lanes

    def elements(value: ir.Value) -> int:
        return math.prod(tiling.shape(value.axes))

    accumulators = [value for value, dot in def_use.dots.items() if dot.accumulator not in def_use.dots]
    largest = max(map(elements, def_use.definitions), default=1)
    registers = _BASE_REGISTERS + (sum(map(elements, accumulators)) or largest) / threads
    looped = {let.result for loop in def_use.loops.values() for let in ir.walk(loop.body) if isinstance(let, ir.Let)}
    operands = {one for dot in def_use.dots.values() for one in (dot.left, dot.right)}
    shared = sum(
        elements(one) * one.dtype.bytes * (tiling.stages if one in looped else 1)
        for one in operands
        if not def_use.sources(one) & def_use.dots.keys()
    )
    by_registers = _REGISTERS_PER_LANE * profile.lanes / (registers * threads)
    if shared > profile.shared_bytes or registers > 8 * max(profile.lanes, 32) or by_registers < 1:
        return math.inf
    if not work.programs or not work.steps:
        return 0

    per_unit = -(-work.programs // profile.units)
    by_shared = profile.shared_bytes / max(shared, 1)
    resident = int(min(by_registers, by_shared, _THREADS_PER_UNIT / threads, _BLOCKS_PER_UNIT, per_unit))
    busy = work.programs / (per_unit * profile.units)
    loaded, stored = work.loaded.total(), work.stored.total()
    in_flight = resident * max(loaded, stored, 1) / work.steps * (max(tiling.stages - 1, 0.5) if def_use.dots else 1)
    bandwidth = (profile.memory_tb_per_s or _ASSUMED_TB_PER_S) * 1e6 * min(in_flight / _SATURATING_BYTES, 1) ** 0.5
    times = [
        max(least_bytes(work, values), (loaded + stored) / _CACHE_OVER_MEMORY) / bandwidth,
        # Lanes beyond the largest tile idle, and a few warps cannot hide their own latency.
        work.elements * max(threads / largest, 1) / min(resident * tiling.warps / 8, 1)
        / (_OPERATIONS_PER_MICROSECOND * profile.units),
        work.steps * _STEP_MICROSECONDS / (profile.units * resident),
    ]  # fmt: skip
    if accumulators:
        rows, columns = min((tiling.shape(value.axes) for value in accumulators), key=math.prod)
        reuse = rows * columns / (rows + columns)
        rate = (profile.dense_tflops or _ASSUMED_TFLOPS) * 1e6 * reuse / (reuse + _HALF_RATE_REUSE)
        best = next(iter(profile.instructions), None)
        suits_best = best is None or (rows >= best.m and tiling.warps >= best.warps)
        times.append(work.dot_flops / rate / (1 if suits_best else 0.6) / min(resident * tiling.warps / 4, 1))
    # The slowest part hides most of the others.
    return _LAUNCH_MICROSECONDS + (0.85 * max(times) + 0.15 * sum(times)) / busy
