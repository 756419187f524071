"""Splits, merges, reorders and joins the axes of tiles."""

import itertools
from collections.abc import Sequence
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.formulas import Formula, apply, product
from portkit.language.arithmetic import combine, compute, select
from portkit.language.builder import Builder
from portkit.language.promotion import common_axes, selection_dtype
from portkit.language.sizes import canonical, exact_quotient, size_formula
from portkit.language.tile_parts import take, whole_size
from portkit.language.values import (
    Operand,
    TileIndex,
    TileLength,
    axes_of,
    constant,
    describe,
    dims_of,
    format_axes,
    hosted,
    one_dim,
    operand,
)
from portkit.support.errors import SpecError

_REST = ir.WholeAxis(-1)


def _spread(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple) else arguments


def transpose(builder: Builder, x: Any, *axes: Any) -> ir.Value:
    tile = builder.value(operand(x))
    order = _spread(axes) or tuple(reversed(range(len(tile.axes))))
    if len(dims_of(tile, order)) != len(tile.axes):
        raise SpecError(f"{describe(tile)} has {len(tile.axes)} axes to transpose", "name each once, counting from 0")
    return builder.rearrange(tile, [dim % len(order) for dim in order])


def reshape(builder: Builder, x: Any, *shape: Any) -> ir.Value:
    tile = builder.value(operand(x))
    axes = _wanted_axes(builder, tile, _spread(shape))
    # For each place, the tile's dimension that lies there and its new axis. A merge needs places that are then dropped.
    order: list[int | None] = []
    places: list[ir.Axis] = []
    changes: list[tuple[range, list[Formula]]] = []
    for dims, new in _groups(tile.axes, axes):
        room = range(len(order), len(order) + max(len(dims), len(new)))
        order += [*dims, *[None] * (len(room) - len(dims))]
        places += [*new, *[ir.UNIT] * (len(room) - len(new))]
        if [tile.axes[dim] for dim in dims] != new:
            changes.append((room, [whole_size(tile.axes[dim], "a reshape") for dim in dims]))
    picks: dict[int, Operand] = {}
    for room, sizes in changes:
        new_sizes = [whole_size(places[place], "a reshape") for place in room]
        terms = [
            _times(builder, "mul", builder.along(places, place), new_sizes[count + 1 :])
            for count, place in enumerate(room)
            if places[place] != ir.UNIT
        ]
        flat = combine(builder, "add", 0, terms)
        for count, size in enumerate(sizes):
            index = _times(builder, "floordiv", flat, sizes[count + 1 :])
            picks[room[count]] = compute(builder, "mod", index, hosted(size, int)) if count else index
    moved = take(builder, builder.rearrange(tile, order), picks)
    moved = builder.broadcast(moved, tile.dtype, tuple(places))
    kept = iter(place for place, axis in enumerate(places) if axis != ir.UNIT)
    return builder.rearrange(moved, [None if axis == ir.UNIT else next(kept) for axis in axes])


def _times(builder: Builder, operation: str, value: Operand, sizes: Sequence[Formula]) -> Operand:
    return value if (factor := product(list(sizes))) == 1 else compute(builder, operation, value, hosted(factor, int))


def _runs(axes: Sequence[ir.Axis]) -> list[list[int]]:
    """The dimensions of the whole axes before, between and after the loops' tiles."""
    edges = [-1, *(dim for dim, axis in enumerate(axes) if isinstance(axis, ir.LoopAxis)), len(axes)]
    return [[dim for dim in range(a + 1, b) if axes[dim] != ir.UNIT] for a, b in itertools.pairwise(edges)]


def _wanted_axes(builder: Builder, tile: ir.Value, shape: Sequence[Any]) -> list[ir.Axis]:
    axes: list[ir.Axis] = []
    for entry in shape:
        size = None if isinstance(entry, TileIndex | TileLength) else size_formula(entry, "an axis's size")
        if isinstance(size, int) and (size < -1 or (size == -1 and _REST in axes)):
            raise SpecError("a shape may have one -1, and no other negative size", "give the other sizes")
        axes.append(entry.axis if size is None else _REST if size == -1 else builder.axis(size))
    tiled = [axis for axis in tile.axes if isinstance(axis, ir.LoopAxis)]
    missing = [axis for axis in tiled if axis not in axes]
    if len(missing) == 1 and _REST in axes:
        axes[axes.index(_REST)] = missing[0]
    mismatch = SpecError(
        f"{describe(tile)} cannot be reshaped to {format_axes(tuple(axes))}",
        "only whole axes split and merge, and keep their count of elements; name each tile index where its axis is",
    )
    if [axis for axis in axes if isinstance(axis, ir.LoopAxis)] != tiled:
        raise mismatch
    for old, new in zip(_runs(tile.axes), _runs(axes), strict=True):
        total = builder.axis(product([whole_size(tile.axes[dim], "") for dim in old])).size
        given = builder.axis(product([whole_size(axes[dim], "") for dim in new if axes[dim] != _REST])).size
        if any(axes[dim] == _REST for dim in new):
            if (rest := exact_quotient(total, given)) is None:
                builder.require_multiple(total, given, "give sizes whose product divides the count of elements")
            axes[axes.index(_REST)] = builder.axis(apply("//", total, given) if rest is None else rest)
        elif canonical(apply("-", total, given)) != 0:
            if not old or not new:
                raise mismatch
            builder.require(apply("==", total, given), mismatch.diagnostic.message, mismatch.diagnostic.help)
    return axes


def _groups(before: Sequence[ir.Axis], after: Sequence[ir.Axis]) -> list[tuple[list[int], list[ir.Axis]]]:
    """The fewest dimensions that become each run of new axes. A loop's tile is a group of its own."""
    groups: list[tuple[list[int], list[ir.Axis]]] = []
    tiled = [[([dim], [before[dim]])] for dim, axis in enumerate(before) if isinstance(axis, ir.LoopAxis)]
    for dims, run, following in zip(_runs(before), _runs(after), [*tiled, []], strict=True):
        new, tail = [after[dim] for dim in run], list[tuple[list[int], list[ir.Axis]]]()
        while dims and new and before[dims[0]] == new[0]:
            groups.append(([dims.pop(0)], [new.pop(0)]))
        while dims and new and before[dims[-1]] == new[-1]:
            tail.insert(0, ([dims.pop()], [new.pop()]))
        groups += [(dims, new), *tail, *following]
    return groups


def _tiles(builder: Builder, tiles: Any, function: str) -> list[ir.Value]:
    if not isinstance(tiles, tuple) or not tiles:
        raise SpecError(
            f"pk.{function} takes a tuple of tiles, and got {describe(tiles)}", f"write pk.{function}((a, b))"
        )
    dtype = selection_dtype([operand(tile) for tile in tiles], builder.default_float)
    return [builder.convert(tile, dtype) for tile in tiles]


def concatenate(builder: Builder, tiles: Any, axis: Any) -> ir.Value:
    parts = _tiles(builder, tiles, "concatenate")
    if len({len(part.axes) for part in parts}) > 1:
        shapes = " and ".join(format_axes(part.axes) for part in parts)
        raise SpecError(f"pk.concatenate takes tiles of one rank, and got {shapes}", "add an axis with `[:, None]`")
    dim = one_dim(parts[0], axis, "concatenate")
    sizes = [whole_size(part.axes[dim], "pk.concatenate") for part in parts]
    starts: list[Formula] = [0, *itertools.accumulate(sizes, lambda start, size: apply("+", start, size))]
    others = common_axes(*(ir.with_axis(part.axes, dim, ir.UNIT) for part in parts))
    axes = ir.with_axis(others, dim, builder.axis(starts[-1]))
    positions = builder.along(axes, dim)
    joined: Operand | None = None
    for part, start in zip(parts, (hosted(start, int) for start in starts), strict=False):
        index = positions if start == 0 else compute(builder, "sub", positions, start)
        placed = part if part.axes[dim] == ir.UNIT else take(builder, part, {dim: index})
        joined = placed if joined is None else select(builder, compute(builder, "ge", positions, start), placed, joined)
    return builder.broadcast(operand(joined), parts[0].dtype, axes)


def stack(builder: Builder, tiles: Any, axis: Any) -> ir.Value:
    parts = _tiles(builder, tiles, "stack")
    rank = len(common_axes(*map(axes_of, parts)))
    if not -rank - 1 <= constant(axis, int, "`axis`") <= rank:
        raise SpecError(f"tiles of {rank} axes cannot be stacked along axis {axis}", f"give 0 to {rank}")
    dim, raised = axis % (rank + 1), []
    for part in parts:
        order: list[int | None] = [*[None] * (rank - len(part.axes)), *range(len(part.axes))]
        raised.append(builder.rearrange(part, [*order[:dim], None, *order[dim:]]))
    return concatenate(builder, tuple(raised), dim)
