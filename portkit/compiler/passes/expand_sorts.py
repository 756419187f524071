"""Writes each sort as a bitonic network, and each top-k as the cheapest of three ways to select.

All of them work on keys that hold an element's order and then its position. No two are equal, which makes them stable.
"""

from collections.abc import Callable, Sequence

from portkit.compiler.options import Options
from portkit.ir import nodes as ir
from portkit.ir.building import Writer, rewrite
from portkit.ir.dtypes import i32, i64, u32
from portkit.ir.formulas import apply, ceil_div
from portkit.ir.ranges import formula_range

_POSITIONS = 1 << 32
_LAST = i64.limits[1]
# Up to this length the network is written out, so that its steps are shuffles.
_LONGEST_UNROLLED = 4096
# Up to this many, a reduction for each is less work than the network.
_MOST_ROUNDS = 16
_GROUPS = 2048

Tiles = Sequence[ir.Value]


def expand_sorts(program: ir.Program, options: Options) -> ir.Program:
    def rule(statement: ir.Let | ir.Store, writer: Writer) -> bool:
        if not (isinstance(statement, ir.Let) and isinstance(sort := statement.expression, ir.ArgSort)):
            return False
        writer.alias(statement.result, _Sorter(writer, sort, statement.result.axes, options).order())
        return True

    return rewrite(program, rule)


class _Sorter:
    def __init__(self, writer: Writer, sort: ir.ArgSort, axes: tuple[ir.Axis, ...], options: Options) -> None:
        self.writer, self.sort, self.dim, self.axes, self.options = writer, sort, sort.dim, axes, options

    def do(self, operation: str, *operands: ir.Value | int) -> ir.Value:
        dtype = next(one.dtype for one in reversed(operands) if isinstance(one, ir.Value))
        values = (one if isinstance(one, ir.Value) else self.writer.host(one, dtype) for one in operands)
        return self.writer.apply(operation, *values)

    def bound(self, axes: tuple[ir.Axis, ...]) -> int:
        axis = axes[self.dim]
        assert isinstance(axis, ir.WholeAxis)
        return formula_range(axis.size, self.options.variant).high

    def loop(self, stop: ir.Value, initial: Tiles, step: Callable[[ir.Value, Tiles], Tiles]) -> Tiles:
        writer, index = self.writer, ir.Value(i64, (), "step")
        inside, results = ([ir.Value(one.dtype, one.axes, "keys") for one in initial] for _ in range(2))
        with writer.nested() as body:
            updated = step(index, inside)
        carries = tuple(map(ir.Carry, initial, inside, updated, results))
        writer.statements.append(ir.Loop(index, writer.host(0), stop, tuple(body), carries, 1, writer.location))
        return results

    def order(self) -> ir.Value:
        writer, source = self.writer, self.sort.source
        positions, length, wanted = writer.positions(source.axes, self.dim), *map(self.bound, (source.axes, self.axes))
        if source.dtype.bytes > u32.bytes or length >= _POSITIONS:
            return self.first(self.sorted([self.rank(source), writer.spread(positions, source.axes)])[1])
        if length > 2 * _GROUPS and wanted <= _GROUPS // 2:
            return self.do("and", self.least_of_groups(), _POSITIONS - 1)
        return self.do("and", self.least(self.key(source, positions)), _POSITIONS - 1)

    def rank(self, tile: ir.Value) -> ir.Value:
        """An i64 that rises in the order that is asked for. For a source of 32 bits, it fits an i32."""
        writer, rank = self.writer, tile
        if tile.dtype.is_float:
            dtype = i64 if tile.dtype.bytes == i64.bytes else i32
            bits, greatest = writer.let(ir.Bitcast(tile), dtype, tile.axes), dtype.limits[1]
            size = self.do("and", bits, greatest)
            rank = self.do("where", self.do("lt", bits, 0), self.do("neg", size), size)
            rank = self.do("where", self.do("eq", tile, tile), rank, greatest)
        rank = rank if rank.dtype == i64 else writer.let(ir.Cast(rank), i64, tile.axes)
        rank = self.do("add", rank, i32.limits[0]) if tile.dtype == u32 else rank
        return self.do("sub", -1, rank) if self.sort.descending else rank

    def key(self, tile: ir.Value, positions: ir.Value) -> ir.Value:
        return self.do("add", self.do("mul", self.rank(tile), _POSITIONS), positions)

    def first(self, tile: ir.Value) -> ir.Value:
        if tile.axes == self.axes:
            return tile
        return self.writer.take(tile, self.dim, self.writer.positions(self.axes, self.dim))

    def least(self, keys: ir.Value) -> ir.Value:
        """As many as are wanted, in order."""
        if keys.axes == self.axes or self.bound(self.axes) > _MOST_ROUNDS:
            return self.first(self.sorted([keys])[0])
        writer, rows = self.writer, ir.with_axis(self.axes, self.dim, ir.UNIT)
        places = writer.positions(self.axes, self.dim)

        def step(place: ir.Value, state: Tiles) -> Tiles:
            floor, found = state
            left = self.do("where", self.do("ge", keys, floor), keys, _LAST)
            least = writer.let(ir.Reduce("min", left, self.dim), i64, rows)
            return self.do("add", least, 1), self.do("where", self.do("eq", places, place), least, found)

        initial = writer.full(i64.limits[0], i64, rows), writer.full(0, i64, self.axes)
        return self.loop(writer.length(self.axes[self.dim]), initial, step)[1]

    def least_of_groups(self) -> ir.Value:
        """The k least keys lie in the k groups whose own least are least. So a long row is read once, and few again."""
        writer, source, dim = self.writer, self.sort.source, self.dim
        axis, kept = source.axes[dim], self.axes[dim]
        assert isinstance(axis, ir.WholeAxis) and isinstance(kept, ir.WholeAxis)
        axes = ir.with_axis(source.axes, dim, ir.WholeAxis(_GROUPS))
        places, length, count = writer.positions(axes, dim), writer.length(axis), writer.length(kept)

        def keys_at(positions: ir.Value) -> ir.Value:
            tile = writer.let(ir.Take(source, (dim,), (positions,)), source.dtype, axes)
            return self.do("where", self.do("lt", positions, length), self.key(tile, positions), _LAST)

        def read(member: ir.Value, state: Tiles) -> Tiles:
            return [self.do("minimum", state[0], keys_at(self.do("add", places, self.do("mul", member, _GROUPS))))]

        members, room = ceil_div(axis.size, _GROUPS), apply("-", _GROUPS, kept.size)
        (leaders,) = self.loop(writer.host(members), [writer.full(_LAST, i64, axes)], read)
        groups = self.do("and", self.least(leaders), _GROUPS - 1)

        def merge(turn: ir.Value, state: Tiles) -> Tiles:
            """The best so far, and as many more of those groups' members as there is room for."""
            number = self.do("add", self.do("sub", places, count), self.do("mul", turn, writer.host(room)))
            group = writer.take(groups, dim, self.do("mod", number, count))
            fresh = keys_at(self.do("add", group, self.do("mul", self.do("floordiv", number, count), _GROUPS)))
            return [
                self.least(self.do("where", self.do("lt", places, count), writer.take(state[0], dim, places), fresh))
            ]

        turns = apply("//", apply("+", apply("*", members, kept.size), apply("-", room, 1)), room)
        return self.loop(writer.host(turns), [writer.full(_LAST, i64, self.axes)], merge)[0]

    def sorted(self, parts: Tiles) -> Tiles:
        """Every comparison puts the lesser first, so the elements that do not exist need not take part."""
        writer, axes = self.writer, parts[0].axes
        bound, positions, length = self.bound(axes), writer.positions(axes, self.dim), writer.length(axes[self.dim])
        levels = max(bound - 1, 0).bit_length()

        def exchange(mask: ir.Value | int, top: ir.Value | int, own: Tiles) -> Tiles:
            partner = self.do("xor", positions, mask)
            other = [writer.take(part, self.dim, partner) for part in own]
            is_less = self.do("lt", other[0], own[0])
            if len(own) > 1:
                is_less = self.do("where", self.do("eq", other[0], own[0]), self.do("lt", other[1], own[1]), is_less)
            is_upper = self.do("ne", self.do("and", positions, top), 0)
            swaps = self.do("and", self.do("ne", is_less, is_upper), self.do("lt", partner, length))
            return [self.do("where", swaps, *pair) for pair in zip(other, own, strict=True)]

        if bound <= min(_LONGEST_UNROLLED, self.options.schedule.hold or self.options.profile.defaults.hold):
            for level in range(levels):
                for bit in reversed(range(level + 1)):
                    parts = exchange((2 << bit) - 1 if bit == level else 1 << bit, 1 << bit, parts)
            return parts

        def merge(level: ir.Value, state: Tiles) -> Tiles:
            half = self.do("shl", 1, level)

            def step(turn: ir.Value, own: Tiles) -> Tiles:
                top = self.do("shr", half, turn)
                mirror = self.do("add", top, self.do("sub", top, 1))
                return exchange(self.do("where", self.do("eq", turn, 0), mirror, top), top, own)

            return self.loop(self.do("where", self.do("lt", half, length), self.do("add", level, 1), 0), state, step)

        return self.loop(writer.host(levels), parts, merge)
