"""Decides what a backward stores in scratch tensors, and what it computes again where it is used."""

from collections import Counter
from collections.abc import Sequence

from portkit.differentiation import roles, terms
from portkit.differentiation.lifting import Lifted
from portkit.differentiation.places import decided, invert, within
from portkit.differentiation.scans import as_scans
from portkit.differentiation.tensors import (
    Computed,
    NotDerivable,
    Recurrence,
    Scattered,
    Stepped,
    Unknown,
    computed,
    tensors_behind,
)
from portkit.differentiation.terms import Tensor, Term
from portkit.ir.dtypes import bf16, f16
from portkit.ir.formulas import Formula


class Storer:
    """Every tensor that its results load is either a parameter, or one that the backward has to write."""

    def __init__(self, lifted: Lifted, shapes: Sequence[Sequence[Term]]) -> None:
        self.lifted, self.shapes = lifted, shapes
        self.assumptions: list[Formula] = []
        self._terms: dict[Term, Term] = {}
        self._tensors: dict[Tensor, Tensor] = {}
        self._scans: dict[Tensor, Tensor] = {}
        self._stored: dict[Term, Computed] = {}
        # Whether each recurrence that has been met is finished. Until then, what depends on it cannot be stored.
        self._recurrences: dict[Recurrence, bool] = {}

    def root(self, term: Term, domain: Sequence[Term]) -> Term:
        """`term`, which is needed at every value of `domain`."""
        term = self._lowered(term)
        if terms.has_dot(term) and (kept := self._kept(term)):
            return kept
        missing = [one for one in domain if one not in term.free]
        is_costly = any(len(sweep.free) == len(term.free) for sweep in terms.outer_sweeps(term))
        is_worth = self._is_small(term.free) or self._is_long(missing)
        return self._store(term) if missing and is_costly and is_worth and self._can_store(term) else term

    def _lowered(self, term: Term) -> Term:
        if term not in self._terms:
            along = term.runs_along and self._lowered(term.runs_along)
            domain = (*term.free, *filter(None, [term.runs_along]))
            arguments = [self.root(one, () if term.kind == "index" else domain) for one in term.arguments]
            if term.kind == "dot":
                arguments = [self._dot_operand(one, domain) for one in arguments]
            is_load = term.kind == "load"
            result = self._read(term.detail, arguments) if is_load else terms.with_arguments(term, arguments, along)
            self._terms[term] = result = decided(result)
            if name := self.lifted.names.get(term):
                self.lifted.names.setdefault(result, name)
        return self._terms[term]

    def _dot_operand(self, operand: Term, domain: Sequence[Term]) -> Term:
        """A matmul is fastest from memory, and would otherwise work its operand out again for each tile."""
        missing = [one for one in domain if one not in operand.free]
        is_worth = operand.kind != "load" and self._is_long(missing) and self._is_small(operand.free)
        return self._store(operand) if is_worth and self._can_store(operand) else operand

    def _is_small(self, indices: Sequence[Term]) -> bool:
        """No larger than a tensor that the forward pass has."""
        extents = Counter(one.extent for one in indices)
        return any(len(indices) < len(shape) or extents <= Counter(shape) for shape in self.shapes)

    def _is_long(self, indices: Sequence[Term]) -> bool:
        return any(one.extent in self.lifted.tiled for one in indices)

    def _is_mid_loop(self, tensor: Tensor) -> bool:
        return isinstance(tensor, Stepped) and not self._recurrences[tensor.recurrence]

    def _refuse_mid_loop(self, tensors: Sequence[Tensor], does: str) -> None:
        for tensor in tensors:
            if isinstance(tensor, Stepped) and self._is_mid_loop(tensor):
                raise NotDerivable(f"this loop {does} a variable that it carries", location=tensor.recurrence.location)

    def _can_store(self, term: Term) -> bool:
        is_mid_loop = any(self._is_mid_loop(load.detail) for load in terms.loads_in(term))
        return not is_mid_loop and not any(one.is_ragged for one in term.free)

    def _store(self, term: Term) -> Term:
        body = _in_first_indices(term)
        if body not in self._stored:
            inner = body.operands[0] if body.kind == "cast" else body
            name = next(filter(None, map(self.lifted.names.get, (term, body, inner))), "part")
            self._stored[body] = computed(f"saved_{name}", terms.indices(x.extent for x in term.free), body)
        return terms.load(self._stored[body], term.free)

    def _kept(self, term: Term) -> Term | None:
        """A matmul is not run twice for the sake of one rounding."""
        if term.dtype.is_float and self._can_store(term):
            for dtype in (term.dtype, bf16, f16):
                if tensor := self._stored.get(_in_first_indices(terms.convert(term, dtype))):
                    return terms.convert(terms.load(tensor, term.free), term.dtype)
        return None

    def _read(self, original: Tensor, places: Sequence[Term]) -> Term:
        if original not in self._tensors:
            self._tensors[original] = original
            self._tensors[original] = self._tensor(original)
        tensor = self._tensors[original]
        if not isinstance(tensor, Computed):
            return terms.load(tensor, places)
        values, body = dict(zip(tensor.indices, places, strict=True)), tensor.body
        moved = {one for one, place in values.items() if place.kind != "index" or places.count(place) > 1}
        resized = {one for one, place in values.items() if one in moved or place.extent is not one.extent}
        unguarded = (one for one in values if not _is_zero_beyond(body, one))
        conditions = [x for one in unguarded for x in within(values[one], terms.substitute(one.extent, values))]
        must_store = not resized.isdisjoint(roles.scanned(body))
        if must_store:
            self._refuse_mid_loop([one.detail for one in terms.loads_in(body)], "uses part of a scan of")
            if not self._can_store(body):
                raise self.lifted.scan_in_ragged_loop(one.extent for one in body.free)
        is_costly = any(not moved.isdisjoint(sweep.free) for sweep in terms.outer_sweeps(body))
        if must_store or (is_costly and self._is_small(body.free) and self._can_store(body)):
            body = self._store(body)
        return terms.masked(conditions, terms.substitute(body, values))

    def _tensor(self, tensor: Tensor) -> Tensor:
        if isinstance(tensor, Unknown):
            raise tensor.error
        if isinstance(tensor, Computed):
            return computed(tensor.name, [*map(self._lowered, tensor.indices)], self._lowered(tensor.body))
        if isinstance(tensor, Scattered):
            return self._scattered(tensor)
        if isinstance(tensor, Stepped) and tensor.recurrence not in self._recurrences:
            if tensor.recurrence.is_scan and tensor not in self._scans:
                self._scans |= as_scans(tensor.recurrence) or {}
            if tensor in self._scans:
                return self._tensor(self._scans[tensor])
            self._recurrence(tensor.recurrence)
        return tensor

    def _scattered(self, tensor: Scattered) -> Tensor:
        if any(size.kind != "host" for size in tensor.shape):
            raise self.lifted.scan_in_ragged_loop(tensor.shape)
        element = terms.indices(tensor.shape, tensor.domain)
        inverse = invert(tensor.domain, tensor.places, element) if tensor.in_order is None else None
        if inverse and inverse.free and terms.has_dot(tensor.value) and not self._is_small(tensor.domain):
            moved = {one for one, value in inverse.values.items() if value.kind != "index"}
            are_taps = {one.extent for one in inverse.free} <= roles.stepped() - self.lifted.tiled
            inverse = inverse if are_taps or moved <= roles.batched(tensor.value) else None
        if inverse:
            self.assumptions += inverse.assumptions
            source = computed(tensor.name, tensor.domain, tensor.value)
            term = terms.masked(inverse.conditions, terms.load(source, [inverse.values[x] for x in tensor.domain]))
            return computed(tensor.name, element, self._lowered(terms.summed(inverse.free, term)))
        value, *places = (self.root(one, tensor.domain) for one in (tensor.value, *tensor.places))
        self._refuse_mid_loop(tensors_behind(value), "gathers from")
        domain, in_order = (tuple(map(self._lowered, x)) for x in (tensor.domain, tensor.in_order or ()))
        order = None if tensor.in_order is None else in_order
        return Scattered(tensor.name, tensor.dtype, tensor.shape, domain, tuple(places), value, order)

    def _recurrence(self, recurrence: Recurrence) -> None:
        if any(one.is_ragged for variable in recurrence.variables for one in variable.history.indices):
            raise NotDerivable(
                "each step of this loop must be kept for the gradient, but its bounds, or an outer loop's, vary",
                "loop to a bound that follows from the sizes, and do the work under an `if`",
                recurrence.location,
            )
        self._recurrences[recurrence] = False
        for variable in recurrence.variables:
            variable.initial = self.root(variable.initial, variable.indices)
            variable.updated = self.root(variable.updated, variable.history.indices)
        self._recurrences[recurrence] = True


@terms.memoized
def _is_zero_beyond(term: Term, index: Term) -> bool:
    """Whether a load makes it 0 outside the index's extent. A dot that needs no mask can accumulate in place."""
    if term.kind == "load":
        pairs = zip(term.operands, term.detail.shape, strict=True)
        return any(place is index and size is index.extent for place, size in pairs)
    users = [one for one in term.arguments if index in one.free]
    return term.kind in ("cast", "dot") and len(users) == 1 and _is_zero_beyond(users[0], index)


def _in_first_indices(term: Term) -> Term:
    return terms.substitute(term, dict(zip(term.free, terms.indices(one.extent for one in term.free), strict=True)))
