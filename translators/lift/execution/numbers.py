"""C's arithmetic: literals, conversions and operators on numbers."""

import ast
import re

from portkit.ir.dtypes import DType, boolean, f32, f64, i8, i32, i64, u32
from portkit.translators.frontend.constants import integer
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.logic import negate
from portkit.translators.lift.algebra.operations import as_index, cast, compare, operate
from portkit.translators.lift.algebra.terms import INDEX, U64, Term, const
from portkit.translators.lift.execution.values import Number
from portkit.translators.lift.refusal import unsupported

_OPERATIONS = {"+": "add", "-": "sub", "*": "mul", "/": "tdiv", "%": "tmod", "&": "and", "|": "or", "^": "xor"}
_OPERATIONS |= {"<<": "shl", ">>": "shr", "min": "min", "max": "max"}
_ON_FLOATS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "min": "fmin", "max": "fmax"}
_COMPARISONS = {"<": "lt", "<=": "le", ">": "lt", ">=": "le", "==": "eq", "!=": "ne"}


def number(value: float, dtype: DType = i32) -> Number:
    return Number(const(value, INDEX if dtype.is_integer else dtype), dtype)


def literal(text: str) -> Number:
    if text in ("true", "false"):
        return number(text == "true", boolean)
    if (value := integer(text)) is not None:
        suffix = text[len(text.rstrip("uUlL")) :].lower()
        kinds = [u32, U64] if "u" in suffix else [i32, u32, i64, U64] if text[0] == "0" else [i32, i64, U64]
        fitting = (kind for kind in kinds if value <= kind.limits[1] and (kind.bytes == 8 or "l" not in suffix))
        return number(value, next(fitting, U64))
    try:
        if text[0] == "'":
            return number(ord(ast.literal_eval(text)), i8)
        digits = re.sub("[fF]$|'", "", text)
        return number(float.fromhex(digits) if "x" in text.lower() else float(digits), f32 if text[-1] in "fF" else f64)
    except (ValueError, SyntaxError, TypeError):
        raise unsupported(f"the literal `{text}`") from None


def convert(value: Number, dtype: DType) -> Number:
    term = value.term
    if value.type == dtype:
        return value
    if dtype.is_integer and value.type == boolean and "load" not in term.ops:
        return Number(cast(term, INDEX), dtype)
    term = term.args[0] if dtype.is_integer and _is_tile_count(term) else term
    if dtype.is_integer and term.dtype == INDEX:
        return Number(indices.wrap(term, dtype), dtype)
    return typed(cast(term, dtype))


def tile_count(quotient: Term) -> Term | None:
    """`ceil(n / 16.0f)` in whole numbers."""
    if quotient.op != "div" or not quotient.is_uniform:
        return None
    size, tile = quotient.args
    if size.op == "cast" and size.args[0].dtype == INDEX and tile.is_const and tile.data >= 1 and tile.data % 1 == 0:
        return indices.steps(size.args[0], const(tile.data))
    return None


def _is_tile_count(term: Term) -> bool:
    return term.op == "cast" and term.dtype.is_float and term.args[0].op == "steps"


def typed(term: Term) -> Number:
    return number(term.data, term.dtype) if term.is_const else Number(term, term.dtype)


def promoted(dtype: DType) -> DType:
    return i32 if not dtype.is_float and dtype.bytes < 4 else dtype


def common_type(left: DType, right: DType) -> DType:
    if left.is_float or right.is_float:
        return left if left == right else f64 if f64 in (left, right) else f32
    return max(promoted(left), promoted(right), key=lambda dtype: (dtype.bytes, dtype.kind == "uint"))


def position(value: Number) -> Term:
    """As a subscript."""
    if value.type.is_float:
        raise unsupported("a subscript that is not an integer")
    return indices.as_position(as_index(value.term))


def binary(operator: str, left: Number, right: Number) -> Number:
    if operator in "&|^" and left.type == right.type == boolean:
        both, either = (operate(op, left.term, right.term) for op in ("all", "any"))
        results = {"&": both, "|": either, "^": operate("all", either, negate(both))}
        return Number(results[operator], boolean)
    if operator in _COMPARISONS and left.type.is_integer and _is_tile_count(right.term):
        right = convert(right, left.type)
    dtype = promoted(left.type) if operator in ("<<", ">>") else common_type(left.type, right.type)
    first, second = (convert(convert(value, dtype), dtype.compute).term for value in (left, right))
    if operator in _COMPARISONS:
        return Number(_compare(operator, dtype, first, second), boolean)
    if dtype.is_float:
        if operator not in _ON_FLOATS:
            raise unsupported(f"`{operator}` on floats")
        return convert(typed(operate(_ON_FLOATS[operator], first, second)), dtype)
    op = _OPERATIONS[operator]
    if first.dtype == second.dtype == INDEX:
        result = operate(op, first, second)
        if result.is_const or op not in ("add", "sub", "mul", "shl") or indices.is_modest(result):
            return Number(indices.wrap(result, dtype), dtype)
    if dtype.kind == "uint":
        op = {"tdiv": "floordiv", "tmod": "mod"}.get(op, op)
    return typed(operate(op, cast(first, dtype), cast(second, dtype)))


def _compare(operator: str, dtype: DType, left: Term, right: Term) -> Term:
    if operator[0] == ">":
        left, right = right, left
    if left.dtype != right.dtype:
        if left.is_const or right.is_const:
            left, right = cast(left, dtype), cast(right, dtype)
        else:
            left, right = cast(left, INDEX), cast(right, INDEX)
    return compare(_COMPARISONS[operator], left, right)


def unary(operator: str, value: Number) -> Number:
    if operator == "!":
        return Number(negate(cast(value.term, boolean)), boolean)
    value = convert(value, promoted(value.type))
    if operator == "+":
        return value
    if operator == "~":
        return binary("-", number(-1), value) if value.term.dtype == INDEX else binary("^", value, number(-1))
    if value.term.dtype == INDEX:
        return binary("-", number(0), value)
    return convert(typed(operate("neg", cast(value.term, value.type.compute))), value.type)
