"""Terms: expressions that are shared, so that equal ones are one object.

A term of dtype INDEX is a whole number without bounds, kept as a polynomial. Any other has a machine's type.
"""

import itertools
import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from portkit.ir.dtypes import DType, boolean
from portkit.ir.interpreter import convert
from portkit.translators.frontend.limits import DEEPEST_SYNTAX
from portkit.translators.lift.refusal import Refusal

INDEX = DType("index", "int", 8, "int64")
# C has these, and specs do not.
U16 = DType("u16", "uint", 2, "uint16")
U64 = DType("u64", "uint", 8, "uint64")

_serials = itertools.count()
_last_serial = ContextVar("last_serial", default=math.inf)
_interned: "WeakValueDictionary[Hashable, Term]" = WeakValueDictionary()


class Term:
    def __init__(self, op: str, dtype: DType, args: tuple["Term", ...] = (), data: Any = None) -> None:
        self.op, self.dtype, self.args, self.data = op, dtype, args, data
        self.serial = next(_serials)
        if self.serial > _last_serial.get():
            raise Refusal("size", "working out what this kernel computes takes more steps than are followed")
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        if self.depth > DEEPEST_SYNTAX:
            raise Refusal("size", f"a value of this kernel comes of more than {DEEPEST_SYNTAX:,} operations in a row")
        # What the author called it.
        self.name = ""
        # What to call it if it needs a name and has none.
        self.hint = ""
        self.negation: Term | None = None
        # The least and greatest value, once known.
        self.span: tuple[float, float] | None = None
        # The operations and the unbound symbols within it.
        self.ops: frozenset[str] = frozenset({op}).union(*(arg.ops for arg in args))
        self.free: frozenset[Term] = frozenset().union(*(arg.free for arg in args))
        if isinstance(data, Binding):
            self.free -= set(data.symbols)
        if op == "at":
            self.free = (args[0].free - set(data)).union(*(arg.free for arg in args[1:]))

    def __repr__(self) -> str:
        if not self.args:
            return repr(self.data) if self.op == "const" else f"{self.name or self.op}#{self.serial}"
        if self.op == "poly":
            return "(" + " + ".join("*".join(map(repr, (count, *atoms))) for atoms, count in self.data) + ")"
        return f"{self.op}({', '.join(map(repr, self.args))})"

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    @property
    def is_uniform(self) -> bool:
        """Whether it follows from the scalar parameters and the launch alone."""
        return self.ops.isdisjoint(("var", "load", "undefined", "unset"))


@dataclass(frozen=True)
class Binding:
    """A `reduce` of this kind binds its counters, and a `fold` its counter and then its carried variables."""

    kind: str
    symbols: tuple[Term, ...]


@dataclass(eq=False)
class Buffer:
    """Global memory behind one pointer. Its dtype is that of the first access, unless that is wider than declared."""

    name: str
    # What the elements of one item of the declared type are called, such as _x and _y for a float2.
    fields: tuple[str, ...] = ()
    dtype: DType | None = None
    # The size of a __constant__ or __device__ variable. None for a parameter.
    symbol_bytes: int | None = None
    # What it is declared to hold. A wider access reaches several of those.
    declared: DType | None = None

    @property
    def lanes(self) -> int:
        return len(self.fields) or 1


@dataclass(frozen=True)
class Read:
    """A load sees the buffer after this many of the kernel's store statements to it."""

    buffer: Buffer
    version: int


@contextmanager
def at_most_terms(count: int) -> Iterator[None]:
    """Bounds the work, in a way that does not depend on the machine's speed."""
    token = _last_serial.set(next(_serials) + count)
    try:
        yield
    finally:
        _last_serial.reset(token)


def make(op: str, dtype: DType, args: tuple[Term, ...] = (), data: Hashable = None) -> Term:
    key = (op, dtype.name, args, repr(data) if op == "const" else data)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Term(op, dtype, args, data)
    return found


def symbol(op: str, dtype: DType, name: str = "", span: tuple[float, float] = (-math.inf, math.inf)) -> Term:
    """A new "param", which is the same for all threads, or "var"."""
    term = Term(op, dtype)
    term.name, term.span, term.free = name, span, frozenset({term})
    return term


def wrapped(number: int, dtype: DType) -> int:
    low, high = dtype.limits
    return (number - low) % (high - low + 1) + low


def const(value: float, dtype: DType = INDEX) -> Term:
    if dtype.is_float:
        with np.errstate(all="ignore"):
            return make("const", dtype, (), float(convert(np.array(float(value)), dtype)))
    if dtype == boolean:
        return make("const", dtype, (), bool(value))
    return make("const", dtype, (), int(value) if dtype == INDEX else wrapped(int(value), dtype))


def undefined(dtype: DType, reason: Refusal) -> Term:
    """A value that refuses the kernel if a store depends on it."""
    return make("undefined", dtype, (), reason)


def subterms(roots: Iterable[Term], holding: str | None = None) -> Iterator[Term]:
    """Each once, parents first. With `holding`, only those of that operation."""
    pending, seen = list(roots)[::-1], set()
    while pending:
        term = pending.pop()
        if term not in seen and (holding is None or holding in term.ops):
            seen.add(term)
            if holding in (None, term.op):
                yield term
            pending += term.args[::-1]


def in_order(terms: Iterable[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: term.serial)


ZERO, ONE = const(0), const(1)
TRUE, FALSE = const(True, boolean), const(False, boolean)
