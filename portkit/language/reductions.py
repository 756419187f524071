"""The functions that work along an axis: reductions, scans and sorts."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, i32, i64
from portkit.ir.formulas import apply
from portkit.language.arithmetic import as_float, combine, compute, select, truth
from portkit.language.builder import Block, Builder
from portkit.language.promotion import selection_dtype
from portkit.language.sizes import size_formula
from portkit.language.tile_parts import take, whole_size
from portkit.language.values import Operand, axes_of, constant, describe, dims_of, hosted, is_operand, one_dim, operand
from portkit.support.errors import SpecError

# Takes two scalars, or two tuples of them, and compiles a call of the spec's function.
Function = Callable[[Any, Any], Any]


def _numeric(builder: Builder, x: Any) -> ir.Value:
    value = builder.value(operand(x))
    return builder.convert(value, i32 if value.dtype == boolean else value.dtype.compute)


def _without(builder: Builder, tile: Operand, dims: Sequence[int], keepdims: Any) -> ir.Value:
    value = builder.value(tile)
    if constant(keepdims, int, "`keepdims`"):
        return value
    return builder.rearrange(value, [dim for dim in range(len(value.axes)) if dim not in dims])


def fold(kind: Any, builder: Builder, x: Any, axis: Any, keepdims: Any) -> ir.Value:
    if kind in ("max", "min") and isinstance(axis, float | ir.Value):
        raise SpecError(
            f"pk.{kind} reduces one tile along an axis", f"for the {kind}imum of two values use pk.{kind}imum"
        )
    tile = _numeric(builder, x)
    dims = [one_dim(tile, axis, kind)] if kind == "argmax" else dims_of(tile, axis)
    for dim in reversed(dims):
        if kind == "argmax" or tile.axes[dim] != ir.UNIT:
            axes = ir.with_axis(tile.axes, dim, ir.UNIT)
            tile = builder.let(ir.Reduce(kind, tile, dim), i64 if kind == "argmax" else tile.dtype, axes)
    return _without(builder, tile, dims, keepdims)


def argmin(builder: Builder, x: Any, axis: Any, keepdims: Any) -> ir.Value:
    tile = _numeric(builder, x)
    mirrored = compute(builder, "neg" if tile.dtype.is_float else "not", tile)
    return fold("argmax", builder, mirrored, one_dim(tile, axis, "argmin"), keepdims)


def _count(builder: Builder, tile: ir.Value, axis: Any) -> Operand:
    def length(one: ir.Axis) -> Operand:
        if isinstance(one, ir.WholeAxis):
            return hosted(one.size, int)
        stop, start = (builder.let(ir.TileEdge(one, edge), i64) for edge in ("stop", "start"))
        return compute(builder, "sub", stop, start)

    return combine(builder, "mul", 1, (length(tile.axes[dim]) for dim in dims_of(tile, axis)))


def mean(builder: Builder, x: Any, axis: Any, keepdims: Any) -> Operand:
    tile = builder.value(as_float(builder, operand(x)))
    return compute(builder, "div", fold("sum", builder, tile, axis, keepdims), _count(builder, tile, axis))


def variance(builder: Builder, x: Any, axis: Any, keepdims: Any, ddof: Any) -> Operand:
    do, tile = functools.partial(compute, builder), builder.value(as_float(builder, operand(x)))
    gap, count = do("sub", tile, mean(builder, tile, axis, True)), _count(builder, tile, axis)
    count = count if repr(ddof) == "0" else do("maximum", do("sub", count, ddof), 0)
    return do("div", fold("sum", builder, do("mul", gap, gap), axis, keepdims), count)


def deviation(builder: Builder, x: Any, axis: Any, keepdims: Any, ddof: Any) -> Operand:
    return compute(builder, "sqrt", variance(builder, x, axis, keepdims, ddof))


def quantifier(kind: str, builder: Builder, x: Any, axis: Any, keepdims: Any) -> Operand:
    return compute(builder, "gt", fold(kind, builder, truth(builder, operand(x)), axis, keepdims), 0)


def logsumexp(builder: Builder, x: Any, axis: Any, keepdims: Any) -> ir.Value:
    do, tile = functools.partial(compute, builder), builder.value(as_float(builder, operand(x)))
    top = fold("max", builder, tile, axis, True)
    shift = select(builder, do("eq", top, -math.inf), 0.0, top)
    total = do("add", do("log", fold("sum", builder, do("exp", do("sub", tile, shift)), axis, True)), shift)
    return _without(builder, select(builder, do("eq", top, math.inf), top, total), dims_of(tile, axis), keepdims)


def cumsum(builder: Builder, x: Any, axis: Any) -> ir.Value:
    tile = _numeric(builder, x)
    dim = one_dim(tile, axis, "cumsum")
    return tile if tile.axes[dim] == ir.UNIT else builder.let(ir.Scan(tile, dim), tile.dtype, tile.axes)


def cumprod(builder: Builder, x: Any, axis: Any) -> Any:
    tile = _numeric(builder, x)
    return scan(builder, functools.partial(compute, builder, "mul"), tile, one_dim(tile, axis, "cumprod"), False)


def prod(builder: Builder, x: Any, axis: Any, keepdims: Any) -> ir.Value:
    total = tile = _numeric(builder, x)
    for dim in dims_of(tile, axis):
        total = reduce(builder, functools.partial(compute, builder, "mul"), total, dim, True)
        if isinstance(along := tile.axes[dim], ir.WholeAxis):
            total = builder.value(select(builder, hosted(apply(">", along.size, 0), bool), total, 1))
    return _without(builder, total, dims_of(tile, axis), keepdims)


def scan(builder: Builder, function: Function, x: Any, axis: Any, reverse: Any) -> Any:
    parts, _ = _combined(builder, "reverse" if constant(reverse, int, "`reverse`") else "scan", function, x, axis)
    return parts if isinstance(x, tuple) else parts[0]


def reduce(builder: Builder, function: Function, x: Any, axis: Any, keepdims: Any) -> Any:
    parts, dim = _combined(builder, "reduce", function, x, axis)
    totals = tuple(_without(builder, part, [dim], keepdims) for part in parts)
    return totals if isinstance(x, tuple) else totals[0]


def _combined(
    builder: Builder, kind: Literal["scan", "reverse", "reduce"], function: Function, x: Any, axis: Any
) -> tuple[tuple[ir.Value, ...], int]:
    name = "reduce" if kind == "reduce" else "scan"
    if x == ():
        raise SpecError(f"pk.{name} has nothing to combine", "give a tile, or a tuple of tiles")
    tiles, axes = builder.align([builder.value(operand(one)) for one in (x if isinstance(x, tuple) else (x,))])
    dim, dtypes = one_dim(ir.Value(tiles[0].dtype, axes), axis, name), [tile.dtype.compute for tile in tiles]
    # As with a loop's variable, each part takes the dtype that holds both it and what it is combined to.
    while isinstance(combiner := _combiner(builder, function, dtypes, isinstance(x, tuple)), list):
        dtypes = combiner
    sources = tuple(builder.broadcast(tile, dtype, axes) for tile, dtype in zip(tiles, dtypes, strict=True))
    if axes[dim] == ir.UNIT:
        return sources, dim
    shape = ir.with_axis(axes, dim, ir.UNIT) if kind == "reduce" else axes
    nodes = (ir.Combine(kind, combiner, sources, dim, part) for part in range(len(sources)))
    return tuple(builder.let(node, dtype, shape) for node, dtype in zip(nodes, dtypes, strict=True)), dim


def _combiner(builder: Builder, function: Function, dtypes: list[DType], is_tuple: bool) -> ir.Combiner | list[DType]:
    """Or the wider dtypes that its results need."""
    firsts, thens = (tuple(map(ir.Value, dtypes)) for _ in range(2))
    outer, builder.blocks = builder.blocks, [Block(), block := Block()]
    try:
        returned = function(firsts, thens) if is_tuple else function(firsts[0], thens[0])
        results = returned if is_tuple and isinstance(returned, tuple) else (returned,)
        if len(results) != len(dtypes) or not all(is_operand(one) and not axes_of(one) for one in results):
            wanted = f"a tuple of {len(dtypes)} elements" if is_tuple else "one element"
            message = f"the function that combines must return {wanted}, and returns {describe(returned)}"
            raise SpecError(message, "it is called as `combine(first, then)`, and returns the like of each")
        wider = [selection_dtype(pair, builder.default_float) for pair in zip(firsts, results, strict=True)]
        if wider != dtypes:
            return wider
        values = tuple(map(builder.convert, results, dtypes))
    finally:
        builder.blocks = outer
    return ir.Combiner(firsts, thens, tuple(_straight(block.statements)), values)


def _straight(body: Sequence[ir.Statement]) -> list[ir.Let]:
    """Both arms of each `if`, and then a choice."""
    lets: list[ir.Let] = []
    for one in body:
        if isinstance(one, ir.Branch):
            lets += _straight(one.if_true + one.if_false)
            lets += (
                ir.Let(x.result, ir.Elementwise("where", (one.condition, x.if_true, x.if_false))) for x in one.merges
            )
        elif isinstance(one, ir.Let) and not one.result.axes and not isinstance(one.expression, ir.Load):
            lets.append(one)
        else:
            help = "use arithmetic and `if` on its two arguments, with no loops, tiles or tensors"
            raise SpecError("the function that combines works on single elements", help, one.location)
    return lets


def _order(builder: Builder, name: str, x: Any, axis: Any, descending: Any, k: Any = None) -> tuple[ir.Value, ir.Value]:
    """The elements in order, and their positions."""
    tile = builder.value(operand(x))
    dim, axes = one_dim(tile, axis, name), tile.axes
    size = whole_size(axes[dim], f"pk.{name}")
    if k is not None:
        count = size_formula(k, "pk.topk's `k`")
        for condition in (apply(">=", count, 0), apply("<=", count, size)):
            builder.require(condition, f"an axis of {size} has no {count} greatest", "give a `k` up to its length")
        axes = ir.with_axis(axes, dim, builder.axis(count))
    node = ir.ArgSort(_numeric(builder, tile), dim, bool(constant(descending, int, "`descending`")))
    positions = builder.broadcast(0, i64, axes) if size == 1 else builder.let(node, i64, axes)
    return take(builder, tile, {dim: positions}), positions


def sort(builder: Builder, x: Any, axis: Any, descending: Any) -> ir.Value:
    return _order(builder, "sort", x, axis, descending)[0]


def argsort(builder: Builder, x: Any, axis: Any, descending: Any) -> ir.Value:
    return _order(builder, "argsort", x, axis, descending)[1]


def topk(builder: Builder, x: Any, k: Any, axis: Any) -> tuple[ir.Value, ir.Value]:
    return _order(builder, "topk", x, axis, True, operand(k))
