"""Loads and stores of global memory, as wide as the facts about their indices allow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from portkit.compiler.block import nodes as b
from portkit.compiler.planning.assign_layouts import stores_vectors
from portkit.compiler.symbolic.cursors import Cursor, is_owner
from portkit.compiler.symbolic.elements import Site, compute, existence, locate, read
from portkit.compiler.symbolic.expressions import TRUE, Expr, Op, all_of, coerce, constant, lift, negated, select
from portkit.compiler.symbolic.vectors import Vectors, cache_lines, distinct_elements, vectors, without_repeats
from portkit.compiler.thread.context import Context, PackedRegisters, Registers
from portkit.ir import nodes as ir
from portkit.ir.building import JOIN
from portkit.ir.dtypes import bf16, boolean, u32
from portkit.ir.layouts import Layout
from portkit.ir.ranges import formula_range


class _VectorAccess:
    def __init__(
        self, ctx: Context, access: ir.Load | ir.Store, axes: tuple[ir.Axis, ...], layout: Layout, split: Vectors
    ) -> None:
        self.ctx, self.access, self.axes, self.layout, self.split = ctx, access, axes, layout, split
        self.within = layout.registers[: split.digits]

    @contextmanager
    def each(self) -> Iterator[tuple[Cursor, Site, Expr]]:
        """Each vector's first element, its site, and whether the vector can move as one."""
        ctx, split, tensor = self.ctx, self.split, self.access.tensor
        with ctx.code.each(ctx.cursor(self.layout), self.layout.registers[split.digits :]) as first:
            site = locate(ctx, self.access, self.axes, first)
            conditions = [site.is_valid]
            if not split.whole:
                last = locate(ctx, self.access, self.axes, first.over(self.within, lift(split.width - 1)))
                conditions += [bound.condition for bound in last.bounds if not bound.is_floor]
            if split.aligned == "likely":
                address = ctx.parameters.pointer(tensor).at(site.offset)
                conditions.append(Op(boolean, "is_aligned", (address,), (split.width,)))
            if split.aligned == "seldom":
                # The two aligned vectors around it must be in the row as well.
                dim = self.within[0].dim or 0
                for bound in existence(ctx, self.axes[dim], first, dim):
                    conditions.append(bound.tightened(split.width * (1 if bound.is_floor else 2)).condition)
            yield first, site, all_of(conditions)

    @contextmanager
    def each_leftover(self) -> Iterator[Cursor]:
        """The vectors at an edge. They come after all the whole ones, so as not to hold those up."""
        with self.each() as (first, site, as_one):
            begins_in_time = [bound.condition for bound in site.bounds if not bound.is_floor]
            with self.ctx.code.when(all_of([negated(as_one), *begins_in_time])):
                yield first


def _has_spare_vectors(ctx: Context, tensor: ir.Tensor, width: int) -> bool:
    """Whether it is one row of floats, whose second vector can be read with the aligned ones around it."""
    is_row = len(tensor.shape) == 1 and tensor.dtype.is_float
    return is_row and formula_range(tensor.shape[0], ctx.variant).low >= 3 * width


def _kept_apart(ctx: Context, split: Vectors, element: Expr) -> Expr:
    """NVIDIA's assembler merges guarded loads of the words in an aligned vector, and so reads past the tensor's end."""
    is_mergeable = ctx.can.merges_guarded_loads and split.aligned == "always" and element.dtype.bytes >= u32.bytes
    if is_mergeable and isinstance(element, Op) and element.name == "load_or_zero":
        return replace(element, name="load_alone_or_zero")
    return element


def load(
    ctx: Context, value: ir.Value, layout: Layout, address_of: Callable[[Cursor], Expr] | None = None
) -> Registers:
    """`address_of` is another way to work out where a vector is."""
    access = ctx.def_use.load_of(value)
    split, name = vectors(ctx, access, value.axes, layout), ctx.def_use.name_of(value)
    if split.width == 1:
        distinct = layout if value in ctx.layouts.staged else without_repeats(ctx.kernel.facts, value, layout)
        loaded = ctx.fill(name, distinct, lambda cursor: compute(ctx, value, cursor))
        return loaded if distinct == layout else ctx.fill(f"{name}_repeated", layout, loaded.__getitem__)
    pointer, vector_bytes = ctx.parameters.pointer(access.tensor), split.width * value.dtype.bytes
    moves = _VectorAccess(ctx, access, value.axes, layout, split)
    only_read = value not in ctx.layouts.staged and not ctx.layouts.converted.get(value)
    # Narrow elements that are set on two paths would otherwise take a register each. And the upper bf16 of a word
    # may widen in one instruction, where one of an array takes two.
    wants_words = not split.whole or (value.dtype == bf16 and ctx.can.packed_conversions and not ctx.def_use.dots)
    if only_read and wants_words and value.dtype.bytes < u32.bytes <= vector_bytes:
        words = ctx.code.array(name, u32, layout.size * value.dtype.bytes // u32.bytes)
        target: Registers = PackedRegisters(words, layout, value.dtype)
    else:
        target = ctx.declare(name, value.dtype, layout)
    is_passing = ctx.can.eviction_hints and access.tensor in ctx.tiling.read_once and vector_bytes >= 8
    helper = "load_across_vectors" if split.aligned == "seldom" else "load_once" if is_passing else "load_vector"
    with moves.each() as (first, site, as_one):
        address = address_of(first) if address_of else pointer.at(site.offset)
        if split.aligned == "seldom" and _has_spare_vectors(ctx, access.tensor, split.width):
            # Its shifts would wait for each load inside a branch. What is read in vain is replaced, or does not exist.
            address, as_one = select(as_one, address, pointer.at(split.width)), TRUE
        if as_one != TRUE:
            ctx.code.do("zero_vector", target.at(first), parameters=[vector_bytes // target.array.dtype.bytes])
        with ctx.code.when(as_one):
            ctx.code.do(helper, target.at(first), address, parameters=[split.width])
    if not split.whole:
        with moves.each_leftover() as first:
            edge = ctx.declare("edge", value.dtype, replace(layout, registers=moves.within))
            with ctx.code.each(first, moves.within) as cursor:
                ctx.code.assign(edge[cursor], _kept_apart(ctx, split, compute(ctx, value, cursor)))
            ctx.code.do("copy_registers", target.at(first), edge.array.at(0), parameters=[vector_bytes])
    return target


def _stored(ctx: Context, access: ir.Store, cursor: Cursor) -> Expr:
    return coerce(read(ctx, access.value, cursor), access.tensor.dtype)


def stored_registers(ctx: Context, access: ir.Store, layout: Layout) -> Registers:
    """What a store writes, in the layout's order and its tensor's dtype."""
    source = ctx.registers.get((access.value, layout.threads))
    if source and source.layout == layout and source.array.dtype == access.tensor.dtype:
        return source
    return ctx.fill(f"{access.tensor.name}_tile", layout, lambda cursor: _stored(ctx, access, cursor))


def store(ctx: Context, access: ir.Store) -> None:
    layout, tensor = ctx.layouts.stored[access], access.tensor
    split = vectors(ctx, access, access.axes, layout) if stores_vectors(access, ctx.can) else Vectors()
    pointer, old = ctx.parameters.pointer(tensor), None
    if access.old:
        zero = constant(0, tensor.dtype)
        old = ctx.partials[access.old] = ctx.variable(access.old.name or "old", tensor.dtype, layout, lambda _: zero)
        if access.axes:
            ctx.hold(access.old, old)
        else:
            ctx.scalars[access.old] = old[ctx.everyone]

    def as_element(cursor: Cursor) -> None:
        site = locate(ctx, access, access.axes, cursor)
        with ctx.code.when(site.is_valid):
            value = _stored(ctx, access, cursor)
            if not access.atomic:
                ctx.code.assign(pointer[site.offset], value)
            elif old:
                helper = "fetch_add" if access.atomic == "sum" else f"atomic_{JOIN[access.atomic]}"
                ctx.code.assign(old[cursor], Op(tensor.dtype, helper, (pointer.at(site.offset), value)))
            else:
                ctx.code.do(f"atomic_{JOIN[access.atomic]}", pointer.at(site.offset), value)

    with ctx.code.when(is_owner(layout.threads, ctx.thread)):
        if split.width == 1:
            with ctx.code.each(ctx.cursor(layout), layout.registers) as cursor:
                as_element(cursor)
            return
        source = stored_registers(ctx, access, layout)
        moves = _VectorAccess(ctx, access, access.axes, layout, split)
        with moves.each() as (first, site, as_one), ctx.code.when(as_one):
            helper = "atomic_add_vector" if access.atomic else "store_vector"
            ctx.code.do(helper, pointer.at(site.offset), source.at(first), parameters=[split.width])
        if not split.whole:
            with moves.each_leftover() as first, ctx.code.each(first, moves.within) as cursor:
                as_element(cursor)


def pass_on_old(ctx: Context, node: b.WriteOld | b.ReadOld) -> None:
    assert node.store.old
    old, array = ctx.partials[node.store.old], ctx.array(node.exchange.slot.buffer)
    is_writing = isinstance(node, b.WriteOld)
    with (
        ctx.code.when(is_owner(old.layout.threads, ctx.thread) if is_writing else TRUE),
        ctx.code.each(ctx.cursor(old.layout), old.layout.registers) as cursor,
    ):
        place = array[cursor.number(node.exchange.places)]
        ctx.code.assign(*((place, old[cursor]) if is_writing else (old[cursor], place)))


def prefetch(ctx: Context, value: ir.Value) -> None:
    access, layout = ctx.def_use.load_of(value), ctx.layouts.computed[value][0]
    run = layout.run(ctx.def_use.contiguous_dim(access, ctx.variant.tensor(access.tensor).contiguous) or 0)
    with ctx.code.each(ctx.cursor(layout), layout.registers[run.bit_length() - 1 :]) as cursor:
        site = locate(ctx, access, value.axes, cursor)
        with ctx.code.when(site.is_valid):
            ctx.code.do("prefetch", ctx.parameters.pointer(access.tensor).at(site.offset))


def prefetch_vector(ctx: Context, node: b.PrefetchVector) -> None:
    value, access = node.value, ctx.def_use.load_of(node.value)
    places = (cache_lines if node.by_one_thread else distinct_elements)(ctx.kernel.facts, value).registers
    bits = 0 if node.by_one_thread else ctx.threads.bit_length() - 1
    # With no digits of its own for the threads, it reads no tile of indices from registers.
    with ctx.code.each(Cursor((), {}).over(places[:bits], ctx.thread), places[bits:]) as cursor:
        site = locate(ctx, access, value.axes, cursor)
        with ctx.code.when(site.is_valid):
            ctx.code.do("prefetch_near", ctx.parameters.pointer(access.tensor).at(site.offset))
