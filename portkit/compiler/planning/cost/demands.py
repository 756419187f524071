"""What a grid asks of a chip at given tile sizes: registers, shared memory, instructions, bytes and waits."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from portkit.compiler.planning.cost.extents import Extents
from portkit.compiler.planning.cost.sketch import Access, Level, Matmul, Nest, Shape, Sketch
from portkit.compiler.planning.hoist_loads import can_spread
from portkit.compiler.planning.matrix_plans import MatrixPlan, plan_matrix
from portkit.compiler.planning.multicast import PAIR, paired_axis, programs_are_alike
from portkit.compiler.planning.splitting import Phase
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.layouts import REPLICATED, WORD_BYTES, Layout, blocked
from portkit.ir.variant import VECTOR_BYTES

_SECTOR_BYTES = 32
# A table this small stays in each multiprocessor's own cache.
_NEAR_TABLE_BYTES = 32 << 10
# For indices, addresses and the values in passing.
_BASE_REGISTERS, _MATMUL_REGISTERS, _GROUP_MATMUL_REGISTERS = 22, 14, 8
_LATE_REGISTERS = 16
# The addresses that fit in the half of Intel's large register file that plans leave free.
_SPARE_ADDRESSES = 64
# A longer loop is fetched again in every iteration.
_CACHED_INSTRUCTIONS, _UNCACHED_CODE_SLOWDOWN = 3072, 1.12
# The rate of the matrix instructions, against that for 16-bit operands, by an operand's bytes.
_MATMUL_RATES = {1: 2, 2: 1, 4: 1 / 2, 8: 1 / 15}


@dataclass(slots=True)
class Work:
    """Of one program. Instructions are those of one thread."""

    arithmetic: float = 0
    # Of a matmul with no matrix instruction. None waits for another.
    multiply_adds: float = 0
    specials: float = 0
    accesses: float = 0
    # The copies to shared memory whose addresses are worked out afresh.
    gathers: float = 0
    shuffles: float = 0
    scanned: float = 0
    barriers: float = 0
    # Waits for memory that nothing in the block hides, and iterations whose loads a pipeline hides.
    round_trips: float = 0
    pipelined_steps: float = 0
    # In 16-bit operations, on instructions that read shared memory themselves and on those that do not.
    group_flops: float = 0
    warp_flops: float = 0
    shared_bytes: float = 0
    # To and from the chip's cache, and in how many contiguous pieces where threads move them.
    cache_bytes: float = 0
    pieces: float = 0
    # Of those bytes, the ones that TMA fetches from the middle of a sector on.
    split_bytes: float = 0
    atomics: float = 0


@dataclass
class Demand:
    """Of one launch."""

    programs: float
    warps: int
    cluster: int
    stages: int
    has_producer: bool
    is_paired: bool
    programs_are_alike: bool
    registers: float
    shared_bytes: float
    # Outside every loop, and within them.
    once: Work = field(default_factory=Work)
    looped: Work = field(default_factory=Work)
    # Of the whole launch: what must come from memory or go to it, and what a second pass reads again.
    memory_bytes: float = 0
    memory_pieces: float = 0
    reread_bytes: float = 0
    # The atomic additions that meet at one element, and so take turns.
    collisions: float = 0
    # One thread's instructions with each loop counted once, all of which must first be fetched.
    code: float = 0
    # It reads what the launch before it has read.
    is_second_pass: bool = False


@functools.lru_cache(4096)
def _blocked(shape: tuple[int, ...], fastest: int, run: int, lanes: int, warps: int) -> Layout:
    return blocked(shape, fastest, run, lanes, warps)


class Counting:
    """`tiling` has a size for every axis of the sketch. `plans` keeps matrix plans from one tiling to the next."""

    def __init__(self, sketch: Sketch, extents: Extents, tiling: Tiling, plans: dict[object, MatrixPlan]) -> None:
        self.sketch, self.extents, self.tiling, self.sizes, self._plans = sketch, extents, tiling, tiling.sizes, plans
        self.profile, self.can = sketch.options.profile, sketch.options.capabilities
        self.threads = tiling.warps * self.profile.lanes
        self.lengths = {
            axis: extents.of_axis(axis, self.sizes) for axis in (*self.sizes, *sketch.def_use.loops, *extents.of_grid)
        }
        self.paired = paired_axis(sketch.def_use, tiling.cluster, self.profile) if tiling.split == 1 else None
        self.matmuls = {one.value: one for level in sketch.levels.values() for one in level.matmuls}
        self.plans = {value: self._plan(one) for value, one in self.matmuls.items()}
        self._layouts: dict[Shape, tuple[Shape, Layout]] = {}
        self._counts: dict[Shape, int] = {}
        self._in_registers: dict[ir.Value, bool] = {}
        self.homes = [(value.axes, plan.accumulator) for value, plan in self.plans.items()] + self._access_layouts()

    def elements(self, shape: Shape) -> int:
        return math.prod([self.sizes[axis] for axis in shape])

    def trips(self, index: ir.Axis | ir.Value) -> int:
        return math.ceil(self.lengths[index] / (1 if isinstance(index, ir.Value) else self.sizes[index]))

    def _plan(self, matmul: Matmul) -> MatrixPlan:
        dot = matmul.dot
        key = matmul.value, self.tiling.shape((*dot.left.axes, dot.right.axes[1])), self.tiling.warps
        if key not in self._plans:
            self._plans[key] = plan_matrix(dot, self.tiling, self.profile, matmul.wishes)
        return self._plans[key]

    def _is_vector(self, access: Access) -> bool:
        is_shifted = access.along in self.tiling.shifted and self.tiling.split == 1
        return access.along is not None and (access.is_aligned or is_shifted)

    def _access_layouts(self) -> list[tuple[Shape, Layout]]:
        """As `assign_layouts` would make them, the largest first."""
        accesses = [access for level in self.sketch.levels.values() for access in level.accesses if access.shape]
        widths = {access.tensor.dtype.bytes for access in accesses if self._is_vector(access)}
        run = VECTOR_BYTES if widths == {1} else min(VECTOR_BYTES // min(widths, default=WORD_BYTES), 8)
        found: dict[Shape, Layout] = {}
        for access in sorted(accesses, key=lambda one: (-self.elements(one.shape), one.is_store)):
            if access.shape not in found:
                found[access.shape] = self._coalesced(access.shape, access.along, run if self._is_vector(access) else 1)
        largest = max(self.sketch.shapes, key=self.elements, default=())
        if largest and self.elements(largest) > max(map(self.elements, found), default=0):
            return [(largest, self._coalesced(largest, None, 1)), *found.items()]
        return list(found.items())

    def _coalesced(self, shape: Shape, along: ir.Axis | None, run: int) -> Layout:
        sizes = self.tiling.shape(shape)
        longer = [dim for dim, size in enumerate(sizes) if size > 1]
        fastest = shape.index(along) if along is not None and self.sizes[along] > 1 else max(longer, default=0)
        return _blocked(sizes, fastest, run, self.profile.lanes, self.tiling.warps)

    def layout(self, shape: Shape) -> tuple[Shape, Layout]:
        """That of the largest tile which it is a part of."""
        if shape not in self._layouts:
            axes = set(shape) - {ir.UNIT}
            home = next((home for home in self.homes if axes.issubset(home[0])), None)
            self._layouts[shape] = home or (shape or (ir.UNIT,), self._coalesced(shape or (ir.UNIT,), None, 1))
        return self._layouts[shape]

    def count(self, shape: Shape) -> int:
        """The elements that a thread has."""
        if shape not in self._counts:
            axes, layout = self.layout(shape)
            self._counts[shape] = math.prod([x.count for x in layout.registers if axes[x.dim or 0] in shape])
        return self._counts[shape]

    def demands(self, phases: Sequence[Phase]) -> list[Demand]:
        """`phases` are needed only if the tiling splits the grid's loops."""
        whole = self._empty_demand()
        if self.tiling.split == 1:
            return [self._filled(whole, self.sketch.levels, stores=True)]
        launches, carried, split = [], 0.0, self.tiling.split
        for number, phase in enumerate(phases):
            nests = (nest for nest in self.sketch.levels if nest[:1] in ((), (phase.loop.index,)))
            demand = replace(
                whole, programs=whole.programs * split, once=Work(), looped=Work(), is_second_pass=number > 0
            )
            launches.append(self._filled(demand, nests, stores=phase.stores))
            # Each part reads all the parts of the launches before it.
            demand.once.cache_bytes += carried * split
            demand.once.arithmetic += carried * split / self.threads
            demand.once.round_trips += math.ceil(carried * split / (16 << 10))
            own = sum(self.elements(x.result.axes) * x.result.dtype.bytes for x in phase.folds if not phase.stores)
            demand.once.cache_bytes, carried = demand.once.cache_bytes + own, carried + own
        if any(access.is_store for access in self.sketch.levels[()].accesses):
            total = whole.programs * carried * split
            programs = max(min(total / (16 << 10), whole.programs * carried / 64), 1)
            joining = Work(arithmetic=total / programs / 256, barriers=1, cache_bytes=total / programs)
            joining.round_trips = math.ceil(total / programs / (32 << 10))
            launches.append(
                Demand(
                    programs, 4, 1, 1, False, False, True, 64, 0, joining, reread_bytes=2 * total, is_second_pass=True
                )
            )
        return launches

    def _empty_demand(self) -> Demand:
        tiling, def_use = self.tiling, self.sketch.def_use
        programs = math.prod(
            self.trips(x) + (self.trips(x) % PAIR if x == self.paired else 0) for x in def_use.grid.indices
        )
        cluster = tiling.cluster if tiling.cluster > 1 and can_spread(def_use, tiling) else 1
        staged = (access for nest, level in self.sketch.levels.items() if nest for access in level.accesses)
        has_producer = tiling.stages > 1 and any(map(self._comes_by_tma, staged))
        return Demand(
            programs,
            tiling.warps,
            cluster,
            tiling.stages,
            has_producer,
            bool(self.paired),
            tiling.split == 1 and programs_are_alike(def_use),
            self.registers(),
            sum(self.shared_bytes()),
        )

    def _comes_by_tma(self, access: Access) -> bool:
        return access.is_staged and access.is_aligned and access.is_box and self.can.warp_specialization

    def registers(self) -> float:
        tiles = (sum(self.count(shape) * width * n for (shape, width), n in live.items()) for live in self.sketch.live)
        singles = (
            self.count(access.shape)
            for level in self.sketch.levels.values()
            for access in level.accesses
            if not (self._is_vector(access) or access.is_store or self.matmuls)
        )
        # An element that is loaded by itself has a register to itself.
        words = max([*tiles, *map(self._overlapped_bytes, self.sketch.levels.values())]) / WORD_BYTES
        words += max(map(self._waiting_vectors, self.sketch.levels.values()))
        words += max(map(self._hoisted_addresses, self.sketch.levels.values())) if self.can.hoists_addresses else 0
        return _BASE_REGISTERS + words + max([0, *singles, *map(self._matmul_registers, self.plans)])

    def _hoisted_addresses(self, level: Level) -> float:
        singles = sum(self.elements(x.shape) for x in level.accesses if x.is_staged and not self._is_vector(x))
        return 2 * max(singles / self.threads - _SPARE_ADDRESSES, 0)

    def _waiting_vectors(self, level: Level) -> int:
        """A vector beside a loop's matmuls is loaded while they run. The assembler can put off only a little of it."""
        vectors = (
            x.shape for x in level.accesses if not (x.is_store or x.is_staged) and len({*x.shape} - {ir.UNIT}) == 1
        )
        is_beside = level.matmuls and level is not self.sketch.levels[()]
        return sum(max(self.count(shape) - _LATE_REGISTERS, 0) for shape in vectors) if is_beside else 0

    def _overlapped_bytes(self, level: Level) -> int:
        """Of two chained matmuls, the first starts its next step while the second still needs its operand."""
        if (
            len(level.matmuls) != 2
            or not level.matmuls[1].follows
            or not self.plans[level.matmuls[1].value].reads_shared
        ):
            return 0
        values = (*(matmul.value for matmul in level.matmuls), level.matmuls[1].dot.left)
        return sum(self.count(value.axes) * value.dtype.bytes for value in values)

    def _matmul_registers(self, value: ir.Value) -> float:
        """Operands on their way from shared memory or to it, and the partial sums of fp8."""
        plan, dot = self.plans[value], self.matmuls[value].dot
        width = dot.left.dtype.bytes / WORD_BYTES
        fragments = 0 if plan.reads_shared else 2 * width * sum(x.size for x in (plan.left, plan.right_at_once) if x)
        partials = plan.accumulator.size if plan.has_partial_sums else 0
        if partials and not self.can.whole_tile_fp8_partials:
            partials = min(partials, 64 if plan.reads_shared else 4)
        if self.matmuls[value].wishes.is_scaled_sum and not plan.is_scaled_in_parts:
            partials += plan.accumulator.size
        if self.can.keeps_finished_sums and self.sketch.whole_rows and self._is_alone_in_an_inner_loop(value):
            partials += plan.accumulator.size
        if plan.reads_shared and not self.matmuls[value].follows and self._stays_in_registers(dot.left):
            fragments = width * self.elements(dot.left.axes) / self.threads
        if not plan.instruction:
            fragments = 4 * sum(plan.accumulator.renamed(kept).size for kept in ([0, None], [None, 1]))
        fetched = self.elements(dot.left.axes) + self.elements(dot.right.axes)
        in_flight = 0 if "async_copy" in self.profile.features else min(fetched * width / self.threads, 48)
        return (_GROUP_MATMUL_REGISTERS if plan.reads_shared else _MATMUL_REGISTERS) + fragments + partials + in_flight

    def _is_alone_in_an_inner_loop(self, value: ir.Value) -> bool:
        inner = (level for nest, level in self.sketch.levels.items() if len(nest) > 1)
        return any([one.value for one in level.matmuls] == [value] for level in inner)

    def shared_bytes(self) -> tuple[float, float]:
        """Those that do not depend on the number of stages, and those that do."""
        once, staged, levels = 0.0, 0.0, self.sketch.levels
        for nest, level in levels.items():
            is_innermost = bool(nest) and not any(
                other[: len(nest)] == nest and levels[other].matmuls for other in levels if other != nest
            )
            loads = sum(
                self.elements(x.shape) * x.tensor.dtype.bytes / x.repeats for x in level.accesses if x.is_staged
            )
            if not nest and self.can.scarce_shared_memory and self.sketch.whole_rows:
                loads = 0
            computed = sum(
                self.elements(value.axes)
                * value.dtype.bytes
                * (2 if nest and value not in self.sketch.operands.after_dots else 1)
                for value, is_load in level.operands
                if not is_load and not self._stays_in_registers(value)
            )
            staged, once = staged + loads * is_innermost, once + computed + loads * (not is_innermost)
        exchanged = max((self.elements(x.axes) * x.dtype.bytes for x in self.sketch.exchanged), default=0)
        return once + max(self._transposed_bytes(), exchanged), staged * self.tiling.stages

    def _stays_in_registers(self, operand: ir.Value) -> bool:
        """The result of a matmul does, unless warps have split that one's columns."""

        def stays(matmul: Matmul) -> bool:
            if not (layout := self.plans[matmul.value].whole_left):
                return False
            if matmul.follows:
                return all(digit.dim != 1 for digit in self.plans[matmul.follows].accumulator.warps)
            return self.sketch.operands.is_best_in_registers(matmul.value, layout)

        if operand not in self._in_registers:
            users = [one for one in self.matmuls.values() if operand is one.dot.left]
            self._in_registers[operand] = bool(users) and all(map(stays, users))
        return self._in_registers[operand]

    def _transposed_bytes(self) -> float:
        accesses = (x for level in self.sketch.levels.values() for x in level.accesses if self._is_transposed(x))
        return max((self.elements(access.shape) * access.tensor.dtype.bytes for access in accesses), default=0)

    def _is_transposed(self, access: Access) -> bool:
        if access.along is None or access.is_staged or self.matmuls or len(access.shape) < 2:
            return False
        axes, layout = self.layout(access.shape)
        leading = next((x.dim for x in layout.registers + layout.lanes if x.stride == 1), None)
        return (
            leading is not None
            and axes[leading] in access.shape
            and axes[leading] != access.along
            and self.sizes[access.along] > 1
        )

    def _filled(self, demand: Demand, nests: Iterable[Nest], *, stores: bool) -> Demand:
        moved: dict[tuple[ir.Tensor, bool], list[tuple[Nest, float, float]]] = {}
        for nest in nests:
            level, work = self.sketch.levels[nest], demand.looped if nest else demand.once
            trips = [self.trips(index) for index in nest]
            times = math.prod(trips[1:]) * math.ceil(trips[0] / self.tiling.split) if nest else 1
            before = work.arithmetic + work.accesses + work.shuffles
            self._add_computing(work, level, times)
            for access in level.accesses:
                if not access.is_store or (stores and (nest or self.tiling.split == 1)):
                    atomics = work.atomics
                    count, pieces = self._add_access(work, access, times)
                    demand.collisions += demand.programs * (work.atomics - atomics) / self._size(access.tensor)
                    moved.setdefault((access.tensor, access.is_store), []).append((nest, count, pieces))
            demand.code += (work.arithmetic + work.accesses + work.shuffles - before) / times
            work.round_trips += times * level.round_trips
            if nest and any(access.is_staged for access in level.accesses):
                is_piped = self.tiling.stages > 1
                work.pipelined_steps += times * is_piped
                # A producer runs on into the next loop. Threads fill their pipeline anew for each.
                by_threads = any(x.is_staged and not self._comes_by_tma(x) for x in level.accesses)
                work.round_trips += times / trips[-1] * by_threads if is_piped else times
                work.barriers += times * by_threads
        for (tensor, _), uses in moved.items():
            size = self._size(tensor) * tensor.dtype.bytes
            nests, counts, each = zip(*uses, strict=True)
            count, pieces = demand.programs * sum(counts), demand.programs * sum(each)
            demand.memory_bytes += min(count, size)
            demand.memory_pieces += pieces * min(size / count, 1)
            # Programs that run together find each other's loads in the cache. A later loop may not.
            passes = len({nest[:1] for nest in nests})
            demand.reread_bytes += min(count / passes, size) * (passes - 1)
        return demand

    def _size(self, tensor: ir.Tensor) -> float:
        return math.prod(map(self.extents.of, tensor.shape))

    def _add_access(self, work: Work, access: Access, times: float) -> tuple[float, float]:
        """Returns the bytes that exist, and their contiguous pieces."""
        sizes, width, along = self.sizes, access.tensor.dtype.bytes, access.along
        existing = math.prod([self.lengths[axis] / self.trips(axis) for axis in access.shape])
        row = 1 if along is None else self.lengths[along] / self.trips(along)
        if along is not None and self.trips(along) == 1 and not access.is_gather and access.stride == 1:
            # Whole rows follow each other in memory.
            row = existing
        count, pieces = times * existing * width / access.repeats, times * existing / row / access.sharers
        sectors = count * access.stride + pieces * access.sharers * (_SECTOR_BYTES - width) * (
            not self._is_vector(access) or row * width < _SECTOR_BYTES
        )
        by_tma = self._comes_by_tma(access)
        share = 1 / PAIR if by_tma and self.paired and self.paired not in access.shape else 1
        if access.is_gather and not access.is_store and self._size(access.tensor) * width <= _NEAR_TABLE_BYTES:
            share = 0
        work.cache_bytes += sectors / access.sharers * share
        work.split_bytes += sectors * share * (by_tma and access.splits_sectors)
        work.pieces += pieces * share * (not by_tma)
        elements = self.elements(access.shape) / access.repeats
        vector = min(sizes[along], VECTOR_BYTES // width) if along is not None and self._is_vector(access) else 1
        if access.is_staged:
            work.shared_bytes += times * elements * width
            copies = 0 if by_tma else times * max(elements / vector / self.threads, 1)
            work.accesses, work.gathers = work.accesses + copies, work.gathers + copies * access.is_gather
        else:
            axes, layout = self.layout(access.shape)
            run = layout.run(axes.index(along)) if along in axes and not self._is_transposed(access) else vector
            work.accesses += (
                times * self.count(access.shape) / max(min(vector, 8 if access.is_store and self.matmuls else run), 1)
            )
        if self._is_transposed(access):
            work.shared_bytes += times * 3 * elements * max(width, WORD_BYTES)
            work.accesses, work.barriers = work.accesses + times * self.count(access.shape), work.barriers + times
        if access.is_atomic:
            bins = self._size(access.tensor)
            is_private = access.is_gather and access.tensor.dtype.is_integer and 2 * bins <= elements
            work.atomics += times * (bins if is_private else existing / vector)
            work.cache_bytes -= sectors / access.sharers * is_private
            work.pieces, work.barriers = work.pieces - pieces * is_private, work.barriers + 2 * times * is_private
        return count, pieces

    def _add_computing(self, work: Work, level: Level, times: float) -> None:
        work.arithmetic += times * sum([self.count(shape) * n for shape, n in level.instructions.items()])
        work.specials += times * sum([self.count(shape) * n for shape, n in level.specials.items()])
        for shape, axis, is_scan in level.reductions:
            axes, layout = self.layout(shape)
            dim = axes.index(axis) if axis in axes else -1
            own, lanes, warps = (
                math.prod([x.count for x in bits if x.dim == dim])
                for bits in (layout.registers, layout.lanes, layout.warps)
            )
            count, lane_bits, warp_bits = self.count(shape), lanes.bit_length() - 1, warps.bit_length() - 1
            if is_scan:
                groups = count / max(layout.run(dim), 1)
                work.arithmetic += times * count * (own.bit_length() + 2 * (lane_bits + warp_bits))
                work.shuffles += times * groups * (lane_bits + 2 * warp_bits)
                work.scanned += times * count
                work.barriers += times * warp_bits
            else:
                work.arithmetic += times * count
                work.shuffles += times * count / own * (lane_bits + (warps > 1) * (1 + min(warps, 8)))
                work.barriers += times * (warps > 1)
        for shape, axis, bits in level.trades:
            (axes, layout), count = self.layout(shape), self.count(shape)
            lanes, warps = (
                any(x.dim is not None and axes[x.dim] == axis and x.stride & bits for x in these)
                for these in (layout.lanes, layout.warps)
            )
            work.shuffles += times * count * (4 if warps else lanes)
            work.barriers += times * warps
        for matmul in level.matmuls:
            self._add_matmul(work, matmul, times)
        for value, is_load in level.operands:
            if not is_load and not self._stays_in_registers(value):
                work.shared_bytes += times * self.elements(value.axes) * value.dtype.bytes
                work.accesses, work.barriers = work.accesses + times * self.count(value.axes) / 4, work.barriers + times

    def _add_matmul(self, work: Work, matmul: Matmul, times: float) -> None:
        dot, plan, warps = matmul.dot, self.plans[matmul.value], self.tiling.warps
        (m, k), n, width = self.tiling.shape(dot.left.axes), self.sizes[dot.right.axes[1]], dot.left.dtype.bytes
        layout = plan.accumulator
        rows, columns = (
            size // math.prod([x.count for x in layout.warps if x.dim == dim]) for dim, size in enumerate((m, n))
        )
        left = (
            0
            if self._stays_in_registers(dot.left)
            and dot.left in self.sketch.def_use.definitions
            and not isinstance(self.sketch.def_use.definitions[dot.left], ir.Load)
            else rows
        )
        flops = 2 * m * n * k * 2 ** layout.warps.count(REPLICATED) / _MATMUL_RATES[width]
        if plan.instruction is None:
            own = [math.prod([x.count for x in layout.registers if x.dim == dim]) for dim in (0, 1)]
            unrolled = k * (layout.size + sum(own) / 4)
            work.multiply_adds += times * unrolled * (_UNCACHED_CODE_SLOWDOWN if unrolled > _CACHED_INSTRUCTIONS else 1)
            work.shared_bytes += times * k * sum(own) * self.threads * width / 2
        elif plan.reads_shared:
            work.group_flops += times * flops
            work.shared_bytes += times * k * width * warps * (left + columns * rows / 64)
            stretches = 0 if plan.is_asynchronous else max(k / (plan.instruction.most_depth or k), 1)
            work.arithmetic += times * layout.size * (stretches - plan.is_scaled_in_parts)
        else:
            work.warp_flops += times * flops
            work.shared_bytes += times * k * width * warps * (left + columns)
            work.arithmetic += times * k * (rows * columns / plan.instruction.k / 128 + (left + columns) * width / 256)
