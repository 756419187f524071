"""A ring of two slots that is filled from registers, for operands that no asynchronous copy can deliver."""

import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from portkit.compiler.lowering import accesses, staging
from portkit.compiler.lowering.context import Context, Registers
from portkit.compiler.lowering.cursors import Cursor
from portkit.compiler.lowering.definitions import define, distribute
from portkit.compiler.lowering.elements import read
from portkit.compiler.lowering.expressions import Array, Expr, Op, assume, coerce, constant, lift
from portkit.compiler.lowering.pipelines import Bounds, define_indices, feeding
from portkit.ir import nodes as ir
from portkit.ir.dtypes import DType, i32, i64, u32
from portkit.ir.layouts import Layout
from portkit.ir.variant import Range

_MOST_REGISTERS_IN_FLIGHT = 48


@dataclass(frozen=True)
class Fetch:
    """A load in one layout."""

    value: ir.Value
    load: ir.Load
    layout: Layout
    vectors: accesses.Vectors
    # Its addresses can be the tile's corner, which all lanes share, plus 32-bit offsets that no iteration changes.
    from_corner: bool

    @property
    def name(self) -> str:
        return self.value.name or f"{self.load.tensor.name}_tile"

    @property
    def in_words(self) -> bool:
        """Narrow elements that come as vectors wait as whole words: taking them apart would wait for them to arrive."""
        return self.value.dtype.bytes < u32.bytes <= self.vectors.width * self.value.dtype.bytes

    @property
    def registers(self) -> int:
        return self.layout.size * self.value.dtype.bytes // u32.bytes if self.in_words else self.layout.size


class RegisterRing:
    """An iteration reads one slot, writes the other from registers, and loads those for the iteration after.

    That takes one barrier an iteration, and on the way an operand can be transposed or worked out from its loads.
    """

    def __init__(self, ctx: Context, bounds: Bounds, operands: dict[ir.Value, list[Fetch]]) -> None:
        self.bounds = bounds
        self.tiles = {operand: staging.new_tile(ctx, operand, 2) for operand in operands}
        fetches = dict.fromkeys(fetch for fetches in operands.values() for fetch in fetches)
        self.in_flight = {fetch: _declare_in_flight(ctx, fetch) for fetch in fetches}
        self.offsets = {fetch: _offsets_from_corner(ctx, fetch) for fetch in fetches if fetch.from_corner}
        self._claim(ctx)
        self._fetch(ctx, bounds.start)
        self._advance(ctx, bounds.start, lift(0))
        # Written out twice, an iteration has a constant slot. AMD would otherwise add it to every address anew.
        ends = (bounds.start.range.divisor, bounds.stop.range.divisor)
        self.is_paired = _schedules_by_hand(ctx) and all(divisor % (2 * bounds.step) == 0 for divisor in ends)
        self.slot = lift(0) if self.is_paired else ctx.code.variable("slot", i32, lift(0), Range(0, 1))

    @contextmanager
    def run_in_pairs(self, ctx: Context) -> Iterator[Expr]:
        bounds, index = self.bounds, self.bounds.loop.index
        with replace(bounds, step=2 * bounds.step).run(ctx) as first, ctx.code.repeat(2, "slot") as self.slot:
            position = ctx.code.let(f"{index.name}_now", assume(first + self.slot * bounds.step, bounds.positions))
            ctx.enter(index, position, bounds.stop)
            yield position

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        self._claim(ctx)
        ctx.shared |= {operand: staging.in_slot(tile, self.slot) for operand, tile in self.tiles.items()}
        yield
        if _schedules_by_hand(ctx):
            ctx.code.do("await_loads")
            for waiting in self.in_flight.values():
                if waiting.dtype.bytes == u32.bytes:
                    ctx.code.do("pin", waiting.at(0), parameters=[waiting.size])
        self._advance(ctx, position + self.bounds.step, lift(1) - self.slot)
        if not self.is_paired:
            ctx.code.assign(self.slot, lift(1) - self.slot)

    def _claim(self, ctx: Context) -> None:
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "issue")

    def _advance(self, ctx: Context, position: Expr, slot: Expr) -> None:
        # Writing a slot that nothing will read is harmless and spares a branch, unless that takes working out.
        only_moves = self.tiles.keys() <= {fetch.value for fetch in self.in_flight}
        with nullcontext(ctx.fork()) if only_moves else self.bounds.ahead(ctx, position) as later:
            self._write(later, slot)
        self._fetch(ctx, position + self.bounds.step)
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "land")

    def _fetch(self, ctx: Context, position: Expr) -> None:
        with self.bounds.ahead(ctx, position) as later:
            define_indices(later, self.bounds.loop, [fetch.value for fetch in self.in_flight])
            for fetch, waiting in self.in_flight.items():
                address_of = None
                if offsets := self.offsets.get(fetch):
                    address_of = functools.partial(_past_corner, later, fetch, offsets)
                loaded = accesses.load(later, fetch.value, fetch.load, fetch.layout, address_of)
                _copy(ctx, fetch, waiting, loaded.array)

    def _write(self, ctx: Context, slot: Expr) -> None:
        loop, arrived = self.bounds.loop, {}
        for fetch, waiting in self.in_flight.items():
            registers = arrived[fetch.value, fetch.layout] = ctx.declare(fetch.name, fetch.value.dtype, fetch.layout)
            _copy(ctx, fetch, registers.array, waiting)
            ctx.registers[fetch.value, fetch.layout.threads] = registers
        ctx.shared |= {operand: staging.in_slot(tile, slot) for operand, tile in self.tiles.items()}
        loads = {value for value, _ in arrived}
        needed = {value for operand in self.tiles.keys() - loads for value in _down_to_loads(loop, operand)}
        for let in loop.body:
            if isinstance(let, ir.Let) and let.result in needed:
                distribute(ctx, let.result) if let.result in loads else define(ctx, let)
        for operand in self.tiles:
            source = arrived.get((operand, ctx.layouts.staged[operand].layout)) or staging.masked(ctx, operand)
            staging.write(ctx, source, ctx.shared[operand])


def to_relay(ctx: Context, bounds: Bounds, taken: Collection[ir.Value]) -> dict[ir.Value, list[Fetch]]:
    """The operands that can go through registers ahead of time, as far as those last, each with its loads."""
    if ctx.tiling.stages < 2 or bounds.step < 0:
        return {}
    found: dict[ir.Value, list[Fetch]] = {}
    room = _MOST_REGISTERS_IN_FLIGHT
    for let in bounds.loop.body:
        if not isinstance(let, ir.Let) or isinstance(let.expression, ir.Dot | ir.Reduce | ir.Scan):
            continue
        staged = None if let.result in taken else ctx.layouts.staged.get(let.result)
        if staged and not staged.is_optional and feeding(ctx, bounds.loop, let.result) is not None:
            fetches = _fetches(ctx, bounds, let.result)
            if 0 < (registers := sum(fetch.registers for fetch in fetches)) <= room:
                found[let.result], room = fetches, room - registers
    return found


def _fetches(ctx: Context, bounds: Bounds, operand: ir.Value) -> list[Fetch]:
    trial, fetches = ctx.fork(), []
    values = {value: ctx.survey.definitions[value] for value in _down_to_loads(bounds.loop, operand)}
    loads = {value: load for value, load in values.items() if isinstance(load, ir.Load) and value.axes}
    if any(load.tensor in ctx.survey.written for load in loads.values()):
        return []
    with ctx.code.nested(), bounds.run(trial):
        define_indices(trial, bounds.loop, loads)
        for value, load in loads.items():
            for layout in [ctx.layouts.staged[value].layout] if value is operand else ctx.layouts.computed[value]:
                vectors = accesses.vectors(trial, load, value.axes, layout)
                from_corner = _schedules_by_hand(ctx) and vectors.width > 1 and _has_corner(trial, load, layout)
                fetches.append(Fetch(value, load, layout, vectors, from_corner))
    return fetches


def _down_to_loads(loop: ir.Loop, operand: ir.Value) -> list[ir.Value]:
    """The loop's values that an operand is worked out from, itself included, as far back as the loads of tiles."""
    wanted, found = {operand}, []
    for let in reversed(loop.body):
        if isinstance(let, ir.Let) and let.result in wanted:
            found.append(let.result)
            if not (isinstance(let.expression, ir.Load) and let.result.axes):
                wanted.update(ir.operands(let.expression))
    return found[::-1]


def _schedules_by_hand(ctx: Context) -> bool:
    return "wait_counters" in ctx.profile.features and ctx.layouts.uses_tensor_cores


def _declare_in_flight(ctx: Context, fetch: Fetch) -> Array:
    array = ctx.code.array(f"{fetch.name}_next", u32 if fetch.in_words else fetch.value.dtype, fetch.registers)
    with ctx.code.repeat(fetch.registers) as number:
        ctx.code.assign(array[number], constant(0, array.dtype))
    return array


def _copy(ctx: Context, fetch: Fetch, target: Array, source: Array) -> None:
    if fetch.in_words:
        ctx.code.do("copy_registers", target.at(0), source.at(0), parameters=[fetch.registers * u32.bytes])
        return
    with ctx.code.repeat(fetch.registers) as number:
        ctx.code.assign(target[number], source[number])


def _has_corner(ctx: Context, load: ir.Load, layout: Layout) -> bool:
    """Whether every element in the tensor is less than 4 GiB past the tile's first, and none is before it."""
    facts, tiles = ctx.variant.tensor(load.tensor), [index for index in load.indices if index.axes]
    is_near = facts.small and facts.forward and load.tensor.dtype.bytes <= 2
    return is_near and all(
        ctx.survey.as_slice(index)
        and index not in ctx.layouts.computed
        and read(ctx, index, Cursor(layout.threads, {})).range.low >= 0
        for index in tiles
    )


def _offsets_from_corner(ctx: Context, fetch: Fetch) -> Registers:
    """In bytes, one for each vector."""
    slices = [ctx.survey.as_slice(index) for index in fetch.load.indices]

    def offset(cursor: Cursor) -> Expr:
        moves = [cursor.coordinate(along.dim) if along else lift(0) for along in slices]
        return Op(u32, "mul", (_flattened(ctx, fetch.load.tensor, moves, u32), constant(fetch.value.dtype.bytes, u32)))

    starts = replace(fetch.layout, registers=fetch.layout.registers[fetch.vectors.digits :])
    return ctx.variable(f"{fetch.name}_offsets", u32, starts, offset)


def _past_corner(ctx: Context, fetch: Fetch, offsets: Registers, cursor: Cursor) -> Expr:
    tensor, indices = fetch.load.tensor, [read(ctx, index, replace(cursor, fields={})) for index in fetch.load.indices]
    corner = ctx.parameters.pointer(tensor).at(_flattened(ctx, tensor, indices, i64))
    return Op(tensor.dtype, "past", (corner, offsets[cursor]))


def _flattened(ctx: Context, tensor: ir.Tensor, indices: list[Expr], dtype: DType) -> Expr:
    """In plain C arithmetic, since it is used only where the element exists."""
    terms = [
        coerce(index, dtype)
        if axis == ctx.variant.tensor(tensor).contiguous
        else Op(dtype, "mul", (coerce(index, dtype), ctx.parameters.stride(tensor, axis)))
        for axis, index in enumerate(indices)
        if index != lift(0)
    ]
    return functools.reduce(lambda total, term: Op(dtype, "add", (total, term)), terms or [constant(0, dtype)])
