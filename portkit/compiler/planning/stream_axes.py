"""Turns whole axes that are too long to hold into loops over chunks.

A value along such an axis is not kept: each reduction, matmul or store that needs it recomputes it a chunk at a time.
Scratch memory takes what cannot be recomputed, as a carried variable or a load that a store may overtake; the
result of a loop of its own that is needed more than once; and a tile that elements are picked from.
"""

import functools
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from portkit.compiler.options import Options
from portkit.compiler.planning.tiling import Replacement, TiledProgram, Tiling
from portkit.ir import nodes as ir
from portkit.ir.analysis.def_use import DefUse
from portkit.ir.building import JOIN, FreshNames, Writer, identity
from portkit.ir.dead_values import without_dead_values
from portkit.ir.dtypes import i64
from portkit.ir.formulas import Formula, apply, ceil_div

Axes = tuple[ir.Axis, ...]


def stream_axes(tiled: TiledProgram, options: Options) -> TiledProgram:
    return tiled.rewritten(functools.partial(streamed, FreshNames(tiled.program)))


def streamed(fresh: FreshNames, grid: ir.Grid, tiling: Tiling) -> Replacement:
    if not tiling.streamed:
        return [(grid, tiling)], []
    streamer = _Streamer(grid, tiling, fresh)
    streamer.block(grid.body)
    body, long = without_dead_values(tuple(streamer.writer.statements)), tiling.streamed
    tiling = streamer.tiling
    sizes = {axis: size for axis, size in tiling.sizes.items() if axis not in long}
    shifted = {axis: anchor for axis, anchor in tiling.shifted.items() if axis not in long}
    spilled = tiling.spilled | set(streamer.scratch)
    tiling = replace(tiling, sizes=sizes, streamed=frozenset(), shifted=shifted, spilled=spilled)
    return [(replace(grid, body=body), tiling)], streamer.scratch


class _Streamer:
    def __init__(self, grid: ir.Grid, tiling: Tiling, fresh: FreshNames) -> None:
        self.def_use, self.fresh, self.streamed = DefUse(grid), fresh, tiling.streamed
        self.tiling = tiling
        # For each loop over chunks that is being written: what comes just before it, and what it carries.
        self.open_loops: list[tuple[Writer, list[ir.Carry]]] = []
        self.writer = Writer()
        self.scratch: list[ir.Tensor] = []
        self.spilled: dict[ir.Value, ir.Tensor] = {}
        # For each `Take` along a streamed axis, where its source is; and the sources that this body has put there.
        self.picked_from: dict[ir.Value, ir.Tensor] = {}
        self.copies: dict[ir.Value, ir.Tensor] = {}
        # The parts of general reductions, which one loop gives together.
        self.totals: dict[ir.Combine, list[ir.Value]] = {}
        self.chunks: ChainMap[tuple[ir.Value, Axes], ir.Value] = ChainMap()

    @functools.cached_property
    def passes(self) -> dict[ir.Value, set[int]]:
        """The statements whose loops would each recompute a long value."""
        found: dict[ir.Value, set[int]] = defaultdict(set)
        for statement in reversed(self.def_use.statements):
            is_lazy = isinstance(statement, ir.Let) and self.is_long(statement.result.axes)
            for value in ir.uses(statement):
                found[value] |= (
                    found[statement.result] if is_lazy and isinstance(statement, ir.Let) else {id(statement)}
                )
        return found

    @functools.cached_property
    def nests_chunks(self) -> bool:
        shapes = (*(value.axes for value in self.def_use.definitions), *(store.axes for store in self.def_use.stores))
        return any(sum(axis in self.streamed for axis in shape) > 1 for shape in shapes)

    def is_needed_once(self, value: ir.Value) -> bool:
        """In one loop, and not again for each chunk of another axis."""
        users = (one for one in self.def_use.statements if id(one) in self.passes[value])
        wider = self.def_use.dependents([value])
        count = sum(axis in self.streamed for axis in value.axes)
        is_broadcast = any(sum(axis in self.streamed for axis in one.axes) > count for one in wider)
        return (
            len(self.passes[value]) == 1
            and not is_broadcast
            and all(isinstance(x, ir.Let | ir.Store) for x in users)
            and not self.def_use.loops
        )

    def is_long(self, axes: Sequence[ir.Axis]) -> bool:
        return not self.streamed.isdisjoint(axes)

    def block(self, body: tuple[ir.Statement, ...]) -> None:
        outer, self.copies = self.copies, dict(self.copies)
        for statement in body:
            self.writer.location = statement.location
            match statement:
                case ir.Let():
                    self.let(statement)
                case ir.Store():
                    self.store(statement)
                case ir.Loop():
                    self.loop(statement)
                case ir.Branch():
                    self.branch(statement)
        self.copies = outer

    def store(self, store: ir.Store) -> None:
        with self.each_chunk(store.axes) as axes:
            *indices, value = (self.chunk(operand, axes) for operand in ir.uses(store))
            old = replace(store.old, axes=axes) if store.old and self.is_long(store.axes) else store.old
            self.writer.statements.append(replace(store, indices=tuple(indices), value=value, axes=axes, old=old))
            if store.old and old and old is not store.old:
                self.spill(store.old, old)

    def spill(self, value: ir.Value, part: ir.Value) -> None:
        self.spilled[value] = self.new_scratch(value)
        self.store_part(self.spilled[value], value.axes, part, part.axes)

    def let(self, let: ir.Let) -> None:
        value, expression = let.result, let.expression
        match expression:
            case ir.Scan() if value.axes[expression.dim] in self.streamed and self.nests_chunks:
                self.spilled[value] = self.scan_to_scratch(value, expression)
            case ir.Combine() if self.is_long(ir.crossed_axes(expression)):
                self.combine(value, expression)
            case ir.Take(source) if self.is_long(ir.crossed_axes(expression)):
                if source not in self.spilled and source not in self.copies:
                    self.copies[source] = self.copy(source, self.new_scratch(source))
                self.picked_from[value] = self.spilled.get(source) or self.copies[source]
                if not self.is_long(value.axes):
                    self.writer.statements.append(replace(let, expression=self.recompute(value, value.axes)))
            case ir.Reduce() | ir.Dot() if self.is_long(value.axes) and self.is_needed_once(value):
                pass
            case ir.Reduce() if expression.source.axes[expression.dim] in self.streamed:
                self.keep(value, lambda axes: self.reduce(value, expression, axes))
            case ir.Dot() if expression.left.axes[1] in self.streamed:
                self.keep(value, lambda axes: self.dot(value, expression, axes))
            case _ if not self.is_long(value.axes):
                self.writer.statements.append(let)
            case ir.Load() if expression.tensor in self.def_use.written:
                self.keep(value, lambda axes: self.chunk(value, axes))

    def keep(self, value: ir.Value, compute: Callable[[Axes], ir.Value]) -> None:
        """Computes `value` here: in place if it is short, else into scratch memory."""
        if self.is_long(value.axes):
            self.spilled[value] = self.write(self.new_scratch(value), value.axes, compute)
        else:
            same = ir.Rearrange(compute(value.axes), tuple(range(len(value.axes))))
            self.writer.statements.append(ir.Let(value, same, self.writer.location))

    def chunk(self, value: ir.Value, within: Axes) -> ir.Value:
        """The part of `value` that lies in the current chunks, which `within` gives for each dimension."""
        if not self.is_long(value.axes):
            return value
        axes = tuple(chunk if axis in self.streamed else axis for axis, chunk in zip(value.axes, within, strict=True))
        if (value, axes) not in self.chunks:
            self.chunks[value, axes] = self.by_its_own_loop(value, axes) or self.writer.let(
                self.recompute(value, axes), value.dtype, axes, value.name
            )
        return self.chunks[value, axes]

    def by_its_own_loop(self, value: ir.Value, axes: Axes) -> ir.Value | None:
        match None if value in self.spilled or value in self.copies else self.def_use.definitions[value]:
            case ir.Reduce() as reduce if reduce.source.axes[reduce.dim] in self.streamed:
                return self.reduce(value, reduce, axes)
            case ir.Dot() as dot if dot.left.axes[1] in self.streamed:
                return self.dot(value, dot, axes)
            case ir.Scan() as scan if value.axes[scan.dim] in self.streamed:
                return self.running_sums(scan, axes)
            case ir.Combine() as combine if self.is_long(ir.crossed_axes(combine)):
                parts = self.running_parts(combine, axes)[0]
                self.chunks.update({(one, axes): parts[part] for one, part in self.parts_of(combine)})
                return parts[combine.part]
        return None

    def recompute(self, value: ir.Value, axes: Axes) -> ir.Expression:
        if tensor := self.spilled.get(value) or self.copies.get(value):
            return ir.Load(tensor, self.scratch_indices(axes, value.axes))
        match expression := self.def_use.definitions[value]:
            case ir.Rearrange(source, order):
                within = tuple(axes[order.index(dim)] if dim in order else ir.UNIT for dim in range(len(source.axes)))
                return ir.Rearrange(self.chunk(source, within), order)
            case ir.Take(source, dims, indices) if value in self.picked_from:
                kept = tuple(ir.UNIT if dim in dims or source.axes[dim] == ir.UNIT else x for dim, x in enumerate(axes))
                places = list(self.scratch_indices(kept, source.axes))
                for dim, index in zip(dims, indices, strict=True):
                    places[dim - len(axes)] = self.chunk(index, axes)
                if not any(place.axes for place in places):
                    places[-1] = self.writer.spread(places[-1], axes)
                return ir.Load(self.picked_from[value], tuple(places))
            case ir.Dot():
                return self.matmul(expression, axes, expression.left.axes[1], self.chunk(expression.accumulator, axes))
        return ir.with_operands(expression, [self.chunk(operand, axes) for operand in ir.operands(expression)])

    def matmul(self, dot: ir.Dot, axes: Axes, inner: ir.Axis, accumulator: ir.Value) -> ir.Dot:
        left, right = self.chunk(dot.left, (axes[0], inner)), self.chunk(dot.right, (inner, axes[1]))
        return replace(dot, left=left, right=right, accumulator=accumulator)

    @contextmanager
    def chunk_loop(self, axis: ir.Axis, *, is_reversed: bool = False) -> Iterator[ir.LoopAxis]:
        assert isinstance(axis, ir.WholeAxis)
        chunk, before, carries = ir.LoopAxis(self.fresh("chunk")), Writer(), list[ir.Carry]()
        self.tiling, before.location = self.tiling.with_chunk(chunk, axis), self.writer.location
        start, stop = self.writer.host(0), self.writer.host(axis.size)
        self.chunks = self.chunks.new_child()
        self.open_loops.append((before, carries))
        with self.writer.nested() as body:
            yield chunk
        self.open_loops.pop()
        self.chunks = self.chunks.parents
        self.writer.statements += before.statements
        loop = ir.Loop(chunk, start, stop, tuple(body), tuple(carries), 1, self.writer.location, is_reversed)
        self.writer.statements.append(loop)

    @contextmanager
    def each_chunk(self, axes: Axes) -> Iterator[Axes]:
        dim = next((dim for dim, axis in enumerate(axes) if axis in self.streamed), None)
        if dim is None:
            yield axes
        else:
            with self.chunk_loop(axes[dim]) as chunk, self.each_chunk(ir.with_axis(axes, dim, chunk)) as inner:
                yield inner

    def fold(self, axis: ir.Axis, initial: ir.Value, step: Callable[[ir.Axis, ir.Value], ir.Value]) -> ir.Value:
        inside, result = (ir.Value(initial.dtype, initial.axes, "running") for _ in range(2))
        with self.chunk_loop(axis) as chunk:
            self.open_loops[-1][1].append(ir.Carry(initial, inside, step(chunk, inside), result))
        return result

    def reduce(self, value: ir.Value, reduce: ir.Reduce, axes: Axes) -> ir.Value:
        def step(chunk: ir.Axis, running: ir.Value) -> ir.Value:
            part = replace(reduce, source=self.chunk(reduce.source, ir.with_axis(axes, reduce.dim, chunk)))
            return self.writer.apply(JOIN[reduce.kind], running, self.writer.let(part, value.dtype, axes))

        initial = self.writer.full(identity(reduce.kind, value.dtype), value.dtype, axes)
        return self.fold(reduce.source.axes[reduce.dim], initial, step)

    def dot(self, value: ir.Value, dot: ir.Dot, axes: Axes) -> ir.Value:
        def step(chunk: ir.Axis, running: ir.Value) -> ir.Value:
            return self.writer.let(self.matmul(dot, axes, chunk, running), value.dtype, axes)

        return self.fold(dot.left.axes[1], self.chunk(dot.accumulator, axes), step)

    def running_sums(self, scan: ir.Scan, axes: Axes) -> ir.Value:
        """Within the innermost loop, which runs along the scan, and comes to carry the total so far."""
        (before, carries), writer, part = self.open_loops[-1], self.writer, self.chunk(scan.source, axes)
        rows = ir.with_axis(axes, scan.dim, ir.UNIT)
        inside, result = (ir.Value(part.dtype, rows, "running") for _ in range(2))
        sums = writer.apply("add", inside, writer.let(ir.Scan(part, scan.dim), part.dtype, axes))
        total = writer.apply("add", inside, writer.let(ir.Reduce("sum", part, scan.dim), part.dtype, rows))
        carries.append(ir.Carry(before.full(0, part.dtype, rows), inside, total, result))
        return sums

    def scan_to_scratch(self, value: ir.Value, scan: ir.Scan) -> ir.Tensor:
        tensor, rows = self.new_scratch(value), ir.with_axis(value.axes, scan.dim, ir.UNIT)
        with self.each_chunk(rows) as outer, self.chunk_loop(value.axes[scan.dim]) as chunk:
            sums = self.running_sums(scan, axes := ir.with_axis(outer, scan.dim, chunk))
            self.store_part(tensor, value.axes, sums, axes)
        return tensor

    def parts_of(self, combine: ir.Combine) -> Iterator[tuple[ir.Value, int]]:
        for value, other in self.def_use.definitions.items():
            if isinstance(other, ir.Combine) and replace(other, part=combine.part) == combine:
                yield value, other.part

    def combine(self, value: ir.Value, combine: ir.Combine) -> None:
        """A forward scan is left until its chunks are needed, if one loop can go through them."""
        dim, axis, group = combine.dim, combine.sources[0].axes[combine.dim], replace(combine, part=0)

        def total(rows: Axes) -> ir.Value:
            if group not in self.totals or self.is_long(value.axes):
                with self.chunk_loop(axis) as chunk:
                    self.totals[group] = self.running_parts(combine, ir.with_axis(rows, dim, chunk))[1]
            return self.totals[group][combine.part]

        if combine.kind == "reduce":
            self.keep(value, total)
        elif (combine.kind == "reverse" or self.nests_chunks) and value not in self.spilled:
            rows, is_reversed = ir.with_axis(value.axes, dim, ir.UNIT), combine.kind == "reverse"
            with self.each_chunk(rows) as outer, self.chunk_loop(axis, is_reversed=is_reversed) as chunk:
                parts = self.running_parts(combine, ir.with_axis(outer, dim, chunk))[0]
                for one, part in self.parts_of(combine):
                    self.spill(one, parts[part])

    def running_parts(self, combine: ir.Combine, axes: Axes) -> tuple[list[ir.Value], list[ir.Value]]:
        """As `running_sums`. It also gives what is carried out of the loop. The first chunk has nothing to take in."""
        (before, carries), writer, dim = self.open_loops[-1], self.writer, combine.dim
        chunk, axis, rows = axes[dim], combine.sources[0].axes[dim], ir.with_axis(axes, dim, ir.UNIT)
        assert isinstance(chunk, ir.LoopAxis)
        sources, shape = tuple(self.chunk(x, axes) for x in combine.sources), rows if combine.kind == "reduce" else axes
        own = [writer.let(replace(combine, sources=sources, part=n), x.dtype, shape) for n, x in enumerate(sources)]
        inside, results = ([ir.Value(x.dtype, rows, "running") for x in sources] for _ in range(2))
        if combine.kind == "reverse":
            is_first = writer.apply("eq", writer.let(ir.TileEdge(chunk, "stop"), i64), writer.length(axis))
        else:
            is_first = writer.apply("eq", writer.let(ir.TileEdge(chunk, "start"), i64), writer.host(0))
        joined = writer.combined(combine.combiner, inside, own)
        parts = [writer.apply("where", is_first, *pair) for pair in zip(own, joined, strict=True)]
        last = writer.host(self.tiling.sizes[chunk] - 1 if combine.kind == "scan" else 0)
        for part, running, result in zip(parts, inside, results, strict=True):
            updated = part if combine.kind == "reduce" else writer.take(part, dim, last)
            carries.append(ir.Carry(before.full(0, part.dtype, rows), running, updated, result))
        return parts, results

    def loop(self, loop: ir.Loop) -> None:
        long = [carry for carry in loop.carries if self.is_long(carry.inside.axes)]
        for carry in long:
            self.spilled[carry.inside] = self.spilled[carry.result] = self.new_scratch(carry.inside)
            self.copy(carry.initial, self.spilled[carry.inside])
        with self.writer.nested() as body:
            self.block(loop.body)
            # Every update is finished before any variable changes, since one may read another.
            for carry, updated in [(carry, self.snapshot(carry.updated)) for carry in long]:
                self.copy(updated, self.spilled[carry.inside])
        short = tuple(carry for carry in loop.carries if carry not in long)
        self.writer.statements.append(replace(loop, body=tuple(body), carries=short))

    def branch(self, branch: ir.Branch) -> None:
        long = [merge for merge in branch.merges if self.is_long(merge.result.axes)]
        self.spilled |= {merge.result: self.new_scratch(merge.result) for merge in long}
        arms = []
        for taken, arm in ((True, branch.if_true), (False, branch.if_false)):
            with self.writer.nested() as body:
                self.block(arm)
                for merge in long:
                    self.copy(merge.if_true if taken else merge.if_false, self.spilled[merge.result])
            arms.append(tuple(body))
        short = tuple(merge for merge in branch.merges if merge not in long)
        self.writer.statements.append(replace(branch, if_true=arms[0], if_false=arms[1], merges=short))

    def snapshot(self, value: ir.Value) -> ir.Value:
        saved = ir.Value(value.dtype, value.axes, value.name)
        self.spilled[saved] = self.copy(value, self.new_scratch(value))
        return saved

    def copy(self, value: ir.Value, tensor: ir.Tensor) -> ir.Tensor:
        return self.write(tensor, value.axes, lambda axes: self.chunk(value, axes))

    def write(self, tensor: ir.Tensor, whole: Axes, compute: Callable[[Axes], ir.Value]) -> ir.Tensor:
        with self.each_chunk(whole) as axes:
            self.store_part(tensor, whole, compute(axes), axes)
        return tensor

    def store_part(self, tensor: ir.Tensor, whole: Axes, part: ir.Value, axes: Axes) -> None:
        indices = self.scratch_indices(axes, whole)
        self.writer.statements.append(ir.Store(tensor, indices, part, axes, location=self.writer.location))

    def new_scratch(self, value: ir.Value) -> ir.Tensor:
        """Room for one copy of `value` in each program of the grid."""
        grid = self.def_use.grid
        shape: list[Formula] = [
            ceil_div(extent, self.tiling.sizes[index]) if isinstance(index, ir.LoopAxis) else extent
            for index, extent in zip(grid.indices, grid.extents, strict=True)
        ]
        shape += [axis.size if isinstance(axis, ir.WholeAxis) else self.tiling.sizes[axis] for axis in value.axes]
        name = self.fresh(f"{value.name or 'tile'}_scratch")
        self.scratch.append(ir.Tensor(name, value.dtype, tuple(apply("max", size, 0) for size in shape), "scratch"))
        return self.scratch[-1]

    def scratch_indices(self, axes: Axes, whole: Axes) -> tuple[ir.Value, ...]:
        writer = self.writer
        program = [
            writer.apply(
                "floordiv", writer.let(ir.TileEdge(index, "start"), i64), writer.host(self.tiling.sizes[index])
            )
            if isinstance(index, ir.LoopAxis)
            else index
            for index in self.def_use.grid.indices
        ]
        within = (writer.positions(axes, dim, from_tile_start=axis == axes[dim]) for dim, axis in enumerate(whole))
        return (*program, *within)
