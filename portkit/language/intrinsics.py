"""What each `pk.` function compiles to. Each takes the builder, then the parameters that `api` gives it."""

import functools
from collections.abc import Callable
from typing import Any

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DTYPES, DType, boolean, f32, f64, i64, u8
from portkit.ir.operations import OPERATIONS
from portkit.language import api, indexing, reductions, shapes, tile_parts
from portkit.language.arithmetic import classify, compute, elementwise, select, sign, truth
from portkit.language.builder import Builder
from portkit.language.coded_tensors import decode, encode
from portkit.language.codings import Coding, e8m0
from portkit.language.products import dot
from portkit.language.sizes import at_least_zero, size_formula
from portkit.language.values import (
    Each,
    GridRange,
    Operand,
    Steps,
    TileIndex,
    TileLength,
    describe,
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
    if isinstance(value, Coding):
        help = f"pin a parameter to it in the signature, or round a tile with `.to(pk.{value})`"
        raise SpecError(f"only a kernel's own tensors can be {value}", help)
    if not isinstance(value, DType):
        names = ", ".join(f"pk.{name}" for name in DTYPES)
        raise SpecError(f"{describe(value)} is not a dtype", f"use a tensor's `.dtype`, or one of {names}")
    return value


def cast(builder: Builder, x: Operand, dtype: Any) -> ir.Value:
    if isinstance(dtype, Coding):
        return decode(builder, dtype, encode(builder, dtype, x))
    return builder.convert(x, dtype_of(dtype))


def view(builder: Builder, x: Operand, dtype: Any) -> ir.Value:
    source = builder.value(x)
    if dtype == e8m0:
        return decode(builder, e8m0, view(builder, source, u8))
    target = dtype_of(dtype)
    if source in builder.scale_codes and target.bytes == 1:
        source = builder.value(builder.scale_codes[source])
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
        entry.axis if isinstance(entry, TileIndex | TileLength) else builder.axis(size_formula(entry, "an axis's size"))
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


def _atomic(name: str, kind: ir.FoldKind, builder: Builder, tensor: Any, indices: Any, value: Any) -> Any:
    return indexing.store(builder, _tensor(tensor, name), indices, value, kind)


def _operation(name: str, builder: Builder, *operands: Any) -> Operand:
    return compute(builder, name, *operands)


_BY_NAME: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_operation, name) for name in OPERATIONS if name in api.__all__},
    **{kind: functools.partial(reductions.fold, kind) for kind in ("sum", "max", "min", "argmax")},
    "grid": _grid,
    "tiles": _tiles,
    "each": lambda builder, size: Each(integer_scalar(size, "a grid's size")),
    "require": _require,
    "scratch": _scratch,
    "arange": lambda builder, size: builder.positions(builder.axis(size_formula(size, "pk.arange's size"))),
    "zeros": _zeros,
    "full": _full,
    "gather": lambda builder, tensor, indices: indexing.gather(builder, _tensor(tensor, "gather"), indices),
    "scatter": lambda builder, tensor, indices, value, where, add: indexing.scatter(
        builder, _tensor(tensor, "scatter"), indices, value, where=where, add=add
    ),
    "load": lambda builder, tensor, indices, other: indexing.load(builder, _tensor(tensor, "load"), indices, other),
    "atomic_add": functools.partial(_atomic, "atomic_add", "sum"),
    "atomic_max": functools.partial(_atomic, "atomic_max", "max"),
    "atomic_min": functools.partial(_atomic, "atomic_min", "min"),
    "dot": dot,
    "uniform": _uniform,
    "where": select,
    "clip": lambda builder, x, low, high: compute(builder, "minimum", compute(builder, "maximum", x, low), high),
    "sign": sign,
    "isnan": lambda builder, x: compute(builder, "ne", x, x),
    "isinf": functools.partial(classify, "eq"),
    "isfinite": functools.partial(classify, "lt"),
    "any": functools.partial(reductions.quantifier, "max"),
    "all": functools.partial(reductions.quantifier, "min"),
    "var": reductions.variance,
    "std": reductions.deviation,
    **{name: getattr(reductions, name) for name in ("argmin", "mean", "prod", "logsumexp", "cumsum", "cumprod")},
    **{name: getattr(reductions, name) for name in ("scan", "reduce", "sort", "argsort", "topk")},
    **{name: getattr(shapes, name) for name in ("reshape", "transpose", "concatenate", "stack")},
    "take_along_axis": tile_parts.take_along_axis,
    "flip": tile_parts.flip,
}
INTRINSICS = {getattr(api, name): rule for name, rule in _BY_NAME.items()}
