"""Index notation: a term is one element of a value, as a function of the indices that are free in it.

Terms that are written alike are one object, so a shared step is differentiated, and later computed, only once.
"""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from portkit.ir.building import identity
from portkit.ir.dtypes import DType, boolean, f32, f64, i64
from portkit.ir.formulas import Apply, Formula, Name, apply
from portkit.ir.operations import OPERATIONS
from portkit.language.sizes import canonical

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Each has an index as its first operand, and runs over it.
REDUCTIONS = ("sum", "max", "min", "argmax", "argsort", "dot")
SCANS = ("cumsum", "linear_scan")
ON_HOST = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "mod": "%", "minimum": "min", "maximum": "max",
    "eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=",
}  # fmt: skip
_HOST_FACTOR_LIMIT = 1 << 31
_LOCK = threading.RLock()
_MEMOS: list[Any] = []


def memoized(function: _Function) -> _Function:
    _MEMOS.append(functools.cache(function))
    return cast(_Function, _MEMOS[-1])


@contextlib.contextmanager
def fresh_terms() -> Iterator[None]:
    """Terms mean something only within this."""
    with _LOCK:
        try:
            yield
        finally:
            for memo in _MEMOS:
                memo.cache_clear()


@dataclass(eq=False, repr=False)
class Tensor:
    """What a load reads. Outside its shape it is 0."""

    name: str
    dtype: DType
    shape: tuple["Term", ...]

    def parts(self) -> tuple["Term", ...]:
        """The terms that define it."""
        return ()


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    # "host", "index", "load", "cast", "bitcast", an elementwise operation, a reduction or a scan.
    kind: str
    dtype: DType
    operands: tuple["Term", ...]
    # A host's formula, an index's serial number, a load's tensor, a dot's precision, or whether a scan or a
    # sort runs downwards.
    detail: Any
    # In the order of the axes that they were loaded along. An index follows those that its extent depends on.
    free: tuple["Term", ...]

    @property
    def extent(self) -> "Term":
        """An index runs from 0 to before this."""
        return self.operands[0]

    @property
    def is_ragged(self) -> bool:
        """Of an index whose extent the host does not know."""
        return self.extent.kind != "host"

    @property
    def runs_along(self) -> "Term | None":
        return self.operands[0] if self.kind in REDUCTIONS or self.kind in SCANS else None

    @property
    def arguments(self) -> tuple["Term", ...]:
        """The operands, less the index that it runs along."""
        return self.operands[1:] if self.runs_along else self.operands

    @property
    def number(self) -> int | float | None:
        return self.detail if self.kind == "host" and not isinstance(self.detail, Name | Apply) else None


@memoized
def _interned(kind: str, dtype: DType, operands: tuple[Term, ...], detail: Any, spelling: str = "") -> Term:
    is_sweep = kind in REDUCTIONS or kind in SCANS
    free = merged(operand.free for operand in (operands[1:] + operands[:1] if is_sweep else operands))
    if kind == "load":
        free = tuple(dict.fromkeys(one for operand in operands for one in operand.free))
    term = Term(kind, dtype, operands, detail, tuple(x for x in free if kind not in REDUCTIONS or x is not operands[0]))
    if kind == "index":
        object.__setattr__(term, "free", (*free, term))
    return term


def merged(orders: Iterable[Sequence[Term]]) -> tuple[Term, ...]:
    """An order of all the indices that follows the longest of `orders`, and the others where it can."""
    result: list[Term] = []
    for order in sorted(orders, key=len, reverse=True):
        for place, one in enumerate(order):
            if one not in result:
                following = (result.index(later) for later in order[place + 1 :] if later in result)
                result.insert(next(following, len(result)), one)
    return tuple(sorted(result, key=_depth))


def _depth(one: Term) -> int:
    return max((1 + _depth(outer) for outer in one.extent.free), default=0)


def host(formula: Formula, dtype: DType = i64) -> Term:
    if not isinstance(formula, Name | Apply):
        formula = float(formula) if dtype.is_float else bool(formula) if dtype == boolean else int(formula)
    return _interned("host", dtype, (), formula, repr(formula))


def literal(number: float, dtype: DType) -> Term:
    """As the frontend has one, a narrow literal is a wide one that is cast."""
    return convert(host(number, dtype.compute), dtype)


def is_literal(term: Term, number: float) -> bool:
    return (term.operands[0] if term.kind == "cast" else term).number == number


def index(extent: Term, taken: Collection[Term] = ()) -> Term:
    """The first index of that extent that is not taken."""
    extent = host(canonical(extent.detail)) if extent.kind == "host" else extent
    candidates = (_interned("index", i64, (extent,), serial) for serial in itertools.count())
    return next(one for one in candidates if one not in taken)


def indices(extents: Iterable[Term], taken: Collection[Term] = ()) -> tuple[Term, ...]:
    found: list[Term] = []
    for extent in extents:
        found.append(index(extent, (*taken, *found)))
    return tuple(found)


def load(tensor: Tensor, at: Sequence[Term]) -> Term:
    if any(one.number is not None and one.number < 0 for one in at):
        return literal(0, tensor.dtype)
    return _interned("load", tensor.dtype, tuple(at), tensor)


def convert(term: Term, dtype: DType) -> Term:
    if term.dtype == dtype:
        return term
    if term.kind == "cast" and term.operands[0].dtype == dtype and term.dtype in (dtype.compute, f64):
        return term.operands[0] if dtype != i64 else _interned("cast", dtype, (term,), None)
    if term.kind == "cast" and dtype == term.operands[0].dtype and is_literal(term, 0):
        return term.operands[0]
    if term.kind == "host" and dtype in (f32, f64) and (term.dtype == i64 or term.number in (0, 1)):
        return host(term.detail, dtype)
    return _interned("cast", dtype, (term,), None)


def bitcast(term: Term, dtype: DType) -> Term:
    return _interned("bitcast", dtype, (term,), None)


def op(name: str, *arguments: Term | float) -> Term:
    """An elementwise operation. A number takes the dtype of the other operands."""
    values = arguments[1:] if name == "where" else arguments
    dtype = next(one.dtype for one in values if isinstance(one, Term))
    operands = tuple(one if isinstance(one, Term) else literal(one, dtype) for one in arguments)
    result = OPERATIONS[name].result or dtype
    return _folded(name, operands, result) or _simplified(name, operands) or _interned(name, result, operands, None)


def _folded(name: str, operands: tuple[Term, ...], result: DType) -> Term | None:
    dtype, formulas = operands[0].dtype, [one.detail for one in operands]
    if any(one.kind != "host" for one in operands) or any(formula != formula for formula in formulas):
        return None
    if dtype == boolean and name in ("and", "or", "not"):
        return _simplified(name, operands) or host(apply(name, *formulas), result)
    if name == "neg" and (dtype.is_float or dtype == i64):
        return host(apply("*", -1, *formulas) if dtype.is_float else apply("-", 0, *formulas), result)
    if dtype.is_float and name in ("add", "sub", "mul", "div", "minimum", "maximum"):
        is_literals = all(one.number is not None for one in operands)
        return (None if is_literals else _simplified(name, operands)) or host(apply(ON_HOST[name], *formulas), result)
    may_wrap = any(one.number and abs(one.number) >= _HOST_FACTOR_LIMIT for one in operands)
    if dtype == i64 and name in ON_HOST and not may_wrap and not (name in ("floordiv", "mod") and formulas[1] == 0):
        return host(apply(ON_HOST[name], *formulas), result)
    return None


def _simplified(name: str, operands: tuple[Term, ...]) -> Term | None:
    """A literal zero wins over an infinity or NaN, as a masked gradient must."""
    first, last = operands[0], operands[-1]
    if name == "where":
        return (operands[1] if first.number else last) if first.number is not None or operands[1] is last else None
    if name in ("neg", "not") and first.kind == name:
        return first.operands[0]
    neutral = {"add": 0, "mul": 1, "and": True, "or": False, "maximum": -math.inf, "minimum": math.inf}.get(name)
    absorbing = {"mul": 0, "and": False, "or": True}.get(name)
    if name in ("and", "or") and first.dtype != boolean:
        return None
    for one, other in ((first, last), (last, first)):
        if neutral is not None and one.number == neutral:
            return other
        if absorbing is not None and one.number == absorbing:
            return one
    if (name, last.number) in (("sub", 0), ("div", 1), ("floordiv", 1)) and (name != "floordiv" or last.dtype == i64):
        return first
    if name == "div" and first.kind == "dot" and last.kind == "host":
        return op("mul", first, op("div", 1, last))
    if name == "add" and last.kind == "neg":
        return op("sub", first, last.operands[0])
    if name in ("floordiv", "mod") and first.kind == "add" and last.kind == "host" and last.dtype == i64:
        high, low = first.operands
        if high.kind == "mul" and high.operands[1] is last and low.kind == "index" and low.extent is index(last).extent:
            return high.operands[0] if name == "floordiv" else low
    if name in ("div", "neg") and first.number == 0:
        return first
    return first if name in ("and", "or") and first is last else None


def all_of(conditions: Iterable[Term]) -> Term:
    return functools.reduce(lambda one, other: op("and", one, other), dict.fromkeys(conditions), host(True, boolean))


def masked(conditions: Iterable[Term], value: Term) -> Term:
    return op("where", all_of(conditions), value, 0)


def is_not_empty(extent: Term) -> Term:
    return op("gt", extent, 0)


def reduce(kind: str, along: Term, body: Term) -> Term:
    if along not in body.free:
        if kind == "sum":
            return op("mul", body, convert(op("maximum", along.extent, 0), body.dtype))
        start = literal(0, i64) if kind == "argmax" else host(identity(cast(Any, kind), body.dtype), body.dtype)
        return start if kind == "argmax" else op("where", is_not_empty(along.extent), body, start)
    if kind == "sum" and body.kind == "where" and along not in body.operands[0].free and body.operands[2].number == 0:
        return op("where", body.operands[0], reduce(kind, along, body.operands[1]), 0)
    return _binding(kind, i64 if kind == "argmax" else body.dtype, along, (body,), None)


def summed(over: Collection[Term], body: Term) -> Term:
    for along in reversed(merged([[one for one in body.free if one in over], list(over)])):
        body = reduce("sum", along, body)
    return body


def dot(along: Term, left: Term, right: Term, precision: str) -> Term:
    dtype = left.dtype.compute
    if along not in left.free or along not in right.free:
        return reduce("sum", along, op("mul", convert(left, dtype), convert(right, dtype)))
    return _binding("dot", dtype, along, (left, right), precision)


def cumsum(along: Term, body: Term, is_reversed: bool = False) -> Term:
    if along not in body.free:
        count = op("sub", along.extent, along) if is_reversed else op("add", along, 1)
        return op("mul", body, convert(count, body.dtype))
    return _interned("cumsum", body.dtype, (along, body), is_reversed)


def linear_scan(along: Term, factor: Term, addend: Term, is_reversed: bool) -> Term:
    """Each element is `factor` times the one before, plus `addend`."""
    if factor.number == 0 or addend.number == 0:
        return addend
    return _interned("linear_scan", addend.dtype, (along, factor, addend), is_reversed)


def argsort(along: Term, body: Term, place: Term, is_descending: bool) -> Term:
    """Where the element is that a sort puts at `place`, which is another index."""
    return _binding("argsort", i64, along, (body, place), is_descending) if along in body.free else place


def _binding(kind: str, dtype: DType, along: Term, bodies: tuple[Term, ...], detail: Any) -> Term:
    """It takes the first index that is not free in it, so that reductions that differ only in that name are one."""
    own = index(along.extent, [one for body in bodies for one in body.free if one is not along])
    return _interned(kind, dtype, (own, *(substitute(body, {along: own}) for body in bodies)), detail)


def with_arguments(term: Term, arguments: Sequence[Term], along: Term | None = None) -> Term:
    along = along or term.runs_along
    if tuple(arguments) == term.arguments and along is term.runs_along:
        return term
    if along:
        makers: dict[str, Callable[..., Term]] = {
            "dot": dot, "argsort": argsort, "cumsum": cumsum, "linear_scan": linear_scan
        }  # fmt: skip
        if term.kind in makers:
            return makers[term.kind](along, *arguments, term.detail)
        return reduce(term.kind, along, arguments[0])
    if term.kind == "load":
        return load(term.detail, arguments)
    if term.kind == "index":
        return _interned("index", i64, tuple(arguments), term.detail)
    if term.kind in ("cast", "bitcast"):
        return (convert if term.kind == "cast" else bitcast)(arguments[0], term.dtype)
    return op(term.kind, *arguments)


def substitute(term: Term, values: Mapping[Term, Term]) -> Term:
    """All at once. A scan's index may only give way to another of its extent."""
    pairs = tuple((one, values[one]) for one in term.free if one in values)
    return _substituted(term, pairs) if any(old is not new for old, new in pairs) else term


@memoized
def _substituted(term: Term, pairs: tuple[tuple[Term, Term], ...]) -> Term:
    values = dict(pairs)
    if term in values:
        return values[term]
    if along := term.runs_along:
        extent = substitute(along.extent, values)
        if term.kind in REDUCTIONS:
            values[along] = index(extent, [x for one in term.free for x in substitute(one, values).free])
        along = substitute(along, values)
        assert along.kind == "index" and along.extent is index(extent).extent, "a scan has lost its axis"
    return with_arguments(term, [substitute(one, values) for one in term.arguments], along)


def rewritten(term: Term, rule: Callable[[Term], Term], done: dict[Term, Term]) -> Term:
    """Applies `rule` to every part, innermost first. `done` has the results so far."""
    if term not in done:
        along = term.runs_along and rewritten(term.runs_along, rule, done)
        done[term] = rule(with_arguments(term, [rewritten(one, rule, done) for one in term.arguments], along))
    return done[term]


def parts_of(*roots: Term) -> list[Term]:
    """Each after its operands. It does not look into the tensors that are loaded."""
    found: dict[Term, None] = {}
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        term, is_ready = pending.pop()
        if is_ready:
            found[term] = None
        elif term not in found:
            pending += [(term, True), *((operand, False) for operand in reversed(term.operands))]
    return list(found)


def loads_in(*roots: Term) -> list[Term]:
    return [term for term in parts_of(*roots) if term.kind == "load"]


@memoized
def outer_sweeps(term: Term) -> tuple[Term, ...]:
    """The reductions and scans that only elementwise steps stand between."""
    if term.runs_along:
        return (term,)
    inner = () if term.kind == "index" else term.operands
    return tuple(dict.fromkeys(found for one in inner for found in outer_sweeps(one)))


@memoized
def has_dot(term: Term) -> bool:
    return term.kind == "dot" or any(map(has_dot, term.operands))
