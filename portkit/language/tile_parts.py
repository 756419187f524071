"""Subscripts of tiles: reading a part, replacing a part, and picking elements."""

from collections.abc import Mapping
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import f32, f64, i64
from portkit.ir.formulas import Apply, Formula, apply
from portkit.language import indexing
from portkit.language.arithmetic import combine, compute, select
from portkit.language.builder import Builder
from portkit.language.indexing import WHOLE
from portkit.language.promotion import common_axes, own_dtype
from portkit.language.sizes import canonical, is_never_negative, size_formula
from portkit.language.values import (
    Known,
    Operand,
    describe,
    dims_of,
    format_axis,
    formula_of,
    hosted,
    integer,
    one_dim,
    operand,
)
from portkit.support.errors import SpecError

_BACKWARDS = slice(None, None, -1)


def whole_size(axis: ir.Axis, doing: str) -> Formula:
    if isinstance(axis, ir.LoopAxis):
        name = format_axis(axis)
        raise SpecError(
            f"{doing} needs a whole axis, and `{name}` is a loop's tile, whose length the schedule decides",
            f"index the tensor with `:` in place of `{name}`; a whole axis may have any length",
        )
    return axis.size


def take(builder: Builder, tile: ir.Value, picks: Mapping[int, Operand]) -> ir.Value:
    """The indices are scalars or have the tile's rank. One that is out of range gives any value."""
    indices = tuple(builder.convert(index, i64) for index in picks.values())
    kept = tuple(ir.UNIT if dim in picks else axis for dim, axis in enumerate(tile.axes))
    axes = common_axes(kept, *(index.axes for index in indices))
    return builder.let(ir.Take(tile, tuple(picks), indices), tile.dtype, axes) if picks else tile


def _or_zero(builder: Builder, tile: ir.Value, unsure: list[tuple[ir.Value, Formula]]) -> ir.Value:
    if not unsure:
        return tile
    inside = indexing.in_range(builder, *zip(*unsure, strict=True))
    return builder.value(select(builder, inside, tile, builder.convert(0, tile.dtype)))


def part(builder: Builder, tile: ir.Value, subscript: Any) -> ir.Value:
    """Each index brings its own axes, as in a tensor's subscript."""
    items, dims = indexing.expand_subscript(subscript, len(tile.axes), describe(tile)), iter(range(len(tile.axes)))
    indexing.refuse_ambiguous(items)
    # For each place: the tile's dimension that lies there. A scalar index has a place until the end.
    order: list[int | None] = []
    placed: dict[int, tuple[ir.Value, Formula | None]] = {}
    for item in items:
        dim = None if item is None else next(dims)
        if dim is None or item == WHOLE:
            order.append(dim)
        elif not (type(item) is int and item == 0 and tile.axes[dim] == ir.UNIT):
            index, limit = _index(builder, item, whole_size(tile.axes[dim], "a part of a tile"))
            placed[len(order)] = index, limit
            order += [dim, *[None] * (len(index.axes) - 1)]
    picks, unsure = {}, []
    for first, (index, limit) in placed.items():
        own = [place - first if 0 <= place - first < len(index.axes) else None for place in range(len(order))]
        picks[first] = builder.rearrange(index, own) if index.axes else index
        unsure += [] if limit is None else [(picks[first], limit)]
    taken = _or_zero(builder, take(builder, builder.rearrange(tile, order), picks), unsure)
    return builder.rearrange(taken, [place for place in range(len(order)) if place not in picks or picks[place].axes])


def _index(builder: Builder, item: Any, size: Formula) -> tuple[ir.Value, Formula | None]:
    """With the size to test it against, unless it is surely in range."""
    if item == _BACKWARDS:
        return builder.value(_mirrored(builder, builder.positions(ir.WholeAxis(size)), size)), None
    if not isinstance(item, slice):
        if type(item) is int and isinstance(size, int) and item >= size:
            raise SpecError(f"the index {item} is past the end of an axis of {size}", "positions count from 0")
        return indexing.index_value(builder, item), None if type(item) is int and isinstance(size, int) else size
    index = builder.convert(indexing.slice_positions(builder, item, hosted(size, int)), i64)
    start = size_formula(item.start or 0, "a slice's start")
    stop = size if item.stop is None else size_formula(item.stop, "a slice's end")
    is_share = isinstance(stop, Apply) and stop.operator == "//" and stop.operands[0] == size
    slack = 0 if is_share else canonical(apply("-", size, stop))
    is_sure = all(is_never_negative(formula, builder.never_negative) for formula in (start, slack))
    return index, None if is_sure else size


def _mirrored(builder: Builder, positions: ir.Value, size: Formula) -> Operand:
    return compute(builder, "sub", hosted(apply("-", size, 1), int), positions)


def with_part(builder: Builder, tile: ir.Value, subscript: Any, source: Any) -> ir.Value:
    """The tile after `tile[subscript] = source`. It keeps its dtype, but for f32 that is given f64."""
    items = indexing.expand_subscript(subscript, len(tile.axes), describe(tile))
    if any(not isinstance(item, slice | int | Known | ir.Value) or getattr(item, "axes", ()) for item in items):
        raise SpecError(
            "a part of a tile that is assigned to is picked by scalars and slices alone",
            "choose other elements with `pk.where`, or store to a tensor",
        )
    tests: list[Operand] = []
    picks: dict[int, Operand] = {}
    shape: dict[int, ir.Axis] = {}
    for dim, (item, axis) in enumerate(zip(items, tile.axes, strict=True)):
        if item == WHOLE:
            shape[dim] = axis
            continue
        size, positions = hosted(whole_size(axis, "a part of a tile"), int), builder.along(tile.axes, dim)
        if not isinstance(item, slice):
            tests.append(compute(builder, "eq", positions, _index(builder, item, formula_of(size))[0]))
            continue
        start, step, shape[dim] = indexing.slice_parts(builder, item, size)
        offset = compute(builder, "sub", positions, start)
        picks[dim] = offset if step == 1 else compute(builder, "floordiv", offset, step)
        tests.append(indexing.in_range(builder, [picks[dim]], [whole_size(shape[dim], "a slice")]))
        tests += [compute(builder, "eq", compute(builder, "mod", offset, step), 0)] if step > 1 else []
    dtype = f64 if (tile.dtype, own_dtype(operand(source))) == (f32, f64) else tile.dtype
    value = indexing.fit(
        builder, builder.convert(operand(source), dtype), tuple(shape.values()), "this part of the tile"
    )
    if value.axes:
        value = builder.rearrange(
            value, [list(shape).index(dim) if dim in shape else None for dim in range(len(items))]
        )
        value = take(builder, value, {dim: index for dim, index in picks.items() if value.axes[dim] != ir.UNIT})
    if tests:
        value = builder.value(select(builder, combine(builder, "and", tests[0], tests[1:]), value, tile))
    return builder.broadcast(value, dtype, tile.axes)


def take_along_axis(builder: Builder, x: Any, indices: Any, axis: Any) -> ir.Value:
    tile, index = builder.value(operand(x)), builder.convert(integer(indices, "pk.take_along_axis's index"), i64)
    dim = one_dim(tile, axis, "take_along_axis")
    size = whole_size(tile.axes[dim], "pk.take_along_axis")
    if len(index.axes) != len(tile.axes):
        raise SpecError(
            f"pk.take_along_axis needs indices with as many axes as {describe(tile)}, and got {describe(index)}",
            "add an axis with `[:, None]`",
        )
    return _or_zero(builder, take(builder, tile, {dim: index}), [(index, size)])


def flip(builder: Builder, x: Any, axis: Any) -> ir.Value:
    tile = builder.value(operand(x))
    sizes = {dim: whole_size(tile.axes[dim], "pk.flip") for dim in dims_of(tile, axis)}
    return take(builder, tile, {dim: _mirrored(builder, builder.along(tile.axes, dim), n) for dim, n in sizes.items()})
