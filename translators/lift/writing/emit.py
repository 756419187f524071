"""Emits elementwise operations so that they mean in a spec what they meant in C."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from portkit.ir.dtypes import DType, boolean, f32, f64, i32, i64, u32
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.terms import INDEX, U16, U64, Term, wrapped
from portkit.translators.lift.refusal import Refusal
from portkit.translators.lift.writing.helpers import HELPERS
from portkit.translators.lift.writing.text import ATOM, PRECEDENCE, Code

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"and": "&", "or": "|", "xor": "^", "shl": "<<", "shr": ">>", "all": "&", "any": "|"}
_OPERATORS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_FUNCTIONS = {"min": "pk.minimum", "max": "pk.maximum", "tdiv": "c_div", "tmod": "c_mod", "fmod": "c_mod"}
_FUNCTIONS |= {"round": "c_round"} | {name: name for name in HELPERS}
_WHOLE = ("floor", "ceil", "round", "trunc")
_BOUNDING = {"min", "fmin", "max", "fmax", "and", "where", "cast", "nearest", "rint", *_WHOLE}
# What the language works out on the host, in double precision.
_ON_HOST = {"add", "sub", "mul", "div", "neg", "abs", "sqrt", "rsqrt", "exp", "log", "pow", "lt", "le", "eq", "ne"}
_SIGN_BLIND = {"add", "sub", "mul", "neg", "and", "or", "xor", "shl", "eq", "ne", "where"}


def dtype_name(dtype: DType) -> str:
    return f"pk.{ {INDEX: i64, U64: i64, U16: i32}.get(dtype, dtype).name }"


def literal(term: Term) -> Code:
    value = wrapped(term.data, i64) if term.dtype in (INDEX, U64) else term.data
    if not term.dtype.is_float:
        text = f"0x{value:X}" if value > 1 << 16 and value % 1000 else str(value)
    elif abs(value) == float(np.finfo(np.float32).max):
        text = f"{'-' * (value < 0)}FLT_MAX"
    elif math.isfinite(value):
        text = repr(float(str(np.float32(value))) if term.dtype == f32 and abs(value) < 1e38 else value)
    else:
        text = "math.nan" if math.isnan(value) else f"{'-' * (value < 0)}math.inf"
    return Code(text, (), PRECEDENCE["unary"] if text[0] == "-" else ATOM, True)


def infix(operator: str, left: Code, right: Code) -> Code:
    """The operands are lined up already."""
    level = PRECEDENCE[operator]
    # Bitwise operators are easier to read with every other in parentheses.
    inner = PRECEDENCE["unary"] if operator in ("&", "|", "^", "<<", ">>") else max(level + 1, PRECEDENCE["+"])
    chains = left.precedence == level and operator not in ("**", "<", "<=", ">", ">=", "==", "!=")
    text = f"{left.text if chains else left.within(inner)} {operator} {right.within(inner)}"
    return Code(text, max(left.axes, right.axes, key=len), level, left.is_host and right.is_host)


def call(function: str, *arguments: Code) -> Code:
    return Code(
        f"{function}({', '.join(each.text for each in arguments)})", max((each.axes for each in arguments), key=len)
    )


def pinned(code: Code, dtype: DType) -> Code:
    """With that dtype of its own."""
    if re.fullmatch(r"-?(\d[\w.]*(e[-+]\d+)?|math\.inf|math\.nan|FLT_MAX)", code.text):
        return Code(f"pk.full(value={code.text}, dtype={dtype_name(dtype)})")
    return code.then(f".to({dtype_name(dtype)})")


def operation(term: Term, operands: Sequence[Code]) -> Code:
    op, dtype = term.op, term.args[-1].dtype
    if dtype == U64 and op == "shr" and term.args[1].is_const:
        return infix("&", infix(">>", *operands), Code(f"0x{_range(term)[1]:X}"))
    if dtype == U64 and op not in _SIGN_BLIND and not all(_fits_signed(arg) for arg in term.args):
        raise Refusal("type", "this needs unsigned 64-bit arithmetic, which specs do not have")
    values = operands[op == "where" :]
    stays_on_host = dtype in (INDEX, boolean) or (dtype.is_float and op in _ON_HOST)
    is_default = dtype == f32 and all(arg.op != "cast" for arg in term.args)
    if op == "where" and dtype.is_integer and dtype != INDEX and all(arg.is_const for arg in term.args[1:]):
        return pinned(call("pk.where", *operands), dtype)
    if op in _FUNCTIONS and dtype.is_float and op not in ("fmax", "fmin"):
        operands = [pinned(each, dtype) if each.is_host else each for each in operands]
    elif all(each.is_host for each in values) and not (stays_on_host or is_default):
        operands = [*operands[:-1], pinned(operands[-1], dtype)]
    first = operands[0]
    if op in ("lt", "le") and term.args[0].is_const:
        return infix(">" if op == "lt" else ">=", operands[1], first)
    if op in _OPERATORS:
        for other in (
            dict.fromkeys(each for each in operands[1:] if each != first) if op in ("all", "any") else operands[1:]
        ):
            first = infix(_OPERATORS[op], first, other)
        return first
    if op in ("neg", "not"):
        return replace(
            first, text=("-" if op == "neg" else "~") + first.within(PRECEDENCE["**"]), precedence=PRECEDENCE["unary"]
        )
    if op in ("min", "max") and not any(each.axes for each in operands):
        return replace(call(op, *operands), is_host=all(each.is_host for each in operands))
    found = call(_FUNCTIONS.get(op, f"pk.{op}"), *operands)
    return replace(found, is_host=op in _ON_HOST and all(each.is_host for each in operands))


def wrap(code: Code, dtype: DType) -> Code:
    """The low bits of an integer, as a value of that type would have them."""
    if dtype == U64:
        raise Refusal("type", "an unsigned 64-bit number may wrap round here, and specs have no such type")
    mask, half = (Code(f"0x{value:X}") for value in ((1 << 8 * dtype.bytes) - 1, 1 << 8 * dtype.bytes - 1))
    return (
        infix("&", code, mask) if dtype.kind == "uint" else infix("-", infix("&", infix("+", code, half), mask), half)
    )


def _range(term: Term) -> tuple[float, float]:
    """What clamps, masks and narrow types leave."""
    if term.dtype == INDEX or term.is_const:
        return indices.span(term)
    widest = (-math.inf, math.inf) if term.dtype.is_float else term.dtype.limits
    if term.op == "shr" and term.args[1].is_const:
        low, high = _range(term.args[0])
        return int(low) >> term.args[1].data, int(high) >> term.args[1].data
    if term.op not in _BOUNDING:
        return widest
    lows, highs = zip(*map(_range, term.args[-2:]), strict=True)
    if term.op in ("min", "fmin", "max", "fmax"):
        choose = min if term.op.endswith("min") else max
        return choose(lows), choose(highs)
    if term.op == "and":
        return (0, min(high for low, high in zip(lows, highs, strict=True) if low >= 0)) if max(lows) >= 0 else widest
    low, high = float(np.floor(min(lows))), float(np.ceil(max(highs)))
    return (low, high) if widest[0] <= low and high <= widest[1] else widest


def _fits_signed(term: Term) -> bool:
    return _range(term)[1] < 1 << 63


def fits(source: Term, dtype: DType) -> bool:
    """Whether an integer is within the type. A position is taken to be, unless it may be negative."""
    own = source.data if source.op in ("param", "wrap") and source.data else source.dtype
    low, high = _range(source)
    low, high = max(low, own.limits[0]), min(high, own.limits[1])
    is_position = own == INDEX and dtype.bytes >= 4 and indices.is_modest(source) and "load" not in source.ops
    is_position &= dtype.kind == "int" or not any(part.data for part in source.free)
    return (
        dtype.bytes == 8
        or (is_position and (low >= 0 or dtype.kind == "int"))
        or dtype.limits[0] <= low <= high <= dtype.limits[1]
    )


def conversion(term: Term, code: Code) -> Code:
    source, dtype, name = term.args[0], term.dtype, dtype_name(term.dtype)
    if term.op == "view":
        return (pinned(code, source.dtype) if code.is_host else code).then(f".view({name})")
    if source.dtype == boolean and code.is_host:
        return pinned(call("pk.where", code, Code("1"), Code("0")), dtype)
    if dtype.is_float and source.dtype == U64 and not _fits_signed(source):
        raise Refusal("type", "this converts an unsigned 64-bit number, which specs do not have")
    if dtype in (f32, f64) and code.is_host:
        return code
    if source.dtype.is_float and dtype.is_integer:
        code = pinned(code, source.dtype) if code.is_host else code
        return (code if source.op in _WHOLE or term.op == "nearest" else call("trunc", code)).then(f".to({name})")
    if dtype.is_float or fits(source, dtype):
        return pinned(code, dtype)
    if source.dtype.bytes == dtype.bytes and U16 not in (source.dtype, dtype):
        return code.then(f".view({name})")
    if dtype == i32:
        return wrap(code, u32).then(f".to(pk.u32).view({name})")
    return wrap(code.then(".to(pk.i64)") if source.dtype == u32 and dtype.kind == "int" else code, dtype).then(
        f".to({name})"
    )
