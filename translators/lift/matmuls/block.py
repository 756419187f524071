"""Runs the steps in all the threads of one block, with real sizes and with fingerprints for data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from portkit.ir.operations import Array
from portkit.translators.lift.algebra.effects import Store
from portkit.translators.lift.algebra.logic import conjuncts
from portkit.translators.lift.algebra.terms import TRUE, Term
from portkit.translators.lift.execution.shared import race
from portkit.translators.lift.execution.threads import WARP, Geometry
from portkit.translators.lift.execution.values import Shared
from portkit.translators.lift.matmuls.fingerprints import Values, as_data, hashed, is_exact
from portkit.translators.lift.matmuls.steps import Aligned, Barrier, Repeat, SharedAccess, Step, flattened
from portkit.translators.lift.refusal import Refusal

# In values worked out, over all the runs of one kernel.
_MOST_WORK = 12_000_000
# A proof takes many runs, so a first one that is longer than this is given up at once.
_MOST_FIRST_WORK = _MOST_WORK // 24
_MOST_DYNAMIC_BYTES = 228 << 10


@dataclass(eq=False)
class Frame:
    """One iteration, or what lies between two loops."""

    values: Values
    # For a variable of a loop: the threads that last gave it a value, that value, and where it was worked out.
    carried: dict[Term, tuple[Array, Term, "Frame"]] = field(default_factory=dict)
    # For a read: which write each thread saw, times the size of the block, plus the thread that made it.
    seen: dict[Term, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Stored:
    store: Store
    frame: Frame
    threads: Array
    offsets: Array
    values: Array


class _Memory:
    """One shared array, in cells as small as its smallest access."""

    def __init__(self, space: Shared, sizes: set[int]) -> None:
        self.space, self.cell, self.is_mixed = space, min(sizes), len(sizes) > 1
        # The last few cells stand for all that is outside.
        self.count = (space.size or _MOST_DYNAMIC_BYTES) // self.cell
        self.values = np.array(np.broadcast_to(hashed("unwritten"), self.count + 8))
        self.parts, self.writes = np.zeros(self.count + 8, np.int8), np.full(self.count + 8, -1, np.int32)
        # Since the last barrier: each access, with its threads, their cells, the warp barriers so far and its values.
        self.phase: list[tuple[SharedAccess, Array, Array, int, Array]] = []

    def check_races(self) -> None:
        phase, self.phase = self.phase, []
        if not any(each[0].is_write for each in phase):
            return
        threads, cells, values = (np.concatenate([each[at] for each in phase]) for at in (1, 2, 4))
        owners = np.repeat(np.arange(len(phase)), [len(each[1]) for each in phase])
        is_write, epochs = (np.array(each)[owners] for each in ([e[0].is_write for e in phase], [e[3] for e in phase]))
        is_contested = np.isin(cells, cells[is_write]) & (np.bincount(cells)[cells] > 1)
        kept = np.flatnonzero(is_contested)
        # A barrier of a warp orders its own lanes alone.
        rounds = (cells, threads // WARP), (cells * (epochs.max() + 1) + epochs, threads)
        for places, users in rounds if len(kept) else ():
            order = kept[np.argsort(places[kept], kind="stable")]
            starts = np.flatnonzero(np.diff(places[order], prepend=-1))
            by_user, by_kind, by_value = (_varies(each[order], starts) for each in (users, is_write, values))
            races = by_user & np.logical_or.reduceat(is_write[order], starts) & (by_kind | by_value)
            if races.any():
                last = np.append(starts[1:], len(order))[races.argmax()] - 1
                raise race(self.space, phase[owners[order[last]]][0].token)


def _varies(column: Array, starts: Array) -> Array:
    """Within each run."""
    return np.asarray(np.minimum.reduceat(column, starts) < np.maximum.reduceat(column, starts))


class Block:
    def __init__(self, geometry: Geometry, steps: Sequence[Step]) -> None:
        self._geometry, self._steps, self._work, self._runs = geometry, steps, 0, 0
        self._lasting = geometry.values()
        self._sizes: dict[Shared, set[int]] = {}
        tests = [np.zeros(geometry.count, bool)]
        for step in flattened(steps):
            if isinstance(step, SharedAccess):
                self._sizes.setdefault(step.space, set()).add(step.value.dtype.bytes)
            elif isinstance(step, Repeat) or (isinstance(step, Barrier) and not step.is_of_warp):
                has_barrier = any(isinstance(each, Barrier) and not each.is_of_warp for each in flattened([step]))
                tests += [geometry.passing(part) for part in conjuncts(step.guard) if has_barrier]
        # Warps that reach other barriers than the rest run by themselves. The hardware only counts arrivals.
        self._groups = [np.all(row == np.array(tests).T, 1) for row in np.unique(np.array(tests).T, axis=0)]
        # Of the last run.
        self.stored: list[Stored] = []
        self.writes: list[tuple[SharedAccess, Frame]] = []
        self.histories: dict[Term, list[Array]] = {}
        self.dynamic_bytes = 0

    def values(self, known: Mapping[Term, int]) -> Values:
        exact = {each: np.asarray(value) for each, value in known.items()}
        return Values(exact, self._lasting, self._geometry.thread_symbols)

    def run(self, known: Mapping[Term, int], keeps_origins: bool = False, most_work: float = math.inf) -> int:
        """How much work it took. A parameter that is not `known` is data."""
        start, self._limit, self._runs = self._work, self._work + most_work, self._runs + 1
        self._memories = {space: _Memory(space, sizes) for space, sizes in self._sizes.items()}
        self.stored, self.writes, self.histories, self._keeps_origins, self._epoch = [], [], {}, keeps_origins, 0
        running = [self._run(self._steps, [Frame(self.values(known))], group, group) for group in self._groups]
        with np.errstate(all="ignore"):
            while running:
                running = [each for each in running if next(each, False)]
                for memory in self._memories.values():
                    memory.check_races()
        return self._work - start

    def _run(self, steps: Sequence[Step], here: list[Frame], active: Array, group: Array) -> Iterator[bool]:
        """It stops at each barrier. `here` holds the current frame."""
        for step in steps:
            frame = here[0]
            mask = active if step.guard is TRUE else active & self._holds(step, step.guard, frame)
            if isinstance(step, Repeat):
                yield from self._repeat(step, here, mask, group)
            elif not mask.any():
                continue
            elif isinstance(step, SharedAccess):
                self._access(step, frame, mask)
            elif isinstance(step, Barrier) and step.is_of_warp:
                self._epoch += 1
            elif isinstance(step, Barrier):
                warps = np.flatnonzero(mask) // WARP
                if (mask != group).any() or np.isin(np.flatnonzero(~mask) // WARP, warps).any():
                    raise Refusal("matmul", "only some threads reach this barrier", token=step.token)
                yield True
            elif isinstance(step, Aligned):
                if (self._position(step, step.offset, frame)[mask] % step.bytes).any():
                    raise Refusal("matmul", f"this access is not aligned to {step.bytes} bytes", token=step.token)
            else:
                offsets, values = self._position(step, step.indices[0], frame), self._each(frame.values(step.value))
                self.stored.append(Stored(step, frame, np.flatnonzero(mask), offsets[mask], as_data(values[mask])))
        self._spend(here[0], len(steps))

    def _repeat(self, loop: Repeat, here: list[Frame], active: Array, group: Array) -> Iterator[bool]:
        outer, everyone = here[0], np.ones_like(active)
        state = {each.variable: outer.values(each.initial) for each in loop.carries}
        origins = {each.variable: (everyone, each.initial, outer) for each in loop.carries}
        while True:
            here[0] = Frame(outer.values.inner(state), outer.carried | origins, dict(outer.seen))
            if not active.any():
                return
            yield from self._run(loop.body, here, active, group)
            last, is_everyone = here[0], (active == group).all()
            for each in loop.carries:
                old, new = state[each.variable], last.values(each.updated)
                old, new = (old, new) if is_exact(old) == is_exact(new) else (as_data(old), as_data(new))
                state[each.variable] = new if is_everyone else np.where(active, new, old)
                if self._keeps_origins:
                    origins[each.variable] = active, each.updated, last
                    if is_exact(new) and group is self._groups[0]:
                        self.histories.setdefault(each.variable, []).append(self._each(new).astype(np.int64))
            active = active & self._holds(loop, loop.goes_on, last)
            self._spend(last, len(loop.carries) + 20)

    def _spend(self, frame: Frame, more: int) -> None:
        self._work += frame.values.forget() + more
        if self._work > (_MOST_FIRST_WORK if self._runs == 1 else _MOST_WORK):
            raise Refusal("size", "running a block of this kernel takes more steps than are followed")
        if self._work > self._limit:
            raise Refusal("loop", "with some sizes, a loop of this matmul runs far past its end")

    def _each(self, value: Array) -> Array:
        return value if value.ndim else np.broadcast_to(value, self._geometry.count)

    def _position(self, step: Step, term: Term, frame: Frame) -> Array:
        if not is_exact(found := frame.values(term)):
            raise Refusal(
                "unsupported", "in a matmul, data decides this address or whether this runs", token=step.token
            )
        return self._each(found)

    def _holds(self, step: Step, condition: Term, frame: Frame) -> Array:
        """A read is harmless, so it is taken to be made wherever it may be."""
        if isinstance(step, Aligned) or (isinstance(step, SharedAccess) and not step.is_write):
            return np.asarray(frame.values(condition) != 0)
        return self._position(step, condition, frame)

    def _access(self, step: SharedAccess, frame: Frame, mask: Array) -> None:
        memory, size = self._memories[step.space], step.value.dtype.bytes
        offsets, threads = self._position(step, step.offset, frame), np.flatnonzero(mask)
        is_outside = (offsets < 0) | (offsets + size > memory.count * memory.cell) | (offsets % size != 0)
        cells, parts = np.where(is_outside, memory.count, offsets // memory.cell), range(size // memory.cell)
        if step.is_write:
            if (is_outside & mask).any():
                shape = self._geometry.formatted(" x ")
                message = f"with blocks of {shape} threads, this writes outside `{step.space.name}`"
                raise Refusal("bounds", message, token=step.token)
            values, cells = as_data(self._each(frame.values(step.value)))[mask], cells[mask]
            for part in parts:
                memory.values[cells + part], memory.parts[cells + part] = values, 8 * size + part
            if self._keeps_origins:
                memory.writes[cells] = len(self.writes) * len(mask) + threads
                self.writes.append((step, frame))
            self.dynamic_bytes = max(self.dynamic_bytes, 0 if step.space.size else int(offsets[mask].max()) + size)
        else:
            values = memory.values[cells]
            for part in parts if memory.is_mixed else ():
                is_whole = (memory.parts[cells + part] == 8 * size + part) | (values == 0)
                values = np.where(is_whole & (memory.values[cells + part] == values), values, hashed("torn"))
            frame.values.symbols[step.value] = values
            frame.seen |= {step.value: memory.writes[cells]} if self._keeps_origins else {}
            values, cells = values[mask], cells[mask]
        memory.phase += [(step, threads, cells + part, self._epoch, values) for part in parts]
