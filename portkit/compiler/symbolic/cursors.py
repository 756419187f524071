"""A symbolic element of a tile: which one a thread means at some point of a loop over its registers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from portkit.compiler.symbolic.expressions import Expr, Var, all_of, compare, integer, lift
from portkit.ir.dtypes import i32
from portkit.ir.layouts import REPLICATED, Digit, Layout
from portkit.ir.variant import Range


@dataclass(frozen=True)
class Field:
    """`source // weight % count`."""

    source: Expr
    weight: int
    count: int


@dataclass(frozen=True)
class Cursor:
    threads: tuple[Digit, ...]
    # A digit that is missing is zero.
    fields: Mapping[Digit, Field]

    @staticmethod
    def of(layout: Layout, thread: Expr) -> "Cursor":
        return Cursor(layout.threads, {}).over(layout.threads, thread)

    def over(self, digits: Sequence[Digit], number: Expr) -> "Cursor":
        """Takes `digits` from those of `number`."""
        fields, weight = dict(self.fields), 1
        for digit in digits:
            if digit != REPLICATED:
                fields[digit] = Field(number, weight, digit.count)
            weight *= digit.count
        return replace(self, fields=fields)

    def anywhere_along(self, digits: Sequence[Digit]) -> "Cursor":
        """For asking what holds in every turn of a loop over `digits`."""
        count = math.prod(digit.count for digit in digits)
        return self.over(digits, Var(i32, "any", known=Range(0, count - 1)) if count > 1 else lift(0))

    def renamed(self, dims: Sequence[int | None]) -> "Cursor":
        fields = {
            replace(digit, dim=dims[digit.dim]): field
            for digit, field in self.fields.items()
            if digit.dim is not None and dims[digit.dim] is not None
        }
        return Cursor(Layout((), self.threads).renamed(dims).lanes, fields)

    def before_repeats(self, dim: int, times: int) -> "Cursor":
        fields = {digit.before_repeats(dim, times): field for digit, field in self.fields.items()}
        fields.pop(REPLICATED, None)
        return Cursor(tuple(digit.before_repeats(dim, times) for digit in self.threads), fields)

    def coordinate(self, dim: int) -> Expr:
        return _compose((field, digit.stride) for digit, field in self.fields.items() if digit.dim == dim)

    def weighted(self, weights: Mapping[Digit, int]) -> Expr:
        return _compose((self.fields[digit], weight) for digit, weight in weights.items())

    def number(self, digits: Sequence[Digit]) -> Expr:
        """The number whose digits these are: for a layout's registers, the register that holds the element."""
        terms, weight = [], 1
        for digit in digits:
            if digit in self.fields:
                terms.append((self.fields[digit], weight))
            weight *= digit.count
        return _compose(terms)


def is_owner(threads: Sequence[Digit], thread: Expr) -> Expr:
    """Whether this thread is the first of those that hold copies of the same elements."""
    copies = sum(1 << bit for bit, digit in enumerate(threads) if digit == REPLICATED)
    if copies == (1 << len(threads)) - 1:
        return compare("eq", thread, 0)
    return all_of([compare("eq", integer("and", thread, copies), 0)])


def _compose(terms: Iterable[tuple[Field, int]]) -> Expr:
    """The sum of the scaled fields, with neighbouring digits of one source read as one field."""
    merged: list[tuple[Field, int]] = []
    for field, scale in sorted(terms, key=lambda term: term[1]):
        if merged:
            last, last_scale = merged[-1]
            if (last.source, last.weight * last.count, last_scale * last.count) == (field.source, field.weight, scale):
                merged[-1] = replace(last, count=last.count * field.count), last_scale
                continue
        merged.append((field, scale))
    total = lift(0)
    for field, scale in reversed(merged):
        total = total + field.source // field.weight % field.count * scale
    return total
