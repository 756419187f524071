"""Puts the operands of `dot` in shared memory, with zeros for the elements that do not exist."""

import itertools
import math
from dataclasses import replace

from portkit.compiler.lowering import accesses, arithmetic
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.conversions import write_shared
from portkit.compiler.lowering.cursors import Cursor, is_owner
from portkit.compiler.lowering.elements import locate, or_else, read
from portkit.compiler.lowering.expressions import Expr, coerce, select
from portkit.compiler.lowering.operand_plans import FIXED_SWIZZLE_FEATURES
from portkit.compiler.lowering.shared_tiles import TILE_ALIGNMENT, SharedTile
from portkit.compiler.lowering.swizzles import choose_swizzle
from portkit.ir import nodes as ir
from portkit.ir.variant import VECTOR_BYTES


def new_tile(ctx: Context, value: ir.Value, stages: int = 1, *, permanent: bool = False) -> SharedTile:
    staging, expression = ctx.layouts.staged[value], ctx.survey.definitions.get(value)
    stem = value.name or (expression.tensor.name if isinstance(expression, ir.Load) else "operand")
    shape = ctx.tiling.shape(value.axes)
    buffer = replace(
        ctx.buffer(f"{stem}_{'ring' if stages > 1 else 'shared'}", value.dtype, math.prod(shape) * stages),
        alignment=TILE_ALIGNMENT if "tensor_copy" in ctx.profile.features else VECTOR_BYTES,
        permanent=permanent,
        read_asynchronously=staging.read_asynchronously,
    )
    tile = SharedTile(buffer, shape, staging.inner, order=staging.order)
    if ctx.profile.features & FIXED_SWIZZLE_FEATURES or staging.read_asynchronously or not staging.reads:
        return tile
    written = staging.layout.running_along(staging.inner)
    return replace(tile, swizzle=choose_swizzle(tile, written, staging.reads, ctx.profile.wide_read_lanes))


def in_slot(tile: SharedTile, slot: Expr) -> SharedTile:
    return replace(tile, base=slot * math.prod(tile.shape))


def can_copy_asynchronously(ctx: Context, value: ir.Value) -> bool:
    load = ctx.survey.definitions.get(value)
    if "async_copy" not in ctx.profile.features or not isinstance(load, ir.Load) or load.tensor in ctx.survey.written:
        return False
    staging = ctx.layouts.staged[value]
    split = accesses.vectors(ctx, load, value.axes, staging.layout)
    return split.whole and split.width * value.dtype.bytes == VECTOR_BYTES and staging.layout.run(staging.inner) > 1


def copy_asynchronously(ctx: Context, value: ir.Value, tile: SharedTile) -> None:
    load, layout = ctx.survey.definitions[value], ctx.layouts.staged[value].layout
    assert isinstance(load, ir.Load)
    pointer = ctx.parameters.pointer(load.tensor)
    across = layout.registers[accesses.Vectors(VECTOR_BYTES // value.dtype.bytes).digits :]
    with ctx.code.when(is_owner(layout.threads, ctx.thread)), ctx.code.each(ctx.cursor(layout), across) as cursor:
        site = locate(ctx, load, value.axes, cursor)
        valid = ctx.code.let("valid", site.is_valid)
        source = select(valid, pointer.at(site.offset), pointer.at(0))
        ctx.code.do("copy_async", tile.buffer.array.at(tile.offset(cursor)), source, valid)


def stage(ctx: Context, value: ir.Value) -> SharedTile:
    tile, expression = new_tile(ctx, value), ctx.survey.definitions.get(value)
    if can_copy_asynchronously(ctx, value):
        ctx.touch(tile.buffer, "issue")
        copy_asynchronously(ctx, value, tile)
        ctx.code.do("commit_copies")
        ctx.code.do("wait_for_copies", parameters=[0])
        ctx.touch(tile.buffer, "land")
        return tile
    if isinstance(expression, ir.Load):
        source = accesses.load(ctx, value, expression, ctx.layouts.staged[value].layout)
    else:
        source = masked(ctx, value)
    ctx.touch(tile.buffer, "write")
    write(ctx, source, tile)
    return tile


def masked(ctx: Context, value: ir.Value) -> Registers:
    """A computed operand, ready to be written."""
    staging = ctx.layouts.staged[value]

    def element(cursor: Cursor) -> Expr:
        found = coerce(read(ctx, value, cursor), value.dtype)
        for dim in sorted(staging.summed):
            found = or_else(ctx, found, value.axes[dim], cursor, dim, arithmetic.zero(value.dtype))
        return found

    return ctx.fill(f"{value.name or 'operand'}_masked", staging.layout.running_along(staging.inner), element)


def write(ctx: Context, source: Registers, tile: SharedTile) -> None:
    turned, run = source.layout.running_along(tile.inner), None
    if tile.order:
        lowest = tuple(itertools.takewhile(turned.registers.__contains__, tile.order))
        others = (digit for digit in turned.registers if digit not in lowest)
        turned, run = replace(turned, registers=(*lowest, *others)), 1 << len(lowest)
    if turned != source.layout:
        source = ctx.fill(f"{source.array.name}_turned", turned, source.__getitem__)
    write_shared(ctx, source, tile.buffer, run or turned.run(tile.inner), tile.offset)
