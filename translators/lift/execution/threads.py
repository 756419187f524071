"""The launch as symbols, and the values of terms in each thread of a block."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from portkit.ir.dtypes import boolean
from portkit.ir.operations import OPERATIONS, Array
from portkit.translators.lift.algebra import indices
from portkit.translators.lift.algebra.effects import Range
from portkit.translators.lift.algebra.logic import all_of, conjuncts
from portkit.translators.lift.algebra.operations import substitute
from portkit.translators.lift.algebra.terms import INDEX, ONE, ZERO, Term, const, in_order, make, symbol
from portkit.translators.lift.refusal import NeedsBlock

# None where it is not known.
Shape = tuple[int | None, int | None, int | None]
AXES = "xyz"
WARP = 32
_MOST_CASES = 1 << 21

MEANINGS: dict[str, Callable[..., Any]] = {name: operation.meaning for name, operation in OPERATIONS.items()} | {
    "ge0": lambda a: a >= 0,
    "eq0": lambda a: a == 0,
    "all": lambda *parts: np.logical_and.reduce(np.broadcast_arrays(*parts)),
    "any": lambda *parts: np.logical_or.reduce(np.broadcast_arrays(*parts)),
    "min": np.minimum,
    "max": np.maximum,
    "tmod": np.fmod,
    "tdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "steps": lambda a, b: -(-a // b),
}
_COMPUTABLE = {*MEANINGS, "poly", "const", "var", "param", "wrap", "cast"}


def tabulate(term: Term, values: Mapping[Term, Any]) -> Array | None:
    """A whole number or a condition, for arrays of its symbols' values. None if those do not decide it."""
    done = {key: np.asarray(value, np.int64) for key, value in values.items()}

    def visit(part: Term) -> Any:
        if part not in done:
            if part.dtype not in (INDEX, boolean):
                raise KeyError(part)
            args = [*map(visit, part.args)]
            if part.op == "poly":
                result = sum(count * math.prod(map(visit, atoms)) for atoms, count in part.data)
            elif part.op == "wrap" and part.data.bytes < 8:
                result = args[0].astype(part.data.array_name).astype(np.int64)
            elif part.op in ("cast", "wrap"):
                result = args[0].astype(np.int64)
            else:
                result = part.data if part.is_const else MEANINGS[part.op](*args)
            done[part] = np.asarray(result)
        return done[part]

    if not (term.free <= done.keys() and term.ops <= _COMPUTABLE):
        return None
    try:
        with np.errstate(all="ignore"):
            return np.asarray(visit(term))
    except (KeyError, OverflowError):
        return None


class Geometry:
    """An axis that the kernel never mentions has size 1, unless `block` says otherwise."""

    def __init__(self, block: Shape) -> None:
        self.block_sizes = [const(size) if size else symbol("param", INDEX, span=(1, 1024)) for size in block]
        self.grid_sizes = [symbol("param", INDEX, span=(1, math.inf)) for _ in AXES]
        self.threads = [ZERO if size is ONE else indices.counter(size) for size in self.block_sizes]
        self.blocks = [indices.counter() for _ in AXES]
        self._shape = tuple(size for size in block if size)
        self.thread_symbols = frozenset(self.threads) - {ZERO}
        # The symbols in what one thread has taken from another. Each was taken to be the same in both.
        self.borrowed: set[Term] = set()

    @property
    def is_known(self) -> bool:
        return len(self._shape) == len(AXES)

    @property
    def shape(self) -> tuple[int, ...]:
        if not self.is_known:
            raise NeedsBlock()
        return self._shape

    def formatted(self, times: str) -> str:
        return times.join(str(size) for at, size in enumerate(self.shape) if max(self.shape[at:]) > 1 or not at)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def rank(self) -> Term:
        return self.rank_of(self.threads)

    @property
    def thread_ranges(self) -> list[Range]:
        return [each for each in zip(self.threads, self.block_sizes, strict=True) if each[0] is not ZERO][::-1]

    def rank_of(self, thread: Sequence[Term]) -> Term:
        return indices.add(*(indices.mul(index, *self.shape[:axis]) for axis, index in enumerate(thread)))

    def thread_at(self, rank: Term) -> list[Term]:
        """For a rank within the block."""
        found = []
        for axis in range(len(AXES)):
            higher = indices.floordiv(rank, const(self.shape[axis])) if math.prod(self.shape[axis + 1 :]) > 1 else ZERO
            found.append(indices.sub(rank, indices.mul(higher, self.shape[axis])))
            rank = higher
        return found

    def in_thread(self, term: Term, thread: Sequence[Term]) -> Term:
        return substitute(term, {old: new for old, new in zip(self.threads, thread, strict=True) if old is not ZERO})

    def from_thread(self, term: Term, thread: Sequence[Term]) -> Term:
        """What another thread holds. It is worked out later, when a whole reduction can be seen."""
        self.borrow(thread, term)
        if term.free.isdisjoint(self.thread_symbols) or list(thread) == self.threads:
            return term
        return make("at", term.dtype, (term, *thread), tuple(self.threads))

    def borrow(self, thread: Sequence[Term], *terms: Term) -> None:
        if list(thread) != self.threads:
            self.borrowed.update(*(term.free for term in terms))

    def values(self, ranks: Array | None = None) -> dict[Term, Array]:
        ranks = np.arange(self.count) if ranks is None else ranks
        places = np.unravel_index(ranks, self.shape[::-1])[::-1]
        return {thread: place for thread, place in zip(self.threads, places, strict=True) if thread is not ZERO}

    def table(self, term: Term) -> Array | None:
        """By rank, if the thread's place in the block decides it."""
        found = tabulate(term, self.values())
        return None if found is None else np.broadcast_to(found, (self.count,))

    def passing(self, guard: Term) -> Array:
        """The threads in which it may hold."""
        tables = (self.table(part) for part in conjuncts(guard))
        return np.asarray(np.all([np.ones(self.count, bool), *(each for each in tables if each is not None)], 0))

    def cases(self, term: Term, guard: Term) -> tuple[Array, Array] | None:
        """Every rank and value that `term` may have under `guard`, for all values of the counters in it."""
        counters = in_order(term.free - self.thread_symbols)
        lengths = [indices.span(each)[1] + 1 if indices.span(each)[0] == 0 else math.inf for each in counters]
        if self.count * math.prod(lengths) > _MOST_CASES or not term.ops <= _COMPUTABLE:
            return None
        ranks, *rest = (axis.ravel() for axis in np.indices((self.count, *map(int, lengths))))
        values = self.values(ranks) | dict(zip(counters, rest, strict=True))
        if (found := tabulate(term, values)) is None:
            return None
        kept = np.ones(ranks.shape, bool)
        for part in conjuncts(guard):
            kept &= True if (holds := tabulate(part, values)) is None else holds
        return ranks[kept], np.broadcast_to(found, ranks.shape)[kept]

    def decided(self, condition: Term, guard: Term) -> Term:
        """Without the tests that come out the same in every thread where `guard` holds."""
        kept = []
        for part in conjuncts(condition):
            found = self.cases(part, guard)
            if found is None or found[1].any() != found[1].all():
                kept.append(part)
            else:
                kept.append(const(bool(found[1].all()), boolean))
        return all_of(*kept)

    def is_alike(self, term: Term, source: Term, guard: Term) -> bool:
        """Whether `term` is the same in each thread as in the one of rank `source`."""
        if term.free.isdisjoint(self.thread_symbols):
            return True
        if (table := self.table(term)) is not None:
            pairs = self.cases(source, guard)
            return pairs is not None and bool((table[pairs[0]] == table[pairs[1] % self.count]).all())
        return term.op != "at" and all(self.is_alike(arg, source, guard) for arg in term.args)

    def holds_in(self, guard: Term, thread: Sequence[Term], known: Term) -> list[Term]:
        """The conditions for `guard` in another thread, but for those that follow from `known` in this one."""
        rank, ours = self.rank_of(thread), conjuncts(known)
        return [
            self.from_thread(part, thread) if "at" in part.ops else self.in_thread(part, thread)
            for part in conjuncts(guard)
            if not (part in ours and self.is_alike(part, rank, known))
        ]
