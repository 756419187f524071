"""Makes one loop of the reductions along a streamed axis, so that the data is read once.

A sum that needs an earlier reduction's result joins it if it can be corrected afterwards: a sum of `exp(x - max)`,
which makes an online softmax and so flash attention, or a sum of squared deviations.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.analysis.exponentials import Decay, Softmax, fading, guarded, has_distinct_axes, undefined_if_empty
from portkit.ir.building import JOIN, FreshNames, Writer, identity
from portkit.ir.copying import Copier
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import DType, boolean, f32, f64, i64
from portkit.ir.formulas import apply


def fuse_reductions(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(functools.partial(fused, options, FreshNames(tiled.program)))


def fused(options: Options, fresh: FreshNames, grid: ir.Grid, tiling: Tiling) -> Replacement:
    def block(body: tuple[ir.Statement, ...]) -> tuple[ir.Statement, ...]:
        nonlocal tiling
        for place, first in enumerate(body):
            if (axis := _reduced_axis(first)) in tiling.streamed and isinstance(axis, ir.WholeAxis):
                group = _Group(def_use, axis, body[place:], f64 in options.profile.dtypes)
                if len(group.members) > 1:
                    tiling = tiling.with_chunk(chunk := ir.LoopAxis(fresh("chunk")), axis)
                    return (*body[:place], *group.rewritten(chunk))
        for place, statement in enumerate(body):
            if isinstance(statement, ir.Loop) and (inner := block(statement.body)) is not statement.body:
                return (*body[:place], replace(statement, body=inner), *body[place + 1 :])
        return body

    while tiling.streamed and (def_use := DefUse(grid)) and (body := block(grid.body)) is not grid.body:
        grid = replace(grid, body=without_dead_values(body))
    return [(grid, tiling)], []


def _reduced_axis(statement: ir.Statement) -> ir.Axis | None:
    match statement:
        case ir.Let(_, ir.Reduce(_, source, dim)):
            return source.axes[dim]
        case ir.Let(_, ir.Dot(left)):
            return left.axes[1]
    return None


def _terms(expression: ir.Expression) -> tuple[ir.Value, ...]:
    return ir.operands(expression)[:2]


@dataclass(frozen=True)
class _Faded:
    softmax: Softmax
    decay: Decay


@dataclass(frozen=True)
class _Deviations:
    samples: ir.Value
    centre: ir.Value


class _Group:
    """The reductions from the first of `statements` on that can share its loop."""

    def __init__(self, def_use: DefUse, axis: ir.WholeAxis, statements: Sequence[ir.Statement], has_f64: bool) -> None:
        self.def_use, self.axis, self.statements, self.has_f64 = def_use, axis, statements, has_f64
        self.later = {let.result for let in statements if isinstance(let, ir.Let)}
        # What the loop cannot work out a chunk at a time.
        self.unavailable = {
            value
            for value, expression in def_use.definitions.items()
            if isinstance(expression, ir.Load) and expression.tensor in def_use.written
            if axis in value.axes or value in self.later
        }
        self.members: dict[ir.Value, _Faded | _Deviations | None] = {}
        self._find_members()

    def _find_members(self) -> None:
        def_use, unavailable = self.def_use, self.unavailable
        variables = (value for statement in def_use.statements for value in ir.variables(statement))
        unavailable |= {value for value in variables if self.axis in value.axes}
        unavailable |= {value for statement in self.statements for value in ir.variables(statement)}
        for let in def_use.lets:
            value, operands = let.result, ir.operands(let.expression)
            if self.axis not in value.axes and value not in self.later:
                continue
            is_reduction = _reduced_axis(let) == self.axis
            if is_reduction and value in self.later and all(map(has_distinct_axes, (value, *operands))):
                self._consider(let)
            is_scan = isinstance(let.expression, ir.Scan) and self.axis in value.axes
            is_scan |= isinstance(let.expression, ir.Take | ir.Combine)
            if is_reduction or is_scan or not has_distinct_axes(value) or not unavailable.isdisjoint(operands):
                unavailable.add(value)

    def _consider(self, let: ir.Let) -> None:
        if self.unavailable.isdisjoint(_terms(let.expression)):
            self.members[let.result] = None
        elif how := self._as_faded(let.expression) or self._as_deviations(let.expression):
            self.members[let.result] = how

    def _as_faded(self, expression: ir.Expression) -> _Faded | None:
        for maximum, how in self.members.items():
            match self.def_use.definitions[maximum], expression:
                case ir.Reduce("max", scores), ir.Dot() | ir.Reduce("sum") if how is None:
                    softmax = Softmax(self.def_use, scores, maximum, self.unavailable)
                    if isinstance(expression, ir.Dot):
                        decay = softmax.decay_of_product(expression, self.axis)
                    else:
                        decay = softmax.decay(_terms(expression)[0], self.axis)
                    if decay and _terms(expression)[0].dtype.compute == maximum.dtype:
                        return _Faded(softmax, decay)
        return None

    def _as_deviations(self, expression: ir.Expression) -> _Deviations | None:
        definitions = self.def_use.definitions
        if not (isinstance(expression, ir.Reduce) and expression.kind == "sum" and self.has_f64):
            return None
        match definitions.get(expression.source):
            case ir.Elementwise("mul", (gap, same)) if gap is same and gap.dtype == f32:
                match definitions.get(gap):
                    case ir.Elementwise("sub", (samples, centre)) if self.axis not in centre.axes:
                        is_ready = samples not in self.unavailable and samples.axes == gap.axes
                        return _Deviations(samples, centre) if is_ready else None
        return None

    def rewritten(self, chunk: ir.LoopAxis) -> list[ir.Statement]:
        loop = _OnlineLoop(self, chunk)
        finishes = loop.write_loop()
        for statement in self.statements:
            if isinstance(statement, ir.Let) and statement.result in finishes:
                loop.writer.location = statement.location
                loop.writer.alias(statement.result, finishes[statement.result]())
            else:
                loop.writer.statements.append(statement)
        return loop.writer.statements


class _OnlineLoop(Copier):
    """Each member's step gives a function that later writes its final value."""

    def __init__(self, group: _Group, chunk: ir.LoopAxis) -> None:
        super().__init__({group.axis: chunk})
        self.group, self.chunk, self.definitions = group, chunk, group.def_use.definitions
        self.locations = {let.result: let.location for let in group.def_use.lets}
        self.before, self.carries = Writer(), dict[ir.Value, ir.Carry]()
        self.fades: dict[tuple[ir.Value, object], ir.Value] = {}
        # Each factor that is left out, by the value that applied it.
        self.late: dict[ir.Value, ir.Value] = {}

    def write_loop(self) -> dict[ir.Value, Callable[[], ir.Value]]:
        writer, group = self.writer, self.group
        writer.location = self.before.location = location = group.statements[0].location
        with writer.nested() as body:
            finishes = {value: self.step(value, how) for value, how in group.members.items()}
        bounds = self.before.host(0), self.before.host(group.axis.size)
        writer.statements += self.before.statements
        writer.statements.append(ir.Loop(self.chunk, *bounds, tuple(body), tuple(self.carries.values()), 1, location))
        return finishes

    def __call__(self, value: ir.Value) -> ir.Value:
        if value not in self.values and (self.group.axis in value.axes or value in self.group.later):
            self.let(ir.Let(value, self.definitions[value], self.locations[value]))
        return super().__call__(value)

    def carried(self, like: ir.Value, kind: str, update: Callable[[ir.Value], ir.Value], dtype: DType) -> ir.Carry:
        inside, result = (ir.Value(dtype, like.axes, f"running_{like.name or kind}") for _ in range(2))
        return ir.Carry(self.before.full(identity(kind, dtype), dtype, like.axes), inside, update(inside), result)

    def step(self, value: ir.Value, how: _Faded | _Deviations | None) -> Callable[[], ir.Value]:
        writer, expression = self.writer, self.definitions[value]
        writer.location = self.locations[value]
        if isinstance(how, _Deviations):
            return self.deviations(value, how)
        fade = self.fade(how) if how else None
        kind = expression.kind if isinstance(expression, ir.Reduce) else "sum"

        def update(running: ir.Value) -> ir.Value:
            terms = [self(term) for term in _terms(expression)]
            running = writer.apply("mul", running, writer.aligned(fade, running.axes)) if fade else running
            if isinstance(expression, ir.Dot):
                return writer.let(ir.with_operands(expression, [*terms, running]), value.dtype, value.axes, value.name)
            part = writer.let(ir.with_operands(expression, terms), value.dtype, value.axes)
            return writer.apply(JOIN[kind], running, part, name=value.name)

        carry = self.carries[value] = self.carried(value, kind, update, value.dtype)
        return functools.partial(self.finish, expression, carry.result, how)

    def fade(self, how: _Faded) -> ir.Value:
        """Also puts the running maximum in the final one's place, and leaves out the late factors."""
        softmax, writer, maximum = how.softmax, self.writer, self.carries[how.softmax.maximum]
        for difference in sorted(softmax.differences - self.values.keys(), key=list(self.definitions).index):
            scores = self(ir.operands(self.definitions[difference])[0])
            shift = writer.aligned(guarded(writer, maximum.updated), scores.axes)
            self.values[difference] = writer.apply("sub", scores, shift)
        for applied in how.decay.late_factors:
            operands = ir.operands(self.definitions[applied])
            kept, self.late[applied] = operands if self.group.axis in operands[0].axes else operands[::-1]
            self.values[applied] = self(kept)
        if (key := (softmax.maximum, how.decay.rate)) not in self.fades:
            self.fades[key] = fading(writer, maximum.inside, maximum.updated, how.decay.rate)
        return self.fades[key]

    def finish(self, expression: ir.Expression, total: ir.Value, how: _Faded | None) -> ir.Value:
        writer = self.writer
        if how:
            exact = total
            if not how.softmax.is_guarded:
                total = undefined_if_empty(writer, total, how.softmax.maximum)
            for applied in how.decay.late_factors:
                operation = self.definitions[applied]
                assert isinstance(operation, ir.Elementwise)
                total = writer.apply(operation.operation, total, writer.aligned(self.late[applied], total.axes))
            # A sum of no terms is 0, whatever its terms would have been divided by.
            is_empty = writer.host(apply("<=", self.group.axis.size, 0), boolean)
            total = writer.apply("where", is_empty, exact, total)
        has_start = isinstance(expression, ir.Dot) and not self.group.def_use.is_zero(expression.accumulator)
        return writer.apply("add", ir.operands(expression)[2], total) if has_start else total

    def deviations(self, value: ir.Value, how: _Deviations) -> Callable[[], ir.Value]:
        """Each chunk is summed about its own mean. The chunks' raw moments cancel, so they are added up in f64."""
        writer, samples = self.writer, self(how.samples)

        def summed(tile: ir.Value) -> ir.Value:
            return writer.let(ir.Reduce("sum", tile, tile.axes.index(self.chunk)), f32, value.axes)

        def wide(tile: ir.Value) -> ir.Value:
            return writer.let(ir.Cast(tile), f64, tile.axes)

        add, mul = functools.partial(writer.apply, "add"), functools.partial(writer.apply, "mul")
        start, stop = (writer.let(ir.TileEdge(self.chunk, edge), i64) for edge in ("start", "stop"))
        count = writer.apply("sub", stop, writer.apply("maximum", start, writer.host(0)))
        pivot = writer.apply("div", summed(samples), writer.let(ir.Cast(count), f32), name="chunk_mean")
        gaps = writer.apply("sub", samples, pivot)
        drift, spread, pivot = wide(summed(gaps)), wide(summed(mul(gaps, gaps))), wide(pivot)
        first = add(mul(wide(count), pivot), drift)
        second = add(spread, mul(pivot, add(first, drift)))
        moments = [self.carried(value, "sum", functools.partial(add, term), f64) for term in (first, second)]
        self.carries |= {moment.result: moment for moment in moments}

        def finish() -> ir.Value:
            total, squares, centre = moments[0].result, moments[1].result, wide(how.centre)
            length = writer.host(apply("max", self.group.axis.size, 0), f64)
            exact = add(squares, mul(centre, writer.apply("sub", mul(length, centre), add(total, total))))
            exact = writer.apply("where", writer.apply("eq", length, writer.host(0, f64)), squares, exact)
            return writer.let(ir.Cast(writer.apply("maximum", exact, writer.host(0, f64))), f32, value.axes)

        return finish
