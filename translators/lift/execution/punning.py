"""A number's bytes as several narrower numbers, or the other way round, as when a uint4 carries eight halves."""

from collections.abc import Sequence

from portkit.ir.dtypes import DType, i8, i16, i32, i64, u8, u32
from portkit.translators.lift.algebra import operations
from portkit.translators.lift.algebra.terms import INDEX, U16, Term, make
from portkit.translators.lift.execution import numbers
from portkit.translators.lift.execution.machine import Machine, select_leaf
from portkit.translators.lift.execution.values import Number, Pointer

_SIGNED, _UNSIGNED = {1: i8, 2: i16, 4: i32, 8: i64}, {1: u8, 2: U16, 4: u32}


def viewed(value: Number, dtype: DType) -> Number:
    """As another type of its size."""
    if dtype == value.type:
        return value
    return numbers.typed(operations.view(operations.cast(value.term, value.type), dtype))


def joined(machine: Machine, parts: Sequence[Number], dtype: DType) -> Number:
    """The first is the lowest. They are remembered, so that a number that only carries them leaves no trace."""
    size, wide = parts[0].type.bytes, u32 if dtype.bytes <= 4 else i64
    total = numbers.number(0, wide)
    for at, part in enumerate(parts):
        bits = numbers.convert(viewed(part, _UNSIGNED[size]), wide)
        total = numbers.binary("|", total, numbers.binary("<<", bits, numbers.number(8 * size * at))) if at else bits
    whole = viewed(total if dtype.bytes == wide.bytes else numbers.convert(total, i16), dtype)
    machine.carried[whole.term, dtype.bytes, size] = tuple(parts)
    return whole


def pieces(machine: Machine, whole: Number, dtype: DType) -> list[Number]:
    size = whole.type.bytes
    if known := _carried(machine, whole.term, size, dtype):
        return known
    bits = viewed(whole, _SIGNED[size])
    shifted = (numbers.binary(">>", bits, numbers.number(8 * at)) for at in range(0, size, dtype.bytes))
    return [viewed(numbers.convert(each, _SIGNED[dtype.bytes]), dtype) for each in shifted]


def element_in(machine: Machine, value: Number | Pointer | None) -> DType | None:
    """The type of the numbers that it is known to be, or to carry."""
    if not isinstance(value, Number) or value.term.is_const:
        return None
    if value.type.bytes > 2 and value.term.op != "unset" and _carried(machine, value.term, value.type.bytes, i16):
        return i16
    return value.type if value.type.is_float else None


def _carried(machine: Machine, term: Term, size: int, dtype: DType) -> list[Number] | None:
    if parts := machine.carried.get((term, size, dtype.bytes)):
        return [viewed(part, dtype) for part in parts]
    if term.op == "unset":
        return [Number(make("unset", dtype), dtype)] * (size // dtype.bytes)
    if term.op == "where" and term.dtype != INDEX:
        found = [_carried(machine, branch, size, dtype) for branch in term.args[1:]]
        if any(found):
            pairs = zip(found, term.args[1:], strict=True)
            branches = [parts or pieces(machine, Number(branch, term.dtype), dtype) for parts, branch in pairs]
            chosen = (select_leaf(term.args[0], *pair) for pair in zip(*branches, strict=True))
            return [each for each in chosen if isinstance(each, Number)]
    keeps_bits = term.op == "view" or (term.op == "cast" and term.dtype.is_integer and term.args[0].dtype.is_integer)
    if keeps_bits and term.args[0].dtype.bytes == term.dtype.bytes == size:
        return _carried(machine, term.args[0], size, dtype)
    return None
