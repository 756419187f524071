"""Makes one loop of a nest of matmul loops, so that its pipeline is filled once and not in every inner loop."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import Writer, rewrite_grid
from portkit.ir.copying import Copier
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Formula, apply, ceil_div
from portkit.ir.ranges import formula_range

_MOST_HELD_BYTES, _PART_BYTES = 256, 128


def merge_loops(program: ir.Program, options: Options) -> ir.Program:
    return replace(
        program, grids=tuple(_merged(grid, options) if DefUse(grid).dots else grid for grid in program.grids)
    )


def _merged(grid: ir.Grid, options: Options) -> ir.Grid:
    def_use = DefUse(grid)
    in_ranges = (one for loop in def_use.loops.values() if isinstance(loop.index, ir.Value) for one in loop.body)
    lengths = {
        one: size for one in in_ranges if isinstance(one, ir.Loop) and (size := _short_length(def_use, one, options))
    }
    inliner = _Inliner(def_use, lengths, dict(_worth_cutting(def_use, options)))
    grid = replace(grid, body=inliner.body(grid.body)) if inliner.axes else grid
    return rewrite_grid(grid, lambda *_: False, _Collapser(DefUse(grid)).write_loop)


def _short_length(def_use: DefUse, loop: ir.Loop, options: Options) -> Formula | None:
    """Of a loop over a matmul's depth that one tile can cover."""
    index, depths = loop.index, [dot.left for dot in def_use.dots.values() if dot.left.axes[1] == loop.index]
    asks_for_tiles = any(isinstance(x, ir.TileEdge) and x.axis == index for x in def_use.definitions.values())
    if not depths or asks_for_tiles or index.name in options.schedule.tiles:
        return None
    if not all(isinstance(statement, ir.Let) for statement in loop.body):
        return None
    match def_use.definitions.get(loop.start), def_use.definitions.get(loop.stop):
        case ir.Host(start), ir.Host(stop):
            length = apply("-", stop, start)
        case _:
            terms = _linear_terms(def_use, loop.stop)
            terms.subtract(_linear_terms(def_use, loop.start))
            length = terms.pop(None, 0)
            if any(terms.values()):
                return None
    known = formula_range(length, options.variant)
    return (
        length if known.low > 0 and 1 < known.high * depths[0].dtype.bytes <= _MOST_HELD_BYTES and length != 1 else None
    )


def _worth_cutting(def_use: DefUse, options: Options) -> Iterator[tuple[ir.Loop, int]]:
    """The depth loops that are all of an outer loop's work, with the elements of each part.

    The last part may reach past the loop's end, so both operands must be loads of tensors that end there too.
    """
    for outer in def_use.loops.values():
        *lets, loop = outer.body or (None,)
        if not (isinstance(outer.index, ir.Value) and isinstance(loop, ir.Loop) and loop.step == 1):
            continue
        dots = [dot for dot in def_use.dots.values() if dot.left.axes[1] == loop.index]
        stop = def_use.definitions.get(loop.stop)
        if not (dots and isinstance(stop, ir.Host) and def_use.is_zero(loop.start)):
            continue
        loads = [def_use.definitions.get(def_use.untransposed(x)[0]) for dot in dots for x in (dot.left, dot.right)]
        along = [x for x in def_use.definitions.items() if loop.index in x[0].axes]
        part = _PART_BYTES // dots[0].left.dtype.bytes
        if (
            all(isinstance(one, ir.Let) for one in (*lets, *loop.body))
            and all(isinstance(x, ir.Load) and _ends_with(def_use, x, loop.index, stop.formula) for x in loads)
            and all(isinstance(x, ir.Positions | ir.Rearrange) or x in loads for _, x in along)
            and all(def_use.use_counts[value] == 1 for value, x in along if x in loads)
            and not any(isinstance(x, ir.TileEdge) and x.axis == loop.index for x in def_use.definitions.values())
            and loop.index.name not in options.schedule.tiles
            and formula_range(stop.formula, options.variant).high > part
        ):
            yield loop, part


def _ends_with(def_use: DefUse, load: ir.Load, axis: ir.Axis | ir.Value, stop: Formula) -> bool:
    pairs = zip(load.indices, load.tensor.shape, strict=True)
    return any(axis in at.axes and def_use.as_slice(at) and size == stop for at, size in pairs)


def _linear_terms(def_use: DefUse, value: ir.Value) -> Counter[ir.Value | None]:
    """The constant is under None."""
    match def_use.definitions.get(value):
        case ir.Host(int(number)):
            return Counter({None: number})
        case ir.Elementwise("add", (left, right)):
            terms = _linear_terms(def_use, left)
            terms.update(_linear_terms(def_use, right))
            return terms
        case ir.Elementwise("mul", (left, right)):
            for factor, other in ((left, right), (right, left)):
                if isinstance(host := def_use.definitions.get(factor), ir.Host) and isinstance(host.formula, int):
                    return Counter(
                        {term: count * host.formula for term, count in _linear_terms(def_use, other).items()}
                    )
    return Counter({value: 1})


class _Inliner(Copier):
    """Each loop whose axis it replaces is written out as its one iteration, or becomes a loop over its `parts`."""

    def __init__(self, def_use: DefUse, lengths: Mapping[ir.Loop, Formula], parts: Mapping[ir.Loop, int]) -> None:
        sizes = {**lengths, **parts}.items()
        super().__init__({x.index: ir.WholeAxis(size) for x, size in sizes if isinstance(x.index, ir.LoopAxis)})
        self.parts, self.def_use = parts, def_use
        self.starts: dict[ir.Axis, ir.Value] = {}

    def loop(self, loop: ir.Loop) -> None:
        if not isinstance(loop.index, ir.LoopAxis) or loop.index not in self.axes:
            super().loop(loop)
        elif loop in self.parts:
            self.cut(loop, loop.index, self.parts[loop])
        else:
            self.starts[loop.index] = self(loop.start)
            self.values |= {carry.inside: self(carry.initial) for carry in loop.carries}
            self.write(loop.body)
            self.values |= {carry.result: self(carry.updated) for carry in loop.carries}

    def cut(self, loop: ir.Loop, axis: ir.LoopAxis, elements: int) -> None:
        stop, writer = self.def_use.definitions[loop.stop], self.writer
        assert isinstance(stop, ir.Host)
        part, count = ir.Value(i64, (), f"{axis.name}_part"), writer.host(ceil_div(stop.formula, elements))
        with writer.nested() as first:
            self.starts[axis] = writer.apply("mul", part, writer.host(elements))
        super().loop(replace(loop, index=part, stop=count))
        written = writer.statements[-1]
        assert isinstance(written, ir.Loop)
        writer.statements[-1] = replace(written, body=(*first, *written.body))

    def let(self, let: ir.Let) -> None:
        super().let(let)
        if isinstance(let.expression, ir.Positions) and (start := self.starts.get(let.result.axes[0])):
            self.values[let.result] = self.writer.apply("add", self(let.result), start)


class _Collapser:
    def __init__(self, def_use: DefUse) -> None:
        self.def_use = def_use
        # The bounds of the loops that it has made.
        self.bounds: dict[ir.Value | ir.LoopAxis, tuple[Formula, Formula]] = {}

    def range_of(self, loop: ir.Loop) -> tuple[Formula, Formula] | None:
        match self.def_use.definitions.get(loop.start), self.def_use.definitions.get(loop.stop):
            case ir.Host(start), ir.Host(stop) if isinstance(loop.index, ir.Value) and loop.step == 1:
                return start, apply("max", apply("-", stop, start), 0)
        return self.bounds.get(loop.index)

    def write_loop(self, outer: ir.Loop, writer: Writer) -> None:
        *lets, inner = outer.body or (None,)
        is_nest = isinstance(inner, ir.Loop) and all(isinstance(one, ir.Let) for one in (*lets, *inner.body))
        if not (is_nest and isinstance(inner, ir.Loop) and self.can_collapse(outer, inner)):
            writer.statements.append(outer)
            return
        ranges, step = [self.range_of(loop) or (0, 0) for loop in (outer, inner)], ir.Value(i64, (), "step")
        with writer.nested() as body:
            count = writer.host(apply("max", ranges[1][1], 1))
            for loop, (start, _), operation in zip((outer, inner), ranges, ("floordiv", "mod"), strict=True):
                assert isinstance(loop.index, ir.Value)
                writer.alias(loop.index, writer.apply("add", writer.apply(operation, step, count), writer.host(start)))
        ends = {carry.inside: carry for carry in outer.carries}
        carries = tuple(
            replace(x, initial=ends[x.initial].initial, result=ends[x.initial].result) for x in inner.carries
        )
        self.bounds[step] = 0, apply("*", ranges[0][1], ranges[1][1])
        first, end = map(writer.host, self.bounds[step])
        writer.statements.append(
            ir.Loop(step, first, end, (*body, *outer.body[:-1], *inner.body), carries, 1, outer.location)
        )

    def can_collapse(self, outer: ir.Loop, inner: ir.Loop) -> bool:
        """The outer loop must do nothing but hand its variables to the inner one, and work out indices for it."""
        def_use = self.def_use
        hands_on = {(x.inside, x.updated) for x in outer.carries} == {(x.initial, x.result) for x in inner.carries}
        results = [[let.result for let in loop.body if isinstance(let, ir.Let)] for loop in (outer, inner)]
        return (
            bool(self.range_of(outer) and self.range_of(inner))
            and hands_on
            and not (outer.condition or inner.condition)
            and all(def_use.use_counts[carry.inside] == 1 for carry in outer.carries)
            and all(len(value.axes) < 2 for value in results[0])
            and any(value in def_use.dots for value in results[1])
        )
