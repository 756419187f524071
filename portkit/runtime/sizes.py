"""Solves a signature's axes from the shapes of a call."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from portkit.ir.formulas import Apply, Formula, Name, evaluate, names_in
from portkit.runtime.mistakes import Mistake

_LARGEST = 1 << 62


@dataclass(frozen=True)
class Measured:
    """One axis of one argument: the signature's formula for it, and its length."""

    tensor: str
    axis: int
    formula: Formula
    length: int


def solve_sizes(axes: Sequence[Measured], scalars: Mapping[str, int]) -> dict[str, int]:
    """The scalars, with every name that the axes determine. Fails if an axis disagrees with them."""
    known = dict(scalars)
    origins = {name: f"`{name}={value}` was passed" for name, value in scalars.items()}
    # A bare name is the plainest witness, so a mismatch is blamed on an expression or a later argument.
    pending = sorted(axes, key=lambda axis: not isinstance(axis.formula, Name))
    while solved := _solve_one(pending, known):
        axis, name, known[name] = solved
        origins[name] = f"axis {axis.axis} of `{axis.tensor}` makes {name} = {known[name]}"

    for axis in axes:
        names = names_in(axis.formula)
        if unknown := [name for name in names if name not in known]:
            raise Mistake(
                f"axis {axis.axis} of `{axis.tensor}` has length {axis.length}, "
                f"which gives no single size for {' and '.join(unknown)} in `{axis.formula}`",
                f"pass a tensor that fits, or give the kernel a parameter `{unknown[0]}: int`",
                axis.tensor,
            )
        expected = size_of(axis.formula, known)
        if expected != axis.length:
            wanted = f"`{axis.formula}`, which is {expected}" if names else expected
            reasons = " and ".join(origins[name] for name in names)
            raise Mistake(
                f"axis {axis.axis} of `{axis.tensor}` has length {axis.length}, but the signature says {wanted}",
                f"{reasons}; pass arguments that agree" if names else f"give that axis length {expected}",
                axis.tensor,
            )
    return known


def size_of(formula: Formula, known: Mapping[str, int | float]) -> int:
    if _divides_by_zero(formula, known):
        raise Mistake(f"the axis `{formula}` divides by zero", "pass a divisor that is not 0")
    return int(evaluate(formula, known))


def _divides_by_zero(formula: Formula, known: Mapping[str, int | float]) -> bool:
    if not isinstance(formula, Apply):
        return False
    is_zero_divisor = formula.operator in ("//", "%") and evaluate(formula.operands[1], known) == 0
    return is_zero_divisor or any(_divides_by_zero(operand, known) for operand in formula.operands)


def _solve_one(axes: Sequence[Measured], known: Mapping[str, int]) -> tuple[Measured, str, int] | None:
    guesses = []
    for axis in axes:
        unknown = [name for name in names_in(axis.formula) if name not in known]
        if len(unknown) != 1:
            continue
        name = unknown[0]
        fitting = _fitting(axis, name, known)
        if len(fitting) == 1:
            return axis, name, fitting[0]
        # With nothing better to go on, `k//2` divides exactly, and an empty axis has an empty factor.
        is_quotient = isinstance(axis.formula, Apply) and axis.formula.operator == "//"
        is_plain = is_quotient and isinstance(axis.formula, Apply) and axis.formula.operands[0] == Name(name)
        if fitting and (is_plain or axis.length == 0):
            guesses.append((axis, name, fitting[0]))
    return max(guesses, key=lambda guess: guess[2], default=None)


def _fitting(axis: Measured, name: str, known: Mapping[str, int]) -> range:
    """The values of `name` that give the axis its length, for a formula that only grows or only shrinks with it."""
    if isinstance(axis.formula, Name):
        return range(axis.length, axis.length + 1)

    def length(value: int) -> int:
        trial = {**known, name: value}
        return _LARGEST if _divides_by_zero(axis.formula, trial) else int(evaluate(axis.formula, trial))

    sign = 1 if length(_LARGEST) >= length(1) else -1
    low, high = (
        search(range(_LARGEST), sign * axis.length, key=lambda value: sign * length(value))
        for search in (bisect.bisect_left, bisect.bisect_right)
    )
    return range(low, high)
