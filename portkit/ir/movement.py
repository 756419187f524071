"""What the nodes that move a tile's elements mean in NumPy, for the interpreter and for the checker's oracle."""

from collections.abc import Iterator, Sequence

import numpy as np

from portkit.ir.operations import Array


def take(source: Array, dims: Sequence[int], indices: Sequence[Array], shape: Sequence[int]) -> Array:
    if not source.size:
        return np.zeros(shape, source.dtype)
    places: list[Array] = list(np.indices(source.shape, sparse=True))
    for dim, index in zip(dims, indices, strict=True):
        places[dim] = np.clip(index, 0, source.shape[dim] - 1)
    return np.broadcast_to(source[tuple(places)], shape)


def argsort(source: Array, dim: int, descending: bool) -> Array:
    if not descending:
        return np.argsort(source, dim, kind="stable")
    return np.asarray(source.shape[dim] - 1 - np.flip(np.argsort(np.flip(source, dim), dim, kind="stable"), dim))


def scan_steps(length: int, is_reversed: bool) -> Iterator[tuple[Array, Array]]:
    """Sklansky's scan. At each step, the positions that change, and for each the one whose total comes before it."""
    for span in (1 << level for level in range(max(length - 1, 0).bit_length())):
        places = np.flatnonzero((np.arange(length) & span == 0) == is_reversed)
        partners = places // span * span + (span if is_reversed else -1)
        yield places[partners < length], partners[partners < length]
