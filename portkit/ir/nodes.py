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
class Repeat:
    """Each element so many `times` along `dim`, where the source has a whole axis. Only once tiles have sizes."""

    source: Value
    dim: int
    times: int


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


@dataclass(frozen=True, eq=False)
class Combiner:
    """An associative function of two tuples of scalars. It is elementwise, and uses no outside value."""

    firsts: tuple[Value, ...]
    thens: tuple[Value, ...]
    body: tuple["Let", ...]
    results: tuple[Value, ...]


@dataclass(frozen=True)
class Combine:
    """One `part` of an inclusive scan along `dim`, within the tile. The sources have the same axes.

    A "reverse" scan starts from the last existing element. "reduce" leaves `dim` as UNIT, and gives 0 of no elements.
    """

    kind: Literal["scan", "reverse", "reduce"]
    combiner: Combiner
    sources: tuple[Value, ...]
    dim: int
    part: int


@dataclass(frozen=True)
class Take:
    """Picks a tile's elements: along each of `dims`, the one at its i64 index, counted from the tile's start.

    The source has the result's rank, and broadcasts with the indices along its other dimensions. An index that is out
    of range gives any value. In a spec, `dims` are whole axes.
    """

    source: Value
    dims: tuple[int, ...]
    indices: tuple[Value, ...]


@dataclass(frozen=True)
class ArgSort:
    """The i64 positions along the whole axis `dim` in the order of their elements; the result may keep only the first.

    It is stable, and NaN is the greatest. Dtypes are as for Reduce.
    """

    source: Value
    dim: int
    descending: bool


@dataclass(frozen=True)
class Dot:
    """`accumulator + left @ right` over the existing inner positions. Nothing broadcasts.

    All three are 2-D, or until `unbatch_dots`, all have one more axis in front.
    """

    left: Value
    right: Value
    accumulator: Value
    precision: Literal["exact", "tf32"] = "exact"


@dataclass(frozen=True)
class ScaledDot(Dot):
    """The product is first multiplied by a scale of its rows and one of its columns, each as the u8 code of an e8m0."""

    scales: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Load:
    """One i64 index for each axis of the tensor; together they span the result. Out of range reads 0."""

    tensor: Tensor
    indices: tuple[Value, ...]


# These need other elements of a tile than the one that they give, and so other threads.
Collective: TypeAlias = Reduce | Scan | Combine | Take | ArgSort | Dot
Expression: TypeAlias = (
    Host | Positions | TileEdge | Elementwise | Cast | Bitcast | Rearrange | Broadcast | Repeat | Load | Collective
)
FoldKind: TypeAlias = Literal["sum", "max", "min"]


@dataclass(frozen=True)
class Let:
    result: Value
    expression: Expression
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Store:
    """Writes, or atomically folds in, the existing and in-range elements over `axes`, which the indices span.

    `value` has the tensor's dtype. A program's accesses take effect in program order.
    """

    tensor: Tensor
    indices: tuple[Value, ...]
    value: Value
    axes: tuple[Axis, ...]
    atomic: FoldKind | None = None
    location: Location | None = field(default=None, compare=False)
    # Of an atomic store: what each element held just before. It is 0 out of range.
    old: Value | None = None

    @property
    def commutes(self) -> bool:
        """Whether it may come before or after its like with the same outcome."""
        return self.atomic is not None and self.old is None


@dataclass(frozen=True)
class Carry:
    """A variable that a loop updates. All four have one type."""

    initial: Value
    inside: Value
    updated: Value
    result: Value
    # It is a bool, and once it is false the rest of the loop does nothing, and so must be left out.
    is_condition: bool = False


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
    # The same tiles, from the last to the first.
    is_reversed: bool = False

    @property
    def condition(self) -> Value | None:
        return next((carry.inside for carry in self.carries if carry.is_condition), None)


# The stop of a loop that only its condition ends.
ENDLESS = 1 << 62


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
        case Cast() | Bitcast() | Rearrange() | Broadcast() | Repeat() | Reduce() | Scan() | ArgSort():
            return (expression.source,)
        case Combine():
            return expression.sources
        case Take():
            return (expression.source, *expression.indices)
        case ScaledDot():
            return (expression.left, expression.right, expression.accumulator, *expression.scales)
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
        case Combine():
            return replace(expression, sources=tuple(operands))
        case Take():
            return replace(expression, source=operands[0], indices=tuple(operands[1:]))
        case ScaledDot():
            return ScaledDot(operands[0], operands[1], operands[2], scales=tuple(operands[3:]))
        case Dot():
            return replace(expression, left=operands[0], right=operands[1], accumulator=operands[2])
        case Host() | Positions() | TileEdge():
            return expression
    return replace(expression, source=operands[0])


def crossed_axes(expression: Expression) -> tuple[Axis, ...]:
    """The axes along which it combines or moves elements."""
    match expression:
        case Reduce() | Scan() | ArgSort():
            return (expression.source.axes[expression.dim],)
        case Combine():
            return (expression.sources[0].axes[expression.dim],)
        case Take():
            return tuple(expression.source.axes[dim] for dim in expression.dims)
        case Dot():
            return (expression.left.axes[-1],)
    return ()


def with_axis(axes: tuple[Axis, ...], dim: int, axis: Axis) -> tuple[Axis, ...]:
    return (*axes[:dim], axis, *axes[dim + 1 :])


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
    """The values that a loop carries or a branch merges, or that an atomic store gives back."""
    if isinstance(statement, Store):
        return (statement.old,) if statement.old else ()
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
