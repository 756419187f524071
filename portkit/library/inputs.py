"""Random arguments for the library's cases."""

from typing import Any, TypeAlias

import numpy as np

from portkit.ir.dtypes import DTYPES
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array

Arguments: TypeAlias = dict[str, Any]


def normal(rng: np.random.Generator, dtype: str, *shape: int, scale: float = 1.0) -> Array:
    return convert(rng.standard_normal(shape, np.float32) * np.float32(scale), DTYPES[dtype])


def positive(rng: np.random.Generator, dtype: str, *shape: int, scale: float = 1.0) -> Array:
    """From half of `scale` to one and a half times it."""
    return convert(rng.uniform(0.5, 1.5, shape) * scale, DTYPES[dtype])


def run_starts(rng: np.random.Generator, runs: int, total: int) -> Array:
    """Cuts `total` items into runs of random lengths. With three runs or more, one is empty."""
    if total and not runs:
        raise ValueError("every item must be in a run")
    cuts = np.sort(rng.integers(total + 1, size=runs + 1))
    cuts[0], cuts[-1] = 0, total
    if runs >= 3:
        cuts[2] = cuts[1]
    return cuts.astype(np.int32)
