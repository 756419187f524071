"""Emits casts, which round to nearest even and saturate, where Triton's own truncate and wrap."""

from dataclasses import replace

from portkit.backends.triton.elementwise import apply
from portkit.backends.triton.operands import (
    Binding,
    Operand,
    fits,
    is_fp8,
    literal,
    reinterpreted,
    type_name,
    typed,
)
from portkit.ir.dtypes import DType, bf16, boolean, f16, f32, f64, i32, i64, u8
from portkit.ir.variant import Range

_EXACT_IN_F32 = 1 << 24


def cast(source: Operand, dtype: DType) -> Operand:
    return replace(_cast(source, dtype), zero_padded=source.zero_padded)


def bitcast(source: Operand, declared: DType, dtype: DType) -> Operand:
    """`declared` is the source's dtype in the IR."""
    source = typed(source, u8 if declared == boolean else declared)
    if dtype == boolean:
        return cast(reinterpreted(source, u8), boolean)
    return reinterpreted(source, dtype)


def _cast(source: Operand, dtype: DType) -> Operand:
    if source.dtype == dtype:
        return source
    if source.dtype.is_float and source.dtype.bytes < 4:
        widened = typed(source, f32) if source.dtype == f16 else Operand(f"_from_{source.dtype}({source.text})", f32)
        return _cast(widened, dtype)
    if dtype == boolean:
        wide = typed(source, source.dtype.compute)
        return apply("ne", wide.dtype, wide, literal(0, wide.dtype))
    if dtype.is_float:
        return _to_float(typed(source, source.dtype), dtype)
    if source.dtype.is_float:
        low, high = dtype.limits
        helper = "_to_short_integer" if source.dtype == f32 and dtype.bytes < i32.bytes else "_to_integer"
        return Operand(f"{helper}({typed(source, source.dtype).text}, {type_name(dtype)}, {low}, {high})", dtype)
    return _to_integer(source, dtype)


def _to_float(source: Operand, dtype: DType) -> Operand:
    if dtype.bytes >= 4:
        return Operand(f"{source.within(Binding.ATOM)}.to({type_name(dtype)})", dtype)
    if source.dtype == f64:
        source = Operand(f"_round_to_odd({source.text})", f32)
    elif dtype == bf16 and source.dtype.is_integer and max(-source.bounds.low, source.bounds.high) > _EXACT_IN_F32:
        # The other narrow floats overflow long before.
        source = Operand(f"_integer_to_odd({typed(source, i64).text})", f32)
    source = typed(source, f32)
    if dtype == bf16 or is_fp8(dtype):
        return Operand(f"_to_{dtype}({source.text})", dtype)
    return Operand(f"{source.within(Binding.ATOM)}.to(tl.float16)", dtype)


def _to_integer(source: Operand, dtype: DType) -> Operand:
    bounds, (low, high) = source.bounds, dtype.limits
    if not fits(bounds, dtype):
        source = typed(source, source.dtype.compute)
        if bounds.low < low:
            source = apply("maximum", source.dtype, source, literal(low, source.dtype))
        if bounds.high > high:
            source = apply("minimum", source.dtype, source, literal(high, source.dtype))
        bounds = Range(min(max(bounds.low, low), high), max(min(bounds.high, high), low))
    held = i32 if dtype == i64 and fits(bounds, i32) else dtype
    return replace(source if source.dtype == held else typed(source, held), known=bounds)
