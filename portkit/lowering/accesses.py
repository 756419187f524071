"""Loads and stores of global memory, as wide as the facts about their indices allow."""

from collections.abc import Callable
from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.dtypes import boolean
from portkit.ir.layouts import Layout
from portkit.lowering import arithmetic
from portkit.lowering import statements as st
from portkit.lowering.context import Context, Registers
from portkit.lowering.cursors import Cursor, is_owner
from portkit.lowering.elements import Site, compute, locate, read
from portkit.lowering.expressions import FALSE, TRUE, Expr, Op, all_of, coerce, lift
from portkit.variant import VECTOR_BYTES


@dataclass(frozen=True)
class Vectors:
    """How an access splits into vectors, each the first `width` registers' worth of a layout."""

    width: int = 1
    # Each vector is wholly inside the bounds or wholly outside.
    whole: bool = False
    # Whether they are aligned is known only at run time.
    checked: bool = False

    @property
    def digits(self) -> int:
        return self.width.bit_length() - 1


def vectors(ctx: Context, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], layout: Layout) -> Vectors:
    facts = ctx.variant.tensor(access.tensor)
    dim = ctx.survey.contiguous_dim(access, facts.contiguous)
    if dim is None or facts.contiguous is None:
        return Vectors()
    width = min(layout.run(dim), VECTOR_BYTES // access.tensor.dtype.bytes)
    if ctx.span(axes[dim]).shifted:
        return Vectors(width, checked=True)
    while facts.aligned and width > 1:
        with ctx.code.nested(), ctx.code.each(ctx.cursor(layout), layout.registers[Vectors(width).digits :]) as first:
            site = locate(ctx, access, axes, first)
        if site.indices[facts.contiguous].range.divisor % width == 0:
            sides = (side for bound in site.bounds if dim in bound.dims for side in (bound.index, bound.limit))
            return Vectors(width, whole=all(side.range.divisor % width == 0 for side in sides))
        width //= 2
    return Vectors()


def load(ctx: Context, value: ir.Value, access: ir.Load, layout: Layout) -> Registers:
    ctx.touch(access.tensor, "read")
    split, name = vectors(ctx, access, value.axes, layout), value.name or f"{access.tensor.name}_tile"
    if split.width == 1:
        return ctx.fill(name, layout, lambda cursor: compute(ctx, value, cursor))
    target, pointer = ctx.declare(name, value.dtype, layout), ctx.parameters.pointer(access.tensor)

    def as_vector(first: Cursor, site: Site) -> None:
        ctx.code.do("load_vector", target.at(first), pointer.at(site.offset), parameters=[split.width])

    def as_element(cursor: Cursor) -> None:
        ctx.code.assign(target[cursor], arithmetic.zero(value.dtype) if split.whole else compute(ctx, value, cursor))

    _each_vector(ctx, access, value.axes, layout, split, as_vector, as_element)
    return target


def store(ctx: Context, access: ir.Store) -> None:
    layout, tensor = ctx.layouts.stored[access], access.tensor
    split = Vectors() if access.atomic_add else vectors(ctx, access, access.axes, layout)
    pointer = ctx.parameters.pointer(tensor)

    def element(cursor: Cursor) -> Expr:
        return coerce(read(ctx, access.value, cursor), tensor.dtype)

    def as_element(cursor: Cursor) -> None:
        site = locate(ctx, access, access.axes, cursor)
        with ctx.code.when(site.is_valid):
            if access.atomic_add:
                ctx.code.do("atomic_add", pointer.at(site.offset), element(cursor))
            else:
                ctx.code.assign(pointer[site.offset], element(cursor))

    ctx.touch(tensor, "atomic" if access.atomic_add else "write")
    with ctx.code.when(is_owner(layout.threads, ctx.thread)):
        if split.width == 1:
            with ctx.code.each(ctx.cursor(layout), layout.registers) as cursor:
                as_element(cursor)
            return
        source = ctx.registers.get((access.value, layout.threads))
        if not source or source.layout != layout or source.array.dtype != tensor.dtype:
            source = ctx.fill(f"{tensor.name}_tile", layout, element)

        def as_vector(first: Cursor, site: Site) -> None:
            ctx.code.do("store_vector", pointer.at(site.offset), source.at(first), parameters=[split.width])

        _each_vector(ctx, access, access.axes, layout, split, as_vector, None if split.whole else as_element)


def _each_vector(
    ctx: Context,
    access: ir.Load | ir.Store,
    axes: tuple[ir.Axis, ...],
    layout: Layout,
    split: Vectors,
    as_vector: Callable[[Cursor, Site], None],
    as_element: Callable[[Cursor], None] | None,
) -> None:
    within, across = layout.registers[: split.digits], layout.registers[split.digits :]
    with ctx.code.each(ctx.cursor(layout), across) as first:
        site = locate(ctx, access, axes, first)
        conditions = [bound.condition for bound in site.bounds]
        if not split.whole:
            last = locate(ctx, access, axes, first.over(within, lift(split.width - 1)))
            conditions += [bound.condition for bound in last.bounds if not bound.is_floor]
        if split.checked:
            address = ctx.parameters.pointer(access.tensor).at(site.offset)
            conditions.append(Op(boolean, "is_aligned", (address,), (split.width,)))
        condition = all_of(conditions)
        with ctx.code.nested() as fast:
            as_vector(first, site)
        with ctx.code.nested() as slow:
            if as_element:
                with ctx.code.each(first, within, "m") as cursor:
                    as_element(cursor)
        if condition in (TRUE, FALSE):
            ctx.code.emit(*(fast if condition == TRUE else slow))
        else:
            ctx.code.emit(st.If(condition, tuple(fast), tuple(slow)))
