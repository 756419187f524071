"""Picking, sorting and general scans on intervals."""

from collections.abc import Callable, Sequence

import numpy as np

from portkit.checking.oracle.intervals import Interval, finite, loosen, point
from portkit.ir import movement
from portkit.ir import nodes as ir
from portkit.ir.operations import Array

Combine = Callable[[Sequence[Interval], Sequence[Interval]], Sequence[Interval]]


def take(node: ir.Take, source: Interval, indices: Sequence[Interval], shape: Sequence[int]) -> Interval:
    tile = source.map(lambda end: movement.take(end, node.dims, [index.low for index in indices], shape))
    for index in indices:
        tile = tile.forget(index.varies)
    return tile


def argsort(node: ir.ArgSort, source: Interval, shape: Sequence[int]) -> Interval:
    """A place in the order is certain if rounding cannot take another element past the one that is there."""
    dim, kept = node.dim, tuple(map(slice, shape))
    order = movement.argsort(source.low, dim, node.descending)
    if source.is_exact:
        return point(order[kept])
    ordered = source.map(lambda end: np.take_along_axis(end, order, dim).astype(np.float64))
    ordered = ordered.map(lambda end: np.flip(end, dim)) if node.descending else ordered
    varies = np.take_along_axis(source.varies, np.flip(order, dim) if node.descending else order, dim)
    low, high = (np.where(np.isnan(end), np.inf, end) for end in (ordered.low, ordered.high))

    def overtaken(others: Array) -> Array:
        """Whether any of `others` that comes earlier may be as great, or any that comes later as small."""
        greatest = np.fmax.accumulate(np.where(others, high, np.nan), dim)
        least = np.flip(np.fmin.accumulate(np.flip(np.where(others, low, np.nan), dim), dim), dim)
        places = np.indices(low.shape)[dim]
        before = (np.roll(greatest, 1, dim) >= low) & (places > 0)
        return np.asarray(before | ((np.roll(least, -1, dim) <= high) & (places < low.shape[dim] - 1)))

    unsure = np.where(varies, overtaken(np.ones_like(varies)), overtaken(varies))
    unsure |= source.unknown.any(dim, keepdims=True)
    unsure = np.flip(unsure, dim) if node.descending else unsure
    return Interval(np.where(unsure, 0, order)[kept], np.where(unsure, order.shape[dim] - 1, order)[kept])


def scan(node: ir.Combine, sources: Sequence[Interval], combine: Combine, shape: Sequence[int]) -> Interval:
    parts = [Interval(*(np.moveaxis(end, node.dim, 0).copy() for end in (one.low, one.high))) for one in sources]
    length = len(parts[0].low)
    for places, partners in movement.scan_steps(length, node.kind == "reverse"):
        sides = ([Interval(part.low[at], part.high[at]) for part in parts] for at in (partners, places))
        for part, combined in zip(parts, combine(*sides), strict=True):
            part.low[places], part.high[places] = combined.low, combined.high
    tile = parts[node.part].map(lambda end: np.moveaxis(end, 0, node.dim))
    if node.kind == "reduce":
        tile = tile.map(lambda end: movement.take(end, [node.dim], [np.array(length - 1)], shape))
    # A long axis is combined a chunk at a time, which rounds in other places.
    return loosen(tile, absolute=finite(tile.high - tile.low)) if tile.is_float else tile
