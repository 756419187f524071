"""The values of terms, for arrays of their symbols' values.

Positions and the conditions on them are exact, as int64 and bool. Data is a fingerprint: a uint64 in which sums and
products are those of the integers modulo 2**64, and every other operation is a hash. Two fingerprints that are equal
come, but for a chance of about one in 2**60, of the same operations on the same elements, whatever those hold.
"""

import functools
import math
import zlib
from collections.abc import Mapping

import numpy as np

from portkit.ir.dtypes import boolean
from portkit.ir.operations import Array
from portkit.translators.lift.algebra.terms import INDEX, Term
from portkit.translators.lift.execution.threads import MEANINGS

# A sum along an axis takes this many of its terms at a time.
_CHUNK = 64
_ONE = np.uint64(1)


def is_exact(value: Array) -> bool:
    return bool(value.dtype != np.uint64)


def as_data(value: Array) -> Array:
    return value.astype(np.uint64, copy=False)


@functools.cache
def _salt(what: str) -> Array:
    return _mixed(np.asarray(zlib.crc32(what.encode()) + 1, np.uint64)) | _ONE


def _mixed(bits: Array) -> Array:
    """It leaves 0 as it is."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(31)) * np.uint64(factor)
    mixed: Array = bits ^ bits >> np.uint64(29)
    return mixed


def hashed(what: str, *operands: Array) -> Array:
    found = _salt(what)
    for each in operands:
        found = _mixed(found * _salt("next") + as_data(each))
    return found


class Values:
    """`lasting` keeps the values of the terms that have no other symbols than its own first keys."""

    def __init__(self, known: Mapping[Term, Array], lasting: dict[Term, Array], steady: frozenset[Term]) -> None:
        self.symbols, self._lasting, self._steady = dict(known), lasting, steady
        self._done: dict[Term, Array] = {}

    def inner(self, more: Mapping[Term, Array]) -> "Values":
        return Values(self.symbols | dict(more), self._lasting, self._steady)

    def forget(self) -> int:
        """How many it had worked out."""
        count, self._done = len(self._done), {}
        return count

    def __call__(self, term: Term) -> Array:
        for known in (self._done, self.symbols, self._lasting):
            if (found := known.get(term)) is not None:
                return found
        found = (self._lasting if term.free <= self._steady else self._done)[term] = self._compute(term)
        return found

    def _compute(self, term: Term) -> Array:
        op, dtype = term.op, term.dtype
        if op == "const" and dtype.is_float:
            return np.asarray(term.data, np.uint64) if term.data in (0, 1) else hashed(repr(term.data))
        if op == "const":
            return np.asarray(term.data if term.data < 1 << 63 else term.data - (1 << 64))
        if op == "reduce":
            return self._sum(term)
        if op == "where" and is_exact(condition := self(term.args[0])) and not condition.ndim:
            return self(term.args[1 if condition else 2])
        args = [*map(self, term.args)]
        if op == "at":
            return args[0][args[1] % len(args[0])] if args[0].ndim else args[0]
        if not args:
            return hashed(f"{op} {term.serial}")
        if dtype.is_float or op in ("load", "view") or not all(map(is_exact, args)):
            return _of_data(term, [*map(as_data, args)])
        if op == "poly":
            return np.asarray(sum(math.prod(map(self, atoms), start=np.int64(count)) for atoms, count in term.data))
        found = np.asarray(args[0] if op in ("cast", "wrap") else MEANINGS[op](*args))
        kept = term.data if op == "wrap" else dtype
        if kept not in (INDEX, boolean) and kept.bytes < 8:
            found = found.astype(kept.array_name)
        return found.astype(bool if dtype == boolean else np.int64, copy=False)

    def _sum(self, term: Term) -> Array:
        """Along the last axis, which its other symbols leave at length 1."""
        count, total = int(self(term.args[1])), np.zeros((), np.uint64)
        for first in range(0, count, _CHUNK):
            counter = np.arange(first, min(first + _CHUNK, count))
            total = total + as_data(self.inner({term.data.symbols[0]: counter})(term.args[0])).sum(-1, keepdims=True)
        return total


def _of_data(term: Term, args: list[Array]) -> Array:
    """A condition is 1 if it holds, 0 if it does not, and else a hash."""
    match term.op:
        case "add":
            return args[0] + args[1]
        case "mul" | "all":
            return functools.reduce(np.multiply, args)
        case "sub":
            return args[0] - args[1]
        case "neg":
            return -args[0]
        case "not":
            return np.asarray(_ONE - args[0])
        case "any":
            return np.asarray(_ONE - functools.reduce(np.multiply, (_ONE - each for each in args)))
        case "where":
            return np.asarray(args[2] + args[0] * (args[1] - args[2]))
        case "load":
            return hashed(f"{term.data.buffer.name} {id(term.data.buffer)}", args[0])
        case "view":
            return args[0]
        case "cast":
            source = term.args[0].dtype
            keeps_bits = source.bytes == term.dtype.bytes and source.is_integer and term.dtype.is_integer
            is_widened = source.kind == term.dtype.kind and source.bytes < term.dtype.bytes
            return args[0] if keeps_bits or is_widened else _mixed(args[0] * _salt(f"{source} {term.dtype}"))
    return hashed(f"{term.op} {term.dtype} {term.data}", *args)
