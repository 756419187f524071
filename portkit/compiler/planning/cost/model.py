"""How long a launch takes. A multiprocessor's units work side by side, so the busiest one sets the pace, or nearly.

The constants were fitted to timings on Hopper by `benchmarks/unseen/fit.py`. Other chips differ by their profiles.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from portkit.compiler.planning.cost.demands import Demand, Work
from portkit.compiler.planning.estimates import Estimate
from portkit.profiles.capabilities import Capabilities
from portkit.profiles.model import Profile

# What profiles do not say is about the same on every recent GPU, once it is counted by the lane or the unit.
_CYCLES_PER_MICROSECOND = 1750
_REGISTERS_PER_LANE, _THREADS_PER_UNIT, _BLOCKS_PER_UNIT = 2048, 2048, 32
_LANES_PER_CYCLE, _SPECIALS_PER_CYCLE, _SHARED_BYTES_PER_CYCLE = 128, 16, 128
_CACHE_BYTES_PER_UNIT, _LONG_PROGRAM_BYTES = 256 << 10, 16 << 10
_SHARP = 16
_ASSUMED_TB_PER_S, _ASSUMED_TFLOPS = 1.5, 200
# What two warp groups of consumers get when they take the producers' registers.
_MOST_REGISTERS, _MOST_CONSUMER_REGISTERS = 255, 232
# The count of registers is rough, and one block fewer on a multiprocessor can cost a whole wave.
_REGISTER_MARGIN = 1.12


@dataclass(frozen=True)
class Constants:
    """In cycles, unless the name says otherwise."""

    launch_microseconds: float = 4.53
    # On the schedulers, for each instruction of a kind, and for a thread's start.
    arithmetic: float = 0.839
    multiply_add: float = 1.1
    access: float = 8.73
    gather: float = 3.37
    shuffle: float = 3.98
    scan: float = 2.31
    thread_start: float = 4.55
    block_start: float = 103.0
    # A multiprocessor starts no more than one block in this time, whatever else it does.
    between_blocks: float = 141.0
    special: float = 0.81
    # Against their peak rates.
    group_matmul: float = 1.0
    warp_matmul: float = 1.02
    shared: float = 0.804
    memory: float = 0.748
    cache_bytes_per_cycle: float = 78.8
    # For each contiguous piece that threads access, and what one costs of memory beyond its length.
    piece: float = 0.256
    memory_piece_bytes: float = 17.8
    # Memory is this much slower for programs that each move much, whose accesses are spread over more of its pages.
    long_program: float = 0.06
    # What TMA pays on top, of the bytes of rows that start within a sector.
    split_sector: float = 0.478
    collision: float = 19.3
    atomic: float = 2.49
    # Latencies.
    first_instruction: float = 257.0
    dependent_instruction: float = 2.27
    dependent_shuffle: float = 0.925
    round_trip: float = 456.0
    pipelined_trip: float = 1000.0
    refill: float = 1.43
    first_fetch: float = 2.25
    barrier: float = 46.7
    cluster_barrier: float = 688.0
    step: float = 331.0
    # Of the time that its warps' matmuls take, how much a block cannot overlap with its other work.
    exposed_matmul: float = 0.27
    # How much of one program's time is spent while the chip fills and drains.
    ramp: float = 0.364
    few_warps: float = 1.81
    # For each tile that a producer starts.
    tile_start: float = 245.0
    lone_block: float = 0.133
    # The higher, the better the work overlaps: among units, among those with a producer, with latency, with memory.
    unit_overlap: float = 2.23
    pipelined_overlap: float = 3.6
    latency_overlap: float = 2.13
    memory_overlap: float = 3.68


FITTED = Constants()


def most_registers(profile: Profile, demand: Demand, resident: int | None) -> int:
    warps = demand.warps // demand.cluster
    if demand.has_producer and warps == 8 and (resident or 1) == 1:
        return _MOST_CONSUMER_REGISTERS
    # Registers are handed out to each of four schedulers.
    share = _REGISTERS_PER_LANE // (4 * math.ceil((warps + demand.has_producer) * (resident or 1) / 4))
    return min(share // 8 * 8, 8 * max(profile.lanes, 16), _MOST_REGISTERS) if profile.lanes > 1 else 1 << 30


def estimate(
    demand: Demand, profile: Profile, can: Capabilities, resident: int | None = None, fit: Constants = FITTED
) -> Estimate:
    limit, cluster = most_registers(profile, demand, resident), demand.cluster
    warps = demand.warps // cluster
    threads, most_blocks = warps * profile.lanes, _BLOCKS_PER_UNIT if profile.lanes > 1 else 1
    by_registers = _REGISTERS_PER_LANE / (
        math.ceil(min(demand.registers * _REGISTER_MARGIN, limit) / 8) * 8 * (warps + demand.has_producer)
    )
    if demand.has_producer and limit == _MOST_CONSUMER_REGISTERS:
        by_registers = 1
    by_shared = (profile.shared_bytes + 1024) / (demand.shared_bytes + 1024)
    resident = max(int(min(by_registers, by_shared, _THREADS_PER_UNIT / threads, most_blocks)), 1)
    flops_per_cycle = (profile.dense_tflops or _ASSUMED_TFLOPS) * 1e6 / profile.units / _CYCLES_PER_MICROSECOND

    overlap = fit.pipelined_overlap if demand.has_producer else fit.unit_overlap

    def instructions(work: Work) -> float:
        memory = work.accesses * fit.access + work.gathers * fit.gather
        return memory + work.arithmetic * fit.arithmetic + work.shuffles * fit.shuffle + work.scanned * fit.scan

    def units(work: Work) -> dict[str, float]:
        return {
            "instructions": (instructions(work) + work.multiply_adds * fit.multiply_add) * threads / _LANES_PER_CYCLE,
            "special functions": work.specials * fit.special * threads / _SPECIALS_PER_CYCLE,
            "matmuls": (work.group_flops * fit.group_matmul + work.warp_flops * fit.warp_matmul) / flops_per_cycle,
            "shared memory": work.shared_bytes * fit.shared / _SHARED_BYTES_PER_CYCLE,
            "cache": (
                (work.cache_bytes + work.split_bytes * fit.split_sector) / fit.cache_bytes_per_cycle
                + work.atomics * fit.atomic
                + work.pieces * fit.piece
            )
            / cluster,
        }

    def alone(work: Work, busy: dict[str, float]) -> float:
        """With the multiprocessor to itself."""
        own_matmuls = busy["matmuls"] * fit.exposed_matmul * 4 / warps
        chain = instructions(work) * fit.dependent_instruction + work.shuffles * fit.dependent_shuffle + own_matmuls
        chain += work.multiply_adds
        chain += (
            work.barriers * (fit.barrier if cluster == 1 else fit.cluster_barrier) + work.pipelined_steps * fit.step
        )
        # A stage is refilled while the others are in use.
        refills = work.pipelined_steps * fit.pipelined_trip + bool(work.pipelined_steps) * busy["cache"] * fit.refill
        loading = refills / max(demand.stages - 1, 1)
        return _overlapped((*busy.values(), chain, loading), overlap) + work.round_trips * fit.round_trip

    once, looped = units(demand.once), units(demand.looped)
    busy = {name: once[name] + looped[name] for name in once}
    busy["instructions"] += fit.thread_start * threads / _LANES_PER_CYCLE
    busy["starting blocks"] = fit.block_start * (1 if can.cheap_blocks else 4)
    blocks = math.ceil(demand.programs * cluster / profile.units)
    is_persistent = demand.has_producer and resident == 1 and demand.programs_are_alike
    start = fit.first_instruction + fit.round_trip * bool(demand.looped.pipelined_steps)
    latency = alone(demand.once, once) + alone(demand.looped, looped) + (fit.tile_start if is_persistent else start)
    waves = math.ceil(blocks / resident) if blocks < 4 * resident else blocks / resident
    on_chip = _overlapped(
        (blocks * _overlapped(busy.values(), overlap), waves * latency),
        fit.latency_overlap if min(resident, blocks) > 1 else math.inf,
    )
    on_chip += (
        demand.code * fit.first_fetch
        + start * is_persistent
        + fit.cluster_barrier * 2 * demand.is_paired
        + latency * fit.ramp * (not demand.looped.pipelined_steps) / (1 + latency / fit.round_trip / 8)
    )

    bandwidth = (profile.memory_tb_per_s or _ASSUMED_TB_PER_S) * 1e6 / _CYCLES_PER_MICROSECOND
    cache, moved = (
        _CACHE_BYTES_PER_UNIT * profile.units,
        demand.memory_bytes + demand.memory_pieces * fit.memory_piece_bytes,
    )
    if demand.is_second_pass:
        moved = (moved + demand.reread_bytes) * _missed(moved + demand.reread_bytes, cache)
    else:
        moved += demand.reread_bytes * _missed(demand.memory_bytes / max(blocks / resident, 1), cache)
    # Few warps keep few loads in flight, unless they are pipelined.
    thinness = 0 if demand.looped.pipelined_steps else fit.few_warps / (resident * warps)
    spread = fit.long_program * (moved / (moved + _LONG_PROGRAM_BYTES * demand.programs * cluster) - 1)
    memory = moved * fit.memory * (1 + thinness + spread) / bandwidth
    cycles = _overlapped((on_chip, memory, demand.collisions * fit.collision), fit.memory_overlap)
    cycles = _overlapped((cycles, blocks * fit.between_blocks), _SHARP)
    if resident == 1 and not is_persistent:
        # Nothing else runs while a block waits for its first loads and its last stores.
        cycles += min(memory, on_chip) * fit.lone_block / (1 + demand.looped.pipelined_steps / 4)

    times = {name: blocks * time for name, time in busy.items()} | {
        "latency": waves * latency * (resident > 1 or blocks == 1) * 0.9,
        "memory": memory,
        "atomics on one element": demand.collisions * fit.collision,
    }
    flops = demand.programs * sum(work.group_flops + work.warp_flops for work in (demand.once, demand.looped))
    roofline = max(demand.memory_bytes / bandwidth, flops / flops_per_cycle / profile.units)
    return Estimate(
        fit.launch_microseconds + cycles / _CYCLES_PER_MICROSECOND,
        roofline / _CYCLES_PER_MICROSECOND,
        max(times, key=times.__getitem__),
        demand.memory_bytes,
        demand.registers,
        resident,
        demand.programs * cluster / profile.units / resident,
    )


def _overlapped(times: Iterable[float], sharpness: float) -> float:
    """Between the longest and the sum."""
    return max(times) if sharpness == math.inf else float(sum([time**sharpness for time in times]) ** (1 / sharpness))


def _missed(footprint: float, cache: float) -> float:
    """The share of what was read earlier that has left the cache again."""
    return footprint**2 / (footprint**2 + cache**2)
