"""Picks the matrix instruction for a `dot`, and spreads its tile over warps and repeats."""

import math
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.layouts import REPLICATED, Digit, Layout, blocked, digits
from portkit.passes.choose_tiles import Tiling
from portkit.profiles.model import MatrixInstruction, Profile

_SWAP = (1, 0)
# Warp groups can split the columns of a shared operand only at the edges of its widest panels.
_COLUMNS_PER_GROUP = 64


@dataclass(frozen=True)
class MatrixPlan:
    """With no instruction, the product is done by plain multiply-adds."""

    accumulator: Layout
    instruction: MatrixInstruction | None = None
    # The instruction computes the transposed product, so its operands change places.
    transposed: bool = False
    # The register digits above one instruction's own: of the accumulator's rows and columns, and of the left's depth.
    rows: tuple[Digit, ...] = ()
    columns: tuple[Digit, ...] = ()
    steps: tuple[Digit, ...] = ()
    # Where the operands of one step are, if in registers.
    left: Layout | None = None
    right: Layout | None = None

    @property
    def whole_left(self) -> Layout | None:
        return self.left and replace(self.left, registers=self.left.registers + self.steps)

    @property
    def is_asynchronous(self) -> bool:
        return self.instruction is not None and self.right is None


def plan_matrix(dot: ir.Dot, tiling: Tiling, profile: Profile, *, whole_rows: bool) -> MatrixPlan:
    """With `whole_rows`, warps split the rows before the columns."""
    (m, k), n = tiling.shape(dot.left.axes), tiling.sizes[dot.right.axes[1]]
    plans = [
        _spread(instruction, (m, n, k), tiling.warps, whole_rows)
        for instruction in profile.instructions
        if instruction.operand == dot.left.dtype
        and instruction.precision in ("exact", dot.precision)
        and instruction.warps <= tiling.warps
        and m % instruction.m == n % instruction.n == k % instruction.k == 0
        and (instruction.right_layout is not None or n * instruction.operand.bytes % 32 == 0)
    ]
    if not plans:
        return MatrixPlan(blocked((m, n), 1, 4, profile.lanes, tiling.warps))

    def waste(plan: MatrixPlan) -> tuple[int, int]:
        warps = plan.accumulator.warps
        return warps.count(REPLICATED), whole_rows * sum(digit.dim == 1 for digit in warps)

    return min(plans, key=waste)


def _spread(instruction: MatrixInstruction, shape: tuple[int, int, int], warps: int, whole_rows: bool) -> MatrixPlan:
    left, right, result = instruction.left_layout, instruction.right_layout, instruction.accumulator_layout
    # Results that are neighbours in a row store as vectors, and feed the next product where they are.
    transposed = right is not None and result.run(0) > result.run(1)
    if right and transposed:
        left, right, result = right.renamed(_SWAP), left.renamed(_SWAP), result.renamed(_SWAP)
    repeats = [list(digits(dim, result.extent(dim), shape[dim])) for dim in (0, 1)]

    def extent(dim: int) -> int:
        return result.extent(dim) * math.prod(digit.count for digit in repeats[dim])

    def can_split(dim: int) -> bool:
        if right is None and dim == 1:
            return extent(1) >= 2 * _COLUMNS_PER_GROUP and repeats[1][-1].count == 2
        return any(digit.count == 2 for digit in repeats[dim])

    split: list[Digit] = []
    for _ in range((warps // instruction.warps).bit_length() - 1):
        if not (dims := [dim for dim in (0, 1) if can_split(dim)]):
            split.append(REPLICATED)
            continue
        dim = dims[0] if whole_rows or right is None else max(dims, key=extent)
        split.insert(0, [digit for digit in repeats[dim] if digit.count == 2][-1])
        repeats[dim].remove(split[0])
    rows, columns = tuple(repeats[0]), tuple(repeats[1])

    def operand(own: Layout, repeated: tuple[Digit, ...], dim: int) -> Layout:
        spread = tuple(digit if digit.dim == dim else REPLICATED for digit in split)
        return Layout(own.registers + repeated, own.lanes, own.warps + spread)

    return MatrixPlan(
        Layout(result.registers + columns + rows, result.lanes, result.warps + tuple(split)),
        instruction,
        transposed,
        rows,
        columns,
        digits(1, instruction.k, shape[2]),
        operand(left, rows, 0),
        right and operand(right, columns, 1),
    )
