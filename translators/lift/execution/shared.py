"""Shared memory. A read is traced back to the thread that wrote there, by solving the write's address."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from portkit.ir.dtypes import DType
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.facts import below
from portkit.translators.lift.algebra.indices import sub
from portkit.translators.lift.algebra.logic import all_of, any_of, conjuncts, is_zero
from portkit.translators.lift.algebra.operations import substitute, where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, ZERO, Term, const, in_order, undefined
from portkit.translators.lift.execution.threads import WARP, Geometry
from portkit.translators.lift.execution.values import Shared
from portkit.translators.lift.execution.writers import writer_of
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


@dataclass(frozen=True)
class Unanimity:
    """Several threads write one element, and a read took it from one of them. So they must write the same value."""

    write: Access
    # The rank of the thread that stands for each.
    leader: Term


@dataclass
class SharedMemory:
    geometry: Geometry
    writes: list[Access | Forgotten] = field(default_factory=list)
    # The accesses between each two barriers.
    phases: list[tuple[Access, ...]] = field(default_factory=lambda: [()])
    warp_barriers: int = 0
    missed: tuple[Forgotten, ...] = ()
    # So that two reads of one sum are one term.
    _sums: dict[tuple[Access, Term], Term] = field(default_factory=dict)
    relies_on_lock_step: bool = False
    unanimities: tuple[Unanimity, ...] = ()

    def copy(self) -> "SharedMemory":
        return replace(self, writes=list(self.writes), phases=list(self.phases))

    def barrier(self, guard: Term, token: int, is_of_warp: bool) -> None:
        self.warp_barriers += is_of_warp
        self.phases += [] if is_of_warp else [()]

    def element_of(self, space: Shared, written: DType | None) -> DType | None:
        """What a wide access is split into. `written` is what a store is known to be made of."""
        return space.declared

    def write(self, access: Access) -> None:
        """The branches of an `if` become one write, and so does a write that a comparison decides on."""
        written = access.value
        assert written
        self._log(access)
        last = next((each for each in reversed(self.writes) if each.space is access.space), None)
        is_other_branch = isinstance(last, Access) and all_of(last.guard, access.guard) is FALSE
        if isinstance(last, Access) and is_other_branch and last.value and self._is_beside(last, access):
            own = all_of(*(part for part in conjuncts(last.guard) if part not in conjuncts(access.guard)))
            value = where(own, last.value, written)
            access = replace(access, value=value, guard=any_of(last.guard, access.guard))
            self.writes.remove(last)
        elif not access.is_atomic and (tests := [each for each in conjuncts(access.guard) if not _is_whole(each)]):
            anyway = replace(access, guard=all_of(*(part for part in conjuncts(access.guard) if part not in tests)))
            if self._is_exclusive(anyway) and "undefined" not in (old := self._held(anyway, written.dtype)).ops:
                access = replace(anyway, value=where(all_of(*tests), written, old))
        self.writes.append(access)

    def _is_beside(self, first: Access, second: Access) -> bool:
        is_plain = not (first.is_atomic or second.is_atomic or first.ranges) and first.offset is second.offset
        is_alike = first.value and second.value and first.value.dtype == second.value.dtype
        return bool(
            is_plain and is_alike and self._is_exclusive(replace(first, guard=any_of(first.guard, second.guard)))
        )

    def _is_exclusive(self, write: Access) -> bool:
        return not self._meet(write, write, 1)

    def read(self, access: Access, dtype: DType) -> Term:
        self._log(access)
        return self._held(access, dtype)

    def _held(self, access: Access, dtype: DType) -> Term:
        reason = Refusal("shared", f"this may read a part of `{access.space.name}` that no thread has written")
        layers: list[tuple[Term | None, Term]] = []
        for write in (each for each in reversed(self.writes) if each.space is access.space):
            if isinstance(write, Forgotten):
                self.missed += (write,)
                message = f"`{access.space.name}` carries values from one iteration of a loop to another, or out of it"
                reason = Refusal("shared", message, "only tiles that each iteration fills afresh can be followed")
                break
            assert write.value is not None
            if write.value.dtype.bytes != dtype.bytes:
                reason = Refusal("shared", f"`{access.space.name}` is written and read as types of different sizes")
                break
            if write.is_atomic and (write, access.offset) not in self._sums:
                self._sums[write, access.offset] = self._added(write, access)
            covered, value = (
                (None, self._sums[write, access.offset]) if write.is_atomic else self._written(write, access)
            )
            layers.append((covered, operations.view(value, dtype)))
            if covered is TRUE:
                break
        result = undefined(dtype, reason.at(access.token))
        for covered, value in reversed(layers):
            result = where(covered, value, result) if covered else operations.apply("add", result, value)
        return result

    def _log(self, access: Access) -> None:
        access = replace(access, warp_barriers=self.warp_barriers)
        offsets, size = self.geometry.table(access.offset), access.space.size
        is_decided = all(self.geometry.table(part) is not None for part in conjuncts(access.guard))
        if (
            access.value
            and size
            and offsets is not None
            and is_decided
            and (offsets[self.geometry.passing(access.guard)] >= size).any()
        ):
            shape = self.geometry.formatted(" x ")
            message = f"with blocks of {shape} threads, this writes past the end of `{access.space.name}`"
            raise Refusal("bounds", message, token=access.token)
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
                raise race(access.space, access.token)
            self.relies_on_lock_step |= in_lock_step and not is_ordered and self._meet(access, other, 1)

    def _meet(self, first: Access, second: Access, group: int) -> bool:
        """Whether threads of different groups may touch the same address."""
        ours, theirs = (self.geometry.cases(each.offset, each.guard) for each in (first, second))
        if ours is None or theirs is None:
            # Loops of any length that stride over whole rounds of the threads leave each to its own residue.
            steps = (
                n for each in (first, second) for atoms, n in indices.expand(each.offset).items() if _is_endless(atoms)
            )
            period = const(math.gcd(*steps))
            residues = [replace(each, offset=indices.mod(each.offset, period)) for each in (first, second)]
            is_finite = all(self.geometry.cases(each.offset, each.guard) for each in residues)
            if period is not ZERO and is_finite and not self._meet(residues[0], residues[1], group):
                return False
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
        geometry.borrow(thread, write.value, write.offset, write.guard)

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
        guard = all_of(write.guard, *(below(*each) for each in write.ranges))
        if not geometry.passing(guard).any():
            return FALSE, write.value
        # Of threads that all write the same, one will do.
        idle = geometry.thread_symbols - write.offset.free - write.value.free - guard.free
        one, counters = all_of(guard, *map(is_zero, in_order(idle))), [variable for variable, _ in write.ranges]
        try:
            solution, conditions = writer_of(geometry, write.space.name, write.offset, one, counters, read.offset)
        except Refusal as refusal:
            if (leader := self._leader(write)) is None:
                raise refusal.at(write.token) from None
            self.unanimities += (Unanimity(write, leader),)
            return self._written(replace(write, guard=all_of(guard, is_zero(sub(geometry.rank, leader)))), read)
        thread = [solution.get(index, ZERO) for index in geometry.threads]
        geometry.borrow(thread, write.value, write.offset, guard)
        if not write.ranges:
            conditions += geometry.holds_in(guard, thread, read.guard)
            return geometry.decided(all_of(*conditions), read.guard), geometry.from_thread(write.value, thread)
        is_own = thread == geometry.threads and all(solution[each].free.isdisjoint(thread) for each in counters)
        if "at" in write.value.ops | guard.ops and not is_own:
            raise Refusal("shared", "a loop passes values between threads through shared memory", token=write.token)
        moved = (substitute(part, solution) for part in conjuncts(guard))
        conditions += [part for part in moved if part not in conjuncts(read.guard)]
        return geometry.decided(all_of(*conditions), read.guard), substitute(write.value, solution)

    def _leader(self, write: Access) -> Term | None:
        """The first of each run of neighbours that all write one element, such as the lanes of a warp."""
        geometry = self.geometry
        offsets, ranks = geometry.table(write.offset), np.arange(geometry.count)
        if offsets is None or write.ranges:
            return None
        run = int(np.argmax(offsets != offsets[0])) or geometry.count
        leader = indices.mul(indices.floordiv(geometry.rank, const(run)), run)
        is_in_runs = run > 1 and (offsets == offsets[ranks - ranks % run]).all()
        has_others = geometry.passing(write.guard)[ranks % run > 0].any()
        return leader if is_in_runs and has_others and geometry.is_alike(write.guard, leader, TRUE) else None


def race(space: Shared, token: int) -> Refusal:
    message = f"two threads may use one element of `{space.name}` with no barrier between, and one writes"
    return Refusal("race", message, "put __syncthreads() before this", token)


def _is_endless(atoms: tuple[Term, ...]) -> bool:
    return any(indices.span(atom)[1] == math.inf for atom in atoms)


def _is_whole(condition: Term) -> bool:
    """Whether it is about indices, and not about data."""
    return condition.ops.isdisjoint(("load", "at", "lt", "le"))
