"""Arithmetic on whole numbers, in one normal form: a polynomial in symbols and in what does not multiply out."""

import math
from collections.abc import Iterable, Mapping

from portkit.ir.dtypes import DType
from portkit.translators.lift.algebra.terms import INDEX, ONE, ZERO, Term, const, in_order, make, symbol, wrapped

Monomial = tuple[Term, ...]
Polynomial = dict[Monomial, int]
# A product with a larger constant is taken to be meant to wrap, as in a hash.
LARGEST_STRIDE = 1 << 24


def counter(extent: Term | None = None, name: str = "") -> Term:
    return symbol("var", INDEX, name, (0, max(span(extent)[1] - 1, 0) if extent else math.inf))


def expand(term: Term) -> Polynomial:
    if term.op == "poly":
        return dict(term.data)
    if term.is_const:
        return {(): term.data} if term.data else {}
    return {(term,): 1}


def collect(polynomial: Mapping[Monomial, int]) -> Term:
    items = [item for item in polynomial.items() if item[1]]
    if len(items) > 1:
        items.sort(key=lambda item: [atom.serial for atom in item[0]])
    if not items:
        return ZERO
    if len(items) == 1 and not items[0][0]:
        return const(items[0][1])
    if len(items) == 1 and len(items[0][0]) == 1 and items[0][1] == 1:
        return items[0][0][0]
    return make("poly", INDEX, tuple(in_order({atom for atoms, _ in items for atom in atoms})), tuple(items))


def add(*terms: Term | int) -> Term:
    total: Polynomial = {}
    for term in terms:
        for atoms, count in ({(): term} if isinstance(term, int) else expand(term)).items():
            total[atoms] = total.get(atoms, 0) + count
    return collect(total)


def mul(*terms: Term | int) -> Term:
    product: Polynomial = {(): 1}
    for term in terms:
        if isinstance(term, int):
            product = {atoms: count * term for atoms, count in product.items()}
            continue
        factor, before, product = expand(term), product, {}
        for first, first_count in before.items():
            for second, second_count in factor.items():
                atoms = tuple(in_order(first + second)) if first and second else first or second
                product[atoms] = product.get(atoms, 0) + first_count * second_count
    return collect(product)


def sub(left: Term | int, right: Term | int) -> Term:
    total: Polynomial = {(): left} if isinstance(left, int) else expand(left)
    taken: Polynomial = {(): right} if isinstance(right, int) else expand(right)
    for atoms, count in taken.items():
        total[atoms] = total.get(atoms, 0) - count
    return collect(total)


def without(atoms: Monomial, factors: Iterable[Term]) -> Monomial | None:
    rest = list(atoms)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def divide(term: Term, divisor: Term) -> tuple[Term, Term]:
    """The quotient of the summands that `divisor` divides as formulas, and the rest."""
    divisors = expand(divisor)
    if not divisors:
        return ZERO, term
    lead, lead_count = max(divisors.items(), key=lambda item: (len(item[0]), [atom.serial for atom in item[0]]))
    quotient = collect(
        {
            rest: count // lead_count
            for atoms, count in expand(term).items()
            if count % lead_count == 0 and (rest := without(atoms, lead)) is not None
        }
    )
    return quotient, sub(term, mul(quotient, divisor))


def linear(term: Term, variable: Term) -> tuple[Term, Term] | None:
    """The coefficient of `variable` and the rest, if neither holds it."""
    coefficient, rest = divide(term, variable)
    return None if variable in coefficient.free | rest.free else (coefficient, rest)


def span(term: Term) -> tuple[float, float]:
    """Constant bounds that hold anywhere."""
    if term.span is None:
        term.span = _span(term)
    return term.span


def _span(term: Term) -> tuple[float, float]:
    if term.is_const:
        return term.data, term.data
    if term.op == "poly":
        spans = [_product_span([(count, count), *map(span, atoms)]) for atoms, count in term.data]
        return sum(low for low, _ in spans), sum(high for _, high in spans)
    if term.op == "cast" and term.args[0].op == "and" and (mask := term.args[0].args[1]).is_const and mask.data >= 0:
        return 0, mask.data
    if term.op in ("cast", "wrap"):
        narrow = term.data if term.op == "wrap" else term.args[0].dtype
        if narrow.kind != "float":
            return narrow.limits if narrow.bytes < 4 else (0 if narrow.kind == "uint" else -math.inf, math.inf)
    if term.dtype == INDEX and len(term.args) in (2, 3):
        (low, high), (least, most) = map(span, term.args[-2:])
        if term.op == "where":
            return min(low, least), max(high, most)
        if term.op in ("min", "max"):
            choose = min if term.op == "min" else max
            return choose(low, least), choose(high, most)
        if term.op == "floordiv" and least == most > 0:
            return (low // least if low > -math.inf else low), (high // least if high < math.inf else high)
        if term.op == "steps" and least == most > 0:
            return (-(-low // least) if low > -math.inf else low), (-(-high // least) if high < math.inf else high)
        if term.op == "mod" and least >= 0:
            return 0, max(most - 1, 0)
        if term.op == "and" and max(low, least) >= 0:
            return 0, min(high if low >= 0 else math.inf, most if least >= 0 else math.inf)
        if term.op in ("floordiv", "shr", "steps") and min(low, least) >= 0:
            return 0, high
        if term.op in ("or", "xor", "shl") and min(low, least) >= 0:
            return 0, math.inf
    return -math.inf, math.inf


def _product_span(factors: list[tuple[float, float]]) -> tuple[float, float]:
    low, high = factors[0]
    for least, most in factors[1:]:
        corners = [a * b if a and b else 0 for a in (low, high) for b in (least, most)]
        low, high = min(corners), max(corners)
    return low, high


def floordiv(term: Term, divisor: Term) -> Term:
    if not divisor.is_const or divisor.data <= 0:
        if term.is_const and divisor.is_const:
            return const(term.data // divisor.data if divisor.data else 0)
        return ZERO if term is ZERO else make("floordiv", INDEX, (term, divisor))
    quotient, rest = divide(term, divisor)
    low, high = span(rest)
    if high - low < divisor.data and low // divisor.data == high // divisor.data:
        return add(quotient, int(low // divisor.data))
    if rest.op == "floordiv" and rest.args[1].is_const and rest.args[1].data > 0:
        return add(quotient, floordiv(rest.args[0], mul(rest.args[1], divisor)))
    return add(quotient, make("floordiv", INDEX, (rest, divisor)))


def mod(term: Term, divisor: Term) -> Term:
    if not divisor.is_const or divisor.data <= 0:
        if term.is_const and divisor.is_const:
            return const(term.data % divisor.data if divisor.data else 0)
        return ZERO if term is ZERO else make("mod", INDEX, (term, divisor))
    rest = divide(term, divisor)[1]
    quotient = floordiv(rest, divisor)
    return sub(rest, mul(quotient, divisor)) if quotient.is_const else make("mod", INDEX, (rest, divisor))


def truncating(op: str, term: Term, divisor: Term) -> Term:
    """C's division ("tdiv") and remainder ("tmod")."""
    flooring = floordiv if op == "tdiv" else mod
    if divisor is ONE or (span(term)[0] >= 0 and span(divisor)[0] >= 0):
        return flooring(term, divisor)
    if term.is_const and divisor.is_const:
        sign = (-1 if term.data < 0 else 1) * (-1 if divisor.data < 0 and op == "tdiv" else 1)
        return mul(flooring(const(abs(term.data)), const(abs(divisor.data))), sign)
    return make(op, INDEX, (term, divisor))


def steps(distance: Term, step: Term) -> Term:
    """How many multiples of a positive `step`, from 0 on, are below `distance`. It may come out negative."""
    if step.is_const and (divide(distance, step)[1].is_const or step is ONE):
        return floordiv(add(distance, step, -1), step)
    count = make("steps", INDEX, (distance, step))
    low, high = span(count)
    return const(low) if low == high else count


def ceildiv(distance: Term, step: Term) -> Term:
    return floordiv(add(distance, step, -1), step)


def extreme(op: str, left: Term, right: Term) -> Term:
    low, high = span(sub(left, right))
    if high <= 0 or low >= 0:
        return left if (high <= 0) == (op == "min") else right
    return make(op, INDEX, tuple(in_order((left, right))))


def bitwise(op: str, left: Term, right: Term) -> Term:
    if left.is_const and op in ("and", "or", "xor"):
        left, right = right, left
    if right.is_const:
        number = right.data
        if op in ("shl", "shr") and 0 <= number < 64:
            return mul(left, 1 << number) if op == "shl" else floordiv(left, const(1 << number))
        if op == "and" and number >= 0 and number & (number + 1) == 0:
            return mod(left, const(number + 1))
        if op == "and" and number < 0 and -number & ~number == 0:
            return mul(floordiv(left, const(-number)), -number)
        if left.is_const and op in ("and", "or", "xor"):
            return const({"and": left.data & number, "or": left.data | number, "xor": left.data ^ number}[op])
    return make(op, INDEX, (left, right))


def is_modest(term: Term) -> bool:
    """Whether it has the form of a position in an array: linear in the counters, with no huge constant."""
    return all(
        abs(count) <= LARGEST_STRIDE
        and sum("var" in atom.ops for atom in atoms) <= 1
        and all(_is_modest_atom(atom) for atom in atoms)
        for atoms, count in expand(term).items()
    )


def _is_modest_atom(atom: Term) -> bool:
    if atom.op == "shl":
        return False
    if atom.op == "wrap":
        return atom.data.bytes < 4 or is_modest(atom.args[0])
    inner = atom.args if atom.op in ("and", "or", "xor", "where", "min", "max") else ()
    return all(is_modest(arg) for arg in inner if arg.dtype == INDEX)


def wrap(term: Term, dtype: DType) -> Term:
    """The value that a variable of that type holds. Positions are assumed not to overflow."""
    if term.is_const:
        return const(wrapped(term.data, dtype))
    term = unwrap(term, dtype.bytes) if term.op != "wrap" or term.data != dtype else term
    low, high = span(term)
    if (term.op == "wrap" and term.data == dtype) or (dtype.limits[0] <= low and high <= dtype.limits[1]):
        return term
    own = term.data if term.op == "param" else term.args[0].dtype if term.op == "cast" else None
    if own and own.kind != "float" and dtype.limits[0] <= own.limits[0] and own.limits[1] <= dtype.limits[1]:
        return term
    if dtype.bytes >= 4 and (is_modest(term) or dtype.bytes == 8):
        has_outside_values = "load" in term.ops or any(part.data for part in term.free if part.op == "param")
        if dtype.kind == "int" or (low >= 0 and (not has_outside_values or dtype.bytes == 8)):
            return term
    if dtype.bytes >= 4 and term.op in ("floordiv", "mod", "shr", "min", "max") and low >= 0 and is_modest(term):
        return term if is_modest(term.args[0]) and is_modest(term.args[1]) else make("wrap", INDEX, (term,), dtype)
    return make("wrap", INDEX, (term,), dtype)


def unwrap(term: Term, width: int = 4) -> Term:
    """The same number modulo 2 ** (8 * width), without the wraps that make no difference to that."""
    if "wrap" not in term.ops:
        return term
    return add(
        *(
            mul(count, *(atom.args[0] if atom.op == "wrap" and atom.data.bytes >= width else atom for atom in atoms))
            for atoms, count in expand(term).items()
        )
    )


def as_position(term: Term) -> Term:
    """An offset into memory. One that has wrapped round would be far outside any array."""
    bare = unwrap(term)
    return bare if is_modest(bare) or all(abs(n) <= LARGEST_STRIDE for n in expand(bare).values()) else term
