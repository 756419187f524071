"""Expressions over a call's sizes and scalars, which the host can work out before a launch."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Name:
    """An axis of the signature, or an `int` or `float` parameter."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Apply:
    operator: str
    operands: tuple["Formula", ...]

    def __str__(self) -> str:
        """As Python, given `math`'s functions."""
        if self.operator not in INFIX:
            return f"{_PREFIX.get(self.operator, self.operator)}({', '.join(map(str, self.operands))})"
        return f" {self.operator} ".join(
            f"({operand})" if isinstance(operand, Apply) and operand.operator in (*INFIX, "not") else str(operand)
            for operand in self.operands
        )


Formula: TypeAlias = int | float | Name | Apply


def _total(function: Callable[..., Any], numpy_name: str) -> Callable[..., Any]:
    """Where Python would raise, as for `1 / 0` or `sqrt(-1)`, gives what a kernel would: inf, NaN or integer 0."""

    def without_raising(*operands: float) -> Any:
        try:
            return function(*operands)
        except (ArithmeticError, ValueError):
            import numpy as np

            with np.errstate(all="ignore"):
                return getattr(np, numpy_name)(*operands).item()

    return without_raising


INFIX: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _total(operator.truediv, "divide"),
    "//": _total(operator.floordiv, "floor_divide"),
    "%": _total(operator.mod, "mod"),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": lambda left, right: bool(left and right),
    "or": lambda left, right: bool(left or right),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "min": min,
    "max": max,
    "not": operator.not_,
    "pow": _total(math.pow, "float_power"),
    "sqrt": _total(math.sqrt, "sqrt"),
    "exp": _total(math.exp, "exp"),
    "log": _total(math.log, "log"),
}
_PREFIX = {"not": "not "}
_OPERATORS = INFIX | FUNCTIONS


def apply(name: str, *operands: Formula) -> Formula:
    """`name` of the operands, folded where they are numbers or an integer identity applies."""
    if not any(isinstance(operand, Name | Apply) for operand in operands):
        folded: Formula = _OPERATORS[name](*operands)
        return folded
    neutral = {"+": 0, "-": 0, "*": 1, "//": 1}.get(name)
    if isinstance(operands[-1], int) and operands[-1] == neutral:
        return operands[0]
    if name in ("+", "*") and isinstance(operands[0], int) and operands[0] == neutral:
        return operands[1]
    return Apply(name, operands)


def ceil_div(size: Formula, step: int) -> Formula:
    return apply("//", apply("+", size, step - 1), step)


def product(factors: Iterable[Formula]) -> Formula:
    result: Formula = 1
    for factor in factors:
        result = apply("*", result, factor)
    return result


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    if isinstance(formula, Name):
        return values[formula.name]
    if isinstance(formula, Apply):
        return _OPERATORS[formula.operator](*(evaluate(operand, values) for operand in formula.operands))
    return formula


def parts_of(formula: Formula) -> Iterator[Formula]:
    """The formula and all that is in it, from left to right."""
    pending = [formula]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Apply):
            pending += reversed(part.operands)


def names_in(formula: Formula) -> tuple[str, ...]:
    """In order of first use."""
    return tuple(dict.fromkeys(part.name for part in parts_of(formula) if isinstance(part, Name)))
