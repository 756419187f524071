"""Finds the part of an axis outside which a dot's terms are zero, so that its loop can skip what a mask hides."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from portkit.differentiation import terms
from portkit.differentiation.places import from_linear, margin_of
from portkit.differentiation.terms import Term, op


@dataclass(frozen=True)
class Limit:
    """The axis starts at `other + offset` or, if `is_upper`, stops after it."""

    other: Term
    offset: Term
    is_upper: bool


def limits(sweep: Term, is_scalar: Callable[[Term], bool]) -> tuple[Limit, ...]:
    along, found = sweep.operands[0], []
    for condition in (one for operand in sweep.arguments for one in _needs(operand, 0.0) if sweep.kind == "dot"):
        if parts := margin_of(condition):
            sign = parts.pop(along, 0)
            others = [one for one in parts if one and one.kind == "index" and not is_scalar(one)]
            if sign in (1, -1) and len(others) == 1 and parts.pop(others[0]) == (-1 if sign == 1 else 1):
                rest = from_linear(parts)
                if all(is_scalar(one) and one is not along for one in rest.free):
                    found.append(Limit(others[0], op("neg", rest) if sign == 1 else rest, sign == -1))
    return tuple(dict.fromkeys(found))


@terms.memoized
def _needs(term: Term, otherwise: float) -> tuple[Term, ...]:
    """Conditions without which it is `otherwise`, which is 0 or minus infinity."""
    match term.kind, term.operands:
        case "where", (condition, value, other) if terms.is_literal(other, otherwise):
            return (*_conjuncts(condition), *_needs(value, otherwise))
        case "cast", (value,) if value.dtype.is_float and term.dtype.bytes > 1:
            return _needs(value, otherwise)
        case (("exp" | "exp2"), (value,)) if otherwise == 0:
            return _needs(value, -math.inf)
        case "mul", (first, second) if otherwise == 0:
            return (*_needs(first, otherwise), *_needs(second, otherwise))
        case "div", (first, _) if otherwise == 0:
            return _needs(first, otherwise)
        case (("add" | "sub"), (first, _)) if otherwise != 0:
            return _needs(first, otherwise)
    return ()


def _conjuncts(condition: Term) -> list[Term]:
    return [x for one in condition.operands for x in _conjuncts(one)] if condition.kind == "and" else [condition]
