"""`memcpy`, `memset` and asynchronous copies. Such a copy is taken to be done at once, as it may be."""

import math
from collections.abc import Sequence

from portkit.translators.lift.algebra.terms import Buffer, undefined
from portkit.translators.lift.execution import numbers, places
from portkit.translators.lift.execution.machine import Machine, select_leaf
from portkit.translators.lift.execution.values import (
    ArrayType,
    Items,
    Number,
    Place,
    Pointer,
    Value,
    element_of,
    size_of,
)
from portkit.translators.lift.refusal import unsupported

_MOST_COPIED, _MOST_CLEARED = 256, 2048
_ONLY = f"anything but whole elements, at most {_MOST_COPIED} bytes and a constant count,"


def copy(machine: Machine, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [Pointer() as target, Pointer() as source, Number() as count] if count.term.is_const:
            size, units = count.term.data, [each.type.to for each in (source, target) if size_of(each.type.to) > 1]
            if units and 0 < size <= _MOST_COPIED and all(size % size_of(unit) == 0 for unit in units):
                given, wanted = (ArrayType(unit, size // size_of(unit)) for unit in (units[0], units[-1]))
                value = places.whole(machine, Place(places.part_of(source, given, 0)))
                between = places.allocate(machine, "", given, value).address
                value = places.whole(machine, Place(places.part_of(between, wanted, 0)))
                places.write(machine, Place(places.part_of(target, wanted, 0)), value)
                return target
    raise unsupported(f"a `memcpy` of {_ONLY}")


def clear(machine: Machine, arguments: Sequence[Value]) -> Value:
    match arguments:
        case [Pointer() as target, Number() as byte, Number() as count] if byte.term.is_const and count.term.is_const:
            element, size = element_of(target.type.to), count.term.data
            if element and byte.term.data == 0 and 0 < size <= _MOST_CLEARED and size % element.bytes == 0:
                for at in range(0, size, element.bytes):
                    places.write(machine, Place(places.part_of(target, element, at)), numbers.number(0, element))
                return target
    raise unsupported(f"a `memset` of anything but whole elements to zero, at most {_MOST_CLEARED} bytes of them,")


def copy_async(machine: Machine, arguments: Sequence[Value]) -> Value:
    """Takes the target, the source, the bytes, and how many of those are read. The rest become zero."""
    match arguments:
        case [Pointer() as target, Pointer(space=Buffer() as space) as source, Number() as count, Number() as taken]:
            element, size = space.dtype or space.declared, count.term.data if count.term.is_const else 0
        case _:
            raise unsupported("an asynchronous copy that is not from global memory")
    if not element or not 0 < size <= _MOST_COPIED or size % element.bytes:
        raise unsupported(f"an asynchronous copy of {_ONLY}")
    machine.assumptions["It waits for each asynchronous copy before it uses the result."] = None
    machine.require_aligned(source, math.gcd(size, 16))
    zero = numbers.number(0, element)
    torn = Number(undefined(element, unsupported("a copy of a part of an element", machine.token)), element)
    for at in range(0, size, element.bytes):
        ends = map(numbers.number, (at + element.bytes - 1, at))
        is_whole, is_begun = (numbers.binary(">", taken, end).term for end in ends)
        value = places.read(machine, Place(places.part_of(source, element, at)))
        assert isinstance(value, Number)
        chosen = select_leaf(is_whole, value, select_leaf(is_begun, torn, zero))
        places.write(machine, Place(places.part_of(target, element, at)), chosen)
    return Items()
