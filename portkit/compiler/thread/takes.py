"""Picks elements from a tile: from a thread's own registers, by shuffles, or through shared memory."""

import functools
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import read
from portkit.compiler.symbolic.expressions import Expr, Op, coerce, integer, lift
from portkit.compiler.thread.context import Context
from portkit.compiler.thread.conversions import read_shared, strided, write_shared
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32
from portkit.ir.layouts import REPLICATED, digits
from portkit.ir.variant import VECTOR_BYTES


def _take_of(ctx: Context, value: ir.Value) -> ir.Take:
    take = ctx.def_use.definitions[value]
    assert isinstance(take, ir.Take)
    return take


def reroute(ctx: Context, value: ir.Value) -> None:
    source, route, name = _take_of(ctx, value).source, ctx.layouts.routes[value], ctx.def_use.name_of(value)
    before, after = ctx.layouts.reduced[value], ctx.layouts.computed[value][0]
    lanes = [(1 << bit, route.origin(digit)) for bit, digit in enumerate(before.lanes) if digit != REPLICATED]
    fixed, flips = sum(bit for bit, one in lanes if not one.digit), sum(bit * one.flip for bit, one in lanes)

    def element(cursor: Cursor) -> Expr:
        at = ctx.cursor(before)
        for digit in before.registers:
            origin = route.origin(digit)
            number = cursor.number([origin.digit]) if origin.digit else lift(origin.flip)
            at = at.over([digit], lift(1) - number if origin.digit and origin.flip else number)
        own = read(ctx, source, at)
        if not (fixed or flips):
            return own
        word = own if own.dtype.bytes >= i32.bytes else Op(i32, "to_word", (own,))
        if fixed:
            lane = integer("xor", integer("and", ctx.thread, (ctx.profile.lanes - 1) & ~fixed), flips)
            word = Op(word.dtype, "shuffle", (word, lane))
        else:
            word = Op(word.dtype, "shuffle_xor", (word,), (flips,))
        return word if word.dtype == own.dtype else Op(own.dtype, "from_word", (word,), (own.dtype,))

    # An element that several registers get is shuffled once.
    distinct = replace(after, registers=tuple(digit for digit in after.registers if digit not in route.unused))
    registers = ctx.fill(name, distinct, element)
    ctx.hold(value, registers if distinct == after else ctx.fill(name, after, registers.__getitem__))


def write_source(ctx: Context, node: b.WriteSource) -> None:
    source, layout = _take_of(ctx, node.value).source, ctx.layouts.reduced[node.value]
    registers = ctx.variable("source", source.dtype, layout, functools.partial(read, ctx, source))
    write_shared(ctx, registers, ctx.array(node.target.buffer), layout.run(node.strides[0].dim), strided(node.strides))


def read_taken(ctx: Context, node: b.ReadTaken) -> None:
    value, take, array = node.value, _take_of(ctx, node.value), ctx.array(node.source.buffer)
    picks, shape = dict(zip(take.dims, take.indices, strict=True)), ctx.tiling.shape(take.source.axes)

    route, inner = ctx.layouts.far_routes.get(value), node.strides[0].dim

    def place(cursor: Cursor, dim: int) -> Expr:
        if dim not in picks:
            return cursor.coordinate(dim) if shape[dim] > 1 else lift(0)
        index = read(ctx, picks[dim], cursor)
        # A route is found from the remainders, which keep a vector whole.
        return coerce(
            index % shape[dim] if route else integer("minimum", integer("maximum", index, 0), shape[dim] - 1), i32
        )

    def offset(cursor: Cursor) -> Expr:
        return sum((place(cursor, x.dim) // x.every * x.elements for x in node.strides), lift(0))

    for layout in ctx.layouts.computed[value]:
        vector = digits(inner, 1, min(layout.run(inner), VECTOR_BYTES // value.dtype.bytes))
        if route and vector and all(map(route.keeps, vector)):
            registers = ctx.declare(ctx.def_use.name_of(value), value.dtype, layout)
            read_shared(ctx, registers, ctx.cursor(layout), array, inner, offset)
        else:
            registers = ctx.fill(ctx.def_use.name_of(value), layout, lambda cursor: array[offset(cursor)])
        ctx.hold(value, registers, layout)
