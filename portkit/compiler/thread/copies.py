"""Threads put the operands of `dot` in shared memory, with zeros for the elements that do not exist."""

import functools
import itertools
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic import arithmetic
from portkit.compiler.symbolic.cursors import Cursor, is_owner
from portkit.compiler.symbolic.elements import locate, or_else, read
from portkit.compiler.symbolic.expressions import Array, Expr, Op, coerce, constant, lift, select
from portkit.compiler.symbolic.vectors import Vectors
from portkit.compiler.thread import accesses
from portkit.compiler.thread.context import Context, Registers
from portkit.compiler.thread.conversions import write_shared
from portkit.compiler.thread.last_tiles import fill_missing, has_zero_tail, is_seldom_ragged
from portkit.compiler.thread.statements import Primitive
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, i64, u32
from portkit.ir.variant import VECTOR_BYTES


def copy_asynchronously(ctx: Context, value: ir.Value, target: b.Slot) -> None:
    load, layout, tile = ctx.def_use.load_of(value), ctx.layouts.staged[value].layout, ctx.tile(target)
    pointer = ctx.parameters.pointer(load.tensor)
    across = layout.registers[Vectors(VECTOR_BYTES // value.dtype.bytes).digits :]
    with ctx.code.when(is_owner(layout.threads, ctx.thread)), ctx.code.each(ctx.cursor(layout), across) as cursor:
        site = locate(ctx, load, value.axes, cursor)
        valid = ctx.let("valid", site.is_valid)
        ctx.code.do("copy_async", tile.at(cursor), select(valid, pointer.at(site.offset), pointer.at(0)), valid)


def prepare_operand(ctx: Context, value: ir.Value) -> None:
    staging = ctx.layouts.staged[value]
    if isinstance(ctx.def_use.definitions.get(value), ir.Load):
        ctx.operands[value] = accesses.load(ctx, value, staging.layout)
        return
    layout, zero = staging.layout.running_along(staging.inner), arithmetic.zero(value.dtype)
    unmasked = [dim for dim in sorted(staging.summed) if not has_zero_tail(ctx, value, dim)]
    seldom = [dim for dim in unmasked if is_seldom_ragged(ctx, value.axes[dim], layout.size)]

    def element(cursor: Cursor) -> Expr:
        found = coerce(read(ctx, value, cursor), value.dtype)
        for dim in (dim for dim in unmasked if dim not in seldom):
            found = or_else(ctx, found, value.axes[dim], cursor, dim, zero)
        return found

    masked = ctx.operands[value] = ctx.variable(f"{ctx.def_use.name_of(value)}_masked", value.dtype, layout, element)
    for dim in seldom:
        fill_missing(ctx, masked, value.axes[dim], dim, zero)


def write_operand(ctx: Context, value: ir.Value, target: b.Slot) -> None:
    source, tile = ctx.operands[value], ctx.tile(target)
    inner, order = tile.layout.inner, tile.layout.order
    turned, run = source.layout.running_along(inner), None
    if order:
        lowest = tuple(itertools.takewhile(turned.registers.__contains__, order))
        others = (digit for digit in turned.registers if digit not in lowest)
        turned, run = replace(turned, registers=(*lowest, *others)), 1 << len(lowest)
    if turned != source.layout:
        source = ctx.fill(f"{source.array.name}_turned", turned, source.__getitem__)
    write_shared(ctx, source, tile.array, run or turned.run(inner), tile.offset)


def allocate(ctx: Context, buffer: b.Buffer, fetch: b.Fetch | None) -> None:
    array = ctx.arrays[buffer] = ctx.code.array(buffer.name, buffer.dtype, buffer.elements)
    if not fetch:
        return
    # A short loop writes it to a stage before anything has been fetched.
    with ctx.code.repeat(buffer.elements) as number:
        ctx.code.assign(array[number], constant(0, array.dtype))
    if fetch.corner_width:
        ctx.corner_offsets[fetch] = _offsets_from_corner(ctx, fetch, Vectors(fetch.corner_width))


def start_fetch(ctx: Context, fetch: b.Fetch) -> None:
    address_of = functools.partial(_past_corner, ctx, fetch) if fetch.corner_width else None
    _copy(ctx, fetch, ctx.array(fetch.slot.buffer), accesses.load(ctx, fetch.value, fetch.layout, address_of).array)


def wait_for_fetches(ctx: Context, fetches: tuple[b.Fetch, ...]) -> None:
    ctx.code.sync(Primitive.WAIT_FOR_LOADS)
    for buffer in (fetch.slot.buffer for fetch in fetches):
        if buffer.dtype.bytes == u32.bytes:
            ctx.code.do("pin", ctx.array(buffer).at(0), parameters=[buffer.elements])


def take_fetch(ctx: Context, fetch: b.Fetch) -> None:
    value = fetch.value
    registers = ctx.declare(ctx.def_use.name_of(value), value.dtype, fetch.layout)
    _copy(ctx, fetch, registers.array, ctx.array(fetch.slot.buffer))
    for layout in ctx.layouts.computed.get(value, ()):
        # A fetch may leave out the registers that repeat an element.
        if layout.threads == fetch.layout.threads and layout.size > fetch.layout.size:
            registers = ctx.fill(f"{registers.array.name}_repeated", layout, registers.__getitem__)
    ctx.hold(value, registers, fetch.layout)
    if (staging := ctx.layouts.staged.get(value)) and staging.layout == fetch.layout:
        ctx.operands[value] = registers


def _copy(ctx: Context, fetch: b.Fetch, target: Array, source: Array) -> None:
    buffer = fetch.slot.buffer
    if buffer.elements != fetch.layout.size:
        ctx.code.do("copy_registers", target.at(0), source.at(0), parameters=[buffer.bytes])
        return
    with ctx.code.repeat(buffer.elements) as number:
        ctx.code.assign(target[number], coerce(source[number], target.dtype))


def _offsets_from_corner(ctx: Context, fetch: b.Fetch, split: Vectors) -> Registers:
    """In bytes, one for each vector."""
    load = ctx.def_use.load_of(fetch.value)

    def offset(cursor: Cursor) -> Expr:
        return Op(u32, "mul", (move_from_corner(ctx, load, cursor, u32), constant(fetch.value.dtype.bytes, u32)))

    starts = replace(fetch.layout, registers=fetch.layout.registers[split.digits :])
    return ctx.variable(f"{ctx.def_use.name_of(fetch.value)}_offsets", u32, starts, offset)


def _past_corner(ctx: Context, fetch: b.Fetch, cursor: Cursor) -> Expr:
    load = ctx.def_use.load_of(fetch.value)
    return Op(load.tensor.dtype, "past", (corner_of(ctx, load, cursor), ctx.corner_offsets[fetch][cursor]))


def corner_of(ctx: Context, load: ir.Load, cursor: Cursor) -> Expr:
    """The address of the tile's first element."""
    indices = [read(ctx, index, replace(cursor, fields={})) for index in load.indices]
    return ctx.parameters.pointer(load.tensor).at(_flattened(ctx, load.tensor, indices, i64))


def move_from_corner(ctx: Context, load: ir.Load, cursor: Cursor, dtype: DType) -> Expr:
    """In elements, for a load whose tile indices are all slices."""
    slices = (ctx.def_use.as_slice(index) for index in load.indices)
    return _flattened(ctx, load.tensor, [cursor.coordinate(x.dim) if x else lift(0) for x in slices], dtype)


def _flattened(ctx: Context, tensor: ir.Tensor, indices: list[Expr], dtype: DType) -> Expr:
    """In plain C arithmetic, since it is used only where the element exists."""
    terms = [
        coerce(index, dtype)
        if axis == ctx.variant.tensor(tensor).contiguous
        else Op(dtype, "mul", (coerce(index, dtype), ctx.parameters.stride(tensor, axis)))
        for axis, index in enumerate(indices)
        if index != lift(0)
    ]
    return functools.reduce(lambda total, term: Op(dtype, "add", (total, term)), terms or [constant(0, dtype)])
