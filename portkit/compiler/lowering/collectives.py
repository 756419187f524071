"""Reductions and running sums, derived from the layout: registers first, then shuffles, then shared memory."""

import math
from collections.abc import Sequence
from dataclasses import replace

from portkit.compiler.lowering import arithmetic
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.cursors import Cursor, is_owner
from portkit.compiler.lowering.elements import or_else, read
from portkit.compiler.lowering.expressions import Expr, Op, coerce, compare, constant, select
from portkit.compiler.lowering.last_tiles import fill_missing, is_seldom_ragged
from portkit.compiler.passes.building import JOIN, identity
from portkit.ir import nodes as ir
from portkit.ir.dtypes import f32
from portkit.ir.layouts import REPLICATED, Digit, Layout

# With this many warps' partial results, it is quicker for each lane to read one than for each to read all.
_FEWEST_JOINED_BY_LANES = 16
# Joining terms in pairs pays from eight of them.
_FEWEST_PACKED_DIGITS = 3


def reduce(ctx: Context, value: ir.Value, reduction: ir.Reduce) -> Registers:
    layout, dim, dtype = ctx.layouts.reduced[value], reduction.dim, value.dtype
    kept = layout.renamed([None if other == dim else other for other in range(len(value.axes))])
    result = ctx.declare(value.name or f"{reduction.source.name or 'tile'}_{reduction.kind}", dtype, kept)

    nothing = constant(identity(reduction.kind, dtype), dtype)
    along = [digit for digit in layout.registers if digit.dim == dim]
    filled = _fill_missing(ctx, reduction, layout, nothing)

    def term(cursor: Cursor) -> Expr:
        return filled[cursor] if filled else _existing(ctx, reduction, cursor, reduction.kind)

    def join(cursor: Cursor, other: Expr) -> None:
        ctx.code.assign(result[cursor], arithmetic.elementwise(JOIN[reduction.kind], [result[cursor], other], dtype))

    with ctx.code.each(ctx.cursor(layout), kept.registers) as row:
        if "packed_f32" in ctx.profile.features and dtype == f32 and len(along) >= _FEWEST_PACKED_DIGITS:
            terms = ctx.declare("terms", dtype, replace(layout, registers=tuple(along)))
            with ctx.code.each(row, along, "m") as cursor:
                ctx.code.assign(terms[cursor], term(cursor))
            ctx.code.assign(result[row], Op(dtype, f"{reduction.kind}_of", (terms.array.at(0),), (terms.layout.size,)))
        else:
            ctx.code.assign(result[row], nothing)
            with ctx.code.each(row, along, "m") as cursor:
                join(row, term(cursor))
        for bit, digit in enumerate(layout.lanes):
            if digit.dim == dim:
                join(row, _from_lane(result[row], bit))
    if across := [digit for digit in layout.warps if digit.dim == dim]:
        partials = _Exchange(ctx, result, across, layout)
        by_lanes = 1 << len(across) >= _FEWEST_JOINED_BY_LANES and [
            digit.dim for digit in layout.lanes[: len(across)]
        ] == [dim] * len(across)
        # Every warp adds them in the same order, so that all hold the same bits.
        with ctx.code.each(ctx.cursor(layout), kept.registers) as row:
            if by_lanes:
                ctx.code.assign(result[row], partials[row.over(across, ctx.thread)])
                for bit in range(len(across)):
                    join(row, _from_lane(result[row], bit))
            else:
                ctx.code.assign(result[row], nothing)
                with ctx.code.each(row, across, "warp") as cursor:
                    join(row, partials[cursor])
    return result


def scan(ctx: Context, value: ir.Value, running_sum: ir.Scan) -> Registers:
    """Widens groups one digit at a time. Each element gains the totals of the groups before its own."""
    layout, dtype = ctx.layouts.reduced[value], value.dtype
    sums = ctx.variable(value.name or "sums", dtype, layout, lambda cursor: _existing(ctx, running_sum, cursor, "sum"))
    totals = ctx.fill("totals", layout, sums.__getitem__)

    def add(a: Expr, b: Expr) -> Expr:
        return arithmetic.elementwise("add", [a, b], dtype)

    every = layout.registers + layout.threads
    for digit in sorted((digit for digit in every if digit.dim == running_sum.dim), key=lambda digit: digit.stride):
        remaining = tuple(other for other in totals.layout.registers if other != digit)
        merged = tuple(other for other in layout.registers if other != digit and other not in remaining)
        exchange = _Exchange(ctx, totals, [digit], totals.layout) if digit in layout.warps else None
        wider = ctx.declare("totals", dtype, _without(totals.layout, digit))
        with ctx.code.each(ctx.cursor(layout), remaining) as group:
            if digit in layout.registers:
                ctx.code.assign(wider[group], constant(0, dtype))
                with ctx.code.each(group, [digit], "part") as part:
                    with ctx.code.each(part, merged, "m") as cursor:
                        ctx.code.assign(sums[cursor], add(wider[group], sums[cursor]))
                    ctx.code.assign(wider[group], add(wider[group], totals[part]))
            else:
                side = group.number([digit])
                if exchange:
                    other = ctx.code.let("other", exchange[group.over([digit], side ^ 1)])
                else:
                    other = ctx.code.let("other", _from_lane(totals[group], layout.lanes.index(digit)))
                with ctx.code.each(group, merged, "m") as cursor:
                    ctx.code.assign(
                        sums[cursor], select(compare("eq", side, 1), add(other, sums[cursor]), sums[cursor])
                    )
                ctx.code.assign(wider[group], add(totals[group], other))
        totals = wider
    return sums


def _without(layout: Layout, digit: Digit) -> Layout:
    def copied(digits: tuple[Digit, ...]) -> tuple[Digit, ...]:
        return tuple(REPLICATED if other == digit else other for other in digits)

    registers = tuple(other for other in layout.registers if other != digit)
    return Layout(registers, copied(layout.lanes), copied(layout.warps))


def _fill_missing(ctx: Context, reduction: ir.Reduce, layout: Layout, nothing: Expr) -> Registers | None:
    """The source's registers with `nothing` for every missing element, if that beats a test of each."""
    source, axis = reduction.source, reduction.source.axes[reduction.dim]
    registers = ctx.registers.get((source, layout.threads))
    is_computed = isinstance(ctx.survey.definitions.get(source), ir.Elementwise | ir.Dot)
    if not (registers and is_computed and source.dtype == f32 and is_seldom_ragged(ctx, axis, layout.size)):
        return None
    fill_missing(ctx, registers, axis, reduction.dim, nothing)
    return registers


def _existing(ctx: Context, over: ir.Reduce | ir.Scan, cursor: Cursor, kind: str) -> Expr:
    source = over.source
    element = coerce(read(ctx, source, cursor), source.dtype)
    missing = constant(identity(kind, source.dtype), source.dtype)
    return or_else(ctx, element, source.axes[over.dim], cursor, over.dim, missing)


def _from_lane(element: Expr, bit: int) -> Expr:
    return Op(element.dtype, "shuffle_xor", (element,), (1 << bit,))


class _Exchange:
    """Each warp's partial results, put in shared memory for the warps that differ from it in `across`."""

    def __init__(self, ctx: Context, partials: Registers, across: Sequence[Digit], whole: Layout) -> None:
        owners = replace(partials.layout, warps=whole.warps)
        others = [digit for digit in owners.threads + owners.registers if digit not in (REPLICATED, *across)]
        self._digits = [*across, *others]
        count = math.prod(digit.count for digit in self._digits)
        self._buffer = ctx.buffer(f"{partials.array.name}_shared", partials.array.dtype, count)
        if ctx.cluster:
            self._buffer = ctx.cluster.new_inbox(ctx.code, self._buffer)
        else:
            ctx.touch(self._buffer, "write")
        with (
            ctx.code.when(is_owner(owners.threads, ctx.thread)),
            ctx.code.each(ctx.cursor(owners), owners.registers) as at,
        ):
            if ctx.cluster:
                ctx.cluster.send(ctx.code, self._buffer, self._buffer.array.at(at.number(self._digits)), partials[at])
            else:
                ctx.code.assign(self[at], partials[at])
        if ctx.cluster:
            ctx.cluster.receive(ctx.code, self._buffer)
        ctx.touch(self._buffer, "read")

    def __getitem__(self, cursor: Cursor) -> Expr:
        return self._buffer.array[cursor.number(self._digits)]
