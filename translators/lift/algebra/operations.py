"""Builds terms of any operation, simplified as far as their operands alone allow."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from portkit.ir.dtypes import DType, boolean, i16, i32, u32
from portkit.ir.operations import OPERATIONS
from portkit.runtime.arrays import numpy_dtype
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.logic import all_of, any_of, at_least_zero, conjuncts, is_zero, negate
from portkit.translators.lift.algebra.terms import (
    INDEX,
    TRUE,
    U16,
    ZERO,
    Binding,
    Term,
    const,
    make,
)

_FOLDED = {name: operation.meaning for name, operation in OPERATIONS.items()}
_FOLDED |= {name: getattr(np, name) for name in ("fmax", "fmin", "trunc", "rint", "fmod", "copysign", "cbrt", "hypot")}
_FOLDED |= {name: getattr(np, name) for name in ("expm1", "log1p", "cosh", "sinh", "tan")}
_FOLDED |= {"atan2": np.arctan2, "erfc": math.erfc, "round": lambda x: np.trunc(x + np.copysign(0.5, x))}
COMPARISONS = ("lt", "le", "eq", "ne")
_EXTREMES = ("min", "max", "fmin", "fmax")


def compare(op: str, left: Term, right: Term) -> Term:
    if left.dtype != INDEX:
        if left.is_const and right.is_const:
            return const(_FOLDED[op](left.data, right.data), boolean)
        return make(op, boolean, (left, right))
    distance = indices.sub(right, left)
    if op in ("lt", "le"):
        return at_least_zero(indices.sub(distance, int(op == "lt")))
    return is_zero(distance) if op == "eq" else negate(is_zero(distance))


def where(condition: Term, if_true: Term, if_false: Term) -> Term:
    if condition.is_const:
        return if_true if condition.data else if_false
    if condition.op == "not":
        return where(condition.args[0], if_false, if_true)
    if if_true.op == "where" and if_true.args[0] is condition:
        if_true = if_true.args[1]
    if if_false.op == "where" and if_false.args[0] is condition:
        if_false = if_false.args[2]
    # A variable that was given no value may hold anything.
    if if_true is if_false or if_false.op == "unset":
        return if_true
    if if_true.op == "unset":
        return if_false
    if if_true.dtype == boolean:
        return any_of(all_of(condition, if_true), all_of(negate(condition), if_false))
    if condition.op == "any" and if_true.op == "where" and if_true.args[0] in condition.args:
        rest = any_of(*(branch for branch in condition.args if branch is not if_true.args[0]))
        return where(if_true.args[0], if_true.args[1], where(rest, if_true.args[2], if_false))
    # What was skipped comes last, after the bounds that were tested.
    tests = condition.args if condition.op == "any" else (condition,)
    if all(each.op == "ge0" for each in tests) and (len(tests) > 1 or (if_true.is_const and not if_false.is_const)):
        return where(negate(condition), if_false, if_true)
    if if_true.op == "where" and if_true.args[2] is if_false:
        return where(all_of(condition, if_true.args[0]), if_true.args[1], if_false)
    return make("where", if_true.dtype, (condition, if_true, if_false))


def apply(op: str, *args: Term) -> Term:
    """An operation on operands of one machine type."""
    dtype = args[0].dtype
    if all(arg.is_const for arg in args):
        values = [arg.data for arg in args]
        if dtype.is_float:
            with np.errstate(all="ignore"):
                return const(float(_FOLDED[op](*(np.array(value, np.float64) for value in values))), dtype)
        return const(_on_indices(op, *map(const, values)).data, dtype)
    if op in ("add", "mul", "sub") and args[1].is_const and args[1].data == (op == "mul"):
        return args[0]
    if op in ("add", "mul") and args[0].is_const and args[0].data == (op == "mul"):
        return args[1]
    if op in _EXTREMES and args[0].op == op and args[1] in args[0].args:
        return args[0]
    if op in _EXTREMES and args[1].op == op and args[0] in args[1].args:
        return args[1]
    if op in ("shl", "shr") and args[1].is_const and args[1].data == 0:
        return args[0]
    return make(op, dtype, args)


def _on_indices(op: str, *args: Term) -> Term:
    simple: Mapping[str, Callable[..., Term]] = {
        "add": indices.add,
        "sub": indices.sub,
        "mul": indices.mul,
        "neg": lambda term: indices.mul(term, -1),
        "abs": lambda term: indices.extreme("max", term, indices.mul(term, -1)),
        "floordiv": indices.floordiv,
        "mod": indices.mod,
        "steps": indices.steps,
    }
    if op in simple:
        return simple[op](*args)
    if op in ("min", "max"):
        return indices.extreme(op, *args)
    return indices.truncating(op, *args) if op in ("tdiv", "tmod") else indices.bitwise(op, *args)


def operate(op: str, *args: Term) -> Term:
    if op in COMPARISONS:
        return compare(op, *args)
    if op in ("all", "any"):
        return all_of(*args) if op == "all" else any_of(*args)
    return _on_indices(op, *args) if args[0].dtype == INDEX else apply(op, *args)


def cast(term: Term, dtype: DType) -> Term:
    """Converts as C does: to an integer it truncates or wraps, and to a float it rounds."""
    source = term.dtype
    if source == dtype:
        return term
    if term.op in ("undefined", "unset"):
        return make(term.op, dtype, (), term.data)
    if dtype == boolean:
        return compare("ne", term, const(0, source))
    if term.is_const and (dtype.is_float or math.isfinite(term.data)):
        saturates = source.is_float and dtype.is_integer
        return const(min(max(term.data, dtype.limits[0]), dtype.limits[1]) if saturates else term.data, dtype)
    if source.is_float and dtype.is_integer and dtype.bytes < 4:  # As nvcc does it, since C leaves it open.
        return cast(cast(term, u32 if dtype.kind == "uint" else i32), dtype)
    if term.op == "rint" and dtype.is_integer:
        return make("nearest", dtype, term.args)
    if term.op == "cast" and (term.args[0].dtype == boolean or _holds_all(source, term.args[0].dtype)):
        return cast(term.args[0], dtype)
    if term.op == "cast" and term.args[0].dtype == INDEX and dtype == INDEX and source.is_integer:
        return indices.wrap(term.args[0], source)
    if source == INDEX and dtype.is_integer:
        term = indices.unwrap(term, dtype.bytes)
        if term.op == "cast":
            return cast(term.args[0], dtype)
    return make("cast", dtype, (term,))


def _holds_all(wide: DType, narrow: DType) -> bool:
    if wide.is_float or narrow.is_float:
        return wide.is_float and narrow.is_float and wide.bytes > narrow.bytes
    return narrow != INDEX and (
        wide == INDEX or (wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1])
    )


def as_index(term: Term) -> Term:
    """An integer that is used as a position, whose sums and products therefore do not overflow."""
    if term.dtype == INDEX or term.dtype.bytes < 4:
        return cast(term, INDEX)
    if term.op == "cast" and term.args[0].dtype.is_integer and term.args[0].dtype.bytes <= term.dtype.bytes:
        return as_index(term.args[0])
    if term.op == "cast" and term.args[0].dtype == INDEX:
        return indices.as_position(term.args[0])
    if term.op in ("add", "sub", "mul"):
        result = _on_indices(term.op, *map(as_index, term.args))
        if all(abs(count) <= indices.LARGEST_STRIDE for count in indices.expand(result).values()):
            return result
    return cast(term, INDEX)


def identity(kind: str, dtype: DType) -> Term:
    if kind == "add":
        return const(0, dtype)
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.limits
    return const(low if kind.endswith("max") else high, dtype)


def reduce(kind: str, body: Term, ranges: Sequence[tuple[Term, Term]]) -> Term:
    """`body` combined over all values of the counters. Each is given with its extent, outermost first."""
    if not ranges or body is identity(kind, body.dtype):
        return body
    if any(extent is ZERO for _, extent in ranges):
        return identity(kind, body.dtype)
    binding = Binding(kind, tuple(variable for variable, _ in ranges))
    return make("reduce", body.dtype, (body, *(extent for _, extent in ranges)), binding)


def ranges_of(term: Term) -> list[tuple[Term, Term]]:
    return list(zip(term.data.symbols, term.args[1:], strict=True))


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """The same operation on other operands. It keeps its name."""
    if all(new is old for new, old in zip(args, term.args, strict=True)):
        return term
    result = _build(term, tuple(args))
    return named_as(result, term)


def named_as(term: Term, other: Term) -> Term:
    if not term.is_const:
        term.name, term.hint = term.name or other.name, term.hint or other.hint
    return term


def _build(term: Term, args: tuple[Term, ...]) -> Term:
    match term.op:
        case "poly":
            new = dict(zip(term.args, args, strict=True))
            return indices.add(*(indices.mul(count, *map(new.__getitem__, atoms)) for atoms, count in term.data))
        case "ge0" | "eq0" | "not":
            return {"ge0": at_least_zero, "eq0": is_zero, "not": negate}[term.op](args[0])
        case "where":
            return where(*args)
        case "cast":
            return cast(args[0], term.dtype)
        case "wrap":
            return indices.wrap(args[0], term.data)
        case "reduce":
            return reduce(term.data.kind, args[0], list(zip(term.data.symbols, args[1:], strict=True)))
        case "load" | "fold" | "item" | "at" | "view" | "nearest":
            return make(term.op, term.dtype, args, term.data)
    return operate(term.op, *args)


def rewrite(rule: Callable[[Term], Term], skips: Callable[[Term], bool]) -> Callable[[Term], Term]:
    """A function that applies `rule` from the leaves up, and remembers its answers."""
    done: dict[Term, Term] = {}

    def visit(term: Term) -> Term:
        if term not in done:
            done[term] = term if skips(term) else named_as(rule(rebuild(term, [*map(visit, term.args)])), term)
        return done[term]

    return visit


def replacing(mapping: Mapping[Term, Term]) -> Callable[[Term], Term]:
    """A function that puts terms in the place of symbols, all at once."""
    done = dict(mapping)

    def visit(term: Term) -> Term:
        if term not in done:
            if term.free.isdisjoint(mapping):
                return term
            args = [*map(visit, term.args[term.op == "at" :])]
            if term.op == "at":
                args.insert(0, replacing({old: mapping[old] for old in mapping if old not in term.data})(term.args[0]))
            done[term] = rebuild(term, args)
        return done[term]

    return visit


def substitute(term: Term, mapping: Mapping[Term, Term]) -> Term:
    return replacing(mapping)(term)


def substitute_within(term: Term, old: Term, new: Term) -> Term:
    """For an `old` that is no symbol."""
    return rewrite(lambda part: new if part is old else part, lambda part: old.op not in part.ops)(term)


def joined(term: Term) -> tuple[str, Term, Term] | None:
    """The kind and the operands of a sum, a maximum or a minimum, however it is spelled."""
    if term.dtype == INDEX:
        return None
    if term.op in ("add", *_EXTREMES):
        return term.op, term.args[0], term.args[1]
    found = preference(term.args[0]) if term.op == "where" else None
    if found and {found.lesser, found.greater} == set(term.args[1:]):
        kind = "min" if found.lesser is term.args[1] else "max"
        return f"f{kind}" if term.dtype.is_float else kind, term.args[1], term.args[2]
    return None


@dataclass(frozen=True)
class Preference:
    """A condition that holds if one value is below another, and fails if it is above."""

    lesser: Term
    greater: Term
    # What it is for equal values.
    on_tie: Term


def preference(condition: Term) -> Preference | None:
    if condition.op in ("lt", "le"):
        return Preference(condition.args[0], condition.args[1], const(condition.op == "le", boolean))
    for strict, tie in (
        (condition.args, condition.args[::-1]) if condition.op == "any" and len(condition.args) == 2 else ()
    ):
        others = [part for part in conjuncts(tie) if part.op != "eq" or set(part.args) != set(strict.args)]
        if strict.op == "lt" and len(others) < len(conjuncts(tie)):
            return Preference(strict.args[0], strict.args[1], all_of(*others))
    return None


def with_comparison_inside(term: Term) -> Term:
    """`where(a & (x > m), x, m)` as `where(a, where(x > m, x, m), m)`, and likewise for what goes along with x."""
    *others, last = (conjuncts(term.args[0]) if term.op == "where" else ()) or (TRUE,)
    if not others or not preference(last):
        return term
    return make("where", term.dtype, (all_of(*others), where(last, *term.args[1:]), term.args[2]))


def view(term: Term, dtype: DType) -> Term:
    """The same bits as another type of that width."""
    if term.dtype == dtype or not (term.dtype.is_float or dtype.is_float):
        return cast(term, dtype)
    if U16 in (term.dtype, dtype):  # Specs lack it.
        return cast(view(term, i16), dtype) if dtype == U16 else view(cast(term, i16), dtype)
    if term.op == "view":
        return view(term.args[0], dtype)
    if term.op == "unset":
        return make("unset", dtype)
    if term.is_const:
        return const(np.array(term.data, numpy_dtype(term.dtype)).view(numpy_dtype(dtype)).item(), dtype)
    return make("view", dtype, (term,))
