"""Writes terms as the spec language's expressions on tiles."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from portkit.differentiation import roles, terms
from portkit.differentiation.lifting import Lifted
from portkit.differentiation.listing import Block, Listing
from portkit.differentiation.masks import Limit, limits
from portkit.differentiation.parameters import Names
from portkit.differentiation.places import from_linear, linear
from portkit.differentiation.terms import Tensor, Term
from portkit.ir.building import identity
from portkit.ir.dtypes import DType

_INFIX = {
    **{name: symbol for name, symbol in terms.ON_HOST.items() if not symbol.isalpha()},
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
    "pow": "**",
}
_FOLDS = {"max": "max", "min": "min", "argmax": "max"}
_PREFIX = {"neg": "-", "not": "~"}


@dataclass(frozen=True, eq=False)
class Loop:
    """Of a grid, or within one."""

    name: str
    is_tiled: bool
    block: Block


# An index that has no loop is a whole axis.
Loops: TypeAlias = Mapping[Term, Loop]
Order: TypeAlias = Sequence[Term]


@dataclass(frozen=True)
class _Running:
    """A reduction that a loop in `block` works out. An argmax has two variables: the maximum, and its place."""

    term: Term
    order: Order
    variables: list[str]
    block: Block


def axes_of(indices: Order, loops: Loops) -> list[Term]:
    return [one for one in indices if one not in loops or loops[one].is_tiled]


class TileWriter:
    """For one grid. Each value goes in the outermost loop that has all of its indices."""

    def __init__(self, lifted: Lifted, names: Names) -> None:
        self.lifted, self.names, self.listing, self.root = lifted, names, Listing(names.taken), Block()
        self._written: dict[object, str] = {}

    def is_scalar(self, index: Term, *bodies: Term) -> bool:
        """Whether the index is better taken one at a time."""
        is_stepped = index.extent in roles.stepped()
        return any(
            index in roles.bounding(body) | roles.batched(body) or (is_stepped and index in roles.shifting(body))
            for body in bodies
        )

    def index_name(self, index: Term) -> str:
        return self.listing.name(self.lifted.index_names.get(index.extent, "i").rstrip("_0123456789") or "i")

    def open_loop(self, index: Term, is_tiled: bool, outer: Block, loops: Loops, bounds: str = "") -> Loop:
        """The caller adds its block to `outer` once that is written."""
        name, bounds = self.index_name(index), bounds or self.tile(index.extent, (), loops)
        header = f"for {name} in {'pk.tiles' if is_tiled else 'range'}({bounds})"
        return Loop(name, is_tiled, Block(header, outer.depth + 1))

    def declare(self, term: Term, order: Order, loops: Loops, text: str) -> None:
        self._written[_key(term, axes_of(order, loops), loops)] = text

    def filled(self, order: Order, loops: Loops, value: str, dtype: DType) -> str:
        axes = "".join(f"{loops[x].name if x in loops else self.size(x)}, " for x in axes_of(order, loops))
        return f"pk.full({axes}value={value}, dtype=pk.{dtype})"

    def size(self, index: Term) -> str:
        if index.is_ragged:
            raise self.lifted.scan_in_ragged_loop([index.extent])
        return self.names.formula(index.extent.detail)

    def aligned(self, term: Term, order: Order, loops: Loops) -> str:
        """It broadcasts to a tile over `order`."""
        text, axes = self.tile(term, order, loops), axes_of(order, loops)
        marks = [":" if one in term.free else "None" for one in axes]
        marks = marks[marks.index(":") :] if ":" in marks else []
        return f"{text}[{', '.join(marks)}]" if "None" in marks else text

    def tile(self, term: Term, order: Order, loops: Loops) -> str:
        """Its axes are those of `order` that it has."""
        if term.kind == "host":
            return f"({self.names.formula(term.detail)})"
        if term.kind == "index":
            loop = loops.get(term)
            return f"{loop.name}{'.index' * loop.is_tiled}" if loop else f"pk.arange({self.size(term)})"
        own = [one for one in axes_of(order, loops) if one in term.free]
        if (key := _key(term, own, loops)) not in self._written:
            if self.needs_loop(term, loops):
                self.write_loops([(term, own)], loops)
            else:
                text, name = self.expression(term, own, loops), self.lifted.names.get(term, "")
                self._written[key] = self.listing.value(self.block_for([term], loops), text, name)
        return self._written[key]

    def typed(self, term: Term, order: Order, loops: Loops) -> str:
        """A number on its own would take its dtype from elsewhere."""
        text = self.aligned(term, order, loops)
        return self.filled((), loops, text, term.dtype) if term.kind == "host" else text

    def expression(self, term: Term, order: Order, loops: Loops) -> str:
        kind, operands = term.kind, term.operands
        if kind == "load":
            return self.load(term.detail, operands, order, loops)
        if along := term.runs_along:
            return self.swept(term, along, order, {one: loop for one, loop in loops.items() if one is not along})
        if kind == "cast" and operands[0].number is not None and term.dtype.compute == operands[0].dtype:
            return self.filled((), loops, self.tile(operands[0], (), loops), term.dtype)
        if kind in ("cast", "bitcast"):
            return f"{self.typed(operands[0], order, loops)}.{'to' if kind == 'cast' else 'view'}(pk.{term.dtype})"
        texts, first = [self.aligned(one, order, loops) for one in operands], int(kind == "where")
        if all(one.kind == "host" for one in operands[first:]):
            texts[first] = self.typed(operands[first], order, loops)
        if kind in _INFIX:
            return f" {_INFIX[kind]} ".join(texts)
        return f"{_PREFIX[kind]}{texts[0]}" if kind in _PREFIX else f"pk.{kind}({', '.join(texts)})"

    def swept(self, term: Term, along: Term, order: Order, loops: Loops) -> str:
        """Over the whole axis, or over the tile that `loops` has for it."""
        if term.kind in terms.SCANS:
            return self.scan(term, order.index(along), order, loops)
        if term.kind == "argsort":
            body, place = term.arguments
            tile = self.tile(body, [along if one is place else one for one in order], loops)
            if place.extent is along.extent:
                return f"pk.argsort({tile}, axis={order.index(place)}, descending={term.detail})"
            return f"pk.topk({tile}, {self.size(place)}, axis={order.index(place)})[1]"
        kind, body = term.kind, term.arguments[0]
        if kind == "dot":
            if product := self.matmul(term, along, order, loops):
                return product
            kind, body = "sum", terms.op("mul", *(terms.convert(one, term.dtype) for one in term.arguments))
        if along not in axes_of([along], loops):
            return self.aligned(body, order, loops)
        later = [one for one in body.free[body.free.index(along) :] if one in order]
        axis = min(map(order.index, later), default=len(order))
        return f"pk.{kind}({self.tile(body, [*order[:axis], along, *order[axis:]], loops)}, axis={axis})"

    def scan(self, term: Term, axis: int, order: Order, loops: Loops) -> str:
        tiles = ", ".join(self.typed(one, order, loops) for one in term.arguments)
        options = f"axis={axis}" + ", reverse=True" * term.detail
        if term.kind == "linear_scan":
            return f"pk.scan({self.names.helper('compose')}, ({tiles}), {options})[1]"
        return (
            f"pk.scan({self.names.helper('add')}, {tiles}, {options})"
            if term.detail
            else f"pk.cumsum({tiles}, {options})"
        )

    def matmul(self, term: Term, along: Term, order: Order, loops: Loops) -> str | None:
        left, right = term.arguments
        if order and order[0] not in left.free:
            left, right = right, left
        rows, columns = ([one for one in order if one in operand.free] for operand in (left, right))
        if not axes_of([along], loops) or len(rows) > 1 or len(columns) > 1 or [*rows, *columns] != list(order):
            return None
        precision = f", precision={term.detail!r}" * (term.detail != "exact")
        return (
            f"pk.dot({self.tile(left, [*rows, along], loops)}, {self.tile(right, [along, *columns], loops)}{precision})"
        )

    def block_for(self, values: Sequence[Term], loops: Loops) -> Block:
        blocks = (loops[one].block for value in values for one in value.free if one in loops)
        return max(blocks, key=lambda block: block.depth, default=self.root)

    def limits(self, term: Term, loops: Loops) -> tuple[Limit, ...]:
        # The compiler makes one online pass of a dot and the maximum that it needs, if it is left the loop.
        if any(part.runs_along is term.runs_along for part in terms.parts_of(*term.arguments)):
            return ()
        found = limits(term, lambda one: not axes_of([one], loops) and one is not term.runs_along)
        return tuple(limit for limit in found if limit.other in loops)

    def needs_loop(self, term: Term, loops: Loops) -> bool:
        """Otherwise a reduction takes its axis whole, and the compiler makes the loop."""
        along = term.runs_along
        if not along or term.kind == "argsort" or any(along in roles.scanned(one) for one in (term, *term.arguments)):
            return False
        return along.is_ragged or self.is_stepwise(term) or bool(self.limits(term, loops))

    def is_stepwise(self, term: Term) -> bool:
        if term.kind == "dot":
            return any(term.operands[0] in roles.bounding(one) for one in term.arguments)
        return self.is_scalar(term.operands[0], *term.arguments)

    def write_loops(self, wanted: Sequence[tuple[Term, Order]], loops: Loops) -> None:
        """Reductions that need loops, none of them inside another. Those that can share one do."""
        sums = []
        for term, order in wanted:
            block, dtype = self.block_for([term], loops), term.arguments[0].dtype.compute
            start = self.names.formula(identity(_FOLDS.get(term.kind, "sum"), dtype))
            name = self.lifted.names.get(term, "total")
            variables = [self.listing.value(block, self.filled(order, loops, start, dtype), name)]
            if term.kind == "argmax":
                variables.append(self.listing.value(block, self.filled(order, loops, "0", term.dtype), "place"))
            self.declare(term, order, loops, variables[-1])
            sums.append(_Running(term, order, variables, block))
        self.accumulate(sums, loops)

    def accumulate(self, sums: Sequence["_Running"], loops: Loops) -> None:
        groups = defaultdict(list)
        for one in sums:
            groups[one.block, one.term.operands[0], self.is_stepwise(one.term), self.limits(one.term, loops)].append(
                one
            )
        for (block, along, is_stepwise, found), members in groups.items():
            loop = self.open_loop(along, not is_stepwise, block, loops, self.bounds(along, found, loops))
            inner, nested = {**loops, along: loop}, []
            for one in members:
                body = one.term.arguments[0]
                if (
                    one.term.kind == "sum"
                    and is_stepwise
                    and body.kind in ("sum", "dot")
                    and self.needs_loop(body, inner)
                ):
                    nested.append(replace(one, term=body, block=loop.block))
                else:
                    self.step(one, loop, inner)
            self.accumulate(nested, inner)
            block.lines.append(loop.block)

    def bounds(self, along: Term, found: Sequence[Limit], loops: Loops) -> str:
        first, end = "0", self.tile(along.extent, (), loops)
        for limit in found:
            offset = f" + {self.tile(limit.offset, (), loops)}" * (limit.offset.number != 0)
            if limit.is_upper:
                end = f"min({end}, {loops[limit.other].name}.stop{offset})"
            else:
                first = f"max({first}, {loops[limit.other].name}.start{offset})"
        return end if first == "0" else f"{first}, {end}"

    def step(self, running: "_Running", loop: Loop, loops: Loops) -> None:
        term, order, (result, *others) = running.term, running.order, running.variables
        along, lines = term.operands[0], loop.block.lines
        part = self.swept(replace(term, kind="max") if others else term, along, order, loops)
        for place in others:
            part = self.listing.value(loop.block, part, "top")
            found = f"{loop.name}.start + {self.swept(term, along, order, loops)}" if loop.is_tiled else loop.name
            lines.append(f"{place} = pk.where({part} > {result}, {found}, {place})")
        fold = _FOLDS.get(term.kind)
        lines.append(f"{result} = pk.{fold}imum({result}, {part})" if fold else f"{result} += {part}")

    def load(self, tensor: Tensor, places: Order, order: Order, loops: Loops) -> str:
        name = self.names.tensor(tensor)
        for arranged, turn in ((order, ""), (order[::-1], ".T")):
            if (items := self.subscript(tensor, places, arranged, loops)) is not None:
                return f"{name}[{', '.join(items) or '()'}]{turn}"
        return f"pk.gather({name}, {self.paired(places, order, loops)})"

    def subscript(self, tensor: Tensor, places: Order, order: Order, loops: Loops) -> list[str] | None:
        """None unless each place brings its own axis, in that order."""
        spans = [axes_of(place.free, loops) for place in places]
        if any(len(span) > 1 for span in spans) or [one for span in spans for one in span] != axes_of(order, loops):
            return None
        items = []
        for place, span, size in zip(places, spans, tensor.shape, strict=True):
            parts, loop = linear(place), loops.get(span[0]) if span else None
            if place.kind == "index" and span and not loop and place.extent is size and self.names.is_plain(size):
                items.append(":")
            elif loop and parts.pop(span[0], None) == 1 and not axes_of(from_linear(parts).free, loops):
                items.append(f"{loop.name} + {self.tile(from_linear(parts), (), loops)}" if parts else loop.name)
            else:
                items.append(self.place(place, span, loops))
        return items

    def paired(self, places: Order, order: Order, loops: Loops) -> str:
        return f"({''.join(f'{self.place(place, order, loops)}, ' for place in places)})"

    def place(self, place: Term, order: Order, loops: Loops) -> str:
        tidy = from_linear(linear(place))
        tidy = tidy if set(tidy.free) == set(place.free) else place
        # The frontend refuses an index that it can see to be negative.
        return (self.aligned if (tidy.number or 0) >= 0 and tidy.number is not None else self.typed)(tidy, order, loops)


def _key(term: Term, order: Order, loops: Loops) -> object:
    return term, tuple(order), tuple(loops.get(one) for one in term.free)
