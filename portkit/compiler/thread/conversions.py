"""Moves a tile from one layout to another, and between registers and shared memory."""

from collections.abc import Callable
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.symbolic.cursors import Cursor, is_owner
from portkit.compiler.symbolic.expressions import Array, Expr, lift
from portkit.compiler.thread.context import Context, Registers
from portkit.ir import nodes as ir
from portkit.ir.layouts import WORD_BYTES, Digit, Layout, lane_trades, shared_lane_bit
from portkit.ir.variant import VECTOR_BYTES


def shuffle(ctx: Context, value: ir.Value, layout: Layout) -> None:
    source = ctx.home(value)
    in_word = (WORD_BYTES // source.array.dtype.bytes).bit_length() - 1
    trades = lane_trades(source.layout, layout, source.array.dtype.bytes)
    name, old = f"{ctx.def_use.name_of(value)}_shuffled", source.layout
    if (bit := shared_lane_bit(old, layout, source.array.dtype.bytes)) is not None:
        # Each lane starts with two copies of its own elements, and trades one for its partner's.
        both = ctx.fill(name, replace(layout, registers=(*old.registers, old.lanes[bit])), source.__getitem__)
        with ctx.code.each(ctx.cursor(both.layout), old.registers[in_word:]) as low:
            high = low.over([old.lanes[bit]], lift(1))
            ctx.code.do("trade", both.at(low), both.at(high), ctx.thread, parameters=[1 << bit])
        ctx.hold(value, both, layout)
        return
    assert trades is not None
    result = ctx.fill(name, source.layout, source.__getitem__)
    for bit, before, after in trades:
        old = result.layout
        with ctx.code.each(ctx.cursor(old), [digit for digit in old.registers[in_word:] if digit != after]) as low:
            high = low.over([after], lift(1))
            ctx.code.do("trade", result.at(low), result.at(high), ctx.thread, parameters=[1 << bit])
        traded = Layout(_replaced(old.registers, after, before), _replaced(old.lanes, before, after), old.warps)
        result = replace(result, layout=traded)
    ctx.hold(value, result, layout)


def _replaced(digits: tuple[Digit, ...], old: Digit, new: Digit) -> tuple[Digit, ...]:
    return tuple(new if digit == old else digit for digit in digits)


def write_tile(ctx: Context, node: b.WriteTile) -> None:
    source = ctx.home(node.value)
    array = ctx.array(node.target.buffer, source.array.dtype)
    run = min(source.layout.run(node.strides[0].dim), _aligned_run(node.target))
    write_shared(ctx, source, array, run, strided(node.strides))


def read_tile(ctx: Context, node: b.ReadTile) -> None:
    name, layout = ctx.def_use.name_of(node.value), node.layout
    if node.strides:
        array, known = ctx.array(node.source.buffer), ctx.home(node.value).array.known
        result = ctx.declare(f"{name}_converted", array.dtype, layout, known)
        inner, offset = node.strides[0].dim, strided(node.strides)
        read_shared(ctx, result, ctx.cursor(layout), array, inner, offset, _aligned_run(node.source))
    else:
        tile, result = ctx.tile(node.source), ctx.declare(name, node.value.dtype, layout)
        read_shared(ctx, result, ctx.cursor(layout), tile.array, tile.layout.inner, tile.offset)
    ctx.hold(node.value, result, layout)


def _aligned_run(slot: b.Slot) -> int:
    """Rows are padded for the buffer's own dtype, even where it holds integers in fewer bits."""
    return VECTOR_BYTES // slot.buffer.dtype.bytes


def strided(strides: tuple[b.Stride, ...]) -> Callable[[Cursor], Expr]:
    return lambda cursor: sum((cursor.coordinate(x.dim) // x.every * x.elements for x in strides), lift(0))


def write_shared(ctx: Context, source: Registers, shared: Array, run: int, offset: Callable[[Cursor], Expr]) -> None:
    """Each `run` consecutive registers are neighbours in `shared`."""
    width, across = _split(source, run)
    owner = is_owner(source.layout.threads, ctx.thread)
    with ctx.code.when(owner), ctx.code.each(ctx.cursor(source.layout), across) as cursor:
        if width > 1:
            ctx.code.do("store_vector", shared.at(offset(cursor)), source.at(cursor), parameters=[width])
        else:
            ctx.code.assign(shared[offset(cursor)], source[cursor])


def read_shared(
    ctx: Context,
    target: Registers,
    start: Cursor,
    shared: Array,
    inner: int,
    offset: Callable[[Cursor], Expr],
    widest: int = VECTOR_BYTES,
) -> None:
    width, across = _split(target, min(target.layout.run(inner), widest))
    with ctx.code.each(start, across) as cursor:
        if width > 1:
            ctx.code.do("load_vector", target.at(cursor), shared.at(offset(cursor)), parameters=[width])
        else:
            ctx.code.assign(target[cursor], shared[offset(cursor)])


def _split(registers: Registers, run: int) -> tuple[int, tuple[Digit, ...]]:
    """The width of a vector, and the register digits that count the vectors."""
    width = min(run, VECTOR_BYTES // registers.array.dtype.bytes)
    return width, registers.layout.registers[width.bit_length() - 1 :]
