"""A random spec while it is being written: its lines, its parameters, and what is known of each value."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np

from portkit.ir.dtypes import DTYPES, DType
from portkit.ir.operations import Array

# An "exact" float is a whole number small enough that no order of evaluation rounds it. A "real" one is rounded.
Kind = Literal["exact", "real", "int", "bool"]
Filler = Callable[[np.random.Generator, tuple[int, ...]], Array]
_Option = TypeVar("_Option")

EPSILON = 2.0**-23
_FLOAT_NAMES = ("f32", "f32", "f32", "f16", "f16", "bf16", "f64")
INTEGER_NAMES = ("i32", "i32", "i64", "i8", "i16", "u8", "u32")
# The widest gap between neighbours, relative to their size.
SPACING = {"f64": EPSILON, "f32": EPSILON, "f16": 2.0**-10, "bf16": 2.0**-7}
_SIZES = (1, 2, 3, 5, 7, 8, 13, 16, 17, 24, 31, 32, 33, 48, 64, 70)
_LONG_SIZES = (0, 100, 257, 521, 1030, 2500)
_ALIGNED_SIZES = (8, 16, 16, 32, 32, 48, 64, 64, 96)
_LONG_ALIGNED_SIZES = (128, 160, 256, 768, 2048)
_MOST_ITERATIONS = 100
MOST_WORK = 150_000


@dataclass(frozen=True)
class Dimension:
    """An axis of a tile: a loop's tile if `index` names one, else the whole of `size`."""

    size: str
    index: str = ":"

    @property
    def extent(self) -> str:
        return self.size if self.index == ":" else self.index

    @property
    def positions(self) -> str:
        return f"pk.arange({self.size})" if self.index == ":" else f"{self.index}.index"


Dimensions = tuple[Dimension, ...]


@dataclass(frozen=True)
class Term:
    code: str
    kind: Kind
    # For floats: the greatest magnitude, and the furthest that a right result may be from the true one.
    bound: float = 0.0
    error: float = 0.0


@dataclass
class Parameter:
    name: str
    sizes: tuple[str, ...]
    dtype: DType
    role: Literal["input", "inplace", "output", "scratch"]
    fill: Filler | None = None
    # What its elements are like.
    contents: Term = field(default_factory=lambda: Term("", "int"))


class Draft:
    def __init__(self, seed: int, fp8: bool) -> None:
        self.random = random.Random(seed)
        # Half the specs keep to loads, loops and matmuls, whose combinations the rest would crowd out.
        self.has_movements = seed % 2 == 1
        self.floats = _FLOAT_NAMES + ("e4m3", "e5m2") * fp8
        # Round sizes and dense tensors lead to vector accesses, and to tiles with no masks.
        self.aligned = self.chance(0.35)
        short, long = (_ALIGNED_SIZES, _LONG_ALIGNED_SIZES) if self.aligned else (_SIZES, _LONG_SIZES)
        self.sizes = {name: self.random.choice(short) for name in ("m", "n", "p")}
        self.sizes["q"] = self.random.choice(long if self.chance(0.45) else short)
        self.sizes["few"] = self.random.choice((2, 3, 4))
        self.parameters: list[Parameter] = []
        self.lines: list[str] = []
        self.tile_loops: list[Dimension] = []
        # What is in scope: variables with their axes, and scalar loop indices with their sizes.
        self.variables: list[tuple[Term, Dimensions]] = []
        self.scalar_indices: list[Dimension] = []
        # How many times over the enclosing loops and axes repeat what is being written.
        self.work = 1
        self._indent = 1
        self._serials = itertools.count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *options: _Option) -> _Option:
        return self.random.choice(options)

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._serials)}"

    def write(self, line: str) -> None:
        self.lines.append("    " * self._indent + line)

    def size(self, spare: int = 1) -> str:
        """One that keeps the work small, with room for a factor of `spare`."""
        fitting = [name for name, size in self.sizes.items() if self.work * size * spare <= MOST_WORK]
        return self.random.choice(fitting or ["few"])

    def count(self, dimensions: Dimensions) -> int:
        return math.prod(max(1, self.sizes[dimension.size]) for dimension in dimensions)

    def tile_loop(self, size: str) -> Dimension:
        self.tile_loops.append(Dimension(size, self.name("i")))
        return self.tile_loops[-1]

    def scalar_loop(self, size: str, prefix: str) -> Dimension:
        """Over `size`, unless that makes too many iterations for an interpreter."""
        iterations = self.count((*self.scalar_indices, Dimension(size)))
        return Dimension(size if iterations <= _MOST_ITERATIONS else "few", self.name(prefix))

    @contextlib.contextmanager
    def repeated(self, *dimensions: Dimension) -> Iterator[None]:
        before = self.work
        self.work *= self.count(dimensions)
        yield
        self.work = before

    @contextlib.contextmanager
    def block(self, header: str, *scalar_indices: Dimension) -> Iterator[None]:
        variables, indices = list(self.variables), self.scalar_indices
        self.write(f"{header}:")
        self._indent += 1
        self.scalar_indices = [*indices, *scalar_indices]
        with self.repeated(*scalar_indices):
            yield
        self._indent -= 1
        self.variables, self.scalar_indices = variables, indices

    def parameter(
        self, sizes: tuple[str, ...], dtype: str, role: Any = "input", fill: Filler | None = None
    ) -> Parameter:
        prefix = {"input": "x", "inplace": "state", "output": "out", "scratch": "work"}[role]
        self.parameters.append(Parameter(self.name(prefix), sizes, DTYPES[dtype], role, fill))
        return self.parameters[-1]

    def data(self, sizes: tuple[str, ...], kind: Kind, role: Any = "input", dtype: str = "") -> Parameter:
        """A tensor of random elements."""
        choices = {"exact": self.floats, "real": tuple(SPACING), "int": INTEGER_NAMES, "bool": ("bool",)}[kind]
        dtype = dtype or self.pick(*choices)
        fill = between(-4, 4) if kind == "exact" else _real if kind == "real" else between(*self._limits(DTYPES[dtype]))
        parameter = self.parameter(sizes, dtype, role, fill)
        parameter.contents = Term("", kind, 2.0 if kind == "real" else 4.0)
        return parameter

    def _limits(self, dtype: DType) -> tuple[int, int]:
        low, high = dtype.limits if dtype.kind != "float" else (0, 0)
        return (low, high) if self.chance(0.3) else (max(low, -9), min(high, 9))


def between(low: int, high: int) -> Filler:
    return lambda rng, shape: np.asarray(rng.integers(low, high, shape, endpoint=True))


def _real(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return np.asarray(rng.uniform(-2, 2, shape))


def subscript(indices: "list[str] | tuple[str, ...]") -> str:
    return f"[{', '.join(indices) or '()'}]"
