"""What each `pk.` function compiles to. Each takes the builder, then the parameters that `api` gives it."""

import functools
from collections.abc import Callable
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, boolean, f32, f64, i8, i32, i64
from portkit.ir.operations import OPERATIONS
from portkit.language import api, indexing
from portkit.language.arithmetic import compute, elementwise, select, truth
from portkit.language.builder import Builder
from portkit.language.promotion import clash, common_dtype
from portkit.language.sizes import at_least_zero, size_formula, whole_axis
from portkit.language.values import (
    Each,
    GridRange,
    Operand,
    Steps,
    TileIndex,
    TileLength,
    constant,
    describe,
    format_axes,
    formula_of,
    integer,
    integer_scalar,
    operand,
)
from portkit.support.errors import SpecError


def dtype_of(value: Any) -> DType:
    for python_type, dtype in ((bool, boolean), (int, i64), (float, f64)):
        if value is python_type:
            return dtype
    if not isinstance(value, DType):
        names = ", ".join(f"pk.{name}" for name in DTYPES)
        raise SpecError(f"{describe(value)} is not a dtype", f"use a tensor's `.dtype`, or one of {names}")
    return value


def cast(builder: Builder, x: Operand, dtype: Any) -> ir.Value:
    return builder.convert(x, dtype_of(dtype))


def view(builder: Builder, x: Operand, dtype: Any) -> ir.Value:
    source, target = builder.value(x), dtype_of(dtype)
    if source.dtype == target:
        return source
    if source.dtype.bytes != target.bytes:
        raise SpecError(
            f"`.view` keeps the bits, but {source.dtype} and {target} differ in width",
            "convert first with `.to` (arithmetic widens narrow types to 32 bits), or view as a dtype of that width",
        )
    if target == boolean:
        raise SpecError("not every byte is a bool", "compare instead: `x != 0`")
    return builder.let(ir.Bitcast(source), target, source.axes)


def _tensor(value: Any, function: str) -> ir.Tensor:
    if not isinstance(value, ir.Tensor):
        raise SpecError(
            f"pk.{function} takes a tensor first, and got {describe(value)}",
            "pass the tensor itself, then its indices as a tuple",
        )
    return value


def _grid(builder: Builder, *sizes: Any) -> GridRange:
    if not sizes:
        raise SpecError("pk.grid needs at least one size", "code outside any grid runs once")
    if any(isinstance(size, tuple) for size in sizes):
        raise SpecError("pk.grid takes each size as its own argument", "unpack the tuple: `pk.grid(*x.shape)`")
    return GridRange(
        tuple(
            Steps(0, size.size)
            if isinstance(size, Each)
            else Steps(0, integer_scalar(size, "a grid's size"), tiled=True)
            for size in sizes
        )
    )


def _tiles(builder: Builder, start: Any, stop: Any) -> Steps:
    start, stop = (0, start) if stop is None else (start, stop)
    return Steps(integer_scalar(start, "a loop's start"), integer_scalar(stop, "a loop's end"), tiled=True)


def _require(builder: Builder, condition: Any) -> None:
    holds = truth(builder, operand(condition))
    if isinstance(holds, ir.Value):
        raise SpecError(
            "pk.require is checked before the launch, so it can only use sizes and scalar parameters",
            "compare those with + - * // % min max, and test a tensor's contents in the caller",
        )
    if any(block.conditional for block in builder.blocks):
        raise SpecError("pk.require cannot be inside a run-time loop or `if`", "move it to the top of the spec")
    if holds is not True:
        builder.requirements.append(ir.Requirement(formula_of(holds), builder.location))


def _scratch(builder: Builder, shape: Any, dtype: Any) -> ir.Tensor:
    if len(builder.blocks) > 1:
        raise SpecError(
            "pk.scratch belongs at a spec's top level", "make it before the loop, with an axis for the loop"
        )
    sizes = [
        size_formula(size, "a scratch tensor's size") for size in (shape if isinstance(shape, tuple) else (shape,))
    ]
    safe = tuple(at_least_zero(size, builder.never_negative) for size in sizes)
    return builder.new_scratch(builder.target or "scratch", dtype_of(dtype), safe)


def _full(builder: Builder, *axes: Any, value: Any, dtype: Any) -> ir.Value:
    entries = axes[0] if len(axes) == 1 and isinstance(axes[0], tuple) else axes
    if any(isinstance(entry, DType) for entry in entries):
        raise SpecError("the dtype is keyword-only here", "write `dtype=` before it")
    shape = tuple(
        entry.axis if isinstance(entry, TileIndex | TileLength) else whole_axis(size_formula(entry, "an axis's size"))
        for entry in entries
    )
    target = f32 if dtype is None else dtype_of(dtype)
    return builder.broadcast(
        indexing.fit(builder, builder.convert(operand(value), target), shape, "the tile"), target, shape
    )


def _zeros(builder: Builder, *axes: Any, dtype: Any) -> ir.Value:
    zeros = _full(builder, *axes, value=0, dtype=dtype)
    if dtype is None and zeros.axes:
        builder.untyped_zeros.add(zeros)
    return zeros


def _uniform(builder: Builder, seed: Any, counter: Any) -> ir.Value:
    words = (integer(seed, "pk.uniform's seed"), integer(counter, "pk.uniform's counter"))
    # A literal seed may be any 64 bits.
    wrapped = [(word + (1 << 63)) % (1 << 64) - (1 << 63) if isinstance(word, int) else word for word in words]
    return elementwise(builder, "uniform", i64, *(builder.convert(word, i64) for word in wrapped))


def _numeric(builder: Builder, x: Any) -> ir.Value:
    value = builder.value(operand(x))
    return builder.convert(value, i32 if value.dtype == boolean else value.dtype.compute)


def _dims(tile: ir.Value, axis: Any) -> list[int]:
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


def _one_dim(tile: ir.Value, axis: Any, function: str) -> int:
    dims = _dims(tile, axis)
    if len(dims) != 1:
        raise SpecError(f"pk.{function} works along one axis, and got {describe(tile)}", "give a tile, and `axis=`")
    return dims[0]


def _reduce(kind: Any, builder: Builder, x: Any, axis: Any, keepdims: Any) -> ir.Value:
    if kind in ("max", "min") and isinstance(axis, float | ir.Value):
        raise SpecError(
            f"pk.{kind} reduces one tile along an axis", f"for the {kind}imum of two values use pk.{kind}imum"
        )
    tile = _numeric(builder, x)
    dims = [_one_dim(tile, axis, kind)] if kind == "argmax" else _dims(tile, axis)
    for dim in reversed(dims):
        if kind == "argmax" or tile.axes[dim] != ir.UNIT:
            axes = (*tile.axes[:dim], ir.UNIT, *tile.axes[dim + 1 :])
            tile = builder.let(ir.Reduce(kind, tile, dim), i64 if kind == "argmax" else tile.dtype, axes)
    if constant(keepdims, int, "`keepdims`"):
        return tile
    return builder.rearrange(tile, [dim for dim in range(len(tile.axes)) if dim not in dims])


def _cumsum(builder: Builder, x: Any, axis: Any) -> ir.Value:
    tile = _numeric(builder, x)
    dim = _one_dim(tile, axis, "cumsum")
    return tile if tile.axes[dim] == ir.UNIT else builder.let(ir.Scan(tile, dim), tile.dtype, tile.axes)


def _dot_operands(builder: Builder, a: Any, b: Any) -> tuple[ir.Value, ir.Value]:
    left, right = builder.value(operand(a)), builder.value(operand(b))
    for tile in (left, right):
        if len(tile.axes) not in (1, 2):
            raise SpecError(
                f"pk.dot takes tiles of one or two axes, and got {describe(tile)}",
                "index a batch axis with `pk.each` or `range`, which drops it; multiply scalars with `*`",
            )
    if left.dtype != right.dtype:
        raise SpecError(
            f"pk.dot takes two operands of one dtype, and got {left.dtype} and {right.dtype}",
            "convert one, as in `a.to(b.dtype)`; arithmetic on a narrow type gives f32 or i32",
        )
    if not left.dtype.is_float and left.dtype != i8:
        left, right = builder.convert(left, f32), builder.convert(right, f32)
    if left.axes[-1] != right.axes[0]:
        raise SpecError(
            f"pk.dot cannot contract {format_axes(left.axes)} with {format_axes(right.axes)}: "
            + clash(left.axes[-1], right.axes[0]),
            "the last axis of the first operand must be the first axis of the second; swap axes with `.T`",
        )
    return left, right


def dot(builder: Builder, a: Any, b: Any, acc: Any = None, precision: Any = "exact") -> Operand:
    left, right = _dot_operands(builder, a, b)
    if precision not in ("exact", "tf32"):
        raise SpecError(f"the precision is {describe(precision)}", 'give "exact" or "tf32"')
    dtype, axes = left.dtype.compute, left.axes[:-1] + right.axes[1:]
    start = 0 if acc is None else operand(acc)
    if isinstance(start, ir.Value):
        fitted = indexing.fit(builder, start, axes, "the product")
        start = 0 if start in builder.untyped_zeros and start.dtype != dtype else fitted
    if common_dtype([start, ir.Value(dtype)], builder.default_float) != dtype:
        return compute(builder, "add", start, dot(builder, left, right, None, precision))
    # A vector is a matrix of one row on the left, and of one column on the right.
    kept = [dim for dim, tile in enumerate((left, right)) if len(tile.axes) == 2]
    left, right = builder.to_rank(left, 2), right if 1 in kept else builder.rearrange(right, (0, None))
    if isinstance(start, ir.Value) and start.axes:
        start = builder.rearrange(start, [kept.index(dim) if dim in kept else None for dim in (0, 1)])
    accumulator = builder.broadcast(start, dtype, (left.axes[0], right.axes[1]))
    if acc is None:
        builder.untyped_zeros.add(accumulator)
    node = ir.Dot(left, right, accumulator, precision if left.dtype == f32 else "exact")
    result = builder.rearrange(builder.let(node, dtype, accumulator.axes), kept)
    if dtype == i32:
        builder.integer_dots.add(result)
    return result


def _operation(name: str, builder: Builder, *operands: Any) -> Operand:
    return compute(builder, name, *operands)


_BY_NAME: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_operation, name) for name in OPERATIONS if name in api.__all__},
    **{kind: functools.partial(_reduce, kind) for kind in ("sum", "max", "min", "argmax")},
    "grid": _grid,
    "tiles": _tiles,
    "each": lambda builder, size: Each(integer_scalar(size, "a grid's size")),
    "require": _require,
    "scratch": _scratch,
    "arange": lambda builder, size: builder.positions(whole_axis(size_formula(size, "pk.arange's size"))),
    "zeros": _zeros,
    "full": _full,
    "gather": lambda builder, tensor, indices: indexing.gather(builder, _tensor(tensor, "gather"), indices),
    "scatter": lambda builder, tensor, indices, value, where, add: indexing.scatter(
        builder, _tensor(tensor, "scatter"), indices, value, where=where, add=add
    ),
    "atomic_add": lambda builder, tensor, indices, value: indexing.store(
        builder, _tensor(tensor, "atomic_add"), indices, value, atomic_add=True
    ),
    "dot": dot,
    "uniform": _uniform,
    "where": select,
    "clip": lambda builder, x, low, high: compute(builder, "minimum", compute(builder, "maximum", x, low), high),
    "cumsum": _cumsum,
}
INTRINSICS = {getattr(api, name): rule for name, rule in _BY_NAME.items()}
