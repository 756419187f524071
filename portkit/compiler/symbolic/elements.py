"""One element of a value, as an expression: read from its registers, or worked out on the spot."""

import math
from dataclasses import dataclass, replace

from portkit.compiler.planning.assign_layouts import spanned_dims
from portkit.compiler.symbolic import arithmetic
from portkit.compiler.symbolic.cursors import Cursor
from portkit.compiler.symbolic.expressions import (
    FALSE,
    TRUE,
    Const,
    Expr,
    Op,
    all_of,
    any_of,
    coerce,
    compare,
    constant,
    integer,
    labelled,
    lift,
    select,
)
from portkit.compiler.symbolic.scope import Scope
from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean, f32, i64
from portkit.ir.formulas import Name

# Of a tensor that TMA reads.
LONGEST_MAPPED_AXIS = 1 << 30


@dataclass(frozen=True)
class Bound:
    """`index` must be below `limit`, or with `is_floor` at least it. `dims` are those along which the index varies."""

    index: Expr
    limit: Expr
    dims: frozenset[int]
    is_floor: bool = False
    # If not negative, it holds with this much room. A constant once loops are unrolled: most registers need no test.
    slack: Expr | None = None

    @property
    def condition(self) -> Expr:
        surely = compare("ge", self.slack, 0) if self.slack else FALSE
        return any_of([surely, compare("ge" if self.is_floor else "lt", self.index, self.limit)])

    def tightened(self, margin: int) -> "Bound":
        limit = self.limit + margin if self.is_floor else self.limit - margin
        return replace(self, limit=limit, slack=self.slack and self.slack - margin)


@dataclass(frozen=True)
class Site:
    """Where an element of an access is in its tensor, and what must hold for it to be there."""

    indices: tuple[Expr, ...]
    offset: Expr
    bounds: tuple[Bound, ...]

    @property
    def is_valid(self) -> Expr:
        return all_of(bound.condition for bound in self.bounds)


def read(scope: Scope, value: ir.Value, cursor: Cursor) -> Expr:
    if not value.axes:
        return scope.scalars[value]
    cursor = cursor.renamed(spanned_dims(value))
    return scope.held(value, cursor) or compute(scope, value, cursor)


def compute(scope: Scope, value: ir.Value, cursor: Cursor) -> Expr:
    match expression := scope.def_use.definitions[value]:
        case ir.Host(formula) if value.dtype.is_integer:
            number = scope.parameters.integer(formula)
            return number if value.dtype == i64 else coerce(number, value.dtype)
        case ir.Host(formula):
            wide = value.dtype if value.dtype == boolean or value.dtype.bytes >= 4 else f32
            return arithmetic.cast(scope.parameters.number(formula, wide), value.dtype)
        case ir.Positions():
            return position(scope, value.axes[0], cursor, 0)
        case ir.TileEdge(axis, edge):
            span = scope.span(axis)
            end = span.start + scope.tiling.sizes[axis]
            return span.start if edge == "start" else integer("minimum", end, span.stop) if span.ragged else end
        case ir.Rearrange(source, order):
            return read(scope, source, cursor.renamed(order))
        case ir.Broadcast(source):
            return read(scope, source, cursor)
        case ir.Repeat(source, dim, times):
            return read(scope, source, cursor.before_repeats(dim, times))
        case ir.Cast(source):
            return arithmetic.cast(read(scope, source, cursor), value.dtype)
        case ir.Bitcast(source):
            return Op(value.dtype, "bit_cast", (coerce(read(scope, source, cursor), source.dtype),), (value.dtype,))
        case ir.Elementwise("div", (dividend, divisor)) if value.dtype == f32 and divisor.axes != value.axes:
            operands = (read(scope, dividend, cursor), read(scope, divisor, cursor))
            return Op(f32, "divide_by_shared", operands, (value not in scope.def_use.only_narrowed,))
        case ir.Elementwise("exp" | "exp2" as base, (power,)) if value.dtype == f32 and scope.layouts.uses_tensor_cores:
            # Beside the tensor cores, handling subnormal results would cost more than the exponential itself.
            exponent = read(scope, power, cursor)
            exponent = Op(f32, "mul", (exponent, constant(math.log2(math.e), f32))) if base == "exp" else exponent
            return Op(f32, "exp2_flushing", (exponent,))
        case ir.Elementwise("exp", (power,)) if value.dtype == f32 and scope.def_use.loads_narrow_floats:
            return Op(f32, "quick_exp", (read(scope, power, cursor),))
        case ir.Elementwise(operation, operands):
            return arithmetic.elementwise(operation, [read(scope, one, cursor) for one in operands], value.dtype)
    assert isinstance(expression, ir.Load)
    site = locate(scope, expression, value.axes, cursor)
    pointer = scope.parameters.pointer(expression.tensor)
    if isinstance(site.is_valid, Const):
        return select(site.is_valid, pointer[site.offset], arithmetic.zero(value.dtype))
    return Op(value.dtype, "load_or_zero", (pointer.at(site.offset), site.is_valid))


def position(scope: Scope, axis: ir.Axis, cursor: Cursor, dim: int) -> Expr:
    name = axis.name if isinstance(axis, ir.LoopAxis) else axis.size if isinstance(axis.size, Name) else "element"
    return labelled(scope.span(axis).start + cursor.coordinate(dim), f"{name}_index")


def existence(scope: Scope, axis: ir.Axis, cursor: Cursor, dim: int) -> list[Bound]:
    span, dims = scope.span(axis), frozenset([dim])
    # Neighbours in a group that divides both ends exist together, and share one test.
    group = math.gcd(span.start.range.divisor, span.stop.range.divisor, 1 << 30)
    along = {digit: field for digit, field in cursor.fields.items() if digit.dim == dim}
    by_thread = {digit: field for digit, field in along.items() if field.source == scope.thread}
    unrolled = {d: field for d, field in along.items() if d not in by_thread and group % (d.stride * d.count)}
    at = position(scope, axis, replace(cursor, fields=by_thread | unrolled), dim)
    fixed = replace(cursor, fields=unrolled).coordinate(dim)
    bounds = [Bound(at, lift(0), dims, is_floor=True, slack=fixed + span.start.range.low)] if span.shifted else []
    if span.ragged:
        room = span.stop.range.low - 1 - span.start.range.high - sum(d.stride * (d.count - 1) for d in by_thread)
        bounds.append(Bound(at, span.stop, dims, slack=lift(room) - fixed if room >= 0 else None))
    return bounds


def or_else(scope: Scope, element: Expr, axis: ir.Axis, cursor: Cursor, dim: int, missing: Expr) -> Expr:
    """`element` where it exists along `dim`."""
    return select(all_of(bound.condition for bound in existence(scope, axis, cursor, dim)), element, missing)


def locate(scope: Scope, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], cursor: Cursor) -> Site:
    tensor = access.tensor
    bounds = [bound for dim, axis in enumerate(axes) for bound in existence(scope, axis, cursor, dim)]
    indices = tuple(read(scope, index, cursor) for index in access.indices)
    offset_type = scope.parameters.offset_type(tensor)
    offset: Expr | None = None
    for axis, (index, at) in enumerate(zip(access.indices, indices, strict=True)):
        dims = frozenset(dim for dim in spanned_dims(index) if dim is not None)
        source = _source(scope, index, axes)
        if source not in scope.tiling.shifted:
            bounds.append(Bound(at, lift(0), dims, is_floor=True))
        if tensor.shape[axis] not in scope.def_use.ceilings(source):
            bounds.append(Bound(at, scope.parameters.integer(tensor.shape[axis]), dims))
        if isinstance(at, Const) and at.value == 0:
            continue
        # Plain C arithmetic: the offset is used only where the bounds hold, and there it fits.
        term = coerce(at, offset_type)
        if axis != scope.variant.tensor(tensor).contiguous:
            term = Op(offset_type, "mul", (term, scope.parameters.stride(tensor, axis)))
        offset = term if offset is None else Op(offset_type, "add", (offset, term))
    return Site(
        indices,
        labelled(offset or lift(0), f"{tensor.name}_offset"),
        tuple(bound for bound in bounds if bound.condition != TRUE),
    )


def box_corner(scope: Scope, load: ir.Load, cursor: Cursor) -> list[Expr]:
    """For TMA. A coordinate that may not fit 32 bits is clamped to one that does, and is still outside the tensor."""
    corner = (read(scope, index, cursor) for index in load.indices)
    return [
        at
        if at.range.fits_i32
        else integer("minimum", integer("maximum", at, -LONGEST_MAPPED_AXIS), LONGEST_MAPPED_AXIS)
        for at in corner
    ]


def _source(scope: Scope, index: ir.Value, axes: tuple[ir.Axis, ...]) -> ir.Axis | ir.Value:
    """The axis whose positions an index is, else the index itself."""
    along = scope.def_use.as_slice(index)
    return axes[along.dim] if along and not along.shifted and index.axes[along.dim] != ir.UNIT else index
