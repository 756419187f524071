"""A gradient with the conditions under which it is not 0, and the sums that bring it to an operand's indices."""

from collections.abc import Collection
from dataclasses import dataclass

from portkit.differentiation import terms
from portkit.differentiation.terms import Term, op
from portkit.ir.dtypes import DType, bf16, f16


@dataclass(frozen=True)
class Gradient:
    """The mask is applied last, so that what a `where` or a branch has left out cannot turn it into NaN."""

    value: Term
    conditions: tuple[Term, ...] = ()

    @property
    def term(self) -> Term:
        return terms.masked(self.conditions, self.value)

    def then(self, value: Term, *conditions: Term) -> "Gradient":
        return Gradient(value, tuple(dict.fromkeys((*self.conditions, *conditions))))

    def __add__(self, other: "Gradient") -> "Gradient":
        shared = tuple(one for one in self.conditions if one in other.conditions)
        first, second = (terms.all_of(x for x in one.conditions if x not in shared) for one in (self, other))
        if op("not", first) is second:
            return Gradient(op("where", first, self.value, other.value), shared)
        total = op("add", terms.masked([first], self.value), terms.masked([second], other.value))
        either = op("or", first, second)
        return Gradient(total, shared if either.number else (*shared, either))

    def apart_from(self, along: Term) -> tuple[Term, "Gradient"]:
        """The value under the conditions that depend on `along`, and a gradient that has only the others."""
        inner = [one for one in self.conditions if along in one.free]
        outer = Gradient(self.value, tuple(one for one in self.conditions if one not in inner))
        return terms.masked(inner, self.value), outer

    def summed(self, over: Collection[Term]) -> "Gradient":
        gradient = self
        for along in reversed(terms.merged([[one for one in self.value.free if one in over], list(over)])):
            fixed, varying = _factored(gradient.value, along)
            body, outer = gradient.then(varying).apart_from(along)
            gradient = outer.then(op("mul", terms.reduce("sum", along, body), fixed))
        return gradient

    def contracted(self, along: Term, other: Term, precision: str) -> "Gradient":
        """Its product with a dot's other operand, summed along one index by a dot of that dtype."""
        # fp8 has too little range for a gradient.
        dtype = other.dtype if other.dtype.bytes > 1 else bf16
        scale = self.value.operands[1] if self.value.kind == "mul" else self.value
        if scale is not self.value and scale.kind == "host" and dtype != f16:
            product = self.then(self.value.operands[0]).contracted(along, other, precision)
            return product.then(op("mul", product.value, scale))
        other, (value, outer) = terms.convert(other, dtype), self.apart_from(along)
        # An operand that comes straight from memory is the fastest, so its factors go elsewhere if they can.
        if found := _loaded_factor(value, along, dtype):
            loaded, rest = found
            if along not in rest.free:
                return outer.then(op("mul", terms.dot(along, loaded, other, precision), rest))
            if other.kind != "load" and set(rest.free) <= set(other.free):
                wide = other.operands[0] if other.kind == "cast" else other
                other = terms.convert(op("mul", terms.convert(wide, rest.dtype), rest), dtype)
                return outer.then(terms.dot(along, loaded, other, precision))
        return outer.then(terms.dot(along, terms.convert(value, dtype), other, precision))


@terms.memoized
def _factored(term: Term, along: Term) -> tuple[Term, Term]:
    """As a factor that does not depend on `along`, and the rest."""
    one = terms.host(1, term.dtype)
    if along not in term.free:
        return term, one
    if term.kind not in ("mul", "div", "neg"):
        return one, term
    fixed, varying = zip(*(_factored(operand, along) for operand in term.operands), strict=True)
    if term.kind == "neg":
        return op("neg", fixed[0]), varying[0]
    return op(term.kind, *fixed), op(term.kind, *varying)


@terms.memoized
def _loaded_factor(term: Term, along: Term, dtype: DType) -> tuple[Term, Term] | None:
    """A load of `dtype` that has all of the term's indices, and what multiplies it."""
    if (narrow := terms.convert(term, dtype)).kind == "load" and along in term.free:
        return narrow, terms.host(1, term.dtype)
    for place in range({"mul": 2, "div": 1, "neg": 1}.get(term.kind, 0)):
        operand = term.operands[place]
        if len(operand.free) == len(term.free) and (found := _loaded_factor(operand, along, dtype)):
            return found[0], op(term.kind, *term.operands[:place], found[1], *term.operands[place + 1 :])
    return None
