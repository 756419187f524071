"""What each tensor holds as a spec's stores go by. A store takes effect for all of its loops' indices at once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from portkit.differentiation import terms
from portkit.differentiation.places import recoverable
from portkit.differentiation.tensors import NotDerivable, Scattered, Unknown, computed, covers, read, scattered
from portkit.differentiation.terms import Tensor, Term, op
from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean, i32, i64
from portkit.support.diagnostics import Location


@dataclass(frozen=True)
class Write:
    domain: tuple[Term, ...]
    # Those of the domain's indices whose iterations run one after another.
    in_order: tuple[Term, ...]
    conditions: tuple[Term, ...]
    places: tuple[Term, ...]
    location: Location | None


@dataclass(frozen=True)
class _Access:
    kind: str
    places: Sequence[Term]
    # The open loops, outermost first.
    in_order: tuple[Term, ...]
    location: Location | None


class Memory:
    def __init__(self, program: ir.Program) -> None:
        given = (tensor for tensor in program.tensors if tensor.role in ("input", "inplace"))
        self.contents = {tensor: Tensor(tensor.name, tensor.dtype, _shape(tensor)) for tensor in given}
        self._accesses: dict[Term, dict[ir.Tensor, list[_Access]]] = defaultdict(lambda: defaultdict(list))

    def read(self, tensor: ir.Tensor, places: Sequence[Term], in_order: Sequence[Term], at: Location | None) -> Term:
        self._note(tensor, _Access("load", places, tuple(in_order), at))
        return read(self.contents[tensor], places) if tensor in self.contents else terms.literal(0, tensor.dtype)

    def write(self, tensor: ir.Tensor, write: Write, value: Term, *, adds: bool) -> None:
        self._note(tensor, _Access("add" if adds else "store", write.places, write.in_order, write.location))
        shape, wide = _shape(tensor), i32 if tensor.dtype == boolean else tensor.dtype.compute
        element, conditions = terms.indices(shape), write.conditions
        if not adds:
            conditions += _last_writer(tensor.name, shape, write, value)

        def placed(amount: Term) -> Term:
            made = scattered(tensor.name, shape, write.domain, write.places, terms.masked(conditions, amount))
            return read(made, element)

        if not adds and covers(write.places, shape) and len(write.places) == len(write.domain):
            renamed = dict(zip(write.places, element, strict=True))
            body, is_written = (terms.substitute(one, renamed) for one in (value, terms.all_of(conditions)))
            body = op("where", is_written, body, read(self.contents[tensor], element) if tensor in self.contents else 0)
        else:
            body = placed(terms.convert(value, wide))
            if tensor in self.contents:
                old = terms.convert(read(self.contents[tensor], element), wide)
                body = op("add", old, body) if adds else op("where", op("gt", placed(terms.host(1, i32)), 0), body, old)
        self.contents[tensor] = computed(tensor.name, element, terms.convert(body, tensor.dtype))

    def lose(self, tensor: ir.Tensor, error: NotDerivable) -> None:
        """From here on, nothing is known of what it holds."""
        self.contents[tensor] = Unknown(tensor.name, tensor.dtype, _shape(tensor), error)

    def _note(self, tensor: ir.Tensor, access: _Access) -> None:
        for step in access.in_order:
            self._accesses[step][tensor].append(access)

    def end_loop(self, step: Term) -> None:
        """Its iterations were taken all at once, which is right only if none meets what another has stored."""
        for tensor, accesses in self._accesses.pop(step, {}).items():
            kinds = {access.kind for access in accesses}
            if len(accesses) == 1 or kinds in ({"load"}, {"add"}):
                continue
            outer = accesses[0].in_order[: accesses[0].in_order.index(step)]
            for places in zip(*(access.places for access in accesses), strict=True):
                inner = [one for one in places[0].free if one not in outer]
                if len(set(places)) == 1 and inner == [step] and step in recoverable(places[:1], inner):
                    break
            else:
                raise NotDerivable(
                    f"one iteration of a loop may read or overwrite what another has stored in `{tensor.name}`",
                    "carry the value in a variable, and store each element once",
                    next(access.location for access in accesses if access.kind != "load"),
                )


def _shape(tensor: ir.Tensor) -> tuple[Term, ...]:
    return tuple(terms.index(terms.host(size)).extent for size in tensor.shape)


def _last_writer(name: str, shape: Sequence[Term], write: Write, value: Term) -> tuple[Term, ...]:
    """Conditions that hold for just one of the writers of each place, so that its gradient is not counted twice."""
    used = {
        one
        for term in (*write.places, *write.conditions, value, *(x.extent for x in write.domain))
        for one in term.free
    }
    domain = [one for one in write.domain if one in used]
    conditions = tuple(op("eq", one, 0) for one in write.domain if one not in used)
    rivals = [one for one in domain if one not in recoverable(write.places, domain)]
    if not rivals:
        return conditions
    # The writers race once more, with their own numbers. An axis that none of them disputes is left out.
    tangled = {one for term in (*write.conditions, *(x.extent for x in domain)) for one in term.free}
    dims = [
        dim
        for dim, place in enumerate(write.places)
        if place.kind != "index" or place in tangled or sum(place in other.free for other in write.places) > 1
    ]
    places = [terms.host(0), *(write.places[dim] for dim in dims)]
    racing = [one for one in domain if one in rivals or one in tangled or any(one in x.free for x in places)]
    number = _number(rivals, places, write.location)
    first = op("where", terms.all_of(write.conditions), places[0], -1)
    sizes, in_order = (terms.host(1), *(shape[dim] for dim in dims)), tuple(x for x in write.in_order if x in racing)
    winners = Scattered(f"{name}_writers", i64, sizes, tuple(racing), (first, *places[1:]), number, in_order)
    return (*conditions, op("eq", terms.load(winners, places), number))


def _number(rivals: Sequence[Term], places: Sequence[Term], location: Location | None) -> Term:
    """Differs between any two writers of one place."""
    implied = next((one for one in reversed(rivals) if one.is_ragged and recoverable(places, [one])), None)
    if implied and any(implied in one.extent.free for one in rivals):
        implied = None
    digits = sorted((one for one in rivals if one is not implied), key=lambda one: not one.is_ragged)
    if sum(one.is_ragged for one in digits) > 1:
        raise NotDerivable("this store is in several loops whose bounds come from data", location=location)
    number = terms.host(0)
    for digit in digits:
        number = op("add", op("mul", number, digit.extent), digit)
    return number
