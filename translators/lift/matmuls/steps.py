"""What every thread of a block does, in order. Shared memory and loops are left as they are, to be run later."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from portkit.translators.lift.algebra.effects import Carry, Store, terms_of
from portkit.translators.lift.algebra.terms import Term
from portkit.translators.lift.execution.values import Shared


@dataclass(frozen=True, eq=False)
class SharedAccess:
    space: Shared
    offset: Term
    # What is written, or the symbol that stands for what is read.
    value: Term
    is_write: bool
    guard: Term
    token: int


@dataclass(frozen=True, eq=False)
class Barrier:
    is_of_warp: bool
    guard: Term
    token: int


@dataclass(frozen=True, eq=False)
class Aligned:
    """A wide access to global memory, which faults unless its offset is a multiple of `bytes`."""

    offset: Term
    bytes: int
    guard: Term
    token: int


@dataclass(frozen=True, eq=False)
class Repeat:
    """The guards in its body hold for the threads that take that iteration. Its variables last beyond its end."""

    guard: Term
    carries: tuple[Carry, ...]
    body: tuple["Step", ...]
    goes_on: Term
    token: int


Step = SharedAccess | Barrier | Aligned | Repeat | Store


def flattened(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from flattened(step.body) if isinstance(step, Repeat) else ()


def terms_in(steps: Iterable[Step]) -> Iterator[Term]:
    for step in flattened(steps):
        yield from terms_of([step]) if isinstance(step, Store) else [step.guard]
        yield from [step.offset] if isinstance(step, SharedAccess | Aligned) else ()
        yield from [step.value] if isinstance(step, SharedAccess) else ()
        if isinstance(step, Repeat):
            yield from (step.goes_on, *(term for each in step.carries for term in (each.initial, each.updated)))
