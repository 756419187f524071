"""CDNA4's loads straight into LDS, which put the 16 bytes of a wave's lanes side by side."""

from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import locate
from portkit.compiler.symbolic.expressions import TRUE, Expr, Op, assume, compare, lift
from portkit.compiler.thread.context import Context
from portkit.compiler.thread.copies import corner_of, move_from_corner
from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32, i64
from portkit.ir.layouts import digits
from portkit.ir.variant import VECTOR_BYTES, Range


def load_directly(ctx: Context, value: ir.Value, target: b.Slot) -> None:
    """A lane cannot choose where it writes, so the swizzle, which is its own inverse, decides what it reads."""
    tile, lanes, width = ctx.tile(target), ctx.profile.lanes, VECTOR_BYTES // value.dtype.bytes
    layout = replace(tile.layout, base=lift(0))
    inner, length = layout.inner, layout.shape[layout.inner]
    # The digits of a vector's number, in a tile with no swizzle.
    order = digits(inner, width, layout.panel) + digits(1 - inner, 1, layout.rows) + digits(inner, layout.panel, length)
    count = layout.rows * length // width
    numbers, wave = Range(0, count - 1), ctx.thread // lanes
    wave = ctx.let("wave", Op(i32, "warp_uniform", (wave,), known=wave.range))
    with ctx.code.repeat(-(-count // ctx.threads)) as turn:
        first = turn * ctx.threads + wave * lanes
        with ctx.code.when(compare("lt", first, count)):
            place = ctx.let("place", assume(turn * ctx.threads + ctx.thread, numbers))
            vector = ctx.let("vector", assume(layout.offset(Cursor((), {}).over(order, place)) // width, numbers))
            source = _source(ctx, value, Cursor((), {}).over(order, vector))
            ctx.code.do("load_to_lds", tile.array.at(tile.layout.base + first * width), source)


def _source(ctx: Context, value: ir.Value, cursor: Cursor) -> Expr:
    load = ctx.def_use.load_of(value)
    site = locate(ctx, load, value.axes, cursor)
    address: Expr = ctx.parameters.pointer(load.tensor).at(site.offset)
    if all(ctx.def_use.as_slice(index) for index in load.indices if index.axes):
        # The corner is then worked out in scalar registers, and the move from it before the loop.
        address = Op(value.dtype, "moved", (corner_of(ctx, load, cursor), move_from_corner(ctx, load, cursor, i64)))
    return address if site.is_valid == TRUE else Op(value.dtype, "or_zeros", (address, site.is_valid))
