"""`dot`, on the profile's matrix instructions or else by plain multiply-adds."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from portkit.compiler.block import nodes as b
from portkit.compiler.planning.matrix_plans import MOST_PARTIAL_COLUMNS, MatrixPlan
from portkit.compiler.symbolic import arithmetic
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import or_else, read
from portkit.compiler.symbolic.expressions import TRUE, Const, Expr, Op, assume, coerce, compare, labelled, lift
from portkit.compiler.thread.context import Context, Registers, SharedTile
from portkit.compiler.thread.conversions import read_shared
from portkit.compiler.thread.last_tiles import fill_missing, has_zero_tail, is_seldom_ragged
from portkit.compiler.thread.statements import Primitive
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i64
from portkit.ir.layouts import WORD_BYTES, Digit, Layout, digits
from portkit.ir.variant import VECTOR_BYTES, Range
from portkit.profiles.model import MatrixInstruction

_MATRIX_ROWS = 8
_MATRIX_ROW_BYTES = 16
_MOST_UNROLLED_MULTIPLY_ADDS = 2048


@dataclass(frozen=True)
class MatrixCall:
    """One form of an instruction, for which the templates write a function."""

    instruction: MatrixInstruction
    n: int
    left_in_registers: bool = True
    has_scales: bool = False


def prepare_mma(ctx: Context, node: b.PrepareMma) -> None:
    value, name = node.value, ctx.def_use.name_of(node.value)
    dot, plan = ctx.def_use.dots[value], ctx.layouts.matrices[value]
    if node.held and node.variable:
        _put_off(ctx, value, node.held, ctx.home(node.variable))
        return
    start = scaled.addend if (scaled := ctx.layouts.scaled_sums.get(value)) else dot.accumulator
    total = ctx.registers.get((start, plan.accumulator.threads)) if node.in_place else None
    from_zero = plan.is_asynchronous and ctx.def_use.is_zero(dot.accumulator)
    if from_zero:
        total = ctx.declare(name, value.dtype, plan.accumulator)
    elif not total or total.layout != plan.accumulator or total.array.known:
        total = ctx.variable(name, value.dtype, plan.accumulator, lambda at: read(ctx, start, at))
    ctx.hold(value, total)
    if scaled:
        ctx.hold(scaled.total, total)
    if value in ctx.layouts.left_in_registers:
        ctx.lefts[value] = _left_registers(ctx, dot, plan)
        if plan.reads_shared:
            pin(ctx, ctx.lefts[value])
    if plan.is_asynchronous and not from_zero:
        pin(ctx, total)


def _put_off(ctx: Context, value: ir.Value, held: b.Slot, total: Registers) -> None:
    dot = ctx.def_use.dots[value]
    left = _left_registers(ctx, dot, ctx.layouts.matrices[value])
    waiting = Registers(ctx.array(held.buffer), left.layout)
    ctx.code.do("copy_registers", waiting.array.at(0), left.array.at(0), parameters=[held.buffer.bytes])
    ctx.overwrite(total, lambda at: read(ctx, dot.accumulator, at))
    pin(ctx, waiting)
    pin(ctx, total)
    ctx.hold(value, total)


def issue_mma(ctx: Context, node: b.Mma) -> None:
    dot, plan = ctx.def_use.dots[node.value], ctx.layouts.matrices[node.value]
    total, right = ctx.home(node.variable or node.value), _shared_operand(ctx, dot.right, node.right)
    left: Registers | SharedTile
    if node.left is None:
        left = ctx.lefts[node.value]
    elif node.left.buffer.space is b.Space.REGISTERS and plan.whole_left:
        left = Registers(ctx.array(node.left.buffer), plan.whole_left)
    else:
        left = _shared_operand(ctx, dot.left, node.left)
    if plan.instruction is None:
        assert isinstance(left, SharedTile)
        _by_multiply_adds(ctx, total, left, right)
    elif plan.instruction.loads_blocks:
        assert isinstance(left, SharedTile)
        _by_blocks(ctx, plan, total, left, right)
    elif plan.is_asynchronous:
        _by_warp_groups(ctx, plan, total, left, right, not node.variable and ctx.def_use.is_zero(dot.accumulator))
    elif plan.reads_shared:
        _by_partial_sums(ctx, node.value, total, left, right)
    elif plan.by_columns:
        _by_columns(ctx, plan, total, left, right)
    else:
        _by_warps(ctx, plan, total, left, right, dot.scales if isinstance(dot, ir.ScaledDot) else ())


def wait_for_mma(ctx: Context, pending: int, results: Iterable[Registers]) -> None:
    ctx.code.sync(Primitive.WAIT_FOR_MMA, count=pending)
    for result in results:
        pin(ctx, result)


def pin(ctx: Context, registers: Registers) -> None:
    ctx.code.do("pin", registers.array.at(0), parameters=[registers.layout.size])


def _shared_operand(ctx: Context, operand: ir.Value, slot: b.Slot) -> SharedTile:
    tile, (_, flipped) = ctx.tile(slot), ctx.def_use.untransposed(operand)
    return replace(tile, layout=tile.layout.transposed()) if flipped else tile


def _left_registers(ctx: Context, dot: ir.Dot, plan: MatrixPlan) -> Registers:
    assert plan.whole_left
    depth, zero = dot.left.axes[1], arithmetic.zero(dot.left.dtype)
    name = f"{ctx.def_use.name_of(dot.left)}_fragments"

    def element(cursor: Cursor) -> Expr:
        return coerce(read(ctx, dot.left, cursor), dot.left.dtype)

    if has_zero_tail(ctx, dot.left, 1):
        return ctx.fill(name, plan.whole_left, element)
    if not is_seldom_ragged(ctx, depth, plan.whole_left.size):
        return ctx.fill(name, plan.whole_left, lambda at: or_else(ctx, element(at), depth, at, 1, zero))
    left = ctx.variable(name, dot.left.dtype, plan.whole_left, element)
    fill_missing(ctx, left, depth, 1, zero)
    return left


def _by_multiply_adds(ctx: Context, total: Registers, left: SharedTile, right: SharedTile) -> None:
    """Reads a few steps' worth of both operands, as vectors along whichever way each lies."""
    layout, dtype, depth = total.layout, total.array.dtype, left.layout.shape[1]
    run = min(depth & -depth, VECTOR_BYTES // dtype.bytes)
    is_short = ctx.can.needs_unroll_hints and depth * layout.size <= _MOST_UNROLLED_MULTIPLY_ADDS
    with ctx.code.repeat(depth // run, "step", unroll=is_short or 1) as step:

        def factors(name: str, tile: SharedTile, kept: list[int | None]) -> Registers:
            dim, own = kept.index(None), layout.renamed(kept)
            own = replace(own, registers=own.registers + digits(dim, 1, run)).running_along(tile.layout.inner)
            registers, start = (
                ctx.declare(name, tile.array.dtype, own),
                ctx.cursor(own).over(digits(dim, run, depth), step),
            )
            is_plain = tile.layout.swizzle is None and not tile.layout.order
            read_shared(ctx, registers, start, tile.array, tile.layout.inner if is_plain else -1, tile.offset)
            return registers

        column, row = factors("left", left, [0, None]), factors("right", right, [None, 1])
        with ctx.code.repeat(run, "term") as term:

            def accumulated(cursor: Cursor) -> Expr:
                first = column[cursor.renamed([0, None]).over(digits(1, 1, run), term)]
                second = row[cursor.renamed([None, 1]).over(digits(0, 1, run), term)]
                product = arithmetic.elementwise("mul", [arithmetic.cast(x, dtype) for x in (first, second)], dtype)
                return arithmetic.elementwise("add", [total[cursor], product], dtype)

            ctx.overwrite(total, accumulated)


def _by_blocks(ctx: Context, plan: MatrixPlan, total: Registers, left: SharedTile, right: SharedTile) -> None:
    """One call takes a warp's whole part, from the first block of each operand."""
    assert plan.instruction
    warp = ctx.cursor(total.layout)
    warp = replace(warp, fields={digit: at for digit, at in warp.fields.items() if digit in total.layout.warps})
    corners = (tile.at(warp.renamed(kept)) for tile, kept in ((left, [0, None]), (right, [None, 1])))
    counts = map(_count, (plan.rows, plan.columns, plan.steps))
    call = MatrixCall(plan.instruction, plan.instruction.n)
    ctx.code.do("matrix", total.array.at(0), *corners, parameters=[call, *counts])


def _down(depths: Sequence[Digit]) -> list[Digit]:
    """The left operand's digits of depth, as the right operand's."""
    return [replace(digit, dim=0) for digit in depths]


def _count(these: Sequence[Digit]) -> int:
    return math.prod(digit.count for digit in these)


def _add_partial(
    ctx: Context, total: Registers, within: Sequence[Digit], piece: Cursor, term: Callable[[Cursor], Expr]
) -> None:
    with ctx.code.each(piece, within) as at:
        ctx.code.assign(total[at], arithmetic.elementwise("add", [total[at], term(at)], total.array.dtype))


def _by_warps(
    ctx: Context,
    plan: MatrixPlan,
    total: Registers,
    left: Registers | SharedTile,
    right: SharedTile,
    scales: Sequence[ir.Value],
) -> None:
    assert plan.instruction and plan.left and plan.right
    call = MatrixCall(plan.instruction, plan.instruction.n, has_scales=bool(scales))
    own = replace(total.layout, registers=total.layout.registers[: len(plan.instruction.accumulator_layout.registers)])
    layouts, operands = (plan.left, plan.right), (left, right)

    def read_step(step: Expr) -> list[Registers]:
        starts = ctx.cursor(layouts[0]).over(plan.steps, step), ctx.cursor(layouts[1]).over(_down(plan.steps), step)
        return [
            _read_operand(ctx, ("left", "right")[side], tile, layouts[side], starts[side], 1 - side)
            for side, tile in enumerate(operands)
            if isinstance(tile, SharedTile)
        ]

    with _each_step(ctx, _count(plan.steps), read_step) as (step, fragments):
        left, columns = left if isinstance(left, Registers) else fragments[0], fragments[-1]
        with (
            ctx.code.repeat(_count(plan.packed), "part") as part,
            ctx.code.each(Cursor((), {}), plan.rows) as row,
            ctx.code.each(row, plan.columns) as piece,
        ):
            factors: list[Expr] = [
                left.at(row.over(plan.steps, step).over(plan.packed, part)),
                columns.at(piece.renamed([None, 1]).over(_down(plan.packed), part)),
            ]
            factors = factors[:: -1 if plan.transposed else 1]
            # Every lane of a row gives the same scale, so it does not matter which part of the depth each is for.
            starts = (ctx.cursor(layout) for layout in layouts)
            at = (replace(one, fields={**one.fields, **piece.fields}) for one in starts)
            factors += [read(ctx, *both) for both in zip(scales, at, strict=False)][:: -1 if plan.transposed else 1]
            if plan.instruction.most_depth:
                partial = ctx.variable("partial", total.array.dtype, own, lambda _: arithmetic.zero(total.array.dtype))
                ctx.code.do("matrix", partial.array.at(0), *factors, parameters=[call])
                _add_partial(ctx, total, own.registers, piece, partial.__getitem__)
            else:
                ctx.code.do("matrix", total.at(piece), *factors, parameters=[call])


def _by_columns(
    ctx: Context, plan: MatrixPlan, total: Registers, left: Registers | SharedTile, right: SharedTile
) -> None:
    layout = plan.right_at_once
    assert plan.instruction and plan.left and layout
    call = MatrixCall(plan.instruction, plan.instruction.n)
    with ctx.code.repeat(_count(plan.steps), "step") as step:
        if isinstance(rows := left, SharedTile):
            rows = _read_operand(ctx, "left", rows, plan.left, ctx.cursor(plan.left).over(plan.steps, step), 1)
        with ctx.code.repeat(_count(plan.columns), "column") as column:
            start = ctx.cursor(layout).over(_down(plan.steps), step).over(plan.columns, column)
            columns = _read_operand(ctx, "right", right, layout, start, 0)
            with ctx.code.repeat(_count(plan.packed), "part") as part, ctx.code.each(Cursor((), {}), plan.rows) as row:
                factors = [
                    rows.at(row.over(plan.steps, step).over(plan.packed, part)),
                    columns.at(Cursor((), {}).over(_down(plan.packed), part)),
                ][:: -1 if plan.transposed else 1]
                ctx.code.do("matrix", total.at(row.over(plan.columns, column)), *factors, parameters=[call])
    own = plan.instruction.accumulator_layout.size
    ctx.code.do("finish_here", total.array.at(0), parameters=[total.layout.size, own])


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
        ctx.code.sync(Primitive.WAIT_FOR_SHARED_READS)
        current = [ctx.declare(f"{one.array.name}_now", one.array.dtype, one.layout) for one in coming]
        copy(current, coming)
        with ctx.code.when(compare("lt", step + 1, count)):
            copy(coming, read_step(assume(step + 1, Range(0, count - 1))))
        ctx.code.do("hold_order")
        yield step, current


def _read_operand(
    ctx: Context, name: str, tile: SharedTile, layout: Layout, start: Cursor, depth_dim: int
) -> Registers:
    dtype, inner = tile.array.dtype, tile.layout.inner
    target = ctx.declare(name, dtype, layout)
    # The matrix load gives each lane a word of a matrix of eight 16-byte rows. It can transpose only 16-bit elements.
    word = digits(depth_dim, 1, max(WORD_BYTES // dtype.bytes, 1))
    pattern = (
        *digits(depth_dim, _count(word), _MATRIX_ROW_BYTES // dtype.bytes),
        *digits(1 - depth_dim, 1, _MATRIX_ROWS),
    )
    transposes = inner != depth_dim
    if "matrix_load" not in ctx.profile.features or layout.lanes != pattern or (transposes and dtype.bytes != 2):
        read_shared(ctx, target, start, tile.array, inner, tile.offset)
        return target
    matrices = [digit for digit in layout.registers[len(word) : len(word) + 2] if digit.count == 2]
    addressed = [*digits(1 - inner, 1, _MATRIX_ROWS), *matrices]
    with ctx.code.each(start, layout.registers[len(word) + len(matrices) :]) as first:
        corner = replace(first, fields={digit: at for digit, at in first.fields.items() if digit not in pattern})
        row = tile.at(corner.over(addressed, ctx.thread))
        ctx.code.do("load_matrices", target.at(first), row, parameters=[1 << len(matrices), transposes])
    return target


class _WarpGroupMma:
    """The instructions of a `dot` that warp groups issue, each as wide as `most_columns` allows."""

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
            parameters=[self.call, isinstance(left, SharedTile) and left.layout.inner != 1, right.layout.inner != 0],
        )


def _by_warp_groups(
    ctx: Context, plan: MatrixPlan, total: Registers, left: Registers | SharedTile, right: SharedTile, from_zero: bool
) -> None:
    mma = _WarpGroupMma(ctx, plan, left, right, total.layout.extent(1))
    ctx.code.sync(Primitive.BEGIN_MMA)
    with (
        ctx.code.repeat(_count(plan.steps), "step") as step,
        ctx.code.each(mma.group, plan.rows) as row,
        ctx.code.each(row, mma.columns) as piece,
    ):
        depth = Cursor((), {}).over(plan.steps, step)
        mma.issue(total.at(piece), piece, depth, compare("gt", step, 0) if from_zero else TRUE)
    ctx.code.sync(Primitive.COMMIT_MMA)


def _by_partial_sums(
    ctx: Context, value: ir.Value, total: Registers, left: Registers | SharedTile, right: SharedTile
) -> None:
    """While one warp group adds its partial sums into the accumulator, the tensor cores work on another's."""
    plan, scaled = ctx.layouts.matrices[value], ctx.layouts.scaled_sums.get(value)
    assert plan.instruction
    mma = _WarpGroupMma(ctx, plan, left, right, MOST_PARTIAL_COLUMNS)
    steps = [digit for digit in plan.steps if digit.stride * digit.count <= (plan.instruction.most_depth or math.inf)]
    within = tuple(digit for digit in total.layout.registers if digit not in (*plan.rows, *mma.columns))
    with (
        ctx.code.each(Cursor((), {}), plan.steps[len(steps) :], "stretch") as stretch,
        ctx.code.each(mma.group, plan.rows) as row,
        ctx.code.each(row, mma.columns) as piece,
    ):
        partial = ctx.declare("partial", total.array.dtype, replace(total.layout, registers=within))
        ctx.code.sync(Primitive.BEGIN_MMA)
        with ctx.code.repeat(_count(steps), "step") as step:
            mma.issue(partial.array.at(0), piece, stretch.over(steps, step), compare("gt", step, 0))
        ctx.code.sync(Primitive.COMMIT_MMA)
        wait_for_mma(ctx, 0, [partial])
        (within_part := ctx.fork()).hold(value, partial)
        own = ctx.cursor(total.layout)
        _add_partial(
            ctx,
            total,
            within,
            replace(own, fields={**piece.fields, **own.fields}),
            functools.partial(read, within_part, scaled.products[-1] if scaled else value),
        )
        # Or the compiler puts off the additions, and keeps every piece's partial sums at once.
        ctx.code.do("pin", total.at(piece), parameters=[partial.layout.size])


def _descriptor(tile: SharedTile, corner: Cursor, depth_dim: int) -> Expr:
    layout = tile.layout
    between_panels = layout.rows * layout.panel_bytes if layout.inner != depth_dim else 0
    offset = _in_units(layout.offset(corner, swizzle=False), VECTOR_BYTES // tile.array.dtype.bytes)
    operands = tile.array.at(0), labelled(offset, f"{tile.array.name}_vector")
    return Op(i64, "descriptor", operands, (layout.panel_bytes, between_panels))


def _in_units(offset: Expr, unit: int) -> Expr:
    """Term by term, so that each instruction's descriptor is a constant past its stage's."""
    match offset:
        case Op(name="add", operands=(first, second)) if first.range.divisor % unit == 0:
            return _in_units(first, unit) + _in_units(second, unit)
        case Op(name="mul", operands=(count, Const(value=int(stride)))) if stride % unit == 0:
            return count * (stride // unit)
    return offset // unit
