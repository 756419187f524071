"""Reads and writes through pointers, whatever they point into."""

from dataclasses import replace

from portkit.ir.dtypes import DType
from portkit.translators.lift.algebra import indices, operations
from portkit.translators.lift.algebra.logic import is_zero, negate
from portkit.translators.lift.algebra.operations import cast
from portkit.translators.lift.algebra.terms import INDEX, ZERO, Buffer, Term, make, symbol
from portkit.translators.lift.execution import numbers, punning
from portkit.translators.lift.execution.machine import Cell, Machine, MemoryEffect, select_leaf
from portkit.translators.lift.execution.shared import Access
from portkit.translators.lift.execution.values import (
    ArrayType,
    Choice,
    Entity,
    Items,
    Local,
    Number,
    Place,
    Pointer,
    PointerType,
    Record,
    Shared,
    Struct,
    Type,
    Value,
    alignment_of,
    leaves,
    size_of,
)
from portkit.translators.lift.refusal import Refusal, unsupported

_LARGEST_VARIABLE = 4096
_MOST_CHOICES = 64


def allocate(machine: Machine, name: str, kind: Type, value: Value | None = None) -> Place:
    if size_of(kind) > _LARGEST_VARIABLE:
        raise unsupported(f"a variable of over {_LARGEST_VARIABLE} bytes")
    local = Local(name, kind)
    for leaf, offset, _ in leaves(kind):
        unset = make("unset", INDEX if isinstance(leaf, PointerType) else leaf)
        machine.state.cells[local, offset] = (
            Number(unset, leaf) if isinstance(leaf, DType) else Pointer(None, unset, leaf)
        )
    place = Place(Pointer(local, ZERO, PointerType(kind)))
    if value:
        write(machine, place, value, is_new=True)
    return place


def part_of(address: Pointer, kind: Type, offset: int) -> Pointer:
    if not offset and kind is address.type.to:
        return address
    return Pointer(address.space, indices.add(address.offset, offset), replace(address.type, to=kind))


def advanced(pointer: Pointer, count: Term) -> Pointer:
    return replace(pointer, offset=indices.add(pointer.offset, indices.mul(count, size_of(pointer.type.to))))


def read(machine: Machine, entity: Entity) -> Value:
    """The rvalue. An array decays to a pointer."""
    if not isinstance(entity, Value):
        raise unsupported("a type in the place of a value")
    if not isinstance(entity, Place):
        return entity
    return part_of(entity.address, entity.type.of, 0) if isinstance(entity.type, ArrayType) else whole(machine, entity)


def whole(machine: Machine, place: Place) -> Value:
    kind, address = place.type, place.address
    machine.require_aligned(address, alignment_of(kind))
    found = tuple(_load(machine, part_of(address, leaf, offset)) for leaf, offset, _ in leaves(kind))
    if isinstance(kind, Struct | ArrayType):
        return Record(kind, found)
    if not found:
        raise unsupported("an object of this type")
    return found[0]


def write(machine: Machine, place: Place, value: Value, is_new: bool = False) -> None:
    """`value` has the place's type."""
    parts = value.leaves if isinstance(value, Record) else (value,)
    space = place.address.space
    machine.require_aligned(place.address, alignment_of(place.type))
    for (leaf, offset, suffix), part in zip(leaves(place.type), parts, strict=True):
        assert isinstance(part, Number | Pointer)
        store(machine, part_of(place.address, leaf, offset), part)
        if isinstance(space, Local) and isinstance(part, Number) and space.name and space.type == place.type:
            machine.give_name(part.term, space.name + suffix if is_new or part.term.op != "load" else "")


def _load(machine: Machine, address: Pointer) -> Number | Pointer:
    space, kind = address.space, address.type.to
    if isinstance(space, Choice):
        branches = (_branch(machine, address, holds) for holds in (True, False))
        found = machine.branch(space.condition, *(lambda branch=branch: _load(machine, branch) for branch in branches))
        assert isinstance(found, Number | Pointer)
        return found
    if isinstance(kind, DType) and (parts := _narrower(machine, address)):
        return punning.joined(machine, [_number(_load(machine, part)) for part in parts], kind)
    if isinstance(kind, DType) and (within := _within_wider(address)):
        return punning.pieces(machine, _number(_load(machine, within[0])), kind)[within[1]]
    if kept := machine.promoted.get((space, address.offset)):
        return _load(machine, replace(kept.address, type=address.type))
    if isinstance(space, Local):
        *others, (_, last) = _cells(machine, space, address)
        value = _reinterpreted(_held(machine, last), kind)
        for condition, cell in reversed(others):
            value = select_leaf(condition, _reinterpreted(_held(machine, cell), kind), value)
        return value
    dtype = _plain(address)
    if machine.dry_run is not None:
        machine.dry_run.append(MemoryEffect(address, machine.state.path, "load"))
        return Number(symbol("var", dtype), dtype)
    if isinstance(space, Shared):
        return numbers.typed(machine.shared.read(_access(machine, space, address), dtype))
    assert isinstance(space, Buffer)
    _settle_dtype(machine, space, dtype)
    return numbers.typed(machine.memory.load(space, address.offset, dtype, machine.state.path))


def store(machine: Machine, address: Pointer, value: Number | Pointer, is_atomic: bool = False) -> None:
    space = address.space
    if isinstance(space, Choice):

        def run(holds: bool) -> Items:
            store(machine, _branch(machine, address, holds), value, is_atomic)
            return Items()

        machine.branch(space.condition, lambda: run(True), lambda: run(False))
    elif not is_atomic and (parts := _narrower(machine, address, value)):
        for part, piece in zip(parts, punning.pieces(machine, _number(value), _plain(parts[0])), strict=True):
            store(machine, part, piece)
    elif not is_atomic and (within := _within_wider(address)):
        pieces = punning.pieces(machine, _number(_load(machine, within[0])), _plain(address))
        pieces[within[1]] = _number(value)
        store(machine, within[0], punning.joined(machine, pieces, _plain(within[0])))
    elif kept := machine.promoted.get((space, address.offset)):
        store(machine, replace(kept.address, type=address.type), value)
    elif isinstance(space, Local):
        choices = _cells(machine, space, address)
        for condition, cell in choices:
            if is_atomic or cell not in machine.state.cells:
                raise unsupported(f"this change to `{space.name}`")
            old = machine.state.cells[cell]
            new = _reinterpreted(value, old.type)
            machine.state.cells[cell] = select_leaf(condition, new, old) if len(choices) > 1 else new
    else:
        dtype, path = _plain(address), machine.state.path
        assert isinstance(value, Number)
        term = cast(value.term, dtype)
        term = term if value.term.op == "var" else operations.named_as(term, value.term)
        term.hint = (
            term.hint or f"new_{space.name.strip('_')}"
            if isinstance(space, Buffer) and term.op != "load"
            else term.hint
        )
        if machine.dry_run is not None:
            machine.dry_run.append(MemoryEffect(address, path, "atomic" if is_atomic else "store"))
        elif isinstance(space, Shared):
            machine.shared.write(replace(_access(machine, space, address), value=term, is_atomic=is_atomic))
        else:
            assert isinstance(space, Buffer)
            _settle_dtype(machine, space, dtype)
            machine.memory.store(space, address.offset, term, path, machine.token, is_atomic)


def _settle_dtype(machine: Machine, buffer: Buffer, accessed: DType) -> None:
    """A matmul often moves its floats as int4."""
    if machine.runs_whole_blocks and not buffer.dtype and buffer.declared and buffer.declared.is_float:
        buffer.dtype = buffer.declared if buffer.declared.bytes == accessed.bytes else None


def _narrower(machine: Machine, address: Pointer, stored: Number | Pointer | None = None) -> list[Pointer]:
    """The elements that an access covers, if it is wider than they are."""
    space, kind, element = address.space, address.type.to, None
    if isinstance(space, Buffer):
        element = space.dtype or space.declared
    elif isinstance(space, Shared):
        element = machine.shared.element_of(space, punning.element_in(machine, stored))
    elif leaf := _leaf_at(address):
        element = leaf[0]
    if not (element and isinstance(kind, DType) and element.bytes < kind.bytes):
        return []
    return [part_of(address, element, at) for at in range(0, kind.bytes, element.bytes)]


def _within_wider(address: Pointer) -> tuple[Pointer, int] | None:
    """The number in a variable that an access reaches a part of, and which part."""
    leaf, size = _leaf_at(address), size_of(address.type.to)
    if leaf and leaf[0].bytes > size and leaf[1] % size == 0:
        return part_of(address, leaf[0], -leaf[1]), leaf[1] // size
    return None


def _leaf_at(address: Pointer) -> tuple[DType, int] | None:
    """The type of the variable's number that a fixed address lies in, and how many bytes into that."""
    if not isinstance(address.space, Local) or not address.offset.is_const:
        return None
    return address.space.numbers_by_byte.get(address.offset.data)


def _number(value: Number | Pointer) -> Number:
    if isinstance(value, Pointer):
        raise Refusal("pointer", "a pointer is used here as a number")
    return value


def _branch(machine: Machine, address: Pointer, holds: bool) -> Pointer:
    choice = address.space
    assert isinstance(choice, Choice)

    def decided(term: Term) -> Term:
        if term.op == "where" and term.args[0] in (choice.condition, negate(choice.condition)):
            return term.args[1 if (term.args[0] is choice.condition) == holds else 2]
        return term

    offset = operations.rewrite(decided, lambda term: "where" not in term.ops)(address.offset)
    return Pointer(choice.if_true if holds else choice.if_false, offset, address.type)


def _plain(address: Pointer) -> DType:
    if address.space is None:
        raise Refusal("pointer", "this pointer may be null here, or has no value")
    if not isinstance(address.type.to, DType):
        raise Refusal("pointer", "a pointer is kept in memory here", "a spec takes each tensor as a parameter")
    return address.type.to


def _access(machine: Machine, space: Shared, address: Pointer) -> Access:
    return Access(space, address.offset, machine.state.path, machine.token, is_volatile=address.type.is_volatile)


def _cells(machine: Machine, local: Local, address: Pointer) -> list[tuple[Term, Cell]]:
    """The cells that it may point to, each with the condition for that."""
    if address.offset.is_const:
        return [(is_zero(ZERO), (local, address.offset.data))]
    offsets = [offset for _, offset, _ in leaves(local.type)]
    if len(offsets) > _MOST_CHOICES or not machine.varying.isdisjoint(address.offset.free):
        message = f"`{local.name}` is a thread's own array, and this index into it is not a constant"
        raise Refusal("array", message, "only loops with constant bounds can run over such an array")
    size = size_of(address.type.to)
    element = indices.floordiv(address.offset, numbers.number(size).term)
    return [(is_zero(indices.sub(element, at // size)), (local, at)) for at in offsets if at % size == 0]


def _held(machine: Machine, cell: Cell) -> Number | Pointer:
    found = machine.state.cells.get(cell) or machine.constants.get(cell)
    if found is None:
        raise Refusal("array", f"this reads outside `{cell[0].name}`, or a part of one of its elements")
    return found


def _reinterpreted(value: Number | Pointer, kind: Type) -> Number | Pointer:
    if isinstance(value, Pointer) and isinstance(kind, PointerType):
        return replace(value, type=kind)
    if isinstance(value, Number) and isinstance(kind, DType) and kind.bytes == value.type.bytes:
        return punning.viewed(value, kind)
    raise Refusal("type", "a variable is used here as a type of another size")
