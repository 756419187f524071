"""One element of a value, as an expression: read from its registers, or worked out on the spot."""

from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean, f32, i64
from portkit.lowering import arithmetic
from portkit.lowering.assign_layouts import spanned_dims
from portkit.lowering.context import Context
from portkit.lowering.cursors import Cursor
from portkit.lowering.expressions import TRUE, Const, Expr, Op, all_of, coerce, compare, integer, lift, select


@dataclass(frozen=True)
class Bound:
    """`index` must be below `limit`, or with `is_floor` at least it. `dims` are those along which the index varies."""

    index: Expr
    limit: Expr
    dims: frozenset[int]
    is_floor: bool = False

    @property
    def condition(self) -> Expr:
        return compare("ge" if self.is_floor else "lt", self.index, self.limit)


@dataclass(frozen=True)
class Site:
    """Where an element of an access is in its tensor, and what must hold for it to be there."""

    indices: tuple[Expr, ...]
    offset: Expr
    bounds: tuple[Bound, ...]

    @property
    def is_valid(self) -> Expr:
        return all_of(bound.condition for bound in self.bounds)


def read(ctx: Context, value: ir.Value, cursor: Cursor) -> Expr:
    if not value.axes:
        return ctx.scalars[value]
    cursor = cursor.renamed(spanned_dims(value))
    if registers := ctx.registers.get((value, cursor.threads)):
        return registers[cursor]
    assert value not in ctx.layouts.computed, f"`{value.name}` was not laid out for this use"
    return compute(ctx, value, cursor)


def compute(ctx: Context, value: ir.Value, cursor: Cursor) -> Expr:
    match expression := ctx.survey.definitions[value]:
        case ir.Host(formula) if value.dtype.is_integer:
            number = ctx.parameters.integer(formula)
            return number if value.dtype == i64 else coerce(number, value.dtype)
        case ir.Host(formula):
            wide = value.dtype if value.dtype == boolean or value.dtype.bytes >= 4 else f32
            return arithmetic.cast(ctx.parameters.number(formula, wide), value.dtype)
        case ir.Positions():
            return position(ctx, value.axes[0], cursor, 0)
        case ir.TileEdge(axis, edge):
            span = ctx.span(axis)
            end = span.start + ctx.tiling.sizes[axis]
            return span.start if edge == "start" else integer("minimum", end, span.stop) if span.ragged else end
        case ir.Rearrange(source, order):
            return read(ctx, source, cursor.renamed(order))
        case ir.Broadcast(source):
            return read(ctx, source, cursor)
        case ir.Cast(source):
            return arithmetic.cast(read(ctx, source, cursor), value.dtype)
        case ir.Bitcast(source):
            return Op(value.dtype, "bit_cast", (coerce(read(ctx, source, cursor), source.dtype),), (value.dtype,))
        case ir.Elementwise(operation, operands):
            return arithmetic.elementwise(operation, [read(ctx, one, cursor) for one in operands], value.dtype)
    assert isinstance(expression, ir.Load)
    site = locate(ctx, expression, value.axes, cursor)
    return select(site.is_valid, ctx.parameters.pointer(expression.tensor)[site.offset], arithmetic.zero(value.dtype))


def position(ctx: Context, axis: ir.Axis, cursor: Cursor, dim: int) -> Expr:
    return ctx.span(axis).start + cursor.coordinate(dim)


def existence(ctx: Context, axis: ir.Axis, cursor: Cursor, dim: int) -> list[Bound]:
    span, at, dims = ctx.span(axis), position(ctx, axis, cursor, dim), frozenset([dim])
    bounds = [Bound(at, lift(0), dims, is_floor=True)] if span.shifted else []
    return [*bounds, Bound(at, span.stop, dims)] if span.ragged else bounds


def or_else(ctx: Context, element: Expr, axis: ir.Axis, cursor: Cursor, dim: int, missing: Expr) -> Expr:
    """`element` where it exists along `dim`."""
    return select(all_of(bound.condition for bound in existence(ctx, axis, cursor, dim)), element, missing)


def locate(ctx: Context, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], cursor: Cursor) -> Site:
    tensor = access.tensor
    bounds = [bound for dim, axis in enumerate(axes) for bound in existence(ctx, axis, cursor, dim)]
    indices = tuple(read(ctx, index, cursor) for index in access.indices)
    offset_type = ctx.parameters.offset_type(tensor)
    offset: Expr | None = None
    for axis, (index, at) in enumerate(zip(access.indices, indices, strict=True)):
        dims = frozenset(dim for dim in spanned_dims(index) if dim is not None)
        bounds.append(Bound(at, lift(0), dims, is_floor=True))
        if not is_known_below_size(ctx, access, axes, axis):
            bounds.append(Bound(at, ctx.parameters.integer(tensor.shape[axis]), dims))
        if isinstance(at, Const) and at.value == 0:
            continue
        # Plain C arithmetic: the offset is used only where the bounds hold, and there it fits.
        term = coerce(at, offset_type)
        if axis != ctx.variant.tensor(tensor).contiguous:
            term = Op(offset_type, "mul", (term, ctx.parameters.stride(tensor, axis)))
        offset = term if offset is None else Op(offset_type, "add", (offset, term))
    return Site(indices, offset or lift(0), tuple(bound for bound in bounds if bound.condition != TRUE))


def is_known_below_size(ctx: Context, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], axis: int) -> bool:
    """Whether the loop that an index comes from already keeps it below the tensor's size."""
    index = access.indices[axis]
    along = ctx.survey.as_slice(index)
    source = axes[along.dim] if along and not along.shifted and index.axes[along.dim] != ir.UNIT else index
    return access.tensor.shape[axis] in ctx.survey.ceilings(source)
