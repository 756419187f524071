"""Decodes the loads of four-bit and scale tensors, and encodes their stores."""

import functools
from collections.abc import Callable

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f16, f32, i16, i32, u8
from portkit.language.arithmetic import as_float, combine, compute, select
from portkit.language.builder import Block, Builder, CodedTensor
from portkit.language.codings import Coding, e2m1, i4
from portkit.language.values import Operand

# Half way between e2m1's sizes, and whether a tie goes up, to an even code.
_E2M1_MIDPOINTS = ((0.25, False), (0.75, True), (1.25, False), (1.75, True), (2.5, False), (3.5, True), (5.0, False))
# The bits of f32 numbers.
_E2M1_OVER_F16, _LEAST_SCALE, _NAN, _MANTISSA = 0x46800000, 0x400000, 0x7FC00000, 23


def decode(builder: Builder, coding: Coding, code: Operand) -> ir.Value:
    do, choose = functools.partial(compute, builder), functools.partial(select, builder)
    if not coding.decoded.is_float:
        return builder.convert(do("sub", do("xor", code, 8), 8) if coding == i4 else code, coding.decoded)
    if coding == e2m1:
        # With its fields where an f16 has them, its size is a fixed factor too small, even if it is subnormal.
        size = _with_bits(builder, builder.convert(do("shl", do("and", code, 7), 9), i16), f16)
        factor = builder.convert(do("or", do("shl", do("and", code, 8), 28), _E2M1_OVER_F16), i32)
        return builder.value(do("mul", builder.convert(size, f32), _with_bits(builder, factor, f32)))
    bits = choose(do("eq", code, 255), _NAN, do("maximum", do("shl", code, _MANTISSA), _LEAST_SCALE))
    value = _with_bits(builder, builder.convert(bits, i32), f32)
    builder.scale_codes[value] = code
    return value


def _with_bits(builder: Builder, word: ir.Value, dtype: DType) -> ir.Value:
    return builder.let(ir.Bitcast(word), dtype, word.axes)


def encode(builder: Builder, coding: Coding, source: Operand) -> ir.Value:
    """Rounds to nearest and saturates. A scale has no sign, and its ties go up."""
    do, choose = functools.partial(compute, builder), functools.partial(select, builder)
    if not coding.decoded.is_float:
        low = -8 if coding == i4 else 0
        return builder.convert(
            do("and", do("minimum", do("maximum", builder.convert(source, i32), low), low + 15), 15), u8
        )
    x = builder.value(as_float(builder, source))
    bits = builder.let(ir.Bitcast(builder.convert(x, f32)), i32, x.axes)
    if coding == e2m1:
        size = do("abs", x)
        steps = (do("ge" if goes_up else "gt", size, midpoint) for midpoint, goes_up in _E2M1_MIDPOINTS)
        is_negative = do("or", do("lt", x, 0), do("and", do("eq", x, 0), do("lt", bits, 0)))
        return builder.convert(combine(builder, "add", do("mul", is_negative, 8), steps), u8)
    size = do("and", bits, i32.limits[1])
    code = choose(
        do("le", size, _LEAST_SCALE), 0, do("minimum", do("shr", do("add", size, _LEAST_SCALE), _MANTISSA), 254)
    )
    return builder.convert(choose(do("ne", x, x), 255, code), u8)


def load_codes(builder: Builder, codes: ir.Tensor, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]) -> Operand:
    """From a packed tensor."""
    do = functools.partial(compute, builder)
    place = builder.value(do("floordiv", indices[-1], 2))
    byte = builder.let(ir.Load(codes, (*indices[:-1], place)), u8, axes)
    return do("and", do("shr", byte, builder.convert(do("mul", do("and", indices[-1], 1), 4), i32)), 15)


def open_coded(builder: Builder, stored: ir.Tensor, seen: ir.Tensor, coding: Coding) -> None:
    """Two programs may write the halves of one byte. So a packed tensor is written unpacked, and packed at the end."""
    is_staged = coding.bits < 8 and stored.role != "input"
    codes = builder.new_scratch(f"{stored.name}_codes", u8, seen.shape) if is_staged else stored
    builder.coded[seen] = CodedTensor(coding, stored, codes)
    if is_staged and stored.role == "inplace":
        _for_each(builder, codes, lambda at: load_codes(builder, stored, at, builder.align(at)[1]))


def close_coded(builder: Builder) -> None:
    for coded in builder.coded.values():
        if coded.codes != coded.stored:
            _for_each(builder, coded.stored, functools.partial(_packed, builder, coded.codes))


def _packed(builder: Builder, codes: ir.Tensor, at: tuple[ir.Value, ...]) -> Operand:
    do, axes = functools.partial(compute, builder), builder.align(at)[1]
    places = (builder.value(do("add", do("mul", at[-1], 2), half)) for half in (0, 1))
    low, high = (do("and", builder.let(ir.Load(codes, (*at[:-1], place)), u8, axes), 15) for place in places)
    return do("add", low, do("mul", high, 16))


def _for_each(builder: Builder, tensor: ir.Tensor, element: Callable[[tuple[ir.Value, ...]], Operand]) -> None:
    axes, builder.location = tuple(builder.loop_axis(f"{tensor.name}_{dim}") for dim in range(len(tensor.shape))), None
    with builder.inside(Block(conditional=False)) as block:
        at = tuple(builder.along(axes, dim) for dim in range(len(axes)))
        builder.emit(ir.Store(tensor, at, builder.convert(element(at), u8), axes))
    builder.emit(ir.Grid(axes, tensor.shape, tuple(block.statements)))
