"""Shared memory. A read is traced back to the thread that wrote there, by solving the write's address."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from portkit.ir.dtypes import DType
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.facts import below
from portkit.translators.lift.algebra.indices import add, mul, sub
from portkit.translators.lift.algebra.operations import all_of, at_least_zero, is_zero, substitute, where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, ZERO, Term, const, undefined
from portkit.translators.lift.execution.threads import WARP, Geometry
from portkit.translators.lift.execution.values import Shared
from portkit.translators.lift.refusal import Refusal


@dataclass(frozen=True)
class Access:
    space: Shared
    offset: Term
    guard: Term
    token: int
    # What is written, or None for a read.
    value: Term | None = None
    is_atomic: bool = False
    is_volatile: bool = False
    # The loops around it that have ended since.
    ranges: tuple[Range, ...] = ()
    warp_barriers: int = 0


@dataclass(frozen=True)
class Forgotten:
    """A loop changes the array, so what was written before is not known to be there."""

    space: Shared
    token: int


@dataclass
class SharedMemory:
    geometry: Geometry
    writes: list[Access | Forgotten] = field(default_factory=list)
    # The accesses between each two barriers.
    phases: list[tuple[Access, ...]] = field(default_factory=lambda: [()])
    warp_barriers: int = 0
    # How many reads have met a Forgotten.
    misses: int = 0
    relies_on_lock_step: bool = False

    def copy(self) -> "SharedMemory":
        return replace(self, writes=list(self.writes), phases=list(self.phases))

    def write(self, access: Access) -> None:
        self._log(access)
        self.writes.append(access)

    def read(self, access: Access, dtype: DType) -> Term:
        self._log(access)
        reason = Refusal("shared", f"this may read a part of `{access.space.name}` that no thread has written")
        layers: list[tuple[Term | None, Term]] = []
        for write in (each for each in reversed(self.writes) if each.space is access.space):
            if isinstance(write, Forgotten):
                self.misses += 1
                message = f"`{access.space.name}` carries values from one turn of a loop to another, or out of it"
                reason = Refusal("shared", message, "only tiles that each turn fills afresh can be followed")
                break
            assert write.value is not None
            if write.value.dtype.bytes != dtype.bytes:
                reason = Refusal("shared", f"`{access.space.name}` is written and read as types of different sizes")
                break
            covered, value = (None, self._added(write, access)) if write.is_atomic else self._written(write, access)
            layers.append((covered, operations.view(value, dtype)))
            if covered is TRUE:
                break
        result = undefined(dtype, reason.at(access.token))
        for covered, value in reversed(layers):
            result = where(covered, value, result) if covered else operations.apply("add", result, value)
        return result

    def _log(self, access: Access) -> None:
        access = replace(access, warp_barriers=self.warp_barriers)
        self.check_races(access)
        self.phases[-1] += (access,)

    def check_races(self, access: Access) -> None:
        for other in self.phases[-1]:
            is_harmless = (access.is_atomic and other.is_atomic) or not (access.value or other.value)
            if other.space is not access.space or is_harmless or all_of(access.guard, other.guard) is FALSE:
                continue
            is_ordered = access.warp_barriers != other.warp_barriers
            in_lock_step = access.is_volatile and other.is_volatile
            if self._meet(access, other, WARP if is_ordered or in_lock_step else 1):
                raise Refusal(
                    "race",
                    f"two threads may use one element of `{access.space.name}` with no barrier between, and one writes",
                    "put __syncthreads() before this",
                    access.token,
                )
            self.relies_on_lock_step |= in_lock_step and not is_ordered and self._meet(access, other, 1)

    def _meet(self, first: Access, second: Access, group: int) -> bool:
        """Whether threads of different groups may touch the same address."""
        ours, theirs = (self.geometry.cases(each.offset, each.guard) for each in (first, second))
        if ours is None or theirs is None:
            return first.offset is not second.offset or first.is_atomic or second.is_atomic
        shared = np.intersect1d(ours[1], theirs[1])
        ranks, offsets = (np.concatenate(parts) for parts in zip(ours, theirs, strict=True))
        kept = np.isin(offsets, shared)
        return len(np.unique(offsets[kept] * 1024 + ranks[kept] // group)) > len(shared)

    def _added(self, write: Access, read: Access) -> Term:
        """The sum of what all threads have added there."""
        assert write.value is not None
        geometry = self.geometry
        if "at" in write.value.ops | write.guard.ops and write.ranges:
            raise Refusal("shared", "a loop adds values from other threads to shared memory", token=write.token)
        ranges = [*geometry.thread_ranges, *write.ranges]
        fresh = {variable: indices.counter(extent) for variable, extent in ranges}
        thread = [fresh.get(each, ZERO) for each in geometry.threads]
        counters = {variable: fresh[variable] for variable, _ in write.ranges}

        def there(term: Term) -> Term:
            term = substitute(term, counters)
            return geometry.from_thread(term, thread) if "at" in term.ops else geometry.in_thread(term, thread)

        hits = all_of(there(write.guard), is_zero(sub(there(write.offset), read.offset)))
        body = where(hits, there(write.value), const(0, write.value.dtype))
        return operations.reduce("add", body, [(fresh[variable], there(extent)) for variable, extent in ranges])

    def _written(self, write: Access, read: Access) -> tuple[Term, Term]:
        """Whether the write reached that address, and what it left there."""
        assert write.value is not None
        geometry = self.geometry
        passing = np.flatnonzero(geometry.passing(write.guard))
        if not len(passing):
            return FALSE, write.value
        thread, unknowns, offset = self._writers(write, passing)
        solution, conditions = _solve(offset, read.offset, unknowns, write)
        thread = [substitute(index, solution) for index in thread]
        if not write.ranges:
            conditions += geometry.holds_in(write.guard, thread, read.guard)
            return all_of(*conditions), geometry.from_thread(write.value, thread)
        if "at" in write.value.ops:
            raise Refusal("shared", "a loop passes values between threads through shared memory", token=write.token)
        solution |= {old: new for old, new in zip(geometry.threads, thread, strict=True) if old is not ZERO}
        known = operations.conjuncts(read.guard)
        guard = all_of(write.guard, *(below(*each) for each in write.ranges))
        moved = (substitute(part, solution) for part in operations.conjuncts(guard))
        return all_of(*conditions, *(part for part in moved if part not in known)), substitute(write.value, solution)

    def _writers(self, write: Access, passing: np.ndarray) -> tuple[list[Term], list[Term], Term]:
        """The threads that write and their offset, in terms of counters on which that offset is linear."""
        geometry, counters = self.geometry, [variable for variable, _ in write.ranges]
        assert write.value is not None
        if all(indices.linear(write.offset, each) for each in geometry.thread_symbols):
            thread = [ZERO] * len(geometry.threads)
            for variable, places in geometry.values(passing).items():
                first, last = int(places.min()), int(places.max())
                matters = variable in write.offset.free or variable in write.value.free | write.guard.free
                if matters and last > first:
                    counters.append(indices.counter(const(last - first + 1)))
                thread[geometry.threads.index(variable)] = add(first, counters[-1] if matters and last > first else 0)
            return thread, counters, geometry.in_thread(write.offset, thread)
        table = geometry.table(write.offset)
        if table is None or any(len(set(np.diff(each))) > 1 for each in (passing, table[passing])):
            raise _untraceable(write)
        turn = indices.counter(const(len(passing)))
        rank, offset = (
            add(int(each[0]), mul(turn, int(each[min(1, len(each) - 1)] - each[0])))
            for each in (passing, table[passing])
        )
        return geometry.thread_at(rank), [*counters, turn][: len(counters) + (len(passing) > 1)], offset


def _solve(offset: Term, wanted: Term, unknowns: Sequence[Term], write: Access) -> tuple[dict[Term, Term], list[Term]]:
    """The one value of each unknown at which `offset` is `wanted`, and the conditions for there being one."""
    digits = []
    for unknown in unknowns:
        parts, last = indices.linear(offset, unknown), indices.span(unknown)[1]
        if parts is None or not parts[0].is_const or (parts[0].data < 0 and last == float("inf")):
            raise _untraceable(write)
        weight, offset = parts[0].data, parts[1]
        offset = add(offset, weight * int(last)) if weight < 0 else offset
        digits.append((abs(weight), last, weight < 0, unknown))
    digits.sort(key=lambda digit: -digit[0])
    rest, solution, conditions = sub(wanted, offset), {}, []
    for at, (weight, last, is_reversed, unknown) in enumerate(digits):
        if weight <= sum(lower * most for lower, most, *_ in digits[at + 1 :] if lower):
            raise Refusal("race", f"several threads may write one element of `{write.space.name}`", token=write.token)
        digit = indices.floordiv(rest, const(weight))
        rest = sub(rest, mul(digit, weight))
        conditions.append(at_least_zero(digit) if at == 0 else TRUE)
        conditions.append(at_least_zero(sub(int(last), digit)) if last < float("inf") else TRUE)
        solution[unknown] = sub(int(last), digit) if is_reversed else digit
    return solution, [*conditions, is_zero(rest)]


def _untraceable(write: Access) -> Refusal:
    message = f"which thread writes each element of `{write.space.name}` cannot be worked out"
    return Refusal("shared", message, "its index must be linear in the thread's, with constant factors", write.token)
