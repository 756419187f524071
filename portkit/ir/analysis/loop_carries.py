"""Whether a loop's iterations can be shared among blocks, by what it carries and where it stores."""

from collections.abc import Iterable
from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.exponentials import Softmax, has_distinct_axes
from portkit.ir.formulas import Formula
from portkit.ir.nodes import FoldKind

_KINDS: dict[str, FoldKind] = {"add": "sum", "maximum": "max", "minimum": "min"}


@dataclass(frozen=True)
class Fold:
    """A carried sum, maximum or minimum. In an online softmax, a sum fades as the carried `maximum` grows."""

    kind: FoldKind
    maximum: ir.Carry | None = None
    softmax: Softmax | None = None
    rate: Formula = 1


def folds_of(def_use: DefUse, loop: ir.Loop) -> dict[ir.Carry, Fold] | None:
    """None unless every carried variable is one."""
    changing = def_use.dependents(carry.inside for carry in loop.carries)
    folds = {}
    for carry in loop.carries:
        if kind := _kind_of_fold(def_use, carry.updated, carry.inside, changing):
            folds[carry] = Fold(kind)
    maxima = [carry for carry, fold in folds.items() if fold.kind == "max"]
    for carry in loop.carries:
        if carry not in folds:
            faded = (_as_faded_sum(def_use, carry, maximum, changing) for maximum in maxima)
            if not (fold := next(filter(None, faded), None)):
                return None
            folds[carry] = fold
    return folds


def _kind_of_fold(def_use: DefUse, updated: ir.Value, running: ir.Value, changing: set[ir.Value]) -> FoldKind | None:
    kinds: set[FoldKind] = set()
    while updated is not running:
        match def_use.definitions.get(updated):
            case ir.Elementwise(operation, (first, second)) if operation in _KINDS:
                updated, term = (first, second) if first in changing else (second, first)
                kind = None if term in changing else _KINDS[operation]
            case ir.Elementwise("sub", (updated, term)):
                kind = None if term in changing else "sum"
            case ir.Dot(left, right, updated):
                kind = "sum" if changing.isdisjoint((left, right)) else None
            case None if found := _inner_carry(def_use, updated):
                inner, carry = found
                is_free = changing.isdisjoint((inner.start, inner.stop))
                kind = _kind_of_fold(def_use, carry.updated, carry.inside, changing) if is_free else None
                updated = carry.initial
            case _:
                return None
        if not kind:
            return None
        kinds.add(kind)
    return kinds.pop() if len(kinds) == 1 else None


def _inner_carry(def_use: DefUse, result: ir.Value) -> tuple[ir.Loop, ir.Carry] | None:
    return next(((loop, x) for loop in def_use.loops.values() for x in loop.carries if x.result is result), None)


def _as_faded_sum(def_use: DefUse, carry: ir.Carry, maximum: ir.Carry, changing: set[ir.Value]) -> Fold | None:
    """`total * exp(old - new) + terms`, where each term is a multiple of `exp(score - new)`."""
    definitions = def_use.definitions
    step = definitions.get(maximum.updated)
    is_aligned = set(maximum.inside.axes) <= {*carry.inside.axes, ir.UNIT} and has_distinct_axes(carry.inside)
    if not (is_aligned and isinstance(step, ir.Elementwise) and maximum.inside in step.operands):
        return None
    scores = def_use.behind_views(next(one for one in step.operands if one is not maximum.inside))
    while isinstance(reduction := definitions.get(scores), ir.Reduce) and reduction.kind == "max":
        scores = def_use.behind_views(reduction.source)
    softmax = Softmax(def_use, scores, maximum.updated, changing)
    match definitions.get(carry.updated):
        case ir.Dot(accumulator=faded) as dot:
            decay = softmax.decay_of_product(dot)
        case ir.Elementwise("add", (faded, terms)):
            faded, terms = (faded, terms) if carry.inside in def_use.sources(faded) else (terms, faded)
            decay = softmax.decay(terms)
        case _:
            return None
    match definitions.get(faded):
        case ir.Elementwise("mul", operands) if decay and carry.inside in operands:
            fade = def_use.behind_views(operands[operands[0] is carry.inside])
            if softmax.rate(_if_not_empty(def_use, fade, maximum.inside), maximum.inside) == decay.rate:
                return Fold("sum", maximum, softmax, decay.rate) if carry.inside.dtype == maximum.inside.dtype else None
    return None


def _if_not_empty(def_use: DefUse, fade: ir.Value, old: ir.Value) -> ir.Value:
    """The `x` of `where(old == -inf, 0, x)`, or else `fade` itself."""
    match def_use.definitions.get(fade):
        case ir.Elementwise("where", (mask, zero, kept)) if def_use.is_zero(zero) and def_use.tests_for_floor(
            mask, old
        ):
            return kept
    return fade


def stores_apart(def_use: DefUse, index: ir.Axis | ir.Value, accesses: Iterable[ir.Load | ir.Store]) -> bool:
    """Whether different positions of `index` never meet at an element that one of them writes, except to add to it."""
    by_tensor: dict[ir.Tensor, list[ir.Load | ir.Store]] = {}
    for access in accesses:
        by_tensor.setdefault(access.tensor, []).append(access)

    def moves_with_index(at: ir.Value, may_shift: bool) -> bool:
        along = def_use.as_slice(at)
        return at is index or bool(along and at.axes[along.dim] == index and (may_shift or not along.shifted))

    def is_apart(group: list[ir.Load | ir.Store]) -> bool:
        if all(isinstance(x, ir.Load) for x in group) or all(isinstance(x, ir.Store) and x.commutes for x in group):
            return True
        # A shift is the same for every position only if no loop can change it.
        may_shift = len(group) == 1 and not any(
            isinstance(def_use.definitions.get(one), ir.TileEdge)
            or (one not in def_use.definitions and one not in def_use.grid.indices)
            for at in group[0].indices
            for one in def_use.sources(at)
        )
        columns = zip(*(access.indices for access in group), strict=True)
        return any(all(moves_with_index(at, may_shift) for at in column) for column in columns)

    return all(map(is_apart, by_tensor.values()))
