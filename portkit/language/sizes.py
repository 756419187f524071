"""One canonical form for each size, so that `2 * h // 2`, `h + 0` and `h` are the same axis."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.formulas import Apply, Formula, Name, apply, names_in, parts_of, product
from portkit.language.values import NeedsConstant, describe, formula_of, integer_scalar

# The coefficient of each product of names and of what does not multiply out, such as `k // 2`.
Polynomial = dict[tuple[Formula, ...], int]
# A size, and what divides it.
Multiple = tuple[Name, Formula]
_QUOTIENT = Name("#")


def canonical(formula: Formula) -> Formula:
    return _to_formula(_expand(formula))


def substitute(formula: Formula, constants: Mapping[str, int]) -> Formula:
    if isinstance(formula, Apply):
        return apply(formula.operator, *(substitute(operand, constants) for operand in formula.operands))
    return int(constants[formula.name]) if isinstance(formula, Name) and formula.name in constants else formula


def size_formula(value: Any, what: str) -> Formula:
    size = integer_scalar(value, what)
    if isinstance(size, ir.Value):
        raise NeedsConstant(
            f"{what} must follow from sizes and parameters alone, and is {describe(size)} that the kernel computes",
            "loop over it with `pk.tiles(start, stop)`, whose bounds may be any scalars",
        )
    return canonical(formula_of(size))


def given_multiples(formula: Formula, multiples: Iterable[Multiple]) -> Formula:
    """Where `n` is known to be even, `2 * (n // 2)` is `n`, and `(n + 1) // 2` is `n // 2`."""
    for name, divisor in multiples:
        if name.name in names_in(formula):
            formula = canonical(_without_quotient(_with_quotient(formula, name, divisor), name, divisor))
    return formula


def _with_quotient(formula: Formula, name: Name, divisor: Formula) -> Formula:
    if formula == Apply("//", (name, divisor)):
        return _QUOTIENT
    if isinstance(formula, Apply):
        return apply(formula.operator, *(_with_quotient(operand, name, divisor) for operand in formula.operands))
    return apply("*", _QUOTIENT, divisor) if formula == name else formula


def _without_quotient(formula: Formula, name: Name, divisor: Formula) -> Formula:
    def restored(factor: Formula) -> Formula:
        if isinstance(factor, Apply):
            return apply(factor.operator, *(_without_quotient(part, name, divisor) for part in factor.operands))
        return apply("//", name, divisor) if factor == _QUOTIENT else factor

    total: Formula = 0
    for factors, count in _expand(formula).items():
        term = product((count, *factors))
        whole = exact_quotient(term, apply("*", _QUOTIENT, divisor))
        total = apply(
            "+", total, product((count, *map(restored, factors))) if whole is None else apply("*", whole, name)
        )
    return total


def exact_quotient(dividend: Formula, divisor: Formula) -> Formula | None:
    """If the divisor is a product whose factors each term of the dividend has."""
    if len(divisors := _expand(divisor)) != 1:
        return None
    ((factors, scale),), quotient = divisors.items(), {}
    for term, count in _expand(dividend).items():
        if count % scale or not Counter(factors) <= Counter(term):
            return None
        quotient[tuple(sorted((Counter(term) - Counter(factors)).elements(), key=str))] = count // scale
    return _to_formula(quotient)


def reconciling_multiple(first: Formula, second: Formula) -> Multiple | None:
    """What would make two sizes equal, as an even `n` does `n // 2` and `n - n // 2`."""
    quotients = (x for size in (first, second) for x in parts_of(size) if isinstance(x, Apply) and x.operator == "//")
    for dividend, divisor in (quotient.operands for quotient in quotients):
        for multiple in ((Name(name), divisor) for name in names_in(dividend)):
            if given_multiples(first, [multiple]) == given_multiples(second, [multiple]):
                return multiple
    return None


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
