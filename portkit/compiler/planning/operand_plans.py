"""Decides where the operands of a grid's matmuls wait for them, and which way round."""

import math
from dataclasses import dataclass

from portkit.compiler.planning.dot_tiles import has_invariant_left, summed_dims
from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.layouts import REPLICATED, Digit, Layout, digits
from portkit.ir.variant import VECTOR_BYTES
from portkit.profiles.model import Profile

# Hardware that reads or writes shared memory in one arrangement, or is built around it.
FIXED_SWIZZLE_FEATURES = frozenset(("matrix_load", "tensor_copy"))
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
    # For `SharedTile.order`.
    order: tuple[Digit, ...] = ()


class Operands:
    def __init__(self, def_use: DefUse, tiling: Tiling, profile: Profile) -> None:
        self._def_use, self._tiling, self._profile = def_use, tiling, profile
        self._summed = summed_dims(def_use)
        self.worth_buffering = self._worth_buffering() if "async_copy" in profile.features else set()

    def can_lie_along_depth(self, dot: ir.Dot) -> bool:
        return all(len(self._summed[self._def_use.untransposed(side)[0]]) == 1 for side in (dot.left, dot.right))

    def is_best_in_registers(self, matmul: ir.Value, layout: Layout) -> bool:
        """For a left operand that can be had in any layout, `layout` being the instruction's."""
        left = self._def_use.dots[matmul].left
        if REPLICATED in layout.warps:
            return False
        if self._is_unpacked(left):
            return True
        # Held across a loop, it leaves shared memory to the pipeline. A matrix load is too cheap to be worth saving.
        return (
            "matrix_load" not in self._profile.features
            and layout.size * left.dtype.bytes <= _MOST_HELD_BYTES
            and has_invariant_left(self._def_use, matmul)
        )

    def arrange(self, root: ir.Value, natural: Staging, *, is_fixed: bool) -> Staging:
        """Turns an operand to lie along the depth, if its readers need that or could only read it piecemeal."""
        instructions, width = self._profile.instructions_for(root.dtype), root.dtype.bytes
        is_piecemeal = width == 1 or (width == 2 and "matrix_load" not in self._profile.features)
        depth, *others = self._summed[root]
        if others or depth == natural.inner or not any(is_piecemeal or one.is_depth_major for one in instructions):
            return natural
        return Staging(natural.layout if is_fixed else self._turning(root, depth, natural.layout.run(1 - depth)), depth)

    def _turning(self, value: ir.Value, depth: int, longest_run: int) -> Layout:
        """Each thread holds a block, which it reads along one side and writes along the other."""
        shape, vector = self._tiling.shape(value.axes), VECTOR_BYTES // value.dtype.bytes
        across, down = ([one for one in digits(dim, 1, shape[dim]) if one.count == 2] for dim in (1 - depth, depth))
        lane_bits, warp_bits = self._profile.lanes.bit_length() - 1, self._tiling.warps.bit_length() - 1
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
            isinstance(self._def_use.definitions.get(one), ir.Load)
            and one.axes == operand.axes
            and one.dtype.bytes < operand.dtype.bytes
            for one in sources
        )

    def _worth_buffering(self) -> set[ir.Value]:
        """In a loop that unpacks an operand, every load of a row or a matrix: waiting for one holds up all."""
        def_use, found = self._def_use, set()
        for loop in def_use.loops.values():
            own = [let.result for let in loop.body if isinstance(let, ir.Let)]
            dots = [def_use.dots[value] for value in own if value in def_use.dots]
            roots = [def_use.untransposed(side)[0] for dot in dots for side in (dot.left, dot.right)]
            if any(root in own and self._is_unpacked(root) for root in roots):
                loads = {value: load for value in own if isinstance(load := def_use.definitions[value], ir.Load)}
                indexing = {one for load in loads.values() for index in load.indices for one in def_use.sources(index)}
                found |= {value for value in loads if len(value.axes) <= 2 and self._is_whole_vectors(value)} - indexing
        return found

    def _is_whole_vectors(self, value: ir.Value) -> bool:
        return math.prod(self._tiling.shape(value.axes)) * value.dtype.bytes % VECTOR_BYTES == 0
