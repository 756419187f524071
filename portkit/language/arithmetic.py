"""Operators and elementwise functions: folded on constants, left to the host where it can, else emitted."""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, f64, i32, i64, u32
from portkit.ir.formulas import apply
from portkit.ir.operations import FLOATS, OPERATIONS
from portkit.language.builder import Builder
from portkit.language.promotion import common_dtype, own_dtype, selection_dtype
from portkit.language.values import (
    Hosted,
    Known,
    Operand,
    axes_of,
    describe,
    formula_of,
    hosted,
    kind_of,
    operand,
)
from portkit.support.errors import SpecError

_SYMBOLS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "minimum": "min", "maximum": "max",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
    "pow": "pow", "sqrt": "sqrt", "exp": "exp", "log": "log",
}  # fmt: skip
_BITWISE: dict[str, tuple[str, Callable[..., Any]]] = {
    "and": ("&", operator.and_),
    "or": ("|", operator.or_),
    "xor": ("^", operator.xor),
    "not": ("~", operator.invert),
    "shl": ("<<", operator.lshift),
    "shr": (">>", operator.rshift),
}
_LONGEST_PRODUCT = 16
# Beyond this a product is probably meant to wrap, which the host's integers do not.
_HOST_FACTOR_LIMIT = 1 << 31


def compute(builder: Builder, operation: str, *arguments: Any) -> Operand:
    """An entry of OPERATIONS other than `where` and `uniform`, with promotion and broadcasting."""
    operands = [operand(argument) for argument in arguments]
    if operation in _BITWISE and (floats := [value for value in operands if kind_of(value) is float]):
        raise SpecError(
            f"`{_BITWISE[operation][0]}` takes integers or bools, and got {describe(floats[0])}",
            "put comparisons in parentheses, as in `(a < b) & (c < d)`; `.view(pk.i32)` gives a float's bits",
        )
    if operation in ("floor", "ceil", "round") and kind_of(operands[0]) is not float:
        return operands[0]
    on_host = [value for value in operands if not isinstance(value, ir.Value)]
    if len(on_host) == len(operands) and (result := _on_host(operation, on_host)) is not None:
        return result
    if (shortcut := _shortcut(builder, operation, operands)) is not None:
        return shortcut
    dtype, accepted = common_dtype(operands, builder.default_float), OPERATIONS[operation].dtypes
    if dtype not in accepted:
        dtype = builder.default_float if accepted == FLOATS else i32
    return elementwise(builder, operation, dtype, *(builder.convert(value, dtype) for value in operands))


def combine(builder: Builder, operation: str, first: Any, others: Iterable[Any]) -> Operand:
    result = operand(first)
    for other in others:
        result = compute(builder, operation, result, other)
    return result


def elementwise(builder: Builder, operation: str, dtype: DType, *values: ir.Value) -> ir.Value:
    aligned, axes = builder.align(values)
    return builder.let(ir.Elementwise(operation, aligned), OPERATIONS[operation].result or dtype, axes)


def truth(builder: Builder, value: Operand) -> Operand:
    return value if kind_of(value) is bool else compute(builder, "ne", value, 0)


def select(builder: Builder, condition: Any, if_true: Any, if_false: Any) -> Operand:
    chosen, options = truth(builder, operand(condition)), [operand(if_true), operand(if_false)]
    if isinstance(chosen, bool) and not any(isinstance(option, ir.Value) for option in options):
        return (
            compute(builder, "mul", options[not chosen], 1.0) if float in map(kind_of, options) else options[not chosen]
        )
    dtype = selection_dtype(options, builder.default_float)
    values = [builder.convert(chosen, boolean), *(builder.convert(option, dtype) for option in options)]
    return elementwise(builder, "where", dtype, *values)


def sign(builder: Builder, x: Any) -> Operand:
    size = select(builder, compute(builder, "gt", x, 0), 1, compute(builder, "abs", x))
    return size if own_dtype(operand(x)) == u32 else select(builder, compute(builder, "lt", x, 0), -1, size)


def classify(comparison: str, builder: Builder, x: Any) -> Operand:
    """Compares its size with infinity."""
    return compute(builder, comparison, compute(builder, "abs", x), math.inf)


def power(builder: Builder, base: Operand, exponent: Operand) -> Operand:
    if isinstance(base, int) and isinstance(exponent, int) and 0 <= exponent <= 1024:
        return int(base**exponent)
    is_float = float in (kind_of(base), kind_of(exponent))
    if isinstance(exponent, int | float) and not isinstance(base, int | float):
        if exponent in (0.5, -0.5):
            return compute(builder, "sqrt" if exponent > 0 else "rsqrt", base)
        if exponent % 1 == 0 and (abs(exponent) <= _LONGEST_PRODUCT or not is_float):
            base = as_float(builder, base) if is_float or exponent < 0 else base
            repeated = _multiply_out(builder, base, abs(int(exponent)))
            return repeated if exponent >= 0 else compute(builder, "div", 1.0, repeated)
    if is_float or isinstance(exponent, int):
        return (
            compute(builder, "exp2", exponent)
            if _is_tile_exp2(base, exponent)
            else compute(builder, "pow", base, exponent)
        )
    if base == 2:
        return compute(builder, "shl", 1, exponent)
    raise SpecError("an integer's power must be known at compile time", "make the base a float, as in `10.0 ** n`")


def _is_tile_exp2(base: Operand, exponent: Operand) -> bool:
    return base == 2 and isinstance(exponent, ir.Value)


def as_float(builder: Builder, value: Operand) -> Operand:
    if isinstance(value, ir.Value):
        return builder.convert(value, value.dtype.compute if value.dtype.is_float else builder.default_float)
    return value if kind_of(value) is float else compute(builder, "mul", value, 1.0)


def round_to_integer(builder: Builder, value: Operand, direction: str) -> Operand:
    """Python's `int` (direction "trunc"), `math.floor` and `math.ceil`."""
    if kind_of(value) is not float:
        return value if isinstance(value, Known) and value.kind is int else builder.convert(value, i64)
    exact = builder.convert(value, value.dtype.compute if isinstance(value, ir.Value) else f64)
    if direction != "trunc":
        return builder.convert(compute(builder, direction, exact), i64)
    up, down = compute(builder, "ceil", exact), compute(builder, "floor", exact)
    return builder.convert(select(builder, compute(builder, "lt", exact, 0), up, down), i64)


def _multiply_out(builder: Builder, base: Operand, count: int) -> Operand:
    if count == 0:
        if not isinstance(base, ir.Value):
            return 1.0 if kind_of(base) is float else 1
        return builder.broadcast(1, common_dtype([base, 1], builder.default_float), base.axes)
    if count == 1:
        return base
    half = _multiply_out(builder, base, count // 2)
    square = compute(builder, "mul", half, half)
    return compute(builder, "mul", square, base) if count % 2 else square


def _shortcut(builder: Builder, operation: str, operands: list[Operand]) -> Operand | None:
    if operation != "add":
        return None
    for first, second in (operands, operands[::-1]):
        if not isinstance(first, ir.Value):
            continue
        if first.dtype == i64 and type(second) is int and second == 0:
            return first
        # `acc + a @ b` accumulates in the dot.
        product = builder.definitions.get(first)
        if (
            isinstance(product, ir.Dot)
            and first not in builder.names
            and product.accumulator in builder.untyped_zeros
            and isinstance(second, ir.Value)
            and (second.dtype, axes_of(second)) == (first.dtype, first.axes)
        ):
            return builder.let(ir.Dot(product.left, product.right, second, product.precision), first.dtype, first.axes)
    return None


def _on_host(operation: str, operands: list[Hosted]) -> Hosted | None:
    """None if formulas cannot say it."""
    kinds = set(map(kind_of, operands))
    kind = float if float in kinds else int
    formulas = [formula_of(value) for value in operands]
    literal = not any(isinstance(value, Known) for value in operands)
    if operation in _BITWISE:
        return _bitwise_on_host(operation, operands, literal)
    if operation in ("neg", "abs"):
        negated = apply("*", -1, formulas[0]) if kind is float else apply("-", 0, formulas[0])
        return hosted(negated if operation == "neg" else apply("max", formulas[0], negated), kind)
    if operation == "rsqrt":
        return hosted(apply("/", 1.0, apply("sqrt", *formulas)), float)
    if operation in ("div", "floordiv", "mod") and formulas[1] == 0:
        return None
    if operation in ("floordiv", "mod") and kind is float:
        return None if not literal else float(getattr(operator, operation)(*formulas))
    if literal and operation in ("minimum", "maximum") and any(part != part for part in formulas):
        return math.nan
    wraps = any(isinstance(part, int) and abs(part) >= _HOST_FACTOR_LIMIT for part in formulas)
    if operation not in _SYMBOLS or (operation == "mul" and kind is int and wraps and not literal):
        return None
    result = apply(_SYMBOLS[operation], *formulas)
    if OPERATIONS[operation].result == boolean:
        return hosted(result, bool)
    return hosted(result, float if OPERATIONS[operation].dtypes == FLOATS else kind)


def _bitwise_on_host(operation: str, operands: list[Hosted], literal: bool) -> Hosted | None:
    formulas, last = [formula_of(value) for value in operands], operands[-1]
    if operation in ("shl", "shr"):
        if not isinstance(last, int) or not 0 <= last < (128 if literal else 31):
            return None
        return hosted(apply("*" if operation == "shl" else "//", formulas[0], 1 << last), int)
    if all(kind_of(value) is bool for value in operands):
        return hosted(apply("!=" if operation == "xor" else operation, *formulas), bool)
    if literal:
        return int(_BITWISE[operation][1](*(int(value) for value in operands if isinstance(value, int))))
    if operation == "and" and isinstance(last, int) and 0 <= last < _HOST_FACTOR_LIMIT and last & (last + 1) == 0:
        return hosted(apply("%", formulas[0], last + 1), int)
    return None
