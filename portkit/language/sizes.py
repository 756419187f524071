"""One canonical form for each size, so that `2 * h // 2`, `h + 0` and `h` are the same axis."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.formulas import Apply, Formula, Name, apply, product
from portkit.language.values import NeedsConstant, describe, formula_of, integer_scalar

# The coefficient of each product of names and of what does not multiply out, such as `k // 2`.
Polynomial = dict[tuple[Formula, ...], int]


def canonical(formula: Formula) -> Formula:
    return _to_formula(_expand(formula))


def substitute(formula: Formula, constants: Mapping[str, int]) -> Formula:
    if isinstance(formula, Apply):
        return apply(formula.operator, *(substitute(operand, constants) for operand in formula.operands))
    return constants.get(formula.name, formula) if isinstance(formula, Name) else formula


def size_formula(value: Any, what: str) -> Formula:
    size = integer_scalar(value, what)
    if isinstance(size, ir.Value):
        raise NeedsConstant(
            f"{what} must follow from sizes and parameters alone, and is {describe(size)} that the kernel computes",
            "loop over it with `pk.tiles(start, stop)`, whose bounds may be any scalars",
        )
    return canonical(formula_of(size))


def whole_axis(size: Formula) -> ir.WholeAxis:
    return ir.WholeAxis(max(size, 0) if isinstance(size, int) else size)


def at_least_zero(size: Formula, never_negative: Collection[Formula]) -> Formula:
    return size if is_never_negative(size, never_negative) else apply("max", size, 0)


def is_never_negative(formula: Formula, sizes: Collection[Formula]) -> bool:
    """`sizes` has the formulas that are some tensor's size."""
    if formula in sizes:
        return True
    if isinstance(formula, Apply):
        return formula.operator != "-" and all(is_never_negative(part, sizes) for part in formula.operands)
    return not isinstance(formula, Name) and formula >= 0


def _expand(formula: Formula) -> Polynomial:
    if not isinstance(formula, Apply):
        return {(): int(formula)} if isinstance(formula, int) else {(formula,): 1}
    if formula.operator not in ("+", "-", "*", "//", "%", "min", "max"):
        return {(formula,): 1}
    left, right = map(_expand, formula.operands)
    terms: Counter[tuple[Formula, ...]] = Counter()
    if formula.operator in ("+", "-"):
        terms.update(left)
        (terms.update if formula.operator == "+" else terms.subtract)(right)
    elif formula.operator == "*":
        for first, first_count in left.items():
            for second, second_count in right.items():
                terms[tuple(sorted(first + second, key=str))] += first_count * second_count
    else:
        return _expand_quotient_or_bound(formula.operator, left, right)
    return {term: count for term, count in terms.items() if count}


def _expand_quotient_or_bound(operator: str, left: Polynomial, right: Polynomial) -> Polynomial:
    first, second = _to_formula(left), _to_formula(right)
    if operator in ("min", "max"):
        if first == second:
            return left
        first, second = sorted((first, second), key=lambda part: (isinstance(part, int), str(part)))
    elif isinstance(second, int) and second > 0 and all(count % second == 0 for term, count in left.items() if term):
        if operator == "%":
            return {(): left.get((), 0) % second}
        return {term: count // second for term, count in left.items()}
    folded = apply(operator, first, second)
    return {(): folded} if isinstance(folded, int) else {(folded,): 1}


def _to_formula(polynomial: Polynomial) -> Formula:
    result: Formula = 0
    for term, count in sorted(polynomial.items(), key=lambda item: (item[1] < 0, not item[0], list(map(str, item[0])))):
        if count:
            result = apply("+" if count > 0 else "-", result, product((abs(count), *term)))
    return result
