"""Global memory: the thread's stores in order, and loads that see them."""

from dataclasses import dataclass, field, replace

from portkit.ir.dtypes import DTYPES, DType, i16, i64
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.effects import Effect, Store
from portkit.translators.lift.algebra.logic import all_of, any_of, conjuncts, is_zero
from portkit.translators.lift.algebra.operations import where
from portkit.translators.lift.algebra.terms import FALSE, TRUE, U16, U64, Buffer, Read, Term, const, make
from portkit.translators.lift.refusal import Refusal


@dataclass
class GlobalMemory:
    # Of the innermost loop.
    effects: list[Effect] = field(default_factory=list)
    # The stores that this thread can tell apart by address: none before a barrier, a loop's edge or an atomic.
    recent: list[Store] = field(default_factory=list)
    # For each buffer, the version before the recent stores, and the latest that a load has seen.
    settled: dict[Buffer, int] = field(default_factory=dict)
    seen: dict[Buffer, int] = field(default_factory=dict)
    version: int = 0
    # Conditions on the parameters, for offsets in bytes to be whole elements.
    requirements: dict[Term, None] = field(default_factory=dict)

    def copy(self) -> "GlobalMemory":
        containers = ("effects", "recent", "settled", "seen", "requirements")
        return replace(self, **{name: getattr(self, name).copy() for name in containers})

    def settle(self, buffer: Buffer | None = None) -> None:
        self.settled |= {each.buffer: each.version for each in self.recent if buffer in (None, each.buffer)}
        self.recent = [each for each in self.recent if buffer not in (None, each.buffer)]

    def load(self, buffer: Buffer, offset: Term, dtype: DType, path: Term) -> Term:
        element, held = self._element(buffer, offset, dtype)
        version, layers, known = self.settled.get(buffer, 0), [], conjuncts(path)
        for store in (each for each in reversed(self.recent) if each.buffer is buffer):
            distance = indices.sub(store.indices[0], element)
            if all_of(store.guard, path) is FALSE or (distance.is_const and distance.data):
                continue
            if not distance.is_const:
                version = store.version
                break
            layers.append((all_of(*(part for part in conjuncts(store.guard) if part not in known)), store.value))
            if layers[-1][0] is TRUE:
                version = 0
                break
        self.seen[buffer] = max(self.seen.get(buffer, 0), version)
        value = make("load", held, (element,), Read(buffer, version))
        for condition, stored in reversed(layers):
            value = where(condition, stored, value)
        return operations.view(value, dtype)

    def store(self, buffer: Buffer, offset: Term, value: Term, path: Term, token: int, is_atomic: bool = False) -> None:
        element, held = self._element(buffer, offset, value.dtype)
        if is_atomic and held.is_float != value.dtype.is_float:
            raise _mixed(buffer, held, value.dtype)
        self.version += 1
        store = Store(buffer, (element,), operations.view(value, held), path, self.version, token, is_atomic)
        if not is_atomic and (earlier := self._overwritten(store)):
            self.effects.remove(earlier)
            self.recent.remove(earlier)
            common = conjuncts(earlier.guard)
            own = all_of(*(part for part in conjuncts(path) if part not in common))
            # In the author's order, if these are the branches of an `if`.
            first = all_of(*(part for part in common if part not in conjuncts(path)))
            is_apart = all_of(earlier.guard, path) is FALSE
            merged = where(first, earlier.value, store.value) if is_apart else where(own, store.value, earlier.value)
            store = replace(store, value=merged, guard=any_of(earlier.guard, path))
        self.effects.append(store)
        self.recent.append(store)
        if is_atomic:
            self.settle(buffer)

    def _overwritten(self, store: Store) -> Store | None:
        """An earlier store to the same address that nothing has seen."""
        for earlier in (each for each in reversed(self.recent) if each.buffer is store.buffer):
            distance = indices.sub(earlier.indices[0], store.indices[0])
            if distance is const(0):
                is_unseen = earlier in self.effects and self.seen.get(store.buffer, 0) < earlier.version
                return earlier if is_unseen else None
            if not distance.is_const and all_of(earlier.guard, store.guard) is not FALSE:
                break
        return None

    def _element(self, buffer: Buffer, offset: Term, dtype: DType) -> tuple[Term, DType]:
        held = buffer.dtype = buffer.dtype or {U16: i16, U64: i64}.get(dtype, dtype)
        if held.bytes != dtype.bytes:
            raise _mixed(buffer, held, dtype)
        if held not in DTYPES.values():
            raise Refusal("type", f"`{buffer.name}` holds {held}, which specs do not have")
        return self._in_elements(buffer, offset, held.bytes), held

    def _in_elements(self, buffer: Buffer, offset: Term, size: int) -> Term:
        whole, rest = indices.divide(offset, const(size))
        for atoms, count in indices.expand(rest).items():
            pitches = [atom for atom in atoms if atom.op == "param" and atom.data]
            if len(atoms) == 1 and atoms[0].op == "where":
                condition, *branches = atoms[0].args
                part = where(
                    condition, *(self._in_elements(buffer, indices.as_position(branch), size) for branch in branches)
                )
            elif len(pitches) == 1:
                self.requirements[is_zero(indices.mod(pitches[0], const(size)))] = None
                others = indices.without(atoms, pitches) or ()
                part = indices.mul(indices.floordiv(pitches[0], const(size)), *others)
            else:
                raise Refusal("type", f"this offset into `{buffer.name}` may not be a whole number of elements")
            whole = indices.add(whole, indices.mul(part, count))
        return whole


def _mixed(buffer: Buffer, first: DType, second: DType) -> Refusal:
    return Refusal("type", f"`{buffer.name}` is used both as {first} and as {second}", "a tensor has one dtype")
