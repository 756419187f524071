"""Picks the matrix instruction for a `dot`, and spreads its tile over warps and repeats."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from portkit.compiler.planning.tiling import Tiling
from portkit.ir import nodes as ir
from portkit.ir.layouts import REPLICATED, Digit, Layout, digits
from portkit.ir.variant import VECTOR_BYTES
from portkit.profiles.model import MatrixInstruction, Profile

_SWAP = (1, 0)
# Warp groups can split the columns of a shared operand only at the edges of its widest panels.
_COLUMNS_PER_GROUP = 64
_COLUMNS_PER_GROUP_ALONG_DEPTH = 32
_WORD_BYTES = 4
# Partial sums take registers beside the accumulator's, so they cover this many columns at a time.
MOST_PARTIAL_COLUMNS = 128


@dataclass(frozen=True)
class Wishes:
    """What the code around a matmul asks of its plan, and allows it."""

    # Warps split the rows before the columns.
    whole_rows: bool
    # The operands can be laid along the depth.
    depth_major: bool
    # Whether the left operand comes laid along its rows, and the right one along its columns.
    lie_across: tuple[bool, bool]
    starts_at_zero: bool
    is_scaled_sum: bool


@dataclass(frozen=True)
class MatrixPlan:
    """With no instruction, the matmul is done by plain multiply-adds."""

    accumulator: Layout
    instruction: MatrixInstruction | None = None
    # The instruction computes the transposed matmul, so its operands change places.
    transposed: bool = False
    # The register digits above one instruction's own: of the accumulator's rows and columns, and of the left's depth.
    rows: tuple[Digit, ...] = ()
    columns: tuple[Digit, ...] = ()
    steps: tuple[Digit, ...] = ()
    # Where the operands of one step are, if in registers.
    left: Layout | None = None
    right: Layout | None = None
    # The digits of depth within a step, where one read of the operands serves several instructions.
    packed: tuple[Digit, ...] = ()
    # The instruction keeps too few bits for all the terms, which are added into the accumulator a stretch at a time.
    has_partial_sums: bool = False
    # Its partial sums are scaled and added to its `ScaledSum`, so the whole result never takes registers.
    is_scaled_in_parts: bool = False
    # The right operand is read one instruction's columns at a time, since all of a step's would not fit in registers.
    by_columns: bool = False

    @property
    def right_at_once(self) -> Layout | None:
        if not (self.right and self.by_columns):
            return self.right
        return replace(self.right, registers=tuple(x for x in self.right.registers if x not in self.columns))

    @property
    def whole_left(self) -> Layout | None:
        return self.left and replace(self.left, registers=self.left.registers + self.steps)

    @property
    def reads_shared(self) -> bool:
        """Whether the tensor cores read shared memory themselves."""
        return self.instruction is not None and self.right is None and not self.instruction.loads_blocks

    @property
    def is_asynchronous(self) -> bool:
        """Whether it can be left running. One that adds up partial sums has to wait for each."""
        return self.reads_shared and not self.has_partial_sums


def plan_matrix(dot: ir.Dot, tiling: Tiling, profile: Profile, wishes: Wishes) -> MatrixPlan:
    whole_rows = wishes.whole_rows
    (m, k), n = tiling.shape(dot.left.axes), tiling.sizes[dot.right.axes[1]]
    plans = [
        _spread(instruction, (m, n, k), tiling.warps, wishes)
        for instruction in profile.instructions_for(dot.left.dtype, dot.precision)
        if instruction.warps <= tiling.warps
        and (instruction.takes_scales or not isinstance(dot, ir.ScaledDot))
        and m % instruction.m == n % instruction.n == k % instruction.k == 0
        and (wishes.depth_major if instruction.is_depth_major else instruction.right_layout is not None or n % 16 == 0)
    ]
    if not plans:
        return MatrixPlan(_register_tiled((m, n), wishes, profile.lanes, tiling.warps))

    def waste(plan: MatrixPlan) -> tuple[int, int]:
        warps = plan.accumulator.warps
        return warps.count(REPLICATED), whole_rows * sum(digit.dim == 1 for digit in warps)

    plan = min(plans, key=waste)
    assert plan.instruction
    by_columns = plan.instruction.family == "wmma" and not plan.instruction.most_depth
    part = plan.instruction.m * MOST_PARTIAL_COLUMNS // (plan.instruction.warps * profile.lanes)
    if most := plan.instruction.most_depth:
        plan = replace(plan, has_partial_sums=not (plan.reads_shared and wishes.starts_at_zero and k <= most))
    if plan.reads_shared and wishes.is_scaled_sum and (plan.has_partial_sums or plan.accumulator.size > part):
        plan = replace(plan, has_partial_sums=True, is_scaled_in_parts=True)
    if "matrix_load" in profile.features or plan.right is None:
        return plan
    plan = replace(plan, by_columns=by_columns)
    return _for_wide_reads(plan, VECTOR_BYTES // dot.left.dtype.bytes)


def _register_tiled(shape: tuple[int, int], wishes: Wishes, lanes: int, warps: int) -> Layout:
    """Each thread gets a block as square as can be, so that it makes the most of each operand that it reads."""
    rest = [list(digits(dim, 1, size)) for dim, size in enumerate(shape)]

    def take(dim: int, place: int = 0) -> Digit:
        bits = [digit for digit in rest[dim] if digit.count == 2] or [x for x in rest[1 - dim] if x.count == 2]
        if not bits:
            return REPLICATED
        rest[bits[place].dim or 0].remove(bits[place])
        return bits[place]

    thread_bits = (lanes * warps).bit_length() - 1
    spare = sum(digit.count == 2 for side in rest for digit in side) - thread_bits
    runs = [take(dim) for dim in (1, 1, 0, 0)[: max(spare, 0)] if wishes.lie_across[dim]]
    lane_bits = lanes.bit_length() - 1
    in_lanes = [take(int(bit < (lane_bits + 1) // 2)) for bit in range(lane_bits)]

    def longer() -> int:
        return max((0, 1), key=lambda dim: math.prod(x.count for x in (*runs, *rest[dim]) if x.dim == dim))

    in_warps = [take(0 if wishes.whole_rows else longer(), -1) for _ in range(thread_bits - lane_bits)]
    return Layout((*runs, *rest[1], *rest[0]), tuple(in_lanes), tuple(in_warps))


def block_order(
    instruction: MatrixInstruction, shape: Sequence[int], depth: int, *, is_left: bool
) -> tuple[Digit, ...]:
    """The digits of an element's place in an operand that is loaded by blocks, each of which lies in one piece."""
    across, side = 1 - depth, instruction.m if is_left else instruction.n
    run = instruction.k if is_left else _WORD_BYTES // instruction.operand.bytes
    lowest = digits(depth, 1, run) + digits(across, 1, side)
    return lowest + digits(depth, run, shape[depth]) + digits(across, side, shape[across])


def _for_wide_reads(plan: MatrixPlan, run: int) -> MatrixPlan:
    """Renumbers the depth and the columns so that a lane holds `run` neighbours along each.

    A matmul does not mind in which order it sums, or which column is called which, if its operands agree. One read of
    shared memory then serves several instructions, and a result is laid out as the next matmul's left operand is.
    """
    assert plan.left and plan.right and plan.whole_left
    depth, columns = _with_run(plan.whole_left, run), _with_run(plan.accumulator, run)

    def renumbered(these: Iterable[Digit], by_dim: Sequence[dict[int, int]]) -> tuple[Digit, ...]:
        return tuple(
            digit if digit.dim is None else replace(digit, stride=by_dim[digit.dim].get(digit.stride, digit.stride))
            for digit in these
        )

    def layout(old: Layout, *by_dim: dict[int, int]) -> Layout:
        return Layout(*(renumbered(level, by_dim) for level in (old.registers, old.lanes, old.warps)))

    steps = renumbered(plan.steps, ({}, depth))
    packed = tuple(digit for digit in steps if digit.stride < run and digit.count == 2)

    def operand(new: Layout, repeats: int, dim: int) -> Layout:
        own, depths = len(new.registers) - repeats, (replace(digit, dim=dim) for digit in packed)
        return replace(new, registers=(*new.registers[:own], *depths, *new.registers[own:]))

    return replace(
        plan,
        accumulator=layout(plan.accumulator, {}, columns),
        columns=renumbered(plan.columns, ({}, columns)),
        steps=steps[len(packed) :],
        left=operand(layout(plan.left, {}, depth), len(plan.rows), 1),
        right=operand(layout(plan.right, depth, columns), len(plan.columns), 0),
        packed=packed,
    )


def _with_run(layout: Layout, run: int) -> dict[int, int]:
    """New strides along dimension 1 for the old, of which the registers' take the lowest."""

    def strides(these: Iterable[Digit]) -> list[int]:
        return sorted(digit.stride for digit in these if digit.dim == 1 and digit.count == 2)

    every, first = strides(layout.registers + layout.threads), strides(layout.registers)[: run.bit_length() - 1]
    return dict(zip([*first, *(stride for stride in every if stride not in first)], every, strict=True))


def _spread(instruction: MatrixInstruction, shape: tuple[int, int, int], warps: int, wishes: Wishes) -> MatrixPlan:
    left, right, result = instruction.left_layout, instruction.right_layout, instruction.accumulator_layout
    # Results that are neighbours in a row store as vectors, and feed the next matmul where they are.
    transposed = right is not None and bool(result.registers) and result.registers[0].dim == 0
    if left and right and transposed:
        left, right, result = right.renamed(_SWAP), left.renamed(_SWAP), result.renamed(_SWAP)
    by_groups = right is None and not instruction.loads_blocks
    repeats = [list(digits(dim, result.extent(dim), shape[dim])) for dim in (0, 1)]

    def extent(dim: int) -> int:
        return result.extent(dim) * math.prod(digit.count for digit in repeats[dim])

    def can_split(dim: int) -> bool:
        if by_groups and dim == 1:
            fewest = _COLUMNS_PER_GROUP if wishes.lie_across[1] else _COLUMNS_PER_GROUP_ALONG_DEPTH
            return extent(1) >= 2 * fewest and repeats[1][-1].count == 2
        return any(digit.count == 2 for digit in repeats[dim])

    split: list[Digit] = []
    for _ in range((warps // instruction.warps).bit_length() - 1):
        if not (dims := [dim for dim in (0, 1) if can_split(dim)]):
            split.append(REPLICATED)
            continue
        dim = dims[0] if wishes.whole_rows or by_groups else max(dims, key=extent)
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
        left and operand(left, rows, 0),
        right and operand(right, columns, 1),
    )
