"""Loops. One that counts is run once, for a symbolic iteration. Any other is unrolled, if it can be counted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from portkit.ir.dtypes import boolean
from portkit.translators.frontend import syntax
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Carry, Effect, Nest, Range, free_in, mapped_nest, stores_of
from portkit.translators.lift.algebra.logic import all_of, conjuncts, negate
from portkit.translators.lift.algebra.operations import apply, as_index, cast, replacing, rewrite, substitute, where
from portkit.translators.lift.algebra.terms import (
    FALSE,
    INDEX,
    TRUE,
    ZERO,
    Buffer,
    Term,
    const,
    symbol,
    undefined,
)
from portkit.translators.lift.cpp import returns
from portkit.translators.lift.execution import carries, expressions, numbers, places
from portkit.translators.lift.execution.machine import Cell, Exits, Machine, MemoryEffect, State
from portkit.translators.lift.execution.shared import Access, Forgotten
from portkit.translators.lift.execution.values import Local, Number, Place, Pointer, Shared, Space, Special, leaves
from portkit.translators.lift.refusal import NeedsBlock, Refusal

_MOST_ITERATIONS = 256
_COUNTING = "write it as `for (i = start; i < stop; i += step)`"


def run_loop(machine: Machine, loop: syntax.Loop) -> None:
    restore, reason = checkpoint(machine), Refusal("loop", "this loop's iterations cannot be counted", _COUNTING)
    if loop.tests_first:
        try:
            return _Counted(machine, loop).run()
        except NeedsBlock:
            raise
        except Refusal as refusal:
            if refusal.code == "lift-size":
                raise
            reason = refusal
            restore()
    try:
        _unroll(machine, loop, reason)
    except Refusal as refusal:
        if refusal is not reason or not returns.holds_return(loop):
            raise
        restore()
        has_result = machine.scope.find(returns.RESULT_TYPE) not in (None, Special.VOID)
        machine.execute(returns.breaking(loop, has_result))


def checkpoint(machine: Machine) -> Callable[[], None]:
    state, memory, shared = machine.state.under(TRUE), machine.memory.copy(), machine.shared.copy()
    rest, count = (machine.varying, machine.promoted, machine.dry_run), len(machine.exits.returns)

    def restore() -> None:
        machine.state, machine.memory, machine.shared = state.under(TRUE), memory.copy(), shared.copy()
        machine.varying, machine.promoted, machine.dry_run = rest
        del machine.exits.returns[count:]

    return restore


@contextmanager
def _own_exits(machine: Machine) -> Iterator[Exits]:
    outer = machine.exits
    machine.exits = Exits(returns=outer.returns)
    try:
        yield machine.exits
    finally:
        machine.exits = outer


def condition(machine: Machine, loop: syntax.Loop) -> Term:
    return expressions.truth(machine, loop.test) if loop.test else TRUE


def run_iteration(machine: Machine, loop: syntax.Loop) -> list[State]:
    """Runs the body and the step, and gives the states that break out."""
    with _own_exits(machine) as exits, machine.inside(machine.scope.inner()):
        machine.execute(loop.body)
        machine.join([*exits.continues, machine.state])
    if loop.step and machine.state.path is not FALSE:
        machine.execute(loop.step)
    return exits.breaks


def _unroll(machine: Machine, loop: syntax.Loop, reason: Refusal) -> None:
    geometry, left = machine.geometry, []
    for iteration in range(_MOST_ITERATIONS):
        test = condition(machine, loop) if iteration or loop.tests_first else TRUE
        if not test.is_const:
            if test.free and test.free <= {*geometry.block_sizes, *geometry.threads}:
                test = test if geometry.passing(all_of(machine.state.path, test)).any() else FALSE
            else:
                raise reason
        left.append(machine.state.under(negate(test)))
        machine.state = machine.state.under(test)
        if machine.state.path is not FALSE:
            left += run_iteration(machine, loop)
        if machine.state.path is FALSE:
            return machine.join(left)
    raise reason


def _held(value: Number | Pointer) -> Term:
    return value.term if isinstance(value, Number) else value.offset


def _holding(value: Number | Pointer, term: Term) -> Number | Pointer:
    return replace(value, term=term) if isinstance(value, Number) else replace(value, offset=term)


@dataclass(frozen=True)
class _DryRun:
    # The cells that an iteration changes, each with its constant step if it has one.
    steps: dict[Cell, Term | None]
    accesses: list[MemoryEffect]
    # What may differ between iterations has a symbol at least this young.
    first_serial: int
    has_barrier: bool
    breaks: bool
    # The symbols that stood for the counters.
    moving: frozenset[Term]
    # The counters that an iteration reads from other threads.
    borrowed: list[Cell]

    def is_steady(self, term: Term) -> bool:
        return all(each.serial < self.first_serial for each in term.free)

    def moves_on(self, space: Space) -> bool:
        """Whether each iteration uses one element of it, which no other iteration does."""
        offset, *others = {access.address.offset for access in self.accesses if access.address.space is space}
        counter, *more = [each for each in offset.free if not self.is_steady(each)] or [ZERO]
        is_plain = not (others or more or self.has_barrier) and counter in self.moving
        return is_plain and (parts := indices.linear(offset, counter)) is not None and parts[0].is_const

    @property
    def written(self) -> list[Space]:
        return list(dict.fromkeys(access.address.space for access in self.accesses if access.kind != "load"))


class _Counted:
    def __init__(self, machine: Machine, loop: syntax.Loop) -> None:
        self.machine, self.loop = machine, loop

    def run(self) -> None:
        machine, entry = self.machine, self.machine.state
        machine.state = entry.under(TRUE)
        is_entered = condition(machine, self.loop)
        if any(machine.state.cells[cell] != value for cell, value in entry.cells.items()):
            raise Refusal("loop", "this loop's condition changes a variable", _COUNTING)
        if is_entered is FALSE:
            return
        found = self._dry_run()
        kept, outer = self._promote(found), machine.promoted
        machine.promoted = outer | {(address.space, address.offset): place for address, place, _ in kept}
        found = self._dry_run() if kept else found
        self._require_fresh_loads(found)
        self._run_once(found)
        machine.promoted = outer
        for address, place, guard in kept:
            state, machine.state = machine.state, machine.state.under(guard)
            places.write(machine, Place(address), places.read(machine, place))
            machine.state = replace(machine.state, path=state.path)

    def _dry_run(self) -> _DryRun:
        """Runs iterations with symbols in the cells that earlier ones changed, until no more change."""
        machine, restore, before = self.machine, checkpoint(self.machine), dict(self.machine.state.cells)
        symbols: dict[Cell, Term] = {}
        first = symbol("var", INDEX).serial
        while True:
            start = {cell: _holding(before[cell], term) for cell, term in symbols.items()}
            machine.state.cells |= start
            machine.dry_run, machine.varying = [], machine.varying | set(symbols.values())
            counts = len(machine.exits.returns), len(machine.shared.phases), machine.shared.warp_barriers
            ends = [*run_iteration(machine, self.loop), machine.state]
            if len(machine.exits.returns) > counts[0]:
                raise Refusal(
                    "loop", "this loop holds a `return`", "use `break`, or make it part of the loop's condition"
                )
            has_barrier = counts[1:] != (len(machine.shared.phases), machine.shared.warp_barriers)
            accesses = machine.dry_run
            restore()
            fresh = [
                cell
                for cell, value in before.items()
                if cell not in symbols
                and any(end.path is not FALSE and end.cells[cell] != value for end in ends)
                and not (isinstance(value, Pointer) and value.offset.op == "unset")
            ]
            if not fresh:
                break
            symbols |= {cell: _placeholder(before[cell]) for cell in fresh}
        steps: dict[Cell, Term | None] = {}
        for cell, term in symbols.items():
            after = ends[-1].cells[cell]
            step = (
                indices.sub(indices.unwrap(_held(after)), term) if _held(after).dtype == INDEX == term.dtype else None
            )
            is_steady = step and all(each.serial < first for each in step.free) and _held(before[cell]).op != "unset"
            steps[cell] = step if is_steady else None
            if isinstance(after, Pointer) and (not is_steady or after.space != getattr(before[cell], "space", None)):
                raise Refusal("pointer", f"the pointer `{cell[0].name}` does not move by a fixed step in this loop")
        moving = frozenset(symbols[cell] for cell, step in steps.items() if step)
        borrowed = [cell for cell, step in steps.items() if step and symbols[cell] in machine.geometry.borrowed]
        return _DryRun(steps, accesses, first, has_barrier, len(ends) > 1, moving, borrowed)

    def _promote(self, found: _DryRun) -> list[tuple[Pointer, Place, Term]]:
        """An element that every iteration updates is kept in a variable, and written back under the given guard."""
        machine, is_steady, kept = self.machine, found.is_steady, []
        for space in () if found.has_barrier else found.written:
            accesses = [access for access in found.accesses if access.address.space is space]
            addresses = list(dict.fromkeys(access.address for access in accesses))
            are_apart = all(indices.sub(each.offset, addresses[0].offset).is_const for each in addresses)
            is_plain = len({each.type for each in addresses}) == 1 and all(each.kind != "atomic" for each in accesses)
            for address in addresses if are_apart and is_plain and is_steady(addresses[0].offset) else ():
                if paths := [
                    conjuncts(each.path) for each in accesses if each.address == address and each.kind == "store"
                ]:
                    guard = all_of(
                        *(part for part in paths[0] if is_steady(part) and all(part in each for each in paths))
                    )
                    value = places.read(machine, Place(address))
                    kept.append((address, places.allocate(machine, "acc", address.type.to, value), guard))
        return kept

    def _require_fresh_loads(self, found: _DryRun) -> None:
        """A load that is the same in each iteration, whatever loops it has of its own, would be made only once."""
        for access in found.accesses:
            space = access.address.space
            is_rewritten = access.kind == "load" and isinstance(space, Buffer) and space in found.written
            if is_rewritten and isinstance(space, Buffer) and found.moving.isdisjoint(access.address.offset.free):
                raise Refusal(
                    "dependence", f"an iteration of this loop may read from `{space.name}` what another wrote"
                )

    def _run_once(self, found: _DryRun) -> None:
        machine, entry = self.machine, self.machine.state
        carried = {cell: _holding(entry.cells[cell], _carrier(cell, entry.cells[cell])) for cell in found.steps}

        def at_iteration(iteration: Term) -> dict[Cell, Number | Pointer]:
            starts = {cell: (_held(entry.cells[cell]), step) for cell, step in found.steps.items() if step}
            moved = {
                cell: indices.add(as_index(start), indices.mul(iteration, step))
                for cell, (start, step) in starts.items()
            }
            return {cell: _holding(entry.cells[cell], term) for cell, term in moved.items()}

        probe = indices.counter()
        machine.state = State(entry.cells | carried | at_iteration(probe), entry.path)
        extent, goes_on = _bound(condition(machine, self.loop), probe, found.first_serial)
        counter, running, flag = indices.counter(extent), symbol("var", boolean, "running"), (Local("", boolean), 0)
        goes_on = substitute(goes_on, {probe: counter})
        for cell, value in at_iteration(counter).items():
            machine.give_name(_held(value), cell[0].name if isinstance(value, Number) else "")
        start = State(entry.cells | carried | at_iteration(counter) | {flag: numbers.number(True, boolean)}, entry.path)
        live = running if found.breaks or goes_on is not TRUE else TRUE
        with self._own_effects(found, (counter, extent)) as effects:
            machine.varying |= {counter, *map(_held, carried.values())}
            machine.state = start.under(all_of(live, goes_on))
            stops = [start.under(all_of(live, negate(goes_on))), *run_iteration(machine, self.loop)]
        self._require_true_steps(found, start)
        stops = [state for state in stops if state.path is not FALSE]
        only_skips = all(_only_skips(state, start, counter, found.first_serial, effects) for state in stops)
        real_stops = stops[:]
        stops += [] if only_skips else [State(start.cells | carried, all_of(entry.path, negate(running)))]
        for state in stops:
            state.cells[flag] = numbers.number(False, boolean)
        machine.join([machine.state, *stops])
        settle, ends = replacing({running: TRUE} if only_skips else {}), machine.state.cells
        for cell, step in found.steps.items():
            counts_iterations = step and all(state.cells[cell] == start.cells[cell] for state in real_stops)
            if step and counts_iterations and isinstance(value := carried[cell], Number):
                moved = apply("add", value.term, cast(step, value.type))
                ends[cell] = replace(value, term=where(_held(ends[flag]), moved, value.term))
        updates = {
            cell: carries.carry(_held(value), _held(entry.cells[cell]), settle(_held(ends[cell])))
            for cell, value in carried.items()
        }
        every = [*updates.values(), Carry(running, TRUE, _held(ends[flag]))]
        carries.require_unshared(machine.geometry, every, [each.variable for each in updates.values()])
        results = {cell: carries.result(machine, each, every, (counter, extent)) for cell, each in updates.items()}
        if only_skips and stops:
            reason = Refusal("loop", "this loop's counter is used after a `break`", token=machine.token)
            results |= {cell: undefined(results[cell].dtype, reason) for cell in at_iteration(counter)}
        for cell, result in results.items():
            machine.give_name(result, _held(carried[cell]).name)
        after = {cell: _holding(entry.cells[cell], result) for cell, result in results.items()}
        after |= {} if stops else at_iteration(indices.extreme("max", extent, ZERO))
        machine.state = State(entry.cells | after, entry.path)
        if effects:
            nest = mapped_nest(Nest(((counter, extent),), tuple(effects), token=machine.token), settle)
            machine.memory.effects.append(replace(nest, carries=carries.needed(free_in(nest.body), every)))

    def _require_true_steps(self, found: _DryRun, start: State) -> None:
        """The dry run cannot tell `i = shuffle(i) + 1` from `i += 1`."""
        for cell in found.borrowed:
            before, after = (indices.unwrap(_held(state.cells[cell])) for state in (start, self.machine.state))
            if indices.sub(as_index(after), before) is not found.steps[cell]:
                raise carries.exchanged()

    @contextmanager
    def _own_effects(self, found: _DryRun, counted: Range) -> Iterator[list[Effect]]:
        """Around the symbolic iteration, which must not count on what memory held before the first."""
        machine, written = self.machine, found.written
        memory, shared, varying = machine.memory, machine.shared, machine.varying
        buffers = [space for space in written if isinstance(space, Buffer)]
        forgotten = [
            Forgotten(space, machine.token)
            for space in written
            if isinstance(space, Shared) and not found.moves_on(space)
        ]
        for buffer in buffers:
            memory.settle(buffer)
        outer, memory.effects = memory.effects, []
        first, phase, head, misses = (
            len(shared.writes),
            len(shared.phases) - 1,
            len(shared.phases[-1]),
            len(shared.missed),
        )
        shared.writes += forgotten
        effects: list[Effect] = []
        yield effects
        memory, shared, machine.varying = machine.memory, machine.shared, varying
        effects += memory.effects
        memory.effects = outer
        for buffer in buffers:
            memory.settle(buffer)
        if not set(forgotten).isdisjoint(shared.missed[misses:]) and indices.span(counted[1])[1] <= _MOST_ITERATIONS:
            raise Refusal("shared", "this loop passes values between iterations through shared memory")
        inside = shared.writes[first + len(forgotten) :]
        for access in shared.phases[phase][head:] if len(shared.phases) - 1 > phase else ():
            shared.check_races(access)
        if any(isinstance(each, Access) and not each.is_atomic and found.has_barrier for each in inside):
            shared.writes += forgotten
            return
        if any(isinstance(each, Access) and _is_carried(each, counted[0], found) for each in inside):
            raise Refusal("shared", "this loop writes to shared memory what it carries between iterations")
        closed = (
            replace(each, ranges=(counted, *each.ranges)) if isinstance(each, Access) else each for each in inside
        )
        shared.writes[first:] = closed


def _is_carried(write: Access, counter: Term, found: _DryRun) -> bool:
    own = {counter, *(variable for variable, _ in write.ranges)}
    used = write.offset.free | (write.value or ZERO).free
    return any(each.serial > found.first_serial and each not in own for each in used | write.guard.free)


def _placeholder(value: Number | Pointer) -> Term:
    if isinstance(value, Number) and not (value.type.is_integer and value.type.bytes >= 4):
        return symbol("var", value.type)
    return indices.counter() if isinstance(value, Number) and value.type.kind == "uint" else symbol("var", INDEX)


def _carrier(cell: Cell, value: Number | Pointer) -> Term:
    name = next((name for _, offset, name in leaves(cell[0].type, 0, cell[0].name) if offset == cell[1]), "")
    return symbol("var", value.type if isinstance(value, Number) else INDEX, name.lstrip("_"))


def _bound(test: Term, counter: Term, first_serial: int) -> tuple[Term, Term]:
    """The most iterations that a loop with this condition takes, and the rest of the condition."""
    for part in conjuncts(test):
        is_unequal = part.op == "not" and part.args[0].op == "eq0"
        if part.op != "ge0" and not is_unequal:
            continue
        margin = part.args[0].args[0] if is_unequal else part.args[0]
        margin = rewrite(
            lambda term: term.args[0] if term.op == "wrap" else term, lambda term: counter not in term.free
        )(margin)
        slope, rest = indices.linear(margin, counter) or (ZERO, ZERO)
        if is_unequal and slope.is_const and slope.data:
            slope, rest = const(-abs(slope.data)), indices.sub(indices.mul(rest, -1 if slope.data > 0 else 1), 1)
        falls = slope is not ZERO and all(count < 0 for count in indices.expand(slope).values())
        if falls and all(each.serial < first_serial for each in rest.free | slope.free):
            others = all_of(*(other for other in conjuncts(test) if other is not part))
            return indices.steps(indices.add(rest, 1), indices.mul(slope, -1)), others
    raise Refusal("loop", "this loop's iterations cannot be counted", _COUNTING)


def _only_skips(stop: State, start: State, counter: Term, first_serial: int, effects: list[Effect]) -> bool:
    """Whether leaving here is like skipping later iterations: nothing was done yet, and the condition stays true."""
    # The first of the iteration's own conditions is that the loop still runs.
    own = [part for part in conjuncts(stop.path) if part not in conjuncts(start.path)][1:]
    slope = indices.linear(own[0].args[0], counter) if len(own) == 1 and own[0].op == "ge0" else None
    if slope is None or indices.span(slope[0])[0] < 0:
        return False
    is_steady = all(each is counter or each.serial < first_serial for each in own[0].free)
    is_idle = all(all_of(store.guard, own[0]) is FALSE for store in stores_of(effects))
    return is_steady and is_idle and all(stop.cells[cell] == value for cell, value in start.cells.items())
