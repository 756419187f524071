"""Decides where the operands of a grid's matmuls wait for them, and which way round."""

from dataclasses import dataclass

from portkit.compiler.options import Options
from portkit.compiler.planning.matrix_plans import Wishes
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.scaled_sums import scaled_sums
from portkit.ir.layouts import REPLICATED, Digit, Layout, digits
from portkit.ir.variant import VECTOR_BYTES

# Hardware that reads or writes shared memory in one arrangement, or is built around it.
FIXED_SWIZZLE_FEATURES = frozenset(("matrix_load", "tensor_copy"))
# Where TMA would have to cut a tile into shorter runs of rows, the threads copy it.
FEWEST_BOX_ROWS = 16
_MOST_HELD_BYTES = 256


@dataclass(frozen=True)
class Staging:
    """A tile that goes to shared memory."""

    # What the threads hold of it on the way.
    layout: Layout
    # The dimension that is contiguous there.
    inner: int
    # The dimensions that some matmul sums over, along which missing elements must be zero.
    summed: frozenset[int] = frozenset()
    read_asynchronously: bool = False
    # The layouts that threads read it in.
    reads: tuple[Layout, ...] = ()
    # No matmul reads it, so it goes there only if a pipeline can bring it ahead of time.
    is_optional: bool = False
    # For `SharedLayout.order`.
    order: tuple[Digit, ...] = ()


def summed_dims(def_use: DefUse) -> dict[ir.Value, set[int]]:
    """For each tile behind an operand's transposes, its dimensions that some matmul sums over."""
    found: dict[ir.Value, set[int]] = {}
    for dot in def_use.dots.values():
        for side, dim in ((dot.left, 1), (dot.right, 0)):
            root, flipped = def_use.untransposed(side)
            found.setdefault(root, set()).add(dim ^ flipped)
    return found


class Operands:
    def __init__(self, def_use: DefUse, options: Options) -> None:
        self._def_use, self._profile, self._variant = def_use, options.profile, options.variant
        self.summed = summed_dims(def_use)
        self.scaled_sums = scaled_sums(def_use)
        self.worth_buffering = self._worth_buffering() if "async_copy" in self._profile.features else set()
        self.after_dots = def_use.dependents(def_use.dots)
        # Warps that own whole rows pass a result on in registers, and reduce it with no barrier.
        self.wants_whole_rows = bool(def_use.dots) and (
            def_use.has_chained_dots()
            or any(
                isinstance(expression, ir.Reduce) and expression.dim == 1 and value in self.after_dots
                for value, expression in def_use.definitions.items()
            )
        )

    def wishes(self, matmul: ir.Value) -> Wishes:
        dot = self._def_use.dots[matmul]
        def_use, sides = self._def_use, [self._def_use.untransposed(side) for side in (dot.left, dot.right)]

        def inner(root: ir.Value, flipped: bool) -> int:
            load = def_use.definitions.get(root)
            dim = (
                def_use.contiguous_dim(load, self._variant.tensor(load.tensor).contiguous)
                if isinstance(load, ir.Load)
                else None
            )
            return (1 if dim is None else dim) ^ flipped

        return Wishes(
            self.wants_whole_rows,
            all(len(self.summed[root]) == 1 for root, _ in sides),
            (inner(*sides[0]) == 0, inner(*sides[1]) == 1),
            def_use.is_zero(dot.accumulator),
            matmul in self.scaled_sums,
        )

    def is_best_in_registers(self, matmul: ir.Value, layout: Layout) -> bool:
        """For a left operand that can be had in any layout, `layout` being the instruction's."""
        left = self._def_use.dots[matmul].left
        if REPLICATED in layout.warps:
            return False
        # Lanes that hold copies would each unpack theirs, and take twice the registers.
        has_copies = REPLICATED in layout.lanes
        if self._is_unpacked(left):
            return not has_copies
        held = sum(map(self._is_invariant, self._def_use.dots)) if has_copies else 1
        # Held across a loop, it leaves shared memory to the pipeline. A matrix load is too cheap to be worth saving.
        return (
            "matrix_load" not in self._profile.features
            and held * layout.size * left.dtype.bytes <= _MOST_HELD_BYTES
            and self._is_invariant(matmul)
        )

    def arrange(self, root: ir.Value, natural: Staging, tiling: Tiling, *, is_fixed: bool) -> Staging:
        """Turns an operand to lie along the depth, if its readers need that or could only read it piecemeal."""
        instructions, width = self._profile.instructions_for(root.dtype), root.dtype.bytes
        is_piecemeal = width == 1 or (width == 2 and "matrix_load" not in self._profile.features)
        depth, *others = self.summed[root]
        if others or depth == natural.inner or not any(is_piecemeal or one.is_depth_major for one in instructions):
            return natural
        return Staging(
            natural.layout if is_fixed else self._turning(root, tiling, depth, natural.layout.run(1 - depth)), depth
        )

    def _turning(self, value: ir.Value, tiling: Tiling, depth: int, longest_run: int) -> Layout:
        """Each thread holds a block, which it reads along one side and writes along the other."""
        shape, vector = tiling.shape(value.axes), VECTOR_BYTES // value.dtype.bytes
        across, down = ([one for one in digits(dim, 1, shape[dim]) if one.count == 2] for dim in (1 - depth, depth))
        lane_bits, warp_bits = self._profile.lanes.bit_length() - 1, tiling.warps.bit_length() - 1
        runs = [one for one in across if one.stride < min(longest_run, vector)] + [
            one for one in down if one.stride < vector
        ]
        block = sorted(runs, key=lambda one: one.stride)[: max(len(across) + len(down) - lane_bits - warp_bits, 0)]
        across, down = ([one for one in side if one not in block] for side in (across, down))
        # Just enough lanes side by side to use whole sectors of memory. The others spread the writes over the banks.
        sector = 2 * vector if self._profile.features & FIXED_SWIZZLE_FEATURES else 4 * vector
        first = [one for one in across if one.stride < sector]
        first = first if longest_run == 1 else first[:2]
        free: list[Digit] = [*first, *down, *across[len(first) :], *[REPLICATED] * (lane_bits + warp_bits)]
        threads = free[: lane_bits + warp_bits]
        rest = [one for dim in (1 - depth, depth) for one in digits(dim, 1, shape[dim]) if one not in threads]
        return Layout(tuple(rest), tuple(threads[:lane_bits]), tuple(threads[lane_bits:]))

    def _is_unpacked(self, operand: ir.Value) -> bool:
        """Whether it is worked out from narrower elements of a tile that is loaded, as quantised weights are."""
        sources = self._def_use.sources(operand)
        return not sources & self._def_use.dots.keys() and any(
            isinstance(self._def_use.definitions.get(one), ir.Load | ir.Repeat)
            and one.axes == operand.axes
            and one.dtype.bytes < operand.dtype.bytes
            for one in sources
        )

    def _is_invariant(self, matmul: ir.Value) -> bool:
        """Whether a matmul is in a loop that its left operand was defined before."""
        def_use = self._def_use
        left = def_use.untransposed(def_use.dots[matmul].left)[0]
        loops = ({let.result for let in ir.walk(x.body) if isinstance(let, ir.Let)} for x in def_use.loops.values())
        return left in def_use.definitions and any(matmul in inside and left not in inside for inside in loops)

    def _worth_buffering(self) -> set[ir.Value]:
        """In a loop of matmuls, waiting for a load holds up all. So come a matrix that is added to a result, as a bias
        is, and where an operand is unpacked, every row and matrix."""
        def_use, found = self._def_use, set()
        for loop in def_use.loops.values():
            own = [let.result for let in loop.body if isinstance(let, ir.Let)]
            dots = {value: def_use.dots[value] for value in own if value in def_use.dots}
            roots = [def_use.untransposed(side)[0] for dot in dots.values() for side in (dot.left, dot.right)]
            unpacks = any(root in own and self._is_unpacked(root) for root in roots)
            loads = {value: load for value in own if isinstance(load := def_use.definitions[value], ir.Load)}
            indexing = def_use.sources(*(index for load in loads.values() for index in load.indices))
            results = {value.axes for value in dots}
            found |= {x for x in loads if (0 < len(x.axes) <= 2 if unpacks else x.axes in results)} - indexing
        return found
