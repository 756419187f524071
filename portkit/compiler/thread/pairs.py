"""Works out a tile two elements at a time, where one instruction can serve both."""

from collections.abc import Iterator
from contextlib import contextmanager

from portkit.compiler.symbolic import arithmetic
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.elements import compute, read
from portkit.compiler.symbolic.expressions import Const, Expr, Op, coerce, constant, lift
from portkit.compiler.thread.context import Context, Registers
from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16, e4m3, e4m3fnuz, e5m2, f16, f32, u32
from portkit.ir.layouts import Layout

_PACKED_OPERATIONS = ("add", "sub", "mul", "exp2_flushing")
# The integers below these fit in the bits after the leading one.
_FRACTIONS = {bf16: 1 << 7, f16: 1 << 10}
_BYTE, _HALF = 1 << 8, 1 << 16


def in_pairs(ctx: Context, value: ir.Value, layout: Layout) -> Registers | None:
    """None if there is nothing to gain."""
    if not layout.registers or layout.registers[0].count != 2:
        return None
    packs = "packed_f32" in ctx.profile.features and ctx.layouts.uses_tensor_cores
    has_fp8_pairs = ctx.can.packed_conversions and value.dtype in (e4m3, e5m2)
    name = ctx.def_use.name_of(value)
    match ctx.def_use.definitions[value]:
        case ir.Cast(source) if value.dtype in _FRACTIONS or has_fp8_pairs:
            result = ctx.declare(name, value.dtype, layout)
            with _each_pair(ctx, layout) as pair:
                _narrow(ctx, result.at(pair[0]), *(read(ctx, source, at) for at in pair))
            return result
        case ir.Cast(source) if value.dtype == e4m3fnuz and layout.size % 4 == 0 and (whole := _halved(ctx, source)):
            bits = ctx.fill(f"{ctx.def_use.name_of(whole)}_bits", layout, lambda at: read(ctx, whole, at))
            result = ctx.declare(name, value.dtype, layout)
            ctx.code.do("halve_to_fnuz", result.array.at(0), bits.array.at(0), parameters=[layout.size])
            return result
        case ir.Elementwise("add" | "sub" | "mul" | "exp" | "exp2") if value.dtype == f32 and packs:
            result = ctx.declare(name, f32, layout)
            with _each_pair(ctx, layout) as pair:
                ctx.code.do("unpair", result.at(pair[0]), _packed(*(compute(ctx, value, at) for at in pair)))
            return result
    return None


@contextmanager
def _each_pair(ctx: Context, layout: Layout) -> Iterator[tuple[Cursor, Cursor]]:
    with ctx.code.each(ctx.cursor(layout), layout.registers[1:]) as first:
        yield first, first.over(layout.registers[:1], lift(1))


def _halved(ctx: Context, value: ir.Value) -> ir.Value | None:
    """The e4m3 tile that it is half of, if nothing else needs the half."""
    definitions = ctx.def_use.definitions
    match definitions.get(value):
        case ir.Elementwise("mul", (wide, factor)) if definitions.get(factor) == ir.Host(0.5):
            cast = definitions.get(wide)
            if isinstance(cast, ir.Cast) and cast.source.dtype == e4m3 and value not in ctx.layouts.computed:
                return cast.source
    return None


def _packed(first: Expr, second: Expr) -> Expr:
    if isinstance(first, Op) and isinstance(second, Op) and first.name == second.name in _PACKED_OPERATIONS:
        return Op(f32, first.name, tuple(map(_packed, first.operands, second.operands)))
    return Op(f32, "pair", (first, second))


def _narrow(ctx: Context, target: Expr, first: Expr, second: Expr) -> None:
    """Quantised weights, which are small integers less a zero point, need no conversion: their bits are the float's."""
    limit = _FRACTIONS.get(target.dtype)
    if limit and first.dtype.is_integer and ctx.can.packed_conversions and ctx.layouts.uses_tensor_cores:
        smalls, zero_points = zip(*map(_as_difference, (first, second)), strict=True)
        if all(one.range.low >= 0 and one.range.high < limit for one in smalls) and all(
            max(-one.range.low, one.range.high) <= 2 * limit for one in zero_points
        ):
            ctx.code.do("narrow_small_integers", target, _halves(*smalls), *map(arithmetic.to_single, zero_points))
            return
    ctx.code.do("narrow_pair", target, arithmetic.to_single(first), arithmetic.to_single(second))


def _as_difference(number: Expr) -> tuple[Expr, ...]:
    """One with no known range may have wrapped."""
    return number.operands if isinstance(number, Op) and number.name == "sub" and number.known else (number, lift(0))


def _halves(first: Expr, second: Expr) -> Expr:
    """Two integers of 16 bits in one word, with their masks and shifts applied to both at once."""
    match first, second:
        case Op(name="and" | "div" | "rem" as name, operands=(a, Const() as by)), Op(operands=(b, other)) if (
            (name, by) == (second.name, other)
            and all(one.range.low >= 0 and one.range.high < _HALF for one in (a, b, by))
            and (name == "and" or int(by.value).bit_count() == 1)
        ):
            word, number = _halves(a, b), int(by.value)
            if name == "div":
                word = Op(u32, "div", (word, constant(number, u32)))
            mask = {"and": number, "div": _HALF // max(number, 1) - 1, "rem": number - 1}[name]
            # Bits that the range rules out are masked too, so that a shift and a mask after it become one.
            mask &= (1 << max(first.range.high, second.range.high).bit_length()) - 1
            return Op(u32, "and", (word, constant(mask * (_HALF + 1), u32)))
    if all(one.range.low >= 0 and one.range.high < _BYTE for one in (first, second)):
        return Op(u32, "spread_bytes", (coerce(first, u32), coerce(second, u32)))
    return Op(u32, "or", (coerce(first, u32), Op(u32, "mul", (coerce(second, u32), constant(_HALF, u32)))))
