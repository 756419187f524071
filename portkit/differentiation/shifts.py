"""Proves that a maximum cancels out, as a softmax's does, so that no gradient need flow through it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from portkit.differentiation import terms
from portkit.differentiation.terms import Term


class _Change(NamedTuple):
    """If the maximum rises by d, the term rises by `rate * d`, or if `scales`, is multiplied by `exp(rate * d)`.

    The rate is `number` times the terms in `factors`, each to its power.
    """

    scales: bool
    number: float
    factors: frozenset[tuple[Term, int]] = frozenset()


_NONE = _Change(False, 0.0)
_BASES = {"exp": 1.0, "exp2": math.log(2), "log": 1.0, "log2": 1 / math.log(2)}


def cancelling(roots: Sequence[Term]) -> set[Term]:
    parts = terms.parts_of(*roots)
    if not any(part.kind in ("exp", "exp2") for part in parts):
        return set()
    maxima = (part for part in parts if part.kind in ("max", "min", "maximum", "minimum") and part.dtype.is_float)
    return {one for one in maxima if terms.outer_sweeps(one) and _cancels(one, parts, roots)}


def _cancels(maximum: Term, parts: Sequence[Term], roots: Sequence[Term]) -> bool:
    changes = {maximum: _Change(False, 1.0)}
    for part in parts[parts.index(maximum) + 1 :]:
        operands = [changes.get(one, _NONE) for one in part.arguments]
        if any(one != _NONE for one in operands):
            change = None if part.runs_along in maximum.free else _change(part, operands, maximum)
            if change is None:
                return False
            changes[part] = change if change.number else _NONE
    return all(changes.get(root, _NONE) == _NONE for root in roots)


def _change(term: Term, operands: list[_Change], maximum: Term) -> _Change | None:
    first, last, arguments = operands[0], operands[-1], term.arguments
    match term.kind:
        case "cast" if term.dtype.is_float and term.dtype.bytes > 1:
            return first
        case "exp" | "exp2" | "log" | "log2" if first.scales == term.kind.startswith("log"):
            return _Change(not first.scales, first.number * _BASES[term.kind], first.factors)
        case "neg":
            return first if first.scales else _times(first, -1)
        case "sum" | "cumsum" if first.scales:
            return first
        case "add" | "sub" if first.scales or last.scales:
            return first if first == last else None
        case "add" | "sub":
            return _plus(first, _times(last, 1 if term.kind == "add" else -1))
        case "mul" | "div" | "dot" if all(one.scales or one == _NONE for one in operands):
            return _plus(first, _times(last, -1 if term.kind == "div" else 1))
        case "mul" | "div" if last == _NONE:
            return _scaled(first, arguments[1], 1 if term.kind == "mul" else -1)
        case "mul" if first == _NONE:
            return _scaled(last, arguments[0], 1)
        case "eq" | "ne" | "gt" if last == _NONE and _is_degenerate(term, first):
            return _NONE
        case "where" if first == _NONE and arguments[0].kind == "eq" and arguments[0].operands[0] is maximum:
            return last if _is_degenerate(arguments[0], _NONE) else None
        case "where" if first == _NONE:
            return _chosen(term, operands)
    return None


def _is_degenerate(comparison: Term, change: _Change) -> bool:
    """Whether it tests for a row that is wholly masked, and so has no gradient."""
    tested, against = comparison.operands
    if not change.scales:
        return against.number in (-math.inf, math.inf)
    while tested.kind in ("sum", "cast"):
        tested = tested.arguments[0]
    return against.number == 0 and tested.kind in ("exp", "exp2")


def _chosen(where: Term, operands: list[_Change]) -> _Change | None:
    condition, *options = where.operands
    for kept in (0, 1):
        change, other = operands[1 + kept], options[1 - kept]
        is_guard = (
            condition.kind in (("ne", "gt"), ("eq",))[kept]
            and condition.operands[0] is options[kept]
            and _is_degenerate(condition, change)
        )
        is_fixed_point = other.number == 0 if change.scales else other.number in (-math.inf, math.inf)
        if operands[2 - kept] == change or is_fixed_point or (is_guard and other.number is not None):
            return change
    return None


def _times(change: _Change, number: float) -> _Change:
    return change._replace(number=change.number * number) if change != _NONE else change


def _plus(first: _Change, second: _Change) -> _Change | None:
    if _NONE in (first, second):
        return second if first == _NONE else first
    if first.factors != second.factors:
        return None
    return first._replace(number=0.0 if math.isclose(first.number, -second.number) else first.number + second.number)


def _scaled(change: _Change, factor: Term, power: int) -> _Change | None:
    if factor.number and math.isfinite(factor.number):
        return _times(change, factor.number**power)
    if factor.free:
        return None
    powers = dict(change.factors)
    powers[factor] = powers.get(factor, 0) + power
    return change._replace(factors=frozenset(item for item in powers.items() if item[1]))
