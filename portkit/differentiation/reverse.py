"""Reverse-mode differentiation of terms, and of the tensors between them."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import ml_dtypes

from portkit.differentiation import terms
from portkit.differentiation.derivatives import DERIVATIVES
from portkit.differentiation.gradients import Gradient
from portkit.differentiation.lifting import Lifted
from portkit.differentiation.shifts import cancelling
from portkit.differentiation.tensors import (
    Computed,
    NotDerivable,
    Recurrence,
    Scattered,
    Stepped,
    Unknown,
    computed,
    read,
    scattered,
    tensors_behind,
)
from portkit.differentiation.terms import Tensor, Term, op

# A term, the indices that it is taken at, and its gradient there.
Seed = tuple[Term, Sequence[Term], Term]


def gradients_of(lifted: Lifted, incoming: Mapping[str, Tensor], wanted: Collection[str]) -> dict[str, Computed]:
    """`incoming` has the gradients of the written tensors. The result is in the inputs' compute dtypes."""
    results = [(tensor, incoming[name]) for name, tensor in lifted.after.items() if name in incoming]
    seeds = []
    for tensor, gradient in results:
        element = terms.indices(tensor.shape)
        seeds.append((read(tensor, element), element, terms.convert(read(gradient, element), tensor.dtype.compute)))
    order = tensors_behind(*(term for term, _, _ in seeds))
    reverse = _Reverse(lifted, [lifted.before[name] for name in wanted], order)
    reverse.sweep(seeds)
    for tensor in reversed(order):
        reverse.through(tensor)
    return {name: reverse.gradient(lifted.before[name]) for name in wanted}


class _Reverse:
    def __init__(self, lifted: Lifted, wanted: Sequence[Tensor], order: Sequence[Tensor]) -> None:
        self.lifted = lifted
        self.shares: dict[Tensor, list[Tensor]] = {}
        # The tensors that depend on a wanted input, or that may.
        self.active = {*wanted, *(tensor for tensor in order if isinstance(tensor, Unknown))}
        for tensor in order:
            if any(load.detail in self.active for load in terms.loads_in(*tensor.parts())):
                self.active.add(tensor)

    def gradient(self, tensor: Tensor) -> Computed:
        element = getattr(tensor, "indices", None) or terms.indices(tensor.shape)
        total = terms.host(0, tensor.dtype.compute)
        for share in self.shares.pop(tensor, ()):
            total = op("add", total, read(share, element))
        return computed(f"d{tensor.name}", element, total)

    def through(self, tensor: Tensor) -> None:
        if tensor not in self.shares:
            return
        if isinstance(tensor, Unknown):
            raise tensor.error
        if isinstance(tensor, Computed):
            self.sweep([(tensor.body, tensor.indices, self.gradient(tensor).body)])
        elif isinstance(tensor, Scattered):
            self.sweep([(tensor.value, tensor.domain, read(self.gradient(tensor), tensor.places))])
        elif isinstance(tensor, Stepped):
            self.through_recurrence(tensor.recurrence)

    def through_recurrence(self, forward: Recurrence) -> None:
        """Another runs the other way, and carries the gradient of what each step leaves."""
        backward = Recurrence(forward.step, not forward.is_reversed, forward.location, forward.is_scan)
        pairs = []
        for one in (variable for variable in forward.variables if variable.initial.dtype.is_float):
            place, name = one.history.indices.index(forward.step), f"d{one.last.name.removesuffix('_last')}"
            pairs.append((one, backward.add(name, one.indices, self.gradient(one.last).body, place)))
        self.sweep([(one.updated, one.history.indices, own.history.element) for one, own in pairs])
        for one, own in pairs:
            own.updated = self.gradient(one.history).body
        self.sweep([(one.initial, one.indices, own.last.element) for one, own in pairs])

    def sweep(self, seeds: Sequence[Seed]) -> None:
        roots = [term for term, _, _ in seeds]
        parts, constant = terms.parts_of(*roots), cancelling(roots)
        active: set[Term] = set()
        for part in parts:
            is_source = part.kind == "load" and part.detail in self.active
            if part not in constant and (is_source or not active.isdisjoint(part.operands)):
                active.add(part)
        gradients: dict[Term, Gradient] = {}

        def send(term: Term, domain: Sequence[Term], gradient: Gradient) -> None:
            if term in active and term.dtype.is_float and not terms.is_literal(gradient.term, 0):
                gradient = gradient.summed([one for one in domain if one not in term.free])
                gradients[term] = gradients[term] + gradient if term in gradients else gradient

        for term, domain, value in seeds:
            send(term, domain, Gradient(value))
        for part in reversed(parts):
            if part in gradients:
                if name := self.lifted.names.get(part):
                    self.lifted.names.setdefault(gradients[part].value, f"d{name}")
                for operand, domain, gradient in self.shares_of(part, gradients.pop(part), active):
                    send(operand, domain, gradient)

    def shares_of(
        self, term: Term, gradient: Gradient, active: Collection[Term]
    ) -> Iterator[tuple[Term, Sequence[Term], Gradient]]:
        """Each operand's, with the indices that it is still to be summed over unless the operand has them."""
        along, value, first = term.runs_along, gradient.value, term.arguments[:1]
        if term.kind == "load":
            if term.detail in self.active:
                share = scattered(f"d{term.detail.name}", term.detail.shape, term.free, term.operands, gradient.term)
                self.shares.setdefault(term.detail, []).append(share)
        elif term.kind in ("cast", "bitcast") and not (term.kind == "cast" and first[0].dtype.is_float):
            self.refuse_bit_tricks(term)
        elif term.kind == "cast":
            yield first[0], (), gradient.then(terms.convert(value, first[0].dtype.compute), *_unsaturated(term))
        elif along and term.kind == "sum":
            yield first[0], (), gradient
        elif along and term.kind in ("max", "min"):
            # By position, since an element that is computed again need not equal the maximum to the last bit.
            place = terms.reduce("argmax", along, first[0] if term.kind == "max" else op("neg", first[0]))
            yield first[0], (), gradient.then(value, op("eq", along, place))
        elif along and term.kind == "cumsum":
            body, outer = gradient.apart_from(along)
            yield first[0], (), outer.then(terms.cumsum(along, body, not term.detail))
        elif term.kind == "dot":
            for operand, other in (term.arguments, term.arguments[::-1]):
                if operand in active:
                    yield operand, *_through_dot(term, gradient, operand, other)
        elif term.kind in DERIVATIVES:
            shares = DERIVATIVES[term.kind](value, term, *term.operands)
            for operand, found in zip(term.operands, shares, strict=True):
                if found:
                    yield operand, term.free, gradient.then(*(found[::-1] if isinstance(found, tuple) else (found,)))
        else:
            raise NotDerivable(f"`{term.kind}` has no derivative", location=self.lifted.locations.get(term))

    def refuse_bit_tricks(self, term: Term) -> None:
        """A float that is made from the bits of another does depend on it, though integers have no gradient."""
        pending = [term]
        for part in pending:
            is_bits = part.kind == "bitcast" and part.operands[0].dtype.is_float
            if is_bits and any(load.detail in self.active for load in terms.loads_in(part)):
                location = self.lifted.locations.get(term) or self.lifted.locations.get(part)
                raise NotDerivable("this makes a float from the bits of another", location=location)
            inner = part.detail.parts() if part.kind == "load" else part.arguments
            pending += [one for one in inner if one.dtype.kind != "bool" and one not in pending]


def _through_dot(dot: Term, gradient: Gradient, operand: Term, other: Term) -> tuple[Sequence[Term], Gradient]:
    over = [one for one in dot.free if one not in operand.free]
    if not over:
        return (), gradient.then(op("mul", gradient.value, terms.convert(other, dot.dtype)))
    along = [one for one in other.free if one in over][-1]
    return [one for one in over if one is not along], gradient.contracted(along, other, dot.detail)


def _unsaturated(cast: Term) -> list[Term]:
    """Rounding passes a gradient on, as in torch. What is too large for fp8 is clipped, which does not."""
    if cast.dtype.bytes > 1:
        return []
    limits, source = ml_dtypes.finfo(getattr(ml_dtypes, cast.dtype.array_name)), cast.operands[0]
    size = op("abs", terms.convert(source, source.dtype.compute))
    return [op("not", op("gt", size, float(limits.max) * (1 + float(limits.eps) / 4)))]
