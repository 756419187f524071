"""What a spec's expressions stand for while it is compiled, beside Python constants and the IR's values and tensors."""

import itertools
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeAlias, TypeGuard

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType
from portkit.ir.formulas import Apply, Formula, Name, parts_of
from portkit.language.codings import Coding
from portkit.support.errors import SpecError

# Until names are made unique, a loop axis is its variable's name, this, and a serial number.
SERIAL_MARK = "#"
# A formula shares no parts, so each step that uses a scalar twice doubles it.
_LONGEST_FORMULA = 2000


class NeedsConstant(SpecError):
    """A run-time value stands where a compile-time one must. Unrolling a loop around it may help."""


class AxesClash(SpecError):
    """Two axes must be one. If their sizes differ only by a remainder, the spec is compiled again to require none."""

    axes: tuple[ir.Axis, ...] = ()

    def of(self, *axes: ir.Axis) -> "AxesClash":
        self.axes = axes
        return self


@dataclass(frozen=True)
class Known:
    """A scalar that the host works out from sizes and parameters. As a float it adapts, like a literal."""

    formula: Name | Apply
    kind: type[bool] | type[int] | type[float]
    name: str = field(default="", compare=False)


Hosted: TypeAlias = bool | int | float | Known
Operand: TypeAlias = Hosted | ir.Value


@dataclass(frozen=True)
class TileIndex:
    axis: ir.LoopAxis
    offset: Operand = 0


@dataclass(frozen=True)
class TileLength:
    """An entry of a tile's `shape` that the schedule decides."""

    axis: ir.LoopAxis


@dataclass(frozen=True)
class Steps:
    """`range(...)` or `pk.tiles(...)`; in a grid, `pk.each(...)` or a plain size."""

    start: Operand
    stop: Operand
    step: Operand = 1
    tiled: bool = False
    is_reversed: bool = False


@dataclass(frozen=True)
class Each:
    size: Operand


@dataclass(frozen=True)
class GridRange:
    """`pk.grid(...)`."""

    dimensions: tuple[Steps, ...]


@dataclass(frozen=True)
class Method:
    name: str
    receiver: Operand


@dataclass(frozen=True)
class Unavailable:
    """A variable that has no single value here. Only reading it is a mistake."""

    message: str
    help: str


def is_operand(value: object) -> TypeGuard[Operand]:
    return isinstance(value, int | float | Known | ir.Value)


def is_run_time(value: object) -> bool:
    if isinstance(value, tuple):
        return any(map(is_run_time, value))
    return isinstance(value, Known | ir.Value | ir.Tensor | TileIndex | TileLength)


def hosted(formula: Formula, kind: type[bool] | type[int] | type[float]) -> Hosted:
    if sum(1 for _ in itertools.islice(parts_of(formula), _LONGEST_FORMULA + 1)) > _LONGEST_FORMULA:
        raise SpecError(
            f"this scalar, written out, has more than {_LONGEST_FORMULA} terms",
            "work it out in the caller and pass it in, or repeat its steps in a `range` loop",
        )
    return Known(formula, kind) if isinstance(formula, Name | Apply) else kind(formula)


def formula_of(value: Hosted) -> Formula:
    return value.formula if isinstance(value, Known) else value


def kind_of(value: Operand) -> type[bool] | type[int] | type[float]:
    if isinstance(value, ir.Value):
        return float if value.dtype.is_float else int if value.dtype.is_integer else bool
    if isinstance(value, Known):
        return value.kind
    return bool if isinstance(value, bool) else int if isinstance(value, int) else float


def axes_of(value: Operand) -> tuple[ir.Axis, ...]:
    return value.axes if isinstance(value, ir.Value) else ()


def format_axis(axis: ir.Axis) -> str:
    return axis.name.partition(SERIAL_MARK)[0] if isinstance(axis, ir.LoopAxis) else str(axis.size)


def format_axes(axes: tuple[ir.Axis, ...]) -> str:
    return f"[{', '.join(map(format_axis, axes))}]"


def describe(value: Any) -> str:
    """For messages, with its article."""
    match value:
        case ir.Value(axes=()):
            return f"a scalar of {value.dtype}"
        case ir.Value():
            return f"a tile of {value.dtype}{format_axes(value.axes)}"
        case Known():
            return f"the {value.kind.__name__} `{value.formula}`"
        case ir.Tensor():
            return f"the tensor `{value.name}`"
        case TileIndex():
            return f"the tile index `{format_axis(value.axis)}`"
        case TileLength():
            return f"the length of the tile `{format_axis(value.axis)}`"
        case Steps() | Each() | GridRange():
            return "a loop's range"
        case Method():
            return f"the method `{value.name}`"
        case DType() | Coding():
            return f"the dtype {value}"
        case ModuleType():
            return f"the module `{value.__name__}`"
        case tuple():
            return f"a tuple of {len(value)}"
        case int() | float() | str() | None:
            return f"`{value!r}`"
    return f"a Python {type(value).__name__}"


def operand(value: Any) -> Operand:
    """`value`, if it is a tile or a scalar."""
    if is_operand(value):
        return value
    if isinstance(value, Unavailable):
        raise SpecError(value.message, value.help)
    help = "give a tile or a number"
    if isinstance(value, ir.Tensor):
        help = f"load a tile by indexing it, as in `{value.name}[{', '.join(':' * len(value.shape)) or '()'}]`"
    elif isinstance(value, TileIndex | TileLength):
        name = format_axis(value.axis)
        help = f"`{name}.index` is its positions, and `{name}.start` and `{name}.stop` are its edges"
    elif isinstance(value, Method):
        help = "call it"
    elif hasattr(value, "shape"):
        help = "index it, as a table, or pass it to the kernel as a tensor parameter"
    raise SpecError(f"{describe(value)} is not a tile or a scalar", help)


def scalar(value: Any, what: str, help: str = "reduce it, or index a tensor with scalars only") -> Operand:
    checked = operand(value)
    if axes_of(checked):
        raise SpecError(f"{what} must be a scalar, and is {describe(value)}", help)
    return checked


def integer(value: Any, what: str) -> Operand:
    checked = operand(value)
    if kind_of(checked) is not int:
        raise SpecError(
            f"{what} must be an integer, and is {describe(value)}",
            'divide with `//`, convert with `.to(pk.i64)`, or pin a tensor\'s dtype in the signature, as in "n:i64"',
        )
    return checked


def integer_scalar(value: Any, what: str) -> Operand:
    return integer(scalar(value, what), what)


def constant(value: Any, kind: type, what: str) -> Any:
    if is_run_time(value):
        raise NeedsConstant(
            f"{what} must be known at compile time, and is {describe(value)}",
            "use a literal, or a parameter annotated `pk.Const[int]` or `bool`",
        )
    if not isinstance(value, kind):
        raise SpecError(f"{what} is {describe(value)}", f"give a Python {kind.__name__}")
    return value


def dims_of(tile: ir.Value, axis: Any) -> list[int]:
    rank = len(tile.axes)
    if axis is None:
        return list(range(rank))
    given = axis if isinstance(axis, tuple) else (axis,)
    if any(isinstance(dim, TileIndex) for dim in given):
        raise SpecError("`axis` is a number, not a tile index", f"count from 0 in {format_axes(tile.axes)}")
    for dim in given:
        if not -rank <= constant(dim, int, "`axis`") < rank:
            raise SpecError(f"{describe(tile)} has no axis {dim}", "count from 0; a scalar index drops its axis")
    dims = sorted({dim % rank for dim in given})
    if len(dims) != len(given):
        raise SpecError("`axis` names one axis twice", "name each once")
    return dims


def one_dim(tile: ir.Value, axis: Any, function: str) -> int:
    dims = dims_of(tile, axis)
    if len(dims) != 1:
        raise SpecError(f"pk.{function} works along one axis, and got {describe(tile)}", "give a tile, and `axis=`")
    return dims[0]
