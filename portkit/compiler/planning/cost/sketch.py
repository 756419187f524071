"""What a grid does, in a form that is quick to count for any tile sizes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from portkit.compiler.options import Options
from portkit.compiler.planning.matrix_plans import Wishes
from portkit.compiler.planning.operand_plans import FEWEST_BOX_ROWS, Operands
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.runs import UNBROKEN, Runs
from portkit.ir.dtypes import f64
from portkit.ir.ranges import formula_range
from portkit.ir.variant import VECTOR_BYTES

Shape: TypeAlias = tuple[ir.Axis, ...]
# The indices of the loops around a statement.
Nest: TypeAlias = tuple[ir.LoopAxis | ir.Value, ...]

# Instructions for one element, and how many of those go to the special function unit. The others take one.
_FLOAT_COSTS = {
    **dict.fromkeys(("exp", "exp2", "rsqrt"), (3, 1)),
    **dict.fromkeys(("div", "sqrt"), (8, 1)),
    **dict.fromkeys(("log", "log2", "erf", "sin", "cos", "floordiv", "mod"), (22, 1)),
    **dict.fromkeys(("log1p", "expm1", "atan2"), (28, 1)),
    "sigmoid": (5, 2),
    "tanh": (14, 2),
    "pow": (60, 2),
    "uniform": (70, 0),
}
_INTEGER_DIVISION, _DOUBLE_SLOWDOWN = 6, 4
_SHORTEST_STEADY_RUN = 32


@dataclass(frozen=True)
class Access:
    tensor: ir.Tensor
    shape: Shape
    # The axis along which it runs through memory, if any, and the elements from one step along that to the next.
    along: ir.Axis | None
    stride: int
    is_aligned: bool
    # Its rows are aligned to vectors, but likely not to the sectors of the cache.
    splits_sectors: bool
    is_store: bool
    is_atomic: bool
    # Some index is computed for each element, or for each row.
    is_gather: bool
    # It is one rectangle of its tensor, or a few.
    is_box: bool
    # It goes to shared memory, ahead of time if it is in a loop.
    is_staged: bool
    # It is one of several of the same tensor that differ by a shift or a field, and so share cache lines.
    sharers: int
    # How many neighbours along that axis are one element of the tensor.
    repeats: int = 1


@dataclass(frozen=True)
class Matmul:
    value: ir.Value
    dot: ir.Dot
    # The matmul that its left operand is worked out from.
    follows: ir.Value | None
    wishes: Wishes


@dataclass
class Level:
    """The statements that are directly within one loop, or within none."""

    # By shape, for each element.
    instructions: Counter[Shape] = field(default_factory=Counter)
    specials: Counter[Shape] = field(default_factory=Counter)
    accesses: list[Access] = field(default_factory=list)
    # The source's shape, the axis, and whether it is a scan.
    reductions: list[tuple[Shape, ir.Axis, bool]] = field(default_factory=list)
    # The takes that trade elements whose positions differ in the bits of a constant: the shape, the axis, the constant.
    trades: list[tuple[Shape, ir.Axis, int]] = field(default_factory=list)
    matmuls: list[Matmul] = field(default_factory=list)
    # The operands of matmuls that are defined here, each with whether a load brings it as it is.
    operands: list[tuple[ir.Value, bool]] = field(default_factory=list)
    # How many times in a row it must wait for memory.
    round_trips: int = 0


class Sketch:
    def __init__(self, def_use: DefUse, options: Options) -> None:
        self.def_use, self.options = def_use, options
        self.operands, self._runs = Operands(def_use, options), Runs(def_use, options.variant)
        # Each is one multiply-add with its sum.
        self._products = {scaled.products[-1] for scaled in self.operands.scaled_sums.values()}
        self.levels: dict[Nest, Level] = defaultdict(Level)
        # The tiles that may pass through shared memory, one at a time.
        self.exchanged: list[ir.Value] = []
        self._depths: dict[tuple[Nest, ir.Value], int] = {}
        self._alike = Counter((one.tensor, axes, isinstance(one, ir.Store)) for one, axes in def_use.accesses())
        self._visit(def_use.grid.body, ())
        self.shapes = list(dict.fromkeys([*(x.axes for x in def_use.definitions), *(x.axes for x in def_use.stores)]))
        self.whole_rows = self.operands.wants_whole_rows
        # The sets of tiles that are in registers at once, as shapes with the bytes of an element.
        self.live = _maximal(set(self._live_sets()))

    def _visit(self, body: tuple[ir.Statement, ...], nest: Nest) -> None:
        level, floor = self.levels[nest], 0
        for statement in body:
            match statement:
                case ir.Loop():
                    self._visit(statement.body, (*nest, statement.index))
                    floor = level.round_trips
                case ir.Branch():
                    self._visit(statement.if_true + statement.if_false, nest)
                case ir.Store():
                    level.accesses.append(self._access(statement, statement.axes, is_staged=False))
                case ir.Let(value, expression):
                    self._count(level, value, expression)
                    depth = max((self._depths.get((nest, one), 0) for one in ir.operands(expression)), default=0)
                    if isinstance(expression, ir.Load) and not (nest and level.accesses[-1].is_staged):
                        depth = max(depth, floor) + 1
                    # No load moves up past a barrier.
                    floor = level.round_trips if isinstance(expression, ir.Reduce | ir.Scan) else floor
                    self._depths[nest, value], level.round_trips = depth, max(level.round_trips, depth)

    def _count(self, level: Level, value: ir.Value, expression: ir.Expression) -> None:
        def_use, is_load, shape = self.def_use, isinstance(expression, ir.Load), self._shape(value)
        if value in self.operands.summed:
            level.operands.append((value, is_load))
        match expression:
            case ir.Load():
                is_staged = value in self.operands.summed or value in self.operands.worth_buffering
                level.accesses.append(self._access(expression, shape, is_staged=is_staged and shape == value.axes))
            case ir.Reduce(source=source, dim=dim) | ir.Scan(source, dim):
                level.reductions.append((source.axes, source.axes[dim], isinstance(expression, ir.Scan)))
            case ir.Combine(sources=sources, dim=dim, part=part):
                level.reductions.append((sources[0].axes, sources[0].axes[dim], True))
                self.exchanged.append(sources[part])
            case ir.Take(source):
                level.instructions[value.axes] += 2
                self.exchanged.append(source)
                level.trades += self._trades(value, expression)
            case ir.Dot(left):
                behind = def_use.sources(left)
                follows = next((one for one in reversed(def_use.dots) if one in behind), None)
                level.matmuls.append(Matmul(value, expression, follows, self.operands.wishes(value)))
            case ir.Cast(source):
                level.instructions[shape] += 1
                is_slow = source.dtype.is_float != value.dtype.is_float or f64 in (source.dtype, value.dtype)
                level.specials[shape] += is_slow
            case ir.Elementwise(operation, operands) if not def_use.as_slice(value) and value not in self._products:
                instructions, specials = self._cost(value, operation, operands)
                level.instructions[shape] += instructions
                level.specials[shape] += specials

    def _trades(self, value: ir.Value, take: ir.Take) -> Iterator[tuple[Shape, ir.Axis, int]]:
        def_use = self.def_use
        match def_use.definitions.get(def_use.behind_views(take.indices[0])):
            case ir.Elementwise("xor", (positions, bits)) if def_use.as_slice(positions) and len(take.dims) == 1:
                if isinstance(literal := def_use.definitions.get(bits), ir.Host) and isinstance(literal.formula, int):
                    yield value.axes, value.axes[take.dims[0]], literal.formula

    def _shape(self, value: ir.Value) -> Shape:
        """Without the axes along which it changes so seldom that a thread works it out only once or twice."""
        if value in self.operands.summed:
            return value.axes
        runs = (self._runs.along(value, dim) for dim in range(len(value.axes)))
        is_steady = [bool(run and not run.rises and _SHORTEST_STEADY_RUN <= run.length < UNBROKEN) for run in runs]
        return tuple(ir.UNIT if steady else axis for axis, steady in zip(value.axes, is_steady, strict=True))

    def _cost(self, value: ir.Value, operation: str, operands: tuple[ir.Value, ...]) -> tuple[int, int]:
        if not value.dtype.is_float:
            return _INTEGER_DIVISION if self.def_use.is_division(value) else 1, 0
        if operation == "div" and operands[1].axes != value.axes:
            return 2, 0
        instructions, specials = _FLOAT_COSTS.get(operation, (1, 0))
        return instructions * (_DOUBLE_SLOWDOWN if value.dtype == f64 and instructions > 1 else 1), specials

    def _access(self, access: ir.Load | ir.Store, shape: Shape, *, is_staged: bool) -> Access:
        def_use, tensor, facts = self.def_use, access.tensor, self.options.variant.tensor(access.tensor)
        dim, stride = def_use.contiguous_dim(access, facts.contiguous), 1
        last = facts.contiguous
        if dim is None and last and not access.indices[last].axes and isinstance(fields := tensor.shape[last], int):
            # One field of each record, as `z[i, 0]` is of complex numbers.
            dim, stride = def_use.contiguous_dim(access, last - 1), max(fields, 1)
        if isinstance(access, ir.Load) and (found := self._runs.quotient(access)) and shape[found.dim] != ir.UNIT:
            is_box = len(shape) == 2 and self._runs.along(access.indices[found.axis], 1 - found.dim) is not None
            plain = Access(
                tensor, shape, shape[found.dim], 1, facts.aligned, False, False, False, False, is_box, is_staged, 1
            )
            if self.options.capabilities.lowers_to_threads:
                return replace(plain, repeats=found.divisor)
        is_ragged = dim is None and last is not None and (dim := self._runs_along(access.indices[last])) is not None
        is_store, box = isinstance(access, ir.Store), None if dim is None else self._runs.box(access, dim)
        is_shifted = any(along.shifted for along in filter(None, map(def_use.as_slice, access.indices)))
        return Access(
            tensor,
            shape,
            None if dim is None else shape[dim],
            stride,
            (facts.aligned or tensor.role == "scratch") and stride == 1 and not is_ragged,
            tensor.role != "scratch" and last is not None and self._row_divisor(tensor, last) == VECTOR_BYTES,
            is_store,
            isinstance(access, ir.Store) and access.atomic is not None,
            any(index.axes and not def_use.as_slice(index) for index in access.indices),
            bool(box and box.rows >= FEWEST_BOX_ROWS),
            is_staged,
            self._alike[tensor, shape, is_store] if is_shifted or stride > 1 else 1,
        )

    def _runs_along(self, index: ir.Value) -> int | None:
        """Of an index such as `starts[:, None] + k.index`, where each row begins elsewhere."""
        match self.def_use.definitions.get(index):
            case ir.Positions():
                return 0
            case ir.Cast(source):
                return self._runs_along(source)
            case ir.Rearrange(source, order) if (dim := self._runs_along(source)) is not None and dim in order:
                return order.index(dim)
            case ir.Elementwise("where", (_, chosen, other)) if not other.axes:
                return self._runs_along(chosen)
            case ir.Elementwise("add", operands):
                for start, steps in (operands, operands[::-1]):
                    if (dim := self._runs_along(steps)) is not None and (not start.axes or start.axes[dim] == ir.UNIT):
                        return dim
        return None

    def _row_divisor(self, tensor: ir.Tensor, axis: int) -> int:
        return formula_range(tensor.shape[axis], self.options.variant).divisor * tensor.dtype.bytes

    def _live_sets(self) -> Iterator[frozenset[tuple[tuple[Shape, int], int]]]:
        """A value that is used once is worked out where it is used, and a result takes its operand's registers."""
        def_use, holders = self.def_use, dict[ir.Value, set[ir.Value]]()
        looped = {x.result for loop in def_use.loops.values() for x in ir.walk(loop.body) if isinstance(x, ir.Let)}
        for value, expression in def_use.definitions.items():
            behind = {held for operand in ir.operands(expression) for held in holders.get(operand, {operand})}
            if isinstance(expression, ir.Load):
                # Beside accumulators, the assembler fetches a vector or a gathered element only as it is needed.
                # In a loop, it gathers a vector early, since each element is a load of its own.
                is_gather = any(index.axes and not def_use.as_slice(index) for index in expression.indices)
                is_late = _rank(value) < 2 and not (is_gather and value in looped)
                is_late |= any(_rank(index) > 1 for index in expression.indices)
                if value in self.operands.summed or value in self.operands.worth_buffering:
                    holders[value] = set()
                elif def_use.dots and is_late:
                    holders[value] = behind
            elif value in self.operands.scaled_sums:
                # It depends on the plan how much of it is in registers at once.
                holders[value] = set()
            elif not isinstance(expression, ir.Collective):
                is_cheap = isinstance(expression, ir.Rearrange | ir.Broadcast | ir.Positions)
                is_cheap |= isinstance(expression, ir.Cast) and expression.source.dtype.bytes < value.dtype.bytes
                is_cheap |= all(_rank(one) < max(_rank(value), 1) for one in behind)
                tiles = sum(_rank(one) == _rank(value) for one in behind)
                if is_cheap or (def_use.use_counts[value] == 1 == tiles and value not in self.operands.summed):
                    holders[value] = behind

        def held(values: tuple[ir.Value, ...]) -> set[ir.Value]:
            return {one for value in values for one in holders.get(value, {value}) if one.axes}

        def backwards(body: tuple[ir.Statement, ...], live: set[ir.Value]) -> Iterator[set[ir.Value]]:
            for statement in reversed(body):
                yield live
                live -= {statement.result} if isinstance(statement, ir.Let) else set(ir.variables(statement))
                if isinstance(statement, ir.Loop):
                    inner = list(ir.walk(statement.body))
                    own = {x.result for x in inner if isinstance(x, ir.Let)} | {
                        x for one in (statement, *inner) for x in ir.variables(one)
                    }
                    live |= {one for x in inner for one in held(ir.uses(x))} - own
                    yield from backwards(statement.body, live | held(tuple(x.updated for x in statement.carries)))
                elif isinstance(statement, ir.Branch):
                    live |= held(ir.uses(statement))
                    yield from backwards(statement.if_true + statement.if_false, live)
                elif isinstance(statement, ir.Store) or statement.result not in holders:
                    live |= held(ir.uses(statement))

        for live in backwards(def_use.grid.body, set()):
            yield frozenset(Counter((self._shape(value), value.dtype.bytes) for value in live).items())


def _rank(value: ir.Value) -> int:
    return sum(axis != ir.UNIT for axis in value.axes)


def _maximal(sets: set[frozenset[tuple[tuple[Shape, int], int]]]) -> list[Counter[tuple[Shape, int]]]:
    counts = [Counter(dict(one)) for one in sets]
    return [one for one in counts if not any(one < other for other in counts)]
