"""The tensors that terms define, beside the parameters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from portkit.differentiation import terms
from portkit.differentiation.terms import Tensor, Term
from portkit.support.diagnostics import Location
from portkit.support.errors import UnsupportedError


class NotDerivable(UnsupportedError):
    """A spec has no gradient that the compiler can vouch for."""


@dataclass(eq=False, repr=False)
class Computed(Tensor):
    """`body` at every value of `indices`."""

    indices: tuple[Term, ...]
    body: Term

    def parts(self) -> tuple[Term, ...]:
        return (self.body, *self.indices)


@dataclass(eq=False, repr=False)
class Scattered(Tensor):
    """Zeros, to which `value` is added at `places` for every value of the indices in `domain`."""

    domain: tuple[Term, ...]
    places: tuple[Term, ...]
    value: Term
    # If set, it is stored and not added, and the last value of these indices wins.
    in_order: tuple[Term, ...] | None = None

    def parts(self) -> tuple[Term, ...]:
        return (self.value, *self.places, *self.domain)


@dataclass(eq=False, repr=False)
class Unknown(Tensor):
    """Stands for a step that cannot be followed. It is an error only if a gradient needs it."""

    error: NotDerivable


@dataclass(eq=False, repr=False)
class Variable:
    """What a recurrence carries. `updated` reads it from `history`, which has it as it is before each step."""

    indices: tuple[Term, ...]
    initial: Term
    updated: Term
    history: "Stepped"
    last: "Stepped"


@dataclass(eq=False, repr=False)
class Recurrence:
    step: Term
    is_reversed: bool
    location: Location | None
    # The spec wrote it as a scan along a whole axis, and not as a loop.
    is_scan: bool = False
    variables: list[Variable] = field(default_factory=list)

    def add(self, name: str, indices: Sequence[Term], initial: Term, place: int) -> Variable:
        """Its history has the step as its axis `place`."""
        at, dtype = (*indices[:place], self.step, *indices[place:]), initial.dtype
        history = Stepped(f"{name}_history", dtype, shape_of(at), self, at)
        last = Stepped(f"{name}_last", dtype, shape_of(indices), self, tuple(indices))
        self.variables.append(Variable(tuple(indices), initial, history.element, history, last))
        return self.variables[-1]

    def parts(self) -> tuple[Term, ...]:
        return tuple(term for variable in self.variables for term in (variable.initial, variable.updated))


@dataclass(eq=False, repr=False)
class Stepped(Tensor):
    recurrence: Recurrence
    indices: tuple[Term, ...]

    @property
    def element(self) -> Term:
        return terms.load(self, self.indices)

    def parts(self) -> tuple[Term, ...]:
        return self.recurrence.parts()


def shape_of(indices: Iterable[Term]) -> tuple[Term, ...]:
    return tuple(one.extent for one in indices)


def computed(name: str, indices: Sequence[Term], body: Term) -> Computed:
    return Computed(name, body.dtype, shape_of(indices), tuple(indices), body)


def scattered(name: str, shape: Sequence[Term], domain: Sequence[Term], places: Sequence[Term], value: Term) -> Tensor:
    """Whatever lands in one place for certain is summed beforehand."""
    used = {one for place in places for one in place.free}
    value = terms.summed([one for one in domain if one not in used], value)
    if covers(places, shape):
        return computed(name, places, value)
    kept = terms.merged([[one for place in places for one in place.free]])
    return Scattered(name, value.dtype, tuple(shape), kept, tuple(places), value)


def covers(places: Sequence[Term], shape: Sequence[Term]) -> bool:
    """Whether they are distinct indices, each over the whole of its axis."""
    is_whole = (place.kind == "index" and place.extent is size for place, size in zip(places, shape, strict=True))
    return all(is_whole) and len(set(places)) == len(places)


def read(tensor: Tensor, places: Sequence[Term]) -> Term:
    """The element's own term, if the read only renames indices."""
    if isinstance(tensor, Computed) and covers(places, tensor.shape):
        return terms.substitute(tensor.body, dict(zip(tensor.indices, places, strict=True)))
    return terms.load(tensor, places)


def tensors_behind(*roots: Term) -> list[Tensor]:
    """Each after those that it is made from, unless a recurrence has it made from itself."""
    found: dict[Tensor, None] = {}
    entered: set[Tensor] = set()

    def visit(parts: Sequence[Term]) -> None:
        for tensor in (one.detail for one in terms.loads_in(*parts)):
            if tensor not in entered:
                own = tensor.recurrence.variables if isinstance(tensor, Stepped) else []
                group = [one for variable in own for one in (variable.history, variable.last)] or [tensor]
                entered.update(group)
                visit(tensor.parts())
                found.update(dict.fromkeys(group))

    visit(roots)
    return list(found)


def shifted(along: Term, body: Term, place: Term) -> Term:
    """`body` at `place` along that index, and 0 beyond its ends."""
    indices = terms.merged([body.free, along.free])
    return terms.load(computed("shifted", indices, body), [place if one is along else one for one in indices])
