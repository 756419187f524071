"""Conditions, kept in a form in which those that say the same are mostly one term."""

import functools
import math
import operator
from collections.abc import Iterator, Sequence

from portkit.ir.dtypes import boolean
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.terms import FALSE, TRUE, Term, const, make

_MOST_ATOMS = 12


def at_least_zero(term: Term) -> Term:
    low, high = indices.span(term)
    if low >= 0 or high < 0:
        return const(low >= 0, boolean)
    polynomial = indices.expand(term)
    common = math.gcd(*(count for atoms, count in polynomial.items() if atoms))
    return make("ge0", boolean, (indices.collect({atoms: count // common for atoms, count in polynomial.items()}),))


def is_zero(term: Term) -> Term:
    low, high = indices.span(term)
    if low > 0 or high < 0 or low == high:
        return const(low == high == 0, boolean)
    if term.op == "cast" and term.args[0].dtype == boolean:
        return negate(term.args[0])
    polynomial = indices.expand(term)
    common = math.gcd(*(count for atoms, count in polynomial.items() if atoms))
    if polynomial.get((), 0) % common:
        return FALSE
    common *= 1 if list(polynomial.values())[-1] > 0 else -1
    if common != 1:
        return is_zero(indices.collect({atoms: count // common for atoms, count in polynomial.items()}))
    return make("eq0", boolean, (term,))


def negate(term: Term) -> Term:
    term.negation = term.negation or _negation(term)
    return term.negation


def _negation(term: Term) -> Term:
    match term.op:
        case "const":
            return const(not term.data, boolean)
        case "not":
            return term.args[0]
        case "ge0":
            return at_least_zero(indices.sub(-1, term.args[0]))
        case "all" | "any":
            return make("any" if term.op == "all" else "all", boolean, tuple(map(negate, term.args)))
        case "eq" | "ne":
            return make("ne" if term.op == "eq" else "eq", boolean, term.args)
    return make("not", boolean, (term,))


def conjuncts(term: Term) -> tuple[Term, ...]:
    return term.args if term.op == "all" else () if term is TRUE else (term,)


def all_of(*terms: Term) -> Term:
    parts = dict.fromkeys(part for term in terms for part in conjuncts(term))
    if any(part.is_const or negate(part) in parts for part in parts):
        return FALSE
    for choice in (part for part in parts if part.op == "any"):
        left = [branch for branch in choice.args if not any(negate(each) in parts for each in conjuncts(branch))]
        is_implied = any(all(each in parts for each in conjuncts(branch)) for branch in left)
        if is_implied or len(left) < len(choice.args):
            return all_of(*(part if part is not choice else TRUE if is_implied else _either(left) for part in parts))
    return make("all", boolean, tuple(parts)) if len(parts) > 1 else next(iter(parts), TRUE)


def _either(terms: Sequence[Term]) -> Term:
    return negate(all_of(*map(negate, terms)))


def any_of(*terms: Term) -> Term:
    """What all have in common stays a conjunct, so that paths which meet again are as they were."""
    terms = tuple(term for term in terms if term is not FALSE)
    common = [part for part in conjuncts(terms[0]) if all(part in conjuncts(each) for each in terms)] if terms else []
    rests = [all_of(*(part for part in conjuncts(term) if part not in common)) for term in terms]
    return all_of(*common, _shortest(_either(rests)))


def _literals(term: Term) -> Iterator[Term]:
    if term.op in ("all", "any"):
        for arg in term.args:
            yield from _literals(arg)
    else:
        yield term


def _shortest(term: Term) -> Term:
    """The same condition with each test in it made once, if its truth table allows that."""
    literals, atoms = list(_literals(term)), list[Term]()
    for literal in dict.fromkeys(literals):
        atoms += [literal] * (negate(literal) not in atoms)
    if len(atoms) > _MOST_ATOMS or len(atoms) == len(literals):
        return term
    # A table has one bit for each case.
    every, tables = (1 << (1 << len(atoms))) - 1, {}
    for at, atom in enumerate(atoms):
        tables[negate(atom)] = every // ((1 << (1 << at)) + 1)
        tables[atom] = every ^ tables[negate(atom)]

    def table(part: Term) -> int:
        if part in tables:
            return tables[part]
        return functools.reduce(operator.and_ if part.op == "all" else operator.or_, map(table, part.args))

    def spelled(holds: int, cases: int) -> Term | None:
        if holds & cases in (0, cases):
            return const(holds & cases == cases, boolean)
        for literal in (each for atom in atoms for each in (atom, negate(atom))):
            inside, outside = cases & tables[literal], cases & ~tables[literal]
            if inside and outside and holds & outside in (0, outside):
                rest = spelled(holds, inside)
                return rest and (_either([negate(literal), rest]) if holds & outside else all_of(literal, rest))
        return None

    return spelled(table(term), every) or term
