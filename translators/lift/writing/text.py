"""Pieces of Python: expressions that know their tile's axes, names, and indented blocks."""

import keyword
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from portkit.translators.lift.algebra.terms import Term
from portkit.translators.lift.writing.helpers import HELPERS

_LEVELS = ("< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %", "unary", "**", "atom")
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
ATOM = PRECEDENCE["atom"]
_TAKEN = ("pk", "math", "Tensor", "range", "min", "max", "float", "int", "bool", "slice", *HELPERS)


@dataclass(frozen=True)
class Code:
    text: str
    # The counters along which it is a tile.
    axes: tuple[Term, ...] = ()
    precedence: int = ATOM
    # A literal, or what Python works out before the launch. It takes the dtype of the tile that it meets.
    is_host: bool = False

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"

    def then(self, suffix: str) -> "Code":
        return Code(self.within(ATOM) + suffix, self.axes)

    def along(self, axes: Sequence[Term]) -> "Code":
        """Ready to broadcast to a tile over those axes."""
        if tuple(axes[len(axes) - len(self.axes) :]) == self.axes:
            return self
        return replace(
            self.then(f"[{', '.join(':' if axis in self.axes else 'None' for axis in axes)}]"), axes=tuple(axes)
        )


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {*_TAKEN, *keyword.kwlist, *taken}
        self._reserved = frozenset(self._taken)
        # What each numbered name would have been, had that been free.
        self.wanted: dict[str, str] = {}

    def fresh(self, *wanted: str) -> str:
        """The first of those that is free, or else the first with a number."""
        options = [name.replace("$", "_") for name in wanted if name]
        options += [f"{options[0]}_"] if options[0] in (*_TAKEN, *keyword.kwlist) else []
        numbered = (f"{options[0]}{'_' * options[0][-1].isdigit()}{count}" for count in range(2, len(self._taken) + 3))
        name = next(name for name in (*options, *numbered) if name not in self._taken)
        self._taken.add(name)
        self.wanted |= {} if name in options or options[0] in self._reserved else {name: options[0]}
        return name


@dataclass
class Block:
    # The symbols that its header binds.
    symbols: set[Term] = field(default_factory=set)
    lines: list[str] = field(default_factory=list)
    known: dict[Term, Code] = field(default_factory=dict)
    # The variables that hold each expression, by its text and the stores that its loads have seen.
    assigned: dict[tuple[str, int], str] = field(default_factory=dict)
    # The versions of the stores in it.
    stores: set[int] = field(default_factory=set)
    is_grid: bool = False


class Untile(Exception):
    """The counter has to be taken one value at a time."""

    def __init__(self, variable: Term) -> None:
        self.variable = variable
