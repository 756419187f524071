"""Subscripts of tensors: loads and stores."""

from collections.abc import Sequence
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import bf16, f16, f32, f64, i32, i64, u8, u32
from portkit.ir.formulas import Formula, apply
from portkit.language.arithmetic import combine, compute, select
from portkit.language.builder import Builder, ConvertingStore
from portkit.language.coded_tensors import decode, encode, load_codes
from portkit.language.codings import e8m0
from portkit.language.promotion import clash, own_dtype, padded
from portkit.language.sizes import canonical, is_never_negative, size_formula
from portkit.language.values import (
    AxesClash,
    Known,
    Operand,
    TileIndex,
    Unavailable,
    constant,
    describe,
    format_axes,
    format_axis,
    hosted,
    integer,
    integer_scalar,
    operand,
)
from portkit.support.errors import SpecError

ATOMIC_DTYPES = (f32, f64, f16, bf16, i32, i64, u32)
WHOLE = slice(None)
_ATOMICS = {"sum": "pk.atomic_add", "max": "pk.atomic_max", "min": "pk.atomic_min"}


def positions_of(builder: Builder, index: TileIndex) -> Operand:
    return compute(builder, "add", builder.positions(index.axis), index.offset)


def load(builder: Builder, tensor: ir.Tensor, subscript: Any, other: Any = 0) -> ir.Value:
    indices, axes = _outer_indices(builder, tensor, subscript)
    tile = _emit_load(builder, tensor, indices, axes)
    if repr(other) == "0":
        return tile
    fill = operand(other)
    fill = fit(builder, fill, axes, f"this part of `{tensor.name}`") if isinstance(fill, ir.Value) else fill
    return builder.value(select(builder, in_range(builder, indices, tensor.shape), tile, fill))


def gather(builder: Builder, tensor: ir.Tensor, subscript: Any) -> ir.Value:
    return _emit_load(builder, tensor, *builder.align(_paired_indices(builder, tensor, subscript, "gather")))


def in_range(builder: Builder, indices: Sequence[Operand], sizes: Sequence[Formula]) -> Operand:
    pairs = zip(indices, sizes, strict=True)
    tests = [compute(builder, *test) for at, size in pairs for test in (("ge", at, 0), ("lt", at, hosted(size, int)))]
    return combine(builder, "and", tests[0], tests[1:]) if tests else True


def _emit_load(
    builder: Builder, tensor: ir.Tensor, indices: tuple[ir.Value, ...], axes: tuple[ir.Axis, ...]
) -> ir.Value:
    if not (coded := builder.coded.get(tensor)):
        return builder.let(ir.Load(tensor, indices), tensor.dtype, axes)
    if coded.coding.bits < 8 and coded.codes == coded.stored:
        return decode(builder, coded.coding, load_codes(builder, coded.codes, indices, axes))
    tile = decode(builder, coded.coding, codes := builder.let(ir.Load(coded.codes, indices), u8, axes))
    if coded.coding == e8m0:
        # No code stands for the 0 that is read out of range.
        tile = builder.value(select(builder, in_range(builder, indices, tensor.shape), tile, 0.0))
        builder.scale_codes[tile] = codes
    return tile


def scatter(builder: Builder, tensor: ir.Tensor, subscript: Any, source: Any, *, where: Any, add: Any) -> None:
    atomic: ir.FoldKind | None = "sum" if constant(add, int, "`add`") else None
    _require_writable(builder, tensor, atomic)
    indices = _paired_indices(builder, tensor, subscript, "scatter")
    if where is not None:
        if not indices:
            raise SpecError(f"`{tensor.name}` has no axes for `where` to mask", "store under an `if`")
        # A store out of range is dropped.
        indices[0] = builder.convert(select(builder, where, indices[0], -1), i64)
    _emit_store(builder, tensor, *builder.align(indices), operand(source), atomic)


def store(
    builder: Builder, tensor: ir.Tensor, subscript: Any, source: Any, atomic: ir.FoldKind | None = None
) -> ir.Value | Unavailable:
    """Gives what an atomic found."""
    _require_writable(builder, tensor, atomic)
    return _emit_store(builder, tensor, *_outer_indices(builder, tensor, subscript), operand(source), atomic)


def _paired_indices(builder: Builder, tensor: ir.Tensor, subscript: Any, function: str) -> list[ir.Value]:
    items = subscript if isinstance(subscript, tuple) else (subscript,)
    if len(items) != len(tensor.shape):
        raise SpecError(
            f"`{tensor.name}` has {len(tensor.shape)} axes, and pk.{function} got {len(items)} indices",
            "give a tuple with an integer tile or scalar for each axis",
        )
    return [index_value(builder, item) for item in items]


def _require_writable(builder: Builder, tensor: ir.Tensor, atomic: ir.FoldKind | None) -> None:
    if tensor.role == "input":
        raise SpecError(
            f"`{tensor.name}` is an input, and cannot be written",
            "write to an output, or put `!` after its axes in the signature to update it in place",
        )
    if not atomic:
        return
    dtype = builder.coded[tensor].coding if tensor in builder.coded else tensor.dtype
    if dtype not in ATOMIC_DTYPES:
        raise SpecError(
            f"{_ATOMICS[atomic]} cannot {'add to' if atomic == 'sum' else 'update'} `{tensor.name}`, which is {dtype}",
            f"pin its dtype in the signature to one of {', '.join(map(str, ATOMIC_DTYPES))}",
        )
    if (earlier := builder.atomics.setdefault(tensor, atomic)) != atomic:
        raise SpecError(
            f"`{tensor.name}` is written by both {_ATOMICS[earlier]} and {_ATOMICS[atomic]}",
            "give each its own tensor, which then starts at that operation's identity",
        )


def _emit_store(
    builder: Builder,
    tensor: ir.Tensor,
    indices: tuple[ir.Value, ...],
    axes: tuple[ir.Axis, ...],
    source: Operand,
    atomic: ir.FoldKind | None,
) -> ir.Value | Unavailable:
    place = f"this part of `{tensor.name}`"
    if coded := builder.coded.get(tensor):
        tensor, source = coded.codes, encode(builder, coded.coding, source)
    if own_dtype(source) != tensor.dtype:
        builder.converting_stores.append(ConvertingStore(tensor, source, builder.location))
    value = fit(builder, builder.convert(source, tensor.dtype), axes, place)
    old = ir.Value(tensor.dtype, axes) if atomic and tensor.dtype == tensor.dtype.compute else None
    builder.emit(ir.Store(tensor, indices, value, axes, atomic, builder.location, old))
    return old or Unavailable(f"an atomic gives no old value of {tensor.dtype}", f"pin `{tensor.name}` to f32")


def fit(builder: Builder, value: ir.Value, axes: tuple[ir.Axis, ...], place: str) -> ir.Value:
    """`value` as a scalar or at the rank of `axes`, to which it must broadcast."""
    rank = max(len(axes), len(value.axes))
    for given, wanted in zip(padded(value.axes, rank), padded(axes, rank), strict=True):
        if given not in (wanted, ir.UNIT):
            reason = f"it has no place for `{format_axis(given)}`" if wanted == ir.UNIT else clash(given, wanted)
            raise AxesClash(
                f"a tile over {format_axes(value.axes)} does not fit {place}, over {format_axes(axes)}: {reason}",
                "axes line up from the right; reduce an extra one, add one with `[:, None]`, or swap with `.T`",
            ).of(given, wanted)
    if len(value.axes) > len(axes):
        return builder.rearrange(value, range(rank - len(axes), rank))
    return builder.to_rank(value, len(axes))


def expand_subscript(subscript: Any, rank: int, what: str) -> list[Any]:
    """With `:` for each axis that `...` stands for or that is left out."""
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    gaps = [at for at, item in enumerate(items) if item is Ellipsis]
    given = sum(item is not None for item in items) - len(gaps)
    if len(gaps) > 1:
        raise SpecError("an index can have only one `...`", "write the other axes as `:`")
    if given > rank:
        raise SpecError(
            f"{what} has {rank} {'axis' if rank == 1 else 'axes'}, and is given {given} indices",
            "give at most one index for each axis; a new axis is `None`",
        )
    at = gaps[0] if gaps else len(items)
    items[at : at + 1] = [WHOLE] * (rank - given)
    return items


def _outer_indices(
    builder: Builder, tensor: ir.Tensor, subscript: Any
) -> tuple[tuple[ir.Value, ...], tuple[ir.Axis, ...]]:
    """Each index brings its own axes to the result, as with `numpy.ix_`."""
    items, sizes = expand_subscript(subscript, len(tensor.shape), f"`{tensor.name}`"), iter(tensor.shape)
    refuse_ambiguous(items)
    placed: list[tuple[ir.Value, int]] = []
    axes: tuple[ir.Axis, ...] = ()
    for item in items:
        if item is None:
            axes += (ir.UNIT,)
            continue
        size = hosted(next(sizes), int)
        index = index_value(builder, slice_positions(builder, item, size) if isinstance(item, slice) else item)
        placed.append((index, len(axes)))
        axes += index.axes
    indices = []
    for index, first in placed:
        order = [dim - first if 0 <= dim - first < len(index.axes) else None for dim in range(len(axes))]
        indices.append(builder.rearrange(index, order) if index.axes else index)
    if axes and not any(index.axes for index in indices) and indices:
        indices[0] = builder.broadcast(indices[0], i64, axes)
    if axes and not indices:
        raise SpecError(f"`{tensor.name}` has no axes", f"write `{tensor.name}[()]`; a scalar combines with any tile")
    return tuple(indices), axes


def refuse_ambiguous(items: Sequence[Any]) -> None:
    ranks = [len(item.axes) if isinstance(item, ir.Value) else int(isinstance(item, TileIndex)) for item in items]
    if any(rank > 1 for rank in ranks) and sum(rank > 0 for rank in ranks) > 1:
        raise SpecError(
            "in `[]` each index has its own axis, so a tile of several axes cannot stand beside another tile",
            "index with 1-D tiles, or use `pk.gather(x, (rows, cols))`, which broadcasts its indices together",
        )


def index_value(builder: Builder, item: Any) -> ir.Value:
    index = positions_of(builder, item) if isinstance(item, TileIndex) else integer(item, "an index")
    if _counts_from_the_end(builder, index):
        raise SpecError(
            f"the index {describe(index)} is negative, and negative indices do not wrap",
            "count from the size, as in `x[x.shape[0] - 1]`",
        )
    return builder.convert(index, i64)


def _counts_from_the_end(builder: Builder, index: Operand) -> bool:
    """As `-1` and `-n` do in NumPy."""
    if isinstance(index, Known):
        negated = canonical(apply("-", 0, index.formula))
        return negated != 0 and is_never_negative(negated, builder.never_negative)
    return isinstance(index, int) and index < 0


def slice_positions(builder: Builder, item: slice, size: Operand) -> Operand:
    start, step, axis = slice_parts(builder, item, size)
    positions = builder.positions(axis)
    return compute(builder, "add", positions if step == 1 else compute(builder, "mul", positions, step), start)


def slice_parts(builder: Builder, item: slice, size: Operand) -> tuple[Operand, int, ir.WholeAxis]:
    """Its start, its step and its own axis."""
    start = integer_scalar(0 if item.start is None else item.start, "a slice's start")
    stop = integer_scalar(size if item.stop is None else item.stop, "a slice's end")
    step = 1 if item.step is None else item.step
    if type(step) is not int or step < 1 or any(_counts_from_the_end(builder, edge) for edge in (start, stop)):
        raise SpecError(
            "a slice needs a constant positive step, and its negative bounds would not wrap",
            "count from the size, as in `n - 1`, or index with `start + step * pk.arange(count)`",
        )
    if isinstance(start, ir.Value) or isinstance(stop, ir.Value):
        raise SpecError(
            "a slice's bounds must follow from sizes and parameters alone",
            "index with `start + pk.arange(count)`, or loop with `pk.tiles(start, stop)`",
        )
    count = compute(builder, "floordiv", compute(builder, "add", compute(builder, "sub", stop, start), step - 1), step)
    return start, step, builder.axis(size_formula(count, "a slice's length"))
