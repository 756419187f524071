"""Bounds on a program's values, from the dtypes that it loads. They tell whether a conversion can lose anything."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, f64, i32, u32
from portkit.ir.formulas import Formula

# How often a carry's bounds may grow before they are given up.
_MOST_ROUNDS = 3


@dataclass(frozen=True)
class Bounds:
    low: float
    high: float
    is_whole: bool
    # It is 64 bits wide only because sizes, positions and scalars are, and those are taken to fit 32.
    is_index: bool = False

    def fits(self, dtype: DType) -> bool:
        low, high = dtype.limits
        return (self.is_index and dtype.bytes >= i32.bytes) or (low <= self.low and self.high <= high)


_INDEX = Bounds(*i32.limits, is_whole=True, is_index=True)
_POSITION = Bounds(0, i32.limits[1], is_whole=True, is_index=True)
# Over an interval, each has its extremes at the corners.
_MONOTONIC: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": lambda a, b: a * b if a and b else 0,
    "neg": operator.neg,
    "minimum": min,
    "maximum": max,
}


def value_bounds(statements: Sequence[ir.Statement | ir.Grid]) -> dict[ir.Value, Bounds]:
    known: dict[ir.Value, Bounds] = {}

    def visit(body: Sequence[ir.Statement | ir.Grid]) -> None:
        for statement in body:
            if isinstance(statement, ir.Let):
                operands = [known[value] for value in ir.uses(statement)]
                known[statement.result] = _held(_of(statement, operands), statement.result.dtype)
            elif isinstance(statement, ir.Store) and statement.old:
                known[statement.old] = _any(statement.old.dtype)
            elif isinstance(statement, ir.Grid):
                known.update((index, _POSITION) for index in statement.indices if isinstance(index, ir.Value))
                visit(statement.body)
            elif isinstance(statement, ir.Loop):
                visit_loop(statement)
            elif isinstance(statement, ir.Branch):
                visit(statement.if_true + statement.if_false)
                for merge in statement.merges:
                    known[merge.result] = _union(known[merge.if_true], known[merge.if_false])

    def visit_loop(loop: ir.Loop) -> None:
        if isinstance(loop.index, ir.Value):
            known[loop.index] = _union(known[loop.start], known[loop.stop])
        state = [known[carry.initial] for carry in loop.carries]
        for turn in itertools.count():
            known.update(zip((carry.inside for carry in loop.carries), state, strict=True))
            visit(loop.body)
            wider = [_union(known[carry.inside], known[carry.updated]) for carry in loop.carries]
            if wider == state:
                break
            state = [
                new if new == old or turn < _MOST_ROUNDS else _any(carry.inside.dtype, new)
                for carry, old, new in zip(loop.carries, state, wider, strict=True)
            ]
        known.update(zip((carry.result for carry in loop.carries), state, strict=True))

    visit(statements)
    return known


def host_bounds(formula: Formula, *, is_float: bool) -> Bounds:
    if isinstance(formula, int | float):
        return Bounds(formula, formula, formula % 1 == 0)
    return _any(f64) if is_float else _INDEX


def _any(dtype: DType, like: Bounds | None = None) -> Bounds:
    is_index = like is not None and like.is_index
    if dtype.is_float:
        return Bounds(-math.inf, math.inf, like is not None and like.is_whole, is_index)
    return _INDEX if is_index and dtype.bytes > i32.bytes else Bounds(*dtype.limits, True, is_index)


def _union(one: Bounds, other: Bounds) -> Bounds:
    low, high = min(one.low, other.low), max(one.high, other.high)
    is_index = (one.is_index and other.fits(i32)) or (other.is_index and one.fits(i32))
    return Bounds(low, high, one.is_whole and other.is_whole, is_index)


def _held(bounds: Bounds, dtype: DType) -> Bounds:
    if dtype.is_float:
        return bounds
    if not dtype.limits[0] <= bounds.low <= bounds.high <= dtype.limits[1]:
        return _any(dtype, bounds)
    return Bounds(math.floor(bounds.low), math.ceil(bounds.high), True, bounds.is_index)


def _of(let: ir.Let, operands: list[Bounds]) -> Bounds:
    dtype = let.result.dtype
    match let.expression:
        case ir.Host(formula):
            return host_bounds(formula, is_float=dtype.is_float)
        case ir.TileEdge():
            return _POSITION
        case ir.Positions():
            return _along(let.result.axes[0])
        case ir.Reduce("argmax", source, dim) | ir.ArgSort(source, dim):
            return _along(source.axes[dim])
        case ir.Cast() | ir.Rearrange() | ir.Broadcast() | ir.Take() | ir.Reduce("max" | "min"):
            return operands[0]
        case ir.Combine(part=part):
            return _any(dtype, operands[part] if operands[part].is_index else None)
        case ir.Reduce() | ir.Scan():
            return _any(dtype, operands[0])
        case ir.Elementwise(operation):
            return _elementwise(operation, operands, dtype)
    return _any(dtype)


def _along(axis: ir.Axis) -> Bounds:
    size = axis.size if isinstance(axis, ir.WholeAxis) else None
    return replace(_POSITION, high=max(size - 1, 0)) if isinstance(size, int) else _POSITION


def _elementwise(operation: str, operands: list[Bounds], dtype: DType) -> Bounds:
    first, last = operands[0], operands[-1]
    is_whole = all(one.is_whole for one in operands)
    is_index = any(one.is_index for one in operands) and all(one.fits(i32) or one.fits(u32) for one in operands)
    is_index &= not dtype.is_float or all(one.is_index for one in operands)
    span: tuple[float, ...]
    if operation == "where":
        return _union(operands[1], last)
    if operation in _MONOTONIC:
        span = tuple(itertools.starmap(_MONOTONIC[operation], itertools.product(*((x.low, x.high) for x in operands))))
    elif operation in ("floor", "ceil"):
        span, is_whole = (
            tuple(x if math.isinf(x) else getattr(math, operation)(x) for x in (first.low, first.high)),
            True,
        )
    elif operation == "round":
        span, is_whole = (first.low - 0.5, first.high + 0.5), True
    elif operation == "abs":
        span = (0, abs(first.low), abs(first.high))
    elif operation in ("floordiv", "shr") and last.low >= (operation == "floordiv") and not dtype.is_float:
        divisors = (
            (last.low, last.high) if operation == "floordiv" else (2 ** min(x, 64) for x in (last.low, last.high))
        )
        span = tuple(itertools.starmap(operator.floordiv, itertools.product((first.low, first.high), divisors)))
    elif operation == "mod" and not dtype.is_float:
        span = (min(last.low + 1, 0), max(last.high - 1, 0))
    elif operation == "and" and max(first.low, last.low) >= 0:
        span = (0, min(one.high for one in operands if one.low >= 0))
    elif operation in ("and", "or", "xor", "not") and dtype.is_integer:
        reach = 1 << max(int(max(-one.low - 1, one.high)).bit_length() for one in operands)
        span = (0 if min(first.low, last.low) >= 0 and operation != "not" else -reach, reach - 1)
    elif operation == "shl" and 0 <= last.low <= last.high < 64:
        span = tuple(x * 2**count for x in (first.low, first.high) for count in (last.low, last.high))
    else:
        return _any(dtype, Bounds(0, 0, is_whole and operation in ("floordiv", "mod"), is_index))
    if any(math.isnan(x) for x in span):
        span = (-math.inf, math.inf)
    return Bounds(min(span), max(span), is_whole, is_index)
