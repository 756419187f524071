"""The public names of the spec language. The frontend compiles calls to them; Python never runs one."""

import functools
import inspect
import linecache
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NoReturn, TypeAlias, TypeVar, cast

from portkit.ir.dtypes import DType, bf16, e4m3, e4m3fnuz, e5m2, f16, f32, f64, i8, i16, i32, i64, u8, u32
from portkit.ir.dtypes import boolean as bool
from portkit.language.codings import e2m1, e8m0, i4, u4
from portkit.language.source import Source, read_source
from portkit.support.diagnostics import Location
from portkit.support.errors import SpecError

__all__ = [
    "Const", "Tensor", "abs", "all", "any", "arange", "argmax", "argmin", "argsort", "atan2", "atomic_add",
    "atomic_max", "atomic_min", "bf16", "bool", "ceil", "clip", "concatenate", "cos", "cumprod", "cumsum", "dot",
    "e2m1", "e4m3", "e4m3fnuz", "e5m2", "e8m0", "each", "erf", "exp", "exp2", "expm1", "f16", "f32", "f64", "flip",
    "floor", "full", "gather", "grid", "i4", "i8", "i16", "i32", "i64", "inline", "isfinite", "isinf", "isnan", "load",
    "log", "log1p", "log2", "logsumexp", "max", "maximum", "mean", "min", "minimum", "prod", "reduce", "require",
    "reshape", "round", "rsqrt", "scan", "scatter", "scratch", "sigmoid", "sign", "sin", "sort", "sqrt", "stack", "std",
    "sum", "take_along_axis", "tanh", "tiles", "topk", "transpose", "u4", "u8", "u32", "uniform", "var", "where",
    "zeros",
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


INLINE_FUNCTIONS: weakref.WeakSet[Inline] = weakref.WeakSet()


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
    INLINE_FUNCTIONS.add(made := Inline(read_source(function)))
    return cast(_Function, made)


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
def atomic_add(tensor: Tensor, indices: Any, value: Tile) -> Tile:
    """Adds `value` to `tensor[indices]` atomically, and gives what was there. Such an output starts at zero."""


@_intrinsic
def dot(a: Tile, b: Tile, acc: Tile = None, *, precision: Literal["exact", "tf32"] = "exact") -> Tile:
    """`acc + a @ b`, for vectors, matrices or batches of one dtype. Accumulates in f32, in i32 for i8, or in f64."""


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


@_intrinsic
def round(x: Tile) -> Tile:
    """Rounded to the nearest whole number, and to the even one in a tie. A float stays a float."""


@_intrinsic
def sign(x: Tile) -> Tile:
    """-1, 0 or 1. NaN stays NaN."""


@_intrinsic
def log1p(x: Tile) -> Tile:
    """log(1 + x), accurate for small `x`."""


@_intrinsic
def expm1(x: Tile) -> Tile:
    """exp(x) - 1, accurate for small `x`."""


@_intrinsic
def atan2(y: Tile, x: Tile) -> Tile:
    """The angle of the point (x, y), from -pi to pi."""


@_intrinsic
def isnan(x: Tile) -> Tile:
    """Whether it is NaN."""


@_intrinsic
def isinf(x: Tile) -> Tile:
    """Whether it is infinite."""


@_intrinsic
def isfinite(x: Tile) -> Tile:
    """Whether it is neither infinite nor NaN."""


@_intrinsic
def mean(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """The mean along `axis`, or along every axis."""


@_intrinsic
def var(x: Tile, axis: Axes = None, keepdims: Any = False, *, ddof: Any = 0) -> Tile:
    """The sum of squared deviations from the mean, over the count less `ddof`."""


@_intrinsic
def std(x: Tile, axis: Axes = None, keepdims: Any = False, *, ddof: Any = 0) -> Tile:
    """The square root of `var`."""


@_intrinsic
def prod(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """The product along `axis`, or along every axis."""


@_intrinsic
def any(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """Whether any element along `axis` is not 0."""


@_intrinsic
def all(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """Whether every element along `axis` is not 0."""


@_intrinsic
def logsumexp(x: Tile, axis: Axes = None, keepdims: Any = False) -> Tile:
    """log(sum(exp(x))), without overflow."""


@_intrinsic
def argmin(x: Tile, axis: int | None = None, keepdims: Any = False) -> Tile:
    """Where the first minimum is along `axis`, counted from the start of the tile."""


@_intrinsic
def cumprod(x: Tile, axis: int | None = None) -> Tile:
    """The inclusive running product along `axis`, within the tile."""


@_intrinsic
def scan(combine: Any, x: Tile, axis: int | None = None, reverse: Any = False) -> Tile:
    """The inclusive scan of a tile, or of a tuple of tiles. `combine(first, then)` must be associative."""


@_intrinsic
def reduce(combine: Any, x: Tile, axis: int | None = None, keepdims: Any = False) -> Tile:
    """The last element of `scan`. It is 0 if there are no elements."""


@_intrinsic
def sort(x: Tile, axis: int = -1, descending: Any = False) -> Tile:
    """The elements of a whole axis in order. NaN is the greatest."""


@_intrinsic
def argsort(x: Tile, axis: int = -1, descending: Any = False) -> Tile:
    """The positions that `sort` takes its elements from. Equal elements keep their order."""


@_intrinsic
def topk(x: Tile, k: Any, axis: int = -1) -> Any:
    """The `k` greatest elements of a whole axis, greatest first, and their positions."""


@_intrinsic
def take_along_axis(x: Tile, indices: Tile, axis: int = -1) -> Tile:
    """The elements at `indices` along a whole axis. The other axes broadcast. Out of range reads 0."""


@_intrinsic
def flip(x: Tile, axis: Axes = None) -> Tile:
    """With whole axes in reverse."""


@_intrinsic
def reshape(x: Tile, *shape: Any) -> Tile:
    """With whole axes split or merged. A tile index stands for its own axis, and -1 for what is left."""


@_intrinsic
def transpose(x: Tile, *axes: Any) -> Tile:
    """With its axes in that order, or reversed."""


@_intrinsic
def concatenate(tiles: Any, axis: int = 0) -> Tile:
    """A tuple of tiles, joined along a whole axis."""


@_intrinsic
def stack(tiles: Any, axis: int = 0) -> Tile:
    """A tuple of tiles, joined along a new axis."""


@_intrinsic
def load(tensor: Tensor, indices: Any, other: Tile = 0) -> Tile:
    """`tensor[indices]`, with `other` where an index is out of range."""


@_intrinsic
def atomic_max(tensor: Tensor, indices: Any, value: Tile) -> Tile:
    """As `atomic_add`, but it keeps the greater. An output written this way starts at -inf, or its least integer."""


@_intrinsic
def atomic_min(tensor: Tensor, indices: Any, value: Tile) -> Tile:
    """As `atomic_add`, but it keeps the lesser. An output written this way starts at inf, or its greatest integer."""
