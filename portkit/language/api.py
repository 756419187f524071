"""The public names of the spec language. The frontend compiles calls to them; Python never runs one."""

import functools
import inspect
import linecache
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar, cast

from portkit.ir.dtypes import DType, bf16, e4m3, e4m3fnuz, e5m2, f16, f32, f64, i8, i16, i32, i64, u8, u32
from portkit.ir.dtypes import boolean as bool
from portkit.language.source import Source, read_source
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError

__all__ = [
    "Const", "Tensor", "abs", "arange", "argmax", "atomic_add", "bf16", "bool", "ceil", "clip", "cos", "cumsum",
    "dot", "e4m3", "e4m3fnuz", "e5m2", "each", "erf", "exp", "exp2", "f16", "f32", "f64", "floor", "full",
    "gather", "grid", "i8", "i16", "i32", "i64", "inline", "log", "log2", "max", "maximum", "min",
    "minimum", "require", "rsqrt", "scatter", "scratch", "sigmoid", "sin", "sqrt", "sum", "tanh", "tiles",
    "u8", "u32", "uniform", "where", "zeros",
]  # fmt: skip

_Scalar = TypeVar("_Scalar")
_Function = TypeVar("_Function", bound=Callable[..., Any])

# `Const[int]` marks a scalar parameter as fixed at compile time.
Const: TypeAlias = Annotated[_Scalar, "compile time"]
# A tile or a scalar. Its real type, a dtype and axes, is checked by the frontend.
Tile: TypeAlias = Any
Axes: TypeAlias = int | tuple[int, ...] | None


class Tensor:
    """The annotation of a spec's tensor parameter. Indexing one loads a tile, and assigning to an index stores one."""

    shape: tuple[int, ...]
    ndim: int
    dtype: DType

    def __getitem__(self, indices: Any) -> Tile:
        _refuse("a pk.Tensor")

    def __setitem__(self, indices: Any, value: Tile) -> None:
        _refuse("a pk.Tensor")


@dataclass(frozen=True, eq=False)
class Inline:
    """A function that is compiled into each spec that calls it."""

    source: Source

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        _refuse(f"the inline function `{self.source.tree.name}`")


def _refuse(what: str) -> NoReturn:
    caller = inspect.stack(context=0)[2]
    text = linecache.getline(caller.filename, caller.lineno)
    raise SpecError(
        f"{what} can only be used inside a spec",
        "use it in a function decorated with @pk.kernel(...) or @pk.inline; for plain arrays use NumPy or torch",
        Location(caller.filename, caller.lineno, len(text) - len(text.lstrip()) + 1, len(text), text),
    )


def _intrinsic(function: _Function) -> _Function:
    @functools.wraps(function)
    def outside_a_spec(*arguments: Any, **keywords: Any) -> NoReturn:
        _refuse(f"pk.{function.__name__}")

    return cast(_Function, outside_a_spec)


def inline(function: _Function) -> _Function:
    """Lets specs call `function`. It may take and return tiles, tensors, indices, scalars and tuples of them."""
    return cast(_Function, Inline(read_source(function)))


@_intrinsic
def grid(*sizes: Any) -> Any:
    """`for i, j in pk.grid(m, n)`, at a spec's top level: independent tiles, in any order."""


@_intrinsic
def tiles(start: Any, stop: Any = None) -> Any:
    """`for j in pk.tiles(stop)` or `pk.tiles(start, stop)`: tiles in order, from exactly `start`."""


@_intrinsic
def each(size: Any) -> Any:
    """In `pk.grid`: one scalar index at a time, which drops the axis that it indexes."""


@_intrinsic
def require(condition: Any) -> None:
    """Checks a condition on sizes and scalars before the launch."""


@_intrinsic
def scratch(shape: Any, dtype: DType = f32) -> Any:
    """A tensor that lasts for one call and that its grids share. It starts at zero only if `atomic_add` writes it."""


@_intrinsic
def arange(size: Any) -> Tile:
    """The positions 0 to `size` - 1 of a whole axis."""


@_intrinsic
def zeros(*axes: Any, dtype: DType | None = None) -> Tile:
    """A tile of zeros, f32 by default. Each axis is a tile index or a size."""


@_intrinsic
def full(*axes: Any, value: Any, dtype: DType | None = None) -> Tile:
    """A tile of `value`, f32 by default. Each axis is a tile index or a size."""


@_intrinsic
def gather(tensor: Tensor, indices: Any) -> Tile:
    """The elements at integer tiles that broadcast together, one for each axis. Out of range reads 0."""


@_intrinsic
def scatter(tensor: Tensor, indices: Any, value: Tile, *, where: Tile = None, add: Any = False) -> None:
    """Stores `value` at indices that broadcast together, as `gather` reads them, and only `where` that holds.

    With `add`, it adds atomically, as `atomic_add` does.
    """


@_intrinsic
def atomic_add(tensor: Tensor, indices: Any, value: Tile) -> None:
    """Adds `value` to `tensor[indices]` atomically. An output written this way starts at zero."""


@_intrinsic
def dot(a: Tile, b: Tile, acc: Tile = None, *, precision: Literal["exact", "tf32"] = "exact") -> Tile:
    """`acc + a @ b`, for 1-D or 2-D tiles of one dtype. Accumulates in f32; in i32 for i8, and f64 for f64."""


@_intrinsic
def uniform(seed: Tile, counter: Tile) -> Tile:
    """An f32 strictly inside (0, 1) from Philox4x32-10, with the same bits on every target."""


@_intrinsic
def where(condition: Tile, x: Tile, y: Tile) -> Tile:
    """`x` where `condition` holds, else `y`."""


@_intrinsic
def minimum(x: Tile, y: Tile) -> Tile:
    """The lesser of each pair. NaN propagates."""


@_intrinsic
def maximum(x: Tile, y: Tile) -> Tile:
    """The greater of each pair. NaN propagates."""


@_intrinsic
def clip(x: Tile, low: Tile, high: Tile) -> Tile:
    """`minimum(maximum(x, low), high)`."""


@_intrinsic
def sum(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """The sum of the elements that exist along `axis`, or along every axis."""


@_intrinsic
def max(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """The greatest element along `axis`, or along every axis. NaN propagates."""


@_intrinsic
def min(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """The least element along `axis`, or along every axis. NaN propagates."""


@_intrinsic
def argmax(x: Tile, axis: int | None = None, keepdims: Any = False) -> Tile:
    """Where the first maximum is along `axis`, counted from the start of the tile."""


@_intrinsic
def cumsum(x: Tile, axis: int | None = None) -> Tile:
    """The inclusive running sum along `axis`, within the tile."""


@_intrinsic
def abs(x: Tile) -> Tile:
    """The absolute value."""


@_intrinsic
def exp(x: Tile) -> Tile:
    """e to the power `x`."""


@_intrinsic
def exp2(x: Tile) -> Tile:
    """2 to the power `x`."""


@_intrinsic
def log(x: Tile) -> Tile:
    """The natural logarithm."""


@_intrinsic
def log2(x: Tile) -> Tile:
    """The logarithm to base 2."""


@_intrinsic
def sqrt(x: Tile) -> Tile:
    """The square root."""


@_intrinsic
def rsqrt(x: Tile) -> Tile:
    """1 / sqrt(x)."""


@_intrinsic
def tanh(x: Tile) -> Tile:
    """The hyperbolic tangent."""


@_intrinsic
def sigmoid(x: Tile) -> Tile:
    """1 / (1 + exp(-x))."""


@_intrinsic
def erf(x: Tile) -> Tile:
    """The error function."""


@_intrinsic
def sin(x: Tile) -> Tile:
    """The sine of radians."""


@_intrinsic
def cos(x: Tile) -> Tile:
    """The cosine of radians."""


@_intrinsic
def floor(x: Tile) -> Tile:
    """Rounded down. A float stays a float."""


@_intrinsic
def ceil(x: Tile) -> Tile:
    """Rounded up. A float stays a float."""
