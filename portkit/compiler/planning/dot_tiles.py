"""What a grid's matmuls want of its tiles, warps and stages."""

import math
from collections.abc import Mapping

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse

SMALLEST_DOT_TILE, SHALLOW = 16, 64
_SCALAR_DOT_TILE = (64, 64, 16)
_MOST_STAGES = 8
_STREAMING_STAGES, _STREAMING_STAGE_BYTES, _LONGEST_STREAMING_ROW_BYTES = 2, 40 * 1024, 512
_MOST_RANDOM_ELEMENTS = 4096
_MOST_FOR_ONE_WARP = 1024


def summed_dims(def_use: DefUse) -> dict[ir.Value, set[int]]:
    """For each tile behind an operand's transposes, its dimensions that some matmul sums over."""
    found: dict[ir.Value, set[int]] = {}
    for dot in def_use.dots.values():
        for side, dim in ((dot.left, 1), (dot.right, 0)):
            root, flipped = def_use.untransposed(side)
            found.setdefault(root, set()).add(dim ^ flipped)
    return found


def has_invariant_left(def_use: DefUse, matmul: ir.Value) -> bool:
    """Whether a matmul is in a loop that its left operand was defined before."""
    left = def_use.untransposed(def_use.dots[matmul].left)[0]
    loops = ({let.result for let in ir.walk(loop.body) if isinstance(let, ir.Let)} for loop in def_use.loops.values())
    return left in def_use.definitions and any(matmul in inside and left not in inside for inside in loops)


class DotNeeds:
    """`sizes` may still change between questions."""

    def __init__(self, def_use: DefUse, options: Options, sizes: Mapping[ir.Axis, int]) -> None:
        self._def_use, self._profile, self._can, self._sizes = def_use, options.profile, options.capabilities, sizes
        self._dots = list(def_use.dots.values())
        self.accumulators = [value.axes for value, dot in def_use.dots.items() if dot.accumulator not in def_use.dots]
        # A sum that is kept apart from the matmuls, as when each is scaled first, takes as many registers again.
        carries = [carry for loop in def_use.loops.values() for carry in loop.carries]
        self.accumulators += [
            carry.inside.axes
            for carry in carries
            if carry.inside.axes in self.accumulators
            and isinstance(def_use.definitions.get(carry.updated), ir.Elementwise)
        ]
        self._is_tight = self._can.scarce_shared_memory
        roots = (
            def_use.untransposed(side)[0]
            for value, dot in def_use.dots.items()
            for side in (dot.left, dot.right)[self._is_tight and self._is_left_held(value) :]
        )
        self.operands = list(dict.fromkeys(roots))

    def largest_tile(self, dot: ir.Dot) -> tuple[int, int, int]:
        """(m, n, k). Every dtype gets the same bytes of depth."""
        width = dot.left.dtype.bytes
        if not self._profile.instructions_for(dot.left.dtype, dot.precision):
            return _SCALAR_DOT_TILE
        m, n, k = self._profile.defaults.dot_tile
        return m, n if width <= 2 and not self._doubles_registers(dot) else m, 2 * k // width

    def accumulator_room(self) -> int:
        """In elements, for all of them together."""
        room = max(m * n for m, n, _ in map(self.largest_tile, self._dots))
        if self._has_warp_groups() and len(self._dots) > 2 and self._def_use.has_chained_dots():
            # Such matmuls need two warp groups to hide their elementwise work, which is worth nearly every register.
            room = room * 3 // 2
        # The code for a random number is long, and is written out for each of a thread's elements.
        return min(room, _MOST_RANDOM_ELEMENTS << self._reads_shared()) if self._draws() else room

    def operand_bytes(self) -> int:
        return sum(self._elements(side.axes) * side.dtype.bytes for side in self.operands)

    def operand_room(self) -> int:
        """In bytes, for one stage."""
        if self._is_tight:
            return self._profile.shared_bytes // 2
        return _STREAMING_STAGE_BYTES if self._is_streaming() else self._profile.shared_bytes * 3 // 4

    def fewest_blocks(self) -> int:
        return self._profile.units * 3 // 4

    def shallow_link(self) -> ir.Axis | None:
        """The axis between two shallow chained matmuls, if a tile of SHALLOW on it leaves half the registers free.

        Their time goes to the elementwise work between them, whose latency four warp groups hide better than two.
        """
        def_use = self._def_use
        if (len(self._dots), len(def_use.loops)) != (2, 1) or not (
            def_use.has_chained_dots() and self._has_warp_groups()
        ):
            return None
        (rows, depth), (link, columns) = self._dots[0].left.axes, self._dots[1].right.axes
        tiles = (value for value, one in def_use.definitions.items() if isinstance(one, ir.Load) and link in value.axes)
        is_shallow = max(self._sizes[depth], self._sizes[columns]) <= SHALLOW and self._sizes[rows] == 2 * SHALLOW
        return link if is_shallow and all(tile in self.operands for tile in tiles) else None

    def stages(self, resident: int) -> int:
        """With TMA, a stage costs only its memory, and small tiles need many to cover the latency."""
        usual = self._profile.defaults.stages
        if "tensor_copy" not in self._profile.features or not self._dots:
            return usual
        if self._is_streaming():
            return _STREAMING_STAGES
        if not self._can.warp_specialization or any(self.largest_tile(dot) == _SCALAR_DOT_TILE for dot in self._dots):
            return usual
        return max(usual, min(self._profile.shared_bytes // resident // self.operand_bytes(), _MOST_STAGES))

    def warps(self) -> int:
        defaults = self._profile.defaults
        full = defaults.dot_tile[0] * defaults.dot_tile[1]
        if self._reads_shared() and (self._draws() or any(map(self._doubles_registers, self._dots))):
            full = self.accumulator_room()
        share = -(-defaults.dot_warps * sum(map(self._elements, self.accumulators)) // full)
        warps = min(max(1 << (share - 1).bit_length(), defaults.warps), defaults.dot_warps)
        if self._def_use.has_chained_dots() and not any(one.loads_blocks for one in self._profile.instructions):
            # Warps that own whole rows pass a result on in registers. A few rows still need several warps to load.
            rows = min(self._sizes[shape[0]] for shape in self.accumulators)
            return min(warps, max((rows & -rows) // SMALLEST_DOT_TILE, 1 if self._is_short() else defaults.warps))
        return warps

    def _is_streaming(self) -> bool:
        """Chained matmuls of a few rows only wait for memory, which several small blocks do better than one."""
        if not ("async_copy" in self._profile.features and self._def_use.has_chained_dots()):
            return False
        rows, depth = (self._sizes[axis] for axis in self._dots[0].left.axes)
        return rows <= SMALLEST_DOT_TILE and depth * self._dots[0].left.dtype.bytes <= _LONGEST_STREAMING_ROW_BYTES

    def _doubles_registers(self, dot: ir.Dot) -> bool:
        return self._can.whole_tile_fp8_partials and dot.left.dtype.is_float and dot.left.dtype.bytes == 1

    def _has_warp_groups(self) -> bool:
        return self._reads_shared() and self._can.warp_specialization

    def _reads_shared(self) -> bool:
        """Whether the matmuls read shared memory themselves, which leaves the registers to their results."""
        return all(
            any(one.right_layout is None for one in self._profile.instructions_for(dot.left.dtype, dot.precision))
            for dot in self._dots
        )

    def _draws(self) -> bool:
        expressions = self._def_use.definitions.values()
        return any(isinstance(one, ir.Elementwise) and one.operation == "uniform" for one in expressions)

    def _is_short(self) -> bool:
        return max(map(self._elements, self.accumulators)) <= _MOST_FOR_ONE_WARP

    def _is_left_held(self, matmul: ir.Value) -> bool:
        def_use = self._def_use
        is_chained = def_use.follows_a_dot(def_use.dots[matmul].left)
        return def_use.has_chained_dots() and (is_chained or has_invariant_left(def_use, matmul))

    def _elements(self, axes: tuple[ir.Axis, ...]) -> int:
        return math.prod(self._sizes[axis] for axis in axes)
