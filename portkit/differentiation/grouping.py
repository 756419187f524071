"""Puts the tensors that a backward writes into grids, so that those that read the same data read it once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from portkit.differentiation import roles, terms
from portkit.differentiation.tensors import Computed, Recurrence, Scattered, Stepped, computed, tensors_behind
from portkit.differentiation.terms import Tensor, Term, op

# A sum over a grid's rows is left in parts, one for each run of rows. Unlike atomics, that is the same every time.
_MOST_RUNS, _SHORTEST_RUN = 256, 8


@dataclass
class Runs:
    """Each program loops over a run of `along`."""

    along: Term
    run: Term
    length: Term
    # Each has `run` in place of `along`, and sums its body over the run.
    sums: list[Computed] = field(default_factory=list)


@dataclass(eq=False)
class Grid:
    """Its tensors' other indices are whole axes."""

    parallel: list[Term]
    tensors: list[Computed]
    runs: Runs | None = None

    @property
    def written(self) -> list[Computed]:
        return self.tensors + (self.runs.sums if self.runs else [])

    @property
    def bodies(self) -> list[Term]:
        return [tensor.body for tensor in self.written]

    @property
    def widest(self) -> tuple[Term, ...]:
        return max((tensor.indices for tensor in self.tensors), key=len)


Step = Grid | Scattered | Recurrence


def group(results: Sequence[Tensor]) -> list[Step]:
    """In the order in which they run. The tensors' bodies change."""
    grouper = _Grouper()
    for result in results:
        for tensor in (*tensors_behind(*result.parts()), result):
            grouper.place(tensor)
    return grouper.steps


def whole_indices(indices: Sequence[Term], *bodies: Term) -> list[Term]:
    found = set[Term]()
    for body in bodies:
        found |= roles.scanned(body) | (roles.repeating(body) - roles.batched(body) - roles.bounding(body))
    return [one for one in indices if one in found]


class _Grouper:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.places: dict[Tensor, int] = {}

    def place(self, tensor: Tensor) -> None:
        if tensor in self.places:
            return
        if isinstance(tensor, Stepped):
            own = (one for variable in tensor.recurrence.variables for one in (variable.history, variable.last))
            self.add(tensor.recurrence, *own)
        elif isinstance(tensor, Scattered):
            self.add(tensor, tensor)
        elif isinstance(tensor, Computed) and not self.join(tensor, must_share=True):
            tensor.body = terms.rewritten(tensor.body, self.with_sum_moved, {})
            whole = whole_indices(tensor.indices, tensor.body)
            if not self.join(tensor, must_share=False):
                self.add(Grid([one for one in tensor.indices if one not in whole], [tensor]), tensor)

    def add(self, step: Step, *tensors: Tensor) -> None:
        self.places |= dict.fromkeys(tensors, len(self.steps))
        self.steps.append(step)

    def candidates(self, body: Term) -> list[tuple[Grid, Term]]:
        """The grids that could compute `body`, last first, each with the form that it takes there."""
        loads, found = terms.loads_in(body), []
        for place in reversed(
            range(max((self.places.get(one.detail, 0) for one in loads), default=0), len(self.steps))
        ):
            grid, own = self.steps[place], [one for one in loads if self.places.get(one.detail) == place]
            if isinstance(grid, Grid) and all(x.detail in grid.tensors and x.operands == x.detail.indices for x in own):
                bodies = {one: one.detail.body for one in own}
                found.append((grid, terms.rewritten(body, lambda term: term, bodies)))
        return found

    def join(self, tensor: Computed, *, must_share: bool) -> bool:
        for grid, body in self.candidates(tensor.body):
            whole = whole_indices(tensor.indices, tensor.body)
            parallel = [one for one in grid.parallel if one in tensor.indices and one not in whole]
            shares = not set(terms.loads_in(body)).isdisjoint(terms.loads_in(*grid.bodies))
            if (shares or not must_share) and self.fits(grid, tensor, body, parallel):
                grid.parallel, tensor.body = parallel, body
                grid.tensors.append(tensor)
                self.places[tensor] = self.steps.index(grid)
                return True
        return False

    def fits(self, grid: Grid, tensor: Computed, body: Term, parallel: list[Term]) -> bool:
        dropped = [one for one in grid.parallel if one not in parallel]
        extra = [one for one in tensor.indices if one not in (*parallel, *whole_indices(tensor.indices, tensor.body))]
        shared = set(terms.parts_of(body)).intersection(terms.parts_of(*grid.bodies))
        if any(map(terms.has_dot, (body, *grid.bodies))):
            is_alike = not dropped and set(tensor.indices) == set(grid.widest)
            return is_alike and any(part.kind == "dot" for part in shared)
        if not dropped and not extra:
            return True
        # An axis that one of them sweeps is read whole by the other too, as in the kernel of a norm.
        return (
            bool(parallel)
            and any(part.kind == "load" and len(part.free) > len(parallel) for part in shared)
            and _sweeps(grid.bodies, extra)
            and _sweeps([body], dropped)
            and (not dropped or (dropped == list(grid.widest[-1:]) and not grid.runs))
        )

    def with_sum_moved(self, term: Term) -> Term:
        """A sum over what an earlier grid walks through anyway is taken there."""
        along = term.runs_along
        if term.kind != "sum" or not along or terms.outer_sweeps(term.operands[1]) or along.is_ragged:
            return term
        for grid, body in self.candidates(term.operands[1]):
            shared = set(terms.loads_in(body)).intersection(terms.loads_in(*grid.bodies))
            is_alike = set(body.free) == set(grid.widest) and any(len(one.free) == len(body.free) for one in shared)
            if not is_alike or any(map(terms.has_dot, grid.bodies)):
                continue
            if along not in grid.parallel or along is grid.widest[-1]:
                sums = computed("sums", [one for one in grid.widest if one is not along], term)
                if not any(one.is_ragged for one in sums.indices) and self.join(sums, must_share=True):
                    return terms.load(sums, sums.indices)
            elif along is [one for one in grid.parallel if one is not grid.widest[-1]][-1]:
                return self.in_runs(grid, along, body) or term
        return term

    def in_runs(self, grid: Grid, along: Term, body: Term) -> Term | None:
        if any(along in roles.bounding(one) for one in (body, *grid.bodies)):
            return None
        if not grid.runs:
            rows = along.extent
            for other in grid.parallel[: grid.parallel.index(along)]:
                rows = op("mul", rows, other.extent)
            length = terms.index(op("maximum", _ceil_div(rows, terms.host(_MOST_RUNS)), _SHORTEST_RUN)).extent
            grid.runs = Runs(along, terms.index(_ceil_div(along.extent, length), grid.widest), length)
        if grid.runs.along is not along:
            return None
        parts = computed("run_sums", [grid.runs.run if one is along else one for one in grid.widest], body)
        grid.runs.sums.append(parts)
        self.places[parts] = self.steps.index(grid)
        return terms.reduce("sum", grid.runs.run, terms.load(parts, parts.indices))


def _ceil_div(size: Term, step: Term) -> Term:
    return op("floordiv", op("add", size, op("sub", step, 1)), step)


def _sweeps(bodies: Sequence[Term], indices: Sequence[Term]) -> bool:
    return set(indices) <= {part.runs_along for part in terms.parts_of(*bodies)}
