"""Whether tensors share elements, decided from addresses and strides without touching their memory."""

import functools
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from portkit.runtime.arrays import Operand

# The exact question is NP-complete. Past this much search, sharing is assumed.
_MAX_WORK = 1_000_000
_BASE = 1 << 60


@functools.lru_cache(maxsize=256)
def overlap(first: Operand, second: Operand, distance: int) -> bool:
    """`distance` is the second's address less the first's."""
    return _share(_outline(first, 0), _outline(second, distance))


def overlaps_itself(operand: Operand) -> bool:
    if 0 in operand.shape:
        return False
    # If two indices meet, so do two that are 0 up to the first axis on which they differ, and one is 0 there too.
    outline = _outline(operand, 0)
    return any(
        _share(outline[(0,) * axis + (slice(1),)], outline[(0,) * axis + (slice(1, None),)])
        for axis in range(outline.ndim)
    )


def _outline(operand: Operand, offset: int) -> NDArray[Any]:
    """An array with the operand's strides at a made-up address, which must never be read."""
    interface = {
        "version": 3,
        "typestr": f"|V{operand.dtype.bytes}",
        "shape": operand.shape,
        "strides": operand.byte_strides,
        "data": (_BASE + offset, True),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def _share(first: NDArray[Any], second: NDArray[Any]) -> bool:
    solve: Any = np.shares_memory
    try:
        return bool(solve(first, second, _MAX_WORK))
    except (np.exceptions.TooHardError, OverflowError):
        return True
