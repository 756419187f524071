"""When two results count as the same."""

from collections.abc import Sequence

import numpy as np

from portkit.ir import nodes as ir
from portkit.ir.operations import Array
from portkit.runtime.kernel import Kernel
from portkit.translators.lift.writing.files import compiled

# By the narrowest float that a kernel has. Sums in another order, and fast intrinsics, lose more than one rounding.
_TOLERANCES = {"f64": 1e-10, "f32": 1e-4, "f16": 4e-3, "bf16": 3e-2}
_NUDGE_ULPS = 4


def tolerance_of(kernel: Kernel) -> float:
    """A spec that rounds to fewer bits than its outputs have is not excused for that."""
    program = compiled(kernel)
    dtypes = {each.dtype.name for each in program.tensors if each.role != "input" or each.dtype.bytes >= 4}
    lets = (each for grid in program.grids for each in ir.walk(grid.body) if isinstance(each, ir.Let))
    dtypes |= {"f32"} & {each.result.dtype.name for each in lets}
    return max(_TOLERANCES.get(name, 0) for name in dtypes)


def nudged(array: Array, seed: int) -> Array:
    """Each f32 or f64 element moved by a few units in its last place."""
    if array.dtype not in (np.float32, np.float64):
        return array
    signs = np.random.default_rng(seed).integers(0, 2, array.shape, np.int8) * 2 - 1
    return np.asarray(array + signs * _NUDGE_ULPS * np.spacing(array))


def disagreeing(found: Array, expected: Array, tolerance: float, neighbours: Sequence[Array] = ()) -> Array:
    """Integers must be equal. A float may be off by a share of itself and of the others, as sums cancel.

    `neighbours` are the original's results for nudged inputs. What it cannot itself repeat is not asked of the spec.
    """
    if expected.dtype.kind in "iub":
        return np.asarray(np.all([found != each for each in (expected, *neighbours)], 0))
    with np.errstate(all="ignore"):
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
        small, large = np.quantile(sizes[:: 1 + sizes.size // 65536], (0.25, 0.99)) if sizes.size else (0, 0)
        allowed = tolerance * (np.abs(expected) + small) + min(tolerance, _TOLERANCES["f32"]) * large / 100
        is_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        for other in (each.astype(np.float64) for each in neighbours):
            allowed += np.nan_to_num(np.abs(other - expected))
            is_same |= np.isfinite(other) != np.isfinite(expected)
        return np.asarray(~(is_same | ((np.abs(found - expected) <= allowed) & np.isfinite(expected))))


def are_few(wrong: Array, found: Array, expected: Array) -> bool:
    """As many as one rounding may push over a threshold: one in a hundred, or a single integer that is off by one."""
    is_step = (
        expected.dtype.kind in "iu" and wrong.sum() == 1 and abs(int(found[wrong][0]) - int(expected[wrong][0])) == 1
    )
    return bool(wrong.sum() <= wrong.size // 100 or (is_step and wrong.size > 1))


def described(wrong: Array, found: Array, expected: Array) -> str:
    first = tuple(int(at) for at in np.argwhere(wrong)[0])
    values = f"{found[first]}, not {expected[first]}"
    return f"differs in {wrong.sum()} of {wrong.size} elements, first at {list(first)}: {values}"


def difference(found: Array, expected: Array, tolerance: float) -> str | None:
    wrong = disagreeing(found, expected, tolerance)
    return described(wrong, found, expected) if wrong.any() else None
