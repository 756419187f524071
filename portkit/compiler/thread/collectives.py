"""Reductions and running sums, derived from the layout: registers first, then shuffles, then shared memory."""

import functools
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic import arithmetic
from portkit.compiler.symbolic.cursors import Cursor, is_owner
from portkit.compiler.symbolic.elements import or_else, read
from portkit.compiler.symbolic.expressions import Element, Expr, Op, coerce, compare, constant, select
from portkit.compiler.thread.context import Context, Registers
from portkit.compiler.thread.last_tiles import fill_missing, is_seldom_ragged
from portkit.ir import nodes as ir
from portkit.ir.building import JOIN, identity
from portkit.ir.dtypes import f32
from portkit.ir.layouts import Digit, Layout

# With this many warps' partial results, it is quicker for each lane to read one than for each to read all.
_FEWEST_JOINED_BY_LANES = 16
# Joining terms in pairs pays from eight of them.
_FEWEST_PACKED_DIGITS = 3


def reduce_in_warps(ctx: Context, value: ir.Value, stops_at_threads: bool) -> None:
    reduction, layout, dtype = ctx.def_use.definitions[value], ctx.layouts.reduced[value], value.dtype
    assert isinstance(reduction, ir.Reduce)
    dim, kept = reduction.dim, layout.without_dim(reduction.dim)
    result = ctx.partials[value] = ctx.declare(ctx.def_use.name_of(value), dtype, kept)
    ctx.hold(value, result)
    nothing, join = constant(identity(reduction.kind, dtype), dtype), functools.partial(_join, ctx, reduction, result)
    along = [digit for digit in layout.registers if digit.dim == dim]
    filled = _fill_missing(ctx, reduction, layout, nothing)

    def term(cursor: Cursor) -> Expr:
        return filled[cursor] if filled else _existing(ctx, reduction, cursor, reduction.kind)

    with ctx.code.each(ctx.cursor(layout), kept.registers) as row:
        if "packed_f32" in ctx.profile.features and dtype == f32 and len(along) >= _FEWEST_PACKED_DIGITS:
            terms = ctx.declare("terms", dtype, replace(layout, registers=tuple(along)))
            with ctx.code.each(row, along) as cursor:
                ctx.code.assign(terms[cursor], term(cursor))
            ctx.code.assign(result[row], Op(dtype, f"{reduction.kind}_of", (terms.array.at(0),), (terms.layout.size,)))
        else:
            ctx.code.assign(result[row], nothing)
            with ctx.code.each(row, along) as cursor:
                join(row, term(cursor))
        if not stops_at_threads:
            _across_lanes(ctx, value, row)
    if stops_at_threads and dtype == f32 and ctx.profile.vendor == "amd":
        # Otherwise LLVM puts the additions off, and their terms stay in registers through the next matmul.
        ctx.code.do("pin", result.array.at(0), parameters=[kept.size])


def join_lanes(ctx: Context, node: b.JoinLanes) -> None:
    home = ctx.home(node.variable)
    shares = ctx.partials[node.value] = replace(home, layout=home.layout.renamed(node.order))
    with ctx.code.each(ctx.cursor(ctx.layouts.reduced[node.value]), shares.layout.registers) as row:
        _across_lanes(ctx, node.value, row)


def _across_lanes(ctx: Context, value: ir.Value, row: Cursor) -> None:
    reduction, result = ctx.def_use.definitions[value], ctx.partials[value]
    assert isinstance(reduction, ir.Reduce)
    for bit, digit in enumerate(ctx.layouts.reduced[value].lanes):
        if digit.dim == reduction.dim:
            _join(ctx, reduction, result, row, _from_lane(result[row], bit))


def write_partials(ctx: Context, node: b.WritePartials) -> None:
    partials, owners = ctx.partials[node.value], node.exchange.owners
    with ctx.code.when(is_owner(owners.threads, ctx.thread)), ctx.code.each(ctx.cursor(owners), owners.registers) as at:
        place = _exchanged(ctx, node.exchange, at)
        if node.arrival:
            address, arrival = place.array.at(place.index), ctx.mbarrier(node.arrival)
            ctx.code.do("send_to_cluster", address, partials[at], arrival, parameters=[ctx.spread])
        else:
            ctx.code.assign(place, partials[at])


def join_partials(ctx: Context, value: ir.Value, exchange: b.Exchange) -> None:
    """Every warp joins them in the same order, so that all hold the same bits."""
    reduction, layout, result = ctx.def_use.definitions[value], ctx.layouts.reduced[value], ctx.partials[value]
    assert isinstance(reduction, ir.Reduce)
    join, bits = functools.partial(_join, ctx, reduction, result), len(exchange.across)
    has_lanes = [digit.dim for digit in layout.lanes[:bits]] == [reduction.dim] * bits
    with ctx.code.each(ctx.cursor(layout), result.layout.registers) as row:
        if has_lanes and 1 << bits >= _FEWEST_JOINED_BY_LANES:
            ctx.code.assign(result[row], _exchanged(ctx, exchange, row.over(exchange.across, ctx.thread)))
            for bit in range(bits):
                join(row, _from_lane(result[row], bit))
        else:
            ctx.code.assign(result[row], constant(identity(reduction.kind, value.dtype), value.dtype))
            with ctx.code.each(row, exchange.across, "warp") as cursor:
                join(row, _exchanged(ctx, exchange, cursor))


def _join(ctx: Context, reduction: ir.Reduce, result: Registers, at: Cursor, other: Expr) -> None:
    ctx.code.assign(result[at], arithmetic.elementwise(JOIN[reduction.kind], [result[at], other], result.array.dtype))


def _exchanged(ctx: Context, exchange: b.Exchange, cursor: Cursor) -> Element:
    return ctx.array(exchange.slot.buffer)[cursor.number(exchange.places)]


def start_scan(ctx: Context, value: ir.Value) -> None:
    scan, layout, name = ctx.def_use.definitions[value], ctx.layouts.reduced[value], ctx.def_use.name_of(value)
    assert isinstance(scan, ir.Scan)
    sums = ctx.variable(name, value.dtype, layout, lambda cursor: _existing(ctx, scan, cursor, "sum"))
    ctx.hold(value, sums)
    ctx.partials[value] = ctx.fill("totals", layout, sums.__getitem__)


def widen_scan(ctx: Context, value: ir.Value, digit: Digit, exchange: b.Exchange | None) -> None:
    layout, dtype, sums, totals = ctx.layouts.reduced[value], value.dtype, ctx.home(value), ctx.partials[value]

    def add(first: Expr, second: Expr) -> Expr:
        return arithmetic.elementwise("add", [first, second], dtype)

    remaining = tuple(other for other in totals.layout.registers if other != digit)
    merged = tuple(other for other in layout.registers if other != digit and other not in remaining)
    wider = ctx.partials[value] = ctx.declare("totals", dtype, totals.layout.without_digit(digit))
    with ctx.code.each(ctx.cursor(layout), remaining) as group:
        if digit in layout.registers:
            ctx.code.assign(wider[group], constant(0, dtype))
            with ctx.code.each(group, [digit], "part") as part:
                with ctx.code.each(part, merged) as cursor:
                    ctx.code.assign(sums[cursor], add(wider[group], sums[cursor]))
                ctx.code.assign(wider[group], add(wider[group], totals[part]))
        else:
            side = group.number([digit])
            if exchange:
                other = ctx.code.let("other", _exchanged(ctx, exchange, group.over([digit], side ^ 1)))
            else:
                other = ctx.code.let("other", _from_lane(totals[group], layout.lanes.index(digit)))
            with ctx.code.each(group, merged) as cursor:
                ctx.code.assign(sums[cursor], select(compare("eq", side, 1), add(other, sums[cursor]), sums[cursor]))
            ctx.code.assign(wider[group], add(totals[group], other))


def _fill_missing(ctx: Context, reduction: ir.Reduce, layout: Layout, nothing: Expr) -> Registers | None:
    """The source's registers with `nothing` for every missing element, if that beats a test of each."""
    source, axis = reduction.source, reduction.source.axes[reduction.dim]
    registers = ctx.registers.get((source, layout.threads))
    is_computed = isinstance(ctx.def_use.definitions.get(source), ir.Elementwise | ir.Dot)
    if not (registers and is_computed and source.dtype == f32 and is_seldom_ragged(ctx, axis, layout.size)):
        return None
    fill_missing(ctx, registers, axis, reduction.dim, nothing)
    # With a third reader, another reduction might fill them anew.
    if reduction.kind == "sum" and ctx.def_use.use_counts[source] == 2:
        ctx.zero_tails[registers.array] = reduction.dim
    return registers


def _existing(ctx: Context, over: ir.Reduce | ir.Scan, cursor: Cursor, kind: str) -> Expr:
    source = over.source
    element = coerce(read(ctx, source, cursor), source.dtype)
    missing = constant(identity(kind, source.dtype), source.dtype)
    return or_else(ctx, element, source.axes[over.dim], cursor, over.dim, missing)


def _from_lane(element: Expr, bit: int) -> Expr:
    return Op(element.dtype, "shuffle_xor", (element,), (1 << bit,))
