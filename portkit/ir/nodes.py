"""The nodes of the tile IR: single assignment, structured control flow, no tile sizes.

Promotion and rank are explicit. The operands of an elementwise operation, and the indices and value of an access,
are each a scalar or have the rank of the result, with every axis equal to the result's or UNIT.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from portkit.ir.dtypes import DType
from portkit.ir.formulas import Formula
from portkit.support.diagnostics import Location


@dataclass(frozen=True)
class LoopAxis:
    """The tile that one loop is at. Its name is unique in the program, and is the schedule's key for it."""

    name: str


@dataclass(frozen=True)
class WholeAxis:
    """Positions 0 to `size`; none if that is negative."""

    size: Formula


Axis: TypeAlias = LoopAxis | WholeAxis
UNIT = WholeAxis(1)


@dataclass(frozen=True, eq=False)
class Value:
    """A tile, or a scalar if it has no axes. `name` is the spec's variable, or empty for a temporary."""

    dtype: DType
    axes: tuple[Axis, ...] = ()
    name: str = ""


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: DType
    shape: tuple[Formula, ...]
    role: Literal["input", "inplace", "output", "scratch"]
    # If set, this is that dense tensor, seen as one row.
    flattens: "Tensor | None" = None


@dataclass(frozen=True)
class Host:
    """A scalar: a literal, or a formula that the host works out and converts to the result's dtype."""

    formula: Formula


@dataclass(frozen=True)
class Positions:
    """The i64 positions along the result's one axis."""


@dataclass(frozen=True)
class TileEdge:
    """The i64 first position of the current tile, or one past its last existing position."""

    axis: LoopAxis
    edge: Literal["start", "stop"]


@dataclass(frozen=True)
class Elementwise:
    """An entry of `operations.OPERATIONS`."""

    operation: str
    operands: tuple[Value, ...]


@dataclass(frozen=True)
class Cast:
    """Rounds to nearest even, to integers too. Saturates to fp8 and integers; NaN gives integer 0; bool is `!= 0`."""

    source: Value


@dataclass(frozen=True)
class Bitcast:
    """Between dtypes of one width."""

    source: Value


@dataclass(frozen=True)
class Rearrange:
    """Result axis n is the source's axis `order[n]`, or a new UNIT axis for None. Axes left out are UNIT."""

    source: Value
    order: tuple[int | None, ...]


@dataclass(frozen=True)
class Broadcast:
    """Repeats a scalar, or a tile of the result's rank along its UNIT axes."""

    source: Value


@dataclass(frozen=True)
class Reduce:
    """Over the existing elements along `dim`, which stays as UNIT.

    The source is f32, f64, i32, i64 or u32. NaN propagates. With no elements: 0, the least value, the greatest, 0.
    `argmax` is i64 and counts from the tile's start; the first maximum, or the first NaN, wins.
    """

    kind: Literal["sum", "max", "min", "argmax"]
    source: Value
    dim: int


@dataclass(frozen=True)
class Scan:
    """The inclusive running sum along `dim`, within the tile. Dtypes are as for Reduce."""

    source: Value
    dim: int


@dataclass(frozen=True)
class Dot:
    """`accumulator + left @ right` over the existing inner positions. All three are 2-D; nothing broadcasts."""

    left: Value
    right: Value
    accumulator: Value
    precision: Literal["exact", "tf32"] = "exact"


@dataclass(frozen=True)
class Load:
    """One i64 index for each axis of the tensor; together they span the result. Out of range reads 0."""

    tensor: Tensor
    indices: tuple[Value, ...]


Expression: TypeAlias = (
    Host | Positions | TileEdge | Elementwise | Cast | Bitcast | Rearrange | Broadcast | Reduce | Scan | Dot | Load
)


@dataclass(frozen=True)
class Let:
    result: Value
    expression: Expression
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Store:
    """Writes, or atomically adds, the existing and in-range elements over `axes`, which the indices span.

    `value` has the tensor's dtype. A program's accesses take effect in program order.
    """

    tensor: Tensor
    indices: tuple[Value, ...]
    value: Value
    axes: tuple[Axis, ...]
    atomic_add: bool = False
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Carry:
    """A variable that a loop updates. All four have one type."""

    initial: Value
    inside: Value
    updated: Value
    result: Value


@dataclass(frozen=True)
class Loop:
    """Tiles in order if `index` is an axis; else one i64 scalar at a time, as `range(start, stop, step)`."""

    index: LoopAxis | Value
    start: Value
    stop: Value
    body: tuple["Statement", ...]
    carries: tuple[Carry, ...] = ()
    step: int = 1
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Merge:
    """A variable that a branch sets. All three have one type."""

    if_true: Value
    if_false: Value
    result: Value


@dataclass(frozen=True)
class Branch:
    condition: Value
    if_true: tuple["Statement", ...]
    if_false: tuple["Statement", ...] = ()
    merges: tuple[Merge, ...] = ()
    location: Location | None = field(default=None, compare=False)


Statement: TypeAlias = Let | Store | Loop | Branch


@dataclass(frozen=True)
class Grid:
    """Independent programs, one launch. Each index is tiled (an axis) or scalar. The body uses no outside value."""

    indices: tuple[LoopAxis | Value, ...]
    extents: tuple[Formula, ...]
    body: tuple[Statement, ...]
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Requirement:
    condition: Formula
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Program:
    """A spec, with its dtypes and compile-time scalars fixed."""

    name: str
    # The parameters in order, then the scratch tensors.
    tensors: tuple[Tensor, ...]
    # The signature's axis names that are not also parameters, in order of first use.
    sizes: tuple[str, ...]
    # The run-time scalar parameters in order: i64 for `int`, f64 for `float`.
    scalars: tuple[tuple[str, DType], ...]
    grids: tuple[Grid, ...]
    requirements: tuple[Requirement, ...] = ()
    # The compile-time scalars that this program was made for.
    constants: tuple[tuple[str, int | bool], ...] = ()


def operands(expression: Expression) -> tuple[Value, ...]:
    match expression:
        case Elementwise():
            return expression.operands
        case Cast() | Bitcast() | Rearrange() | Broadcast() | Reduce() | Scan():
            return (expression.source,)
        case Dot():
            return (expression.left, expression.right, expression.accumulator)
        case Load():
            return expression.indices
    return ()


def with_operands(expression: Expression, operands: Sequence[Value]) -> Expression:
    match expression:
        case Elementwise():
            return replace(expression, operands=tuple(operands))
        case Load():
            return replace(expression, indices=tuple(operands))
        case Dot():
            return replace(expression, left=operands[0], right=operands[1], accumulator=operands[2])
        case Host() | Positions() | TileEdge():
            return expression
    return replace(expression, source=operands[0])


def uses(statement: Statement) -> tuple[Value, ...]:
    """The values that the statement itself reads, its nested statements aside."""
    match statement:
        case Let():
            return operands(statement.expression)
        case Store():
            return (*statement.indices, statement.value)
        case Loop():
            carried = (value for carry in statement.carries for value in (carry.initial, carry.updated))
            return (statement.start, statement.stop, *carried)
        case Branch():
            merged = (value for merge in statement.merges for value in (merge.if_true, merge.if_false))
            return (statement.condition, *merged)


def variables(statement: Statement) -> tuple[Value, ...]:
    """The values that a loop carries or a branch merges."""
    if isinstance(statement, Loop):
        return tuple(value for carry in statement.carries for value in (carry.inside, carry.result))
    return tuple(merge.result for merge in statement.merges) if isinstance(statement, Branch) else ()


def walk(body: tuple[Statement, ...]) -> Iterator[Statement]:
    """Every statement, each before those nested in it."""
    for statement in body:
        yield statement
        if isinstance(statement, Loop):
            yield from walk(statement.body)
        elif isinstance(statement, Branch):
            yield from walk(statement.if_true + statement.if_false)
