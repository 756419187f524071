"""Solves the places of a scatter for its indices, which turns it into a gather and a sum with no atomics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from portkit.differentiation import terms
from portkit.differentiation.terms import Term, op
from portkit.ir.dtypes import boolean, i64
from portkit.ir.formulas import Apply, Formula, apply, names_in, parts_of
from portkit.language.sizes import canonical, is_never_negative

# A sum over the other indices then does this many times the work that is needed.
_LONGEST_STRIDE = 4


@dataclass
class Inverse:
    """The writers of an element: `values` at every value of `free`, where `conditions` hold."""

    values: dict[Term, Term] = field(default_factory=dict)
    free: list[Term] = field(default_factory=list)
    conditions: list[Term] = field(default_factory=list)
    # What the host must check for that to be so.
    assumptions: list[Formula] = field(default_factory=list)


def linear(term: Term) -> dict[Term | None, Formula]:
    """An i64 as a sum of other terms, each with a factor that the host knows. The constant is under None."""
    if term.kind == "host" and term.dtype == i64:
        return {None: term.detail}
    parts: list[tuple[Formula, Term]] = []
    if term.kind in ("add", "sub", "neg"):
        signs = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[term.kind]
        parts = list(zip(signs, term.operands, strict=True))
    elif term.kind == "mul":
        parts = [(one.detail, other) for one, other in (term.operands, term.operands[::-1]) if one.kind == "host"][:1]
    if not parts:
        return {term: 1}
    total: dict[Term | None, Formula] = {}
    for factor, part in parts:
        for key, own in linear(part).items():
            total[key] = canonical(apply("+", total.get(key, 0), apply("*", factor, own)))
    return {key: factor for key, factor in total.items() if factor != 0}


def from_linear(parts: dict[Term | None, Formula]) -> Term:
    total = terms.host(0)
    for key, factor in sorted(parts.items(), key=lambda item: (str(item[1]).startswith("-"), item[0] is None)):
        if isinstance(factor, int) and factor < 0 and total.number != 0:
            total = op("sub", total, op("mul", key or 1, terms.host(-factor)))
        else:
            total = op("add", total, op("mul", key or 1, terms.host(factor)))
    return total


def within(place: Term, extent: Term) -> list[Term]:
    """The conditions for `0 <= place < extent`."""
    extent = terms.index(extent).extent
    if place.kind == "index":
        return [] if place.extent is extent else [decided(op("lt", place, extent))]
    return [decided(op("ge", place, 0)), decided(op("lt", place, extent))]


def decided(term: Term) -> Term:
    """A constant, if it is a comparison of indices that their extents settle."""
    if term.kind == "gt" and term.operands[1].number == 0 and (flag := term.operands[0]).kind == "where":
        return flag.operands[0] if [one.number for one in flag.operands[1:]] == [1, 0] else term
    if (margin := margin_of(term)) is None or any(x and (x.kind != "index" or x.is_ragged) for x in margin):
        return term
    least = greatest = margin.pop(None, 0)
    positive = [key.extent.detail for key in margin if key]
    for size, factor in zip(positive, margin.values(), strict=True):
        reach = apply("*", factor, apply("-", size, 1))
        if _is_never_negative(factor, positive):
            greatest = apply("+", greatest, reach)
        elif _is_never_negative(apply("-", 0, factor), positive):
            least = apply("+", least, reach)
        else:
            return term
    if _is_never_negative(least, positive):
        return terms.host(True, boolean)
    return terms.host(False, boolean) if _is_never_negative(apply("-", -1, greatest), positive) else term


def margin_of(comparison: Term) -> dict[Term | None, Formula] | None:
    """A linear form that is 0 or more just where a comparison of i64 holds."""
    if comparison.kind not in ("lt", "le", "gt", "ge") or comparison.operands[0].dtype != i64:
        return None
    low, high = comparison.operands if comparison.kind[0] == "l" else comparison.operands[::-1]
    parts = linear(op("sub", op("sub", high, low), int(comparison.kind[1] == "t")))
    # A hash is meant to wrap.
    return None if any(isinstance(x, int) and abs(x) >> 31 for x in parts.values()) else parts


def _is_never_negative(formula: Formula, positive: Sequence[Formula]) -> bool:
    formula = canonical(formula)
    quotients = (x.operands for x in parts_of(formula) if isinstance(x, Apply) and x.operator == "//")
    remainders = [canonical(apply("-", a, apply("*", b, apply("//", a, b)))) for a, b in quotients if b in positive]
    return is_never_negative(formula, positive) or formula in remainders


def recoverable(places: Sequence[Term], unknowns: Sequence[Term]) -> list[Term]:
    """Those of `unknowns` that the places alone give away."""
    found: list[Term] = []
    for _ in places:
        for place in places:
            open_parts = {
                key: factor
                for key, factor in linear(place).items()
                if key
                and any(one in unknowns and one not in found for one in key.free[-1 if key.kind == "index" else 0 :])
            }
            if all(key.kind == "index" for key in open_parts):
                is_alone = len(open_parts) == 1 and all(isinstance(factor, int) for factor in open_parts.values())
                found += open_parts if is_alone or _as_digits(open_parts) else ()
    return found


def _as_digits(parts: dict[Term, Formula]) -> list[Term] | None:
    """The indices of `(high * n + middle) * m + low` and the like, from the lowest. Each runs to its radix."""
    found, weight = list[Term](), canonical(1)
    while digit := next((one for one, factor in parts.items() if factor == weight and one not in found), None):
        found.append(digit)
        if digit.is_ragged:
            break
        weight = canonical(apply("*", weight, digit.extent.detail))
    return found if 1 < len(found) == len(parts) else None


def invert(domain: Sequence[Term], places: Sequence[Term], element: Sequence[Term]) -> Inverse | None:
    """`element` shares no index with `domain`. None if the writers cannot be found without a search."""
    inverse, pending = Inverse(), _with_digits_joined(places, element)
    while pending:
        pending.sort(key=lambda one: sum(x in domain and x not in inverse.values for x in one.place.free))
        if not (solved := next((one for one in pending if _solve(inverse, domain, one, element)), None)):
            return None
        pending.remove(solved)
    return inverse


class _Equation(NamedTuple):
    place: Term
    target: Term
    # The target is from 0 to before this.
    size: Term


def _with_digits_joined(places: Sequence[Term], element: Sequence[Term]) -> list[_Equation]:
    """A reshape reads at `flat // n` and `flat % n`, which together say what `flat` is."""
    equations = [_Equation(place, target, target.extent) for place, target in zip(places, element, strict=True)]

    def is_size(divisor: Term, size: Term) -> bool:
        return terms.index(divisor).extent is terms.index(size).extent

    for dim in reversed(range(1, len(equations))):
        high, low = equations[dim - 1 : dim + 1]
        is_top = high.place.kind == "floordiv"
        quotient = high.place if is_top or high.place.kind != "mod" else high.place.operands[0]
        if (quotient.kind, low.place.kind) == ("floordiv", "mod") and quotient.operands[0] is low.place.operands[0]:
            radixes = [(quotient, low.size), (low.place, low.size), *[(high.place, high.size)] * (not is_top)]
            if all(is_size(term.operands[1], size) for term, size in radixes):
                flat, size = quotient.operands[0], op("mul", high.size, low.size)
                target = op("add", op("mul", high.target, low.size), low.target)
                equations[dim - 1 : dim + 1] = [_Equation(flat if is_top else op("mod", flat, size), target, size)]
    return equations


def _solve(inverse: Inverse, domain: Sequence[Term], equation: _Equation, element: Sequence[Term]) -> bool:
    values, (place, target, size) = inverse.values, equation
    unknown = [one for one in place.free if one in domain and one not in values]
    if not unknown:
        inverse.conditions.append(op("eq", target, terms.substitute(place, values)))
        return True
    if any(outer not in values for one in unknown for outer in one.extent.free):
        return False

    def new_free(extent: Term) -> Term:
        inverse.free.append(terms.index(terms.substitute(extent, values), (*domain, *element, *inverse.free)))
        return inverse.free[-1]

    if place.kind == "floordiv" and place.operands[0] in unknown and place.operands[1].kind == "host":
        index, divisor = place.operands
        if index.is_ragged or (divisor.number is not None and divisor.number <= 0):
            return False
        inverse.assumptions.append(op("or", op("gt", divisor, 0), op("le", index.extent, 0)).detail)
        values[index] = op("add", op("mul", target, divisor), new_free(divisor))
        return True
    parts = linear(place)
    factors = {one: parts.pop(one) for one in unknown if one in parts}
    if len(factors) < len(unknown) or any(one in unknown for key in parts if key for one in key.free):
        return False
    offset = op("sub", target, terms.substitute(from_linear(parts), values))
    if digits := _as_digits(factors):
        for digit in digits[:-1]:
            values[digit], offset = op("mod", offset, digit.extent), op("floordiv", offset, digit.extent)
        values[digits[-1]] = offset
        return True
    if any(one.is_ragged for one in unknown) and len(unknown) > 1:
        return False
    strides = {one: factor for one, factor in factors.items() if isinstance(factor, int)}
    along = [one for one in strides if _is_alike(one.extent, size)] or list(strides)[: len(unknown) == 1]
    chosen = max(along, key=lambda one: abs(strides[one]), default=None)
    if chosen is None or (len(unknown) > 1 and abs(strides[chosen]) > _LONGEST_STRIDE):
        return False
    for other in unknown:
        if other is not chosen:
            values[other] = new_free(other.extent)
            offset = op("sub", offset, op("mul", values[other], terms.host(factors[other])))
    offset = from_linear(linear(op("mul", offset, 1 if strides[chosen] > 0 else -1)))
    values[chosen] = op("floordiv", offset, abs(strides[chosen]))
    inverse.conditions += [op("eq", op("mod", offset, abs(strides[chosen])), 0)] * (abs(strides[chosen]) > 1)
    return True


def _is_alike(extent: Term, size: Term) -> bool:
    """Whether one grows with the other."""
    names = [set(names_in(one.detail)) if one.kind == "host" else set() for one in (extent, size)]
    return extent is size or bool(names[0] & names[1])
