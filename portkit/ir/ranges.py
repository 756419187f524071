"""Interval and divisibility arithmetic on unbounded integers."""

import math

from portkit.ir.formulas import Apply, Formula, Name
from portkit.ir.variant import ANY_INTEGER, Range, Variant

_ZERO_DIVISOR = 1 << 62
FORMULA_OPERATIONS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "//": "floordiv",
    "%": "mod",
    "min": "minimum",
    "max": "maximum",
}


def exactly(number: int) -> Range:
    return Range(number, number, abs(number) or _ZERO_DIVISOR)


def union(a: Range, b: Range) -> Range:
    return Range(min(a.low, b.low), max(a.high, b.high), math.gcd(a.divisor, b.divisor))


def combine(operation: str, a: Range, b: Range) -> Range | None:
    """The range of an elementwise operation's result before any wrapping, or None if nothing is known."""
    shared = math.gcd(a.divisor, b.divisor)
    match operation:
        case "add":
            return Range(a.low + b.low, a.high + b.high, shared)
        case "sub":
            return Range(a.low - b.high, a.high - b.low, shared)
        case "mul":
            corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
            return Range(min(corners), max(corners), a.divisor * b.divisor)
        case "minimum":
            return Range(min(a.low, b.low), min(a.high, b.high), shared)
        case "maximum":
            return Range(max(a.low, b.low), max(a.high, b.high), shared)
        case "floordiv" if b.low > 0:
            corners = [x // y for x in (a.low, a.high) for y in (b.low, b.high)]
            divides = b.low == b.high and a.divisor % b.low == 0
            return Range(min(corners), max(corners), a.divisor // b.low if divides else 1)
        case "floordiv" if min(a.low, b.low) >= 0:
            return Range(0, a.high)
        case "mod" if b.low >= 0:
            return Range(0, max(b.high - 1, 0) if a.low < 0 else min(a.high, max(b.high - 1, 0)), shared)
        case "and" if max(a.low, b.low) >= 0:
            return Range(0, min(side.high for side in (a, b) if side.low >= 0))
        case "or" | "xor" if min(a.low, b.low) >= 0:
            return Range(0, (1 << max(a.high, b.high).bit_length()) - 1, shared & -shared)
    return None


def formula_range(formula: Formula, variant: Variant) -> Range:
    """The values that an integer formula can take in calls of this variant."""
    if isinstance(formula, Name):
        return variant.integer(formula.name)
    if isinstance(formula, Apply):
        if formula.operator not in FORMULA_OPERATIONS:
            return ANY_INTEGER
        result, *others = (formula_range(operand, variant) for operand in formula.operands)
        for other in others:
            result = combine(FORMULA_OPERATIONS[formula.operator], result, other) or ANY_INTEGER
        return result if ANY_INTEGER.low <= result.low and result.high <= ANY_INTEGER.high else ANY_INTEGER
    return exactly(int(formula))


def next_power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
