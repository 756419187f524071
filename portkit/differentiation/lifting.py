"""Turns the tile IR into terms.

No result may depend on tile sizes, so every tiled loop is taken as one tile. That makes an online softmax the
textbook one, and leaves only the loops over single indices to be followed.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from portkit.differentiation import roles, terms
from portkit.differentiation.carries import Carried, close_loop
from portkit.differentiation.memory import Memory, Write
from portkit.differentiation.tensors import NotDerivable, Recurrence, Unknown, computed, read, shape_of, tensors_behind
from portkit.differentiation.terms import Tensor, Term, op
from portkit.ir import nodes as ir
from portkit.ir.building import identity
from portkit.ir.dtypes import boolean, i32
from portkit.support.diagnostics import Location

# What is understood of each node. One that has more to say is refused, since its meaning may have changed.
_UNDERSTOOD: dict[type, str] = {
    ir.Host: "formula",
    ir.Positions: "",
    ir.TileEdge: "axis edge",
    ir.Elementwise: "operation operands",
    ir.Cast: "source",
    ir.Bitcast: "source",
    ir.Rearrange: "source order",
    ir.Broadcast: "source",
    ir.Reduce: "kind source dim",
    ir.Scan: "source dim",
    ir.Combine: "kind combiner sources dim part",
    ir.Take: "source dims indices",
    ir.ArgSort: "source dim descending",
    ir.Dot: "left right accumulator precision",
    ir.Load: "tensor indices",
    ir.Let: "result expression location",
    ir.Store: "tensor indices value axes atomic location old",
    ir.Loop: "index start stop body carries step location is_reversed",
    ir.Branch: "condition if_true if_false merges location",
}


@dataclass
class Lifted:
    # Each parameter as it is before the call, and as it is after if the spec writes it.
    before: dict[str, Tensor]
    after: dict[str, Tensor] = field(default_factory=dict)
    names: dict[Term, str] = field(default_factory=dict)
    locations: dict[Term, Location] = field(default_factory=dict)
    # By extent: the spec's name for such an index, and the extents that it cuts into tiles.
    index_names: dict[Term, str] = field(default_factory=dict)
    tiled: set[Term] = field(default_factory=set)
    # By extent too: the loops whose bounds come from data.
    ragged: dict[Term, Location | None] = field(default_factory=dict)

    def scan_in_ragged_loop(self, extents: Iterable[Term]) -> NotDerivable:
        place = next(filter(None, (*map(self.ragged.get, extents), *self.ragged.values())), None)
        help = "loop to a bound that follows from the sizes, and mask the rest with `pk.where`"
        return NotDerivable("this loop has a running sum or a scan, and its bounds come from data", help, place)


@dataclass(frozen=True)
class _Tile:
    term: Term
    # One for each axis, and None for an axis of size 1.
    indices: tuple[Term | None, ...]

    def at(self, indices: Sequence[Term | None]) -> Term:
        pairs = zip(self.indices, indices, strict=bool(self.indices))
        return terms.substitute(self.term, {own: new for own, new in pairs if own and new})


def lift(program: ir.Program) -> Lifted:
    lifter = _Lifter(program)
    for grid in program.grids:
        lifter.grid(grid)
    written = (tensor for tensor in program.tensors if tensor.role in ("inplace", "output"))
    lifter.lifted.after = {one.name: found for one in written if (found := lifter.memory.contents.get(one))}
    return lifter.lifted


def _is_understood(node: Any) -> bool:
    if type(node) not in _UNDERSTOOD:
        return False
    others = (one for one in dataclasses.fields(node) if one.name not in _UNDERSTOOD[type(node)].split())
    return all(getattr(node, one.name) == one.default for one in others)


class _Lifter:
    def __init__(self, program: ir.Program) -> None:
        self.memory = Memory(program)
        self.lifted = Lifted({tensor.name: contents for tensor, contents in self.memory.contents.items()})
        self.tiles: dict[ir.Value, _Tile] = {}
        # The start and the extent of each tiled loop that is open.
        self.spans: dict[ir.LoopAxis, tuple[Term, Term]] = {}
        # The open loops over single indices, those of them that run in order, and the open branches.
        self.scalars: list[Term] = []
        self.in_order: list[Term] = []
        self.conditions: list[Term] = []
        # What the open loops' variables are read from, and the scans so far, whose parts are separate nodes.
        self.carried: set[Tensor] = set()
        self.recurrences: dict[object, Recurrence] = {}

    def grid(self, grid: ir.Grid) -> None:
        self.scalars, self.spans = [], {}
        for index, formula in zip(grid.indices, grid.extents, strict=True):
            extent = terms.index(terms.host(formula)).extent
            self.lifted.index_names.setdefault(extent, index.name)
            if isinstance(index, ir.LoopAxis):
                self.spans[index] = terms.host(0), extent
                self.lifted.tiled.add(extent)
            elif formula == 1:
                self.tiles[index] = _Tile(terms.host(0), ())
            else:
                self.scalars.append(terms.index(extent, self.scalars))
                self.tiles[index] = _Tile(self.scalars[-1], ())
        self.body(grid.body)

    def body(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            if not _is_understood(statement):
                raise NotDerivable("this statement has no derivative", location=statement.location)
            if isinstance(statement, ir.Let):
                indices = self.indices(statement.result.axes)
                self.define(statement.result, self.let(statement, indices), indices, statement.location)
            elif isinstance(statement, ir.Store):
                self.store(statement)
            elif isinstance(statement, ir.Branch):
                self.branch(statement)
            elif isinstance(statement.index, ir.LoopAxis):
                self.tile_loop(statement, statement.index)
            elif self.scalar(statement.stop).number == ir.ENDLESS:
                self.endless_loop(statement)
            else:
                self.scalar_loop(statement, statement.index)

    def extent(self, axis: ir.Axis) -> Term:
        return self.spans[axis][1] if isinstance(axis, ir.LoopAxis) else terms.host(axis.size)

    def indices(self, axes: Sequence[ir.Axis], taken: Sequence[Term | None] = ()) -> tuple[Term | None, ...]:
        found: list[Term | None] = []
        for axis in axes:
            others = [one for one in (*self.scalars, *taken, *found) if one]
            found.append(None if axis == ir.UNIT else terms.index(self.extent(axis), others))
        return tuple(found)

    def define(self, value: ir.Value, term: Term, indices: tuple[Term | None, ...], place: Location | None) -> None:
        self.tiles[value] = _Tile(term, indices)
        if value.name and term.kind not in ("host", "index"):
            self.lifted.names.setdefault(term, value.name)
        if place:
            self.lifted.locations.setdefault(term, place)

    def scalar(self, value: ir.Value) -> Term:
        return self.tiles[value].term

    def let(self, let: ir.Let, indices: tuple[Term | None, ...]) -> Term:
        node, dtype = let.expression, let.result.dtype

        def operands() -> list[Term]:
            return [self.tiles[one].at(indices) for one in ir.operands(node)]

        match node if _is_understood(node) else None:
            case ir.Host(formula):
                return terms.host(formula, dtype)
            case ir.Positions():
                axis = let.result.axes[0]
                return op("add", indices[0] or 0, self.spans[axis][0] if axis in self.spans else terms.host(0))
            case ir.TileEdge(axis, edge):
                return self.spans[axis][0] if edge == "start" else op("add", *self.spans[axis])
            case ir.Elementwise(operation):
                return op(operation, *operands())
            case ir.Cast():
                return terms.convert(operands()[0], dtype)
            case ir.Bitcast():
                return terms.bitcast(operands()[0], dtype)
            case ir.Broadcast():
                return operands()[0]
            case ir.Rearrange(source, order):
                dims = range(len(source.axes))
                return self.tiles[source].at([indices[order.index(dim)] if dim in order else None for dim in dims])
            case ir.Reduce("sum" | "max" | "min" | "argmax" as kind, source, dim):
                (along,) = self.indices([source.axes[dim]], indices)
                body = self.tiles[source].at([*indices[:dim], along, *indices[dim + 1 :]])
                return terms.reduce(kind, along, body) if along else terms.host(0) if kind == "argmax" else body
            case ir.Scan(_, dim):
                return terms.cumsum(along, operands()[0]) if (along := indices[dim]) else operands()[0]
            case ir.Combine() as combine:
                return self.combine(combine, indices, let.location)
            case ir.Take() as take:
                return self.take(take, indices)
            case ir.ArgSort(source, dim, descending):
                (along,) = self.indices([source.axes[dim]], indices)
                body = self.tiles[source].at([*indices[:dim], along, *indices[dim + 1 :]])
                if along and (place := indices[dim]):
                    return terms.argsort(along, body, place, descending)
                return terms.reduce("argmax", along, body) if along else terms.host(0)
            case ir.Dot(left, right, accumulator, precision):
                along = self.indices(left.axes[-1:], indices)[0] or terms.index(terms.host(1), self.scalars)
                *batch, row, column = indices
                factors = self.tiles[left].at([*batch, row, along]), self.tiles[right].at([*batch, along, column])
                return op("add", self.tiles[accumulator].at(indices), terms.dot(along, *factors, precision))
            case ir.Load(tensor):
                return self.memory.read(tensor, operands(), self.in_order, let.location)
        return self.unknown(let.result, NotDerivable("this operation has no derivative", location=let.location))

    def unknown(self, value: ir.Value, error: NotDerivable) -> Term:
        at = [*self.scalars, *filter(None, self.indices(value.axes))]
        return terms.load(Unknown("unknown", value.dtype, shape_of(at), error), at)

    def take(self, take: ir.Take, indices: tuple[Term | None, ...]) -> Term:
        own = self.indices([take.source.axes[dim] for dim in take.dims], indices)
        picked = dict(zip(take.dims, own, strict=True))
        source = self.tiles[take.source].at([picked.get(dim, one) for dim, one in enumerate(indices)])
        pairs = zip(own, take.indices, strict=True)
        places = {one: self.tiles[index].at(indices) for one, index in pairs if one and one in source.free}
        is_one_of_a_dot = terms.has_dot(source) and all(set(one.free) <= set(source.free) for one in places.values())
        if not is_one_of_a_dot and self.carried.isdisjoint(tensors_behind(source)):
            return read(computed("taken", source.free, source), [places.get(one, one) for one in source.free])
        # A loop's variable is in no tensor that could be gathered from, and a dot's gradient is best left in one piece.
        wide = terms.convert(source, i32 if source.dtype == boolean else source.dtype.compute)
        chosen = terms.masked([op("eq", one, place) for one, place in places.items()], wide)
        return terms.convert(terms.summed(places, chosen), source.dtype)

    def combine(self, node: ir.Combine, indices: tuple[Term | None, ...], location: Location | None) -> Term:
        """As a recurrence along its axis, whose first step takes the element as it is."""
        dim, combiner = node.dim, node.combiner
        along = indices[dim] or self.indices([node.sources[0].axes[dim]], indices)[0]
        at = (*indices[:dim], along, *indices[dim + 1 :])
        elements = [self.tiles[source].at(at) for source in node.sources]
        if not along:
            return elements[node.part]
        if (key := (combiner, node.kind, along, *elements)) not in self.recurrences:
            recurrence = self.recurrences[key] = Recurrence(along, node.kind == "reverse", location, is_scan=True)
            order = [*self.scalars, *filter(None, at)]
            others = [one for one in order if one is not along]
            for first, then, element in zip(combiner.firsts, combiner.thens, elements, strict=True):
                variable = recurrence.add("scan", others, terms.literal(0, first.dtype), order.index(along))
                self.tiles |= {first: _Tile(variable.history.element, ()), then: _Tile(element, ())}
            self.body(combiner.body)
            is_first = op("eq", along, op("sub", along.extent, 1) if recurrence.is_reversed else 0)
            # In a branch that is not taken, the steps may make infinities, which must not meet a gradient.
            is_alone = op("or", is_first, op("not", terms.all_of(self.conditions)))
            for variable, element, result in zip(recurrence.variables, elements, combiner.results, strict=True):
                variable.updated = op("where", is_alone, element, self.scalar(result))
        variable = self.recurrences[key].variables[node.part]
        return variable.last.element if node.kind == "reduce" else variable.updated

    def store(self, store: ir.Store) -> None:
        indices = self.indices(store.axes)
        domain = (*self.scalars, *filter(None, indices))
        spanned = {one.extent for one in domain}
        # A store that does not span a tiled loop still happens only if that loop runs.
        runs = [terms.is_not_empty(extent) for _, extent in self.spans.values() if extent not in spanned]
        places = tuple(self.tiles[one].at(indices) for one in store.indices)
        write = Write(domain, tuple(self.in_order), (*self.conditions, *runs), places, store.location)
        self.memory.write(store.tensor, write, self.tiles[store.value].at(indices), adds=store.atomic is not None)
        if store.atomic not in (None, "sum"):
            self.memory.lose(
                store.tensor, NotDerivable(f"pk.atomic_{store.atomic} has no derivative", "", store.location)
            )
        if store.old:
            error = NotDerivable("what this atomic operation gives back may differ from run to run", "", store.location)
            self.define(store.old, self.unknown(store.old, error), self.indices(store.old.axes), store.location)

    @contextmanager
    def under(self, condition: Term) -> Iterator[None]:
        self.conditions.append(condition)
        yield
        self.conditions.pop()

    def branch(self, branch: ir.Branch) -> None:
        condition = self.scalar(branch.condition)
        with self.under(condition):
            self.body(branch.if_true)
        with self.under(op("not", condition)):
            self.body(branch.if_false)
        for merge in branch.merges:
            indices = self.indices(merge.result.axes)
            options = (self.tiles[one].at(indices) for one in (merge.if_true, merge.if_false))
            self.define(merge.result, op("where", condition, *options), indices, branch.location)

    def trip_count(self, loop: ir.Loop) -> Term:
        start, stop = self.scalar(loop.start), self.scalar(loop.stop)
        length = op("sub", stop, start) if loop.step > 0 else op("sub", start, stop)
        count = op("floordiv", op("add", length, abs(loop.step) - 1), abs(loop.step))
        # In a branch that is not taken, a loaded bound may be anything.
        extent = terms.index(count if count.kind == "host" else terms.masked(self.conditions, count)).extent
        self.lifted.index_names.setdefault(extent, loop.index.name)
        if extent.kind != "host":
            self.lifted.ragged.setdefault(extent, loop.location)
        return extent

    def tile_loop(self, loop: ir.Loop, axis: ir.LoopAxis) -> None:
        extent = self.trip_count(loop)
        self.spans[axis] = self.scalar(loop.start), extent
        self.lifted.tiled.add(extent)
        self.tiles |= {carry.inside: self.tiles[carry.initial] for carry in loop.carries}
        self.body(loop.body)
        del self.spans[axis]
        for carry in loop.carries:
            indices = self.indices(carry.result.axes)
            initial, updated = (self.tiles[one].at(indices) for one in (carry.initial, carry.updated))
            if _without_elements(updated, extent) is not _without_elements(initial, extent):
                updated = op("where", terms.is_not_empty(extent), updated, initial)
            self.define(carry.result, updated, indices, loop.location)

    def endless_loop(self, loop: ir.Loop) -> None:
        help = "loop over `range(bound)`, and leave with `break`"
        error = NotDerivable("nothing bounds the steps of this loop, which its gradient must keep", help, loop.location)
        for store in (one for one in ir.walk(loop.body) if isinstance(one, ir.Store)):
            if self.in_order:
                raise error
            self.memory.lose(store.tensor, error)
        for result in (carry.result for carry in loop.carries):
            self.define(result, self.unknown(result, error), self.indices(result.axes), loop.location)

    def scalar_loop(self, loop: ir.Loop, counter: ir.Value) -> None:
        step = terms.index(self.trip_count(loop), self.scalars)
        roles.stepped().add(step.extent)
        outer = tuple(self.scalars)
        self.scalars.append(step)
        self.in_order.append(step)
        self.tiles[counter] = _Tile(op("add", op("mul", step, loop.step), self.scalar(loop.start)), ())
        carried, layouts = [], [self.indices(carry.inside.axes) for carry in loop.carries]
        for carry, indices in zip(loop.carries, layouts, strict=True):
            initial = self.tiles[carry.initial].at(indices)
            carried.append(Carried(carry.inside.name, outer, step, tuple(filter(None, indices)), initial))
            self.define(carry.inside, carried[-1].inside, indices, loop.location)
        self.carried |= {one.tensor for one in carried}
        self.body(loop.body)
        self.carried -= {one.tensor for one in carried}
        self.scalars.pop()
        self.memory.end_loop(self.in_order.pop())
        updates = [self.tiles[carry.updated].at(indices) for carry, indices in zip(loop.carries, layouts, strict=True)]
        stored = [part for contents in self.memory.contents.values() for part in contents.parts()]
        results = close_loop(dict(zip(carried, updates, strict=True)), stored, self.conditions, loop.location)
        for carry, one, indices in zip(loop.carries, carried, layouts, strict=True):
            self.define(carry.result, results[one], indices, loop.location)


def _without_elements(term: Term, extent: Term) -> Term:
    """What it is if `extent` is 0."""

    def rule(part: Term) -> Term:
        if part.kind in terms.REDUCTIONS and part.operands[0].extent is extent:
            return terms.host(identity(part.kind, part.dtype) if part.kind in ("max", "min") else 0, part.dtype)
        return part

    return terms.rewritten(term, rule, {})
