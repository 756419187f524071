"""What one thread computes. Integers carry range and divisibility facts, and are 32-bit wherever those allow."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from portkit.ir import ranges
from portkit.ir.dtypes import DType, boolean, i32, i64, u32
from portkit.ir.variant import Range


@dataclass(frozen=True)
class Expr:
    dtype: DType
    known: Range | None = field(default=None, kw_only=True, compare=False)
    # What to call it, should it get a variable of its own.
    label: str = field(default="", kw_only=True, compare=False)

    @property
    def range(self) -> Range:
        return self.known or Range(*self.dtype.limits)

    def __add__(self, other: "Expr | int") -> "Expr":
        return integer("add", self, other)

    def __sub__(self, other: "Expr | int") -> "Expr":
        return integer("sub", self, other)

    def __mul__(self, other: "Expr | int") -> "Expr":
        return integer("mul", self, other)

    def __floordiv__(self, other: "Expr | int") -> "Expr":
        return integer("floordiv", self, other)

    def __mod__(self, other: "Expr | int") -> "Expr":
        return integer("mod", self, other)

    def __xor__(self, other: "Expr | int") -> "Expr":
        return integer("xor", self, other)


@dataclass(frozen=True)
class Const(Expr):
    value: int | float


@dataclass(frozen=True)
class Var(Expr):
    name: str


@dataclass(frozen=True)
class Array:
    """Registers if it has a size, else a pointer."""

    name: str
    dtype: DType
    size: int | None = None
    known: Range | None = None

    def __getitem__(self, index: Expr | int) -> "Element":
        return Element(self.dtype, self, lift(index), known=self.known)

    def at(self, index: Expr | int) -> "Address":
        return Address(self.dtype, self, lift(index))


@dataclass(frozen=True)
class Element(Expr):
    array: Array
    index: Expr


@dataclass(frozen=True)
class Address(Expr):
    array: Array
    index: Expr


@dataclass(frozen=True)
class Op(Expr):
    """A C operator, a math function or a helper, by name. `parameters` are fixed at compile time."""

    name: str
    operands: tuple[Expr, ...] = ()
    parameters: tuple[object, ...] = ()


TRUE, FALSE = Const(boolean, True), Const(boolean, False)
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "xor": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
    "mod": lambda a, b: a % b if b else 0,
}
_NEUTRAL = {"add": 0, "sub": 0, "xor": 0, "or": 0, "mul": 1, "floordiv": 1}
_COMMUTATIVE = ("add", "xor", "or", "mul")


def carrier(known: Range) -> DType:
    return i32 if _fits(known, i32) else i64


def lift(number: Expr | int) -> Expr:
    if isinstance(number, Expr):
        return number
    known = ranges.exactly(number)
    return Const(carrier(known), number, known=known)


def constant(number: int | float, dtype: DType) -> Const:
    if dtype.is_float:
        return Const(dtype, float(number))
    if dtype == boolean:
        return Const(dtype, bool(number))
    return Const(dtype, int(number), known=ranges.exactly(int(number)))


def coerce(value: Expr, dtype: DType, known: Range | None = None) -> Expr:
    """C's own conversion. For an integer, the caller knows that it fits or does not use it."""
    if value.dtype == dtype:
        return value
    if known is None and not dtype.is_float and not value.dtype.is_float and _fits(value.range, dtype):
        known = value.range
    if isinstance(value, Const) and not value.dtype.is_float and (dtype.is_float or known):
        return constant(value.value, dtype)
    return Op(dtype, "convert", (value,), known=known)


def unify(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """Two values of one spec type, one of which may be carried in 32 bits."""
    return (a, b) if a.dtype == b.dtype else (coerce(a, i64), coerce(b, i64))


def integer(operation: str, left: Expr | int, right: Expr | int, dtype: DType = i64) -> Expr:
    """Python's meaning of `operation`, wrapped to `dtype`."""
    a, b = lift(left), lift(right)
    known = ranges.combine(operation, a.range, b.range)
    if isinstance(a, Const) and isinstance(b, Const) and operation in _FOLDS:
        known = ranges.exactly(_FOLDS[operation](a.value, b.value))
    if known and not _fits(known, dtype):
        known = None
    if known and known.low == known.high:
        return lift(known.low) if dtype == i64 else constant(known.low, dtype)
    if simple := _simplified(operation, a, b, dtype):
        return simple
    if operation in ("floordiv", "mod") and a.range.low >= 0 and b.range.low > 0:
        operation = {"floordiv": "div", "mod": "rem"}[operation]
    elif operation in ("add", "sub", "mul") and not known and dtype != u32:
        operation = f"wrapping_{operation}"
    if dtype != i64 or not known:
        return Op(dtype, operation, (coerce(a, dtype), coerce(b, dtype)), known=known)
    wide = i64 if i64 in (a.dtype, b.dtype, carrier(known)) else i32
    return coerce(Op(wide, operation, (coerce(a, wide), coerce(b, wide)), known=known), carrier(known))


def _simplified(operation: str, a: Expr, b: Expr, dtype: DType) -> Expr | None:
    if isinstance(b, Const) and b.value == _NEUTRAL.get(operation):
        return a
    if isinstance(a, Const) and operation in _COMMUTATIVE and a.value == _NEUTRAL[operation]:
        return b
    if operation == "mod" and a.range.low >= 0 and a.range.high < b.range.low:
        return a
    # An operation with no known range may have wrapped, and a quotient then depends on more than its terms.
    if operation == "floordiv" and isinstance(b, Const) and b.value and isinstance(a, Op) and a.known:
        if a.name == "mul" and a.operands[1] == b:
            return a.operands[0]
        if a.name == "add" and a.range.low >= 0 and b.value > 0:
            # A tile that never straddles a multiple of the divisor has one quotient.
            start, within = a.operands
            if 0 <= within.range.low <= within.range.high < math.gcd(start.range.divisor, int(b.value)):
                return integer("floordiv", start, b, dtype)
            if start.range.divisor % b.value == 0 and (part := _simplified(operation, within, b, dtype)):
                return integer("add", integer("floordiv", start, b, dtype), part, dtype)
    if operation == "sub" and isinstance(a, Op) and a.name == "add" and a.operands[0] == b:
        return a.operands[1]
    if operation in ("minimum", "maximum"):
        for small, large in ((a, b), (b, a)):
            if small.range.high <= large.range.low:
                return small if operation == "minimum" else large
    return None


def _fits(known: Range, dtype: DType) -> bool:
    return dtype.limits[0] <= known.low and known.high <= dtype.limits[1]


def compare(operation: str, left: Expr | int, right: Expr | int) -> Expr:
    a, b = unify(lift(left), lift(right))
    if operation == "lt" and isinstance(a, Op) and a.name == "fast_mod" and a.operands[1] == b:
        return TRUE
    if a.dtype.is_integer:
        gap = ranges.combine("sub", a.range, b.range)
        assert gap
        corners = (gap.low, min(max(0, gap.low), gap.high), gap.high)
        outcomes = {getattr(operator, operation)(corner, 0) for corner in corners}
        if len(outcomes) == 1:
            return TRUE if outcomes.pop() else FALSE
    return Op(boolean, operation, (a, b))


def all_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("both", conditions, TRUE, FALSE)


def any_of(conditions: Iterable[Expr]) -> Expr:
    return _joined("either", conditions, FALSE, TRUE)


def negated(condition: Expr) -> Expr:
    return Const(boolean, not condition.value) if isinstance(condition, Const) else Op(boolean, "not", (condition,))


def _joined(operation: str, conditions: Iterable[Expr], neutral: Expr, decisive: Expr) -> Expr:
    result = neutral
    for condition in dict.fromkeys(conditions):
        if condition == decisive:
            return decisive
        if condition != neutral:
            result = condition if result == neutral else Op(boolean, operation, (result, condition))
    return result


def select(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    if isinstance(condition, Const):
        return if_true if condition.value else if_false
    if isinstance(if_true, Address):
        return Op(if_true.dtype, "select", (condition, if_true, if_false))
    a, b = unify(if_true, if_false)
    known = ranges.union(a.range, b.range) if a.dtype.is_integer else None
    return Op(a.dtype, "select", (condition, a, b), known=known)


def assume(value: Expr, known: Range) -> Expr:
    """`value`, where control flow shows that it lies in `known`."""
    return coerce(replace(value, known=known), carrier(known)) if not isinstance(value, Const) else value


def loop_variable(name: str, start: Expr, stop: Expr, step: Expr) -> Var:
    """The counter of `range(start, stop, step)`, wide enough for its step past the end."""
    first, last, stride = start.range, stop.range, step.range
    low, high = (first.low, last.high - 1) if stride.low > 0 else (last.low + 1, first.high)
    reach = Range(min(first.low, last.low + min(stride.low, 0)), max(first.high, last.high + max(stride.high, 0)))
    return Var(carrier(reach), name, known=Range(low, max(low, high), math.gcd(first.divisor, stride.divisor)))


def labelled(value: Expr, label: str) -> Expr:
    return replace(value, label=label) if isinstance(value, Op) else value


def operands_of(value: Expr) -> tuple[Expr, ...]:
    return value.operands if isinstance(value, Op) else (value.index,) if isinstance(value, Element | Address) else ()


def with_operands(value: Expr, change: Callable[[Expr], Expr]) -> Expr:
    changed = tuple(map(change, operands := operands_of(value)))
    if all(map(operator.is_, changed, operands)):
        return value
    if isinstance(value, Element | Address):
        return replace(value, index=changed[0])
    assert isinstance(value, Op)
    return replace(value, operands=changed)


def names_in(value: Expr) -> Iterator[str]:
    if isinstance(value, Var | Element | Address):
        yield value.name if isinstance(value, Var) else value.array.name
    for operand in operands_of(value):
        yield from names_in(operand)
