"""Rings of shared-memory stages that the block's own threads fill, ahead of the iterations that read them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from portkit.ir import nodes as ir
from portkit.ir.dtypes import i32, u32
from portkit.ir.layouts import Layout
from portkit.lowering import accesses, staging
from portkit.lowering.context import Context, Registers
from portkit.lowering.definitions import define, distribute
from portkit.lowering.expressions import Array, Expr, lift
from portkit.lowering.pipelines import Bounds, feeding, loads_ahead
from portkit.variant import Range

_MOST_REGISTERS_IN_FLIGHT = 48


class ThreadRings:
    """Every staged tile of a loop that can come early, and that the tensor copy engine does not bring."""

    def __init__(self, ctx: Context, bounds: Bounds, by_engine: Collection[ir.Value]) -> None:
        copied = [one for one in loads_ahead(ctx, bounds, staging.can_copy_asynchronously) if one not in by_engine]
        self._rings: list[_CopyRing | _RegisterRing] = [_CopyRing(ctx, bounds, copied)] if copied else []
        # What is left for an iteration to do itself.
        self.body = bounds.loop.body
        if relayed := _to_relay(ctx, bounds, {*copied, *by_engine}):
            self._rings.append(_RegisterRing(ctx, bounds, relayed))
            self.body = _still_needed(ctx, bounds.loop, relayed)

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        with ExitStack() as stack:
            for ring in self._rings:
                stack.enter_context(ring.iteration(ctx, position))
            yield


class _CopyRing:
    """Every thread copies its share asynchronously. One group of copies is committed for each iteration."""

    def __init__(self, ctx: Context, bounds: Bounds, loads: Sequence[ir.Value]) -> None:
        self.bounds, self.stages = bounds, ctx.tiling.stages
        self.tiles = {load: staging.new_tile(ctx, load, self.stages) for load in loads}
        with ctx.code.repeat(self.stages - 1, "stage") as stage:
            self._issue(ctx, bounds.start + stage * bounds.step, stage)
        self.slot = ctx.code.variable("slot", i32, lift(0), Range(0, self.stages - 1))

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        ahead = self.stages - 1
        ctx.code.do("wait_for_copies", parameters=[ahead - 1])
        for load, tile in self.tiles.items():
            ctx.touch(tile.buffer, "land")
            ctx.shared[load] = staging.in_slot(tile, self.slot)
        self._issue(ctx, position + ahead * self.bounds.step, (self.slot + ahead) % self.stages)
        yield
        ctx.code.assign(self.slot, (self.slot + 1) % self.stages)

    def _issue(self, ctx: Context, position: Expr, slot: Expr) -> None:
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "issue")
        with self.bounds.ahead(ctx, position) as later:
            slot = ctx.code.let("free_slot", slot)
            _define_indices(later, self.bounds.loop, self.tiles)
            for load, tile in self.tiles.items():
                staging.copy_asynchronously(later, load, staging.in_slot(tile, slot))
        ctx.code.do("commit_copies")


@dataclass(frozen=True)
class _Fetch:
    """A load in one layout."""

    value: ir.Value
    layout: Layout
    # Narrow elements that come as vectors wait as whole words: taking them apart would wait for them to arrive.
    in_words: bool

    @property
    def bytes(self) -> int:
        return self.layout.size * self.value.dtype.bytes

    @property
    def registers(self) -> int:
        return self.bytes // u32.bytes if self.in_words else self.layout.size


class _RegisterRing:
    """Two slots. An iteration reads one, writes the other from registers, and loads those for the iteration after.

    That takes one barrier an iteration, and on the way an operand can be transposed or worked out from its loads.
    """

    def __init__(self, ctx: Context, bounds: Bounds, operands: dict[ir.Value, list[_Fetch]]) -> None:
        self.bounds = bounds
        self.tiles = {operand: staging.new_tile(ctx, operand, 2) for operand in operands}
        self.in_flight: dict[_Fetch, Array] = {
            fetch: ctx.code.array(
                f"{_stem(ctx, fetch)}_next", u32 if fetch.in_words else fetch.value.dtype, fetch.registers
            )
            for fetch in dict.fromkeys(fetch for fetches in operands.values() for fetch in fetches)
        }
        self._claim(ctx)
        self._fetch(ctx, bounds.start)
        self._advance(ctx, bounds.start, lift(0))
        self.slot = ctx.code.variable("slot", i32, lift(0), Range(0, 1))

    @contextmanager
    def iteration(self, ctx: Context, position: Expr) -> Iterator[None]:
        self._claim(ctx)
        ctx.shared |= {operand: staging.in_slot(tile, self.slot) for operand, tile in self.tiles.items()}
        yield
        ctx.code.assign(self.slot, lift(1) - self.slot)
        self._advance(ctx, position + self.bounds.step, self.slot)

    def _claim(self, ctx: Context) -> None:
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "issue")

    def _advance(self, ctx: Context, position: Expr, slot: Expr) -> None:
        with self.bounds.ahead(ctx, position) as later:
            self._write(later, slot)
        self._fetch(ctx, position + self.bounds.step)
        for tile in self.tiles.values():
            ctx.touch(tile.buffer, "land")

    def _fetch(self, ctx: Context, position: Expr) -> None:
        with self.bounds.ahead(ctx, position) as later:
            _define_indices(later, self.bounds.loop, [fetch.value for fetch in self.in_flight])
            for fetch, waiting in self.in_flight.items():
                load = ctx.survey.definitions[fetch.value]
                assert isinstance(load, ir.Load)
                loaded = accesses.load(later, fetch.value, load, fetch.layout)
                _copy(ctx, fetch, waiting, loaded.array)

    def _write(self, ctx: Context, slot: Expr) -> None:
        arrived: dict[tuple[ir.Value, Layout], Registers] = {}
        for fetch, waiting in self.in_flight.items():
            registers = arrived[fetch.value, fetch.layout] = ctx.declare(
                _stem(ctx, fetch), fetch.value.dtype, fetch.layout
            )
            _copy(ctx, fetch, registers.array, waiting)
            ctx.registers[fetch.value, fetch.layout.threads] = registers
        ctx.shared |= {operand: staging.in_slot(tile, slot) for operand, tile in self.tiles.items()}
        loads = {value for value, _ in arrived}
        needed = {
            value
            for operand in self.tiles
            if operand not in loads
            for value in _down_to_loads(ctx, self.bounds.loop, operand)
        }
        for let in self.bounds.loop.body:
            if isinstance(let, ir.Let) and let.result in needed:
                distribute(ctx, let.result) if let.result in loads else define(ctx, let)
        for operand in self.tiles:
            source = arrived.get((operand, ctx.layouts.staged[operand].layout)) or staging.masked(ctx, operand)
            staging.write(ctx, source, ctx.shared[operand])


def _stem(ctx: Context, fetch: _Fetch) -> str:
    load = ctx.survey.definitions[fetch.value]
    assert isinstance(load, ir.Load)
    return fetch.value.name or f"{load.tensor.name}_tile"


def _copy(ctx: Context, fetch: _Fetch, target: Array, source: Array) -> None:
    if fetch.in_words:
        ctx.code.do("copy_registers", target.at(0), source.at(0), parameters=[fetch.bytes])
        return
    # Words that `accesses.load` has packed are `in_words`, so both arrays hold elements.
    with ctx.code.repeat(fetch.layout.size) as number:
        ctx.code.assign(target[number], source[number])


def _define_indices(ctx: Context, loop: ir.Loop, loads: Collection[ir.Value]) -> None:
    needed = {let.result for load in loads for let in feeding(ctx, loop, load) or ()}
    for let in loop.body:
        if isinstance(let, ir.Let) and let.result in needed:
            define(ctx, let)


def _down_to_loads(ctx: Context, loop: ir.Loop, operand: ir.Value) -> list[ir.Value]:
    """The loop's values that an operand is worked out from, itself included, as far back as the loads of tiles."""
    wanted, found = {operand}, []
    for let in reversed(loop.body):
        if isinstance(let, ir.Let) and let.result in wanted:
            found.append(let.result)
            if not (isinstance(let.expression, ir.Load) and let.result.axes):
                wanted.update(ir.operands(let.expression))
    return found[::-1]


def _to_relay(ctx: Context, bounds: Bounds, taken: Collection[ir.Value]) -> dict[ir.Value, list[_Fetch]]:
    """The operands that can go through registers ahead of time, as far as those last, each with its loads."""
    if ctx.tiling.stages < 2 or bounds.step < 0:
        return {}
    found: dict[ir.Value, list[_Fetch]] = {}
    room = _MOST_REGISTERS_IN_FLIGHT
    for let in bounds.loop.body:
        if (
            not isinstance(let, ir.Let)
            or let.result in taken
            or isinstance(let.expression, ir.Dot | ir.Reduce | ir.Scan)
        ):
            continue
        staged = ctx.layouts.staged.get(let.result)
        if staged and not staged.is_optional and feeding(ctx, bounds.loop, let.result) is not None:
            fetches = _fetches(ctx, bounds, let.result)
            if 0 < (registers := sum(fetch.registers for fetch in fetches)) <= room:
                found[let.result], room = fetches, room - registers
    return found


def _fetches(ctx: Context, bounds: Bounds, operand: ir.Value) -> list[_Fetch]:
    trial, fetches = ctx.fork(), []
    values = {value: ctx.survey.definitions[value] for value in _down_to_loads(ctx, bounds.loop, operand)}
    loads = {value: load for value, load in values.items() if isinstance(load, ir.Load) and value.axes}
    if any(load.tensor in ctx.survey.written for load in loads.values()):
        return []
    with ctx.code.nested(), bounds.run(trial):
        _define_indices(trial, bounds.loop, loads)
        for value, load in loads.items():
            for layout in [ctx.layouts.staged[value].layout] if value is operand else ctx.layouts.computed[value]:
                width = accesses.vectors(trial, load, value.axes, layout).width
                fetches.append(_Fetch(value, layout, value.dtype.bytes < u32.bytes <= width * value.dtype.bytes))
    return fetches


def _still_needed(ctx: Context, loop: ir.Loop, relayed: Collection[ir.Value]) -> tuple[ir.Statement, ...]:
    """The loop's body, without the statements that only the relayed operands need."""
    live, kept = {carry.updated for carry in loop.carries}, []
    for statement in reversed(loop.body):
        if isinstance(statement, ir.Let) and statement.result not in live:
            continue
        kept.append(statement)
        for one in ir.walk((statement,)):
            used = list(ir.uses(one))
            if isinstance(one, ir.Let) and isinstance(dot := one.expression, ir.Dot):
                shared = [dot.right] if one.result in ctx.layouts.left_in_registers else [dot.left, dot.right]
                for side in shared:
                    if ctx.survey.untransposed(side)[0] in relayed:
                        used.remove(side)
            live.update(used)
    return tuple(reversed(kept))
