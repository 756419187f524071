"""Random arguments for the library's cases."""

from typing import Any, TypeAlias

import numpy as np

from portkit.interpreter import convert
from portkit.ir.dtypes import DTYPES
from portkit.ir.operations import Array

Arguments: TypeAlias = dict[str, Any]


def normal(rng: np.random.Generator, dtype: str, *shape: int, scale: float = 1.0) -> Array:
    return convert(rng.standard_normal(shape, np.float32) * np.float32(scale), DTYPES[dtype])
