"""Questions about one grid's data flow that several passes ask."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, boolean, f32
from portkit.ir.formulas import Formula, apply

# Adding less than this to a position cannot wrap.
_SAFE_SHIFT = 1 << 31
_RESULT_NAMES = {
    "add": "sum",
    "sub": "difference",
    "mul": "scaled",
    "div": "quotient",
    "floordiv": "quotient",
    "mod": "remainder",
    "where": "selected",
    "Positions": "positions",
    "Scan": "cumsum",
    "Dot": "dot",
    "Take": "taken",
}


@dataclass(frozen=True)
class Slice:
    """An index that is the positions along the access's dimension `dim`, plus a scalar if `shifted`."""

    dim: int
    shifted: bool = False


def _is_narrow_float(dtype: DType) -> bool:
    return dtype.is_float and dtype != dtype.compute


class DefUse:
    def __init__(self, grid: ir.Grid) -> None:
        self.grid = grid
        self.statements = list(ir.walk(grid.body))
        self.lets = [statement for statement in self.statements if isinstance(statement, ir.Let)]
        self.stores = [statement for statement in self.statements if isinstance(statement, ir.Store)]
        self.loops = {loop.index: loop for loop in self.statements if isinstance(loop, ir.Loop)}
        self.definitions = {let.result: let.expression for let in self.lets}
        self.use_counts = Counter(value for statement in self.statements for value in ir.uses(statement))
        self.written = {store.tensor for store in self.stores}
        self.dots = {value: dot for value, dot in self.definitions.items() if isinstance(dot, ir.Dot)}

    def accesses(self) -> Iterator[tuple[ir.Load | ir.Store, tuple[ir.Axis, ...]]]:
        for value, expression in self.definitions.items():
            if isinstance(expression, ir.Load):
                yield expression, value.axes
        for store in self.stores:
            yield store, store.axes

    @functools.cached_property
    def moves_elements(self) -> bool:
        """Whether it relies on where in its tile an element lies, or gets a tile from an atomic store."""
        moves = any(isinstance(one, ir.Take | ir.Combine | ir.ArgSort) for one in self.definitions.values())
        return moves or any(store.old for store in self.stores)

    def load_of(self, value: ir.Value) -> ir.Load:
        load = self.definitions[value]
        assert isinstance(load, ir.Load)
        return load

    def is_zero(self, value: ir.Value) -> bool:
        expression = self.definitions.get(value)
        return self.is_zero(expression.source) if isinstance(expression, ir.Broadcast) else expression == ir.Host(0)

    def is_division(self, value: ir.Value) -> bool:
        """Of integers, by other than a literal."""
        match self.definitions.get(value):
            case ir.Elementwise("floordiv" | "mod", (_, divisor)) if value.dtype.is_integer:
                by = self.definitions.get(divisor)
                return not (isinstance(by, ir.Host) and isinstance(by.formula, int))
        return False

    def behind_views(self, value: ir.Value) -> ir.Value:
        while isinstance(view := self.definitions.get(value), ir.Rearrange | ir.Broadcast):
            value = view.source
        return value

    def unscaled(self, value: ir.Value) -> tuple[ir.Value, Formula]:
        """What is left without the host's scalars that it is multiplied or divided by, and their product."""
        definitions, factor = self.definitions, cast(Formula, 1)
        while True:
            match definitions.get(value):
                case ir.Elementwise("mul", (host, tile)) if isinstance(scalar := definitions.get(host), ir.Host):
                    value, factor = tile, apply("*", scalar.formula, factor)
                case ir.Elementwise("mul" | "div" as how, (tile, host)) if isinstance(
                    scalar := definitions.get(host), ir.Host
                ):
                    value, factor = (
                        tile,
                        apply("*", apply("/", 1.0, scalar.formula) if how == "div" else scalar.formula, factor),
                    )
                case _:
                    return value, factor

    def tests_for_floor(self, mask: ir.Value, value: ir.Value) -> bool:
        """Whether `mask` is `value == -inf`."""
        match self.definitions.get(mask):
            case ir.Elementwise("eq", (tested, floor)) if self.behind_views(tested) is value:
                return self.definitions.get(self.behind_views(floor)) == ir.Host(-math.inf)
        return False

    def dependents(self, values: Iterable[ir.Value]) -> set[ir.Value]:
        """`values` and all that they can change, through loops and branches too."""
        found = set(values)
        while True:
            count = len(found)
            for statement in self.statements:
                if isinstance(statement, ir.Let) and not found.isdisjoint(ir.uses(statement)):
                    found.add(statement.result)
                elif isinstance(statement, ir.Store) and not found.isdisjoint(ir.uses(statement)):
                    found.update(ir.variables(statement))
                elif isinstance(statement, ir.Loop):
                    for x in statement.carries:
                        if not found.isdisjoint((x.initial, x.inside, x.updated, statement.start, statement.stop)):
                            found |= {x.inside, x.result}
                elif isinstance(statement, ir.Branch):
                    merges = statement.merges
                    found |= {
                        x.result for x in merges if not found.isdisjoint((x.if_true, x.if_false, statement.condition))
                    }
            if len(found) == count:
                return found

    def name_of(self, value: ir.Value) -> str:
        """Its name in the spec, or else one that says what it is made from, and how."""
        match None if value.name else self.definitions.get(value):
            case None:
                return value.name or "carried"
            case ir.Load(tensor):
                return f"{tensor.name}_{'tile' if value.axes else 'value'}"
            case ir.TileEdge(axis, edge):
                return f"{axis.name}_{edge}"
            case ir.Elementwise(operation):
                made = _RESULT_NAMES.get(operation, "mask" if value.dtype == boolean else operation)
            case ir.Reduce(kind=made):
                pass
            case ir.Cast() | ir.Bitcast():
                made = value.dtype.name
            case expression:
                made = _RESULT_NAMES.get(type(expression).__name__, "tile" if value.axes else "value")
        return "_".join(filter(None, (self._first_name(value), made)))

    def _first_name(self, value: ir.Value) -> str:
        while not value.name and (expression := self.definitions.get(value)):
            if isinstance(expression, ir.Load):
                return expression.tensor.name
            if not (operands := ir.operands(expression)):
                break
            value = max(operands, key=lambda operand: (operand.dtype != boolean, len(operand.axes)))
        return value.name

    def as_slice(self, index: ir.Value) -> Slice | None:
        match self.definitions.get(index):
            case ir.Positions():
                return Slice(0)
            case ir.Rearrange(source, order) if (inner := self.as_slice(source)) and inner.dim in order:
                return Slice(order.index(inner.dim), inner.shifted)
            case ir.Elementwise("add" | "sub" as operation, (left, right)):
                if operation == "add" and not left.axes:
                    left, right = right, left
                if not right.axes and (inner := self.as_slice(left)):
                    return Slice(inner.dim, shifted=True)
        return None

    def may_meet(self, one: ir.Load | ir.Store, other: ir.Load | ir.Store) -> bool:
        """False only for different tensors, or for indices that literal bounds keep apart."""
        if one.tensor != other.tensor:
            return False
        spans = zip(map(self._span, one.indices), map(self._span, other.indices), strict=True)
        return one is other or all(a[0] < b[1] and b[0] < a[1] for a, b in spans)

    def _span(self, index: ir.Value) -> tuple[float, float]:
        """The least that an index may be, and one more than the greatest."""
        match self.definitions.get(index):
            case ir.Positions() if isinstance(axis := index.axes[0], ir.WholeAxis):
                return 0, axis.size if isinstance(axis.size, int) else math.inf
            case ir.Host(int(place)) if abs(place) < _SAFE_SHIFT:
                return place, place + 1
            case ir.Rearrange(source):
                return self._span(source)
            case ir.Elementwise("add", (left, right)):
                match self.definitions.get(right):
                    case ir.Host(int(shift)) if abs(shift) < _SAFE_SHIFT:
                        low, high = self._span(left)
                        return low + shift, high + shift
        return -math.inf, math.inf

    def untransposed(self, operand: ir.Value) -> tuple[ir.Value, bool]:
        """The 2-D value behind any transposes, and whether there is an odd number of them."""
        view = self.definitions.get(operand)
        if isinstance(view, ir.Rearrange) and len(view.source.axes) == 2 and None not in view.order:
            root, flipped = self.untransposed(view.source)
            return root, flipped != (view.order == (1, 0))
        return operand, False

    def contiguous_dim(self, access: ir.Load | ir.Store, unit_stride_axis: int | None) -> int | None:
        """The dimension of the tile along which neighbours are neighbours in memory."""
        if unit_stride_axis is None or not (along := self.as_slice(access.indices[unit_stride_axis])):
            return None
        others = (index for axis, index in enumerate(access.indices) if axis != unit_stride_axis and index.axes)
        return along.dim if all(index.axes[along.dim] == ir.UNIT for index in others) else None

    def ceilings(self, index: ir.Axis | ir.Value) -> set[Formula]:
        """Formulas that every existing position of an axis, or value of a loop's scalar index, is below."""
        if isinstance(index, ir.WholeAxis):
            return {index.size}
        if index in self.grid.indices:
            return {self.grid.extents[self.grid.indices.index(index)]}
        loop = self.loops.get(index)
        return self._upper_bounds(loop.stop) if loop and loop.step > 0 else set()

    def lengths(self, index: ir.Axis | ir.Value) -> set[Formula]:
        """Formulas that no loop over `index` is longer than: its ceilings, and any `n` in a stop of `start + n`."""
        found = self.ceilings(index)
        loop = None if isinstance(index, ir.WholeAxis) else self.loops.get(index)
        pending = [loop.stop] if loop else []
        while loop and pending:
            match self.definitions.get(pending.pop()):
                case ir.Elementwise("minimum", operands):
                    pending += operands
                case ir.Elementwise("add", (first, length)) if first is loop.start:
                    found |= self._upper_bounds(length)
        return found

    def _upper_bounds(self, value: ir.Value) -> set[Formula]:
        match self.definitions.get(value):
            case ir.Host(formula):
                return {formula}
            case ir.TileEdge(axis):
                return self.ceilings(axis)
            case ir.Elementwise("minimum", (left, right)):
                return self._upper_bounds(left) | self._upper_bounds(right)
        return set()

    def sources(self, *values: ir.Value) -> set[ir.Value]:
        """`values` and all that they are computed from, as far back as carried and merged variables."""
        found, pending = set(values), list(values)
        while pending:
            if expression := self.definitions.get(pending.pop()):
                fresh = set(ir.operands(expression)) - found
                found |= fresh
                pending += fresh
        return found

    @functools.cached_property
    def only_narrowed(self) -> set[ir.Value]:
        """The values whose one use rounds them to a narrower float, which loses their last bits anyway."""
        casts = ((value, one.source) for value, one in self.definitions.items() if isinstance(one, ir.Cast))
        return {source for value, source in casts if _is_narrow_float(value.dtype) and self.use_counts[source] == 1}

    @functools.cached_property
    def loads_narrow_floats(self) -> bool:
        """Whether the grid loads floats, and none of more than 16 bits."""
        loaded = {one.tensor.dtype for one in self.definitions.values() if isinstance(one, ir.Load)}
        return {_is_narrow_float(dtype) for dtype in loaded if dtype.is_float} == {True}

    @functools.cached_property
    def soft_caps(self) -> set[ir.Value]:
        """The f32 tiles that are the `tanh` of one matmul on the way to another. Their arguments are seldom large."""
        feeding = {source for dot in self.dots.values() for source in self.sources(dot.left)}
        bent = (
            v for v in feeding if isinstance(one := self.definitions.get(v), ir.Elementwise) and one.operation == "tanh"
        )
        return {value for value in bent if value.dtype == f32 and value.axes and self.follows_a_dot(value)}

    def follows_a_dot(self, value: ir.Value) -> bool:
        """Whether it is worked out from a matmul of the same iteration, in whichever arm of a branch."""
        sources = self.sources(value)
        merges = (merge for one in self.statements if isinstance(one, ir.Branch) for merge in one.merges)
        arms = (arm for merge in merges if merge.result in sources for arm in (merge.if_true, merge.if_false))
        return bool(sources & self.dots.keys()) or any(map(self.follows_a_dot, arms))

    def has_chained_dots(self) -> bool:
        """Whether one matmul's result feeds another's left operand, which is free only if warps own whole rows."""
        return any(self.follows_a_dot(dot.left) for dot in self.dots.values())
