"""`dot`, on the profile's matrix instructions or else by plain multiply-adds."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from portkit.compiler.lowering import arithmetic
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.conversions import read_shared
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.elements import or_else, read
from portkit.compiler.lowering.expressions import TRUE, Expr, Op, assume, coerce, compare, lift
from portkit.compiler.lowering.last_tiles import fill_missing, is_seldom_ragged
from portkit.compiler.lowering.matrix_plans import MatrixPlan
from portkit.compiler.lowering.shared_tiles import SharedTile
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.layouts import Digit, Layout, digits
from portkit.ir.variant import Range
from portkit.profiles.model import MatrixInstruction

_MATRIX_ROWS = 8
_MATRIX_ROW_BYTES, _WORD_BYTES = 16, 4
# Partial sums take registers beside the accumulator's, so they cover this many columns at a time.
_MOST_PARTIAL_COLUMNS = 128
_SCALAR_UNROLL = 4


@dataclass(frozen=True)
class MatrixCall:
    """One form of an instruction, for which the templates write a function."""

    instruction: MatrixInstruction
    n: int
    left_in_registers: bool = True


class Waiting:
    """When an asynchronous product is waited for: here, as soon as it is issued."""

    def before_issue(self, ctx: Context, product: ir.Value) -> None:
        pass

    def after_issue(self, ctx: Context, product: ir.Value, total: Registers) -> None:
        finish(ctx, [total])


def multiply(ctx: Context, value: ir.Value, dot: ir.Dot, waiting: Waiting, *, in_place: bool) -> Registers:
    """With `in_place`, nothing else needs the accumulator."""
    plan = ctx.layouts.matrices[value]
    total = ctx.registers.get((dot.accumulator, plan.accumulator.threads)) if in_place else None
    from_zero = plan.is_asynchronous and _is_zero(ctx, dot.accumulator)
    if from_zero:
        total = ctx.declare(value.name or "product", value.dtype, plan.accumulator)
    elif not total or total.layout != plan.accumulator or total.array.known:
        total = ctx.variable(
            value.name or "product", value.dtype, plan.accumulator, lambda at: read(ctx, dot.accumulator, at)
        )
    left = left_registers(ctx, dot, plan) if value in ctx.layouts.left_in_registers else shared_operand(ctx, dot.left)
    right = shared_operand(ctx, dot.right)
    for operand in (left, right):
        if isinstance(operand, SharedTile):
            ctx.touch(operand.buffer, "read")
    if plan.instruction is None:
        assert isinstance(left, SharedTile)
        _by_multiply_adds(ctx, total, left, right)
    elif plan.instruction.loads_blocks:
        assert isinstance(left, SharedTile)
        _by_blocks(ctx, plan, total, left, right)
    elif plan.is_asynchronous:
        for registers in (left, *([] if from_zero else [total])):
            if isinstance(registers, Registers):
                pin(ctx, registers)
        waiting.before_issue(ctx, value)
        by_warp_groups(ctx, plan, total, left, right, from_zero)
        waiting.after_issue(ctx, value, total)
    elif plan.reads_shared:
        _by_partial_sums(ctx, plan, total, left, right)
    else:
        _by_warps(ctx, plan, total, left, right)
    return total


def finish(ctx: Context, totals: Sequence[Registers]) -> None:
    ctx.code.do("wait_for_products", parameters=[0])
    for total in totals:
        pin(ctx, total)


def pin(ctx: Context, registers: Registers) -> None:
    ctx.code.do("pin", registers.array.at(0), parameters=[registers.layout.size])


def _is_zero(ctx: Context, value: ir.Value) -> bool:
    expression = ctx.survey.definitions.get(value)
    return _is_zero(ctx, expression.source) if isinstance(expression, ir.Broadcast) else expression == ir.Host(0)


def shared_operand(ctx: Context, operand: ir.Value) -> SharedTile:
    root, flipped = ctx.survey.untransposed(operand)
    return ctx.shared[root].transposed() if flipped else ctx.shared[root]


def left_registers(ctx: Context, dot: ir.Dot, plan: MatrixPlan) -> Registers:
    assert plan.whole_left
    depth, zero = dot.left.axes[1], arithmetic.zero(dot.left.dtype)

    def element(cursor: Cursor) -> Expr:
        return coerce(read(ctx, dot.left, cursor), dot.left.dtype)

    if not is_seldom_ragged(ctx, depth, plan.whole_left.size):
        return ctx.fill("left", plan.whole_left, lambda at: or_else(ctx, element(at), depth, at, 1, zero))
    left = ctx.variable("left", dot.left.dtype, plan.whole_left, element)
    fill_missing(ctx, left, depth, 1, zero)
    return left


def _by_multiply_adds(ctx: Context, total: Registers, left: SharedTile, right: SharedTile) -> None:
    layout, dtype, depth = total.layout, total.array.dtype, left.shape[1]
    with ctx.code.repeat(depth, "step", unroll=_SCALAR_UNROLL) as step:

        def factors(name: str, tile: SharedTile, kept: list[int | None]) -> Registers:
            along_depth = digits(kept.index(None), 1, depth)
            return ctx.fill(
                name,
                layout.renamed(kept),
                lambda at: arithmetic.cast(tile.buffer.array[tile.offset(at.over(along_depth, step))], dtype),
            )

        column, row = factors("left", left, [0, None]), factors("right", right, [None, 1])

        def accumulated(cursor: Cursor) -> Expr:
            product = arithmetic.elementwise("mul", [column[cursor], row[cursor]], dtype)
            return arithmetic.elementwise("add", [total[cursor], product], dtype)

        ctx.overwrite(total, accumulated)


def _by_blocks(ctx: Context, plan: MatrixPlan, total: Registers, left: SharedTile, right: SharedTile) -> None:
    """One call takes a warp's whole part, from the first block of each operand."""
    assert plan.instruction
    warp = ctx.cursor(total.layout)
    warp = replace(warp, fields={digit: at for digit, at in warp.fields.items() if digit in total.layout.warps})
    corners = (
        tile.buffer.array.at(tile.offset(warp.renamed(kept))) for tile, kept in ((left, [0, None]), (right, [None, 1]))
    )
    counts = map(_count, (plan.rows, plan.columns, plan.steps))
    call = MatrixCall(plan.instruction, plan.instruction.n)
    ctx.code.do("matrix", total.array.at(0), *corners, parameters=[call, *counts])


def _down(depths: Sequence[Digit]) -> list[Digit]:
    """The left operand's digits of depth, as the right operand's."""
    return [replace(digit, dim=0) for digit in depths]


def _count(these: Sequence[Digit]) -> int:
    return math.prod(digit.count for digit in these)


def _add_partial(ctx: Context, total: Registers, partial: Registers, piece: Cursor) -> None:
    with ctx.code.each(piece, partial.layout.registers, "r") as at:
        ctx.code.assign(total[at], arithmetic.elementwise("add", [total[at], partial[at]], total.array.dtype))


def _by_warps(
    ctx: Context, plan: MatrixPlan, total: Registers, left: Registers | SharedTile, right: SharedTile
) -> None:
    assert plan.instruction and plan.left and plan.right
    call = MatrixCall(plan.instruction, plan.instruction.n)
    own = replace(total.layout, registers=total.layout.registers[: len(plan.instruction.accumulator_layout.registers)])
    layouts, operands = (plan.left, plan.right), (left, right)

    def read_step(step: Expr) -> list[Registers]:
        starts = ctx.cursor(layouts[0]).over(plan.steps, step), ctx.cursor(layouts[1]).over(_down(plan.steps), step)
        return [
            _read_operand(ctx, ("left", "right")[side], tile, layouts[side], starts[side], 1 - side)
            for side, tile in enumerate(operands)
            if isinstance(tile, SharedTile)
        ]

    with _each_step(ctx, _count(plan.steps), read_step) as (step, read):
        left, columns = left if isinstance(left, Registers) else read[0], read[-1]
        with (
            ctx.code.repeat(_count(plan.packed), "part") as part,
            ctx.code.each(Cursor((), {}), plan.rows, "m") as row,
            ctx.code.each(row, plan.columns) as piece,
        ):
            factors = [
                left.at(row.over(plan.steps, step).over(plan.packed, part)),
                columns.at(piece.renamed([None, 1]).over(_down(plan.packed), part)),
            ][:: -1 if plan.transposed else 1]
            if plan.instruction.most_depth:
                partial = ctx.variable("partial", total.array.dtype, own, lambda _: arithmetic.zero(total.array.dtype))
                ctx.code.do("matrix", partial.array.at(0), *factors, parameters=[call])
                _add_partial(ctx, total, partial, piece)
            else:
                ctx.code.do("matrix", total.at(piece), *factors, parameters=[call])


@contextmanager
def _each_step(
    ctx: Context, count: int, read_step: Callable[[Expr], list[Registers]]
) -> Iterator[tuple[Expr, list[Registers]]]:
    """Each step with its operands. Where the compiler would not see to it, they are read during the step before."""
    if "wait_counters" not in ctx.profile.features:
        with ctx.code.repeat(count, "step") as step:
            yield step, read_step(step)
        return

    def copy(targets: list[Registers], sources: list[Registers]) -> None:
        for target, source in zip(targets, sources, strict=True):
            size = source.layout.size * source.array.dtype.bytes
            ctx.code.do("copy_registers", target.array.at(0), source.array.at(0), parameters=[size])

    coming = read_step(lift(0))
    with ctx.code.repeat(count, "step") as step:
        ctx.code.do("await_reads")
        current = [ctx.declare(f"{one.array.name}_now", one.array.dtype, one.layout) for one in coming]
        copy(current, coming)
        with ctx.code.when(compare("lt", step + 1, count)):
            copy(coming, read_step(assume(step + 1, Range(0, count - 1))))
        ctx.code.do("hold_order")
        yield step, current


def _read_operand(
    ctx: Context, name: str, tile: SharedTile, layout: Layout, start: Cursor, depth_dim: int
) -> Registers:
    dtype = tile.buffer.dtype
    target = ctx.declare(name, dtype, layout)
    # The matrix load gives each lane a word of a matrix of eight 16-byte rows. It can transpose only 16-bit elements.
    word = digits(depth_dim, 1, max(_WORD_BYTES // dtype.bytes, 1))
    pattern = (
        *digits(depth_dim, _count(word), _MATRIX_ROW_BYTES // dtype.bytes),
        *digits(1 - depth_dim, 1, _MATRIX_ROWS),
    )
    transposes = tile.inner != depth_dim
    if "matrix_load" not in ctx.profile.features or layout.lanes != pattern or (transposes and dtype.bytes != 2):
        read_shared(ctx, target, start, tile.buffer, tile.inner, tile.offset)
        return target
    matrices = [digit for digit in layout.registers[len(word) : len(word) + 2] if digit.count == 2]
    addressed = [*digits(1 - tile.inner, 1, _MATRIX_ROWS), *matrices]
    with ctx.code.each(start, layout.registers[len(word) + len(matrices) :]) as first:
        corner = replace(first, fields={digit: at for digit, at in first.fields.items() if digit not in pattern})
        row = tile.buffer.array.at(tile.offset(corner.over(addressed, ctx.thread)))
        ctx.code.do("load_matrices", target.at(first), row, parameters=[1 << len(matrices), transposes])
    return target


class _GroupProduct:
    """The instructions of a product that warp groups issue, each as wide as `most_columns` allows."""

    def __init__(
        self, ctx: Context, plan: MatrixPlan, left: Registers | SharedTile, right: SharedTile, most_columns: int
    ) -> None:
        assert plan.instruction
        self.ctx, self.left, self.right = ctx, left, right
        self.columns, n = list(plan.columns), plan.instruction.n
        while self.columns and n * self.columns[0].count <= min(most_columns, plan.instruction.max_n or n):
            n *= self.columns.pop(0).count
        self.call = MatrixCall(plan.instruction, n, isinstance(left, Registers))
        own = len(plan.instruction.accumulator_layout.threads)
        self.group = Cursor((), {}).over(plan.accumulator.threads[own:], ctx.warp_group)

    def issue(self, target: Expr, piece: Cursor, depth: Cursor, adds: Expr) -> None:
        left, right = self.left, self.right
        at_left = replace(piece, fields={**piece.renamed([0, None]).fields, **depth.fields})
        at_right = replace(piece, fields={**piece.renamed([None, 1]).fields, **depth.renamed([None, 0]).fields})
        self.ctx.code.do(
            "matrix",
            target,
            left.at(at_left) if isinstance(left, Registers) else _descriptor(left, at_left, 1),
            _descriptor(right, at_right, 0),
            adds,
            parameters=[self.call, isinstance(left, SharedTile) and left.inner != 1, right.inner != 0],
        )


def by_warp_groups(
    ctx: Context, plan: MatrixPlan, total: Registers, left: Registers | SharedTile, right: SharedTile, from_zero: bool
) -> None:
    product = _GroupProduct(ctx, plan, left, right, total.layout.extent(1))
    ctx.code.do("begin_products")
    with (
        ctx.code.repeat(_count(plan.steps), "step") as step,
        ctx.code.each(product.group, plan.rows, "m") as row,
        ctx.code.each(row, product.columns) as piece,
    ):
        depth = Cursor((), {}).over(plan.steps, step)
        product.issue(total.at(piece), piece, depth, compare("gt", step, 0) if from_zero else TRUE)
    ctx.code.do("commit_products")


def _by_partial_sums(
    ctx: Context, plan: MatrixPlan, total: Registers, left: Registers | SharedTile, right: SharedTile
) -> None:
    """While one warp group adds its partial sums into the accumulator, the tensor cores work on another's."""
    assert plan.instruction and plan.instruction.most_depth
    product = _GroupProduct(ctx, plan, left, right, _MOST_PARTIAL_COLUMNS)
    steps = [digit for digit in plan.steps if digit.stride * digit.count <= plan.instruction.most_depth]
    within = tuple(digit for digit in total.layout.registers if digit not in (*plan.rows, *product.columns))
    if isinstance(left, Registers):
        pin(ctx, left)
    with (
        ctx.code.each(Cursor((), {}), plan.steps[len(steps) :], "stretch") as stretch,
        ctx.code.each(product.group, plan.rows, "m") as row,
        ctx.code.each(row, product.columns) as piece,
    ):
        partial = ctx.declare("partial", total.array.dtype, replace(total.layout, registers=within))
        ctx.code.do("begin_products")
        with ctx.code.repeat(_count(steps), "step") as step:
            product.issue(partial.array.at(0), piece, stretch.over(steps, step), compare("gt", step, 0))
        ctx.code.do("commit_products")
        finish(ctx, [partial])
        _add_partial(ctx, total, partial, piece)
        # Or the compiler puts off the additions, and keeps every piece's partial sums at once.
        ctx.code.do("pin", total.at(piece), parameters=[partial.layout.size])


def _descriptor(tile: SharedTile, corner: Cursor, depth_dim: int) -> Expr:
    between_panels = tile.rows * tile.panel_bytes if tile.inner != depth_dim else 0
    offset = tile.offset(corner, swizzle=False)
    return Op(i64, "descriptor", (tile.buffer.array.at(0), offset), (tile.panel_bytes, between_panels))
