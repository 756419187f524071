"""The numbers in a trial's tensors."""

import numpy as np

from portkit.checking.oracle.intervals import format_of
from portkit.ir.dtypes import DType
from portkit.ir.interpreter import convert
from portkit.ir.operations import Array
from portkit.runtime.arrays import numpy_dtype

# Large overflows a careless exp, and huge a 16-bit sum. Small makes an epsilon matter; tiny underflows when squared.
_SCALES = {"large": 1e2, "huge": 1e12, "small": 1e-3, "tiny": 1e-20}
_MODEST_INTEGER = 100


def varied(array: Array, values: str, dtype: DType, rng: np.random.Generator) -> Array:
    """Floats of ordinary size, turned into `values`."""
    x, limits = np.array(array, np.float64), format_of(dtype)
    if values in _SCALES:
        x *= np.clip(_SCALES[values], 16 * limits.smallest_normal, limits.greatest / 16)
    elif values in ("positive", "negative"):
        x = (np.abs(x) + 0.5) * (1 if values == "positive" else -1)
    elif values == "shifted":
        # So far below zero that exp underflows, unless the maximum is subtracted first.
        x -= 200
    elif values == "ties":
        x = np.round(x) + 0.0
    elif values in ("infinite", "nan") and x.size:
        _sprinkle(x, values, rng)
    if dtype.bytes >= 2 and dtype.name != "f16":
        # A GPU may read a subnormal input as zero.
        x = np.where(np.abs(x) < limits.smallest_normal, 0.0, x)
    return convert(x, dtype)


def _sprinkle(x: Array, values: str, rng: np.random.Generator) -> None:
    """Few enough that most results stay finite. A vector may be spread over every row, so it is often spared."""
    if x.ndim < 2 and rng.random() < 0.5:
        return
    rows = x.reshape(-1, x.shape[-1] if x.ndim else 1)
    specials = (np.nan, np.nan) if values == "nan" else (np.inf, -np.inf)
    for special in specials:
        rows[rng.integers(len(rows)), rng.integers(rows.shape[1])] = special
    if values == "infinite" and x.ndim > 1:
        # As a mask leaves them: whole tiles of -inf, before the finite elements.
        rows[rng.integers(len(rows)), : rows.shape[1] * 2 // 3] = -np.inf


def random_data(shape: tuple[int, ...], values: str, dtype: DType, rng: np.random.Generator) -> Array:
    if dtype.is_float:
        return varied(rng.standard_normal(shape), values, dtype, rng)
    low, high = dtype.limits
    if values not in ("large", "huge") and dtype.bytes > 1:
        reach = 2 if values == "ties" else _MODEST_INTEGER
        low, high = max(low, 1 if values == "positive" else -reach), reach
    return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(numpy_dtype(dtype))


def random_indices(
    shape: tuple[int, ...], extent: int, dtype: DType, rng: np.random.Generator, *, distinct: bool
) -> Array:
    """Mostly in range. Where they must be distinct and cannot all be in range, the rest lie past the end."""
    count = int(np.prod(shape))
    if distinct:
        indices = rng.permutation(max(extent, count))[:count]
    else:
        strays = rng.choice([-1, extent, extent + 17], count)
        indices = np.where(rng.random(count) < 0.1, strays, rng.integers(max(extent, 1), size=count))
    return convert(indices.reshape(shape), dtype)


def random_bounds(shape: tuple[int, ...], extent: int, dtype: DType, rng: np.random.Generator) -> Array:
    """Ascending, so that they can serve as offsets as well as lengths."""
    return convert(np.sort(rng.integers(extent + 1, size=int(np.prod(shape)))).reshape(shape), dtype)
