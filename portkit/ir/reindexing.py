"""Works a tile out again at other positions, in place of picking elements from it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeAlias

from portkit.ir import nodes as ir
from portkit.ir.building import spanned_axes
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values

# Each is done again for every tile that is picked from the result.
_MOST_LOADS, _MOST_STEPS = 3, 48
# For each of a tile's dimensions: the dimension of the result that it stays as, or the positions to pick.
_View: TypeAlias = tuple[int | ir.Value, ...]
Definitions: TypeAlias = dict[ir.Value, ir.Expression]
Keep: TypeAlias = Callable[[ir.Take, tuple[ir.Axis, ...], Definitions], bool]


def without_takes(grid: ir.Grid, keep: Keep = lambda *_: False) -> ir.Grid:
    """A `Take` of what is made of loads becomes loads at its indices, unless `keep`. One of another becomes one."""
    statements = list(ir.walk(grid.body))
    if not any(isinstance(one, ir.Let) and isinstance(one.expression, ir.Take) for one in statements):
        return grid
    written = {store.tensor for store in statements if isinstance(store, ir.Store)}
    return replace(grid, body=without_dead_values(_Reindexer(written, keep).body(grid.body)))


class _Reindexer(Copier):
    def __init__(self, written: Collection[ir.Tensor], keep: Keep) -> None:
        super().__init__()
        self.written, self.keep, self.rank = written, keep, 0
        self.definitions: Definitions = {}
        self.made: dict[tuple[ir.Value, _View], ir.Value] = {}

    def new_value(self, expression: ir.Expression, like: ir.Value, axes: tuple[ir.Axis, ...]) -> ir.Value:
        value = self.writer.let(expression, like.dtype, axes, like.name)
        self.definitions[value] = expression
        return value

    def let(self, let: ir.Let) -> None:
        take, axes = self.expression(let.expression), let.result.axes
        if not isinstance(take, ir.Take):
            self.values[let.result] = self.new_value(take, let.result, axes)
            return
        picks = dict(zip(take.dims, take.indices, strict=True))
        view, self.rank, self.made = tuple(picks.get(dim, dim) for dim in range(len(axes))), len(axes), {}
        source, view = self.behind_takes(take.source, view)
        can_repeat = self.can_repeat(source, view) and not self.keep(take, axes, self.definitions)
        tile = self.at(source, view) if can_repeat or not _picked(source, view) else self.taken(source, view)
        self.values[let.result] = tile if tile.axes == axes else self.new_value(ir.Broadcast(tile), tile, axes)

    def behind_takes(self, value: ir.Value, view: _View) -> tuple[ir.Value, _View]:
        match self.definitions.get(value):
            case ir.Rearrange(source, order):
                return self.behind_takes(source, _through(order, source, view))
            case ir.Take(source, dims, indices) if all(self.can_repeat(index, view) for index in indices):
                picks = {dim: self.at(index, view) for dim, index in zip(dims, indices, strict=True)}
                return self.behind_takes(source, tuple(picks.get(dim, own) for dim, own in enumerate(view)))
        return value, view

    def can_repeat(self, tile: ir.Value, whole: _View) -> bool:
        pending, seen, loads = [(tile, whole)], set[tuple[ir.Value, _View]](), 0
        while pending and len(seen) <= _MOST_STEPS:
            value, view = item = pending.pop()
            if item in seen or not _picked(value, view):
                continue
            seen.add(item)
            match expression := self.definitions.get(value):
                case ir.Rearrange(source, order):
                    pending.append((source, _through(order, source, view)))
                case ir.Load(tensor, indices) if tensor not in self.written:
                    loads += 1
                    pending += ((index, view) for index in indices)
                case ir.Positions() | ir.Broadcast() | ir.Elementwise() | ir.Cast() | ir.Bitcast():
                    pending += ((operand, view) for operand in ir.operands(expression))
                case _:
                    return False
        return not pending and loads <= _MOST_LOADS

    def at(self, value: ir.Value, view: _View) -> ir.Value:
        """A scalar, or a tile of the result's rank."""
        if value.axes and (value, view) not in self.made:
            self.made[value, view] = self.repeated(value, view) if _picked(value, view) else self.placed(value, view)
        return self.made.get((value, view), value)

    def repeated(self, value: ir.Value, view: _View) -> ir.Value:
        match expression := self.definitions[value]:
            case ir.Positions():
                return _picked(value, view)[0]
            case ir.Rearrange(source, order):
                return self.at(source, _through(order, source, view))
            case ir.Broadcast(source):
                return self.at(source, view)
        operands = [self.at(operand, view) for operand in ir.operands(expression)]
        return self.new_value(ir.with_operands(expression, operands), value, spanned_axes(operands))

    def placed(self, value: ir.Value, view: _View, rank: int | None = None) -> ir.Value:
        dims = {place: dim for dim, place in enumerate(view) if value.axes[dim] != ir.UNIT}
        return self.rearranged(value, tuple(dims.get(place) for place in range(rank or self.rank)))

    def rearranged(self, value: ir.Value, order: tuple[int | None, ...]) -> ir.Value:
        axes = tuple(ir.UNIT if dim is None else value.axes[dim] for dim in order)
        if axes == value.axes and all(dim in (place, None) for place, dim in enumerate(order)):
            return value
        return self.new_value(ir.Rearrange(value, order), replace(value, name=""), axes)

    def taken(self, source: ir.Value, view: _View) -> ir.Value:
        """Each picked dimension needs a place that no other has: where its index varies, or else a new last one."""
        picks, places = _picked(source, view), list(view)
        used = [place for place, axis in zip(view, source.axes, strict=True) if axis != ir.UNIT]
        free = [place for place in range(self.rank + len(picks)) if place not in used]
        for dim, index in picks.items():
            varying = (place for place in free if place < len(index.axes) and index.axes[place] != ir.UNIT)
            free.remove(place := next(varying, free[0]))
            places[dim] = place
        dims = tuple(place for dim, place in enumerate(places) if dim in picks and isinstance(place, int))
        rank = max(self.rank, max(dims) + 1)
        padding = (*range(self.rank), *[None] * (rank - self.rank))
        indices = tuple(self.rearranged(index, padding) if index.axes else index for index in picks.values())
        moved = self.placed(source, tuple(places), rank)
        kept = replace(moved, axes=tuple(ir.UNIT if dim in dims else axis for dim, axis in enumerate(moved.axes)))
        tile = self.new_value(ir.Take(moved, dims, indices), kept, spanned_axes([kept, *indices]))
        return self.rearranged(tile, tuple(range(self.rank)))


def _picked(value: ir.Value, view: _View) -> dict[int, ir.Value]:
    pairs = enumerate(zip(value.axes, view, strict=False))
    return {dim: index for dim, (axis, index) in pairs if axis != ir.UNIT and isinstance(index, ir.Value)}


def _through(order: tuple[int | None, ...], source: ir.Value, view: _View) -> _View:
    """A dimension that is dropped is UNIT, so its entry is never read."""
    return tuple(view[order.index(dim)] if dim in order else 0 for dim in range(len(source.axes)))
