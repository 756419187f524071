"""Moves a tile from one layout to another, and between registers and shared memory."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.cursors import Cursor, is_owner
from portkit.compiler.lowering.expressions import Expr, lift
from portkit.compiler.lowering.statements import Buffer
from portkit.ir.layouts import REPLICATED, Digit, Layout
from portkit.ir.variant import VECTOR_BYTES

_WORD_BYTES = 4


def convert(ctx: Context, source: Registers, layout: Layout, shape: Sequence[int]) -> Registers:
    return _by_shuffles(ctx, source, layout) or _through_shared(ctx, source, layout, shape)


def _by_shuffles(ctx: Context, source: Registers, layout: Layout) -> Registers | None:
    """For layouts that differ by lane digits traded for register digits, with whole words moving together."""
    old, per_word = source.layout, _WORD_BYTES // source.array.dtype.bytes
    word = old.registers[: per_word.bit_length() - 1]
    trades = [(bit, a, b) for bit, (a, b) in enumerate(zip(old.lanes, layout.lanes, strict=True)) if a != b]
    movable = old.registers[len(word) :]
    if per_word < 1 or old.warps != layout.warps or any(digit.count != 2 for digit in word):
        return None
    if not all(before != REPLICATED and after in movable for _, before, after in trades):
        return None
    result = ctx.fill(source.array.name, old, source.__getitem__)
    for bit, before, after in trades:
        rest = [digit for digit in result.layout.registers[len(word) :] if digit != after]
        with ctx.code.each(ctx.cursor(result.layout), rest) as low:
            high = low.over([after], lift(1))
            ctx.code.do("trade", result.at(low), result.at(high), ctx.thread, parameters=[1 << bit])
        registers = _replaced(result.layout.registers, after, before)
        result = replace(result, layout=Layout(registers, _replaced(result.layout.lanes, before, after), old.warps))
    return result


def _replaced(digits: tuple[Digit, ...], old: Digit, new: Digit) -> tuple[Digit, ...]:
    return tuple(new if digit == old else digit for digit in digits)


def _through_shared(ctx: Context, source: Registers, layout: Layout, shape: Sequence[int]) -> Registers:
    array = source.array
    inner = next((digit.dim for digit in layout.registers + layout.lanes if digit.stride == 1), None) or 0
    piece = VECTOR_BYTES // array.dtype.bytes
    # Rows are padded by one vector, which spreads a column over the banks.
    strides, elements = {inner: 1}, shape[inner] + (piece if shape[inner] % (4 * piece) == 0 else 0)
    for dim in reversed(range(len(shape))):
        if dim != inner:
            strides[dim], elements = elements, elements * shape[dim]
    buffer = ctx.buffer(f"{array.name}_shared", array.dtype, elements, array.known)

    def offset(cursor: Cursor) -> Expr:
        return sum((cursor.coordinate(dim) * stride for dim, stride in strides.items()), lift(0))

    ctx.touch(buffer, "write")
    write_shared(ctx, source, buffer, source.layout.run(inner), offset)
    ctx.touch(buffer, "read")
    result = ctx.declare(array.name, array.dtype, layout, array.known)
    read_shared(ctx, result, ctx.cursor(layout), buffer, inner, offset)
    return result


def write_shared(ctx: Context, source: Registers, buffer: Buffer, run: int, offset: Callable[[Cursor], Expr]) -> None:
    """Each `run` consecutive registers are neighbours in the buffer."""
    width, across = _split(source, run)
    owner = is_owner(source.layout.threads, ctx.thread)
    with ctx.code.when(owner), ctx.code.each(ctx.cursor(source.layout), across) as cursor:
        if width > 1:
            ctx.code.do("store_vector", buffer.array.at(offset(cursor)), source.at(cursor), parameters=[width])
        else:
            ctx.code.assign(buffer.array[offset(cursor)], source[cursor])


def read_shared(
    ctx: Context, target: Registers, start: Cursor, buffer: Buffer, inner: int, offset: Callable[[Cursor], Expr]
) -> None:
    width, across = _split(target, target.layout.run(inner))
    with ctx.code.each(start, across) as cursor:
        if width > 1:
            ctx.code.do("load_vector", target.at(cursor), buffer.array.at(offset(cursor)), parameters=[width])
        else:
            ctx.code.assign(target[cursor], buffer.array[offset(cursor)])


def _split(registers: Registers, run: int) -> tuple[int, tuple[Digit, ...]]:
    """The width of a vector, and the register digits that count the vectors."""
    width = min(run, VECTOR_BYTES // registers.array.dtype.bytes)
    return width, registers.layout.registers[width.bit_length() - 1 :]
